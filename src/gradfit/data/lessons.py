"""The tables of the two textbook lessons. Both are simulated."""

import numpy as np

from gradfit.maths.types import Array


def simulated_golf() -> dict[str, Array]:
    """197 simulated players: driving distance in yards, and the percentage of drives that hit the fairway.

    Drawn from the means, deviations and correlation of the 2008 PGA tour; no row is a real player's.
    """
    first, second = np.random.RandomState(2008).standard_normal((2, 197))
    correlation = -0.6076
    accuracy = correlation * first + np.sqrt(1 - correlation**2) * second
    return {
        "distance": np.round(287.61 + 8.554 * first, 1),
        "accuracy": np.round(63.365 + 5.461 * accuracy, 1),
    }


def true_curve(x: Array) -> Array:
    curve: Array = x**2 - 4 * x - 3
    return curve


def simulated_curve() -> dict[str, Array]:
    """Nine noisy points of `true_curve`."""
    generator = np.random.RandomState(0)
    x = np.sort(np.linspace(0, 6, 9) + generator.standard_normal(9))
    return {"x": x, "y": true_curve(x) + generator.standard_normal(9)}
