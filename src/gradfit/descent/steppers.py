"""Joins an update rule to its memory and its schedule, to make the stepper that the loop calls."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from operator import call

import numpy as np

from gradfit.data.block import Block
from gradfit.descent.loop import Objective, Stepper
from gradfit.descent.newton import QuasiNewton
from gradfit.descent.objectives import RowCost
from gradfit.descent.problem import Problem
from gradfit.descent.tuning import Tuning
from gradfit.maths.coordinates import Coordinates
from gradfit.maths.penalty import Penalty, shrink
from gradfit.maths.rules import RULES, gd, look_ahead
from gradfit.maths.types import Array, Real
from gradfit.threads import in_parallel

# A short table's epochs are run several at a time, since a call costs as much as hundreds of rows.
_ROWS_AT_ONCE = 8192
_PIECE_CELLS, _CACHED_CELLS, _MOST_COPIED_CELLS = 1 << 16, 1 << 18, 1 << 28


def stepper_for(
    problem: Problem, tuning: Tuning, objective: Objective, coordinates: Coordinates, penalty: Penalty
) -> Stepper:
    if tuning.optimizer == "lbfgs":
        return QuasiNewton(objective, tuning.rate)
    if tuning.batch_size:
        return _epochs(problem, tuning, objective, coordinates, penalty)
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


def _epochs(
    problem: Problem, tuning: Tuning, objective: Objective, coordinates: Coordinates, penalty: Penalty
) -> Stepper:
    """One step of the loop is an epoch: a step of the rule for each batch of a fresh shuffle."""
    from gradfit.descent.compiled.batches import Epochs

    assert problem.rows is not None
    assert tuning.batch_size
    block = _row_by_row(problem.rows.gather())
    epochs = Epochs(block, coordinates, problem.classes, tuning.optimizer, penalty.l2, tuning.batch_size)
    generator, n_rows = np.random.default_rng(problem.options.random_state), block.n_rows
    at_once = max(_ROWS_AT_ONCE // max(n_rows, len(penalty.l2)), 1)
    moments = np.arange(0, epochs.n_batches, 1 << epochs.shift) / epochs.n_batches

    def drawn(done: int) -> tuple[Array, Array]:
        """The order of the rows in each of the next epochs, and the rates for their batches."""
        count = max(min(at_once, tuning.max_iter - done), 0)
        orders, rates = np.empty((count, n_rows), np.int64), np.empty((count, len(moments)))
        orders[:], rates[:] = np.arange(n_rows), tuning.rate_at(np.arange(done, done + count)[:, None] + moments)
        return generator.permuted(orders, axis=1, out=orders), rates

    def short_runs(theta: Array) -> Iterator[Array]:
        for done in range(0, tuning.max_iter, at_once):
            yield from (path := epochs(theta, *drawn(done), tuning.momentum))
            theta = path[-1]

    def long_runs(theta: Array) -> Iterator[Array]:
        """An epoch keeps one core busy. Another meanwhile shuffles for the next, and reads the last one's cost."""

        def meanwhile(done: int, landing: Array) -> tuple[Array, Array]:
            if done and isinstance(objective, RowCost) and not objective.reader.is_small:
                objective(landing)  # which it remembers
            return drawn(done + 1)

        coming = drawn(0)
        for done in range(tuning.max_iter):
            jobs = partial(epochs, theta, *coming, tuning.momentum), partial(meanwhile, done, theta)
            path, coming = in_parallel(call, jobs)
            if done:
                yield theta
            theta = path[0]
        yield theta

    landings: Iterator[Array] | None = None

    def step(t: int, theta: Array, cost: float, gradient: Array) -> Array:
        nonlocal landings
        landings = landings or (long_runs if n_rows > _ROWS_AT_ONCE / 2 else short_runs)(theta)
        return next(landings)

    return step


def _row_by_row(block: Block) -> Block:
    """A shuffled row costs a trip to memory for each column that lies apart, so one epoch repays a copy."""
    numbers, n_columns = block.numbers, len(block.columns)
    lies_so = isinstance(numbers, np.ndarray) and abs(numbers.strides[1]) < abs(numbers.strides[0])
    if lies_so or n_columns < 3 or not _CACHED_CELLS < block.n_rows * n_columns <= _MOST_COPIED_CELLS:
        return block[:]  # with no column in chunks
    rows = np.empty((block.n_rows, n_columns), np.result_type(np.float32, *{c.dtype for c in block.columns}))
    step, bare = max(_PIECE_CELLS // n_columns, 256), Block(block.n_rows, numbers)

    def copy(start: int) -> None:
        rows[start : start + step] = bare[start : start + step].by_column().T

    in_parallel(copy, range(0, block.n_rows, step))
    return replace(block, numbers=rows)[:]
