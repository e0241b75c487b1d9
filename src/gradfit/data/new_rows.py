"""Rows for a model that is already fitted, in the form of its own."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from gradfit.data import arrays
from gradfit.data.block import Block
from gradfit.data.kinds import as_table, is_table
from gradfit.data.schema import NumberedColumns, Schema
from gradfit.data.source import Source
from gradfit.data.tables.names import fold
from gradfit.data.tables.options import ReadOptions
from gradfit.errors import DataError
from gradfit.maths.types import Array


def are_bare_rows(data: Any, schema: Schema) -> bool:
    """For a model with categories. A list of strings names files, unless it starts with a level."""
    first = data[0] if isinstance(data, list | tuple) and data else None
    is_level = isinstance(first, str) and any(fold(first) == fold(str(label)) for label in schema.features[0].labels)
    return is_level or not (is_table(data) or arrays.is_sparse_matrix(data))


def by_place(X: Any, schema: Schema) -> dict[str, Any]:
    """Bare rows as a table, for a model with categories, whose cells no array of numbers could hold."""
    cells = _as_rows(np.asarray(X, object), len(schema.features))
    if cells.ndim > 2 or (cells.size and np.ndim(cells[0, 0])):
        raise DataError("The rows of X differ in length, or hold lists. Give each the same columns.")
    _check_width(cells.shape[1], schema)
    return dict(zip(schema.names, cells.T, strict=True))


def _as_rows(values: Array, n_features: int) -> Array:
    """A flat list is one column, or one row if the model has several."""
    return values if values.ndim > 1 else values.reshape((1, -1) if n_features > 1 else (-1, 1))


def _check_width(n_given: int, schema: Schema) -> None:
    if n_given != (n_features := len(schema.features)):
        raise DataError(f"X has {n_given} columns, but the model was fitted on {n_features}. Give the same ones.")


def table_blocks(
    data: Any, schema: Schema, reading: dict[str, Any], with_target: bool = False
) -> Iterator[tuple[Block, Any]]:
    """A table's blocks for a fitted model, each with a mask of its complete rows or None."""
    from gradfit.data.tables.opening import read_rows

    options = ReadOptions(**reading) if reading else None
    for rows in read_rows(as_table(data), schema, reading=options, with_target=with_target):
        yield rows.block, rows.complete


def open_further_arrays(X: Any, y: Any, weights: Any, earlier: Schema, degree: int | str) -> Source:
    """More rows to fit, with their columns grouped as the earlier ones were, however full they are here."""
    block, n_sparse = new_array_block(X, earlier, y, weights), len(earlier.positions("sparse"))
    if n_sparse:
        return arrays.ArraySource(arrays.regrouped(block, earlier, n_sparse), earlier)
    return arrays.ArraySource(block, earlier, dense_for=degree)


def new_array_block(X: Any, schema: Schema, y: Any = None, weights: Any = None) -> Block:
    """An array's rows for a fitted model."""
    if not arrays.is_sparse_matrix(X):
        X = _as_rows(arrays.real_array(X, "X"), len(schema.features))
    block = arrays.array_block(X, y, weights)
    if not isinstance(schema.features, NumberedColumns) and len(schema.positions("category")):
        raise DataError("This model has text columns, so it needs a file or a frame with named columns.")
    _check_width(len(block.columns) if block.sparse is None else block.sparse.shape[1], schema)
    return block
