"""From a problem's optimum to a `Fit`: run the named optimizer if there is one, and go to the user's units."""

import math
from functools import partial

import numpy as np

from gradfit.data.schema import Description
from gradfit.descent import verdict
from gradfit.descent.history import History, by_class
from gradfit.descent.problem import Optimum, Problem
from gradfit.descent.unfactored import factored
from gradfit.descent.walk import Walk, walk
from gradfit.errors import DataError, listing
from gradfit.maths.doubled import Doubled
from gradfit.maths.transfer import convert, convert_exactly, to_user_units
from gradfit.maths.types import Array
from gradfit.model.model import Model
from gradfit.model.options import FitOptions
from gradfit.model.outcome import Outcome
from gradfit.model.result import Fit, Origin
from gradfit.model.scoring import unexplained
from gradfit.model.terms import columns_in, term_names
from gradfit.model.uncertainty import Later, Uncertainty


def assemble(problem: Problem, optimum: Optimum, description: Description, options: FitOptions) -> Fit:
    sums, scaled, schema = problem.sums, problem.scaled, description.schema
    walked = None if options.optimizer == "auto" else walk(problem, optimum)
    if walked is None:
        origin = Origin(problem, optimum, optimum.steps, scaled, None)
        coefficients = optimum.coefficients.rounded()
        with np.errstate(over="ignore"):
            theta = np.array([to_user_units(optimum.coefficients[k], scaled.basis) for k in range(problem.n_free)])
        theta = theta.take(problem.kept, axis=1)
    else:
        coordinates, steps = walked.landscape.coordinates, walked.steps
        # A long run takes far less memory as arrays; a short one is put in that form if it is wanted.
        history = History(steps, coordinates, len(problem.classes)) if len(steps) > 100 else steps
        origin = Origin(problem, optimum, history, coordinates, walked.tuning)
        coefficients, theta = _walked_answer(problem, walked)
    if not np.isfinite(theta).all() and (walked or optimum).status != "diverged":
        raise DataError("In these units a coefficient is too large for float64. Change the columns' units.")
    outcome = _outcome(problem, optimum, walked, description)
    later = Later(partial(_uncertainty, problem, optimum, outcome, float((walked or optimum).loss)))
    model = Model(schema, scaled.basis, problem.kept, coefficients, sums.low, sums.high, later)
    problem.release()
    return Fit(model, by_class(theta.ravel(), len(problem.kept), len(problem.classes)), outcome, options, origin)


def _walked_answer(problem: Problem, walked: Walk) -> tuple[Array, Array]:
    """The last step's coefficients, in the problem's basis and in the user's units."""
    coordinates, basis = walked.landscape.coordinates, problem.scaled.basis
    last = walked.steps[-1][1].reshape(problem.n_free, -1)
    with np.errstate(all="ignore"):
        coefficients = coordinates.to_basis(last)
        if coordinates.basis is basis:
            return coefficients, convert(coefficients, basis, basis.powers_of()).take(problem.kept, axis=1)
        if walked.status != "diverged":
            coefficients = np.array([convert_exactly(Doubled.of(c), coordinates.basis, basis) for c in coefficients])
    return coefficients, last


def _outcome(problem: Problem, optimum: Optimum, walked: Walk | None, description: Description) -> Outcome:
    sums, scaled, schema, end = problem.sums, problem.scaled, description.schema, walked or optimum
    if end.status == "separated":
        columns = listing(columns_in(optimum.separating, schema, sums.basis))
        diagnosis = verdict.separation_verdict(columns, optimum.wrong == 0)
    else:
        diagnosis = verdict.walk_verdict(walked) if walked else verdict.optimum_verdict(problem, optimum)
    outcome = Outcome(
        end.status,
        diagnosis,
        end.steps[-1][0],
        float(end.error),
        sums.basis.terms.degree,
        sums.n_rows,
        sums.weight,
        problem.survey.least_weight is not None,
        asked_to_stop=end.reason == "cost rule" or problem.options.stop == "never",
        rows_dropped=description.rows_dropped,
        missing_by_column=description.missing_by_column,
        notes=description.notes,
    )
    if problem.classes:
        outcome.log_loss, outcome.accuracy = float(end.loss), 1 - float(end.wrong)
    else:
        unit = sums.weight * scaled.target_unit * scaled.target_unit
        rss, tss = 2 * float(end.loss), float(scaled.target_square(sums))
        outcome.rss, outcome.tss, outcome.unexplained = rss * unit, tss * unit, unexplained(rss, tss)
        if sums.low[-1] == 0 and sums.high[-1] == 1:  # between these, only 0 and 1 equal their own squares
            mean = float(sums.column_means()[-1])
            square = outcome.tss / sums.weight + mean**2 * scaled.has_intercept
            outcome.target_is_binary = math.isclose(square, mean, rel_tol=1e-12)
    if walked and walked.tuning.optimizer != "lbfgs":
        outcome.learning_rate, outcome.momentum = walked.tuning.rate, walked.tuning.momentum
    if optimum.dependent is not None:
        outcome.dependent = tuple(term_names(schema, sums.basis, problem.kept[optimum.dependent]))
    return outcome


def _uncertainty(problem: Problem, optimum: Optimum, outcome: Outcome, loss: float) -> Uncertainty:
    """As in WLS for squared loss; logistic loss takes weights as counts."""
    optimum = factored(problem, optimum)
    found = Uncertainty(len(problem.kept if optimum.determined is None else optimum.determined))
    scaled, spare = problem.scaled, outcome.n_rows - found.rank
    size = 1 / math.sqrt(outcome.weight)
    if not problem.classes and spare > 0:
        found.degrees_of_freedom = spare
        found.residual_std = math.sqrt(2 * loss * outcome.weight / spare) * scaled.target_unit
        size *= found.residual_std * scaled.basis.scale[-1]
    if outcome.status == "separated":
        found.why_no_parts = "no finite optimum exists"
    elif problem.penalised:
        found.why_no_parts = "a penalty biases the coefficients"
    elif outcome.status != "converged":
        found.why_no_parts = "the descent did not reach the optimum"
    elif not problem.classes and spare <= 0:
        found.why_no_parts = "there are no more rows than terms"
    elif optimum.inverse_root is None:
        found.why_no_parts = "there are too many terms to keep their covariance"
    elif not optimum.loss_is_measured:
        found.why_no_parts = "the residuals are too small to measure without reading the rows again"
    else:
        parts = optimum.inverse_root.T * size
        found.parts = scaled.push(parts.reshape(len(parts), problem.n_free, len(problem.kept)))
    return found
