"""Unpenalised fits of many classes on dense columns, whose curvature is only searched until it is asked for."""

import gc
import pickle
import weakref

import numpy as np
import pytest
from oracles import quiet_fit
from scipy.special import softmax

import gradfit

N_ROWS, N_COLUMNS, N_CLASSES = 3000, 100, 10


def rows(mixing=0.0):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(N_ROWS, N_COLUMNS))
    y = (X @ rng.normal(0, 0.05, (N_COLUMNS, N_CLASSES)) + rng.gumbel(size=(N_ROWS, N_CLASSES))).argmax(axis=1)
    return X + mixing * X[:, :1] + 10 * mixing, y


def newton_step_and_errors(X, y, theta):
    design = np.column_stack([np.ones(len(X)), X])
    shares = softmax(design @ theta.T, axis=1)[:, 1:]
    slope = (shares - np.eye(N_CLASSES)[y, 1:]).T @ design
    blocks = [
        [design.T * (p * ((a == b) - q)) @ design for b, q in enumerate(shares.T)] for a, p in enumerate(shares.T)
    ]
    covariance = np.linalg.inv(np.block(blocks))
    return covariance @ slope.ravel(), np.sqrt(covariance.diagonal())


@pytest.mark.parametrize("mixing", [0, 5])
def test_lands_where_newton_does_and_gives_the_errors_later(mixing):
    X, y = rows(mixing)
    given = X.copy()
    fit = gradfit.fit(given, y, loss="logistic")
    assert (fit.status, fit.origin.optimum.is_unfactored) == ("converged", True)
    given[:] = 0
    step, errors = newton_step_and_errors(X, y, fit.theta)
    assert abs(step / errors).max() < 1e-7
    np.testing.assert_allclose(fit.stderr[1:].ravel(), errors, rtol=1e-6)


@pytest.mark.parametrize("tol", [None, 1e-2])
def test_a_hidden_split_is_still_found(tol):
    X, y = rows()
    X[:, 0] = X[:, 1] + ((np.arange(N_ROWS) % 20 == 0) & (y != 2))
    assert quiet_fit(X, y, loss="logistic", tol=tol).status == "separated"


def test_dependent_columns_are_named_at_once():
    X, y = rows()
    X[:, 0] = X[:, 1] - X[:, 2]
    fit = quiet_fit(X, y, loss="logistic")
    assert (fit.status, fit.origin.optimum.is_unfactored, fit.dependent) == ("converged", True, ("x1", "x2", "x3"))
    np.testing.assert_allclose(fit.predict_proba(X), gradfit.fit(X[:, 1:], y, loss="logistic").predict_proba(X[:, 1:]))


def test_neither_the_table_nor_a_pickled_row_is_kept():
    X, y = rows()
    table, row = weakref.ref(X), X[7, :3].tobytes()
    gc.disable()
    try:
        model = gradfit.GDClassifier().fit(X, y)
        del X
        assert table() is None
    finally:
        gc.enable()
    pickled = pickle.dumps(model)
    assert row not in pickled
    np.testing.assert_array_equal(pickle.loads(pickled).result_.stderr, model.result_.stderr)
