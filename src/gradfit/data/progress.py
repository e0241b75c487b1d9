"""A hook by which long jobs tell whoever is watching how far they are."""

from collections.abc import Callable
from contextvars import ContextVar

# Called with what is being done, how much of it is done, and the total if that is known.
type Watcher = Callable[[str, float, float | None], None]
watcher: ContextVar[Watcher | None] = ContextVar("watcher", default=None)


def announce(task: str, done: float, total: float | None) -> None:
    if (watch := watcher.get()) is not None:
        watch(task, done, total)
