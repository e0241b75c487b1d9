"""A block and its basis, described in the plain arrays that a kernel can take."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from gradfit.data.block import Block, Coded
from gradfit.descent.compiled.memory import DTYPES
from gradfit.maths.basis import Basis
from gradfit.maths.types import Array

_KINDS = {dtype: kind for kind, dtype in enumerate(DTYPES)}
_ZERO, _ONE = np.broadcast_to(0.0, 1), np.broadcast_to(1.0, 1)


class Table(NamedTuple):
    """Kernels work on a panel: a few hundred rows, with one term in each line of an array.

    Its lines are the polynomial terms, the target, zeros up to `n_dense`, then the weights. Coefficients and
    sums follow the first `n_dense` lines with one place for each indicator or sparse column.
    """

    # For each numeric column, the target and the weights: address, stride, kind, and a start and step to prefetch.
    columns: Array
    center: Array
    scale: Array
    recipe: Array
    lift: float
    target: int
    n_dense: int
    height: int
    weighted: bool
    # Sparse entries by row, as in CSR. Indicators have `per_row` entries in each row, all of them 1.
    row_starts: Array
    places: Array
    values: Array
    per_row: int


class Layout:
    """Builds a `Table`, and keeps alive the arrays whose addresses it holds."""

    def __init__(self, block: Block, basis: Basis, classes: tuple[Any, ...] = ()) -> None:
        target = block.target
        if isinstance(target, Coded):
            target = target.on(classes) if classes else None
        extras = [_ZERO if target is None else target, _ONE if block.weights is None else block.weights]
        numbers = block.numbers
        arrays = [numbers, *extras] if isinstance(numbers, np.ndarray) and numbers.size else [*block.columns, *extras]
        self.arrays = [array if array.dtype in _KINDS else array.astype(np.float64) for array in arrays]
        n_dense = (basis.n_polynomial + 4) // 4 * 4
        # Two panels should fit in the first cache level if they can, and else one in the second.
        height = 512 if n_dense <= 4 else 256 if n_dense <= 200 else 128 if n_dense <= 600 else 64
        self.table = Table(
            _addresses(self.arrays, height),
            basis.center,
            basis.scale,
            basis.terms.recipe,
            float(basis.chebyshev),
            basis.n_polynomial,
            n_dense,
            height,
            block.weights is not None,
            *_entries(block, basis),
        )
        self.width = n_dense + basis.size - basis.n_polynomial

    @cached_property
    def places(self) -> Array:
        """Where each term of the basis, and then the target, stands among a kernel's coefficients."""
        return np.append(self.gathered(np.arange(self.width)), self.table.target)

    def spread(self, coefficients: Array) -> Array:
        """Rows of coefficients in the kernels' order."""
        spread = np.zeros((len(coefficients), self.width))
        split = self.table.target
        spread[:, :split], spread[:, self.table.n_dense :] = coefficients[:, :split], coefficients[:, split:]
        return spread

    def gathered(self, spread: Array) -> Array:
        """The way back from `spread`."""
        return np.concatenate([spread[..., : self.table.target], spread[..., self.table.n_dense :]], axis=-1)

    def symmetric(self, lower: Array) -> Array:
        """A kernel's lower triangle as a whole matrix over the terms and the target."""
        whole: Array = (np.tril(lower) + np.tril(lower, -1).T)[np.ix_(self.places, self.places)]
        return whole


def _addresses(arrays: list[Array], height: int) -> Array:
    parts = []
    for array in arrays:
        stride, size = array.strides[0], array.itemsize
        kind = _KINDS[array.dtype] + len(DTYPES) * (stride == size)
        entry = [array.__array_interface__["data"][0], stride, kind, 0, size]
        parts.append(np.tile(entry, (array.shape[1], 1)) if array.ndim == 2 else [entry])
        if array.ndim == 2:
            parts[-1][:, 0] += np.arange(array.shape[1]) * array.strides[1]  # type: ignore[call-overload]
    columns: Array = np.concatenate(parts, dtype=np.int64)
    address, stride, _, ahead, step = columns.T
    # Columns of a row-major array share their cache lines, so each prefetches its share of the next panel.
    shared = stride > step
    if count := np.count_nonzero(shared):
        step[shared] = stride[shared] // count
        ahead[shared] = np.arange(count) * height * step[shared]
    ahead += address + height * stride
    return columns


def _entries(block: Block, basis: Basis) -> tuple[Array, Array, Array, int]:
    # Unsigned indices spare Numba the check for negative ones.
    if block.sparse is not None:
        index = np.int32 if max(block.sparse.nnz, basis.n_sparse) < 2**31 else np.int64
        starts, places = (a.astype(index, copy=False) for a in (block.sparse.indptr, block.sparse.indices))
        unsigned = np.uint32 if index is np.int32 else np.uint64
        arrays = starts.view(unsigned), places.view(unsigned), block.sparse.data
        starts, places, values = (np.require(array, requirements=("C", "A", "W")) for array in arrays)
        return starts, places, values, 0
    places, first = np.empty((block.n_rows, len(block.categories)), np.uint32), 0
    for position, (category, levels) in enumerate(zip(block.categories, basis.levels, strict=True)):
        np.add(category.on(levels), first, out=places[:, position], dtype=np.uint32, casting="unsafe")
        first += len(levels)
    return np.empty(0, np.uint32), places.ravel(), np.empty(0), len(block.categories)
