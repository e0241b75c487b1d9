"""The curvature of a cost as a matrix, and the steps that it gives."""

import math
from collections.abc import Callable
from functools import cached_property

import numpy as np

from gradfit.maths.factors import bordered, inverse_root, square_bound, without
from gradfit.maths.penalty import in_play
from gradfit.maths.types import Array, norm

# Under penalties some directions are truly flat, and a slope this small along one is rounding.
NEGLIGIBLE_SLOPE = 1e-13
_FLAT = 1e-13  # as a share of the steepest curvature
_LEAST_CURVATURE = 1e-18
# A factor is edited, not made anew, from this many coefficients on and under this flatness.
_LEAST_EDITED, _EDITABLE = 40, 1e9

# Gives some rows and columns of a curvature. The rows are among the columns, and both are in order.
type Between = Callable[[Array, Array], Array]


class MatrixCurvature:
    def __init__(self, matrix: Array, negligible: float = 0.0) -> None:
        """Along a flat direction, a slope under `negligible` is taken for rounding and not followed."""
        self.matrix, self.negligible = matrix, negligible
        self._part: tuple[Array, MatrixCurvature] | None = None

    @cached_property
    def _factors(self) -> tuple[Array, Array, float]:
        return inverse_root(self.matrix)

    @cached_property
    def _inverse(self) -> tuple[Array, float]:
        return self._factors[1:]

    @property
    def root(self) -> Array:
        return self._factors[0]

    @property
    def inverse_root(self) -> Array:
        return self._inverse[0]

    @property
    def flatness(self) -> float:
        """At least the inverse of the least curvature."""
        return self._inverse[1]

    @property
    def real_flatness(self) -> float:
        """Leaving out directions that are flat altogether, along which only the penalty decides."""
        if self.is_resolved:
            return self.flatness
        return float(1 / self.eigen[0][self.eigen[0] > self._flat].min(initial=math.inf))

    @property
    def _flat(self) -> float:
        """A curvature up to this counts as none."""
        return max(_FLAT * float(self.eigen[0][-1]), _LEAST_CURVATURE)

    @property
    def flat_directions(self) -> Array | None:
        """Those, one in each column, if there are any."""
        if self.is_resolved or not (is_flat := self.eigen[0] <= self._flat).any():
            return None
        flat = self.eigen[1][:, is_flat]
        return np.where(abs(flat) > 1e-9, flat, 0.0)

    @cached_property
    def is_resolved(self) -> bool:
        """Whether every direction has a curvature well clear of the matrix's rounding."""
        if self.flatness < 1e11 or self.flatness * max(self.steepest, 1e-9) < 1e11:
            return True
        if not (self.negligible and self.flatness < 1e20):
            return False
        # A firm penalty on some coefficients adds nothing to the rounding among the others.
        return bool(np.einsum("i,ij,ij", self.matrix.diagonal(), self.inverse_root, self.inverse_root) < 1e11)

    @cached_property
    def eigen(self) -> tuple[Array, Array]:
        return np.linalg.eigh(self.matrix)

    def spectrum(self) -> Array:
        """The curvatures in rising order, though perhaps not those that are 0."""
        return np.linalg.eigvalsh(self.matrix)

    @cached_property
    def steepest(self) -> float:
        return min(float(np.abs(self.matrix).sum(axis=0).max()), norm(self.matrix.ravel()))

    def evened(self, theta: Array, gradient: Array) -> tuple[Array, Array]:
        """Both in coordinates where this curvature is 1 in every direction."""
        return theta.dot(self.root), gradient.dot(self.inverse_root)

    def unevened(self, step: Array) -> Array:
        return self.inverse_root.dot(step)  # type: ignore[no-any-return]

    def times(self, vector: Array) -> Array:
        if len(vector) > 200 and 4 * len(used := vector.nonzero()[0]) < len(vector):
            return vector[used].dot(self.matrix[used])  # type: ignore[no-any-return]
        return self.matrix.dot(vector)  # type: ignore[no-any-return]

    def part(self, active: Array) -> MatrixCurvature:
        """Among the active coefficients alone."""
        if self._part is None or np.count_nonzero(active != self._part[0]):
            self._part = active, self._among(active)
        return self._part[1]

    def part_in_play(self, theta: Array, l1: Array | None) -> MatrixCurvature:
        """Among the coefficients that no l1 penalty holds at zero, since rounding moves no others."""
        return self if l1 is None else self.part(in_play(theta, l1))

    def _among(self, active: Array) -> MatrixCurvature:
        return Part(self._between(), active, self.negligible, self._part[1] if self._part else None)

    def _between(self) -> Between:
        matrix = self.matrix  # a part that held this object would keep both alive
        return lambda rows, columns: matrix.take(rows, 0).take(columns, 1)

    def solve(self, slope: Array, accuracy: float = 0.0, active: Array | None = None) -> Array:
        """The step that cancels this slope, moving only the active coefficients."""
        return self._step(slope) if active is None else step_among(self.part(active), slope, active)

    def _step(self, slope: Array) -> Array:
        if self.is_resolved:
            return -self.inverse_root.dot(slope.dot(self.inverse_root))  # type: ignore[no-any-return]
        curvatures, directions = self.eigen
        # A negative curvature shows how far rounding has moved the others too.
        along, floor = slope @ directions, max(self._flat / 100, -2 * curvatures[0])
        along[(curvatures < 100 * floor) & (abs(along) < self.negligible)] = 0.0
        return -directions @ (along / np.maximum(curvatures, floor))  # type: ignore[no-any-return]


class Part(MatrixCurvature):
    """Among the active coefficients alone. Where those are nearly the `last` part's, its factor is only edited."""

    def __init__(self, between: Between, active: Array, negligible: float, last: MatrixCurvature | None) -> None:
        self.between, self.active, self.moving, self.negligible = between, active, active.nonzero()[0], negligible
        root = self._edited(last) if isinstance(last, Part) else None
        if root is not None and (flatness := square_bound(root)) < _EDITABLE:
            self._inverse = root, flatness

    @cached_property
    def matrix(self) -> Array:  # type: ignore[override]
        return self.between(self.moving, self.moving)

    def _edited(self, last: Part) -> Array | None:
        kept, old = self.active[last.moving], last.active[self.moving]
        n_kept = np.count_nonzero(kept)
        if n_kept < _LEAST_EDITED or len(kept) + len(old) > 2.5 * n_kept or not last.flatness < _EDITABLE:
            return None
        root = last.inverse_root
        if root.shape[1] > 1.5 * n_kept:  # each edit leaves it wider, and a little less exact
            return None
        root = root if n_kept == len(kept) else without(root, kept)
        return root if n_kept == len(old) else bordered(root, old, self.between(self.moving[~old], self.moving))


class KroneckerCurvature:
    """A guess: one between classes times one between terms. Their factors are far quicker than its own would be."""

    def __init__(self, classes: MatrixCurvature, terms: MatrixCurvature) -> None:
        self.classes, self.terms = classes, terms
        self.flatness, self.steepest = classes.flatness * terms.flatness, classes.steepest * terms.steepest

    def evened(self, theta: Array, gradient: Array) -> tuple[Array, Array]:
        classes, terms = self.classes, self.terms
        return _times(theta, classes.root, terms.root), _times(gradient, classes.inverse_root, terms.inverse_root)

    def unevened(self, step: Array) -> Array:
        return _times(step, self.classes.inverse_root.T, self.terms.inverse_root.T)


def _times(vector: Array, first: Array, second: Array) -> Array:
    """By the Kronecker product of the two."""
    return first.T.dot(vector.reshape(len(first), -1)).dot(second).ravel()  # type: ignore[no-any-return]


type Guess = MatrixCurvature | KroneckerCurvature


def step_among(part: MatrixCurvature, slope: Array, active: Array) -> Array:
    step = np.zeros(len(slope))
    if np.count_nonzero(active):
        step[active] = part.solve(slope[active])
    return step


def with_ridge(matrix: Array, l2: Array | float) -> Array:
    """Adds to the diagonal, in place."""
    np.einsum("ii->i", matrix)[:] += l2
    return matrix
