"""Numbers as people write them: grouped, signed in several ways, with a currency, a unit or a percentage."""

import re

import numpy as np
import polars as pl

from gradfit.maths.types import Array

GROUPED_BY_POINT = r"^\s*[+-]?[1-9][0-9]{0,2}\.[0-9]{3}\s*$"

_BEFORE_SIGN = "US|HK|NZ|[ACRS]"
_CURRENCY_NAME = r"USD|EUR|GBP|CNY|RMB|JPY|CHF|INR|CAD|AUD|Rs\.?|kr\.?|zł|Kč|元|円"
_CURRENCY = rf"(?:(?:{_BEFORE_SIGN})?\p{{Sc}}|{_CURRENCY_NAME})"
_MULTIPLES = frozenset(("k", "K", "M", "B", "bn", "mn", "million", "billion", "千", "万", "萬", "亿", "億"))
# Not NFKC, which would make 102 of 10².
_LOOKALIKES = dict(
    zip(
        "０１２３４５６７８９．，＋－％（）−–’\u00a0\u202f\u2009\u3000",
        "0123456789.,+-%()--'    ",
        strict=True,
    )
)
_WHOLE = r"[0-9]+|[1-9][0-9]{0,2}(?: [0-9]{3})+|[1-9][0-9]{0,2}(?:'[0-9]{3})+"
# For each convention: what may stand before the decimal mark, and the mark. Under "plain" and "whole"
# nothing has yet shown what a comma, or any mark, would mean.
_CONVENTIONS = {
    "point": (_WHOLE + r"|[1-9][0-9]{0,2}(?:,[0-9]{3})+|[1-9][0-9]?(?:,[0-9]{2})+,[0-9]{3}", r"\."),
    "comma": (_WHOLE + r"|[1-9][0-9]{0,2}(?:\.[0-9]{3})+", ","),
    "plain": (_WHOLE, r"\."),
    "whole": (_WHOLE, None),
}


def parse_numbers(text: pl.Series, decimal: str, unit: str = "") -> Array:
    """The value of each cell, or NaN where it is not a number."""
    if unit in _MULTIPLES:  # beside 5k, a bare 500 is on another scale
        return np.where(text.str.contains(unit).fill_null(False), _parse_dressed(text, decimal, unit), np.nan)
    bare = text.str.replace(",", ".", literal=True) if decimal == "comma" else text
    values = bare.cast(pl.Float64, strict=False)
    hard = values.is_null() & text.is_not_null()
    if decimal in ("comma", "whole"):
        hard |= text.str.contains(".", literal=True).fill_null(False)
    if not hard.any():
        return values.to_numpy()
    numbers = values.to_numpy(writable=True)
    numbers[hard.to_numpy()] = _parse_dressed(text.filter(hard), decimal, unit)
    return numbers


def _parse_dressed(text: pl.Series, decimal: str, unit: str) -> Array:
    whole, mark = _CONVENTIONS[decimal]
    digits = rf"(?:{whole})(?:{mark}[0-9]*)?|{mark}[0-9]+" if mark else whole
    cell = pl.first().str.replace_many(list(_LOOKALIKES), list(_LOOKALIKES.values())).str.strip_chars()
    bare = text.to_frame().select(
        cell.str.replace(r"^=?[\"']([^\"]*?)[\"']?$", "${1}")  # the ways to make a spreadsheet keep text
        .str.strip_suffix(unit)
        .str.replace(r"([0-9.])[dD]([+-][0-9]+)$", "${1}e${2}")  # Fortran
        .str.replace(rf"^([-+(]?) ?{_CURRENCY}? *", "${1}")
        .str.replace(rf" *{_CURRENCY}([-)]?)$", "${1}")
        .str.replace(r"^\((.*)\)$|^(.*[0-9])-$", "-${1}${2}")
        .str.strip_chars()
    )
    number = pl.first().str.replace_all("[ '.]" if decimal == "comma" else "[ ',]", "")
    # An exponent makes 7% exactly the number that 0.07 is.
    number = number.str.replace(",", ".", literal=True).str.replace("%", "e-2", literal=True)
    is_number = pl.first().str.contains(rf"^[+-]?(?:{digits})(?:[eE][+-]?[0-9]+| ?%)?$|^[+-]?(?i:inf(?:inity)?)$")
    return bare.select(pl.when(is_number).then(number.cast(pl.Float64, strict=False))).to_series().to_numpy()


def may_begin_number(word: str) -> bool:
    return re.fullmatch(f"{_BEFORE_SIGN}|{_CURRENCY_NAME}", word) is not None


def currencies(text: pl.Series) -> list[str]:
    return text.str.extract(r"(\p{Sc}|[A-Z]{3})").drop_nulls().unique().to_list()


def unit_of(cell: str) -> str:
    """The word that follows a number, as in '12.5 kg', or '' if the cell is not of that form."""
    found = re.fullmatch(r"\s*[-+−]?\d[\d.,' \u00a0\u202f]{0,30}?\s*((?:[^\W\d]|[°℃㎡])[^\s\d]{0,11}[23]?)\s*", cell)
    return found[1] if found else ""
