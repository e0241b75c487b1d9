"""Puts one descent's questions to the rows, and keeps what makes the next answer quicker."""

from collections.abc import Iterable, Sequence
from functools import cached_property, partial, reduce
from operator import add
from typing import Any

import numpy as np

from gradfit.data.block import Block
from gradfit.data.source import Source
from gradfit.descent import passes
from gradfit.descent.problem import Problem
from gradfit.descent.question import Question, Totals
from gradfit.descent.sparse_powers import SparsePowers
from gradfit.descent.walked import Copied, Uncopied, Walked
from gradfit.maths.coordinates import Coordinates
from gradfit.maths.types import Array
from gradfit.threads import in_parallel, quiet_blas

_MOST_KEPT_CELLS, _RUN_CELLS = 1 << 23, 1 << 18
_MOST_TASKS = 8


class Reader:
    def __init__(self, problem: Problem, coordinates: Coordinates, rows: Source | None = None) -> None:
        """`rows` stand in for the problem's own, as a sample does."""
        source, sums = rows or problem.rows, problem.sums
        assert source is not None
        self.rows, self.coordinates, self.classes = source, coordinates, problem.classes
        self.weight: float
        n_rows, self.weight = (sums.n_rows, sums.weight) if rows is None else rows.reduce(_size, add)
        self.is_small = passes.is_small(n_rows * coordinates.basis.size, problem.n_free)
        self._is_one_block = problem.is_one_block or rows is not None
        self._may_keep = n_rows * coordinates.basis.size <= _MOST_KEPT_CELLS
        self._n_free, self._n_rows, self._sample = problem.n_free, n_rows, problem.survey.sample
        self._layouts: dict[Any, Any] = {}

    def ask(self, question: Question, by_products: bool) -> Totals:
        """A descent `by_products` has many columns, and many questions to come, of which none is for a matrix."""
        if by_products and self._uncopied:
            return _totals([[part] for part in self._uncopied], question)
        if self.is_small:
            return self.copied.totals(question)
        if question.row_by_row and self._is_one_block:
            return _totals(self._kept_copies if self._may_keep else self._copies(), question)
        if self._is_one_block:
            return passes.totals(question, self._block, self._layouts)
        if not question.row_by_row and self._held_powers:
            return self._held_powers.totals(question, passes.totals, True)
        totals: Totals = self.rows.reduce(partial(passes.totals, question), add)
        return totals

    @property
    def has_rows_at_hand(self) -> bool:
        """Whether a pass has nothing to parse or copy."""
        return self._is_one_block or self._held_powers is not None

    @cached_property
    def copied(self) -> Copied:
        return Copied(self._block, self.coordinates, self.classes)

    def _copies(self) -> list[Iterable[Copied]]:
        """For each task its runs of rows, copied as it comes to them. Each task holds a curvature of its own."""
        block, size = self._block, self.coordinates.basis.size
        step = max(_RUN_CELLS // size, 1024)
        runs = [block[at : at + step] for at in range(0, block.n_rows, step)]
        n_tasks = min(len(runs), _MOST_TASKS, _MOST_KEPT_CELLS // (size * self._n_free) ** 2 + 1)
        copy = partial(Copied, coordinates=self.coordinates, classes=self.classes)
        return [map(copy, runs[task::n_tasks]) for task in range(n_tasks)]

    @cached_property
    def _kept_copies(self) -> list[Iterable[Copied]]:
        """Rotating each row costs more than all else in a pass, so it is done once if there is room."""
        with quiet_blas:
            return in_parallel(list, self._copies())

    @cached_property
    def _held_powers(self) -> SparsePowers | None:
        """Sparse rows come in dense blocks, whose making and expanding would cost each pass ten times its sums."""
        if not (self.classes and self.rows.holds_rows and self._sample):
            return None
        powers = SparsePowers.of(self._sample, self.coordinates.basis)
        return powers if powers and powers.hold(self.rows, self._n_rows) else None

    @cached_property
    def _block(self) -> Block:
        return self.rows.gather()

    @cached_property
    def _uncopied(self) -> list[Uncopied]:
        if not self._is_one_block or (self.is_small and self._block.sparse is None):
            return []
        parts = Uncopied.parts_of(self._block, self.coordinates.basis, self._n_free)
        return [Uncopied(part, self.coordinates, self.classes) for part in parts]


def _totals(tasks: Sequence[Iterable[Walked]], question: Question) -> Totals:
    def summed(parts: Iterable[Walked]) -> Totals:
        return reduce(add, (part.totals(question) for part in parts))

    if len(tasks) == 1:
        return summed(tasks[0])
    with quiet_blas:
        return reduce(add, in_parallel(summed, tasks))


def _size(block: Block) -> Array:
    return np.array([block.n_rows, block.n_rows if block.weights is None else block.weights.sum()])
