"""pandas frames with sparse columns. The data are simulated."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from sklearn.linear_model import LogisticRegression

import gradfit

N_ROWS = 30_000


def densified(frame):
    return pd.DataFrame({name: np.asarray(column) for name, column in frame.items()})


@pytest.fixture(scope="module")
def frame():
    generator = np.random.default_rng(0)
    shops, age = generator.integers(0, 40, N_ROWS), generator.normal(40, 9, N_ROWS)
    amounts = generator.exponential(50, N_ROWS) * (generator.random(N_ROWS) < 0.1)
    frame = pd.get_dummies(pd.Series(shops), "shop", sparse=True, drop_first=True)
    frame.insert(0, "amount", pd.arrays.SparseArray(amounts, fill_value=0.0, kind="block"))
    frame.insert(3, "age", age)
    frame.insert(9, "mostly 7", pd.arrays.SparseArray(7 - generator.poisson(0.1, N_ROWS), fill_value=7))
    return frame.assign(y=np.cos(shops) + amounts / 99 - age / 40 + 1 + generator.logistic(size=N_ROWS))


def test_least_squares_matches_a_peer_and_predicts_from_any_form(frame, tmp_path):
    dense = densified(frame)
    X = sm.add_constant(dense.drop(columns="y").to_numpy(float))
    fit, peer = gradfit.fit(frame), sm.OLS(dense["y"].to_numpy(), X).fit()
    assert fit.terms == ["intercept", *frame.columns[:-1]]
    np.testing.assert_allclose([fit.theta, fit.stderr], [peer.params, peer.bse], rtol=1e-8)
    fit.save(tmp_path / "model.json")
    dense.to_csv(tmp_path / "rows.csv", index=False)
    model, bounds = gradfit.load(tmp_path / "model.json"), peer.get_prediction().conf_int()
    for rows in (frame, frame[frame.columns[::-1]], frame[:50], dense, X[:, 1:], tmp_path / "rows.csv"):
        found = model.predict(rows, interval="confidence")
        np.testing.assert_allclose(found[:, 1:], bounds[: len(found)], atol=1e-9)
    assert model.score(frame) == pytest.approx(peer.rsquared, abs=1e-12)


def test_a_sparse_target_of_truths_is_classified(frame):
    labels = frame["y"].to_numpy() > 1
    fit = gradfit.fit(frame.assign(y=pd.arrays.SparseArray(labels)))
    X = densified(frame).drop(columns="y").to_numpy(float)
    peer = LogisticRegression(alpha=0, solver="newton-cholesky", tol=1e-12).fit(X, labels)
    np.testing.assert_allclose(fit.predict_proba(frame), peer.predict_proba(X), atol=1e-7)


@pytest.mark.parametrize(
    "options",
    [
        {"l1": 0.01},
        {"l2": 0.1, "fit_intercept": False},
        {"weights": "shop_5", "features": ["amount", "age"]},
        {"weights": np.arange(N_ROWS) % 3},
        {"degree": 2, "features": ["amount", "shop_1", "age"]},
        {"categories": ["mostly 7"]},
        {"categories": ["shop_2"]},
        {"features": ["shop_3", "amount"]},
        {"missing": ["3"]},
        {"optimizer": "gd", "stop": "never", "max_iter": 9, "learning_rate": 0.1},
    ],
)
def test_options_and_gaps_give_what_dense_columns_do(frame, options):
    counts = np.where(np.arange(N_ROWS) % 50, 0, np.arange(N_ROWS) % 7)
    frame = frame.assign(age=frame["age"].mask(np.arange(N_ROWS) % 99 == 7))
    frame.insert(2, "count", pd.arrays.SparseArray(counts))
    frame.insert(2, "gappy", pd.arrays.SparseArray(np.where(counts == 5, np.nan, counts**2), fill_value=0.0))
    fit, expected = gradfit.fit(frame, **options), gradfit.fit(densified(frame), **options)
    assert (fit.terms, fit.n_rows, fit.rows_dropped) == (expected.terms, expected.n_rows, expected.rows_dropped)
    np.testing.assert_allclose(fit.theta, expected.theta, rtol=1e-7, atol=1e-10)
    np.testing.assert_allclose(fit.predict(frame), expected.predict(densified(frame)), atol=1e-7)


@pytest.mark.parametrize("form", [lambda frame: frame, densified])
def test_further_rows_may_be_sparse_or_dense(frame, form):
    X, y = frame.drop(columns="y"), frame["y"]
    model = gradfit.GDRegressor().partial_fit(X[:28_000], y[:28_000]).partial_fit(form(X[28_000:]), y[28_000:])
    np.testing.assert_allclose(model.coef_, gradfit.GDRegressor().fit(densified(X), y).coef_, rtol=1e-8)


def test_the_columns_are_not_made_dense():
    shops = np.random.default_rng(1).integers(0, 200, 100_000)
    X, y = pd.get_dummies(pd.Series(shops), "shop", sparse=True, drop_first=True, dtype=float), np.cos(shops * 7) > 0
    gradfit.fit(X, y * 1.0).predict(X)
    tracemalloc.start()
    gradfit.fit(X, y * 1.0).predict(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * X.size / 10
