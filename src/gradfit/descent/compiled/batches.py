"""Epochs of mini-batch descent, compiled around the same update rules that NumPy runs."""

from collections.abc import Callable
from functools import cache
from typing import Any, Literal

import numpy as np

from gradfit.data.block import Block
from gradfit.descent.compiled.entries import (
    Entries,
    add_slope,
    ask_for_entries,
    entries_for,
    score_entries,
    settle,
    step_entries,
)
from gradfit.descent.compiled.jit import inlined, kernel
from gradfit.descent.compiled.kernels import softmax
from gradfit.descent.compiled.lanes import WIDTH, load, splat, store, total
from gradfit.descent.compiled.panel import lines
from gradfit.descent.compiled.shuffled import (
    Fetched,
    ask_for_row,
    clear_entries,
    fetch_panel,
    fetched_for,
    walked_line,
    with_entries,
)
from gradfit.descent.compiled.table import Layout, Load, Table
from gradfit.maths.coordinates import Coordinates
from gradfit.maths.rules import RULES
from gradfit.maths.types import Array

# Indicators and sparse values: there are none, they step on their own, or they are written out among the other terms.
type EntryMode = Literal["none", "lazy", "written"]

_MOST_RATES = 128  # in an epoch: working out a rate takes a third as long as a step


class Epochs:
    """Runs epochs over one block, and keeps the rule's memory between them."""

    def __init__(
        self, block: Block, coordinates: Coordinates, classes: tuple[Any, ...], rule: str, l2: Array, batch_size: int
    ) -> None:
        self.layout = layout = Layout(block, coordinates.basis, Load(1, shuffled=True), classes)
        self.places = places = layout.places[coordinates.kept]
        self.batch_size, self.steps_taken = batch_size, 0
        self.n_batches = -(-block.n_rows // batch_size)
        self.shift = ((self.n_batches - 1) // _MOST_RATES).bit_length()
        n_free, n_classes = len(l2) // coordinates.size, len(classes)
        is_entry = coordinates.kept >= coordinates.basis.n_polynomial
        even_l2 = _even_strength(l2.reshape(n_free, -1), is_entry, coordinates) if rule == "gd" else None
        has_entries = coordinates.basis.size > coordinates.basis.n_polynomial
        mode: EntryMode = "lazy" if even_l2 is not None else "written" if has_entries else "none"
        self.run = _epochs_kernel(rule, mode, min(n_classes, 3))
        # The terms that each step runs along.
        self.width = layout.table.n_dense if mode == "lazy" else layout.width
        theta, gradient, m, v, strengths = lines(5 * n_free, layout.width).reshape(5, n_free, -1)
        strengths[:, places] = l2.reshape(n_free, -1)
        mean, factor = np.zeros((2, layout.width))
        mean[places], factor[places] = coordinates.mean, coordinates.factor
        own_factor = np.zeros(layout.width * (mode == "lazy"))  # of the terms that step on their own
        if mode == "lazy":
            own_factor[self.width :] = factor[self.width :]
            factor[self.width :] = strengths[:, self.width :] = 0.0
        self.entries = entries_for(mean[: len(own_factor)] * own_factor, own_factor, even_l2 or 0.0, n_free)
        self.fetched = fetched_for(layout, block.numbers, mean, factor)
        self.state = theta, gradient, m, v, strengths, lines(n_classes, 0), lines(n_classes, 0)
        self.target = (float(coordinates.target_mean), 1 / float(coordinates.target_spread))
        self.mean_weight = 1.0 if block.weights is None else float(block.weights.mean())

    def __call__(self, theta: Array, orders: Array, rates: Array, momentum: float) -> Array:
        """For each epoch's order of the rows, step once a batch. Gives theta after each epoch.

        An epoch's `rates` each serve for `1 << self.shift` batches.
        """
        path = np.empty((len(orders) + 1, len(theta)))
        path[0] = theta
        knobs = self.batch_size, self.shift, self.steps_taken, momentum, self.mean_weight, self.width, *self.target
        self.run(self.layout.table, self.fetched, self.state, self.entries, knobs, orders, rates, self.places, path)
        self.steps_taken += len(orders) * self.n_batches
        return path[1:]


def _even_strength(l2: Array, is_entry: Array, coordinates: Coordinates) -> float | None:
    """The l2 strength of the sparse columns and indicators, if there are any and all have the same."""
    if not np.count_nonzero(is_entry):
        return None
    strongest = float(l2[:, is_entry].max())
    # An empty column has no strength of its own, but no slope either, and stays at 0.
    return strongest if (l2[:, is_entry & (coordinates.factor > 0)] >= strongest * (1 - 1e-9)).all() else None


@cache
def _epochs_kernel(name: str, mode: EntryMode, n_classes: int) -> Callable[..., None]:
    """Each kind of job gets a kernel free of the others' branches. Three classes stand for any more."""
    rule, is_lazy, is_written = RULES[name], mode == "lazy", mode == "written"

    def epochs(
        table: Table, fetched: Fetched, state: Any, entries: Entries, knobs: Any, orders: Array, rates: Array,
        places: Array, path: Array,
    ) -> None:  # fmt: skip
        theta, gradient, m, v, l2, shares, slopes = state
        batch_size, shift, t, beta, mean_weight, width, target_mean, target_factor = knobs
        n_free, n_rows, share = 1 if n_classes < 3 else len(theta), orders.shape[1], 1 / (mean_weight * batch_size)
        panel, rows = fetched.work.panel, fetched.rows
        if n_classes == 2 and len(shares) != 2:  # never; but the compiler can now unroll the loops over classes
            return
        for index in range(path.shape[1]):
            theta[index // len(places), places[index % len(places)]] = path[0, index]
        for k in range(n_free if is_lazy else 0):
            settle(table, entries, theta, k)
        for epoch in range(len(orders)):
            order, batch, in_batch = orders[epoch], 0, 0
            for first in range(0, n_rows, table.height):
                for place in range(fetch_panel(table, fetched.work, order, first)):
                    # Shuffled rows come from all over memory, so each is asked for a whole panel ahead.
                    ask_for_row(fetched, order[min(first + place + table.height, n_rows - 1)])
                    row, line = order[first + place], walked_line(table, fetched, place)
                    if is_written:
                        line = with_entries(table, rows, line, row)
                    y, weight, slope = panel[table.target, place], panel[table.n_dense, place], splat(0.0)
                    for k in range(n_free):
                        score = _dense_score(theta, k, rows, line, width)
                        if is_lazy:
                            score += score_entries(table, entries, theta, k, row)
                        if n_classes:
                            store(shares, len(shares) - n_free + k, 0, splat(score))
                        else:
                            slope = splat(weight * (score - (y - target_mean) * target_factor))
                    if n_classes:
                        if len(shares) > n_free:
                            store(shares, 0, 0, splat(0.0))
                        softmax(shares, slopes, 0, splat(y), splat(weight))
                    in_batch += 1
                    is_full = in_batch == batch_size or first + place + 1 == n_rows
                    # A short last batch keeps the same weight for each row, or it would bias the answer.
                    rate, portion = rates[epoch, batch >> shift], in_batch * share * mean_weight
                    if is_lazy:
                        ask_for_entries(table, order[min(first + place + 2, n_rows - 1)])
                    for k in range(n_free):
                        if n_classes:
                            slope = load(slopes, len(shares) - n_free + k, 0)
                        if is_lazy:
                            add_slope(table, entries, gradient, k, row, total(slope) / WIDTH)
                        if not is_full:
                            for j in range(0, width, WIDTH):
                                store(gradient, k, j, load(gradient, k, j) + slope * load(rows, line, j))
                            continue
                        if is_lazy:
                            taken = order[first + place + 1 - in_batch : first + place + 1]
                            step_entries(table, entries, theta, gradient, k, taken, rate, share, portion)
                        for j in range(0, width, WIDTH):
                            now, summed = load(theta, k, j), load(gradient, k, j) + slope * load(rows, line, j)
                            g = summed * share + load(l2, k, j) * now * portion
                            new = rule(now, g, load(m, k, j), load(v, k, j), t + 1, rate, beta)
                            store(m, k, j, new[1])  # first, so that a rule's unused memory is not written
                            store(v, k, j, new[2])
                            store(theta, k, j, new[0])
                            store(gradient, k, j, splat(0.0))
                    if is_written:
                        clear_entries(table, rows, row)
                    if is_full:
                        t, batch, in_batch = t + 1, batch + 1, 0
            for k in range(n_free if is_lazy else 0):
                settle(table, entries, theta, k)
            for index in range(path.shape[1]):
                path[epoch + 1, index] = theta[index // len(places), places[index % len(places)]]

    epochs.__qualname__ = f"epochs_{name}_{mode}_{n_classes}"
    return kernel(epochs)


@inlined
def _dense_score(theta: Array, k: int, rows: Array, line: int, width: int) -> float:
    products = splat(0.0)
    for j in range(0, width, WIDTH):
        products = products + load(theta, k, j) * load(rows, line, j)
    return total(products)  # type: ignore[no-any-return]
