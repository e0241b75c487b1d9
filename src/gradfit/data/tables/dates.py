"""Dates as people write them, read as days from 1970-01-01."""

import re

import numpy as np
import polars as pl

from gradfit.data.schema import PACKED_DATES
from gradfit.data.tables.clocks import hours_of_day
from gradfit.data.tables.numbers import LOOKALIKES
from gradfit.maths.types import Array

ORDERS = ("dmy", "mdy", "ymd")
_YEAR_1000 = -354_285

_MONTHS = "january february march april may june july august september october november december"
_MONTH_NUMBERS = {name[:length]: number for number, name in enumerate(_MONTHS.split(), 1) for length in (3, 4, 9)}
_WEEKDAYS = ("mon", "tue", "wed", "thu", "fri", "sat", "sun")
_PART = r"[0-9]{1,4}|[a-z]{3,9}"
_DATE = (
    rf"^(?:(?:{'|'.join(_WEEKDAYS)})[a-z]*,? )?(?<a>{_PART})(?:st|nd|rd|th)?(?:[-/年]|\.? |\.)"
    rf"(?<b>{_PART})(?:st|nd|rd|th|月)?(?:(?:[-/月]|[.,]? |\.)(?<c>[0-9]{{1,4}})日?)?"
    r"(?:(?:t|,? )(?<hour>[0-9]{1,2}):(?<minute>[0-5]?[0-9])(?::(?<second>[0-6]?[0-9](?:\.[0-9]+)?))?"
    r" ?(?:(?<half>[ap])m)? ?(?:z|utc|gmt|(?<sign>[+-])(?<zone>[0-9]{2}):?(?<zone_minute>[0-9]{2})?)?)?$"
)
_MAY_BE_RESPELLED = (
    rf"^[=\"']*(?:(?:[0-9q]|{'|'.join((*_WEEKDAYS, *_MONTH_NUMBERS))}).{{0,25}})?(?:19|20)[0-9]{{2}}.{{0,55}}$"
    r"|^[0-9]{1,2}[a-z]{3}[0-9]{2}(?:$|:)"
)
# Other spellings, each brought to one that the pattern above reads. In order, since one may lead to the next.
_RESPELLINGS = (
    (r"^=?[\"']|[\"'.]$| uhr$", ""),
    (rf"\(?(星期|周|週)[一二三四五六日天]\)?|\([月火水木金土日]\)| \(?({'|'.join(_WEEKDAYS)})[a-z]*\)?", " "),
    (r"([0-9])\s*[年년]\s*([0-9]+)\s*[月월]", "${1}年${2}月"),
    (r"月\s*([0-9]+)\s*[日号號일]", "月${1}日 "),
    (r"([0-9]+)[时時点]([0-9]+)分([0-9]+)秒?", "${1}:${2}:${3}"),
    (r"([0-9]+)[时時点]([0-9]+)分?", "${1}:${2}"),
    (r"([0-9]+)[时時点]", "${1}:00"),
    (r"(?:上午|午前|오전) ?([0-9:]+)", " ${1}am"),
    (r"(?:下午|午後|오후) ?([0-9:]+)", " ${1}pm"),
    (r"([ap])\. ?m\.?", "${1}m"),
    (r"\s+(?:(?:of|at) )?", " "),
    (r"^([0-9]+)_([0-9]+)_", "${1}-${2}-"),
    (r"(:[0-9]{2}),([0-9])", "${1}.${2}"),
    (r"^([0-9]{6,14})\.0$", "${1}"),  # as pandas writes whole numbers beside a gap
    (r"^((?:19|20)[0-9]{2})([0-9]{2})$", "${1}-${2}"),
    (r"^((?:19|20)[0-9]{8})$", "${1}00"),
    (r"^((?:19|20)[0-9]{10})$", "${1}00"),
    (r"^((?:19|20)[0-9]{6})([0-9]{6})$", "${1}t${2}"),
    (r"^((?:19|20)[0-9]{2})([0-9]{2})([0-9]{2})($|[t ])", "${1}-${2}-${3}${4}"),
    (r"(-[0-9]{2}[t ])([0-9]{2})([0-9]{2})([0-9]{2})", "${1}${2}:${3}:${4}"),
    (r"^([0-9]{1,2})/?([a-z]{3})/?([0-9]+):?", "${1} ${2} ${3} "),  # SAS, Stata and web servers
    (r"^([a-z]+ [a-z]+ [0-9]+) ([0-9:]+)(?: utc| gmt)? ([0-9]{4})$", "${1} ${3} ${2}"),  # C and Unix
    (r" (?:gmt|utc)?([+-][0-9:]+)(?: [a-z]+| \(.*\))?$", " ${1}"),  # JavaScript and Go
    (r" ([+-])([0-9])($|:)", " ${1}0${2}${3}"),
    (r"^((?:19|20)[0-9]{2})m([0-9]{1,2})$", "${1}-${2}"),
    (r"^(q[1-4])[ /-]?([0-9]{4})$", "${2}${1}"),
    *(
        (rf"^((?:19|20)[0-9]{{2}})(?:[ /-]?q{quarter}|年第?[{quarter}{sign}]季度?)$", f"${{1}}-{3 * quarter - 2}")
        for quarter, sign in enumerate("一二三四", 1)
    ),
    (r" +($| )", "${1}"),
)


_usual_layout = re.compile(
    r"(?:(?P<year>[0-9]{4})|[0-9]{1,2})(?P<mark>[-/.])[0-9]{1,2}(?P=mark)(?(year)[0-9]{1,2}|[0-9]{4})"
    r"(?:(?P<gap>[T ])[0-9]{1,2}:[0-9]{2}(?P<second>:[0-9]{2})?(?P<fraction>\.[0-9]+)?(?P<zone>Z|[+-][0-9:]{4,5})?)?"
).fullmatch


def parse_dates(text: pl.Series, order: str) -> Array:
    """As `days_of`, but far quicker."""
    days = usual_dates(text, order)
    if (unread := np.isnan(days) & text.is_not_null().to_numpy()).any():
        rest = text.filter(unread)
        distinct = rest.unique()
        days[unread] = days_of(date_parts(distinct), order)[rest.cast(pl.Enum(distinct)).to_physical().to_numpy()]
    return days


def usual_dates(text: pl.Series, order: str) -> Array:
    """Of the cells that are laid out like the first, if Polars can read that; NaN for the others."""
    found = _usual_layout(str(text.first(ignore_nulls=True)))
    fields = found and ("Ymd" if found["year"] else {"dmy": "dmY", "mdy": "mdY"}.get(order))
    if not found or not fields:
        return np.full(len(text), np.nan)
    layout = found["mark"].join(f"%{field}" for field in fields)
    if found["gap"]:
        zone = {None: "", "Z": "Z"}.get(found["zone"], "%z")
        layout += f"{found['gap']}%H:%M{':%S' * bool(found['second'])}{'%.f' * bool(found['fraction'])}{zone}"
    moments = text.str.to_datetime(layout, time_unit="us", strict=False, cache=not found["gap"]).to_physical()
    days = moments.to_numpy() / 86_400e6
    return np.where(days > _YEAR_1000, days, np.nan)  # Polars takes a year of two digits as it stands


def date_parts(text: pl.Series) -> pl.DataFrame:
    text = _respelled(text.str.replace_many(LOOKALIKES).str.strip_chars().str.to_lowercase())
    # 2024.01 is a number, and 2024 12 could be anything.
    may_be_month = ~text.str.contains(r"^[0-9]+[. ][0-9]").fill_null(True)
    names_year = text.str.contains("年", literal=True).fill_null(False)
    dates = text.set(~text.str.contains(_DATE), None)  # to find that there are no groups takes far longer
    return (
        dates.str.extract_groups(_DATE).struct.unnest().with_columns(may_be_month=may_be_month, names_year=names_year)
    )


def days_of(parts: pl.DataFrame, order: str) -> Array:
    """The day of each cell, or NaN where it is not a date.

    The order settles only what a cell leaves open: a month's name or a leading year of four digits does not
    need it. Without an order, such open cells are not dates.
    """
    if not parts["a"].count():  # nothing to work out; and on empty arrays np.select can crash the interpreter
        return np.full(len(parts), np.nan)

    def number(name: str) -> Array:
        return parts[name].cast(pl.Float64, strict=False).to_numpy()

    def month_named(name: str) -> Array:
        return parts[name].replace_strict(_MONTH_NUMBERS, default=None, return_dtype=pl.Float64).to_numpy()

    a, b, c, named_a, named_b = number("a"), number("b"), number("c"), month_named("a"), month_named("b")
    a_digits, b_digits, c_digits = (parts[name].str.len_bytes().fill_null(0).to_numpy() for name in "abc")
    b = np.where(named_b > 0, named_b, b)
    month_only = (c_digits == 0) & parts["may_be_month"].to_numpy()
    one = np.ones(len(parts))
    ymd, dmy, mdy = (a, b, c, a_digits), (c, b, a, c_digits), (c, a, b, c_digits)
    readings = [
        (
            month_only & np.where(named_a > 0, b_digits == 4, abs(b - 2000) < 100),
            (b, np.fmax(a, named_a), one, b_digits),
        ),
        (named_a > 0, (c, named_a, b, c_digits)),
        ((a_digits == 4) & month_only, (a, b, one, a_digits)),
        ((a_digits == 4) | parts["names_year"].to_numpy(), ymd),
        (named_b > 0, ymd if order == "ymd" else dmy),
        (one * bool(order) > 0, {"ymd": ymd, "mdy": mdy}.get(order, dmy)),
    ]
    cases = [case for case, _ in readings]
    year, month, day, digits = (np.select(cases, [found[i] for _, found in readings], np.nan) for i in range(4))
    year = np.where(digits == 2, year + np.where(year < 69, 2000, 1900), np.where(digits == 4, year, np.nan))
    return _days(year, month, day) + _time_of_day(parts)


def _respelled(text: pl.Series) -> pl.Series:
    is_other = text.str.contains(_MAY_BE_RESPELLED) & ~text.str.contains(_DATE)
    if not is_other.any():
        return text
    cell = pl.first()
    for pattern, replacement in _RESPELLINGS:
        cell = cell.str.replace_all(pattern, replacement)
    return text.clone().scatter(is_other.arg_true(), text.filter(is_other).to_frame().select(cell).to_series())


def may_begin_date(word: str) -> bool:
    return word.lower() in (*_MONTH_NUMBERS, "q") or word.lower().startswith(_WEEKDAYS)


def are_packed(text: pl.Series, numbers: Array) -> Array:
    """Which of these numbers, each written as that text, are also dates like 202403, 20240305 or 202403051230."""
    found = np.zeros(numbers.shape, bool)
    for width in PACKED_DATES if (numbers > 1900_00).any() else ():
        year = 10.0 ** (width - 4)
        if (among := (numbers > 1900 * year) & (numbers < 2100 * year)).any():
            is_bare = text.filter(among.ravel()).str.contains(r"^\s*[0-9]+(\.0)?\s*$").to_numpy()
            padded = numbers[among] * 10.0 ** (14 - width)
            second, minute, hour, day, month = (padded // 100**n % 100 for n in range(5))
            days = _days(numbers[among] // year, month, day + (width == 6))
            found[among] = is_bare & ~np.isnan(days) & (hour <= 24) & (minute < 60) & (second < 60)
    return found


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
    hours = hours_of_day(hour, pl.col("half"))
    offset = (zone * 60 + zone_minute) * pl.when(pl.col("sign") == "-").then(-1).otherwise(1)
    seconds = pl.when(hour <= 24).then((hours * 60 + minute - offset) * 60 + second)
    return parts.select(seconds / 86_400).to_series().to_numpy()
