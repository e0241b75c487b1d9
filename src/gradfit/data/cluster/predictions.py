"""A fitted model applied to each part of a Dask collection."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from gradfit.data.block import Block
from gradfit.data.cluster.tasks import in_whole_rows, task
from gradfit.data.new_rows import new_array_block
from gradfit.data.schema import Schema
from gradfit.data.tables.opening import read_rows
from gradfit.maths.types import Array


def map_rows(data: Any, schema: Schema, function: Callable[[Block], Array], *, width: int | None, dtype: Any) -> Any:
    """`function` of every block, as a lazy Dask array with NaN or None for the rows that lack a cell."""
    import dask.array as da

    tail = () if width is None else (width,)
    if hasattr(data, "numblocks"):
        data = in_whole_rows(data)
        new_array_block(np.empty((0, data.shape[1])), schema)  # the wrong width is refused now, not later
        parts, lengths, job = data.to_delayed().ravel(), data.chunks[0], _apply_to_array
    else:
        parts, lengths, job = data.to_delayed(), [np.nan] * data.npartitions, _apply_to_frame
    apply = partial(job, schema, function, np.empty((0, *tail), dtype))
    pieces = [
        da.from_delayed(task(apply, part), (length, *tail), dtype) for part, length in zip(parts, lengths, strict=True)
    ]
    return da.concatenate(pieces, allow_unknown_chunksizes=True)


def _apply_to_array(schema: Schema, function: Callable[[Block], Array], like: Array, part: Any) -> Array:
    return function(new_array_block(part, schema)).astype(like.dtype, copy=False) if part.shape[0] else like


def _apply_to_frame(schema: Schema, function: Callable[[Block], Array], like: Array, part: Any) -> Array:
    results = np.full((len(part), *like.shape[1:]), None, like.dtype)
    for rows in read_rows(part, schema) if len(part) else ():
        run = results[rows.block.start : rows.block.start + rows.chunk.n_rows]
        run[slice(None) if rows.complete is None else rows.complete] = function(rows.block)
    return results
