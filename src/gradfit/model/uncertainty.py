"""How sure a model's coefficients are, which is worked out only when someone asks."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from gradfit.maths.types import Array


@dataclass(eq=False)
class Uncertainty:
    rank: int
    # Independent parts of the coefficients' error, each one standard deviation long; None if unknown.
    parts: Array | None = None
    residual_std: float = math.nan
    degrees_of_freedom: int = 0
    why_no_parts: str = ""


class Later[T]:
    """A value that is made when it is first wanted. A pickle holds the value, and not what it is made from."""

    def __init__(self, make: Callable[[], T]) -> None:
        self._make = make

    @cached_property
    def value(self) -> T:
        return self._make()

    def __getstate__(self) -> dict[str, T]:
        return {"value": self.value}
