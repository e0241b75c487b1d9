"""Writes the products of columns that are mostly 0 as the rows of a sparse table."""

from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from gradfit.data.block import Block
from gradfit.descent.compiled.jit import inlined, kernel
from gradfit.descent.compiled.panel import Work, ends_of, fill_run, workspace
from gradfit.descent.compiled.products import entries_of, entry
from gradfit.descent.compiled.table import Layout, Load, Table
from gradfit.maths.basis import Basis
from gradfit.maths.terms import Terms, polynomial_terms, recur
from gradfit.maths.types import Array


class Growth(NamedTuple):
    """How a row's products are made, and room to make them in."""

    center: Array
    scale: Array
    lift: float
    is_dense: Array
    taken_off: Array  # each power of each column
    grown: Array  # see `_grown`
    n_polynomial: int
    # The row's filled columns, and each power of them.
    filled: Array
    factors: Array
    # For each product: its last factor and that one's power, and what the factors before it come to.
    last: Array
    power: Array
    before: Array


class Expansion:
    def __init__(self, block: Block, basis: Basis, is_sparse: Array, taken_off: Array, room: int) -> None:
        self.basis, self.room, size = basis, room, basis.n_polynomial
        frame = np.zeros(basis.n_columns + 1), np.ones(basis.n_columns + 1)
        as_they_are = Basis(polynomial_terms((False,) * basis.n_columns, 1), *frame, False, basis.levels)
        self._layout = Layout(block[:], as_they_are, Load())  # with no column in chunks
        self._work = workspace(self._layout.table)
        filled, last, power = np.zeros((3, size), np.uint32)
        self._growth = Growth(
            basis.center, basis.scale, float(basis.chebyshev), ~is_sparse, taken_off, _grown(basis.terms), size,
            filled, np.empty(taken_off.shape), last, power, np.empty(size),
        )  # fmt: skip

    def runs(self) -> Iterator[Block]:
        """The rows, in parts that each end once they have more entries than `room`."""
        block, size, n_entries, start = self._layout.block, self.basis.size, self.room, 0
        while start < block.n_rows:
            places, values = np.empty(n_entries + size, np.int32), np.empty(n_entries + size)
            starts = np.zeros(block.n_rows - start + 1, np.int32)
            count = _write_rows(self._layout.table, self._work, start, self._growth, starts, places, values, n_entries)
            arrays = values[: starts[count]], places[: starts[count]], starts[: count + 1]
            run = replace(block, numbers=(), categories=())[start : start + count]
            yield replace(run, sparse=csr_array(arrays, shape=(count, size - 1)))
            start += count

    def ranges(self) -> tuple[Array, Array]:
        """Of the columns and the target, once all the `runs` are made."""
        return ends_of(self._work)


@kernel
def _write_rows(
    table: Table, work: Work, start: int, growth: Growth, starts: Array, places: Array, values: Array, enough: int
) -> int:
    """Returns how many it wrote before there were `enough` entries."""
    n_rows, n_written = len(starts) - 1, 0
    for first in range(0, n_rows, table.height):
        count = min(table.height, n_rows - first)
        fill_run(table, work, start + first, count)
        for row in range(count):
            if n_written > enough:
                return first + row
            n_written += _write_products(growth, work.panel, row, places[n_written:], values[n_written:])
            begin, end = entries_of(table, start + first + row) if table.per_row else (np.uint64(0), np.uint64(0))
            for index in range(begin, end):
                places[n_written] = growth.n_polynomial - 1 + np.int64(entry(table, index)[0]) - table.n_dense
                values[n_written], n_written = 1.0, n_written + 1
            starts[first + row + 1] = n_written
    return n_rows


@inlined
def _write_products(growth: Growth, panel: Array, row: int, places: Array, values: Array) -> int:
    """Each grows from a lower one, by its last factor or a later one in the row. So their terms come in order."""
    n_filled = _find_factors(growth, panel, row)
    for f in range(n_filled):
        places[f], values[f] = growth.filled[f], growth.factors[1, f]
        growth.last[f], growth.power[f], growth.before[f] = f, 1, 1.0
    begin, count = 0, n_filled
    for _ in range(2, len(growth.factors)):
        end = count
        for parent in range(begin, end):
            count = _grow(growth, parent, n_filled, places, values, count)
        begin = end
    return count


@inlined
def _grow(growth: Growth, parent: int, n_filled: int, places: Array, values: Array, count: int) -> int:
    power, before = np.int64(growth.power[parent]) + 1, growth.before[parent]
    for f in range(growth.last[parent], n_filled):
        term = growth.grown[places[parent] + 1, growth.filled[f]]
        growth.last[count], growth.power[count], growth.before[count] = f, power, before
        places[count], values[count] = term - 1, before * growth.factors[power, f]
        count += term > 0
        power, before = np.int64(1), values[parent]
    return count


@inlined
def _find_factors(growth: Growth, panel: Array, row: int) -> int:
    count = 0
    for column in range(len(growth.is_dense)):
        growth.filled[np.uint64(count)] = column
        count += (panel[np.uint64(column + 1), np.uint64(row)] != 0) | growth.is_dense[column]
    for f in range(count):
        column = growth.filled[f]
        u = (panel[column + 1, row] - growth.center[column]) * growth.scale[column]
        earlier, latest = 1.0, u
        for k in range(1, len(growth.factors)):
            growth.factors[k, f] = latest - growth.taken_off[k, column]
            earlier, latest = latest, recur(u, latest, earlier, growth.lift)
    return count


@lru_cache(maxsize=8)
def _grown(terms: Terms) -> Array:
    """For each lower term and each column from its last on, their product's term; 0 where there is none."""
    index = {monomial: position for position, monomial in enumerate(terms.monomials)}
    grown = np.zeros((terms.counts[-2], len(terms.two_valued)), np.intp)
    for position, (*others, (column, power)) in enumerate(terms.monomials[1:], 1):
        grown[index[(*others, (column, power - 1)) if power > 1 else (*others,)], column] = position
    return grown
