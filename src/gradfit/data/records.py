"""Named values in plain Python and pandas containers, which must be matched by name and not by place."""

import sys
from collections.abc import Mapping
from itertools import chain
from typing import Any

import numpy as np

from gradfit.data.schema import Schema, made_up_name
from gradfit.data.tables.names import fold
from gradfit.errors import DataError


def as_columns(data: Any) -> Any:
    """A list of dictionaries, or a structured array, as a dictionary of columns. Anything else is left as it is."""
    if isinstance(data, np.ndarray):
        return {name: data[name] for name in data.dtype.names} if data.dtype.names else data
    if isinstance(data, list | tuple) and data and isinstance(data[0], Mapping):
        if not all(issubclass(kind, Mapping) for kind in set(map(type, data))):
            raise DataError("Only some of the rows are dictionaries. Give them all in one form.")
        return {name: [row.get(name) for row in data] for name in dict.fromkeys(chain.from_iterable(data))}
    return data


def series_as_frame(data: Any) -> Any:
    """A Series with a name, or of anything but numbers, says more than an array of its values can."""
    if not hasattr(data, "to_frame") or len(data.shape) != 1 or not hasattr(data, "name"):
        return data
    if data.name and isinstance(data.name, str):
        return data.to_frame()
    is_numeric = data.dtype.kind in "fiubmM" if hasattr(data.dtype, "kind") else data.dtype.is_numeric()
    return data if is_numeric else (data.rename(made_up_name(0)) if data.name == "" else data).to_frame()


def as_new_columns(data: Any, schema: Schema) -> Any:
    """The same for a model's new rows, where a pandas Series may be one row, as `iloc[0]` and `mean()` give it."""
    has_names = schema.named and is_pandas(data, "Series") and data.index.inferred_type == "string"
    if has_names and (len(schema.features) > 1 or fold(schema.features[0].name) in map(fold, data.index)):
        return data.to_frame().T
    return as_columns(data)


def check_aligned(X: Any, **beside: Any) -> None:
    """pandas pairs rows by their labels, and NumPy by their places."""
    given = [*(X.items() if type(X) is dict else [("X", X)]), *beside.items()]
    distinct: list[tuple[Any, Any]] = []
    for name, values in given:
        if not is_pandas(values, "DataFrame", "Series") or any(values.index.equals(index) for _, index in distinct):
            continue
        for earlier, index in distinct:
            if len(index) == len(values) and index.isin(values.index).all() and values.index.isin(index).all():
                raise DataError(
                    f"{earlier} and {name} have the same index in different orders. Pass {name}.loc[{earlier}.index] "
                    f"to pair the rows by label, or {name}.to_numpy() to pair them as they stand."
                )
        distinct.append((name, values.index))


def is_null(value: Any) -> bool:
    return value is None or type(value).__name__ == "NAType" or bool(value != value)


def is_pandas(data: Any, *kinds: str) -> bool:
    pandas = sys.modules.get("pandas")  # which another thread may be halfway through loading
    return any(isinstance(data, getattr(pandas, kind, ())) for kind in kinds)
