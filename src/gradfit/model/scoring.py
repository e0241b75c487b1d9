"""R² or accuracy on other rows."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from gradfit.data import kinds, new_rows, records
from gradfit.data.arrays import one_column, real_array
from gradfit.data.block import Coded, check_weights
from gradfit.data.tables.names import level_of
from gradfit.errors import DataError, NotFiniteError, OptionError, listing
from gradfit.maths.types import Array
from gradfit.model.model import Model
from gradfit.model.predicting import check_reading, on_table_block, predict


def score(model: Model, data: Any, target: Any, weights: Any, reading: dict[str, Any]) -> float:
    check_reading(reading)
    if isinstance(weights, str):
        raise OptionError("Give score the weights themselves, one for each row, and not a column's name.")
    records.check_aligned(data, y=target, weights=weights)
    if target is None or isinstance(target, str):
        actual, predicted, complete = _table_pairs(model, records.as_columns(data), target, reading)
    else:
        actual = _given_target(model, one_column(target, "y"))
        predicted = np.asarray(predict(model, data, None, 0.95, reading))
        complete = np.ones(len(predicted), bool)
    weights = None if weights is None else real_array(one_column(weights, "weights"), "weights")
    if len(actual) != len(predicted) or (weights is not None and len(weights) != len(complete)):
        raise DataError(f"There are {len(complete):,} rows; give one target value and one weight for each.")
    known = _is_present(actual) & _is_present(predicted)
    if weights is not None and known.any():
        check_weights(weights := weights[complete], "The weights")
        weights = weights[known]
    if not known.any() or (weights is not None and not weights.any()):
        raise DataError("There are no complete rows to score. Give at least one.")
    if not known.all():
        actual, predicted = actual[known], predicted[known]
    if model.is_classifier:
        return float(np.average(actual == predicted, weights=weights))
    deviations = actual - np.average(actual.astype(float, copy=False), weights=weights)
    unit = max(deviations.max(), -deviations.min()) or 1.0
    return 1 - unexplained(*(_sum_of_squares(gaps, unit, weights) for gaps in (actual - predicted, deviations)))


def _sum_of_squares(gaps: Array, unit: float, weights: Array | None) -> float:
    """In a unit that keeps them in range. It uses up the gaps."""
    squares = np.square(np.divide(gaps, unit, out=gaps), out=gaps)
    return float(squares.sum() if weights is None else weights @ squares)


def _is_present(values: Array) -> Array:
    return np.not_equal(values, None) if values.dtype == object else values == values  # type: ignore[call-overload, no-any-return]


def _given_target(model: Model, values: Array) -> Array:
    if model.is_classifier:
        return _as_labels(model, values)
    if not np.isfinite(numbers := real_array(values, "y")).all():
        raise NotFiniteError("y has NaN or infinity. Drop those rows, or fill them in.")
    return numbers


def _as_labels(model: Model, values: Array) -> Array:
    """Spelt as the model spells them, or None where they are missing. A class that it lacks stays, as a miss."""
    target, letter_case = model.schema.target, model.schema.reading.get("letter_case", "exact")
    if values.dtype.kind in "iubmM" and np.isin(values, model.labels).any():
        return values
    labels, cells = dict(zip(target.levels, target.labels, strict=True)), values.tolist()
    keys = {cell: level_of(cell, letter_case) if isinstance(cell, str) else cell for cell in set(cells)}
    if keys and not labels.keys() & keys.values():
        raise DataError(
            f"y has none of the model's classes, {listing(map(repr, target.labels))}. Give it those labels."
        )
    spelt = {cell: None if records.is_null(cell) else labels.get(key, cell) for cell, key in keys.items()}
    return np.array([spelt[cell] for cell in cells], object)


def _table_pairs(model: Model, data: Any, target: str | None, reading: dict[str, Any]) -> tuple[Array, Array, Array]:
    """The targets and predictions of the complete rows, and which rows those are."""
    if not kinds.is_table(data) or kinds.is_dask(data):
        raise DataError("Give a file or a frame that holds the target, or else both X and y: score(X, y).")
    schema = model.schema if target is None else replace(model.schema, target=replace(model.schema.target, name=target))
    finish, parts = partial(model.predictions_from, interval=None, level=0.95), []
    for block, complete in new_rows.table_blocks(data, schema, reading, with_target=True):
        values = block.target
        actual = model.labels[values.on(schema.target.levels)] if isinstance(values, Coded) else np.asarray(values)
        kept = np.ones(block.n_rows, bool) if complete is None else complete
        parts.append((actual, on_table_block(model, finish, block, None), kept))
    if not parts:
        raise DataError("There are no complete rows to score. Give at least one.")
    actual, predicted, kept = parts[0] if len(parts) == 1 else map(np.concatenate, zip(*parts, strict=True))
    return actual, predicted, kept


def unexplained(rss: float, tss: float) -> float:
    """A constant target counts as explained if it is met exactly, as in scikit-learn."""
    return rss / tss if tss else float(rss != 0)
