"""Columns that all but depend on each other, where float64 slopes are mostly rounding."""

from fractions import Fraction

import numpy as np
import pytest
import statsmodels.api as sm
from hypothesis import given, settings
from hypothesis import strategies as st
from oracles import eliminate, exact_design, long_logistic, quiet_fit, scaled_error
from scipy import sparse

import gradfit


def counts_and_labels(n_rows, n_classes, rng):
    """Small whole numbers, whose sums are exact."""
    X = rng.integers(0, 3, (n_rows, 3)).astype(float)
    scores = X @ rng.normal(size=(3, n_classes)) / 3
    return X, (scores + rng.gumbel(size=scores.shape)).argmax(axis=1)


def relative_error(theta, true, X):
    spreads = X.std(axis=0)
    return np.linalg.norm((theta - true)[..., 1:] * spreads) / max(np.linalg.norm(true[..., 1:] * spreads), 1)


def exact_squares(X, y, signed, l1, l2):
    """The optimum with these signs, in fractions."""
    design, strengths = exact_design(X), len(y) * (np.arange(len(signed)) > 0).astype(object)
    moments = design.T @ np.array([Fraction(value) for value in y]) - strengths * np.sign(signed).astype(
        int
    ) * Fraction(l1)
    return eliminate(np.column_stack([design.T @ design + np.diag(strengths * Fraction(l2)), moments])).astype(float)


@settings(max_examples=40)
@given(st.integers(0, 2**32), st.integers(3, 10), st.sampled_from([0, 1e-12, 1e-10]), st.sampled_from([0, 100]))
def test_converged_is_never_wrong_against_seventy_digits(seed, digits, l2, offset):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(60, 2))
    y = X.sum(axis=1) / 2 + rng.logistic(size=60) > 0
    X = np.column_stack([X, X.sum(axis=1) + 10.0**-digits * rng.normal(size=60)]) + offset
    fit = quiet_fit(X, y, loss="logistic", l2=l2, scale=False)
    assert fit.status == "converged" or l2
    if fit.status == "converged":
        assert relative_error(fit.theta, long_logistic(X, y, fit.theta, l2=l2), X) < 1e-8


@pytest.mark.parametrize("loss", ["logistic", "squared"])
@pytest.mark.parametrize("l1", [1e-6, 1e-9, 1e-12])
@pytest.mark.parametrize("digits", [5, 6, 7, 9])
def test_a_weak_l1_converges_only_at_its_optimum(digits, l1, loss):
    for rng in map(np.random.default_rng, range(6)):
        X = rng.normal(size=(40, 2))
        y = 1.0 * (X.sum(axis=1) / 2 + rng.logistic(size=40) > 0)
        X = np.column_stack([X, X.sum(axis=1) + 10.0**-digits * rng.normal(size=40)])
        fit = quiet_fit(X, y, loss=loss, l1=l1, scale=False)
        assert fit.status == "converged" or l1 < 1e-6
        if fit.status == "converged":
            used, theta = X[:, fit.theta[1:] != 0], fit.theta[fit.theta != 0]
            true = long_logistic(used, y, theta, l1=l1) if loss == "logistic" else exact_squares(used, y, theta, l1, 0)
            assert relative_error(theta, true, used) < (1e-8 if loss == "logistic" else 1e-10)


@settings(max_examples=60)
@given(st.integers(0, 2**32), st.floats(4, 8), st.sampled_from([0, 1e-12, 1e-9]), st.floats(9, 13))
def test_a_weak_penalty_on_squared_loss_is_never_wrong_against_fractions(seed, digits, l1, weakness):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(12, 2))
    y = X.sum(axis=1) + rng.normal(size=12)
    X = np.column_stack([X, X.sum(axis=1) + 10**-digits * rng.normal(size=12)])
    fit = quiet_fit(X, y, l1=l1, l2=10**-weakness, scale=False)
    assert fit.status == "converged" or weakness > 11
    if fit.status == "converged":
        used, theta = X[:, fit.theta[1:] != 0], fit.theta[fit.theta != 0]
        assert scaled_error(theta, exact_squares(used, y, theta, l1, 10**-weakness), used, y) < 1e-10


@pytest.mark.parametrize("seed", range(4))
def test_so_is_a_weak_ridge_by_conjugate_gradients(seed):
    rng, l2 = np.random.default_rng(seed), 2.0**-40
    X = sparse.random_array((3000, 701), density=0.01, rng=rng, format="csr")
    X.data = np.ceil(8 * X.data)
    y = X @ rng.normal(size=701) + 10 * rng.normal(size=3000)
    near = sparse.hstack([X[:, :700], X[:, [0]] + 2.0**-23 * X[:, [700]]], format="csr")
    fit = gradfit.fit(near, y, l2=l2, scale=False)
    # The same cost, in coordinates whose columns are well separated.
    change, design = np.eye(702), sm.add_constant(X.toarray())
    change[[1, 701], 701] = -(2.0**23), 2.0**23
    true = change @ np.linalg.solve(design.T @ design + 3000 * l2 * change[1:].T @ change[1:], y @ design)
    assert fit.status == "converged"
    assert scaled_error(fit.theta, true, near.toarray(), y) < 1e-10


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(("n_rows", "n_classes"), [(200, 2), (200, 3), (150_000, 2)])
@pytest.mark.parametrize("bits", [27, 35])
def test_a_column_that_is_nearly_a_sum_of_two_gets_its_coefficient(bits, n_rows, n_classes, form):
    rng = np.random.default_rng(bits)
    X, y = counts_and_labels(n_rows, n_classes, rng)
    X *= rng.random(X.shape) < 0.2
    extra, weights = rng.integers(-4, 5, n_rows) * (rng.random(n_rows) < 0.1), rng.integers(1, 3, n_rows)
    near = np.column_stack([X, X[:, 0] + X[:, 1] + 2.0**-bits * extra])
    fit = gradfit.fit(form(near), y, weights=weights, loss="logistic")
    # The same span, with well separated columns.
    apart = sm.add_constant(np.column_stack([X, extra])).repeat(weights, axis=0)
    true = sm.MNLogit(y.repeat(weights), apart).fit(disp=0, tol=1e-13).params.T
    true[:, -1] *= 2.0**bits
    true[:, 1:3] -= true[:, -1:]
    assert fit.status == "converged"
    assert relative_error(fit.theta if n_classes == 2 else fit.theta[1:] - fit.theta[0], true, near) < 1e-8


@pytest.mark.parametrize("n_rows", [100, 8000])
@pytest.mark.parametrize("bits", [10, 17, 24, 30])
@pytest.mark.parametrize("seed", range(3))
def test_a_split_that_hides_in_a_small_difference_is_found(seed, bits, n_rows):
    X, y = counts_and_labels(n_rows, 2, np.random.default_rng(seed))
    marked = np.isin(np.arange(n_rows), np.flatnonzero(y)[:3])
    X = np.column_stack([X, X[:, 0] + X[:, 1] + 2.0**-bits * marked])
    assert quiet_fit(X, y, loss="logistic").status == "separated"


def test_an_ordinary_ridge_settles_twin_columns_in_large_units():
    rng = np.random.default_rng(0)
    X = rng.normal(0, 1000, (50_000, 3)).round()
    y = X.sum(axis=1) / 1000 + rng.normal(size=50_000)
    fit = gradfit.fit(np.column_stack([X, 2 * X[:, 0]]), y, l2=1e-5, scale=False)
    # The least penalty gives the twins 1/5 and 2/5 of their common slope, which so costs a fifth as much.
    centred = X - X.mean(axis=0)
    slopes = np.linalg.solve(centred.T @ centred + np.diag([0.1, 0.5, 0.5]), y @ centred)
    assert fit.status == "converged"
    np.testing.assert_allclose(fit.theta[1:], [slopes[0] / 5, *slopes[1:], 2 * slopes[0] / 5], rtol=1e-10)


@pytest.mark.parametrize("degree", [4, 6, 10])
def test_ridge_on_raw_powers_that_float64_cannot_tell_apart_does_not_blow_up(degree):
    x = np.linspace(2000, 2001, 60)
    y = np.sin(5 * (x - 2000))
    with pytest.warns(gradfit.ConvergenceWarning):
        fit = gradfit.fit(x, y, degree=degree, l2=1e-3, scale=False)
    assert ((y - fit.predict(x)) ** 2).sum() < np.polyfit(x, y, 1, full=True)[1][0]


def test_steps_that_only_follow_rounding_end_early():
    """Twin rows of two classes keep a slope, beside which a penalty of 1e-17 in scaled units cannot be seen."""
    X, y = np.random.default_rng(0).normal(size=(15, 50)) * np.geomspace(1, 1e7, 50), np.arange(15) % 3
    X[1] = X[0]
    fit = quiet_fit(X, y, l2=1e-3, scale=False, loss="logistic")
    assert (fit.status, fit.n_iter < 60) == ("stopped", True)
    assert fit.log_loss == pytest.approx(2 * np.log(2) / 15, rel=1e-9)
