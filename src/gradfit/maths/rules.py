"""The update rules of gradient descent, as the textbooks write them.

Every rule has one signature, and returns the new theta with its new memory:

    theta, g   the coefficients, and the cost's gradient there
    m, v       the rule's memory, zero at first
    t          the number of this step, from 1
    rate       the learning rate
    beta       the momentum: how much of its memory the rule keeps

NumPy runs them on arrays, and the mini-batch kernel compiles these same functions.
"""

from collections.abc import Callable

import numpy as np

from gradfit.maths.types import Real

type Update = tuple[Real, Real, Real]
type Rule = Callable[[Real, Real, Real, Real, int, float, float], Update]

TINY = 1e-8  # keeps a division by a vanished gradient finite
ADAM_MEMORY = 0.999


def gd(theta: Real, g: Real, m: Real, v: Real, t: int, rate: float, beta: float) -> Update:
    """Step against the gradient."""
    return theta - rate * g, m, v


def momentum(theta: Real, g: Real, m: Real, v: Real, t: int, rate: float, beta: float) -> Update:
    """The heavy ball (Polyak, 1964): keep a share of the last step."""
    m = beta * m - rate * g
    return theta + m, m, v


def nesterov(theta: Real, g: Real, m: Real, v: Real, t: int, rate: float, beta: float) -> Update:
    """Accelerated descent (Nesterov, 1983): step, then look ahead. m is where the last step landed."""
    landed = theta - rate * g
    return look_ahead(landed, m if t > 1 else theta, beta), landed, v


def look_ahead(landed: Real, landed_before: Real, beta: float) -> Real:
    return landed + beta * (landed - landed_before)


def adagrad(theta: Real, g: Real, m: Real, v: Real, t: int, rate: float, beta: float) -> Update:
    """Divide by the root of all the squared gradients so far (Duchi, Hazan and Singer, 2011)."""
    v = v + g * g
    return theta - rate * g / (np.sqrt(v) + TINY), m, v


def rmsprop(theta: Real, g: Real, m: Real, v: Real, t: int, rate: float, beta: float) -> Update:
    """Divide by the root of the recent squared gradients (Tieleman and Hinton, 2012)."""
    v = beta * v + (1 - beta) * g * g
    return theta - rate * g / (np.sqrt(v) + TINY), m, v


def adam(theta: Real, g: Real, m: Real, v: Real, t: int, rate: float, beta: float) -> Update:
    """RMSprop with momentum, both corrected for their start at zero (Kingma and Ba, 2015)."""
    m = beta * m + (1 - beta) * g
    v = ADAM_MEMORY * v + (1 - ADAM_MEMORY) * g * g
    m_hat = m / (1 - beta**t)
    v_hat = v / (1 - ADAM_MEMORY**t)
    return theta - rate * m_hat / (np.sqrt(v_hat) + TINY), m, v


def lbfgs_direction(g: Real, pairs: list[tuple[Real, Real]], first_rate: float) -> Real:
    """The two-loop recursion (Nocedal, 1980) over recent pairs (s, y): a step and its change of gradient."""
    q, alphas = g, []
    for s, y in reversed(pairs):
        alphas.append(s.dot(q) / s.dot(y))
        q = q - alphas[-1] * y
    if not pairs:
        return -first_rate * q
    s, y = pairs[-1]
    r = s.dot(y) / y.dot(y) * q
    for (s, y), alpha in zip(pairs, reversed(alphas), strict=True):
        r = r + (alpha - y.dot(r) / s.dot(y)) * s
    return -r


RULES: dict[str, Rule] = {rule.__name__: rule for rule in (gd, momentum, nesterov, adagrad, rmsprop, adam)}
# These divide by the gradient's size, so their rate is a distance and they have no stable limit.
ADAPTIVE = ("adagrad", "rmsprop", "adam")
