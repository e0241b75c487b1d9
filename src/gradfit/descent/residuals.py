"""The squared cost and its gradient from the rows, in doubled precision."""

import numpy as np

from gradfit.data.block import Block
from gradfit.descent import plain
from gradfit.maths.basis import Basis
from gradfit.maths.doubled import Doubled, SlicedMatrix, two_sum

Sums = tuple[float, Doubled]


def exact_totals(basis: Basis, coefficients: Doubled, n_slices: int, block: Block) -> Sums:
    """The weighted sum of squared residuals, and of each term times the residual."""
    # The target is the design's last row, so with the coefficient -1 the product is the residual.
    with_target = Doubled(np.concatenate([coefficients.high, [-1.0]]), np.concatenate([coefficients.low, [0.0]]))
    total = None
    for piece in plain.pieces(block, basis):
        part = _piece_totals(basis, with_target, n_slices, piece)
        total = part if total is None else merge(total, part)
    assert total is not None
    return total


def merge(first: Sums, second: Sums) -> Sums:
    return first[0] + second[0], first[1] + second[1]


def _piece_totals(basis: Basis, coefficients: Doubled, n_slices: int, block: Block) -> Sums:
    design = _design(block, basis)
    sizes = None
    if basis.n_sparse:  # these keep the user's units, but slices need terms of one size
        sizes = np.ldexp(1.0, np.frexp(np.abs(design.high).max(axis=1))[1])
        design = Doubled(design.high / sizes[:, None], design.low / sizes[:, None])
        coefficients = coefficients * sizes
    sliced = SlicedMatrix(design, n_slices)
    residuals = sliced.times(coefficients, transposed=True)
    weighted = residuals if block.weights is None else residuals * block.weights.astype(np.float64)
    gradient = sliced.times(weighted)
    return float(residuals.high.dot(weighted.high)), gradient if sizes is None else gradient * sizes


def _design(block: Block, basis: Basis) -> Doubled:
    raw = plain.raw_design(block)
    raw[0] = 1.0
    center, scale = np.zeros((2, len(raw), 1))
    center[1:, 0], scale[0], scale[1:, 0] = basis.center, 1.0, basis.scale
    columns = two_sum(raw, -center) * scale
    if len(raw) > basis.size:
        return columns
    design = Doubled.of(np.empty((basis.size + 1, block.n_rows)))
    plain.write_indicators(block, basis, design.high)
    design[: len(raw) - 1], design[-1] = columns[:-1], columns[-1]
    basis.expand(design)
    return design
