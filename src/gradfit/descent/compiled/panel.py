"""Filling a panel from the user's memory, and the sums of products that kernels take from it."""

from typing import Any

import numpy as np

from gradfit.descent.compiled.jit import inlined
from gradfit.descent.compiled.lanes import WIDTH, add_totals, load, splat, store
from gradfit.descent.compiled.memory import prefetch, read, read_rows
from gradfit.descent.compiled.table import Table
from gradfit.maths.terms import recur
from gradfit.maths.types import Array


def lines(count: int, length: int) -> Array:
    """Zeros whose lines start on cache lines, and not all in the same cache set."""
    length = (length + 7) // 8 * 8 + 8
    memory = np.zeros(count * length + 8)
    first = -memory.ctypes.data % 64 // 8
    return memory[first : first + count * length].reshape(count, length)


def workspace(table: Table) -> tuple[Array, Array, Array]:
    """A panel, room for each column's least and greatest values, and room for row numbers."""
    panel = lines(table.n_dense + WIDTH, table.height)  # mini-batches read across it, a whole lane at a time
    panel[0] = 1.0
    ends = np.empty((len(table.center), 2 * WIDTH))
    ends[:, :WIDTH], ends[:, WIDTH:] = np.inf, -np.inf
    return panel, ends, np.zeros(table.height, np.int64)


@inlined
def fill_run(table: Table, work: Any, first: int, count: int) -> int:
    """Fill the panel with `count` rows from `first` on. Returns the count rounded up to whole lanes."""
    if count < table.height:
        for row in range(count):
            work[2][row] = first + row
    return fill(table, work, first if count == table.height else -1, count)


@inlined
def fill(table: Table, work: Any, first: int, count: int) -> int:
    """With `first` negative, takes the rows listed in the workspace. Padding repeats a row, at weight 0."""
    panel, ends, listed = work
    padded = (count + WIDTH - 1) // WIDTH * WIDTH
    for row in range(count, padded):
        listed[row] = listed[0]
    n_columns, numbers = len(table.center), np.int64(listed.ctypes.data)
    for column in range(n_columns + 1):
        address, stride, kind = table.columns[column, 0], table.columns[column, 1], table.columns[column, 2]
        is_weight = column == n_columns
        if stride == 0 and first >= 0 and panel[0, table.height] == 0:
            continue  # one value throughout, and still there from the last panel
        line = table.n_dense if is_weight else table.target if column == n_columns - 1 else column + 1
        center, scale = (0.0, 1.0) if is_weight else (table.center[column], table.scale[column])
        slot = 0 if is_weight else column
        low, high = load(ends, slot, 0), load(ends, slot, WIDTH)
        ahead, step = table.columns[column, 3] + first * stride, table.columns[column, 4]
        for row in range(0, padded, WIDTH):
            if first >= 0:
                prefetch(ahead + row * step)
                x = read(address + (first + row) * stride, stride, kind)
            else:
                x = read_rows(address, stride, kind, numbers + 8 * row)
            low, high = np.minimum(low, x), np.maximum(high, x)
            store(panel, line, row, (x - center) * scale)
        if not is_weight:
            store(ends, slot, 0, low)
            store(ends, slot, WIDTH, high)
    for row in range(count, padded):
        panel[table.n_dense, row] = 0.0
    panel[0, table.height] = count < table.height  # a spare cell: whether the next panel must start afresh
    for product in range(len(table.recipe)):
        left, right, back = table.recipe[product, 0], table.recipe[product, 1], table.recipe[product, 2]
        lift = table.recipe[product, 3] * table.lift
        for row in range(0, padded, WIDTH):
            term = recur(load(panel, left, row), load(panel, right, row), load(panel, back, row), lift)
            store(panel, n_columns + product, row, term)
    return padded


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
def add_gram(
    table: Table, panel: Array, first: int, count: int, weights: Array, line: int, spare: Array, gram: Array
) -> None:
    """gram += the lower triangle of Z diag(weights[line]) Z', in tiles that stay in registers."""
    plain = line == table.n_dense and not table.weighted and count % WIDTH == 0
    for i in range(0, table.n_dense, 4):
        if not plain:
            for row in range(0, count, WIDTH):
                for offset in range(4):
                    store(spare, offset, row, load(panel, i + offset, row) * load(weights, line, row))
        left, at = (panel, i) if plain else (spare, 0)
        for j in range(0, i + 1, 4):
            a = b = c = d = four_zeros()
            for row in range(0, count, WIDTH):
                terms, factors = four(panel, j, row), four(left, at, row)
                a, b = plus_products(a, factors[0], terms), plus_products(b, factors[1], terms)
                c, d = plus_products(c, factors[2], terms), plus_products(d, factors[3], terms)
            add_totals(gram, i, j, a)
            add_totals(gram, i + 1, j, b)
            add_totals(gram, i + 2, j, c)
            add_totals(gram, i + 3, j, d)
    for row in range(count if has_entries(table) else 0):
        begin, end = entries_of(table, first + row)
        for index in range(begin, end):
            place, value = entry(table, index)
            value *= weights[line, row]
            for term in range(table.target + 1):
                gram[place, np.uint64(term)] += value * panel[np.uint64(term), np.uint64(row)]
            for other in range(begin, index + np.uint64(1)):  # a row's entries are in ascending order
                other_place, other_value = entry(table, other)
                gram[place, other_place] += value * other_value


@inlined
def score(table: Table, panel: Array, first: int, count: int, coefficients: Array, k: int, out: Array) -> None:
    """out[k] = coefficients[k] Z"""
    for i in range(0, table.n_dense, 4):
        a, b, c, d = (
            coefficients[k, i],
            coefficients[k, i + 1],
            coefficients[k, i + 2],
            coefficients[k, i + 3],
        )
        for row in range(0, count, WIDTH):
            terms = four(panel, i, row)
            so_far = load(out, k, row) if i else splat(0.0)
            store(out, k, row, so_far + a * terms[0] + b * terms[1] + c * terms[2] + d * terms[3])
    for row in range(count if has_entries(table) else 0):
        begin, end = entries_of(table, first + row)
        total = 0.0
        for index in range(begin, end):
            place, value = entry(table, index)
            total += coefficients[np.uint64(k), place] * value
        out[k, row] += total


@inlined
def add_gradient(table: Table, panel: Array, first: int, count: int, slopes: Array, k: int, out: Array) -> None:
    """out[k] += Z slopes[k]"""
    for i in range(0, table.n_dense, 4):
        sums = four_zeros()
        for row in range(0, count, WIDTH):
            sums = plus_products(sums, load(slopes, k, row), four(panel, i, row))
        add_totals(out, k, i, sums)
    for row in range(count if has_entries(table) else 0):
        begin, end = entries_of(table, first + row)
        slope = slopes[k, row]
        for index in range(begin, end):
            place, value = entry(table, index)
            out[np.uint64(k), place] += slope * value
