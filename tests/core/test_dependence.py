import numpy as np
import pytest
import scipy.sparse
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from oracles import quiet_fit, table

import gradfit
from gradfit.maths.factors import complement, inverse_root


def one_hot(rng, n_rows, n_levels):
    levels = rng.permutation(n_rows) % n_levels
    return scipy.sparse.csr_array((np.ones(n_rows), (np.arange(n_rows), levels)))


def names(positions):
    return tuple(f"x{position + 1}" for position in positions)


@pytest.mark.parametrize("is_sparse", [False, True])
@pytest.mark.parametrize("levels", [(4, 30), (280, 25, 3)])
def test_every_level_of_some_categories_gives_the_least_norm_fit(levels, is_sparse):
    rng, n_rows = np.random.default_rng(0), 3000
    free = scipy.sparse.csr_array(rng.normal(size=(n_rows, 2)))
    X = scipy.sparse.hstack([free, *(one_hot(rng, n_rows, count) for count in levels)], format="csr")
    dense, weights = X.toarray(), rng.uniform(0.5, 2, n_rows)
    y = X @ rng.normal(size=X.shape[1]) + rng.normal(size=n_rows)
    fit = quiet_fit(X if is_sparse else dense, y, weights=weights)
    centred = dense - np.average(dense, axis=0, weights=weights)
    spreads = np.sqrt(np.average(centred**2, axis=0, weights=weights))
    least_norm = np.linalg.lstsq(centred / spreads * weights[:, None] ** 0.5, y * weights**0.5, rcond=1e-10)[0]
    np.testing.assert_allclose(fit.theta[1:] * spreads, least_norm, atol=1e-11)
    assert (fit.status, fit.rank) == ("converged", X.shape[1] + 1 - len(levels))
    assert fit.dependent == names(range(2, X.shape[1]))
    independent = np.delete(dense, 1 + np.cumsum(levels), axis=1)
    np.testing.assert_allclose(fit.stderr[1:3], sm.WLS(y, sm.add_constant(independent), weights).fit().bse[1:3], 1e-8)


@pytest.mark.parametrize("closeness", [1.0, 1e-5])
@pytest.mark.parametrize("n_rows", [30, 5000])
def test_a_constant_column_changes_nothing_else(n_rows, closeness):
    X, y = table(n_rows, 4)
    X[:, 1] = X[:, 0] + closeness * X[:, 1]
    fit, theirs = quiet_fit(np.insert(X, 2, 0.3, axis=1), y), sm.OLS(y, sm.add_constant(X)).fit()
    assert (fit.status, fit.dependent, fit.rank, fit.theta[3]) == ("converged", ("x3",), 5, 0)
    np.testing.assert_allclose(np.delete(fit.theta, 3), theirs.params, rtol=1e-7)
    np.testing.assert_allclose(np.delete(fit.stderr, 3), theirs.bse, rtol=1e-7)


@pytest.mark.parametrize("loss", ["squared", "logistic"])
def test_dependent_columns_are_named_where_there_is_no_matrix(loss):
    rng, n_rows, n_free = np.random.default_rng(0), 60_000, 4100
    cells = np.arange(n_rows).repeat(8), rng.integers(0, n_free, 8 * n_rows)
    free = scipy.sparse.csc_array((rng.normal(size=8 * n_rows), cells))
    y = rng.integers(0, 2, n_rows)
    assert not gradfit.fit(free, y, loss=loss).dependent
    X = scipy.sparse.hstack([free, free[:, [7]] + free[:, [9]] / 100, 0 * free[:, [0]], one_hot(rng, n_rows, 200)])
    with pytest.warns(gradfit.DependentColumnsWarning):
        fit = gradfit.fit(X, y, loss=loss)
    assert fit.status == "converged"
    assert fit.dependent == names([7, 9, *range(n_free, X.shape[1])])


@given(seed=st.integers(0, 10**6), size=st.integers(2, 12), zeros=st.integers(0, 3))
def test_a_complement_completes_an_orthonormal_set(seed, size, zeros):
    rng = np.random.default_rng(seed)
    columns = np.pad(np.linalg.qr(rng.normal(size=(size, rng.integers(1, size))))[0], ((zeros, 0), (0, 0)))
    whole = np.concatenate([columns.T, complement(columns)])
    np.testing.assert_allclose(whole @ whole.T, np.eye(size + zeros), atol=1e-14)


def test_a_large_inverse_factor_and_its_bound():
    rows = np.random.default_rng(0).normal(size=(1500, 601))
    _, root, bound = inverse_root(matrix := rows.T @ rows)
    np.testing.assert_allclose(root @ root.T, np.linalg.inv(matrix), atol=1e-15)
    assert 1 / np.linalg.eigvalsh(matrix)[0] <= bound
    assert bound == pytest.approx((abs(root) @ abs(root).T).sum(axis=1).max())
