"""Joins an update rule to its memory and its schedule, to make the stepper that the loop calls."""

from functools import partial
from operator import call

import numpy as np

from gradfit.descent.loop import Objective, Stepper
from gradfit.descent.newton import QuasiNewton
from gradfit.descent.problem import Problem
from gradfit.descent.threads import in_parallel
from gradfit.descent.tuning import Tuning
from gradfit.maths.coordinates import Coordinates
from gradfit.maths.penalty import Penalty, shrink
from gradfit.maths.rules import RULES, gd, look_ahead
from gradfit.maths.types import Array, Real

# A short table's epochs are run several at a time, since a call costs as much as hundreds of rows.
_ROWS_AT_ONCE = 8192


def stepper_for(
    problem: Problem, tuning: Tuning, objective: Objective, coordinates: Coordinates, penalty: Penalty
) -> Stepper:
    if tuning.optimizer == "lbfgs":
        return QuasiNewton(objective, tuning.rate)
    if tuning.batch_size:
        return _epochs(problem, tuning, coordinates, penalty, tuning.batch_size)
    return _proximal(tuning, penalty.l1) if problem.options.l1 else _full_batch(tuning)


def _full_batch(tuning: Tuning) -> Stepper:
    rule, beta, rate, constant = RULES[tuning.optimizer], tuning.momentum, tuning.rate, tuning.schedule == "constant"
    m: Real = 0.0
    v: Real = 0.0

    def step(t: int, theta: Array, cost: float, gradient: Array) -> Array:
        nonlocal m, v
        theta, m, v = rule(theta, gradient, m, v, t, rate if constant else tuning.rate_at(t - 1), beta)
        return theta  # type: ignore[no-any-return]

    return step


def _proximal(tuning: Tuning, l1: Array) -> Stepper:
    """gd or nesterov, with each landing shrunk towards zero."""
    landed: Array | None = None

    def step(t: int, theta: Array, cost: float, gradient: Array) -> Array:
        nonlocal landed
        rate, before = tuning.rate_at(t - 1), theta if landed is None else landed
        landed = shrink(gd(theta, gradient, 0.0, 0.0, t, rate, 0.0)[0], rate * l1)
        ahead: Array = look_ahead(landed, before, tuning.momentum)
        return ahead

    return step


def _epochs(problem: Problem, tuning: Tuning, coordinates: Coordinates, penalty: Penalty, batch_size: int) -> Stepper:
    """One step of the loop is an epoch: a step of the rule for each batch of a fresh shuffle."""
    from gradfit.descent.compiled.batches import Epochs

    assert problem.rows is not None
    block = problem.rows.gather()
    epochs = Epochs(block, coordinates, problem.classes, tuning.optimizer, penalty.l2, batch_size)
    generator, n_rows = np.random.default_rng(problem.options.random_state), block.n_rows
    at_once = max(_ROWS_AT_ONCE // max(n_rows, len(penalty.l2)), 1)
    moments = np.arange(0, epochs.n_batches, 1 << epochs.shift) / epochs.n_batches

    def drawn(done: int) -> tuple[Array, Array]:
        """The order of the rows in each of the next epochs, and the rates for their batches."""
        count = max(min(at_once, tuning.max_iter - done), 0)
        orders, rates = np.empty((count, n_rows), np.int64), np.empty((count, len(moments)))
        orders[:], rates[:] = np.arange(n_rows), tuning.rate_at(np.arange(done, done + count)[:, None] + moments)
        return generator.permuted(orders, axis=1, out=orders), rates

    coming: tuple[Array, Array] | None = None
    landings: list[Array] = []

    def step(t: int, theta: Array, cost: float, gradient: Array) -> Array:
        nonlocal coming, landings
        if not landings:
            run = partial(epochs, theta, *(coming or drawn(t - 1)), tuning.momentum)
            # A shuffle takes half as long as an epoch, and needs nothing from it.
            if n_rows > _ROWS_AT_ONCE / 2 and t < tuning.max_iter:
                path, coming = in_parallel(call, (run, partial(drawn, t)))
            else:
                path = run()
            landings = list(path[::-1])
        return landings.pop()

    return step
