"""Changes of basis: to a wider range when sums merge, and to the user's units at the end."""

import decimal
import math
from functools import lru_cache
from itertools import product

import numpy as np

from gradfit.maths.basis import Basis
from gradfit.maths.doubled import Doubled, two_product
from gradfit.maths.terms import Terms, recur
from gradfit.maths.types import Array

# Raw coefficients of a polynomial in years cancel to some 30 digits; this leaves as many again.
_DIGITS = decimal.Context(prec=70)
_to_decimal = np.frompyfunc(decimal.Decimal, 1, 1)
# Past this many pairs of terms (degree 600 or so) raw coefficients overflow whatever the arithmetic.
_MOST_EXACT_PAIRS = 200_000
# Past this many terms, a transfer matrix is not worth multiplying by its zeros.
_MOST_DENSE = 300


def transfer_matrix(new: Basis, old: Basis, low: Array, high: Array) -> Array:
    """The matrix that gives the terms and target of `new` from those of `old`, on rows in this range."""
    matrix, (stretch, offset) = np.zeros((new.size + 1, old.size + 1)), _affine(new, old)
    matrix[-1, -1], matrix[-1, 0] = stretch[-1], offset[-1]
    rows, columns, values = _entries(new, old, old_range=(low, high))
    matrix[rows, columns] = values
    matrix[_indicator_places(new, old), np.arange(old.n_polynomial, old.size)] = 1.0
    return matrix


def transferred(matrix: Array, values: Array, old: Basis) -> Array:
    """A transfer matrix times the values. Past the lower degrees, which are few, each of its rows has one entry."""
    if len(matrix) <= _MOST_DENSE:
        return matrix @ values
    lower = old.terms.counts[-2]
    own = lower + (matrix[:, lower:] != 0).argmax(axis=1)
    product: Array = values[own] * matrix[np.arange(len(own)), own, None]
    product += matrix[:, :lower] @ values[:lower]
    return product


def line_transfer(new: Basis, old: Basis) -> tuple[Array, Array]:
    """Where neither has a power, a and b that make each term and the target of `old` into a * term + b."""
    stretch, offset = np.ones(old.size + 1), np.zeros(old.size + 1)
    for whole, part in zip((stretch, offset), _affine(new, old), strict=True):
        whole[1 : old.n_polynomial], whole[-1] = part[:-1], part[-1]
    return stretch, offset


def with_new_levels(values: Array, new: Basis, old: Basis, n_axes: int = 1) -> Array:
    """Zeros are put in for the levels that `old` lacks, along the first axes, which hold its terms and target."""
    if new.size == old.size:
        return values
    places = np.concatenate([np.arange(old.n_polynomial), _indicator_places(new, old), [new.size]])
    grown = np.zeros((new.size + 1,) * n_axes + values.shape[n_axes:])
    grown[np.ix_(*[places] * n_axes)] = values
    return grown


def _indicator_places(new: Basis, old: Basis) -> Array:
    """Where the indicators and sparse columns of `old` stand in `new`."""
    places, first = [], new.n_polynomial
    for new_levels, old_levels in zip(new.levels, old.levels, strict=True):
        place = {level: first + position for position, level in enumerate(new_levels)}
        places += [place[level] for level in old_levels]
        first += len(new_levels)
    return np.concatenate([np.array(places, np.intp), np.arange(first, new.size)])


def convert(coefficients: Array, basis: Basis, wanted: Basis, shift: bool = True) -> Array:
    """The same functions (one a row) in another basis with the same terms. `shift=False`: differences."""
    result = np.array(coefficients, np.float64)
    polynomial = result[..., : basis.n_polynomial]
    if basis.is_curved:
        rows, columns, values = _entries(basis, wanted)
        matrix = np.zeros((basis.n_polynomial,) * 2)
        matrix[rows, columns] = values
        polynomial[...] = polynomial @ matrix
    else:
        stretch, offset = _affine(basis, wanted)
        polynomial[..., 0] += polynomial[..., 1:].dot(offset[:-1])
        polynomial[..., 1:] *= stretch[:-1]
    result *= wanted.scale[-1] / basis.scale[-1]
    if shift:
        result[..., 0] += (basis.center[-1] - wanted.center[-1]) * wanted.scale[-1]
    return result


def convert_exactly(coefficients: Doubled, basis: Basis, wanted: Basis) -> Array:
    """`convert` for one function, with no digit lost to cancellation."""
    n_polynomial = basis.n_polynomial
    if len(_pairs(basis.terms, wanted.terms)[0]) > _MOST_EXACT_PAIRS:
        return convert(coefficients.rounded(), basis, wanted)
    result: Array = coefficients.rounded() * (wanted.scale[-1] / basis.scale[-1])
    with decimal.localcontext(_DIGITS):
        exact = _to_decimal(coefficients.high[:n_polynomial]) + _to_decimal(coefficients.low[:n_polynomial])
        rows, columns, values = _entries(basis, wanted, exact=True)
        totals = np.zeros(n_polynomial, object)
        np.add.at(totals, columns, exact[rows] * values)
        totals /= decimal.Decimal(basis.scale[-1])
        totals[0] += decimal.Decimal(basis.center[-1]) - decimal.Decimal(wanted.center[-1])
        result[:n_polynomial] = totals * decimal.Decimal(wanted.scale[-1])
    return result


def to_user_units(coefficients: Doubled, basis: Basis) -> Array:
    """`convert_exactly` to raw powers. A line needs care for its intercept alone, which is far quicker."""
    if basis.is_curved:
        return convert_exactly(coefficients, basis, basis.powers_of())
    columns, unit = slice(1, basis.n_polynomial), basis.scale[-1]
    offsets = -basis.center[:-1] * basis.scale[:-1]
    parts = two_product(coefficients.high[columns], offsets)
    small = parts.low.sum() + coefficients.low[columns].dot(offsets) + coefficients.low[0]
    theta: Array = coefficients.rounded()
    theta[0] = math.fsum([*parts.high.tolist(), coefficients.high[0], basis.center[-1] * unit, small])
    theta /= unit
    theta[columns] *= basis.scale[:-1]
    return theta


def _affine(new: Basis, old: Basis, exact: bool = False) -> tuple[Array, Array]:
    """a and b in u_new = a u_old + b."""
    numbers = (new.scale, old.scale, new.center, old.center)
    new_scale, old_scale, new_center, old_center = np.asarray(_to_decimal(numbers)) if exact else numbers
    return new_scale / old_scale, (old_center - new_center) * new_scale


def _entries(
    new: Basis, old: Basis, old_range: tuple[Array, Array] | None = None, exact: bool = False
) -> tuple[Array, Array, Array]:
    """Each polynomial term of `new` as a sum of those of `old`: rows, columns and values."""
    rows, columns, factors = _pairs(new.terms, old.terms)
    if not new.n_columns:
        return rows, columns, np.ones(1, object if exact else float)
    tables = _column_tables(new, old, old_range, exact)
    return rows, columns, tables[factors[0], factors[1], factors[2]].prod(axis=1)


def _column_tables(new: Basis, old: Basis, old_range: tuple[Array, Array] | None, exact: bool) -> Array:
    """tables[c, k, j]: how much of column c's old polynomial j is in its new polynomial k."""
    stretch, offset = (part[:-1, None] for part in _affine(new, old, exact))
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
def _pairs(new: Terms, old: Terms) -> tuple[Array, Array, Array]:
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
