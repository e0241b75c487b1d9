"""Where a block's columns lie in memory, and in what order their cache lines are asked for."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gradfit.descent.compiled.memory import DTYPES, LINE, SIDE_BY_SIDE
from gradfit.maths.types import Array

KINDS = {dtype: kind for kind, dtype in enumerate(DTYPES)}


@dataclass(slots=True)
class Run:
    """Columns of one dtype whose values in a row are `gap` bytes apart."""

    address: int
    stride: int
    dtype: np.dtype[np.generic]
    count: int
    gap: int

    @property
    def by_fours(self) -> bool:
        return self.count >= 4 and self.gap == 8 and self.dtype == np.float64

    @property
    def lowest(self) -> int:
        return self.address + min(self.gap * (self.count - 1), 0)

    @property
    def span(self) -> int:
        """The bytes from the start of a row's lowest value to the end of its highest."""
        return abs(self.gap) * (self.count - 1) + self.dtype.itemsize

    @property
    def line_starts(self) -> list[int]:
        """Addresses that touch every cache line of a row, wherever the row begins."""
        last = self.lowest + self.span - self.dtype.itemsize
        return [*range(self.lowest, last, max(LINE, abs(self.gap))), last]

    def goes_on_with(self, other: "Run") -> bool:
        ending = self.address + self.gap * self.count, self.stride, self.dtype, self.gap
        return ending == (other.address, other.stride, other.dtype, other.gap)


def run_of(array: Array) -> Run:
    count, gap = (array.shape[1], array.strides[1]) if array.ndim == 2 else (1, array.itemsize)
    return Run(array.ctypes.data, array.strides[0], array.dtype, count, gap)


def runs_of(arrays: Sequence[Array]) -> list[Run]:
    """The columns of a row-major array are one run, even if they come separately."""
    runs: list[Run] = []
    for run in map(run_of, arrays):
        if runs and runs[-1].goes_on_with(run):
            runs[-1].count += run.count
        elif run.count:
            runs.append(run)
    return runs


def columns_of(runs: list[Run]) -> Array:
    """Four lines: each column's address, stride and kind, and the first of four to read it with, or else -1."""
    firsts = [(r.address, r.stride, KINDS[r.dtype] + SIDE_BY_SIDE * (r.stride == r.dtype.itemsize), -1) for r in runs]
    columns, first = np.array(firsts, np.int64).T.repeat([run.count for run in runs], axis=1), 0
    for run in runs:
        if run.count > 1:
            places = np.arange(run.count)
            columns[0, first : first + run.count] += run.gap * places
            if run.by_fours:
                columns[3, first : first + run.count] = first + np.minimum(places, run.count - 4)
        first += run.count
    return columns


def lines_of_a_row(runs: list[Run]) -> Array:
    """An address in each cache line of the first row, with its row stride."""
    starts = [(address, run.stride) for run in runs if run.stride for address in run.line_starts]
    return np.array(starts, np.int64).reshape(-1, 2)


def requests_of(runs: list[Run], height: int, later_sweeps: int) -> Array:
    """The first panel's cache lines, shared out between a kernel's sweeps along a panel: to fill it, and later ones.

    Each line of the result is a series of requests: the first one's start, the row stride, the bytes that a request
    advances for each row of its sweep, the bytes from one request to the next, and their number.
    """
    requests: list[int] = []
    n_columns = sum(run.count for run in runs if run.stride)
    for run in (run for run in runs if run.stride):
        if abs(run.gap) > abs(run.stride) or (run.count == 1 and run.stride == run.gap):  # column-major
            requests += run.address, run.stride, run.stride, run.gap, run.count
            continue
        lowest, span, stride, size = run.lowest, run.span, run.stride, abs(run.stride)
        n_sweeps = (run.count // 4 if run.by_fours else run.count) + later_sweeps * run.count // n_columns
        if size <= span + LINE:
            step = min(-(-size // n_sweeps), LINE // 8)
            requests += lowest, stride, step * stride // size, height * step * stride // size, -(-size // step)
        elif n_sweeps >= height:  # whole lines lie between the rows
            requests += lowest, stride, -(-(span + LINE) // height), stride, height
        else:
            for start in run.line_starts:
                requests += start, stride, stride // 8, stride * height // 8, 8
    return np.array(requests, np.int64).reshape(-1, 5)
