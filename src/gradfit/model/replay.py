"""Other descents on a fit's own cost, and that cost at any point, with no need for the table."""

from copy import copy
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from gradfit.data.arrays import ArraySource
from gradfit.data.block import Coded
from gradfit.data.schema import Description
from gradfit.descent import passes
from gradfit.descent.landscape import Landscape
from gradfit.descent.optimum import find_optimum
from gradfit.descent.problem import Problem
from gradfit.descent.settings import Options
from gradfit.descent.survey import Surveyor, sample_of
from gradfit.descent.tuning import Tuning, tune
from gradfit.descent.unfactored import factored
from gradfit.errors import GradfitError
from gradfit.maths.coordinates import Coordinates
from gradfit.maths.factors import turned
from gradfit.maths.penalty import Penalty
from gradfit.maths.types import Array
from gradfit.model.assembly import assemble
from gradfit.model.options import checked_options
from gradfit.model.result import Fit, Origin


def origin_of(fit: Fit) -> Origin:
    if fit.origin is None:
        raise GradfitError("A loaded model keeps no descent to draw. Fit the table again.")
    return fit.origin


def has_raw_axes(fit: Fit) -> bool:
    """A penalty on standardised powers is not a penalty on each raw power, so it has no raw landscape."""
    problem = origin_of(fit).problem
    return not (problem.penalised and problem.penalises_scaled and problem.sums.basis.is_curved)


@dataclass(eq=False)
class _SampleProblem(Problem):
    """It keeps the whole table's penalty, since a rare column may be constant in the sample."""

    whole: Problem = field(kw_only=True)

    def penalty(self, coordinates: Coordinates) -> Penalty:
        return self.whole.penalty(coordinates)


class Stage:
    """A fit's problem, ready to be walked again.

    Squared loss has its sums, which stand for all the rows. Other costs need rows, and get the sample.
    """

    def __init__(self, fit: Fit, most_rows: int = 5000) -> None:
        origin = origin_of(fit)
        self.fit, self.problem, self.optimum = fit, origin.problem, origin.optimum
        self.rows: ArraySource | None = None
        self.n_rows = fit.n_rows
        self._landscapes: dict[bool, Landscape] = {}
        if self.problem.classes or self.problem.is_wide or self.problem.sums.gram is None:
            self._use_sample(most_rows)

    @property
    def is_sampled(self) -> bool:
        return self.n_rows < self.fit.n_rows

    @property
    def sample_note(self) -> str:
        if not self.is_sampled:
            return ""
        note = f"The cost comes from a sample of {self.n_rows:,} of the {self.fit.n_rows:,} rows."
        if self.optimum.status == "separated" != origin_of(self.fit).optimum.status:
            note += " Its classes can be separated, though the table's cannot."
        return note

    @property
    def seconds_per_step(self) -> float:
        """A rough forecast from sizes alone, so that what is drawn does not depend on the machine."""
        size = len(self.optimum.theta)
        if self.rows is None:
            return 1.2e-5 + 6e-10 * size**2
        block, n_free = self.rows.block, self.problem.n_free
        cells = block.n_cells + block.n_rows * self.problem.sums.basis.n_polynomial
        return 3e-5 + 3e-8 * size + n_free * (1e-9 * cells + 2e-8 * block.n_rows)

    @property
    def seconds_per_start(self) -> float:
        """The same for measuring the valley, which every replay does first."""
        size = len(self.optimum.theta)
        return 1.5e-3 + (40 * self.seconds_per_step if self.problem.is_wide else 2e-10 * size**3 + 2e-7 * size**2)

    def shares_cost_with(self, other: Fit) -> bool:
        ours, theirs = origin_of(self.fit).optimum, origin_of(other).optimum
        return ours.theta.shape == theirs.theta.shape and bool(
            np.allclose(ours.theta, theirs.theta, rtol=1e-4, atol=1e-4)
        )

    def scores(self, coefficients: Array) -> Array:
        """For the sample, in the basis's units: from (vector, class, term) to (vector, class, row)."""
        assert self.rows is not None
        flat = coefficients.reshape(-1, coefficients.shape[-1])
        return passes.scores(self.rows.block, self.fit.model.basis, flat)[0].reshape(*coefficients.shape[:2], -1)

    def _use_sample(self, most_rows: int) -> None:
        problem, sample = self.problem, self.fit.sample
        if sample is None:
            raise GradfitError("A pickled fit keeps no rows, which this picture needs. Fit the table again.")
        sample = sample if sample.n_rows <= most_rows else sample_of(sample, most_rows / 5000)
        self.rows, self.n_rows = ArraySource(sample, self.fit.schema), sample.n_rows
        if not self.is_sampled:
            return
        if self.n_rows <= len(problem.kept):
            raise GradfitError(
                f"This fit is too wide to draw its descent: the {self.n_rows:,} rows that it keeps cannot stand in "
                f"for the cost of {len(problem.kept):,} terms. Fit fewer columns, or use gradfit.plot.fit."
            )
        # The sample is put in the whole table's basis and scaled units, so that both paths share their axes.
        basis = problem.survey.sums.basis
        if isinstance(sample.target, Coded):
            sample.target = Coded(sample.target.on(problem.classes), problem.classes)
        survey = Surveyor(basis.terms.degree, problem.scaled.has_intercept).measure_in(sample, basis)
        survey.class_weights = {label: weight or 0.5 for label, weight in survey.class_weights.items()}
        options = problem.for_auto().options
        self.problem = _SampleProblem(survey, problem.kept, options, self.rows, problem.scaled, whole=problem)
        self.optimum = find_optimum(self.problem)

    def landscape(self, scale: bool = True) -> Landscape:
        """The cost in scaled or raw coordinates: `.objective`, `.best`, `.least_cost`, `.valley`..."""
        if scale not in self._landscapes:
            options = replace(self.fit.options, batch_size=None)  # batches would need the table
            self._landscapes[scale] = Landscape(self._posed(options), self.optimum, scale)
        return self._landscapes[scale]

    def tuning(self, optimizer: str, scale: bool) -> Tuning:
        """The optimizer's best and largest stable rates, found without taking a step."""
        landscape = self.landscape(scale)
        with np.errstate(all="ignore"):
            terrain = landscape.terrain(landscape.problem.start(landscape.coordinates))
            return tune(Options(optimizer=optimizer, l1=self.fit.options.l1), terrain)

    def settling_limit(self, scale: bool) -> float | None:
        """For logistic loss, the rate above which plain descent is thrown out of the optimum, if that is known."""
        hessian = factored(self.problem, self.optimum).hessian
        if hessian is None or self.optimum.status != "converged" or self.fit.options.l1:
            return None
        by_class = self.landscape(scale).to_scaled(np.eye(len(self.problem.kept)))
        return 2 / float(np.linalg.eigvalsh(turned(hessian, by_class.T))[-1])

    def replay(self, **options: Any) -> Fit:
        """The fit that these descent options give, by default plain descent. It warns of nothing."""
        kept = {name: getattr(self.fit.options, name) for name in ("l1", "l2", "fit_intercept")}
        checked = checked_options({"optimizer": "gd", "degree": self.fit.degree, **kept, **options})
        return assemble(self._posed(checked), self.optimum, Description(self.fit.schema), checked)

    def _posed(self, options: Options) -> Problem:
        """The penalty keeps the meaning that the fit's own `scale` gave it, whichever way the replay walks."""
        problem = copy(self.problem)
        problem.options, problem.rows = options, self.rows
        return problem
