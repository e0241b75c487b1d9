"""The record of a descent."""

from functools import cached_property

import numpy as np

from gradfit.descent.loop import Step
from gradfit.maths.coordinates import Coordinates
from gradfit.maths.types import Array


class History:
    """The start, then each step: one entry a step in each array. Very long runs are thinned.

    `theta` is in the user's units. `scaled_theta`, `cost`, `gradient` and `gradient_norm` are in the
    coordinates that were walked. With more than two classes an entry has one row for each class.
    """

    def __init__(self, steps: list[Step], coordinates: Coordinates, n_classes: int = 0) -> None:
        numbers, thetas, costs, gradients = zip(*steps, strict=True) if steps else ((),) * 4
        self.step: Array = np.array(numbers, np.int64)
        self.cost: Array = np.array(costs, np.float64)
        self.scaled_theta: Array = by_class(np.array(thetas), coordinates.size, n_classes)
        self.gradient: Array = by_class(np.array(gradients), coordinates.size, n_classes)
        self.coordinates = coordinates

    def __len__(self) -> int:
        return len(self.step)

    def __repr__(self) -> str:
        return f"<History of {len(self):,} entries: step, theta, scaled_theta, cost, gradient_norm>"

    @cached_property
    def theta(self) -> Array:
        if not len(self):
            return self.scaled_theta
        with np.errstate(all="ignore"):  # a diverged run may overflow in the user's units
            return self.coordinates.to_user(self.scaled_theta)

    @cached_property
    def gradient_norm(self) -> Array:
        norms: Array = np.hypot.reduce(self.gradient, axis=-1, initial=0.0)
        return norms if norms.ndim == 1 else np.hypot.reduce(norms, axis=-1)


def by_class(flat: Array, size: int, n_classes: int) -> Array:
    """Walked vectors (the last axis) as users see them: past two classes, one row for each."""
    if not flat.size:
        return flat.reshape(0, size)
    if n_classes <= 2:
        return flat
    rows = np.zeros((*flat.shape[:-1], n_classes, size))
    rows[..., n_classes - flat.shape[-1] // size :, :] = flat.reshape(*flat.shape[:-1], -1, size)
    return rows
