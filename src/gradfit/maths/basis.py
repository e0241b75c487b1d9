"""The well-conditioned terms that rows are summed, predicted and saved in."""

from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, Literal

import numpy as np

from gradfit.maths.terms import Terms, check_size, polynomial_terms, recur
from gradfit.maths.types import Array, Real

# A penalty is on plain powers, which must be summed as such: on skewed columns, Chebyshev sums lack their digits.
type Powers = Literal["chebyshev", "about the mean", "about zero"]

_FEW_PRODUCTS = 50


@dataclass(eq=False, slots=True)
class Basis:
    """Polynomials in u = (x - center) * scale, then one indicator a level, then the sparse columns.

    `center` and `scale` have one entry for each numeric column, and a last one for the target.
    """

    terms: Terms
    center: Array
    scale: Array
    chebyshev: bool
    levels: tuple[tuple[Any, ...], ...] = ()
    n_sparse: int = 0
    n_columns: int = field(init=False)
    n_polynomial: int = field(init=False)
    size: int = field(init=False)

    def __post_init__(self) -> None:
        self.n_columns = len(self.center) - 1
        self.n_polynomial = self.terms.counts[-1]
        self.size = self.n_polynomial + sum(map(len, self.levels)) + self.n_sparse
        if self.is_curved:
            check_size(self.size - 1 - len(self.levels), self.terms.degree)

    @property
    def is_curved(self) -> bool:
        return len(self.terms.counts) > 2

    def powers_of(self, center: Real = 0.0, scale: Real = 1.0) -> Basis:
        """The same terms as plain powers; by default, of the user's own columns and target."""
        frame = np.empty((2, self.n_columns + 1))
        frame[0], frame[1] = center, scale
        return Basis(self.terms, frame[0], frame[1], False, self.levels, self.n_sparse)

    def flattened(self) -> Basis:
        """With a sparse column for each term."""
        return Basis(polynomial_terms((), 1), self.center[-1:], self.scale[-1:], False, (), self.size - 1)

    def per_unit(self) -> Array:
        """How many times the raw power each term is, if they are plain powers."""
        scales = np.ones(self.size)
        scales[: self.n_polynomial] = self.terms.values(self.scale[:-1])
        return scales

    def reach(self, low: Array, high: Array) -> Array:
        """How far from its centre each column and the target gets in these ranges, in the user's units."""
        distances: Array = np.maximum(high - self.center, self.center - low)
        return distances

    def expand(self, design: Real) -> None:
        """Fill in the products, given a design (one row a term) that holds the constant and each u."""
        counts, recipe = self.terms.counts, self.terms.recipe
        for first, last in pairwise(counts[1:]):
            step = recipe[first - counts[1] : last - counts[1]]
            places: Array | slice = slice(first, last)
            if len(step) > _FEW_PRODUCTS:  # nearly all are then plain products, which take a third of the work
                design[places] = design[step[:, 0]] * design[step[:, 1]]
                places, step = first + np.flatnonzero(step[:, 3]), step[step[:, 3] > 0]
            # Whole numbers pick views, where arrays of them would copy.
            left, right, back, pure = step[0].tolist() if len(step) == 1 else (*step.T[:3], step[:, 3:])
            design[places] = recur(design[left], design[right], design[back], pure * float(self.chebyshev))


def basis_for(
    terms: Terms,
    low: Array,
    high: Array,
    mean: Array,
    centred: bool,
    levels: tuple[tuple[Any, ...], ...],
    n_sparse: int,
    powers: Powers = "chebyshev",
) -> Basis:
    """The basis that suits columns (and a target) with these ranges and means.

    Without an intercept nothing can be centred, since a shift would bring a constant term back in.
    """
    if not centred:
        scale = _power_of_two(np.maximum(-low, high))
        return Basis(terms, np.zeros(len(low)), scale, False, levels, n_sparse)
    half = high * 0.5 - low * 0.5
    center = np.fmin(np.fmax(mean, low), high)  # so that a constant column becomes exactly zero
    # A power of two scales without rounding, and keeps squares of 1e200 or 1e-200 in range.
    scale = _power_of_two(half)
    curved = len(terms.counts) > 2
    if curved and powers == "about zero":
        center[:-1], scale[:-1] = 0.0, _power_of_two(np.maximum(-low, high))[:-1]
    if chebyshev := curved and powers == "chebyshev":
        center[:-1] = (low + half)[:-1]
        np.divide(1.0, half[:-1], out=scale[:-1], where=half[:-1] > 1e-300)
    return Basis(terms, center, scale, chebyshev, levels, n_sparse)


def _power_of_two(sizes: Array) -> Array:
    scales: Array = np.ldexp(1.0, np.minimum(-np.frexp(sizes)[1], 1000))
    return scales
