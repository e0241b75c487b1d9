"""What is to be minimised, and what finding its optimum yields."""

from copy import copy
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Literal

import numpy as np

from gradfit.data.source import Source
from gradfit.descent import passes
from gradfit.descent.loop import Reason, Step, Stopping
from gradfit.descent.settings import Options
from gradfit.descent.survey import Survey
from gradfit.errors import DataError, OptionError
from gradfit.maths.coordinates import Coordinates, standardized
from gradfit.maths.doubled import Doubled
from gradfit.maths.penalty import Penalty
from gradfit.maths.sums import FewRowSums, PutOffSums, Sums, are_under_matrix, outnumber
from gradfit.maths.terms import MAX_TERMS, MOST_COEFFICIENTS
from gradfit.maths.types import EPSILON, Array

type Status = Literal["converged", "stopped", "diverged", "separated"]

# From this many, a pass for the logistic curvature costs as much as two for the gradient.
MANY_COEFFICIENTS = 40


@dataclass(eq=False)
class Problem:
    survey: Survey
    kept: Array  # the terms of the basis that are fitted, in the user's order
    options: Options
    rows: Source | None  # None where they cannot be read again
    # Another problem's scaled coordinates, for a sample that stands in for its rows.
    borrowed: Coordinates | None = None
    # Whether the optimum needs no digits beyond `tol`: mini-batches are judged by it, but take no gradient from it.
    is_yardstick: bool = False
    # Where to start, in the scaled coordinates, if a like problem has just been solved.
    warm: Array | None = None
    settled: Array | None = None  # terms whose weak penalty that problem has shown to leave nothing open
    is_correlated: bool = False  # known from that problem: conjugate gradients would then be slow
    classes: tuple[Any, ...] = field(init=False)
    penalises_scaled: bool = field(init=False)
    penalised: bool = field(init=False)
    # How many rows of coefficients there are: an unpenalised first class is the reference.
    n_free: int = field(init=False)
    sums: Sums = field(init=False)
    scaled: Coordinates = field(init=False)
    _reach: Array | None = field(init=False, default=None)  # if the sums have had to change their basis
    _equations: tuple[Array, Array] | None = field(init=False, default=None)
    _few_rows: tuple[Array, Array] | None = field(init=False, default=None)

    def __post_init__(self) -> None:
        self.classes, self.penalised = self.survey.classes, bool(self.options.l1 or self.options.l2)
        n_classes = len(self.classes)
        self.n_free = n_classes if n_classes > 2 and self.penalised else max(n_classes - 1, 1)
        self.sums = sums = self.survey.sums
        self.penalises_scaled = self.options.scale
        if self.borrowed is not None:
            self.sums = sums.on(self.borrowed.basis)
        elif self.penalised and sums.basis.is_curved and not self.kept[0]:
            self._take_plain_powers()
        self.scaled = self.borrowed or standardized(self.sums, self.kept)

    def _take_plain_powers(self) -> None:
        """Penalties are on those, so that they mean what they do in a scikit-learn pipeline."""
        sums, basis = self.sums, self.sums.basis
        center = sums.column_means() * self.options.scale
        center[-1] = basis.center[-1]
        if basis.chebyshev or (abs(center - basis.center) * basis.scale > 4 * EPSILON).any():
            wanted = basis.powers_of(center, basis.scale)
            self.sums, self._reach = sums.on(wanted), sums.reach_on(wanted)

    def whole_sums(self) -> Sums:
        """With the products of the terms, for which the rows are read again if the first pass put them off."""
        if self.sums.gram is None:
            if self.rows is None:
                raise too_many_for_sums()
            self.sums = self.survey.sums = self.rows.reduce(partial(passes.sums, basis=self.sums.basis), Sums.plus)
        return self.sums

    def normal_equations(self) -> tuple[Array, Array]:
        """G and b of the squared cost in the scaled coordinates."""
        self._equations = self._equations or self.scaled.normal_equations(self.whole_sums())
        return self._equations

    @property
    def has_few_rows(self) -> bool:
        """Whether the sums hold the rows themselves, since they are fewer than the terms."""
        return isinstance(self.sums, FewRowSums) and self.sums.n_rows < len(self.kept)

    def few_rows(self) -> tuple[Array, Array]:
        """R and t of the squared cost in the scaled coordinates."""
        assert isinstance(self.sums, FewRowSums)
        self._few_rows = self._few_rows or self.scaled.row_equations(self.sums.root, self.sums.weight)
        return self._few_rows

    def magnified(self) -> Array:
        """For each scaled term, how many times centring and any change of basis magnify the rounding of its sums."""
        squares = self.sums.squares if self._reach is None else self._reach
        ratios: Array = squares[self.scaled.kept] * (self.scaled.factor**2 / self.sums.weight)
        return ratios

    def hold_rows(self) -> None:
        """The ways round a dear matrix take many passes, and need the rows in one block."""
        is_dear = self.is_wide or (self.classes and len(self.kept) * self.n_free >= MANY_COEFFICIENTS)
        if is_dear and self.rows is not None and not self.is_one_block and (held := self.rows.held()):
            self.rows, self.survey = held, replace(self.survey, n_blocks=1)

    def release(self) -> None:
        """A `Fit` must not keep the user's table alive, or a matrix that the sums can give again."""
        self.rows = self._equations = self._few_rows = None

    @property
    def is_wide(self) -> bool:
        """Whether to keep no term-by-term matrix: it is too large, or larger than the rows themselves."""
        size = len(self.kept) * self.n_free
        return not self.sums.has_gram or size > MOST_COEFFICIENTS or outnumber(size, self.sums.n_rows * self.n_free)

    @property
    def is_mostly_zeros(self) -> bool:
        return len(self.kept) <= self.sums.n_rows and are_under_matrix(self.sums.n_rows, self.n_cells, len(self.kept))

    @property
    def may_stay_unfactored(self) -> bool:
        """Whether the products of sparse terms are yet to be taken, and still can be when the rows are gone."""
        is_sparse = isinstance(self.sums, PutOffSums) and self.sums.rows.sparse is not None
        return is_sparse and self.sums.lacks_gram and not self.is_wide

    @property
    def walks_by_rows(self) -> bool:
        """Whether a named optimizer does without the products of the terms. Batches need no exact stable limit."""
        return self.is_wide or (bool(self.options.batch_size) and self.is_mostly_zeros)

    @property
    def n_cells(self) -> float:
        """About how many values the rows hold."""
        sample = self.survey.sample
        return self.sums.n_rows * (self.sums.basis.size if sample is None else sample.n_cells / sample.n_rows)

    @property
    def has_start(self) -> bool:
        return self.options.start is not None or self.warm is not None

    @property
    def may_do_without_matrix(self) -> bool:
        """Whether many cheap steps will do. Only a penalty undoes the part of a start that the rows cannot see."""
        start_is_harmless = self.options.start is None or (self.penalised and self.n_free == 1)
        return start_is_harmless and self.runs_to_the_end and self.rows is not None and self.rows.holds_rows

    @property
    def runs_to_the_end(self) -> bool:
        """Whether nothing but the error will stop the descent, so that it may take more, cheaper steps."""
        return self.options.stop == "error" and self.most_steps >= 50

    @property
    def most_steps(self) -> int:
        return 200 if self.options.max_iter is None else self.options.max_iter

    @property
    def most_rank(self) -> int:
        """How many coefficients the rows and an l2 penalty could determine."""
        held = 2 * len(self.kept) * self.n_free if self.options.l2 else 0
        return self.sums.n_rows * max(len(self.classes) - 1, 1) + held

    @property
    def is_one_block(self) -> bool:
        """Whether all the rows are at hand, with no copy to make and no file to parse."""
        return self.rows is not None and self.rows.holds_rows and self.survey.n_blocks == 1

    @property
    def is_mostly_passes(self) -> bool:
        """Whether reading the rows outweighs the algebra on term-by-term matrices."""
        n_rows, size = self.sums.n_rows, len(self.kept) * self.n_free
        is_long = n_rows > 20 * size or self.n_cells > 2 * size**2
        return n_rows * size >= passes.SMALL_CELLS and (self.is_wide or is_long)

    @property
    def class_shares(self) -> Array:
        return np.array([self.survey.class_weights[label] / self.sums.weight for label in self.classes])

    @property
    def loose_intercepts(self) -> slice | None:
        """The intercepts, where every class has one: adding the same number to them all changes nothing."""
        symmetric = self.n_free == len(self.classes) and self.scaled.has_intercept
        return slice(0, None, len(self.kept)) if symmetric else None

    @property
    def shared_terms(self) -> slice | None:
        """The terms whose mean over the classes no step need change.

        That mean changes no prediction. Under l2 alone it is 0 at the optimum, as it is at the usual start.
        """
        if self.n_free != len(self.classes):
            return None
        return slice(None if not self.options.l1 and self.options.start is None else self.scaled.has_intercept)

    def penalty(self, coordinates: Coordinates) -> Penalty:
        """The user's penalties, as strengths on the walked coefficients and for the walked cost."""
        basis, options, kept = coordinates.basis, self.options, self.kept
        if not self.penalised:
            return Penalty(*np.zeros((2, len(kept) * self.n_free)))
        # What a coefficient in the walked basis is multiplied by to give the one that is penalised.
        if self.penalises_scaled:
            linear, squares = self.sums.linear[kept], self.sums.squares[kept]
            stretch = np.sqrt(np.maximum(squares - linear**2 / self.sums.weight, 0.0) / self.sums.weight)
            constant = stretch * self.scaled.factor < 1e-7
            stretch *= basis.per_unit()[kept] / self.sums.basis.per_unit()[kept]
            stretch[constant] = basis.per_unit()[kept[constant]]  # left as it is, as by StandardScaler
        else:
            stretch = basis.per_unit()[kept]
        stretch *= coordinates.factor
        stretch[0] *= not coordinates.has_intercept
        if stretch.max() > 1e150:
            raise DataError("A column is too small in these units to penalise with scale=False. Change its units.")
        stretch = np.tile(stretch, self.n_free)
        return Penalty(options.l1 / coordinates.target_unit * stretch, options.l2 * stretch**2)

    def firm_penalty(self) -> Penalty | None:
        """In the scaled coordinates, for finding the optimum: a constant column has no slope, and is held at 0."""
        if not self.penalised:
            return None
        penalty, is_constant = self.penalty(self.scaled), np.tile(self.scaled.factor == 0, self.n_free)
        penalty.l1[is_constant], penalty.l2[is_constant] = bool(self.options.l1), 1.0
        return penalty

    def start(self, coordinates: Coordinates) -> Array:
        """The user's first theta in these coordinates, or else their origin."""
        if self.options.start is None:
            return np.zeros(coordinates.size * self.n_free) if self.warm is None else self.warm
        shape = (len(self.classes), len(self.kept)) if len(self.classes) > 2 else (len(self.kept),)
        try:
            given = np.asarray(self.options.start, np.float64)
        except TypeError, ValueError:
            given = np.empty(0)
        if given.size != np.prod(shape) or not np.isfinite(given).all():
            first = ", with the intercept first" if coordinates.has_intercept else ""
            raise OptionError(f"start must hold one finite number for each term{first}: shape {shape}.")
        rows = given.reshape(-1, len(self.kept))
        return coordinates.from_user(rows[1:] - rows[0] if len(rows) > self.n_free else rows).ravel()

    def tol(self, default: float) -> float:
        """The error that counts as converged. Under the cost rule the user's `tol` is about the cost."""
        return default if self.options.tol is None or self.options.stop == "cost" else self.options.tol

    def stopping(self, tol: float, max_iter: int) -> Stopping:
        """The user's stopping rule, with these defaults."""
        options = self.options
        max_iter = max_iter if options.max_iter is None else options.max_iter
        return Stopping(options.stop, tol if options.tol is None else options.tol, max_iter)

    def for_auto(self, tol: float | None = None) -> Problem:
        """The same minimum, sought with the default stopping rule, or to this error."""
        options = self.options
        plain = copy(self)
        plain.options = Options(degree=options.degree, scale=options.scale, l1=options.l1, l2=options.l2, tol=tol)
        plain.is_yardstick = bool(options.batch_size)
        return plain


def too_many_for_sums() -> DataError:
    return DataError(
        "These columns are too many to fit from sums alone. Give all the rows to fit; or, up to "
        f"{MAX_TERMS:,} terms, give the first chunk to partial_fit as well."
    )


@dataclass(eq=False, slots=True)
class Optimum:
    """Where preconditioned descent ended. Costs and vectors are in the problem's scaled coordinates."""

    steps: list[Step]
    reason: Reason
    status: Status
    error: float
    tol: float
    theta: Array
    coefficients: Doubled  # in the basis, one row for each free class
    loss: float  # without the penalty
    # F with F F' the inverse Hessian, where there are standard errors.
    inverse_root: Array | None = None
    # The directions that the rows determine (orthonormal, one a row), where that is not all of them.
    determined: Array | None = None
    is_unfactored: bool = False  # whether those two and the Hessian have yet to be worked out
    dependent: Array | None = None  # which terms take part in a dependence
    hessian: Array | None = None
    wrong: float = 0.0
    separating: tuple[int, ...] = ()  # terms of the basis
    # False where only the sums were at hand, and the residuals are too small for them to measure.
    loss_is_measured: bool = True
