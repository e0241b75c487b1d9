"""Penalised fits on hundreds or thousands of columns, which seek the optimum with no term-by-term matrix."""

import gc
import pickle
import weakref

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
import scipy.special
from oracles import quiet_fit
from sklearn.linear_model import ElasticNet, LogisticRegression, Ridge
from threadpoolctl import threadpool_limits

import gradfit

FORMS = {
    "rows": lambda X: X,
    "columns": np.asfortranarray,
    "sparse": scipy.sparse.csr_array,
    "polars": lambda X: pl.DataFrame(X, orient="row"),
}


def simulated(n_rows, n_columns, n_classes=0, correlation=0.0, density=1.0):
    rng = np.random.default_rng(0)
    X = rng.normal(0.3, 1, (n_rows, n_columns)) + correlation * rng.normal(size=(n_rows, 1))
    X *= rng.random(X.shape) < density
    scores = X[:, :60] @ rng.normal(0, 0.3 / density**0.5, (min(n_columns, 60), max(n_classes, 1)))
    noisy = scores - scores.mean(axis=0) + rng.gumbel(size=scores.shape)
    return X, noisy.argmax(axis=1) if n_classes else 5 + noisy[:, 0]


def worst_slope(fit, X, y, l1, l2):
    """Of the cost with scale=False, from the optimality conditions."""
    theta = np.atleast_2d(fit.theta)
    scores, wanted = theta[:, :1] + theta[:, 1:] @ X.T, y
    if fit.classes is not None:
        scores = scipy.special.expit(scores) if len(theta) == 1 else scipy.special.softmax(scores, axis=0)
        wanted = (y == fit.classes[:, None])[-len(theta) :]
    slopes, b = (scores - wanted) @ X / len(y) + l2 * theta[:, 1:], theta[:, 1:]
    unbalanced = np.where(b, abs(slopes + l1 * np.sign(b)), abs(slopes) - l1)
    return max(unbalanced.max(), abs((scores - wanted).mean(axis=1)).max())


@pytest.mark.parametrize(("form", "correlation"), [*((form, 0) for form in FORMS), ("rows", 3), ("sparse", 3)])
@pytest.mark.parametrize("n_classes", [0, 2, 3])
@pytest.mark.parametrize(("l1", "l2"), [(0, 0.1), (0.01, 0), (0.01, 0.1)])
def test_optimality_conditions_hold(l1, l2, n_classes, form, correlation):
    X, y = simulated(500, 1200, n_classes, correlation, 1 if correlation and form == "rows" else 0.1)
    fit = gradfit.fit(FORMS[form](X), y, l1=l1, l2=l2, scale=False, loss="logistic" if n_classes else "squared")
    assert fit.status == "converged"
    assert worst_slope(fit, X, y, l1, l2) < 1e-8 * (1 + 10 * correlation)
    assert fit.history.cost[-1] < fit.history.cost[0]


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize(("l1", "l2"), [(0, 0.1), (0.05, 0), (0.02, 0.1), (50.0, 0)])
def test_squared_loss_matches_scikit_learn(l1, l2, intercept):
    X, y = simulated(1050, 1100)
    X -= 0.25
    X[:, 7], weights = 2.0, np.random.default_rng(1).integers(0, 3, len(y))
    ridge = Ridge(l2 * weights.sum(), fit_intercept=intercept)
    net = ElasticNet(l1 + l2, l1_ratio=l1 / (l1 + l2), tol=1e-12, max_iter=10**5, fit_intercept=intercept)
    theirs = (net if l1 else ridge).fit(X, y, sample_weight=weights)
    ours = gradfit.GDRegressor(l1=l1, l2=l2, scale=False, fit_intercept=intercept).fit(X, y, weights)
    np.testing.assert_allclose(ours.coef_, theirs.coef_, atol=1e-7)
    assert ours.result_.rss == pytest.approx(weights @ (y - theirs.predict(X)) ** 2, rel=1e-7)


@pytest.mark.parametrize("correlation", [0, 10])
def test_logistic_loss_matches_scikit_learn(correlation):
    X, y = simulated(1500, 400, 2, correlation)
    theirs = LogisticRegression(alpha=1e-4 * len(y), solver="newton-cholesky", tol=1e-13).fit(X, y)
    np.testing.assert_allclose(gradfit.GDClassifier(l2=1e-4, scale=False).fit(X, y).coef_, theirs.coef_, atol=1e-7)


@pytest.mark.parametrize("l2", [1e-7, 1e-2])
@pytest.mark.parametrize("form", ["rows", "sparse"])
def test_a_weak_ridge_settles_what_the_rows_leave_open(form, l2):
    X, y = simulated(40, 4200, density=0.3)
    X *= np.geomspace(0.01, 100, X.shape[1])
    left, lengths, right = np.linalg.svd(X - X.mean(axis=0), full_matrices=False)
    wanted = ((y - y.mean()) @ left * lengths / (lengths**2 + l2 * len(y))) @ right
    fit = gradfit.fit(FORMS[form](X), y, l2=l2, scale=False)
    assert fit.status == "converged"
    np.testing.assert_allclose(fit.theta[1:] * X.std(axis=0), wanted * X.std(axis=0), atol=1e-9)


def test_a_weak_ridge_settles_proportional_columns_of_a_long_table():
    rng = np.random.default_rng(0)
    cells = np.arange(20_000).repeat(12), rng.integers(0, 4100, 240_000)
    X = scipy.sparse.csr_array((rng.random(240_000), cells))
    X = scipy.sparse.hstack([X, 3 * X[:, :1]])
    fit = gradfit.fit(X, X @ rng.normal(size=4101) + rng.normal(size=20_000), l2=1e-8, scale=False)
    assert fit.status == "converged"
    assert fit.theta[-1] == pytest.approx(3 * fit.theta[1], rel=1e-7)


@pytest.mark.parametrize("n_classes", [0, 2])
def test_twin_columns_share_equally(n_classes):
    X, y = simulated(500, 1200, n_classes)
    X[:, -60:] = X[:, :60]
    fit = gradfit.fit(X, y, l1=0.03, loss="logistic" if n_classes else "squared")
    assert np.count_nonzero(fit.theta[-60:]) > 10
    np.testing.assert_allclose(fit.theta[-60:], fit.theta[1:61], atol=1e-8)


def test_levels_of_a_category_are_screened_like_columns():
    X, y = simulated(2000, 3)
    groups = np.arange(2000) % 400
    labels = y + 3 * (groups % 7 == 0) > 6
    frame = pd.DataFrame({"a": X[:, 0], "group": [f"g{group:03}" for group in groups], "b": X[:, 1]})
    fit = gradfit.fit(frame, labels, l1=4e-4, scale=False)
    assert 20 < np.count_nonzero(fit.theta) < 390
    assert worst_slope(fit, np.column_stack([X[:, 0], np.eye(400)[groups, 1:], X[:, 1]]), labels, 4e-4, 0) < 1e-8


@pytest.mark.parametrize("options", [{"l2": 0.1}, {"l1": 0.05}])
def test_the_answer_does_not_depend_on_the_threads(options):
    X, y = simulated(1100, 1500)
    with threadpool_limits(1):
        alone = gradfit.fit(np.asfortranarray(X), y, **options)
    np.testing.assert_array_equal(gradfit.fit(np.asfortranarray(X), y, **options).theta, alone.theta)


@pytest.mark.parametrize("options", [{"optimizer": "nesterov"}, {"max_iter": 30}, {"start": np.ones(401) / 50}])
@pytest.mark.parametrize("penalty", [{"l1": 0.02}, {"l2": 0.1}])
@pytest.mark.parametrize("scale", [True, False])
def test_other_ways_to_descend_find_the_same_optimum(scale, penalty, options):
    X, y = simulated(1500, 400, 2)
    best = gradfit.fit(X, y > 0, scale=scale, **penalty)
    np.testing.assert_allclose(gradfit.fit(X, y > 0, scale=scale, **penalty, **options).theta, best.theta, atol=1e-4)


def test_chunks_with_fewer_rows_than_columns_add_up():
    X, y = simulated(1500, 1100)
    chunked = gradfit.GDRegressor(l1=0.05)
    for start in range(0, 1500, 500):
        chunked.partial_fit(X[start : start + 500], y[start : start + 500])
    np.testing.assert_allclose(chunked.coef_, gradfit.GDRegressor(l1=0.05).fit(X, y).coef_, atol=1e-9)


def test_a_lasso_from_partial_fit_can_be_drawn(tmp_path):
    X, y = simulated(1300, 1200)
    with pytest.raises(gradfit.GradfitError, match="too wide to draw"):
        gradfit.report(gradfit.fit(X, y, l1=0.05), tmp_path / "report.html")
    gradfit.report(gradfit.GDRegressor(l1=0.05).partial_fit(X, y).result_, tmp_path / "report.html")
    assert (tmp_path / "report.html").stat().st_size


def test_rows_of_weight_zero_cost_a_long_table_none_of_its_sums():
    X, y = simulated(2500, 1100)
    weights = np.arange(2500) % 5
    model = gradfit.GDRegressor(l2=1.0).fit(X[:2400], y[:2400], weights[:2400])
    model.partial_fit(X[2400:], y[2400:], weights[2400:])
    np.testing.assert_allclose(model.coef_, gradfit.GDRegressor(l2=1.0).fit(X, y, weights).coef_, atol=1e-10)


@pytest.mark.parametrize("form", ["rows", "sparse"])
def test_a_long_table_keeps_its_sums_for_later_rows(form):
    X, y = simulated(1400, 700, density=0.05)
    first = pickle.loads(pickle.dumps(gradfit.GDRegressor(l1=0.02).fit(FORMS[form](X[:1000]), y[:1000])))
    first.partial_fit(FORMS[form](X[1000:]), y[1000:])
    np.testing.assert_allclose(first.coef_, gradfit.GDRegressor(l1=0.02).fit(X, y).coef_, atol=1e-9)


@pytest.mark.parametrize(
    ("shape", "penalty"), [((500, 1200), {"l1": 0.05}), ((1300, 1200), {"l1": 0.05}), ((10, 50_000), {"l2": 1e-9})]
)
def test_a_fit_that_kept_no_products_refuses_more_rows(shape, penalty):
    X, y = simulated(*shape)
    model = gradfit.GDRegressor(**penalty).fit(X, y)
    with pytest.raises(ValueError, match="partial_fit"):
        model.partial_fit(X, y)


@pytest.mark.parametrize("n_classes", [0, 2, 3])
@pytest.mark.parametrize("batch_size", [1, 7])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"scale": False, "l2": 0.3},
        {"l2": 0.1, "fit_intercept": False},
        {"l2": 99.0, "scale": False},
        {"start": "random", "l2": 0.1},
    ],
)
def test_batches_of_sparse_rows_take_the_steps_of_dense_ones(options, batch_size, n_classes):
    X, y = simulated(200, 45, n_classes, density=0.1)
    X[:, 3], X[:, 20] = np.linspace(1, 2, 200), 0.0
    if "start" in options:
        options = options | {
            "start": np.random.default_rng(2).normal(0, 0.1, (max(n_classes, 1) if n_classes > 2 else 1, 46))
        }
    options = {"learning_rate": 0.01, "max_iter": 3, "stop": "never", "batch_size": batch_size} | options
    options |= {"weights": np.linspace(0.5, 1.5, 200), "loss": "logistic" if n_classes else "squared"}
    sparse, dense = quiet_fit(scipy.sparse.csr_array(X), y, **options), quiet_fit(X, y, **options)
    np.testing.assert_allclose(sparse.history.theta, dense.history.theta, atol=1e-10)


@pytest.mark.parametrize("l2", [0, 0.1])
def test_batches_of_categories_take_the_steps_of_their_indicators(l2):
    X, y = simulated(300, 2)
    groups = np.arange(300) % 11
    options = {"learning_rate": 0.01, "max_iter": 3, "stop": "never", "batch_size": 2, "l2": l2}
    frame = pd.DataFrame({"a": X[:, 0], "group": [f"g{group:02}" for group in groups]})
    dense = gradfit.fit(np.column_stack([X[:, 0], np.eye(11)[groups, 1:]]), y, **options)
    np.testing.assert_allclose(gradfit.fit(frame, y, **options).history.theta, dense.history.theta, atol=1e-10)


@pytest.mark.parametrize("scale", [True, False])
def test_the_automatic_rate_suits_many_sparse_columns(scale):
    X, y = simulated(3000, 700, density=0.02)
    fit = gradfit.fit(scipy.sparse.csr_array(X), y, batch_size=1, max_iter=30, stop="never", scale=scale)
    assert fit.rss < 1.02 * gradfit.fit(X, y).rss


@pytest.mark.parametrize("form", ["rows", "columns", "sparse"])
@pytest.mark.parametrize("n_classes", [3, 14])
def test_many_scores_match_the_plain_product(n_classes, form):
    X, y = simulated(9000, 70, n_classes, density=0.3)
    X[:, 5] += 2
    fit = gradfit.fit(FORMS[form](X), y, l2=0.01, loss="logistic", scale=False)
    scores = fit.theta[:, 0] + X @ fit.theta[:, 1:].T
    assert worst_slope(fit, X, y, 0, 0.01) < 1e-8
    np.testing.assert_allclose(fit.predict_proba(FORMS[form](X)), scipy.special.softmax(scores, axis=1), atol=1e-12)
    np.testing.assert_array_equal(fit.predict(FORMS[form](X)), scores.argmax(axis=1))


@pytest.mark.parametrize("options", [{"l1": 0.02}, {"l2": 0.1}, {"l2": 0.1, "loss": "logistic"}])
def test_the_rows_are_let_go_when_the_fit_ends(options):
    X, y = simulated(1100, 1500, 2)
    gradfit.fit(X, y, **options)  # loading a kernel leaves cycles of its own
    X = X.copy()
    watched = weakref.ref(X)
    gc.disable()
    try:
        with threadpool_limits(1):  # a helper thread may hold its last task a moment longer
            fit = gradfit.fit(X, y, **options)
        del X
        assert fit.status == "converged"
        assert watched() is None
    finally:
        gc.enable()


@pytest.mark.parametrize("options", [{"batch_size": 1}, {"optimizer": "lbfgs"}, {"optimizer": "momentum"}])
def test_a_level_cost_on_many_columns_leaves_the_start_alone(options):
    fit = quiet_fit(np.zeros((60, 5200)), np.arange(60) % 2 == 0, fit_intercept=False, max_iter=2, **options)
    assert not fit.theta.any()
