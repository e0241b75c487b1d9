"""Joins an update rule to its memory and its schedule, to make the stepper that the loop calls."""

import numpy as np

from gradfit.descent.loop import Objective, Stepper
from gradfit.descent.newton import backtrack
from gradfit.descent.problem import Problem
from gradfit.descent.tuning import Tuning
from gradfit.maths.coordinates import Coordinates
from gradfit.maths.penalty import Penalty, shrink
from gradfit.maths.rules import RULES, gd, lbfgs_direction, look_ahead
from gradfit.maths.types import Array, Real, dot

_LBFGS_MEMORY = 10


def stepper_for(
    problem: Problem, tuning: Tuning, objective: Objective, coordinates: Coordinates, penalty: Penalty
) -> Stepper:
    if tuning.optimizer == "lbfgs":
        return _lbfgs(objective, tuning.rate)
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


def _lbfgs(objective: Objective, first_rate: float) -> Stepper:
    pairs: list[tuple[Array, Array]] = []
    last: tuple[Array, Array] | None = None

    def step(t: int, theta: Array, cost: float, gradient: Array) -> Array | None:
        nonlocal last
        if last is not None and dot(s := theta - last[0], y := gradient - last[1]) > 0:
            pairs[:] = [*pairs[1 - _LBFGS_MEMORY :], (s, y)]
        last = theta, gradient
        direction = lbfgs_direction(gradient, pairs, first_rate)
        return backtrack(objective, theta, cost, direction, dot(gradient, direction))

    return step


def _epochs(problem: Problem, tuning: Tuning, coordinates: Coordinates, penalty: Penalty, batch_size: int) -> Stepper:
    """One step of the loop is an epoch: a step of the rule for each batch of a fresh shuffle."""
    from gradfit.descent.compiled.batches import Epochs

    assert problem.rows is not None
    block = problem.rows.gather()
    epochs = Epochs(block, coordinates, problem.classes, tuning.optimizer, penalty.l2, batch_size)
    generator, order = np.random.default_rng(problem.options.random_state), np.arange(block.n_rows)
    n_batches = -(-block.n_rows // batch_size)
    progress = np.arange(n_batches) / n_batches

    def step(t: int, theta: Array, cost: float, gradient: Array) -> Array:
        generator.shuffle(order)
        rates = np.full(n_batches, tuning.rate_at(t - 1 + progress))
        return epochs(theta, order, rates, tuning.momentum)

    return step
