"""The curvature where there are fewer rows than coefficients, held as those rows."""

from functools import cached_property, partial

import numpy as np

from gradfit.descent.curvature import NEGLIGIBLE_SLOPE, Between, MatrixCurvature, with_ridge
from gradfit.descent.problem import Problem
from gradfit.maths.factors import inverse_root
from gradfit.maths.sums import gram_of
from gradfit.maths.types import Array, dot


class RowCurvature(MatrixCurvature):
    """R'R + diag(l2) for fewer rows R than coefficients, solved with a row-by-row matrix (Woodbury's identity).

    That needs `is_held(l2)`. Without it, only the `part` among a few coefficients is quick.
    """

    def __init__(self, rows: Array, l2: Array) -> None:
        self.rows, self.l2, self.negligible, self._part = rows, l2, NEGLIGIBLE_SLOPE, None

    @cached_property
    def matrix(self) -> Array:  # type: ignore[override]
        return with_ridge(gram_of(self.rows.T), self.l2)

    @cached_property
    def _dual(self) -> tuple[Array, Array, Array, Array, float]:
        """An unpenalised first coefficient is eliminated, by centring the rows on their means under it."""
        rows, widths, means, first_width = self.rows, np.zeros(len(self.l2)), np.zeros(len(self.l2)), 0.0
        np.divide(1.0, np.sqrt(self.l2), out=widths, where=self.l2 > 0)
        if not self.l2[0]:
            first_width = 1 / max(dot(rows[:, 0], rows[:, 0]), 1e-300)
            means = rows[:, 0].dot(rows) * first_width
            rows = rows - rows[:, :1] * means
        rows = rows * widths
        return rows, inverse_root(with_ridge(gram_of(rows), 1.0))[1], widths, means, first_width

    @property
    def flatness(self) -> float:
        _, _, widths, means, first_width = self._dual
        return first_width + max(dot(means, means), 1.0) * float(widths.max()) ** 2

    def spectrum(self) -> Array:
        return super().spectrum() if np.count_nonzero(self.l2) else np.linalg.eigvalsh(gram_of(self.rows))

    @cached_property
    def steepest(self) -> float:
        return float(np.einsum("ij,ij", self.rows, self.rows) + self.l2.max())

    def times(self, vector: Array) -> Array:
        return self.rows.dot(vector).dot(self.rows) + self.l2 * vector  # type: ignore[no-any-return]

    def _among(self, active: Array) -> MatrixCurvature:
        if np.count_nonzero(active) > len(self.rows) and is_held(self.l2[active]):
            return RowCurvature(self.rows[:, active], self.l2[active])
        return super()._among(active)

    def _between(self) -> Between:
        return partial(_products, self.rows.T, self.l2)

    def _step(self, slope: Array) -> Array:
        rows, inverse, widths, means, first_width = self._dual
        pull = (slope - slope[0] * means) * widths
        step: Array = (inverse.dot(rows.dot(pull).dot(inverse)).dot(rows) - pull) * widths
        step[0] -= slope[0] * first_width + means.dot(step)
        return step


def _products(terms: Array, l2: Array, rows: Array, columns: Array) -> Array:
    first = terms[rows]
    products: Array = first.dot((first if columns is rows else terms[columns]).T)
    products[np.arange(len(rows)), columns.searchsorted(rows)] += l2[rows]
    return products


def is_held(l2: Array) -> bool:
    """Whether, in scaled units, this penalty holds every coefficient but an intercept firmly enough to divide by."""
    return bool(l2[0 if l2[0] else 1 :].min(initial=1.0) > 1e-9 * len(l2))


def solves_by_rows(problem: Problem, l2: Array) -> bool:
    """Whether a `RowCurvature` serves for a penalised problem's steps."""
    return problem.has_few_rows and problem.n_free == 1 and bool(problem.options.l1 or is_held(l2))
