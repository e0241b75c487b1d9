"""A fitted function, held in the basis it was fitted in, where predictions lose no digits."""

from dataclasses import dataclass

import numpy as np

from gradfit.data.block import Block
from gradfit.data.inputs import regrouped
from gradfit.data.schema import Schema
from gradfit.descent import passes, plain
from gradfit.errors import OptionError
from gradfit.maths.basis import Basis
from gradfit.maths.losses import odds
from gradfit.maths.types import Array
from gradfit.model.inference import critical_value

INTERVALS = ("confidence", "prediction")
_DENSIFIED_CELLS = 1 << 20


@dataclass(eq=False)
class Model:
    schema: Schema
    basis: Basis
    kept: Array
    coefficients: Array  # one row for each class that is not the reference; one row for squared loss
    # The fitted range of each numeric column, then of the target.
    low: Array
    high: Array
    # Independent parts of the coefficients' error, each one standard deviation long; None if unknown.
    uncertainty: Array | None = None
    residual_std: float = float("nan")
    degrees_of_freedom: int = 0
    why_no_uncertainty: str = ""

    @property
    def labels(self) -> Array:
        return np.array(self.schema.target.labels)

    @property
    def is_classifier(self) -> bool:
        return self.schema.target.kind == "category"

    def scores(self, block: Block) -> tuple[Array, bool]:
        """One row for each row of coefficients, in the target's units; and whether all are finite."""
        basis = self.basis
        coefficients = self.coefficients / basis.scale[-1]
        coefficients[:, 0] += basis.center[-1]
        return self._apply(coefficients, block)

    def _apply(self, coefficients: Array, block: Block) -> tuple[Array, bool]:
        n_sparse = self.basis.n_sparse
        step = max(1, _DENSIFIED_CELLS // len(self.schema.features or [0]))
        if block.sparse is not None and not n_sparse and block.n_rows > step:
            parts = [self._apply(coefficients, block[at : at + step]) for at in range(0, block.n_rows, step)]
            return np.concatenate([scores for scores, _ in parts], axis=1), all(ok for _, ok in parts)
        if not block.n_rows:
            return np.empty((len(coefficients), 0)), True
        with np.errstate(all="ignore"):
            return passes.scores(regrouped(block, self.schema, n_sparse), self.basis, coefficients)

    def predict(self, block: Block, interval: str | None = None, level: float = 0.95) -> Array:
        return self.predictions_from(self.scores(block)[0], block, interval, level)

    def predictions_from(self, scores: Array, block: Block, interval: str | None, level: float) -> Array:
        if interval is not None:
            return self._interval(scores[0], block, interval, level)
        if not self.is_classifier:
            return scores[0]  # type: ignore[no-any-return]
        best = (scores[0] > 0).view(np.int8) if len(self.labels) == 2 else self.class_scores(scores).argmax(axis=0)
        labels: Array = self.labels.take(best)
        return labels

    def class_scores(self, scores: Array) -> Array:
        """With the reference class's zeros."""
        return np.concatenate([np.zeros((len(self.schema.target.labels) - len(scores), scores.shape[1])), scores])

    def probabilities(self, block: Block) -> Array:
        return self.probabilities_from(self.scores(block)[0])

    def probabilities_from(self, scores: Array) -> Array:
        """One column for each class."""
        if not self.is_classifier:
            raise OptionError("Only a logistic fit has probabilities. Use predict, or fit with loss='logistic'.")
        shares = np.empty((len(self.schema.target.labels), scores.shape[1]))
        for at in range(0, scores.shape[1], 1 << 14):  # pieces that stay in the cache
            piece = self.class_scores(scores[:, at : at + (1 << 14)])
            piece = odds(piece, piece.max(axis=0))
            np.divide(piece, piece.sum(axis=0), out=shares[:, at : at + (1 << 14)])
        return shares.T

    def _interval(self, values: Array, block: Block, interval: str, level: float) -> Array:
        if interval not in INTERVALS or not 0 < level < 1:
            raise OptionError("interval must be 'confidence' or 'prediction', with a level between 0 and 1.")
        if self.is_classifier:
            raise OptionError("A logistic fit has no intervals. Use predict_proba for its uncertainty.")
        if self.uncertainty is None:
            raise OptionError(f"This fit has no intervals, because {self.why_no_uncertainty}.")
        # In the basis's units, so that the squares stay in range.
        unit, parts = self.basis.scale[-1], self.uncertainty[:, 0]
        result = np.empty((3, block.n_rows))
        result[0], reach = values, result[2]
        step = max(1024, (1 << 21) // len(parts))
        for at in range(0, block.n_rows, step):
            errors = self._apply(parts, block[at : at + step])[0]
            np.einsum("ij,ij->j", errors, errors, out=reach[at : at + step])
        reach += (self.residual_std * unit) ** 2 * (interval == "prediction")
        np.sqrt(reach, out=reach)
        reach *= critical_value(level, self.degrees_of_freedom) / unit
        np.subtract(values, reach, out=result[1])
        reach += values
        return result.T

    def count_outside(self, block: Block) -> int:
        """How many rows have a number outside the range that was fitted."""
        block, count = regrouped(block, self.schema, self.basis.n_sparse), 0
        for piece in plain.pieces(block, self.basis):
            columns = plain.raw_columns(piece)[:-1]
            count += ((columns < self.low[:-1, None]) | (columns > self.high[:-1, None])).any(axis=0).sum()
        return int(count)
