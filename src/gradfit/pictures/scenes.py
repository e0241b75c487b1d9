"""What the report's timeline shows at each moment of each descent. The page only looks these numbers up."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from inspect import getdoc
from typing import Any

import numpy as np

from gradfit.descent.settings import OPTIMIZERS
from gradfit.errors import printable
from gradfit.maths.rules import RULES
from gradfit.maths.types import Array
from gradfit.model.replay import Stage, origin_of
from gradfit.model.result import Fit
from gradfit.pictures.chart import MUTED, Chart
from gradfit.pictures.descents import Map, history_charts, path_marks, plane_for
from gradfit.pictures.menu import Offer, menu_for
from gradfit.pictures.plane import Ground
from gradfit.pictures.runs import Run, free_part, thinned
from gradfit.pictures.views import Agreement, Boundary, View, view_of

_FRAMES = (50, 25, 8)
_WRITTEN_TERMS = 4
_ZOOMS = np.array([1, 2, 5, 12, 30, 80])
_SECONDS_PER_VALUE = 3e-8
_LBFGS = "Estimate the curvature from recent steps, and find each step's length by trial (Nocedal, 1980)."


def descent_scenes(fit: Fit) -> Iterator[dict[str, Any]]:
    """The same runs with ever fewer frames, for a page that comes out too large."""
    # Fewer rows than a figure takes, as there are a hundred runs; but enough that they do not separate by chance.
    stage = Stage(fit, int(np.clip(40 * fit.theta.size, 1000, 5000)))
    view = _light_view(fit)
    best = view.values(stage.optimum.coefficients.rounded()[None])[0]
    menu = menu_for(stage, 1e-3 + _FRAMES[0] * (best.size + fit.theta.size) * _SECONDS_PER_VALUE)
    marks = view.marks(best)
    goal = [replace(mark, label="", colour=MUTED, dash="dash") for mark in marks if mark.kind == "line"]
    if goal:
        goal[0].label = "at the minimum"
    atlases = {}
    for name, scale in (("scaled", True), ("raw", False)):
        if offers := [offer for offer in menu.offers if offer.run.scale == scale]:
            atlases[name] = _Atlas(Ground(stage, scale), view, offers)
    common = {
        "view": replace(view.backdrop, marks=view.backdrop.marks + goal),
        "moving": {"part": view.moving, "marks": [replace(mark, label="") for mark in marks]},
        "opening": {"units": "scaled" if fit.options.scale else "raw", "optimizer": menu.offers[0].optimizer},
        "rules": {name: getdoc(RULES[name]) if name in RULES else _LBFGS for name in OPTIMIZERS},
        "most_steps": menu.most_steps,
        "is_cut_short": menu.is_cut_short,
        "sample_note": stage.sample_note,
    }
    for frames in _FRAMES:
        yield common | {"units": {name: atlas.contents(frames) for name, atlas in atlases.items()}}


def _light_view(fit: Fit) -> View:
    """Each probe is stored for every frame of every run, so there are few."""
    view = view_of(fit, 500, detail=60)
    if isinstance(view, Agreement):
        return Agreement(fit, 150)
    return Boundary(fit, 500, 28) if isinstance(view, Boundary) else view


class _Atlas:
    """The scenes in one kind of units. They share a plane, so that only the path changes with the controls."""

    def __init__(self, ground: Ground, view: View, offers: Sequence[Offer]) -> None:
        self.ground, self.view, self.offers = ground, view, offers
        self.racers = sorted((offer for offer in offers if offer.races), key=lambda o: OPTIMIZERS.index(o.optimizer))
        first = offers[0].run
        settled = [offer.run for offer in [offers[0], *self.racers] if offer.run.fit.status != "diverged"]
        self.plane = plane_for(ground, [run.theta for run in settled or [first]])
        # On raw columns some rules leap far up the valley's walls, which would shrink all else to a dot.
        framed = [run.theta for run in settled if run is first or run.cost.max() <= 3 * run.cost[0]]
        self.reach = self.plane.reach([first.theta[:1], *framed])
        self.maps: dict[int, Map] = {}

    def contents(self, frames: int) -> dict[str, Any]:
        ladders: dict[str, list[dict[str, Any]]] = {}
        for offer in sorted(self.offers, key=lambda o: (OPTIMIZERS.index(o.optimizer), o.run.fit.learning_rate)):
            ladders.setdefault(offer.optimizer, []).append(self._rung(offer, frames))
        race = self._scene([offer.run for offer in self.racers], frames) if len(self.racers) > 1 else None
        return {
            "ladders": ladders,
            "race": race,
            "maps": {
                zoom: {"chart": chart_map.chart, "heights": chart_map.surface and chart_map.surface.cost}
                for zoom, chart_map in self.maps.items()
            },
            "floor": self.plane.costs(self.plane.centre[:, None])[0],
            "directions": self.plane.names,
            "terms": [printable(name) for name in self.ground.names[:_WRITTEN_TERMS]],
            "more_terms": max(len(self.ground.best) - _WRITTEN_TERMS, 0),
        }

    def _rung(self, offer: Offer, frames: int) -> dict[str, Any]:
        run, fit = offer.run, offer.run.fit
        entries = thinned(len(run.step), frames)
        with np.errstate(all="ignore"):
            pose = _pose(self.view, self.view.values(run.coefficients(entries)))
        return {
            "rate": "" if offer.optimizer == "lbfgs" else format(float(f"{fit.learning_rate:.3g}"), "g"),
            "tag": offer.tag,
            "races": offer.races,
            "is_first": offer is next(one for one in self.offers if one.optimizer == offer.optimizer),
            "label": run.label,
            "status": fit.status,
            "outcome": f"{fit.status} after {fit.n_iter:,} {run.step_name}{'s' * (fit.n_iter != 1)}",
            "diagnosis": fit.diagnosis,
            "step_name": run.step_name,
            "pose": pose,
            "update": _updates(run, entries),
            "scene": self._scene([run], frames),
        }

    def _scene(self, whole_runs: Sequence[Run], frames: int) -> dict[str, Any]:
        runs = [run.at(thinned(len(run.step), frames)) for run in whole_runs]
        positions = [self.plane.project(run.theta) for run in runs]
        cost, gap = history_charts(runs)
        return {
            "steps": [run.step for run in runs],
            "zooms": [self._zooms(path) for path in positions],
            "marks": path_marks(self._map(0), runs),
            "heights": [self.plane.costs(path) for path in positions],
            "history": [cost, _on_a_steady_axis(gap)],
        }

    def _zooms(self, positions: Array) -> Array:
        """For each frame, the closest map that holds the path so far; a diverged run may leave even the widest."""
        strayed = (abs(positions.T - self.plane.centre) / self.reach).max(axis=1)
        zooms: Array = np.searchsorted(_ZOOMS[:-1], np.maximum.accumulate(strayed))
        for zoom in set(zooms.tolist()):
            self._map(zoom)
        return zooms

    def _map(self, zoom: int) -> Map:
        if zoom not in self.maps:
            side = 61 if self.ground.landscape.from_sums else 41
            side = min(side, self.plane.affordable_side(2 * side) // 2 | 1)  # there are up to twelve maps
            self.maps[zoom] = Map.over(self.plane, self.reach * _ZOOMS[zoom], max(side, 21))
        return self.maps[zoom]


def _on_a_steady_axis(chart: Chart) -> Chart:
    """Fitted to each run, the gap's axis would make a crawl look as steep as a sprint."""
    gaps = np.concatenate([mark.y for mark in chart.marks])
    if np.isfinite(gaps[0]):
        chart.y.span = (gaps[0] * 1e-14, np.nanmax(gaps) * 10)
    return chart


def _updates(run: Run, entries: Array) -> dict[str, Any]:
    """The update that led to each frame; for the start, the first to come."""
    before = np.maximum(entries - 1, 0)
    after = np.minimum(before + 1, len(run.step) - 1)
    gradient, theta = free_part(run.fit.history.gradient, run.theta.shape[1]), run.theta[:, :_WRITTEN_TERMS]
    numbers = np.stack([theta[before], gradient[before, :_WRITTEN_TERMS], theta[after] - theta[before], theta[after]])
    if run.scale:  # where all have one size, rounding noise is shown as the 0 that a hand calculation gives
        numbers[abs(numbers) < 1e-14 * abs(numbers).max(axis=(0, 2), keepdims=True)] = 0.0
    tuning, options = origin_of(run.fit).tuning, run.fit.options
    is_plain = tuning and (tuning.optimizer, tuning.schedule, tuning.batch_size) == ("gd", "constant", None)
    is_plain = is_plain and not options.l1 and (run.step[after] - run.step[before] <= 1).all()
    return {
        "steps": np.column_stack([run.step[before], run.step[after]]),
        "costs": np.column_stack([run.cost[before], run.cost[after]]),
        "numbers": numbers.transpose(1, 2, 0),
        "change": f"−{run.fit.learning_rate:.4g} × gradient" if is_plain else "change",
    }


def _pose(view: View, values: Array) -> dict[str, Any]:
    """The view's moving values, (frame, mark, probe), as origin + unit * small whole numbers that compress well."""
    origin, unit, is_off_chart = 0.0, 1.0, np.zeros(len(values), bool)
    if isinstance(view, Boundary):
        values = _near_the_boundary(values.reshape(*values.shape[:2], len(view.y), -1))
    else:
        low, high = getattr(view.backdrop, view.moving).span
        origin, unit = (low + high) / 2, (high - low) / (400 if isinstance(view, Agreement) else 2000)
        is_off_chart = ~(values.min(axis=(1, 2)) <= high) | ~(values.max(axis=(1, 2)) >= low)
    counts = np.clip(np.nan_to_num((values - origin) / unit), -30_000, 30_000).round().astype(np.int16)
    return {"origin": origin, "unit": unit, "counts": counts, "is_off_chart": is_off_chart.astype(np.int16)}


def _near_the_boundary(leads: Array) -> Array:
    """Only the line where a lead crosses 0 is drawn, so a probe that is not beside it keeps just its sign."""
    ahead, beside = leads > 0, np.zeros(leads.shape, bool)
    for signs, marked in ((ahead, beside), (ahead.swapaxes(2, 3), beside.swapaxes(2, 3))):
        crossed = signs[:, :, 1:] != signs[:, :, :-1]
        marked[:, :, 1:] |= crossed
        marked[:, :, :-1] |= crossed
    sizes = abs(leads)
    largest = np.where(beside, sizes, 1e-300).max(axis=(2, 3), keepdims=True)
    return np.where(ahead, 1, -1) * np.where(beside, np.maximum(sizes / largest * 120, 0.51), 120)
