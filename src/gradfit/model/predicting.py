"""Applying a model to whatever the user gives: arrays, frames, files or Dask collections."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from gradfit.data import inputs, records
from gradfit.data.arrays import not_finite_error, one_column, real_array
from gradfit.data.block import Block, Coded, check_weights
from gradfit.data.schema import NumberedColumns, Schema
from gradfit.errors import DataError, NotFiniteError, OptionError, suggestion
from gradfit.maths.types import Array
from gradfit.model.model import Model

type Finish = Callable[[Array, Block], Array]


def predict(model: Model, data: Any, interval: str | None, level: float, reading: dict[str, Any]) -> Any:
    finish = partial(model.predictions_from, interval=interval, level=level)
    return apply(model, data, finish, reading, None if interval is None else 3, model.is_classifier)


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
) -> Any:
    """`finish` turns a block's scores into results, `width` to a row."""
    _check_reading(reading)
    if type(data) is not np.ndarray or data.dtype.names:
        data = records.as_new_columns(data, model.schema)
    if type(data) is not np.ndarray and inputs.is_dask(data):
        from gradfit.data.cluster import map_rows

        function = partial(_on_table_block, model, finish, complete=None)
        return map_rows(data, model.schema, function, width=width, dtype=object if labels else np.float64)
    if type(data) is not np.ndarray and inputs.is_table(data):
        parts = [_on_table_block(model, finish, *rows) for rows in inputs.new_rows(data, model.schema, reading)]
        return parts[0] if len(parts) == 1 else np.concatenate(parts or [np.empty((0, width) if width else 0)])
    block = inputs.new_array_block(data, model.schema)
    scores, finite = model.scores(block)
    if not finite:
        names = Schema(NumberedColumns(len(model.schema.features)), model.schema.target)
        raise not_finite_error(block, names)
    return finish(scores, block)


def _check_reading(reading: dict[str, Any]) -> None:
    for name in reading:
        if name not in inputs.READING_OPTIONS:
            raise OptionError(f"There is no option {name!r}. {suggestion(name, inputs.READING_OPTIONS)}")


def _on_table_block(model: Model, finish: Finish, block: Block, complete: Array | None) -> Array:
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


def score(model: Model, data: Any, target: Any, weights: Any, reading: dict[str, Any]) -> float:
    _check_reading(reading)
    records.check_aligned(data, y=target, weights=weights)
    if target is None or isinstance(target, str):
        actual, predicted = _table_pairs(model, records.as_columns(data), target, reading)
    else:
        predicted = np.asarray(predict(model, data, None, 0.95, reading))
        actual = one_column(target, "y") if model.is_classifier else real_array(one_column(target, "y"), "y")
        if not model.is_classifier and not np.isfinite(actual).all():
            raise NotFiniteError("y has NaN or infinity. Drop those rows, or fill them in.")
    weights = np.ones(len(actual)) if weights is None else real_array(one_column(weights, "weights"), "weights")
    if not len(actual) == len(predicted) == len(weights):
        raise DataError(f"There are {len(predicted):,} rows; give one target value and one weight for each.")
    known = np.not_equal(predicted, None) if predicted.dtype == object else predicted == predicted  # type: ignore[call-overload]
    known &= actual == actual
    if not known.any() or check_weights(weights, "The weights") < 0 or not weights[known].any():
        raise DataError("There are no complete rows to score. Give at least one.")
    actual, predicted, weights = actual[known], predicted[known], weights[known]
    if model.is_classifier:
        return float(np.average(actual == predicted, weights=weights))
    deviations = actual - np.average(actual, weights=weights)
    unit = np.abs(deviations).max() or 1.0  # keeps the squares in range
    return 1 - unexplained(*(float(weights @ (gaps / unit) ** 2) for gaps in (actual - predicted, deviations)))


def _table_pairs(model: Model, data: Any, target: str | None, reading: dict[str, Any]) -> tuple[Array, Array]:
    if not inputs.is_table(data) or inputs.is_dask(data):
        raise DataError("Give a file or a frame that holds the target, or else both X and y: score(X, y).")
    schema = model.schema if target is None else replace(model.schema, target=replace(model.schema.target, name=target))
    actual, predicted = [np.empty(0, object if model.is_classifier else float)], [np.empty(0)]
    for block, _ in inputs.new_rows(data, schema, reading, with_target=True):
        values = block.target
        actual.append(
            model.labels[values.on(schema.target.levels)] if isinstance(values, Coded) else np.asarray(values)
        )
        predicted.append(
            _on_table_block(model, partial(model.predictions_from, interval=None, level=0.95), block, None)
        )
    return np.concatenate(actual[1:] or actual), np.concatenate(predicted[1:] or predicted)


def unexplained(rss: float, tss: float) -> float:
    """A constant target counts as explained if it is met exactly, as in scikit-learn."""
    return rss / tss if tss else float(rss != 0)
