"""The curvature of a cost: a matrix where one fits, and otherwise only its products with vectors."""

import math
from collections.abc import Callable
from functools import cached_property

import numpy as np

from gradfit.descent.whitening import inverse_root
from gradfit.maths.types import Array, dot, norm

# Under penalties some directions are truly flat, and a slope this small along one is rounding.
NEGLIGIBLE_SLOPE = 1e-13
_MOST_PRODUCTS = 3000
_MOST_KEPT = 1 << 24  # numbers in the columns that are kept of a wide curvature


class MatrixCurvature:
    def __init__(self, matrix: Array, negligible: float = 0.0) -> None:
        """Along a flat direction, a slope under `negligible` is taken for rounding and not followed."""
        self.matrix, self.negligible = matrix, negligible
        self._part: tuple[Array, MatrixCurvature] | None = None

    @cached_property
    def _factors(self) -> tuple[Array, Array, float]:
        return inverse_root(self.matrix)

    @property
    def root(self) -> Array:
        return self._factors[0]

    @property
    def inverse_root(self) -> Array:
        return self._factors[1]

    @property
    def flatness(self) -> float:
        """At least the inverse of the least curvature."""
        return self._factors[2]

    @property
    def real_flatness(self) -> float:
        """Leaving out directions that are flat altogether, along which only the penalty decides."""
        if self.flatness < 1e13:
            return self.flatness
        values = self.eigen[0]
        return float(1 / values[values > 1e-13 * values[-1]].min(initial=math.inf))

    @cached_property
    def eigen(self) -> tuple[Array, Array]:
        return np.linalg.eigh(self.matrix)

    @cached_property
    def steepest(self) -> float:
        return min(float(np.abs(self.matrix).sum(axis=0).max()), norm(self.matrix.ravel()))

    def times(self, vector: Array) -> Array:
        if len(vector) > 200 and 4 * len(used := vector.nonzero()[0]) < len(vector):
            return vector[used].dot(self.matrix[used])  # type: ignore[no-any-return]
        return self.matrix.dot(vector)  # type: ignore[no-any-return]

    def part(self, active: Array) -> "MatrixCurvature":
        """Among the active coefficients alone."""
        if self._part is None or np.count_nonzero(active != self._part[0]):
            moving = active.nonzero()[0]
            self._part = active, MatrixCurvature(self.matrix.take(moving, 0).take(moving, 1), self.negligible)
        return self._part[1]

    def solve(self, slope: Array, accuracy: float = 0.0, active: Array | None = None) -> Array:
        """The step that cancels this slope, moving only the active coefficients."""
        if active is not None:
            return _step_among(self.part(active), slope, active)
        if self.flatness < 1e11 or self.flatness * max(self.steepest, 1e-9) < 1e11:
            return -self.inverse_root.dot(slope.dot(self.inverse_root))  # type: ignore[no-any-return]
        curvatures, directions = self.eigen
        along, floor = slope @ directions, max(1e-15 * curvatures[-1], 1e-20)
        along[(curvatures < 100 * floor) & (abs(along) < self.negligible)] = 0.0
        return -directions @ (along / np.maximum(curvatures, floor))  # type: ignore[no-any-return]


def _step_among(part: MatrixCurvature, slope: Array, active: Array) -> Array:
    step = np.zeros(len(slope))
    if len(part.matrix):
        step[active] = part.solve(slope[active])
    return step


class ProductCurvature:
    """Solves by conjugate gradients, whose own coefficients give Lanczos estimates of the curvature."""

    def __init__(
        self, times: Callable[[Array], Array], size: int, rank: int, bound: float, flattest: float = 0.0
    ) -> None:
        """It has at most this `rank`. The penalty guarantees the curvature `bound`; `flattest` is the last estimate."""
        self.times, self.size, self.rank, self.bound = times, size, rank, bound
        self._columns: dict[int, Array] = {}
        self.flattest = max(flattest, bound)
        self._steepest = 0.0

    @property
    def steepest(self) -> float:
        if not self._steepest:
            probe = self.times(np.random.default_rng(0).standard_normal(self.size))
            self.solve(probe, 0.0, most=30)
        return 1.05 * self._steepest

    def solve(
        self, slope: Array, accuracy: float = 0.0, active: Array | None = None, enough: float = 0.0,
        most: int = _MOST_PRODUCTS,
    ) -> Array:  # fmt: skip
        """Until the step is within `accuracy`, or the slope that is left is under `enough`."""
        if active is not None and self.rank / 10 < np.count_nonzero(active) < _MOST_KEPT / self.size:
            return _step_among(self._part(active.nonzero()[0]), slope, active)
        residual = -slope if active is None else -slope * active
        step, direction, square = np.zeros(len(slope)), residual.copy(), dot(residual, residual)
        enough = max(enough, 1e-15 * math.sqrt(square))
        lengths: list[float] = []
        ratios: list[float] = []
        flattest = math.inf
        while len(lengths) < most and math.sqrt(square) > enough:
            bent = self.times(direction) if active is None else self.times(direction) * active
            if not (bend := dot(direction, bent)) > 0:
                break
            lengths.append(square / bend)
            residual -= np.multiply(bent, lengths[-1], out=bent)
            step += np.multiply(direction, lengths[-1], out=bent)
            ratios.append(dot(residual, residual) / square)
            square *= ratios[-1]
            direction *= ratios[-1]
            direction += residual
            if math.sqrt(square) <= accuracy * flattest:
                flattest = self._estimate(lengths, ratios)
                if math.sqrt(square) <= accuracy * flattest:
                    return step
        if lengths:
            self._estimate(lengths, ratios)
        return step

    def _part(self, moving: Array) -> MatrixCurvature:
        """One product for each coefficient: as they near the rank, conjugate gradients would take more."""
        indices, columns = moving.tolist(), self._columns
        if len(columns) * self.size > _MOST_KEPT:
            columns = self._columns = {index: columns[index] for index in indices if index in columns}
        for index in indices:
            if index not in columns:
                columns[index] = self.times(np.eye(1, self.size, index)[0])
        part = MatrixCurvature(np.array([columns[index][moving] for index in indices]), NEGLIGIBLE_SLOPE)
        self.flattest = max(self.bound, 1 / part.real_flatness, 1e-300)
        return part

    def _estimate(self, lengths: list[float], ratios: list[float]) -> float:
        from scipy.linalg import eigvalsh_tridiagonal

        diagonal, shares = 1 / np.array(lengths), np.array(ratios[:-1])
        beside = np.sqrt(shares) * diagonal[:-1]
        diagonal[1:] += shares * diagonal[:-1]
        values = eigvalsh_tridiagonal(diagonal, beside) if len(beside) else diagonal
        self._steepest = max(self._steepest, values[-1])
        # Lanczos comes down on the least curvature from above, hence the margin.
        self.flattest = max(self.bound, values[0] / 2, 1e-300)
        return self.flattest


Curvature = MatrixCurvature | ProductCurvature
