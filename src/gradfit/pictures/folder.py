"""Every figure that applies to a fit, written into one folder."""

import os
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from gradfit.data.output import replacing
from gradfit.errors import GradfitError, printable
from gradfit.model.result import Fit
from gradfit.pictures import drawing, figures
from gradfit.pictures.animation import animate
from gradfit.pictures.rows import rows_of


def write_plots(fit: Fit, folder: str | os.PathLike[str], **fit_options: Any) -> list[Path]:
    """The figures as PNG files, and the animation. `fit_options` go to `gradfit.plot.fit`."""
    rows_of(fit)  # a fit that cannot be drawn is refused before anything is written
    home, has_answer = make_folder(folder), fit.status != "diverged"
    plans: list[tuple[str, bool, Callable[..., Any], tuple[float, float]]] = [
        ("data", len(fit.schema.features) > 0, figures.data, drawing.PANEL),
        ("fit", has_answer, partial(figures.fit, **fit_options), drawing.PANEL),
        ("residuals", has_answer and not fit.model.is_classifier, figures.residuals, drawing.PAIR),
        ("degrees", bool(fit.degree_scores), figures.degrees, drawing.PANEL),
        ("cost_curve", True, figures.cost_curve, drawing.PANEL),
        ("contour", True, figures.contour, drawing.SQUARE),
        ("surface", fit.theta.size > 1, figures.surface, drawing.SQUARE),
        ("history", True, figures.history, drawing.PAIR),
    ]
    written = [
        write_figure(home / f"{name}.png", partial(draw, fit), size, solid=name == "surface")
        for name, applies, draw, size in plans
        if applies
    ]
    return [*written, animate(fit, home / "descent.gif")]


def write_figure(path: Path, draw: Callable[[Any], Any], size: tuple[float, float], solid: bool = False) -> Path:
    """`draw` is given the axes: two of them, for the size of a pair. No window or pyplot state is involved."""
    figure = Figure(size, layout="constrained")
    draw(drawing.new_axes(figure, 2 if size == drawing.PAIR else 1, solid))
    with replacing(path) as scratch:
        figure.savefig(scratch, dpi=130, facecolor="white")
    return path


def make_folder(folder: str | os.PathLike[str]) -> Path:
    home = Path(folder).expanduser()
    try:
        home.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise GradfitError(
            f"Cannot make the folder {printable(folder)}: {error.strerror or error}. Choose another path."
        ) from error
    return home
