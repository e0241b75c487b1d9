"""A column of numbers that lies in several places, as those of Polars and Arrow frames mostly do."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from gradfit.maths.types import Array


class Chunked:
    """The kernels read the chunks where they lie. Whatever else takes rows from it gets a plain array."""

    def __init__(self, chunks: Sequence[Array]) -> None:
        self.chunks, self.dtype = chunks, chunks[0].dtype
        self.starts = [0, *accumulate(map(len, chunks))]

    def __len__(self) -> int:
        return self.starts[-1]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.concatenate(self.chunks, dtype=dtype)

    def __getitem__(self, rows: Any) -> Any:
        if not isinstance(rows, slice):
            numbers = np.flatnonzero(rows) if np.asarray(rows).dtype == bool else np.atleast_1d(rows)
            return self._taken(numbers) if np.ndim(rows) else self._taken(numbers)[0]
        if not (run := range(len(self))[rows]) or run.step != 1:
            return self._taken(np.arange(run.start, run.stop, run.step))
        first, stop = bisect_right(self.starts, run.start) - 1, bisect_left(self.starts, run.stop)
        parts = list(self.chunks[first:stop])
        parts[-1] = parts[-1][: run.stop - self.starts[stop - 1]]
        parts[0] = parts[0][run.start - self.starts[first] :]
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    def _taken(self, rows: Array) -> Array:
        """Of row numbers that are not negative."""
        if 8 * len(rows) > len(self):
            return np.asarray(self)[rows]
        is_sorted = not (rows[1:] < rows[:-1]).any()
        order = slice(None) if is_sorted else rows.argsort()
        rows, taken = rows[order], np.empty(len(rows), self.dtype)
        cuts = rows.searchsorted(self.starts)
        within = rows - np.repeat(self.starts[:-1], np.diff(cuts))
        parts = zip(self.chunks, pairwise(cuts.tolist()), strict=True)
        taken[order] = np.concatenate([chunk[within[first:last]] for chunk, (first, last) in parts])
        return taken
