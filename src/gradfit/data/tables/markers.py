"""What counts as a missing cell."""

import math
from collections.abc import Sequence

from gradfit.data.tables.names import fold

_WORDS = ("na", "n/a", "n.a.", "<na>", "nan", "nat", "null", "\\n")
_SIGNS = ("", "?", "-", "--", "---", "–", "—", ".", "..", "...")
_SPREADSHEET_ERRORS = ("#n/a", "#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!")
_USUAL = frozenset((*_WORDS, *_SIGNS, *_SPREADSHEET_ERRORS))


class Markers:
    """The usual markers, or the user's own. Letter case and spaces do not matter; empty is always missing."""

    def __init__(self, given: Sequence[str] | None) -> None:
        self.words = _USUAL if given is None else frozenset(("", *map(fold, given)))
        # Among categories, these are as likely to be an answer as the lack of one.
        self.among_numbers = self.words | {"none", "/", ":", "——", "缺失"} if given is None else self.words
        self.are_given = given is not None  # none of the usual ones ends in a digit
        self.numbers: list[float] = []
        self.figures: list[str] = []  # such as $0, which a rule would read
        for marker in given or ():
            try:
                if not math.isnan(number := float(marker)):
                    self.numbers.append(number)
            except ValueError:
                if any(map(str.isdigit, marker)):
                    self.figures.append(marker.strip().lower())

    def hides_word(self, cell: str) -> bool:
        return fold(cell) in self.words

    def hides_number(self, cell: str) -> bool:
        return (self.are_given or not cell[-1:].isdecimal()) and fold(cell) in self.among_numbers
