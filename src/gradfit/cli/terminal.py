"""What a command shows besides its result: messages and a progress bar, both on standard error."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from gradfit.data.progress import watcher
from gradfit.errors import printable

if TYPE_CHECKING:
    from rich.progress import Progress

# A job that ends sooner shows no bar, and never loads Rich.
QUIET_SECONDS = 0.5


def say(message: str) -> None:
    print(printable(message), file=sys.stderr)


def show(text: str) -> None:
    """Print a result. Flushing here lets a closed pipe end the command quietly."""
    print(text, flush=True)


class _Bar:
    def __init__(self) -> None:
        self._due = time.monotonic() + QUIET_SECONDS
        self.progress: Progress | None = None

    def __call__(self, task: str, done: float, total: float | None) -> None:
        if time.monotonic() < self._due:
            return
        self._due = time.monotonic() + 0.1
        if self.progress is None:
            from rich.console import Console
            from rich.progress import Progress

            self.progress = Progress(console=Console(stderr=True), transient=True, redirect_stdout=False)
            self.progress.start()
        for shown in self.progress.tasks:
            if (shown.description, shown.total) == (task, total) and shown.completed <= done:
                self.progress.update(shown.id, completed=done)
                return
            self.progress.remove_task(shown.id)
        self.progress.add_task(task, total=total, completed=done)  # type: ignore[arg-type]


@contextmanager
def progress_bar() -> Iterator[None]:
    bar = _Bar()
    token = watcher.set(bar if sys.stderr is not None and sys.stderr.isatty() else None)
    try:
        yield
    finally:
        watcher.reset(token)
        if bar.progress is not None:
            bar.progress.stop()
