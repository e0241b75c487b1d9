"""A curvature too large to keep, known only by its products with vectors."""

import math
from collections.abc import Callable

import numpy as np

from gradfit.descent.curvature import NEGLIGIBLE_SLOPE, MatrixCurvature, Part, step_among
from gradfit.maths.types import Array, dot

_MOST_PRODUCTS = 3000
_MOST_KEPT = 1 << 24  # numbers in the columns that are kept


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
        # At most so many products in a solve, and no estimate of the least curvature above this.
        self.most_products, self.ceiling = _MOST_PRODUCTS, math.inf
        self._part: Part | None = None

    @property
    def steepest(self) -> float:
        if not self._steepest:
            probe = self.times(np.random.default_rng(0).standard_normal(self.size))
            self.solve(probe, 0.0, most=30)
        return 1.05 * self._steepest

    def solve(
        self, slope: Array, accuracy: float = 0.0, active: Array | None = None, enough: float = 0.0,
        most: int | None = None,
    ) -> Array:  # fmt: skip
        """Until the step is within `accuracy`, or the slope that is left is under `enough`."""
        if active is not None and self.rank / 10 < np.count_nonzero(active) < _MOST_KEPT / self.size:
            return step_among(self._among(active), slope, active)
        residual = -slope if active is None else -slope * active
        step, direction, square = np.zeros(len(slope)), residual.copy(), dot(residual, residual)
        enough = max(enough, 1e-15 * math.sqrt(square))
        lengths: list[float] = []
        ratios: list[float] = []
        flattest = math.inf
        while len(lengths) < (most or self.most_products) and math.sqrt(square) > enough:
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

    def _among(self, active: Array) -> Part:
        """One product for each coefficient: as they near the rank, conjugate gradients would take more."""
        if len(self._columns) * self.size > _MOST_KEPT:
            self._columns = {index: column for index, column in self._columns.items() if active[index]}
        part = self._part = Part(self._between, active, NEGLIGIBLE_SLOPE, self._part)
        self.flattest = max(self.bound, 1 / part.real_flatness, 1e-300)
        return part

    def _between(self, rows: Array, columns: Array) -> Array:
        for index in rows.tolist():
            if index not in self._columns:
                self._columns[index] = self.times(np.eye(1, self.size, index)[0])
        return np.array([self._columns[index][columns] for index in rows.tolist()])

    def _estimate(self, lengths: list[float], ratios: list[float]) -> float:
        from scipy.linalg import eigvalsh_tridiagonal

        diagonal, shares = 1 / np.array(lengths), np.array(ratios[:-1])
        beside = np.sqrt(shares) * diagonal[:-1]
        diagonal[1:] += shares * diagonal[:-1]
        values = eigvalsh_tridiagonal(diagonal, beside) if len(beside) else diagonal
        self._steepest = max(self._steepest, values[-1])
        # Lanczos comes down on the least curvature from above, hence the margin.
        self.flattest = max(self.bound, min(values[0] / 2, self.ceiling), 1e-300)
        return self.flattest


Curvature = MatrixCurvature | ProductCurvature
