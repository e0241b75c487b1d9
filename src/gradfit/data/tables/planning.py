"""Choosing a fit's columns and their rules, from the first rows or, where these leave a doubt, from all."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import takewhile
from typing import Any

from gradfit.data.block import MAX_LEVELS
from gradfit.data.schema import Kind, Schema
from gradfit.data.tables.markers import Markers
from gradfit.data.tables.names import Finder, fold
from gradfit.data.tables.notations import check_not_months, check_notation
from gradfit.data.tables.options import ReadOptions
from gradfit.data.tables.plan import Field, Form, Plan, Rule
from gradfit.data.tables.rules import (
    DoubtError,
    form_of,
    is_free_text,
    marks_shown,
    most_levels,
    rule_for,
    shows_too_little,
)
from gradfit.data.tables.survey import MOST_COUNTERS, Evidence
from gradfit.data.tables.table import Table
from gradfit.errors import DataError, OptionError, listing

MOST_DEFAULT_CLASSES = 20

_UNNAMED = re.compile(r"|unnamed: 0(\.\d+)?|\.\.\.1|__unnamed__0")
_IDENTIFIER = re.compile(
    r"(?i:(.*[ _.-])?(id|no\.?|nr\.?)|#|n[o°º]|index|idx"
    r"|(row|obs|case|record|serial|sample)[ _]?(names?|num(ber)?|id)?"
    r"|s/?n|.*[编編序学學工考] *[号號]|番号|번호)|.*[a-z]I[dD]"
)
_REMARKS = re.compile(r"(remark|note|comment|observation|bemerkung)(s|en)?|[备備] ?[注註]|说明|備考|비고")

# Counts the cells of these columns, in the first rows or in all, and says whether that was all of them.
type Surveyor = Callable[[Sequence[int], bool], tuple[list[Evidence], bool]]


@dataclass(frozen=True, slots=True)
class Request:
    """What the user asked for. A column given beside a frame is `Beside` its position."""

    target: Any
    features: Any
    weights: Any
    loss: str
    reading: ReadOptions
    strict: bool = False
    earlier: Schema | None = None  # of rows already fitted, which settles how the features are read
    may_be_sparse: bool = False  # powers need dense columns


@dataclass(frozen=True, slots=True)
class Beside:
    position: int


class Survey:
    """What is known of a table's columns, and the means to learn more."""

    def __init__(self, table: Table, surveyor: Surveyor, reading: ReadOptions) -> None:
        self.table, self._surveyor, self._reading = table, surveyor, reading
        self.evidence: dict[int, Evidence] = {}
        self.settled: set[int] = set()  # columns seen to their end

    def look_at(self, positions: Iterable[int], to_the_end: bool = False) -> bool:
        """Survey the columns that need it, and say whether any did."""
        known = self.settled if to_the_end else self.evidence
        if new := [position for position in positions if position not in known]:
            found, complete = self._surveyor(new, to_the_end)
            self.evidence.update(zip(new, found, strict=True))
            self.settled.update(p for p in new if complete and not self.evidence[p].is_thinned)
        return bool(new)

    def rules(self, forms: dict[int, Form], saved: dict[int, Rule]) -> dict[int, Rule]:
        """A rule for each of these columns. Before a doubt is put to the user, all the rows may settle it."""
        table, marks = self.table, marks_shown(self.evidence.values())
        try:
            return {
                p: rule_for(
                    table.names[p],
                    self.evidence[p],
                    form,
                    self._reading,
                    marks,
                    table.semicolons,
                    saved.get(p),
                )
                for p, form in forms.items()
            }
        except DoubtError:
            if not self.look_at([p for p in forms if self.evidence[p].doubts], to_the_end=True):
                raise
        return self.rules(forms, saved)


class Planner:
    def __init__(self, table: Table, request: Request, surveyor: Surveyor) -> None:
        self.table, self.request = table, request
        self.survey = Survey(table, surveyor, request.reading)
        self.notes: list[str] = []
        finder = Finder(table)

        def find(column: Any) -> int:
            return column.position if isinstance(column, Beside) else finder.one(column)

        self._weights = None if request.weights is None else find(request.weights)
        others = [position for position in range(len(table.names)) if position != self._weights]
        if not others:
            raise DataError(f"There are no columns to fit in {table.label}. Give a target and a feature.")
        from_the_end = (at for at in reversed(others) if table.names[at] not in table.index_names)
        self._target = next(from_the_end, others[-1]) if request.target is None else find(request.target)
        if self._target == self._weights:
            raise OptionError(f"{table.names[self._target]!r} cannot be both the target and the weights. Choose one.")
        self.declared = {*table.categorical, *finder.several(request.reading.categories or ())}
        if request.features is None:
            self._features = [position for position in others if position != self._target]
            if len(set(table.names)) < len(table.names) and not isinstance(request.target, Beside):
                finder.several(table.names)
        else:
            several = isinstance(request.features, Iterable) and not isinstance(request.features, str)
            self._features = finder.several(request.features if several else [request.features])
            self._check_named_features()
        if not self._features:
            remedy = "Check --separator." if table.origin == "text" and len(others) == 1 else "Give at least one."
            raise DataError(f"There is no feature beside the target {table.names[self._target]!r}. {remedy}")
        self._examine()

    def _check_named_features(self) -> None:
        seen = set()
        for position in self._features:
            name = self.table.names[position]
            if position == self._target:
                why = " (the last column is, unless --target names another)" * (self.request.target is None)
                raise OptionError(f"{name!r} is the target{why}, so it cannot be a feature too. Leave it out.")
            if position in seen:
                raise OptionError(f"The feature {name!r} is named twice. Name it once.")
            seen.add(position)

    def _examine(self) -> None:
        table, survey, request = self.table, self.survey, self.request
        chooses = request.features is None and not request.strict
        open_features = [] if request.earlier else self._features
        used = [*open_features, self._target, *([] if self._weights is None else [self._weights])]
        special = {*self.declared, self._target if request.loss == "logistic" else None}
        counters = list(takewhile(self._may_count, range(MOST_COUNTERS * chooses)))
        self._sparse = set(table.sparse).intersection(open_features) - self.declared
        known = {*table.numeric, *self._sparse}
        self._examined = [p for p in used if p not in known or p in special or p in counters]
        if not self._examined:
            return
        # Unused columns of a text file still show its decimal mark.
        survey.look_at(dict.fromkeys([*self._examined, *range(min(len(table.names), 50) * (table.origin == "text"))]))
        open_questions = [
            position
            for position, evidence in ((p, survey.evidence[p]) for p in self._examined)
            if shows_too_little(evidence) or (chooses and is_free_text(evidence) and len(evidence.words) <= MAX_LEVELS)
        ]
        survey.look_at(open_questions, to_the_end=True)
        if not request.strict:
            for position in self._examined:
                if position not in special and position not in counters:
                    is_named = request.target is not None if position == self._target else not chooses
                    check_notation(table.names[position], survey.evidence[position], is_named)
                    if not request.reading.decimal and survey.evidence[position].counts["point"]:
                        check_not_months(table.names[position], survey.evidence[position])
        if chooses:
            self._check_upright()
            self._leave_out(counters)
        for position in self._examined:
            if not survey.evidence[position].counts["present"] and not request.strict:
                raise self._no_values(position)

    def _check_upright(self) -> None:
        """Textbooks print a short table with one variable in each row."""
        table, evidence = self.table, self.survey.evidence
        if table.origin != "text" or table.named or self.request.reading.header is not None or 0 not in evidence:
            return
        n_rows, forms = evidence[0].counts["present"], [form_of(evidence[p]) for p in self._examined]
        if 1 < len(evidence[0].words) == n_rows < len(forms) - 1 and forms.count("number") == len(forms) - 1:
            raise DataError(
                f"Each row of {table.label} is a name and then numbers, so the table seems to lie on its side. "
                "Transpose it, to give each name a column; or pass --no-header if each row is one case."
            )

    def _no_values(self, position: int) -> DataError:
        if not any(evidence.counts["present"] for evidence in self.survey.evidence.values()):
            return DataError(f"There are no rows with values in {self.table.label}. Check that it is complete.")
        flag = "--target" if position == self._target else "--weights" if position == self._weights else "--features"
        return DataError(f"Column {self.table.names[position]!r} has no values. Choose other columns with {flag}.")

    def _is_unnamed(self, position: int) -> bool:
        return position in self.table.unnamed or _UNNAMED.fullmatch(fold(self.table.names[position])) is not None

    def _may_count(self, position: int) -> bool:
        if position not in self._features[:MOST_COUNTERS]:
            return False
        return self._is_unnamed(position) or _IDENTIFIER.fullmatch(self.table.names[position].strip()) is not None

    def _why_useless(self, position: int, fullest: int) -> str:
        """`fullest` is the most values that any column of a file has."""
        evidence = self.survey.evidence[position]
        if not (present := evidence.counts["present"]):
            return "no values"
        if position in self.declared:
            return ""
        if _REMARKS.fullmatch(fold(self.table.names[position])) and form_of(evidence) == "text" and present < fullest:
            return "remarks"
        # Merged cells on the left name each group once. They are no free text, and their gaps will be refused.
        names_groups = position < 2 and 2 * present < fullest and len(evidence.words) == present
        return "free text" if is_free_text(evidence) and not names_groups else ""

    def _leave_out(self, counters: list[int]) -> None:
        evidence, names = self.survey.evidence, self.table.names
        examined = sorted(set(self._examined).intersection(self._features))
        fullest = max(found.counts["present"] for found in evidence.values()) if self.table.origin == "text" else 0
        reasons = {p: reason for p in examined if (reason := self._why_useless(p, fullest))}
        for p in counters:
            counts = "" if p in self.declared else evidence[p].counts_rows
            if (counts == "closely" or (counts and self._is_unnamed(p))) and len(self._features) > len(reasons) + 1:
                reasons[p] = "counts the rows"
            else:
                break
        self._features = [position for position in self._features if position not in reasons]
        left_out = listing(
            f"{'the first column' if p == 0 and self._is_unnamed(0) else repr(names[p])} ({reason})"
            for p, reason in sorted(reasons.items())
        )
        if not self._features:
            if not any(found.counts["present"] for found in evidence.values()) and self._target in evidence:
                raise self._no_values(self._target)
            raise DataError(f"No feature is left without {left_out}. Name the ones to use in --features.")
        if reasons:
            self.notes.append(f"Left out {left_out}; --features chooses the columns.")
        self._examined = [position for position in self._examined if position not in reasons]

    def plan(self) -> Plan:
        table, request, evidence = self.table, self.request, self.survey.evidence
        rules = self.survey.rules({p: self._form(p) for p in self._examined}, {}) if self._examined else {}

        def field(position: int, kind: Kind | None = None) -> Field:
            if position not in rules:
                return Field(table.names[position], position)
            rule = rules[position]
            if kind is None:
                is_category = rule.form == "text" or position in self.declared
                kind = "category" if is_category else "date" if rule.form == "date" else "number"
            is_open = rule.form == "text" and position not in self.declared and position not in self.survey.settled
            most = most_levels(evidence[position]) if is_open else MAX_LEVELS
            floats = bool(evidence[position].counts["float"])
            return Field(table.names[position], position, kind, rule, floats=floats, most_levels=most)

        features, markers = list(map(field, self._features)), markers_for(request.reading.missing, request.strict)
        may_stay_sparse = self._sparse and request.may_be_sparse and not markers.numbers
        # The kernels take either indicators or sparse columns.
        if may_stay_sparse and all(f.kind != "category" for f in features):
            features = [f._replace(kind="sparse") if f.position in self._sparse else f for f in features]
        return Plan(
            table.names,
            features,
            field(self._target, self._target_kind(rules[self._target].form) if self._target in rules else None),
            None if self._weights is None else field(self._weights, "number"),
            markers,
            request.reading.letter_case or ("exact" if request.strict else None),
            request.strict,
            None if request.reading.decimal else table.semicolons,
        )

    def _form(self, position: int) -> Form:
        evidence, loss = self.survey.evidence[position], self.request.loss
        form, counts = form_of(evidence), evidence.counts
        if position == self._weights:
            return "boolean" if form == "boolean" else "number"
        if position == self._target and loss == "squared":
            return form
        if position in self.declared or (position == self._target and loss == "logistic"):
            # The strings of a frame stay strings, where a file has nothing else to write a number with.
            is_string = self.table.origin != "text" and evidence.is_text
            is_mixed = form == "number" and counts["number"] < counts["present"]
            if is_mixed and position not in self.declared and not evidence.units:
                return form
            if form == "date" or is_mixed or (is_string and (form == "number" or position in self.table.categorical)):
                return "text"
        return form

    def _target_kind(self, form: Form) -> Kind:
        name, loss = self.table.names[self._target], self.request.loss
        words = self.survey.evidence[self._target].words
        if form == "text" and loss == "squared":
            raise DataError(
                f"The target {name!r} holds text, such as {min(words, default='')[:40]!r}, and squared loss "
                "needs numbers. Choose another --target, or --loss logistic."
            )
        if form == "text" and self.request.target is None and len(words) > MOST_DEFAULT_CLASSES:
            raise unlikely_target(name)
        if loss == "logistic" or (loss == "auto" and (form in ("text", "boolean") or self._target in self.declared)):
            return "category"
        return "date" if form == "date" else "number"


def markers_for(missing: Sequence[str] | None, strict: bool) -> Markers:
    """An estimator's NA is a label like any other."""
    return Markers(() if strict and missing is None else missing)


def unlikely_target(name: str) -> DataError:
    return DataError(
        f"The last column, {name!r}, is text with over {MOST_DEFAULT_CLASSES} values, so it is probably not "
        "what you want to predict. Name the target with --target."
    )
