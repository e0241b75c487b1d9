"""What the columns of a table are called, and what they hold."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from gradfit.maths.types import Array

type Kind = Literal["number", "date", "category", "sparse"]

# The units in the reading rules of dates like 20240305, by their number of digits.
PACKED_DATES = {width: "yyyymmddhhmmss"[:width] for width in range(6, 15, 2)}
# Those of times that are written with colons.
CLOCKS = ("h:mm:ss", "h:mm", "m:ss")


@dataclass(frozen=True, slots=True)
class Column:
    """One column. A date is a number of days from 1970-01-01.

    A category's `levels` are the sorted keys that its blocks carry, and `labels` are the same levels as the
    user wrote them. Both are empty until all the rows have been seen.
    """

    name: str
    kind: Kind = "number"
    levels: tuple[Any, ...] = ()
    labels: tuple[Any, ...] = ()


def made_up_name(position: int) -> str:
    return f"x{position + 1}"


class NumberedColumns(Sequence[Column]):
    """An array's columns x1, x2, ..., made only when asked for, since there can be millions."""

    def __init__(self, count: int, is_sparse: Array | None = None) -> None:
        self.is_sparse = np.zeros(count, bool) if is_sparse is None else is_sparse

    def __len__(self) -> int:
        return len(self.is_sparse)

    def __getitem__(self, index: Any) -> Any:
        position = range(len(self))[index]
        if isinstance(position, range):
            return tuple(map(self.__getitem__, position))
        return Column(made_up_name(position), "sparse" if self.is_sparse[position] else "number")


@dataclass(frozen=True, slots=True)
class Schema:
    """The columns that a fit uses. A categorical target makes the fit a classification."""

    features: Sequence[Column]
    target: Column
    weights: str | None = None
    # Whether the names are the user's own, so that new rows are matched by name and not by position.
    named: bool = True
    # How the cells were read (JSON values), saved with a model so that new rows follow the same rules.
    reading: dict[str, Any] = field(default_factory=dict)

    @property
    def names(self) -> list[str]:
        if isinstance(self.features, NumberedColumns):
            return list(map(made_up_name, range(len(self.features))))
        return [column.name for column in self.features]

    def positions(self, *kinds: Kind) -> Array:
        """Where the features of these kinds stand."""
        if isinstance(self.features, NumberedColumns):
            return np.where(self.features.is_sparse, "sparse" in kinds, "number" in kinds).nonzero()[0]
        return np.array([i for i, column in enumerate(self.features) if column.kind in kinds], np.intp)


@dataclass(frozen=True, slots=True)
class Description:
    """What is known of a table once all its rows have been seen."""

    schema: Schema
    rows_dropped: int = 0
    missing_by_column: dict[str, int] = field(default_factory=dict)
    # Sentences for the summary: columns left out, spellings merged, an unusual encoding.
    notes: tuple[str, ...] = ()
