"""How short a Newton step on logistic loss must be for each thing that is claimed of where it lands."""

import math

from gradfit.descent.conjugate import Curvature, ProductCurvature
from gradfit.descent.curvature import Guess, MatrixCurvature
from gradfit.descent.problem import Problem
from gradfit.descent.whitening import SUM_ROUNDING, Whitening
from gradfit.maths.types import EPSILON, norm

# From this many cells of design, a pass is worth more than the 7th and 8th digits of the standard errors.
_DEAR_CELLS = 1 << 23
# Under this condition number, a curvature in float32 is at most this share off in any direction, and mostly 1e-7.
_BENIGN, _SINGLE_ERROR = 30, 1e-3


class Margins:
    """Lengths are in the walked coordinates, which a whitening rotates."""

    def __init__(self, problem: Problem, whitening: Whitening | None) -> None:
        self.problem, self.whitening = problem, whitening
        scaled, sums = problem.scaled, problem.sums
        size = scaled.size if whitening is None else whitening.rotation.shape[1]
        # How much longer a step can be in scaled units.
        self.stretch = 1.0 if whitening is None else math.sqrt(whitening.flatness)
        least_share = max((problem.survey.least_weight or 1.0) / sums.weight, 1e-14)
        self._longest_row = math.sqrt(size / least_share)
        # A Newton step that changes no row's score by as much as 1 proves that an optimum exists: the
        # residuals that it predicts keep their signs and balance exactly, which no split would allow.
        self.proof = math.inf if problem.penalised else 1 / (4 * self._longest_row)
        # After a step this short, the curvature from before it still serves for the standard errors.
        self.short = 5e-8
        self._is_dear = sums.n_rows * size >= _DEAR_CELLS
        if self._is_dear and not scaled.basis.n_sparse:
            extents = scaled.extents(sums)
            self._longest_row = min(self._longest_row, norm(extents) * self.stretch)
            self.short = max(1e-5 / max(float(extents.max()), 5.0), self.short)  # a rare category's rows move most
        self.short = min(self.short, self.proof)

    def left_after(self, length: float, curvature: MatrixCurvature, in_single: bool) -> float:
        """A bound on the distance from the optimum, in scaled units, after a Newton step of this length.

        Along the step, no row's curvature changes by a larger share than four times its score does.
        """
        bending = 4 * self._longest_row * length * math.sqrt(curvature.flatness * curvature.steepest)
        rounding = SUM_ROUNDING * math.sqrt(len(curvature.matrix)) * curvature.flatness * self.stretch
        return ((bending + _SINGLE_ERROR * in_single) * length + rounding) * self.stretch

    def moved_by_rounding(self, curvature: Curvature, loss: float, harmless: float) -> float:
        """How far the slope's rounding may shift the optimum, in scaled units; only a bound, if that is `harmless`.

        The residuals' mean square is under the loss, and their roundings mostly cancel. If those could undo the proof
        that an optimum exists, the shift has no bound.
        """
        noise = 2 * EPSILON * math.sqrt((loss + EPSILON) / self.problem.sums.n_rows)
        if self.problem.penalised and (isinstance(curvature, ProductCurvature) or curvature.is_resolved):
            # Their mean size is under the loss too, and each is as exact as a score of some 30.
            noise = min(noise, 60 * EPSILON * (loss + EPSILON))
        if isinstance(curvature, ProductCurvature):
            return noise * self.stretch**2 * curvature.real_flatness
        flatness = curvature.real_flatness if self.problem.penalised else curvature.flatness
        if noise * self.stretch * flatness > self.proof:
            return math.inf
        bound = noise * self.stretch**2 * flatness
        if bound < harmless or self.whitening is None:
            return bound
        by_class = curvature.inverse_root.reshape(self.problem.n_free, -1, len(curvature.matrix))
        return min(bound, noise * norm((self.whitening.rotation @ by_class).ravel()) ** 2)

    def allow_single(self, guess: Guess) -> bool:
        """Whether a curvature like this may be measured in float32: it must fit its range, and magnify no rounding."""
        if not self._is_dear or self.whitening is not None:
            return False
        sums, scaled = self.problem.sums, self.problem.scaled
        sizes = sums.squares[: scaled.basis.n_polynomial] / sums.n_rows
        magnified = self.problem.magnified().max()
        return bool(1e-12 < sizes.min() <= sizes.max() < 1e12 and guess.flatness * guess.steepest * magnified < _BENIGN)
