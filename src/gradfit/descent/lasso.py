"""Minimises a quadratic plus l1: free the zeros whose slopes outweigh their penalties, take exact steps, and repeat."""

import numpy as np

from gradfit.descent.conjugate import Curvature
from gradfit.descent.curvature import NEGLIGIBLE_SLOPE, MatrixCurvature
from gradfit.descent.problem import Problem
from gradfit.maths.penalty import least_subgradient, shrink
from gradfit.maths.types import Array, dot, norm

_MOST_ROUNDS = 2000
_FIRST_FREED = 16
_MOST_AT_ONCE = 1000  # twins, or zeros that may be stuck: their matrix is taken apart
# Twin columns, alike but for rounding, are freed and stopped together.
_ALIKE = 1 + 1e-7
# From this many coefficients, an exact step costs as much as several proximal ones.
_LEAST_TO_SKETCH = 20


class Lasso:
    """The cost's quadratic model around theta, with the l1 penalty itself."""

    def __init__(self, problem: Problem, curvature: Curvature, theta: Array, gradient: Array, l1: Array) -> None:
        self.curvature, self.theta, self.gradient, self.l1 = curvature, theta, gradient, l1
        self.rank, self.n_rows, self.solved = problem.most_rank, problem.sums.n_rows, False
        # With several classes, each term's coefficients can all move together, and that flatness misleads shortcuts.
        self.is_plain = problem.n_free == 1 and isinstance(curvature, MatrixCurvature)

    def minimum(self, accuracy: float) -> Array:
        point, slope, is_settled, is_stuck = self.theta, self.gradient, False, False
        if self.is_plain and len(point) > _LEAST_TO_SKETCH and not point[1:].any():
            point, slope = self._sketch()
        for _ in range(_MOST_ROUNDS):
            # At the optimum, no coefficient at zero has a slope that outweighs its penalty.
            unheld = np.where(point, 0.0, shrink(slope, self.l1))
            self.solved = is_settled and not np.count_nonzero(unheld)
            if self.solved:
                break
            before, signs = point, np.sign(point)
            freed = _largest(np.abs(unheld), _MOST_AT_ONCE if is_stuck else self._room(int(np.count_nonzero(point))))
            signs[freed] = -np.sign(unheld[freed])
            point, slope, is_settled = self._settled(point, slope, signs * (self.l1 > 0), accuracy)
            # Or else that slope is only rounding, and freeing them all leads nowhere.
            was_stuck, is_stuck = is_stuck, is_settled and norm(point - before) <= accuracy
            self.solved = was_stuck and is_stuck
            if self.solved:
                break
        return self._shared_out(point, slope)

    def _shared_out(self, point: Array, slope: Array) -> Array:
        """Where the optimum is not unique, as with twin columns, the shortest one if that changes no sign."""
        if not (self.solved and self.is_plain and isinstance(self.curvature, MatrixCurvature)):
            return point
        tied = (np.abs(slope) + NEGLIGIBLE_SLOPE >= self.l1) | (point != 0)
        if np.count_nonzero(tied) > _MOST_AT_ONCE or (flat := self.curvature.part(tied).flat_directions) is None:
            return point
        shortest = point.copy()
        shortest[tied] -= flat.dot(point[tied].dot(flat))
        signs = np.where(point, np.sign(point), -np.sign(slope))
        return point if (shortest * signs * self.l1 < 0).any() else shortest

    def _sketch(self) -> tuple[Array, Array]:
        """A guess at the signs: proximal steps, each at a rate that the last one suggests (Barzilai and Borwein)."""
        curvature, l1, point, slope = self.curvature, self.l1, self.theta, self.gradient
        pull = least_subgradient(point, slope, l1)
        if not (bend := dot(pull, curvature.times(pull))) > 0:
            return point, slope
        rate, signs, calm_steps, at_origin = dot(pull, pull) / bend, np.sign(point), 0, slope - curvature.times(point)
        for number in range(8 + min(len(point), self.n_rows) // 5):
            moved = shrink(point - rate * slope, rate * l1)
            change, point = moved - point, moved
            last_slope, last_signs, slope, signs = slope, signs, at_origin + curvature.times(point), np.sign(point)
            calm_steps = 0 if np.count_nonzero(signs != last_signs) else calm_steps + 1
            if calm_steps == 3 or not (bend := dot(change, bent := slope - last_slope)) > 0:
                break
            rate = dot(change, change) / bend if number % 2 else bend / dot(bent, bent)
        if not dot(l1, np.abs(point)) + dot(point - self.theta, self.gradient + slope) / 2 < 0:  # it overshot
            return self.theta, self.gradient
        point = point * _largest(np.abs(point), int(0.9 * self.n_rows) + 1)  # exact steps need them to be determined
        return point, at_origin + curvature.times(point)

    def _room(self, n_free: int) -> int:
        """How many to free: few enough that those in play stay determined, and exact steps on them stay cheap."""
        cheap = max(n_free, _FIRST_FREED, self.rank // 20)
        return max(min(cheap, (self.rank - n_free) // 2), 1)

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
                stopped = crossing[shares <= share * _ALIKE]
                moved = point + share * step
                moved[stopped] = 0.0
                change = moved - point
                bent = curvature.times(change)
                if dot(change, pull + bent / 2) < 0:
                    break
            point, slope = moved, slope + bent
            signs[stopped] = 0.0
        return point, slope, False


def _largest(sizes: Array, count: int) -> Array:
    """Which are among so many largest, and not 0."""
    least = np.partition(sizes, -count)[-count] / _ALIKE if np.count_nonzero(sizes) > count else 0.0
    chosen: Array = sizes > least
    if np.count_nonzero(chosen) > count + _MOST_AT_ONCE:
        chosen &= chosen.cumsum() <= count + _MOST_AT_ONCE
    return chosen
