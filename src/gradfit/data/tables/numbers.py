"""Numbers as people write them: grouped, signed in several ways, with a currency, a unit or a percentage."""

import re

import numpy as np
import polars as pl

from gradfit.maths.types import Array

GROUPED_BY_POINT = r"^\s*[+-]?[1-9][0-9]{0,2}\.[0-9]{3}\s*$"

_CURRENCY_NAME = (
    "USD|EUR|GBP|CNY|RMB|JPY|CHF|INR|CAD|AUD|NZD|SEK|NOK|DKK|PLN|CZK|HUF|RUB|BRL|MXN|ZAR|NGN|AED|KRW|SGD|HKD|TWD|THB|IDR"
    r"|MYR|VND|R[sp]\.?|kr\.?|zł|Kč|元|円|人民币"
)
_CURRENCY = rf"(?:[A-Z]{{0,3}}\p{{Sc}}|{_CURRENCY_NAME})"
_SAME_CURRENCY = dict.fromkeys(("￥", "元", "円", "人民币", "RMB"), "¥") | {"US$": "$", "Rs": "₹", "Rs.": "₹"}
_is_multiple = re.compile(r"[kKMB]|[bm]n|(?i:thousand|[mb]illion).*|[百千万萬亿億].*").fullmatch
# Copied from a web page or a dialogue box, a cell may have these round it or inside it.
INVISIBLE = dict.fromkeys("\u200b\u200e\u200f\u202a\u202c\u2060\ufeff", "")
# Not NFKC, which would make 102 of 10². The digits are full-width, Arabic, Persian and Devanagari.
_LOOKALIKES = (
    dict(zip("．。٫，＋－％（）−–’\u00a0\u202f\u2009\u3000", "...,+-%()--'    ", strict=True))
    | {chr(ord(zero) + digit): str(digit) for zero in "０٠۰०" for digit in range(10)}
    | INVISIBLE
)
_unit_after_number = re.compile(
    r"\s*[-+−]?(?:[A-Z]{0,3}[$€£¥￥₹] ?)?\d[\d.,' \u00a0\u202f]{0,30}?\s*"
    r"((?:/?[^\W\d]|[°℃℉㎡‰])(?:[^\s\d]|/10+(?=[^\W\d])| (?=[^\W\dA-Z])){0,14}[23]?)\s*"
).fullmatch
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
    if unit == "%":  # beside 5%, a bare 0.05 is the same share, but a bare 5 may have lost its sign
        shares = parse_numbers(text, decimal)
        return np.where(are_percentages(text) | (abs(shares) <= 1), shares, np.nan)
    if _is_multiple(unit):  # beside 5k, a bare 500 is on another scale
        has_unit = text.str.contains(unit_pattern(unit)).fill_null(False)
        return np.where(has_unit, _parse_dressed(text, decimal, unit), np.nan)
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


def are_percentages(text: pl.Series) -> Array:
    return text.str.contains("[%％]").fill_null(False).to_numpy()


def _parse_dressed(text: pl.Series, decimal: str, unit: str) -> Array:
    whole, mark = _CONVENTIONS[decimal]
    digits = rf"(?:{whole})(?:{mark}[0-9]*)?|{mark}[0-9]+" if mark else whole
    cell = pl.first().str.replace_many(_LOOKALIKES).str.strip_chars()
    bare = text.to_frame().select(
        cell.str.replace(r"^=?[\"']([^\"]*?)[\"']?$", "${1}")  # the ways to make a spreadsheet keep text
        .str.replace(f"{unit_pattern(unit)}$", "")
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


def unit_pattern(unit: str) -> str:
    """The unit, singular or plural, in any letter case but that which tells mW from MW and Mb from MB."""
    if len(unit) < 2:
        return "[kK]" if unit in ("k", "K") else pl.escape_regex(unit)
    stem = unit[:-1] if len(unit) > 2 and unit[-1] in "sS" else unit
    last = len(stem) - 1
    signs = (
        f"(?-i:{sign})" if len(stem) < 4 and (at, sign.lower()) in ((0, "m"), (last, "b")) else pl.escape_regex(sign)
        for at, sign in enumerate(stem)
    )
    return f"(?i:{''.join(signs)}s?)"


def may_begin_number(word: str) -> bool:
    return re.fullmatch(_CURRENCY_NAME, word) is not None


def currencies(text: pl.Series) -> list[str]:
    found = text.str.extract(f"({_CURRENCY})").drop_nulls().unique()
    return list({_SAME_CURRENCY.get(sign, sign.rstrip(".")) for sign in found})


def unit_of(cell: str) -> str:
    """The words that follow a number, as in '12.5 kg', or '' if the cell is not of that form."""
    found = _unit_after_number(cell)
    return found[1] if found else ""
