"""`fit`: open the data, read it once, descend, and warn if the result needs a second look."""

import os
import sys
import warnings
from contextlib import closing, nullcontext
from dataclasses import replace
from typing import Any

import numpy as np

from gradfit.data.inputs import READING_OPTIONS, open_source
from gradfit.data.schema import Description
from gradfit.data.source import Source
from gradfit.descent.optimum import find_optimum, find_yardstick
from gradfit.descent.problem import Problem
from gradfit.descent.survey import Survey, Surveyor
from gradfit.descent.verdict import dependence_note
from gradfit.errors import (
    ConvergenceWarning,
    DataError,
    DependentColumnsWarning,
    SeparationWarning,
    printable,
)
from gradfit.model.assembly import assemble
from gradfit.model.options import FitOptions, checked_options
from gradfit.model.result import Fit
from gradfit.model.terms import kept_terms
from gradfit.threads import quiet_blas

# NumPy copies rows shorter than its buffer before it broadcasts along them, which takes three times as long.
_UFUNC_BUFFER = 512


def fit(data: Any, target: Any = None, *, features: Any = None, weights: Any = None, **options: Any) -> Fit:
    """Fit a line, a polynomial or a logistic model by gradient descent.

    `data` is a path, a glob or a frame, and then `target`, `features` and `weights` name its columns; by
    default the target is the last column and the features are the rest. Or `data` is an array X, dense or
    sparse, and then `target` is y. The options are those of `gradfit fit --help`, with underscores.

    >>> gradfit.fit([1, 2, 3], [3, 5, 7]).equation()
    'y = 1 + 2 * x1'
    """
    reading = {name: options.pop(name) for name in READING_OPTIONS if name in options}
    checked = checked_options(options, READING_OPTIONS)
    source = open_source(data, target, features, weights, checked.loss, reading, checked.degree)
    return warned(fit_source(source, checked))


def fit_source(source: Source, options: FitOptions, is_whole: bool = True) -> Fit:
    """`is_whole` is False where more rows may be added to the sums."""
    with closing(source), np.errstate():
        np.setbufsize(_UFUNC_BUFFER)  # until `errstate` ends
        if options.degree != "auto":
            return fit_survey(survey_of(source, options, is_whole), source, options)
        from gradfit.model.degrees import choose_degree

        degree, scores, notes = choose_degree(source, options)
        chosen = replace(options, degree=degree)
        result = fit_survey(survey_of(source, chosen, is_whole), source, chosen)
        result.options, result.outcome.degree_scores = options, scores
        result.outcome.notes += notes
        return result


def survey_of(source: Source, options: FitOptions, is_whole: bool) -> Survey:
    surveyor = Surveyor.of(options, int(options.degree), rows_stay=is_whole and source.holds_rows)
    return source.reduce(surveyor.measure, surveyor.merge)


def fit_survey(survey: Survey, source: Source, options: FitOptions) -> Fit:
    return fit_described(survey, described(source, survey), source, options)


def described(source: Source, survey: Survey) -> Description:
    return source.describe(survey.tally, survey.sums.basis.levels, survey.classes)


def fit_described(survey: Survey, description: Description, rows: Source | None, options: FitOptions) -> Fit:
    """`rows` is None where they cannot all be read again."""
    _check_classes(description)
    kept = kept_terms(description.schema, survey.sums.basis, options.fit_intercept)
    problem = Problem(survey, kept, options, rows)
    problem.hold_rows()
    with quiet_blas if problem.is_mostly_passes else nullcontext():
        if survey.n_blocks > 1 and not (problem.classes or problem.is_wide or options.l1):
            problem.whole_sums()  # each block alone may have seemed too short for them
        if options.optimizer != "auto" and not problem.walks_by_rows:  # once, for the walk and for the copy below
            (problem.few_rows if problem.has_few_rows else problem.normal_equations)()
        optimum = find_optimum(problem) if options.optimizer == "auto" else find_yardstick(problem)
        return assemble(problem, optimum, description, options)


def _check_classes(description: Description) -> None:
    target = description.schema.target
    if target.kind == "category" and len(target.labels) < 2:
        raise DataError(
            f"The target {printable(target.name)} has only one class, {target.labels[0]!r}. "
            "Classification needs rows of at least two."
        )


def warned(result: Fit) -> Fit:
    if result.dependent:
        _warn(dependence_note(result.dependent), DependentColumnsWarning)
    if result.status == "separated":
        _warn(result.diagnosis, SeparationWarning)
    elif result.status == "diverged" or result.stopped_unasked:
        _warn(result.diagnosis, ConvergenceWarning)
    return result


def _warn(message: str, category: type[Warning]) -> None:
    """At the user's own line."""
    package, frame, level = os.path.dirname(os.path.dirname(__file__)) + os.sep, sys._getframe(), 1
    while frame.f_back is not None and frame.f_code.co_filename.startswith(package):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)
