"""Passes over a block in NumPy, a cache-sized piece at a time: for small jobs and careful ones."""

from collections.abc import Iterator
from functools import reduce
from operator import add
from typing import Any

import numpy as np

from gradfit.data.block import Block, Coded
from gradfit.descent.question import Question, Totals
from gradfit.maths import losses
from gradfit.maths.basis import Basis
from gradfit.maths.coordinates import Coordinates
from gradfit.maths.sums import Sums, is_wide
from gradfit.maths.types import Array

_PIECE_CELLS = 1 << 16


def pieces(block: Block, basis: Basis) -> Iterator[Block]:
    # BLAS wants a few hundred rows, however wide they are, up to where that would take real memory.
    step = max(_PIECE_CELLS // basis.size, min(512, 64 * _PIECE_CELLS // basis.size), 1)
    if block.n_rows <= step:
        yield block
    else:
        yield from (block[start : start + step] for start in range(0, block.n_rows, step))


def raw_columns(block: Block) -> Array:
    """The numeric columns and then the target (zeros, if it is no number), one in each row."""
    numbers = block.numbers
    is_matrix = isinstance(numbers, np.ndarray)
    raw = np.empty(((numbers.shape[1] if is_matrix else len(numbers)) + 1, block.n_rows))  # type: ignore[union-attr]
    if len(raw) > 1:
        raw[:-1] = numbers.T if is_matrix else numbers  # type: ignore[union-attr]
    raw[-1] = block.target if isinstance(block.target, np.ndarray) else 0.0
    return raw


def design(block: Block, basis: Basis, raw: Array | None = None) -> Array:
    """The terms of the basis and then the target, one in each row."""
    columns = (raw_columns(block) if raw is None else raw) - basis.center[:, None]
    columns *= basis.scale[:, None]
    matrix = with_indicators(block, basis)
    matrix[1 : basis.n_columns + 1], matrix[-1] = columns[:-1], columns[-1]
    basis.expand(matrix)
    return matrix


def with_indicators(block: Block, basis: Basis) -> Array:
    """Room for a design, with the terms that involve no rounding filled in."""
    matrix, first = np.empty((basis.size + 1, block.n_rows)), basis.n_polynomial
    matrix[0] = 1.0
    if first < basis.size:
        matrix[first:] = 0.0
        for category, levels in zip(block.categories, basis.levels, strict=True):
            matrix[first:][category.on(levels), np.arange(block.n_rows)] = 1.0
            first += len(levels)
        if block.sparse is not None:
            rows = np.repeat(np.arange(block.n_rows), np.diff(block.sparse.indptr))
            matrix[first:][block.sparse.indices, rows] = block.sparse.data
    return matrix


def sums(block: Block, basis: Basis) -> Sums:
    return reduce(Sums.plus, (_sums(piece, basis) for piece in pieces(block, basis)))


def _sums(block: Block, basis: Basis) -> Sums:
    raw = raw_columns(block)
    return sums_of(design(block, basis, raw), block.weights, basis, raw.min(axis=1), raw.max(axis=1))


def sums_of(matrix: Array, weights: Array | None, basis: Basis, low: Array, high: Array) -> Sums:
    n_rows = matrix.shape[1]
    if weights is not None:
        matrix = matrix * np.sqrt(weights, dtype=np.float64)
    if is_wide(basis):
        return Sums(basis, n_rows, low, high, matrix @ matrix[0], np.einsum("ij,ij->i", matrix, matrix), None)
    return Sums.of(basis, n_rows, low, high, matrix.dot(matrix.T))


def scores(block: Block, basis: Basis, coefficients: Array) -> tuple[Array, bool]:
    """One row for each row of coefficients, and whether all are finite."""
    numbers = block.numbers
    if isinstance(numbers, np.ndarray) and basis.size == basis.n_columns + 1 > 1 and _is_near_zero(basis):
        slopes = coefficients[:, 1:] * basis.scale[:-1]
        parts = [slopes.dot(numbers.T)]
        parts[0] += coefficients[:, :1] - slopes.dot(basis.center[:-1, None])
    else:
        parts = [coefficients.dot(design(piece, basis)[:-1]) for piece in pieces(block, basis)]
    result = parts[0] if len(parts) == 1 else np.concatenate(parts, axis=1)
    return result, bool(np.isfinite(result).all())


def _is_near_zero(basis: Basis) -> bool:
    """Whether the columns can be used uncentred at the price of a few bits."""
    return bool(np.abs(basis.center[:-1] * basis.scale[:-1]).max() < 32)


class Walked:
    """Rows in the walked coordinates, which a small job keeps for all its steps."""

    def __init__(self, block: Block, coordinates: Coordinates, classes: tuple[Any, ...]) -> None:
        matrix = design(block, coordinates.basis)
        self.terms = coordinates.pull_rows(matrix[:-1])
        self.weights: Any = 1.0 if block.weights is None else block.weights.astype(np.float64, copy=False)
        if isinstance(block.target, Coded):
            self.labels = block.target.on(classes)
            self.target = (self.labels == np.arange(len(classes))[:, None]).astype(np.float64)
        else:
            self.target = (matrix[-1] - coordinates.target_mean) / coordinates.target_spread

    def scores(self, theta: Array) -> Array:
        """For every class, the reference too."""
        scores = np.zeros(self.target.shape)
        np.dot(theta, self.terms, out=scores[-len(theta) :])
        return scores

    def totals(self, question: Question) -> Totals:
        if question.classes:
            return self._log_loss(question)
        along = question.direction
        residual = question.theta.dot(self.terms) - self.target if along is None else along.dot(self.terms)
        cost = (self.weights * losses.squared_loss(residual)).sum()
        return Totals(float(cost), (self.weights * residual).dot(self.terms.T))

    def _log_loss(self, question: Question) -> Totals:
        is_label, weights, n_free = self.target, self.weights, len(question.theta)
        scores = self.scores(question.theta)
        top = scores.max(axis=0)
        odds = losses.odds(scores, top)
        all_odds = odds.sum(axis=0)
        shares = odds / all_odds
        cost = (weights * losses.log_loss((is_label * scores).sum(axis=0), top, all_odds)).sum()
        if question.direction is None:
            wrong_share = (shares - is_label * shares).sum(axis=0)
            slopes = losses.class_slope(is_label[-n_free:], shares[-n_free:], wrong_share)
        else:
            changes = self.scores(question.direction)
            slopes = losses.slope_change(shares, changes, (shares * changes).sum(axis=0))[-n_free:]
        wrong = (weights * (likeliest(scores) != self.labels)).sum()
        result = Totals(float(cost), (weights * slopes).dot(self.terms.T), float(wrong))
        if question.with_hessian:
            result.hessian = self._hessian(shares, n_free)
        return result

    def _hessian(self, shares: Array, n_free: int) -> Array:
        free = len(shares) - n_free
        hessian = np.empty((n_free, len(self.terms)) * 2)
        for a in range(n_free):
            share = shares[free + a]
            for b in range(a + 1):
                others = -shares[free + b] if b < a else sum(s for k, s in enumerate(shares) if k != free + a)
                bend = self.weights * losses.class_coupling(share, others)
                hessian[a, :, b] = hessian[b, :, a] = (self.terms * bend).dot(self.terms.T)
        return hessian


def likeliest(scores: Array) -> Array:
    """The class with the highest score; the first, if several tie."""
    best: Array = (scores[1] > scores[0]).view(np.int8) if len(scores) == 2 else scores.argmax(axis=0)
    return best


def totals(block: Block, question: Question) -> Totals:
    coordinates = question.coordinates
    parts = (Walked(piece, coordinates, question.classes) for piece in pieces(block, coordinates.basis))
    return reduce(add, (part.totals(question) for part in parts))
