"""From paths, patterns and pipes to tables. A file's content, not its suffix, says what it is."""

import glob
import os
import shutil
import sys
import tempfile
import weakref
from collections.abc import Sequence
from pathlib import Path
from typing import IO, Any

from gradfit.data.tables.options import ReadOptions
from gradfit.data.tables.table import Table
from gradfit.errors import DataError, OptionError, printable, suggestion

STDIN = "-"


def names_files(data: Any) -> bool:
    if isinstance(data, list | tuple):
        return bool(data) and all(isinstance(item, str | os.PathLike) for item in data)
    return isinstance(data, str | os.PathLike) or callable(getattr(type(data), "read", None))


def expand(given: Sequence[str | os.PathLike[str]]) -> list[str]:
    """The files that paths, folders and patterns stand for, in order. Patterns add no file a second time."""
    paths: list[str] = []
    names = [os.fspath(item) for item in given]
    taken = {os.path.realpath(os.path.expanduser(name)) for name in names if "\0" not in name and len(names) > 1}
    for name in names:
        path = os.path.expanduser(name)
        if name == STDIN or (os.path.exists(path) and not os.path.isdir(path)):
            paths.append(path)
            continue
        # Writers of folders leave files such as _SUCCESS beside the data.
        pattern = os.path.join(glob.escape(path), "[!_]*") if os.path.isdir(path) else path
        found = sorted(filter(os.path.isfile, glob.glob(pattern, recursive=True))) if name and "\0" not in name else []
        if not found:
            raise DataError(f"There is no file {'in ' * os.path.isdir(path)}{printable(name)}. {_remedy(path)}")
        for path, real in zip(found, map(os.path.realpath, found), strict=True):
            paths += [path] * (real not in taken)
            taken.add(real)
    return paths


def _remedy(path: str) -> str:
    if "://" in path:
        return "Download it first: only local files are read."
    folder, name = os.path.split(path)
    try:
        nearest = suggestion(name, os.listdir(folder or "."))
    except OSError, ValueError:
        nearest = ""
    return nearest if nearest.startswith("Did") else "Check the path."


def open_files(data: Any, reading: ReadOptions, expected: Sequence[str]) -> list[Table]:
    if not isinstance(data, str | os.PathLike | list | tuple):
        return [_open_stream(data, "the stream", reading, expected)]
    return [_open_path(path, reading, expected) for path in expand(data if isinstance(data, list | tuple) else [data])]


def _open_path(path: str, reading: ReadOptions, expected: Sequence[str]) -> Table:
    label = "standard input" if path == STDIN else printable(path)
    try:
        if path == STDIN:
            if sys.stdin is None:
                raise DataError("Standard input is closed. Pipe a table in, or name a file.")
            return _open_stream(getattr(sys.stdin, "buffer", sys.stdin), label, reading, expected)
        if os.path.isfile(path):
            return _open_file(Path(path).resolve(), label, reading, expected)
        with open(path, "rb") as pipe:
            return _open_stream(pipe, label, reading, expected)
    except OSError as error:
        raise DataError(f"Cannot read {label}: {error.strerror or error}. Check the path and its rights.") from error


def _open_stream(stream: IO[Any], label: str, reading: ReadOptions, expected: Sequence[str]) -> Table:
    """A pipe can be read only once, so it is copied to a file that lasts as long as the table."""
    descriptor, name = tempfile.mkstemp(prefix="gradfit-")
    try:
        is_text = isinstance(stream.read(0), str)
        with open(descriptor, "w" if is_text else "wb", encoding="utf-8" if is_text else None) as copy:
            shutil.copyfileobj(stream, copy, 1 << 20)
        table = _open_file(Path(name), label, reading, expected)
    except BaseException:
        os.unlink(name)
        raise
    weakref.finalize(table, _remove, name, os.getpid())
    return table


def _remove(name: str, owner: int) -> None:
    if os.getpid() == owner:  # a forked child must leave it to its parent
        Path(name).unlink(missing_ok=True)


def _open_file(path: Path, label: str, reading: ReadOptions, expected: Sequence[str]) -> Table:
    with path.open("rb") as file:
        start = file.read(5)
    if start.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        from gradfit.data.tables.sheets import SheetTable

        return SheetTable(path, label, reading, expected)
    if reading.sheet is not None:
        raise OptionError(f"{label} is not a workbook, so it has no sheets. Leave out --sheet.")
    # A header could begin with PAR1 as well, but would go on in text.
    if start.startswith(b"PAR1") and not start[4:].decode("latin-1").replace("\t", " ").isprintable():
        from gradfit.data.tables.batches import ParquetTable

        return ParquetTable(path, label)
    from gradfit.data.tables.text import TextTable

    return TextTable(path, label, reading, expected)
