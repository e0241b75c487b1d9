"""Under l2 alone the optimum is a mix of the rows, so where they are few, as many columns as rows will do."""

import math
from collections.abc import Callable
from copy import copy
from functools import cached_property, reduce
from operator import iadd

import numpy as np

from gradfit.data.arrays import ArraySource
from gradfit.data.block import Block
from gradfit.descent import least_squares, logistic, plain
from gradfit.descent.curvature import with_ridge
from gradfit.descent.loop import Reason, Step
from gradfit.descent.objectives import RowCost
from gradfit.descent.problem import Optimum, Problem, Status
from gradfit.descent.settings import Options
from gradfit.descent.survey import Surveyor
from gradfit.maths.doubled import Doubled
from gradfit.maths.factors import inverse_root
from gradfit.maths.penalty import Penalty
from gradfit.maths.sums import gram_of
from gradfit.maths.types import EPSILON, Array, norm
from gradfit.threads import in_parallel, quiet_blas

type Solver = Callable[[Problem], Optimum]

_SLAB_CELLS, _LEAST_SLAB, _MOST_TASKS = 1 << 17, 512, 4
# Centred or repeated rows depend on each other, so their products get a ridge that just outweighs the rounding.
_RIDGE = 8 * EPSILON
_DROWNING = 100  # times the usual width
_TOL = 1e-11  # so that the whole problem seldom needs a further step
_HOPELESS = 1e7  # times that


def solve_spanned(problem: Problem, penalty: Penalty, solve: Solver) -> Optimum:
    """The first step goes to the optimum among those mixes. The descent goes on from there, and judges it."""
    warmed = copy(problem)
    with quiet_blas:
        theta, error = _optimum_in_span(problem, slabs := _Slabs(problem, penalty), solve)
        if problem.classes and _HOPELESS * _TOL < error < math.inf:  # all the columns would fail too, but slowly
            return _in_one_step(problem, penalty, theta, error, problem.tol(logistic.TOL))
        start = _start(RowCost(problem, problem.scaled, penalty))
    warmed.warm, warmed.settled = theta, slabs.apart if error <= _TOL else None
    optimum = solve(warmed)
    optimum.steps = [start, *((number + 1, theta, cost, slope) for number, theta, cost, slope in optimum.steps)]
    return optimum


def solve_in_span_alone(problem: Problem, penalty: Penalty, solve: Solver) -> Optimum:
    """For squared loss whose slopes are mostly rounding. A firmer ridge shows what rounding does to the products."""
    with quiet_blas:
        theta, error = _optimum_in_span(problem, slabs := _Slabs(problem, penalty), solve)
        moved = norm(_optimum_in_span(problem, slabs, solve, 3)[0] - theta) / max(norm(theta), 1.0)
        return _in_one_step(problem, penalty, theta, error + moved, problem.tol(least_squares.TOL))


def _start(objective: RowCost) -> Step:
    origin = objective.problem.start(objective.coordinates)
    return 0, origin, *objective(origin)


def _in_one_step(problem: Problem, penalty: Penalty, theta: Array, error: float, tol: float) -> Optimum:
    objective = RowCost(problem, problem.scaled, penalty)
    steps = [_start(objective), (1, theta, *objective(theta))]
    coefficients = Doubled.of(problem.scaled.to_basis(theta.reshape(problem.n_free, -1)))
    end: tuple[Reason, Status] = ("arrived", "converged") if error <= tol else ("stalled", "stopped")
    return Optimum(steps, *end, error, tol, theta, coefficients, objective.loss, wrong=objective.wrong)


def _optimum_in_span(problem: Problem, slabs: _Slabs, solve: Solver, n_ridges: int = 1) -> tuple[Array, float]:
    """With its error. Any columns that give the rows the same products with each other have the same optimal scores."""
    assert problem.rows is not None
    block, scaled, has_intercept = slabs.block, problem.scaled, problem.scaled.has_intercept
    ridge = n_ridges * _RIDGE * slabs.products.trace()
    columns, inverse, bound = inverse_root(with_ridge(slabs.products.copy(), ridge))
    if bound == np.inf:
        return problem.start(scaled), math.inf
    columns = np.concatenate([columns, slabs.apart_terms().T], axis=1)
    target = block.target if problem.classes else scaled.walked_target(block.target)
    narrow = Block(block.n_rows, columns, target=target, weights=block.weights)
    options = Options(l2=1.0, scale=False, fit_intercept=has_intercept, tol=_TOL)
    survey = Surveyor(1, has_intercept, options).measure(narrow)
    kept = np.arange(1 - has_intercept, columns.shape[1] + 1)
    inner = Problem(survey, kept, options, ArraySource(narrow, problem.rows.schema))
    optimum = solve(inner)
    found = inner.scaled.to_user(optimum.theta.reshape(problem.n_free, -1))
    level, mixes, own = np.split(found, [has_intercept, has_intercept + block.n_rows], axis=1)
    theta = slabs.mixed(mixes.dot(inverse.T))
    theta[:, :has_intercept], theta[:, slabs.apart] = level, own * slabs.apart_widths
    return theta.ravel(), optimum.error


class _Slabs:
    """The scaled terms, each over the root of its penalty, some at a time. An intercept counts as 0."""

    def __init__(self, problem: Problem, penalty: Penalty) -> None:
        assert problem.rows is not None
        scaled, block, l2 = problem.scaled, problem.rows.gather(), penalty.l2[: problem.scaled.size]
        self.scaled, self.block, self.widths = scaled, block, np.where(l2, l2, np.inf) ** -0.5
        self.is_plain = scaled.basis.size == scaled.basis.n_columns + 1
        step = max(_SLAB_CELLS // block.n_rows, _LEAST_SLAB) if self.is_plain else len(l2)
        self.places = [slice(at, at + step) for at in range(scaled.has_intercept, len(l2), step)]
        # A few terms with next to no penalty would drown the others in the products, so they stay as they are.
        usual = np.partition(self.widths, -block.n_rows)[-block.n_rows]
        self.apart = np.flatnonzero(self.widths > _DROWNING * usual)
        self.apart_widths = self.widths[self.apart]
        self.widths[self.apart] = 0.0

    @cached_property
    def _design(self) -> Array:
        return self.scaled.pull_rows(plain.design(self.block, self.scaled.basis)[:-1])

    def _terms(self, places: slice, widths: Array | None = None) -> Array:
        scaled, basis, widths = self.scaled, self.scaled.basis, self.widths[places] if widths is None else widths
        if not self.is_plain:
            return self._design[places] * widths[:, None]
        columns = slice(scaled.kept[places][0] - 1, scaled.kept[places][-1])
        means = basis.center[columns] + scaled.mean[places] / basis.scale[columns]
        terms: Array = np.asarray(self.block.columns[columns]) - means[:, None]
        terms *= (basis.scale[columns] * scaled.factor[places] * widths)[:, None]
        return terms

    def apart_terms(self) -> Array:
        pairs = zip(self.apart.tolist(), self.apart_widths[:, None], strict=True)
        return np.array([self._terms(slice(at, at + 1), width) for at, width in pairs]).reshape(-1, self.block.n_rows)

    @cached_property
    def products(self) -> Array:
        """Of each row with each."""
        n_tasks = min(len(self.places), _MOST_TASKS)

        def task(first: int) -> Array:
            return reduce(iadd, (gram_of(self._terms(places).T) for places in self.places[first::n_tasks]))

        return reduce(iadd, in_parallel(task, range(n_tasks)))

    def mixed(self, shares: Array) -> Array:
        """The coefficients that these shares of the rows make, for each class."""
        theta = np.zeros((len(shares), len(self.widths)))

        def task(places: slice) -> None:
            theta[:, places] = shares @ self._terms(places).T

        in_parallel(task, self.places)
        return theta * self.widths
