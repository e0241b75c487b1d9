"""Costs as functions of theta. Each includes its penalties; its gradient leaves out l1, which has none."""

import math
import weakref
from functools import cached_property, partial

import numpy as np

from gradfit.data.source import Source
from gradfit.descent.conjugate import Curvature, ProductCurvature
from gradfit.descent.curvature import NEGLIGIBLE_SLOPE, MatrixCurvature, with_ridge
from gradfit.descent.dual import FewRows, RowCurvature
from gradfit.descent.problem import Problem
from gradfit.descent.question import Question
from gradfit.descent.reader import Reader
from gradfit.maths.coordinates import Coordinates
from gradfit.maths.penalty import Penalty, least_subgradient
from gradfit.maths.types import Array, dot, norm

SHARED_CURVATURE = 0.05  # about that of a class's own coefficient
_TETHER_PER_LOSS = 10
_FEW_COEFFICIENTS = 16
_USUAL_BEND = 0.15  # of a row's logistic loss
_FIRM = 1e-4  # an l2 this strong brings steps back into the rows' span by itself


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
        gram, moment = coordinates.normal_equations(problem.whole_sums().on(coordinates.basis))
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
        self.problem, self.coordinates, self.penalty = problem, coordinates, penalty
        self.classes, self.n_free, self.reader = problem.classes, problem.n_free, Reader(problem, coordinates, rows)
        self._shared = problem.shared_terms
        self.with_hessian = self.row_by_row = self.in_single = False
        # Whether the cost itself rises along the shared terms, so that a step's rounding cannot build up there.
        self.is_tethered = False
        self._tether = SHARED_CURVATURE / self.n_free
        self.few_rows: FewRows | None = None  # if given, the curvature is held as these
        # While any are left, the curvature is known only by its products.
        self.products_left = math.inf if problem.is_wide else 0
        self.known_curvature: Curvature | None = None
        self.theta: Array | None = None
        self.loss = self.wrong = 0.0

    def __call__(self, theta: Array) -> tuple[float, Array]:
        if theta is not self.theta:
            self._evaluate(theta)
        return self._cost, self._gradient

    def glance(self, theta: Array) -> float:
        """The cost alone, with no curvature measured and nothing remembered."""
        question = Question(self.coordinates, self.classes, theta.reshape(self.n_free, -1), row_by_row=self.row_by_row)
        loss = self.reader.ask(question, False).cost / self.reader.weight
        return loss if self.penalty is None else loss + self.penalty.value(theta)

    @property
    def is_dear(self) -> bool:
        """Whether a call costs several glances."""
        return self._measures_matrix and self.coordinates.size * self.n_free > _FEW_COEFFICIENTS

    @property
    def _measures_matrix(self) -> bool:
        return self.with_hessian and not self.products_left > 0 and not self.few_rows

    def curvature(self) -> Curvature:
        """At the last theta that had its Hessian measured."""
        assert self.known_curvature is not None
        return self.known_curvature

    def _evaluate(self, theta: Array) -> None:
        by_products = self.products_left > 0
        question = Question(
            self.coordinates, self.classes, theta.reshape(self.n_free, -1),
            self._measures_matrix, None, self.row_by_row, self.in_single,
        )  # fmt: skip
        totals, weight = self.reader.ask(question, by_products), self.reader.weight
        self.theta, self.loss, self.wrong = theta, totals.cost / weight, totals.wrong / weight
        self._cost, self._gradient = self.loss, totals.gradient.ravel() / weight
        # Where the classes all but split, a firmer tether's rounding would outweigh every true slope.
        self._tether = min(SHARED_CURVATURE, self.loss * _TETHER_PER_LOSS) / self.n_free
        if self.penalty is not None:
            pull = self._penalty_times(theta) if self.is_tethered else self.penalty.l2 * theta
            self._cost += dot(theta, pull) / 2 + self.penalty.kinks(theta)
            self._gradient += pull
        if by_products:
            if self.with_hessian or self.known_curvature is None:
                self.known_curvature = self._product_curvature(question)
        elif self.few_rows and self.with_hessian:
            self.known_curvature = RowCurvature(self.few_rows, self.reader.copied.bends())
        elif totals.hessian is not None:
            self.known_curvature = self._matrix_curvature(totals.hessian, theta)
        elif isinstance(self.known_curvature, ProductCurvature) and self.penalty is not None and not self.classes:
            self.known_curvature = squared_cost(self.problem, self.coordinates, self.penalty.l2)[0]

    def _matrix_curvature(self, blocks: Array, theta: Array) -> MatrixCurvature:
        hessian = blocks.reshape(self.n_free * self.coordinates.size, -1) / self.reader.weight
        if self.penalty is not None:
            with_ridge(hessian, self.penalty.l2)
            if self.problem.options.l1 and not self.problem.options.l2:
                # Until the last steps, a little damping keeps a flat part quick to factor.
                slope = norm(least_subgradient(theta, self._gradient, self.penalty.l1))
                with_ridge(hessian, 1e-3 * slope * (slope > 1e-6 * max(norm(theta), 10)))
        if self._shared is not None:
            same_term = np.einsum("aibi->abi", hessian.reshape(blocks.shape))
            same_term[..., self._shared] += self._tether
        return MatrixCurvature(hessian, NEGLIGIBLE_SLOPE * (self.penalty is not None))

    def _product_curvature(self, question: Question) -> ProductCurvature:
        me = weakref.proxy(self)  # a cycle would keep the rows alive after the fit
        last = self.known_curvature
        curvature = ProductCurvature(
            lambda direction: me.curvature_times(question, direction),
            question.theta.size,
            self.problem.most_rank,
            self.products_left,
        )
        curvature.n_remembered = min(int(self.problem.n_cells / question.theta.size / 10), 30)
        if self._units is not None:
            curvature.take_units(*self._units)
        if isinstance(last, ProductCurvature):
            curvature.flattest, curvature.real_flatness = max(curvature.flattest, last.flattest), last.real_flatness
        return curvature

    def curvature_times(self, question: Question, direction: Array) -> Array:
        self.products_left -= 1
        question.direction = direction.reshape(self.n_free, -1)
        product: Array = self.reader.ask(question, True).gradient.ravel()
        product *= 1 / self.reader.weight
        if self.penalty is not None:
            product += self._penalty_times(direction)
        return product

    @cached_property
    def _units(self) -> tuple[Array | float, float, Array | None] | None:
        """Widths that even out an l2 penalty, the least curvature that it gives in those units, and discounts.

        Where the curvature is at least diag(d), the square of the error is at most sum(slope^2 / d) / min(d).
        """
        if self.penalty is None or not self.problem.options.l2:
            return None
        # Centred columns are at right angles to the intercept, whose own curvature is 1.
        moving = np.tile(self.coordinates.factor > 0, self.n_free)
        moving[:: self.coordinates.size] &= not self.coordinates.has_intercept
        if self.classes and self.problem.settled is not None:
            moving.reshape(self.n_free, -1)[:, self.problem.settled] = False
        l2, level = self.penalty.l2, _USUAL_BEND if self.classes else 1.0
        least = float(l2[moving].min(initial=level))
        if self.problem.sums.n_rows < self.coordinates.size:
            # A wholly even penalty keeps the steps in the rows' span, outside which they would crawl.
            typical = float(np.median(l2[:: len(l2) // 200 + 1]))
            level = min(level, max(least, typical / 10)) if least > _FIRM else least
        widths = np.sqrt(level / np.maximum(l2, level)) if l2[moving].max(initial=0.0) > level else 1.0
        has_floor = not self.classes and least > 0
        return widths, least, np.sqrt(least / np.clip(l2, least, level)) if has_floor else None

    def _penalty_times(self, vector: Array) -> Array:
        assert self.penalty is not None
        product: Array = self.penalty.l2 * vector
        if self._shared is not None:  # curvature along those flat directions keeps steps out of them
            totals = vector.reshape(self.n_free, -1)[:, self._shared].sum(axis=0)
            product.reshape(self.n_free, -1)[:, self._shared] += self._tether * totals
        return product


def curvature_at_origin(problem: Problem, coordinates: Coordinates, penalty: Penalty | None) -> ProductCurvature:
    objective = RowCost(problem, coordinates, penalty)
    origin = np.zeros((problem.n_free, coordinates.size))
    times = partial(objective.curvature_times, Question(coordinates, problem.classes, origin))
    return ProductCurvature(times, origin.size, problem.most_rank)
