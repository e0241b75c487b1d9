"""One plain sentence, in this table's numbers, on how a descent ended and what would help."""

import math
from collections.abc import Sequence

import numpy as np

from gradfit.descent.problem import Optimum, Problem
from gradfit.descent.walk import Walk
from gradfit.errors import listing

# From this condition number on, the valley and not the rate is what makes plain descent slow.
_NARROW = 1e3


def separation_verdict(columns: str, completely: bool) -> str:
    by = f" by {columns}" if columns else ""
    what = "The classes are completely separated" if completely else "Some rows are separated from other classes"
    return f"{what}{by}, so no finite optimum exists; add a penalty such as l2=0.01 to get finite coefficients."


def dependence_note(terms: Sequence[str]) -> str:
    if len(terms) == 1:
        return f"{listing(terms)} is constant, so it gets the coefficient 0 and no standard error; leave it out."
    return (
        f"{listing(terms, 20)} are constant or depend on each other, so their coefficients are the least-norm "
        "choice among many and have no standard errors; drop a redundant column, or add an l2 penalty."
    )


def optimum_verdict(problem: Problem, optimum: Optimum) -> str:
    steps = _steps(optimum.steps[-1][0])
    if optimum.status == "converged":
        return f"It converged in {steps}, with an estimated error under {max(optimum.tol, 1e-16):.0e}."
    short = f"an estimated error of {optimum.error:.1e}" if optimum.error < math.inf else "no bound on its error"
    if optimum.reason == "cost rule":
        return f"The cost rule stopped it after {steps} with {short}; the default stop='error' goes on to the optimum."
    if optimum.reason == "max_iter" and problem.options.max_iter is not None:
        return f"It stopped at max_iter, after {steps}, with {short}; raise max_iter or leave it out."
    if problem.rows is None:
        return (
            f"It stopped with {short}, because the columns are too nearly dependent to solve from their sums "
            "alone; give all the rows to fit, or add an l2 penalty."
        )
    return (
        f"It stopped after {steps} with {short}, because the cost is too flat in some direction to place the "
        f"optimum within {optimum.tol:.0e}; drop a redundant column, or use a larger l2."
    )


def walk_verdict(walk: Walk) -> str:
    tuning, steps = walk.tuning, _steps(walk.steps[-1][0], bool(walk.tuning.batch_size))
    rate = f"the learning rate {tuning.rate:.5g}"
    if walk.status == "diverged":
        return f"It diverged after {steps} because {rate} is too large: {_advice(walk)}."
    if walk.status == "converged":
        how = "" if tuning.optimizer == "lbfgs" else f" at {rate}"
        return f"It converged in {steps} of {tuning.optimizer}{how}, with an error under {walk.tol:.0e}{_remark(walk)}."
    short = (
        f"{_percent(walk.landscape.distance(walk.steps[-1][1]) / (walk.landscape.size or 1.0))} short of the optimum"
    )
    if walk.landscape.optimum.status != "converged" and walk.error < 2 * walk.landscape.optimum.error:
        return f"It stopped after {steps}, but the cost is too flat to place the optimum; add an l2 penalty."
    cause = _cause(walk, rate)
    if walk.reason == "cost rule":
        cause = cause or "the cost flattens before the coefficients settle; the default stop='error' goes all the way"
        return f"The cost rule stopped it early, after {steps} and {short}, because {cause}."
    if tuning.batch_size and not cause:
        excess = _percent(max(float(walk.steps[-1][2]) / float(walk.landscape.least_cost or 1e-300) - 1, 0.0))
        return (
            f"It stopped after {steps}, {short} and {excess} above the least cost, as the noise of mini-batches "
            "allows; more epochs, larger batches or optimizer='auto' come closer."
        )
    return f"It stopped after {steps}, {short}, because {cause or _out_of_steps(walk)}."


def _cause(walk: Walk, rate: str) -> str:
    """What is wrong with the rate or the valley, if anything."""
    tuning, valley = walk.tuning, walk.landscape.valley
    too_large = tuning.rate > tuning.best_rate * 1.001
    if too_large and (tuning.stable_limit is not None or _is_oscillating(walk)):
        return f"it is oscillating across the valley at {rate}: {_advice(walk)}"
    # In a narrow valley even the best rate swings, and no other would help.
    is_forced = tuning.stable_limit is not None and not tuning.batch_size and valley.condition > _NARROW
    if tuning.schedule == "constant" and tuning.optimizer != "lbfgs" and not is_forced and _is_oscillating(walk):
        return f"it is oscillating around the optimum at {rate}, which stays constant: {_advice(walk)}"
    if tuning.rate < tuning.best_rate / 20 and (walk.reason != "cost rule" or walk.error > 0.05):
        narrow = f", and {_narrowness(walk)}" if valley.condition > _NARROW else ""
        return (
            f"{rate} is too small: it would need about {_count(_steps_needed(walk))} steps, and {_advice(walk)}{narrow}"
        )
    if valley.condition > _NARROW and (not tuning.batch_size or walk.error > 0.05):
        return _narrowness(walk)
    return ""


def _narrowness(walk: Walk) -> str:
    landscape = walk.landscape
    condition = landscape.valley.condition
    number = f"condition number {condition:.3g}" if condition < 1e15 else "condition number over 1e15"
    if not landscape.scale:
        return f"the raw columns are badly scaled or correlated ({number}), which scale=True would ease"
    faster = "'auto'" if walk.tuning.optimizer == "lbfgs" else "'lbfgs' or 'auto'"
    # A rare or well-separated class narrows a logistic valley too, however unrelated the columns are.
    cause = (
        "the cost is far flatter one way than another"
        if landscape.problem.classes
        else "the columns are strongly correlated"
    )
    return f"{cause} ({number}), which the optimizer {faster} would overcome"


def _out_of_steps(walk: Walk) -> str:
    if walk.reason == "stalled":
        return "no step lowers the cost any further; optimizer='auto' goes all the way"
    if walk.tuning.schedule != "constant":
        return f"max_iter ran out under the {walk.tuning.schedule} schedule; raise max_iter"
    return f"max_iter ran out: it would need about {_count(_steps_needed(walk))} steps, and {_advice(walk)}"


def _advice(walk: Walk) -> str:
    tuning = walk.tuning
    if tuning.stable_limit is not None:
        return f"the largest stable rate is {tuning.stable_limit:.5g} and the best is {tuning.best_rate:.3g}"
    if tuning.optimizer == "lbfgs":
        return "optimizer='auto' needs only a few"
    suggested = min(tuning.best_rate, tuning.rate / 2 if _is_oscillating(walk) else math.inf)
    return f"a rate near {suggested:.2g}, or learning_rate='auto', suits this table"


def _remark(walk: Walk) -> str:
    tuning = walk.tuning
    if tuning.stable_limit is None or tuning.schedule != "constant":
        return ""
    if tuning.rate > 1.2 * tuning.best_rate:
        return f", oscillating on the way: {_advice(walk)}"
    return f"; the best rate, {tuning.best_rate:.3g}, is quicker" if tuning.rate < tuning.best_rate / 2 else ""


def _is_oscillating(walk: Walk) -> bool:
    """Whether the later steps go back and forth, rather than getting anywhere."""
    path = np.array([theta for _, theta, _, _ in walk.steps[len(walk.steps) // 2 :][-200:]])
    costs = np.array([cost for _, _, cost, _ in walk.steps])
    if len(path) < 3:
        return bool(costs[-1] > costs[0])
    travelled, net = np.linalg.norm(np.diff(path, axis=0), axis=1).sum(), np.linalg.norm(path[-1] - path[0])
    if travelled > 3 * net:
        return True
    # Thinning can hide a swing with a period of two, but then the gradient promises far more than is gained.
    (before, _, cost_before, gradient), (last, _, cost, _) = walk.steps[len(walk.steps) // 2], walk.steps[-1]
    can_move = walk.tuning.rate * walk.landscape.valley.steepest > 1e-6 and gradient.any()
    return bool(can_move and last - before > 1000 and cost >= cost_before)


def _steps_needed(walk: Walk) -> float:
    tuning, (taken, _, _, _) = walk.tuning, walk.steps[-1]
    by = walk.error / max(walk.tol, 1e-16)
    if tuning.optimizer in ("gd", "momentum", "nesterov") and not tuning.batch_size:
        return taken + walk.landscape.valley.steps_to_shrink(by, tuning.optimizer, tuning.rate, tuning.given_momentum)
    # No formula holds for the other rules, so the progress so far is carried forward.
    gained = walk.landscape.distance(walk.steps[0][1]) / max(walk.landscape.distance(walk.steps[-1][1]), 1e-300)
    return taken + taken * math.log(by) / math.log(gained) if gained > 1 else math.inf


def _steps(count: int, epochs: bool = False) -> str:
    return f"{count:,} {'epoch' if epochs else 'step'}{'' if count == 1 else 's'}"


def _count(number: float) -> str:
    if number < 1e9:
        unit = 10 ** max(len(str(math.ceil(number))) - 2, 0)
        return f"{math.ceil(number / unit) * unit:,}"  # upwards, so that it is more than the steps already taken
    return f"{number:.0e}" if number < math.inf else "1e+15 or more"


def _percent(share: float) -> str:
    return f"{100 * share:.2g}%" if share < 0.995 else f"{100 * share:,.0f}%"
