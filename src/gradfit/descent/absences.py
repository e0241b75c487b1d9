"""Levels and sparse columns in which some class never occurs, which show a split before any step is taken."""

import math
from typing import Any

import numpy as np

from gradfit.data.block import Coded
from gradfit.descent.problem import Problem
from gradfit.maths.types import Array

# A score this far behind leaves a class a share of 1e-15.
_OUT_OF_SIGHT = 35.0
# A column's values may differ by this factor. Its coefficient must suit the least, without swamping other scores.
_MOST_RANGE = 1e3


def evident_split(problem: Problem) -> Array | None:
    """Coefficients in the basis that put each such class out of sight in those rows, and change no other row."""
    basis = problem.scaled.basis
    if basis.size == basis.n_polynomial or (basis.levels and not problem.scaled.has_intercept):
        return None
    assert problem.rows is not None
    block = problem.rows.gather()
    assert isinstance(block.target, Coded)
    labels, n_classes = block.target.on(problem.classes), len(problem.classes)
    pushes, first = np.zeros((n_classes, basis.size)), basis.n_polynomial
    for category, levels in zip(block.categories, basis.levels, strict=True):
        cells = np.ravel_multi_index((labels, category.on(levels)), shape := (n_classes, len(levels)))
        own = -_OUT_OF_SIGHT * (np.bincount(cells, minlength=math.prod(shape)).reshape(shape) == 0)
        pushes[:, 0] += own[:, 0]  # the reference level has no coefficient of its own
        pushes[:, first : first + len(levels)] = own - own[:, :1]
        first += len(levels)
    if block.sparse is not None:
        pushes[:, first:] = _sparse_pushes(block.sparse, labels, n_classes)
    split: Array = pushes[1:] - pushes[0]
    return split if split.any() else None


def _sparse_pushes(entries: Any, labels: Array, n_classes: int) -> Array:
    sizes = entries if entries.data.min(initial=0.0) >= 0 else abs(entries)
    is_absent = np.array([(labels == k) @ sizes for k in range(n_classes)]) == 0
    suspects = np.flatnonzero(is_absent.any(axis=0) & ~is_absent.all(axis=0))
    pushes = np.zeros(is_absent.shape)
    if len(suspects):
        pushes[:, suspects] = is_absent[:, suspects] * -_OUT_OF_SIGHT / _least_values(entries[:, suspects].tocsc())
    return pushes


def _least_values(columns: Any) -> Array:
    """The nearest to 0 of each column's other values; infinite where they differ in sign, or greatly in size."""
    columns.eliminate_zeros()
    low, high = (end.reduceat(columns.data, columns.indptr[:-1]) for end in (np.minimum, np.maximum))
    least, most = np.where(low > 0, [low, high], [high, low])
    return np.where((np.sign(low) == np.sign(high)) & (abs(most) <= _MOST_RANGE * abs(least)), least, np.inf)
