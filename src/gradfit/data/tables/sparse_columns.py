"""The sparse columns of a pandas frame, as one SciPy matrix."""

from collections.abc import Sequence
from typing import Any

import numpy as np

# Fewer cells than this are quickly made dense, and SciPy need not be loaded.
LEAST_CELLS = 1 << 20


def is_mostly_zeros(column: Any) -> bool:
    """Of a pandas `SparseArray`. One with a gap is read like any other column."""
    values, fill = column.sp_values, column.fill_value
    if values.dtype.kind not in "fiub" or not (isinstance(fill, int | float | np.number | np.bool_) and fill == 0):
        return False
    return 2 * len(values) <= len(column) and bool(np.isfinite(values).all())


def matrix_of(columns: Sequence[Any]) -> Any:
    """pandas' own `to_coo` makes a Series of each column first, and then lists every value's column."""
    from scipy.sparse import csc_array

    values = np.concatenate([column.sp_values for column in columns], dtype=np.float64)
    rows = np.concatenate([column.sp_index.indices for column in columns])
    starts = np.cumsum([0, *(column.npoints for column in columns)], dtype=np.int32 if len(rows) < 2**31 else np.int64)
    return csc_array((values, rows, starts), (len(columns[0]), len(columns))).tocsr()
