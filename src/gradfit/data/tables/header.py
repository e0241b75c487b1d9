"""Which of the first rows holds the names."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise, takewhile, zip_longest

from gradfit.data.tables.markers import Markers
from gradfit.data.tables.names import fold, tidy
from gradfit.data.tables.options import ReadOptions
from gradfit.data.tables.record import UNIT, Record, commonest, is_value
from gradfit.errors import DataError

_MOST_FACTS = 100
_is_whole = re.compile(r"-?[0-9]{1,18}").fullmatch
_number_and_unit = re.compile(r"\W?\d[\d., ]{0,40}+(\D{1,20})").fullmatch


class _Repeats:
    """Words that return in their column are levels, unless only their whole row does, as a repeated header."""

    def __init__(self, rows: list[Record]) -> None:
        keys = list(map(self._key, rows))
        self._rows, self._columns = Counter(keys), list(map(Counter, zip_longest(*keys)))

    @staticmethod
    def _key(record: Record) -> tuple[str, ...]:
        return tidy(record.cells[0]), *record.cells[1:]  # a joined file may begin with a byte order mark

    def copies(self, record: Record) -> int:
        return self._rows[self._key(record)]

    def share(self, record: Record) -> float:
        """Of the record's words, those that stand in other rows too."""
        copies, cells = max(self.copies(record), 1), zip(self._key(record), self._columns, strict=False)
        returns = [column[cell] > copies for cell, column in cells if cell and not is_value(cell)]
        return sum(returns) / max(len(returns), 1)


class HeaderSearch:
    """Tells names from data by the columns that, further down, hold numbers or dates."""

    def __init__(
        self, rows: list[Record], rule_lines: set[int], label: str, reading: ReadOptions, expected: Sequence[str]
    ) -> None:
        self.rows, self.rule_lines, self.label, self.reading = rows, rule_lines, label, reading
        self.expected = {fold(part) for name in expected for part in (name, *name.split(","))}
        self.markers = Markers(reading.missing)
        self.body = rows[len(rows) // 2 :][:50]
        self.span = commonest(_filled(record) for record in self.body)
        self.length = commonest(len(record.cells) for record in self.body)
        columns = zip_longest(*(record.cells for record in self.body), fillvalue="")
        self.valued = {field for field, cells in enumerate(columns) if self._are_mostly_values(cells)}
        self.rows = rows = rows[self._count_facts() :]
        self.first_data = next((i for i, record in enumerate(rows) if self._is_data(record)), len(rows) - 1)

    @cached_property
    def repeats(self) -> _Repeats:
        return _Repeats(self.rows)

    def _count_facts(self) -> int:
        """Lines like 'Date:,2024-01-05' above the header, which could pass for rows of a narrow table."""
        top = self.rows[: 1 + sum(1 for _ in takewhile(lambda record: _filled(record) <= 3, self.rows[:_MOST_FACTS]))]
        worded = [r for r in top if self._is_wide(r) and self._split(r)[1] and not _is_fact(r) and not self.is_units(r)]
        if self.reading.skip is not None or self.reading.header is False or not worded:
            return 0
        asked_for = next((record for record in worded if self.expected.intersection(map(fold, record.cells))), None)
        header = asked_for or worded[0]
        above = top[: top.index(header)]
        facts = [at for at, record in enumerate(above, 1) if _is_fact(record) or self._is_data(record)]
        if not facts or not self._is_names(header):
            return 0
        is_apart = above[-1].last_line + 1 < header.line or _filled(header) > max(map(_filled, above))
        return facts[-1] if asked_for or is_apart or all(_is_fact(above[at - 1]) for at in facts) else 0

    def _are_mostly_values(self, cells: Sequence[str]) -> bool:
        votes = 0
        for left, cell in zip(range(len(cells), 0, -1), cells, strict=True):
            if abs(votes) > left:
                break
            votes += 0 if self.markers.hides_number(cell) else 1 if is_value(cell) else -1
        return votes > 0 or (len(cells) == 2 and is_value(cells[1]))  # the first may be a name or a unit

    def _split(self, record: Record) -> tuple[list[str], list[str]]:
        """The values and the words that a record has where values belong."""
        cells = [cell for field, cell in enumerate(record.cells) if field in self.valued]
        cells = [cell for cell in cells if not self.markers.hides_number(cell)]
        return [cell for cell in cells if is_value(cell)], [cell for cell in cells if not is_value(cell)]

    def _is_wide(self, record: Record) -> bool:
        return 2 * (_filled(record) + (not record.cells[0])) > self.span

    def _is_data(self, record: Record) -> bool:
        values, words = self._split(record)
        fills_row = len(record.cells) >= self.length and (self._is_wide(record) or not record.cells[0])
        return not words and bool(values) and (fills_row or len(values) > 1)

    def _is_names(self, record: Record) -> bool:
        values, words = self._split(record)
        # A word that returns further down its column is a category.
        below = [row.cells for row in self.body if row.line > record.line]
        recurs = any(
            cell and sum(cells[field : field + 1] == [cell] for cells in below) > 1
            for field, cell in enumerate(record.cells)
            if field not in self.valued
        )
        return (len(words) > len(values) or not values) and not (recurs and len(words) < 2)

    def is_units(self, record: Record) -> bool:
        values, words = self._split(record)
        # Yearbooks number their columns, which must not pass for accountants' negatives.
        if len(values) > 1 and list(map(fold, values)) == [f"({n + 1})" for n in range(len(values))]:
            return True
        units = [word for word in words if UNIT.fullmatch(word)]
        only_units = all(UNIT.fullmatch(cell) for cell in record.cells if cell)
        return bool(units) and not values and (only_units or len(units) >= max(2, len(words) / 2))

    def header(self) -> Record | None:
        rows = self.rows[: self.first_data + 1]
        wide = rows[:1] if self.reading.skip is not None else list(filter(self._is_wide, rows)) or rows[:1]
        wide = self._without_rows_of_levels(wide)
        hits = [len(self.expected.intersection(map(fold, record.cells))) for record in wide]
        if max(hits):
            # A name may also be a value in its column, as 'smoker' beside 'non-smoker'.
            named = [record for record, count in zip(wide, hits, strict=True) if count == max(hits)]
            if not self.valued:
                return max(named, key=_filled)
            return max(named, key=lambda record: (bool(self._split(record)[1]), not self._is_data(record), record))
        if not self.valued:
            return wide[0] if self.reading.header else self._header_of_words(wide[0])
        candidates = [record for record in wide if not self._is_data(record) and self._is_names(record)]
        # A row whose numbers are all missing is no rival to one with words in their place.
        candidates = [record for record in candidates if self._split(record)[1]] or candidates
        if not candidates:
            return wide[0] if self.reading.header else None
        if len(candidates) > 1:
            above, last = candidates[-2:]
            alike = len(above.cells) == len(last.cells) and above.last_line + 1 == last.line
            if above.last_line + 1 in self.rule_lines and self.is_units(last):
                return above
            if alike and (self.is_units(last) or (len(self.valued) == 1 and above.extent == last.extent)):
                return above
        return candidates[-1]

    def _header_of_words(self, top: Record) -> Record | None:
        """Where no column holds bare numbers, the first row has the names unless it looks like the others."""
        for cell, column in zip(top.cells, zip_longest(*(row.cells for row in self.body), fillvalue=""), strict=False):
            if (unit := _unit_of(cell)) and 2 * list(map(_unit_of, column)).count(unit) > len(column):
                return None
        if self.repeats.share(top) > (0 if self.repeats.copies(top) > 1 else 1 / 2):
            raise _header_or_data(top, self.label)
        return top

    def _without_rows_of_levels(self, records: list[Record]) -> list[Record]:
        """Bands like '18-24' pass for values, so a row with 'under 18' could pass for names. The first may be those."""
        return records[:1] + [r for r in records[1:] if self._is_data(r) or self.repeats.share(r) <= 1 / 2]

    def with_other_tier(self, header: Record) -> Record:
        """Names in two rows, with merged cells, as one row."""
        for upper, lower in pairwise(self.rows[: self.first_data]):
            are_names = header in (upper, lower) and self._is_names(lower) and not self.is_units(lower)
            if are_names and upper.last_line + 1 == lower.line and (names := _joined_tiers(upper.cells, lower.cells)):
                below = next(record for record in self.rows if record.line > lower.line)
                if not names[0] and below.extent == 1 and not is_value(below.cells[0]):  # pandas' name for its index
                    names[0], lower = below.cells[0], below
                return Record(upper.line, lower.last_line, names)
        return header

    def commented_header(self, records: list[Record]) -> Record | None:
        """The names in a comment just above the data, as NumPy writes them."""
        above = [record for record in records if record.line < self.rows[0].line]
        if not above or not above[-1].cells[0].startswith("#"):
            return None
        first, *rest = above[-1].cells
        first = first if first.startswith("# of ") else first.lstrip("# ")
        header = above[-1]._replace(cells=[first, *rest])
        fits = header.extent == commonest(record.extent for record in self.body) and self._is_names(header)
        return header if fits and self._is_data(self.rows[0]) else None

    def data_without_header(self) -> list[Record]:
        rows = self.rows
        if self.reading.header is False or not self.valued:
            start = next((i for i, record in enumerate(rows) if self._is_wide(record)), 0)
            return rows if self.reading.skip is not None else rows[min(start, self.first_data) :]
        first = rows[self.first_data]
        above = rows[: self.first_data]
        if above and (above[-1].last_line + 1 == first.line or any(self._split(above[-1])[0])):
            doubtful = above[-1]
        elif self._are_numbered_names(first):
            doubtful = first
        else:
            return rows[self.first_data :]
        if len(doubtful.cells) < self.length and not self._split(doubtful)[0]:
            raise too_few_names(doubtful, self.length, self.label)
        raise _header_or_data(doubtful, self.label)

    def may_repeat(self, header: Record) -> bool:
        """Whether a row like the header is the header again, as in joined files, and not data."""
        if not self.valued:
            return self.repeats.share(header) <= 1 / 2
        values, words = self._split(header)
        if words or len(values) < len(self.valued) or self._are_numbered_names(header):
            return True
        below = [row.cells for row in self.rows if row.line > header.line and row.cells != header.cells]
        return not all(map(_could_be_among, header.cells, zip_longest(*below, fillvalue=""), strict=False))

    def _are_numbered_names(self, record: Record) -> bool:
        """Whether a row reads 0, 1, 2, as pandas names columns, or 2019, 2020, over other kinds of number."""
        values = self._split(record)[0]
        if len(values) < 2 or not all(re.fullmatch("[0-9]{1,4}", value) for value in values):
            return False
        numbers = list(map(int, values))
        below = [value for row in self.body if row is not record for value in self._split(row)[0]]
        if all(1900 <= before < after <= 2100 for before, after in pairwise(numbers)):
            return bool(below) and not any(re.fullmatch(r"(19|20)\d\d", value) for value in below)
        counts = numbers == list(range(len(numbers)))
        return counts and (not record.cells[0] or (len(numbers) > 2 and not all(map(str.isdigit, below))))


def _could_be_among(name: str, column: Sequence[str]) -> bool:
    """Whether a row might hold just this: it is there already, or it is a whole number among or near others."""
    wholes = [int(cell) for cell in column if _is_whole(cell)]
    if name in column or not _is_whole(name) or 2 * len(wholes) < len(column):
        return name in column
    return 2 * min(wholes) - max(wholes) <= int(name) <= 2 * max(wholes) - min(wholes)


def _unit_of(cell: str) -> str:
    return found[1] if (found := _number_and_unit(cell)) else ""


def _is_fact(record: Record) -> bool:
    """A label with a colon, and its value."""
    return [cell.endswith((":", "：")) for cell in record.cells if cell] == [True, False]


def _filled(record: Record) -> int:
    return len(record.cells) - record.cells.count("")


def _header_or_data(record: Record, label: str) -> DataError:
    shown = ", ".join(repr(cell[:40]) for cell in record.cells[: min(record.extent, 4)])
    return DataError(
        f"Line {record.line} of {label} ({shown}) could be the header or a row of data. Pass --header if it names "
        f"the columns, --no-header if it is data, or --skip {record.last_line} if neither."
    )


def too_few_names(header: Record, n_fields: int, label: str) -> DataError:
    return DataError(
        f"The header on line {header.line} of {label} has fewer names ({header.extent}) than the rows have "
        f"fields ({n_fields}). Pass --row-names if each row starts with its own name, as R writes; --skip "
        f"{header.last_line} if that line is a title; or --separator if the rows were split in the wrong "
        "places, such as at decimal commas."
    )


def _joined_tiers(upper: list[str], lower: list[str]) -> list[str] | None:
    """The names, if the upper row heads groups of columns and the lower one alone does not tell them all apart."""
    cells = list(zip_longest(upper, lower, fillvalue=""))
    has_group = any(
        group and first and second and beside in ("", group) for (group, first), (beside, second) in pairwise(cells)
    )
    is_title = sum(map(bool, upper)) < 2 or any(":" in fold(cell) for cell in upper)
    counts, group, names = Counter(lower), "", []
    is_title |= any(map(is_value, upper)) and all(counts[name] == 1 for name in lower if name)  # 'Pages,1'
    for above, below in cells:
        group = above or group
        names.append(f"{group} {below}" if below and counts[below] > 1 else below or above)
    return names if has_group and not is_title and names != [below for _, below in cells] else None
