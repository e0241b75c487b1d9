"""The residuals and the gradient from the rows, in doubled precision."""

import math
from functools import partial
from operator import add
from typing import Any

import numpy as np

from gradfit.data.block import Block, Coded
from gradfit.descent import plain
from gradfit.descent.problem import Problem
from gradfit.maths.basis import Basis
from gradfit.maths.doubled import Doubled, SlicedMatrix, two_product, two_sum
from gradfit.maths.types import Array

type ExactTotals = tuple[float, list[Doubled]]


def exact_totals(problem: Problem, coefficients: Doubled, n_slices: int) -> tuple[float, Array]:
    """The weighted sum of squared residuals and, for each row of coefficients, of each term times the residual."""
    assert problem.rows is not None
    sums, basis = problem.sums, problem.sums.basis
    offsets = np.zeros(basis.size + 1)
    # The target is the design's last row, so with the coefficient -1 the product is the residual.
    of_target = 0.0 if problem.classes else -1.0
    both = zip(coefficients.high, coefficients.low, strict=True)
    vectors = [Doubled(np.append(high, of_target), np.append(low, 0.0)) for high, low in both]
    if not basis.is_curved:
        # Subtracting the centre is exact if every value is within a factor 2 of it (Sterbenz). Any other column is
        # near enough to 0 to stay as it is, and the intercept makes up for that.
        is_far = basis.reach(sums.low, sums.high) <= np.abs(basis.center) / 2
        left = np.where(is_far, 0.0, basis.center)
        offsets[sums.columns_and_target] = left * basis.scale
        basis = basis.powers_of(basis.center - left, basis.scale)
        for vector in vectors:
            _shift_intercept(vector.high, vector.low, offsets)
    squares, gradients = problem.rows.reduce(partial(_block_totals, basis, problem.classes, vectors, n_slices), _merge)
    # The sum of the residuals is itself a slope, so its multiples are as small as the others and need no care.
    slopes = np.array([gradient.rounded() for gradient in gradients])
    return squares, (slopes - slopes[:, :1] * offsets)[:, :-1]


def _shift_intercept(high: Array, low: Array, offsets: Array) -> None:
    shifts = two_product(high, -offsets)
    parts = [high[0], low[0], *shifts.high.tolist(), shifts.low.sum() - low.dot(offsets)]
    high[0] = math.fsum(parts)
    low[0] = math.fsum([*parts, -high[0]])


def _block_totals(
    basis: Basis, classes: tuple[Any, ...], vectors: list[Doubled], n_slices: int, block: Block
) -> ExactTotals:
    return plain.by_pieces(block, basis, partial(_piece_totals, basis, classes, vectors, n_slices), _merge)


def _merge(first: ExactTotals, second: ExactTotals) -> ExactTotals:
    return first[0] + second[0], list(map(add, first[1], second[1], strict=True))


def _piece_totals(
    basis: Basis, classes: tuple[Any, ...], vectors: list[Doubled], n_slices: int, block: Block
) -> ExactTotals:
    design = _curved_design(block, basis) if basis.is_curved else Doubled(plain.design(block, basis), 0.0)
    sizes = None
    if basis.n_sparse:  # these keep the user's units, but slices need terms of one size
        sizes = np.ldexp(1.0, np.frexp(np.abs(design.high).max(axis=1))[1])
        design.high /= sizes[:, None]
        vectors = [vector * sizes for vector in vectors]
    sliced = SlicedMatrix(design, n_slices)
    residuals = [sliced.times(vector, transposed=True) for vector in vectors]
    if isinstance(block.target, Coded):
        residuals = _class_residuals(residuals, block.target.on(classes) == np.arange(len(classes))[:, None])
    weighted = residuals if block.weights is None else [each * block.weights for each in residuals]
    gradients = [sliced.times(each) for each in weighted]
    squares = float(residuals[0].high.dot(weighted[0].high))
    return squares, gradients if sizes is None else [gradient * sizes for gradient in gradients]


def _class_residuals(scores: list[Doubled], is_label: Array) -> list[Doubled]:
    """float64 will do here: it is only in the sums on either side that digits cancel."""
    rounded = plain.class_scores(np.array([each.high for each in scores]), len(is_label))
    return list(map(Doubled.of, plain.softmax(rounded, is_label, len(scores))[2]))


def _curved_design(block: Block, basis: Basis) -> Doubled:
    # The power of two goes first, since splitting a number near float64's limit overflows.
    digits, exponents = np.frexp(basis.scale[:, None])
    columns = two_sum(plain.raw_columns(block), -basis.center[:, None])
    columns = Doubled(np.ldexp(columns.high, exponents), np.ldexp(columns.low, exponents)) * digits
    design = Doubled.of(np.empty((basis.size + 1, block.n_rows)))
    plain.write_indicators(block, basis, design.high)
    design[1 : basis.n_columns + 1], design[-1] = columns[:-1], columns[-1]
    basis.expand(design)
    return design
