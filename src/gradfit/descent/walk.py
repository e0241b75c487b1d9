"""A named optimizer's real steps, judged by their distance from the optimum that `auto` found."""

import math
from dataclasses import dataclass

import numpy as np

from gradfit.descent.landscape import Landscape
from gradfit.descent.loop import Reason, Step, descend, follow
from gradfit.descent.objectives import RowCost
from gradfit.descent.problem import Optimum, Problem, Status
from gradfit.descent.steppers import stepper_for
from gradfit.descent.tuning import Tuning, tune
from gradfit.errors import OptionError
from gradfit.maths.rules import ADAPTIVE
from gradfit.maths.types import Array

TOL = 1e-6


@dataclass(eq=False)
class Walk:
    landscape: Landscape
    tuning: Tuning
    steps: list[Step]
    reason: Reason
    status: Status
    error: float
    tol: float
    loss: float  # in scaled units, without the penalty
    wrong: float


def walk(problem: Problem, optimum: Optimum) -> Walk:
    if problem.rows is None and problem.options.batch_size:
        raise OptionError("Mini-batches need all the rows at once. Call fit, or leave batch_size out.")
    with np.errstate(all="ignore"):  # overflow is a verdict here, not an accident
        landscape = Landscape(problem, optimum, problem.options.scale)
        objective, start = landscape.objective, problem.start(landscape.coordinates)
        tuning = tune(problem.options, landscape.terrain(start))
        size, separated = max(landscape.size, 1.0), optimum.status == "separated"

        def error(theta: Array, gradient: Array) -> float:
            if separated and isinstance(objective, RowCost):  # go on until every row is on its own side
                return math.inf if objective.wrong or not theta.any() else 0.0
            return landscape.distance(theta) / size + optimum.error

        stopping = problem.stopping(TOL, tuning.max_iter)
        first_cost = objective(start)[0]
        stopping.ceiling = _ceiling(tuning, first_cost, landscape.least_cost)
        stepper = stepper_for(problem, tuning, objective, landscape.coordinates, landscape.penalty)
        steps, reason = follow(descend(objective, stepper, start), stopping, error)
        _, theta, cost, gradient = steps[-1]
        remaining, tol = error(theta, gradient), problem.tol(TOL)
        status: Status = "converged" if remaining <= tol else "stopped"
        if reason == "blew up" or (status == "stopped" and _is_unstable(tuning) and cost > first_cost):
            status = "diverged"
        elif separated:
            status = "separated"
        if isinstance(objective, RowCost):
            objective(theta)
            loss, wrong = objective.loss / landscape.cost_unit, objective.wrong
        else:
            loss, wrong = landscape.loss_at(theta, cost), 0.0
    return Walk(landscape, tuning, steps, reason, status, remaining, tol, loss, wrong)


def _is_unstable(tuning: Tuning) -> bool:
    limit = tuning.stable_limit
    return limit is not None and tuning.schedule == "constant" and tuning.rate > limit * (1 + 1e-12)


def _ceiling(tuning: Tuning, first_cost: float, least_cost: float) -> float:
    """A rate known to be unstable is given a few steps to show it. A stable one may overshoot freely."""
    if _is_unstable(tuning):
        return 1e3 * max(first_cost, least_cost, 1e-300)
    if tuning.optimizer in ADAPTIVE or (tuning.stable_limit and tuning.rate <= tuning.stable_limit):
        return math.inf
    return 1e12 * max(first_cost, least_cost, 1e-300)
