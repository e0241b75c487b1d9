"""Where the cost is all but flat, steps can end at a point that only the slope's rounding has made level."""

import math

from gradfit.descent.conjugate import ProductCurvature
from gradfit.descent.least_squares import resolution
from gradfit.descent.margins import Margins
from gradfit.descent.newton import Newton, arrive
from gradfit.descent.objectives import RowCost
from gradfit.descent.problem import Optimum
from gradfit.descent.residuals import exact_totals
from gradfit.descent.separation import find_split
from gradfit.maths.penalty import in_play, least_subgradient
from gradfit.maths.types import Array, norm

# Under this curvature, the steps may have been following a split.
_STALLED_FLAT = 1e-3
_MOST_READINGS = 6
_LONG_SUMS = 4  # their rounding can be a few times that of their terms
_MOST_DOUBT = 1e-3  # a longer step is worth taking, however it is rounded
# Doubled precision fills in the zeros of sparse rows, which past both of these would dwarf the fit.
_MOST_CELLS, _MOST_FILLING = 1e8, 100


def arrive_past_rounding(newton: Newton) -> Optimum:
    """On squared loss: float64 steps until they are lost in their own rounding, and then doubled ones if need be."""
    problem, objective = newton.problem, newton.objective
    assert isinstance(objective, RowCost)

    def doubt_at(theta: Array) -> float:
        flatness = objective.curvature().part_in_play(theta, newton.l1).real_flatness
        return _LONG_SUMS * resolution(flatness, objective.loss, problem.sums.n_rows, norm(theta))

    def error(theta: Array, gradient: Array) -> float:
        error = newton.error(theta, gradient)
        return 0.0 if newton.tol <= error < min(doubt_at(theta), _MOST_DOUBT) else error

    optimum = arrive(problem, newton, problem.start(problem.scaled), 20, error=error)
    if (doubt := doubt_at(optimum.theta)) > optimum.tol:
        optimum.error = max(optimum.error, doubt)
        if optimum.status == "converged":
            _refine(optimum, newton, objective)
        optimum.status = "converged" if optimum.error <= optimum.tol else "stopped"
    return optimum


def mind_logistic_rounding(optimum: Optimum, newton: Newton, margins: Margins) -> Array | None:
    """Put right what the optimum claims. Returns coefficients that split the classes, if those were the cause."""
    objective, curvature = newton.objective, newton.objective.curvature().part_in_play(optimum.theta, newton.l1)
    assert isinstance(objective, RowCost)
    size = max(newton.scaled_norm(optimum.theta), 1.0)
    doubt = margins.moved_by_rounding(curvature, objective.loss, optimum.tol * size) / size
    optimum.error = max(optimum.error, doubt)
    if doubt <= optimum.tol:
        return None
    split = None if objective.penalty else find_split(objective, optimum.theta, optimum.theta, _STALLED_FLAT)
    if split is None and optimum.status == "converged":
        _refine(optimum, newton, objective, margins.proof)
    if optimum.error > optimum.tol:
        optimum.status = "stopped"
    return split


def _refine(optimum: Optimum, newton: Newton, objective: RowCost, longest_last_step: float = math.inf) -> None:
    """The last curvature still serves, with slopes in doubled precision. A failure leaves the optimum as it was."""
    problem, coordinates = objective.problem, objective.coordinates
    if problem.sums.n_rows * coordinates.basis.size > max(_MOST_CELLS, _MOST_FILLING * problem.n_cells):
        return
    unit, n_slices = coordinates.target_spread, 2 if optimum.error < 1e4 * optimum.tol else 3
    if isinstance(curvature := objective.curvature(), ProductCurvature):
        curvature.budget = math.inf  # it is too late to turn to a matrix
    theta, coefficients, last_length = optimum.theta, optimum.coefficients, math.inf
    for _ in range(_MOST_READINGS):
        totals = exact_totals(problem, coefficients, n_slices)[1]
        slope = coordinates.pull(totals).ravel() / (unit * problem.sums.weight)
        if objective.penalty:
            slope = least_subgradient(theta, slope + objective.penalty.l2 * theta, objective.penalty.l1)
        moving = None if newton.l1 is None else in_play(theta, newton.l1)
        step = curvature.solve(slope, optimum.tol / 10, moving)
        if newton.l1 is not None and (newton.l1 * theta * (theta + step) < 0).any():
            return
        theta, coefficients = theta + step, coefficients + coordinates.push(unit * step.reshape(problem.n_free, -1))
        unsolved, length = curvature.left if isinstance(curvature, ProductCurvature) else 0.0, norm(step)
        error = (newton.scaled_norm(step) + unsolved) / max(newton.scaled_norm(theta), 1.0)
        if error <= optimum.tol and length < longest_last_step:
            optimum.theta, optimum.coefficients, optimum.error = theta, coefficients, error
            optimum.steps[-1] = (optimum.steps[-1][0], theta, *optimum.steps[-1][2:])
            return
        if length > last_length / 2:
            return
        last_length = length
