import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from oracles import quiet_fit, quietly, table
from sklearn.linear_model import ElasticNet, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler

import gradfit


def peer(l1, l2, weight, intercept=True):
    if not l1:
        return Ridge(alpha=l2 * weight, solver="svd", fit_intercept=intercept)
    return ElasticNet(alpha=l1 + l2, l1_ratio=l1 / (l1 + l2), tol=1e-15, max_iter=10**6, fit_intercept=intercept)


PENALTIES = [(0, 0.3), (0.1, 0), (0.05, 0.2), (1e3, 0)]


@pytest.mark.parametrize("degree", [1, 3])
@pytest.mark.parametrize(("l1", "l2"), PENALTIES)
def test_scaled_penalties_match_a_scikit_learn_pipeline(l1, l2, degree):
    X, y = table(150, 3)
    powers = PolynomialFeatures(degree, include_bias=False)
    pipeline = make_pipeline(StandardScaler(), powers, StandardScaler(), peer(l1, l2, 150)).fit(X, y)
    fit = gradfit.fit(X, y, degree=degree, l1=l1, l2=l2)
    np.testing.assert_allclose(fit.predict(X), pipeline.predict(X), atol=1e-9)
    assert fit.rss == pytest.approx(((pipeline.predict(X) - y) ** 2).sum())
    assert np.isnan(fit.pvalues).all()


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("degree", [1, 2])
@pytest.mark.parametrize(("l1", "l2"), PENALTIES)
def test_raw_weighted_penalties_match_scikit_learn(l1, l2, degree, intercept):
    rng = np.random.default_rng(0)
    X, weights = rng.normal(1, [1, 3, 0.3, 2], (90, 4)), rng.uniform(0.2, 3, 90)
    y = X @ [1, 0, 0.1, -2] + rng.normal(size=90)
    design = PolynomialFeatures(degree, include_bias=False).fit_transform(X)
    theirs = peer(l1, l2, weights.sum(), intercept).fit(design, y, sample_weight=weights)
    fit = gradfit.fit(X, y, weights=weights, degree=degree, l1=l1, l2=l2, scale=False, fit_intercept=intercept)
    np.testing.assert_allclose(fit.theta[intercept:], theirs.coef_, atol=1e-9)
    assert ((fit.theta[intercept:] == 0) == (theirs.coef_ == 0)).all()


@pytest.mark.parametrize("scale", [True, False])
@pytest.mark.parametrize("name", ["gd", "nesterov"])
def test_proximal_descent_reaches_the_same_zeros(name, scale):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(100, 8))
    y = X[:, 0] - 2 * X[:, 3] + rng.normal(size=100)
    fit, best = (gradfit.fit(X, y, l1=0.3, l2=0.01, scale=scale, optimizer=o, tol=1e-9) for o in (name, "auto"))
    np.testing.assert_allclose(fit.theta, best.theta, atol=1e-8)
    assert np.count_nonzero(fit.theta) == np.count_nonzero(best.theta) == 3


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("shape", [(20, 60), (200, 30)])
def test_lasso_meets_its_optimality_conditions_on_awkward_columns(shape, seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(shape[0], 1)) + 0.05 * rng.normal(size=shape)
    X[:, 1], X[:, 2] = X[:, 0], 4.0
    y = 5 * (X[:, 0] - X[:, 5]) + 0.1 * rng.normal(size=shape[0])
    fit = gradfit.fit(X, y, l1=1e-4, scale=False)
    slopes, theta = gradfit.gradient(fit.theta, X, y)[1:], fit.theta[1:]
    np.testing.assert_allclose(slopes[theta != 0], -1e-4 * np.sign(theta[theta != 0]), atol=1e-10)
    assert (abs(slopes) <= 1e-4 + 1e-10).all()


@given(
    seed=st.integers(0, 10**6),
    shape=st.tuples(st.integers(3, 60), st.integers(2, 90)),
    shared=st.sampled_from([0, 3]),
    l1=st.sampled_from([1.0, 0.05, 1e-3]),
    whole=st.booleans(),
)
def test_lasso_is_optimal_at_any_shape_and_twins_share_equally(seed, shape, shared, l1, whole):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=shape) + shared * rng.normal(size=(shape[0], 1))
    X = X.round() if whole else X
    X[:, 1] = X[:, 0]
    y = 2 * X[:, 0] + X[:, -1] + rng.normal(size=shape[0])
    fit = gradfit.fit(X, y, l1=l1, scale=False)
    slopes, theta = gradfit.gradient(fit.theta, X, y)[1:], fit.theta[1:]
    np.testing.assert_allclose(slopes[theta != 0], -l1 * np.sign(theta[theta != 0]), atol=1e-9)
    assert (abs(slopes) <= l1 + 1e-9).all()
    assert theta[0] == pytest.approx(theta[1], abs=1e-6)


@pytest.mark.parametrize("shape", [(60, 1500), (40, 4500)])
def test_lasso_with_far_more_columns_than_rows_matches_scikit_learn(shape):
    rng = np.random.default_rng(0)
    X = np.asfortranarray(rng.normal(size=shape))
    y = X[:, :5].sum(axis=1) + rng.normal(size=shape[0])
    peer = ElasticNet(0.05, l1_ratio=1, tol=1e-13, max_iter=10**5).fit(X, y)
    np.testing.assert_allclose(gradfit.fit(X, y, l1=0.05, scale=False).theta[1:], peer.coef_, atol=1e-8)


def test_a_weak_ridge_on_nearly_dependent_columns_is_refined():
    X, y = table(500, 3)
    X[:, 1] = X[:, 0] + 1e-4 * X[:, 0].std() * np.random.default_rng(3).standard_normal(500)
    theirs = make_pipeline(StandardScaler(), peer(0, 1e-9, 500)).fit(X, y)
    fit = quiet_fit(X, y, l2=1e-9)
    assert fit.status == "converged"
    np.testing.assert_allclose(fit.theta[1:], theirs[1].coef_ / X.std(axis=0), rtol=1e-8)


@pytest.mark.parametrize("l2", [1e-2, 1e-6, 1e-10])
def test_a_ridge_too_weak_to_settle_dependent_columns_does_not_claim_to(l2):
    X = np.random.default_rng(0).integers(-1000, 1000, (200, 4)) * np.array([1.0, 30, 1, 0])
    X[:, 3] = X[:, 0] + X[:, 1]
    y = X[:, 0] - X[:, 2] + np.random.default_rng(1).normal(size=200)
    fit = quiet_fit(X, y, l2=l2, scale=False)
    # At the optimum, moving along (1, 1, 0, -1) changes no prediction, so it must not lower the penalty.
    is_right = abs(fit.theta[1:] @ [1, 1, 0, -1]) < 1e-8
    assert is_right or (fit.status == "stopped" and l2 < 1e-2)


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize(("l1", "l2"), PENALTIES[:3])
def test_raw_products_that_vanish_or_hold_a_constant_match_scikit_learn(l1, l2, seed):
    rng = np.random.default_rng(seed)
    groups = rng.integers(0, 3, 60)
    X = np.column_stack([*((groups == k) * rng.normal(size=60) for k in range(3)), np.full(60, 2.5)])
    y = X.sum(axis=1) + rng.normal(size=60)
    design = PolynomialFeatures(2, include_bias=False).fit_transform(X)[:, :-1]
    fit = gradfit.fit(X, y, degree=2, l1=l1, l2=l2, scale=False)
    np.testing.assert_allclose(fit.theta[1:], peer(l1, l2, 60).fit(design, y).coef_, atol=1e-9)


def skewed_ridge(scale):
    """Log-normal columns, whose bulk is a sliver of their range, and the fitted values from a solve of their powers."""
    rng = np.random.default_rng(0)
    X = rng.lognormal(0, 2, (20_000, 4))
    y = np.log(X).sum(axis=1) + rng.normal(size=len(X))
    powers = PolynomialFeatures(3, include_bias=False).fit_transform(StandardScaler().fit_transform(X) if scale else X)
    scaler = StandardScaler().fit(powers)
    pulls = (0.01 * len(y)) ** 0.5 / (np.ones(34) if scale else scaler.scale_)
    stacked = np.vstack([scaler.transform(powers), np.diag(pulls)])
    return X, y, y.mean() + stacked[: len(y)] @ np.linalg.lstsq(stacked, np.append(y - y.mean(), np.zeros(34)))[0]


@pytest.mark.parametrize("scale", [True, False])
def test_a_ridge_on_powers_of_skewed_columns_keeps_its_digits(scale):
    X, y, wanted = skewed_ridge(scale)
    options = {"degree": 3, "l2": 0.01, "scale": scale}
    in_chunks = gradfit.GDRegressor(**options)
    for rows in np.array_split(np.argsort(X[:, 0]), 5):
        in_chunks.partial_fit(X[rows], y[rows])
    for fit in (gradfit.fit(X, y, **options), in_chunks.result_):
        assert fit.status == "converged"
        np.testing.assert_allclose(fit.predict(X), wanted, atol=1e-9, rtol=0)
        assert fit.rss == pytest.approx(((wanted - y) ** 2).sum(), rel=1e-11)


def test_a_penalty_that_comes_after_the_rows_admits_the_digits_that_it_lacks():
    X, y, _ = skewed_ridge(True)
    model = gradfit.GDRegressor(degree=3)
    with quietly():
        model.partial_fit(X[:-10], y[:-10]).set_params(l2=0.01).partial_fit(X[-10:], y[-10:])
    assert model.result_.status == "stopped"
