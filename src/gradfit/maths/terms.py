"""Which products of columns a polynomial has, and how each is built from earlier ones."""

from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise
from math import comb

import numpy as np

from gradfit.errors import OptionError
from gradfit.maths.types import Array, Real

MAX_TERMS = 4000
MOST_COEFFICIENTS = 5000  # in a matrix, over all classes

# (column, power) pairs in the order of the columns; the constant term is the empty one.
type Monomial = tuple[tuple[int, int], ...]


def recur(left: Real, right: Real, back: Real, lift: Real) -> Real:
    """With lift 1, Chebyshev's T[k] = 2 T[1] T[k-1] - T[k-2]; with lift 0, a plain product."""
    return left * right * (1 + lift) - back * lift


@dataclass(frozen=True, eq=False)
class Terms:
    """The constant, the columns, then their products in the order of `PolynomialFeatures`."""

    two_valued: tuple[bool, ...]
    degree: int
    monomials: tuple[Monomial, ...]
    # For each product: the terms that `recur` takes, and whether it is a power of a single column.
    recipe: Array
    # How many terms have at most each degree, from 0 up.
    counts: tuple[int, ...]

    def __reduce__(self) -> tuple[object, ...]:
        return polynomial_terms, (self.two_valued, self.degree)

    def values(self, columns: Array) -> Array:
        """The plain monomials at one point."""
        values = np.concatenate([[1.0], columns, np.empty(len(self.recipe))])
        for first, last in pairwise(self.counts[1:]):
            left, right = self.recipe[first - self.counts[1] : last - self.counts[1], :2].T
            values[first:last] = values[left] * values[right]
        return values


def count_terms(n_columns: int, n_two_valued: int, degree: int) -> int:
    """The terms besides the constant; once past the limit, some number past it."""
    n_free, total = n_columns - n_two_valued, -1
    for used in range(min(degree, n_two_valued) + 1):
        total += comb(n_two_valued, used) * comb(n_free + degree - used, n_free)
        if total > MAX_TERMS:
            break
    return total


def check_size(n_terms: int, degree: int) -> None:
    if degree > 1 and n_terms > MAX_TERMS:
        raise OptionError(
            f"Degree {degree} would make more than {MAX_TERMS:,} terms from these columns. "
            "Lower the degree, or name fewer features."
        )


@lru_cache(maxsize=64)
def polynomial_terms(two_valued: tuple[bool, ...], degree: int) -> Terms:
    """A two-valued column is not raised to a power: its square is a line through the same two points."""
    check_size(count_terms(len(two_valued), sum(two_valued), degree), degree)
    level: list[Monomial] = [((column, 1),) for column in range(len(two_valued))]
    monomials: list[Monomial] = [(), *level]
    counts = [1, len(monomials)]
    while len(counts) <= degree and (level := [new for old in level for new in _raised(old, two_valued)]):
        monomials += level
        counts.append(len(monomials))
    index = {monomial: position for position, monomial in enumerate(monomials)}
    recipe = [_ingredients(monomial, index) for monomial in monomials[counts[1] :]]
    return Terms(two_valued, degree, tuple(monomials), np.array(recipe, np.int64).reshape(-1, 4), tuple(counts))


def _raised(monomial: Monomial, two_valued: tuple[bool, ...]) -> list[Monomial]:
    last, power = monomial[-1]
    same = [] if two_valued[last] else [(*monomial[:-1], (last, power + 1))]
    return same + [(*monomial, (column, 1)) for column in range(last + 1, len(two_valued))]


def _ingredients(monomial: Monomial, index: dict[Monomial, int]) -> tuple[int, int, int, int]:
    if len(monomial) > 1:
        return index[monomial[:-1]], index[monomial[-1:]], 0, 0
    column, power = monomial[0]
    return 1 + column, index[((column, power - 1),)], index.get(((column, power - 2),), 0), 1
