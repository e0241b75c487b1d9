"""`optimizer="auto"`: finds the optimum of any problem by preconditioned descent."""

import numpy as np

from gradfit.descent import least_squares, logistic
from gradfit.descent.newton import Newton, arrive
from gradfit.descent.objectives import Quadratic, RowCost
from gradfit.descent.problem import Optimum, Problem
from gradfit.descent.whitening import SUM_ROUNDING
from gradfit.errors import DataError
from gradfit.maths.types import norm


def find_optimum(problem: Problem) -> Optimum:
    if problem.classes:
        return logistic.solve(problem)
    if problem.sums.gram is None or (problem.is_wide and problem.rows is not None and not problem.options.l1):
        return _wide_squares(problem)
    return _penalised_squares(problem) if problem.penalised else least_squares.solve(problem)


def _wide_squares(problem: Problem) -> Optimum:
    if problem.rows is None:
        raise DataError("These columns are too many to fit from sums alone. Give all the rows to fit.")
    penalty = problem.penalty(problem.scaled)
    objective = RowCost(problem, problem.scaled, penalty if problem.penalised else None)
    newton = Newton(problem, objective, problem.tol(least_squares.TOL), penalty.l1 if problem.options.l1 else None)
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
    curvature = from_sums.curvature()
    optimum = arrive(problem, Newton(problem, from_sums, tol, l1), problem.start(scaled), 20)
    # Rounding moves no coefficient that the l1 penalty holds at zero.
    moving = curvature if l1 is None else curvature.part((optimum.theta != 0) | (l1 == 0))
    doubt = SUM_ROUNDING * problem.magnified().max(initial=1.0) * (moving.real_flatness if len(moving.matrix) else 0.0)
    if doubt > tol / 2 and problem.rows is not None:
        from_rows, doubt = RowCost(problem, scaled, penalty), 0.0
        from_rows.known_curvature = curvature
        optimum = arrive(problem, Newton(problem, from_rows, tol, l1), problem.start(scaled), 20)
    theta = optimum.theta
    optimum.error += doubt
    if optimum.error > tol:
        optimum.status = "stopped"
    optimum.loss = max((theta @ gram @ theta + total) / 2 - theta @ moment, 0.0)
    if 2 * optimum.loss < least_squares.TIGHT * max(norm(theta), 1.0) ** 2 and problem.rows is not None:
        optimum.loss = RowCost(problem, scaled, None)(theta)[0]
    return optimum
