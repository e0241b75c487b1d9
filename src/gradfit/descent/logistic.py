"""`auto` on logistic loss: start from the optimum of a subsample, then take Newton steps on all the rows."""

import math
from dataclasses import replace

import numpy as np

from gradfit.data.arrays import ArraySource
from gradfit.data.block import Block
from gradfit.descent import passes
from gradfit.descent.curvature import MatrixCurvature
from gradfit.descent.loop import Stopping, descend, follow
from gradfit.descent.newton import Newton, arrive
from gradfit.descent.objectives import RowCost
from gradfit.descent.problem import Optimum, Problem
from gradfit.descent.separation import find_split, splitting_terms
from gradfit.descent.whitening import Whitening, whiten
from gradfit.maths.penalty import Penalty
from gradfit.maths.types import Array, norm

TOL = 1e-8
_THINNING = 11  # a prime, so that rows which alternate by class do not fall in step with it
# Past this, the columns are correlated enough to be whitened before any step is taken.
_CORRELATED = 1e3


def solve(problem: Problem) -> Optimum:
    whitening = None
    if not problem.penalised and not problem.is_wide:
        whitening = whiten(problem, *problem.scaled.normal_equations(problem.sums)[:2])
        if whitening.determined is None and whitening.flatness < _CORRELATED:
            whitening = None
    descent = _Descent(problem, whitening)
    objective = descent.objective
    optimum = arrive(problem, descent.newton, descent.start(), 200, descent.step, descent.error)
    optimum.loss, optimum.wrong = objective.loss, objective.wrong
    curvature = objective.curvature()
    if descent.split is not None:
        optimum.status, optimum.separating = "separated", splitting_terms(problem, descent.split)
    elif isinstance(curvature, MatrixCurvature):
        optimum.hessian = curvature.matrix
        if not problem.penalised and curvature.flatness < math.inf:
            optimum.inverse_root = curvature.inverse_root
    elif not problem.penalised:
        optimum.dependent = problem.plainly_dependent()
    return optimum if whitening is None else _unwhitened(optimum, whitening, problem.n_free)


class _Descent:
    """Newton's steps, which end if the classes split, and claim an optimum only once it must exist."""

    def __init__(self, problem: Problem, whitening: Whitening | None) -> None:
        self.problem, self.whitening = problem, whitening
        self.penalty = problem.penalty(problem.scaled)
        if problem.penalised:  # a constant column has no curvature and no slope; any curvature keeps it at 0
            self.penalty.l2[np.tile(problem.scaled.factor == 0, problem.n_free)] = 1.0
        coordinates = problem.scaled if whitening is None else problem.scaled.rotated(whitening.rotation)
        self.objective = RowCost(problem, coordinates, self.penalty if problem.penalised else None)
        self.objective.with_hessian = True
        self.objective.row_by_row = whitening is not None and whitening.flatness > 1e11
        l1 = self.penalty.l1 if problem.options.l1 else None
        self.newton = Newton(self.objective, problem.tol(TOL), l1, norm if whitening is None else self._scaled_norm)
        self.split: Array | None = None
        # A Newton step that changes no row's score by as much as 1 proves that an optimum exists: the
        # residuals that it predicts keep their signs and balance exactly, which no split would allow.
        least_share = max((problem.survey.least_weight or 1.0) / problem.sums.weight, 1e-14)
        self.proof = math.inf if problem.penalised else math.sqrt(least_share / coordinates.size) / 4

    def _scaled_norm(self, walked: Array) -> float:
        assert self.whitening is not None
        return norm((walked.reshape(self.problem.n_free, -1) @ self.whitening.rotation.T).ravel())

    def _walked(self, scaled: Array) -> Array:
        rows = scaled.reshape(self.problem.n_free, -1)
        return scaled if self.whitening is None else (rows @ self.whitening.root.T).ravel()

    def start(self) -> Array:
        problem = self.problem
        if problem.options.start is not None:
            return self._walked(problem.start(problem.scaled))
        prior, prior_cost = _prior(problem)
        assert problem.rows is not None
        if not self.objective.is_small and not problem.is_wide:
            in_one_piece = problem.survey.n_blocks == 1
            few = problem.rows.gather()[::_THINNING] if in_one_piece else problem.survey.sample
            assert few is not None
            guess = self._walked(_subsample_optimum(problem, few, prior, self.penalty))
            if self.objective(guess)[0] < prior_cost:
                return guess
        return self._walked(prior)

    def error(self, theta: Array, gradient: Array) -> float:
        error = self.newton.error(theta, gradient)
        return error if error >= self.newton.tol or self.newton.distance(theta, gradient) < self.proof else math.inf

    def step(self, number: int, theta: Array, cost: float, gradient: Array) -> Array | None:
        objective = self.objective
        if not self.problem.penalised and self.split is None:
            self.split = find_split(objective, theta, None)
            if self.split is None:
                self.split = find_split(objective, theta, self.newton.full_step(theta, gradient))
            if self.split is not None:
                return None
        curvature = objective.curvature()
        if isinstance(curvature, MatrixCurvature):
            # After a step this short, the curvature is the same to more digits than anything needs.
            objective.with_hessian = self.newton.distance(theta, gradient) > min(1e-7, self.proof)
            objective.row_by_row |= self.whitening is not None and curvature.flatness > 1e5
        return self.newton(number, theta, cost, gradient)


def _prior(problem: Problem) -> tuple[Array, float]:
    """The best fit with no columns, and its cost."""
    theta = np.zeros((problem.n_free, len(problem.kept)))
    if not problem.scaled.has_intercept:
        return theta.ravel(), math.log(len(problem.classes))
    shares = np.array([problem.survey.class_weights[label] for label in problem.classes]) / problem.sums.weight
    logs = np.log(shares)
    theta[:, 0] = logs - logs.mean() if problem.n_free == len(logs) else logs[1:] - logs[0]
    return theta.ravel(), float(-shares @ logs)


def _subsample_optimum(problem: Problem, few: Block, prior: Array, penalty: Penalty) -> Array:
    """A rough optimum. A weak ridge holds back the coefficients of categories that the subsample hardly has."""
    assert problem.rows is not None
    scaled, start = problem.scaled, prior
    if few.n_rows < 10 * len(prior):
        return prior
    if few.n_rows * scaled.basis.size >= 2 * passes.SMALL_CELLS:
        start = _subsample_optimum(problem, few[::_THINNING], prior, penalty)
    ridge = np.where(scaled.kept < scaled.basis.n_polynomial, 0.01, scaled.factor**2 + 0.01) / few.n_rows
    rough = replace(penalty, l2=penalty.l2 + np.tile(ridge, problem.n_free))
    objective = RowCost(problem, scaled, rough, ArraySource(few, problem.rows.schema))
    objective.with_hessian = True
    # There is no use in coming closer than the subsample's own noise.
    newton = Newton(objective, 2 * math.sqrt(len(prior) / few.n_rows), rough.l1 if problem.options.l1 else None)
    steps, _ = follow(descend(objective, newton, start), Stopping("error", newton.tol, 10), newton.distance)
    _, theta, _, gradient = steps[-1]
    return theta + newton.full_step(theta, gradient)


def _unwhitened(optimum: Optimum, whitening: Whitening, n_free: int) -> Optimum:
    rotation, root = (np.kron(np.eye(n_free), matrix) for matrix in (whitening.rotation, whitening.root))
    optimum.steps = [(n, rotation @ theta, cost, gradient @ root) for n, theta, cost, gradient in optimum.steps]
    optimum.theta = optimum.steps[-1][1]
    optimum.determined, optimum.dependent = whitening.determined, whitening.dependent
    if optimum.hessian is not None:
        optimum.hessian = root.T @ optimum.hessian @ root
    if optimum.inverse_root is not None:
        optimum.inverse_root = rotation @ optimum.inverse_root
    return optimum
