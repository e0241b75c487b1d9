"""One pool of threads for the whole process, which respects `threadpoolctl` and survives a fork."""

import os
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, TypeVar

T = TypeVar("T")


def in_parallel(task: Callable[[Any], T], items: Sequence[Any]) -> list[T]:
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

    helpers = [_pool().submit(work) for _ in range(n_helpers)]
    try:
        work()
    finally:
        waiting.clear()  # after an error or Ctrl-C, no further task starts
        for helper in helpers:
            if not helper.cancel():
                helper.result()
    return results


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _allowed_threads() -> int:
    return min([_cores(), *(library.num_threads or 1 for library in _blas_libraries())])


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
