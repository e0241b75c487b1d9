"""A GIF in which the fit, the path and the cost move together."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image

from gradfit.data.output import replacing
from gradfit.errors import OptionError, printable
from gradfit.model.result import Fit
from gradfit.pictures import drawing
from gradfit.pictures.chart import ACCENT, INK, MUTED, Mark, spot
from gradfit.pictures.descents import Map, history_charts, map_of
from gradfit.pictures.lettering import letter
from gradfit.pictures.plane import Term
from gradfit.pictures.runs import Run, thinned
from gradfit.pictures.views import Boundary, view_of

_MOST_ROWS = 1000
_FIRST_MS, _FRAME_MS, _LAST_MS, _SHORTEST_MS = 700, 120, 1800, 3000


def animate(
    fit: Fit,
    path: str | os.PathLike[str],
    *,
    terms: Sequence[Term] | None = None,
    units: str | None = None,
    frames: int = 40,
    title: str = "",
) -> Path:
    """Write a GIF of the descent, with at most `frames` frames. `terms` and `units` are as for `contour`."""
    if Path(path).suffix.lower() != ".gif":
        raise OptionError(f"An animation is a GIF, so its name must end in .gif, unlike {printable(path)}.")
    if not isinstance(frames, int) or frames < 2:
        raise OptionError(f"frames must be a whole number of at least 2, not {frames!r}.")
    chart_map, (run,) = map_of([fit], units, terms)
    images = list(_images(fit, chart_map, run, frames, title))
    first, *rest = _on_one_palette(images)
    durations = [max(_FRAME_MS, _SHORTEST_MS // len(images))] * len(images)
    durations[0], durations[-1] = _FIRST_MS, _LAST_MS
    with replacing(path) as scratch:
        first.save(scratch, "GIF", save_all=True, append_images=rest, duration=durations, loop=0, optimize=True)
    return Path(path)


def _on_one_palette(images: list[Image.Image]) -> list[Image.Image]:
    """So that a frame stores only what changed."""
    palette = images[-1].quantize(255, Image.Quantize.FASTOCTREE)
    indexed = [image.quantize(palette=palette, dither=Image.Dither.NONE) for image in images]
    colours = np.reshape(palette.getpalette() or [], (-1, 3))
    colours[np.asarray(indexed[0])[0, 0]] = 255  # averaging tints the background
    for image in indexed:
        image.putpalette(colours.ravel().tolist())
    return indexed


def _images(fit: Fit, chart_map: Map, run: Run, most: int, title: str) -> Iterator[Image.Image]:
    """The still parts are drawn once. Matplotlib's own writers would draw them again for each frame."""
    view, entries = view_of(fit, _MOST_ROWS, detail=80), thinned(len(run.step), most)
    (x, y), history = chart_map.track(run.theta), history_charts([run])[0]
    charts = [view.backdrop, chart_map.chart, replace(history, marks=history.marks[:1])]
    figure = Figure((11, 4.1), dpi=90, layout="constrained", facecolor="white")
    canvas, axes = FigureCanvasAgg(figure), drawing.new_axes(figure, 3)
    for chart, ax in zip(charts, axes, strict=True):
        drawing.draw(chart, ax)
    axes[0].grid(not isinstance(view, Boundary))
    letter(figure.suptitle("", x=0.008, ha="left", color=MUTED, fontsize=10), f"{title}  {run.label}".strip())
    counter = figure.text(0.992, 0.98, "", ha="right", va="top", color=INK, family="monospace", fontsize=10)
    canvas.draw()  # type: ignore[no-untyped-call]
    still = canvas.copy_from_bbox(figure.bbox)  # type: ignore[no-untyped-call]
    with np.errstate(all="ignore"):
        values = np.nan_to_num(view.values(run.coefficients(entries)))
    for entry, shown in zip(entries.tolist(), values, strict=True):
        canvas.restore_region(still)  # type: ignore[no-untyped-call]
        moving = [view.marks(shown), _so_far(x, y, entry), _so_far(run.step, run.cost, entry)]
        for chart, ax, marks in zip(charts, axes, moving, strict=True):
            for mark in marks:
                for artist in drawing.draw_mark(mark, ax, chart.x.kind == "date", chart.y.kind == "date"):
                    ax.draw_artist(artist)
                    artist.remove()
        counter.set_text(f"{run.step_name} {run.step[entry]:>4,}   cost {run.cost[entry]:<#9.5g}")
        figure.draw_artist(counter)
        yield Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")  # type: ignore[no-untyped-call]


def _so_far(x: np.ndarray, y: np.ndarray, entry: int) -> list[Mark]:
    return [Mark("path", x[: entry + 1], y[: entry + 1]), spot(x[entry], y[entry], "", ACCENT, "circle")]
