"""Where a block's columns lie in memory, and in what order their cache lines are asked for."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from gradfit.data.chunked import Chunked
from gradfit.descent.compiled.jit import kernel
from gradfit.descent.compiled.memory import DTYPES, LINE, SIDE_BY_SIDE
from gradfit.maths.types import Array

KINDS = {dtype: kind for kind, dtype in enumerate(DTYPES)}
_FEW_COLUMNS = 32


@dataclass(slots=True)
class Run:
    """Columns of one dtype whose values in a row are `gap` bytes apart."""

    address: int
    stride: int
    dtype: np.dtype[np.generic]
    count: int
    gap: int

    @property
    def together(self) -> int:
        """How many of them one sweep can read."""
        is_readable = self.gap == 8 and self.dtype == np.float64 and (self.count >= 4 or self.stride == 8 * self.count)
        return min(self.count, 4) if is_readable else 1

    @property
    def is_column_major(self) -> bool:
        return self.count > 1 and abs(self.gap) > abs(self.stride)

    @property
    def parts(self) -> list[Run]:
        """Apart, each of a few column-major columns can be asked for over several sweeps."""
        if not self.is_column_major or self.count > _FEW_COLUMNS:
            return [self]
        return [Run(self.address + self.gap * c, self.stride, self.dtype, 1, self.gap) for c in range(self.count)]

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

    def goes_on_with(self, other: Run) -> bool:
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


@kernel
def _address(array: Array) -> int:
    """Several times quicker than from Python."""
    return int(array.ctypes.data)


class Chunks:
    """Where each column's row 0 would lie if the whole were laid out as in each stretch between the ends of chunks."""

    def __init__(self, columns: Sequence[Array | Chunked], picked: Array) -> None:
        chunked = {at: column for at, column in enumerate(columns) if isinstance(column, Chunked)}
        self._cuts = sorted({start for column in chunked.values() for start in column.starts})
        # From address 0, so that a kernel which is not given a stretch fails at once.
        self.runs = [Run(0, c.dtype.itemsize, c.dtype, 1, 0) if isinstance(c, Chunked) else run_of(c) for c in columns]
        self._shifts = np.zeros((len(self._cuts) - 1, len(columns)), np.int64)
        for at, column in chunked.items():
            starts = np.array(column.starts[:-1])
            origins = np.array(list(map(_address, column.chunks))) - starts * column.dtype.itemsize
            self._shifts[:, at] = origins[starts.searchsorted(self._cuts[:-1], "right") - 1]
        self._request_shifts = self._shifts[:, [run.stride != 0 for run in self.runs]]  # a single column has one
        if len(picked):
            self._cuts = picked.searchsorted(self._cuts).tolist()

    def between(
        self, start: int, stop: int, columns: Array, requests: Array
    ) -> Iterator[tuple[Array, Array, int, int]]:
        """For each stretch of these rows: the `columns_of` and `requests_of` its runs, and its start and stop."""
        cuts = self._cuts
        for at in range(bisect_right(cuts, start) - 1, bisect_left(cuts, stop)):
            own_columns, own_requests = columns.copy(), requests.copy()
            own_columns[0] += self._shifts[at]
            own_requests[:, 0] += self._request_shifts[at]
            yield own_columns, own_requests, max(start, cuts[at]), min(stop, cuts[at + 1])


def columns_of(runs: list[Run]) -> Array:
    """Five lines: each column's address, stride and kind, how many are read together, and the first of those."""
    firsts = [
        (r.address, r.stride, KINDS[r.dtype] + SIDE_BY_SIDE * (r.stride == r.dtype.itemsize), r.together, 0)
        for r in runs
    ]
    columns, first = np.array(firsts, np.int64).T.repeat([run.count for run in runs], axis=1), 0
    for run in runs:
        if run.count > 1:
            places = np.arange(run.count)
            columns[0, first : first + run.count] += run.gap * places
            columns[4, first : first + run.count] = first + np.minimum(places, run.count - run.together)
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
    n_columns, n_done = sum(run.count for run in runs if run.stride), 0
    for run in (part for whole in runs if whole.stride for part in whole.parts):
        share = later_sweeps * (n_done + run.count) // n_columns - later_sweeps * n_done // n_columns
        n_done, n_sweeps = n_done + run.count, run.count // run.together + share
        if run.is_column_major:
            requests += run.address, run.stride, run.stride, run.gap, run.count
            continue
        lowest, span, stride, size = run.lowest, run.span, run.stride, abs(run.stride)
        if size <= span + LINE:
            step = min(-(-size // n_sweeps), LINE // 8)
            requests += lowest, stride, step * stride // size, height * step * stride // size, -(-size // step)
        elif n_sweeps >= height:  # whole lines lie between the rows
            requests += lowest, stride, -(-(span + LINE) // height), stride, height
        else:
            for start in run.line_starts:
                requests += start, stride, stride // 8, stride * height // 8, 8
    return np.array(requests, np.int64).reshape(-1, 5)
