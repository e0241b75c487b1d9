"""The figures of `gradfit.plot`. Each draws on `ax`, or else on a new pyplot figure, and returns the axes."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from gradfit.errors import GradfitError, OptionError
from gradfit.maths.types import Array
from gradfit.model.result import Fit
from gradfit.pictures import descents, drawing, rows, views
from gradfit.pictures.chart import Chart
from gradfit.pictures.plane import Term
from gradfit.pictures.runs import Run, run_of, several, wants_scale


def data(fit: Fit, ax: Axes | None = None, *, column: str | None = None, units: str = "raw") -> Axes:
    """The target against `column`, by default the first numeric one; `units="scaled"` standardises both."""
    return _draw(rows.data_chart(fit, column, units), ax)


def fit(
    fit: Fit,
    ax: Axes | None = None,
    *,
    bands: bool = True,
    true_curve: Callable[[Array], Any] | None = None,
    x_range: Sequence[Any] | None = None,
) -> Axes:
    """The rows and the fitted curve, probabilities or boundary; for more columns, observed against predicted.

    With one column, `true_curve` is a function to draw beside the fit, and `x_range` the range to draw over.
    """
    return _draw(views.with_equation(views.fit_chart(fit, true_curve, x_range, bands), fit), ax)


def residuals(fit: Fit, ax: Any = None) -> Any:
    """Residuals against fitted values, and a normal quantile plot. `ax` is a pair, or one for the first."""
    return _draw_pair(rows.residual_charts(fit), ax)


def degrees(fit: Fit, ax: Axes | None = None) -> Axes:
    """Training and cross-validated error by degree, for a fit with `degree="auto"`."""
    return _draw(rows.degree_chart(fit), ax)


def cost_curve(
    fit: Fit,
    ax: Axes | None = None,
    *,
    term: Term | None = None,
    at: Mapping[Term, float] | Sequence[float] | None = None,
    x_range: Sequence[float] | None = None,
    units: str | None = None,
) -> Axes:
    """The cost along one term's coefficient, by default the first after the intercept.

    The others are held at the optimum, or at `at`: all the coefficients, or some by name, in `units`.
    """
    span = None if x_range is None else views.checked_span(x_range, "x_range")
    return _draw(descents.cost_curve_chart(fit, term, at, span, wants_scale(fit, units)), ax)


def contour(
    fits: Fit | Sequence[Fit],
    ax: Axes | None = None,
    *,
    terms: Sequence[Term] | None = None,
    units: str | None = None,
) -> Axes:
    """Level lines of the cost, with each fit's path and the minimum.

    `terms` picks two coefficients; otherwise, past two, it shows the plane that best holds the paths.
    A single coefficient's path is drawn on its cost curve.
    """
    chart_map, runs = descents.map_of(several(fits), units, terms)
    return drawing.draw_map(chart_map, runs, _new_axes(drawing.SQUARE) if ax is None else ax)


def surface(fit: Fit, ax: Any = None, *, terms: Sequence[Term] | None = None, units: str | None = None) -> Any:
    """The cost in 3-D, with the path and the minimum. `terms` is as for `contour`."""
    if ax is not None and ax.name != "3d":
        raise OptionError("surface needs 3-D axes: figure.add_subplot(projection='3d').")
    chart_map, runs = descents.map_of([fit], units, terms)
    if chart_map.surface is None:
        raise GradfitError("This fit has one coefficient, so its cost is a curve. Use contour or cost_curve.")
    return drawing.draw_surface(chart_map, runs[0], _new_axes(drawing.SQUARE, solid=True) if ax is None else ax)


def history(fits: Fit | Sequence[Fit], ax: Any = None, *, units: str | None = None) -> Any:
    """The cost at each step, and its gap to the minimum on a log axis. `ax` is a pair, or one for the first."""
    listed = several(fits)
    scale = wants_scale(listed[0], units)
    runs: list[Run] = [run_of(one, scale) for one in listed]
    return _draw_pair(descents.history_charts(runs), ax)


def _draw(chart: Chart, ax: Axes | None) -> Axes:
    return drawing.draw(chart, _new_axes(drawing.PANEL) if ax is None else ax)


def _draw_pair(charts: list[Chart], ax: Any) -> Any:
    if isinstance(ax, Axes):
        return drawing.draw(charts[0], ax)
    pair = _new_axes(drawing.PAIR, 2) if ax is None else np.ravel(ax)
    if len(pair) != 2:
        raise OptionError(f"ax must be one Axes or a pair of them, not {len(pair)}.")
    for chart, one in zip(charts, pair, strict=True):
        if one is not None:
            drawing.draw(chart, one)
    return pair


def _new_axes(size: tuple[float, float], count: int = 1, solid: bool = False) -> Any:
    """Through pyplot, so that `plt.show()` and notebooks find the figure."""
    from matplotlib import pyplot

    return drawing.new_axes(pyplot.figure(figsize=size, layout="constrained"), count, solid)
