"""Which terms depend on others, where there is no matrix to examine."""

import numpy as np

from gradfit.descent.conjugate import ProductCurvature
from gradfit.descent.objectives import RowCost
from gradfit.descent.problem import Problem
from gradfit.maths.types import Array


def dependent_terms(problem: Problem, unseen: Array | None) -> Array | None:
    """Constant terms, and those in which a random vector keeps something `unseen` by any row's score."""
    varies = problem.scaled.factor > 0
    dependent: Array = ~varies | _outnumber_rows(problem)
    dependent[0] &= not problem.scaled.has_intercept
    if unseen is not None:
        dependent |= unseen.reshape(problem.n_free, -1).any(axis=0)
    return dependent if dependent.any() else None


def unseen_by(objective: RowCost) -> Array | None:
    """For squared loss, whose curvature is the same everywhere."""
    problem = objective.problem
    if _outnumber_rows(problem):
        return None
    objective(problem.start(problem.scaled))
    curvature = objective.curvature()
    assert isinstance(curvature, ProductCurvature)
    return curvature.flat_part(probe_for(problem).ravel())


def _outnumber_rows(problem: Problem) -> bool:
    return bool(np.count_nonzero(problem.scaled.factor) > problem.sums.n_rows)


def probe_for(problem: Problem) -> Array:
    """Coefficients with a part in every direction, less those of constant terms."""
    return np.random.default_rng(0).standard_normal((problem.n_free, len(problem.kept))) * (problem.scaled.factor > 0)
