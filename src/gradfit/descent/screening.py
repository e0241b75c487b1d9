"""l1 on many columns: solve on a few of them, let in those whose slopes outweigh their penalties, and repeat."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from gradfit.descent.lasso import largest, sketch
from gradfit.descent.loop import Stopping, descend, follow
from gradfit.descent.narrowing import narrowed
from gradfit.descent.objectives import RowCost
from gradfit.descent.problem import Optimum, Problem
from gradfit.maths.doubled import Doubled
from gradfit.maths.penalty import least_subgradient
from gradfit.maths.sums import MANY_TERMS
from gradfit.maths.types import Array, norm
from gradfit.threads import quiet_blas

_FIRST_CHOSEN = 100
_MOST_SKETCHES, _SKETCH_STEPS = 8, 10
# After so many rounds no column is dropped again, and all that pull are let in, so that the rounds must end.
_FREE_ROUNDS = 12
# The chosen columns are a copy, which may take this many cells or a twentieth of the table.
_MOST_CELLS = 1 << 24
# A term's pull is its slope over its penalty. One that all but reaches 1 may be a chosen column's twin, and must
# share with it; one that comes near may do so after the next round.
_TIED, _NEAR = 1 - 1e-7, 0.9


def is_worth_screening(problem: Problem) -> bool:
    sums = problem.sums
    if not (problem.options.l1 and len(problem.kept) > MANY_TERMS and problem.may_do_without_matrix):
        return False
    if sums.basis.is_curved or problem.warm is not None:
        return False
    return bool(problem.classes) or sums.lacks_gram or problem.is_mostly_zeros


def solve_screened(problem: Problem, solve: Callable[[Problem], Optimum]) -> Optimum:
    """Each step solves a narrower problem: roughly at first, and then by `solve`."""
    screen = _Screen(problem, solve)
    with quiet_blas:
        rounds = descend(screen.objective, screen.step, problem.start(problem.scaled))
        steps, _ = follow(rounds, Stopping("never", 0.0, problem.most_steps), screen.error)
    _, theta, _, gradient = steps[-1]
    assert screen.narrow is not None
    coefficients = Doubled.of(problem.scaled.to_basis(theta.reshape(problem.n_free, -1)))
    error = screen.error(theta, gradient)
    status = screen.narrow.status if error < math.inf else "stopped"
    return replace(
        screen.narrow, steps=steps, status=status, error=error, theta=theta, coefficients=coefficients, hessian=None
    )


class _Screen:
    def __init__(self, problem: Problem, solve: Callable[[Problem], Optimum]) -> None:
        self.problem, self.solve, self.penalty = problem, solve, problem.penalty(problem.scaled)
        self.objective = RowCost(problem, problem.scaled, self.penalty)
        self.chosen = np.zeros(len(problem.kept), bool)
        self.narrow: Optimum | None = None  # among the chosen terms, if the last round found it
        self.is_correlated = False

    def error(self, theta: Array, gradient: Array) -> float:
        return math.inf if self.narrow is None or self._leaves_out(self._pulls(gradient)) else self.narrow.error

    def step(self, number: int, theta: Array, cost: float, gradient: Array) -> Array | None:
        pulls, problem = self._pulls(gradient), self.problem
        if self.narrow is not None and not self._leaves_out(pulls):
            return None
        in_play: Array = np.count_nonzero(theta.reshape(problem.n_free, -1), axis=0) > 0
        pulls[in_play] = 0.0
        self._choose(number, pulls, in_play)
        narrow, moving = narrowed(problem, self.chosen), np.tile(self.chosen, problem.n_free)
        narrow.warm, self.narrow = theta[moving], None
        # While many columns are still to be let in, an exact optimum would be wasted.
        is_early = _count(pulls >= _TIED) > max(_count(in_play) // 10, _FIRST_CHOSEN // 2) and number < _MOST_SKETCHES
        if is_early and not self.is_correlated:
            self.is_correlated = not _sketch_serves(narrow, gradient[moving])
        if self.is_correlated or not is_early:
            narrow.is_correlated = self.is_correlated
            self.narrow = self.solve(narrow)
        landed = np.zeros(len(theta))
        landed[moving] = narrow.warm if self.narrow is None else self.narrow.theta
        return landed

    def _pulls(self, gradient: Array) -> Array:
        l1 = self.penalty.l1
        pulls = np.divide(abs(gradient), l1, out=np.zeros(len(l1)), where=l1 > 0)
        return pulls.reshape(self.problem.n_free, -1).max(axis=0)  # type: ignore[no-any-return]

    def _leaves_out(self, pulls: Array) -> bool:
        return bool((pulls[~self.chosen] >= _TIED).any())

    def _choose(self, number: int, pulls: Array, in_play: Array) -> None:
        room = min(max(3 * _count(in_play), _FIRST_CHOSEN), _count(pulls > _NEAR))
        chosen: Array = in_play | largest(pulls, max(room, 1))
        chosen[0] = True
        if number > _FREE_ROUNDS:
            chosen |= self.chosen | (pulls >= _TIED)
        share, cells = _count(chosen) / len(chosen), self.problem.n_cells
        self.chosen = chosen | (share > 0.8 or share * cells > max(_MOST_CELLS, cells / 20))


def _count(flags: Array) -> int:
    return int(np.count_nonzero(flags))


def _sketch_serves(problem: Problem, gradient: Array) -> bool:
    """Moves the problem's start by a few proximal steps, if they come much closer and meet no steep valley."""
    penalty, start = problem.penalty(problem.scaled), problem.start(problem.scaled)
    objective = RowCost(problem, problem.scaled, penalty)
    objective.products_left = math.inf
    point, slope, steepest = sketch(lambda theta: objective(theta)[1], start, gradient, penalty.l1, _SKETCH_STEPS)
    before, after = (norm(least_subgradient(*at, penalty.l1)) for at in ((start, gradient), (point, slope)))
    # The steepest curvature of unrelated columns (Marchenko and Pastur).
    usual = (1 + math.sqrt(len(problem.kept) / problem.sums.n_rows)) ** 2 * (0.3 if problem.classes else 1)
    is_determined = _count(point) < 0.8 * problem.most_rank
    if serves := is_determined and after < before / 5 and steepest < 3 * usual + float(penalty.l2.max()):
        problem.warm = point
    return serves
