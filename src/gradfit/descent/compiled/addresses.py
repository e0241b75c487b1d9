"""Where a block's columns lie in memory, and in what order their cache lines are asked for."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gradfit.descent.compiled.memory import DTYPES, LINE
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

    def goes_on_with(self, other: "Run") -> bool:
        ending = self.address + self.gap * self.count, self.stride, self.dtype, self.gap
        return ending == (other.address, other.stride, other.dtype, other.gap)


def runs_of(arrays: Sequence[Array]) -> list[Run]:
    """A row-major array is one run, even if it comes as separate columns. Any other column is its own."""
    runs: list[Run] = []
    for array in arrays:
        count, gap = (array.shape[1], array.strides[1]) if array.ndim == 2 else (1, array.itemsize)
        run = Run(array.ctypes.data, array.strides[0], array.dtype, count, gap)
        if abs(gap) > abs(run.stride):
            runs += [Run(run.address + gap * column, run.stride, run.dtype, 1, gap) for column in range(count)]
        elif runs and runs[-1].goes_on_with(run):
            runs[-1].count += count
        elif count:
            runs.append(run)
    return runs


def columns_of(runs: list[Run]) -> Array:
    """For each column: its address, stride and kind, and the first of four to read it with, or else -1."""
    columns: list[int] = []
    for run in runs:
        first, kind = len(columns) // 4, KINDS[run.dtype] + len(DTYPES) * (run.stride == run.dtype.itemsize)
        by_fours, last_four = run.by_fours, run.count - 4
        for place in range(run.count):
            four = first + min(place, last_four) if by_fours else -1
            columns += run.address + run.gap * place, run.stride, kind, four
    return np.array(columns, np.int64).reshape(-1, 4)


def requests_of(runs: list[Run], height: int, later_sweeps: int) -> Array:
    """The first panel's cache lines, shared out between a kernel's sweeps along a panel: to fill it, and later ones.

    Each line of the result is a series of requests: the first one's start, the row stride, the bytes that a request
    advances for each row of its sweep, the bytes from one request to the next, and their number.
    """
    requests: list[int] = []
    n_columns = sum(run.count for run in runs if run.stride)
    for run in (run for run in runs if run.stride):
        stride, size, across = run.stride, abs(run.stride), run.gap * (run.count - 1)
        lowest, span = run.address + min(across, 0), abs(across) + run.dtype.itemsize
        n_sweeps = (run.count // 4 if run.by_fours else run.count) + later_sweeps * run.count // n_columns
        if size <= span + LINE:
            step = min(-(-size // n_sweeps), LINE // 8)
            requests += lowest, stride, step * stride // size, height * step * stride // size, -(-size // step)
        elif n_sweeps >= height:  # whole lines lie between the rows
            requests += lowest, stride, -(-(span + LINE) // height), stride, height
        else:
            for offset in (*range(0, span - 1, LINE), span - 1):
                requests += lowest + offset, stride, stride // 8, stride * height // 8, 8
    return np.array(requests, np.int64).reshape(-1, 5)
