"""Parquet files and lazy frames, which Polars streams in batches."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from copy import copy
from functools import cached_property, partial
from pathlib import Path

import polars as pl

from gradfit.data.tables.frames import HEAD_ROWS, index_names, own_columns, polars_cells, polars_kinds
from gradfit.data.tables.table import Cells, Chunk, Hint, Piece, Table
from gradfit.errors import DataError, printable

PIECE_CELLS = 1 << 20
PIECES_IN_A_TASK = 16


class LazyTable(Table):
    origin = "typed file"

    def __init__(self, frame: pl.LazyFrame, label: str = "the lazy frame") -> None:
        self.label, self._frame = label, frame
        self._first_row = 0
        self._n_rows: int | None = None
        with self._explained():
            schema = frame.collect_schema()
        self.names = own_columns(schema.names())
        if len(self.names) < len(schema):
            self._frame = frame.drop(schema.keys() - self.names)
        self.numeric, self.categorical = polars_kinds([schema[name] for name in self.names])

    def head(self) -> tuple[Chunk, bool]:
        most = min(HEAD_ROWS, max(4 * PIECE_CELLS // len(self.names), 1000))
        with self._explained():
            frame = self._frame.head(most).collect(engine="streaming")
        return _Batch(self, frame, self._first_row), frame.height < most

    def pieces(self, wanted: Mapping[int, Hint] | None) -> Iterator[Piece]:
        frame = self._frame if wanted is None else self._frame.select(pl.nth(list(wanted)))
        done = 0
        with self._explained():
            for batch in frame.collect_batches(chunk_size=_piece_rows(len(wanted or self.names))):
                load = partial(_Batch, self, batch, self._first_row + done)
                done += batch.height
                yield Piece(load, done / self._n_rows if self._n_rows else None)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
            cause = printable(str(error).partition("\n")[0])
            raise DataError(f"Cannot read {self.label}: {cause}. Check that it is whole.") from error


class ParquetTable(LazyTable):
    _n_rows: int

    def __init__(self, path: Path, label: str) -> None:
        super().__init__(pl.scan_parquet(path, glob=False, hive_partitioning=False), label)
        self._path = path
        with self._explained():
            self._n_rows = self._frame.select(pl.len()).collect().item()

    @cached_property
    def index_names(self) -> list[str]:  # type: ignore[override]
        """It takes one more reading of the footer, and only a default target needs it."""
        with self._explained(), suppress(json.JSONDecodeError):
            return index_names(json.loads(pl.read_parquet_metadata(self._path).get("pandas", "null")))
        return []

    def split(self) -> Sequence[Table]:
        length = PIECES_IN_A_TASK * _piece_rows(len(self.names))
        parts = []
        for start in range(0, self._n_rows, length):
            parts.append(part := copy(self))
            part._frame, part._first_row = self._frame.slice(start, length), start
        return parts


def _piece_rows(width: int) -> int:
    """Each column of a piece has a fixed cost, so a wide table's pieces are twice as large."""
    return max(PIECE_CELLS * (1 + (width > 64)) // max(width, 4), 1)


class _Batch(Chunk):
    def __init__(self, table: Table, frame: pl.DataFrame, first_row: int) -> None:
        self._table, self._frame, self._first_row, self.n_rows = table, frame, first_row, frame.height

    def column(self, position: int) -> Cells:
        return polars_cells(self._frame.get_column(self._table.names[position]))

    def place(self, row: int) -> str:
        return f"row {self._first_row + row} (counted from 0) of {self._table.label}"

    def verbatim(self) -> pl.DataFrame:
        return self._frame[self._table.names]
