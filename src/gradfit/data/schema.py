"""What the columns of a table are called, and what they hold."""

from dataclasses import dataclass, field
from typing import Any, Literal

Kind = Literal["number", "date", "category", "sparse"]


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


@dataclass(frozen=True, slots=True)
class Schema:
    """The columns that a fit uses. A categorical target makes the fit a classification."""

    features: tuple[Column, ...]
    target: Column
    weights: str | None = None
    # Whether the names are the user's own, so that new rows are matched by name and not by position.
    named: bool = True
    # How the cells were read (JSON values), saved with a model so that new rows follow the same rules.
    reading: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Description:
    """What is known of a table once all its rows have been seen."""

    schema: Schema
    rows_dropped: int = 0
    missing_by_column: dict[str, int] = field(default_factory=dict)
    # Sentences for the summary: columns left out, spellings merged, an unusual encoding.
    notes: tuple[str, ...] = ()
