"""Epochs of mini-batch descent, compiled around the same update rules that NumPy runs."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from gradfit.data.block import Block
from gradfit.descent.compiled.addresses import lines_of_a_row, run_of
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
from gradfit.descent.compiled.memory import prefetch, read_four
from gradfit.descent.compiled.panel import Work, fill, lines, workspace
from gradfit.descent.compiled.products import entries_of, entry, lane_of
from gradfit.descent.compiled.table import Layout, Load, Table
from gradfit.maths.coordinates import Coordinates
from gradfit.maths.rules import RULES
from gradfit.maths.types import Array

# The lines of `rows`: each term's mean and factor, then a panel's rows in the walked coordinates.
_MEAN, _FACTOR, _FIRST_ROW = range(3)
_MOST_RATES = 128  # in an epoch: working out a rate takes a third as long as a step


class Epochs:
    """Runs epochs over one block, and keeps the rule's memory between them."""

    def __init__(
        self, block: Block, coordinates: Coordinates, classes: tuple[Any, ...], rule: str, l2: Array, batch_size: int
    ) -> None:
        self.layout = layout = Layout(block, coordinates.basis, Load(1, shuffled=True), classes)
        self.places = places = layout.places[coordinates.kept]
        self.run, self.batch_size, self.steps_taken = _epochs_kernel(rule), batch_size, 0
        self.n_batches = -(-block.n_rows // batch_size)
        self.shift = ((self.n_batches - 1) // _MOST_RATES).bit_length()
        n_free, n_classes = len(l2) // coordinates.size, len(classes)
        is_entry = coordinates.kept >= coordinates.basis.n_polynomial
        even_l2 = _even_strength(l2.reshape(n_free, -1), is_entry, coordinates) if rule == "gd" else None
        # The terms that each step runs along.
        self.width = layout.width if even_l2 is None else layout.table.n_dense
        has_entries = coordinates.basis.size > coordinates.basis.n_polynomial
        n_lines = _FIRST_ROW + (1 if has_entries and even_l2 is None else layout.table.height)
        memory = lines(5 * n_free + n_lines + 2 * n_classes, layout.width)
        theta, gradient, m, v, strengths = memory[: 5 * n_free].reshape(5, n_free, -1)
        rows, spares = memory[5 * n_free :][:n_lines], memory[5 * n_free + n_lines :]
        strengths[:, places] = l2.reshape(n_free, -1)
        rows[_MEAN][places], rows[_FACTOR][places] = coordinates.mean, coordinates.factor
        frame = np.empty((2, 0))
        if even_l2 is not None:
            frame = np.array([rows[_MEAN] * rows[_FACTOR], rows[_FACTOR]])[:, : layout.width]
            frame[:, : self.width] = rows[_FACTOR, self.width :] = strengths[:, self.width :] = 0.0
        self.entries = entries_for(frame[0].copy(), frame[1].copy(), even_l2 or 0.0, n_free)
        self.state, self.spares = (theta, gradient, m, v, strengths, rows), (spares[:n_classes], spares[n_classes:])
        self.target = (float(coordinates.target_mean), 1 / float(coordinates.target_spread))
        in_place = [run_of(np.asarray(block.numbers))] if layout.table.in_place.n_columns else []
        self.work, self.requests = workspace(layout.table), lines_of_a_row(layout.runs + in_place)
        self.mean_weight = 1.0 if block.weights is None else float(block.weights.mean(dtype=np.float64))

    def __call__(self, theta: Array, orders: Array, rates: Array, momentum: float) -> Array:
        """For each epoch's order of the rows, step once a batch. Gives theta after each epoch.

        An epoch's `rates` each serve for `1 << self.shift` batches.
        """
        path = np.empty((len(orders) + 1, len(theta)))
        path[0] = theta
        knobs = self.batch_size, self.shift, self.steps_taken, momentum, self.mean_weight, self.width
        self.run(
            self.layout.table, self.work, self.requests, orders, rates, self.state, self.entries, self.spares,
            self.target, knobs, self.places, path,
        )  # fmt: skip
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
def _epochs_kernel(name: str) -> Callable[..., None]:
    rule, is_plain = RULES[name], name == "gd"

    def epochs(
        table: Table, work: Work, requests: Array, orders: Array, rates: Array, state: Any, entries: Entries,
        spares: Any, target: Any, knobs: Any, places: Array, path: Array,
    ) -> None:  # fmt: skip
        theta, gradient, m, v, l2, rows = state
        batch_size, shift, t, beta, mean_weight, width = knobs
        n_rows, in_batch, slopes = orders.shape[1], 0, spares[1]
        by_entries = width > table.n_dense + table.in_place.n_columns
        share = 1 / (mean_weight * batch_size)
        for index in range(path.shape[1]):
            theta[index // len(places), places[index % len(places)]] = path[0, index]
        n_lazy = len(theta) if is_plain and len(entries.centre) else 0  # the classes whose entries step on their own
        for k in range(n_lazy):
            settle(table, entries, theta, k)
        for epoch in range(len(orders)):
            batch = 0
            for first in range(0, n_rows, table.height):
                count = min(table.height, n_rows - first)
                for place in range(count):
                    work.listed[place] = orders[epoch, first + place]
                fill(table, work, -1, count)
                _scale_panel(table, work, 0 if by_entries else count, width, rows)
                for place in range(count):
                    # Shuffled rows come from all over memory, so each is asked for a whole panel ahead.
                    coming = orders[epoch, min(first + place + table.height, n_rows - 1)]
                    for request in range(len(requests)):
                        prefetch(requests[request, 0] + coming * requests[request, 1])
                    line = _with_entries(table, work, place, width, rows) if by_entries else _FIRST_ROW + place
                    row = work.listed[place] if n_lazy else -1
                    slope = _find_slopes(
                        table, work.panel, place, width, rows, line, theta, target, spares, entries, row
                    )
                    in_batch += 1
                    if n_lazy:
                        ask_for_entries(table, orders[epoch, min(first + place + 2, n_rows - 1)])
                    for k in range(n_lazy):
                        add_slope(table, entries, gradient, k, row, total(_slope_of(k - n_lazy, slope, slopes)) / WIDTH)
                    if in_batch < batch_size and first + place + 1 < n_rows:
                        for k in range(len(theta)):
                            factor = _slope_of(k - len(theta), slope, slopes)
                            for j in range(0, width, WIDTH):
                                store(gradient, k, j, load(gradient, k, j) + factor * load(rows, line, j))
                        continue
                    # A short last batch keeps the same weight for each row, or it would bias the answer.
                    rate, portion = rates[epoch, batch >> shift], in_batch * share * mean_weight
                    for k in range(n_lazy):
                        taken = orders[epoch, first + place + 1 - in_batch : first + place + 1]
                        step_entries(table, entries, theta, gradient, k, taken, rate, share, portion)
                    t, batch, in_batch = t + 1, batch + 1, 0
                    for k in range(len(theta)):
                        factor = _slope_of(k - len(theta), slope, slopes)
                        for j in range(0, width, WIDTH):
                            now, summed = load(theta, k, j), load(gradient, k, j) + factor * load(rows, line, j)
                            g = summed * share + load(l2, k, j) * now * portion
                            new = rule(now, g, load(m, k, j), load(v, k, j), t, rate, beta)
                            store(m, k, j, new[1])  # first, so that a rule's unused memory is not written
                            store(v, k, j, new[2])
                            store(theta, k, j, new[0])
                            store(gradient, k, j, splat(0.0))
            for k in range(n_lazy):
                settle(table, entries, theta, k)
            for index in range(path.shape[1]):
                path[epoch + 1, index] = theta[index // len(places), places[index % len(places)]]

    epochs.__qualname__ = f"epochs_{name}"
    return kernel(epochs)


@inlined
def _scale_panel(table: Table, work: Work, count: int, width: int, rows: Array) -> None:
    """Put the panel's rows in the walked coordinates."""
    in_place, stride = table.in_place, work.panel.strides[0]
    for place in range(count if in_place.n_columns else 0):
        rows[_FIRST_ROW + place, 0] = rows[_FACTOR, 0]
        for lane in range((in_place.n_columns - 1) // WIDTH * WIDTH, -1, -WIDTH):  # the last is right only in part
            j = table.n_dense + min(lane, in_place.n_columns - WIDTH)
            store(rows, _FIRST_ROW + place, j, _walked(lane_of(in_place, work.listed[place], lane), rows, j))
    for place in range(0, 0 if in_place.n_columns else count, 4):
        address = np.int64(work.panel.ctypes.data) + 8 * place
        for j in range(0, width, WIDTH):
            for offset, terms in enumerate(read_four(address + j * stride, stride)):
                store(rows, _FIRST_ROW + place + offset, j, _walked(terms, rows, j))


@inlined
def _walked(terms: Any, rows: Array, j: int) -> Any:
    return (terms - load(rows, _MEAN, j)) * load(rows, _FACTOR, j)


@inlined
def _with_entries(table: Table, work: Work, place: int, width: int, rows: Array) -> int:
    """The same for one row with its indicators or sparse values. Returns its line among the `rows`."""
    panel = work.panel
    for j in range(width):
        rows[_FIRST_ROW, j] = ((panel[j, place] if j < table.n_dense else 0.0) - rows[_MEAN, j]) * rows[_FACTOR, j]
    begin, end = entries_of(table, work.listed[place])
    for index in range(begin, end):
        j, value = entry(table, index)
        rows[_FIRST_ROW, j] += value * rows[_FACTOR, j]
    return _FIRST_ROW


@inlined
def _find_slopes(
    table: Table, panel: Array, place: int, width: int, rows: Array, line: int, theta: Array, target: Any,
    spares: Any, entries: Entries, row: int,
) -> Any:  # fmt: skip
    """The weighted slope of a row's squared loss; or else each class's goes into the spares.

    `row` is its number if its entries are to be added, and else negative.
    """
    shares, slopes = spares
    y, weight = panel[table.target, place], panel[table.n_dense, place]
    free, slope = len(shares) - len(theta), splat(0.0)
    for k in range(len(theta)):
        products = splat(0.0)
        for j in range(0, width, WIDTH):
            products = products + load(theta, k, j) * load(rows, line, j)
        score = total(products)
        if row >= 0:
            score += score_entries(table, entries, theta, k, row)
        if len(shares):
            store(shares, free + k, 0, splat(score))
        else:
            slope = splat(weight * (score - (y - target[0]) * target[1]))
    if len(shares):
        if free:
            store(shares, 0, 0, splat(0.0))
        softmax(shares, slopes, 0, splat(y), splat(weight))
    return slope


@inlined
def _slope_of(from_end: int, slope: Any, slopes: Array) -> Any:
    """A class's, counted from the last; or else that of squared loss."""
    return load(slopes, len(slopes) + from_end, 0) if len(slopes) else slope
