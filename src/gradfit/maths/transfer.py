"""Changes of basis: to a wider range when sums merge, and to the user's units at the end."""

import decimal
import math

import numpy as np

from gradfit.maths.basis import Basis
from gradfit.maths.doubled import Doubled, two_product
from gradfit.maths.shares import affine, column_tables, pairs, shares, to_decimal
from gradfit.maths.types import Array, Real, times

# Raw coefficients of a polynomial in years cancel to some 30 digits; this leaves as many again.
_DIGITS = decimal.Context(prec=70)
# Past this many pairs of terms (degree 600 or so) raw coefficients overflow whatever the arithmetic.
_MOST_EXACT_PAIRS = 200_000
# Past this many, only the coefficients that cancel by this factor are worked out exactly.
_FEW_PAIRS, _CANCELLING = 500, 100.0
# Past this many terms, a transfer matrix is not worth multiplying by its zeros.
_MOST_DENSE = 100
_CACHED_CELLS = 1 << 15


class Transfer:
    """The matrix T that gives the terms and target of a new basis from those of an old one.

    Past the lower degrees, which are few, each of its rows has one entry. Functions act along the last axis.
    """

    def __init__(self, new: Basis, old: Basis, tables: Array) -> None:
        """`tables` are as from `column_tables`."""
        stretch, offset = affine(new, old)
        others = (
            np.append(_indicator_places(new, old), [new.size, new.size]),
            np.append(np.arange(old.n_polynomial, old.size), [old.size, 0]),
            np.append(np.ones(old.size - old.n_polynomial), [stretch[-1], offset[-1]]),
        )
        rows, columns, values = map(np.concatenate, zip(shares(new.terms, old.terms, tables), others, strict=True))
        self.width = old.size + 1
        self.n_lower = self.width if new.size <= _MOST_DENSE else old.terms.counts[-2]
        self.lower, is_lower = np.zeros((new.size + 1, self.n_lower)), columns < self.n_lower
        self.lower[rows[is_lower], columns[is_lower]] = values[is_lower]
        self.is_dense, self.stretch = self.n_lower > old.size, np.zeros(new.size + 1)
        self.own: Array | slice = slice(None)  # the old term that each row's `stretch` multiplies
        self.stretch[rows[~is_lower]] = values[~is_lower]
        if new.size != old.size:
            self.own = np.zeros(new.size + 1, np.intp)
            self.own[rows[~is_lower]] = columns[~is_lower]

    @staticmethod
    def between(new: Basis, old: Basis, low: Array, high: Array) -> Transfer:
        """For rows in this range."""
        return Transfer(new, old, column_tables(new, old, (low, high)))

    def forward(self, values: Array) -> Array:
        """values T', for rows and sums. Where both bases have the same terms, they may lack the target."""
        end = None if values.shape[-1] == self.width else -1
        product = times(values[..., : self.n_lower], self.lower[:end, : values.shape[-1]].T)
        if not self.is_dense:
            product += values[..., self.own] * self.stretch[:end]
        return product

    def growth(self, sizes: Array) -> Array:
        """`forward` if nothing cancelled."""
        return abs(self.lower) @ sizes[: self.n_lower] + abs(self.stretch) * sizes[self.own]

    def both_sides(self, gram: Array) -> Array:
        """T G T', for a symmetric G."""
        if self.is_dense:
            return self.lower @ gram @ self.lower.T
        top = gram[: self.n_lower]
        half = top[:, self.own] * self.stretch + top[:, : self.n_lower] @ self.lower.T / 2
        product: Array = np.concatenate([self.lower.T, half]).T @ np.concatenate([half, self.lower.T])
        own, step = np.arange(self.width)[self.own], _CACHED_CELLS // len(product) + 1
        for at in range(0, len(product), step):
            rows = slice(at, at + step)
            part = gram[own[rows]][:, self.own]
            part *= self.stretch
            part *= self.stretch[rows, None]
            product[rows] += part
        return product

    def back(self, coefficients: Array) -> Array:
        """coefficients T, where both bases have the same terms. They lack the target's place."""
        size = coefficients.shape[-1]
        if self.is_dense:
            return times(coefficients, self.lower[:size, :size])
        product: Array = coefficients * self.stretch[:size]
        product[..., : self.n_lower] = times(coefficients, self.lower[:size])
        return product


def line_transfer(new: Basis, old: Basis) -> tuple[Array, Array]:
    """Where neither has a power, a and b that make each term and the target of `old` into a * term + b."""
    stretch, offset = np.ones(old.size + 1), np.zeros(old.size + 1)
    for whole, part in zip((stretch, offset), affine(new, old), strict=True):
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
    if basis.is_curved:
        result = Transfer(basis, wanted, column_tables(basis, wanted)).back(np.asarray(coefficients, np.float64))
    else:
        result, (stretch, offset) = np.array(coefficients, np.float64), affine(basis, wanted)
        slopes = result[..., 1 : basis.n_polynomial]
        result[..., 0] += slopes.dot(offset[:-1])
        slopes *= stretch[:-1]
    result *= wanted.scale[-1] / basis.scale[-1]
    if shift:
        result[..., 0] += (basis.center[-1] - wanted.center[-1]) * wanted.scale[-1]
    return result


def convert_exactly(coefficients: Doubled, basis: Basis, wanted: Basis) -> Array:
    """`convert` for one function, with no digit lost to cancellation."""
    size, both = basis.n_polynomial, (basis.terms, wanted.terms)
    if (n_pairs := len(pairs(*both)[0])) > _MOST_EXACT_PAIRS:
        return convert(coefficients.rounded(), basis, wanted)
    result: Array = coefficients.rounded()
    is_exact = np.ones(size, bool)
    with decimal.localcontext(_DIGITS), np.errstate(all="ignore"):
        tables = column_tables(basis, wanted, exact=True)
        if n_pairs > _FEW_PAIRS and _is_in_range(basis, wanted.scale):
            rows, columns, values = shares(*both, tables.astype(np.float64))
            values *= result[rows]
            result[:size], reach = np.bincount(columns, values, size), np.bincount(columns, abs(values), size)
            is_exact[1:] = ~(_CANCELLING * abs(result[1:size]) > reach[1:])
        result *= wanted.scale[-1] / basis.scale[-1]
        rows, columns, values = shares(*both, tables, is_exact[pairs(*both)[1]])
        totals = np.zeros(size, object)
        used, rows = np.unique(rows, return_inverse=True)
        exact = to_decimal(coefficients.high[used]) + to_decimal(coefficients.low[used])
        np.add.at(totals, columns, exact[rows] * values)
        totals = totals[is_exact] / decimal.Decimal(basis.scale[-1])
        totals[0] += decimal.Decimal(basis.center[-1]) - decimal.Decimal(wanted.center[-1])
        result[:size][is_exact] = totals * decimal.Decimal(wanted.scale[-1])
    return result


def to_user_units(coefficients: Doubled, basis: Basis) -> Array:
    """`convert_exactly` to raw powers. Lines, and powers about zero, need care for the intercept alone."""
    if basis.is_curved and (basis.chebyshev or basis.center[:-1].any() or not _is_in_range(basis, 1.0)):
        return convert_exactly(coefficients, basis, basis.powers_of())
    columns, unit = slice(1, basis.n_columns + 1), basis.scale[-1]
    offsets = -basis.center[:-1] * basis.scale[:-1]
    parts = two_product(coefficients.high[columns], offsets)
    small = parts.low.sum() + coefficients.low[columns].dot(offsets) + coefficients.low[0]
    theta: Array = coefficients.rounded()
    theta[0] = math.fsum([*parts.high.tolist(), coefficients.high[0], basis.center[-1] * unit, small])
    theta /= unit
    theta[1 : basis.n_polynomial] *= basis.terms.values(basis.scale[:-1])[1:] if basis.is_curved else basis.scale[:-1]
    return theta


def _is_in_range(basis: Basis, scales: Real) -> bool:
    """Whether float64 holds the powers of its scales over these."""
    return bool(abs(np.log10(basis.scale) - np.log10(scales)).max() * len(basis.terms.counts) < 150)
