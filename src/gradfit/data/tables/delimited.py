"""Splitting text into fields: by Polars where it is regular, and by the csv module where it is not."""

import csv
import re
from collections.abc import Iterator, Mapping
from itertools import islice
from operator import itemgetter

import numpy as np
import polars as pl

from gradfit.data.tables.grid import GridChunk, GridTable, empty_rows, holds_only_data, sifted
from gradfit.data.tables.record import COMMENT, FOOTNOTE, Record
from gradfit.data.tables.table import Hint
from gradfit.errors import DataError
from gradfit.maths.types import Array

FIRST_BYTES, _CACHED_BYTES = 1 << 14, 1 << 19


def count_byte(data: bytes, character: str) -> int:
    """As `bytes.count`, several times faster."""
    codes, step = np.frombuffer(data, np.uint8), _CACHED_BYTES
    return sum(int(np.count_nonzero(codes[at : at + step] == ord(character))) for at in range(0, len(codes), step))


def has_lone_return(data: bytes) -> bool:
    """Whether some carriage return has another byte than a line feed after it."""
    codes = np.frombuffer(data, np.uint8)
    pieces = (codes[at : at + _CACHED_BYTES + 1] for at in range(0, len(codes), _CACHED_BYTES))
    return any(((some[:-1] == ord("\r")) > (some[1:] == ord("\n"))).any() for some in pieces)


def records(text: str, separator: str, first_line: int = 1, label: str | None = None) -> Iterator[Record]:
    """The rows of a text. With a label for messages, broken quotes are an error; without, they are let by."""
    if separator == " ":
        text = _squeezed(text.encode()).decode()
    elif '" ' in text:
        text = re.sub(rf'" +(?={re.escape(separator)}|\n)', '"', text)
    lines = map(itemgetter(0), re.finditer(r".*\n|.+", text))  # often only the first are wanted
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=label is not None)
    line = first_line
    try:
        for cells in reader:
            if separator == " " and cells and re.match(COMMENT, cells[0]):
                cells[:2] = [" ".join(cells[:2])]
            elif separator == " " and re.match(FOOTNOTE, " ".join(cells[:4])):
                cells = [" ".join(cells)]
            yield Record(line, first_line + reader.line_num - 1, list(map(str.strip, cells)))
            line = first_line + reader.line_num
    except csv.Error as error:
        if label is not None:
            raise DataError(
                f"Cannot split line {line} of {label} into fields ({error}). Close any open quote, double "
                f"the quotes inside a quoted field, and keep each field under {csv.field_size_limit():,} "
                "characters."
            ) from None


def parse(
    table: GridTable, separator: str, data: bytes, first_line: int, wanted: Mapping[int, Hint] | None
) -> GridChunk:
    """Whole rows of UTF-8 as a chunk, by the quickest way that reads them rightly. A return precedes a line feed."""
    if separator == " ":
        data = _squeezed(data.replace(b"\r", b""))
    quoted = b'"' in data
    regular = not quoted or _are_quotes_regular(data, separator)
    if regular and wanted is not None:
        # Some writers leave a blank line after every row.
        is_spaced = not quoted and table.layout.width > 1 and b"\n\n" in data[:FIRST_BYTES]
        frame = _typed(table, separator, _single_spaced(data) if is_spaced else data, wanted, quoted)
        if frame is not None and holds_only_data(table, frame) and _fits(table, separator, frame):

            def line_of(row: int) -> int:
                found = records(data.decode(errors="replace"), separator, first_line)
                return next(islice((record for record in found if record.cells or not is_spaced), row, None)).line

            return GridChunk(table, frame, line_of if quoted or is_spaced else first_line.__add__)
    data = data.replace(b"\r", b"")
    if regular and (chunk := _as_text(table, separator, data, first_line)) is not None:
        return chunk
    return _row_by_row(table, separator, decoded(data, first_line, table.label), first_line)


def _are_quotes_regular(data: bytes, separator: str) -> bool:
    """Polars takes a quote that follows a space for a part of the text."""
    codes = np.frombuffer(data, np.uint8)
    quotes = np.flatnonzero(codes == ord('"'))
    is_spaced = separator != " " and (codes[quotes - 1] == ord(" ")).any() and f'{separator} "'.encode() in data
    return len(quotes) % 2 == 0 and not is_spaced


def decoded(data: bytes, first_line: int, label: str) -> str:
    try:
        return data.decode()
    except UnicodeDecodeError as error:
        raise undecodable(f"Line {first_line + data.count(10, 0, error.start)} of {label}", "UTF-8") from None


def undecodable(what: str, encoding: str) -> DataError:
    return DataError(
        f"{what} is not {encoding} text. Save it as CSV, Excel or Parquet, or name its encoding, as in "
        "--encoding cp1252."
    )


def _squeezed(data: bytes) -> bytes:
    """Columns lined up with any blanks, as fields with one space between them."""
    data = data.replace(b"\t", b" ")
    codes = np.frombuffer(data, np.uint8)
    is_blank, is_end = codes == ord(" "), codes == ord("\n")
    is_spare = is_blank & np.append(True, (is_blank | is_end)[:-1])
    if is_spare.any():
        data = codes[~is_spare].tobytes()
    return data.replace(b" \n", b"\n") if (is_blank[:-1] & is_end[1:]).any() else data


def _single_spaced(data: bytes) -> bytes:
    codes = np.frombuffer(data, np.uint8)
    is_end = codes == ord("\n")
    kept: Array = codes[~(is_end & np.append(True, is_end[:-1]))]
    return kept.tobytes()


def _read(data: bytes, separator: str, types: list[type[pl.DataType]], **options: object) -> pl.DataFrame | None:
    schema = {str(field): dtype for field, dtype in enumerate(types)}
    try:
        return pl.read_csv(data, has_header=False, separator=separator, schema=schema, **options)  # type: ignore[arg-type]
    except pl.exceptions.PolarsError:
        return None


def _typed(
    table: GridTable, separator: str, data: bytes, wanted: Mapping[int, Hint], quoted: bool
) -> pl.DataFrame | None:
    fields, width = table.layout.fields, table.layout.width
    commas = "comma" in wanted.values() and "point" not in wanted.values()  # Polars has one mark for all columns
    n_points = count_byte(data, ".") if commas and b"." in data else 0
    by_hint = {"point": pl.Float64, "whole": pl.Int64, "comma": pl.Float64 if commas else pl.String}
    types: list[type[pl.DataType]] = [pl.String] * width
    for position, hint in wanted.items():
        types[fields[position]] = by_hint.get(hint, pl.String)
    needed = sorted({*fields[:2], *(fields[position] for position in wanted), *range(fields[-1] + 1, width)})
    # Once it may skip columns, Polars no longer notices a row with too many fields.
    may_skip = len(needed) < width and not quoted and not n_points
    skips = may_skip and count_byte(data, separator) == (width - 1) * count_byte(data, "\n")
    frame = _read(
        data, separator, types, decimal_comma=commas, null_values=table.gap, columns=needed if skips else None
    )
    if frame is None or not n_points:
        return frame
    # It would read the 1.234 of a German file as a fraction, so every point must have gone into a column of text.
    texts = (column.str.join("").item().encode() for column in frame if column.dtype == pl.String)
    return frame if sum(count_byte(text, ".") for text in texts) == n_points else None


def _fits(table: GridTable, separator: str, frame: pl.DataFrame) -> bool:
    """Whether no row runs past the last column or, where spaces cannot mark a gap, stops short of it."""
    last, width = table.layout.fields[-1], table.layout.width
    if separator == " " and _has_split_remark(frame):
        return False
    if separator == " " and str(last) in frame and frame.get_column(str(last)).has_nulls():
        return bool(empty_rows(frame.filter(frame.get_column(str(last)).is_null())).all())
    return last + 1 == width or bool(empty_rows(frame, list(map(str, range(last + 1, width)))).all())


def _has_split_remark(frame: pl.DataFrame) -> bool:
    """Spaces cut a comment or a footnote into words, which may be just as many as a row has cells."""
    if frame.dtypes[0] != pl.String:
        return False
    start = pl.concat_str(
        *(pl.col(column.name) for column in frame[:, :4] if column.dtype == pl.String), separator=" ", ignore_nulls=True
    )
    return bool(frame.select(start.str.contains(f"^({COMMENT})|{FOOTNOTE}").any()).item())


def _as_text(table: GridTable, separator: str, data: bytes, first_line: int) -> GridChunk | None:
    width = table.layout.width
    # Polars wants the first row complete.
    frame = _read(f"0{separator * (width - 1)}\n".encode() + data, separator, [pl.String] * width)
    if frame is None or frame.height - 1 != count_byte(data, "\n") or not _fits(table, separator, frame[1:]):
        return None
    frame = frame[1:]
    if holds_only_data(table, frame):
        return GridChunk(table, frame, first_line.__add__)
    lines = np.arange(first_line, first_line + frame.height)
    if width > 1 and (blank := empty_rows(frame)).any():
        # A row of bare separators is a row of the table, and a blank line is not.
        texts, mark = data.split(b"\n"), separator.encode()
        blank[blank] = [mark not in texts[row] for row in np.flatnonzero(blank)]
        frame, lines = frame.filter(~blank), lines[~blank]
    return sifted(table, frame, lines)


def _row_by_row(table: GridTable, separator: str, text: str, first_line: int) -> GridChunk:
    extent = table.layout.fields[-1] + 1
    rows, lines = [], []
    for record in records(text, separator, first_line, table.label):
        cells = record.cells
        if len(cells) != extent:
            is_full = record.extent == extent > 1  # such a comment is counted, and so is left to `sifted`
            if (extent > 1 and cells in ([], [""])) or (cells and record.is_comment and not is_full):
                continue
            if record.extent > extent or (separator == " " and 0 < len(cells) < extent):
                raise DataError(
                    f"Line {record.line} of {table.label} has {record.extent} fields, but the table has "
                    f"{extent}. Correct the line, put quotes around a cell that holds the separator, or "
                    "pass --separator."
                )
            cells = [*cells[:extent], *[""] * (extent - len(cells))]
        rows.append(cells)
        lines.append(record.line)
    columns = zip(*rows, strict=True) if rows else [()] * extent
    frame = pl.DataFrame([pl.Series(str(field), cells, pl.String) for field, cells in enumerate(columns)])
    return sifted(table, frame.select(pl.all().replace("", None)), np.array(lines, int))
