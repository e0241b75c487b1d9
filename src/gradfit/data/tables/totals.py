"""Rows that sum up the others, and must not be fitted with them."""

import re
from collections.abc import Sequence
from itertools import takewhile
from typing import NamedTuple

import numpy as np

from gradfit.errors import DataError
from gradfit.maths.types import Array

# A spreadsheet's subtotals put the name of their group in front.
_TOTAL = (
    r"(.* |sub-?)?total|(grand |sub[ -]?)?totals|total général|sum|summe|gesamt|totale|totaal|итого|всего|합계"
    r"|.*([合总總小共]\s*[计計]|汇总)|总和"
)
_AVERAGE = r"average|mean|all|overall|平均值?|均值"
_STATISTIC = r"min(imum)?|max(imum)?|median|count|sd|st\.? ?d(ev)?\.?|standard deviation|最[大小]值|中位数|标准差"


def _label(*words: str) -> str:
    return rf"(?i)^\s*({'|'.join(words)})\s*[:：]?\s*$"


_is_summary = re.compile(_label(_TOTAL, _AVERAGE, _STATISTIC)).match
_is_average_or_statistic = re.compile(_label(_AVERAGE, _STATISTIC)).match
_may_be_a_name = re.compile(_label("min|max|count|sd|all")).match
MOST_CLOSING_ROWS = 30


class SummaryLabels:
    """Which first cells mark a summary row, given those of a table's first rows."""

    def __init__(self, labels: Sequence[str], are_data: bool = False) -> None:
        n_above = len(labels) - _count_closing(labels)
        below = [label for label in labels[n_above:] if label]
        # Average is also a grade, and Max a name.
        are_data |= len(below) > len(set(below))
        self._are_data = are_data or any(map(_is_average_or_statistic, labels[:n_above]))
        words = [_TOTAL]
        if not self._are_data and (below or 2 * len(set(labels)) >= len(labels)):
            words += [_AVERAGE, _STATISTIC] if len(below) > 1 else [_AVERAGE]
        self.anywhere = _label(*words)

    def beside(self, levels: Sequence[str]) -> SummaryLabels | None:
        """Where these are known to be data."""
        found = list(filter(_is_summary, levels))
        if not all(map(_is_average_or_statistic, found)):
            return None
        return SummaryLabels((), are_data=True) if found else self

    def closing(self, labels: Sequence[str]) -> list[int]:
        """Where, counted back from the end of these, the statistics of a table stand."""
        places = [at for at in range(-_count_closing(labels), 0) if labels[at]]
        found = [labels[at] for at in places]
        is_doubtful = len(found) > len(set(found)) or (len(found) == 1 and _may_be_a_name(found[0]))
        return [] if self._are_data or is_doubtful else places


def _count_closing(labels: Sequence[str]) -> int:
    return sum(1 for _ in takewhile(lambda label: not label or _is_summary(label), reversed(labels)))


class Totals(NamedTuple):
    """Enough of a file's numeric columns to tell whether one row adds up the others."""

    n_rows: int  # those labelled as totals are in neither this count nor the sums
    sums: Array
    ends: Array  # the first row and the last
    n_labelled: int = 0
    # The first labelled row: where it is, and its numbers.
    place: str = ""
    labelled: Array = np.empty(0)

    def then(self, later: Totals) -> Totals:
        first = self if self.n_labelled else later
        return Totals(
            self.n_rows + later.n_rows,
            self.sums + later.sums,
            np.array([(self if self.n_rows else later).ends[0], (later if later.n_rows else self).ends[1]]),
            self.n_labelled + later.n_labelled,
            first.place,
            first.labelled,
        )

    def check(self, label: str, choice: str | None) -> None:
        if choice is None and (doubt := self._doubt()):
            raise DataError(f"{doubt}. Pass --totals drop to leave such rows out, or --totals keep if they are data.")
        for end, row in zip(("first", "last"), self.ends, strict=True):
            sums, means = _matches(row, self.sums - row, self.n_rows - 1)
            if choice != "keep" and self.n_rows > 4 and sums.any() and (sums | means).sum() > max(1, len(sums) / 2):
                raise DataError(
                    f"The {end} row of {label} is the total of the others. Delete it, write Total in its first cell, "
                    "or pass --totals keep if it is data."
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
