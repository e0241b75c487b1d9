"""How much of each polynomial term of one basis is in each term of another."""

import decimal
from functools import lru_cache
from itertools import product

import numpy as np

from gradfit.maths.basis import Basis
from gradfit.maths.terms import Terms, recur
from gradfit.maths.types import Array

# A new term, an old term, and how much of the old is in the new; for each pair that can occur.
type Shares = tuple[Array, Array, Array]

to_decimal = np.frompyfunc(decimal.Decimal, 1, 1)


def affine(new: Basis, old: Basis, exact: bool = False) -> tuple[Array, Array]:
    """a and b in u_new = a u_old + b."""
    numbers = (new.scale, old.scale, new.center, old.center)
    new_scale, old_scale, new_center, old_center = np.asarray(to_decimal(numbers)) if exact else numbers
    return new_scale / old_scale, (old_center - new_center) * new_scale


def shares(new: Terms, old: Terms, tables: Array, among: Array | slice = slice(None)) -> Shares:
    """From each column's own shares, as in `column_tables`. `among` picks some of the `pairs`."""
    rows, columns, factors = pairs(new, old)
    if not len(tables):
        return rows, columns, np.ones(1, tables.dtype)
    column, power, lower = factors[:, among]
    return rows[among], columns[among], tables[column, power, lower].prod(axis=1)


def column_tables(new: Basis, old: Basis, old_range: tuple[Array, Array] | None = None, exact: bool = False) -> Array:
    """tables[c, k, j]: how much of column c's old polynomial j is in its new polynomial k."""
    stretch, offset = (part[:-1, None] for part in affine(new, old, exact))
    size = max(len(new.terms.counts), len(old.terms.counts))
    zero = stretch * 0
    tables: Array = np.tile(zero[:, None], (1, size, size))
    tables[:, 0, :1] = zero + 1
    for power in range(1, size):
        last = tables[:, power - 1]
        times_u = stretch * _times_u(last, old.chebyshev) + offset * last
        lift = int(new.chebyshev and power > 1)
        tables[:, power] = recur(times_u, 1, tables[:, max(power - 2, 0)], lift)
        if old_range is not None and power > 1:
            _fold_squares(tables[:, power], old, *old_range)
    return tables


def _times_u(polynomials: Array, chebyshev: bool) -> Array:
    result = polynomials * 0
    if chebyshev:  # u T[j] = (T[j+1] + T[|j-1|]) / 2
        halves = polynomials / 2
        result[:, 1:] = halves[:, :-1]
        result[:, 1] += halves[:, 0]
        result[:, :-1] += halves[:, 1:]
    else:
        result[:, 1:] = polynomials[:, :-1]
    return result


def _fold_squares(polynomials: Array, old: Basis, low: Array, high: Array) -> None:
    """Where u takes only the values p and q, u^2 = (p + q) u - p q: the old basis needed no square."""
    pairs = np.flatnonzero(old.terms.two_valued)
    p, q = (((end - old.center) * old.scale)[pairs] for end in (low, high))
    squares, lift = polynomials[pairs, 2], int(old.chebyshev)
    polynomials[pairs, 0] += squares * recur(-p, q, 1, lift)
    polynomials[pairs, 1] += squares * recur(p + q, 1, 0, lift)
    polynomials[pairs, 2] = 0


@lru_cache(maxsize=32)
def pairs(new: Terms, old: Terms) -> tuple[Array, Array, Array]:
    """The old terms that can occur in each new one, with the table entries whose product is the share."""
    index = {monomial: position for position, monomial in enumerate(old.monomials)}
    width = max(1, *map(len, new.monomials))
    rows, columns, factors = [], [], []
    for row, monomial in enumerate(new.monomials):
        padding = [(0, 0, 0)] * (width - len(monomial))
        for choice in product(*([(c, power, lower) for lower in range(power + 1)] for c, power in monomial)):
            column = index.get(tuple((c, lower) for c, _, lower in choice if lower))
            if column is not None:
                rows.append(row)
                columns.append(column)
                factors.append([*choice, *padding])
    return np.array(rows), np.array(columns), np.array(factors).transpose(2, 0, 1)
