"""The coordinates that a descent walks in, and the way between them and a basis."""

from dataclasses import dataclass, field, replace

import numpy as np

from gradfit.maths.basis import Basis
from gradfit.maths.sums import Sums
from gradfit.maths.transfer import convert
from gradfit.maths.types import EPSILON, Array, Real, times


@dataclass(eq=False, slots=True)
class Coordinates:
    """theta multiplies (term - mean) / spread for each kept term of the basis, to give a scaled target.

    Functions act along the last axis, so they take one theta, one row a class, or a whole history.
    """

    basis: Basis
    kept: Array  # in the user's order; leaves out reference levels, and the constant if it is not fitted
    mean: Array
    spread: Array
    factor: Array  # 1 / spread, but 0 for a constant column, which so keeps the coefficient 0
    target_mean: float = 0.0
    target_spread: float = 1.0
    # If given, the walked vector is not theta itself: theta = rotation @ walked.
    rotation: Array | None = None
    # `kept`, as a slice where it is one run of terms: on wide data, picking by number costs as much as a pass.
    _picked: Array | slice = field(init=False)

    def __post_init__(self) -> None:
        kept, first = self.kept, self.kept.item(0)
        is_run = not np.count_nonzero(kept != np.arange(first, first + len(kept)))
        self._picked = slice(first, first + len(kept)) if is_run else kept

    @property
    def has_intercept(self) -> bool:
        return not self.kept.item(0)

    @property
    def size(self) -> int:
        return len(self.kept) if self.rotation is None else self.rotation.shape[1]

    @property
    def target_unit(self) -> float:
        """One scaled unit of the target, in the user's."""
        return self.target_spread / float(self.basis.scale[-1])

    def walked_target(self, target: Real) -> Array:
        walked: Array = np.subtract(target, self.basis.center[-1], dtype=np.float64) * self.basis.scale[-1]
        walked -= self.target_mean
        walked /= self.target_spread
        return walked

    def rotated(self, rotation: Array) -> Coordinates:
        return replace(self, rotation=rotation)

    def pull(self, values: Array) -> Array:
        """From the basis to here, for what coefficients multiply: rows, gradients and sums."""
        picked = values[..., self._picked]
        pulled: Array = np.multiply(values[..., :1], self.mean, out=np.empty_like(picked))  # in the same layout
        np.subtract(picked, pulled, out=pulled)
        pulled *= self.factor
        return pulled if self.rotation is None else times(pulled, self.rotation)

    def pull_rows(self, design: Array) -> Array:
        """`pull` for a design, which has one term in each row and a constant term of 1."""
        pulled: Array = design[self._picked] - self.mean[:, None]
        pulled *= self.factor[:, None]
        return pulled if self.rotation is None else self.rotation.T @ pulled

    def push(self, steps: Array) -> Array:
        """From here to the basis, for differences of coefficients: the transpose of `pull`."""
        steps = steps if self.rotation is None else times(steps, self.rotation.T)
        scaled: Array = np.multiply(steps, self.factor, order="C")
        pushed = scaled
        if not (isinstance(self._picked, slice) and len(self.kept) == self.basis.size):
            pushed = np.zeros((*steps.shape[:-1], self.basis.size))
            pushed[..., self._picked] = scaled
        pushed[..., 0] -= scaled.dot(self.mean)
        return pushed

    def to_basis(self, theta: Array) -> Array:
        coefficients = self.push(theta * self.target_spread)
        coefficients[..., 0] += self.target_mean
        return coefficients

    def from_basis(self, coefficients: Array) -> Array:
        kept = coefficients.take(self.kept, axis=-1)
        theta: Array = kept * self.spread
        if self.has_intercept:
            theta[..., 0] += kept.dot(self.mean) - self.target_mean
        return theta / self.target_spread

    def to_user(self, theta: Array) -> Array:
        return convert(self.to_basis(theta), self.basis, self.basis.powers_of()).take(self.kept, axis=-1)

    def from_user(self, theta: Array) -> Array:
        raw = np.zeros((*theta.shape[:-1], self.basis.size))
        raw[..., self.kept] = theta
        return self.from_basis(convert(raw, self.basis.powers_of(), self.basis))

    def normal_equations(self, sums: Sums) -> tuple[Array, Array]:
        """G and b of the squared cost here, (theta G theta - 2 b theta + target_square) / 2."""
        assert sums.gram is not None
        weight, picked, mean = sums.weight, self._picked, self.mean
        # Centring both sides is a change of rank two, which is one product.
        pair = np.array([mean, sums.linear[picked] - mean * (weight / 2)])
        gram: Array = np.dot(pair.T, pair[::-1])
        np.subtract(sums.gram[picked][:, picked], gram, out=gram)
        gram *= self.factor
        gram *= (self.factor / weight)[:, None]
        return gram, self.pull(sums.gram[-1] - self.target_mean * sums.linear) / (weight * self.target_spread)

    def row_equations(self, root: Array, weight: float) -> tuple[Array, Array]:
        """R and t of the same cost, |R theta - t|^2 / 2, from a design whose products are the sums."""
        rows, share = self.pull(root[:-1].T), weight**-0.5
        rows *= share
        return rows, (root[-1] - self.target_mean * root[0]) * (share / self.target_spread)

    def extents(self, sums: Sums) -> Array:
        """A bound on the size of each term here, before any rotation, from the columns' ranges; not for sparse ones."""
        basis, ends = self.basis, np.ones(self.basis.size)
        if not basis.chebyshev:
            reach = basis.reach(sums.low, sums.high) * basis.scale
            ends[: basis.n_polynomial] = basis.terms.values(reach[:-1])
        high, low, columns = ends, -ends, slice(1, basis.n_columns + 1)
        # A column's own ends do not depend on the centre, which differs with how the rows came in.
        high[columns], low[columns] = (((end - basis.center) * basis.scale)[:-1] for end in (sums.high, sums.low))
        sizes: Array = np.maximum(high[self.kept] - self.mean, self.mean - low[self.kept]) * self.factor
        return sizes

    def target_square(self, sums: Sums) -> float:
        """The mean square of the scaled target."""
        weight, mean = sums.weight, self.target_mean
        total = float(sums.squares[-1]) - mean * (2 * float(sums.linear[-1]) - mean * weight)
        return max(total, 0.0) / weight / self.target_spread / self.target_spread


def standardized(sums: Sums, kept: Array) -> Coordinates:
    """Terms and target with mean 0 and sample deviation 1; with no intercept, scaled but not centred."""
    weight, centred = sums.weight, not kept.item(0)
    squares = abs(sums.squares) / weight  # a product that is 0 in every row may have been rounded below it
    mean = sums.linear / weight if centred else np.zeros(len(squares))
    # Weights that count copies of a row count towards n.
    count = max(weight, sums.n_rows)
    variance = np.maximum(squares - mean * mean, squares * EPSILON)
    spread = np.sqrt(variance * (count / (count - 1) if count > 1 else 1.0))
    if centred:
        for term in _constant_terms(sums):
            spread[term] = 0.0
        spread[0], mean[0] = 1.0, 0.0
    kept_spread = spread[kept]
    factor = 1 / np.where(kept_spread, kept_spread, np.inf)
    return Coordinates(sums.basis, kept, mean[kept], kept_spread, factor, float(mean[-1]), float(spread[-1]) or 1.0)


def unscaled(basis: Basis, kept: Array) -> Coordinates:
    """The user's own columns, their raw powers and the raw target."""
    return Coordinates(basis.powers_of(), kept, np.zeros(len(kept)), np.ones(len(kept)), np.ones(len(kept)))


def _constant_terms(sums: Sums) -> list[int]:
    """The terms of columns that vary by no more than their own rounding, as 0.3 and 0.1 + 0.2 do."""
    # Towards 0, the ends of a column pass each other only if they have one sign and all but touch.
    flat = np.minimum(sums.high * (1 - EPSILON), sums.high) <= np.maximum(sums.low * (1 - EPSILON), sums.low)
    if not np.count_nonzero(flat[:-1]):
        return []
    # Such a column is 0 once centred, and so are its products. Left uncentred, it only scales the other factors.
    centred = flat & (abs(sums.basis.center - sums.low) <= 1e-12 * abs(sums.low))
    terms = enumerate(sums.basis.terms.monomials)
    return [at for at, term in terms if any(centred[c] for c, _ in term) or all(flat[c] for c, _ in term)]
