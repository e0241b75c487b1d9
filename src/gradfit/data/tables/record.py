"""A row of text cells, and what it looks like before any rule reads it."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

SAMPLE_RECORDS = 1000
COMMENT = r"#[\s#]|#$|//(\s|$)|```|~~~|\+-[-+]+\s*$"
_COMMENT_STARTS = "#/`~+"
# Alone in a row, as under a published table or a database's answer.
_NOTE = (
    r"(data )?sources?|notes?|quelle|(prepared|compiled|checked|approved|generated|exported|printed)( by| on| at)?"
    r"|(last )?updated|[备附]?注|说明|(数据|资料)?来源|(制表|填表|填报|审核|导出|打印)(人|日期|时间)?"
)
FOOTNOTE = rf"(?i)^\s*(({_NOTE})\s*[:：]|\(?[0-9]+ rows?(\)| in set| affected))"

_opens_comment, _opens_footnote = re.compile(COMMENT).match, re.compile(FOOTNOTE).match
_is_dashes = re.compile(r"(:?[-=]{2,}[-=+:]*|:-:?|-:)?").fullmatch
# Loose on purpose: it tells data from names, and reads nothing.
_VALUE = re.compile(r"\W*\d[\d\W年月日]*((e|t)[\d\W]*\dz?|[ap]m)?|true|false|[+-]?inf(inity)?", re.IGNORECASE)
_is_bare = re.compile(r"[-+0-9.,eE]*").fullmatch
_fraction = re.compile(r"[+-]?(?![1-9][0-9]{0,2}[.,][0-9]{3}(?![0-9]))[0-9]*([.,])0*[1-9]").match
_MEASURE = (
    r"(?:[kcmµμndMG]?(?:m|g|l|L|s|W|Wh|V|A|N|Pa|J|Hz|mol)[23²³]?|h|hrs?|min|sec|t|K"
    r"|in|(?:sq\.? ?)?ft|yds?|mi|lbs?|oz|mph|rpm|ppm|bar|psi|pcs|pct|deg|USD|EUR|GBP|CNY|JPY|yrs?|years?|days?|hours"
    r"|yards|percent|units?|count|万?元|米|[年天个岁吨])(?:/\w+)?"
)
UNIT = re.compile(rf"[(\[（].*[)\]）]|\W+|°\w|{_MEASURE}")
# In a title, where a unit may also be a department, in either language.
_STATED = rf"(?:[百千万亿]*(?:{_MEASURE}|美元|人)|[百千万亿]+|(?:thousand|[mb]illion)s?)"
states_unit = re.compile(rf"(?:(?i:\bunits?)|[单單]位)\s*[:：]\s*({_STATED}(?: {_STATED})?)(?!\w)").search


class Record(NamedTuple):
    line: int  # its first line, counted from 1
    last_line: int
    cells: list[str]  # stripped

    @property
    def extent(self) -> int:
        """The number of fields up to the last that holds something."""
        cells = self.cells
        return len(cells) if cells and cells[-1] else next((i for i in range(len(cells), 0, -1) if cells[i - 1]), 0)

    @property
    def is_rule(self) -> bool:
        """A line drawn under the header, as in Markdown or by a database."""
        return self.cells[0][:1] in ":-=" and all(map(_is_dashes, self.cells)) and self.extent > 0

    @property
    def is_comment(self) -> bool:
        first = self.cells[0]
        if first[:1] not in _COMMENT_STARTS and len(self.cells) > 1 and self.cells[-1]:  # the usual row
            return False
        if first == "#" or _opens_footnote(first):  # a column of row numbers is often called #
            return self.extent == 1
        return bool(_opens_comment(first)) or (len(self.cells) == 1 and first.startswith("#"))


def is_value(cell: str) -> bool:
    return len(cell) < 100 and _VALUE.fullmatch(cell) is not None


def decimal_mark(cells: Sequence[str]) -> Literal["point", "comma"] | None:
    """The mark of bare numbers, if most have a fraction that could not be a group of thousands."""
    marks = [found[1] for cell in cells if (found := _fraction(cell))]
    if 2 * len(marks) <= len(cells) or len(set(marks)) > 1 or not all(map(_is_bare, cells)):
        return None
    return "point" if marks[0] == "." else "comma"


def commonest(numbers: Iterable[int]) -> int:
    counts = Counter(numbers)
    return max(counts, key=lambda number: (counts[number], number))
