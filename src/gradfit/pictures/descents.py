"""Charts of a descent: its path over the cost, and its cost at each step."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from gradfit.errors import GradfitError, OptionError
from gradfit.maths.types import Array
from gradfit.model.replay import Stage
from gradfit.model.result import Fit
from gradfit.pictures.chart import ROWS, Axis, Chart, Mark, Span, series_style, span_of, spot
from gradfit.pictures.plane import Ground, Plane, Surface, Term, cost_surface
from gradfit.pictures.rows import guide
from gradfit.pictures.runs import Run, run_of, thinned, wants_scale

# A plane is settled by this many entries of each path.
_STEERING_ENTRIES = 60


@dataclass(eq=False)
class Map:
    """The cost around some paths: level lines over a plane, or a curve where there is one coefficient."""

    plane: Plane
    chart: Chart
    surface: Surface | None

    @classmethod
    def over(cls, plane: Plane, reach: Array, side: int = 101) -> Map:
        if len(reach) == 1:
            return cls(plane, _profile(plane, (plane.centre[0] - reach[0], plane.centre[0] + reach[0])), None)
        surface = cost_surface(plane, reach, plane.affordable_side(side))
        across, up = (
            Axis(label, (float(values[0]), float(values[-1])))
            for label, values in zip(plane.labels, (surface.x, surface.y), strict=True)
        )
        marks = [
            Mark("relief", surface.x, surface.y, surface.relief),
            spot(plane.centre[0], plane.centre[1], plane.ground.best_name),
        ]
        return cls(plane, Chart("The path over the cost", across, up, marks, _note(plane)), surface)

    def track(self, theta: Array) -> Array:
        """Where these coefficients lie on the chart, as rows x and y."""
        positions = self.plane.project(theta)
        return positions if self.surface else np.array([positions[0], self.plane.costs(positions)])


def map_of(fits: Sequence[Fit], units: str | None, terms: Sequence[Term] | None) -> tuple[Map, list[Run]]:
    first = fits[0]
    stage, scale = Stage(first), wants_scale(first, units)
    for other in fits[1:]:
        if not stage.shares_cost_with(other):
            raise GradfitError(
                "These fits have different costs, so their paths cannot share a map. "
                "Give fits of one table with the same terms and penalties."
            )
    runs = [run_of(fit, scale, stage if fit is first else None) for fit in fits]
    paths = [run.theta for run in runs]
    plane = plane_for(Ground(stage, scale), paths, terms)
    return Map.over(plane, plane.reach(paths)), runs


def plane_for(ground: Ground, paths: Sequence[Array], terms: Sequence[Term] | None = None) -> Plane:
    if terms is None:
        return ground.holding([path[thinned(len(path), _STEERING_ENTRIES)] for path in paths])
    if isinstance(terms, str | int) or len(terms) != 2 or len(set(map(ground.index, terms))) != 2:
        raise OptionError(f"terms must name two different terms of the fit, not {terms!r}.")
    return ground.along(terms)


def path_marks(chart_map: Map, runs: Sequence[Run]) -> list[Mark]:
    marks = []
    for number, run in enumerate(runs):
        (x, y), style = chart_map.track(run.theta), series_style(number)
        marks.append(Mark("path", x, y, label=run.label, **style))
        marks.append(spot(x[0], y[0], "start" * (number == len(runs) - 1), symbol="circle-open"))
    return marks


def cost_label(scale: bool) -> str:
    return "cost (scaled)" if scale else "cost"


def history_charts(runs: Sequence[Run]) -> list[Chart]:
    """The cost, and its gap to the least cost on a log axis."""
    first = runs[0]
    names = " or ".join(sorted({run.step_name for run in runs}, reverse=True))
    last = max(int(run.step[-1]) for run in runs)
    across = Axis(names, span_of(np.array([0, max(last, 1)]), margin=0.03), "count")
    costs, gaps = (
        [
            Mark("path", run.step, getattr(run, part), label=run.label, **series_style(number))
            for number, run in enumerate(runs)
        ]
        for part in ("cost", "gap")
    )
    floor = guide(np.array(across.span), np.full(2, first.least_cost), "least cost")
    # Beside runs that settle, one that blows up may leave the chart.
    settled = [run.cost for run in runs if run.fit.status != "diverged"] or [run.cost for run in runs]
    up = Axis(cost_label(first.scale), span_of(*settled, floor.y))
    has_gap = any(np.isfinite(mark.y).any() for mark in gaps)
    below = Axis("cost − least cost", None if has_gap else (1e-16, 1.0), "log")
    note = first.note
    return [
        Chart(f"The cost at each {names}", across, up, [floor, *costs], note),
        Chart("The gap to the minimum", across, below, gaps, note),
    ]


def cost_curve_chart(
    fit: Fit, term: Term | None, at: Mapping[Term, float] | Sequence[float] | None, span: Span | None, scale: bool
) -> Chart:
    ground = Ground(Stage(fit), scale)
    first_slope = min(int(fit.options.fit_intercept), len(ground.best) - 1)
    plane = ground.along([first_slope if term is None else term], _anchor(ground, at))
    if span is None:
        reach = 1.5 * plane.reach([np.array([np.zeros(len(ground.best)), ground.best])])[0]
        span = plane.centre[0] - reach, plane.centre[0] + reach
    return _profile(plane, span)


def _anchor(ground: Ground, at: Any) -> Array | None:
    if at is None:
        return None
    anchor = ground.best.copy()
    chosen = [ground.index(term) for term in at] if isinstance(at, Mapping) else list(range(len(anchor)))
    try:
        values = np.array(list(at.values()) if isinstance(at, Mapping) else at, np.float64).ravel()
    except TypeError, ValueError:
        values = np.array([np.nan])
    if len(values) != len(chosen) or not np.isfinite(values).all():
        raise OptionError(f"at must give {len(anchor):,} finite coefficients, or map some terms to numbers.")
    anchor[chosen] = values
    return anchor


def _profile(plane: Plane, span: Span) -> Chart:
    ground, x = plane.ground, np.linspace(*span, 201)
    cost = plane.costs(x[None])
    name = ground.best_name if plane.anchor is ground.best else "the given point"
    marks = [
        Mark("line", x, cost, colour=ROWS),
        spot(plane.centre[0], plane.costs(plane.centre[:, None])[0], name),
    ]
    across, up = Axis(plane.labels[0], span), Axis(cost_label(ground.scale), span_of(cost))
    return Chart("The cost along one coefficient", across, up, marks, _note(plane))


def _note(plane: Plane) -> str:
    return f"{plane.note} {plane.ground.stage.sample_note}".strip()
