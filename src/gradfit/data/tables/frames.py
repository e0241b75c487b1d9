"""Frames in memory, whose numeric columns are used where they lie."""

import datetime
import decimal
import sys
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property, partial
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np

from gradfit.data.arrays import in_days, is_categorical, real_array
from gradfit.data.chunked import Chunked
from gradfit.data.records import is_null, is_pandas
from gradfit.data.schema import made_up_name
from gradfit.data.tables import sparse_columns
from gradfit.data.tables.cells import categorical_words
from gradfit.data.tables.table import Cells, Chunk, Hint, Piece, Table, Words
from gradfit.errors import DataError
from gradfit.maths.types import Array

if TYPE_CHECKING:
    import polars as pl

HEAD_ROWS = 10_000
# Where a Polars column's chunks are shorter than this on average, joining them is quicker than finding them.
_SHORTEST_CHUNKS = 2000
_COPIED_ROWS, _COPIED_CELLS = 12_000, 1 << 22
# These may be copied into one array. A float32 column must keep its type, which tells its rounding.
_MIXABLE = frozenset((np.dtypes.Float64DType, np.dtypes.Int64DType, np.dtypes.Int32DType))


def frame_table(data: Any) -> FrameTable:
    if is_pandas(data, "DataFrame", "Series"):
        return PandasTable(data.to_frame() if data.ndim == 1 else data)
    table = PolarsTable(_as_polars(data))
    if type(data).__module__.startswith("pyarrow") and hasattr(data, "schema"):
        table.index_names = index_names(data.schema.pandas_metadata)
    return table


def index_names(metadata: Any) -> list[str]:
    """From what pandas notes in an Arrow table or a Parquet file."""
    names = metadata.get("index_columns") if isinstance(metadata, dict) else None
    return [name for name in names if isinstance(name, str)] if isinstance(names, list) else []


def own_columns(names: Sequence[str]) -> list[str]:
    """pandas stores a nameless index that is not a plain count as a column."""
    prefix = "__index_level_"
    return [name for name in names if not name.startswith(prefix)] if prefix in "".join(names) else list(names)


def _as_polars(data: Any) -> pl.DataFrame:
    import polars as pl

    if isinstance(data, pl.DataFrame):
        return data
    try:
        if type(data).__module__.startswith("pyarrow"):
            data = pl.from_arrow(data, rechunk=False)
        if isinstance(data, dict | pl.Series | pl.DataFrame):
            return pl.DataFrame(data)
        import narwhals

        return narwhals.from_native(data, eager_only=True).to_polars()  # type: ignore[no-any-return]
    except (TypeError, ValueError, pl.exceptions.PolarsError) as error:
        raise DataError(
            f"Cannot read this {type(data).__name__} as a table: {str(error).partition(chr(10))[0]}. "
            "Pass a path, or a pandas, Polars or Arrow frame."
        ) from error


class FrameTable(Table):
    """A frame, and any columns that were given beside it."""

    label = "the frame"
    origin = "memory"
    numeric: set[int]
    categorical: set[int]

    def __init__(self, frame: Any, names: list[str]) -> None:
        self.frame, self.names = frame, names
        self.n_rows: int = frame.shape[0]
        self.width = len(names)
        self.beside: list[Cells] = []

    def attach(self, values: Any, name: str) -> int:
        """Add a target or weights as one more column, and say where it is."""
        array = np.asarray(values)
        if array.shape not in ((self.n_rows,), (self.n_rows, 1)):
            raise DataError(
                f"The frame has {self.n_rows:,} rows, but {name} has the shape {array.shape}. "
                "Give one value for each row, or the name of a column."
            )
        if np.ma.is_masked(values):
            array = np.where(values.mask, None, array)  # type: ignore[call-overload]
        cells = _from_array(array.reshape(-1), name)
        position = len(self.names)
        if isinstance(cells, np.ndarray) and cells.dtype.kind in "iuf":
            self.numeric.add(position)
        if isinstance(cells, Words) or is_categorical(values):
            self.categorical.add(position)
        own_name = getattr(values, "name", None)
        name = own_name if own_name and isinstance(own_name, str) else name
        self.names.append(f"{name} (given)" if name in self.names else name)
        self.beside.append(cells)
        return position

    def head(self) -> tuple[Chunk, bool]:
        return FrameChunk(self, 0, min(self.n_rows, HEAD_ROWS)), self.n_rows <= HEAD_ROWS

    def pieces(self, wanted: Mapping[int, Hint] | None) -> Iterator[Piece]:
        yield Piece(partial(FrameChunk, self, 0, self.n_rows))

    def cells(self, position: int, rows: slice) -> Cells:
        raise NotImplementedError

    def matrix(self) -> Array | None:
        """All the columns as one array: a view, or a copy of a short frame."""
        return None

    @property
    def _is_short(self) -> bool:
        """So that taking each column apart would cost more than copying them all."""
        return self.n_rows <= min(_COPIED_ROWS, _COPIED_CELLS / self.width)

    def chunked(self, position: int) -> Chunked | None:
        return None

    def sparse_matrix(self, positions: Sequence[int]) -> Any:
        raise NotImplementedError


class FrameChunk(Chunk):
    stays = True

    def __init__(self, table: FrameTable, start: int, stop: int) -> None:
        self._table, self._rows, self.n_rows = table, slice(start, stop), stop - start

    def column(self, position: int) -> Cells:
        table, rows = self._table, self._rows
        if position < table.width:
            return table.cells(position, rows)
        return table.beside[position - table.width][rows]

    def matrix(self, positions: Sequence[int]) -> Array | None:
        first, stop = positions[0], positions[0] + len(positions)
        if stop > self._table.width or positions != list(range(first, stop)):
            return None
        matrix = self._table.matrix()
        return None if matrix is None else matrix[self._rows, first:stop]

    def chunked(self, position: int) -> Chunked | None:
        table = self._table
        return table.chunked(position) if position < table.width and self.n_rows == table.n_rows else None

    def sparse(self, positions: Sequence[int]) -> Any:
        return self._table.sparse_matrix(positions)

    def place(self, row: int) -> str:
        return f"row {self._rows.start + row} (counted from 0) of {self._table.label}"

    def verbatim(self) -> pl.DataFrame:
        return _as_polars(self._table.frame[self._rows])


class PandasTable(FrameTable):
    def __init__(self, frame: Any) -> None:
        labels = frame.columns.tolist()
        self.named = labels != list(range(len(labels)))
        super().__init__(frame, list(map(str if self.named else made_up_name, labels)))
        self._dtypes = dtypes = frame.dtypes.tolist()
        self.numeric = {position for position, dtype in enumerate(dtypes) if dtype.kind in "iuf"}
        others = set(range(self.width)) - self.numeric
        self.categorical = {position for position in others if dtypes[position].name == "category"}
        if (kind := sys.modules["pandas"].SparseDtype) in map(type, dtypes):
            stored = [position for position, dtype in enumerate(dtypes) if isinstance(dtype, kind)]
            sparse = {position for position in stored if sparse_columns.is_mostly_zeros(self._array(position))}
            self.sparse = sparse if len(sparse) * self.n_rows >= sparse_columns.LEAST_CELLS else ()

    def _array(self, position: int) -> Any:
        """Building a Series costs more than fitting a short column, so take the bare array where possible."""
        bare = getattr(self.frame, "_get_column_array", None)
        return bare(position) if bare else self.frame.iloc[:, position].array

    def sparse_matrix(self, positions: Sequence[int]) -> Any:
        return sparse_columns.matrix_of(list(map(self._array, positions)))

    def matrix(self) -> Array | None:
        # pandas has no public way to ask whether to_numpy() would copy.
        blocks: Any = getattr(getattr(self.frame, "_mgr", None), "blocks", ())
        is_one = len(blocks) == 1 and isinstance(blocks[0].dtype, np.dtype) and blocks[0].dtype.kind in "iuf"
        may_copy = not is_one and self._is_short and _MIXABLE.issuperset(map(type, self._dtypes))
        return real_array(self.frame.to_numpy(), self.label) if is_one or may_copy else None

    def cells(self, position: int, rows: slice) -> Cells:
        values = self._array(position)[rows]
        name, kind = self.names[position], values.dtype.kind
        if kind == "M" and getattr(values.dtype, "tz", None) is not None:
            values = values.tz_convert(None)
        if isinstance(values.dtype, np.dtype) and kind != "O":
            return _from_array(np.asarray(values), name)
        if kind in "iuf":
            return np.asarray(values.to_numpy(float, na_value=np.nan) if values.isna().any() else values)
        if position in self.categorical and hasattr(values, "codes"):
            return _from_distinct(values.codes, values.categories.tolist())
        if str(values.dtype) == "object" and (fractions := _as_fractions(np.asarray(values))) is not None:
            return fractions
        try:
            codes, distinct = sys.modules["pandas"].factorize(values)
        except TypeError, NotImplementedError:
            raise _unusable(name, "lists or other containers") from None
        return _from_distinct(codes, distinct.tolist())


class PolarsTable(FrameTable):
    def __init__(self, frame: pl.DataFrame) -> None:
        names = own_columns(frame.columns)
        super().__init__(frame := frame if len(names) == frame.width else frame[names], names)
        self._dtypes = frame.dtypes
        self.numeric, self.categorical = polars_kinds(self._dtypes)

    @cached_property
    def _columns(self) -> list[pl.Series]:
        return self.frame.get_columns()  # type: ignore[no-any-return]

    def matrix(self) -> Array | None:
        kinds = {type(dtype).__name__ for dtype in self._dtypes}
        may_copy = self._is_short and (kinds <= {"Float64", "Int64", "Int32"} or kinds == {"Float32"})
        return self.frame.to_numpy() if may_copy else None

    def chunked(self, position: int) -> Chunked | None:
        if self.n_rows <= HEAD_ROWS or position not in self.numeric:
            return None
        column = self._columns[position]
        if not 1 < column.n_chunks() <= self.n_rows / _SHORTEST_CHUNKS:
            return None
        return Chunked([chunk.to_numpy() for chunk in _as_numpy_holds(column, self._dtypes[position]).get_chunks()])

    def cells(self, position: int, rows: slice) -> Cells:
        column, length = self._columns[position], rows.stop - rows.start
        return polars_cells(
            column if length == self.n_rows else column.slice(rows.start, length), self._dtypes[position]
        )


def polars_kinds(dtypes: Sequence[pl.DataType]) -> tuple[set[int], set[int]]:
    """The positions of the numeric columns, and of the categorical ones."""
    import polars as pl

    numeric = {position for position, dtype in enumerate(dtypes) if dtype.is_numeric()}
    others = set(range(len(dtypes))) - numeric
    return numeric, {position for position in others if isinstance(dtypes[position], pl.Categorical | pl.Enum)}


def polars_cells(column: pl.Series, dtype: pl.DataType | None = None) -> Cells:
    dtype = column.dtype if dtype is None else dtype
    if dtype.is_numeric():
        return _as_numpy_holds(column, dtype).to_numpy()
    import polars as pl

    if dtype in (pl.Date, pl.Datetime, pl.Duration) or (dtype == pl.Boolean and not column.has_nulls()):
        return _from_array(column.to_numpy(), column.name)
    if dtype == pl.Boolean:
        return Words(column.cast(pl.Int8).fill_null(-1).to_numpy(), ["false", "true"])
    if isinstance(dtype, pl.Categorical | pl.Enum):
        return categorical_words(column)
    if dtype.is_nested() or dtype.is_extension() or dtype in (pl.Object, pl.Binary):
        raise _unusable(column.name, f"values of type {dtype}")
    return column.cast(pl.String)


def _as_numpy_holds(numbers: pl.Series, dtype: pl.DataType) -> pl.Series:
    if type(dtype).__name__ in ("Decimal", "Int128", "UInt128"):
        numbers = numbers.cast(float)
    if len(numbers) > HEAD_ROWS and numbers.has_nulls():  # `to_numpy` would fill them in one by one
        numbers = (numbers if dtype.is_float() else numbers.cast(float)).fill_null(np.nan)
    return numbers


def _from_array(values: Array, name: str) -> Cells:
    kind = values.dtype.kind
    if kind in "iufbM":
        return real_array(values, name) if kind == "f" else values
    if kind == "m":
        return in_days(values)
    if kind not in "OUST":
        raise _unusable(name, f"values of type {values.dtype}")
    if kind == "O" and (fractions := _as_fractions(values)) is not None:
        return fractions
    seen: dict[Any, int] = {}
    try:
        codes = np.fromiter((seen.setdefault(value, len(seen)) for value in values.tolist()), np.int32)
    except TypeError:
        raise _unusable(name, "lists or other containers") from None
    present = np.array([not is_null(value) for value in seen], bool)
    distinct = [value for value, kept in zip(seen, present, strict=True) if kept]
    return _from_distinct(np.where(present, np.cumsum(present) - 1, -1)[codes], distinct)


def _as_fractions(objects: Array) -> Array | None:
    """Floats or decimals, as a database gives them. They seldom repeat, so a search for the distinct ones is wasted."""
    if not any(isinstance(value, float | decimal.Decimal) and value == value for value in objects[:100]):
        return None
    are_numbers = set(map(type, objects)) <= {float, np.float64, decimal.Decimal, int, type(None)}
    return objects.astype(float) if are_numbers else None


def _from_distinct(codes: Array, values: list[Any]) -> Cells:
    """Python objects as numbers, truths, dates or durations if that is what they all are, and otherwise as text."""
    if values and all(isinstance(v, Real | decimal.Decimal) and not isinstance(v, bool) for v in values):
        numbers = np.array(values)
        if numbers.dtype.kind == "O" or (codes < 0).any():
            numbers = np.append(numbers.astype(float), np.nan)
        return numbers[codes]
    if values and all(isinstance(v, bool | np.bool_) for v in values) and codes.min(initial=0) >= 0:
        return np.array(values)[codes]
    if values and all(isinstance(v, datetime.date) and not getattr(v, "tzinfo", None) for v in values):
        return np.array([*values, None], "datetime64[us]")[codes]
    if values and all(isinstance(v, datetime.timedelta) for v in values):
        return np.array([*(v / datetime.timedelta(1) for v in values), np.nan])[codes]
    return Words(codes, list(map(str, values)))


def _unusable(name: str, what: str) -> DataError:
    return DataError(f"Column {name!r} holds {what}, which cannot be fitted. Convert it, or name the other features.")
