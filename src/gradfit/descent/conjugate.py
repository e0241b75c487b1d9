"""A curvature too large to keep, known only by its products with vectors."""

import math
from collections.abc import Callable

import numpy as np

from gradfit.descent.curvature import NEGLIGIBLE_SLOPE, MatrixCurvature, Part, step_among
from gradfit.maths.types import Array, dot, norm

_MOST_PRODUCTS = 3000
_MOST_KEPT = 1 << 24  # numbers in the columns that are kept
_LEAST_FLAT_PART = 1e-4


class ProductCurvature:
    """Solves by conjugate gradients, whose own coefficients give Lanczos estimates of the curvature."""

    def __init__(self, times: Callable[[Array], Array], size: int, rank: int, budget: float = math.inf) -> None:
        """It has at most this `rank`. After `budget` products, a matrix would have been the better choice."""
        self._times, self.size, self.rank, self.budget = times, size, rank, budget
        self.n_products = 0
        # Steps are solved for in units of these widths, in which the least curvature is `flattest`.
        self.widths: Array | float = 1.0
        self.flattest = self.floor = self._steepest = 0.0
        # A slope counts for less where the penalty is firmer than its least: by the root of their ratio.
        self._discounts: Array | float = 1.0
        self.ceiling = math.inf
        self.real_flatness = 0.0  # the inverse of the least curvature that the steps have met
        self.left = math.inf  # a bound on the error of the last step
        # Later directions are kept at right angles to the first so many, or steep ones would have to be found again.
        self.n_remembered = 0
        self._columns: dict[int, Array] = {}
        self._part: Part | None = None

    def take_units(self, widths: Array | float, least: float, discounts: Array | None) -> None:
        """In these, a penalty gives the curvature `least`. With `discounts`, no direction has less."""
        self.widths, self.ceiling = widths, least  # Lanczos can miss a direction that only the penalty bends
        if discounts is not None:
            self.flattest, self.floor, self._discounts = least, least, discounts

    def times(self, vector: Array) -> Array:
        self.n_products += 1
        return self._times(vector)

    @property
    def is_spent(self) -> bool:
        return self.n_products >= self.budget

    @property
    def steepest(self) -> float:
        if not self._steepest:
            self.widths, self.ceiling = 1.0, math.inf  # a rate wants estimates in its own units, not bounds
            self.solve(self.times(np.random.default_rng(0).standard_normal(self.size)), 0.0, most=30)
        return 1.05 * self._steepest

    def part_in_play(self, theta: Array, l1: Array | None) -> ProductCurvature:
        """Its estimates already come from the coefficients in play."""
        return self

    def distance(self, slope: Array) -> float:
        """A bound on the length of the step that would cancel this slope."""
        return _ratio(norm(slope * self.widths * self._discounts), self.flattest)

    def solve(
        self, slope: Array, accuracy: float = 0.0, active: Array | None = None, share: float = 1e-15,
        most: int = _MOST_PRODUCTS,
    ) -> Array:  # fmt: skip
        """Until the step is within `accuracy`, or this `share` of the slope is left."""
        if active is not None and self._prefers_columns(int(np.count_nonzero(active))):
            self.left = 0.0
            return step_among(self._among(active), slope, active)
        widths = self.widths if active is None else self.widths * active
        residual = -slope * widths
        step, direction, square = np.zeros(len(slope)), residual.copy(), dot(residual, residual)
        enough, firsts = share * math.sqrt(square), np.empty((self.n_remembered, len(slope)))
        lengths: list[float] = []
        ratios: list[float] = []
        flattest, is_accurate, least_discount = self.ceiling, False, np.min(self._discounts)
        while len(lengths) < most and math.sqrt(square) > enough and not self.is_spent:
            bent = self.times(direction) if isinstance(widths, float) else self.times(direction * widths) * widths
            if not (bend := dot(direction, bent)) > 0:
                break
            if len(lengths) < len(firsts):
                firsts[len(lengths)] = residual / math.sqrt(square)
            lengths.append(square / bend)
            residual -= np.multiply(bent, lengths[-1], out=bent)
            step += np.multiply(direction, lengths[-1], out=bent)
            if len(firsts) > 5:
                known = firsts[: len(lengths)]
                residual -= np.einsum("i,ij", np.einsum("ij,j", known, residual), known)
            ratios.append(dot(residual, residual) / square)
            square *= ratios[-1]
            direction *= ratios[-1]
            direction += residual
            is_near = math.sqrt(square) * least_discount <= accuracy * flattest
            if is_near and (left := norm(residual * self._discounts)) <= accuracy * flattest:
                flattest = self._estimate(lengths, ratios)
                if is_accurate := left <= accuracy * flattest:
                    break
        if lengths and not is_accurate:
            self._estimate(lengths, ratios)
        self.left = _ratio(norm(residual * self._discounts), self.flattest)
        return step * widths

    def flat_part(self, vector: Array) -> Array | None:
        """What of the vector lies where the curvature is 0, with 0 for what rounding left. None if unsure."""
        slope = self.times(vector)
        usual = min(_ratio(norm(slope), norm(vector)), 1.0)  # logistic loss is flatter than squared loss throughout
        for accuracy in (_LEAST_FLAT_PART / 10, 0.0):  # the first round is enough to show that nothing does
            rounding = 1e-14 * max(self._steepest, 10 * usual) * norm(vector)
            vector = vector + self.solve(slope, accuracy, share=rounding / max(norm(slope), rounding, 1e-300))
            self.ceiling = self.flattest or self.ceiling  # a later slope may have no part in the flattest direction
            if norm(vector) < _LEAST_FLAT_PART:
                return 0.0 * vector
            slope = self.times(vector)
        if norm(slope) > 100 * rounding:
            return None
        return np.where(abs(vector) > max(_LEAST_FLAT_PART / 1000, 10 * min(self.left, 1e-3)), vector, 0.0)

    def _prefers_columns(self, count: int) -> bool:
        """They take a product for each coefficient: as those near the rank, conjugate gradients would take more."""
        return self.budget == math.inf and self.rank / 10 < count < min(self.n_products, _MOST_KEPT / self.size)

    def _among(self, active: Array) -> Part:
        if len(self._columns) * self.size > _MOST_KEPT:
            self._columns = {index: column for index, column in self._columns.items() if active[index]}
        part = self._part = Part(self._between, active, NEGLIGIBLE_SLOPE, self._part)
        self.real_flatness = part.real_flatness
        self.flattest = max(self.floor, min(1 / part.real_flatness, self.ceiling), 1e-300)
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
        self.real_flatness = max(self.real_flatness, 1 / max(values[0], self.floor, 1e-300))
        # Lanczos comes down on the least curvature from above, hence the margin, which is wide after few steps.
        self.flattest = max(self.floor, min(values[0] / (2 + 200 / len(lengths) ** 2), self.ceiling), 1e-300)
        return self.flattest


def _ratio(slope: float, curvature: float) -> float:
    return slope / curvature if curvature else math.inf if slope else 0.0


type Curvature = MatrixCurvature | ProductCurvature
