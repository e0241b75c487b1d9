"""Filling a panel from the user's memory."""

from typing import Any, NamedTuple

import numpy as np

from gradfit.descent.compiled.jit import inlined
from gradfit.descent.compiled.lanes import WIDTH, load, splat, store
from gradfit.descent.compiled.memory import (
    SIDE_BY_SIDE,
    prefetch,
    read,
    read_four,
    read_four_rows,
    read_pairs,
    read_rows,
    read_triples,
)
from gradfit.descent.compiled.table import Table
from gradfit.maths.terms import recur
from gradfit.maths.types import Array


def lines(count: int, length: int) -> Array:
    """Zeros whose lines start on cache lines, and not all in the same cache set."""
    length = (length + 7) // 8 * 8 + 8
    memory = np.zeros(count * length + 8)
    first = -memory.ctypes.data % 64 // 8
    return memory[first : first + count * length].reshape(count, length)


class Work(NamedTuple):
    """What one thread works on."""

    panel: Array
    ends: Array  # for each column, a lane of its least values and a lane of its greatest
    listed: Array  # row numbers
    # The next panel's first row, the series and part of its next request, and whether constant columns are filled in.
    state: Array


_NEXT, _SERIES, _PART, _CONSTANTS = range(4)


def workspace(table: Table) -> Work:
    panel = lines(table.n_dense + WIDTH, table.height)  # mini-batches read across it, a whole lane at a time
    panel[0] = 1.0
    ends = np.empty((len(table.center), 2 * WIDTH))
    ends[:, :WIDTH], ends[:, WIDTH:] = np.inf, -np.inf
    return Work(panel, ends, np.zeros(table.height, np.int64), np.array([0, len(table.requests), 0, 0], np.int64))


def ends_of(work: Work) -> tuple[Array, Array]:
    """The least and the greatest value so far of each column, and of the target."""
    ends = work.ends.T.copy()  # NumPy is slow along short runs
    return ends[:WIDTH].min(axis=0), ends[WIDTH:].max(axis=0)


@inlined
def next_request(table: Table, work: Work) -> tuple[Any, Any]:
    """Some of the next panel's cache lines, for a sweep along this one to ask for: a start, and a step per row.

    Asked for one by one and in order, amid the arithmetic, they keep the memory busy too. Bursts gain nothing.
    """
    series, part = work.state[_SERIES], work.state[_PART]
    if series == len(table.requests):
        return np.int64(work.state.ctypes.data), np.int64(0)
    is_last = part + 1 == table.requests[series, 4]
    work.state[_SERIES], work.state[_PART] = series + is_last, 0 if is_last else part + 1
    start = table.requests[series, 0] + work.state[_NEXT] * table.requests[series, 1]
    return start + part * table.requests[series, 3], table.requests[series, 2]


@inlined
def ask(request: tuple[int, int], row: int) -> None:
    prefetch(request[0] + row * request[1])


@inlined
def fill_run(table: Table, work: Work, first: int, count: int) -> None:
    """Fill the panel with `count` rows from `first` on."""
    while work.state[_SERIES] < len(table.requests):
        request = next_request(table, work)
        for row in range(0, table.height, 8):
            ask(request, row)
    is_picked = len(table.picked) > 0
    is_listed = is_picked or count < table.height
    for row in range(count if is_listed else 0):
        work.listed[row] = table.picked[first + row] if is_picked else first + row
    work.state[_NEXT], work.state[_SERIES] = work.listed[count - 1] + 1 if is_listed else first + count, 0
    fill(table, work, -1 if is_listed else first, count)


@inlined
def _frame(table: Table, work: Work, column: int) -> Any:
    """A column's centre and scale, and its least and greatest values so far."""
    return table.center[column], table.scale[column], load(work.ends, column, 0), load(work.ends, column, WIDTH)


@inlined
def _put(panel: Array, line: int, row: int, x: Any, frame: Any) -> Any:
    center, scale, low, high = frame
    store(panel, line, row, (x - center) * scale)
    return center, scale, np.minimum(low, x), np.maximum(high, x)


@inlined
def _keep_ends(work: Work, column: int, frame: Any) -> None:
    store(work.ends, column, 0, frame[2])
    store(work.ends, column, WIDTH, frame[3])


@inlined
def _fill_together(table: Table, work: Work, first: int, padded: int, column: int, count: int) -> None:
    """Each call is compiled for its own `count` of columns. Only four can be taken from listed rows."""
    panel, numbers = work.panel, np.int64(work.listed.ctypes.data)
    address, stride = table.columns[0, column], table.columns[1, column]
    a, b = _frame(table, work, column), _frame(table, work, column + 1)
    c, d = _frame(table, work, column + min(2, count - 1)), _frame(table, work, column + count - 1)
    request = next_request(table, work)
    for row in range(0, padded, WIDTH):
        ask(request, row)
        if first >= 0:
            at = address + (first + row) * stride
            x = read_four(at, stride) if count == 4 else read_triples(at) if count == 3 else read_pairs(at)
        else:
            x = read_four_rows(address, stride, numbers + 8 * row)
        a, b = _put(panel, column + 1, row, x[0], a), _put(panel, column + 2, row, x[1], b)
        if count > 2:
            c = _put(panel, column + 3, row, x[2], c)
        if count > 3:
            d = _put(panel, column + 4, row, x[3], d)
    for offset, frame in enumerate((a, b, c, d)):
        if offset < count:
            _keep_ends(work, column + offset, frame)


@inlined
def _fill_one(table: Table, work: Work, first: int, padded: int, column: int, kind: int) -> None:
    n_columns, numbers = len(table.center), np.int64(work.listed.ctypes.data)
    address, stride = table.columns[0, column], table.columns[1, column]
    is_weight = column == n_columns
    line = table.n_dense if is_weight else table.target if column == n_columns - 1 else column + 1
    frame = (0.0, 1.0, splat(0.0), splat(0.0)) if is_weight else _frame(table, work, column)
    request = next_request(table, work)
    for row in range(0, padded, WIDTH):
        ask(request, row)
        if first >= 0:
            x = read(address + (first + row) * stride, stride, kind)
        else:
            x = read_rows(address, stride, numbers + 8 * row, kind)
        frame = _put(work.panel, line, row, x, frame)
    if not is_weight:
        _keep_ends(work, column, frame)


@inlined
def fill(table: Table, work: Work, first: int, count: int) -> None:
    """With `first` negative, takes the rows listed in the workspace. Padding repeats a row, at weight 0."""
    panel, n_columns = work.panel, len(table.center)
    padded = (count + WIDTH - 1) // WIDTH * WIDTH
    for row in range(count, padded):
        work.listed[row] = work.listed[0]
    column = 0
    while column <= n_columns:
        kind, together, lead = table.columns[2, column], table.columns[3, column], table.columns[4, column]
        if together == 4:
            _fill_together(table, work, first, padded, lead, 4)
            column = lead + 3
        elif together == 3 and first >= 0:
            _fill_together(table, work, first, padded, column, 3)
            column += 2
        elif together == 2 and first >= 0:
            _fill_together(table, work, first, padded, column, 2)
            column += 1
        elif kind == SIDE_BY_SIDE:  # the commonest kind gets a loop with no switch in it
            _fill_one(table, work, first, padded, column, SIDE_BY_SIDE)
        elif table.columns[1, column] or not work.state[_CONSTANTS]:
            _fill_one(table, work, first, padded, column, kind)
        column += 1
    for row in range(count, padded):
        panel[table.n_dense, row] = 0.0
    work.state[_CONSTANTS] = count == table.height
    for product in range(len(table.recipe)):
        left, right, back = table.recipe[product, 0], table.recipe[product, 1], table.recipe[product, 2]
        lift = table.recipe[product, 3] * table.lift
        request = next_request(table, work)
        for row in range(0, padded, WIDTH):
            ask(request, row)
            term = recur(load(panel, left, row), load(panel, right, row), load(panel, back, row), lift)
            store(panel, n_columns + product, row, term)
