"""Fetches rows in a shuffled order, and puts them in the walked coordinates."""

from typing import Any, NamedTuple

import numpy as np

from gradfit.descent.compiled.addresses import lines_of_a_row, run_of
from gradfit.descent.compiled.jit import inlined
from gradfit.descent.compiled.lanes import WIDTH, load, store
from gradfit.descent.compiled.memory import prefetch, read_four
from gradfit.descent.compiled.panel import Work, fill, lines, workspace
from gradfit.descent.compiled.products import entries_of, entry, lane_of
from gradfit.descent.compiled.table import Layout, Table
from gradfit.maths.types import Array

# The lines of `Fetched.rows`: each term's mean and factor, one row with its entries, and eight rows without.
_MEAN, _FACTOR, _WHOLE_ROW, _FIRST_ROW = range(4)


class Fetched(NamedTuple):
    work: Work
    requests: Array  # the cache lines of a row
    rows: Array


def fetched_for(layout: Layout, numbers: Any, mean: Array, factor: Array) -> Fetched:
    """`mean` and `factor` are in the kernels' order."""
    rows = lines(_FIRST_ROW + 8, layout.width)
    rows[:_FIRST_ROW, : layout.width] = mean, factor, -mean * factor
    rows[_FIRST_ROW:, 0] = factor[0]
    in_place = [run_of(np.asarray(numbers))] if layout.table.in_place.n_columns else []
    return Fetched(workspace(layout.table), lines_of_a_row(layout.runs + in_place), rows)


@inlined
def fetch_panel(table: Table, work: Work, order: Array, first: int) -> int:
    """Returns how many rows it holds."""
    count = min(table.height, len(order) - first)
    for place in range(count):
        work.listed[place] = order[first + place]
    fill(table, work, -1, count)
    return count


@inlined
def ask_for_row(fetched: Fetched, row: int) -> None:
    requests = fetched.requests
    for request in range(len(requests)):
        prefetch(requests[request, 0] + row * requests[request, 1])


@inlined
def walked_line(table: Table, fetched: Fetched, place: int) -> int:
    """The line that holds the dense terms of this row of the panel. The rows must be taken in turn.

    Four are made ready at once, and ahead: to read a line just written, the processor would wait for the last step.
    """
    if place % 4 == 0:
        for first in range(place + 4 if place else 0, min(place + 8, table.height), 4):
            _prepare_four(table, fetched, first)
    return _FIRST_ROW + place % 8


@inlined
def _prepare_four(table: Table, fetched: Fetched, first: int) -> None:
    in_place, work, rows, line = table.in_place, fetched.work, fetched.rows, _FIRST_ROW + first % 8
    for lane in range((in_place.n_columns - 1) // WIDTH * WIDTH, -1, -WIDTH):  # the last is right only in part
        j = table.n_dense + min(lane, in_place.n_columns - WIDTH)
        for offset in range(4):
            store(rows, line + offset, j, _walked(lane_of(in_place, work.listed[first + offset], lane), rows, j))
    address, stride = np.int64(work.panel.ctypes.data) + 8 * first, work.panel.strides[0]
    for j in range(0, 0 if in_place.n_columns else table.n_dense, WIDTH):
        for offset, terms in enumerate(read_four(address + j * stride, stride)):
            store(rows, line + offset, j, _walked(terms, rows, j))


@inlined
def _walked(terms: Any, rows: Array, j: int) -> Any:
    return (terms - load(rows, _MEAN, j)) * load(rows, _FACTOR, j)


@inlined
def with_entries(table: Table, rows: Array, line: int, row: int) -> int:
    """The line that holds the same row with its indicators or sparse values, until `clear_entries`."""
    for j in range(table.n_dense):
        rows[_WHOLE_ROW, j] = rows[line, j]
    _write_entries(table, rows, row, 1.0)
    return _WHOLE_ROW


@inlined
def clear_entries(table: Table, rows: Array, row: int) -> None:
    _write_entries(table, rows, row, 0.0)


@inlined
def _write_entries(table: Table, rows: Array, row: int, presence: float) -> None:
    begin, end = entries_of(table, row)
    for index in range(begin, end):
        j, value = entry(table, index)
        rows[_WHOLE_ROW, j] = (presence * value - rows[_MEAN, j]) * rows[_FACTOR, j]
