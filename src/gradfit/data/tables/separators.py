"""Which sign divides the fields of a text."""

import re
from collections.abc import Sequence
from itertools import islice, pairwise
from typing import NamedTuple

from gradfit.data.tables.delimited import records
from gradfit.data.tables.names import fold
from gradfit.data.tables.options import SEPARATORS
from gradfit.data.tables.record import SAMPLE_RECORDS, Record, commonest, is_value

# What a Chinese keyboard types between the fields.
_WIDE_SEPARATORS = {"，": ",", "；": ";", "、": ",", "\u3000": " "}
_RECORDS_AT_A_TIME, _ENOUGH_CELLS = 200, 4000
_SEARCHED_LENGTH = 1 << 16
_bare_tab = re.compile(r"[^,;|\t ] *+\t").search  # others only line up the cells after another separator
_is_comma_number = re.compile(r"[^\w,]{0,2}\d+,\d+(?i:e[-+]?\d+|[^\d,]{0,3})").fullmatch
# A grouped number, a mixed fraction, a telephone number, or a date that starts with its month.
_is_one_value = re.compile(
    r"\W{0,2}[1-9]\d{0,2}( \d{3})+\D{0,3}|\d+ \d+/\d+|\+[\d ]+|[^\W\d]{3,9} \d\d? \d{4}"
).fullmatch


class Respelling(NamedTuple):
    pattern: str
    replacement: str

    def apply(self, data: bytes) -> bytes:
        return re.sub(self.pattern.encode(), self.replacement.encode(), data)


# Where runs of spaces divide the columns, a single one is part of a cell.
_LINED_UP = Respelling(r"(?<!\S)\S++(?: \S++)+", r'"\g<0>"')


class Opening:
    """The first lines of a text, split by each separator at most once."""

    def __init__(self, text: str, first_line: int) -> None:
        self.text, self.first_line = text, first_line
        self._samples: dict[str, list[Record]] = {}
        self._rows: dict[str, list[Record]] = {}

    def changed(self, respelling: Respelling) -> Opening:
        return Opening(respelling.apply(self.text.encode()).decode(), self.first_line)

    def sample(self, separator: str) -> list[Record]:
        if separator not in self._samples:
            found = islice(records(self.text, separator, self.first_line), SAMPLE_RECORDS)
            sample = self._samples[separator] = list(islice(found, _RECORDS_AT_A_TIME))
            while not self._shows_layout(sample, separator) and (more := list(islice(found, _RECORDS_AT_A_TIME))):
                sample += more
        return self._samples[separator]

    def _shows_layout(self, sample: list[Record], separator: str) -> bool:
        """Few rows do so once they far outnumber any lines above them: if they are wide, or like the text's last."""
        if len(rows := sample[len(sample) // 4 :]) < _RECORDS_AT_A_TIME // 2:
            return False
        extents = [record.extent for record in rows]
        if 2 * min(extents) <= max(extents):
            return False
        last = records(self.text[self.text.rfind("\n", 0, -1) + 1 :], separator)
        return sum(extents) >= _ENOUGH_CELLS or len({_pattern(record) for record in (rows[0], rows[-1], *last)}) == 1

    def even_rows(self, separator: str) -> list[Record]:
        """Those with the usual number of fields, unless that is one."""
        rows = self.rows(separator)
        width = commonest(len(record.cells) for record in rows[len(rows) // 2 :]) if rows else 1
        return [record for record in rows if len(record.cells) == width > 1]

    def table_lines(self, separator: str) -> list[int]:
        """Where those are, from the first three in a row: a title can have as many fields by chance."""
        even, lines = {row.line for row in self.even_rows(separator)}, [row.line for row in self.rows(separator)]
        start = next((at for at in range(len(lines)) if even.issuperset(lines[at : at + 3])), 0)
        return [line for line in lines[start:] if line in even]

    def rows(self, separator: str) -> list[Record]:
        if separator not in self._rows:
            self._rows[separator] = [row for row in self.sample(separator) if row.extent and not row.is_comment]
        return self._rows[separator]


def _pattern(record: Record) -> tuple[bool, ...]:
    return tuple(map(is_value, record.cells))


def find_separator(opening: Opening, expected: Sequence[str]) -> str:
    """The separator that gives the most rows the same number of fields; of equals, the rarest in prose."""
    text = opening.text
    top, second, *_ = (*text.split("\n", 2), "")
    if is_value(second) and list(map(fold, expected)) == [fold(top)]:
        return ";" if "," in text and '"' not in text else ","  # one column, so its commas and spaces divide nothing
    best = ""
    for separator in SEPARATORS.values():
        if (separator not in text and (separator != " " or "\t" not in text)) or not opening.even_rows(separator):
            continue
        if separator == "\t" and not _bare_tab(text, 0, _SEARCHED_LENGTH):
            continue
        if separator == " " and not _spaces_divide(opening, best or "\t"):
            continue
        wins_tie = separator == " " and best == ","  # those have just been found to be decimal marks
        if not best or _lead((opening, separator), (opening, best)) + wins_tie > 0:
            best = separator
    are_names = len(expected) > 1 and set(map(fold, expected)).issubset(fold(top).split())  # above words alone
    return best or (" " if are_names else ",")


def _lead(one: tuple[Opening, str], other: tuple[Opening, str]) -> int:
    """How many more even rows the first reading gives, as far as both samples reach."""
    end = min(text.sample(sign)[-1].last_line for text, sign in (one, other))
    first, second = (sum(line <= end for line in text.table_lines(sign)) for text, sign in (one, other))
    return first - second


def _spaces_divide(opening: Opening, rival: str) -> bool:
    """Spaces also stand inside the cells of a single column, and after another separator."""
    full = [record.cells for record in opening.even_rows(" ")]
    if not any(is_value(cell) for cells in full[-20:] for cell in cells):
        return False
    if rival == "\t":
        tabbed = opening.even_rows("\t")
        if tabbed and not any(_pattern(tabbed[0])) and opening.rows("\t")[-len(tabbed) :] == tabbed:
            return False  # tabs divide the names and all below them, so spaces could only add a title
        return len(opening.rows(" ")[0].cells) > 1 or not any(map(is_value, full[0]))
    if rival == "," and _commas_are_decimal(opening.even_rows(" ")):
        return True
    # Names that only spaces divide, above numbers with decimal commas.
    return rival not in "".join(full[0]) and all(is_value(cell) and cell[-1] != rival for cell in full[-1])


def _commas_are_decimal(rows: list[Record]) -> bool:
    """In rows split at spaces. Those may also stand in a label, a date or a grouped number, as in 'shop 1,5'."""
    last = [row.cells for row in rows[-20:]]
    if not all(_is_comma_number(cell) for cells in last for cell in cells if "," in cell):
        return False
    has_names = not any("," in cell or is_value(cell) for cell in rows[0].cells)
    if has_names and rows[1:] and rows[1].line == rows[0].last_line + 1:
        return True
    return any(_is_two_numbers(part) for cells in last for part in " ".join(cells).split(","))


def _is_two_numbers(part: str) -> bool:
    words = part.split()
    return any(is_value(one) and is_value(other) for one, other in pairwise(words)) and not _is_one_value(part)


def respelled(opening: Opening, found: str) -> tuple[Opening, str, Respelling | None]:
    """The opening as one ASCII sign divides it, that sign, and any change that all the rows need for it."""
    text, is_uneven = opening.text, len(opening.even_rows(found)) < len(opening.rows(found))
    for wide, plain in _WIDE_SEPARATORS.items():
        if (is_uneven or found == " ") and wide in text:
            other = opening.changed(respelling := Respelling(wide, plain))
            if _wide_signs_divide(other, plain, opening, found):
                return other, plain, respelling
    top, second, *_ = (*text.split("\n", 2), "")
    for wide in _WIDE_SEPARATORS:
        names, cells = top.replace(wide, found).split(found), second.split(found)
        if wide in top and len(names) == len(cells) and any(map(is_value, cells)) and not any(map(is_value, names)):
            return Opening(found.join(names) + text[len(top) :], opening.first_line), found, None
    if is_uneven and "  " in text and "\t" not in text and '"' not in text:
        other = opening.changed(_LINED_UP)
        if _lead((other, " "), (opening, found)) > 0 and _are_lined_up(other.even_rows(" "), opening, found):
            return other, " ", _LINED_UP
    return opening, found, None


def _wide_signs_divide(changed: Opening, plain: str, opening: Opening, rival: str) -> bool:
    rows, even = changed.rows(plain), changed.even_rows(plain)
    # Below a single name they would be part of the cells.
    if not even or not (len(rows[0].cells) > 1 or any(_pattern(even[-1])) > any(_pattern(even[0]))):
        return False
    if rival == " ":
        return _lead((changed, plain), (opening, rival)) >= 0
    before, after = ({row.line for row in each} for each in (opening.even_rows(rival), even))
    if any(row.line in before and row.line not in after for row in rows):
        return False
    mended = {row.line for row in opening.rows(rival)} & (after - before)
    return len(mended) > 1 or max(mended, default=0) > min(opening.table_lines(rival), default=0)  # not just a title


def _are_lined_up(rows: list[Record], opening: Opening, rival: str) -> bool:
    """Blanks also stand in or round the cells of another separator, which then divides the header too."""
    if rival != " " and any(row.line < rows[0].line for row in opening.even_rows(rival)):
        return False
    return any(_pattern(rows[-1])) and not any(rival in cell[:1] + cell[-1:] for cell in rows[-1].cells)
