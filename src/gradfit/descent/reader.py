"""Puts one descent's questions to the rows, and keeps what makes the next answer quicker."""

from functools import cached_property, partial, reduce
from operator import add
from typing import Any

import numpy as np

from gradfit.data.block import Block
from gradfit.data.source import Source
from gradfit.descent import passes
from gradfit.descent.problem import Problem
from gradfit.descent.question import Question, Totals
from gradfit.descent.threads import in_parallel, quiet_blas
from gradfit.descent.walked import Copied, Uncopied
from gradfit.maths.coordinates import Coordinates
from gradfit.maths.types import Array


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
        self._n_free = problem.n_free
        self._layouts: dict[Any, Any] = {}

    def ask(self, question: Question, by_products: bool) -> Totals:
        """A descent `by_products` has many columns, and many questions to come, of which none is for a matrix."""
        if by_products and len(parts := self._uncopied) == 1:
            return parts[0].totals(question)
        if by_products and parts:
            with quiet_blas:
                each: list[Totals] = in_parallel(lambda part: part.totals(question), parts)
            return reduce(add, each)
        if self.is_small:
            return self.copied.totals(question)
        if self._is_one_block:
            return passes.totals(question, self._block, self._layouts)
        totals: Totals = self.rows.reduce(partial(passes.totals, question), add)
        return totals

    @cached_property
    def copied(self) -> Copied:
        return Copied(self._block, self.coordinates, self.classes)

    @cached_property
    def _block(self) -> Block:
        return self.rows.gather()

    @cached_property
    def _uncopied(self) -> list[Uncopied]:
        if not self._is_one_block or (self.is_small and self._block.sparse is None):
            return []
        parts = Uncopied.parts_of(self._block, self.coordinates.basis, self._n_free)
        return [Uncopied(part, self.coordinates, self.classes) for part in parts]


def _size(block: Block) -> Array:
    return np.array([block.n_rows, block.n_rows if block.weights is None else block.weights.sum(dtype=float)])
