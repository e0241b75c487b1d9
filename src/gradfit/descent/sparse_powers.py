"""Passes for the powers of columns that are mostly 0, such as dummies, at a cost for each product that is not.

A basis's polynomials are not 0 at 0. Less that constant they are, and so are their products: these make a sparse
table, whose sums give the basis's own with no loss of digits.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property, lru_cache, reduce
from operator import add
from typing import Any

import numpy as np

from gradfit.data.block import Block
from gradfit.descent.question import Question, Totals
from gradfit.descent.threads import in_parallel
from gradfit.maths.basis import Basis
from gradfit.maths.coordinates import Coordinates
from gradfit.maths.sums import Sums
from gradfit.maths.terms import MAX_TERMS, Terms, polynomial_terms, recur
from gradfit.maths.transfer import Transfer
from gradfit.maths.types import Array

_LEAST_TERMS, _SAMPLE_ROWS = 100, 256
_PIECE_CELLS, _RUN_ENTRIES = 1 << 19, 1 << 24
# Rough nanoseconds: to look at a cell, to make an entry, to add one or a pair of them, and the same for dense terms.
_LOOKING, _MAKING, _ENTRY, _TERM, _TERM_PAIR = 3, 60, 3, 0.6, 0.05


class SparsePowers:
    def __init__(self, block: Block, basis: Basis, is_sparse: Array, per_row: Array) -> None:
        """`per_row` holds the number of entries in each of some rows."""
        self.block, self.basis, self.is_sparse = block, basis, is_sparse
        self.n_entries, self.n_pairs = float(per_row.mean()), float((per_row * per_row).mean()) / 2
        self._most_entries = self.n_entries + basis.size / 100  # the sample can miss one full row in a hundred
        self.plain = Basis(polynomial_terms((), 1), basis.center[-1:], basis.scale[-1:], False, (), basis.size - 1)
        self._kept: list[Block] | None = None

    @staticmethod
    def of(block: Block, basis: Basis) -> SparsePowers | None:
        """None unless some columns are mostly 0, and the products are many."""
        if not basis.is_curved or basis.n_polynomial < _LEAST_TERMS or basis.size > MAX_TERMS + 1:
            return None
        some = block[np.random.default_rng(0).integers(block.n_rows, size=_SAMPLE_ROWS)]
        is_filled = np.asarray(some.by_column() != 0)
        if not (is_sparse := is_filled.mean(axis=1) < 0.5).any():
            return None
        counts = (is_filled | ~is_sparse[:, None]).sum(axis=0).tolist()
        per_row = [min(math.comb(count + basis.terms.degree, count), basis.n_polynomial) for count in counts]
        return SparsePowers(block, basis, is_sparse, np.array(per_row, float) + len(basis.levels))

    def pays(self, n_matrices: int, comes_back: bool = False) -> bool:
        """For a pass that takes so many matrices of products."""
        size, making = self.basis.n_polynomial, _MAKING * (self.n_entries + 2) + _LOOKING * self.basis.n_columns
        sparse = _ENTRY * (self.n_entries + n_matrices * self.n_pairs) + making * (not (comes_back and self._may_keep))
        return sparse < _TERM * size + n_matrices * _TERM_PAIR * size**2 / 2

    def sums(self, summed: Callable[[Block, Basis], Sums]) -> Sums:
        plain = reduce(Sums.plus, (summed(run, self.plain) for run in self._runs()))
        assert plain.gram is not None
        numbers = self.block.numbers
        low, high = (
            np.append(end(numbers, axis=0) if isinstance(numbers, np.ndarray) else [*map(end, numbers)], of_target)
            for end, of_target in ((np.min, plain.low), (np.max, plain.high))
        )
        return Sums.of(self.basis, plain.n_rows, low, high, self._transfer.both_sides(plain.gram))

    def scores(self, coefficients: Array, scored: Callable[..., tuple[Array, bool]]) -> tuple[Array, bool]:
        plain = self._transfer.back(coefficients)
        parts, are_finite = zip(*(scored(run, self.plain, plain) for run in self._runs()), strict=True)
        return np.concatenate(parts, axis=1), all(are_finite)

    def totals(self, question: Question, answered: Callable[[Question, Block], Totals], comes_back: bool) -> Totals:
        if comes_back and self._may_keep:
            self._kept = self._kept or list(self._runs())
        walked, transfer, size = question.coordinates, self._transfer, self.basis.size
        ones, target = np.ones(size), (walked.target_mean, walked.target_spread)
        as_they_are = Coordinates(self.plain, np.arange(size), np.zeros(size), ones, ones, *target)
        theta, along = question.theta, question.direction
        asked = Question(
            as_they_are, question.classes, transfer.back(walked.push(theta)), question.with_hessian,
            None if along is None else transfer.back(walked.push(along)),
        )  # fmt: skip
        result = reduce(add, (answered(asked, run) for run in self._kept or self._runs()))

        def pulled(values: Array) -> Array:
            return walked.pull(transfer.forward(values))

        result.gradient = pulled(result.gradient)
        if result.hessian is not None:
            result.hessian = np.ascontiguousarray(pulled(pulled(result.hessian).transpose(2, 3, 0, 1)))
        return result

    @property
    def _may_keep(self) -> bool:
        return self._most_entries * self.block.n_rows <= _RUN_ENTRIES

    @cached_property
    def _at_zero(self) -> Array:
        """What is taken off each power of each column."""
        columns = np.arange(self.basis.n_columns)
        return self._powers(np.zeros(len(columns)), columns) * self.is_sparse

    @cached_property
    def _transfer(self) -> Transfer:
        tables = np.tile(np.eye(len(self._at_zero)), (self.basis.n_columns, 1, 1))
        tables[:, 1:, 0] = self._at_zero[1:].T
        return Transfer(self.basis, self.basis, tables)

    def _powers(self, values: Array, columns: Array) -> Array:
        """The basis's polynomials of each value, from degree 0 up."""
        basis = self.basis
        powers = np.ones((len(basis.terms.counts), len(values)))
        powers[1] = (values - basis.center[columns]) * basis.scale[columns]
        for k in range(2, len(powers)):
            powers[k] = recur(powers[1], powers[k - 1], powers[k - 2], float(basis.chebyshev))
        return powers

    def _runs(self) -> Iterator[Block]:
        """The rows as a sparse table, in parts that bound the memory."""
        from scipy.sparse import vstack

        block, per_row = self.block, self._most_entries
        step, length = int(_PIECE_CELLS / max(self.basis.n_columns, per_row)), int(_RUN_ENTRIES / per_row)
        for run in (block[at : at + length] for at in range(0, block.n_rows, length)):
            pieces = in_parallel(self._entries, [run[at : at + step] for at in range(0, run.n_rows, step)])
            yield replace(run, numbers=(), categories=(), sparse=vstack(pieces, format="csr"))

    def _entries(self, block: Block) -> Any:
        """Each product grows from a lower one, by its last factor or a later one in its row."""
        from scipy.sparse import csr_array

        basis, numbers = self.basis, block.by_column().T
        rows, columns = np.divmod(np.flatnonzero((numbers != 0) | ~self.is_sparse), basis.n_columns)
        factors = self._powers(numbers[rows, columns], columns) - self._at_zero[:, columns]
        row_ends = np.bincount(rows, minlength=block.n_rows).cumsum()[rows]
        # For each product: its term, its last factor and that one's power, and what the factors before it come to.
        terms, last, power, before = 1 + columns, np.arange(len(rows)), np.ones(len(rows), np.intp), np.ones(len(rows))
        found = [(rows, terms, factors[1])]
        for _ in basis.terms.counts[2:]:
            counts = row_ends[last] - last
            parent = np.repeat(np.arange(len(last)), counts)
            ahead = np.arange(len(parent)) - (counts.cumsum() - counts)[parent]
            terms = _grown(basis.terms)[terms[parent], columns[last[parent] + ahead]]
            parent, ahead, terms = (each[terms > 0] for each in (parent, ahead, terms))
            before = np.where(ahead, found[-1][2][parent], before[parent])
            last, power = last[parent] + ahead, np.where(ahead, 1, power[parent] + 1)
            found.append((rows[last], terms, before * factors[power, last]))
        levels = basis.n_polynomial + block.level_places(basis.levels).astype(np.intp)
        found.append((np.arange(block.n_rows).repeat(len(basis.levels)), levels, np.ones(len(levels))))
        rows, terms, values = map(np.concatenate, zip(*found, strict=True))
        cells = rows.astype(np.int32), (terms - 1).astype(np.int32)
        return csr_array((values, cells), shape=(block.n_rows, basis.size - 1))


@lru_cache(maxsize=8)
def _grown(terms: Terms) -> Array:
    """For each lower term and each column from its last on, their product's term; 0 where there is none."""
    index = {monomial: position for position, monomial in enumerate(terms.monomials)}
    grown = np.zeros((terms.counts[-2], len(terms.two_valued)), np.intp)
    for position, (*others, (column, power)) in enumerate(terms.monomials[1:], 1):
        grown[index[(*others, (column, power - 1)) if power > 1 else (*others,)], column] = position
    return grown
