"""The losses. Each sees only the target and the scores, and runs on arrays and in kernels alike.

Logistic regression is softmax with two classes. A class's odds are exp(score - top), where top is the
row's highest score, so nothing overflows; its share is its odds over the total.
"""

import numpy as np

from gradfit.maths.types import Real


def squared_loss(residual: Real) -> Real:
    """Halved, so that its slope is the residual itself."""
    return 0.5 * residual * residual


def odds(score: Real, top: Real) -> Real:
    return np.exp(score - top)


def odds_of_two(score: Real, top: Real, lesser_odds: Real) -> Real:
    """Of two classes one has the odds 1, so the other's `exp` serves for both."""
    return np.maximum(lesser_odds, score == top)


def log_loss(label_score: Real, top: Real, total_odds: Real) -> Real:
    """Minus the logarithm of the true class's share."""
    return np.log(total_odds) + (top - label_score)


def class_slope(is_label: Real, share: Real, wrong_share: Real) -> Real:
    """share - is_label, through the wrong classes' share, which keeps its digits when it is tiny."""
    return (1.0 - is_label) * share - is_label * wrong_share


def class_coupling(share: Real, other_share: Real) -> Real:
    """Minus the loss's second derivative in two classes' scores. A class's own is the sum of these."""
    return share * other_share


def slope_change(share: Real, score_change: Real, mean_change: Real) -> Real:
    """How a class's slope changes with the scores; `mean_change` is weighted by the shares."""
    return share * (score_change - mean_change)
