"""A run of rows, held as views of the user's own memory wherever possible."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from gradfit.data.picked import Picked
from gradfit.errors import DataError
from gradfit.maths.types import Array

MAX_LEVELS = 1000


@dataclass(frozen=True, slots=True)
class Coded:
    """A categorical column: row i holds `levels[codes[i]]`. The levels are sorted."""

    codes: Array
    levels: tuple[Any, ...]

    def __getitem__(self, rows: slice | Array) -> Coded:
        return Coded(self.codes[rows], self.levels)

    def __len__(self) -> int:
        return len(self.codes)

    def on(self, levels: tuple[Any, ...]) -> Array:
        """The codes under a list of levels that includes these."""
        if levels == self.levels:
            return self.codes
        position = {level: code for code, level in enumerate(levels)}
        recoded: Array = np.array([position[level] for level in self.levels], np.int32)[self.codes]
        return recoded

    def trimmed(self) -> Coded:
        """Without the levels that no row holds."""
        present = np.bincount(self.codes, minlength=len(self.levels)) > 0
        levels = tuple(level for level, kept in zip(self.levels, present, strict=True) if kept)
        return Coded((np.cumsum(present, dtype=np.int32) - 1)[self.codes], levels)


@dataclass(slots=True)
class Block:
    """Rows with their features grouped by kind, each group in the order of the schema.

    `numbers` is a 2-D array, or a sequence of 1-D columns; any strides and any real dtype will do. Such columns, and
    a numeric target beside them, may be `Chunked` or `Picked`.
    """

    n_rows: int
    numbers: Array | Sequence[Array]
    categories: tuple[Coded, ...] = ()
    sparse: Any = None  # a SciPy CSR array
    target: Array | Coded | None = None
    weights: Array | None = None  # float64, since they are multiplied and added up as they are
    start: int = 0  # how many rows came before these, where that is known
    # A block just parsed from a file costs more to read than to sum, so it does not repay loading Numba.
    parsed: bool = False
    # What the reader counted on the way, under keys of its own. Tallies add up across blocks.
    tally: Counter[Any] = field(default_factory=Counter)

    @property
    def columns(self) -> Sequence[Array]:
        return self.numbers.T if isinstance(self.numbers, np.ndarray) else self.numbers  # type: ignore[return-value]

    @property
    def n_cells(self) -> int:
        stored = 0 if self.sparse is None else self.sparse.nnz
        return int(self.n_rows * (len(self.columns) + len(self.categories) + 1) + stored)

    @property
    def numeric_target(self) -> Array | float:
        """0 if the target is no number."""
        return 0.0 if self.target is None or isinstance(self.target, Coded) else np.asarray(self.target)

    def by_column(self) -> Array:
        """The numeric features with one column in each row; a copy only if they lie apart."""
        if isinstance(self.numbers, np.ndarray):
            return self.numbers.T
        return np.array(self.numbers, np.float64).reshape(len(self.numbers), self.n_rows)

    def level_places(self, levels: tuple[tuple[Any, ...], ...]) -> Array:
        """For each row in turn, where its level of each category stands among all these levels."""
        places, first = np.empty((self.n_rows, len(self.categories)), np.uint32), 0
        for position, (category, own) in enumerate(zip(self.categories, levels, strict=True)):
            np.add(category.on(own), first, out=places[:, position], dtype=np.uint32, casting="unsafe")
            first += len(own)
        return places.ravel()

    def some_columns(self, positions: Array) -> Array | list[Array]:
        """Of the numeric features."""
        if isinstance(self.numbers, np.ndarray):
            return _rows_of(self.numbers.T, positions).T
        return [self.numbers[position] for position in positions.tolist()]

    def __getitem__(self, rows: slice | Array) -> Block:
        """The rows that a slice or an array of row numbers picks."""
        numbers = self.numbers
        return Block(
            len(range(self.n_rows)[rows]) if isinstance(rows, slice) else len(rows),
            _rows_of(numbers, rows) if isinstance(numbers, np.ndarray) else _rows_of_each(numbers, rows),
            tuple(category[rows] for category in self.categories),
            None if self.sparse is None else _sparse_rows(self.sparse, rows),
            None if self.target is None else self.target[rows],
            None if self.weights is None else self.weights[rows],
            self.start + ((rows.start or 0) if isinstance(rows, slice) else 0),
            self.parsed,
        )

    def with_positive_weights(self, name: str = "The weights", copy: bool = True) -> Block:
        """Without the rows of weight zero, or any level that only they hold."""
        if self.weights is None or not self.n_rows or check_weights(self.weights, name, self.start) > 0:
            return self
        rows = np.flatnonzero(self.weights != 0)
        if copy:
            kept = self[rows]
        else:
            kept = replace(self, numbers=())[rows]
            kept.numbers = [Picked(column, rows) for column in self.columns]  # type: ignore[misc]
        return replace(
            kept,
            categories=tuple(category.trimmed() for category in kept.categories),
            target=kept.target.trimmed() if isinstance(kept.target, Coded) else kept.target,
            tally=self.tally + Counter({WEIGHTLESS: self.n_rows - kept.n_rows}),
        )


WEIGHTLESS = "rows of weight zero"
SIGN = "sign"  # (SIGN, column, sign) is in the tally for each currency or % among the cells


def _rows_of(matrix: Array, rows: slice | Array) -> Array:
    """`take` is twice as quick as indexing, but would first copy a matrix whose values do not lie together."""
    if isinstance(rows, slice) or not isinstance(matrix, np.ndarray) or rows.dtype == bool or not matrix.flags.forc:
        return matrix[rows]
    return matrix.take(rows, axis=0) if matrix.flags.c_contiguous else matrix.T.take(rows, axis=1).T


def _sparse_rows(matrix: Any, rows: slice | Array) -> Any:
    """For a run of rows, SciPy would test each value's column, twice."""
    if not isinstance(rows, slice) or not (run := range(matrix.shape[0])[rows]) or run.step != 1:
        return matrix[rows]
    starts = matrix.indptr[run.start : run.stop + 1]
    stored = slice(starts[0], starts[-1])
    return type(matrix)((matrix.data[stored], matrix.indices[stored], starts - starts[0]), (len(run), matrix.shape[1]))


def _rows_of_each(columns: Sequence[Array], rows: slice | Array) -> list[Array]:
    return [column[rows] if isinstance(rows, slice) else _rows_of(column, rows) for column in columns]


def check_weights(weights: Array, name: str, start: int = 0) -> float:
    """The least weight, if all are usable."""
    least = float(weights.min())
    if not (least >= 0 and weights.max() < np.inf):
        row = int(np.argmin((weights >= 0) & np.isfinite(weights)))
        raise DataError(
            f"{name} must be finite and not negative, but row {start + row} (counted from 0) has "
            f"{weights[row]}. Correct that weight, or make it 0 to leave the row out."
        )
    return least


def join(blocks: Sequence[Block]) -> Block:
    """The rows of all the blocks, copied into one."""
    first = blocks[0]
    if len(blocks) == 1:
        return first
    sparse = None
    if first.sparse is not None:
        from scipy.sparse import vstack

        sparse = vstack([block.sparse for block in blocks], format="csr")
    return Block(
        sum(block.n_rows for block in blocks),
        _join_numbers(blocks),
        tuple(_join_column(parts) for parts in zip(*(block.categories for block in blocks), strict=True)),
        sparse,
        _join_column([block.target for block in blocks]),
        _join_column([block.weights for block in blocks]),
        first.start,
        tally=sum((block.tally for block in blocks), Counter()),
    )


def _join_numbers(blocks: Sequence[Block]) -> Array | list[Array]:
    if all(isinstance(block.numbers, np.ndarray) for block in blocks):
        return np.concatenate([block.numbers for block in blocks])
    return [np.concatenate(parts) for parts in zip(*(block.columns for block in blocks), strict=True)]


def _join_column(parts: Sequence[Any]) -> Any:
    if parts[0] is None:
        return None
    if isinstance(parts[0], Coded):
        levels = tuple(sorted({level for part in parts for level in part.levels}))
        return Coded(np.concatenate([part.on(levels) for part in parts]), levels)
    return np.concatenate(parts)
