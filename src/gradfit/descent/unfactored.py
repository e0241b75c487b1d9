"""Unpenalised fits of many levels or sparse columns, with the matrix left until a rank or standard error is wanted."""

import math
from copy import copy

from gradfit.data.arrays import ArraySource, array_schema
from gradfit.descent import least_squares, logistic, rereading
from gradfit.descent.absences import evident_split
from gradfit.descent.budget import product_budget, split_budget
from gradfit.descent.conjugate import ProductCurvature
from gradfit.descent.dependence import probe_for
from gradfit.descent.newton import Newton, arrive
from gradfit.descent.objectives import RowCost
from gradfit.descent.problem import Optimum, Problem
from gradfit.descent.separation import splitting_terms
from gradfit.descent.whitening import whiten
from gradfit.maths.sums import PutOffSums
from gradfit.maths.types import Array, norm

# A direction counts as plainly real above this curvature, and as plainly flat below this spread of the rows.
_REAL_CURVATURE, _FLAT_SPREAD = 1e-5, 3e-13
# Where the classes split, the other rows count as settled once the slope is this share of `tol`.
_SETTLED = 0.01
_SLOPE_ROUNDING = 1e-15


class _NeedsMatrixError(Exception):
    """The products have cost as much as a matrix, or have met a direction that is neither flat nor far from it."""


def solve_unfactored(problem: Problem) -> Optimum | None:
    """By conjugate gradients. None where a matrix would be quicker, or the answer needs its digits."""
    if problem.penalised:
        return None
    try:
        if problem.classes and (budget := split_budget(problem)) and (split := evident_split(problem)) is not None:
            optimum, dependent = _separated(problem, split, budget)
        elif problem.may_stay_unfactored and (budget := product_budget(problem, None)):
            optimum, dependent = _logistic(problem) if problem.classes else _least_squares(problem, budget)
        else:
            return None
    except _NeedsMatrixError:
        return None
    optimum.dependent, optimum.is_unfactored = dependent if dependent.any() else None, not problem.is_wide
    return optimum


def _least_squares(problem: Problem, budget: float) -> tuple[Optimum, Array]:
    objective, start = RowCost(problem, problem.scaled, None), problem.start(problem.scaled)
    objective.products_left = budget
    objective(start)
    dependent = _plainly_dependent(objective)
    newton, is_polished = Newton(problem, objective, problem.tol(least_squares.TOL)), False

    def wants_polish(theta: Array) -> bool:
        """Where the rows are all but met, an error of `tol` would be most of the residuals."""
        return not is_polished and least_squares.is_tight(objective.loss, norm(theta))

    def step(number: int, theta: Array, cost: float, gradient: Array) -> Array | None:
        nonlocal is_polished
        if not wants_polish(theta):
            return newton(number, theta, cost, gradient)
        is_polished, rounding = True, _SLOPE_ROUNDING * max(norm(theta), 1.0)
        return theta + _plain_curvature(objective).solve(gradient, share=rounding / max(norm(gradient), rounding))

    def error(theta: Array, gradient: Array) -> float:
        return math.inf if wants_polish(theta) else newton.error(theta, gradient)

    optimum = arrive(problem, newton, start, 4, step, error)
    if optimum.status != "converged" or (is_polished and objective.products_left <= 0):
        raise _NeedsMatrixError
    optimum.loss = objective.loss
    return optimum, dependent


def _logistic(problem: Problem) -> tuple[Optimum, Array]:
    """The search comes where the descent ends, since a direction that splits the classes is all but flat only there."""
    descent = logistic.Descent(problem, None)
    objective, newton = descent.objective, descent.newton
    dependent: Array | None = None

    def step(number: int, theta: Array, cost: float, gradient: Array) -> Array | None:
        newton.full_step(theta, gradient)
        _plain_curvature(objective)
        return newton(number, theta, cost, gradient)

    def error(theta: Array, gradient: Array) -> float:
        nonlocal dependent
        if dependent is None and descent.error(theta, gradient) < newton.tol:
            dependent = _plainly_dependent(objective)
        return descent.error(theta, gradient)

    optimum = arrive(problem, newton, descent.start(), 20, step, error)
    if dependent is None or optimum.status != "converged":
        raise _NeedsMatrixError
    _plain_curvature(objective)
    optimum.loss, optimum.wrong = objective.loss, objective.wrong
    return optimum, dependent


def _separated(problem: Problem, split: Array, budget: float) -> tuple[Optimum, Array]:
    """From far along a known split, where its rows neither slope nor bend, until the other rows have settled."""
    objective, scaled = RowCost(problem, problem.scaled, None), problem.scaled
    objective.products_left, objective.with_hessian = budget, True
    objective(prior := logistic.prior_of(problem)[0])
    dependent = _plainly_dependent(objective)
    leap: Array = scaled.from_basis(split).ravel()
    if dependent.any():  # only the part that the rows can see, as in every step
        curvature = _plain_curvature(objective)
        leap = curvature.solve(-curvature.times(leap), share=1e-4)
    newton = Newton(problem, objective, problem.tol(logistic.TOL))

    def step(number: int, theta: Array, cost: float, gradient: Array) -> Array | None:
        if number == 1:
            return theta + leap
        if objective.products_left <= 0:
            raise _NeedsMatrixError
        return newton(number, theta, cost, gradient) if objective.wrong else None

    optimum = arrive(problem, newton, prior, problem.most_steps, step, lambda _, slope: norm(slope) / _SETTLED)
    if optimum.status != "converged" and objective.wrong:
        raise _NeedsMatrixError
    direction = split if objective.wrong else scaled.push(optimum.theta.reshape(problem.n_free, -1))
    optimum.status, optimum.error, optimum.separating = "separated", math.inf, splitting_terms(problem, direction)
    optimum.loss, optimum.wrong = objective.loss, objective.wrong
    return optimum, dependent


def _plain_curvature(objective: RowCost) -> ProductCurvature:
    curvature = objective.curvature()
    if not isinstance(curvature, ProductCurvature) or curvature.is_spent or 0 < curvature.flattest < _REAL_CURVATURE:
        raise _NeedsMatrixError
    return curvature


def _plainly_dependent(objective: RowCost) -> Array:
    """Which terms are dependent, if every direction is either flat or far from it."""
    problem = objective.problem
    flat = _plain_curvature(objective).flat_part(probe_for(problem).ravel())
    if flat is None or not _plain_curvature(objective).flattest:
        raise _NeedsMatrixError
    by_class = flat.reshape(problem.n_free, -1)
    if flat.any() and norm(rereading.spreads_along(problem, by_class.T / norm(flat))) > _FLAT_SPREAD:
        raise _NeedsMatrixError
    return by_class.any(axis=0) | (problem.scaled.factor == 0)  # type: ignore[no-any-return]


def factored(problem: Problem, optimum: Optimum) -> Optimum:
    """The optimum, now with its matrices if they were put off. Copies of the problem keep the fit free of others."""
    if not optimum.is_unfactored:
        return optimum
    if problem.classes and optimum.status != "separated":
        assert isinstance(problem.sums, PutOffSums)
        again = problem.for_auto()
        again.rows, again.warm = ArraySource(problem.sums.rows, array_schema(0, True)), optimum.theta
        found = logistic.solve(again)
        optimum.inverse_root, optimum.determined, optimum.hessian = found.inverse_root, found.determined, found.hessian
    else:
        whitening = whiten(copy(problem), is_plain=True)
        optimum.inverse_root, optimum.determined = whitening.rotation, whitening.determined
    optimum.is_unfactored = False
    return optimum
