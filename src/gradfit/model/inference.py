"""Tail areas and quantiles for the summary. A degree count of 0 means the normal distribution."""

from typing import Any

import numpy as np

from gradfit.maths.types import Array


def two_sided_p(statistics: Array, degrees: int) -> Array:
    from scipy import special

    tails: Array = special.stdtr(degrees, -np.abs(statistics)) if degrees else special.ndtr(-np.abs(statistics))
    return 2 * tails


def critical_value(level: float, degrees: int) -> float:
    from scipy import special

    tail = (1 - level) / 2
    return -float(special.stdtrit(degrees, tail) if degrees else special.ndtri(tail))


def f_test_p(statistic: Any, model_degrees: int, residual_degrees: int) -> float:
    from scipy import special

    return float(special.fdtrc(model_degrees, residual_degrees, statistic))
