"""Draws charts with Matplotlib. Every setting goes on the axes, and none into rcParams."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import dates, ticker
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure

from gradfit.maths.types import Array
from gradfit.pictures.chart import INK, MUTED, N_LEVELS, RELIEF, RULE, Axis, Chart, Mark
from gradfit.pictures.descents import Map, cost_label, path_marks
from gradfit.pictures.lettering import letter
from gradfit.pictures.runs import Run, thinned

PANEL, PAIR, SQUARE = (6.4, 4.6), (10.4, 4.2), (6.0, 6.0)

_MARKERS = {
    "circle": "o", "circle-open": "o", "square": "s", "triangle-up": "^", "diamond": "D",
    "triangle-down": "v", "cross": "P", "x": "X", "star": "*",
}  # fmt: skip
_DASHES = {"solid": "-", "dash": "--", "dot": ":", "dashdot": "-."}
_RELIEF = LinearSegmentedColormap.from_list("relief", RELIEF)
_MOST_DOTS = 150


def new_axes(figure: Figure, count: int = 1, solid: bool = False) -> Any:
    return figure.subplots(1, count, subplot_kw={"projection": "3d"} if solid else None)


def draw(chart: Chart, ax: Axes) -> Axes:
    drawn = [(mark, draw_mark(mark, ax, chart.x.kind == "date", chart.y.kind == "date")) for mark in chart.marks]
    for axis, side in ((chart.x, "x"), (chart.y, "y")):
        _set_axis(axis, ax, side)
    ax.spines[["top", "right"]].set_visible(False)
    ax.spines[["left", "bottom"]].set_color("#B8BFC6")
    ax.tick_params(which="both", color="#B8BFC6", labelcolor=MUTED, labelsize=9)
    ax.set_axisbelow(True)
    if not any(mark.z is not None and mark.z.ndim == 2 for mark in chart.marks):
        ax.grid(color=RULE, linewidth=0.7)
    _caption(chart, ax, [(mark.label, artists[0]) for mark, artists in drawn if mark.label])
    return ax


def draw_mark(mark: Mark, ax: Axes, x_is_date: bool = False, y_is_date: bool = False) -> Sequence[Artist]:
    x, y = _on_axis(mark.x, x_is_date), _on_axis(mark.y, y_is_date)
    colour, marker = mark.colour, _MARKERS[mark.symbol]
    if mark.kind == "points":
        size = 42 if len(x) < 30 else 20 if len(x) < 1000 else 9
        return [ax.scatter(x, y, size, colour, marker=marker, alpha=mark.opacity, linewidths=0, zorder=2)]
    if mark.kind == "band":
        assert mark.z is not None
        return [ax.fill_between(x, y, mark.z, color=colour, alpha=mark.opacity, linewidth=0)]
    if mark.kind == "relief":
        levels = np.linspace(0, 1, N_LEVELS + 1)
        return [
            ax.contourf(x, y, mark.z, levels, cmap=_RELIEF),
            ax.contour(x, y, mark.z, levels[1:-1], colors="white", linewidths=0.8),
        ]
    if mark.kind == "region":
        assert mark.z is not None
        if not mark.z.max() > 0:
            return []
        area = [ax.contourf(x, y, mark.z, [0, mark.z.max()], colors=[colour], alpha=mark.opacity)]
        return area + ([ax.contour(x, y, mark.z, [0], colors=INK, linewidths=1.1)] if mark.z.min() < 0 else [])
    return ax.plot(x, y, **_line_style(mark))


def _line_style(mark: Mark) -> dict[str, Any]:
    style: dict[str, Any] = {"color": mark.colour, "linestyle": _DASHES[mark.dash], "zorder": 3}
    if mark.kind == "line":
        return style | {"linewidth": 2.2 if mark.dash == "solid" else 1.2}
    style |= {"marker": _MARKERS[mark.symbol], "markeredgecolor": "white", "markeredgewidth": 0.5}
    if mark.kind == "path":
        dots = thinned(len(mark.x), _MOST_DOTS).tolist()
        return style | {"linewidth": 1.5, "markersize": 4, "markevery": dots, "markeredgewidth": 0}
    style |= {"linestyle": "none", "markersize": 14 if mark.symbol == "star" else 9, "zorder": 4}
    if mark.symbol == "circle-open":
        style |= {"markerfacecolor": "none", "markeredgecolor": mark.colour, "markeredgewidth": 1.4}
    return style


def _on_axis(values: Array, is_date: bool) -> Array:
    return values + dates.date2num(np.datetime64("1970-01-01")) if is_date else values  # type: ignore[no-untyped-call]


def _set_axis(axis: Axis, ax: Axes, side: str) -> None:
    line = getattr(ax, f"{side}axis")
    if axis.kind == "log":
        ax.set(**{f"{side}scale": "log"})
    elif axis.kind == "date":
        line.set_major_locator(locator := dates.AutoDateLocator(maxticks=8))  # type: ignore[no-untyped-call]
        line.set_major_formatter(dates.ConciseDateFormatter(locator))  # type: ignore[no-untyped-call]
    elif axis.kind == "count":
        line.set_major_locator(ticker.MaxNLocator("auto", steps=[1, 2, 5, 10], integer=True, min_n_ticks=1))
    if axis.names:
        labels = [name.replace("$", r"\$") for name in axis.names]  # a tick's text is set anew at each drawing
        line.set_ticks(range(len(labels)), labels)
        for number, text in enumerate(line.get_ticklabels()):
            letter(text, labels[number])
            text.set_parse_math(True)
            labels[number] = text.get_text()
        line.set_ticklabels(labels, rotation=45 if side == "x" and len("".join(labels)) > 50 else 0)
    if axis.span:
        ax.set(**{f"{side}lim": _on_axis(np.array(axis.span), axis.kind == "date")})
    line.label.set(color=INK, fontsize=10)
    letter(line.label, axis.label, 50)


def _caption(chart: Chart, ax: Axes, entries: Sequence[tuple[str, Artist]]) -> None:
    """The title, the note under it, and the legend."""
    inches = ax.get_position().width * ax.get_figure(root=True).get_figwidth()  # type: ignore[union-attr]
    note = ax.annotate("", (0, 1), (0, 6), "axes fraction", "offset points", color=MUTED, fontsize=8.5, va="bottom")
    letter(note, chart.note, max(int(inches * 17), 20))
    room = 8 + 11.5 * len(note.get_text().splitlines())
    letter(ax.set_title("", loc="left", pad=room, color=INK, fontsize=12), chart.title)
    if entries:
        # The labels go in afterwards, since Matplotlib drops one that begins with an underscore.
        legend = ax.legend(
            [artist for _, artist in entries], ["-"] * len(entries), loc="best", fontsize=8.5, framealpha=0.85,
            edgecolor="none", labelcolor=INK,
        )  # fmt: skip
        for text, (label, _) in zip(legend.get_texts(), entries, strict=True):
            letter(text, label, 44)


def draw_map(chart_map: Map, runs: Sequence[Run], ax: Axes) -> Axes:
    chart = chart_map.chart
    draw(Chart(chart.title, chart.x, chart.y, chart.marks + path_marks(chart_map, runs), chart.note), ax)
    return ax


def draw_surface(chart_map: Map, run: Run, ax: Any) -> Any:
    surface, plane, chart = chart_map.surface, chart_map.plane, chart_map.chart
    assert surface is not None
    x, y = np.meshgrid(surface.x, surface.y)
    ax.computed_zorder = False  # or the surface would hide the path that lies on it
    stride = 2 if len(x) % 2 else 1  # one that leaves a ragged edge makes Matplotlib warn of overflow
    ax.plot_surface(
        x, y, surface.cost, rstride=stride, cstride=stride, facecolors=_RELIEF(surface.relief * 0.75), shade=False,
        alpha=0.8, linewidth=0.3, zorder=1,
    )  # fmt: skip
    floor, rise = surface.cost.min(), np.ptp(surface.cost) or 1.0
    levels = floor + rise * np.linspace(0, 1, N_LEVELS + 1)[1:-1] ** 2
    ax.contour(x, y, surface.cost, np.unique(levels), colors=MUTED, linewidths=0.5, alpha=0.5, zorder=2)
    entries = []
    for mark in [chart.marks[-1], *path_marks(chart_map, [run])]:
        (line,) = ax.plot(mark.x, mark.y, plane.costs(np.array([mark.x, mark.y])), **_line_style(mark))
        entries.append((mark.label, line))
    for line, label in zip((ax.xaxis, ax.yaxis, ax.zaxis), (*plane.labels, cost_label(run.scale)), strict=True):
        line.set_pane_color("white")
        line.set_major_locator(ticker.MaxNLocator(5))
        line.line.set_color("#B8BFC6")
        line.label.set(color=INK, fontsize=9)
        letter(line.label, label, 40)
    ax.grid(False)
    ax.tick_params(labelcolor=MUTED, labelsize=8)
    ax.view_init(elev=34, azim=-32)
    ax.set_box_aspect((1, 1, 0.7), zoom=0.86)
    _caption(Chart("The cost surface", chart.x, chart.y, note=chart.note), ax, entries)
    ax.get_legend().set_loc("upper right")
    return ax
