"""A descent written out, so that a learner can check each step by hand."""

from typing import TYPE_CHECKING

import numpy as np

from gradfit.errors import listing
from gradfit.maths.types import Array
from gradfit.model.summary import aligned

if TYPE_CHECKING:
    from gradfit.model.result import Fit

_FULL_STEPS = 3
_TABLE_ROWS = 15
_MOST_NUMBERS = 6


def write_trace(fit: Fit) -> str:
    history, options = fit.history, fit.options
    if not len(history):
        return "A loaded model keeps no history."
    units = "scaled" if options.scale or options.optimizer == "auto" else "raw"
    unit = "Epoch" if options.batch_size else "Step"
    rate = f" at the learning rate {fit.learning_rate:.6g}" if fit.learning_rate == fit.learning_rate else ""
    lines = [f"{options.optimizer}{rate}, in {units} units; theta is {listing(fit.terms, _MOST_NUMBERS)}."]
    theta = history.scaled_theta
    for at in range(min(_FULL_STEPS, len(history) - 1)):
        lines += [
            f"\n{unit} {history.step[at + 1]}",
            f"  theta     {vector(theta[at])}   cost {history.cost[at]:.9g}",
            f"  gradient  {vector(history.gradient[at])}",
            f"  update    {vector(theta[at + 1] - theta[at])}",
            f"  new theta {vector(theta[at + 1])}   cost {history.cost[at + 1]:.9g}",
        ]
    wanted = np.geomspace(1, max(history.step[-1], 1), _TABLE_ROWS).round()
    rows = np.unique(np.minimum([0, *np.searchsorted(history.step, wanted)], len(history) - 1))
    table = [[unit.lower(), "cost", "gradient norm", "theta"]] + [
        [
            f"{history.step[at]:,}",
            f"{history.cost[at]:.9g}",
            f"{history.gradient_norm[at]:.3g}",
            vector(theta[at]),
        ]
        for at in rows
    ]
    return "\n".join([*lines, "", aligned(table)])


def vector(values: Array) -> str:
    """Rounding noise beside the real entries is shown as the 0 that a hand calculation gives."""
    flat = values.ravel()
    flat = np.where(abs(flat) < 1e-14 * abs(flat).max(), 0.0, flat)
    shown = [f"{value + 0.0:.6g}" for value in flat[:_MOST_NUMBERS]] + ["..."] * (len(flat) > _MOST_NUMBERS)
    return f"({', '.join(shown)})"
