"""`auto` on logistic loss: start from a subsample's optimum and curvature, and end with Newton steps."""

import math

import numpy as np

from gradfit.descent.budget import product_budget, put_off_budget
from gradfit.descent.curvature import Guess, MatrixCurvature
from gradfit.descent.dependence import dependent_terms
from gradfit.descent.drift import Drift
from gradfit.descent.dual import FewRows, solves_by_rows
from gradfit.descent.guided import GuidedCurvature
from gradfit.descent.margins import Margins
from gradfit.descent.newton import Newton, QuasiNewton, arrive
from gradfit.descent.objectives import RowCost
from gradfit.descent.probe import Probe
from gradfit.descent.problem import MANY_COEFFICIENTS, Optimum, Problem
from gradfit.descent.rounding import mind_logistic_rounding
from gradfit.descent.separation import lone_splitters, splitting_terms
from gradfit.descent.subsample import Subsample, prior_curvature
from gradfit.descent.whitening import Whitening, whiten
from gradfit.errors import DataError
from gradfit.maths.factors import by_blocks, turned
from gradfit.maths.types import Array, norm

TOL = 1e-8
# From this many coefficients, a measured curvature is dear enough to serve as a guess for the next few steps.
_VERY_MANY = 80
# The last so many steps are Newton's, and are enough to end any descent.
_SURE_STEPS = 40
# From this many coefficients and multiplications, measuring and inverting the curvature takes several L-BFGS steps.
_SEVERAL, _DEAR_CURVATURE = 25, 2.5e6
# Past this, the columns are correlated enough to be whitened before any step is taken.
_CORRELATED = 1e3
_IDLE_STEPS = 10


def solve(problem: Problem) -> Optimum:
    whitening = None
    if not problem.penalised and not problem.is_wide:
        whitening = whiten(problem)
        if not whitening.rotation.size:
            raise DataError("Every column is 0 and there is no intercept, so there is nothing to fit. Fit one.")
        if whitening.determined is None and whitening.flatness < _CORRELATED:
            whitening = None
    descent = Descent(problem, whitening)
    objective = descent.objective
    is_blind = problem.is_wide and not problem.penalised
    probe = Probe(descent.newton, descent.step, descent.error) if is_blind else None
    guide = probe or descent
    optimum = arrive(problem, descent.newton, descent.start(), problem.most_steps, guide.step, guide.error)
    optimum.loss, optimum.wrong = objective.loss, objective.wrong
    curvature, split = objective.curvature(), descent.drift.split
    if split is None and probe is not None and descent.runs_to_the_end:
        split = probe.split_at(optimum.theta)
    if split is None:
        split = mind_logistic_rounding(optimum, descent.newton, descent.margins)
    if split is not None:
        optimum.status, optimum.separating = "separated", splitting_terms(problem, split)
    elif descent.may_hide_a_split(optimum) and (terms := lone_splitters(problem)):
        optimum.status, optimum.separating = "separated", terms
    elif isinstance(curvature, MatrixCurvature):
        optimum.hessian = None if problem.is_wide else curvature.matrix
        if not problem.penalised and curvature.flatness < math.inf:
            optimum.inverse_root = curvature.inverse_root
    elif descent.guided is not None:
        optimum.is_unfactored = True
    elif probe is not None:
        optimum.dependent = dependent_terms(problem, probe.unseen)
    return optimum if whitening is None else _unwhitened(optimum, whitening)


class Descent:
    """Newton's steps, which end if the classes split, and claim an optimum only once it must exist."""

    def __init__(self, problem: Problem, whitening: Whitening | None) -> None:
        self.problem, self.whitening = problem, whitening
        self.penalty = problem.firm_penalty() or problem.penalty(problem.scaled)
        coordinates = problem.scaled if whitening is None else problem.scaled.rotated(whitening.rotation)
        self.objective = RowCost(problem, coordinates, self.penalty if problem.penalised else None)
        self.objective.with_hessian, self.objective.is_tethered = True, problem.options.start is None
        if solves_by_rows(problem, self.penalty.l2):
            self.objective.few_rows = FewRows(problem.few_rows()[0], self.penalty.l2)
        self.objective.products_left = product_budget(problem, self.objective.penalty)
        self.objective.row_by_row = whitening is not None and whitening.flatness > 1e11
        l1 = self.penalty.l1 if problem.options.l1 else None
        self.newton = Newton(
            problem, self.objective, problem.tol(TOL), l1, norm if whitening is None else self._scaled_norm
        )
        # Steps that need only the gradient, for as long as they close in quickly.
        self.quasi: QuasiNewton | None = None
        self.quasi_lengths: list[float] = []
        # A guessed curvature is kept while, within so many steps, their length falls to this share.
        self.patience = self.usual_patience = max(len(problem.kept) * problem.n_free // _VERY_MANY, 1), 0.3
        self.margins = Margins(problem, whitening)
        # Only the error rule is sure to go on until the curvature has been measured, and then one step more.
        self.runs_to_the_end = problem.runs_to_the_end and not problem.options.l1
        has_matrix = not (problem.is_wide or self.objective.few_rows)
        self.may_guess = self.runs_to_the_end and has_matrix and self.objective.reader.has_rows_at_hand
        self.drift = Drift(self.newton, self.runs_to_the_end and not problem.penalised)
        self.last_guessed = problem.most_steps - _SURE_STEPS
        # With this, those steps go on to the end, and the matrix waits until standard errors are wanted.
        self.guided: GuidedCurvature | None = None
        self._search_budget = put_off_budget(problem)
        self._unresolved: list[tuple[float, float, float]] = []  # the cost, slope and length of each such step

    def may_hide_a_split(self, optimum: Optimum) -> bool:
        """Beside another direction that is all but flat, the one that splits the classes cannot be told apart."""
        is_free = not self.problem.penalised and self.problem.scaled.has_intercept
        return is_free and self.runs_to_the_end and optimum.status == "stopped"

    def _scaled_norm(self, walked: Array) -> float:
        assert self.whitening is not None
        return norm(by_blocks(walked, self.whitening.rotation.T))

    def _walked(self, scaled: Array) -> Array:
        return scaled if self.whitening is None else by_blocks(scaled, self.whitening.root.T)

    def start(self) -> Array:
        problem = self.problem
        if problem.options.start is not None or (problem.warm is not None and problem.warm.any()):
            return self._walked(problem.start(problem.scaled))
        prior, prior_cost = prior_of(problem)
        if self.objective.few_rows or self.objective.products_left:
            return prior
        size = len(prior)
        is_dear = self.may_guess and size >= _SEVERAL and size**2 * (problem.sums.n_rows + 10 * size) > _DEAR_CURVATURE
        prior_serves = is_dear and self.objective.reader.is_small and problem.n_free == 1
        subsample = None if prior_serves else Subsample.of(problem, self.penalty)
        if subsample is not None:
            guess = self._walked(subsample.optimum(prior))
            if self.may_guess and size >= MANY_COEFFICIENTS:
                self._guess_curvature(self._walked_curvature(subsample.curvature()), self.usual_patience)
            if self.objective(guess)[0] < prior_cost:
                return guess
            self._stop_guessing()
        elif is_dear:  # the dearer the true curvature, the longer a guess is borne with
            gram = self._walked_curvature(problem.normal_equations()[0]).matrix
            self._guess_curvature(prior_curvature(problem, self.penalty, gram), (max(5, size // 25), 0.2))
        return self._walked(prior)

    def _walked_curvature(self, hessian: Array) -> MatrixCurvature:
        return MatrixCurvature(hessian if self.whitening is None else turned(hessian, self.whitening.rotation))

    def _guess_curvature(self, guess: Guess, patience: tuple[int, float]) -> None:
        if guess.flatness < 1e8:
            self.quasi, self.quasi_lengths, self.patience = QuasiNewton(self.objective, 1.0, guess), [], patience
            self.objective.with_hessian = False

    def _stop_guessing(self) -> None:
        self.quasi, self.guided, self._search_budget, self.objective.with_hessian = None, None, 0, True

    def _search(self, theta: Array, gradient: Array, guess: Guess) -> None:
        objective = self.objective
        found = GuidedCurvature(objective, theta, guess, self._search_budget)
        self._search_budget = 0
        if found.settles(gradient, self.margins, objective.loss, self.newton.tol):
            objective.known_curvature = self.guided = found

    def error(self, theta: Array, gradient: Array) -> float:
        if self.quasi is not None:
            return self._guided_error(theta, gradient)
        error, distance = self.newton.error(theta, gradient), self.newton.distance(theta, gradient)
        objective, margins, curvature = self.objective, self.margins, self.objective.curvature()
        is_last = self.runs_to_the_end and objective.with_hessian and distance < margins.short
        if is_last and error >= self.newton.tol and isinstance(curvature, MatrixCurvature):
            # `arrive` takes this step with no further pass, so it is the error after it that counts.
            left = margins.left_after(distance, curvature, objective.in_single)
            error = min(error, left / max(self.newton.scaled_norm(theta), 1.0))
        return error if error >= self.newton.tol or distance < margins.proof else math.inf

    def _guided_error(self, theta: Array, gradient: Array) -> float:
        distance = math.inf if self.guided is None else self.guided.distance(gradient)
        return distance * self.margins.stretch / max(self.newton.scaled_norm(theta), 1.0)

    def step(self, number: int, theta: Array, cost: float, gradient: Array) -> Array | None:
        objective = self.objective
        if self.quasi is not None:
            return self._quasi_step(self.quasi, number, theta, cost, gradient)
        objective.in_single = False
        if not self.problem.penalised and self.drift.has_ended(theta, gradient):
            return None
        if self._is_lost_in_rounding(theta, cost, gradient):
            return None
        if (leapt := self.drift.leap(theta, cost, gradient)) is not None:
            return leapt
        curvature = objective.curvature()
        if isinstance(curvature, MatrixCurvature):
            objective.with_hessian = self.newton.distance(theta, gradient) > self.margins.short
            is_stretched = self.whitening is not None and self.whitening.flatness >= _CORRELATED
            objective.row_by_row |= is_stretched and curvature.flatness > 1e5
            if objective.with_hessian and self.may_guess and len(theta) >= _VERY_MANY and number < self.last_guessed:
                self._guess_curvature(curvature, self.usual_patience)
        if self.quasi is not None:  # its first step is Newton's own
            self.quasi_lengths = [self.quasi.distance(theta, gradient)]
        landed = self.newton(number, theta, cost, gradient)
        if landed is None and 0 < objective.products_left < math.inf:
            objective.products_left = 0
            return theta.copy()
        return landed

    def _is_lost_in_rounding(self, theta: Array, cost: float, gradient: Array) -> bool:
        """Under a penalty too weak for the curvature to show, steps can wander for ever, and each is dear."""
        curvature = self.objective.curvature()
        if not (self.problem.penalised and self.runs_to_the_end):
            return False
        if isinstance(curvature, MatrixCurvature) and curvature.is_resolved:
            self._unresolved = []
            return False
        self._unresolved.append((cost, norm(gradient), self.newton.distance(theta, gradient)))
        if len(self._unresolved) <= _IDLE_STEPS:
            return False
        before, since = np.split(np.array(self._unresolved), [-_IDLE_STEPS])
        return bool((since.min(axis=0) > before.min(axis=0) * (1 - 1e-11, 0.5, 0.5)).all())

    def _quasi_step(self, quasi: QuasiNewton, number: int, theta: Array, cost: float, gradient: Array) -> Array:
        """Nothing is claimed without the true curvature: the last one lands where it is measured, if not searched."""
        lengths = self.quasi_lengths = [*self.quasi_lengths, quasi.distance(theta, gradient) + 1e-300]
        shrinkage = (lengths[-1] / lengths[0]) ** (1 / (len(lengths) - 1)) if len(lengths) > 1 else 0.1
        # A search for the least curvature takes about as many products as there have been steps.
        may_search = self._search_budget > 1.5 * len(lengths)
        # To fall short means measuring twice, so the dearer that is, the wider the margin.
        near = max(self.newton.tol * (not may_search), self.margins.short / 2) / max(len(theta) / _VERY_MANY / 2, 1)
        is_near = lengths[-1] * shrinkage < near * max(1 - shrinkage, 0.01)
        if is_near and may_search and quasi.guess is not None:
            self._search(theta, gradient, quasi.guess)
        span, least_gain = self.patience
        may_split = not self.problem.penalised and not self.objective.wrong
        is_slow = len(lengths) > span and not lengths[-1] < least_gain * lengths[-1 - span]
        if (is_near and self.guided is None) or may_split or is_slow or number >= self.last_guessed:
            self._stop_guessing()
            self.objective.in_single = is_near and quasi.guess is not None and self.margins.allow_single(quasi.guess)
        landed = quasi(number, theta, cost, gradient)
        if landed is not None:
            return landed
        self._stop_guessing()
        return theta.copy()  # a new array, so that the objective reads the rows again


def prior_of(problem: Problem) -> tuple[Array, float]:
    """The best fit with no columns, and its cost."""
    theta = np.zeros((problem.n_free, len(problem.kept)))
    if not problem.scaled.has_intercept:
        return theta.ravel(), math.log(len(problem.classes))
    shares = problem.class_shares
    logs = np.log(shares)
    theta[:, 0] = logs - logs.mean() if problem.n_free == len(logs) else logs[1:] - logs[0]
    return theta.ravel(), float(-shares @ logs)


def _unwhitened(optimum: Optimum, whitening: Whitening) -> Optimum:
    back, root = whitening.rotation.T, whitening.root
    optimum.steps = [
        (n, by_blocks(theta, back), cost, by_blocks(slope, root)) for n, theta, cost, slope in optimum.steps
    ]
    optimum.theta = optimum.steps[-1][1]
    optimum.determined, optimum.dependent = whitening.determined, whitening.dependent
    if optimum.hessian is not None:
        optimum.hessian = turned(optimum.hessian, root)
    if optimum.inverse_root is not None:
        optimum.inverse_root = by_blocks(optimum.inverse_root.T, back).T
    return optimum
