"""The options of a fit. Each is declared here once, for `fit`, the estimators and the command."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from gradfit.data.option import option

OPTIMIZERS = ("gd", "momentum", "nesterov", "adagrad", "rmsprop", "adam", "lbfgs")
SCHEDULES = ("constant", "inverse", "exponential", "cosine")


@dataclass(kw_only=True, eq=False, repr=False)
class Options:
    degree: int | Literal["auto"] = option(
        1, "Use all products of the numeric columns up to this degree; 'auto' cross-validates."
    )
    optimizer: str = option(
        "auto", "How to descend. A rate, a schedule or a batch size turns auto into gd.",
        choices=("auto", *OPTIMIZERS),
    )  # fmt: skip
    learning_rate: float | Literal["auto"] = option(
        "auto", "The step size; 'auto' takes it from the measured curvature."
    )
    momentum: float | Literal["auto"] = option(
        "auto", "The share of the last step that momentum, nesterov and adam keep, from 0 to under 1."
    )
    schedule: str | None = option(None, "How the learning rate falls.", choices=SCHEDULES)
    decay: float | Literal["auto"] = option(
        "auto", "k in the inverse schedule, rate / (1 + k t), and the exponential one, rate * exp(-k t)."
    )
    batch_size: int | None = option(None, "Rows in each step; 1 is stochastic descent. Default: all.")
    random_state: int | None = option(0, "Seeds the shuffling of batches and the folds.")
    start: Sequence[float] | None = option(None, "The first theta, in the table's units, intercept first.")
    stop: str = option(
        "error", "Stop when the error is under tol, when the cost changes by at most tol, or never.",
        choices=("error", "cost", "never"),
    )  # fmt: skip
    tol: float | None = option(None, "The threshold of the stopping rule.")
    max_iter: int | None = option(None, "The most steps to take; with batches, the most epochs.")
    scale: bool = option(True, "Walk and penalise on standardised columns, not on the raw ones.")
    l1: float = option(0.0, "The strength of the lasso penalty.")
    l2: float = option(0.0, "The strength of the ridge penalty.")
    fit_intercept: bool = option(True, "Fit a constant term.")
