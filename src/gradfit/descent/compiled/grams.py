"""Term-by-term matrices from a panel, in tiles whose sums stay in registers."""

from typing import Any

import numpy as np

from gradfit.descent.compiled.jit import inlined
from gradfit.descent.compiled.lanes import (
    REGISTERS,
    WIDTH,
    add_single_totals,
    add_totals,
    load,
    plus_single_product,
    singles,
    splat,
    store,
)
from gradfit.descent.compiled.panel import Work, ask, next_request
from gradfit.descent.compiled.products import entries_of, entry, four, four_zeros, has_entries, plus_products
from gradfit.descent.compiled.table import Table
from gradfit.maths.types import Array

# Each call of `_add_tile` is compiled for its own kind, and drops the products that it does not keep.
_WHOLE, _TRIANGLE, _TWO_LINES = range(3)
# So many of a panel's lines stay in the second cache level while all the later lines are multiplied by them.
_BAND = 128


@inlined
def add_gram(
    table: Table, work: Work, first: int, count: int, weights: Array, line: int, spare: Array, gram: Array
) -> None:
    """gram += the lower triangle of Z diag(weights[line]) Z'. `spare` needs four lines."""
    panel = work.panel
    plain = line == table.n_dense and not table.weighted and count % WIDTH == 0
    for band in range(0, table.n_dense, _BAND):
        for i in range(band, table.n_dense, 4):
            for row in range(0, 0 if plain else count, WIDTH):
                for offset in range(4):
                    store(spare, offset, row, load(panel, i + offset, row) * load(weights, line, row))
            _add_tiles(table, work, count, (panel, i) if plain else (spare, 0), panel, i, band, gram, False)
    _add_entries(table, panel, first, count, weights, line, gram)


@inlined
def add_single_gram(
    table: Table, work: Work, first: int, count: int, weights: Array, spare: Array, gram: Array
) -> None:
    """`add_gram` with the panel's products in float32, in half the time.

    Both factors take the root of weights[0], so that rounding them moves the rows but leaves a true Gram matrix.
    `spare` needs a line for each of the panel's, and one more.
    """
    panel, roots = work.panel, table.n_dense
    for row in range(0, count + WIDTH, WIDTH):
        store(spare, roots, row, np.sqrt(load(weights, 0, row)) if row < count else splat(0.0))
    for line in range(table.n_dense):
        for row in range(0, count, 2 * WIDTH):
            one, two = load(panel, line, row), load(panel, line, row + WIDTH)
            packed = singles(one * load(spare, roots, row), two * load(spare, roots, row + WIDTH))
            store(spare, line, row // 2, packed)
    for band in range(0, table.n_dense, _BAND):
        for i in range(band, table.n_dense, 4):
            _add_tiles(table, work, (count + 1) // 2, (spare, i), spare, i, band, gram, True)
    _add_entries(table, panel, first, count, weights, 0, gram)


@inlined
def _add_tiles(
    table: Table, work: Work, count: int, left: Any, right: Array, i: int, band: int, gram: Array, single: bool
) -> None:
    """gram[i : i + 4] += the products of four lines of an array, `left`, with a band of the lines of `right`."""
    for j in range(band, min(i + 1, band + _BAND), 4):
        start, step = next_request(table, work)
        request = start, 2 * step if single else step
        if table.target - i < 2:
            _add_tile(request, count, left, right, i, j, gram, _TWO_LINES, single)
        elif j == i:
            _add_tile(request, count, left, right, i, j, gram, _TRIANGLE, single)
        else:
            add_square_tile(request, count, left, right, i, j, gram, single)


@inlined
def add_square_tile(
    request: Any, count: int, left: Any, right: Array, i: int, j: int, gram: Array, single: bool
) -> None:
    """gram[i : i + 4, j : j + 4] += the products of the four lines `left` with four of `right`."""
    if REGISTERS > 16:
        _add_tile(request, count, left, right, i, j, gram, _WHOLE, single)
    else:
        _add_tile(request, count, left, right, i, j, gram, _TWO_LINES, single)
        _add_tile(None, count, (left[0], left[1] + 2), right, i + 2, j, gram, _TWO_LINES, single)


@inlined
def _add_tile(
    request: Any, count: int, left: Any, right: Array, i: int, j: int, gram: Array, kind: int, single: bool
) -> None:
    a = b = c = d = four_zeros()
    for row in range(0, count, WIDTH):
        if request is not None:
            ask(request, row)
        terms, factors = four(right, j, row), four(left[0], left[1], row)
        a, b = _plus(a, factors[0], terms, single), _plus(b, factors[1], terms, single)
        c, d = _plus(c, factors[2], terms, single), _plus(d, factors[3], terms, single)
    if kind == _TRIANGLE:
        zero = splat(0.0)
        a, b, c = (a[0], zero, zero, zero), (b[0], b[1], zero, zero), (c[0], c[1], c[2], zero)
    _add_line(gram, i, j, a, single)
    _add_line(gram, i + 1, j, b, single)
    if kind != _TWO_LINES:
        _add_line(gram, i + 2, j, c, single)
        _add_line(gram, i + 3, j, d, single)


@inlined
def _plus(sums: Any, factor: Any, terms: Any, single: bool) -> Any:
    if not single:
        return plus_products(sums, factor, terms)
    return (
        plus_single_product(sums[0], factor, terms[0]),
        plus_single_product(sums[1], factor, terms[1]),
        plus_single_product(sums[2], factor, terms[2]),
        plus_single_product(sums[3], factor, terms[3]),
    )


@inlined
def _add_line(gram: Array, i: int, j: int, sums: Any, single: bool) -> None:
    if single:
        add_single_totals(gram, i, j, sums)
    else:
        add_totals(gram, i, j, sums)


@inlined
def _add_entries(table: Table, panel: Array, first: int, count: int, weights: Array, line: int, gram: Array) -> None:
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
