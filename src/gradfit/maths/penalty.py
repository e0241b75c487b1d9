"""The l1 and l2 penalties, with one strength for each coefficient."""

from dataclasses import dataclass

import numpy as np

from gradfit.maths.types import Array, dot


@dataclass(frozen=True, eq=False)
class Penalty:
    """sum(l1 * |theta|) + sum(l2 * theta^2) / 2, with strength 0 on an intercept."""

    l1: Array
    l2: Array

    def kinks(self, theta: Array) -> float:
        """The l1 part, which has no gradient at 0 and is left to `shrink`."""
        return dot(self.l1, np.abs(theta))

    def value(self, theta: Array) -> float:
        return self.kinks(theta) + 0.5 * dot(theta, self.l2 * theta)


def shrink(theta: Array, threshold: Array) -> Array:
    """The proximal step of l1: move towards 0 by the threshold, and stop exactly there."""
    shrunk: Array = theta - np.minimum(np.maximum(theta, -threshold), threshold)
    return shrunk


def least_subgradient(theta: Array, gradient: Array, l1: Array) -> Array:
    """The shortest slope of the smooth cost plus l1: zero at the optimum, and only there."""
    return np.where(theta == 0, shrink(gradient, l1), gradient + l1 * np.sign(theta))


def in_play(theta: Array, l1: Array | None) -> Array:
    """Which coefficients no l1 penalty holds at zero."""
    return np.ones(len(theta), bool) if l1 is None else (theta != 0) | (l1 == 0)
