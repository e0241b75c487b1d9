"""The files that commands write: never over an input, never in part, and never as formulas."""

import os
import shutil
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, TYPE_CHECKING

from gradfit.data.output import replacing
from gradfit.data.tables.files import STDIN
from gradfit.errors import OptionError, printable

if TYPE_CHECKING:
    import polars as pl

_NOT_TEXT = (".xlsx", ".xls", ".ods", ".parquet", ".gz", ".zip", ".json")
_FORMULA = r"^\s*[=@＝＠]|^\s*[-+＋－].|^[\t\r]"
_SIGNED_NUMBER = r"^\s*[-+][\d\s.,'%\p{Sc}-]*([eE][-+]?\d+)?\s*$"


def check_outputs(inputs: Sequence[str], outputs: Mapping[str, Path | None]) -> None:
    """Refuse, before any work is done, a file that cannot be written or that is needed. Keys are flags."""
    taken = {_identity(path): "an input" for path in inputs}
    for flag, path in outputs.items():
        if path is None:
            continue
        shown, path = f"{flag} {printable(path)}", path.expanduser()
        if path.is_dir():
            raise OptionError(f"{shown} is a folder. Name a file.")
        if path.exists() and not path.is_file():
            continue
        folder = Path(os.path.realpath(path)).parent
        if not folder.is_dir() or not os.access(folder, os.W_OK):
            raise OptionError(f"{shown} is in a folder that is missing or read-only. Choose another path.")
        if (identity := _identity(str(path.absolute()))) in taken:
            raise OptionError(f"{shown} would overwrite {taken[identity]}. Choose another path.")
        taken[identity] = f"the file of {flag}"


def _identity(path: str) -> object:
    """The same for all the names of a file, and for standard input if it comes from that file."""
    try:
        status = os.stat(0 if path == STDIN else os.path.expanduser(path))
    except OSError:
        return os.path.realpath(path)
    return status.st_dev, status.st_ino


def separator_for(path: Path | None, flag: str) -> str:
    suffix = path.suffix.lower() if path else ""
    if suffix in _NOT_TEXT:
        raise OptionError(f"{flag} writes CSV, not {suffix}. Give the file a name that ends in .csv or .tsv.")
    return "\t" if suffix == ".tsv" else ","


@contextmanager
def whole_output(path: Path | None) -> Iterator[IO[bytes]]:
    """A file whose content reaches the path, or standard output, only if all of it gets written."""
    if path is not None and (path.is_file() or not path.exists()):
        with replacing(path) as scratch, scratch.open("wb") as file:
            yield file
        return
    with tempfile.TemporaryFile() as held:
        yield held
        held.seek(0)
        if path is None:
            shutil.copyfileobj(held, sys.stdout.buffer)
            sys.stdout.buffer.flush()
        else:
            with path.open("wb") as device:
                shutil.copyfileobj(held, device)


def write_rows(file: IO[bytes], frame: pl.DataFrame, separator: str, on_screen: bool = False) -> None:
    """Append rows as UTF-8. Text that a spreadsheet would run gets the apostrophe that keeps it text."""
    import polars as pl

    text = pl.col(pl.String)
    is_formula = text.str.contains(_FORMULA) & ~text.str.contains(_SIGNED_NUMBER)
    frame = frame.with_columns(pl.when(is_formula).then("'" + text).otherwise(text).name.keep())
    if on_screen:
        frame = frame.with_columns(text.str.replace_all(r"\p{Cc}", " "))  # they could drive the terminal
    empty = '""' if frame.width == 1 else ""  # most readers skip a blank line
    file.write(frame.write_csv(include_header=False, separator=separator, null_value=empty).encode())


def write_names(file: IO[bytes], names: Sequence[str], separator: str) -> None:
    import polars as pl

    write_rows(file, pl.DataFrame([list(names)], orient="row"), separator)
