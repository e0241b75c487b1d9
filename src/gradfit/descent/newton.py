"""Preconditioned steps for any objective: the gradient times the inverse of the measured curvature."""

import math
from collections.abc import Callable

import numpy as np

from gradfit.descent.conjugate import ProductCurvature
from gradfit.descent.curvature import Guess, MatrixCurvature
from gradfit.descent.lasso import Lasso
from gradfit.descent.loop import Objective, Stepper, descend, follow
from gradfit.descent.objectives import Quadratic, RowCost
from gradfit.descent.problem import Optimum, Problem, Status
from gradfit.maths.doubled import Doubled
from gradfit.maths.penalty import in_play, least_subgradient
from gradfit.maths.rules import lbfgs_direction
from gradfit.maths.types import EPSILON, Array, dot, norm

_LBFGS_MEMORY = 10
_UNFELT = 1e-6


class Newton:
    """The full step is also the estimate of the error, so the two are worked out together."""

    def __init__(
        self,
        problem: Problem,
        objective: Quadratic | RowCost,
        tol: float,
        l1: Array | None = None,
        scaled_norm: Callable[[Array], float] = norm,
    ) -> None:
        self.objective, self.tol, self.l1, self.scaled_norm = objective, tol, l1, scaled_norm
        self.problem = problem
        self.is_quadratic = isinstance(objective, Quadratic) or not objective.classes
        self._theta: Array | None = None
        self._slopes: list[float] = []

    def full_step(self, theta: Array, gradient: Array) -> Array:
        if theta is not self._theta:
            self._theta, self._solved = theta, True
            curvature, accuracy = self.objective.curvature(), self.tol * max(norm(theta), 1.0) / 2
            # Far from the optimum the model is poor, so solving it exactly would be a waste of products.
            is_rough = isinstance(curvature, ProductCurvature) and not self.is_quadratic
            if self.l1 is not None:
                if is_rough:
                    slope = norm(least_subgradient(theta, gradient, self.l1))
                    accuracy = max(accuracy, slope * min(1.0, 10 * math.sqrt(slope)))
                lasso = Lasso(self.problem, curvature, theta, gradient, self.l1)
                self._step = lasso.minimum(accuracy) - theta
                self._solved = lasso.solved
            elif isinstance(curvature, MatrixCurvature) or not is_rough:
                self._step = curvature.solve(gradient, 1.8 * accuracy)  # the model is exact, and needs little margin
            else:
                self._step = curvature.solve(gradient, accuracy, share=self._share_to_leave(norm(gradient)))
        return self._step

    def _share_to_leave(self, slope: float) -> float:
        """Ever less of the slope, unless the steps gain little, as along a split (Eisenstat and Walker, 1996)."""
        slopes = self._slopes = [*self._slopes, slope or 1.0]
        usual = min(math.sqrt(slope / slopes[0]), 0.1)
        return usual if len(slopes) == 1 else max(usual, min(2 * (slope / slopes[-2]) ** 2, 0.3))

    def distance(self, theta: Array, gradient: Array) -> float:
        """From the optimum, in the walked coordinates."""
        curvature = self.objective.curvature()
        if isinstance(curvature, MatrixCurvature):
            return norm(self.full_step(theta, gradient)) if self._is_solved(theta, gradient) else math.inf
        bound = curvature.distance(gradient if self.l1 is None else least_subgradient(theta, gradient, self.l1))
        # Over a weak curvature, the slope's own rounding would be too much. The step shows what part of it counts.
        knows_least = self.problem.options.l2 or (self.is_quadratic and self.l1 is None)
        if knows_least and bound > self.tol * max(norm(theta), 1.0) and self._is_solved(theta, gradient):
            return min(bound, norm(self.full_step(theta, gradient)) + curvature.left)
        return bound

    def error(self, theta: Array, gradient: Array) -> float:
        distance = self.distance(theta, gradient)
        if self.scaled_norm is not norm and distance < math.inf:
            distance = self.scaled_norm(self.full_step(theta, gradient))
        return distance / max(self.scaled_norm(theta), 1.0)

    def _is_solved(self, theta: Array, gradient: Array) -> bool:
        self.full_step(theta, gradient)
        return self._solved

    def __call__(self, number: int, theta: Array, cost: float, gradient: Array) -> Array | None:
        step = self.full_step(theta, gradient)
        if self.is_quadratic:
            return theta + step
        promise = dot(gradient, step)
        if self.l1 is not None:
            promise += dot(self.l1, np.abs(theta + step) - np.abs(theta))
        return backtrack(self.objective, theta, cost, step, promise)


class QuasiNewton:
    """L-BFGS: a guess at the curvature, corrected by how the gradient changed over recent steps."""

    def __init__(self, objective: Objective, first_rate: float = 1.0, guess: Guess | None = None) -> None:
        """The first step is `first_rate` times the gradient, or times Newton's step under the guess."""
        self.objective, self.first_rate, self.guess = objective, first_rate, guess
        self._pairs: list[tuple[Array, Array]] = []
        self._last: tuple[Array, Array] | None = None
        self._theta: Array | None = None

    def full_step(self, theta: Array, gradient: Array) -> Array:
        if theta is not self._theta:
            self._theta, self._step = theta, self._new_step(theta, gradient)
        return self._step

    def distance(self, theta: Array, gradient: Array) -> float:
        """From the optimum, roughly."""
        return norm(self.full_step(theta, gradient))

    def _new_step(self, theta: Array, gradient: Array) -> Array:
        if self.guess is not None:
            theta, gradient = self.guess.evened(theta, gradient)
        if self._last is not None and dot(s := theta - self._last[0], y := gradient - self._last[1]) > 0:
            self._pairs = [*self._pairs[1 - _LBFGS_MEMORY :], (s, y)]
        self._last = theta, gradient
        step: Array = lbfgs_direction(gradient, self._pairs, self.first_rate)
        return step if self.guess is None else self.guess.unevened(step)

    def __call__(self, number: int, theta: Array, cost: float, gradient: Array) -> Array | None:
        step = self.full_step(theta, gradient)
        return backtrack(self.objective, theta, cost, step, dot(gradient, step))


def backtrack(objective: Objective, theta: Array, cost: float, step: Array, promise: float) -> Array | None:
    """The first of ever shorter steps that gives a fair share of the promised fall in cost (Armijo)."""
    share = 1.0
    # A fall smaller than the cost's own rounding cannot be seen, and is taken on trust.
    rounding = 1e-11 * abs(cost)
    if isinstance(objective, RowCost) and objective.classes:  # a tiny loss is the logarithm of a number near 1
        rounding += 4 * EPSILON
    slack = rounding if -promise < rounding else 0.0
    for attempt in range(30):
        trial: Array = theta + share * step
        most = cost + 1e-4 * share * promise + slack
        # After one failure more are likely, and no trial that fails should pay for a matrix.
        fails = attempt and isinstance(objective, RowCost) and objective.is_dear and objective.glance(trial) > most
        if not fails and objective(trial)[0] <= most:
            return trial
        share *= 0.5 if attempt < 3 else 0.1
    return None


def arrive(
    problem: Problem, newton: Newton, start: Array, most_steps: int, stepper: Stepper | None = None,
    error: Callable[[Array, Array], float] | None = None,
) -> Optimum:  # fmt: skip
    """Descend under the user's stopping rule. `stepper` and `error` wrap Newton's own."""
    error = error or newton.error
    stopping = problem.stopping(newton.tol, most_steps)
    steps, reason = follow(descend(newton.objective, stepper or newton, start), stopping, error)
    number, theta, cost, gradient = steps[-1]
    remaining = error(theta, gradient)
    if reason == "arrived" and number < stopping.max_iter and isinstance(newton.objective.curvature(), MatrixCurvature):
        # The step that measured the error is free, and squares it. Only a loose tol lets it change the cost.
        step = newton.full_step(theta, gradient)
        theta = theta + step
        if remaining > 1e-14 or not number:
            number += 1
        else:
            steps.pop()
        if remaining > _UNFELT:
            cost, gradient = newton.objective(theta)
        else:
            gradient = gradient + newton.objective.curvature().times(step)
        steps.append((number, theta, cost, gradient))
    if problem.penalised and isinstance(curvature := newton.objective.curvature(), MatrixCurvature):
        remaining = max(remaining, _undecided(problem, curvature, theta, newton.l1))
    rows = theta.reshape(problem.n_free, -1)
    coordinates = newton.objective.coordinates if isinstance(newton.objective, RowCost) else problem.scaled
    status: Status = "converged" if remaining <= newton.tol else "stopped"
    return Optimum(steps, reason, status, remaining, newton.tol, theta, Doubled.of(coordinates.to_basis(rows)), cost)


def _undecided(problem: Problem, curvature: MatrixCurvature, theta: Array, l1: Array | None) -> float:
    """How far the penalties would still move theta, along directions too flat for the steps to measure."""
    flat = curvature.part_in_play(theta, l1).flat_directions
    if flat is None:
        return 0.0
    moving = in_play(theta, l1)
    if l1 is not None:
        # At an optimum, l1 is level along a direction that is truly flat.
        pulls = (l1 * np.sign(theta))[moving]
        if norm(pulls.dot(flat)) > 1e-3 * norm(abs(pulls).dot(abs(flat))):
            return math.inf
    widths = np.sqrt(problem.penalty(problem.scaled).l2[moving])
    return norm(np.linalg.lstsq(flat * widths[:, None], widths * theta[moving])[0]) / max(norm(theta), 1.0)
