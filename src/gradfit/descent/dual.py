"""The curvature where there are fewer rows than coefficients, held as those rows."""

from functools import cached_property, partial

import numpy as np

from gradfit.descent.curvature import NEGLIGIBLE_SLOPE, Between, MatrixCurvature, with_ridge
from gradfit.descent.passes import SMALL_CELLS
from gradfit.descent.problem import Problem
from gradfit.maths.factors import inverse_root
from gradfit.maths.sums import gram_of, weighted_rows
from gradfit.maths.types import Array, dot, norm


class FewRows:
    """The rows R and the l2 strengths, and what Woodbury's identity needs of them."""

    def __init__(self, rows: Array, l2: Array) -> None:
        self.rows, self.l2 = rows, l2

    @cached_property
    def widths(self) -> Array:
        """The inverse of l2, but 0 for an intercept."""
        return 1 / np.where(self.l2, self.l2, np.inf)

    @cached_property
    def products(self) -> Array:
        """Of each row with each, under the widths."""
        return gram_of(weighted_rows(self.rows, self.widths))


class RowCurvature(MatrixCurvature):
    """R' diag(bends) R + diag(l2), solved with a row-by-row matrix.

    That needs `is_held(l2)`. Without it, only the `part` among a few coefficients is quick.
    """

    def __init__(self, few: FewRows, bends: Array | None = None) -> None:
        self.few, self.bends, self.negligible, self._part = few, bends, NEGLIGIBLE_SLOPE, None

    @cached_property
    def matrix(self) -> Array:  # type: ignore[override]
        return with_ridge(gram_of(self.few.rows.T, self.bends), self.few.l2)

    @cached_property
    def _dual(self) -> tuple[Array, Array]:
        """F and v, where the inverse is W - W R' F F' R W + v v' for the widths W. An intercept gives rise to v."""
        few, roots = self.few, np.ones(len(self.few.rows)) if self.bends is None else np.sqrt(self.bends)
        factor = inverse_root(with_ridge(few.products * roots * roots[:, None], 1.0))[1] * roots[:, None]
        if few.l2[0]:
            return factor, few.widths * 0.0
        ones = few.rows[:, 0].dot(factor)
        level = -factor.dot(ones).dot(few.rows) * few.widths
        level[0] = 1.0
        return factor, level / max(norm(ones), 1e-150)

    @property
    def flatness(self) -> float:
        return float(self.few.widths.max()) + norm(self._dual[1]) ** 2

    @property
    def is_resolved(self) -> bool:
        return True

    def spectrum(self) -> Array:
        is_bare = self.bends is None and not np.count_nonzero(self.few.l2)
        return np.linalg.eigvalsh(gram_of(self.few.rows)) if is_bare else super().spectrum()

    @cached_property
    def steepest(self) -> float:
        return float(np.einsum("ij,ij", self.few.rows, self.few.rows) + self.few.l2.max())

    def times(self, vector: Array) -> Array:
        rows = self.few.rows
        is_sparse = rows.size > 100_000 and 20 * len(used := vector.nonzero()[0]) < len(vector)
        scores = rows[:, used].dot(vector[used]) if is_sparse else rows.dot(vector)
        product: Array = (scores if self.bends is None else scores * self.bends).dot(rows) + self.few.l2 * vector
        return product

    def _among(self, active: Array) -> MatrixCurvature:
        if np.count_nonzero(active) > 1.5 * len(self.few.rows) and is_held(self.few.l2[active]):
            return RowCurvature(FewRows(self.few.rows[:, active], self.few.l2[active]), self.bends)
        return super()._among(active)

    def _between(self) -> Between:
        return partial(_between, self.few, self.bends)

    def _step(self, slope: Array) -> Array:
        (factor, level), rows, widths = self._dual, self.few.rows, self.few.widths
        held = factor.dot(rows.dot(slope * widths).dot(factor)).dot(rows)
        step: Array = (held - slope) * widths - dot(level, slope) * level
        return step


def _between(few: FewRows, bends: Array | None, rows: Array, columns: Array) -> Array:
    first = weighted_rows(few.rows.T[rows], bends)
    products: Array = first.dot((first if columns is rows else weighted_rows(few.rows.T[columns], bends)).T)
    products[np.arange(len(rows)), columns.searchsorted(rows)] += few.l2[rows]
    return products


def is_held(l2: Array) -> bool:
    """Whether, in scaled units, this penalty holds every coefficient but an intercept firmly enough to divide by."""
    return bool(l2[0 if l2[0] else 1 :].min(initial=1.0) > 1e-9 * len(l2))


def solves_by_rows(problem: Problem, l2: Array) -> bool:
    """Whether a `RowCurvature` serves for a penalised problem's steps."""
    if not problem.has_few_rows or problem.n_free > 1:
        return False
    if problem.classes and problem.sums.n_rows * problem.sums.basis.size >= SMALL_CELLS:  # no row's bend is kept
        return False
    # Under l1, a weak l2 could leave more coefficients in play than a matrix has room for.
    return is_held(l2) or bool(problem.options.l1 and (problem.sums.has_gram or not problem.options.l2))
