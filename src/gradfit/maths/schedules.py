"""How the learning rate falls: the share of it left after t steps (or epochs) out of `last`."""

from collections.abc import Callable

import numpy as np

from gradfit.maths.types import Real

type Schedule = Callable[[Real, float, int], Real]


def constant(t: Real, decay: float, last: int) -> Real:
    return 1.0


def inverse(t: Real, decay: float, last: int) -> Real:
    return 1 / (1 + decay * t)


def exponential(t: Real, decay: float, last: int) -> Real:
    return np.exp(-decay * t)


def cosine(t: Real, decay: float, last: int) -> Real:
    return 0.5 + 0.5 * np.cos(np.pi / last * t)


SCHEDULES: dict[str, Schedule] = {rule.__name__: rule for rule in (constant, inverse, exponential, cosine)}
