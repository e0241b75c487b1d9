"""A fitted function, held in the basis it was fitted in, where predictions lose no digits."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from gradfit.data.arrays import regrouped
from gradfit.data.block import Block
from gradfit.data.schema import Schema
from gradfit.descent import passes, plain
from gradfit.errors import OptionError
from gradfit.maths.basis import Basis
from gradfit.maths.losses import odds, odds_of_two
from gradfit.maths.terms import polynomial_terms
from gradfit.maths.transfer import convert
from gradfit.maths.types import Array
from gradfit.model.inference import critical_value
from gradfit.model.signs import check_signs
from gradfit.model.uncertainty import Later, Uncertainty
from gradfit.threads import in_parallel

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
    later: Later[Uncertainty]

    @property
    def uncertainty(self) -> Uncertainty:
        return self.later.value

    @property
    def labels(self) -> Array:
        return np.array(self.schema.target.labels)

    @property
    def is_classifier(self) -> bool:
        return self.schema.target.kind == "category"

    def scores(self, block: Block) -> tuple[Array, bool]:
        """One row for each row of coefficients, in the target's units; and whether all are finite."""
        if block.tally:
            check_signs(block.tally, self.schema, self.low, self.high)
        return self._apply(self._in_target_units(), block)

    def scores_of_sparse(self, matrix: Any) -> Array | None:
        """By SciPy, in any format; turning it into rows would take longer. None unless that gives finite ones."""
        if (
            self._raw_order is None
            or matrix.shape[1:] != (len(self._raw_order) - 1,)
            or matrix.dtype.kind not in "fiub"
        ):
            return None
        raw = self._on_raw_columns(self._in_target_units())
        scores: Array = (matrix @ raw[:, 1:].T).T + raw[:, :1]
        return scores if np.isfinite(scores).all() else None

    def _in_target_units(self) -> Array:
        if self.is_classifier:
            return self.coefficients
        coefficients: Array = self.coefficients / self.basis.scale[-1]
        coefficients[:, 0] += self.basis.center[-1]
        return coefficients

    def _on_raw_columns(self, coefficients: Array) -> Array:
        assert self._raw_order is not None
        basis = self.basis
        units = np.append(np.ones(basis.n_columns), basis.scale[-1])
        return convert(coefficients, basis, basis.powers_of(0.0, units), shift=False).take(self._raw_order, axis=1)

    def _apply(self, coefficients: Array, block: Block) -> tuple[Array, bool]:
        basis, n_sparse = self.basis, self.basis.n_sparse
        is_all_sparse = block.sparse is not None and not len(block.columns)
        if is_all_sparse and basis.n_columns and block.n_rows and self._raw_order is not None:
            # Taking the columns apart would cost more than the scores.
            all_sparse = Basis(polynomial_terms((), 1), np.zeros(1), np.ones(1), False, (), basis.size - 1)
            with np.errstate(all="ignore"):
                return passes.scores(block, all_sparse, self._on_raw_columns(coefficients))
        step = max(1, _DENSIFIED_CELLS // len(self.schema.features or [0]))
        if block.sparse is not None and not n_sparse and block.n_rows > step:
            parts = [self._apply(coefficients, block[at : at + step]) for at in range(0, block.n_rows, step)]
            return np.concatenate([scores for scores, _ in parts], axis=1), all(ok for _, ok in parts)
        if not block.n_rows:
            return np.empty((len(coefficients), 0)), True
        with np.errstate(all="ignore"):
            return passes.scores(regrouped(block, self.schema, n_sparse), self.basis, coefficients)

    @cached_property
    def _raw_order(self) -> Array | None:
        """The terms in the order of the features, if these can be used as they are at the price of a few bits."""
        if self.basis.is_curved or self.basis.levels or not plain.is_near_zero(self.basis):
            return None
        places = [np.array([-1]), self.schema.positions("number", "date"), self.schema.positions("sparse")]
        return np.argsort(np.concatenate(places), kind="stable")

    def predict(self, block: Block, interval: str | None = None, level: float = 0.95) -> Array:
        return self.predictions_from(self.scores(block)[0], block, interval, level)

    def predictions_from(self, scores: Array, block: Block, interval: str | None, level: float) -> Array:
        if interval is not None:
            return self._interval(scores[0], block, interval, level)
        if not self.is_classifier:
            return scores[0]  # type: ignore[no-any-return]
        labels = self.labels
        if len(labels) == 2:
            return labels.take((scores[0] > 0).view(np.int8))  # type: ignore[no-any-return]
        return labels.take(np.concatenate(self._by_runs(scores, lambda _, run: plain.likeliest(run))))

    def class_scores(self, scores: Array) -> Array:
        """With the reference class's zeros."""
        return plain.class_scores(scores, len(self.schema.target.labels))

    def _by_runs[T](self, scores: Array, task: Callable[[slice, Array], T]) -> list[T]:
        """The task is given each run of rows that stays in the cache, with their `class_scores`."""
        step = max((1 << 16) // (len(scores) + 1), 1024)
        runs = [slice(at, at + step) for at in range(0, scores.shape[1] or 1, step)]
        return in_parallel(lambda rows: task(rows, self.class_scores(scores[:, rows])), runs)

    def probabilities(self, block: Block) -> Array:
        return self.probabilities_from(self.scores(block)[0])

    def probabilities_from(self, scores: Array) -> Array:
        """One column for each class."""
        if not self.is_classifier:
            raise OptionError("Only a logistic fit has probabilities. Use predict, or fit with loss='logistic'.")
        shares = np.empty((len(self.schema.target.labels), scores.shape[1]))

        def share_out(rows: slice, run: Array) -> None:
            top = run.max(axis=0)
            run = odds(run, top) if len(run) > 2 else odds_of_two(run, top, odds(run.min(axis=0), top))
            np.divide(run, run.sum(axis=0), out=shares[:, rows])

        self._by_runs(scores, share_out)
        return shares.T

    def _interval(self, values: Array, block: Block, interval: str, level: float) -> Array:
        if interval not in INTERVALS or not 0 < level < 1:
            raise OptionError("interval must be 'confidence' or 'prediction', with a level between 0 and 1.")
        if self.is_classifier:
            raise OptionError("A logistic fit has no intervals. Use predict_proba for its uncertainty.")
        if (uncertainty := self.uncertainty).parts is None:
            raise OptionError(f"This fit has no intervals, because {uncertainty.why_no_parts}.")
        # In the basis's units, so that the squares stay in range.
        unit, parts = self.basis.scale[-1], uncertainty.parts[:, 0]
        result = np.empty((3, block.n_rows))
        result[0], reach = values, result[2]
        step = max(1024, (1 << 21) // max(len(parts), 1))
        for at in range(0, block.n_rows, step):
            errors = self._apply(parts, block[at : at + step])[0]
            np.einsum("ij,ij->j", errors, errors, out=reach[at : at + step])
        reach += (uncertainty.residual_std * unit) ** 2 * (interval == "prediction")
        np.sqrt(reach, out=reach)
        reach *= critical_value(level, uncertainty.degrees_of_freedom) / unit
        np.subtract(values, reach, out=result[1])
        reach += values
        return result.T

    def count_outside(self, block: Block) -> int:
        """How many rows have a number outside the range that was fitted."""
        block, count = regrouped(block, self.schema, self.basis.n_sparse), 0
        for piece in plain.pieces(block, self.basis):
            columns = plain.raw_columns(piece)[:-1]
            count += int(((columns < self.low[:-1, None]) | (columns > self.high[:-1, None])).any(axis=0).sum())
        return count
