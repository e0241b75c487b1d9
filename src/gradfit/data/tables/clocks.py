"""Times of day and durations written with colons, read as days, which is how a sheet or a frame holds them."""

import numpy as np
import polars as pl

from gradfit.data.schema import CLOCKS
from gradfit.maths.types import Array

_SIXTY, _HALF = "[0-5][0-9]", r"(?: ?(?<half>[ap])\.?m\.?)?"
_SECONDS = rf"(?<seconds>{_SIXTY}(?:[.,][0-9]+)?)"
_PATTERNS = dict(
    zip(
        CLOCKS,
        (
            rf"(?:(?<days>-?[0-9]+) days?,? \+?)?(?<hours>[0-9]{{1,4}}):(?<minutes>{_SIXTY}):{_SECONDS}{_HALF}",
            rf"(?<hours>[01]?[0-9]|2[0-4]):(?<minutes>{_SIXTY}){_HALF}",
            rf"(?<minutes>[0-9]{{1,3}}):{_SECONDS}",
        ),
        strict=True,
    )
)
_IN_SECONDS = {"days": 86_400, "hours": 3600, "minutes": 60, "seconds": 1}


def _cell() -> pl.Expr:
    return pl.first().str.replace_all("：", ":", literal=True).str.strip_chars().str.to_lowercase()


def clock_of(text: pl.Series) -> tuple[str, Array] | None:
    """The notation of these cells, and which are in it; None where 45:30 could be hours or minutes."""
    if not text.str.contains("[0-9][:：][0-9]").any():
        return None
    found = text.to_frame().select(_cell().str.contains(f"^{p}$").alias(name) for name, p in _PATTERNS.items())
    full, hours, minutes = found.to_numpy().T
    if full.any():
        return None if (hours | minutes).any() else (CLOCKS[0], full)
    if text.filter(minutes).str.contains("[.,]").any():
        return CLOCKS[2], minutes
    return None if (minutes & ~hours).any() else (CLOCKS[1], hours)


def hours_of_day(hours: pl.Expr, half: pl.Expr) -> pl.Expr:
    """`half` is "a" for am, "p" for pm, and null on a 24-hour clock."""
    return pl.when(half.is_null()).then(hours).otherwise(hours % 12 + 12 * (half == "p"))


def parse_clock(text: pl.Series, clock: str) -> Array:
    """NaN where a cell is in another notation, unless it is a share of a day, as a sheet gives it."""
    parts = text.to_frame().select(_cell().str.extract_groups(f"^{_PATTERNS[clock]}$").struct.unnest())
    numbers = {name: pl.col(name).str.replace(",", ".").cast(float) for name in _IN_SECONDS if name in parts}
    if "half" in parts:
        numbers["hours"] = hours_of_day(numbers["hours"], pl.col("half"))
    seconds = pl.sum_horizontal(number * _IN_SECONDS[name] for name, number in numbers.items())
    days = parts.select(pl.when(pl.col("minutes").is_not_null()).then(seconds)).to_series().to_numpy() / 86_400
    shares = text.cast(float, strict=False).to_numpy()
    return np.where((shares >= 0) & (shares < 1), shares, days)
