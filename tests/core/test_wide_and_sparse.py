import tracemalloc

import numpy as np
import pytest
import scipy.sparse
import scipy.special
from oracles import quiet_fit

import gradfit


def sparse_table(n_rows, n_columns, per_row, seed=0):
    rng = np.random.default_rng(seed)
    cells = np.arange(n_rows).repeat(per_row), rng.integers(0, n_columns, n_rows * per_row)
    X = scipy.sparse.csr_array((rng.uniform(0.5, 2, n_rows * per_row), cells), shape=(n_rows, n_columns))
    return X, X @ rng.normal(0, per_row**-0.5, n_columns) + rng.logistic(size=n_rows)


@pytest.mark.parametrize("options", [{}, {"l2": 0.1}, {"l1": 0.01}, {"degree": 2, "l2": 0.1}, {"fit_intercept": False}])
@pytest.mark.parametrize("classify", [False, True])
@pytest.mark.parametrize("n_rows", [400, 60_000])
def test_sparse_gives_the_dense_answer(n_rows, classify, options):
    X, y = sparse_table(n_rows, 12, 2)
    X = scipy.sparse.hstack([X[:, :5], 1e6 + np.cos(np.arange(n_rows))[:, None], X[:, 5:]]).tocsc()
    y = y > 0 if classify else y
    fit, dense = gradfit.fit(X, y, **options), gradfit.fit(X.toarray(), y, **options)
    assert fit.terms == dense.terms
    np.testing.assert_allclose(fit.theta, dense.theta, rtol=1e-7, atol=1e-10)
    np.testing.assert_allclose(fit.stderr, dense.stderr, rtol=1e-6)
    for one, rows in [(fit, X), (fit, X.toarray()), (dense, X)]:
        method = "predict_proba" if classify else "predict"
        np.testing.assert_allclose(getattr(one, method)(rows), getattr(dense, method)(X.toarray()), atol=1e-7)


def raw_gradient(fit, X, y):
    scores = fit.theta[0] + X @ fit.theta[1:]
    residuals = (scipy.special.expit(scores) if y.dtype == bool else scores) - y
    return np.append(residuals.mean(), X.T @ residuals / len(y))


@pytest.mark.parametrize(("l1", "l2"), [(0, 1e-3), (2e-4, 0), (1e-4, 1e-3)])
@pytest.mark.parametrize("classify", [False, True])
def test_wide_fits_meet_the_optimality_conditions(classify, l1, l2):
    X, y = sparse_table(10_000, 6000, 8)
    y = y > 0 if classify else y
    fit = gradfit.fit(X, y, l1=l1, l2=l2, scale=False)
    slopes, theta = raw_gradient(fit, X, y)[1:] + l2 * fit.theta[1:], fit.theta[1:]
    np.testing.assert_allclose(slopes[theta != 0], -l1 * np.sign(theta[theta != 0]), atol=1e-9)
    assert (abs(slopes[theta == 0]) <= l1 + 1e-9).all()
    assert np.isnan(fit.stderr).all()


def test_wide_least_squares_with_no_penalty():
    X, y = sparse_table(40_000, 5000, 8)
    fit = gradfit.fit(X, y)
    assert abs(raw_gradient(fit, X, y)).max() < 1e-11
    assert "too many terms" in str(fit)


def test_more_dense_columns_than_rows_gives_the_least_norm_fit():
    X = np.random.default_rng(0).normal(size=(40, 4500))
    with pytest.warns(gradfit.DependentColumnsWarning):
        fit = gradfit.fit(X, X[:, 0])
    least_norm = np.linalg.lstsq((X - X.mean(axis=0)) / X.std(axis=0), X[:, 0] - X[:, 0].mean(), rcond=1e-10)[0]
    np.testing.assert_allclose(fit.theta[1:] * X.std(axis=0), least_norm, atol=1e-11)


@pytest.mark.parametrize("n_rows", [2000, 60_000])
def test_wide_separation_is_found(n_rows):
    X, y = sparse_table(n_rows, 6000, 2)
    assert quiet_fit(X, y > 0).status == "separated"


@pytest.mark.parametrize("name", ["gd", "nesterov", "adam", "lbfgs"])
@pytest.mark.parametrize("classify", [False, True])
def test_named_optimizers_on_wide_data(name, classify):
    X, y = sparse_table(3000, 6000, 8)
    y = y > 0 if classify else y
    fit, best = gradfit.fit(X, y, l2=0.1, optimizer=name), gradfit.fit(X, y, l2=0.1)
    np.testing.assert_allclose(fit.theta, best.theta, atol=1e-3)


def test_memory_follows_the_non_zeros():
    X, y = sparse_table(200_000, 100_000, 10)
    gradfit.fit(X[:9000], y[:9000], l2=1.0)  # loads the kernels
    tracemalloc.start()
    fit = gradfit.fit(X, y, l2=0.1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert fit.status == "converged"
    assert peak < 3 * (X.data.nbytes + X.indices.nbytes)


@pytest.mark.parametrize("shape", [(2, 5), (30, 130), (120, 130), (129, 130)])
@pytest.mark.parametrize("repeated", [False, True])
def test_fewer_rows_than_columns_gives_the_least_norm_fit(shape, repeated):
    rng = np.random.default_rng(1)
    X, y = rng.normal(5, 2, shape), rng.normal(size=shape[0])
    if repeated:
        X, y = np.vstack([X[:1], X]), np.append(y[0] + 1, y)
    fit = quiet_fit(X, y)
    least_norm = np.linalg.lstsq((X - X.mean(axis=0)) / X.std(axis=0), y - y.mean(), rcond=1e-10)[0]
    np.testing.assert_allclose(fit.theta[1:] * X.std(axis=0), least_norm, atol=1e-11)
    assert (fit.status, fit.rank, len(fit.dependent)) == ("converged", shape[0], shape[1])


def test_mini_batches_on_a_sparse_matrix_with_nothing_stored():
    y = np.random.default_rng(0).normal(size=2000)
    fit = quiet_fit(scipy.sparse.csr_array((2000, 300_000)), y, batch_size=50, max_iter=3)
    assert fit.theta[0] == pytest.approx(y.mean(), abs=0.05)
    assert not fit.theta[1:].any()


@pytest.mark.parametrize("loss", ["squared", "logistic"])
def test_rows_of_weight_zero_are_left_out_once_and_keep_their_numbers(loss):
    rng = np.random.default_rng(0)
    X = scipy.sparse.random_array((3000, 400), density=0.05, rng=rng, format="csr")
    y, counts = 1.0 * (rng.random(3000) < 0.5), rng.poisson(1, 3000)
    dropped, counted = np.flatnonzero(counts == 0)[0], np.flatnonzero(counts)[-1]
    X.data[X.indptr[dropped]] = np.nan
    copies = np.repeat(np.arange(3000), counts)
    fit = gradfit.fit(X, y, weights=counts, loss=loss, l2=0.01)
    assert fit.origin.problem.survey.n_blocks == 1
    np.testing.assert_allclose(
        fit.theta, gradfit.fit(X[copies].toarray(), y[copies], loss=loss, l2=0.01).theta, atol=1e-7
    )
    X.data[X.indptr[counted]] = np.nan
    with pytest.raises(ValueError, match=f"NaN in row {counted},"):
        gradfit.fit(X, y, weights=counts, loss=loss)


@pytest.mark.parametrize("penalty", [{"l2": 0.01}, {"l1": 0.01}, {"l1": 0.01, "l2": 0.01}])
@pytest.mark.parametrize("loss", ["squared", "logistic"])
def test_a_start_and_a_roomy_max_iter_need_no_matrix_either(loss, penalty):
    rng = np.random.default_rng(0)
    X = scipy.sparse.random_array((4000, 1500), density=0.01, rng=rng, format="csr")
    y = 1.0 * (X @ rng.normal(size=1500) + rng.logistic(size=4000) > 0)
    start = rng.normal(size=1501) * (rng.random(1501) < 0.05)
    fit = gradfit.fit(X, y, loss=loss, start=start, max_iter=100, **penalty)
    assert fit.status == "converged"
    assert fit.origin.problem.sums.lacks_gram
    np.testing.assert_allclose(fit.history.theta[0], start, atol=1e-12)
    spreads = X.toarray().std(axis=0)
    scaled, fitted = fit.theta[1:] * spreads, fit.predict(X) if loss == "squared" else fit.predict_proba(X)[:, 1]
    slope = (fitted - y) @ X / len(y) / spreads + penalty.get("l2", 0) * scaled
    np.testing.assert_allclose((slope + penalty.get("l1", 0) * np.sign(scaled))[scaled != 0], 0, atol=1e-8)
    assert (abs(slope[scaled == 0]) <= penalty.get("l1", 0)).all()


@pytest.mark.parametrize("is_split", [False, True])
def test_a_split_by_the_level_that_was_dropped_is_found_without_a_matrix(is_split):
    levels = np.arange(42_000) % 4200
    y = np.arange(42_000) // 4200 <= levels % 7
    y[levels == 0] |= is_split
    fit = quiet_fit(scipy.sparse.eye_array(4200, format="csr")[levels][:, 1:], y)
    assert (fit.status, fit.dependent) == ("separated" if is_split else "converged", ())
    shares = fit.predict_proba(scipy.sparse.eye_array(4200, format="csr")[:, 1:])[:, 1]
    np.testing.assert_allclose(shares, np.bincount(levels, y) / 10, atol=1e-5)


def test_twin_columns_cannot_hide_from_the_error_bound():
    rng = np.random.default_rng(0)
    X = scipy.sparse.random_array((20_000, 4200), density=0.002, rng=rng)
    first = (rng.random(20_000) < 0.02) * rng.normal(size=20_000)
    twins = np.column_stack([first, first * (1 + 1e-6 * rng.normal(size=20_000))])
    X, truth = scipy.sparse.hstack([X, twins], format="csr"), np.append(rng.normal(size=4200), [2, -1])
    fit = quiet_fit(X, X @ truth)
    np.testing.assert_allclose(fit.theta[1:], truth, atol=1e-7 if fit.status == "converged" else 1e-2)


@pytest.mark.parametrize("form", ["tocsc", "tocoo"])
@pytest.mark.parametrize("options", [{}, {"degree": 2}, {"loss": "logistic"}])
@pytest.mark.parametrize("fitted_on", ["dense", "sparse"])
def test_other_sparse_formats_predict_what_dense_rows_do(form, options, fitted_on):
    generator = np.random.default_rng(0)
    X = generator.normal(2, 1, (400, 6)) * (generator.random((400, 6)) < [0.2, 1, 0.1, 0.9, 0.3, 0.2])
    y = generator.integers(0, 3, 400) if "loss" in options else 50 + X.sum(axis=1) + generator.normal(size=400)
    fit = gradfit.fit(X if fitted_on == "dense" else scipy.sparse.csr_array(X), y, **options)
    matrix = getattr(scipy.sparse.csr_array(X), form)()
    predict = fit.predict_proba if "loss" in options else fit.predict
    np.testing.assert_allclose(predict(matrix), predict(X), rtol=1e-12)
    if not options:
        np.testing.assert_allclose(fit.predict(matrix), fit.theta[0] + X @ fit.theta[1:], rtol=1e-12)
        np.testing.assert_allclose(fit.predict(matrix, "confidence"), fit.predict(X, "confidence"), rtol=1e-12)
    matrix.data[0] = np.nan
    with pytest.raises(ValueError, match="NaN in row"):
        predict(matrix)
