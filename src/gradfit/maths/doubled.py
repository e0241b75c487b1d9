"""Doubled precision from error-free sums and products, with float64 operations alone.

`longdouble` is not portable, and `fastmath` would optimise the recovered errors away.
"""

import math

import numpy as np

from gradfit.maths.types import Array, Real


def two_sum(a: Real, b: Real) -> Doubled:
    """a + b exactly (Knuth)."""
    total = a + b
    b_part = total - a
    error = b_part - total
    error += a
    b_part -= b
    error -= b_part
    return Doubled(total, error)


def two_product(a: Real, b: Real) -> Doubled:
    """a * b exactly (Dekker)."""
    a_high, a_low = _halves(a)
    b_high, b_low = _halves(b)
    product = a * b
    return Doubled(product, ((a_high * b_high - product) + a_high * b_low + a_low * b_high) + a_low * b_low)


def _halves(a: Real) -> tuple[Real, Real]:
    spread = a * (2.0**27 + 1)
    high = spread - (spread - a)
    return high, a - high


def _are_powers_of_two(factors: Real) -> bool:
    """Or zeros: these multiply with no rounding."""
    return not np.count_nonzero(np.frexp(factors)[0] % 0.5)


class Doubled:
    """Numbers held as the unevaluated sum `high + low`."""

    __slots__ = ("high", "low")
    __array_ufunc__ = None  # so that `array * doubled` comes here

    def __init__(self, high: Real, low: Real) -> None:
        self.high, self.low = high, low

    @staticmethod
    def of(values: Array) -> Doubled:
        return Doubled(values, np.zeros(values.shape))

    def rounded(self) -> Real:
        return self.high + self.low

    def __getitem__(self, index: Real) -> Doubled:
        return Doubled(self.high[index], self.low[index])

    def __setitem__(self, index: Real, value: Doubled) -> None:
        self.high[index], self.low[index] = value.high, value.low

    def __add__(self, other: Real) -> Doubled:
        if isinstance(other, Doubled):
            total = two_sum(self.high, other.high)
            return two_sum(total.high, total.low + (self.low + other.low))
        total = two_sum(self.high, other)
        return Doubled(total.high, total.low + self.low)

    def __sub__(self, other: Real) -> Doubled:
        return self + (Doubled(-other.high, -other.low) if isinstance(other, Doubled) else -other)

    def __mul__(self, other: Real) -> Doubled:
        if isinstance(other, Doubled):
            product = two_product(self.high, other.high)
            return Doubled(product.high, product.low + (self.high * other.low + self.low * other.high))
        if np.size(other) < np.size(self.high) and _are_powers_of_two(other):
            return Doubled(self.high * other, self.low * other)
        product = two_product(self.high, other)
        return Doubled(product.high, product.low + self.low * other)

    __rmul__ = __mul__


class SlicedMatrix:
    """A matrix cut into slices so short that BLAS multiplies and adds them with no rounding (Ozaki).

    Each slice holds whole multiples of one power of two. Only the last, smallest products are rounded, so
    each further slice adds about 20 bits to float64's 53.
    """

    def __init__(self, matrix: Doubled, n_slices: int) -> None:
        self.bits = (52 - max(matrix.high.shape).bit_length()) // 2
        self.n_slices = n_slices
        heads, rests = self._cut(matrix.high)
        if np.ndim(matrix.low):
            rests[-1] += matrix.low
        self.slices = [*heads, rests[-1]]

    def _cut(self, values: Array) -> tuple[list[Array], list[Array]]:
        """The leading slices, and what is left after taking none, one, two... of them."""
        exponent = math.frexp(max(values.max(), -values.min()))[1]
        heads, rests = [], [values]
        for _ in range(self.n_slices - 1):
            exponent -= self.bits
            shifter = math.ldexp(1.5, exponent + 52)
            head = rests[-1] + shifter
            head -= shifter
            heads.append(head)
            rests.append(rests[-1] - head)
        return heads, rests

    def times(self, vector: Doubled, transposed: bool = False) -> Doubled:
        heads, rests = self._cut(vector.high)
        exact, rest = [], 0.0
        for depth, piece in enumerate(self.slices):
            piece = piece.T if transposed else piece
            n_exact = self.n_slices - 1 - depth
            exact += [piece.dot(head) for head in heads[:n_exact]]
            rest = rest + piece.dot(rests[n_exact] + vector.low)
        total = exact[0]
        for part in exact[1:]:
            both = two_sum(total, part)
            total, rest = both.high, rest + both.low
        return two_sum(total, rest)
