"""Following a split of the classes: how to get along it quickly, and when the descent may end there."""

import math

from gradfit.descent.curvature import MatrixCurvature
from gradfit.descent.newton import Newton
from gradfit.descent.objectives import RowCost
from gradfit.descent.separation import FLAT, find_split
from gradfit.maths.types import Array, dot, norm

# The other rows count as settled under this slope, or after so many more steps.
_SETTLED, _MOST_SETTLING = 1e-9, 40
_ROUNDING = 1e-15  # of slope and curvature alike
# Two steps that differ by less than this share, and meet less than this curvature, are following a split.
_STEADY, _ALL_BUT_LEVEL = 0.1, 1e-3


class Drift:
    def __init__(self, newton: Newton, may_leap: bool) -> None:
        assert isinstance(newton.objective, RowCost)
        self._newton, self._objective, self._may_leap = newton, newton.objective, may_leap
        self.split: Array | None = None
        self._last_step: Array | None = None
        self._n_settling = 0

    def has_ended(self, theta: Array, gradient: Array) -> bool:
        """A poor start can show a split long before the other rows have their probabilities."""
        objective = self._objective
        if self.split is None:
            self.split = find_split(objective, theta, None)
        if self.split is None:
            self.split = find_split(objective, theta, self._newton.full_step(theta, gradient))
        if self.split is None:  # where only rounding is left to follow, there are other ways to look for it
            curvature = objective.curvature()
            return isinstance(curvature, MatrixCurvature) and max(1 / curvature.flatness, norm(gradient)) < _ROUNDING
        self._n_settling += 1
        return not objective.wrong or norm(gradient) < _SETTLED or self._n_settling > _MOST_SETTLING

    def leap(self, theta: Array, cost: float, gradient: Array) -> Array | None:
        """Along a split, every Newton step is the same. Once they are, all that are left can be taken at once."""
        objective, curvature = self._objective, self._objective.curvature()
        if not self._may_leap or not isinstance(curvature, MatrixCurvature):
            return None
        last, step = self._last_step, self._newton.full_step(theta, gradient)
        self._last_step = step
        if last is None or not norm(step - last) < _STEADY * norm(step):
            return None
        bend = dot(step, curvature.times(step)) / dot(step, step)
        if not 10 * FLAT < bend < _ALL_BUT_LEVEL:
            return None
        # Each such step divides the curvature by e.
        flat = curvature.eigen[1][:, curvature.eigen[0] < 30 * bend]
        landed: Array = theta + step + flat @ (step @ flat) * math.log(10 * bend / FLAT)
        self._last_step, objective.with_hessian = None, True
        new_cost, slope = objective(landed)
        # Past an optimum that is only far away, the next step is a very long one back.
        self._may_leap = new_cost < cost and norm(self._newton.full_step(landed, slope)) < 5 * norm(step)
        return landed if self._may_leap else theta.copy()
