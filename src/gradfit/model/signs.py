"""New rows must not be in another currency than the fitted ones, or on another scale."""

from collections import Counter
from typing import Any

import numpy as np

from gradfit.data.block import SIGN
from gradfit.data.schema import Schema
from gradfit.errors import DataError
from gradfit.maths.types import Array


def check_signs(tally: Counter[Any], schema: Schema, low: Array, high: Array) -> None:
    """`low` and `high` are the fitted ranges of the numeric columns, and then of the target."""
    if not (signs := [key[1:] for key in tally if isinstance(key, tuple) and key[0] == SIGN]):
        return
    numeric = [*(schema.features[at].name for at in schema.positions("number", "date")), schema.target.name]
    reaches = dict(zip(numeric, np.maximum(-low, high), strict=True))
    for name, sign in signs:
        is_percent = schema.reading.get("rules", {}).get(name, {}).get("unit") == "%"
        fitted = "%" if is_percent else schema.reading.get("currencies", {}).get(name)
        if fitted not in (None, sign):
            raise DataError(f"Column {name!r} is in {sign}, but was fitted in {fitted}. Convert it.")
        if sign == "%" and fitted is None and (reach := reaches.get(name, 0.0)) > 1:
            raise DataError(
                f"Column {name!r} holds percentages, but was fitted on bare numbers as large as {reach:g}, so 5% "
                "could mean 5 or 0.05. Write its cells without the sign."
            )
