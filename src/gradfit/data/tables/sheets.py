"""A sheet of a workbook as a table."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from functools import partial
from pathlib import Path

import fastexcel
import numpy as np
import polars as pl

from gradfit.data.tables.grid import GridTable, sifted
from gradfit.data.tables.layout import find_layout
from gradfit.data.tables.names import fold
from gradfit.data.tables.numbers import GROUPED_BY_POINT
from gradfit.data.tables.options import ReadOptions
from gradfit.data.tables.record import SAMPLE_RECORDS, Record, is_value
from gradfit.data.tables.table import Chunk, Hint, Piece
from gradfit.errors import DataError, listing, printable, suggestion


class SheetTable(GridTable):
    def __init__(self, path: Path, label: str, reading: ReadOptions, expected: Sequence[str]) -> None:
        try:
            # Given bytes, fastexcel goes by the content and not by the suffix.
            workbook = fastexcel.read_excel(path.read_bytes())
            name, text = _chosen_sheet(workbook, label, reading.sheet, expected)
            cells = _exact(workbook, name, text)
        except (fastexcel.FastExcelError, OSError) as error:
            cause = printable(str(error).partition("\n")[0])
            raise DataError(
                f"Cannot read {label} as a workbook: {cause}. Unpack it if it is an archive, or save it "
                "again as .xlsx or .csv, with no password."
            ) from error
        others = [other for other in workbook.sheet_names if other != name]
        sheet_label = f"sheet {name!r} of {label}" if others else label
        sample = _records(cells, reading.skip or 0)
        super().__init__(sheet_label, find_layout(sample, sheet_label, reading, expected), sample, reading)
        if others and reading.sheet is None:
            self.notes = [f"Read {sheet_label}, not {listing(others)}; --sheet changes that.", *self.notes]
        self._cells = cells[self.layout.lines_above :, list(map(str, self.layout.fields))]

    def head(self) -> tuple[Chunk, bool]:
        return next(self.pieces(None)).load(), True

    def pieces(self, wanted: Mapping[int, Hint] | None) -> Iterator[Piece]:
        lines = np.arange(self._cells.height) + self.layout.lines_above + 1
        yield Piece(partial(sifted, self, self._cells, lines), 1)


def _load(workbook: fastexcel.ExcelReader, name: str, dtype: fastexcel.DType) -> pl.DataFrame:
    frame = workbook.load_sheet(name, header_row=None, skip_rows=0, dtypes=dtype).to_polars()
    frame.columns = list(map(str, range(frame.width)))
    return frame


def _records(cells: pl.DataFrame, skip: int = 0) -> list[Record]:
    rows = enumerate(cells.slice(skip, SAMPLE_RECORDS).iter_rows(), skip + 1)
    return [Record(line, line, [(cell or "").strip() for cell in row]) for line, row in rows]


def _chosen_sheet(
    workbook: fastexcel.ExcelReader, label: str, sheet: str | int | None, expected: Sequence[str]
) -> tuple[str, pl.DataFrame]:
    """The sheet asked for, or else the first with rows of numbers and the expected names."""
    names = workbook.sheet_names
    if sheet is not None:
        found = [name for name in names if name == sheet] or [n for n in names if fold(n) == fold(str(sheet))]
        numbered = [name for number, name in enumerate(names, 1) if str(number) == str(sheet)]
        names = (found + numbered if isinstance(sheet, str) else numbered + found)[:1]
        if not names:
            raise DataError(f"There is no sheet {sheet!r} in {label}. {suggestion(sheet, workbook.sheet_names)}")
    best: tuple[int, str, pl.DataFrame] | None = None
    for name in names:
        text = _load(workbook, name, "string")
        rows = [record.cells for record in _records(text)[:100]]
        has_rows = sum(any(map(is_value, cells)) and sum(map(bool, cells)) > 1 for cells in rows) > 2
        has_names = not expected or fold(expected[0]) in {fold(cell) for cells in rows for cell in cells}
        score = has_rows + 2 * has_names
        if best is None or score > best[0]:
            best = score, name, text
        if has_rows and has_names:
            break
    if best is None:
        raise DataError(f"There are no sheets in {label}. Check that it is the right file.")
    return best[1:]


def _exact(workbook: fastexcel.ExcelReader, name: str, text: pl.DataFrame) -> pl.DataFrame:
    """The text of the cells, with the digits that fastexcel rounds away when it writes a number as text."""
    columns = []
    for column, numbers in zip(text, _load(workbook, name, "float"), strict=True):
        rounded = (column.cast(pl.Float64, strict=False) != numbers).fill_null(False)
        columns.append(_times_as_days(numbers.cast(pl.String).zip_with(rounded, column)))
    if any(column.str.contains(r"\d,\d").any() for column in columns):
        # Beside decimal commas typed as text, a true number 1.234 must not pass for a thousand and more.
        for position, truth in enumerate(_load(workbook, name, "boolean")):
            column = columns[position]
            doubtful = truth.is_not_null() & column.str.contains(GROUPED_BY_POINT).fill_null(False)
            columns[position] = (column + "0").zip_with(doubtful, column)
    return pl.DataFrame(columns)


def _times_as_days(column: pl.Series) -> pl.Series:
    """A sheet holds a time or a duration as a number of days, which fastexcel writes as a moment around 1900."""
    if not column.str.contains(r"^(1899-12-31|1900-\d\d-\d\d) \d").any():
        return column
    since = column.str.to_datetime("%F %T%.f", strict=False) - datetime(1899, 12, 31)
    days = since.dt.total_milliseconds() / 86_400_000
    if not ((days < 1).any() or (days < 366).all()):
        return column
    # Spreadsheets count a 29 February 1900.
    return (days + (days >= 60)).cast(pl.String).zip_with(days.is_not_null(), column)
