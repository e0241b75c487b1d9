"""Which terms depend on others, where there is no matrix to examine."""

import numpy as np

from gradfit.descent.objectives import curvature_at_origin
from gradfit.descent.problem import Optimum, Problem
from gradfit.maths.types import Array


def dependent_terms(problem: Problem, optimum: Optimum) -> Array | None:
    """Constant terms, and those in which a random vector keeps something that no row's score can see."""
    scaled = problem.scaled
    varies = scaled.factor > 0
    dependent: Array = ~varies | (np.count_nonzero(varies) > problem.sums.n_rows)
    dependent[0] &= not scaled.has_intercept
    # Where the descent itself could not finish, the search would not either.
    if optimum.status == "converged" and not dependent[1:].all():
        probe = probe_for(problem)
        unseen = curvature_at_origin(problem, scaled, None).flat_part(probe.ravel())
        if unseen is not None:
            dependent |= unseen.reshape(probe.shape).any(axis=0)
    return dependent if dependent.any() else None


def probe_for(problem: Problem) -> Array:
    """Coefficients with a part in every direction, less those of constant terms."""
    return np.random.default_rng(0).standard_normal((problem.n_free, len(problem.kept))) * (problem.scaled.factor > 0)
