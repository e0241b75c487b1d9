"""The summary of a fit, as text, as HTML and as JSON, from one set of parts."""

import math
from dataclasses import asdict
from html import escape
from typing import TYPE_CHECKING, Any

import numpy as np

from gradfit.descent.verdict import dependence_note
from gradfit.errors import GradfitError, listing, printable
from gradfit.model.inference import f_test_p

if TYPE_CHECKING:
    from gradfit.model.result import Fit

type Table = list[list[str]]  # a header, then rows

_MOST_EQUATION_TERMS = 60
_MOST_TABLE_TERMS = 1200


def headline(fit: Fit) -> str:
    target = fit.schema.target
    line = f"Target: {printable(target.name)}. Loss: {fit.loss}"
    if fit.model.is_classifier:
        if len(target.labels) == 2:
            return f"{line}, for {printable(target.labels[1])} against {printable(target.labels[0])}."
        against = "" if fit.options.l1 or fit.options.l2 else f" against {printable(target.labels[0])}"
        return f"{line}, for {len(target.labels)} classes{against}."
    if fit.outcome.target_is_binary:
        return f"{line}. The target is 0 or 1: for probabilities, choose the loss logistic (--loss logistic)."
    return f"{line}."


def short_equation(fit: Fit) -> str:
    """The equation, or why it is not shown."""
    if fit.status == "diverged":
        return "No equation: the descent diverged."
    if np.count_nonzero(fit.theta) > _MOST_EQUATION_TERMS:
        return f"The equation has {np.count_nonzero(fit.theta):,} terms, too many to show here."
    try:
        return fit.equation()
    except GradfitError as error:
        return str(error)


def coefficient_table(fit: Fit) -> Table:
    if fit.status == "diverged":
        return []
    columns: dict[str, tuple[Any, str]] = {"estimate": (fit.theta, ".6g")}
    if fit.model.uncertainty.parts is not None:
        ends = fit.conf_int()
        columns["std. error"] = fit.stderr, ".6g"
        columns["z" if fit.model.is_classifier else "t"] = fit.tvalues, ".4g"
        columns["p"] = fit.pvalues, ".3g"
        columns["95% low"], columns["95% high"] = (ends[..., 0], ".6g"), (ends[..., 1], ".6g")
    if fit.model.is_classifier:
        with np.errstate(over="ignore"):
            columns["odds ratio"] = np.exp(fit.theta), ".4g"
    n_terms, n_free = len(fit.terms), len(fit.model.coefficients)
    shown = range(n_terms if n_terms <= _MOST_TABLE_TERMS else 50)
    table = [["term", *columns]]
    for k in range(-n_free, 0):
        prefix = f"{fit.schema.target.labels[k]}: " if fit.theta.ndim == 2 else ""
        for term in shown:
            cells = [_figure(values.reshape(-1, n_terms)[k, term], form) for values, form in columns.values()]
            table.append([printable(prefix + fit.terms[term]), *cells])
    if len(shown) < n_terms:
        table.append([f"and {n_terms - len(shown):,} more terms", *[""] * len(columns)])
    return table


def degree_table(fit: Fit) -> Table:
    if not fit.degree_scores:
        return []
    error = "log loss" if fit.model.is_classifier else "MSE"
    return [["degree", f"training {error}", f"cross-validated {error}", "std. error", ""]] + [
        [str(s.degree), f"{s.training:.6g}", f"{s.validation:.6g}", f"{s.standard_error:.3g}",
         "chosen" * (s.degree == fit.degree)]
        for s in fit.degree_scores
    ]  # fmt: skip


def statistics(fit: Fit) -> list[str]:
    if fit.status == "diverged":
        return []
    if fit.model.is_classifier:
        return [f"Log loss {fit.log_loss:.6g}, accuracy {fit.accuracy:.4g}"]
    line = f"R² {_share(fit.r2)}" + ("" if fit.options.fit_intercept else " (uncentred, as there is no intercept)")
    if not (spare := fit.model.uncertainty.degrees_of_freedom):
        return [line]
    lines = [
        f"{line}, adjusted R² {_share(fit.adjusted_r2)}",
        f"Residual standard error {fit.residual_std:.6g} on {spare:,} degrees of freedom",
    ]
    if not math.isnan(statistic := fit.f_statistic):
        explaining = fit.rank - fit.options.fit_intercept
        p = f_test_p(statistic, explaining, spare)
        lines.append(f"F {statistic:.6g} on {explaining:,} and {spare:,} degrees of freedom, p {p:.3g}")
    return lines


def remarks(fit: Fit) -> list[str]:
    """The rows used and dropped, and all else that a reader must know."""
    outcome, options = fit.outcome, fit.options
    rows = f"Rows: {fit.n_rows:,} used, {fit.rows_dropped:,} dropped"
    if outcome.missing_by_column:
        rows += f" (missing: {listing((f'{n:,} in {name}' for name, n in outcome.missing_by_column.items()), 20)})"
    lines = [rows, *map(printable, fit.notes)]
    if outcome.weighted and fit.model.uncertainty.parts is not None:
        meaning = "counts of rows" if fit.model.is_classifier else "inverse variances, as in WLS"
        lines.append(f"The standard errors take the weights as {meaning}.")
    if penalties := [f"{name} = {value:g}" for name, value in (("l1", options.l1), ("l2", options.l2)) if value]:
        lines.append(f"Penalty: {listing(penalties)}.")
    if fit.dependent:
        lines.append(dependence_note(fit.dependent))
    if fit.model.uncertainty.parts is None and fit.status != "diverged":
        lines.append(f"No standard errors or p-values, because {fit.model.uncertainty.why_no_parts}.")
    return lines


def as_text(fit: Fit) -> str:
    ending = [*statistics(fit), *remarks(fit), f"Verdict: {fit.diagnosis}"]
    parts = [headline(fit), short_equation(fit), aligned(coefficient_table(fit)), aligned(degree_table(fit))]
    return "\n\n".join(filter(None, [*parts, "\n".join(ending)]))


def aligned(table: Table) -> str:
    """The first column to the left and the rest to the right; a Chinese character is two cells wide."""
    from rich.cells import cell_len

    widths = [max(map(cell_len, column)) for column in zip(*table, strict=True)]
    lines = []
    for row in table:
        gaps = [" " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True)]
        lines.append("  ".join([row[0] + gaps[0], *map(str.__add__, gaps[1:], row[1:], strict=False)]).rstrip())
    return "\n".join(lines)


def as_html(fit: Fit) -> str:
    def table(rows: Table) -> str:
        cells = [[f"<{'td' if i else 'th'}>{escape(c)}</{'td' if i else 'th'}>" for c in r] for i, r in enumerate(rows)]
        return "<table>" + "".join(f"<tr>{''.join(row)}</tr>" for row in cells) + "</table>" if rows else ""

    ending = "<br>".join(map(escape, [*statistics(fit), *remarks(fit), f"Verdict: {fit.diagnosis}"]))
    # The classes keep a notebook's MathJax from reading dollar signs in names.
    return (
        f'<div class="tex2jax_ignore mathjax_ignore"><p>{escape(headline(fit))}</p>'
        f"<pre>{escape(short_equation(fit))}</pre>{table(coefficient_table(fit))}{table(degree_table(fit))}"
        f"<p>{ending}</p></div>"
    )


def as_json(fit: Fit) -> dict[str, Any]:
    """A figure that does not exist is null."""
    names = [
        "terms",
        "theta",
        "stderr",
        "pvalues",
        "r2",
        "rss",
        "tss",
        "n_rows",
        "n_iter",
        "status",
        "diagnosis",
    ]
    names += ["loss", "degree", "rows_dropped", "dependent", "notes"]
    names += ["classes", "log_loss", "accuracy"] if fit.model.is_classifier else ["adjusted_r2", "residual_std"]
    try:
        equation = fit.equation()
    except GradfitError:
        equation = None
    extras = {
        "equation": equation,
        "target": fit.schema.target.name,
        "missing_by_column": fit.outcome.missing_by_column,
    }
    if fit.degree_scores:
        extras["degree_scores"] = [asdict(score) for score in fit.degree_scores]  # type: ignore[assignment]
    return plain_json({name: getattr(fit, name) for name in names} | extras)  # type: ignore[no-any-return]


def plain_json(value: Any) -> Any:
    """With lists for arrays, and None for what is not finite."""
    if isinstance(value, np.ndarray | np.generic) and value.dtype.kind not in "mM":  # which would become integers
        if value.dtype.kind == "f" and np.isfinite(value).all():
            return value.tolist()
        value = value.tolist()
    if isinstance(value, dict):
        return {key: plain_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain_json(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _figure(value: float, form: str) -> str:
    return "" if math.isnan(value) else format(value + 0.0, form)


def _share(value: float) -> str:
    """Three decimals, or enough to tell it from 1."""
    decimals = 3 if not 0.995 < value < 1 else min(1 - math.floor(math.log10(1 - value)), 12)
    return f"{value:.{decimals}f}"
