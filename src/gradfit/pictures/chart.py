"""What a flat picture shows, in a form that both Matplotlib and the report's page can draw."""

from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from gradfit.maths.types import Array

type Span = tuple[float, float]

# Okabe and Ito's colours, which colour-blind readers can tell apart. Symbols and dashes say it twice.
COLOURS = ("#D55E00", "#0072B2", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#222222")
SYMBOLS = ("circle", "square", "triangle-up", "diamond", "triangle-down", "cross", "x")
DASHES = ("solid", "dash", "dot", "dashdot")
ACCENT, ROWS, INK, MUTED, RULE = COLOURS[0], "#3D6A8F", "#222222", "#66707A", "#E6E9EC"
# From the floor of a valley to its rim.
RELIEF = ("#8FB4D6", "#CFDFEE", "#F8FAFC")
N_LEVELS = 14


@dataclass(eq=False)
class Mark:
    """A `path` is a line with a dot at each step. A `band` lies between `y` and `z`.

    For a `region` (where z > 0) and a `relief` (z from 0 to 1), z has one row for each y.
    """

    kind: Literal["points", "line", "path", "band", "region", "relief", "spot"]
    x: Array
    y: Array
    z: Array | None = None
    label: str = ""
    colour: str = ACCENT
    symbol: str = "circle"
    dash: str = "solid"
    opacity: float = 1.0


@dataclass(eq=False)
class Axis:
    label: str
    span: Span | None = None
    kind: Literal["linear", "log", "date", "count"] = "linear"
    # If given, the names of the positions 0, 1, 2...
    names: tuple[str, ...] = ()


@dataclass(eq=False)
class Chart:
    title: str
    x: Axis
    y: Axis
    marks: list[Mark] = field(default_factory=list)
    note: str = ""


def series_style(number: int) -> dict[str, Any]:
    """Colours and symbols repeat at different periods, so that many series still differ."""
    return {
        "colour": COLOURS[number % len(COLOURS)],
        "symbol": SYMBOLS[(number + number // len(COLOURS)) % len(SYMBOLS)],
        "dash": DASHES[number % len(DASHES)],
    }


def spot(x: float, y: float, label: str = "", colour: str = INK, symbol: str = "star") -> Mark:
    return Mark("spot", np.array([x]), np.array([y]), label=label, colour=colour, symbol=symbol)


def span_of(*values: Array, margin: float = 0.06) -> Span:
    joined = np.concatenate([np.ravel(part) for part in values]).astype(np.float64)
    finite = joined[np.isfinite(joined)]
    low, high = (float(finite.min()), float(finite.max())) if finite.size else (0.0, 0.0)
    room = (high - low) * margin if high > low else abs(high) / 10 or 1.0
    return low - room, high + room
