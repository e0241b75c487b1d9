"""Whether to seek an optimum by products with the curvature, and for how long, before paying for a matrix.

The times are rough nanoseconds, from sizes alone, so that the choice does not depend on the machine.
"""

import math

from gradfit.descent.dual import is_held, solves_by_rows
from gradfit.descent.problem import Problem
from gradfit.maths.penalty import Penalty
from gradfit.maths.sums import MANY_TERMS, PutOffSums
from gradfit.maths.terms import MOST_COEFFICIENTS

_HESSIANS = 3  # in a logistic fit
# Where the classes split, a fit takes so many times those Hessians, or else about so many products.
_SPLIT_HESSIANS, _SPLIT_PRODUCTS = 8, 200
_WEAK_PRODUCTS = 300  # in a logistic fit of few rows, which its penalty alone keeps from being separated
_LEAST_L2 = 1e-100  # the span divides by it
_MOST_SPANNED = 2000  # rows; several row-by-row matrices are held at once


def product_budget(problem: Problem, penalty: Penalty | None) -> float:
    """As many products as the steps with a matrix would cost; infinite if there can be no matrix."""
    options, size = problem.options, len(problem.kept) * problem.n_free
    by_rows = penalty is not None and solves_by_rows(problem, penalty.l2)
    may_choose = problem.may_do_without_matrix
    has_room = problem.sums.has_gram and size <= MOST_COEFFICIENTS
    if problem.is_wide and not (by_rows or (has_room and (options.l1 or (options.l2 and may_choose)))):
        return math.inf
    if (penalty is None and not problem.may_stay_unfactored) or size <= MANY_TERMS or not may_choose:
        return 0
    budget = _matrix_time(problem, by_rows) / _product_time(problem)
    return int(budget) if budget >= _usual_products(problem) else 0


def split_budget(problem: Problem) -> float:
    """The same for classes that are known to split, where the steps with a matrix are many more."""
    size = len(problem.kept) * problem.n_free
    if not problem.runs_to_the_end or problem.has_start or size <= MANY_TERMS / 3:
        return 0
    if len(problem.kept) > problem.sums.n_rows:  # the first step or two split them completely
        return 0
    budget = _SPLIT_HESSIANS * _matrix_time(problem, False) // _product_time(problem)
    return math.inf if problem.is_wide else budget * (budget >= _SPLIT_PRODUCTS)


def put_off_budget(problem: Problem) -> float:
    """As many products as measuring the curvature of dense rows once would cost, if that can wait."""
    can_wait = isinstance(problem.sums, PutOffSums) and not (problem.penalised or problem.has_start)
    return _matrix_time(problem, False) / _HESSIANS / _product_time(problem) if can_wait else 0


def is_worth_spanning(problem: Problem, penalty: Penalty) -> bool:
    """Whether to start from the optimum among mixes of the rows, which costs their products and a factor."""
    n_rows, n_terms, basis = problem.sums.n_rows, len(problem.kept), problem.sums.basis
    if n_terms <= 2 * n_rows:  # as in the span itself
        return False
    # A weak penalty takes dozens of steps with a matrix, or is lost in its rounding, so a smaller saving will do.
    is_weak = not is_held(penalty.l2[:n_terms])
    least_terms = MANY_TERMS * bool(problem.classes) if is_weak else max(4 * n_rows, MANY_TERMS)
    if n_terms <= least_terms or n_rows > _MOST_SPANNED:
        return False
    if not penalty.l2[1:n_terms].min() > _LEAST_L2:
        return False
    if problem.options.l1 or problem.has_start or basis.n_sparse:
        return False
    if not (problem.may_do_without_matrix and problem.is_one_block):
        return False
    if solves_by_rows(problem, penalty.l2) or not (problem.has_few_rows or basis.size == basis.n_columns + 1):
        return False
    n_products = _WEAK_PRODUCTS if problem.classes else 2 * _usual_products(problem)
    return is_weak or n_rows * n_terms * (3 + n_rows / 100) + n_rows**3 / 20 < n_products * _product_time(problem)


def _usual_products(problem: Problem) -> float:
    """Even unrelated columns need about so many; the more, the nearer their number is to that of the rows."""
    sizes = problem.sums.n_rows, len(problem.kept)
    count = min(50 / math.log(1.1 * max(sizes) / min(sizes)), 50)
    count *= 10 if problem.is_correlated else 1
    count *= 1 if problem.penalised else 3  # with the search for dependent columns
    return count * (1.5 if problem.options.l1 and not problem.has_start else 1) * (1.5 if problem.classes else 1)


def _product_time(problem: Problem) -> float:
    basis = problem.sums.basis
    dense = problem.sums.n_rows * basis.n_polynomial
    entries = max(problem.n_cells - problem.sums.n_rows * (basis.n_columns + 1), 0)
    return 40_000 + (0.25 * dense + 1.5 * entries + 10 * basis.size) * (1 + problem.n_free) / 2


def _matrix_time(problem: Problem, by_rows: bool) -> float:
    sums, n_free, n_terms = problem.sums, problem.n_free, len(problem.kept)
    side = sums.n_rows if by_rows else n_terms * n_free
    factoring = side**3 / 100 + 10 * side**2
    if by_rows:
        return side**2 * n_terms / 150 + factoring * (2 * _HESSIANS if problem.classes else 1)
    n_dense, per_row = sums.basis.n_polynomial, problem.n_cells / sums.n_rows - sums.basis.n_columns
    scatter = 1 + min(n_terms / 600, 5)  # a large matrix misses the cache
    summing = sums.n_rows * (n_dense**2 / 150 + per_row * (n_dense + per_row * scatter)) + 8 * n_terms**2
    if problem.classes:
        return _HESSIANS * (factoring + summing * n_free * (n_free + 1) / 2)
    return factoring + summing * (sums.lacks_gram or problem.has_few_rows)
