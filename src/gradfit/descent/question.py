"""What a pass over the rows is asked, and what it answers."""

from dataclasses import dataclass
from typing import Any

from gradfit.maths.coordinates import Coordinates
from gradfit.maths.types import Array


@dataclass(eq=False, slots=True)
class Question:
    coordinates: Coordinates
    # Empty for squared loss.
    classes: tuple[Any, ...]
    # One row for each free class. With one row too few, the first class is the reference, with score 0.
    theta: Array
    with_hessian: bool = False
    # If given, the gradient is replaced by the Hessian times this.
    direction: Array | None = None
    # Change each row to the coordinates before summing, not the sums after: slower, but no digit cancels.
    row_by_row: bool = False
    # Whether the Hessian's products may be taken in float32, which leaves it right to 7 or 8 digits.
    in_single: bool = False
    # Each row's share of each free class at theta, which one product with the Hessian leaves for the next.
    kept_shares: Array | None = None


@dataclass(eq=False, slots=True)
class Totals:
    """Weighted sums over the rows, in the question's coordinates."""

    cost: float
    gradient: Array
    wrong: float = 0.0  # the weight of the rows whose likeliest class is not their own
    hessian: Array | None = None  # class, coefficient, class, coefficient

    def __add__(self, other: Totals) -> Totals:
        hessian = None if self.hessian is None else self.hessian + other.hessian
        return Totals(self.cost + other.cost, self.gradient + other.gradient, self.wrong + other.wrong, hessian)
