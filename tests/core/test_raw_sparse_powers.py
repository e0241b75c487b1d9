"""A penalty on the raw powers of columns that are mostly 0, against scikit-learn on a dense design."""

import pickle

import numpy as np
import pytest
import scipy.sparse
from sklearn.linear_model import ElasticNet, LogisticRegression, Ridge
from sklearn.preprocessing import PolynomialFeatures

import gradfit
from gradfit.errors import NotFiniteError

N_ROWS = 3500


@pytest.fixture(scope="module")
def table():
    """Simulated: 35 columns of unlike sizes, so 665 terms."""
    generator = np.random.default_rng(0)
    X = generator.normal(0.5, 1, (N_ROWS, 35)) * (generator.random((N_ROWS, 35)) < 0.08) * np.geomspace(0.1, 10, 35)
    y = X[:, 10] * X[:, 20] - X[:, 15] ** 2 + X[:, 25] + generator.standard_normal(N_ROWS)
    return X, y, PolynomialFeatures(2, include_bias=False).fit_transform(X)


def took_no_products(fit):
    return fit.origin.problem.sums.lacks_gram


@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_weighted_ridge(table, form, fit_intercept):
    X, y, design = table
    y, weights = y + 1e6 * fit_intercept, np.random.default_rng(1).uniform(0.5, 2, N_ROWS)
    fit = gradfit.fit(form(X), y, weights=weights, degree=2, l2=0.01, scale=False, fit_intercept=fit_intercept)
    wanted = Ridge(0.01 * weights.sum(), fit_intercept=fit_intercept).fit(design, y, weights)
    assert fit.status == "converged"
    assert took_no_products(fit)
    np.testing.assert_allclose(fit.theta[fit_intercept:], wanted.coef_, atol=1e-7)
    np.testing.assert_allclose(fit.predict(form(X)), wanted.predict(design), atol=1e-6, rtol=0)
    assert fit.rss == pytest.approx(weights @ (y - wanted.predict(design)) ** 2, rel=1e-7)


def test_elastic_net(table):
    X, y, design = table
    fit = gradfit.fit(X, y, degree=2, l1=0.02, l2=0.02, scale=False)
    wanted = ElasticNet(0.04, l1_ratio=0.5, tol=1e-13, precompute=True).fit(design, y)
    assert took_no_products(fit)
    np.testing.assert_allclose(fit.theta, [wanted.intercept_, *wanted.coef_], atol=1e-8)


def test_classes(table):
    X, y, design = table
    fit = gradfit.fit(X, y > 0, degree=2, l2=0.01, scale=False)
    wanted = LogisticRegression(alpha=0.01 * N_ROWS, solver="newton-cholesky", tol=1e-12).fit(design, y > 0)
    assert took_no_products(fit)
    np.testing.assert_allclose(fit.theta, [*wanted.intercept_, *wanted.coef_[0]], atol=1e-6)


def test_powers_whose_squares_would_underflow_are_scaled(table):
    """In such units, the penalty holds every product at 0."""
    X, y, _ = table
    fit = gradfit.fit(X * 1e-60, y, degree=2, l2=1e-122, scale=False)
    np.testing.assert_allclose(fit.predict(X * 1e-60), Ridge(0.01 * N_ROWS).fit(X, y).predict(X), atol=1e-7)


def test_a_pickle_holds_products_and_no_rows(table):
    X, y, design = table
    model = gradfit.GDRegressor(degree=2, l2=0.01, scale=False).fit(X[:3400], y[:3400])
    assert took_no_products(model.result_)
    pickled = pickle.dumps(model)
    assert b"csr_array" not in pickled
    wanted = Ridge(0.01 * N_ROWS).fit(design, y).coef_
    for each in (model, pickle.loads(pickled)):
        np.testing.assert_allclose(each.partial_fit(X[3400:], y[3400:]).coef_, wanted, atol=1e-7)


def test_a_nan_is_named(table):
    X = table[0].copy()
    X[1234, 7] = np.nan
    with pytest.raises(NotFiniteError, match="row 1234, column 7"):
        gradfit.fit(X, table[1], degree=2, l2=0.01, scale=False)
