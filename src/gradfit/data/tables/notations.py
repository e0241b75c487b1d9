"""Dates, amounts and ditto marks that no rule reads, which must not pass for free text or for categories."""

import re
from collections import Counter
from collections.abc import Callable, Collection

from gradfit.data.tables.record import UNIT
from gradfit.data.tables.rules import form_of, is_free_text
from gradfit.data.tables.survey import Evidence
from gradfit.errors import DataError

# All these patterns see folded cells.
_WORD, _GAP = r"[^\W\d_]{1,12}", r"([ ./_-]| de |[.,] )"
_YEAR, _MONTH, _DAY = r"(19|20)\d\d", r"[01]?\d", r"[0-3]?\d"
_is_day = re.compile(
    rf"({_WORD}\.?,? )?(({_DAY}(er|o)?{_GAP}({_MONTH}|{_WORD})|{_WORD}\.? {_DAY}(,| [\d:]+ \w+)){_GAP}{_YEAR}"
    rf"|{_YEAR}{_GAP}{_MONTH}{_GAP}{_DAY}|{_YEAR} ?年 ?{_MONTH} ?月 ?{_DAY})([^\d_-].{{0,40}})?"
).fullmatch
# Jan-24 could be a month or a day, and 3月5日 has no year.
_MONTH_NAME = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}\.?"
_is_part_of_date = re.compile(
    rf"{_MONTH_NAME}[ /'-]*\d\d?|\d\d?[ /-]{_MONTH_NAME}|{_MONTH}月{_DAY}[日号]?|{_YEAR}-?w\d\d?"
).fullmatch
_is_clock = re.compile(r"(\d+ days?,? )?\d+(:\d\d){1,2}([.,]\d+)? ?([ap]m)?").fullmatch

_NUMBER = r"\d+(?:[.,_]\d+)*"
_is_figures = re.compile(rf"[^\w#]{{0,3}}{_NUMBER}(?:[^\d@]{{1,8}}{_NUMBER}){{0,2}}[^\d@]{{0,8}}").fullmatch
# Codes and telephone numbers have none of these. Latin-1's signs are also what a wrong encoding makes of ℃ or ￥.
_has_sign_of_amount = re.compile(r"[$€~<>^*'\"′≈≤≥⁄¡-¿×]|\.\d+ ?\(|\d\[|^(\d+ )?\d{1,3}/\d{1,3}$").search
_between_numbers = re.compile(r"[^\d\s.,+-]+").findall
_is_unit = re.compile(rf"(?=\w)(?:{UNIT.pattern}|小时|分钟?|秒|[千万亿])", re.IGNORECASE).fullmatch
_wrapped = re.compile(
    r"((?:\D|(?:float|int)\d+){0,16}?)[-+]?(\d+(?:[.,]\d+)?(?:[,_]\d{3})*(?:\.\d+)?)(\D{0,16})"
).fullmatch
_opens_amount = re.compile(r"[^\w#]*|(rm|php|try|约|大约|ca\.?|approx\.?|about) ?|\S*[(']").fullmatch
_ENOUGH_WORDS = 100
_DITTOS = frozenset(("ditto", "〃", "同上"))


def check_notation(name: str, evidence: Evidence, is_named: bool) -> None:
    """`is_named` says that the user asked for this column."""
    words, is_free = evidence.words, is_free_text(evidence)
    if form_of(evidence) != "text" and (is_named or not is_free):  # it is then read, and any such cell is named
        return
    if len(words) > 1 and (dittos := words & _DITTOS):
        raise DataError(
            f"Column {name!r} has {min(dittos)!r}, which stands for the cell above. Write that value there."
        )
    some = sorted(words)[:: len(words) // _ENOUGH_WORDS + 1]
    if cell := _usual(some, _is_day):
        raise _unread(name, cell, "a date", "2024-03-05")
    if not is_free:  # a few values, such as 1/2 and 3/4, serve well as categories
        return
    if cell := _usual(some, _is_part_of_date):
        raise _unread(name, cell, "a date", "2024-03-05")
    if is_named and (cell := _usual(some, _is_clock)):
        raise _unread(name, cell, "a time", "0:45:30, with hours, minutes and seconds")
    if cell := _usual(some, _is_compound) or _usual_wrapped(some):
        raise _unread(name, cell, "an amount", "12.5, in one unit")


def check_not_months(name: str, evidence: Evidence) -> None:
    """As numbers, 2024.12 and 2025.01 would lie 89 months apart; and 2024.1 may be January or October."""
    if not evidence.is_text or not all(1800 < number < 2100 for number in evidence.numbers):
        return
    cells = {round(float(number), 6) for number in evidence.numbers}
    fractions = {f"{cell:.6f}".partition(".")[2].rstrip("0") for cell in cells}
    is_months = all(part and len(part) < 3 and int(part) <= 12 for part in fractions)
    if is_months and len(cells) > 5 and len(set(map(int, cells))) > 1 and max(map(len, fractions)) == 2:
        raise DataError(
            f"Column {name!r} has cells like {min(cells)}, which could be months or numbers. Write months like "
            "2024-03, or pass --decimal point if these are numbers."
        )


def _usual(words: Collection[str], matches: Callable[[str], object]) -> str:
    """One of the words that match, if most do."""
    found = list(filter(matches, words))
    return min(found) if 2 * len(found) > len(words) else ""


def _is_compound(cell: str) -> bool:
    """As are 12.5 ± 0.3, 5'11 and 1h 30min."""
    if len(cell) > 40 or not _is_figures(cell):
        return False
    return bool(_has_sign_of_amount(cell) or ((units := _between_numbers(cell)) and all(map(_is_unit, units))))


def _usual_wrapped(words: Collection[str]) -> str:
    """One number in the same text throughout is an amount, unless that text could be a label's, as in 'shop 12'."""
    found = [match for word in words if (match := _wrapped(word))]
    for (before, after), count in Counter(match.group(1, 3) for match in found).most_common(1):
        is_code = before[-1:].isalpha() and before.isascii()
        is_measured = 2 * sum(not match[2].isdecimal() for match in found) > count or _is_unit(after.strip())
        is_amount = (is_measured and not is_code) or (_opens_amount(before) and "@" not in after)
        if 3 * count > len(words) and 2 * len(found) > len(words) and is_amount:
            return min(match[0] for match in found)
    return ""


def _unread(name: str, cell: str, what: str, example: str) -> DataError:
    garbled = "" if cell.isascii() else " If its signs are garbled, pass --encoding."
    return DataError(
        f"Column {name!r} has {cell!r}, which looks like {what}, but not in a form that can be read. Write its "
        f"cells like {example}; name the --features without it; or name it in --categories.{garbled}"
    )
