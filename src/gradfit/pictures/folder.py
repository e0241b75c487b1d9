"""Every figure that applies to a fit, written into one folder."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from gradfit.data.output import replacing
from gradfit.errors import GradfitError, printable
from gradfit.model.result import Fit
from gradfit.pictures import drawing, figures
from gradfit.pictures.animation import animate

# Each figure's size, and whether it applies to a fit.
_FIGURES: dict[str, tuple[tuple[float, float], Callable[[Fit], bool]]] = {
    "data": (drawing.PANEL, lambda fit: len(fit.schema.features) > 0),
    "fit": (drawing.PANEL, lambda fit: fit.status != "diverged"),
    "residuals": (drawing.PAIR, lambda fit: fit.status != "diverged" and not fit.model.is_classifier),
    "degrees": (drawing.PANEL, lambda fit: bool(fit.degree_scores)),
    "cost_curve": (drawing.PANEL, lambda fit: True),
    "contour": (drawing.SQUARE, lambda fit: True),
    "surface": (drawing.SQUARE, lambda fit: fit.theta.size > 1),
    "history": (drawing.PAIR, lambda fit: True),
}
_ANIMATION = "descent.gif"
FILE_NAMES = (*(f"{name}.png" for name in _FIGURES), _ANIMATION)


def write_plots(fit: Fit, folder: Path, **fit_options: Any) -> list[Path]:
    """The figures as PNG files, and the animation. `fit_options` go to `gradfit.plot.fit`."""
    written = []
    for name, (size, applies) in _FIGURES.items():
        if applies(fit):
            draw = partial(getattr(figures, name), fit, **(fit_options if name == "fit" else {}))
            written.append(write_figure(folder / f"{name}.png", draw, size, solid=name == "surface"))
    return [*written, animate(fit, folder / _ANIMATION)]


def write_figure(path: Path, draw: Callable[[Any], Any], size: tuple[float, float], solid: bool = False) -> Path:
    """`draw` is given the axes: two of them, for the size of a pair. No window or pyplot state is involved."""
    figure = Figure(size, layout="constrained")
    draw(drawing.new_axes(figure, 2 if size == drawing.PAIR else 1, solid))
    with replacing(path) as scratch:
        figure.savefig(scratch, dpi=130, facecolor="white")
    return path


@contextmanager
def made_folder(folder: Path) -> Iterator[Path]:
    """A folder that this made is removed again if nothing gets written to it."""
    home = folder.expanduser()
    try:
        is_new = not home.exists()
        home.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise GradfitError(
            f"Cannot make the folder {printable(folder)}: {error.strerror or error}. Choose another path."
        ) from error
    try:
        yield home
    finally:
        if is_new:
            with suppress(OSError):
                home.rmdir()
