"""One epoch of mini-batch descent, compiled around the same update rules that NumPy runs."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from gradfit.data.block import Block
from gradfit.descent.compiled.jit import inlined, kernel
from gradfit.descent.compiled.kernels import softmax
from gradfit.descent.compiled.lanes import WIDTH, load, splat, store, total
from gradfit.descent.compiled.memory import prefetch, read
from gradfit.descent.compiled.panel import fill, lines, workspace
from gradfit.descent.compiled.products import entries_of, entry, has_entries
from gradfit.descent.compiled.table import Layout, Load, Table
from gradfit.maths.coordinates import Coordinates
from gradfit.maths.rules import RULES
from gradfit.maths.types import Array

# Shuffled rows come from all over memory, so short panels are requested a whole panel ahead.
_HEIGHT = 32
_ROW, _MEAN, _FACTOR = range(3)


class Epochs:
    """Runs epochs over one block, and keeps the rule's memory between them."""

    def __init__(
        self,
        block: Block,
        coordinates: Coordinates,
        classes: tuple[Any, ...],
        rule: str,
        l2: Array,
        batch_size: int,
    ) -> None:
        self.layout = layout = Layout(block, coordinates.basis, Load(), classes)
        self.table = layout.table._replace(height=_HEIGHT)
        self.places = layout.places[coordinates.kept]
        self.run, self.batch_size, self.steps_taken = _epoch_kernel(rule), batch_size, 0
        n_free = len(l2) // coordinates.size
        self.theta, self.gradient, self.m, self.v, self.l2 = (lines(n_free, layout.width) for _ in range(5))
        self.l2[:, self.places] = l2.reshape(n_free, -1)
        self.row = lines(3, layout.width)
        self.row[_MEAN, self.places], self.row[_FACTOR, self.places] = coordinates.mean, coordinates.factor
        self.target = (coordinates.target_mean, 1 / coordinates.target_spread)
        self.spares = lines(len(classes), WIDTH), lines(len(classes), WIDTH)
        self.work = workspace(self.table)
        self.mean_weight = 1.0 if block.weights is None else float(block.weights.mean(dtype=np.float64))
        # One request for each cache line of a row: columns that lie side by side share theirs.
        address, stride = self.table.columns[:, :2].T
        _, first = np.unique((address - address[0]) // 64, return_index=True)
        wanted = np.union1d(first, [len(address) - 3])
        self.requests = np.ascontiguousarray(self.table.columns[wanted[stride[wanted] != 0], :2])

    def __call__(self, theta: Array, order: Array, rates: Array, momentum: float) -> Array:
        """Step once for each batch of `order`, each at its own rate."""
        self.theta[:, self.places] = theta.reshape(len(self.theta), -1)
        state = self.theta, self.gradient, self.m, self.v, self.l2, self.row
        knobs = self.batch_size, self.steps_taken, momentum, self.mean_weight, self.layout.width
        self.run(self.table, self.work, self.requests, order, rates, state, self.spares, self.target, knobs)
        self.steps_taken += len(rates)
        return self.theta[:, self.places].ravel()


@cache
def _epoch_kernel(name: str) -> Callable[..., None]:
    rule = RULES[name]

    def epoch(
        table: Table, work: Any, requests: Array, order: Array, rates: Array, state: Any, spares: Any,
        target: Any, knobs: Any,
    ) -> None:  # fmt: skip
        theta, gradient, m, v, l2, row = state
        batch_size, t, beta, mean_weight, width = knobs
        batch = in_batch = 0
        share = 1 / (mean_weight * batch_size)
        for first in range(0, len(order), _HEIGHT):
            count = min(_HEIGHT, len(order) - first)
            for place in range(count):
                work[2][place] = order[first + place]
            fill(table, work, -1, count)
            for place in range(count):
                coming = order[min(first + place + _HEIGHT, len(order) - 1)]
                for request in range(len(requests)):
                    prefetch(requests[request, 0] + coming * requests[request, 1])
                _scale_row(table, work[0], place, order[first + place], width, row)
                _add_row(table, work[0], place, width, row, theta, target, spares, gradient)
                in_batch += 1
                if in_batch < batch_size and first + place + 1 < len(order):
                    continue
                # A short last batch keeps the same weight for each row, or it would bias the answer.
                t += 1
                for k in range(len(theta)):
                    for j in range(0, width, WIDTH):
                        now = load(theta, k, j)
                        g = load(gradient, k, j) * share + load(l2, k, j) * now * (in_batch * share * mean_weight)
                        new = rule(now, g, load(m, k, j), load(v, k, j), t, rates[batch], beta)
                        store(theta, k, j, new[0])
                        store(m, k, j, new[1])
                        store(v, k, j, new[2])
                        store(gradient, k, j, splat(0.0))
                batch, in_batch = batch + 1, 0

    epoch.__qualname__ = f"epoch_{name}"
    return kernel(epoch)


@inlined
def _scale_row(table: Table, panel: Array, place: int, number: int, width: int, row: Array) -> None:
    """One row of the panel, with its indicators, in the walked coordinates."""
    address, stride = np.int64(panel.ctypes.data) + 8 * place, panel.strides[0]
    if not has_entries(table):
        for j in range(0, width, WIDTH):
            term = read(address + j * stride, stride, 0)
            store(row, _ROW, j, (term - load(row, _MEAN, j)) * load(row, _FACTOR, j))
        return
    for j in range(width):
        row[_ROW, j] = ((panel[j, place] if j < table.n_dense else 0.0) - row[_MEAN, j]) * row[_FACTOR, j]
    begin, end = entries_of(table, number)
    for index in range(begin, end):
        j, value = entry(table, index)
        row[_ROW, j] += value * row[_FACTOR, j]


@inlined
def _add_row(
    table: Table, panel: Array, place: int, width: int, row: Array, theta: Array, target: Any, spares: Any,
    gradient: Array,
) -> None:  # fmt: skip
    """gradient += this row's."""
    shares, slopes = spares
    y, weight = panel[table.target, place], panel[table.n_dense, place]
    free, slope = len(shares) - len(theta), splat(0.0)
    for k in range(len(theta)):
        products = splat(0.0)
        for j in range(0, width, WIDTH):
            products = products + load(theta, k, j) * load(row, _ROW, j)
        if len(shares):
            store(shares, free + k, 0, splat(total(products)))
        else:
            slope = splat(weight * (total(products) - (y - target[0]) * target[1]))
    if len(shares):
        if free:
            store(shares, 0, 0, splat(0.0))
        softmax(shares, slopes, 0, splat(y), splat(weight))
    for k in range(len(theta)):
        if len(shares):
            slope = load(slopes, free + k, 0)
        for j in range(0, width, WIDTH):
            store(gradient, k, j, load(gradient, k, j) + slope * load(row, _ROW, j))
