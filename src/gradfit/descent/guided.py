"""A bound on a logistic fit's error from products with its curvature, where the matrix would cost far more."""

import math
import weakref

import numpy as np

from gradfit.descent.conjugate import ProductCurvature
from gradfit.descent.curvature import Guess
from gradfit.descent.margins import Margins
from gradfit.descent.objectives import RowCost
from gradfit.descent.question import Question
from gradfit.maths.types import Array, norm

# Where the curvature is under this share of the guess, the classes may all but split, which only the matrix can tell.
_LEAST_SHARE = 1e-3


class GuidedCurvature(ProductCurvature):
    """It is searched in coordinates where a guess at it is even, so related columns cost no more products."""

    def __init__(self, objective: RowCost, theta: Array, guess: Guess, budget: float) -> None:
        question = Question(objective.coordinates, objective.classes, theta.reshape(objective.n_free, -1))
        cost = weakref.proxy(objective)  # a cycle would keep the rows alive after the fit
        super().__init__(lambda direction: cost.curvature_times(question, direction), len(theta), len(theta))

        def even_times(vector: Array) -> Array:
            return guess.evened(vector, self.times(guess.unevened(vector)))[1]

        even = ProductCurvature(even_times, len(theta), len(theta), budget)
        unseen = even.flat_part(np.random.default_rng(0).standard_normal(len(theta)))
        is_found = unseen is not None and not unseen.any() and even.flattest > _LEAST_SHARE
        self._guess, self.real_flatness = guess, guess.flatness / even.flattest if is_found else math.inf

    def distance(self, slope: Array) -> float:
        return self.real_flatness * norm(self._guess.evened(slope, slope)[1]) / math.sqrt(self._guess.flatness)

    def settles(self, slope: Array, margins: Margins, loss: float, tol: float) -> bool:
        """Whether it proves that an optimum lies close to where it was searched, and float64 slopes can find that."""
        return self.distance(slope) < margins.proof and margins.moved_by_rounding(self, loss, tol) < tol
