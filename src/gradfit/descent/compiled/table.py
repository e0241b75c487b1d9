"""A block and its basis, described in the plain arrays that a kernel can take."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from gradfit.data.block import Block, Coded
from gradfit.data.chunked import Chunked
from gradfit.data.picked import Picked
from gradfit.descent.compiled.addresses import KINDS, Chunks, columns_of, requests_of, run_of, runs_of
from gradfit.descent.compiled.lanes import WIDTH
from gradfit.descent.compiled.memory import DTYPES, LINE
from gradfit.maths.basis import Basis
from gradfit.maths.types import Array

_ZERO, _ONE = np.broadcast_to(0.0, 1), np.broadcast_to(1.0, 1)
_ALL_ROWS = np.empty(0, np.intp)
# The rows in a panel of at most so many lines.
_HEIGHTS = ((4, 512), (8, 256), (12, 192), (16, 160), (32, 128), (320, 192), (600, 128))


class Load(NamedTuple):
    """How many of each a pass takes from every row, which decides how the rows are best read."""

    scores: int = 0
    gradients: int = 0
    matrices: int = 0
    shuffled: bool = False


class InPlace(NamedTuple):
    """Row-major floating-point columns that never enter the panel: for a few scores, turning them would not pay."""

    address: int
    stride: int
    size: int  # of a value, in bytes
    n_columns: int
    # Their centres and scales, in whole lanes. The last lane ends with the row, at scale 0 where it overlaps.
    frame: Array
    step: int  # the bytes of a coming row to ask for with each lane; 0 where whole lines lie between the rows
    has_gradient: bool  # if so, the gradient asks for half of the coming rows


_NONE_IN_PLACE = InPlace(0, 0, 8, 0, np.empty((2, 0)), 0, False)


class Table(NamedTuple):
    """Kernels work on a panel: a run of rows, with one term in each line of an array.

    Its lines are the polynomial terms, the target, zeros up to `n_dense`, then the weights. Coefficients and
    sums follow the first `n_dense` lines with one place for each indicator or sparse column, or else for each
    column that is read in place.
    """

    # Where the numeric columns, the target and the weights are: see `addresses`.
    columns: Array
    requests: Array
    picked: Array  # the number that each row has there; empty if they follow one another
    center: Array
    scale: Array
    recipe: Array
    lift: float
    target: int
    n_dense: int
    height: int
    weighted: bool
    in_place: InPlace
    # Sparse entries by row, as in CSR. Indicators have `per_row` entries in each row, all of them 1.
    row_starts: Array
    places: Array
    values: Array
    per_row: int


class Layout:
    """Builds a `Table`, and keeps alive the block and the copies whose addresses it holds."""

    def __init__(self, block: Block, basis: Basis, load: Load, classes: tuple[Any, ...] = ()) -> None:
        self.block, self.load, target = block, load, block.target
        if isinstance(target, Coded):
            target = target.on(classes) if classes else None
        elif target is not None and isinstance(block.numbers, np.ndarray):
            target = target[:]  # beside a matrix, which is neither picked nor in chunks
        in_place = _in_place(block, basis, load)
        n_in_place, numbers = in_place.n_columns, block.numbers
        arrays = [] if n_in_place else [numbers] if isinstance(numbers, np.ndarray) else [*numbers]
        arrays += _ZERO if target is None else target, _ONE if block.weights is None else block.weights
        self.arrays, picked = _as_they_lie(arrays)
        self._chunks = Chunks(self.arrays, picked) if Chunked in map(type, self.arrays) else None
        self.runs = self._chunks.runs if self._chunks else [*runs_of(self.arrays[:-2]), *map(run_of, self.arrays[-2:])]
        n_terms = basis.n_polynomial - n_in_place
        fours = n_terms // 4 + 1
        height = (
            (32 if basis.size < 100 else 16) if load.shuffled else _height(4 * fours, n_in_place, block.n_rows, load)
        )
        by_class = load.scores % 4 + sum(divmod(load.gradients, 4))  # see `classes`
        later_sweeps = len(basis.terms.recipe) + fours * by_class + load.matrices * fours * (fours + 1) // 2
        self.table = Table(
            columns_of(self.runs),
            requests_of([] if load.shuffled else self.runs, height, later_sweeps),
            picked,
            basis.center[n_in_place:],
            basis.scale[n_in_place:],
            basis.terms.recipe,
            float(basis.chebyshev),
            n_terms,
            4 * fours,
            height,
            block.weights is not None,
            in_place,
            *_entries(block, basis, load),
        )
        self.width = 4 * fours + basis.size - n_terms

    def stretches(self, start: int, stop: int) -> Iterator[tuple[Table, int, int]]:
        """These rows, cut where any column's chunk ends, each part with the table that leads to it."""
        if self._chunks is None:
            yield self.table, start, stop
            return
        for columns, requests, first, last in self._chunks.between(
            start, stop, self.table.columns, self.table.requests
        ):
            yield Table(columns, requests, *self.table[2:]), first, last

    @cached_property
    def places(self) -> Array:
        """Where each term of the basis, and then the target, stands among a kernel's coefficients."""
        table = self.table
        return np.concatenate([np.arange(table.target), np.arange(table.n_dense, self.width), [table.target]])

    def spread(self, coefficients: Array) -> Array:
        """Rows of coefficients in the kernels' order."""
        split = self.table.target
        spread = np.zeros((len(coefficients), self.width))
        spread[:, :split], spread[:, self.table.n_dense :] = coefficients[:, :split], coefficients[:, split:]
        return spread

    def gathered(self, spread: Array) -> Array:
        """The way back from `spread`."""
        return np.concatenate([spread[..., : self.table.target], spread[..., self.table.n_dense :]], axis=-1)


def _as_they_lie(columns: list[Any]) -> tuple[list[Any], Array]:
    """Columns of types that a kernel reads, and which of their rows it is to take, unless all."""
    columns = [column if column.dtype in KINDS else np.asarray(column, np.float64) for column in columns]
    if (picked := next((column for column in columns if isinstance(column, Picked)), None)) is None:
        return columns, _ALL_ROWS
    return [c.whole if isinstance(c, Picked) else picked.spread_like(c) for c in columns], picked.rows


def _height(n_dense: int, n_in_place: int, n_rows: int, load: Load) -> int:
    """What is read again should fit in the first cache level if it can, and else in the second."""
    if n_in_place:
        return max(2400 // n_in_place // 8 * 8, 8)
    if load.matrices:  # they are summed a band of lines at a time, so width is no reason for a short panel
        n_dense = min(n_dense, 320)
    return next((height for most, height in _HEIGHTS if n_dense <= most), 64 if n_rows > 500 else 16)


def _in_place(block: Block, basis: Basis, load: Load) -> InPlace:
    numbers, count = block.numbers, basis.n_columns
    is_light = 0 < 12 * load.scores <= count and load.scores < 4 and not load.matrices and basis.size == count + 1
    if not (is_light and isinstance(numbers, np.ndarray) and numbers.dtype in DTYPES[:2]):
        return _NONE_IN_PLACE
    if numbers.strides[1] != (size := numbers.itemsize):
        return _NONE_IN_PLACE
    whole, n_lanes = count // WIDTH * WIDTH, -(-count // WIDTH)
    frame = np.zeros((2, n_lanes * WIDTH))
    for line, values in zip(frame, (basis.center, basis.scale), strict=True):
        line[:whole], line[len(line) - count + whole :] = values[:whole], values[whole:-1]
    stride = numbers.strides[0]
    step = -(-stride // n_lanes) if abs(stride) <= size * count + LINE else 0
    return InPlace(numbers.ctypes.data, stride, size, count, frame, step, load.gradients > 0)


def _entries(block: Block, basis: Basis, load: Load) -> tuple[Array, Array, Array, int]:
    # Unsigned indices spare Numba the check for negative ones.
    if block.sparse is not None:
        index = np.int32 if max(block.sparse.nnz, basis.n_sparse) < 2**31 else np.int64
        starts, places = (a.astype(index, copy=False) for a in (block.sparse.indptr, block.sparse.indices))
        unsigned = np.uint32 if index is np.int32 else np.uint64
        arrays = starts.view(unsigned), places.view(unsigned), block.sparse.data
        starts, places, values = (np.require(array, requirements=("C", "A", "W")) for array in arrays)
        # Looking takes half a pass, which only those that come back to the rows repay.
        return starts, places, values, _ones_per_row(starts, values) if load.gradients else 0
    return np.empty(0, np.uint32), block.level_places(basis.levels), np.empty(0), len(block.categories)


def _ones_per_row(starts: Array, values: Array) -> int:
    """If sparse rows are indicators, as from OneHotEncoder, how many each has; else 0."""
    count, rest = divmod(len(values), len(starts) - 1)
    if rest or not count or values[0] != 1:
        return 0
    return count if (values == 1).all() and (np.diff(starts) == count).all() else 0
