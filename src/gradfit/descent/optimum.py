"""`optimizer="auto"`: finds the optimum of any problem by preconditioned descent."""

import math

import numpy as np

from gradfit.descent import least_squares, logistic
from gradfit.descent.budget import is_worth_spanning, product_budget
from gradfit.descent.curvature import MatrixCurvature
from gradfit.descent.dependence import dependent_terms, unseen_by
from gradfit.descent.dual import is_held, solves_by_rows
from gradfit.descent.narrowing import with_powers_as_columns
from gradfit.descent.newton import Newton, arrive
from gradfit.descent.objectives import Quadratic, RowCost, squared_cost
from gradfit.descent.problem import Optimum, Problem, too_many_for_sums
from gradfit.descent.rounding import arrive_past_rounding
from gradfit.descent.screening import is_worth_screening, solve_screened
from gradfit.descent.span import solve_in_span_alone, solve_spanned
from gradfit.descent.unfactored import solve_unfactored
from gradfit.descent.whitening import SUM_ROUNDING
from gradfit.maths.penalty import Penalty
from gradfit.maths.types import Array, norm

_TIGHTEST_TOL = 1e-13


def find_optimum(problem: Problem) -> Optimum:
    problem = with_powers_as_columns(problem) or problem
    if is_worth_screening(problem):
        return solve_screened(problem, find_optimum)
    if unfactored := solve_unfactored(problem):
        return unfactored
    penalty = problem.firm_penalty()
    if penalty is None or not is_worth_spanning(problem, penalty):
        return logistic.solve(problem) if problem.classes else _squares(problem, penalty)
    if problem.classes or is_held(penalty.l2):
        return solve_spanned(problem, penalty, find_optimum)
    with np.errstate(all="ignore"):  # rounding can outweigh so weak a ridge, and then the steps run away
        optimum = _squares(problem, penalty)
    if optimum.status == "converged":
        return optimum
    spanned = solve_in_span_alone(problem, penalty, find_optimum)
    return optimum if optimum.error < spanned.error else spanned


def find_yardstick(problem: Problem) -> Optimum:
    """The optimum by which a named optimizer is judged. Its error counts towards the walk's, so it must be far less."""
    wanted = max(problem.tol(math.inf) / 10, _TIGHTEST_TOL)
    usual = (logistic if problem.classes else least_squares).TOL
    return find_optimum(problem.for_auto(wanted if wanted < usual else None))


def _squares(problem: Problem, penalty: Penalty | None) -> Optimum:
    if penalty is None and (problem.has_few_rows or not problem.is_wide or problem.rows is None):
        return least_squares.solve(problem)
    budget = 0 if problem.rows is None else product_budget(problem, penalty)
    if penalty is None or budget:
        return _by_products(problem, penalty, budget)
    if not (by_rows := solves_by_rows(problem, penalty.l2)) and not problem.sums.has_gram:
        raise too_many_for_sums()
    return _penalised_squares(problem, penalty, by_rows)


def _by_products(problem: Problem, penalty: Penalty | None, budget: float) -> Optimum:
    objective = RowCost(problem, problem.scaled, penalty)
    objective.products_left = budget
    l1 = penalty.l1 if penalty and problem.options.l1 else None
    # This search comes first, since it also finds the least curvature, which the steps alone can miss.
    dependent = None if penalty else dependent_terms(problem, unseen_by(objective))
    optimum = arrive_past_rounding(Newton(problem, objective, problem.tol(least_squares.TOL), l1))
    optimum.loss, optimum.dependent = objective.loss, dependent
    return optimum


def _penalised_squares(problem: Problem, penalty: Penalty, by_rows: bool) -> Optimum:
    scaled, tol, l1 = problem.scaled, problem.tol(least_squares.TOL), penalty.l1 if problem.options.l1 else None
    curvature, slope = squared_cost(problem, scaled, penalty.l2)
    if problem.has_few_rows and not by_rows:
        curvature = MatrixCurvature(curvature.matrix, curvature.negligible)
    from_sums = Quadratic(curvature, np.zeros(len(slope)), scaled.target_square(problem.sums) / 2, slope, l1)
    optimum = arrive(problem, Newton(problem, from_sums, tol, l1), problem.start(scaled), 20)
    flatness = curvature.part_in_play(optimum.theta, l1).real_flatness
    doubt = SUM_ROUNDING * problem.magnified().max(initial=1.0) * flatness
    if doubt > tol / 2 and problem.rows is not None:
        from_rows, doubt = RowCost(problem, scaled, penalty), 0.0
        from_rows.known_curvature, from_rows.products_left = curvature, 0
        optimum = arrive_past_rounding(Newton(problem, from_rows, tol, l1))
    optimum.error = max(optimum.error, doubt)
    if optimum.error > tol:
        optimum.status = "stopped"
    optimum.loss = _loss_at(optimum.theta, problem, from_sums, penalty)
    return optimum


def _loss_at(theta: Array, problem: Problem, from_sums: Quadratic, penalty: Penalty) -> float:
    """Without the penalty; from the rows where they are few, or where the sums would leave too few digits."""
    if problem.has_few_rows:
        rows, target = problem.few_rows()
        return norm(rows.dot(theta) - target) ** 2 / 2
    loss = max(from_sums(theta)[0] - penalty.value(theta), 0.0)
    is_tight = least_squares.is_tight(loss, norm(theta))
    return RowCost(problem, problem.scaled, None)(theta)[0] if is_tight and problem.rows is not None else loss
