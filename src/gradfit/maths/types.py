"""Array types shared by every layer."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
# What a formula takes: an array under NumPy, one number under Numba.
Real: TypeAlias = Any

EPSILON = float(np.finfo(np.float64).eps)
