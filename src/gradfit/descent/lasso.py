"""Minimises a quadratic plus l1: accelerated proximal descent finds the zeros, and exact steps finish."""

import math

import numpy as np

from gradfit.descent.curvature import Curvature, MatrixCurvature
from gradfit.maths.penalty import least_subgradient, shrink
from gradfit.maths.rules import look_ahead
from gradfit.maths.types import Array, dot, norm

_PROXIMAL_STEPS = 12
_MOST_ROUNDS = 500


class Lasso:
    """The cost's quadratic model around theta, with the l1 penalty itself."""

    def __init__(self, curvature: Curvature, theta: Array, gradient: Array, l1: Array) -> None:
        self.curvature, self.theta, self.gradient, self.l1 = curvature, theta, gradient, l1
        self.solved = False

    def minimum(self, accuracy: float) -> Array:
        point = self.theta
        if isinstance(self.curvature, MatrixCurvature):
            # The distance to the minimum is at most the least slope over the least curvature.
            self.solved = (
                norm(least_subgradient(point, self.gradient, self.l1)) * self.curvature.flatness < accuracy / 100
            )
            if self.solved:
                return point
        for attempt in range(_MOST_ROUNDS):
            # An exact step on a small matrix is cheap, and among unrelated columns the first zeros are right.
            n_steps = 2 if len(point) < 50 and not attempt else _PROXIMAL_STEPS
            moved, whole = self._settled(self._proximal_steps(point, n_steps), accuracy)
            slope = self._slope(moved)
            # At the optimum, no coefficient at zero has a slope that outweighs its penalty.
            unheld = least_subgradient(moved, slope, self.l1)[moved == 0]
            if whole and (not np.count_nonzero(unheld) or norm(moved - point) <= accuracy):
                self.solved = True
                return moved
            point = moved
        return point

    def _slope(self, point: Array) -> Array:
        return self.gradient + self.curvature.times(point - self.theta)

    def _proximal_steps(self, point: Array, n_steps: int) -> Array:
        """FISTA (Beck and Teboulle, 2009)."""
        rate = 1 / max(self.curvature.steepest, 1e-300)
        landed, pace = point, 1.0
        for _ in range(n_steps):
            before, landed = landed, shrink(point - rate * self._slope(point), rate * self.l1)
            last_pace, pace = pace, (1 + math.sqrt(1 + 4 * pace**2)) / 2
            point = look_ahead(landed, before, (last_pace - 1) / pace)
        return landed

    def _settled(self, point: Array, accuracy: float) -> tuple[Array, bool]:
        """The minimum with the present signs or zeros, and whether it was reached."""
        for _ in range(len(point) if isinstance(self.curvature, MatrixCurvature) else 3):
            slope, signs = self._slope(point), np.sign(point) * (self.l1 > 0)
            step = self.curvature.solve(slope + self.l1 * signs, accuracy, (point != 0) | (self.l1 == 0))
            crossing = (point + step) * signs < 0
            if not np.count_nonzero(crossing):
                return point + step, True
            shares = -point[crossing] / step[crossing]
            # Stop many coefficients at zero at once if that pays, and else just the first to get there.
            for share in (1.0, float(np.sort(shares)[len(shares) // 2]), float(shares.min())):
                moved = point + share * step
                moved[np.flatnonzero(crossing)[shares <= share]] = 0.0
                change = moved - point
                if dot(change, slope + self.l1 * signs + self.curvature.times(change) / 2) < 0:
                    break
            point = moved
        return point, False
