"""Tables as a source of rows: one pass converts, measures and merges their chunks."""

import operator
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any

from gradfit.data.arrays import ArraySource
from gradfit.data.block import MAX_LEVELS, SIGN, WEIGHTLESS, Block, join
from gradfit.data.progress import announce
from gradfit.data.schema import CLOCKS, PACKED_DATES, Description
from gradfit.data.source import KEPT_BYTES, Levels, Source, merge_all
from gradfit.data.tables.cells import OtherRuleError
from gradfit.data.tables.convert import SPELLING
from gradfit.data.tables.findings import Findings, check_not_numbers
from gradfit.data.tables.gaps import DROPPED, MISSING
from gradfit.data.tables.loading import Loaded, Part, load_all, measure_all, merge_parts, short_ones_joined
from gradfit.data.tables.markers import Markers
from gradfit.data.tables.matching import agreed_units, fields_like
from gradfit.data.tables.names import relocate
from gradfit.data.tables.plan import Plan
from gradfit.data.tables.planning import MOST_DEFAULT_CLASSES, Planner, Request, markers_for, unlikely_target
from gradfit.data.tables.survey import Evidence, add_surveys, survey
from gradfit.data.tables.table import Table
from gradfit.errors import DataError, NotFiniteError, listing

GATHERED_BYTES = 2 << 30


class TableSource(Source):
    def __init__(self, tables: Sequence[Table], request: Request, is_local: bool = True) -> None:
        self.tables, self._request, self._is_local = tables, request, is_local
        self.holds_rows = is_local and tables[0].origin == "memory"
        self._markers = markers_for(request.reading.missing, request.strict)
        self._planner = Planner(tables[0], request, self._survey)
        self._adopt(self._plan())
        # A frame is searched for NaN only once a measure has met one.
        self._scans = not self.holds_rows or bool(self._markers.numbers)
        self._findings: Findings | None = None

    def _plan(self) -> Plan:
        plan = self._planner.plan()
        if (earlier := self._request.earlier) is not None:
            plan.features = fields_like(self._planner.survey, earlier, [field.position for field in plan.features])
            self._planner.declared.update(field.position for field in plan.features if field.kind == "category")
        return plan

    def _adopt(self, plan: Plan) -> None:
        self.plan, self.schema = plan, plan.schema(self.tables[0].named, self._request.reading)
        if units := agreed_units(self.tables, plan, self._request.earlier):
            self.schema.reading["units"] = units
        self.close()

    def close(self) -> None:
        self._kept: list[Loaded] = []
        self._kept_bytes, self._has_all = 0, False

    def _survey(self, positions: Sequence[int], to_the_end: bool) -> tuple[list[Evidence], bool]:
        return survey_tables(self.tables, self._markers, positions, to_the_end)

    def reduce[T](self, measure: Callable[[Block], T], merge: Callable[[T, T], T]) -> T:
        try:
            part = self._pass(measure, partial(merge_parts, merge, self.plan))
        except OtherRuleError as error:
            self._revise(error)
            return self.reduce(measure, merge)
        except NotFiniteError:
            if self._scans:
                raise
            self._scans = True
            self.close()
            return self.reduce(measure, merge)
        if part is None or not part.findings.n_rows:
            raise self._no_rows(Counter() if part is None else part.findings.tally)
        if self._findings is None:
            part.findings.check(self._request.reading.totals)
            if part.findings.tally[DROPPED]:
                part.findings.check_gaps(self.plan, self._request)
        elif self._findings.n_rows != part.findings.n_rows:
            raise DataError(f"The rows of {self.tables[0].label} changed between two passes. Fit a copy of them.")
        self._findings = part.findings
        return part.measured  # type: ignore[no-any-return]

    def _revise(self, error: OtherRuleError) -> None:
        """Adopt the rule that the whole column calls for, or else let the error stand."""
        positions = [field.position for field in self.plan.fields if field.name == error.column]
        if not self._planner.survey.look_at(positions, to_the_end=True):
            raise error
        plan = self._plan()
        pairs = zip(self.plan.fields, plan.fields, strict=True)
        changes_kind = any(old.kind != new.kind and old.most_levels == MAX_LEVELS for old, new in pairs)
        if plan.fields == self.plan.fields or changes_kind:
            raise error
        self._adopt(plan)

    def _pass(self, measure: Callable[[Block], Any], merge: Callable[[Part, Part], Part]) -> Part | None:
        blocks = self._loaded() if len(self.tables) == 1 else short_ones_joined(self._loaded(), self.plan)
        return merge_all(measure_all(blocks, measure), merge)

    def _loaded(self) -> Iterator[Loaded]:
        yield from self._kept
        if self._has_all:
            return
        # Least squares seldom reads a file twice.
        is_wanted = self._findings is not None or self.schema.target.kind == "category"
        room, keeps = KEPT_BYTES if is_wanted else KEPT_BYTES // 8, True
        for loaded in load_all(self.tables, self.plan, self._scans, skip=len(self._kept)):
            size = self._kept_bytes + _size(loaded.block)
            keeps = self.holds_rows or (keeps and size <= room)  # a frame is one block
            if keeps:
                self._kept.append(loaded)
                self._kept_bytes = size
            yield loaded
        self._has_all = keeps

    def gather(self) -> Block:
        if self._findings is None:  # nothing has yet shown that a frame is free of NaN
            self._scans = True
            self.reduce(_size, operator.add)
        assert self._findings is not None
        if not self.holds_rows:
            check_gathered(self._findings.n_rows * len(self.plan.fields))
        return replace(join(self.reduce(listed, operator.add)), parsed=False)

    def held(self) -> Source | None:
        assert self._findings is not None
        if not self._is_local or 8 * self._findings.n_rows * (len(self.plan.fields) + 1) > KEPT_BYTES // 2:
            return None
        block = self.gather()
        self.close()
        return ArraySource(block, self.schema)

    def _no_rows(self, tally: Counter[Any]) -> DataError:
        if tally[WEIGHTLESS]:
            return DataError("All the weights are zero, so no rows are left to fit. Give some a positive one.")
        if missing := _missing_by_column(tally):
            worst = listing(f"{count:,} in {name!r}" for name, count in Counter(missing).most_common())
            return DataError(f"No rows are left, as every row has a missing cell: {worst}. Name other --features.")
        return DataError(f"There are no rows to fit in {self.tables[0].label}. Give at least one.")

    def describe(self, tally: Counter[Any], levels: tuple[Levels, ...], classes: Levels) -> Description:
        schema = super().describe(tally, levels, classes).schema
        findings, plan = self._findings or Findings(0, tally, []), self.plan
        notes = [note for table in self.tables for note in table.notes][:8] + self._planner.notes + findings.notes()
        unsaid = ("", "%", *PACKED_DATES.values())
        units = {f.name: f.rule.unit for f in plan.fields if f.rule.unit not in unsaid}
        for name, unit in units.items():
            notes.append(f"Read {name!r} as {f'{unit}, in days' if unit in CLOCKS else f'numbers in {unit!r}'}.")
        if dates := [repr(f.name) for f in plan.fields if f.kind == "date"]:
            notes.append(f"Read {listing(dates)} as dates, in days from 1970-01-01.")
        if weightless := findings.tally[WEIGHTLESS]:
            notes.append(f"Left out {weightless:,} {'row' if weightless == 1 else 'rows'} of weight zero.")
        currencies = {name: min(signs) for name, signs in findings.by_column(SIGN).items() if "%" not in signs}
        if (earlier := self._request.earlier) is not None:
            currencies |= earlier.reading.get("currencies", {})
        if currencies:
            schema = replace(schema, reading=schema.reading | {"currencies": currencies})
        if levels or classes:
            assert plan.target is not None
            fields = [*plan.features, plan.target]
            columns, merged = findings.labelled([*schema.features, schema.target], fields, plan)
            survey, spellings = self._planner.survey, findings.by_column(SPELLING)
            for name, position, *_ in fields:
                if name in spellings and position not in self._planner.declared | survey.settled:
                    check_not_numbers(name, survey.evidence[position], spellings[name])
            if self._request.target is None and plan.target.rule.form == "text" and len(classes) > MOST_DEFAULT_CLASSES:
                raise unlikely_target(plan.target.name)
            schema, notes = replace(schema, features=tuple(columns[:-1]), target=columns[-1]), notes + merged
        return Description(schema, findings.tally[DROPPED], _missing_by_column(findings.tally), tuple(notes))


def listed(block: Block) -> list[Block]:
    return [block]


def check_gathered(n_cells: int) -> None:
    if 8 * n_cells > GATHERED_BYTES:
        raise DataError(
            f"Mini-batches need the rows in memory, and these take over {GATHERED_BYTES >> 30} GB. Leave out "
            "batch_size, as the other descents read a block at a time, or pass the rows as a frame."
        )


def _missing_by_column(tally: Counter[Any]) -> dict[str, int]:
    return {key[1]: count for key, count in tally.items() if isinstance(key, tuple) and key[0] == MISSING}


def _size(block: Block) -> int:
    return 8 * (block.n_cells + block.n_rows * (block.weights is not None))


def survey_tables(
    tables: Sequence[Table], markers: Markers, positions: Sequence[int], to_the_end: bool
) -> tuple[list[Evidence], bool]:
    if not to_the_end:
        chunk, is_whole = tables[0].head()
        return survey(chunk, positions, markers, tables[0].marks, may_thin=True), is_whole and len(tables) == 1
    surveys = chain.from_iterable(survey_pieces(tables[0].names, positions, markers, table) for table in tables)
    return merge_all(surveys, add_surveys) or [Evidence() for _ in positions], True


def survey_pieces(
    names: list[str], positions: Sequence[int], markers: Markers, table: Table
) -> Iterator[list[Evidence]]:
    positions = relocate(positions, names, table)
    for piece in table.pieces(dict.fromkeys(positions, "text")):
        yield survey(piece.load(), positions, markers, {})
        if piece.progress is not None:
            announce("Examining", piece.progress, 1)
