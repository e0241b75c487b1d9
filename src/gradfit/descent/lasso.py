"""Minimises a quadratic plus l1: free the zeros whose slopes outweigh their penalties, take exact steps, and repeat."""

import numpy as np

from gradfit.descent.curvature import Curvature, MatrixCurvature
from gradfit.maths.penalty import shrink
from gradfit.maths.types import Array, dot, norm

_MOST_ROUNDS = 2000
_FIRST_FREED = 16


class Lasso:
    """The cost's quadratic model around theta, with the l1 penalty itself."""

    def __init__(self, curvature: Curvature, theta: Array, gradient: Array, l1: Array, rank: int) -> None:
        """The rows can determine at most `rank` coefficients."""
        self.curvature, self.theta, self.gradient, self.l1, self.rank = curvature, theta, gradient, l1, rank
        self.solved = False

    def minimum(self, accuracy: float) -> Array:
        point, slope, is_settled, is_stuck = self.theta, self.gradient, False, False
        for _ in range(_MOST_ROUNDS):
            # At the optimum, no coefficient at zero has a slope that outweighs its penalty.
            unheld = np.where(point, 0.0, shrink(slope, self.l1))
            self.solved = is_settled and not np.count_nonzero(unheld)
            if self.solved:
                break
            before, signs = point, np.sign(point)
            freed = unheld != 0 if is_stuck else self._strongest(np.abs(unheld), int(np.count_nonzero(point)))
            signs[freed] = -np.sign(unheld[freed])
            point, slope, is_settled = self._settled(point, slope, signs * (self.l1 > 0), accuracy)
            # Or else that slope is only rounding, and freeing them all leads nowhere.
            was_stuck, is_stuck = is_stuck, is_settled and norm(point - before) <= accuracy
            self.solved = was_stuck and is_stuck
            if self.solved:
                break
        return point

    def _strongest(self, pulls: Array, n_free: int) -> Array:
        """Few enough that the coefficients in play stay determined, and exact steps on them stay cheap."""
        cheap = max(n_free, _FIRST_FREED, self.rank // 20)
        most = max(min(cheap, (self.rank - n_free) // 2), 1)
        if np.count_nonzero(pulls) <= most:
            return pulls > 0
        # Twin columns are freed together, so that they share their part equally.
        strongest: Array = pulls >= np.partition(pulls, -most)[-most] * (1 - 1e-9)
        return strongest

    def _settled(self, point: Array, slope: Array, signs: Array, accuracy: float) -> tuple[Array, Array, bool]:
        """The minimum with these signs or zeros, the slope there, and whether it was reached."""
        curvature, is_free = self.curvature, self.l1 == 0
        for _ in range(len(point) if isinstance(curvature, MatrixCurvature) else 30):
            pull = slope + self.l1 * signs
            step = curvature.solve(pull, accuracy, (signs != 0) | is_free)
            crossing = ((point + step) * signs < 0).nonzero()[0]
            if not len(crossing):
                point = point + step
                return point, self.gradient + curvature.times(point - self.theta), True
            shares = -point[crossing] / step[crossing]
            # Stop many coefficients at zero at once if that pays, and else just the first to get there.
            for share in dict.fromkeys([1.0, *np.sort(shares)[[len(shares) // 2, 0]].tolist()]):
                stopped = crossing[shares <= share]
                moved = point + share * step
                moved[stopped] = 0.0
                change = moved - point
                bent = curvature.times(change)
                if dot(change, pull + bent / 2) < 0:
                    break
            point, slope = moved, slope + bent
            signs[stopped] = 0.0
        return point, slope, False
