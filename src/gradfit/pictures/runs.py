"""Descents to draw: a fit's own, or a replay by the library's loop."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gradfit.descent.landscape import Landscape
from gradfit.errors import GradfitError, OptionError
from gradfit.maths.types import Array
from gradfit.model.replay import Stage, has_raw_axes, origin_of
from gradfit.model.result import Fit
from gradfit.pictures.rows import is_raw

# Past this, a diverged run's squares overflow.
_LARGEST_DRAWN = 1e140
_MOST_REPLAYED_STEPS = 2000


@dataclass(eq=False)
class Run:
    """A descent on scaled or raw axes, whichever it walked on. `theta` has one flat row for each step."""

    fit: Fit
    scale: bool
    step: Array
    theta: Array
    cost: Array
    least_cost: float
    is_replay: bool = False
    note: str = ""

    @classmethod
    def of(cls, fit: Fit, scale: bool) -> Run:
        origin, history = origin_of(fit), fit.history
        problem, optimum = origin.problem, origin.optimum
        landscape, cost = Landscape(problem, optimum, scale), history.cost
        with np.errstate(all="ignore"):
            if scale == fit.options.scale:
                theta = history.scaled_theta
            else:
                theta = problem.scaled.from_user(history.theta) if scale else history.theta
                cost = cost * problem.scaled.target_unit ** (-2 if scale else 2)
        theta = free_part(theta, len(landscape.best))
        drawn = max(int(np.cumprod((abs(theta) < _LARGEST_DRAWN).all(axis=1) & np.isfinite(cost)).sum()), 1)
        # Completely separated classes have no minimum, but their cost falls towards 0.
        least = 0.0 if optimum.status == "separated" and not optimum.wrong else landscape.least_cost
        return cls(fit, scale, history.step[:drawn], theta[:drawn], cost[:drawn], least)

    @property
    def gap(self) -> Array:
        """How far the cost is above its least; NaN once rounding hides that."""
        gap = self.cost - self.least_cost
        return np.where(gap > 4e-16 * self.least_cost, gap, np.nan)

    @property
    def step_name(self) -> str:
        tuning = origin_of(self.fit).tuning
        return "epoch" if tuning and tuning.batch_size else "step"

    @property
    def label(self) -> str:
        options, rate = self.fit.options, self.fit.learning_rate
        parts = [options.optimizer]
        parts += [] if np.isnan(rate) else [f"rate {rate:.3g}"]
        tuning = origin_of(self.fit).tuning
        parts += [f"{tuning.schedule} schedule"] if tuning and tuning.schedule != "constant" else []
        parts += [f"batches of {options.batch_size}"] * (self.step_name == "epoch")
        parts += ["raw columns"] * (not options.scale)
        label = ", ".join(parts) + " (diverged)" * (self.fit.status == "diverged")
        return f"replay: {label}" if self.is_replay else label

    def at(self, entries: Array) -> Run:
        return replace(self, step=self.step[entries], theta=self.theta[entries], cost=self.cost[entries])

    def coefficients(self, entries: Array) -> Array:
        """In the model's basis, as (entry, free class, term)."""
        problem = origin_of(self.fit).problem
        theta = self.theta[entries].reshape(len(entries), problem.n_free, -1)
        with np.errstate(all="ignore"):
            return problem.scaled.to_basis(theta if self.scale else problem.scaled.from_user(theta))


def free_part(entries: Array, size: int) -> Array:
    """A history's entries as flat rows, without a reference class's zeros."""
    return entries.reshape(len(entries), -1)[:, -size:]


def wants_scale(fit: Fit, units: str | None) -> bool:
    """By default, the axes that the fit walked on."""
    scale = fit.options.scale if units is None else not is_raw(units)
    if not (scale or has_raw_axes(fit)):
        raise OptionError("A penalty on standardised powers has no raw axes. Use units='scaled'.")
    return scale


def run_of(fit: Fit, scale: bool, stage: Stage | None = None) -> Run:
    """The fit's own steps; but `auto` arrives at once, so in its place plain descent is replayed."""
    if fit.options.optimizer != "auto":
        return Run.of(fit, scale)
    stage = stage or Stage(fit)
    steps = int(np.clip(0.5 / stage.seconds_per_step, 20, _MOST_REPLAYED_STEPS))
    return replayed(stage, scale, learning_rate=watchable_rate(stage, scale), max_iter=steps)


def replayed(stage: Stage, scale: bool, **options: Any) -> Run:
    run = Run.of(stage.replay(scale=scale, start=stage.fit.options.start, **options), scale)
    return replace(run, is_replay=True, note=stage.sample_note)


def watchable_rate(stage: Stage, scale: bool) -> float:
    """In a round valley the best rate arrives in one step, so it is held to a tenth of the way a step."""
    valley = stage.landscape(scale).valley
    return float(f"{min(1.7 / valley.steepest, 0.1 / valley.flattest):.2g}")


def several(fits: Fit | Sequence[Fit]) -> list[Fit]:
    listed = list(fits) if isinstance(fits, Sequence) else [fits]
    if not listed or not all(isinstance(fit, Fit) for fit in listed):
        raise GradfitError("Give the result of gradfit.fit, or a list of such results.")
    return listed


def thinned(length: int, most: int) -> Array:
    """At most `most` entries of a history: all the early ones, then ever fewer, and the last.

    The strides are odd, since an even one would hide a zigzag.
    """
    if length <= most:
        return np.arange(length)
    low, high, ramp = 0.0, float(np.log(length)), np.linspace(0, 1, most - 1) ** 2
    for _ in range(30):
        growth = (low + high) / 2
        strides = np.floor(np.exp(growth * ramp) / 2) * 2 + 1
        low, high = (growth, high) if strides.sum() < length - 1 else (low, growth)
    entries = np.minimum(np.cumsum(strides[:-1]), length - 1).astype(np.intp)
    return np.unique([0, *entries, length - 1])
