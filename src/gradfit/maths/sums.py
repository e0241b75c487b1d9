"""The sums over the rows that stand in for them. They merge, so threads, blocks and workers are alike."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from gradfit.maths.basis import Basis, Powers, basis_for
from gradfit.maths.terms import MAX_TERMS, polynomial_terms
from gradfit.maths.transfer import Transfer, line_transfer, with_new_levels
from gradfit.maths.types import Array, dot

# From this many coefficients, their matrix can cost more than all the steps of a descent that does without it.
MANY_TERMS = 300
# Past this many rows, conjugate gradients beat a row-by-row matrix.
_MOST_FEW_ROWS = 1000
_LEAST_TERMS_OF_FEW_ROWS = 32
_MOST_FEW_CELLS = 1 << 22  # they are a copy of the table
# With AVX-512, OpenBLAS has kernels of their own for small general products.
_HAS_AVX512 = "X86_V4" in str(np.show_config(mode="dicts").get("SIMD Extensions", {}).get("found"))
_MOST_GENERAL_TERMS = 40 if _HAS_AVX512 else 12


def weighted_rows(matrix: Array, weights: Array | None) -> Array:
    """The matrix whose plain products are this one's weighted products."""
    return matrix if weights is None else matrix * np.sqrt(weights)


def gram_of(matrix: Array, weights: Array | None = None) -> Array:
    """Every product of two of the matrix's rows, summed with these weights."""
    size, length = matrix.shape
    if size > _MOST_GENERAL_TERMS or size < 2 or length < 256:
        rows = weighted_rows(matrix, weights)
        return rows.dot(rows.T)  # type: ignore[no-any-return]
    # For so few terms, BLAS's general product of under a million multiplications beats its symmetric one.
    gram, step = np.zeros((size, size)), 1_000_000 // size**2
    for at in range(0, length, step):
        run = matrix[:, at : at + step]
        if weights is None:  # two views of the same rows would be taken for a symmetric product
            gram[1:] += run[1:] @ run.T
        else:
            gram += (run * weights[at : at + step]) @ run.T
    if weights is None:
        gram[0, 0], gram[0, 1:] = dot(matrix[0], matrix[0]), gram[1:, 0]
    return gram


def mirrored(lower: Array, places: Array) -> Array:
    """The symmetric matrix among these places, from a lower triangle."""
    if is_in_order := places[-1] == len(places) - 1:
        lower = lower[: len(places), : len(places)]
    whole: Array = np.where(np.tri(len(lower), dtype=bool), lower, lower.T)
    if is_in_order:
        return whole
    runs = [slice(run[0], run[-1] + 1) for run in np.split(places, np.flatnonzero(np.diff(places) != 1) + 1)]
    return np.block([[whole[rows, columns] for columns in runs] for rows in runs])


def is_wide(basis: Basis) -> bool:
    """Whether a term-by-term matrix would be too large to keep."""
    return not basis.is_curved and basis.size - len(basis.levels) > MAX_TERMS + 1


def outnumber(n_terms: int, n_rows: int) -> bool:
    """Whether a term-by-term matrix would be large, and larger than the rows themselves."""
    return n_terms > max(n_rows, 1000)


def are_under_matrix(n_rows: int, n_cells: float, n_terms: int) -> bool:
    """Whether the terms are many, and the rows take less room and time than solving with their products would."""
    work = n_cells + 4 * n_rows  # each row costs a pass as much as a few cells do
    return n_terms > 2 * MANY_TERMS and work < 2 * n_terms**2


def are_few(n_rows: int, n_terms: int) -> bool:
    """Whether these rows are smaller than their products, and quicker to solve with."""
    return n_rows <= _MOST_FEW_ROWS and max(n_rows, _LEAST_TERMS_OF_FEW_ROWS) < n_terms <= _MOST_FEW_CELLS / n_rows


@dataclass(eq=False, slots=True)
class Sums:
    """Weighted sums of the terms of a basis, with the target as one more term at the end."""

    basis: Basis
    n_rows: int
    # The range of each numeric column, then of the target.
    low: Array
    high: Array
    linear: Array
    squares: Array
    # Every product of two terms, of which `linear` is the first row and `squares` the diagonal.
    gram: Array | None

    @staticmethod
    def of(basis: Basis, n_rows: int, low: Array, high: Array, gram: Array) -> Sums:
        return Sums(basis, n_rows, low, high, gram[0], gram.diagonal(), gram)

    @property
    def weight(self) -> float:
        return float(self.linear[0])

    @property
    def has_gram(self) -> bool:
        """Whether the terms are few enough for their products to be kept."""
        return not is_wide(self.basis)

    @property
    def lacks_gram(self) -> bool:
        """Whether those would take a pass over the rows."""
        return self.gram is None

    @property
    def columns_and_target(self) -> Array:
        """Where the numeric columns and the target stand among the terms."""
        places = np.arange(1, self.basis.n_columns + 2)
        places[-1] = -1
        return places

    def column_means(self) -> Array:
        """Of the numeric columns and the target, in the user's units."""
        basis = self.basis
        means: Array = basis.center + self.linear[self.columns_and_target] / self.weight / basis.scale
        return means

    def on(self, basis: Basis) -> Sums:
        """The same rows' sums in another basis."""
        old, gram = self.basis, None if is_wide(basis) else self.gram
        if basis.is_curved or old.is_curved:
            assert gram is not None
            gram = Transfer.between(basis, old, self.low, self.high).both_sides(gram)
            return Sums.of(basis, self.n_rows, self.low, self.high, gram)
        stretch, offset = line_transfer(basis, old)
        halfway = stretch * self.linear + offset * (self.weight / 2)
        if gram is not None:  # a shift of the terms is a change of rank two
            gram, pair = gram * stretch * stretch[:, None], np.array([offset, halfway])
            gram += np.dot(pair.T, pair[::-1])
            return Sums.of(basis, self.n_rows, self.low, self.high, with_new_levels(gram, basis, old, 2))
        moved = stretch * self.linear + offset * self.weight, stretch**2 * self.squares + 2 * offset * halfway
        linear, squares = (with_new_levels(values, basis, old) for values in moved)
        return Sums(basis, self.n_rows, self.low, self.high, linear, squares, None)

    def reach_on(self, basis: Basis) -> Array:
        """What the `squares` in another basis of powers would be if nothing cancelled, as their rounding does not."""
        return Transfer.between(basis, self.basis, self.low, self.high).growth(np.sqrt(abs(self.squares))) ** 2

    def among(self, terms: Array) -> Sums:
        """For some plain terms, in rising order, with the constant but no products. Indicators count as sparse."""
        old = self.basis
        ends, places = np.append(terms[terms < old.n_polynomial] - 1, -1), np.concatenate([[0], terms, [-1]])
        lines = polynomial_terms((False,) * (len(ends) - 1), 1)
        basis = Basis(lines, old.center[ends], old.scale[ends], False, (), len(terms) + 1 - len(ends))
        low, high = self.low[ends], self.high[ends]
        return Sums(basis, self.n_rows, low, high, self.linear[places], self.squares[places], None)

    def plus(self, other: Sums) -> Sums:
        """The sums of both sets of rows, which must share one basis."""
        low, high = np.minimum(self.low, other.low), np.maximum(self.high, other.high)
        n_rows = self.n_rows + other.n_rows
        if self.gram is not None and other.gram is not None:
            return Sums.of(self.basis, n_rows, low, high, self.gram + other.gram)
        linear, squares = self.linear + other.linear, self.squares + other.squares
        return Sums(self.basis, n_rows, low, high, linear, squares, None)


class _LazySums(Sums):
    """Its products are put in order only if they are asked for."""

    @property
    def lacks_gram(self) -> bool:
        return not self.has_gram

    def __reduce__(self) -> tuple[Any, ...]:
        """Plain sums, so no row is pickled."""
        return Sums, (self.basis, self.n_rows, self.low, self.high, self.linear, self.squares, self.gram)


class TriangleSums(_LazySums):
    """Keeps a lower triangle, in which the terms stand at these places."""

    def __init__(self, basis: Basis, n_rows: int, low: Array, high: Array, lower: Array, places: Array) -> None:
        self.basis, self.n_rows, self.low, self.high = basis, n_rows, low, high
        self.linear, self.squares = lower[places, 0], lower[places, places]
        self._held: tuple[Array, Array | None] = lower, places

    @property
    def gram(self) -> Array:  # type: ignore[override]
        matrix, places = self._held
        if places is not None:
            self._held = (matrix := mirrored(matrix, places)), None
        return matrix


class PutOffSums[Rows](_LazySums):
    """Keeps a copy of rows that `are_under_matrix`, and a way to take their products."""

    def __init__(self, sums: Sums, rows: Rows, summed: Callable[[Rows, Basis], Sums]) -> None:
        self.basis, self.n_rows, self.low, self.high = sums.basis, sums.n_rows, sums.low, sums.high
        self.linear, self.squares, self.rows, self._summed = sums.linear, sums.squares, rows, summed

    @cached_property
    def gram(self) -> Array | None:  # type: ignore[override]
        return self._summed(self.rows, self.basis).gram

    @property
    def lacks_gram(self) -> bool:
        return "gram" not in vars(self)


class FewRowSums(_LazySums):
    """Keeps the weighted design, and multiplies out its products only if they are asked for."""

    def __init__(self, basis: Basis, low: Array, high: Array, root: Array) -> None:
        self.basis, self.n_rows, self.low, self.high, self.root = basis, root.shape[1], low, high, root
        self.linear, self.squares = np.einsum("ij,j->i", root, root[0]), np.einsum("ij,ij->i", root, root)

    @cached_property
    def gram(self) -> Array | None:  # type: ignore[override]
        return gram_of(self.root) if self.has_gram else None

    def on(self, basis: Basis) -> Sums:
        if basis.is_curved or self.basis.is_curved:
            root = Transfer.between(basis, self.basis, self.low, self.high).forward(self.root.T).T
        else:
            stretch, offset = line_transfer(basis, self.basis)
            root = with_new_levels(stretch[:, None] * self.root + offset[:, None] * self.root[0], basis, self.basis)
        return FewRowSums(basis, self.low, self.high, root)

    def plus(self, other: Sums) -> Sums:
        if isinstance(other, FewRowSums) and are_few(self.n_rows + other.n_rows, self.basis.size):
            low, high = np.minimum(self.low, other.low), np.maximum(self.high, other.high)
            return FewRowSums(self.basis, low, high, np.concatenate([self.root, other.root], axis=1))
        return super().plus(other)


def merge(first: Sums, second: Sums, centred: bool, powers: Powers) -> Sums:
    """A stream can be sorted, so both are first re-expressed on the range that holds them both."""
    low, high = np.minimum(first.low, second.low), np.maximum(first.high, second.high)
    terms = first.basis.terms
    if terms.degree > 1:
        ends = np.array([first.low, first.high, second.low, second.high])
        still_two = ((ends == low) | (ends == high)).all(axis=0)[:-1]
        still_two &= np.logical_and(terms.two_valued, second.basis.terms.two_valued)
        terms = polynomial_terms(tuple(still_two.tolist()), terms.degree)
    share = second.weight / (first.weight + second.weight)
    mean = first.column_means() * (1 - share) + second.column_means() * share
    both = zip(first.basis.levels, second.basis.levels, strict=True)
    levels = tuple(tuple(sorted({*ours, *theirs})) for ours, theirs in both)
    basis = basis_for(terms, low, high, mean, centred, levels, first.basis.n_sparse, powers)
    return first.on(basis).plus(second.on(basis))
