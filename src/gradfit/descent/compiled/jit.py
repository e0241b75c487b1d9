"""How kernels are compiled and cached."""

import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

# Numba would load a submodule of this first, which can deadlock with a thread that loads the package.
import scipy.linalg  # noqa: F401
from numba import njit
from numba.extending import register_jitable

from gradfit.maths import losses, rules, terms

# Kernels allocate nothing, so they can do without reference counts, which cost more than a row's arithmetic.
_SETTINGS = {"error_model": "numpy", "no_cfunc_wrapper": True, "_nrt": False}


def inlined[F: Callable[..., Any]](function: F) -> F:
    """A piece of a kernel."""
    register_jitable(forceinline=True, **_SETTINGS)(function)
    return function


def apart[F: Callable[..., Any]](function: F) -> F:
    """A tight loop of a kernel, compiled on its own so that the rest does not crowd it out of the registers."""
    register_jitable(**_SETTINGS)(function)
    return function


def kernel[F: Callable[..., Any]](function: F) -> F:
    """A function that Python calls, which runs without the GIL and is cached on disk."""
    # Numba notices a change in a kernel's own file alone, so its cache name holds all its sources.
    function.__qualname__ += f"_{_FINGERPRINT:08x}"
    try:
        compiled: F = njit(nogil=True, cache=True, **_SETTINGS)(function)
    except RuntimeError:  # no folder can be written to
        compiled = njit(nogil=True, **_SETTINGS)(function)
    return compiled


_SOURCES = [
    *sorted(Path(__file__).parent.glob("*.py")),
    *(Path(str(m.__file__)) for m in (losses, rules, terms)),
]
_FINGERPRINT = zlib.crc32(b"".join(path.read_bytes() for path in _SOURCES))

_FORMULAS: list[Callable[..., Any]] = [
    terms.recur,
    losses.squared_loss,
    losses.odds,
    losses.odds_of_two,
    losses.log_loss,
    losses.class_slope,
    losses.class_coupling,
    losses.slope_change,
    rules.look_ahead,
    *rules.RULES.values(),
]
for _formula in _FORMULAS:
    inlined(_formula)
