"""Polynomials in columns that are mostly 0, against a dense design that is built here."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import statsmodels.api as sm
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import PolynomialFeatures, StandardScaler

import gradfit
from gradfit.data import arrays
from gradfit.descent import sparse_powers


@pytest.fixture(autouse=True)
def always_sparse(monkeypatch):
    """Small tables take the way of large ones, in several runs. Each test must then have used it."""
    runs, entries = [], sparse_powers.SparsePowers._expansion
    monkeypatch.setattr("gradfit.descent.passes._SPARSE_CELLS", 0)
    monkeypatch.setattr("gradfit.descent.passes.SMALL_CELLS", 0)
    monkeypatch.setattr("gradfit.descent.survey._WHOLE_CELLS", 0)
    for name, value in {"_LEAST_TERMS": 0, "_RUN_ENTRIES": 20_000}.items():
        monkeypatch.setattr(sparse_powers, name, value)
    monkeypatch.setattr(sparse_powers.SparsePowers, "pays", lambda *_: True)
    monkeypatch.setattr(sparse_powers.SparsePowers, "_expansion", lambda *given: runs.append(1) or entries(*given))
    yield
    assert runs


def table(n_rows=3000):
    """A full column, and four that are mostly 0: positive, negative, of both signs, and in small units."""
    generator = np.random.default_rng(0)
    X = generator.uniform([5, 0, -3, -1, 0], [7, 2, 0, 1, 1e-2], (n_rows, 5))
    X[:, 1:] *= generator.random((n_rows, 4)) < 0.35
    return X, X[:, 0] * X[:, 1] - X[:, 2] ** 2 + generator.standard_normal(n_rows)


@pytest.mark.parametrize("degree", [2, 3])
@pytest.mark.parametrize("form", [np.asarray, np.asfortranarray, scipy.sparse.csr_array, pd.DataFrame])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_weighted_least_squares(degree, form, fit_intercept):
    X, y = table()
    weights = np.random.default_rng(1).uniform(0.5, 2, len(y))
    fit = gradfit.fit(form(X), y, weights=weights, degree=degree, fit_intercept=fit_intercept)
    design = PolynomialFeatures(degree, include_bias=fit_intercept).fit_transform(X)
    wanted = sm.WLS(y, design, weights).fit(method="qr")
    assert fit.status == "converged"
    assert abs((fit.theta - wanted.params) / wanted.bse).max() < 1e-8
    np.testing.assert_allclose(fit.stderr, wanted.bse, rtol=1e-7)
    np.testing.assert_allclose(fit.predict(form(X)), wanted.fittedvalues, atol=1e-9)


def test_dummies_beside_years_and_a_category():
    generator = np.random.default_rng(0)
    frame = pd.DataFrame({name: generator.random(2000) < 0.3 for name in "abc"})
    frame["year"], frame["shop"] = generator.integers(1990, 2030, 2000), generator.choice([*"pqr"], 2000)
    frame["y"] = frame.a * (frame.year - 2010) ** 2 / 100 + (frame.shop == "q") + generator.standard_normal(2000)
    numbers = frame[[*"abc"]].assign(year=(frame.year - 2010) / 20).astype(float)
    design = np.column_stack([PolynomialFeatures(3).fit_transform(numbers), pd.get_dummies(frame.shop)])
    fit = gradfit.fit(frame, degree=3)
    assert len(fit.terms) == np.linalg.matrix_rank(design)
    np.testing.assert_allclose(fit.predict(frame), design @ np.linalg.lstsq(design, frame.y)[0], atol=1e-9)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_classes_get_the_standard_errors_of_statsmodels(n_classes):
    X, y = table()
    noisy = y + 8 * np.random.default_rng(2).logistic(size=len(y))
    labels = np.searchsorted(np.quantile(noisy, np.arange(1, n_classes) / n_classes), noisy)
    fit = gradfit.fit(scipy.sparse.csr_array(X), labels, degree=2, loss="logistic")
    design = PolynomialFeatures(2).fit_transform(X)
    units = abs(design).max(axis=0)  # statsmodels does not converge without them
    wanted = sm.MNLogit(labels, design / units).fit(disp=False, tol=1e-10)
    theta, stderr = (np.atleast_2d(each)[1 - n_classes :] * units for each in (fit.theta, fit.stderr))
    assert abs((theta - wanted.params.T) / wanted.bse.T).max() < 1e-6
    np.testing.assert_allclose(stderr, wanted.bse.T, rtol=1e-6)


@pytest.mark.parametrize("budget", [0, 10_000])
def test_a_penalty_is_on_the_powers_of_standardised_columns(budget, monkeypatch):
    monkeypatch.setattr("gradfit.descent.logistic.product_budget", lambda *_: budget)
    X, y = table()
    labels = y > np.median(y)
    design = PolynomialFeatures(3, include_bias=False).fit_transform(StandardScaler().fit_transform(X))
    design = StandardScaler().fit_transform(design)
    wanted = LogisticRegression(alpha=0.01 * len(y), solver="newton-cholesky", tol=1e-12).fit(design, labels)
    fit = gradfit.fit(X, labels, degree=3, l2=0.01)
    np.testing.assert_allclose(fit.predict_proba(X), wanted.predict_proba(design), atol=1e-7)


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_bad_cell_is_named(value):
    X, y = table()
    fit = gradfit.fit(X, y, degree=2)
    X[2001, 3] = value
    for attempt in (lambda: gradfit.fit(X, y, degree=2), lambda: fit.predict(X)):
        with pytest.raises(ValueError, match="row 2001, column 3"):
            attempt()


@pytest.mark.parametrize("n_classes", [2, 3])
def test_classes_in_sparse_rows_are_made_dense_once_for_all_the_steps(monkeypatch, n_classes):
    made, densified = [], arrays.densified
    monkeypatch.setattr(arrays, "densified", lambda block: made.append(block.n_rows) or densified(block))
    for name, value in {"_COPIED_CELLS": 4000, "_MOST_COPIED_CELLS": 0, "KEPT_BYTES": 0}.items():
        monkeypatch.setattr(arrays, name, value)
    monkeypatch.setattr(sparse_powers, "_RUN_ENTRIES", 10**6)
    X, y = table()
    noisy, counts = y + 8 * np.random.default_rng(2).logistic(size=len(y)), np.arange(len(y)) % 3
    labels = np.searchsorted(np.quantile(noisy, np.arange(1, n_classes) / n_classes), noisy)
    fit = gradfit.fit(scipy.sparse.csr_array(X), labels, weights=counts, degree=2, loss="logistic")
    assert len(made) > 2
    assert sum(made) == 2 * np.count_nonzero(counts)  # for the sums, and for the descent
    design = StandardScaler().fit_transform(PolynomialFeatures(2, include_bias=False).fit_transform(X))
    wanted = LogisticRegression(alpha=0, solver="newton-cholesky", tol=1e-12).fit(design, labels, counts)
    np.testing.assert_allclose(fit.predict_proba(X), wanted.predict_proba(design), atol=1e-7)
