"""The squared cost and its gradient from the rows, in doubled precision."""

import math
from functools import partial, reduce

import numpy as np

from gradfit.data.block import Block
from gradfit.data.source import Source
from gradfit.descent import plain
from gradfit.maths.basis import Basis
from gradfit.maths.doubled import Doubled, SlicedMatrix, two_product, two_sum
from gradfit.maths.sums import Sums
from gradfit.maths.types import Array

type ExactTotals = tuple[float, Doubled]


def exact_totals(rows: Source, sums: Sums, coefficients: Doubled, n_slices: int) -> tuple[float, Array]:
    """The weighted sum of squared residuals, and of each term times the residual."""
    # The target is the design's last row, so with the coefficient -1 the product is the residual.
    high, low = np.concatenate([coefficients.high, [-1.0]]), np.concatenate([coefficients.low, [0.0]])
    basis, offsets = sums.basis, np.zeros(len(high))
    if not basis.is_curved:
        # Subtracting the centre is exact if every value is within a factor 2 of it (Sterbenz). Any other column is
        # near enough to 0 to stay as it is, and the intercept makes up for that.
        is_far = basis.reach(sums.low, sums.high) <= np.abs(basis.center) / 2
        left = np.where(is_far, 0.0, basis.center)
        offsets[sums.columns_and_target] = left * basis.scale
        basis = basis.powers_of(basis.center - left, basis.scale)
        shifts = two_product(high, -offsets)
        parts = [high[0], low[0], *shifts.high.tolist(), shifts.low.sum() - low.dot(offsets)]
        high[0] = math.fsum(parts)
        low[0] = math.fsum([*parts, -high[0]])
    squares, gradient = rows.reduce(partial(_block_totals, basis, Doubled(high, low), n_slices), _merge)
    # The sum of the residuals is itself a slope, so its multiples are as small as the others and need no care.
    slopes = gradient.rounded()
    return squares, (slopes - slopes[0] * offsets)[:-1]


def _block_totals(basis: Basis, coefficients: Doubled, n_slices: int, block: Block) -> ExactTotals:
    return reduce(_merge, (_piece_totals(basis, coefficients, n_slices, piece) for piece in plain.pieces(block, basis)))


def _merge(first: ExactTotals, second: ExactTotals) -> ExactTotals:
    return first[0] + second[0], first[1] + second[1]


def _piece_totals(basis: Basis, coefficients: Doubled, n_slices: int, block: Block) -> ExactTotals:
    design = _curved_design(block, basis) if basis.is_curved else Doubled(plain.design(block, basis), 0.0)
    sizes = None
    if basis.n_sparse:  # these keep the user's units, but slices need terms of one size
        sizes = np.ldexp(1.0, np.frexp(np.abs(design.high).max(axis=1))[1])
        design.high /= sizes[:, None]
        coefficients = coefficients * sizes
    sliced = SlicedMatrix(design, n_slices)
    residuals = sliced.times(coefficients, transposed=True)
    weighted = residuals if block.weights is None else residuals * block.weights.astype(np.float64)
    gradient = sliced.times(weighted)
    return float(residuals.high.dot(weighted.high)), gradient if sizes is None else gradient * sizes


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
