"""Numbers as people write them: grouped, signed in several ways, with a currency, a unit or a percentage."""

import re
from collections import Counter

import numpy as np
import polars as pl

from gradfit.maths.types import Array

GROUPED_BY_POINT = r"^\s*[+-]?[1-9][0-9]{0,2}\.[0-9]{3}\s*$"

_CURRENCY_NAME = (
    "USD|EUR|GBP|CNY|RMB|JPY|CHF|INR|CAD|AUD|NZD|SEK|NOK|DKK|PLN|CZK|HUF|RUB|BRL|MXN|ZAR|NGN|AED|KRW|SGD|HKD|TWD|THB|IDR"
    r"|MYR|VND|R[sp]\.?|kr\.?|zł|Kč|元|円|人民币"
)
_CURRENCY = rf"(?:[A-Z]{{0,3}}\p{{Sc}}|{_CURRENCY_NAME})"
_USUAL_CURRENCY = rf"(?:[$€£¥￥₹]|{_CURRENCY_NAME})"
_SAME_CURRENCY = dict.fromkeys(("￥", "元", "円", "人民币", "RMB", "CNY"), "¥") | {
    "US$": "$", "USD": "$", "EUR": "€", "GBP": "£", "Rs": "₹", "INR": "₹", "％": "%"
}  # fmt: skip
_is_multiple = re.compile(r"[kKMB]|[bm]n|(?i:thousand|[mb]illion).*|[百千万萬亿億].*").fullmatch
# Copied from a web page or a dialogue box, a cell may have these round it or inside it.
_INVISIBLE = dict.fromkeys("\u200b\u200e\u200f\u202a\u202c\u2060\ufeff", "")
# Not NFKC, which would make 102 of 10². The digits are full-width, Arabic, Persian and Devanagari.
LOOKALIKES = (
    dict(zip("．。٫，＋－％（）／：−–’\u00a0\u202f\u2009\u3000", "...,+-%()/:--'    ", strict=True))
    | {chr(ord(zero) + digit): str(digit) for zero in "０٠۰०" for digit in range(10)}
    | _INVISIBLE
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
        return np.where(has_unit, parse_dressed(text, decimal, unit), np.nan)
    values = parse_plain(text, decimal)
    if not (hard := values.is_null() & text.is_not_null()).any():
        return values.to_numpy()
    numbers = values.to_numpy(writable=True)
    numbers[hard.to_numpy()] = parse_dressed(_unpadded(text.filter(hard)), decimal, unit)
    return numbers


def parse_plain(text: pl.Series, decimal: str) -> pl.Series:
    """Null where a cell has more than a sign, digits, the decimal mark and an exponent."""
    text = _unpadded(text)
    values = (text.str.replace(",", ".", literal=True) if decimal == "comma" else text).cast(pl.Float64, strict=False)
    if decimal in ("comma", "whole") and "." in text.str.join("").item():
        return values.set(text.str.contains(".", literal=True).fill_null(False), None)
    return values


def _unpadded(text: pl.Series) -> pl.Series:
    return text.str.strip_chars() if (first := str(text.first(ignore_nulls=True))) != first.strip() else text


def are_percentages(text: pl.Series) -> Array:
    return text.str.contains("[%％]").fill_null(False).to_numpy()


def parse_dressed(text: pl.Series, decimal: str, unit: str) -> Array:
    """The same for cells that may have quotes, a currency, this unit, or a minus elsewhere than in front."""
    # Most cells are dressed as the first one is, and taking that off is ten times quicker than any pattern.
    usual = rf"[-+]?({_USUAL_CURRENCY} ?)?[-+0-9.,' ]*[0-9]( ?{re.escape(unit) or _USUAL_CURRENCY})?"
    if found := re.fullmatch(usual, str(text.first(ignore_nulls=True))):
        quick = text.str.strip_prefix(found[1]) if found[1] else text
        quick = quick.str.strip_suffix(found[2]) if found[2] else quick
    else:
        quick = text
    numbers = _parse_bare(quick, decimal)
    if (is_odd := np.isnan(numbers)).any():  # neither misplaced marks, nor dates and times, are worth the patterns
        is_bare = quick.filter(is_odd).str.contains(r"^[-+]?[0-9][0-9.,]*$|^[0-9]+[-/:][0-9]").fill_null(True)
        is_odd[is_odd.copy()] = ~is_bare.to_numpy()
    if is_odd.any():
        numbers = numbers.copy()
        numbers[is_odd] = _parse_bare(text.filter(is_odd).to_frame().select(_undress(unit)).to_series(), decimal)
    return numbers


def _undress(unit: str) -> pl.Expr:
    cell = pl.first().str.replace_many(LOOKALIKES).str.strip_chars()
    cell = cell.str.replace(r"^=?[\"']([^\"]*?)[\"']?$", "${1}")  # the ways to make a spreadsheet keep text
    return (
        (cell.str.replace(f"{unit_pattern(unit)}$", "") if unit else cell)
        .str.replace(r"([0-9.])[dD]([+-][0-9]+)$", "${1}e${2}")  # Fortran
        .str.replace(rf"^([-+(]?) ?{_CURRENCY}? *", "${1}")
        .str.replace(rf" *{_CURRENCY}([-)]?)$", "${1}")
        .str.replace(r"^\((.*)\)$|^(.*[0-9])-$", "-${1}${2}")
        .str.strip_chars()
    )


def _parse_bare(text: pl.Series, decimal: str) -> Array:
    whole, mark = _CONVENTIONS[decimal]
    digits = rf"(?:{whole})(?:{mark}[0-9]*)?|{mark}[0-9]+" if mark else whole
    is_number = pl.first().str.contains(rf"^[+-]?(?:{digits})(?:[eE][+-]?[0-9]+| ?%)?$|^[+-]?(?i:inf(?:inity)?)$")
    # An exponent makes 7% exactly the number that 0.07 is.
    signs = {" ": "", "'": "", "%": "e-2"} | ({".": "", ",": "."} if decimal == "comma" else {",": ""})
    number, all_text = pl.first(), text.str.join("").item()
    for sign in filter(all_text.__contains__, signs):
        number = number.str.replace_all(sign, signs[sign], literal=True)
    return text.to_frame().select(pl.when(is_number).then(number.cast(float, strict=False))).to_series().to_numpy()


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


def is_same_unit(one: str, other: str) -> bool:
    one, other = ("".join(_SAME_CURRENCY.get(unit, unit).split()) for unit in (one, other))
    return bool(pl.Series([other]).str.contains(f"^{unit_pattern(one)}$").item())


def may_begin_number(word: str) -> bool:
    return re.fullmatch(_CURRENCY_NAME, word) is not None


def signs_in(text: pl.Series) -> set[str]:
    """The currencies, and the sign of a percentage."""
    lines = text.str.join("\n").item().encode().translate(None, b"0123456789.,+-() ") + b"\n"
    first = lines[: lines.index(b"\n") + 1]
    dresses = set((first if lines == first * (len(lines) // len(first)) else lines).split(b"\n"))
    found = pl.Series([dress.decode() for dress in dresses]).str.extract(f"({_CURRENCY}|[%％])").drop_nulls()
    return {_SAME_CURRENCY.get(sign, sign) for sign in found}


def count_units(text: pl.Series, repeats: Array) -> Counter[str]:
    """The words that follow a number, as in '12.5 kg', for cells that occur so many times each."""
    dresses = pl.DataFrame({"dress": text.str.replace(r"[0-9][0-9.,]*", "1"), "repeats": repeats})
    units: Counter[str] = Counter()
    for dress, count in dresses.group_by("dress", maintain_order=True).sum().iter_rows():
        if found := _unit_after_number(dress):
            units[found[1]] += count
    return units
