"""Passes for the powers of columns that are mostly 0, such as dummies, at a cost for each product that is not.

A basis's polynomials are not 0 at 0. Less that constant they are, and so are their products: these make a sparse
table, whose sums give the basis's own with no loss of digits.
"""

import math
from collections.abc import Callable
from functools import cached_property, reduce
from operator import add
from typing import TYPE_CHECKING, Any

import numpy as np

from gradfit.data.block import Block, join
from gradfit.data.source import Source
from gradfit.descent.question import Question, Totals
from gradfit.maths.basis import Basis
from gradfit.maths.coordinates import Coordinates
from gradfit.maths.sums import Sums
from gradfit.maths.terms import MAX_TERMS, recur
from gradfit.maths.transfer import Transfer
from gradfit.maths.types import Array
from gradfit.threads import in_parallel

if TYPE_CHECKING:
    from gradfit.descent.compiled.expansion import Expansion

_LEAST_TERMS, _SAMPLE_ROWS = 100, 256
_RUN_ENTRIES, _PART_CELLS, _MOST_PARTS = 1 << 24, 1 << 20, 8
# Rough nanoseconds: to look at a cell, to make an entry, to add one, and to add a dense term or a pair of them.
_LOOKING, _MAKING, _ENTRY, _TERM, _TERM_PAIR = 4, 20, 3, 0.55, 0.05


class SparsePowers:
    def __init__(self, block: Block, basis: Basis, is_sparse: Array, per_row: Array) -> None:
        """`per_row` holds the number of entries in each of some rows."""
        self.block, self.basis, self.is_sparse = block, basis, is_sparse
        self.n_entries, self.n_pairs = float(per_row.mean()), float((per_row * per_row).mean()) / 2
        self._most_entries = self.n_entries + basis.size / 100  # the sample can miss one full row in a hundred
        self.plain = basis.flattened()
        self._kept: Block | None = None
        self._layouts: dict[Any, Any] = {}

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
        per_pair = max(size / 300, 1)  # a large matrix misses the cache
        adding = _ENTRY * self.n_entries + n_matrices * self.n_pairs * per_pair
        sparse = adding + making * (not (comes_back and self._may_keep))
        return sparse < _TERM * size + n_matrices * _TERM_PAIR * size**2 / 2

    def sums(self, summed: Callable[[Block, Basis], Sums]) -> Sums:
        def of_part(part: Block) -> Sums:
            expansion = self._expansion(part)
            plain = reduce(Sums.plus, (summed(run, self.plain) for run in expansion.runs()))
            return Sums(self.plain, plain.n_rows, *expansion.ranges(), plain.linear, plain.squares, plain.gram)

        plain = reduce(Sums.plus, in_parallel(of_part, self._parts(8 * self.basis.size**2)))  # each has a matrix
        assert plain.gram is not None
        return Sums.of(self.basis, plain.n_rows, plain.low, plain.high, self._transfer.both_sides(plain.gram))

    def table(self) -> tuple[Block, Array, Array] | None:
        """A copy of the sparse table, and the ranges of the columns and target. None if it outgrows its room."""

        def of_part(part: Block) -> tuple[Block, Array, Array]:
            rows = next((expansion := self._expansion(part)).runs())
            return _by_length(rows), *expansion.ranges()

        parts, lows, highs = zip(*in_parallel(of_part, self._parts(_PART_CELLS)), strict=True)
        rows = join(parts)
        return (rows, np.min(lows, axis=0), np.max(highs, axis=0)) if rows.n_rows == self.block.n_rows else None

    def scores(self, coefficients: Array, scored: Callable[..., tuple[Array, bool]]) -> tuple[Array, bool]:
        plain, runs = self._transfer.back(coefficients), self._expansion(self.block).runs()
        parts, are_finite = zip(*(scored(run, self.plain, plain) for run in runs), strict=True)
        return np.concatenate(parts, axis=1), all(are_finite)

    def hold(self, rows: Source, n_rows: int) -> bool:
        """Keep the sparse table of these rows, of which the block is a sample, if there is room."""
        if has_room := self.n_entries * n_rows <= _RUN_ENTRIES and self.pays(0, True) and self.pays(1, True):
            self._kept = join(rows.reduce(self._runs_to_keep, add))
        return has_room

    def totals(self, question: Question, answered: Callable[..., Totals], comes_back: bool) -> Totals:
        if comes_back and self._may_keep:
            self._kept = self._kept or join(self._runs_to_keep(self.block))
        walked, transfer, size = question.coordinates, self._transfer, self.basis.size
        ones, target = np.ones(size), (walked.target_mean, walked.target_spread)
        as_they_are = Coordinates(self.plain, np.arange(size), np.zeros(size), ones, ones, *target)
        theta, along = question.theta, question.direction
        asked = Question(
            as_they_are, question.classes, transfer.back(walked.push(theta)), question.with_hessian,
            None if along is None else transfer.back(walked.push(along)),
        )  # fmt: skip
        if self._kept:
            asked.kept_shares = question.kept_shares
            result = answered(asked, self._kept, self._layouts)
            question.kept_shares = asked.kept_shares
        else:
            result = reduce(add, (answered(asked, run) for run in self._expansion(self.block).runs()))

        def pulled(values: Array) -> Array:
            return walked.pull(transfer.forward(values))

        result.gradient = pulled(result.gradient)
        if result.hessian is not None:
            result.hessian = np.ascontiguousarray(pulled(pulled(result.hessian).transpose(2, 3, 0, 1)))
        return result

    def _runs_to_keep(self, rows: Block) -> list[Block]:
        return list(map(_by_length, self._expansion(rows).runs()))

    def _parts(self, least_cells: int) -> list[Block]:
        """The split depends on the size alone, as for the kernels."""
        block, shares = self.block, self.block.n_cells // least_cells
        step = -(-block.n_rows // min(1 << max(shares.bit_length() - 1, 0), _MOST_PARTS))
        return [block[at : at + step] for at in range(0, block.n_rows, step)]

    @property
    def _may_keep(self) -> bool:
        return self._most_entries * self.block.n_rows <= _RUN_ENTRIES

    @cached_property
    def _at_zero(self) -> Array:
        """What is taken off each power of each column."""
        basis = self.basis
        powers = np.ones((len(basis.terms.counts), basis.n_columns))
        powers[1] = (-basis.center * basis.scale)[:-1]
        for k in range(2, len(powers)):
            powers[k] = recur(powers[1], powers[k - 1], powers[k - 2], float(basis.chebyshev))
        return powers * self.is_sparse

    @cached_property
    def _transfer(self) -> Transfer:
        tables = np.tile(np.eye(len(self._at_zero)), (self.basis.n_columns, 1, 1))
        tables[:, 1:, 0] = self._at_zero[1:].T
        return Transfer(self.basis, self.basis, tables)

    def _expansion(self, rows: Block) -> Expansion:
        from gradfit.descent.compiled.expansion import Expansion

        room = min(self._most_entries, _RUN_ENTRIES / self.block.n_rows) * rows.n_rows  # all parts share the most
        return Expansion(rows, self.basis, self.is_sparse, self._at_zero, int(room))


def _by_length(rows: Block) -> Block:
    """In this order, the processor can foresee where each row ends."""
    return rows[np.diff(rows.sparse.indptr).astype(np.int16).argsort(kind="stable")]
