"""Levels and sparse columns in which some class never occurs, which show a split before any step is taken."""

from functools import partial
from operator import add
from typing import Any

import numpy as np

from gradfit.data.block import Block, Coded
from gradfit.descent.problem import Problem
from gradfit.maths.basis import Basis
from gradfit.maths.types import Array

# A score this far behind leaves a class a share of 1e-15.
_OUT_OF_SIGHT = 35.0
# A column's values may differ by this factor. Its coefficient must suit the least, without swamping other scores.
_MOST_RANGE = 1e3


def evident_split(problem: Problem) -> Array | None:
    """Coefficients in the basis that put each such class out of sight in those rows, and change no other row."""
    basis = problem.scaled.basis
    if basis.size == basis.n_polynomial:
        return None
    assert problem.rows is not None
    pushes = np.zeros((len(problem.classes), basis.size))
    on_entries = pushes[:, basis.n_polynomial :]
    if basis.levels:
        counts = problem.rows.reduce(partial(_level_counts, basis, problem.classes), add)
        on_entries[counts == 0] = -_OUT_OF_SIGHT
        for own in np.split(on_entries, np.cumsum([len(levels) for levels in basis.levels[:-1]], dtype=int), axis=1):
            pushes[:, 0] += own[:, 0]  # the reference level has no coefficient of its own
            own -= own[:, :1].copy()
        if not problem.scaled.has_intercept:  # the first category then keeps every level, and stands in for it
            on_entries[:, : len(basis.levels[0])] += pushes[:, :1]
            pushes[:, 0] = 0.0
    elif problem.is_one_block:
        on_entries[:] = _sparse_pushes(problem.rows.gather(), problem.classes)
    split: Array = pushes[1:] - pushes[0]
    return split if split.any() else None


def _level_counts(basis: Basis, classes: tuple[Any, ...], block: Block) -> Array:
    """For each class, and each level of each category in turn."""
    assert isinstance(block.target, Coded)
    labels, counts = block.target.on(classes), []
    for category, levels in zip(block.categories, basis.levels, strict=True):
        cells = np.ravel_multi_index((labels, category.on(levels)), (len(classes), len(levels)))
        counts.append(np.bincount(cells, minlength=len(classes) * len(levels)).reshape(len(classes), -1))
    return np.concatenate(counts, axis=1)


def _sparse_pushes(block: Block, classes: tuple[Any, ...]) -> Array:
    assert isinstance(block.target, Coded)
    entries, labels = block.sparse, block.target.on(classes)
    sizes = entries if entries.data.min(initial=0.0) >= 0 else abs(entries)
    is_absent = np.array([(labels == k) @ sizes for k in range(len(classes))]) == 0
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
