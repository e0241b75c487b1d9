"""Dates as people write them, read as days from 1970-01-01."""

import numpy as np
import polars as pl

from gradfit.maths.types import Array

ORDERS = ("dmy", "mdy", "ymd")

_MONTHS = "january february march april may june july august september october november december"
_MONTH_NUMBERS = {name[:length]: number for number, name in enumerate(_MONTHS.split(), 1) for length in (3, 4, 9)}
_WEEKDAYS = ("mon", "tue", "wed", "thu", "fri", "sat", "sun")
_PART = r"[0-9]{1,4}|[a-z]{3,9}"
_DATE = (
    rf"^(?:(?:{'|'.join(_WEEKDAYS)})[a-z]*,? )?(?<a>{_PART})(?:st|nd|rd|th)?(?:[-/年]|\.? |\.)"
    rf"(?<b>{_PART})(?:st|nd|rd|th|月)?(?:(?:[-/月]|[.,]? |\.)(?<c>[0-9]{{1,4}})日?)?"
    r"(?:(?:t|,? )(?<hour>[0-9]{1,2}):(?<minute>[0-5][0-9])(?::(?<second>[0-6][0-9](?:\.[0-9]+)?))?"
    r" ?(?<half>[ap]m)? ?(?:z|utc|gmt|(?<sign>[+-])(?<zone>[0-9]{2}):?(?<zone_minute>[0-9]{2})?)?)?$"
)


def parse_dates(text: pl.Series, order: str) -> Array:
    """The day of each cell, or NaN where it is not a date.

    The order settles only what a cell leaves open: a month's name or a leading year of four digits does not
    need it. Without an order, such open cells are not dates.
    """
    parts = text.str.strip_chars().str.to_lowercase().str.extract_groups(_DATE).struct.unnest()
    if not parts["a"].count():  # nothing to work out; and on empty arrays np.select can crash the interpreter
        return np.full(len(text), np.nan)

    def number(name: str) -> Array:
        return parts[name].cast(pl.Float64, strict=False).to_numpy()

    def month_named(name: str) -> Array:
        return parts[name].replace_strict(_MONTH_NUMBERS, default=None, return_dtype=pl.Float64).to_numpy()

    a, b, c, named_a, named_b = number("a"), number("b"), number("c"), month_named("a"), month_named("b")
    a_digits, b_digits, c_digits = (parts[name].str.len_bytes().fill_null(0).to_numpy() for name in "abc")
    b = np.where(named_b > 0, named_b, b)
    # 2024.01 is a number, and 2024 12 could be anything.
    month_only = (c_digits == 0) & ~text.str.contains(r"^\s*[0-9]+[. ][0-9]").fill_null(True).to_numpy()
    one = np.ones(len(text))
    ymd, dmy, mdy = (a, b, c, a_digits), (c, b, a, c_digits), (c, a, b, c_digits)
    readings = [
        ((named_a > 0) & month_only & (b_digits == 4), (b, named_a, one, b_digits)),
        (named_a > 0, (c, named_a, b, c_digits)),
        ((a_digits == 4) & month_only, (a, b, one, a_digits)),
        (a_digits == 4, ymd),
        (named_b > 0, ymd if order == "ymd" else dmy),
        (one * bool(order) > 0, {"ymd": ymd, "mdy": mdy}.get(order, dmy)),
    ]
    cases = [case for case, _ in readings]
    year, month, day, digits = (np.select(cases, [found[i] for _, found in readings], np.nan) for i in range(4))
    year = np.where(digits == 2, year + np.where(year < 69, 2000, 1900), np.where(digits == 4, year, np.nan))
    return _days(year, month, day) + _time_of_day(parts)


def may_begin_date(word: str) -> bool:
    return word.lower() in _MONTH_NUMBERS or word.lower().startswith(_WEEKDAYS)


def _days(year: Array, month: Array, day: Array) -> Array:
    valid = (year >= 1000) & (month >= 1) & (month <= 12) & (day >= 1)
    months = np.where(valid, (year - 1970) * 12 + month - 1, 0).astype(np.int64)
    first, following = ((months + n).astype("datetime64[M]").astype("datetime64[D]").astype(float) for n in (0, 1))
    return np.where(valid & (day <= following - first), first + day - 1, np.nan)


def _time_of_day(parts: pl.DataFrame) -> Array:
    """The share of a day, moved to UTC if the cell names its offset."""
    hour, minute, second, zone, zone_minute = (
        pl.col(name).cast(pl.Float64).fill_null(0) for name in ("hour", "minute", "second", "zone", "zone_minute")
    )
    hours = pl.when(pl.col("half").is_null()).then(hour).otherwise(hour % 12 + 12 * (pl.col("half") == "pm"))
    offset = (zone * 60 + zone_minute) * pl.when(pl.col("sign") == "-").then(-1).otherwise(1)
    seconds = pl.when(hour <= 24).then((hours * 60 + minute - offset) * 60 + second)
    return parts.select(seconds / 86_400).to_series().to_numpy()
