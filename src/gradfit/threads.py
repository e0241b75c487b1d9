"""One pool of threads for the whole process, which respects `threadpoolctl` and survives a fork."""

import os
import threading
from collections.abc import Callable, Sequence
from contextvars import copy_context
from functools import cache
from typing import Any


def in_parallel[T](task: Callable[[Any], T], items: Sequence[Any]) -> list[T]:
    """The caller works too, so a busy pool delays nothing and cannot deadlock."""
    n_helpers = min(len(items), _allowed_threads()) - 1 if len(items) > 1 else 0
    if n_helpers < 1:
        return [task(item) for item in items]
    results: list[Any] = [None] * len(items)
    waiting = list(enumerate(items))[::-1]

    def work() -> None:
        while True:
            try:
                position, item = waiting.pop()
            except IndexError:
                return
            results[position] = task(item)

    # The context holds NumPy's error state.
    helpers = [_pool().submit(copy_context().run, work) for _ in range(n_helpers)]
    try:
        work()
    finally:
        waiting.clear()  # after an error or Ctrl-C, no further task starts
        for helper in helpers:
            if not helper.cancel():
                helper.result()
    return results


def _cores() -> int:
    return os.process_cpu_count() or 1


def _allowed_threads() -> int:
    with quiet_blas.lock:
        return min([_cores(), *(quiet_blas.counts if quiet_blas.users else _blas_counts())])


def _blas_counts() -> list[int]:
    return [library.num_threads or 1 for library in _blas_libraries()]


class _QuietBlas:
    """Holds BLAS to one thread while any fit is inside this context.

    After even a small product its threads spin for a tenth of a second, on the cores that the next pass needs.
    """

    def __init__(self) -> None:
        self.lock, self.users = threading.Lock(), 0
        self.counts: list[int] = []

    def __enter__(self) -> None:
        with self.lock:
            if not self.users:
                self.counts = _blas_counts()
                self._allow([1] * len(self.counts))
            self.users += 1

    def __exit__(self, *error: object) -> None:
        with self.lock:
            self.users -= 1
            if not self.users:
                self._allow(self.counts)

    def after_fork(self) -> None:
        """The threads that were inside are gone."""
        if self.users:
            self._allow(self.counts)
        self.lock, self.users = threading.Lock(), 0

    def _allow(self, counts: list[int]) -> None:
        for library, count in zip(_blas_libraries(), counts, strict=True):
            library.set_num_threads(count)


quiet_blas = _QuietBlas()


@cache
def _blas_libraries() -> list[Any]:
    from threadpoolctl import ThreadpoolController

    return list(ThreadpoolController().select(user_api="blas").lib_controllers)


@cache
def _pool() -> Any:
    from concurrent.futures import ThreadPoolExecutor

    return ThreadPoolExecutor(max(_cores() - 1, 1), "gradfit")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)
    os.register_at_fork(after_in_child=quiet_blas.after_fork)
