"""Charts and arrays, packed small for the report's page. `page/unpack.js` is the other half."""

import base64
import json
import zlib
from dataclasses import is_dataclass
from typing import Any

import numpy as np

from gradfit.maths.types import Array


def pack(contents: Any) -> dict[str, str]:
    """An outline in JSON, and the bytes of its arrays. As base64, no name in them can end a script."""
    store = bytearray()

    def describe(value: Any) -> Any:
        if is_dataclass(value):
            return vars(value)
        if not isinstance(value, np.ndarray):
            return value.item()
        array = _narrowed(value)
        store.extend(bytes(-len(store) % array.itemsize))  # a typed array must be aligned
        start = len(store)
        store.extend(array.tobytes())
        return {"packed": array.dtype.name, "start": start, "shape": array.shape}

    outline = json.dumps(contents, default=describe, separators=(",", ":"))
    parts: dict[str, bytes | bytearray] = {"outline": outline.encode(), "arrays": store}
    return {name: base64.b64encode(zlib.compress(part, 3)).decode() for name, part in parts.items()}


def _narrowed(array: Array) -> Array:
    """Single precision, unless the values are too large, too small or too close together for it."""
    if array.dtype == np.int16:
        return array.astype("<i2")
    finite = array[np.isfinite(array)]
    low, high = (float(finite.min()), float(finite.max())) if finite.size else (0.0, 0.0)
    size = max(-low, high)
    return array.astype("<f4" if 1e-15 < size < 1e30 and high - low > 1e-3 * size else "<f8")
