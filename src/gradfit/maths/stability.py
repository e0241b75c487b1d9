"""What gd, momentum and nesterov do in a quadratic valley, from its least and greatest curvature."""

import math
from dataclasses import dataclass

import numpy as np

from gradfit.maths.types import Real

_MOST_MOMENTUM = 0.999


@dataclass(frozen=True)
class Valley:
    flattest: float
    steepest: float

    @property
    def condition(self) -> float:
        return self.steepest / self.flattest

    def momentum(self, optimizer: str, rate: Real, given: float | None = None) -> Real:
        """The given momentum, or else that which just damps the flattest direction's swing."""
        if given is not None or optimizer == "gd":
            return given or 0.0
        root = np.minimum(np.sqrt(rate * self.flattest), 1.0)
        best = (1 - root) ** 2 if optimizer == "momentum" else (1 - root) / (1 + root)
        return np.minimum(best, _MOST_MOMENTUM)

    def contraction(self, optimizer: str, rate: Real, given: float | None = None) -> Real:
        """The share of the error that each step leaves in the long run; above 1, it diverges."""
        beta = self.momentum(optimizer, rate, given)
        ends = (self.flattest, self.steepest)
        return np.maximum(*(_contraction(optimizer, rate * curvature, beta) for curvature in ends))

    def stable_limit(self, optimizer: str, given: float | None = None) -> float:
        """The largest rate that does not diverge."""
        stable, unstable = 1 / self.steepest, 4 / self.steepest
        for _ in range(50):
            rate = (stable + unstable) / 2
            beta = float(self.momentum(optimizer, rate, given))
            bound = 2 * (1 + beta) / (1 + 2 * beta if optimizer == "nesterov" else 1)
            stable, unstable = (rate, unstable) if rate * self.steepest <= bound else (stable, rate)
        return stable

    def best_rate(self, optimizer: str, given: float | None = None) -> float:
        """The fastest rate that keeps 5% clear of the stable limit."""
        if optimizer == "gd":
            return min(2 / (self.flattest + self.steepest), 1.9 / self.steepest)
        rates = np.linspace(0.95, 0.05, 181) * self.stable_limit(optimizer, given)
        return float(rates[np.argmin(self.contraction(optimizer, rates, given).round(12))])

    def steps_to_shrink(self, by: float, optimizer: str, rate: float, given: float | None = None) -> float:
        """How many steps make the error `by` times smaller."""
        left = float(self.contraction(optimizer, rate, given))
        if left < 1 - 1e-9:
            return math.log(by) / -math.log(max(left, 1e-16))
        if rate * self.steepest > 1:
            return math.inf
        # The contraction rounds to 1, but its first-order size is known.
        return math.log(by) * (1 - float(self.momentum(optimizer, rate, given))) / rate / self.flattest


def _contraction(optimizer: str, step: Real, beta: Real) -> Real:
    """The larger root of z^2 - trace z + determinant, which the error along one direction obeys."""
    if optimizer == "nesterov":
        trace, determinant = (1 + beta) * (1 - step), beta * (1 - step)
    else:
        trace, determinant = 1 + beta - step, beta
    root = np.sqrt(trace * trace - 4 * determinant + 0j)
    return np.maximum(abs(trace + root), abs(trace - root)) / 2
