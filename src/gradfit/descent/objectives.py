"""Costs as functions of theta. Each includes its penalties; its gradient leaves out l1, which has none."""

from functools import partial
from operator import add

import numpy as np

from gradfit.data.block import Block
from gradfit.data.source import Source
from gradfit.descent import passes, plain
from gradfit.descent.conjugate import Curvature, ProductCurvature
from gradfit.descent.curvature import NEGLIGIBLE_SLOPE, MatrixCurvature, with_ridge
from gradfit.descent.dual import FewRows, RowCurvature
from gradfit.descent.problem import Problem
from gradfit.descent.question import Question, Totals
from gradfit.maths.coordinates import Coordinates
from gradfit.maths.penalty import Penalty
from gradfit.maths.types import Array, dot

SHARED_CURVATURE = 0.05  # about that of a class's own coefficient


class Quadratic:
    """Squared loss from the sums, as its value at an anchor plus a gap, so that a small cost keeps its digits."""

    def __init__(
        self, curvature: MatrixCurvature, anchor: Array, cost: float, slope: Array | None = None,
        l1: Array | None = None,
    ) -> None:  # fmt: skip
        """`curvature`, `cost` and `slope` include any l2 penalty."""
        self._curvature, self.anchor, self.cost, self.slope, self.l1 = curvature, anchor, cost, slope, l1

    def __call__(self, theta: Array) -> tuple[float, Array]:
        gap = theta - self.anchor
        gradient = self._curvature.times(gap)
        cost = self.cost + 0.5 * gap.dot(gradient)
        if self.slope is None:
            return cost, gradient
        kinks = 0.0 if self.l1 is None else self.l1.dot(np.abs(theta))
        return cost + gap.dot(self.slope) + kinks, gradient + self.slope

    def curvature(self) -> MatrixCurvature:
        return self._curvature


def squared_cost(problem: Problem, coordinates: Coordinates, l2: Array) -> tuple[MatrixCurvature, Array]:
    """The curvature of squared loss plus l2, and its slope at the origin."""
    if coordinates is not problem.scaled:
        gram, moment = coordinates.normal_equations(problem.sums.on(coordinates.basis))
    elif problem.has_few_rows:
        rows, target = problem.few_rows()
        return RowCurvature(FewRows(rows, l2)), -target.dot(rows)
    else:
        gram, moment = problem.normal_equations()
    return MatrixCurvature(with_ridge(gram.copy(), l2) if problem.penalised else gram, NEGLIGIBLE_SLOPE), -moment


class RowCost:
    """A cost that reads the rows at each theta."""

    def __init__(
        self, problem: Problem, coordinates: Coordinates, penalty: Penalty | None, rows: Source | None = None
    ) -> None:
        """`rows` stand in for the problem's own, as a sample does."""
        source = rows or problem.rows
        assert source is not None
        self.rows, self.coordinates, self.penalty = source, coordinates, penalty
        self.classes, self.n_free, self.is_wide = problem.classes, problem.n_free, problem.is_wide
        sums = problem.sums
        self.weight: float
        n_rows, self.weight = (sums.n_rows, sums.weight) if rows is None else rows.reduce(_size, add)
        self.rank = problem.most_rank
        self.is_small = n_rows * coordinates.basis.size < passes.SMALL_CELLS
        self._walked = plain.Walked(source.gather(), coordinates, self.classes) if self.is_small else None
        self._shared = problem.shared_terms
        self.with_hessian = self.row_by_row = self.in_single = False
        # Whether the cost itself rises along the shared terms, so that a step's rounding cannot build up there.
        self.is_tethered = False
        self.few_rows: FewRows | None = None  # if given, the curvature is held as these
        self.products_left = 0  # while there are any, the curvature is known by products, though a matrix would fit
        self.known_curvature: Curvature | None = None
        self.theta: Array | None = None
        self.loss = self.wrong = 0.0

    def __call__(self, theta: Array) -> tuple[float, Array]:
        if theta is not self.theta:
            self._evaluate(theta)
        return self._cost, self._gradient

    def curvature(self) -> Curvature:
        """At the last theta that had its Hessian measured."""
        assert self.known_curvature is not None
        return self.known_curvature

    def _evaluate(self, theta: Array) -> None:
        by_products = self.is_wide or self.products_left > 0
        by_rows = self.few_rows is not None and self.products_left <= 0
        totals = self._ask(theta, with_hessian=self.with_hessian and not by_products and not by_rows)
        self.theta, self.loss, self.wrong = theta, totals.cost / self.weight, totals.wrong / self.weight
        self._cost, self._gradient = self.loss, totals.gradient.ravel() / self.weight
        if self.penalty is not None:
            pull = self._penalty_times(theta) if self.is_tethered else self.penalty.l2 * theta
            self._cost += dot(theta, pull) / 2 + self.penalty.kinks(theta)
            self._gradient += pull
        if by_rows and self.few_rows and self._walked:
            if self.with_hessian:
                self.known_curvature = RowCurvature(self.few_rows, self._walked.bends())
        elif by_products and (self.with_hessian or self.known_curvature is None):
            self.known_curvature = self._product_curvature(theta)
        elif totals.hessian is not None:
            hessian = totals.hessian.reshape(len(theta), -1) / self.weight
            if self.penalty is not None:
                with_ridge(hessian, self.penalty.l2)
            if self._shared is not None:
                same_term = np.einsum("aibi->abi", hessian.reshape(totals.hessian.shape))
                same_term[..., self._shared] += SHARED_CURVATURE / self.n_free
            self.known_curvature = MatrixCurvature(hessian, NEGLIGIBLE_SLOPE * (self.penalty is not None))

    def _product_curvature(self, theta: Array) -> ProductCurvature:
        def times(direction: Array) -> Array:
            self.products_left -= 1
            product: Array = self._ask(theta, direction=direction).gradient.ravel()
            product *= 1 / self.weight
            if self.penalty is not None:
                product += self._penalty_times(direction)
            return product

        bound = 0.0
        if self.penalty is not None and not self.classes:
            # Centred columns are at right angles to the intercept, whose own curvature is 1.
            moving = self.coordinates.factor > 0
            moving[0] &= not self.coordinates.has_intercept
            bound = float(self.penalty.l2[moving].min(initial=1.0))
        last = self.known_curvature
        flattest = last.flattest if isinstance(last, ProductCurvature) else 0.0
        curvature = ProductCurvature(times, len(theta), self.rank, bound, flattest)
        if self.products_left > 0 and self.penalty is not None:  # as sure of the error as the matrix would be
            curvature.most_products, curvature.ceiling = self.products_left, self.penalty.l2[self.penalty.l2 > 0].min()
        return curvature

    def _penalty_times(self, vector: Array) -> Array:
        assert self.penalty is not None
        product: Array = self.penalty.l2 * vector
        if self._shared is not None:  # curvature along those flat directions keeps steps out of them
            totals = vector.reshape(self.n_free, -1)[:, self._shared].sum(axis=0)
            product.reshape(self.n_free, -1)[:, self._shared] += SHARED_CURVATURE / self.n_free * totals
        return product

    def _ask(self, theta: Array, with_hessian: bool = False, direction: Array | None = None) -> Totals:
        along = None if direction is None else direction.reshape(self.n_free, -1)
        rows = theta.reshape(self.n_free, -1)
        question = Question(self.coordinates, self.classes, rows, with_hessian, along, self.row_by_row, self.in_single)
        if self._walked is not None:
            return self._walked.totals(question)
        totals: Totals = self.rows.reduce(partial(passes.totals, question), add)
        return totals


def _size(block: Block) -> Array:
    return np.array([block.n_rows, block.n_rows if block.weights is None else block.weights.sum(dtype=float)])
