"""The learning rate, momentum and schedule, from the measured curvature where the user leaves them open."""

import math
from dataclasses import dataclass

import numpy as np

from gradfit.descent.settings import Options
from gradfit.maths.rules import ADAM_MEMORY, ADAPTIVE
from gradfit.maths.schedules import SCHEDULES
from gradfit.maths.stability import Valley
from gradfit.maths.types import Real

_USUAL_MOMENTUM = 0.9


@dataclass(frozen=True)
class Terrain:
    """What is known of the cost before the first step, in the walked coordinates."""

    valley: Valley
    is_quadratic: bool
    distance: float  # the largest part of the first Newton step: the scale of an adaptive rule's rate
    steepest_row: float  # a bound on the curvature of any one row's cost
    n_rows: int
    work: float  # multiplications in one full-batch step


@dataclass(frozen=True)
class Tuning:
    optimizer: str
    rate: float
    momentum: float
    schedule: str
    decay: float
    max_iter: int
    batch_size: int | None
    # What "auto" gives, and for gd, momentum and nesterov on squared loss, the largest rate that is stable.
    best_rate: float
    stable_limit: float | None
    given_momentum: float | None

    def rate_at(self, steps_taken: Real) -> Real:
        return self.rate * SCHEDULES[self.schedule](steps_taken, self.decay, self.max_iter)


def tune(options: Options, terrain: Terrain) -> Tuning:
    name, valley = options.optimizer, terrain.valley
    batch_size = options.batch_size if options.batch_size and options.batch_size < terrain.n_rows else None
    given = None if options.momentum == "auto" else float(options.momentum)
    if given is None and (name == "adam" or (batch_size and name in ("momentum", "nesterov"))):
        given = _USUAL_MOMENTUM
    if name == "rmsprop":
        # A short memory lets each noisy batch shrink its own step, which moves the point that it settles on.
        given = ADAM_MEMORY if batch_size and options.learning_rate == "auto" else _USUAL_MOMENTUM
    plain = name in ("gd", "momentum", "nesterov")
    exact = plain and terrain.is_quadratic and not batch_size
    if batch_size:
        best = _batch_rate(name, terrain, batch_size, given or 0.0)
    elif name in ADAPTIVE:
        best = terrain.distance * (0.5 if name == "adagrad" else 0.1)
    elif exact and not (options.l1 and name == "nesterov"):
        best = valley.best_rate(name, given)
    else:  # the curvature is only a bound, or changes as coefficients reach zero
        best = (1.9 if name == "gd" else 1.0) / valley.steepest
    rate = best if options.learning_rate == "auto" else float(options.learning_rate)
    max_iter = _max_iter(options, terrain, batch_size)
    schedule, decay = _schedule(options, valley, batch_size, max_iter)
    momentum = float(valley.momentum(name, rate, given)) if plain else given or 0.0
    limit = valley.stable_limit(name, given) if exact else None
    return Tuning(name, rate, momentum, schedule, decay, max_iter, batch_size, best, limit, given)


def _batch_rate(name: str, terrain: Terrain, batch_size: int, momentum: float) -> float:
    # A batch's curvature lies between one row's and the whole table's.
    steepest = terrain.valley.steepest + terrain.steepest_row / batch_size
    # More steps in an epoch leave more noise, and need less speed.
    steps = terrain.n_rows / batch_size
    if name in ADAPTIVE:
        return terrain.distance * (0.3 if name == "adagrad" else min(0.03, 0.3 / math.sqrt(steps)))
    return (1 - momentum) * min(1 / steepest, 20 / (terrain.valley.flattest * steps))


def _max_iter(options: Options, terrain: Terrain, batch_size: int | None) -> int:
    """By default, as many steps as take a second or so."""
    if options.max_iter is not None:
        return options.max_iter
    if batch_size:
        return int(np.clip(3e6 / terrain.n_rows, 20, 3000))
    return 1000 if options.stop == "never" else int(np.clip(3e9 / terrain.work, 2000, 100_000))


def _schedule(options: Options, valley: Valley, batch_size: int | None, max_iter: int) -> tuple[str, float]:
    if options.schedule is not None:
        # Left open, the rate falls to a hundredth by the last step.
        fall = 99 if options.schedule == "inverse" else math.log(100)
        return options.schedule, fall / max(max_iter, 1) if options.decay == "auto" else float(options.decay)
    if options.learning_rate != "auto":
        return "constant", 0.0
    if batch_size:
        return "cosine", 0.0
    if options.optimizer not in ("rmsprop", "adam"):
        return "constant", 0.0
    # These circle the optimum at a distance set by the rate, which must therefore fall, though no faster
    # than the error can follow. Adam's long memory of its first gradients slows it already.
    steps_to_e = max(2 * valley.condition, 20 if options.optimizer == "rmsprop" else 2500)
    return "exponential", max(1 / steps_to_e, 16 / max_iter if options.optimizer == "rmsprop" and max_iter else 0)
