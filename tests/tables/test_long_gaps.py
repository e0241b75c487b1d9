"""Long tables whose complete rows are read where they lie. The data are simulated."""

import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_array
from sklearn.linear_model import LinearRegression, LogisticRegression

import gradfit
from gradfit.data.chunked import Chunked
from gradfit.data.picked import Picked

N_ROWS = 270_003
NAMES = [*"abcde", "y"]


def in_chunks(values):
    """The second chunk has no complete row."""
    parts = np.split(values, [100_000, 100_010, 200_001])
    return pl.concat([pl.DataFrame(part, NAMES, orient="row", nan_to_null=True) for part in parts], rechunk=False)


FORMS = {
    "pandas": lambda values: pd.DataFrame(np.asfortranarray(values), columns=NAMES),
    "pandas, row by row": lambda values: pd.DataFrame(values, columns=NAMES, copy=False),
    "pandas, upside down": lambda values: pd.DataFrame(values[::-1].copy()[::-1], columns=NAMES, copy=False),
    "Polars": lambda values: pl.DataFrame(values, NAMES, orient="row"),
    "Polars in chunks": in_chunks,
}


@pytest.fixture(scope="module")
def values():
    generator = np.random.default_rng(0)
    values = generator.standard_normal((N_ROWS, 6))
    values[:, -1] = values[:, :-1] @ np.cos(np.arange(5)) + generator.logistic(size=N_ROWS)
    values[generator.random(values.shape) < [0, 0.1, 0.01, 0, 0, 0.001]] = np.nan
    values[[0, *range(99_000, 101_000), -1], 3] = np.nan
    return values


def complete(values):
    return ~np.isnan(values).any(axis=1)


@given(st.lists(st.booleans(), max_size=40), st.booleans(), st.data())
def test_rows_are_taken_as_from_a_copy(marks, is_chunked, data):
    whole, rows = np.arange(len(marks) + 1.0), np.flatnonzero([*marks, True])
    column = Picked(Chunked(np.array_split(whole, 3)) if is_chunked else whole, rows)
    listed = np.array(data.draw(st.lists(st.integers(0, len(rows) - 1))), np.intp)
    for wanted in (data.draw(st.slices(len(rows))), listed, rows % 2 == 0, len(rows) - 1):
        np.testing.assert_array_equal(column[wanted], whole[rows][wanted], strict=True)


@pytest.mark.parametrize("form", FORMS)
def test_least_squares_and_its_predictions_match_a_peer(values, form):
    kept, frame = complete(values), FORMS[form](values)
    fit, peer = gradfit.fit(frame), LinearRegression(tol=1e-14).fit(values[kept, :-1], values[kept, -1])
    np.testing.assert_allclose(fit.theta, [peer.intercept_, *peer.coef_], rtol=1e-9)
    assert fit.rows_dropped == np.count_nonzero(~kept)
    np.testing.assert_allclose(fit.predict(frame), values[:, :-1] @ peer.coef_ + peer.intercept_, atol=1e-9)
    assert fit.score(frame) == pytest.approx(peer.score(values[kept, :-1], values[kept, -1]), abs=1e-12)


@pytest.mark.parametrize("form", ["pandas, row by row", "Polars in chunks"])
def test_classes_and_weights_stay_with_their_rows(values, form):
    kept, labels = complete(values[:, :-1]), values[:, -1] > 0
    weights = np.random.default_rng(1).poisson(2.0, N_ROWS)
    fit = gradfit.fit(FORMS[form](values), labels, features=NAMES[:-1], weights=weights)
    peer = LogisticRegression(alpha=0, solver="newton-cholesky", tol=1e-12)
    peer.fit(values[kept, :-1], labels[kept], weights[kept])
    np.testing.assert_allclose(fit.theta, [*peer.intercept_, *peer.coef_[0]], atol=1e-7)


@pytest.mark.parametrize(
    "options",
    [{"degree": 2}, {"degree": "auto"}, {"l1": 0.1}, {"batch_size": 16, "max_iter": 2, "stop": "never"}],
)
def test_dropping_the_rows_beforehand_changes_nothing(values, options):
    kinds = pl.Series("kind", np.array(["one", "two", "three"])[np.arange(N_ROWS) % 3])
    frame = in_chunks(values).with_columns((20 + 3 * pl.col("a")).cast(pl.UInt16), pl.col("e") > 0, kinds)
    fit, expected = gradfit.fit(frame, "y", **options), gradfit.fit(frame.drop_nulls().drop_nans(), "y", **options)
    assert fit.n_rows == expected.n_rows
    np.testing.assert_allclose(fit.theta, expected.theta, rtol=1e-6, atol=1e-9)


@pytest.mark.parametrize("form", FORMS)
def test_infinity_is_placed_even_in_a_row_that_is_dropped(values, form):
    values = values.copy()
    values[100_005, 4] = -np.inf
    with pytest.raises(ValueError, match="'e' has infinity in row 100005"):
        gradfit.fit(FORMS[form](values))


def test_the_complete_rows_are_not_copied():
    values = np.random.default_rng(2).standard_normal((500_000, 21))
    values[::50, 3] = np.nan
    gradfit.fit(frame := pd.DataFrame(values))
    tracemalloc.start()
    gradfit.fit(frame)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < values.nbytes / 8


@pytest.mark.parametrize("dtype", ["f8", "f2", "u8", "u4", "u2"])
@pytest.mark.parametrize("order", "CF")
def test_an_array_with_weights_of_zero_matches_a_peer(order, dtype):
    generator = np.random.default_rng(3)
    top = np.iinfo(dtype).max if dtype[0] == "u" else 9  # half of them would be negative if read with a sign
    X, weights = (top * generator.random((N_ROWS, 5))).astype(dtype, order), generator.poisson(1.0, N_ROWS)
    y = X / float(top) @ np.arange(5.0) + generator.standard_normal(N_ROWS)
    peer = LinearRegression(tol=1e-14).fit(X.astype(float), y, weights)
    fit = gradfit.fit(X, np.where(weights, y, np.nan), weights=weights)
    assert fit.n_rows == np.count_nonzero(weights)
    np.testing.assert_allclose(fit.theta, [peer.intercept_, *peer.coef_], rtol=1e-8)


def test_a_model_of_partly_sparse_columns_scores_a_long_frame_with_gaps(values):
    values = values * np.where(np.arange(N_ROWS) % 9, [[1], [0], [1], [0], [1], [1]], 1).T
    X, y = values[kept := complete(values), :-1], values[kept, -1]
    found = gradfit.fit(csr_array(X), y).score(pd.DataFrame(values))
    assert found == pytest.approx(LinearRegression(tol=1e-14).fit(X, y).score(X, y), abs=1e-12)
