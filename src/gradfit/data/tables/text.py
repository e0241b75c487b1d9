"""A text file as a table, cut into pieces that end where a row ends."""

import bz2
import codecs
import gzip
import io
import lzma
import re
import zlib
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from copy import copy
from functools import partial
from itertools import islice
from pathlib import Path
from typing import IO, Any, NamedTuple

import chardet

from gradfit.data.tables.delimited import FIRST_BYTES, count_byte, decoded, has_lone_return, parse, undecodable
from gradfit.data.tables.grid import GridTable
from gradfit.data.tables.layout import Layout, find_layout
from gradfit.data.tables.options import ReadOptions
from gradfit.data.tables.record import Record, decimal_mark
from gradfit.data.tables.separators import Opening, Respelling, find_separator, respelled
from gradfit.data.tables.table import Chunk, Hint, Piece, Table
from gradfit.errors import DataError, printable

HEAD_BYTES = 1 << 20
PIECE_BYTES = 8 << 20
TASK_BYTES = 64 << 20
LONGEST_LINE = 16 << 20
LONGEST_QUOTE = 1 << 18
_CACHED_LENGTH = 1 << 16
_FEW_COLUMNS = 3

_ENCODINGS = ("ascii", "utf-8", "utf-16", "utf-16-le", "utf-16-be", "gb18030", "cp1252")
_COMPRESSIONS: dict[bytes, Callable[[IO[bytes]], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh91AY": bz2.open,
    b"\xfd7zXZ": lzma.open,
}


class _Run(NamedTuple):
    data: bytes  # UTF-8, with a line feed after every line, and no carriage return but before one
    first_line: int
    progress: float


class TextTable(GridTable):
    def __init__(self, path: Path, label: str, reading: ReadOptions, expected: Sequence[str]) -> None:
        self.label, self._path, self._size = label, path, path.stat().st_size
        self._range: tuple[int, int] | None = None
        self._respelling: Respelling | None = None
        self._whole: Chunk | None = None  # a head that holds all the rows, until the next pass takes it
        with self._opened() as (stream, file):
            start, compressed = stream.read(HEAD_BYTES), stream is not file
        self._encoding = reading.encoding or _detect_encoding(start)
        # Such a file goes to Polars as it is, and can be entered in the middle.
        self._is_native = self._encoding in ("utf-8", "utf-8-sig") and b"\n" in start
        self._can_split = self._is_native and not compressed

        with closing(self._runs(HEAD_BYTES, reading.skip or 0)) as runs:
            data, first_line, _ = next(runs, _Run(b"", 1, 1))
        text = decoded(data.replace(b"\r", b""), first_line, label)
        self.separator = reading.separator or ""
        if declared := re.match(r'"?sep=([^\w\n"]|\t)"?.*\n', text):  # Excel's way to name it
            self.separator = self.separator or declared[1]
            text, first_line = text[declared.end() :], first_line + 1
        opening = Opening(text, first_line)
        separator = self.separator or find_separator(opening, expected)
        opening, self.separator, self._respelling = respelled(opening, separator)
        sample = opening.sample(self.separator)
        super().__init__(label, find_layout(sample, label, reading, expected), sample, reading)
        if reading.missing is None:  # the parser has markers of its own
            self.marks = _marks_of_fractions(sample, self.layout)
            self.gap = _usual_gap(text, self.separator, self.names)
        if not self._encoding.startswith("utf-8"):
            self.notes = [f"Read {label} as {self._encoding.upper()}; --encoding changes that.", *self.notes]

    def place(self, line: int) -> str:
        start = self._range[0] if self._range else 0
        return f"line {line} after byte {start:,} of {self.label}" if start else super().place(line)

    def head(self) -> tuple[Chunk, bool]:
        with closing(self._runs(HEAD_BYTES, self.layout.lines_above)) as runs:
            data, first_line, progress = next(runs, _Run(b"", 1, 1))
            wanted: dict[int, Hint] = dict.fromkeys(range(len(self.names)), "text")
            chunk = parse(self, self.separator, data, first_line, wanted | dict(self.marks) if self.marks else None)
            is_whole = self._size * (1 - progress) < HEAD_BYTES and next(runs, None) is None
        self._whole = chunk if is_whole and 0 < len(data) <= PIECE_BYTES else None
        return chunk, is_whole

    def _head_serves(self, wanted: Mapping[int, Hint]) -> bool:
        """Parsing again is quicker than turning many columns of text into numbers."""
        unmet = [position for position, hint in wanted.items() if hint != self.marks.get(position, "text")]
        return len(unmet) <= _FEW_COLUMNS and self.marks.keys().isdisjoint(unmet)

    def pieces(self, wanted: Mapping[int, Hint] | None) -> Iterator[Piece]:
        whole, self._whole = self._whole, None
        if whole is not None and wanted is not None and self._head_serves(wanted):
            yield Piece(lambda: whole, 1)
            return
        for data, first_line, progress in self._runs(PIECE_BYTES, self.layout.lines_above):
            yield Piece(partial(parse, self, self.separator, data, first_line, wanted), progress)

    def split(self) -> Sequence[Table]:
        """Ranges of bytes. Each counts lines from its own start, and a quoted line break can spoil one."""
        if not self._can_split:
            return [self]
        with self._opened() as (stream, _):
            above = sum(map(len, islice(stream, self.layout.lines_above)))
        cuts = [0, *range(above + TASK_BYTES, self._size, TASK_BYTES), self._size]
        parts = [copy(self) for _ in cuts[1:]]
        for number, part in enumerate(parts):
            part._range = cuts[number], cuts[number + 1]
        return parts

    @contextmanager
    def _opened(self) -> Iterator[tuple[IO[bytes], IO[bytes]]]:
        """The file's content, and the file itself, which differ if it is compressed."""
        try:
            with self._path.open("rb") as file:
                start = file.peek(8)
                unpack = next((opener for magic, opener in _COMPRESSIONS.items() if start.startswith(magic)), None)
                yield unpack(file) if unpack else file, file
        except UnicodeError:
            raise undecodable(self.label, self._encoding.upper()) from None
        except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
            cause = printable(getattr(error, "strerror", None) or error)
            raise DataError(f"Cannot read {self.label}: {cause}. Check that it is there, and whole.") from error

    def _runs(self, size: int, skip: int) -> Generator[_Run]:
        with self._opened() as (stream, file):
            line, blank_lines = 1, b""
            if self._range is not None and self._range[0]:
                skip = 0
            for data in self._blocks(stream, size):
                if skip:
                    *skipped, data = data.split(b"\n", skip)
                    skip, line = skip - len(skipped), line + len(skipped)
                # Blank lines wait for a row to follow them, so those at the end are never seen.
                data, blank_lines = blank_lines + data, b""
                if data.endswith(b"\n\n") or data == b"\n":
                    end = len(data.rstrip(b"\n"))
                    data, blank_lines = data[: end and end + 1], data[end and end + 1 :]
                if data:
                    yield _Run(data, line, file.tell() / max(self._size, 1))
                    line += count_byte(data, "\n")

    def _blocks(self, stream: IO[bytes], size: int) -> Iterator[bytes]:
        source: IO[Any] = stream if self._is_native else io.TextIOWrapper(stream, self._encoding, newline="")
        start, stop = self._range or (0, None)

        def rest_of_line() -> bytes:
            rest = _utf8(source.readline(LONGEST_LINE))
            if len(rest) >= LONGEST_LINE:
                raise DataError(f"A line of {self.label} is over {LONGEST_LINE >> 20} MB long. Is it a table?")
            return rest

        def whole_lines(length: int) -> list[bytes]:
            if not self._is_native:  # decoding holds the GIL, which the parsing threads get between two reads
                step = min(length, _CACHED_LENGTH)
                return [*(source.read(step).encode() for _ in range(length // step)), rest_of_line()]
            if not self._can_split:
                return [source.read(length), rest_of_line()]
            # Looking ahead for the last line's end saves a copy of them all.
            here = stream.seek(length, io.SEEK_CUR) - length
            length += len(rest_of_line())
            stream.seek(here)
            return [stream.read(length)]

        if start:
            stream.seek(start)
            rest_of_line()  # the range before this one has it
        is_first = not start
        while stop is None or stream.tell() <= stop:
            if not any(lines := whole_lines(size if stop is None else min(size, stop - stream.tell()))):
                return
            quotes, extra = sum(count_byte(part, '"') for part in lines if b'"' in part), 0
            while quotes % 2 and extra < LONGEST_QUOTE and lines[-1] and (stop is None or stream.tell() <= stop):
                lines.append(rest_of_line())
                quotes, extra = quotes + lines[-1].count(b'"'), extra + len(lines[-1])
            data = b"".join(lines)
            if is_first:
                data, is_first = data.removeprefix(codecs.BOM_UTF8), False
            if self._respelling:
                data = self._respelling.apply(data)
            data = data if data.endswith(b"\n") else data.removesuffix(b"\x1a") + b"\n"
            yield _with_line_feeds(data) if b"\r" in data else data


def _marks_of_fractions(sample: Sequence[Record], layout: Layout) -> dict[int, Hint]:
    rows = [row.cells for row in sample if row.line > layout.lines_above and len(row.cells) >= layout.width]
    some = [rows[0], rows[len(rows) // 2], rows[-1]] if rows else []
    marks = (decimal_mark([cells[field] for cells in some]) for field in layout.fields)
    return {position: mark for position, mark in enumerate(marks) if mark}


def _usual_gap(text: str, separator: str, names: Sequence[str]) -> str | None:
    """Between spaces, an empty cell would mean a short row."""
    for gap in ("NA", "N/A", "NULL", "null", "?", "#N/A") if separator != " " else ():
        if gap[0] in text and gap not in names and re.search(re.escape(separator + gap) + r"\W", text):
            return gap
    return None


def _with_line_feeds(data: bytes) -> bytes:
    """Polars takes a return before a line feed for part of it, so those are left in plain rows."""
    if has_lone_return(data):
        return data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    has_blank_lines = data.startswith(b"\r") or b"\n\r" in data[:FIRST_BYTES] or data.endswith((b"\n\r\n", b"\n\n"))
    return data.replace(b"\r", b"") if has_blank_lines or b'"' in data else data


def _utf8(read: str | bytes) -> bytes:
    return read.encode() if isinstance(read, str) else read


def _detect_encoding(start: bytes) -> str:
    found = chardet.detect(start, include_encodings=_ENCODINGS, max_bytes=HEAD_BYTES)["encoding"]
    return "utf-8" if found in (None, "ascii") else codecs.lookup(found).name
