"""Rows that sum up the others, and must not be fitted with them."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gradfit.errors import DataError
from gradfit.maths.types import Array

_TOTAL = r"(grand |sub[ -]?)?totals?|sum|summe|gesamt|totale|totaal|итого|всего|[合总總小共]\s*[计計]|합계"
_AVERAGE = r"average|mean|all|overall|平均值?"
_STATISTIC = r"min(imum)?|max(imum)?|median|count|sd|st\.? ?d(ev)?\.?|standard deviation|最[大小]值|中位数|标准差"


def _label(*words: str) -> str:
    return rf"(?i)^\s*({'|'.join(words)})\s*[:：]?\s*$"


def summary_label(labels: Sequence[str]) -> str:
    """The pattern of a summary row's first cell, given the first cells of a table's first rows."""
    any_summary = _label(_TOTAL, _AVERAGE, _STATISTIC)
    n_above = len(labels)
    while n_above and (not labels[n_above - 1] or re.search(any_summary, labels[n_above - 1])):
        n_above -= 1
    above, below = labels[:n_above], [label for label in labels[n_above:] if label]
    # Average is also a grade, and Max a name.
    if any(map(re.compile(_label(_AVERAGE, _STATISTIC)).match, above)):
        return _label(_TOTAL)
    if len(below) > len(set(below)) or not below:
        return _label(_TOTAL) if 2 * len(set(labels)) < len(labels) else _label(_TOTAL, _AVERAGE)
    return any_summary if len(below) > 1 else _label(_TOTAL, _AVERAGE)


class Totals(NamedTuple):
    """Enough of a file's numeric columns to tell whether one row adds up the others."""

    n_rows: int  # those labelled as totals are in neither this count nor the sums
    sums: Array
    last: Array
    n_labelled: int = 0
    # The first labelled row: where it is, and its numbers.
    place: str = ""
    labelled: Array = np.empty(0)

    def then(self, later: Totals) -> Totals:
        first = self if self.n_labelled else later
        return Totals(
            self.n_rows + later.n_rows,
            self.sums + later.sums,
            later.last if later.n_rows else self.last,
            self.n_labelled + later.n_labelled,
            first.place,
            first.labelled,
        )

    def check(self, label: str, choice: str | None) -> None:
        if choice is None and (doubt := self._doubt()):
            raise DataError(f"{doubt}. Pass --totals drop to leave such rows out, or --totals keep if they are data.")
        sums, means = _matches(self.last, self.sums - self.last, self.n_rows - 1)
        if choice != "keep" and self.n_rows > 4 and sums.any() and (sums | means).sum() > max(1, len(sums) / 2):
            raise DataError(
                f"The last row of {label} is the total of the rows above it. Delete it, write Total in "
                "its first cell, or pass --totals keep if it is data."
            )

    def _doubt(self) -> str:
        if self.n_labelled > 1:
            return f"{self.n_labelled:,} rows are labelled as totals, the first in {self.place}"
        # Total is also a company. A row that lacks a number would be left out whatever it is.
        if len(self.labelled) and not np.isnan(self.labelled).any():
            sums, means = _matches(self.labelled, self.sums, self.n_rows)
            if not (sums.any() or means.all()):
                return f"The row in {self.place} is labelled as a total, but does not add up the others"
        return ""

    def note(self) -> str:
        what = "the totals" if self.n_labelled == 1 else f"{self.n_labelled:,} rows of totals, the first"
        return f"Left out {what} in {self.place}; --totals keep keeps them."


def _matches(row: Array, sums: Array, n_rows: int) -> tuple[Array, Array]:
    """In which columns a row holds the sum, and in which the mean, allowing for rounding on display."""
    with np.errstate(all="ignore"):
        ratios = row / sums
        return np.abs(ratios - 1) < 1e-3, np.abs(ratios * n_rows - 1) < 1e-3
