"""The protocol between rows and the descent: measure each block, and merge the results."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

from gradfit.data.block import Block
from gradfit.data.schema import Column, Description, Schema

type Levels = tuple[Any, ...]

# Parsed blocks are kept for later passes up to this size, which holds the whole process under 600 MB.
KEPT_BYTES = 192 << 20


class Source(ABC):
    """Rows that can be read any number of times, the same each time."""

    # Names are settled before the first pass, kinds by its end, and levels only by `describe`.
    schema: Schema
    # Whether the rows lie in this process's memory.
    holds_rows = False

    @abstractmethod
    def reduce[T](self, measure: Callable[[Block], T], merge: Callable[[T, T], T]) -> T:
        """One pass: `merge` of `measure(block)` over the blocks, in a fixed order.

        `measure` gets no empty block, no row of weight zero, and no level that the block does not hold. It
        raises `NotFiniteError` on meeting a NaN or an infinity, so a source need not search for them
        beforehand. Both functions can be pickled. Having no rows at all is a `DataError`.
        """

    @abstractmethod
    def gather(self) -> Block:
        """All the rows as one block, for mini-batches; a `DataError` where they do not fit in memory."""

    def held(self) -> Source | None:
        """After a pass, the same rows as one block in memory, if that takes little room."""
        return None

    def describe(self, tally: Counter[Any], levels: tuple[Levels, ...], classes: Levels) -> Description:
        """The table as the first pass found it: its tally, each category's levels and the target's."""
        remaining = iter(levels)
        features = self.schema.features
        if levels:
            features = tuple(_with(c, next(remaining)) if c.kind == "category" else c for c in features)
        elif not classes:
            return Description(self.schema)
        return Description(replace(self.schema, features=features, target=_with(self.schema.target, classes)))

    def close(self) -> None:  # noqa: B027
        """Release what was kept for further passes."""


def _with(column: Column, levels: Levels) -> Column:
    return replace(column, levels=levels, labels=levels)


def merge_all[T](results: Iterable[T], merge: Callable[[T, T], T]) -> T | None:
    """Merge neighbours in a balanced tree, so that rounding grows with the logarithm of the count."""
    pending: list[tuple[int, T]] = []
    for result in results:
        height = 0
        while pending and pending[-1][0] == height:
            result, height = merge(pending.pop()[1], result), height + 1
        pending.append((height, result))
    if not pending:
        return None
    total = pending.pop()[1]
    while pending:
        total = merge(pending.pop()[1], total)
    return total
