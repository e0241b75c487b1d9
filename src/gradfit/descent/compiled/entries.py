"""Plain descent on sparse columns and indicators, at a cost for each row's entries and not for each column.

Centring and l2 move every coefficient at every step, but all in the same way. So the coefficients are held as
decay * (theta + shift * centre), and only those two numbers change for the columns that a batch does not have.
"""

from typing import NamedTuple

import numpy as np

from gradfit.descent.compiled.jit import inlined
from gradfit.descent.compiled.memory import LINE, prefetch
from gradfit.descent.compiled.products import add_entries, entries_of, entry
from gradfit.descent.compiled.table import Table
from gradfit.maths.rules import gd
from gradfit.maths.types import Array

# For each class: those two numbers, theta times the centre, and the sum of the batch's slopes so far.
_DECAY, _SHIFT, _ALONG, _SLOPES = range(4)


class Entries(NamedTuple):
    """A row's walked terms are its values times `factor`, less `centre`. Both are empty where this is not in use."""

    centre: Array
    factor: Array
    centre_square: float
    l2: float
    state: Array


def entries_for(centre: Array, factor: Array, l2: float, n_free: int) -> Entries:
    state = np.zeros((n_free, 4))
    state[:, _DECAY] = 1.0
    return Entries(centre, factor, float(np.einsum("i,i", centre, centre)), l2, state)


@inlined
def ask_for_entries(table: Table, row: int) -> None:
    begin, end = entries_of(table, row)
    for offset in range(np.int64(begin), np.int64(end), LINE // 8):
        prefetch(np.int64(table.values.ctypes.data) + 8 * offset)
        prefetch(np.int64(table.places.ctypes.data) + table.places.itemsize * offset)


@inlined
def score_entries(table: Table, entries: Entries, theta: Array, k: int, row: int) -> float:
    begin, end = entries_of(table, row)
    state, score = entries.state, 0.0
    for index in range(begin, end):
        j, value = entry(table, index)
        score += (theta[np.uint64(k), j] + state[k, _SHIFT] * entries.centre[j]) * (value * entries.factor[j])
    return state[k, _DECAY] * (score - state[k, _ALONG] - state[k, _SHIFT] * entries.centre_square)  # type: ignore[no-any-return]


@inlined
def add_slope(table: Table, entries: Entries, gradient: Array, k: int, row: int, slope: float) -> None:
    entries.state[k, _SLOPES] += slope
    add_entries(table, row, slope, k, gradient)


@inlined
def step_entries(
    table: Table, entries: Entries, theta: Array, gradient: Array, k: int, batch: Array, rate: float, share: float,
    portion: float,
) -> None:  # fmt: skip
    """Uses up the gradient of these rows. `share` of it counts, and `portion` of the penalty."""
    state, along = entries.state, 0.0
    decay = state[k, _DECAY]
    state[k, _DECAY] = gd(decay, entries.l2 * decay * portion, 0.0, 0.0, 0, rate, 0.0)[0]
    if abs(state[k, _DECAY]) < 1e-100 or abs(state[k, _DECAY]) > 1e100:
        settle(table, entries, theta, k)
    rate *= share / state[k, _DECAY]
    for row in batch:
        begin, end = entries_of(table, row)
        for index in range(begin, end):
            j = entry(table, index)[0]
            change = gd(0.0, gradient[np.uint64(k), j] * entries.factor[j], 0.0, 0.0, 0, rate, 0.0)[0]
            theta[np.uint64(k), j] += change
            gradient[np.uint64(k), j] = 0.0
            along += change * entries.centre[j]
    state[k, _ALONG] += along
    state[k, _SHIFT] = gd(state[k, _SHIFT], -state[k, _SLOPES], 0.0, 0.0, 0, rate, 0.0)[0]
    state[k, _SLOPES] = 0.0


@inlined
def settle(table: Table, entries: Entries, theta: Array, k: int) -> None:
    """Make theta the coefficients themselves."""
    state, along = entries.state, 0.0
    for j in range(table.n_dense, len(entries.centre)):
        theta[k, j] = state[k, _DECAY] * (theta[k, j] + state[k, _SHIFT] * entries.centre[j])
        along += theta[k, j] * entries.centre[j]
    state[k, _DECAY], state[k, _SHIFT], state[k, _ALONG] = 1.0, 0.0, along
