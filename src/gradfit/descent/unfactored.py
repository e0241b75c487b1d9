"""Least squares on many sparse columns, with the matrix left until the rank or a standard error is wanted."""

from copy import copy

import numpy as np

from gradfit.descent import rereading
from gradfit.descent.budget import product_budget
from gradfit.descent.conjugate import ProductCurvature
from gradfit.descent.dependence import probe_for
from gradfit.descent.least_squares import TOL, is_tight
from gradfit.descent.newton import Newton, arrive
from gradfit.descent.objectives import RowCost
from gradfit.descent.problem import Optimum, Problem
from gradfit.descent.whitening import whiten
from gradfit.maths.types import Array, norm

# A direction counts as plainly real above this curvature, and as plainly flat below this spread of the rows.
_REAL_CURVATURE, _FLAT_SPREAD = 1e-5, 3e-13


def solve_unfactored(problem: Problem) -> Optimum | None:
    """By conjugate gradients. None where a matrix would be quicker, or the answer needs its digits."""
    if not (problem.may_stay_unfactored and (budget := product_budget(problem, None))):
        return None
    objective, start = RowCost(problem, problem.scaled, None), problem.start(problem.scaled)
    objective.products_left = budget
    objective(start)
    curvature = objective.curvature()
    assert isinstance(curvature, ProductCurvature)
    if (dependent := _plainly_dependent(problem, curvature)) is None:
        return None
    optimum = arrive(problem, Newton(problem, objective, problem.tol(TOL)), start, 3)
    if optimum.status != "converged" or is_tight(objective.loss, norm(optimum.theta)):
        return None
    optimum.loss, optimum.dependent = objective.loss, dependent if dependent.any() else None
    optimum.is_unfactored = True
    return optimum


def _plainly_dependent(problem: Problem, curvature: ProductCurvature) -> Array | None:
    """Which terms are dependent. None unless every direction is either flat or far from it."""
    flat = curvature.flat_part(probe_for(problem).ravel())
    if flat is None or curvature.is_spent or curvature.flattest < _REAL_CURVATURE:
        return None
    if flat.any() and rereading.spreads_along(problem, flat[:, None] / norm(flat))[0] > _FLAT_SPREAD:
        return None
    return np.logical_or(flat, problem.scaled.factor == 0)  # type: ignore[no-any-return]


def factored(problem: Problem, optimum: Optimum) -> Optimum:
    """The optimum, now with its `inverse_root` and `determined` if they were put off."""
    if optimum.is_unfactored:
        whitening = whiten(copy(problem), is_plain=True)  # a copy, so that the fit does not keep the matrix
        optimum.inverse_root, optimum.determined = whitening.rotation, whitening.determined
        optimum.is_unfactored = False
    return optimum
