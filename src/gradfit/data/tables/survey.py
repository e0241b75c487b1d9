"""Counting what the cells of a column look like. Counts from different chunks add up."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import compress, islice, starmap
from typing import TYPE_CHECKING

import numpy as np

from gradfit.data.block import MAX_LEVELS
from gradfit.data.tables.cells import TRUTHS, are_missing, as_words
from gradfit.data.tables.markers import Markers
from gradfit.data.tables.names import fold
from gradfit.data.tables.table import Cells, Chunk, Hint, Words
from gradfit.maths.types import Array

if TYPE_CHECKING:
    import polars as pl

MOST_COUNTERS = 3  # pandas adds one each time that a table is saved and read
_ENOUGH_ROWS = 2 * MAX_LEVELS
_has_digit = re.compile(r"\d(?!!)").search  # which #DIV/0! must not seem to
_first_word = re.compile(r"\s*([^\W\d]++)(?![$¥£])").match


@dataclass(slots=True)
class Evidence:
    # Cells by what they are: "present", "number", "date", "boolean", "float", "percent"; "dressed" ones, which need
    # more than a plain parser; those that only a "point" or a "comma" reads as a decimal mark; those that an
    # order of day and month can read; numbers that are "packed" dates as well, like 20240305; and those in one of
    # the `CLOCKS`.
    counts: Counter[str] = field(default_factory=Counter)
    units: Counter[str] = field(default_factory=Counter)
    # The different cells that are neither numbers nor dates, and the different numbers, up to the limit on levels.
    words: set[str] = field(default_factory=set)
    numbers: Collection[float] = ()  # may repeat in a column of nothing else, where their count decides nothing
    # The first cell that could be read two ways, and its place, for ",", "." and "date".
    doubts: dict[str, tuple[str, str]] = field(default_factory=dict)
    # How the column runs, if it holds whole numbers that all differ: "closely" or "loosely".
    counts_rows: str = ""
    is_text: bool = True  # False where the cells came with a type
    first_word: str = ""  # the first cell that has no digit, and where it is
    is_thinned: bool = False  # whether only some of the rows were counted

    def __add__(self, later: Evidence) -> Evidence:
        return Evidence(
            self.counts + later.counts,
            self.units + later.units,
            _some(self.words | later.words),
            _some({*self.numbers, *later.numbers}),
            later.doubts | self.doubts,
            self.counts_rows,
            self.is_text,
            self.first_word or later.first_word,
        )


def _some[T](values: Iterable[T]) -> set[T]:
    """Only as many are looked at as it takes to pass the limit on levels."""
    some: set[T] = set()
    values = iter(values)
    while more := list(islice(values, MAX_LEVELS + 1 - len(some))):
        some.update(more)
    return some


def _spread(numbers: Array) -> Array:
    """As many, from all along the column: the first rows of a sorted one may be all alike."""
    return numbers[:: len(numbers) // MAX_LEVELS + 1].copy()


def survey(
    chunk: Chunk, positions: Sequence[int], markers: Markers, marks: Mapping[int, Hint], may_thin: bool = False
) -> list[Evidence]:
    """`marks` are the decimal marks that some columns are known to have."""
    columns = {position: chunk.column(position) for position in positions}
    texts = {position: cells for position, cells in columns.items() if not isinstance(cells, np.ndarray | Words)}
    found = dict(_bare_numbers(chunk, texts, markers, marks)) if texts else {}
    step = chunk.n_rows // _ENOUGH_ROWS if may_thin else 0
    for position in columns.keys() - found.keys():
        # Of values too many for categories, a sample shows the form. Any cell that differs is met in reading.
        if step > 1 and position in texts and (some := texts[position].gather_every(step)).n_unique() > MAX_LEVELS + 1:
            evidence = found[position] = _examine(some, position, markers, lambda row: chunk.place(row * step))
            evidence.counts["dressed"] += int(_are_dressed(texts[position]).any())
            evidence.counts_rows, evidence.is_thinned = "", True
        elif position in marks and isinstance(cells := columns[position], np.ndarray):
            values = cells[cells == cells]
            counts = Counter(dict.fromkeys(("present", "number", marks[position]), len(values)))
            found[position] = Evidence(counts, numbers=_spread(values))
        else:
            found[position] = _examine(columns[position], position, markers, chunk.place)
    return [found[position] for position in positions]


def add_surveys(first: list[Evidence], second: list[Evidence]) -> list[Evidence]:
    return [one + other for one, other in zip(first, second, strict=True)]


def _examine(cells: Cells, position: int, markers: Markers, place: Callable[[int], str]) -> Evidence:
    evidence = Evidence()
    counts = evidence.counts
    if isinstance(cells, np.ndarray):
        present, evidence.is_text = cells[cells == cells], False
        form = {"M": "date", "b": "boolean"}.get(cells.dtype.kind, "number")
        counts["present"] = counts[form] = len(present)
        counts["float"] = cells.dtype.kind == "f" and len(present) == len(cells)
        evidence.counts_rows = _counting(present) if form == "number" and position < MOST_COUNTERS else ""
        return evidence
    words = as_words(cells)
    repeats = np.bincount(words.codes + 1, minlength=len(words.values) + 1)[1:]
    codes = np.flatnonzero(repeats)
    values = [words.values[code] for code in codes.tolist()]
    has_digit = np.fromiter(map(_has_digit, values), bool, len(values))
    is_word = np.zeros(len(words.values) + 1, bool)
    for at in range(len(values)) if markers.are_given else np.flatnonzero(~has_digit).tolist():
        value, code = values[at], codes[at]
        if markers.hides_number(value):
            counts["dressed"] += bool(value.strip())
            has_digit[at] = False
        elif not has_digit[at]:
            counts["present"] += int(repeats[code])
            counts["boolean"] += int(repeats[code]) * ((key := fold(value)) in TRUTHS)
            evidence.words.add(key)
            is_word[code] = True
    if is_word.any():
        row = int(is_word[words.codes].argmax())
        evidence.first_word = f"{words.values[words.codes[row]].strip()[:80]!r} in {place(row)}"
    if len(with_digits := codes[has_digit]):
        doubtful = _examine_digits(list(compress(values, has_digit.tolist())), repeats[with_digits], evidence)
        for doubt, among in doubtful.items():
            if among.any():
                row = int(np.isin(words.codes, with_digits[among]).argmax())
                evidence.doubts[doubt] = words.values[words.codes[row]].strip(), place(row)
    evidence.words = _some(evidence.words)
    return evidence


def _bare_numbers(
    chunk: Chunk, texts: dict[int, pl.Series], markers: Markers, marks: Mapping[int, Hint]
) -> Iterator[tuple[int, Evidence]]:
    """The usual case, counted without a look at each value, and for all the columns at once."""
    import polars as pl

    from gradfit.data.tables.dates import are_packed
    from gradfit.data.tables.numbers import GROUPED_BY_POINT

    def with_points(position: int, cells: pl.Series) -> pl.Series:
        return cells.str.replace_many([",", "."], [".", ","]) if marks.get(position) == "comma" else cells

    text, shape = pl.concat(starmap(with_points, texts.items())), (len(texts), chunk.n_rows)
    if any((cells[0] or "").startswith(" ") for cells in texts.values() if len(cells)):  # a file's parser skips these
        text = text.str.strip_chars_start(" ").replace("", None)
    numbers = text.cast(float, strict=False).to_numpy().reshape(shape)
    present = np.isfinite(numbers)
    has_point = present & text.str.contains(".", literal=True).fill_null(False).to_numpy().reshape(shape)
    with np.errstate(all="ignore"):
        grouped = has_point & (abs(numbers) >= 1) & (abs(numbers) < 1000) & (numbers.round(3) == numbers)
    if grouped.any():
        grouped[grouped.copy()] = text.filter(grouped.ravel()).str.contains(GROUPED_BY_POINT).to_numpy()
    counted = (among.sum(axis=1).tolist() for among in (present, has_point, grouped, are_packed(text, numbers)))
    is_bare = (present | text.is_null().to_numpy().reshape(shape)).all(axis=1).tolist()
    for line, (position, n_present, n_points, n_grouped, n_packed) in enumerate(zip(texts, *counted, strict=True)):
        if not (is_bare[line] or are_missing(texts[position], ~present[line], markers)):
            continue
        values = numbers[line][present[line]]
        counts = Counter(present=n_present, number=n_present, dressed=int(not is_bare[line]), packed=n_packed)
        counts[marks.get(position, "point")] = n_points - n_grouped
        evidence = Evidence(
            counts,
            numbers=_spread(values),
            counts_rows=_counting(values) if position < MOST_COUNTERS else "",
        )
        if n_points == n_grouped > 0:
            counts["grouped by point"], row = n_grouped, int(grouped[line].argmax())
            counts.update(_signs_of_grouping(numbers[line], grouped[line]))
            evidence.doubts["."] = texts[position][row].strip(), chunk.place(row)
        yield position, evidence


def _examine_digits(values: list[str], repeats: Array, evidence: Evidence) -> dict[str, Array]:
    """Count the values that have a digit in them, and say which are open to each kind of doubt."""
    import polars as pl

    from gradfit.data.tables.clocks import clock_of
    from gradfit.data.tables.dates import ORDERS, are_packed, date_parts, days_of, may_begin_date, usual_dates
    from gradfit.data.tables.numbers import are_percentages, count_units, may_begin_number, parse_dressed

    first_words = {word and word[1] for word in map(_first_word, values)} if _first_word(values[0]) else {None}
    if all(word and not may_begin_number(word) and not may_begin_date(word) for word in first_words):
        # Labels such as 'shop 12', which are not worth the parsers' time.
        evidence.counts.update(dict.fromkeys(("present", "dressed"), int(repeats.sum())))
        evidence.words |= _some(map(fold, values))
        return {}
    counts, text = evidence.counts, pl.Series(values, dtype=pl.String)

    def count(name: str, among: Array) -> None:
        counts[name] += int(repeats[among].sum())

    is_date, doubtful = ~np.isnan(usual_dates(text, "")), {}
    undated = text.set(pl.Series(is_date), None)

    def by_each_mark(unit: str) -> tuple[Array, Array]:
        return parse_dressed(undated, "point", unit), parse_dressed(undated, "comma", unit)

    by_point, by_comma = by_each_mark("")
    others = np.isnan(by_point) & np.isnan(by_comma)
    count("present", repeats > 0)
    count("number", ~others)
    count("packed", are_packed(text, by_point))
    count("percent", ~others & are_percentages(text))
    evidence.numbers = _some(np.unique(np.fmax(by_point, by_comma)[~others]))
    if others.any():
        is_open = np.zeros(len(values), bool)
        if (unread := others & ~is_date).any():
            parts = date_parts(text.filter(unread))
            is_date[unread] = ~np.isnan(days_of(parts, ""))
            for order in ORDERS if (unread & ~is_date).any() else ():
                readable = unread & ~is_date
                readable[unread] &= ~np.isnan(days_of(parts, order))
                count(order, readable)
                is_open |= readable
        doubtful["date"], is_date = is_open, is_date | is_open
        count("date", is_date)
        if (is_word := others & ~is_date).any():
            evidence.words |= _some(map(fold, compress(values, is_word.tolist())))
            evidence.units = count_units(text.filter(is_word), repeats[is_word])
            if found := clock_of(text.filter(is_word)):
                counts[found[0]] += int(repeats[is_word][found[1]].sum())
        for unit, _ in evidence.units.most_common(1):
            by_point, by_comma = by_each_mark(unit)
    else:
        evidence.counts_rows = _counting(by_point) if repeats.max() == 1 and not evidence.words else ""
    count("point", np.isnan(by_comma) & ~np.isnan(by_point))
    count("comma", np.isnan(by_point) & ~np.isnan(by_comma))
    count("dressed", _are_dressed(text))
    differ, has_comma = (by_point < by_comma) | (by_point > by_comma), text.str.contains("[,，]").to_numpy()
    count("grouped by point", differ & ~has_comma)
    counts.update(_signs_of_grouping(by_point, differ & ~has_comma))
    counts["dressed"] += bool(has_comma.any() and (counts["point"] or not counts["comma"]))
    return doubtful | {",": differ & has_comma, ".": differ & ~has_comma}


def _are_dressed(text: pl.Series) -> Array:
    """Whether the parser of a file would refuse each cell as a number. It skips blanks in front."""
    bare = text.str.strip_chars_start(" ").str.replace(",", ".", literal=True)
    return (bare.cast(float, strict=False).is_null() & bare.ne("").fill_null(False)).to_numpy()


def _signs_of_grouping(numbers: Array, is_grouped: Array) -> dict[str, int]:
    """A format that pads a fraction to 20.360 would not write a bare 583 beside it."""
    fractions, others = numbers[is_grouped], abs(numbers[~is_grouped])
    return {
        "padded": int((fractions.round(2) == fractions).sum()),
        "short": int(((others >= 100) & (others < 1000)).sum()),
    }


def _counting(numbers: Array) -> str:
    if len(numbers) < 2 or (numbers != np.round(numbers)).any() or len(np.unique(numbers)) < len(numbers):
        return ""
    return "closely" if float(numbers.max()) - float(numbers.min()) < 2 * len(numbers) else "loosely"
