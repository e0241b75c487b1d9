"""A model among its rows: a curve, probabilities, a boundary, or observed against predicted.

A view can show any coefficients, so the same one serves the answer and every step on the way to it.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from gradfit.data.block import Block
from gradfit.errors import OptionError, printable
from gradfit.maths.types import Array
from gradfit.model.result import Fit
from gradfit.model.summary import short_equation
from gradfit.pictures import rows as table
from gradfit.pictures.chart import INK, Axis, Chart, Mark, Span, series_style, span_of

_LONGEST_EQUATION = 220


class View(ABC):
    # The part of each of `marks` that depends on the coefficients.
    moving = "y"
    # What stays still, and the rows at which the model is evaluated.
    backdrop: Chart
    probes: Block

    def __init__(self, fit: Fit) -> None:
        self.fit = fit

    def scores(self, coefficients: Array) -> Array:
        """From (model, free class, term of the basis) to (model, free class, probe)."""
        stacked = replace(self.fit.model, coefficients=coefficients.reshape(-1, coefficients.shape[-1]))
        return stacked.scores(self.probes)[0].reshape(*coefficients.shape[:2], -1)

    def values(self, coefficients: Array) -> Array:
        """What moves, as (model, mark, probe)."""
        return self.scores(coefficients)

    @abstractmethod
    def marks(self, values: Array) -> list[Mark]:
        """For one model's values."""

    def answer(self) -> list[Mark]:
        return self.marks(self.values(self.fit.model.coefficients[None])[0])

    def _shares(self, coefficients: Array) -> Array:
        """Probabilities, as (model, class, probe)."""
        scores = self.scores(coefficients).swapaxes(0, 1)
        with np.errstate(all="ignore"):
            shares = self.fit.model.probabilities_from(scores.reshape(len(scores), -1))
        return shares.reshape(len(coefficients), self.probes.n_rows, -1).swapaxes(1, 2)


class Curve(View):
    def __init__(self, fit: Fit, most_rows: int | None, n_probes: int, span: Span | None) -> None:
        super().__init__(fit)
        title = f"The fitted curve of degree {fit.degree}" if fit.model.basis.is_curved else "The fitted line"
        self.backdrop = replace(table.data_chart(fit, most=most_rows), title=title)
        self.x, self.probes = _sweep(fit, self.backdrop.x, n_probes, span)

    def marks(self, values: Array) -> list[Mark]:
        return [Mark("line", self.x, values[0], label="fit")]

    def bands(self) -> list[Mark]:
        if self.fit.model.uncertainty.parts is None:
            return []
        bands = []
        for interval, opacity in (("prediction", 0.09), ("confidence", 0.25)):
            _, lower, upper = self.fit.model.predict(self.probes, interval).T
            label = f"95% {interval}" + " at weight 1" * (interval == "prediction" and self.fit.outcome.weighted)
            bands.append(Mark("band", self.x, lower, upper, label, opacity=opacity))
        return bands


class Probabilities(View):
    """With two classes, the later one's; with more, each one's."""

    def __init__(self, fit: Fit, most_rows: int | None, n_probes: int, span: Span | None) -> None:
        super().__init__(fit)
        rows, target = table.rows_of(fit, most_rows), fit.schema.target
        across, x = table.placed(fit.schema.features[0], table.feature_of(fit, rows, 0))
        classes, count = table.target_of(fit, rows), len(target.labels)
        self.first = int(count == 2)
        if count == 2:
            y, label = classes * 1.0, f"probability that {target.name} is {target.labels[1]}"
        else:  # a row of dots for each class, under the curves
            y, label = -0.05 - 0.2 * classes / count, f"probability of each class of {target.name}"
        up, note = Axis(printable(label), span_of(y, np.arange(2))), table.sample_note(fit, rows.n_rows)
        self.backdrop = Chart("The fitted probability", across, up, table.class_clouds(fit, x, y, classes), note)
        self.x, self.probes = _sweep(fit, across, n_probes, span)

    def values(self, coefficients: Array) -> Array:
        return self._shares(coefficients)[:, self.first :]

    def marks(self, values: Array) -> list[Mark]:
        return [
            Mark("line", self.x, shares, colour=series_style(k)["colour"])
            for k, shares in enumerate(values, self.first)
        ]


class Boundary(View):
    """Each class's region is where its score leads all the others."""

    moving = "z"

    def __init__(self, fit: Fit, most_rows: int | None, side: int) -> None:
        super().__init__(fit)
        self.backdrop = replace(table.data_chart(fit, most=most_rows), title="The decision boundary")
        spans = [axis.span or (0.0, 1.0) for axis in (self.backdrop.x, self.backdrop.y)]
        self.x, self.y = (np.linspace(low, high, side) for low, high in spans)
        self.probes = Block(side * side, np.stack(np.meshgrid(self.x, self.y), axis=-1).reshape(-1, 2))

    def values(self, coefficients: Array) -> Array:
        scores = np.array([self.fit.model.class_scores(one) for one in self.scores(coefficients)])
        rivals = [np.delete(scores, k, axis=1).max(axis=1) for k in range(scores.shape[1])]
        leads: Array = scores - np.stack(rivals, axis=1)
        return leads

    def marks(self, values: Array) -> list[Mark]:
        return [
            Mark("region", self.x, self.y, lead.reshape(len(self.y), -1), opacity=0.13, **series_style(k))
            for k, lead in enumerate(values)
        ]


class Agreement(View):
    """Observed against predicted; for classes, the probability that each row's own class gets."""

    moving = "x"

    def __init__(self, fit: Fit, most_rows: int | None) -> None:
        super().__init__(fit)
        self.probes = table.rows_of(fit, most_rows)
        self.observed = table.target_of(fit, self.probes)
        up, self.y = table.placed(fit.schema.target, self.observed)
        note = table.sample_note(fit, self.probes.n_rows)
        if fit.model.is_classifier:
            across = Axis("probability given to the row's own class", (-0.04, 1.04))
            self.backdrop = Chart("How sure the fit is of each row", across, up, [], note)
            return
        if fit.status != "diverged":
            up.span = span_of(self.y, fit.model.predict(self.probes))
        across, ends = replace(up, label=f"predicted {up.label}"), np.array(up.span)
        up.label = f"observed {up.label}"
        perfect = table.guide(ends, ends, "a perfect fit")
        self.backdrop = Chart("Observed against predicted", across, up, [perfect], note)

    def values(self, coefficients: Array) -> Array:
        if not self.fit.model.is_classifier:
            return self.scores(coefficients)
        return np.take_along_axis(self._shares(coefficients), self.observed[None, None].astype(np.intp), 1)

    def marks(self, values: Array) -> list[Mark]:
        return [table.cloud(values[0], self.y)]


def view_of(fit: Fit, most_rows: int | None = None, detail: int = 240, span: Span | None = None) -> View:
    """`detail` is the number of probes along an axis."""
    if table.is_plain_table(fit, 1):
        return (Probabilities if fit.model.is_classifier else Curve)(fit, most_rows, detail, span)
    if fit.model.is_classifier and table.is_plain_table(fit, 2):
        return Boundary(fit, most_rows, min(detail, 120))
    return Agreement(fit, most_rows)


def _sweep(fit: Fit, axis: Axis, count: int, span: Span | None) -> tuple[Array, Block]:
    """Evenly spaced values of the only column. The axis is widened to hold them."""
    x = np.linspace(*span or span_of(fit.model.low[:1], fit.model.high[:1], margin=0.02), count)
    axis.span = span or span_of(x, margin=0.02)
    return x, Block(count, x[:, None])


def fit_chart(
    fit: Fit, true_curve: Callable[[Array], Any] | None = None, x_range: Any = None, bands: bool = True
) -> Chart:
    table.require_answer(fit)
    if (true_curve is not None or x_range is not None) and not table.is_plain_table(fit, 1):
        raise OptionError("true_curve and x_range need a fit on one numeric column. Leave them out.")
    view = view_of(fit, span=None if x_range is None else checked_span(x_range, "x_range"))
    chart, answer = view.backdrop, view.answer()
    under = view.bands() if bands and isinstance(view, Curve) else []
    chart.marks = [*answer, *chart.marks] if isinstance(view, Boundary) else [*under, *chart.marks, *answer]
    if true_curve is not None:
        x = answer[0].x
        y = np.broadcast_to(np.asarray(true_curve(x), np.float64), x.shape)
        chart.marks.append(Mark("line", x, y, label="true curve", colour=INK, dash="dash"))
    if isinstance(view, Curve):
        chart.y.span = None
    return chart


def with_equation(chart: Chart, fit: Fit) -> Chart:
    equation = short_equation(fit)
    if len(equation) > _LONGEST_EQUATION:
        return chart
    return replace(chart, note=f"{equation}\n{chart.note}".strip())


def checked_span(ends: Any, name: str) -> Span:
    """Two numbers, or two dates as days from 1970."""
    try:
        given = np.asarray(ends)
        if given.dtype.kind not in "iuf":
            given = (given.astype("datetime64[ms]") - np.datetime64(0, "ms")) / np.timedelta64(1, "D")
        low, high = map(float, given)
    except TypeError, ValueError:
        low = high = np.nan
    if not -np.inf < low < high < np.inf:
        raise OptionError(f"{name} must be a lower and a higher value, not {ends!r}.")
    return low, high
