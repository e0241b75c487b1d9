"""Array types shared by every layer, and the products that all of them use."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

type Array = NDArray[Any]
# What a formula takes: an array under NumPy, one number under Numba.
type Real = Any

EPSILON = float(np.finfo(np.float64).eps)


def dot(a: Array, b: Array) -> float:
    # On long vectors BLAS wakes its threads, which then spin on the cores that the next pass needs.
    return float(a.dot(b) if len(a) < 10_000 else np.einsum("i,i", a, b))


def norm(vector: Array) -> float:
    return math.sqrt(dot(vector, vector))


def times(rows: Array, matrix: Array) -> Array:
    """Along the last axis. With more than two, `@` would read the matrix once for each of the leading places."""
    product: Array = rows @ matrix if rows.ndim <= 2 else np.tensordot(rows, matrix, 1)
    return product
