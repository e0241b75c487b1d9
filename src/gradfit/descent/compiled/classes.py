"""Scores and gradients for every class. Four classes at a time share each load from the panel."""

from gradfit.descent.compiled.grams import add_square_tile
from gradfit.descent.compiled.jit import apart, inlined
from gradfit.descent.compiled.lanes import WIDTH, load, store
from gradfit.descent.compiled.panel import Work, next_request
from gradfit.descent.compiled.products import (
    add_dense_gradient,
    add_entry_gradient,
    add_entry_scores,
    dense_score,
    four_zeros,
    has_entries,
    plus_products,
)
from gradfit.descent.compiled.table import Table
from gradfit.maths.types import Array


@inlined
def score_all(table: Table, work: Work, first: int, count: int, coefficients: Array, out: Array) -> None:
    """out = coefficients Z. Columns are read in place only for fewer than four rows of coefficients."""
    n_tiled = len(coefficients) // 4 * 4
    for k in range(0, n_tiled, 4):
        _score_four(work.panel, table.n_dense, count, coefficients, k, out)
    for k in range(n_tiled, len(coefficients)):
        dense_score(table, work, first, count, coefficients, k, out)
    for k in range(len(coefficients) if has_entries(table) else 0):
        add_entry_scores(table, first, count, coefficients, k, out)


@apart
def _score_four(panel: Array, n_dense: int, count: int, coefficients: Array, k: int, out: Array) -> None:
    own = coefficients[k:]
    for row in range(0, count, 2 * WIDTH):  # a line has room for one lane more
        one = two = four_zeros()
        for i in range(n_dense):
            factors = own[0, i], own[1, i], own[2, i], own[3, i]
            one = plus_products(one, load(panel, i, row), factors)
            two = plus_products(two, load(panel, i, row + WIDTH), factors)
        for offset in range(4):
            store(out, k + offset, row, one[offset])
            store(out, k + offset, row + WIDTH, two[offset])


@inlined
def add_gradients(table: Table, work: Work, first: int, count: int, slopes: Array, out: Array) -> None:
    """out += slopes Z'"""
    n_tiled = len(out) // 4 * 4
    if n_tiled:
        _add_tiled_gradients(table, work, count, slopes, n_tiled, out)
    for k in range(n_tiled, len(out)):
        add_dense_gradient(table, work, first, count, slopes, k, out)
    for k in range(len(out) if has_entries(table) else 0):
        add_entry_gradient(table, first, count, slopes, k, out)


@apart
def _add_tiled_gradients(table: Table, work: Work, count: int, slopes: Array, n_tiled: int, out: Array) -> None:
    for j in range(0, table.n_dense, 4):
        for k in range(0, n_tiled, 4):
            add_square_tile(next_request(table, work), count, (slopes, k), work.panel, k, j, out, False)
