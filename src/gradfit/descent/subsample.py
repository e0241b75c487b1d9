"""What one row in eleven tells of a logistic problem: roughly where its optimum is, and the curvature there."""

import math
from dataclasses import replace

import numpy as np

from gradfit.data.arrays import ArraySource
from gradfit.data.block import Block
from gradfit.descent import passes
from gradfit.descent.curvature import Guess, KroneckerCurvature, MatrixCurvature, with_ridge
from gradfit.descent.loop import Stopping, descend, follow
from gradfit.descent.newton import Newton, QuasiNewton
from gradfit.descent.objectives import SHARED_CURVATURE, RowCost
from gradfit.descent.problem import MANY_COEFFICIENTS, Problem
from gradfit.maths.factors import inverse_root, turned
from gradfit.maths.penalty import Penalty
from gradfit.maths.types import Array

_THINNING = 11  # a prime, so that rows which alternate by class do not fall in step with it
# Under this many cells of design, a step on all the rows costs little more than one on a few.
_LEAST_CELLS = 1 << 16
_LEAST_ROWS_PER_TERM = 10


def prior_curvature(problem: Problem, penalty: Penalty, gram: Array) -> Guess:
    """The curvature at the best fit with no columns, which the mean products of the terms give with no pass."""
    shares = problem.class_shares[-problem.n_free :]
    between = np.diag(shares) - np.outer(shares, shares)
    between += SHARED_CURVATURE / len(shares) * (problem.shared_terms is not None)
    if problem.n_free > 1 and not problem.penalised:
        return KroneckerCurvature(MatrixCurvature(between), MatrixCurvature(gram))
    return MatrixCurvature(with_ridge(np.kron(between, gram), penalty.l2 if problem.penalised else 0.0))


class Subsample:
    def __init__(self, problem: Problem, rows: Block, penalty: Penalty) -> None:
        assert problem.rows is not None
        self.problem, self.rows, self.penalty = problem, rows, penalty
        # A weak ridge holds back the coefficients of categories that the subsample hardly has.
        scaled = problem.scaled
        self.ridge = np.where(scaled.kept < scaled.basis.n_polynomial, 0.01, scaled.factor**2 + 0.01) / rows.n_rows
        rough = replace(penalty, l2=penalty.l2 + np.tile(self.ridge, problem.n_free))
        self.objective = RowCost(problem, scaled, rough, ArraySource(rows, problem.rows.schema))
        self.objective.with_hessian = True

    @staticmethod
    def of(problem: Problem, penalty: Penalty, rows: Block | None = None) -> Subsample | None:
        """Of the problem's rows, or else of these; None where one would not pay."""
        assert problem.rows is not None
        size, n_rows = len(problem.kept), problem.sums.n_rows if rows is None else rows.n_rows
        if problem.is_wide or n_rows * size < _LEAST_CELLS:
            return None
        if rows is None and problem.is_one_block:
            rows = problem.rows.gather()
        few = problem.survey.sample if rows is None else rows[::_THINNING]
        assert few is not None
        return Subsample(problem, few, penalty) if few.n_rows >= _LEAST_ROWS_PER_TERM * size * problem.n_free else None

    def optimum(self, prior: Array) -> Array:
        # There is no use in coming closer than the subsample's own noise.
        noise, l1 = 2 * math.sqrt(len(prior) / self.rows.n_rows), self.problem.options.l1
        if len(prior) >= MANY_COEFFICIENTS and not l1:
            start = self._by_gradients(prior, noise)
        else:
            smaller = Subsample.of(self.problem, self.penalty, self.rows)
            start = prior if smaller is None else smaller.optimum(prior)
        newton = Newton(self.problem, self.objective, noise, self.penalty.l1 if l1 else None)
        steps, _ = follow(descend(self.objective, newton, start), Stopping("error", noise, 10), newton.distance)
        _, theta, _, gradient = steps[-1]
        return theta + newton.full_step(theta, gradient)

    def _by_gradients(self, prior: Array, distance: float) -> Array:
        """L-BFGS from the curvature at the prior."""
        guess = prior_curvature(self.problem, self.penalty, self.problem.normal_equations()[0] + np.diag(self.ridge))
        if guess.flatness == math.inf:
            return prior
        self.objective.with_hessian = False
        quasi = QuasiNewton(self.objective, 1.0, guess)
        steps, _ = follow(descend(self.objective, quasi, prior), Stopping("error", distance, 12), quasi.distance)
        self.objective.with_hessian = True
        _, theta, _, gradient = steps[-1]
        return theta + quasi.full_step(theta, gradient) if len(steps) > 1 else prior.copy()

    def curvature(self) -> Array:
        """At the optimum. Most of its error is in the columns' own products, which are known for all the rows."""
        problem, scaled, measured = self.problem, self.problem.scaled, self.objective.curvature()
        assert isinstance(measured, MatrixCurvature)
        both = problem.normal_equations(), scaled.normal_equations(passes.sums(self.rows, scaled.basis))
        of_all, of_few = (inverse_root(gram + np.diag(self.ridge)) for gram, _ in both)
        penalty = np.diag(self.penalty.l2)
        corrected: Array = turned(measured.matrix - penalty, of_few[1] @ of_all[0].T) + penalty
        return corrected
