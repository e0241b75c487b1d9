"""The cost and its derivatives in NumPy, for rows in memory that a descent comes back to."""

from functools import reduce
from operator import add
from typing import Any

import numpy as np

from gradfit.data.block import Block, Coded
from gradfit.descent import plain
from gradfit.descent.question import Question, Totals
from gradfit.maths import losses
from gradfit.maths.basis import Basis
from gradfit.maths.coordinates import Coordinates
from gradfit.maths.sums import gram_of
from gradfit.maths.types import Array

# Up to this many stored values, SciPy's products take less time than handing the rows to threads.
_FEW_ENTRIES = 300_000
_MOST_SCORES = 1 << 22  # several arrays of this size are kept
_PAIR_CELLS = 1 << 24


class Walked:
    """What the losses need of the rows: their scores, and the sums of their terms."""

    def __init__(self, block: Block, coordinates: Coordinates, classes: tuple[Any, ...]) -> None:
        self.weights = block.weights
        self._theta: Array | None = None
        if isinstance(block.target, Coded):
            self.labels = block.target.on(classes)
            is_label = self.labels == np.arange(len(classes))[:, None]
            self.target = 1.0 - 2.0 * is_label[1] if len(classes) == 2 else is_label.astype(np.float64)
        else:
            self.target = coordinates.walked_target(block.target)

    def scores(self, theta: Array) -> Array:
        """One row for each row of theta."""
        raise NotImplementedError

    def summed(self, slopes: Array) -> Array:
        """The transpose of `scores`."""
        raise NotImplementedError

    def gram(self, bends: Array) -> Array:
        raise NotImplementedError

    def totals(self, question: Question) -> Totals:
        theta, along, n_classes = question.theta, question.direction, len(question.classes)
        if theta is not self._theta and (n_classes or along is None):
            losses_at = self._squares if not n_classes else self._two_classes if n_classes == 2 else self._softmax
            row_losses, self._slopes, is_wrong = losses_at(theta)
            self._theta, self._cost = theta, self._total(row_losses)
            self._wrong = np.count_nonzero(is_wrong) if self.weights is None else self._total(is_wrong)
        if along is not None:
            return Totals(0.0, self.summed(self._weighted(self._slope_changes(along, n_classes))))
        result = Totals(self._cost, self.summed(self._weighted(self._slopes)), float(self._wrong))
        if question.with_hessian and n_classes:
            result.hessian = self._hessian(*theta.shape)
        return result

    def bends(self) -> Array:
        """For two classes, the curvature of each row's loss at the last theta."""
        return losses.class_coupling(*self._shares)  # type: ignore[no-any-return]

    def _weighted(self, values: Array) -> Array:
        return values if self.weights is None else values * self.weights

    def _total(self, values: Array) -> float:
        return float(self._weighted(values).sum())

    def _squares(self, theta: Array) -> tuple[Array, Array, Array]:
        residuals = self.scores(theta) - self.target
        return losses.squared_loss(residuals), residuals, np.False_  # type: ignore[return-value]

    def _two_classes(self, theta: Array) -> tuple[Array, Array, Array]:
        """With each row's own class as the reference, which takes half the work. The target holds the signs."""
        scores = self.scores(theta)[0]
        rival = scores * self.target
        top = np.maximum(rival, 0.0)
        own_odds, rival_odds = losses.odds(0.0, top), losses.odds(rival, top)
        all_odds = own_odds + rival_odds
        self._shares: Any = own_odds / all_odds, rival_odds / all_odds
        return losses.log_loss(0.0, top, all_odds), (self._shares[1] * self.target)[None], (scores > 0) != self.labels

    def _softmax(self, theta: Array) -> tuple[Array, Array, Array]:
        scores = plain.class_scores(self.scores(theta), len(self.target))
        row_losses, self._shares, slopes = plain.softmax(scores, self.target, len(theta))
        return row_losses, slopes, plain.likeliest(scores) != self.labels

    def _slope_changes(self, along: Array, n_classes: int) -> Array:
        if n_classes <= 2:
            return self.scores(along) * self.bends() if n_classes else self.scores(along)
        shares, changes = self._shares, plain.class_scores(self.scores(along), n_classes)
        return losses.slope_change(shares, changes, (shares * changes).sum(axis=0))[-len(along) :]  # type: ignore[no-any-return]

    def _hessian(self, n_free: int, size: int) -> Array:
        shares, hessian = self._shares, np.empty((n_free, size) * 2)
        free = len(shares) - n_free
        for a in range(n_free):
            for b in range(a + 1):
                others = shares[free + b] if b < a else reduce(add, (s for k, s in enumerate(shares) if k != free + a))
                gram = self.gram(self._weighted(losses.class_coupling(shares[free + a], others)))
                hessian[a, :, b] = hessian[b, :, a] = gram if a == b else -gram
        return hessian


class Copied(Walked):
    """A scaled design, which a small job keeps for all its steps."""

    def __init__(self, block: Block, coordinates: Coordinates, classes: tuple[Any, ...]) -> None:
        super().__init__(block, coordinates, classes)
        self.terms = coordinates.pull_rows(plain.design(block, coordinates.basis)[:-1])

    def scores(self, theta: Array) -> Array:
        return theta.dot(self.terms)  # type: ignore[no-any-return]

    def summed(self, slopes: Array) -> Array:
        return slopes.dot(self.terms.T)  # type: ignore[no-any-return]

    def gram(self, bends: Array) -> Array:
        return gram_of(self.terms, bends)


class Uncopied(Walked):
    """Plain columns as they lie, centred and scaled in the arithmetic alone. They give no matrix."""

    def __init__(self, block: Block, coordinates: Coordinates, classes: tuple[Any, ...]) -> None:
        super().__init__(block, coordinates, classes)
        self.block, self.coordinates = block, coordinates
        self._by_column = None if block.sparse is None else block.sparse.T

    @staticmethod
    def parts_of(block: Block, basis: Basis, n_free: int) -> list[Block]:
        """Runs of rows for threads to share, or none where a kernel would be quicker or keep more digits."""
        numbers = block.numbers
        if basis.is_curved or block.categories or (basis.n_columns and not plain.is_near_zero(basis)):
            return []
        if block.n_rows * n_free > _MOST_SCORES:
            return []
        # A kernel sweeps the rows once for each class.
        if block.sparse is not None:
            return [block] if block.n_cells < _FEW_ENTRIES or n_free > 8 else []
        if not (isinstance(numbers, np.ndarray) and numbers.dtype == np.float64):
            return []
        # Its panel of so many column-major terms would not stay in the cache.
        if numbers.strides[0] != 8 and not (numbers.strides[1] == 8 and n_free > 4):
            return []
        n_parts = 2 << (block.n_cells // _PAIR_CELLS).bit_length()  # by the size alone, as for the kernels
        step = max(-(-block.n_rows // n_parts), 256)
        return [block[start : start + step] for start in range(0, block.n_rows, step)]

    def scores(self, theta: Array) -> Array:
        return plain.line_scores(self.block, self.coordinates.basis, self.coordinates.push(theta))

    def summed(self, slopes: Array) -> Array:
        basis, parts = self.coordinates.basis, [slopes.sum(axis=1, keepdims=True)]
        if basis.n_columns:
            parts.append((slopes @ self.block.by_column().T - parts[0] * basis.center[:-1]) * basis.scale[:-1])
        if self._by_column is not None:
            parts.append((self._by_column @ slopes.T).T)
        return self.coordinates.pull(np.concatenate(parts, axis=1))


def totals(block: Block, question: Question) -> Totals:
    coordinates = question.coordinates
    parts = (Copied(piece, coordinates, question.classes) for piece in plain.pieces(block, coordinates.basis))
    return reduce(add, (part.totals(question) for part in parts))
