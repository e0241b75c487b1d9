"""`auto` on unpenalised squared loss: one Newton step from the sums, then refinement against the rows."""

import math
from functools import partial
from operator import add

import numpy as np

from gradfit.descent import passes, residuals
from gradfit.descent.loop import descend, follow
from gradfit.descent.problem import Optimum, Problem
from gradfit.descent.question import Question
from gradfit.descent.whitening import SUM_ROUNDING, TINY_CELLS, whiten
from gradfit.maths.doubled import Doubled
from gradfit.maths.transfer import convert
from gradfit.maths.types import EPSILON, Array, norm

TOL = 1e-10
# Under this share of the TSS, an RSS from the sums has too few digits.
TIGHT = 1e-6
# Where refining is free, it goes on until even a coefficient that cancels heavily has all its digits.
_EXACT = 1e-22
_MOST_READINGS = 12


def is_tight(loss: float, size: float) -> bool:
    """`size` is the length of the scaled coefficients."""
    return bool(2 * loss < TIGHT * max(size, 1.0) ** 2)


def resolution(flatness: float, loss: float, n_rows: int, size: float) -> float:
    """The least error that slopes from float64 residuals can vouch for."""
    return 2 * EPSILON * math.sqrt(flatness) + SUM_ROUNDING * flatness * math.sqrt(2 * loss / n_rows) / max(size, 1.0)


class Refinement:
    """The objective and the stepper at once, since they share coefficients kept in doubled precision."""

    def __init__(self, problem: Problem, tol: float) -> None:
        self.problem, self.scaled, self.tol = problem, problem.scaled, tol
        self.whitening, self.total = whiten(problem), problem.scaled.target_square(problem.sums)
        self.coefficients: Doubled | None = None
        self.least_cost = max(self.total - self.whitening.moment.dot(self.whitening.moment), 0.0) / 2
        # The gradient in whitened coordinates, which is also the way to the optimum as last measured.
        self.slope = -self.whitening.moment
        # How far that optimum may be from the true one, and how near is near enough.
        self.doubt, self.goal, self.size = math.inf, tol, 1.0
        self.digits = tol  # the share of itself by which a coefficient may be wrong in the user's units
        self.readings = 0
        # The precision of the residuals: 1 is float64, and each further slice adds about 20 bits.
        self.n_slices = 1

    def __call__(self, theta: Array) -> tuple[float, Array]:
        if self.coefficients is None:
            slope = self.slope + self.whitening.root.dot(theta)
            return self.least_cost + slope.dot(slope) / 2, slope.dot(self.whitening.root)
        if self._wants_rows():
            self._read_rows(theta, self.coefficients)
        return self.least_cost + self.slope.dot(self.slope) / 2, self.slope.dot(self.whitening.root)

    def step(self, number: int, theta: Array, cost: float, gradient: Array) -> Array:
        change: Array = -self.whitening.rotation.dot(self.slope)
        length = math.sqrt(change.dot(change))
        slope, self.slope = self.slope, self.slope * 0.0
        if self.coefficients is None:
            self.coefficients, self.size = Doubled.of(self.scaled.to_basis(change)), max(length, 1.0)
            self.doubt = self.whitening.contraction * (length + 1)
            self._set_goal(change)
            return change
        if length:
            self.coefficients += self.scaled.push(change * self.scaled.target_spread)
            self.doubt = self.whitening.contraction * length
            if self.doubt > self.goal * self.size:
                # The error lies mostly along the flat directions, which few coefficients have a part in.
                left = self.whitening.contraction * norm(slope)
                if left <= self.digits * self._leeway(theta, self.whitening.rotation.T):
                    self.goal = self.tol
        moved: Array = theta + change
        return moved

    def error(self, theta: Array) -> float:
        slope = self.slope if self.coefficients is not None else self.slope + self.whitening.root.dot(theta)
        change = self.whitening.rotation.dot(slope)
        return math.sqrt(change.dot(change)) / self.size + (self.doubt / self.size if self.coefficients else 0)

    def unfinished(self, theta: Array, gradient: Array) -> float:
        """0 once no further step would help."""
        return float(self.coefficients is None or np.count_nonzero(self.slope) > 0)

    def _wants_rows(self) -> bool:
        if self.problem.rows is None or self.readings >= _MOST_READINGS:
            return False
        return self.doubt > self.goal * self.size or (not self.readings and self.is_tight)

    @property
    def is_tight(self) -> bool:
        return is_tight(self.least_cost, self.size) and self.total > 0

    def _set_goal(self, theta: Array) -> None:
        problem, flatness = self.problem, self.whitening.flatness
        n_rows = problem.sums.n_rows
        if n_rows * len(theta) <= TINY_CELLS and not problem.is_yardstick:
            self.goal, self.digits, self.n_slices = _EXACT, EPSILON / 8, 2 if flatness < 1e6 else 3
            return
        # The change to the user's units can cancel digits. That matters only where the loss is not dwarfed by the
        # coefficient's own standard error.
        is_large = n_rows * len(theta) >= passes.SMALL_CELLS
        unnoticed = (1e-6 if is_large else self.tol) * math.sqrt(2 * self.least_cost / n_rows)
        if is_large and self.is_tight:  # with no noise to hide behind, it is held to the scaled tolerance alone
            unnoticed = math.inf
        elif self.doubt > unnoticed:
            directions = self.whitening.determined if problem.has_few_rows else None
            leeway = self._leeway(theta, np.eye(len(theta)) if directions is None else directions)
            unnoticed = max(self.tol * leeway, unnoticed)
        self.goal = max(min(self.tol, unnoticed / self.size), _EXACT)
        floor = resolution(flatness, self.least_cost, n_rows, self.size)
        has_noise = 2 * self.least_cost > TIGHT * self.total
        self.n_slices = 1 if floor <= self.goal else 2 if flatness < (1e12 if has_noise else 1e6) else 3

    def _leeway(self, theta: Array, directions: Array) -> float:
        """How long an error along these directions must be to change some coefficient by its own size.

        The coefficients are those in the user's units.
        """
        scaled, basis = self.scaled, self.scaled.basis
        with np.errstate(all="ignore"):
            rows = scaled.push(np.concatenate([theta[None], directions]) * scaled.target_spread)
            rows[0, 0] += scaled.target_mean + basis.center[-1] * basis.scale[-1]
            sizes = np.abs(convert(rows, basis, basis.powers_of(), shift=False).take(scaled.kept, axis=1))
            return float(np.fmin.reduce(sizes[0] / sizes[1:].max(axis=0, initial=0.0), initial=np.inf))

    def _read_rows(self, theta: Array, coefficients: Doubled) -> None:
        problem, scaled = self.problem, self.scaled
        assert problem.rows is not None
        weight, unit = problem.sums.weight, scaled.target_spread
        if self.n_slices > 1:
            squares, slopes = residuals.exact_totals(problem, coefficients[None], self.n_slices)
            cost, gradient = squares / 2 / unit**2, scaled.pull(slopes[0]) / unit
        else:
            totals = problem.rows.reduce(partial(passes.totals, Question(scaled, (), theta[None])), add)
            cost, gradient = totals.cost, totals.gradient[0]
        self.slope = gradient.dot(self.whitening.rotation) / weight
        self.least_cost = max(cost / weight - self.slope.dot(self.slope) / 2, 0.0)
        self.doubt, self.readings = 0.0, self.readings + 1


def solve(problem: Problem) -> Optimum:
    scaled, tol = problem.scaled, problem.tol(TOL)
    refinement, stopping = Refinement(problem, tol), problem.stopping(TOL, 100)
    if stopping.rule == "error":
        stopping.tol = 1.0  # the refinement keeps a goal of its own, at least as strict
    steps, reason = follow(descend(refinement, refinement.step, problem.start(scaled)), stopping, refinement.unfinished)
    _, theta, cost, _ = steps[-1]
    whitening, error = refinement.whitening, refinement.error(theta)
    coefficients = refinement.coefficients or Doubled.of(scaled.to_basis(theta))
    if whitening.in_doubt:
        error = math.inf
    # With no row to spare there are no standard errors, and the rotation would give the rows away.
    has_errors = whitening.rotation.shape[1] < problem.sums.n_rows and not problem.is_wide
    return Optimum(
        steps,
        reason,
        "converged" if error <= tol else "stopped",
        error,
        tol,
        theta,
        coefficients[None],
        cost,
        whitening.rotation if has_errors else None,
        whitening.determined,
        dependent=whitening.dependent,
        loss_is_measured=refinement.readings > 0 or 2 * cost > 1e-12 * refinement.size**2 or not refinement.total,
    )
