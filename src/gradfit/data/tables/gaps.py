"""Which rows of a chunk have a value in every column."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from gradfit.data.tables.plan import Plan
from gradfit.data.tables.table import Chunk, Words
from gradfit.errors import NotFiniteError
from gradfit.maths.types import Array
from gradfit.threads import in_parallel

# Keys of the tally: DROPPED and (MISSING, column).
DROPPED, MISSING = "dropped", "missing"
LONG_ROWS = 1 << 18  # a file's chunks are mostly shorter, and on threads already
_TASK_ROWS, _CACHED_CELLS = 1 << 16, 1 << 18
_NOWHERE = np.empty(0, np.intp)


def gaps_in(column: Any) -> Array:
    """The rows with no word, or no finite number."""
    if isinstance(column, Words):
        return np.flatnonzero(column.codes < 0) if column.codes.min(initial=0) < 0 else _NOWHERE
    if column.dtype.kind != "f" or (is_finite := np.isfinite(column)).all():
        return _NOWHERE
    return np.flatnonzero(~is_finite)


def complete_rows(chunk: Chunk, plan: Plan, columns: Sequence[Any], tally: Counter[Any]) -> Array | None:
    """As a mask, or None if all are."""
    ignored = chunk.ignored
    kept = None if ignored is None else ~ignored
    found = _gaps_of_long(columns, chunk.n_rows) if chunk.n_rows > LONG_ROWS else map(gaps_in, columns)
    for field, column, gaps in zip(plan.fields, columns, found, strict=True):
        if not len(gaps := gaps if ignored is None else gaps[~ignored[gaps]]):
            continue
        if not isinstance(column, Words) and (infinite := np.isinf(column[gaps])).any():
            raise NotFiniteError(
                f"Column {field.name!r} has infinity in {chunk.place(int(gaps[infinite.argmax()]))}. Correct that "
                "cell, or empty it to leave the row out."
            )
        if plan.strict:
            raise NotFiniteError(
                f"Column {field.name!r} has a missing value (NaN) in {chunk.place(int(gaps[0]))}. "
                "Drop that row, or fill it in."
            )
        tally[MISSING, field.name] = len(gaps)
        kept = np.ones(chunk.n_rows, bool) if kept is None else kept
        kept[gaps] = False
    if kept is not None:
        tally[DROPPED] = int(np.count_nonzero(~kept if ignored is None else ~(kept | ignored)))
    return kept


def _gaps_of_long(columns: Sequence[Any], n_rows: int) -> list[Array]:
    """Columns that lie row by row share their cache lines, so then a task takes only as many rows as stay there."""
    spacing = max((abs(c.strides[0]) // c.itemsize for c in columns if isinstance(c, np.ndarray)), default=1)
    step = min(_TASK_ROWS, max(_CACHED_CELLS // max(spacing, 1), 2048))

    def task(start: int) -> list[Array]:
        return [start + gaps_in(c[start : start + step]) for c in columns]

    return [np.concatenate(parts) for parts in zip(*in_parallel(task, range(0, n_rows, step)), strict=True)]
