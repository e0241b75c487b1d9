"""With `scale=False`, columns in large units leave l2 all but invisible beside the rows."""

from decimal import Decimal, localcontext

import numpy as np
import pytest
from oracles import eliminate, quiet_fit
from scipy.special import softmax

import gradfit

UNITS = {
    "large": lambda Z, rng: Z * 1e4,
    "counts": lambda Z, rng: np.exp(Z / 2 + rng.normal(5, 2, Z.shape[1])).round(),
    "mixed": lambda Z, rng: Z * np.geomspace(0.01, 1e5, Z.shape[1]),
    "one large": lambda Z, rng: Z * np.append(1e7, np.ones(Z.shape[1] - 1)),
}


def table(n_rows, n_columns, units):
    rng = np.random.default_rng(0)
    Z = rng.normal(size=(n_rows, n_columns)) + rng.normal(size=(n_rows, 5)) @ rng.normal(size=(5, n_columns)) / 2
    return UNITS[units](Z, rng), Z[:, :9].sum(axis=1)


def is_balanced(fit, X, y):
    """Each slope is compared with its own terms, since the largest column's cancel to 14 digits."""
    theta, labels, centred = np.atleast_2d(fit.theta), np.eye(y.max() + 1)[y], X - X.mean(axis=0)
    scores = np.c_[np.zeros(len(y)), theta[:, 0] + X @ theta[:, 1:].T][:, -labels.shape[1] :]
    wrong = softmax(scores, axis=1) * (1 - labels)
    residuals = (labels * wrong.sum(axis=1, keepdims=True) - wrong)[:, -len(theta) :].T / len(y)
    design, pull = np.c_[np.ones(len(y)), centred], fit.options.l2 * np.c_[0 * theta[:, 0], theta[:, 1:]]
    return (abs(residuals @ design - pull) < 1e-6 * abs(residuals) @ abs(design)).all()


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("units", UNITS)
def test_classes_of_few_rows_balance_their_penalty(units, n_classes):
    X, scores = table(60, 700, units)
    y = scores.argsort().argsort() * n_classes // 60
    fit = gradfit.fit(X, y, loss="logistic", l2=1 / 60, scale=False)
    assert (fit.status, fit.n_iter < 10) == ("converged", True)
    assert is_balanced(fit, X, y)


@pytest.mark.parametrize(("shape", "units", "l2"), [((30, 400), "large", 1e-6), ((30, 400), "one large", 0.03)])
def test_a_ridge_on_few_rows_matches_exact_arithmetic(shape, units, l2):
    X, y = table(*shape, units)
    fit = gradfit.fit(X, y, l2=l2, scale=False)
    with localcontext(prec=80):
        rows, target = np.vectorize(Decimal)(X), np.vectorize(Decimal)(y)
        rows -= rows.sum(axis=0) / len(y)
        products = rows @ rows.T + np.eye(len(y), dtype=object) * Decimal(l2) * len(y)
        slopes = (eliminate(np.c_[products, target - target.sum() / len(y)]) @ rows).astype(float)
    assert fit.status == "converged"
    assert np.linalg.norm((fit.theta[1:] - slopes) * X.std(axis=0)) < 1e-10 * y.std()


def test_an_optimum_that_float64_cannot_see_is_not_claimed():
    X, scores = table(60, 30, "large")
    y = (scores > 0).astype(int)
    fits = [quiet_fit(X, y, loss="logistic", l2=l2, scale=False) for l2 in np.geomspace(1e-6, 1e-14, 9)]
    assert (fits[0].status, fits[-1].status) == ("converged", "stopped")
    assert all(is_balanced(fit, X, y) for fit in fits if fit.status == "converged")


def test_rows_that_contradict_each_other_end_the_search_at_once():
    X, scores = table(30, 400, "large")
    X[0], y = X[1], np.append([0, 1], scores[2:].argsort() % 3)
    fit = quiet_fit(X * 100, y, loss="logistic", l2=1e-6, scale=False)
    assert (fit.status, fit.n_iter) == ("stopped", 1)
    np.testing.assert_allclose(fit.predict_proba(X * 100), np.r_[[[0.5, 0.5, 0]] * 2, np.eye(3)[y[2:]]], atol=0.05)
