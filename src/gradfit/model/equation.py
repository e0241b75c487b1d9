"""Writes a fit as an equation that reproduces `predict`: with enough digits, and centred where it must be."""

import math
from typing import TYPE_CHECKING

import numpy as np

from gradfit.errors import GradfitError, OptionError, suggestion
from gradfit.maths.doubled import Doubled
from gradfit.maths.transfer import convert_exactly
from gradfit.maths.types import EPSILON, Array
from gradfit.model.notation import NOTATIONS, Notation
from gradfit.model.terms import term_factors

if TYPE_CHECKING:
    from gradfit.model.result import Fit

# People read text and LaTeX: rather than show raw powers with more digits than this, centre them.
_MOST_RAW_DIGITS = 10


def write_equation(fit: Fit, style: str) -> str:
    if style not in NOTATIONS:
        raise OptionError(f"There is no style {style!r}. {suggestion(style, NOTATIONS)}")
    model, notation = fit.model, NOTATIONS[style](fit.schema)
    coefficients, centers, digits = _form(fit, notation)
    factors = term_factors(model.schema, model.basis)
    center_of = dict(zip(model.schema.positions("number", "date").tolist(), centers.tolist(), strict=True))
    order = [0, *(term for term in model.kept.tolist() if term)]
    labels = model.schema.target.labels[-len(coefficients) :] or (None,)
    lines = []
    for label, row in zip(labels, coefficients.tolist(), strict=True):
        text = ""
        for term in (term for term in order if row[term]):
            parts = [notation.factor(factor, center_of.get(factor.position, 0.0)) for factor in factors[term]]
            sign = (" - " if row[term] < 0 else " + ") if text else "-" * (row[term] < 0)
            text += sign + notation.times.join([notation.number(abs(row[term]), digits), *parts])
        lines.append(notation.line(label, len(model.schema.target.labels) > len(coefficients), text or "0"))
    return "\n".join(lines)


def _form(fit: Fit, notation: Notation) -> tuple[Array, Array, int]:
    """The coefficients of the basis's terms as plain powers, the columns' centres, and the digits to show."""
    model = fit.model
    spread = noise = 1.0
    if not model.is_classifier:
        spread = float(model.high[-1] / 2 - model.low[-1] / 2) or abs(float(model.high[-1]))
        if 0 < fit.tss < math.inf and fit.options.fit_intercept:
            spread = math.sqrt(fit.tss / fit.outcome.weight)
        noise = spread * math.sqrt(max(1 - fit.r2, 0.0)) if fit.r2 == fit.r2 else spread
    # For people: four digits of the target's spread, and well inside the residuals. For programs: ten.
    tolerance = 1e-10 * spread if notation.is_code else min(1e-4 * spread, max(1e-3 * noise, 1e-9 * spread))
    fewest = notation.most_digits if notation.is_code else 6
    raw = np.zeros(model.coefficients.shape)
    raw[:, model.kept] = fit.theta.reshape(-1, len(model.kept))[-len(raw) :]
    centers = np.zeros(model.basis.n_columns)
    shown, digits, error = _rounded(fit, raw, centers, range(fewest, max(fewest, _MOST_RAW_DIGITS) + 1), tolerance)
    if error <= tolerance:
        return shown, centers, digits
    centers = np.array([_round_center(*ends) for ends in zip(model.low[:-1], model.high[:-1], strict=True)])
    wanted = model.basis.powers_of(np.append(centers, 0.0))
    centred = np.array([convert_exactly(Doubled.of(row), model.basis, wanted) for row in model.coefficients])
    shown, digits, error = _rounded(fit, centred, centers, range(fewest, notation.most_digits + 1), tolerance)
    if not error <= max(tolerance, 1e-6 * spread) + 1e-14 * abs(centred[:, 0]).max():
        raise GradfitError(
            "No equation in powers can hold this curve in float64. Use predict or save, or lower the degree."
        )
    return shown, centers, digits


def _rounded(
    fit: Fit, coefficients: Array, centers: Array, choices: range, tolerance: float
) -> tuple[Array, int, float]:
    """To the fewest digits that do, with a bound on what that and the arithmetic cost over the fitted range."""
    model, basis = fit.model, fit.model.basis
    reach = np.ones(basis.size)
    with np.errstate(all="ignore"):
        ends = np.maximum(model.high[:-1] - centers, centers - model.low[:-1])
        reach[: basis.n_polynomial] = basis.terms.values(ends)
        # What is left of a coefficient that is really 0 would only clutter the equation.
        is_dust = abs(coefficients) * reach < 1e-7 * tolerance
        is_dust[:, basis.size - basis.n_sparse :] = False  # the ranges of sparse columns are not kept
        values = np.where(is_dust, 0.0, coefficients).ravel().tolist()
        for digits in choices:
            shown = np.reshape([float(f"{value:.{digits}g}") for value in values], coefficients.shape)
            error = float(((abs(shown - coefficients) + 2 * EPSILON * abs(coefficients)) @ reach).max())
            if error <= tolerance:
                break
    return shown, digits, error


def _round_center(low: float, high: float) -> float:
    """A short number near the middle of the range."""
    if low == high:
        return float(low)
    return round(float(low / 2 + high / 2), 1 - math.floor(math.log10(high / 2 - low / 2 or high - low)))
