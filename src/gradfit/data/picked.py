"""Some of the rows of a long column, left where they lie."""

from typing import Any

import numpy as np

from gradfit.data.chunked import Chunked
from gradfit.maths.types import Array


class Picked:
    """The kernels read just these rows of the whole. Whatever else takes rows from it gets a plain array."""

    def __init__(self, whole: Array | Chunked, rows: Array) -> None:
        """The row numbers ascend, and all the picked columns of a block share them."""
        self.whole, self.rows, self.dtype = whole, rows, whole.dtype

    def __len__(self) -> int:
        return len(self.rows)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.asarray(self[:], dtype)

    def __getitem__(self, rows: Any) -> Any:
        wanted = self.rows[rows]
        if isinstance(rows, slice) and rows.step is None and len(wanted):  # this spares a search of every chunk
            return self.whole[wanted[0] : wanted[-1] + 1][wanted - wanted[0]]
        return self.whole[wanted]

    def spread_like(self, column: Array) -> Array:
        """A column of just the picked rows, with each value where its row stands in the whole."""
        if not column.strides[0]:
            return column
        spread = np.zeros(len(self.whole), column.dtype)
        spread[self.rows] = column
        return spread
