"""Tables with fewer rows than terms, which are solved from the rows themselves."""

import pickle

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from oracles import classes, quiet_fit, quietly, table
from sklearn.linear_model import ElasticNet, LogisticRegression, Ridge
from sklearn.preprocessing import StandardScaler

import gradfit
from gradfit.maths.factors import bordered, inverse_root, without

SHAPES = [(2, 40), (25, 60), (59, 60), (40, 1200)]


def least_norm(X, y, weights):
    mean, mean_y = np.average(X, axis=0, weights=weights), np.average(y, weights=weights)
    spread, root = np.sqrt(np.average((X - mean) ** 2, axis=0, weights=weights)), np.sqrt(weights)
    slopes = np.linalg.lstsq((X - mean) / spread * root[:, None], (y - mean_y) * root, rcond=1e-11)[0] / spread
    return np.append(mean_y - slopes @ mean, slopes)


@pytest.mark.parametrize("repeated", [False, True])
@pytest.mark.parametrize("shape", SHAPES[1:])
def test_no_penalty_gives_the_least_norm_answer(shape, repeated):
    X, y = table(*shape)
    X[-1] = X[0] if repeated else X[-1]
    weights = np.random.default_rng(0).uniform(0.2, 3, len(y))
    with pytest.warns(gradfit.DependentColumnsWarning):
        fit = gradfit.fit(X, y, weights=weights)
    assert (fit.status, fit.rank) == ("converged", len(y) - repeated)
    np.testing.assert_allclose(fit.theta, least_norm(X, y, weights), rtol=1e-7, atol=1e-11)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize(("l1", "l2"), [(0, 3.0), (0, 1e-3), (0.02, 0.5), (0.1, 1e-3)])
@pytest.mark.parametrize("shape", SHAPES)
def test_penalties_match_scikit_learn(shape, l1, l2, intercept):
    rng = np.random.default_rng(0)
    X, weights = np.asfortranarray(rng.normal(0.3, 1, shape)), rng.uniform(0.2, 3, shape[0])
    X[:, 7] = 2.0
    y = X[:, :5].sum(axis=1) + rng.normal(size=shape[0])
    ridge = Ridge(l2 * weights.sum(), solver="svd", fit_intercept=intercept)
    net = ElasticNet(l1 + l2, l1_ratio=l1 / (l1 + l2), tol=1e-14, max_iter=10**6, fit_intercept=intercept)
    theirs = (net if l1 else ridge).fit(X, y, sample_weight=weights)
    fit = gradfit.fit(X, y, weights=weights, l1=l1, l2=l2, scale=False, fit_intercept=intercept)
    np.testing.assert_allclose(fit.theta[intercept:], theirs.coef_, atol=1e-9)
    assert fit.rss == pytest.approx(weights @ (theirs.predict(X) - y) ** 2, rel=1e-6, abs=1e-12)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("shape", SHAPES[1:])
def test_logistic_loss_matches_scikit_learn(shape, intercept):
    X, y = classes(*shape, shift=1.0)
    X, weights = StandardScaler().fit_transform(X) + 0.2, np.random.default_rng(0).uniform(0.2, 3, len(y))
    theirs = LogisticRegression(alpha=weights.sum() / 20, solver="newton-cg", tol=1e-12, fit_intercept=intercept)
    fit = gradfit.fit(X, y, weights=weights, loss="logistic", l2=0.05, scale=False, fit_intercept=intercept)
    np.testing.assert_allclose(fit.theta[intercept:], theirs.fit(X, y, weights).coef_[0], atol=1e-8)


@pytest.mark.parametrize("options", [{}, {"l2": 0.1}, {"l1": 0.1}])
def test_descent_reaches_the_same_answer(options):
    X, y = table(20, 60)
    walked = quiet_fit(X, y, optimizer="nesterov", tol=1e-9, **options)
    assert walked.status == "converged"
    np.testing.assert_allclose(walked.theta, quiet_fit(X, y, **options).theta, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("n_rows", [45, 90])
def test_chunks_and_files_give_what_the_whole_table_does(n_rows, tmp_path):
    X, y = table(n_rows, 60)
    whole = Ridge(0.1 * n_rows, solver="svd").fit(StandardScaler().fit_transform(X), y).coef_ / X.std(axis=0)
    model = gradfit.GDRegressor(l2=0.1)
    for start in range(0, n_rows, 15):
        model.partial_fit(X[start : start + 15], y[start : start + 15])
        pl.DataFrame(np.column_stack([X, y])[start : start + 15]).write_parquet(tmp_path / f"{start}.parquet")
    np.testing.assert_allclose(model.coef_, whole, rtol=1e-8)
    np.testing.assert_allclose(gradfit.fit(tmp_path / "*.parquet", l2=0.1).theta[1:], whole, rtol=1e-8)


@pytest.mark.parametrize("options", [{}, {"l2": 0.1}, {"loss": "logistic", "l2": 0.1}])
def test_a_pickle_cannot_tell_the_rows_apart(options):
    """Whatever is kept must be the same for the rows in another order, and so can hold none of them."""
    X, y = classes(20, 60)
    kept = []
    for order in (slice(None), slice(None, None, -1)):
        buffers = []
        pickle.dumps(quiet_fit(X[order], y[order], **options), 5, buffer_callback=buffers.append)
        arrays = [np.asarray(buffer) for buffer in buffers]
        kept.append(np.concatenate([abs(array).ravel() for array in arrays if array.dtype == float]))
    np.testing.assert_allclose(*kept, rtol=1e-5, atol=1e-7)


def test_a_pickle_goes_on_with_more_rows():
    X, y = table(100, 60)
    with quietly():
        model = pickle.loads(pickle.dumps(gradfit.GDRegressor().partial_fit(X[:30], y[:30])))
    np.testing.assert_allclose(model.partial_fit(X[30:], y[30:]).coef_, gradfit.fit(X, y).theta[1:], rtol=1e-8)


@given(seed=st.integers(0, 10**6), size=st.integers(3, 70))
def test_an_edited_factor_is_that_of_the_edited_matrix(seed, size):
    rng = np.random.default_rng(seed)
    rows = rng.normal(size=(2 * size, size))
    matrix, kept = rows.T @ rows, rng.permutation(size) < rng.integers(1, size)
    smaller = without(inverse_root(matrix)[1], kept)
    np.testing.assert_allclose(smaller @ smaller.T, np.linalg.inv(matrix[kept][:, kept]), atol=1e-11)
    whole = bordered(smaller, kept, matrix[~kept])
    np.testing.assert_allclose(whole @ whole.T, np.linalg.inv(matrix), atol=1e-11)


@pytest.mark.parametrize("n_rows", [200, 900])
def test_hundreds_of_terms_merge_across_chunks_with_new_levels(n_rows):
    X, y = table(n_rows, 310)
    frame = pl.DataFrame(X, orient="row").with_columns(shop=pl.Series([f"shop {row // 40}" for row in range(n_rows)]))
    model = gradfit.GDRegressor(l2=0.1).partial_fit(frame[:100], y[:100]).partial_fit(frame[100:], y[100:])
    np.testing.assert_allclose(model.coef_, gradfit.GDRegressor(l2=0.1).fit(frame, y).coef_, rtol=1e-7)


@pytest.mark.parametrize("l1", [0.2, 0.01])
def test_a_lasso_on_many_copies_of_few_columns_shares_out_their_part(l1):
    X, y = table(20, 30)
    once, copies = gradfit.fit(X, y, l1=l1), gradfit.fit(np.tile(X, 25), y, l1=l1)
    assert copies.status == "converged"
    np.testing.assert_allclose(copies.theta[1:], np.tile(once.theta[1:] / 25, 25), atol=1e-9)
