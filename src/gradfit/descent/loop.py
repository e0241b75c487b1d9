"""The one loop. It never sees rows: only an objective that gives a cost and a gradient, and a stepper."""

import math
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Literal

from gradfit.data.progress import announce, watcher
from gradfit.maths.types import Array

type Objective = Callable[[Array], tuple[float, Array]]
# Given the step's number (from 1), theta, its cost and its gradient: the next theta, or None if there is none.
type Stepper = Callable[[int, Array, float, Array], Array | None]
# The step's number, theta, the cost and the gradient.
type Step = tuple[int, Array, float, Array]
type Reason = Literal["arrived", "cost rule", "max_iter", "stalled", "blew up"]

_MOST_KEPT_STEPS = 20_000
_MOST_KEPT_NUMBERS = 1_000_000


def descend(objective: Objective, stepper: Stepper, start: Array) -> Iterator[Step]:
    number = 0
    theta: Array | None = start
    while theta is not None:
        cost, gradient = objective(theta)
        yield number, theta, cost, gradient
        number += 1
        theta = stepper(number, theta, cost, gradient)


@dataclass(slots=True)
class Stopping:
    rule: str
    tol: float
    max_iter: int
    # A cost above this has blown up.
    ceiling: float = math.inf


def follow(
    steps: Iterator[Step], stopping: Stopping, error: Callable[[Array, Array], float]
) -> tuple[list[Step], Reason]:
    """Take steps until the rule says stop. Past a fixed budget, later steps are kept ever more thinly."""
    if watcher.get() is not None:
        steps = _announced(steps, stopping.max_iter)
    by_error, by_cost = stopping.rule == "error", stopping.rule == "cost"
    tol, max_iter, ceiling = stopping.tol, stopping.max_iter, stopping.ceiling
    kept: list[Step] = []
    room, stride, before = 0, 1, math.inf
    reason: Reason = "stalled"
    for step in steps:
        number, theta, cost, gradient = step
        if number % stride == 0:
            kept.append(step)
            room = room or max(16, min(_MOST_KEPT_STEPS, _MOST_KEPT_NUMBERS // len(theta)))
            if len(kept) > room:
                stride *= 2
                kept[room // 4 :] = [later for later in kept[room // 4 :] if later[0] % stride == 0]
        if not cost < ceiling:
            reason = "blew up"
        elif by_error and error(theta, gradient) < tol:
            reason = "arrived"
        elif by_cost and abs(before - cost) <= tol:
            reason = "cost rule"
        elif number >= max_iter:
            reason = "max_iter"
        else:
            before = cost
            continue
        break
    if kept[-1] is not step:
        kept.append(step)
    if len(kept) > 1 and not math.isfinite(cost):
        kept.pop()  # so that what is left can be drawn
    return kept, reason


def _announced(steps: Iterator[Step], max_iter: int) -> Iterator[Step]:
    due = time.monotonic() + 0.2
    for step in steps:
        if time.monotonic() > due:
            announce("Descending", step[0], max_iter)
            due = time.monotonic() + 0.05
        yield step
