"""The sums of products that kernels take from a panel, and from what lies outside it."""

from typing import Any

import numpy as np

from gradfit.descent.compiled.jit import apart, inlined
from gradfit.descent.compiled.lanes import WIDTH, add_totals, load, splat, store
from gradfit.descent.compiled.memory import LINE, SIDE_BY_SIDE, prefetch, read
from gradfit.descent.compiled.panel import Work, ask, next_request
from gradfit.descent.compiled.table import InPlace, Table
from gradfit.maths.types import Array


@inlined
def four(array: Array, line: int, row: int) -> Any:
    return (
        load(array, line, row),
        load(array, line + 1, row),
        load(array, line + 2, row),
        load(array, line + 3, row),
    )


@inlined
def plus_products(sums: Any, factor: Any, terms: Any) -> Any:
    return (
        sums[0] + factor * terms[0],
        sums[1] + factor * terms[1],
        sums[2] + factor * terms[2],
        sums[3] + factor * terms[3],
    )


@inlined
def four_zeros() -> Any:
    return splat(0.0), splat(0.0), splat(0.0), splat(0.0)


@inlined
def lane_of(rows: InPlace, row: int, lane: int) -> Any:
    address = rows.address + row * rows.stride + rows.size * min(lane, rows.n_columns - WIDTH)
    x = read(address, 8, SIDE_BY_SIDE) if rows.size == 8 else read(address, 4, SIDE_BY_SIDE + 1)
    return (x - load(rows.frame, 0, lane)) * load(rows.frame, 1, lane)


@inlined
def _lane_of_four(rows: InPlace, row: int, last: int, lane: int) -> Any:
    return (
        lane_of(rows, row, lane),
        lane_of(rows, min(row + 1, last), lane),
        lane_of(rows, min(row + 2, last), lane),
        lane_of(rows, min(row + 3, last), lane),
    )


@inlined
def _ask_two(address: Any, step: int) -> Any:
    prefetch(address)
    prefetch(address + step)
    return address + 2 * step


@inlined
def has_entries(table: Table) -> bool:
    return len(table.places) > 0


@inlined
def entries_of(table: Table, row: int) -> Any:
    if table.per_row:
        return np.uint64(row * table.per_row), np.uint64((row + 1) * table.per_row)
    return np.uint64(table.row_starts[np.uint64(row)]), np.uint64(table.row_starts[np.uint64(row + 1)])


@inlined
def entry(table: Table, index: Any) -> Any:
    """An entry's place among the coefficients, and its value."""
    return np.uint64(table.n_dense) + table.places[index], 1.0 if table.per_row else table.values[index]


@inlined
def _ask_entries(table: Table, index: Any) -> None:
    """Each row ends with a branch that the processor cannot foresee, so it never runs far ahead by itself."""
    ahead = np.int64(index) + 200
    values, places = np.int64(table.values.ctypes.data), np.int64(table.places.ctypes.data)
    if not table.per_row:
        _ask_two(_ask_two(values + 8 * ahead, LINE), LINE)
        _ask_two(places + table.places.itemsize * ahead, LINE)


@apart
def add_entry_scores(table: Table, first: int, count: int, coefficients: Array, k: int, out: Array) -> None:
    for row in range(count):
        out[np.uint64(k), np.uint64(row)] += _row_score(table, first + row, coefficients, k)


@inlined
def dense_score(table: Table, work: Work, first: int, count: int, coefficients: Array, k: int, out: Array) -> None:
    for i in range(0, table.n_dense, 4):
        request = next_request(table, work)
        a, b, c, d = (
            coefficients[k, i],
            coefficients[k, i + 1],
            coefficients[k, i + 2],
            coefficients[k, i + 3],
        )
        for row in range(0, count, WIDTH):
            ask(request, row)
            terms = four(work.panel, i, row)
            so_far = load(out, k, row) if i else splat(0.0)
            store(out, k, row, so_far + a * terms[0] + b * terms[1] + c * terms[2] + d * terms[3])
    rows = table.in_place
    ahead = rows.address + (first + table.height) * rows.stride
    for row in range(0, count if rows.n_columns else 0, 4):
        sums = four_zeros()
        for lane in range(0, rows.n_columns, WIDTH):
            if rows.step:
                ahead = _ask_two(ahead if rows.has_gradient else _ask_two(ahead, rows.step), rows.step)
            else:
                _ask_two(_ask_two(ahead + row * rows.stride + rows.size * lane, rows.stride), rows.stride)
            factor = load(coefficients, k, table.n_dense + min(lane, rows.n_columns - WIDTH))
            sums = plus_products(sums, factor, _lane_of_four(rows, first + row, first + count - 1, lane))
        add_totals(out, k, row, sums)


@inlined
def _row_score(table: Table, row: int, coefficients: Array, k: int) -> float:
    begin, end = entries_of(table, row)
    _ask_entries(table, begin)
    total = 0.0
    for index in range(begin, end):
        place, value = entry(table, index)
        total += coefficients[np.uint64(k), place] * value
    return total


@apart
def add_entry_gradient(table: Table, first: int, count: int, slopes: Array, k: int, out: Array) -> None:
    for row in range(count):
        add_entries(table, first + row, slopes[np.uint64(k), np.uint64(row)], k, out)


@apart
def add_entries_both_ways(
    table: Table, first: int, count: int, coefficients: Array, panel: Array, residuals: Array, out: Array
) -> None:
    """To the residuals and then to their gradient, while a row is in the cache and its length is remembered."""
    for row in range(count):
        place = np.uint64(row)
        residuals[0, place] = residual = residuals[0, place] + _row_score(table, first + row, coefficients, 0)
        add_entries(table, first + row, panel[np.uint64(table.n_dense), place] * residual, 0, out)


@inlined
def add_dense_gradient(table: Table, work: Work, first: int, count: int, slopes: Array, k: int, out: Array) -> None:
    for i in range(0, table.n_dense, 4):
        request = next_request(table, work)
        sums = four_zeros()
        for row in range(0, count, WIDTH):
            ask(request, row)
            sums = plus_products(sums, load(slopes, k, row), four(work.panel, i, row))
        add_totals(out, k, i, sums)
    rows = table.in_place
    ahead = rows.address + (first + table.height * 3 // 2) * rows.stride
    for lane in range(0, rows.n_columns, WIDTH):
        part = splat(0.0)
        for row in range(0, count - 3, 4):
            ahead = _ask_two(ahead, rows.step)
            a, b, c, d = _lane_of_four(rows, first + row, first + row + 3, lane)
            part = part + (
                slopes[k, row] * a + slopes[k, row + 1] * b + slopes[k, row + 2] * c + slopes[k, row + 3] * d
            )
        for row in range(count // 4 * 4, count):
            part = part + slopes[k, row] * lane_of(rows, first + row, lane)
        place = table.n_dense + min(lane, rows.n_columns - WIDTH)
        store(out, k, place, load(out, k, place) + part)


@inlined
def add_entries(table: Table, row: int, slope: float, k: int, out: Array) -> None:
    begin, end = entries_of(table, row)
    for index in range(begin, end):
        place, value = entry(table, index)
        out[np.uint64(k), place] += slope * value
