"""Under l2 alone the optimum is a mix of the rows, so where they are few, as many columns as rows will do."""

from collections.abc import Callable
from copy import copy
from functools import reduce
from operator import iadd

import numpy as np

from gradfit.data.arrays import ArraySource
from gradfit.data.block import Block
from gradfit.descent import plain
from gradfit.descent.curvature import with_ridge
from gradfit.descent.objectives import RowCost
from gradfit.descent.problem import Optimum, Problem
from gradfit.descent.settings import Options
from gradfit.descent.survey import Surveyor
from gradfit.descent.threads import in_parallel, quiet_blas
from gradfit.maths.coordinates import Coordinates
from gradfit.maths.factors import inverse_root
from gradfit.maths.penalty import Penalty
from gradfit.maths.sums import gram_of
from gradfit.maths.types import EPSILON, Array

type Solver = Callable[[Problem], Optimum]

_SLAB_CELLS, _LEAST_SLAB, _MOST_TASKS = 1 << 17, 512, 4
_TOL = 1e-11  # so that the whole problem seldom needs a further step


def solve_spanned(problem: Problem, penalty: Penalty, solve: Solver) -> Optimum:
    """The first step goes to the optimum among those mixes. The descent goes on from there, and alone judges it."""
    origin, warmed = problem.start(problem.scaled), copy(problem)
    with quiet_blas:
        warmed.warm = _optimum_in_span(problem, penalty.l2, solve)
        objective = RowCost(problem, problem.scaled, penalty)
        start = 0, origin, *objective(origin)
    optimum = solve(warmed)
    optimum.steps = [start, *((number + 1, theta, cost, slope) for number, theta, cost, slope in optimum.steps)]
    return optimum


def _optimum_in_span(problem: Problem, l2: Array, solve: Solver) -> Array:
    """Any columns that give the rows the same products with each other have the same optimal scores."""
    assert problem.rows is not None
    block, scaled = problem.rows.gather(), problem.scaled
    slabs, has_intercept = _Slabs(scaled, block, l2[: scaled.size]), scaled.has_intercept
    products = slabs.products()
    # Centred or repeated rows depend on each other, so this just outweighs the rounding.
    columns, inverse, bound = inverse_root(with_ridge(products, 8 * EPSILON * products.trace()))
    if bound == np.inf:
        return np.zeros(len(l2))
    target = block.target if problem.classes else scaled.walked_target(block.target)
    narrow = Block(block.n_rows, columns, target=target, weights=block.weights)
    options = Options(l2=1.0, scale=False, fit_intercept=has_intercept, tol=_TOL)
    survey, kept = Surveyor(1, has_intercept, options).measure(narrow), np.arange(1 - has_intercept, block.n_rows + 1)
    inner = Problem(survey, kept, options, ArraySource(narrow, problem.rows.schema))
    found = inner.scaled.to_user(solve(inner).theta.reshape(problem.n_free, -1))
    theta = slabs.mixed(found[:, has_intercept:].dot(inverse.T))
    theta[:, :has_intercept] = found[:, :has_intercept]
    return theta.ravel()


class _Slabs:
    """The scaled terms, each over the root of its penalty, some at a time. An intercept counts as 0."""

    def __init__(self, scaled: Coordinates, block: Block, l2: Array) -> None:
        self.scaled, self.block, self.widths = scaled, block, np.where(l2, l2, np.inf) ** -0.5
        self.is_plain = scaled.basis.size == scaled.basis.n_columns + 1
        step = max(_SLAB_CELLS // block.n_rows, _LEAST_SLAB) if self.is_plain else len(l2)
        self.places = [slice(at, at + step) for at in range(scaled.has_intercept, len(l2), step)]

    def _terms(self, places: slice) -> Array:
        scaled, basis = self.scaled, self.scaled.basis
        if not self.is_plain:
            return scaled.pull_rows(plain.design(self.block, basis)[:-1])[places] * self.widths[places, None]
        columns = slice(scaled.kept[places][0] - 1, scaled.kept[places][-1])
        means = basis.center[columns] + scaled.mean[places] / basis.scale[columns]
        terms: Array = np.asarray(self.block.columns[columns]) - means[:, None]
        terms *= (basis.scale[columns] * scaled.factor[places] * self.widths[places])[:, None]
        return terms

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
