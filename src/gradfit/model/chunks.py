"""A least-squares fit that takes its rows in chunks, and is solved only when the answer is wanted."""

from dataclasses import dataclass, replace

import numpy as np

from gradfit.data.schema import Description
from gradfit.data.source import Source
from gradfit.descent.least_squares import TOL
from gradfit.descent.survey import Survey, Surveyor
from gradfit.errors import OptionError
from gradfit.model.fitting import described, fit_described, survey_of
from gradfit.model.options import FitOptions
from gradfit.model.result import Fit
from gradfit.model.signs import check_signs


@dataclass(eq=False, slots=True)
class Chunks:
    """The sums of the rows so far, and the last fit that was solved on the way."""

    last_fit: Fit
    survey: Survey
    description: Description | None = None  # None while the last fit is of all these rows
    # Whether the last fit had only sums to go by, as the next will.
    is_from_sums: bool = False

    @staticmethod
    def after(fit: Fit) -> Chunks:
        assert fit.origin is not None
        return Chunks(fit, fit.origin.problem.survey)

    def plus(self, source: Source, options: FitOptions) -> Chunks:
        """Solved at once wherever solving might warn or fail."""
        last = self.last_fit
        if (last.degree, last.options.fit_intercept) != (options.degree, options.fit_intercept):
            raise OptionError("degree and fit_intercept cannot change between calls of partial_fit. Call fit.")
        added = survey_of(source, options, False)
        check_signs(added.tally, last.schema, self.survey.sums.low, self.survey.sums.high)
        survey = Surveyor.of(options, last.degree).merge(self.survey, added)
        more = replace(self, survey=survey, description=described(source, survey))
        return more if more._will_converge(options) else more.solved(options)

    def solved(self, options: FitOptions | None = None) -> Chunks:
        if self.description is None:
            return self
        fit = fit_described(self.survey, self.description, None, options or self.last_fit.options)
        return Chunks(fit, self.survey, is_from_sums=True)

    def _will_converge(self, options: FitOptions) -> bool:
        """Further rows flatten no direction, so the error grows by no more than a term's sum of squares does."""
        last, sums = self.last_fit, self.survey.sums
        assert last.origin is not None
        problem = last.origin.problem
        scaled, basis = problem.scaled, sums.basis
        is_plain = options.optimizer == "auto" and options.start is None and last.options.start is None
        is_alike = is_plain and vars(options) == vars(last.options) and basis.size == scaled.basis.size
        if not (self.is_from_sums and is_alike) or basis.is_curved or last.dependent:
            return False
        sizes = np.sqrt(sums.squares[:-1])
        with np.errstate(all="ignore"):
            sizes[1 : basis.n_polynomial] *= (scaled.basis.scale / basis.scale)[:-1]
            growth = (sizes[scaled.kept] * scaled.factor).max() ** 2 / problem.sums.weight
            return bool(4 * growth * last.error < problem.tol(TOL))
