"""Opens the rows to fit. Each reader is loaded only when it is needed."""

from dataclasses import fields
from typing import Any

import numpy as np

from gradfit.data import arrays, records
from gradfit.data.kinds import as_table, is_dask, is_table
from gradfit.data.source import Source
from gradfit.data.tables.options import ReadOptions
from gradfit.errors import OptionError, listing

READING_OPTIONS = tuple(field.name for field in fields(ReadOptions))


def open_source(
    data: Any, target: Any, features: Any, weights: Any, loss: str, reading: dict[str, Any], degree: int | str
) -> Source:
    if isinstance(data, Source):
        return data
    data = records.as_columns(data)
    if type(data) is not np.ndarray:
        records.check_aligned(data, y=target, weights=weights)
        if is_dask(data):
            from gradfit.data.cluster.sources import open_dask

            return open_dask(data, target, features, weights, loss=loss, reading=ReadOptions(**reading))
        if is_table(data := records.series_as_frame(data)):
            from gradfit.data.tables.opening import open_table

            options = ReadOptions(**reading)
            return open_table(as_table(data), target, features, weights, loss=loss, reading=options, degree=degree)
    if features is not None or reading or isinstance(target, str) or isinstance(weights, str):
        what = listing(reading) if reading else "A column name"
        raise OptionError(f"{what} applies to a file or a frame. With arrays, give the values: fit(X, y).")
    return arrays.open_arrays(data, target, weights, loss, degree)
