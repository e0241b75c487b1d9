import re

import numpy as np
import polars as pl
import pytest
import scipy.optimize
from hypothesis import given
from hypothesis import strategies as st
from oracles import centred_lstsq, classes, golf, quiet_fit, scaled_error, table
from sklearn.linear_model import LogisticRegression

import gradfit
from gradfit.data.lessons import simulated_curve
from gradfit.descent.settings import OPTIMIZERS
from gradfit.maths.rules import lbfgs_direction

RULES = OPTIMIZERS[:-1]
SCHEDULES = {
    "constant": lambda t: 1,
    "inverse": lambda t: 1 / (1 + 0.1 * t),
    "exponential": lambda t: np.exp(-0.1 * t),
    "cosine": lambda t: np.cos(np.pi * t / 12 / 2) ** 2,
}


class Reference:
    """The rules in another arrangement: as accumulated gradients, with the rate applied last."""

    def __init__(self, name):
        self.name, self.gradients = name, []

    def direction(self, gradient):
        self.gradients.append(gradient)
        seen, t = np.array(self.gradients[::-1]), len(self.gradients)

        def faded(values, keep):
            return keep ** np.arange(t) @ values

        return {
            "gd": lambda: gradient,
            "momentum": lambda: faded(seen, 0.8),
            "nesterov": lambda: gradient + 0.8 * faded(seen, 0.8),
            "adagrad": lambda: gradient / (faded(seen**2, 1.0) ** 0.5 + 1e-8),
            "rmsprop": lambda: gradient / ((0.1 * faded(seen**2, 0.9)) ** 0.5 + 1e-8),
            "adam": lambda: (
                faded(seen, 0.8)
                / faded(np.ones(t), 0.8)
                / ((faded(seen**2, 0.999) / faded(np.ones(t), 0.999)) ** 0.5 + 1e-8)
            ),
        }[self.name]()


def options_for(name):
    momentum = {"momentum": 0.8} if name in ("momentum", "nesterov", "adam") else {}
    return {"optimizer": name, "learning_rate": 0.05, "scale": False, "stop": "never", **momentum}


def small_table(loss):
    rng = np.random.default_rng(0)
    X = rng.normal(0.5, 1, (44, 3))
    y = X @ [1, -2, 0.5] + rng.normal(1, 2, 44)
    return X, y if loss == "squared" else y > 1


def row_gradients(theta, X, y, loss):
    design = np.column_stack([np.ones(len(X)), X])
    scores = design @ theta
    return design * ((scores if loss == "squared" else 1 / (1 + np.exp(-scores))) - y)[:, None]


@pytest.mark.parametrize("loss", ["squared", "logistic"])
@pytest.mark.parametrize("name", RULES)
def test_each_rule_step_for_step(name, loss):
    X, y = small_table(loss)
    fit, reference, theta = gradfit.fit(X, y, max_iter=25, **options_for(name)), Reference(name), np.zeros(4)
    for found in fit.history.theta:
        np.testing.assert_allclose(found, theta, atol=1e-11)
        theta = theta - 0.05 * reference.direction(row_gradients(theta, X, y, loss).mean(axis=0))


@pytest.mark.parametrize(("loss", "batch_size"), [("squared", 1), ("squared", 8), ("logistic", 11)])
@pytest.mark.parametrize("name", RULES)
def test_mini_batches_epoch_for_epoch(name, loss, batch_size):
    X, y = small_table(loss)
    fit = gradfit.fit(X, y, max_iter=3, batch_size=batch_size, random_state=7, **options_for(name))
    reference, theta, rng = Reference(name), np.zeros(4), np.random.default_rng(7)
    for found in fit.history.theta:
        np.testing.assert_allclose(found, theta, atol=1e-9)
        order = rng.permutation(44)
        for rows in np.split(order, range(batch_size, 44, batch_size)):
            gradient = row_gradients(theta, X[rows], y[rows], loss).sum(axis=0) / batch_size
            theta = theta - 0.05 * reference.direction(gradient)


@pytest.mark.parametrize("schedule", SCHEDULES)
def test_schedules(schedule):
    X, y = small_table("squared")
    decay = {"decay": 0.1} if schedule in ("inverse", "exponential") else {}
    fit, theta = gradfit.fit(X, y, max_iter=12, schedule=schedule, **decay, **options_for("gd")), np.zeros(4)
    for t in range(12):
        theta = theta - 0.05 * SCHEDULES[schedule](t) * gradfit.gradient(theta, X, y)
    np.testing.assert_allclose(fit.theta, theta, atol=1e-12)


def test_lbfgs_direction_matches_scipy():
    rng = np.random.default_rng(0)
    steps, gradient, root = rng.normal(size=(4, 6)), rng.normal(size=6), rng.normal(size=(6, 6))
    changes = steps @ root @ root.T
    unit = steps[-1] @ changes[-1] / (changes[-1] @ changes[-1])  # SciPy starts from the identity
    expected = -unit * scipy.optimize.LbfgsInvHessProduct(steps, changes * unit).matvec(gradient)
    np.testing.assert_allclose(lbfgs_direction(gradient, list(zip(steps, changes, strict=True)), 1.0), expected)


@pytest.fixture(params=["golf", "curve", "cubic", "advertising", "wine"])
def lesson(request, reference):
    if request.param == "golf":
        x, y = golf(reference)
        return x[:, None], y, 1
    if request.param in ("curve", "cubic"):
        return simulated_curve()["x"][:, None], simulated_curve()["y"], 2 + (request.param == "cubic")
    name, separator, first = {
        "advertising": ("Advertising.csv", ",", 1),
        "wine": ("winequality-red.csv", ";", 0),
    }[request.param]
    values = np.loadtxt(reference / "tables" / name, delimiter=separator, skiprows=1, quotechar='"')
    return values[:, first:-1], values[:, -1], 1


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_the_automatic_rate_converges(lesson, name):
    X, y, degree = lesson
    fit = gradfit.fit(X, y, degree=degree, optimizer=name)
    design = X ** np.arange(1, degree + 1) if degree > 1 else X
    true = centred_lstsq(design, y)
    assert fit.status == "converged"
    assert np.std(fit.predict(X) - true[0] - design @ true[1:]) < 3e-6 * y.std()
    assert degree > 1 or scaled_error(fit.theta, true, X, y) < 1.001e-6


@pytest.mark.parametrize("batch_size", [1, 4, 32])
@pytest.mark.parametrize("name", RULES)
def test_stochastic_runs_come_close(lesson, name, batch_size):
    X, y, degree = lesson
    fit = quiet_fit(X, y, degree=degree, optimizer=name, batch_size=batch_size, max_iter=None if len(y) < 1000 else 300)
    assert ((fit.predict(X) - y) ** 2).sum() < 1.001 * gradfit.fit(X, y, degree=degree).rss


@given(
    seed=st.integers(0, 10**6),
    name=st.sampled_from(OPTIMIZERS),
    scale=st.booleans(),
    batch_size=st.sampled_from([None, None, 1, 7]),
    degree=st.integers(1, 3),
    n_classes=st.sampled_from([0, 0, 2, 3]),
)
def test_the_automatic_rate_never_diverges(seed, name, scale, batch_size, degree, n_classes):
    X, y = classes(120, 2, n_classes, seed) if n_classes else table(60, 2, seed)
    batch_size, loss = None if name == "lbfgs" else batch_size, "logistic" if n_classes else "squared"
    fit = quiet_fit(X, y, loss=loss, optimizer=name, scale=scale, batch_size=batch_size, degree=degree, max_iter=200)
    assert fit.status != "diverged"
    if fit.status == "converged" and not n_classes:
        np.testing.assert_allclose(fit.predict(X), gradfit.fit(X, y, degree=degree).predict(X), atol=1e-3)


@pytest.mark.parametrize("momentum", ["auto", 0.9])
@pytest.mark.parametrize("name", ["gd", "momentum", "nesterov"])
def test_the_stable_limit_is_where_divergence_starts(name, momentum):
    X, y = small_table("squared")
    options = {"optimizer": name, "scale": False} | ({} if name == "gd" else {"momentum": momentum})
    said = quiet_fit(X, y, learning_rate=50, **options).diagnosis
    limit, best = map(float, re.search(r"stable rate is (\S+) and the best is (\S+)\.", said).groups())
    below, above = (quiet_fit(X, y, learning_rate=limit * share, **options) for share in (0.995, 1.005))
    assert (below.status, above.status) == ("converged", "diverged")
    assert gradfit.fit(X, y, learning_rate=best, **options).n_iter < below.n_iter


def test_a_small_rate_is_told_the_steps_it_needs():
    X, y = table(100, 2)
    with pytest.warns(gradfit.ConvergenceWarning, match="too small"):
        said = gradfit.fit(X, y, learning_rate=1e-3, max_iter=100).diagnosis
    needed = float(re.search(r"about ([\d,]+) steps", said)[1].replace(",", ""))
    assert needed == pytest.approx(gradfit.fit(X, y, learning_rate=1e-3).n_iter, rel=0.2)


@pytest.mark.parametrize("name", RULES)
def test_a_tiny_rate_never_passes_for_convergence(name):
    X, y = table(100, 2)
    by_cost = gradfit.fit(X, y, optimizer=name, learning_rate=1e-13, stop="cost")
    by_count = quiet_fit(X, y, optimizer=name, learning_rate=1e-13, max_iter=50)
    for fit in (by_cost, by_count):
        assert (fit.status, "too small" in fit.diagnosis) == ("stopped", True)


@pytest.mark.parametrize(("name", "rate"), [("rmsprop", 0.5), ("rmsprop", 0.01), ("rmsprop", 1000.0), ("adam", 1e3)])
def test_bounded_oscillation_is_stopped(name, rate):
    X, y = table(100, 3)
    fit = quiet_fit(X, y, optimizer=name, learning_rate=rate, max_iter=60 if name == "adam" else None)
    assert (fit.status, "oscillating" in fit.diagnosis, "a rate near" in fit.diagnosis) == (
        "stopped",
        True,
        True,
    )


def test_a_narrow_valley_is_named_with_its_condition_number():
    X, y = table(100, 2)
    said = quiet_fit(X + 500, y, optimizer="gd", scale=False, max_iter=100).diagnosis
    design = np.column_stack([np.ones(100), X + 500])
    assert float(re.search(r"condition number (\S+)\)", said)[1]) == pytest.approx(
        np.linalg.cond(design) ** 2, rel=0.01
    )
    assert "scale=True" in said
    X[:, 1] = X[:, 0] / X[:, 0].std() + X[:, 1] / X[:, 1].std() / 1000
    assert "correlated" in quiet_fit(X, y, optimizer="gd", max_iter=100).diagnosis


def test_history_is_thinned_and_keeps_its_step_numbers():
    X, y = table(50, 2)
    history = gradfit.fit(X, y, learning_rate=1e-5, stop="never", max_iter=123_457).history
    assert len(history) <= 20_001
    assert (history.step[:3].tolist(), history.step[-1]) == ([0, 1, 2], 123_457)
    step = history.step[-50]
    assert (gradfit.fit(X, y, learning_rate=1e-5, stop="never", max_iter=step).history.cost[-1]) == history.cost[-50]


@pytest.mark.parametrize("name", ["auto", "gd"])
def test_start_is_in_the_users_units(name):
    X, y = table(50, 2)
    fit = gradfit.fit(X, y, optimizer=name, degree=2, start=[1, 2, 3, 4, 5, 6])
    np.testing.assert_allclose(fit.history.theta[0], [1, 2, 3, 4, 5, 6], rtol=1e-7)
    np.testing.assert_allclose(fit.history.theta[-1], fit.theta, rtol=1e-9)
    np.testing.assert_allclose(fit.predict(X), gradfit.fit(X, y, degree=2).predict(X), atol=1e-4)


@pytest.mark.parametrize("scale", [True, False])
@pytest.mark.parametrize("name", OPTIMIZERS)
def test_dependent_columns_do_not_stop_convergence(name, scale):
    X, y = small_table("squared")
    fit = quiet_fit(np.column_stack([X, X[:, 0], np.ones(44)]), y, optimizer=name, scale=scale)
    assert fit.status == "converged"
    assert fit.rss == pytest.approx(gradfit.fit(X, y).rss)


@pytest.mark.parametrize("n_columns", [12, 17, 104])
@pytest.mark.parametrize("loss", ["squared", "logistic"])
def test_long_epochs_of_wide_rows_match_a_loop(loss, n_columns):
    """Row-major rows are read in place, and here each rate serves for four steps."""
    rng = np.random.default_rng(0)
    X = rng.normal(0.5, 1, (300, n_columns))
    y = rng.normal(size=300) if loss == "squared" else rng.integers(0, 2, 300)
    options = {"loss": loss, "learning_rate": 0.002, "schedule": "inverse", "decay": 1.0, "scale": False}
    theta, shuffler = np.zeros(n_columns + 1), np.random.default_rng(0)
    for epoch in range(2):
        for step, row in enumerate(shuffler.permutation(300)):
            rate = 0.002 / (1 + epoch + step // 4 * 4 / 300)
            theta -= rate * row_gradients(theta, X[[row]], y[[row]], loss)[0]
    for rows in (X, np.asfortranarray(X)):
        fit = quiet_fit(rows, y, batch_size=1, max_iter=2, stop="never", **options)
        np.testing.assert_allclose(fit.theta, theta, atol=1e-12)


def test_a_few_epochs_on_many_columns_come_near_the_least_cost():
    X, y = table(1000, 130)
    walked, best = quiet_fit(X, y, batch_size=1, max_iter=5), gradfit.fit(X, y)
    assert walked.rss - best.rss < 1e-3 * best.tss


@pytest.mark.filterwarnings("ignore::gradfit.GradfitWarning")
@pytest.mark.parametrize(
    "options",
    [
        {"optimizer": "adagrad", "degree": 3, "scale": False},
        {"optimizer": "momentum", "degree": 2, "scale": False},
        {"optimizer": "gd", "degree": 2, "fit_intercept": False},
    ],
)
def test_rss_is_that_of_the_predictions_where_large_terms_cancel(options):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(500, 2)) * [0.001, 1] + [1000, 1]
    y = X @ [1000, 1] - 1e6 + rng.normal(size=500)
    fit = gradfit.fit(X, y, max_iter=300, **options)
    assert fit.rss == pytest.approx(((y - fit.predict(X)) ** 2).sum(), rel=1e-6)


def test_a_loose_tolerance_reports_the_loss_of_the_coefficients_that_it_gives():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 4))
    labels = X.sum(axis=1) + rng.logistic(size=200) > 0
    fit = gradfit.fit(X, labels, tol=0.1, l2=0.01)
    own = fit.predict_proba(X)[np.arange(200), labels.astype(int)]
    assert fit.log_loss == pytest.approx(-np.log(own).mean(), rel=1e-10)


@pytest.mark.parametrize("seed", [1, 3])
def test_a_narrow_valley_is_blamed_when_the_best_rate_swings(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(200, 2)) * 1e-3 + 1e4
    with pytest.warns(gradfit.ConvergenceWarning, match="strongly correlated"):
        gradfit.fit(X, (X[:, 0] - X[:, 1]) * 1e3 + rng.normal(size=200), optimizer="gd", fit_intercept=False)


@pytest.mark.parametrize("kind", ["f8", "f4", "i8", "i2"])
def test_epochs_on_a_long_column_major_table_are_those_on_its_rows(kind):
    X, y = table(70_000, 5)
    X, options = (100 * X).astype(kind), {"batch_size": 8, "max_iter": 2, "stop": "never"}
    by_rows = quiet_fit(np.ascontiguousarray(X), y, **options)
    np.testing.assert_allclose(quiet_fit(np.asfortranarray(X), y, **options).theta, by_rows.theta, rtol=1e-9)


@pytest.mark.parametrize("n_rows", [300, 5000, 300_000])
def test_epochs_over_a_copy_of_the_rows_match_those_over_the_rows(n_rows):
    """Dropping rows of weight zero makes a copy, which must last as long as the kernel reads it."""
    (X, y), kept = table(n_rows, 17), np.arange(n_rows) % 3 > 0
    options = {"batch_size": 4, "max_iter": 3, "stop": "never"}
    expected = quiet_fit(X[kept], y[kept], **options).theta
    np.testing.assert_allclose(quiet_fit(X, y, weights=kept, **options).theta, expected, rtol=1e-9)


@pytest.mark.parametrize("tol", [1e-8, 1e-11])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_tolerance_under_the_usual_one_of_auto_is_reached(n_classes, tol):
    X, y = classes(3000, 40, n_classes)
    X = (X - X.mean(axis=0)) / X.std(axis=0)
    fit = gradfit.GDClassifier(optimizer="lbfgs", tol=tol, l2=0.01, scale=False, max_iter=300).fit(X, y)
    peer = LogisticRegression(alpha=0.01 * len(y), solver="newton-cholesky", tol=1e-14).fit(X, y)
    assert fit.result_.status == "converged"
    np.testing.assert_allclose(fit.coef_, peer.coef_, atol=20 * tol)


@pytest.mark.parametrize("loss", ["squared", "logistic"])
def test_the_rate_for_mini_batches_does_not_depend_on_how_the_rows_come(loss):
    X, y = table(40_000, 70)
    frame = pl.DataFrame(X).with_columns(y=y if loss == "squared" else y > np.median(y))
    options = {"loss": loss, "batch_size": 1, "max_iter": 1, "stop": "never"}
    np.testing.assert_allclose(quiet_fit(frame.lazy(), **options).theta, quiet_fit(frame, **options).theta, atol=1e-7)


@pytest.mark.parametrize("kind", ["u1", "i2", "f2"])
@pytest.mark.parametrize("form", [np.asarray, pl.DataFrame])
def test_the_rate_for_epochs_does_not_depend_on_the_type_of_the_weights(form, kind):
    (X, y), weights = table(3000, 3), np.arange(3000) % 100 + 1.0
    options = {"batch_size": 4, "max_iter": 2, "stop": "never"}
    expected = quiet_fit(X, y, weights=weights, **options).theta
    np.testing.assert_allclose(quiet_fit(form(X), y, weights=weights.astype(kind), **options).theta, expected, 1e-9)
