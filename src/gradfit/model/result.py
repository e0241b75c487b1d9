"""`Fit`: the answer, how sure it is, and how the descent got there."""

import math
import os
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from gradfit.data.block import Block
from gradfit.data.schema import Schema
from gradfit.descent.history import History
from gradfit.descent.loop import Step
from gradfit.descent.problem import Optimum, Problem, Status
from gradfit.descent.tuning import Tuning
from gradfit.errors import DivergedError, OptionError
from gradfit.maths.coordinates import Coordinates, unscaled
from gradfit.maths.transfer import convert
from gradfit.maths.types import Array
from gradfit.model import inference, predicting, scoring
from gradfit.model.model import Model
from gradfit.model.options import FitOptions
from gradfit.model.outcome import DegreeScore, Outcome
from gradfit.model.terms import term_names


@dataclass(eq=False)
class Origin:
    """What the pictures need. A loaded model has none, and a pickled one has no sample."""

    problem: Problem
    optimum: Optimum
    steps: list[Step] | History
    coordinates: Coordinates
    tuning: Tuning | None

    def __getstate__(self) -> dict[str, Any]:
        problem, optimum = self.problem, self.optimum
        if optimum.determined is not None:  # these may be the rows themselves, in turn; their span is all that counts
            optimum = replace(optimum, determined=np.linalg.qr(optimum.determined).R)
        problem = replace(problem, survey=replace(problem.survey, sample=None))
        return {**vars(self), "problem": problem, "optimum": optimum}


class _Fact[T]:
    """A field of the fit's outcome, read as an attribute of the fit."""

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __get__(self, fit: Fit | None, owner: type) -> T:
        return self if fit is None else getattr(fit.outcome, self.name)  # type: ignore[return-value]


class Fit:
    """The result of `gradfit.fit`. Printing it gives the summary.

    `theta`, `stderr` and `pvalues` line up with `terms`, in the user's units with the intercept first. With
    more than two classes they have one row for each class. Where a figure does not exist it is NaN.
    """

    status = _Fact[Status]()
    diagnosis = _Fact[str]()
    n_iter = _Fact[int]()
    n_rows = _Fact[int]()
    rows_dropped = _Fact[int]()
    missing_by_column = _Fact[dict[str, int]]()
    degree = _Fact[int]()
    degree_scores = _Fact[tuple[DegreeScore, ...]]()
    error = _Fact[float]()
    dependent = _Fact[tuple[str, ...]]()
    rss = _Fact[float]()
    tss = _Fact[float]()
    log_loss = _Fact[float]()
    accuracy = _Fact[float]()
    learning_rate = _Fact[float]()
    notes = _Fact[tuple[str, ...]]()

    def __init__(
        self, model: Model, theta: Array, outcome: Outcome, options: FitOptions, origin: Origin | None = None
    ) -> None:
        self.model, self.theta, self.outcome, self.options, self.origin = model, theta, outcome, options, origin

    @property
    def schema(self) -> Schema:
        return self.model.schema

    @property
    def stopped_unasked(self) -> bool:
        """Whether it ended short of the optimum though the `stop` option did not ask for that."""
        return self.status == "stopped" and not self.outcome.asked_to_stop

    @property
    def loss(self) -> str:
        return "logistic" if self.model.is_classifier else "squared"

    @property
    def classes(self) -> Array | None:
        return self.model.labels if self.model.is_classifier else None

    @property
    def sample(self) -> Block | None:
        """At most 5,000 of the rows, for pictures."""
        return self.origin.problem.survey.sample if self.origin else None

    @cached_property
    def terms(self) -> list[str]:
        return term_names(self.schema, self.model.basis, self.model.kept)

    @property
    def history(self) -> History:
        """Empty for a loaded model."""
        origin = self.origin
        if origin is None:
            return History([], unscaled(self.model.basis, self.model.kept))
        if not isinstance(origin.steps, History):
            origin.steps = History(origin.steps, origin.coordinates, len(origin.problem.classes))
        return origin.steps

    @property
    def r2(self) -> float:
        """Without an intercept this is the uncentred R², as in R and NIST, and `tss` is uncentred too."""
        return 1 - self.outcome.unexplained

    @property
    def rank(self) -> int:
        return self.model.uncertainty.rank

    @property
    def adjusted_r2(self) -> float:
        spare = self.n_rows - self.rank
        return 1 - (1 - self.r2) * (self.n_rows - self.options.fit_intercept) / spare if spare > 0 else math.nan

    @property
    def residual_std(self) -> float:
        return self.model.uncertainty.residual_std

    @property
    def f_statistic(self) -> float:
        explaining, spare = self.rank - self.options.fit_intercept, self.model.uncertainty.degrees_of_freedom
        share, is_constant = self.outcome.unexplained, self.model.low[-1] == self.model.high[-1] and not self.tss
        if self.model.uncertainty.parts is None or self.model.is_classifier or not explaining or is_constant:
            return math.nan
        return max(1 - share, 0.0) / explaining / (share / spare) if share else math.inf

    @cached_property
    def stderr(self) -> Array:
        model, errors = self.model, np.full(self.theta.shape, np.nan)
        if model.uncertainty.parts is not None:
            # In units that are powers of two near the basis's own, so that no step on the way overflows.
            basis, by_class = model.basis, errors.reshape(-1, len(model.kept))
            exponents = np.frexp(basis.scale)[1]
            parts = convert(model.uncertainty.parts, basis, basis.powers_of(0.0, np.ldexp(1.0, exponents)), shift=False)
            powers = np.full(basis.size, -exponents[-1])
            powers[: basis.n_polynomial] += [sum(exponents[c] * p for c, p in m) for m in basis.terms.monomials]
            with np.errstate(over="ignore"):
                sizes = np.ldexp(np.hypot.reduce(parts, axis=0, initial=0.0), powers)
            by_class[-parts.shape[1] :] = sizes[:, model.kept]
            if self.dependent:
                by_class[:, np.isin(self.terms, self.dependent)] = np.nan
        return errors

    @property
    def tvalues(self) -> Array:
        """t for squared loss, and z for logistic."""
        with np.errstate(all="ignore"):
            ratios: Array = self.theta / self.stderr
        return ratios

    @cached_property
    def pvalues(self) -> Array:
        return inference.two_sided_p(self.tvalues, self.model.uncertainty.degrees_of_freedom)

    def conf_int(self, level: float = 0.95) -> Array:
        """The lower and upper end for each coefficient, along the last axis."""
        if not 0 < level < 1:
            raise OptionError(f"level must lie between 0 and 1, as 0.95 does, not {level:g}.")
        reach = self.stderr * inference.critical_value(level, self.model.uncertainty.degrees_of_freedom)
        return np.stack([self.theta - reach, self.theta + reach], axis=-1)

    def predict(self, data: Any, interval: str | None = None, level: float = 0.95, **reading: Any) -> Any:
        """One value or label for each row; NaN or None where a table's row has a missing cell.

        `interval="confidence"` or `"prediction"` gives three columns: value, lower and upper.
        """
        return predicting.predict(self._usable(), data, interval, level, reading)

    def predict_proba(self, data: Any, **reading: Any) -> Any:
        """One column for each of `classes`."""
        return predicting.predict_proba(self._usable(), data, reading)

    def score(self, data: Any, target: Any = None, weights: Any = None, **reading: Any) -> float:
        """R² (always centred) or accuracy on other rows: `score(table)` or `score(X, y)`."""
        return scoring.score(self._usable(), data, target, weights, reading)

    def equation(self, style: str = "text") -> str:
        """The fitted function as `"text"`, `"latex"`, `"python"` or `"excel"`."""
        from gradfit.model.equation import write_equation

        self._usable()
        return write_equation(self, style)

    def trace(self) -> str:
        """The first steps in real numbers, then a thinned table of the rest."""
        from gradfit.model.trace import write_trace

        return write_trace(self)

    def as_json(self) -> dict[str, Any]:
        from gradfit.model.summary import as_json

        return as_json(self)

    def save(self, path: str | os.PathLike[str]) -> None:
        from gradfit.model.storage import save

        self._usable()
        save(self, path)

    def _usable(self) -> Model:
        if self.status == "diverged":
            raise DivergedError(f"This fit has no answer. {self.diagnosis}")
        return self.model

    def __repr__(self) -> str:
        from gradfit.model.summary import as_text

        return as_text(self)

    def _repr_html_(self) -> str:
        from gradfit.model.summary import as_html

        return as_html(self)
