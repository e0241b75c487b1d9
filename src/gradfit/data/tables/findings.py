"""What the reader learns in a pass, apart from what is being measured, and how it is told to the user."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from gradfit.data.block import SIGN, Coded
from gradfit.data.schema import Column
from gradfit.data.tables.cells import parse, stray_word
from gradfit.data.tables.convert import SPELLING, Converted, too_many_levels
from gradfit.data.tables.gaps import DROPPED, MISSING
from gradfit.data.tables.names import fold
from gradfit.data.tables.plan import Field, Plan, Rule
from gradfit.data.tables.planning import Request
from gradfit.data.tables.record import is_value
from gradfit.data.tables.rules import form_of
from gradfit.data.tables.survey import Evidence
from gradfit.data.tables.table import Chunk, Table
from gradfit.data.tables.totals import Totals
from gradfit.errors import DataError, listing
from gradfit.maths.types import Array

_COMMENTED = "commented out"  # a key of the tally


@dataclass(slots=True)
class Findings:
    n_rows: int
    tally: Counter[Any]
    levels: list[frozenset[Any]]
    totals: dict[str, Totals] = field(default_factory=dict)  # for each text file or sheet

    @classmethod
    def of(cls, table: Table, chunk: Chunk, plan: Plan, converted: Converted) -> Findings:
        block = converted.block
        levels = [frozenset(c.levels) for c in (*block.categories, block.target) if isinstance(c, Coded)]
        totals = {table.label: _totals(chunk, plan, converted)} if table.origin == "text" and chunk.n_rows else {}
        tally = block.tally + Counter({_COMMENTED: chunk.n_commented}) if chunk.n_commented else block.tally
        return cls(block.n_rows, tally, levels, totals)

    def then(self, later: Findings, plan: Plan) -> Findings:
        levels = [one | other for one, other in zip(self.levels, later.levels, strict=True)]
        for category, found in zip((f for f in plan.fields if f.kind == "category"), levels, strict=True):
            if len(found) > category.most_levels:
                raise too_many_levels(category, plan)
        totals = self.totals | later.totals
        for label in self.totals.keys() & later.totals.keys():
            totals[label] = self.totals[label].then(later.totals[label])
        return Findings(self.n_rows + later.n_rows, self.tally + later.tally, levels, totals)

    def check(self, choice: str | None) -> None:
        """Refuse what would change the answer unnoticed. `choice` is the user's word on totals."""
        for label, totals in self.totals.items():
            totals.check(label, choice)
        for name, signs in self.by_column(SIGN).items():
            if len(signs) > 1:
                raise DataError(f"Column {name!r} mixes {listing(sorted(signs))}. Convert it to one currency.")

    def check_gaps(self, plan: Plan, request: Request) -> None:
        """A column that the user did not ask for must not take most of the rows with it."""
        n_rows, is_too_short = self.n_rows + self.tally[DROPPED], self.n_rows <= len(plan.features)
        unasked = [plan.target] if plan.target and request.target is None else []
        for column in unasked + (plan.features if request.features is None else []):
            gaps = self.tally[MISSING, column.name]
            # Among numbers a gap is simply a missing value, but among words it may mean something.
            if gaps < max(5, n_rows // 2 + 1) or not (column.kind == "category" or is_too_short):
                continue
            found = f"has no value in {gaps:,} of {n_rows:,} rows"
            if column is plan.target:
                raise DataError(f"The last column, {column.name!r}, {found}. Name the target with --target.")
            raise DataError(
                f"Column {column.name!r} {found}, which would all be dropped. Name the --features: without it, or "
                "with it to fit only the other rows. If an empty cell means 'no' or 'as above', fill it in."
            )

    def by_column(self, topic: str) -> dict[str, dict[str, int]]:
        grouped: dict[str, dict[str, int]] = defaultdict(dict)
        for key, count in self.tally.items():
            if isinstance(key, tuple) and key[0] == topic:
                grouped[key[1]][key[2]] = count
        return grouped

    def notes(self) -> list[str]:
        notes = [totals.note() for totals in self.totals.values() if totals.n_labelled]
        if count := self.tally[_COMMENTED]:
            notes.append(
                f"Skipped {count:,} full {'row' if count == 1 else 'rows'} that a leading # or // comments out."
            )
        return notes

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


def _totals(chunk: Chunk, plan: Plan, converted: Converted) -> Totals:
    ignored = np.zeros(1, bool) if chunk.ignored is None else chunk.ignored
    n_filled, first, last = chunk.n_rows - int(ignored.sum()), ignored.argmin(), -1 - ignored[::-1].argmin()
    numbers = [column for f, column in zip(plan.fields, converted.whole, strict=True) if f.kind == "number"]
    with np.errstate(all="ignore"):
        table = np.array([(_sum_of(column), column[first], column[last]) for column in numbers], float).reshape(-1, 3).T
    sums, ends = table[0], table[1:]
    if not chunk.totals:
        return Totals(n_filled, sums, ends)
    row = chunk.totals[0]
    cells = chunk.verbatim().slice(row, 1).fill_null("").get_columns()
    labelled = np.array([parse(cells[f.position], f.rule)[0] for f in plan.fields if f.kind == "number"])
    return Totals(n_filled, sums, ends, len(chunk.totals), chunk.place(row), labelled)


def _sum_of(column: Array) -> float:
    total = column.sum(dtype=float)
    return float(total if total == total else np.nansum(column))  # which makes a copy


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


def check_not_numbers(name: str, head: Evidence, spellings: dict[str, int]) -> None:
    """A column that opens with words and goes on in numbers is a numeric one with stray words."""
    if not head.first_word or not any(map(is_value, spellings)):
        return
    import polars as pl

    numbers: set[float] = set()
    whole = Evidence(numbers=numbers)
    for spelling, number in zip(spellings, parse(pl.Series(list(spellings)), Rule(decimal="point")), strict=True):
        whole.counts["present"] += spellings[spelling]
        if np.isnan(number):
            whole.words.add(fold(spelling))
        else:
            whole.counts["number"] += spellings[spelling]
            numbers.add(number)
    if form_of(whole) == "number":
        raise stray_word(f"Column {name!r} has {head.first_word}", "a number")
