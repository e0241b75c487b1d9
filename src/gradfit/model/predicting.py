"""Applying a model to whatever the user gives: arrays, frames, files or Dask collections."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from gradfit.data import inputs, kinds, new_rows, records
from gradfit.data.arrays import is_sparse_matrix, not_finite_error
from gradfit.data.block import Block
from gradfit.data.schema import NumberedColumns, Schema
from gradfit.errors import OptionError, suggestion
from gradfit.maths.types import Array
from gradfit.model.model import Model

type Finish = Callable[[Array, Block], Array]


def predict(model: Model, data: Any, interval: str | None, level: float, reading: dict[str, Any]) -> Any:
    finish = partial(model.predictions_from, interval=interval, level=level)
    return apply(
        model, data, finish, reading, None if interval is None else 3, model.is_classifier, interval is not None
    )


def predict_proba(model: Model, data: Any, reading: dict[str, Any]) -> Any:
    return apply(model, data, partial(_probabilities, model), reading, len(model.schema.target.labels))


def _probabilities(model: Model, scores: Array, block: Block) -> Array:
    return model.probabilities_from(scores)


def apply(
    model: Model,
    data: Any,
    finish: Finish,
    reading: dict[str, Any],
    width: int | None = None,
    labels: bool = False,
    needs_rows: bool = False,
) -> Any:
    """`finish` turns a block's scores into results, `width` to a row. Unless it `needs_rows`, the block may be bare."""
    check_reading(reading)
    if type(data) is not np.ndarray or data.dtype.names:
        records.check_aligned(data)
        data = records.as_new_columns(data, model.schema)
    if type(data) is not np.ndarray and kinds.is_dask(data):
        from gradfit.data.cluster.predictions import map_rows

        function = partial(on_table_block, model, finish, complete=None)
        return map_rows(data, model.schema, function, width=width, dtype=object if labels else np.float64)
    if model.basis.levels and new_rows.are_bare_rows(data, model.schema):
        data = new_rows.by_place(data, model.schema)
    if type(data) is not np.ndarray and kinds.is_table(data):
        parts = [on_table_block(model, finish, *rows) for rows in new_rows.table_blocks(data, model.schema, reading)]
        return parts[0] if len(parts) == 1 else np.concatenate(parts or [np.empty((0, width) if width else 0)])
    if (
        not needs_rows
        and is_sparse_matrix(data)
        and data.format in ("csc", "coo")
        and (scores := model.scores_of_sparse(data)) is not None
    ):
        return finish(scores, Block(scores.shape[1], ()))
    block = new_rows.new_array_block(data, model.schema)
    scores, finite = model.scores(block)
    if not finite:
        names = Schema(NumberedColumns(len(model.schema.features)), model.schema.target)
        raise not_finite_error(block, names)
    return finish(scores, block)


def check_reading(reading: dict[str, Any]) -> None:
    for name in reading:
        if name not in inputs.READING_OPTIONS:
            raise OptionError(f"There is no option {name!r}. {suggestion(name, inputs.READING_OPTIONS)}")


def on_table_block(model: Model, finish: Finish, block: Block, complete: Array | None) -> Array:
    scores, finite = model.scores(block)
    with np.errstate(all="ignore"):
        results = finish(scores, block)
    if not finite:  # a frame's NaN is a missing cell, found only now
        known = np.asarray(np.isfinite(scores).all(axis=0))
        results = _with_gaps(results[known], known)
    return results if complete is None else _with_gaps(results, complete)


def _with_gaps(results: Array, present: Array) -> Array:
    shape = (len(present), *results.shape[1:])
    whole = np.full(shape, np.nan) if results.dtype.kind == "f" else np.full(shape, None, object)
    whole[present] = results
    return whole
