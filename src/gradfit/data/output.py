"""Writing a file so that it appears whole or not at all."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from gradfit.errors import GradfitError, printable


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """A scratch path, with the same suffix, that takes the place of `path` if the block succeeds."""
    target = Path(path).expanduser()
    try:
        if target.exists() and not target.is_file() and not target.is_dir():
            yield target  # a device or a pipe is written to, never replaced
            return
        target = target.resolve()
        scratch = target.with_name(f".{os.urandom(6).hex()}.partial{target.suffix}")
        try:
            scratch.touch(exist_ok=False)
            if target.exists():
                scratch.chmod(target.stat().st_mode & 0o777 | 0o200)
            yield scratch
            scratch.replace(target)
        finally:
            scratch.unlink(missing_ok=True)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise GradfitError(
            f"Cannot write {printable(path)}: {error.strerror or error}. Choose another path."
        ) from error
