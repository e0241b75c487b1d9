"""The options that say how a table is read. Most of them settle a doubt that a message has raised."""

import codecs
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields
from numbers import Integral
from typing import Any

from gradfit.data.option import option
from gradfit.errors import OptionError, suggestion

SEPARATORS = {"tab": "\t", "semicolon": ";", "pipe": "|", "comma": ",", "space": " "}


@dataclass(kw_only=True)
class ReadOptions:
    sheet: str | int | None = option(None, "The sheet of a workbook: its name, or its number from 1.")
    encoding: str | None = option(None, "The encoding of a text file, such as utf-8 or gb18030.")
    separator: str | None = option(None, "What divides the fields: one character, 'tab' or 'space'.")
    skip: int | None = option(None, "The number of lines above the table.")
    header: bool | None = option(None, "Whether the table's first row holds the names of the columns.")
    row_names: bool = option(False, "Each row starts with a field that the header does not name, as R writes.")
    decimal: str | None = option(None, "The decimal mark.", choices=("point", "comma"))
    date_order: str | None = option(
        None, "The order of day, month and year in a date like 01/02/03.", choices=("dmy", "mdy", "ymd")
    )
    missing: Sequence[str] | None = option(None, "What marks a missing cell, in place of NA, ?, - and so on.")
    categories: Sequence[str] | None = option(None, "Columns to read as categories, whatever they hold.")
    letter_case: str | None = option(
        None,
        "Whether categories that differ only in case are merged or kept apart.",
        choices=("merge", "keep"),
    )
    totals: str | None = option(None, "What to do with rows that look like totals.", choices=("drop", "keep"))

    def __post_init__(self) -> None:
        self.decimal = {".": "point", ",": "comma"}.get(str(self.decimal), self.decimal)
        for name, choices in _CHOICES.items():
            if (value := getattr(self, name)) is not None and value not in choices:
                raise OptionError(f"{name} cannot be {value!r}. {suggestion(value, choices)}")
        for name in ("header", "row_names"):
            if getattr(self, name) not in (None, True, False):
                raise OptionError(f"{name} must be True or False, not {getattr(self, name)!r}.")
        if self.skip is not None and not (_is_whole(self.skip) and self.skip >= 0):
            raise OptionError(f"skip must be a whole number of at least 0, not {self.skip!r}.")
        if not (isinstance(self.sheet, str | None) or _is_whole(self.sheet)):
            raise OptionError(f"sheet must be a name, or a number from 1, not {self.sheet!r}.")
        if self.row_names and self.header is False:
            raise OptionError("row_names describes a header, so it cannot go with header=False. Drop one.")
        if self.encoding is not None:
            self.encoding = _checked_encoding(self.encoding)
        if self.separator is not None:
            self.separator = _checked_separator(self.separator)
        if self.missing is not None:
            self.missing = tuple(part for entry in _texts(self.missing) for part in entry.split(","))
        if self.categories is not None:
            self.categories = _texts(self.categories)


_CHOICES = {f.name: f.metadata["choices"] for f in fields(ReadOptions) if f.metadata["choices"]}


def _is_whole(value: object) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool)


def _texts(given: object) -> tuple[str, ...]:
    several = isinstance(given, Iterable) and not isinstance(given, str)
    return tuple(map(str, given)) if several else (str(given),)  # type: ignore[call-overload]


def _checked_encoding(name: Any) -> str:
    try:
        "a".encode(name)  # unlike a look-up, this refuses codecs such as base64
    except LookupError, TypeError, ValueError:
        raise OptionError(f"There is no encoding {name!r}. Try utf-8, utf-16, gb18030 or cp1252.") from None
    return codecs.lookup(name).name


def _checked_separator(given: object) -> str:
    separator = {**SEPARATORS, "\\t": "\t", "whitespace": " "}.get(str(given), str(given))
    if len(separator) != 1 or not separator.isascii() or separator.isalnum() or separator in '"\r\n\0':
        raise OptionError(f"separator must be one ASCII sign, 'tab' or 'space', not {given!r}.")
    return separator
