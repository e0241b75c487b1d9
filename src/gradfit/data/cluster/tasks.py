"""Work for Dask: a job for each part of the rows, and a tree that merges their results."""

from collections.abc import Callable, Sequence
from typing import Any

from gradfit.data.progress import announce
from gradfit.data.source import merge_all
from gradfit.errors import DataError

FAN_IN = 8


def task(function: Callable[..., Any], *arguments: Any) -> Any:
    from dask.delayed import delayed

    return delayed(function, pure=False, traverse=False)(*arguments)


def tree_reduce[T](job: Callable[[int, Any], T | None], parts: Sequence[Any], merge: Callable[[T, T], T]) -> T | None:
    """`merge` of what `job` makes of each part and its number, all on the workers and in the order of the parts."""
    from dask.delayed import delayed

    announce("Working on the cluster", 0, None)
    # As nodes of the graph, the functions and what they carry are sent once, and not with each task.
    shared_job, shared_merge = (delayed([work], traverse=False, pure=False) for work in (job, merge))
    results = [task(_run, shared_job, number, part) for number, part in enumerate(parts)]
    while len(results) > 1:
        groups = (results[at : at + FAN_IN] for at in range(0, len(results), FAN_IN))
        results = [task(_merge, shared_merge, *group) for group in groups]
    return results[0].compute() if results else None


def _run[T](job: list[Callable[[int, Any], T]], number: int, part: Any) -> T:
    return job[0](number, part)


def _merge[T](merge: list[Callable[[T, T], T]], *results: T | None) -> T | None:
    return merge_all((result for result in results if result is not None), merge[0])


def in_whole_rows(X: Any) -> Any:
    X = X[:, None] if X.ndim == 1 else X
    if X.ndim != 2:
        raise DataError(f"X must be rows by columns, but its shape is {X.shape}.")
    return X if X.numblocks[1] == 1 else X.rechunk({1: -1})
