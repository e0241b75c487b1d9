"""`optimizer="auto"`: finds the optimum of any problem by preconditioned descent."""

import math

import numpy as np

from gradfit.descent import least_squares, logistic
from gradfit.descent.curvature import MatrixCurvature
from gradfit.descent.newton import Newton, arrive
from gradfit.descent.objectives import Quadratic, RowCost
from gradfit.descent.problem import Optimum, Problem
from gradfit.descent.whitening import SUM_ROUNDING
from gradfit.errors import DataError
from gradfit.maths.types import norm


def find_optimum(problem: Problem) -> Optimum:
    if problem.classes:
        return logistic.solve(problem)
    if problem.sums.gram is None or (problem.is_wide and problem.rows is not None):
        return _wide_squares(problem)
    return _penalised_squares(problem) if problem.penalised else least_squares.solve(problem)


def _wide_squares(problem: Problem) -> Optimum:
    if problem.rows is None:
        raise DataError("These columns are too many to fit from sums alone. Give all the rows to fit.")
    penalty = problem.penalty(problem.scaled)
    objective = RowCost(problem, problem.scaled, penalty if problem.penalised else None)
    newton = Newton(objective, problem.tol(least_squares.TOL), penalty.l1 if problem.options.l1 else None)
    optimum = arrive(problem, newton, problem.start(problem.scaled), 20)
    optimum.loss = objective.loss
    if not problem.penalised:
        optimum.dependent = problem.plainly_dependent()
    return optimum


def _penalised_squares(problem: Problem) -> Optimum:
    scaled, penalty, tol = problem.scaled, problem.penalty(problem.scaled), problem.tol(least_squares.TOL)
    gram, moment, total = problem.normal_equations()
    l1 = penalty.l1 if problem.options.l1 else None
    # A constant column has no curvature and no slope; any curvature keeps it at 0.
    hessian = gram + np.diag(penalty.l2 + (scaled.factor == 0))
    from_sums = Quadratic(hessian, np.zeros(len(gram)), total / 2, -moment, l1)
    objective: Quadratic | RowCost = from_sums
    curvature = from_sums.curvature()
    magnified = problem.sums.squares[scaled.kept] * scaled.factor**2 / problem.sums.weight
    doubt = SUM_ROUNDING * magnified.max(initial=1.0) * _flatness(curvature)
    if doubt > tol / 2 and problem.rows is not None:
        objective, doubt = RowCost(problem, scaled, penalty), 0.0
        objective.known_curvature = curvature
    optimum = arrive(problem, Newton(objective, tol, l1), problem.start(scaled), 20)
    theta = optimum.theta
    optimum.error += doubt
    if optimum.error > tol:
        optimum.status = "stopped"
    optimum.loss = max((theta @ gram @ theta + total) / 2 - theta @ moment, 0.0)
    if 2 * optimum.loss < least_squares.TIGHT * max(norm(theta), 1.0) ** 2 and problem.rows is not None:
        optimum.loss = RowCost(problem, scaled, None)(theta)[0]
    return optimum


def _flatness(curvature: MatrixCurvature) -> float:
    """Leaving out directions that are flat altogether, along which only the penalty decides."""
    if curvature.flatness < 1e13:
        return curvature.flatness
    values = curvature.eigen[0]
    return float(1 / values[values > 1e-13 * values[-1]].min(initial=math.inf))
