"""Pictures, beyond the fit."""

import io
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import gradfit
from benchmarks import simulated
from benchmarks.race import Race
from benchmarks.simulated import count
from gradfit.model.replay import Stage
from gradfit.pictures.plane import Ground, cost_surface


def races():
    for n_rows in (200, 10**7):
        yield f"100 x 100 cost surface, {count(n_rows)} rows", partial(surface, n_rows)
        for loss in ("squared", "logistic"):
            yield f"report, {loss} loss, {count(n_rows)} rows", partial(report, n_rows, loss)
    for n_rows in (100, 10**4, 10**6):
        yield f"plot.contour to PNG, {count(n_rows)} rows", partial(contour, n_rows)
        yield f"plot.fit to PNG, {count(n_rows)} rows", partial(fitted_line, n_rows)


def surface(n_rows):
    fit = gradfit.fit(*simulated.regression(n_rows, 1))
    return Race(lambda: cost_surface(Ground(Stage(fit), scale=True).along([0, 1]), np.ones(2), 100), target=0.005)


def report(n_rows, loss):
    X, y = simulated.regression(n_rows, 3)
    fit, folder = (
        gradfit.fit(X, y if loss == "squared" else simulated.labels(X), loss=loss),
        tempfile.TemporaryDirectory(),
    )
    return Race(lambda: gradfit.report(fit, Path(folder.name, "report.html")), target=3)


def _as_png(draw):
    def contender():
        figure = Figure()
        draw(figure.subplots())
        figure.savefig(io.BytesIO(), format="png")

    return contender


def contour(n_rows):
    """The tutorial's way, on a grid as coarse as 30 x 30."""
    X, y = simulated.regression(n_rows, 1)
    fit, x, ticks = gradfit.fit(X, y, learning_rate=0.1), X[:, 0], np.linspace(-4, 4, 30)

    def by_hand(ax):
        ax.contourf(ticks, ticks, [[np.mean((a + b * x - y) ** 2) / 2 for a in ticks] for b in ticks], 15)
        ax.plot(*fit.history.theta.T, "o-", label="gd")
        ax.set(xlabel="intercept", ylabel="slope", title="The cost")
        ax.legend()

    return Race(_as_png(lambda ax: gradfit.plot.contour(fit, ax=ax)), {"NumPy, Matplotlib": _as_png(by_hand)}, 1)


def fitted_line(n_rows):
    import statsmodels.api as sm

    X, y = simulated.regression(n_rows, 1)
    ours, theirs, grid = gradfit.fit(X, y), sm.OLS(y, sm.add_constant(X)).fit(), np.linspace(X.min(), X.max(), 200)

    def by_hand(ax):
        prediction = theirs.get_prediction(sm.add_constant(grid))
        ax.scatter(X, y)
        for name, observed in [("prediction", True), ("confidence", False)]:
            ax.fill_between(grid, *prediction.conf_int(obs=observed).T, alpha=0.3, label=name)
        ax.plot(grid, prediction.predicted_mean, label="fit")
        ax.set(xlabel="x", ylabel="y", title="The fitted line")
        ax.legend(loc="upper left")

    return Race(_as_png(lambda ax: gradfit.plot.fit(ours, ax=ax)), {"statsmodels, Matplotlib": _as_png(by_hand)}, 1)
