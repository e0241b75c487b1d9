"""The report: one HTML file with the answer, and the descent to play with."""

import os
from collections.abc import Callable
from dataclasses import replace
from importlib.resources import files
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from gradfit.data.output import replacing
from gradfit.errors import printable
from gradfit.maths.types import Array
from gradfit.model import summary
from gradfit.model.result import Fit
from gradfit.pictures import chart, rows
from gradfit.pictures.packing import pack
from gradfit.pictures.scenes import descent_scenes
from gradfit.pictures.views import Agreement, fit_chart, view_of

_MOST_TABLE_ROWS = 300
# With Plotly's 4.7 MB, this keeps the page under 8 MB.
_MOST_PACKED_BYTES = 2_800_000


def report(
    fit: Fit,
    path: str | os.PathLike[str],
    *,
    title: str | None = None,
    true_curve: Callable[[Array], Any] | None = None,
) -> Path:
    """Write a page that needs no network. It holds the fit's sample of rows, so share it as you would the table.

    `true_curve` is as for `gradfit.plot.fit`.
    """
    rows.rows_of(fit)
    answers = _answer_charts(fit, true_curve)
    palette = {name.lower(): getattr(chart, name) for name in ("INK", "MUTED", "RULE", "RELIEF", "N_LEVELS")}
    for descent in descent_scenes(fit):
        packed = pack({"palette": palette, "answers": answers, "descent": descent})
        if sum(map(len, packed.values())) < _MOST_PACKED_BYTES:
            break
    coefficients = summary.coefficient_table(fit)
    templates = Environment(loader=PackageLoader(__package__, "page"), autoescape=True, undefined=StrictUndefined)
    page = templates.get_template("report.html").render(
        title=printable(title or f"A fit of {fit.schema.target.name}"),
        fit=fit,
        headline=summary.headline(fit),
        equation=summary.short_equation(fit),
        coefficients=coefficients[: _MOST_TABLE_ROWS + 1],
        more_coefficients=len(coefficients) > _MOST_TABLE_ROWS + 1,
        degrees=summary.degree_table(fit),
        facts=[*summary.statistics(fit), *summary.remarks(fit)],
        n_answers=len(answers),
        descent=descent,
        packed=packed,
        plotly=(files("plotly") / "package_data" / "plotly.min.js").read_text("utf-8"),
    )
    with replacing(path) as scratch:
        scratch.write_text(page, "utf-8", "backslashreplace")
    return Path(path)


def _answer_charts(fit: Fit, true_curve: Callable[[Array], Any] | None) -> list[chart.Chart]:
    if fit.status == "diverged":
        return [rows.data_chart(fit)] if len(fit.schema.features) else []
    charts = [fit_chart(fit, true_curve)]
    if not fit.model.is_classifier:
        charts += rows.residual_charts(fit)
    elif not isinstance(view_of(fit), Agreement):
        sureness = Agreement(fit, None)
        charts.append(replace(sureness.backdrop, marks=sureness.answer()))
    return charts + ([rows.degree_chart(fit)] if fit.degree_scores else [])
