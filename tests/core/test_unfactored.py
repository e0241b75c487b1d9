"""Unpenalised fits of many sparse columns, whose rank and standard errors are worked out only when asked for."""

import gc
import pickle
import tracemalloc
import weakref

import numpy as np
import pytest
import statsmodels.api as sm
from oracles import quiet_fit
from scipy import sparse

import gradfit

N_ROWS, LEVELS = 3000, (400, 250, 50)

pytestmark = pytest.mark.filterwarnings("ignore::gradfit.DependentColumnsWarning")


def scattered():
    rng = np.random.default_rng(0)
    X = sparse.random_array((N_ROWS, 700), density=0.01, rng=rng, format="csr")
    return X, X @ rng.normal(size=700) + rng.normal(size=N_ROWS)


def one_hot_and_three_more():
    rng = np.random.default_rng(1)
    parts = [sparse.eye_array(count, format="csr")[rng.permutation(N_ROWS) % count] for count in LEVELS]
    X = sparse.hstack([*parts, sparse.random_array((N_ROWS, 3), density=0.02, rng=rng)], format="csr")
    return X, X @ rng.normal(size=X.shape[1]) + rng.normal(size=N_ROWS)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("weighted", [True, False])
def test_matches_statsmodels(intercept, weighted):
    X, y = scattered()
    weights = np.arange(N_ROWS) % 3 + 1.0 if weighted else None
    fit = gradfit.fit(X, y, weights=weights, fit_intercept=intercept)
    assert fit.origin.optimum.is_unfactored
    design = sm.add_constant(X.toarray()) if intercept else X.toarray()
    peer = sm.WLS(y, design, weights if weighted else 1.0).fit(method="qr")
    assert (fit.status, fit.rank, fit.dependent) == ("converged", design.shape[1], ())
    np.testing.assert_allclose(fit.theta, peer.params, atol=1e-9)
    np.testing.assert_allclose(fit.stderr, peer.bse, rtol=1e-10)
    np.testing.assert_allclose([fit.adjusted_r2, fit.f_statistic], [peer.rsquared_adj, peer.fvalue], rtol=1e-10)


def test_dependent_columns_are_named_at_once_and_counted_later():
    X, y = one_hot_and_three_more()
    with pytest.warns(gradfit.DependentColumnsWarning):
        fit = gradfit.fit(X, y)
    assert fit.origin.optimum.is_unfactored
    assert fit.dependent == tuple(fit.terms[1:-3])
    dense = X.toarray()
    spreads = dense.std(axis=0, ddof=1)
    least_norm, _, rank, _ = np.linalg.lstsq((dense - dense.mean(axis=0)) / spreads, y - y.mean(), rcond=1e-10)
    np.testing.assert_allclose(fit.theta[1:], least_norm / spreads, atol=1e-9)
    assert fit.rank == rank + 1 == sum(LEVELS) + 1
    without_first_levels = np.delete(dense, np.cumsum([0, *LEVELS[:-1]]), axis=1)
    peer = sm.OLS(y, sm.add_constant(without_first_levels)).fit(method="qr")
    np.testing.assert_allclose(fit.stderr[-3:], peer.bse[-3:], rtol=1e-8)
    assert np.isnan(fit.stderr[1:-3]).all()


@pytest.mark.parametrize("gap", [1e-2, 1e-4, 1e-6, 1e-9])
def test_a_near_copy_of_a_column_is_told_from_a_true_one(gap):
    X, y = scattered()
    first, other = X[:, [0]], sparse.random_array((N_ROWS, 1), density=0.01, rng=5)
    near = sparse.hstack([X, first + gap * other], format="csr")
    fit = gradfit.fit(near, y)
    # The same span, with well separated columns.
    apart = np.column_stack([np.ones(N_ROWS), X.toarray(), (near[:, [-1]] - first).toarray() / gap])
    expected = np.linalg.lstsq(apart, y)[0]
    assert (fit.status, fit.dependent) == ("converged", ())
    np.testing.assert_allclose(fit.theta[-1] * gap, expected[-1], rtol=1e-6)
    np.testing.assert_allclose(fit.theta[2:-1], expected[2:-1], atol=1e-6)


def test_an_exact_relation_keeps_all_its_digits():
    X, truth = scattered()[0], np.arange(700.0) % 7 - 3
    np.testing.assert_allclose(gradfit.fit(X, 2 + X @ truth).theta, [2, *truth], atol=1e-12)


def test_the_fit_makes_no_matrix_and_lets_go_of_the_table():
    X, y = scattered()
    expected = gradfit.fit(X, y).stderr
    tracemalloc.start()
    fit = gradfit.fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 700**2
    X.data[:], y[:], alive = 0.0, 0.0, weakref.ref(X)
    del X
    gc.collect()
    assert alive() is None
    np.testing.assert_array_equal(fit.stderr, expected)


@pytest.mark.parametrize("make", [scattered, one_hot_and_three_more])
def test_saving_and_pickling_keep_the_standard_errors_and_no_row(make, tmp_path):
    X, y = make()
    expected, pickled = gradfit.fit(X, y), pickle.dumps(gradfit.fit(X, y))
    gradfit.fit(X, y).save(tmp_path / "model.json")
    assert y[10:12].tobytes() not in pickled
    for fit in (pickle.loads(pickled), gradfit.load(tmp_path / "model.json")):
        assert fit.rank == expected.rank
        np.testing.assert_allclose(fit.stderr, expected.stderr, rtol=1e-12)
        np.testing.assert_allclose(fit.predict(X[:5], "prediction"), expected.predict(X[:5], "prediction"))


def test_more_rows_may_follow():
    X, y = scattered()
    model = gradfit.GDRegressor().fit(X[:2500], y[:2500])
    assert model.result_.origin.optimum.is_unfactored
    model.partial_fit(X[2500:], y[2500:])
    np.testing.assert_allclose(model.result_.theta, np.linalg.lstsq(sm.add_constant(X.toarray()), y)[0], atol=1e-9)


def labelled(n_classes, one_hot=False):
    rng, n_rows = np.random.default_rng(2), 12_000
    X = sparse.random_array((n_rows, 610), density=0.006, rng=rng, format="csr")
    if one_hot:
        X = sparse.hstack([X, sparse.eye_array(5, format="csr")[np.arange(n_rows) % 5]], format="csr")
    scores = X @ rng.normal(size=(X.shape[1], n_classes)) / 10
    return X, (scores + rng.gumbel(size=scores.shape)).argmax(axis=1)


@pytest.mark.parametrize("one_hot", [False, True])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_logistic_loss_is_level_at_the_answer_and_has_the_standard_errors_of_its_curvature(n_classes, one_hot):
    X, y = labelled(n_classes, one_hot)
    fit = gradfit.fit(X, y, loss="logistic")
    assert fit.origin.optimum.is_unfactored
    assert (fit.status, fit.dependent) == ("converged", tuple(fit.terms[611:]))
    design = sparse.hstack([np.ones((len(y), 1)), X[:, : 614 if one_hot else 610]], format="csr")
    shares = fit.predict_proba(X)[:, 1:].T
    couplings = np.eye(len(shares))[..., None] * shares - shares[:, None] * shares
    covariance = np.linalg.inv(np.block([[((design.T * c) @ design).toarray() for c in row] for row in couplings]))
    slope = ((shares - (y == np.arange(1, n_classes)[:, None])) @ design).ravel()
    assert abs(covariance @ slope).max() < 1e-6
    X.data[:] = 0.0  # the fit has a copy
    expected = np.sqrt(covariance.diagonal()).reshape(len(shares), -1)
    np.testing.assert_allclose(np.atleast_2d(fit.stderr)[-len(shares) :, 1:611], expected[:, 1:611], rtol=1e-6)
    assert fit.rank == design.shape[1]


@pytest.mark.parametrize("is_alone", [True, False])
def test_a_split_among_many_sparse_columns_is_found(is_alone):
    X, y = labelled(2)
    marked = sparse.csr_array(1.0 * np.isin(np.arange(len(y)), np.flatnonzero(y)[:2])[:, None])
    X.data = np.ceil(4 * X.data)
    fit = quiet_fit(sparse.hstack([X, marked if is_alone else marked + X[:, [0]]], format="csr"), y, loss="logistic")
    assert fit.status == "separated"
    assert ("by x611," if is_alone else "by x1 and x611,") in fit.diagnosis


def test_a_pickled_logistic_fit_keeps_its_standard_errors_and_no_row():
    X, y = labelled(2)
    pickled = pickle.dumps(gradfit.fit(X, y, loss="logistic"))
    assert X.data[10:12].tobytes() not in pickled
    np.testing.assert_array_equal(pickle.loads(pickled).stderr, gradfit.fit(X, y, loss="logistic").stderr)


@pytest.mark.parametrize("table", [scattered, one_hot_and_three_more])
@pytest.mark.parametrize("noise", [0, 1e-8, 1e-4])
def test_rows_that_are_all_but_met_need_no_matrix_for_their_digits(table, noise):
    X, rng = table()[0], np.random.default_rng(2)
    y = 3 + X @ rng.normal(size=X.shape[1]) + noise * rng.normal(size=N_ROWS)
    fit, dense = gradfit.fit(X, y), X.toarray()
    assert (fit.status, fit.origin.optimum.is_unfactored) == ("converged", True)
    spreads = dense.std(axis=0, ddof=1)
    scaled = (dense - dense.mean(axis=0)) / spreads
    least_norm = np.linalg.lstsq(scaled, y - y.mean(), rcond=1e-10)[0]
    np.testing.assert_allclose(fit.theta[1:], least_norm / spreads, atol=1e-11)
    assert fit.rss == pytest.approx(((y - y.mean() - scaled @ least_norm) ** 2).sum(), rel=1e-6, abs=1e-23)
