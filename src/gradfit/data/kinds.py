"""Tells what kind of data the user gave, without loading the library that it comes from."""

from typing import Any

import numpy as np

from gradfit.data import arrays, records
from gradfit.data.tables.files import names_files
from gradfit.errors import DataError


def is_dask(data: Any) -> bool:
    return hasattr(type(data), "__dask_graph__")


def is_table(data: Any) -> bool:
    """A file, several files, or a frame."""
    if arrays.is_sparse_matrix(data):  # one kind of which is a dictionary
        return False
    is_frame = isinstance(data, dict) or any(hasattr(type(data), name) for name in ("columns", "column_names"))
    return is_frame or names_files(data)


def as_table(data: Any) -> Any:
    if not isinstance(data, dict):
        return data
    import polars as pl

    try:
        return pl.DataFrame({name: _as_polars_takes(values) for name, values in data.items()}, strict=False)
    except (TypeError, ValueError, NotImplementedError, pl.exceptions.PolarsError) as error:
        raise DataError(f"The dictionary is not a table of equally long columns: {error}") from None


def _as_polars_takes(values: Any) -> Any:
    """It lacks some units of time, and miscasts mixed lists: fractions after an integer, or dates beside a NaN."""
    if isinstance(values, np.ndarray) and values.dtype.kind in "mM":
        return values.astype(f"{values.dtype.kind}8[us]")
    if isinstance(values, np.ndarray) and values.dtype.kind == "O":
        values = values.tolist()
    if isinstance(values, list | tuple) and len(set(map(type, values))) > 1:
        return list(map(_plain_cell, values))
    return values


def _plain_cell(cell: Any) -> Any:
    if records.is_null(cell):
        return None
    return cell.item() if isinstance(cell, np.generic) and cell.dtype.kind in "iufb" else cell
