"""Rows as people lay them out in text files and sheets, with empty rows, comments and totals among them."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from gradfit.data.tables.frames import polars_cells
from gradfit.data.tables.layout import Layout
from gradfit.data.tables.names import fold, tidy
from gradfit.data.tables.options import ReadOptions
from gradfit.data.tables.record import COMMENT, FOOTNOTE, Record
from gradfit.data.tables.table import Cells, Chunk, Table
from gradfit.data.tables.totals import MOST_CLOSING_ROWS, SummaryLabels
from gradfit.maths.types import Array

_REMARK = rf"^\s*({COMMENT})"
_LONE_REMARK = rf"^#|{FOOTNOTE}"


class GridTable(Table):
    """A table whose header had to be found."""

    origin = "text"
    gap: str | None = None  # a marker of a missing cell, which the parser may take for an empty one

    def __init__(self, label: str, layout: Layout, sample: Sequence[Record], reading: ReadOptions) -> None:
        self.label, self.layout = label, layout
        first, second, *_ = (layout.fields or [0]) * 2
        rows = [record.cells for record in sample if record.line > layout.lines_above]
        labels = ["".join(cells[first : first + 1]) or "".join(cells[second : second + 1]) for cells in rows]
        self.summaries = None if reading.totals == "keep" else SummaryLabels(labels)
        self.names, self.named, self.unnamed = layout.names, layout.named, layout.unnamed
        self.notes, self.units = list(layout.notes), layout.units

    def take_as_data(self, levels: Sequence[str]) -> None:
        self.summaries = self.summaries and self.summaries.beside(levels)
        if set(map(fold, self.names)).issubset(map(fold, levels)):
            self.layout = replace(self.layout, may_repeat=False)

    def place(self, line: int) -> str:
        return f"line {line} of {self.label}"


class GridChunk(Chunk):
    """Rows in a frame whose columns are called by the numbers of their fields."""

    def __init__(self, table: GridTable, frame: pl.DataFrame, line_of: Callable[[int], int]) -> None:
        self._table, self._frame, self._line_of, self.n_rows = table, frame, line_of, frame.height

    def column(self, position: int) -> Cells:
        column = self._frame.get_column(str(self._table.layout.fields[position]))
        if self.ignored is not None:
            column = column.clone().scatter(np.flatnonzero(self.ignored), None)
        return polars_cells(column)

    def place(self, row: int) -> str:
        return self._table.place(self._line_of(row))

    def verbatim(self) -> pl.DataFrame:
        return self._frame[list(map(str, self._table.layout.fields))]


def holds_only_data(table: GridTable, frame: pl.DataFrame) -> bool:
    if _repeated_headers(table, frame).any():
        return False
    first = frame.get_column(str(table.layout.fields[0]))
    marks = f"{_REMARK}|{table.summaries.anywhere}" if table.summaries else _REMARK
    is_text = first.dtype == pl.String
    if not first.has_nulls() and not (is_text and first.str.contains(rf"^\s*$|{marks}|{_LONE_REMARK}").any()):
        return not (is_text and _closing_rows(table, first))  # the usual case, in one look
    if is_text and (first.str.contains(_REMARK).any() or _lone_remarks(table, frame, first).any()):
        return False
    return not (empty_rows(frame) | _in_margin(table, frame) | _summary_rows(table, frame)).any()


def _repeated_headers(table: GridTable, frame: pl.DataFrame) -> Array:
    """As joining files leaves them. The first cell may hold a file's byte order mark."""
    found = np.zeros(frame.height, bool)
    if not table.layout.may_repeat:
        return found
    types = frame.schema  # unused columns may have been skipped
    names: dict[str, str | float] = {}
    for position, field in enumerate(map(str, table.layout.fields)):
        name = "" if position in table.unnamed else table.names[position]
        if field in types:
            try:
                names[field] = float(name.replace(",", ".")) if name and types[field] != pl.String else name
            except ValueError:  # it would have failed the parse
                return found
    field, last = next(((field, name) for field, name in reversed(names.items()) if name != ""), ("", ""))
    if field:
        cells = frame.get_column(field)
        found |= (cells.str.strip_chars() if isinstance(last, str) else cells).eq_missing(last).to_numpy()
    if found.any():
        rows = frame[list(names)].filter(found).iter_rows()
        found[found.copy()] = [list(map(_as_name, row)) == list(names.values()) for row in rows]
    return found


def _as_name(cell: str | float | None) -> str | float:
    return tidy(cell or "").strip('"') if cell is None or isinstance(cell, str) else cell


def _summary_rows(table: GridTable, frame: pl.DataFrame) -> Array:
    """Their label is in the first cell or, if that is empty, as under a column of row numbers, in the second."""
    cells = frame[list(map(str, table.layout.fields[:2]))]
    if not table.summaries or pl.String not in cells.dtypes:  # writing numbers out as text is slow, and finds nothing
        return np.zeros(frame.height, bool)
    labels = cells.select(pl.coalesce(pl.all().cast(pl.String))).to_series()
    found: Array = labels.str.contains(table.summaries.anywhere).fill_null(False).to_numpy(writable=True)
    found[_closing_rows(table, labels)] = True
    return found


def _closing_rows(table: GridTable, labels: pl.Series) -> list[int]:
    last = [label or "" for label in labels.tail(MOST_CLOSING_ROWS).to_list()]
    return table.summaries.closing(last) if table.summaries else []


def empty_rows(frame: pl.DataFrame, columns: Sequence[str] | None = None) -> Array:
    empty = np.ones(frame.height, bool)
    for name in frame.columns if columns is None else columns:
        column = frame.get_column(name)
        blank = column.str.strip_chars().eq("").fill_null(True) if column.dtype == pl.String else column.is_null()
        empty &= blank.to_numpy()
        if not empty.any():
            break
    return empty


def _lone_remarks(table: GridTable, frame: pl.DataFrame, first: pl.Series) -> Array:
    """Rows like '#note' or 'Note: ...'. Beside other cells, that could be a rank, a colour or a case's remark."""
    marked: Array = first.str.contains(_LONE_REMARK).fill_null(False).to_numpy() & (len(table.names) > 1)
    return marked & empty_rows(frame.drop(first.name)) if marked.any() and frame.width > 1 else marked


def _in_margin(table: GridTable, frame: pl.DataFrame) -> Array:
    """Rows with text only to the left of the table, such as the lines of a box drawn round it."""
    if not table.layout.fields[0] or "0" not in frame:
        return np.zeros(frame.height, bool)
    return ~empty_rows(frame, ["0"]) & empty_rows(frame.drop("0"))


def sifted(table: GridTable, frame: pl.DataFrame, lines: Array) -> GridChunk:
    """A chunk of text cells without its comments and repeated headers, and with its empty rows and totals marked."""
    first = frame.get_column(str(table.layout.fields[0])).fill_null("")
    comments = first.str.contains(_REMARK).to_numpy() & (first != "#").to_numpy()
    n_commented = int((comments & ~empty_rows(frame, [str(table.layout.fields[-1])])).sum()) * (len(table.names) > 1)
    comments |= _lone_remarks(table, frame, first) | _in_margin(table, frame) | _repeated_headers(table, frame)
    if comments.any():
        frame, lines = frame.filter(~comments), lines[~comments]
    chunk = GridChunk(table, frame, lambda row: int(lines[row]))
    totals = _summary_rows(table, frame)
    chunk.totals, ignored = np.flatnonzero(totals).tolist(), empty_rows(frame) | totals
    chunk.ignored, chunk.n_commented = ignored if ignored.any() else None, n_commented
    return chunk
