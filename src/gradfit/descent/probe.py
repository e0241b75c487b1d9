"""The end of an unpenalised logistic fit with no matrix, where a split's slope can be too slight for steps to meet."""

from collections.abc import Callable

from gradfit.descent.conjugate import ProductCurvature
from gradfit.descent.dependence import probe_for
from gradfit.descent.loop import Stepper
from gradfit.descent.newton import Newton, backtrack
from gradfit.descent.objectives import RowCost
from gradfit.descent.separation import is_split
from gradfit.maths.types import Array, dot, norm

_SLOPE_ROUNDING, _SHARE_LEFT = 1e-16, 1e-4
_FIRM = 1e-7  # the least curvature that no split has by the time that its slope is under `tol`
_MOST_EXACT_STEPS = 20


class Probe:
    """Where the descent would end, a random vector finds the least curvature, which then stays in the error bound."""

    def __init__(self, newton: Newton, step: Stepper, error: Callable[[Array, Array], float]) -> None:
        assert isinstance(newton.objective, RowCost)
        self._objective, self._tol, self._step, self._error = newton.objective, newton.tol, step, error
        self._is_done, self._n_exact = False, 0
        self._exact_step: Array | None = None
        self.unseen: Array | None = None  # what of that vector lies where there is no curvature at all

    @property
    def _curvature(self) -> ProductCurvature:
        curvature = self._objective.curvature()
        assert isinstance(curvature, ProductCurvature)
        return curvature

    @property
    def _sees_all(self) -> bool:
        return self.unseen is not None and not self.unseen.any()

    def error(self, theta: Array, gradient: Array) -> float:
        if not self._is_done:
            if (error := self._error(theta, gradient)) >= self._tol:
                return error
            self.unseen, self._is_done = self._curvature.flat_part(probe_for(self._objective.problem).ravel()), True
        size, slope = max(norm(theta), 1.0), norm(gradient)
        if (bound := slope * self._curvature.real_flatness / size) < self._tol:
            return bound
        # Where some direction has no curvature, the slope's rounding along it must be left alone.
        share = _SHARE_LEFT if self._sees_all else min(max(_SHARE_LEFT, _SLOPE_ROUNDING / slope), 1.0)
        self._exact_step = self._curvature.solve(gradient, share=share)
        return (norm(self._exact_step) + share * slope * self._curvature.real_flatness) / size

    def step(self, number: int, theta: Array, cost: float, gradient: Array) -> Array | None:
        """Rough steps would miss that direction again."""
        if (step := self._exact_step) is None:
            return self._step(number, theta, cost, gradient)
        self._n_exact += 1
        if self._n_exact > _MOST_EXACT_STEPS or (norm(gradient) < 10 * _SLOPE_ROUNDING and self._n_exact > 2):
            return None
        return backtrack(self._objective, theta, cost, step, dot(gradient, step))

    def split_at(self, theta: Array) -> Array | None:
        """Coefficients in the basis that split the classes, if theta has gone far along such a direction."""
        objective, curvature = self._objective, self._curvature
        is_firm = self._sees_all and curvature.real_flatness < 1 / _FIRM
        if is_firm or not self._is_done or (flat := curvature.flat_part(theta)) is None:
            return None
        direction = objective.coordinates.push(flat.reshape(objective.n_free, -1))
        return direction if flat.any() and is_split(objective, direction) else None
