"""Whether the classes can be split, so that no finite optimum exists.

Only a direction that is checked against every row counts: one along which no row's own class loses ground,
and some row's gains. The rows are read for this only once the descent gives cause.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from gradfit.data.block import Block, Coded
from gradfit.descent import passes, plain
from gradfit.descent.curvature import MatrixCurvature
from gradfit.descent.objectives import RowCost
from gradfit.descent.problem import Problem
from gradfit.maths.basis import Basis
from gradfit.maths.types import EPSILON, Array

# The curvature at which the split rows no longer move the others' probabilities.
FLAT = 1e-12
_WIDE_FLAT = 1e-7


def find_split(objective: RowCost, theta: Array, step: Array | None, flat_below: float = FLAT) -> Array | None:
    """Coefficients in the basis that split the classes, if the descent so far points at any."""
    return next(filter(partial(is_split, objective), _candidates(objective, theta, step, flat_below)), None)


def is_split(objective: RowCost, direction: Array) -> bool:
    measure = partial(_margins, objective.coordinates.basis, objective.classes, direction)
    worst, best = objective.reader.rows.reduce(measure, _greater)
    rounding = 8 * EPSILON * np.abs(direction).sum()
    return bool(best > 1e3 * rounding and worst <= 1e-10 * best + rounding)


def _candidates(objective: RowCost, theta: Array, step: Array | None, flat_below: float) -> Iterator[Array]:
    def in_basis(walked: Array) -> Array:
        return objective.coordinates.push(walked.reshape(objective.n_free, -1))

    if step is None:
        if objective.wrong == 0 and theta.any():
            yield in_basis(theta)
        return
    curvature = objective.curvature()
    if isinstance(curvature, MatrixCurvature):
        if curvature.flatness > 1 / flat_below and (values := curvature.eigen[0])[0] < flat_below:
            flat = curvature.eigen[1][:, values < 1e3 * max(values[0], FLAT)]
            yield in_basis(flat @ (theta @ flat))
            yield in_basis(step)
    elif curvature.flattest < _WIDE_FLAT:
        # Among sparse columns the usual cause is one that only a single class has.
        moves = in_basis(step)
        moves[:, 0] = 0.0
        yield np.where(abs(moves) == abs(moves).max(), moves, 0.0)
        yield in_basis(step)


def _greater(first: Array, second: Array) -> Array:
    return np.where(first > second, first, second)


def _margins(basis: Basis, classes: tuple[Any, ...], direction: Array, block: Block) -> Array:
    """The most that any row's own class loses to another, and the most that it gains."""
    assert isinstance(block.target, Coded)
    scores = plain.class_scores(passes.scores(block, basis, direction)[0], len(classes))
    own = scores[block.target.on(classes), np.arange(block.n_rows)]
    return np.array([(scores.max(axis=0) - own).max(), (own - scores.min(axis=0)).max()])


def splitting_terms(problem: Problem, direction: Array) -> tuple[int, ...]:
    """The terms that each split off a class alone, or else all those that the direction uses."""
    sizes = np.abs(direction[:, problem.kept] * problem.scaled.spread).max(axis=0)
    return lone_splitters(problem) or tuple(term for term in problem.kept[sizes > 1e-6 * sizes.max()].tolist() if term)


def lone_splitters(problem: Problem) -> tuple[int, ...]:
    """With an intercept, any of these is itself proof of a split."""
    assert problem.rows is not None
    if problem.is_wide:
        return ()
    ends = problem.rows.reduce(partial(_class_ends, problem.scaled.basis, problem.classes), _greater)
    high, low = ends[0], -ends[1]
    # For each class and term, the gap between that class's values and all the others'.
    gaps = np.array([
        np.maximum(low[k] - np.delete(high, k, 0).max(axis=0), np.delete(low, k, 0).min(axis=0) - high[k])
        for k in range(len(high))
    ]).max(axis=0)  # fmt: skip
    touching = (gaps == 0) & (high.max(axis=0) > low.min(axis=0))
    return tuple(np.flatnonzero(gaps > 0 if (gaps > 0).any() else touching).tolist())


def _class_ends(basis: Basis, classes: tuple[Any, ...], block: Block) -> Array:
    """Each term's greatest value in each class, and minus its least."""
    ends = np.full((2, len(classes), basis.size), -np.inf)
    powers = replace(basis, levels=(), n_sparse=0)
    for piece in plain.pieces(replace(block, categories=(), sparse=None), powers):
        assert isinstance(piece.target, Coded)
        terms, labels = plain.design(piece, powers)[:-1], piece.target.on(classes)
        for k in np.unique(labels):
            own, known = terms[:, labels == k], ends[:, k, : powers.size]
            np.maximum(known, [own.max(axis=1), -own.min(axis=1)], out=known)
    if basis.size > powers.size:
        assert isinstance(block.target, Coded)
        labels = block.target.on(classes)
        for k in np.unique(labels):
            ends[:, k, powers.size :] = _indicator_ends(basis, block, np.flatnonzero(labels == k))
    return ends


def _indicator_ends(basis: Basis, block: Block, rows: Array) -> Array:
    """The same for levels and sparse columns among these rows, with no design built."""
    parts = []
    for category, levels in zip(block.categories, basis.levels, strict=True):
        counts = np.bincount(category.on(levels)[rows], minlength=len(levels))
        parts.append([counts > 0, -1.0 * (counts == len(rows))])
    if block.sparse is not None:
        own = block.sparse[rows].astype(np.float64).tocsc()
        parts.append([own.max(axis=0).toarray().ravel(), -own.min(axis=0).toarray().ravel()])
    return np.concatenate(parts, axis=1)
