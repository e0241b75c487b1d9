"""Charts of the rows themselves: the data, the residuals, and the errors by degree."""

from statistics import NormalDist

import numpy as np

from gradfit.data.block import Block, Coded
from gradfit.data.schema import Column
from gradfit.errors import DivergedError, GradfitError, OptionError, printable, suggestion
from gradfit.maths.types import Array
from gradfit.model.result import Fit
from gradfit.model.textbook import standardize
from gradfit.pictures.chart import ACCENT, MUTED, ROWS, Axis, Chart, Mark, series_style, span_of, spot

MOST_NAMED_CLASSES = 12
_MOST_NAMED_LEVELS = 30


def rows_of(fit: Fit, most: int | None = None) -> Block:
    """The fit's sample, thinned evenly to `most` rows."""
    sample = fit.sample
    if sample is None:
        kind = "pickled fit" if fit.origin else "loaded model"
        raise GradfitError(f"A {kind} keeps no rows, which this picture needs. Fit the table again.")
    if most is None or sample.n_rows <= most:
        return sample
    return sample[np.sort(np.random.default_rng(0).permutation(sample.n_rows)[:most])]


def require_answer(fit: Fit) -> None:
    if fit.status == "diverged":
        raise DivergedError(f"This fit has no answer to draw; history and contour show why. {fit.diagnosis}")


def sample_note(fit: Fit, n_rows: int) -> str:
    return f"Showing {n_rows:,} of the {fit.n_rows:,} rows." if n_rows < fit.n_rows else ""


def is_raw(units: str) -> bool:
    if units not in ("scaled", "raw"):
        raise OptionError(f"units must be 'scaled' or 'raw', not {units!r}.")
    return units == "raw"


def target_of(fit: Fit, rows: Block) -> Array:
    """The target's values, or the numbers of its classes."""
    if isinstance(rows.target, Coded):
        return rows.target.on(fit.schema.target.levels or tuple(fit.schema.target.labels))
    return np.asarray(rows.target, np.float64)


def feature_of(fit: Fit, rows: Block, position: int) -> Array:
    """A feature's values, or the numbers of its levels."""
    column = fit.schema.features[position]
    kinds = ("number", "date") if column.kind in ("number", "date") else (column.kind,)
    within = int(np.searchsorted(fit.schema.positions(*kinds), position))
    if column.kind == "category":
        return rows.categories[within].on(column.levels)
    values = rows.sparse[:, [within]].toarray() if column.kind == "sparse" else rows.columns[within]
    return np.asarray(values, np.float64).ravel()


def placed(column: Column, values: Array, raw: bool = True) -> tuple[Axis, Array]:
    """A column's axis, and where its values lie along it. Levels are spread out so that rows can be seen."""
    if column.kind == "category":
        count = len(column.labels)
        names = tuple(map(printable, column.labels)) if count <= _MOST_NAMED_LEVELS else ()
        spread = np.random.default_rng(len(column.name)).uniform(-0.22, 0.22, len(values))
        return Axis(printable(column.name), (-0.6, count - 0.4), names=names), values + spread
    if not raw:
        values = standardize(values) if np.ptp(values) else np.zeros(len(values))
        return Axis(f"{printable(column.name)} (standardised)", span_of(values)), values
    return Axis(printable(column.name), span_of(values), "date" if column.kind == "date" else "linear"), values


def cloud(x: Array, y: Array) -> Mark:
    return Mark("points", x, y, colour=ROWS, opacity=_opacity(len(x)))


def class_clouds(fit: Fit, x: Array, y: Array, classes: Array) -> list[Mark]:
    return [
        Mark("points", x[classes == k], y[classes == k], label=printable(label), opacity=_opacity(len(x)),
             **series_style(k))
        for k, label in enumerate(fit.schema.target.labels)
    ]  # fmt: skip


def _opacity(n_points: int) -> float:
    return float(np.clip(9 / np.sqrt(n_points), 0.2, 0.9))


def is_plain_table(fit: Fit, n_columns: int) -> bool:
    """Whether the features are this many numeric columns, with few enough classes to colour."""
    schema = fit.schema
    is_numeric = len(schema.features) == n_columns == len(schema.positions("number", "date"))
    return is_numeric and len(schema.target.labels) <= MOST_NAMED_CLASSES


def data_chart(fit: Fit, column: str | None = None, units: str = "raw", most: int | None = None) -> Chart:
    """The target against one column; or, for classes and two columns, one column against the other."""
    rows, features, raw = rows_of(fit, most), fit.schema.features, is_raw(units)
    if not len(features):
        raise GradfitError("This fit has no column to draw the target against. Give it a feature.")
    position = next(iter(fit.schema.positions("number", "date").tolist()), 0)
    if column is not None:
        names = [feature.name for feature in features]
        if column not in names:
            raise OptionError(f"This fit has no column {column!r}. {suggestion(column, names)}")
        position = names.index(column)
    across, x = placed(features[position], feature_of(fit, rows, position), raw)
    target, note = target_of(fit, rows), sample_note(fit, rows.n_rows)
    if column is None and fit.model.is_classifier and is_plain_table(fit, 2):
        up, y = placed(features[1], feature_of(fit, rows, 1), raw)
        title = f"The classes of {printable(fit.schema.target.name)}"
        return Chart(title, across, up, class_clouds(fit, x, y, target), note)
    up, y = placed(fit.schema.target, target, raw)
    return Chart("The data", across, up, [cloud(x, y)], note)


def residual_charts(fit: Fit) -> list[Chart]:
    """Against the fitted values, and against the quantiles of a normal distribution."""
    require_answer(fit)
    if fit.model.is_classifier:
        raise GradfitError("A logistic fit has no residuals to draw. gradfit.plot.fit shows how well it does.")
    rows, name = rows_of(fit), printable(fit.schema.target.name)
    fitted = fit.model.predict(rows)
    residuals, label = target_of(fit, rows) - fitted, "residual"
    if rows.weights is not None:
        residuals, label = residuals * np.sqrt(rows.weights / rows.weights.mean()), "weighted residual"
    across, note = Axis(f"fitted {name}", span_of(fitted)), sample_note(fit, rows.n_rows)
    level = guide(np.array(across.span), np.zeros(2))

    shares = (np.arange(rows.n_rows) + 0.5) / rows.n_rows
    normal = np.array([NormalDist().inv_cdf(share) for share in shares.tolist()])
    # Through the quartiles, as in R, so that outliers do not tilt the line that exposes them.
    lower, upper = np.quantile(residuals, [0.25, 0.75])
    ends = normal[[0, -1]]
    line = guide(ends, (lower + upper) / 2 + (upper - lower) / 2 * ends / NormalDist().inv_cdf(0.75))
    return [
        Chart("Residuals", across, Axis(label), [level, cloud(fitted, residuals)], note),
        Chart("Normal quantiles", Axis("normal quantile"), Axis(label),
              [line, cloud(normal, np.sort(residuals))], note),
    ]  # fmt: skip


def guide(x: Array, y: Array, label: str = "") -> Mark:
    return Mark("line", x, y, label=label, colour=MUTED, dash="dash")


def degree_chart(fit: Fit) -> Chart:
    if not fit.degree_scores:
        raise GradfitError("This fit compared no degrees. Fit with degree='auto'.")
    degrees, training, validation, error = np.array(
        [(s.degree, s.training, s.validation, s.standard_error) for s in fit.degree_scores]
    ).T
    # On a log axis a band may not reach 0.
    lower = np.maximum(validation - error, validation / 10)
    marks = [
        Mark("band", degrees, lower, validation + error, opacity=0.15),
        Mark("path", degrees, training, label="training", **series_style(1)),
        Mark("path", degrees, validation, label="cross-validated ± std. error", colour=ACCENT),
        spot(fit.degree, validation[degrees == fit.degree][0], f"chosen: degree {fit.degree}"),
    ]
    measure = "log loss" if fit.model.is_classifier else "mean squared error"
    is_steep = 0 < 20 * training.min() < validation.max()
    up = Axis(f"{measure} of {printable(fit.schema.target.name)}", kind="log" if is_steep else "linear")
    return Chart("Error by degree", Axis("degree", kind="count"), up, marks)
