"""NumPy and SciPy arrays as a source of rows."""

import sys
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from gradfit.data.block import MAX_LEVELS, Block, Coded, check_weights, join
from gradfit.data.schema import Column, NumberedColumns, Schema
from gradfit.data.source import KEPT_BYTES, Source, merge_all
from gradfit.errors import DataError, NotFiniteError
from gradfit.maths.sums import MANY_TERMS
from gradfit.maths.terms import MAX_TERMS, count_terms
from gradfit.maths.types import Array

# Where rows must be copied after all, this many cells are copied at a time.
_COPIED_CELLS, _MOST_COPIED_CELLS = 1 << 20, 1 << 24
# In a column with zeros in so many rows or more, centring the sums magnifies their rounding at most 64 times.
_LEAST_ZEROS = 1 / 64


class ArraySource(Source):
    holds_rows = True

    def __init__(self, block: Block, schema: Schema, dense_for: int | str = 0) -> None:
        """Powers need dense columns: given their degree, sparse ones are handed out so, some rows at a time."""
        if not block.n_rows:
            raise DataError("There are no rows to fit. Give at least one.")
        self.block, self._given, self.schema = block, block, schema
        self.all_dense, self._degree = bool(dense_for) and block.sparse is not None, dense_for
        if block.weights is not None and check_weights(block.weights, "The weights") == 0:
            if not block.weights.any():
                raise DataError("All the weights are zero, so no rows are left to fit. Give some a positive one.")
            self.block = block.with_positive_weights(copy=_repays_copy(block))

    def _dense_blocks(self) -> Iterator[Block]:
        step = self._rows_at_a_time()
        return (densified(self.block[start : start + step]) for start in range(0, self.block.n_rows, step))

    def _rows_at_a_time(self) -> int:
        """Each block costs a merge of term-by-term matrices, so it may take as much room as some dozens of those."""
        n_columns: int = self.block.sparse.shape[1]
        n_terms = count_terms(n_columns, 0, self._degree if isinstance(self._degree, int) else 2)
        room = min(32 * n_terms**2, _MOST_COPIED_CELLS) if n_columns < n_terms <= MAX_TERMS else 0
        return max(256, max(_COPIED_CELLS, room) // n_columns)

    def reduce[T](self, measure: Callable[[Block], T], merge: Callable[[T, T], T]) -> T:
        try:
            if not self.all_dense:
                return measure(self.block)
            total = merge_all(map(measure, self._dense_blocks()), merge)
        except NotFiniteError:
            raise not_finite_error(self._given, self.schema) from None
        assert total is not None
        return total

    def gather(self) -> Block:
        return join(list(self._dense_blocks())) if self.all_dense else self.block

    def held(self) -> Source | None:
        has_room = self.all_dense and 8 * self.block.n_rows * self.block.sparse.shape[1] <= KEPT_BYTES // 2
        return ArraySource(self.gather(), self.schema) if has_room else None


def _repays_copy(block: Block) -> bool:
    """If it is small, or may be read often."""
    is_read_often = isinstance(block.target, Coded) or block.sparse is not None or len(block.columns) > MANY_TERMS
    return is_read_often or block.n_cells <= _COPIED_CELLS


def open_arrays(X: Any, y: Any, weights: Any, loss: str, degree: int | str) -> ArraySource:
    if y is None:
        raise DataError("With arrays the target must be given too: fit(X, y).")
    labels = one_column(y, "y")
    classify = loss == "logistic" or (loss == "auto" and (_holds_labels(labels) or is_categorical(y)))
    block = array_block(X, labels, weights, classify=classify)
    if block.sparse is None or degree != 1:
        n_columns = len(block.columns) if block.sparse is None else block.sparse.shape[1]
        return ArraySource(block, array_schema(n_columns, classify), dense_for=degree)
    is_sparse = _stay_sparse(block.sparse)
    schema = replace(array_schema(0, classify), features=NumberedColumns(len(is_sparse), is_sparse))
    return ArraySource(split_sparse(block, is_sparse), schema)


def _stay_sparse(matrix: Any) -> Array:
    """A column that is mostly filled takes no more room as a dense one, and can then be centred.

    That copies the table, which pays if such columns hold much of it, or one is too full to centre in the arithmetic.
    """
    n_rows, n_columns = matrix.shape
    candidates = np.unique(matrix[:: max(1, n_rows // 16)].indices, return_counts=True)[1]
    if (candidates > min(n_rows, 16) // 4).any():
        counts = np.bincount(matrix.indices, minlength=n_columns)
        is_sparse: Array = 2 * counts <= n_rows
        if 4 * counts[~is_sparse].sum() > matrix.nnz or n_rows - counts.max() < _LEAST_ZEROS * n_rows:
            return is_sparse
    return np.ones(n_columns, bool)


def array_schema(n_columns: int, classify: bool) -> Schema:
    return Schema(NumberedColumns(n_columns), Column("y", "category" if classify else "number"), named=False)


def array_block(X: Any, y: Any = None, weights: Any = None, *, classify: bool = False) -> Block:
    """Views of the arrays, checked for shape and type but not yet for NaN."""
    block = _sparse_block(X) if is_sparse_matrix(X) else _dense_block(X)
    if y is not None:
        values = _matching(one_column(y, "y"), "y", block.n_rows)
        block.target = coded(values) if classify else real_array(values, "y")
    if weights is not None:
        values = np.full(block.n_rows, weights) if np.isscalar(weights) else one_column(weights, "weights")
        block.weights = real_array(_matching(values, "weights", block.n_rows), "weights").astype(float, copy=False)
    return block


def _dense_block(X: Any) -> Block:
    numbers = real_array(X, "X")
    if numbers.ndim == 1:
        numbers = numbers[:, None]
    if numbers.ndim != 2 or not numbers.shape[1]:
        raise DataError(f"X must be rows by at least one column, but its shape is {numbers.shape}.")
    return Block(len(numbers), numbers)


def _sparse_block(X: Any) -> Block:
    from scipy.sparse import csr_array

    if X.dtype.kind not in "fiub" or not X.shape[-1]:
        raise DataError(f"X must hold real numbers in at least one column, not {X.dtype} in shape {X.shape}.")
    matrix = X.reshape((-1, 1)).tocsr() if X.ndim == 1 else X.tocsr()
    if not matrix.has_canonical_format:
        matrix = matrix.copy()
        matrix.sum_duplicates()
    return Block(matrix.shape[0], (), sparse=csr_array(matrix, dtype=np.float64))


def is_sparse_matrix(data: Any) -> bool:
    # Whoever holds such a matrix has loaded SciPy. Otherwise another thread may be halfway through doing so.
    issparse = getattr(sys.modules.get("scipy.sparse"), "issparse", None)
    return issparse is not None and bool(issparse(data))


def densified(block: Block) -> Block:
    return replace(block, numbers=block.sparse.toarray(), sparse=None)


def split_sparse(block: Block, is_sparse: Array) -> Block:
    """A block of all the columns, dense or sparse, regrouped so that just these are sparse."""
    from scipy.sparse import csr_array

    matrix = block.sparse if block.sparse is not None else csr_array(block.by_column().T, dtype=np.float64)
    if is_sparse.all():
        return replace(block, numbers=(), sparse=matrix)
    rest = matrix[:, np.flatnonzero(is_sparse)] if is_sparse.any() else None
    return replace(block, numbers=matrix[:, np.flatnonzero(~is_sparse)].toarray(), sparse=rest)


def regrouped(block: Block, schema: Schema, n_sparse: int) -> Block:
    """With just those columns sparse that were so when the model was fitted."""
    if not n_sparse:
        return block if block.sparse is None else densified(block)
    if block.sparse is not None and len(block.columns):  # the fit's own sample, or a frame's rows
        return block
    is_sparse = np.zeros(len(schema.features), bool)
    is_sparse[schema.positions("sparse")] = True
    return split_sparse(block, is_sparse)


def real_array(values: Any, name: str) -> Array:
    array = _as_array(values, name)
    if array.dtype.kind in "fiub" and array.itemsize <= 8:  # LAPACK takes no longer floats
        return array
    if array.dtype.kind == "c":
        raise DataError(f"{name} holds complex numbers. Give its real and imaginary parts as columns.")
    try:
        return in_days(array) if array.dtype.kind in "mM" else array.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise DataError(f"{name} must hold numbers ({error}). For text columns, give a data frame or a file.") from None


def in_days(times: Array) -> Array:
    """Of durations, or of dates from 1970-01-01."""
    days: Array = (times - np.datetime64(0, "D") if times.dtype.kind == "M" else times) / np.timedelta64(1, "D")
    return days


def _as_array(values: Any, name: str) -> Array:
    if type(values) is np.ndarray:
        return values
    if hasattr(values, "mask") and isinstance(values, np.ma.MaskedArray) and np.ma.is_masked(values):
        raise DataError(f"{name} has masked values. Drop those rows first.")
    try:
        return np.asarray(values)
    except ValueError:
        raise DataError(f"The rows of {name} differ in length. Give each the same columns.") from None


def one_column(values: Any, name: str) -> Array:
    array = _as_array(values, name)
    if array.ndim == 2 and array.shape[1] == 1:
        return array[:, 0]
    if array.ndim != 1:
        raise DataError(f"{name} must be one value for each row, but its shape is {array.shape}.")
    return array


def _matching(values: Array, name: str, n_rows: int) -> Array:
    if len(values) != n_rows:
        raise DataError(f"X has {n_rows:,} rows but {name} has {len(values):,}. Give one value for each row.")
    return values


def is_categorical(values: Any) -> bool:
    """Whether a frame holds them as labels, which they are even if they look like numbers."""
    return hasattr(getattr(values, "dtype", None), "categories")


def _holds_labels(values: Array) -> bool:
    if values.dtype.kind == "O":
        return all(isinstance(value, str | bool | np.bool_) for value in values[:100] if value == value)
    return values.dtype.kind in "bUST"


def coded(values: Array) -> Coded:
    """Labels as codes. Sorting every row is slow, so a few rows' labels are tried first."""
    try:
        levels = np.unique(values[:: max(1, len(values) // 500)])
        while len(levels) <= MAX_LEVELS:
            codes, unknown = _look_up(values, levels)
            if not len(unknown):
                return Coded(codes, tuple(levels if levels.dtype.kind in "mM" else levels.tolist()))
            if (unknown != unknown).any():
                row = int(np.argmax(values != values))
                raise NotFiniteError(f"y has NaN in row {row} (counted from 0). Drop that row, or fill it in.")
            levels = np.union1d(levels, unknown)
    except TypeError:
        raise DataError("The labels in y are missing or of mixed types. Make them all of one.") from None
    raise DataError(f"y has more than {MAX_LEVELS:,} classes. For a quantity, use loss='squared'.")


def _look_up(values: Array, levels: Array) -> tuple[Array, Array]:
    """Each value's place among the levels, and the values that are not among them."""
    if len(levels) > 8:
        codes = np.minimum(np.searchsorted(levels, values), len(levels) - 1).astype(np.int32)
        return codes, values[levels[codes] != values]
    codes, known = np.zeros(len(values), np.int8), np.zeros(len(values), bool)
    for code, level in enumerate(levels):
        matches = values == level
        known |= matches
        codes += matches.view(np.int8) * np.int8(code)
    return codes, values[:0] if known.all() else values[~known]


def not_finite_error(block: Block, schema: Schema) -> DataError:
    """Names the first cell that is NaN or infinite."""
    found = []
    counted = np.ones(block.n_rows, bool) if block.weights is None else block.weights != 0
    dense = schema.positions("number", "date").tolist() if len(block.columns) else []
    for position, column in [*zip(dense, block.columns, strict=True), (None, block.target)]:
        if isinstance(column, np.ndarray) and (bad := ~np.isfinite(column) & counted).any():
            found.append((int(bad.argmax()), position, column[bad.argmax()]))
    if block.sparse is not None:
        cells = block.sparse.tocoo()
        positions = schema.positions("sparse")
        for index in np.flatnonzero(~np.isfinite(cells.data) & counted[cells.row])[:1]:
            column_number = cells.col[index]
            position = positions[column_number] if len(positions) else column_number
            found.append((int(cells.row[index]), position, cells.data[index]))
    if not found:
        return DataError("The numbers are too large to multiply in float64. Change their units.")
    row, position, value = min(found, key=lambda cell: cell[0])
    what = "NaN" if np.isnan(value) else "infinity"
    if position is None:
        place = f"y has {what} in row {row}"
    else:
        place = f"X has {what} in row {row}, column {position} ({schema.features[position].name})"
    return NotFiniteError(f"{place}, counting from 0. Drop that row, or fill it in.")
