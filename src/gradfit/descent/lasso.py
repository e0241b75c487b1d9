"""Minimises a quadratic plus l1: free the zeros whose slopes outweigh their penalties, take exact steps, and repeat."""

from collections.abc import Callable

import numpy as np

from gradfit.descent.conjugate import Curvature, ProductCurvature
from gradfit.descent.curvature import NEGLIGIBLE_SLOPE, MatrixCurvature
from gradfit.descent.problem import Problem
from gradfit.maths.penalty import least_subgradient, shrink
from gradfit.maths.types import Array, dot, norm

_MOST_ROUNDS = 2000
_FIRST_FREED = 16
_MOST_AT_ONCE = 1000  # twins, or zeros that may be stuck: their matrix is taken apart
# Twin columns, alike but for rounding, are freed and stopped together.
_ALIKE = 1 + 1e-7
# From this many zeros to free, an exact step costs as much as several proximal ones.
_LEAST_TO_SKETCH = 20


class Lasso:
    """The cost's quadratic model around theta, with the l1 penalty itself."""

    def __init__(self, problem: Problem, curvature: Curvature, theta: Array, gradient: Array, l1: Array) -> None:
        self.curvature, self.theta, self.gradient, self.l1 = curvature, theta, gradient, l1
        self.rank, self.n_rows, self.solved = problem.most_rank, problem.sums.n_rows, False
        # With several classes, each term's coefficients can all move together, and that flatness misleads shortcuts.
        self.is_plain = problem.n_free == 1

    def minimum(self, accuracy: float) -> Array:
        point, slope, is_settled, is_stuck = self.theta, self.gradient, False, False
        if self.is_plain and np.count_nonzero((np.abs(slope) > self.l1) & (point == 0)) > _LEAST_TO_SKETCH:
            point, slope = self._sketch()
        for _ in range(_MOST_ROUNDS):
            # At the optimum, no coefficient at zero has a slope that outweighs its penalty.
            unheld = np.where(point, 0.0, shrink(slope, self.l1))
            self.solved = is_settled and not np.count_nonzero(unheld)
            if self.solved:
                break
            before, signs = point, np.sign(point)
            freed = largest(np.abs(unheld), _MOST_AT_ONCE if is_stuck else self._room(int(np.count_nonzero(point))))
            signs[freed] = -np.sign(unheld[freed])
            point, slope, is_settled = self._settled(point, slope, signs * (self.l1 > 0), accuracy)
            # Or else that slope is only rounding, and freeing them all leads nowhere.
            was_stuck, is_stuck = is_stuck, is_settled and norm(point - before) <= accuracy
            self.solved = was_stuck and is_stuck
            if self.solved or (isinstance(self.curvature, ProductCurvature) and self.curvature.is_spent):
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
        times, theta, l1 = self.curvature.times, self.theta, self.l1
        at_origin, most_steps = self.gradient - times(theta), 9 + min(len(theta), self.n_rows) // 5
        if isinstance(self.curvature, ProductCurvature):  # conjugate gradients make better use of a pass
            most_steps = min(most_steps, 25)
        point, slope, _ = sketch(lambda point: at_origin + times(point), theta, self.gradient, l1, most_steps)
        if not dot(l1, np.abs(point) - np.abs(theta)) + dot(point - theta, self.gradient + slope) / 2 < 0:
            return theta, self.gradient  # it overshot
        if norm(least_subgradient(point, slope, l1)) > 0.3 * norm(l1 * (point != 0)):
            return theta, self.gradient  # too far from balance for its signs to tell much
        if np.count_nonzero(point) > (room := max(int(0.9 * self.n_rows) + 1, int(np.count_nonzero(theta)))):
            # Exact steps need them to be determined.
            point = point * largest(np.abs(point), room)
            slope = at_origin + times(point)
        return point, slope

    def _room(self, n_free: int) -> int:
        """How many to free: few enough that those in play stay determined, and exact steps on them stay cheap."""
        cheap = max(n_free, _FIRST_FREED, self.rank // 20)
        return max(min(cheap, (self.rank - n_free) // 2), 1)

    def _settled(self, point: Array, slope: Array, signs: Array, accuracy: float) -> tuple[Array, Array, bool]:
        """The minimum with these signs or zeros, the slope there, and whether it was reached."""
        curvature, is_free, may_cross = self.curvature, self.l1 == 0, True
        for _ in range(len(point) if isinstance(curvature, MatrixCurvature) else 30):
            pull = slope + self.l1 * signs
            active = (signs != 0) | is_free
            if is_rough := isinstance(curvature, ProductCurvature) and may_cross:
                step = curvature.solve(pull, accuracy, active, share=0.03, most=30)
            else:
                step = curvature.solve(pull, accuracy, active)
            crossing = ((point + step) * signs < 0).nonzero()[0]
            if not (may_cross := len(crossing) > 0):
                point = point + step
                slope = self.gradient + curvature.times(point - self.theta)
                # A rough step is worth finishing only if no zero is about to be freed.
                if not is_rough or np.count_nonzero(shrink(slope, self.l1)[~active]):
                    return point, slope, not is_rough
                continue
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


def sketch(
    slope_at: Callable[[Array], Array], point: Array, slope: Array, l1: Array, most_steps: int
) -> tuple[Array, Array, float]:
    """A guess at the signs: proximal steps, each at a rate that the last one suggests (Barzilai and Borwein).

    Gives where they land, the slope there, and the steepest curvature that they met.
    """
    rate, steepest, signs, calm_steps = 1e-3, 0.0, np.sign(point), 0  # the first step only measures the curvature
    for number in range(most_steps):
        moved = shrink(point - rate * slope, rate * l1)
        change, point = moved - point, moved
        last_slope, last_signs, slope, signs = slope, signs, slope_at(point), np.sign(point)
        calm_steps = 0 if np.count_nonzero(signs != last_signs) else calm_steps + 1
        if calm_steps == 3 or not (bend := dot(change, bent := slope - last_slope)) > 0:
            break
        rate = bend / dot(bent, bent) if number % 2 else dot(change, change) / bend
        steepest = max(steepest, 1 / rate)
    return point, slope, steepest


def largest(sizes: Array, count: int) -> Array:
    """Which are among so many largest, and not 0."""
    least = np.partition(sizes, -count)[-count] / _ALIKE if np.count_nonzero(sizes) > count else 0.0
    chosen: Array = sizes > least
    if np.count_nonzero(chosen) > count + _MOST_AT_ONCE:
        chosen &= chosen.cumsum() <= count + _MOST_AT_ONCE
    return chosen
