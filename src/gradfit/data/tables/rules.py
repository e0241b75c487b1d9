"""From what the cells of a column look like to the rule that reads them."""

import re
from collections.abc import Iterable

from gradfit.data.block import MAX_LEVELS
from gradfit.data.schema import CLOCKS, PACKED_DATES
from gradfit.data.tables.options import ReadOptions
from gradfit.data.tables.plan import Form, Rule
from gradfit.data.tables.record import UNIT, commonest
from gradfit.data.tables.survey import Evidence
from gradfit.errors import DataError

# Up to this many values, '4WD' and '1A' are labels and not measurements.
FEW_VALUES = 8
_TIME_SLOTS = 48  # a day's half hours


class DoubtError(DataError):
    """Cells that can be read in two ways, and nothing that says which."""


def form_of(evidence: Evidence) -> Form:
    """What most of the cells are. The rest are then mistakes, and never change the kind of the column."""
    counts = evidence.counts
    present = counts["present"]
    if counts["boolean"] == present > 0:
        return "boolean"
    # Of other numbers that begin with a year, one in eight at most is a date by chance.
    if 2 * counts["date"] >= present > 0 or counts["packed"] + counts["date"] > 0.98 * present:
        return "date"
    if 2 * counts["number"] >= present or len(evidence.numbers) > len(evidence.words):
        return "number"
    return "number" if _unit(evidence) else "text"


def _unit(evidence: Evidence) -> str:
    if clock := _clock(evidence):
        return clock
    if not (units := evidence.units):
        return ""
    from gradfit.data.tables.numbers import unit_pattern

    unit, present = units.most_common(1)[0][0], evidence.counts["present"]
    is_same = re.compile(unit_pattern(unit)).fullmatch
    others = [count for spelling, count in units.items() if not is_same(spelling)]
    varied = len(evidence.words) > FEW_VALUES or len(evidence.words) == present > 3
    measures = (len(unit) > 1 or not unit.isascii()) and not others and UNIT.fullmatch(unit)
    # Several words, as in '2 bed flat' and '2 bed house', are a unit only if they never vary.
    is_usual = 3 * (units.total() - sum(others)) > present and len(others) < (1 if " " in unit else 4)
    return unit if (varied or measures) and is_usual and 2 * units.total() > present else ""


def _clock(evidence: Evidence) -> str:
    """The notation of a column of times, unless they are so few that they serve as categories."""
    present, distinct = evidence.counts["present"], len(evidence.words)
    is_varied = distinct > _TIME_SLOTS or _seldom_repeat(distinct, present)
    return next((clock for clock in CLOCKS if is_varied and 2 * evidence.counts[clock] > present), "")


def _seldom_repeat(distinct: int, present: int) -> bool:
    return distinct > MAX_LEVELS or (distinct > 20 and 2 * distinct > present) or distinct > max(0.9 * present, 3)


def shows_too_little(evidence: Evidence) -> bool:
    """A few words, as in a short first file, could be levels, names, times or amounts with a unit."""
    present, distinct = evidence.counts["present"], len(evidence.words)
    return not present or (0 < distinct <= _TIME_SLOTS and present < max(10, 4 * distinct))


def most_levels(evidence: Evidence) -> int:
    """Times and amounts serve as levels only while they are few, which the first rows of a sorted table are."""
    distinct = len(evidence.words)
    most = _TIME_SLOTS if any(map(evidence.counts.get, CLOCKS)) else FEW_VALUES if evidence.units else 0
    return most if 0 < distinct <= most else MAX_LEVELS


def is_free_text(evidence: Evidence) -> bool:
    """Whether the words repeat too seldom to be categories, as names and remarks do."""
    counts, distinct = evidence.counts, len(evidence.words)
    present = counts["present"]
    if form_of(evidence) != "text":  # such as ticket numbers, many of which have letters in them
        return distinct > 20 and 10 * distinct > present and not _unit(evidence)
    return _seldom_repeat(distinct + len(evidence.numbers), present)


def marks_shown(evidences: Iterable[Evidence]) -> set[str]:
    """The decimal marks that some numeric column of a table puts beyond doubt."""
    numeric = [evidence.counts for evidence in evidences if form_of(evidence) == "number"]
    return {mark for counts in numeric for mark in ("point", "comma") if counts[mark] > counts[_other(mark)]}


def _other(mark: str) -> str:
    return "comma" if mark == "point" else "point"


def rule_for(
    name: str,
    evidence: Evidence,
    form: Form,
    reading: ReadOptions,
    marks: set[str],
    semicolons: bool,
    saved: Rule | None,
) -> Rule:
    """The user's word comes first, then the column's own cells, then its table's, then a model's rule."""
    # A model fitted on bare numbers cannot know what 5k or 5 lb is worth.
    saved = Rule(unit=_unit_to_keep(evidence, form)) if saved is None else saved
    if form == "date":
        return Rule(
            form, date_order=reading.date_order or _date_order(name, evidence, saved.date_order), unit=saved.unit
        )
    if form != "number":
        return Rule(form)
    decimal = reading.decimal or _decimal(name, evidence, marks, semicolons, saved.decimal)
    unit = saved.unit or "%" * bool(evidence.counts["percent"])
    is_bare = not evidence.counts["dressed"] and not evidence.words and unit not in ("%", *CLOCKS)
    return Rule(form, decimal, unit=unit, bare=is_bare)


def _unit_to_keep(evidence: Evidence, form: Form) -> str:
    """What a model must remember of how its column was written."""
    counts = evidence.counts
    if form == "date":
        is_packed = counts["packed"] > counts["date"]
        return PACKED_DATES.get(commonest(len(f"{n:.0f}") for n in evidence.numbers), "") if is_packed else ""
    return _unit(evidence)


def _decimal(name: str, evidence: Evidence, marks: set[str], semicolons: bool, saved: str) -> str:
    counts, doubts = evidence.counts, evidence.doubts
    if counts["point"] or counts["comma"]:
        # Among many a 1.234 in a table of points, a single 1,5 is a slip.
        points = counts["point"] + counts["grouped by point"] * ("point" in marks or not semicolons)
        return "comma" if counts["comma"] > points else "point"
    if len(marks) == 1:
        return next(iter(marks))
    # A model's mark settles nothing in a file whose separator speaks for the other one.
    if saved == ("comma" if semicolons else "point"):
        return saved
    wary = semicolons or bool(marks) or saved == "comma" or min(counts["padded"], counts["short"]) > 0
    if doubt := doubts.get(",") or (doubts.get(".") if wary else None):
        raise DoubtError(
            f"Column {name!r} has {doubt[0]!r} in {doubt[1]}, which is ambiguous: the mark could be a "
            "decimal mark or a thousands separator. Pass --decimal point or --decimal comma."
        )
    return "whole" if wary else "plain"


def _date_order(name: str, evidence: Evidence, saved: str) -> str:
    if "date" not in evidence.doubts:
        return saved
    readable = {order: evidence.counts[order] for order in ("dmy", "mdy", "ymd")}
    best = [order for order, count in readable.items() if count == max(readable.values())]
    if len(best) == 1 or saved in best:
        return saved if saved in best else best[0]
    cell, place = evidence.doubts["date"]
    raise DoubtError(
        f"Column {name!r} has {cell!r} in {place}, which is ambiguous: nothing shows the order of day and "
        f"month. Pass {' or '.join(f'--date-order {order}' for order in best)}, or --categories if these "
        "are not dates."
    )
