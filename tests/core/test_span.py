"""Few rows and many columns under l2, against the slope and an optimum that are worked out here."""

import numpy as np
import pandas as pd
import pytest
import scipy.special
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.preprocessing import PolynomialFeatures, StandardScaler

import gradfit
from gradfit.descent import optimum


@pytest.fixture(autouse=True)
def spanned(monkeypatch):
    """Small tables take the way of large ones. Each test must then have used it."""
    calls, solve = [], optimum.solve_spanned
    monkeypatch.setattr("gradfit.descent.budget.solves_by_rows", lambda *_: False)
    monkeypatch.setattr("gradfit.descent.span._SLAB_CELLS", 0)
    monkeypatch.setattr("gradfit.descent.span._LEAST_SLAB", 100)
    monkeypatch.setattr(optimum, "solve_spanned", lambda *given: calls.append(1) or solve(*given))
    yield
    assert calls


def related(n_rows, n_columns, n_classes):
    """A few factors behind columns of many units, a constant column, and a repeated row."""
    generator = np.random.default_rng(0)
    X = generator.standard_normal((n_rows, 4)) @ generator.standard_normal((4, n_columns))
    X = (X + generator.standard_normal(X.shape) + 3) * generator.uniform(0.2, 5, n_columns)
    X[:, 7], X[1] = 2.0, X[0]
    y = X[:, 0] / X[:, 0].std() + generator.standard_normal(n_rows)
    return X, np.argsort(np.argsort(y)) * n_classes // n_rows if n_classes else y


@pytest.mark.parametrize("n_classes", [0, 2, 3])
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("form", [np.asarray, np.asfortranarray, np.float32, pd.DataFrame])
def test_weighted_raw_columns_match_scikit_learn(n_classes, fit_intercept, form):
    X, y = related(30, 650, n_classes)
    X, weights = np.asarray(form(X), np.float64), np.linspace(0.5, 2, 30)
    options = {"l2": 0.5, "scale": False, "fit_intercept": fit_intercept}
    fit = gradfit.fit(form(X), y, weights=weights, loss="logistic" if n_classes else "squared", **options)
    peer = LogisticRegression(solver="newton-cg", tol=1e-12) if n_classes else Ridge(solver="svd")
    peer.set_params(alpha=0.5 * weights.sum(), fit_intercept=fit_intercept).fit(X, y, weights)
    assert fit.status == "converged"
    np.testing.assert_allclose(np.atleast_2d(fit.theta)[:, fit_intercept:], np.atleast_2d(peer.coef_), atol=1e-8)


@pytest.mark.parametrize(("n_columns", "degree"), [(900, 1), (12, 3)])
def test_the_first_step_lands_on_the_optimum(n_columns, degree):
    X, y = related(40, n_columns, 3)
    X[:, 7] = np.cos(np.arange(40))
    fit = gradfit.fit(X, y, degree=degree, l2=0.01, loss="logistic")
    powers = PolynomialFeatures(degree, include_bias=False).fit_transform(StandardScaler().fit_transform(X))
    design = StandardScaler().fit_transform(powers)
    peer = LogisticRegression(alpha=0.4, solver="newton-cg", tol=1e-12).fit(design, y)
    np.testing.assert_allclose(
        fit.predict_proba(X), scipy.special.softmax(peer.decision_function(design), 1), atol=1e-7
    )
    history = fit.history
    assert history.step.tolist() == list(range(fit.n_iter + 1))
    assert history.cost[0] == pytest.approx(np.log(3))
    assert history.gradient_norm[1] < 1e-8 < history.gradient_norm[0]


def test_a_poor_first_step_is_put_right(monkeypatch):
    monkeypatch.setattr("gradfit.descent.span._TOL", 0.3)
    monkeypatch.setattr("gradfit.descent.span._RIDGE", 8e-3)
    X, y = related(30, 650, 3)
    fit = gradfit.fit(X, y, l2=0.5, scale=False, loss="logistic")
    peer = LogisticRegression(alpha=15, solver="newton-cg", tol=1e-12).fit(X, y)
    assert fit.n_iter > 1
    np.testing.assert_allclose(fit.theta[:, 1:], peer.coef_, atol=1e-8)
