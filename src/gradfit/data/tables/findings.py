"""What the reader learns in a pass, apart from what is being measured, and how it is told to the user."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from gradfit.data.block import MAX_LEVELS, Coded
from gradfit.data.schema import Column
from gradfit.data.tables.cells import CURRENCY
from gradfit.data.tables.convert import SPELLING, Converted, too_many_levels
from gradfit.data.tables.layout import is_value
from gradfit.data.tables.plan import Field, Plan
from gradfit.data.tables.table import Chunk, Table
from gradfit.errors import DataError, listing
from gradfit.maths.types import Array


class Tail(NamedTuple):
    """Enough of a file to tell whether its last row adds up the others."""

    n_rows: int
    sums: Array
    last: Array

    def is_total(self) -> bool:
        above = self.sums - self.last
        # Loose enough for a total that was rounded for display.
        with np.errstate(all="ignore"):
            sums, means = (np.abs(self.last / of - 1) < 1e-3 for of in (above, above / max(self.n_rows - 1, 1)))
        matches = int((sums | means).sum())
        return self.n_rows > 4 and bool(sums.any()) and matches > max(1, len(above) / 2)


@dataclass(slots=True)
class Findings:
    n_rows: int
    tally: Counter[Any]
    levels: list[frozenset[Any]]
    tails: dict[str, Tail] = field(default_factory=dict)
    # For each file, how many rows were labelled as totals, and where the first is.
    totals: dict[str, tuple[int, str]] = field(default_factory=dict)

    @classmethod
    def of(cls, table: Table, chunk: Chunk, converted: Converted) -> "Findings":
        block = converted.block
        levels = [frozenset(c.levels) for c in (*block.categories, block.target) if isinstance(c, Coded)]
        findings = cls(block.n_rows, block.tally, levels)
        n_filled = chunk.n_rows - (0 if chunk.ignored is None else int(chunk.ignored.sum()))
        if table.origin == "text" and converted.sums and n_filled:
            findings.tails[table.label] = Tail(n_filled, *np.array(converted.sums).T)
        if chunk.totals:
            findings.totals[table.label] = len(chunk.totals), chunk.place(chunk.totals[0])
        return findings

    def then(self, later: "Findings", plan: Plan) -> "Findings":
        levels = [one | other for one, other in zip(self.levels, later.levels, strict=True)]
        for category, found in zip((f for f in plan.fields if f.kind == "category"), levels, strict=True):
            if len(found) > MAX_LEVELS:
                raise too_many_levels(category, plan)
        tails, totals = self.tails | later.tails, later.totals | self.totals
        for label in self.tails.keys() & later.tails.keys():
            above, below = self.tails[label], later.tails[label]
            tails[label] = Tail(above.n_rows + below.n_rows, above.sums + below.sums, below.last)
        for label in self.totals.keys() & later.totals.keys():
            totals[label] = self.totals[label][0] + later.totals[label][0], self.totals[label][1]
        return Findings(self.n_rows + later.n_rows, self.tally + later.tally, levels, tails, totals)

    def check(self, totals: str | None) -> None:
        """Refuse what would change the answer unnoticed."""
        for count, place in self.totals.values():
            if count > 1 and totals is None:
                raise DataError(
                    f"{count:,} rows are labelled as totals, the first in {place}. Pass --totals drop to "
                    "leave them out, or --totals keep if they are data."
                )
        for label, tail in self.tails.items():
            if totals != "keep" and tail.is_total():
                raise DataError(
                    f"The last row of {label} is the total of the rows above it. Delete it, write Total in "
                    "its first cell, or pass --totals keep if it is data."
                )
        for name, signs in self.by_column(CURRENCY).items():
            if len(signs) > 1:
                raise DataError(f"Column {name!r} mixes {listing(sorted(signs))}. Convert it to one currency.")

    def by_column(self, topic: str) -> dict[str, dict[str, int]]:
        grouped: dict[str, dict[str, int]] = defaultdict(dict)
        for key, count in self.tally.items():
            if isinstance(key, tuple) and key[0] == topic:
                grouped[key[1]][key[2]] = count
        return grouped

    def notes(self) -> list[str]:
        return [
            f"Left out {'the totals' if count == 1 else f'{count:,} rows of totals, the first'} in {place}; "
            "--totals keep keeps them."
            for count, place in self.totals.values()
        ]

    def labelled(self, columns: list[Column], fields: list[Field], plan: Plan) -> tuple[list[Column], list[str]]:
        """The columns with each level under its commonest spelling, and a note for each that had several."""
        labelled, notes, spellings = [], [], self.by_column(SPELLING)
        for column, source in zip(columns, fields, strict=True):
            counts, by_level = spellings.get(source.name, {}), defaultdict(list)
            for spelling in sorted(counts, key=lambda spelling: (-counts[spelling], spelling)):
                by_level[plan.key(spelling)].append(spelling)
            merged = [group for _, group in sorted(by_level.items()) if len(group) > 1]
            if plan.letter_case is None:
                _check_case(column.name, merged, len(by_level))
            if merged:
                groups = listing(" = ".join(map(repr, group[:6])) for group in merged)
                notes.append(f"Merged spellings in {column.name!r}: {groups}; --letter-case keep keeps them apart.")
            labels = tuple(by_level.get(level, [level])[0] for level in column.levels)
            labelled.append(replace(column, labels=labels) if counts else column)
        return labelled, notes


def _check_case(name: str, merged: list[list[str]], n_levels: int) -> None:
    for group in merged:
        key = group[0].casefold()
        is_genotype = re.fullmatch(r"(?:([^\W\d])\W?\1\W?)+", key) is not None and key.isascii()
        is_symbol = len(key) <= 3 and any(s not in (s.lower(), s.upper(), s.title()) for s in group)  # mW and MW
        if is_genotype or is_symbol or (n_levels == 1 and len(key) <= 2):
            raise DataError(
                f"Column {name!r} has {listing(map(repr, sorted(group)))}, which differ only in letter "
                "case, and here case may carry meaning. Pass --letter-case keep to keep them apart, or "
                "--letter-case merge."
            )


def check_not_numbers(column: Column) -> None:
    """A column that opens with words and goes on in numbers is a numeric one with stray words."""
    words = [label for label in column.labels if isinstance(label, str) and not is_value(label)]
    if words and len(column.labels) > 4 * len(words) + 8:
        raise DataError(
            f"Column {column.name!r} holds numbers, but also {listing(map(repr, words), 3)}. Correct those "
            "cells, list them in --missing, or name the column in --categories if it holds labels."
        )
