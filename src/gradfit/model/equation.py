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


def write_equation(fit: "Fit", style: str) -> str:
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


def _form(fit: "Fit", notation: Notation) -> tuple[Array, Array, int]:
    """The coefficients of the basis's terms as plain powers, the columns' centres, and the digits to show."""
    model = fit.model
    spread = noise = 1.0
    if not model.is_classifier:
        spread = float(model.high[-1] - model.low[-1]) / 2 or abs(float(model.high[-1]))
        if 0 < fit.tss < math.inf and fit.options.fit_intercept:
            spread = math.sqrt(fit.tss / fit.outcome.weight)
        noise = spread * math.sqrt(max(1 - fit.r2, 0.0)) if fit.r2 == fit.r2 else spread
    # For people: four digits of the target's spread, and well inside the residuals. For programs: ten.
    tolerance = 1e-10 * spread if notation.is_code else min(1e-4 * spread, max(1e-3 * noise, 1e-9 * spread))
    fewest = notation.most_digits if notation.is_code else 6
    raw = np.zeros(model.coefficients.shape)
    raw[:, model.kept] = fit.theta.reshape(-1, len(model.kept))[-len(raw) :]
    centers = np.zeros(model.basis.n_columns)
    for digits in range(fewest, max(fewest, _MOST_RAW_DIGITS) + 1):
        if _worst_error(fit, raw, centers, digits) <= tolerance:
            return raw, centers, digits
    centers = np.array(
        [_round_center(low, high) for low, high in zip(model.low[:-1], model.high[:-1], strict=True)]
    )
    wanted = model.basis.powers_of(np.append(centers, 0.0))
    centred = np.array([convert_exactly(Doubled.of(row), model.basis, wanted) for row in model.coefficients])
    for digits in range(fewest, notation.most_digits + 1):
        if (error := _worst_error(fit, centred, centers, digits)) <= tolerance:
            break
    if not error <= max(tolerance, 1e-6 * spread) + 1e-14 * abs(centred[:, 0]).max():
        raise GradfitError(
            "No equation in powers can hold this curve in float64. Use predict or save, or lower the degree."
        )
    return centred, centers, digits


def _worst_error(fit: "Fit", coefficients: Array, centers: Array, digits: int) -> float:
    """A bound, over the fitted range, on what rounding the coefficients and the arithmetic can cost."""
    model, basis = fit.model, fit.model.basis
    reach = np.ones(basis.size)
    if (
        basis.n_sparse and fit.origin is not None
    ):  # their ranges are not kept, but their sums of squares bound them
        reach = np.sqrt(fit.origin.problem.sums.squares[:-1])
    with np.errstate(all="ignore"):
        ends = np.maximum(model.high[:-1] - centers, centers - model.low[:-1])
        reach[: basis.n_polynomial] = basis.terms.values(ends)
        shown = np.array([float(f"{value:.{digits}g}") for value in coefficients.ravel().tolist()])
        lost = abs(shown.reshape(coefficients.shape) - coefficients) + 2 * EPSILON * abs(coefficients)
        return float((lost @ reach).max())


def _round_center(low: float, high: float) -> float:
    """A short number near the middle of the range."""
    if low == high:
        return float(low)
    return round(float(low / 2 + high / 2), 1 - math.floor(math.log10(high / 2 - low / 2 or high - low)))
