"""Checking the options of a fit, one by one and together."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, fields
from numbers import Integral, Real
from typing import Any

from gradfit.data.option import option
from gradfit.descent.settings import OPTIMIZERS, Options
from gradfit.errors import OptionError, listing, suggestion

LOSSES = ("auto", "squared", "logistic")


@dataclass(kw_only=True, eq=False)
class FitOptions(Options):
    loss: str = option("auto", "Auto is logistic for a text or boolean target.", choices=LOSSES)


_FIELDS = {field.name: field for field in fields(FitOptions)}
# For each numeric option: its type, its lowest value, whether that value is itself allowed, and its bound.
_RANGES: dict[str, tuple[type, float, bool, float]] = {
    "degree": (Integral, 1, True, math.inf),
    "learning_rate": (Real, 0, False, math.inf),
    "momentum": (Real, 0, True, 1),
    "decay": (Real, 0, True, math.inf),
    "batch_size": (Integral, 1, True, math.inf),
    "random_state": (Integral, 0, True, math.inf),
    "tol": (Real, 0, True, math.inf),
    "max_iter": (Integral, 0, True, math.inf),
    "l1": (Real, 0, True, math.inf),
    "l2": (Real, 0, True, math.inf),
}
_WORDS = {
    "degree": "auto",
    "learning_rate": "auto",
    "momentum": "auto",
    "decay": "auto",
    "random_state": None,
}


def checked_options(given: dict[str, Any], also_known: Sequence[str] = ()) -> FitOptions:
    """The options with every value checked, and with `auto` turned into `gd` where they call for it."""
    changed = {}
    for name, value in given.items():
        if name not in _FIELDS:
            raise OptionError(f"There is no option {name!r}. {_remedy(name, also_known)}")
        if value is not _FIELDS[name].default:
            changed[name] = _checked(name, value)
    options = FitOptions(**changed)
    tuned = options.learning_rate != "auto" or options.schedule or options.batch_size
    if options.optimizer == "auto" and tuned:
        options.optimizer = "gd"
    _check_together(options)
    return options


def _remedy(name: str, also_known: Sequence[str]) -> str:
    if name == "alpha":
        return "Use learning_rate for the step size, or l1 or l2 for a penalty."
    return suggestion(name, [*_FIELDS, *also_known])


def _checked(name: str, value: Any) -> Any:
    default, choices = _FIELDS[name].default, _FIELDS[name].metadata["choices"]
    if choices:
        if not isinstance(value, str) or value not in choices:
            raise OptionError(f"{name} cannot be {value!r}. {suggestion(value, choices)}")
    elif isinstance(default, bool):
        if not isinstance(value, bool | Integral) and type(value).__name__ != "bool":
            raise OptionError(f"{name} must be True or False, not {value!r}.")
        return bool(value)
    elif name in _RANGES and not (isinstance(value, str | None) and value == _WORDS.get(name, 0)):
        return _checked_number(name, value)
    return value


def _checked_number(name: str, value: Any) -> float:
    kind, lowest, closed, bound = _RANGES[name]
    number: Any = value
    usable = isinstance(value, kind) and not isinstance(value, bool)
    if usable and (lowest < number < bound or (closed and number == lowest)):
        return int(number) if kind is Integral else float(number)
    wanted = "a whole number" if kind is Integral else "a finite number"
    wanted += f" of at least {lowest}" if closed else f" above {lowest}"
    wanted += f" and under {bound}" if bound < math.inf else ""
    wanted += f", or {_WORDS[name]!r}" if name in _WORDS else ""
    raise OptionError(f"{name} must be {wanted}, not {value!r}.")


def _check_together(options: FitOptions) -> None:
    optimizer = options.optimizer
    if optimizer == "lbfgs" and (options.learning_rate != "auto" or options.schedule or options.batch_size):
        raise OptionError(
            "lbfgs finds its own step on all the rows, so it takes no learning_rate, schedule or batch_size. "
            f"Leave them out, or choose from {listing(OPTIMIZERS[:-1])}."
        )
    if options.momentum != "auto" and optimizer not in ("momentum", "nesterov", "adam"):
        raise OptionError(f"{optimizer} has no momentum. Choose the optimizer momentum, nesterov or adam.")
    if options.decay != "auto" and options.schedule not in ("inverse", "exponential"):
        raise OptionError("decay belongs to a schedule. Choose the schedule inverse or exponential with it.")
    if options.l1 and (optimizer not in ("auto", "gd", "nesterov") or options.batch_size):
        raise OptionError(
            "l1 works with the optimizers auto, gd and nesterov, on all the rows at once. "
            "Choose one of those, with no batch_size, or use l2."
        )
