"""Polars and Arrow frames whose columns lie in many chunks. The data are simulated."""

import pickle
import tracemalloc

import numpy as np
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import LinearRegression, LogisticRegression

import gradfit
from gradfit.data.chunked import Chunked

N_ROWS = 90_001


def in_chunks(values, cuts):
    """Each chunk is a copy, so that no two lie side by side."""
    return pl.concat([pl.Series(part.copy()) for part in np.split(values, cuts)], rechunk=False)


def chunked_frame(columns, seed=0):
    """Every column has its own cuts, at odd places, and the first has none."""
    generator = np.random.default_rng(seed)
    cuts = [np.unique([1, *generator.integers(2, N_ROWS, 5)]) for _ in columns]
    cuts[0] = []
    return pl.DataFrame([in_chunks(columns[name], at).alias(name) for name, at in zip(columns, cuts, strict=True)])


def as_arrow(frame):
    """`to_arrow` would join the chunks."""
    return pa.table({c.name: pa.chunked_array([chunk.to_numpy() for chunk in c.get_chunks()]) for c in frame})


@pytest.fixture(scope="module")
def table():
    generator = np.random.default_rng(0)
    X = generator.standard_normal((N_ROWS, 7)) * [1, 1, 40, 3, 1, 1, 1] + [0, 0, 0, 50, 0, 0, 0]
    kinds = ["f8", "f4", "i8", "u1", "f8", "f8", "f8"]
    columns = {f"c{at}": X[:, at].astype(kind) for at, kind in enumerate(kinds)}
    X = np.column_stack(list(columns.values()))
    return columns, X, (X - X.mean(axis=0)) / X.std(axis=0) @ np.cos(np.arange(7)) + generator.logistic(size=N_ROWS)


@given(st.lists(st.integers(0, 60), min_size=1, max_size=6), st.data())
def test_rows_are_taken_as_from_one_array(lengths, data):
    whole = np.arange(sum(lengths) + 1.0)
    column = Chunked(np.split(whole, np.cumsum(lengths)))
    listed = np.array(data.draw(st.lists(st.integers(0, len(whole) - 1))), np.intp)
    for rows in (data.draw(st.slices(len(whole))), listed, np.sort(listed), whole % 2 == 0, len(whole) - 1):
        np.testing.assert_array_equal(column[rows], whole[rows], strict=True)


@pytest.mark.parametrize("as_given", [lambda frame: frame, as_arrow])
def test_least_squares_and_its_predictions_match_a_peer(table, as_given):
    columns, X, y = table
    frame, peer = chunked_frame(columns | {"y": y}), LinearRegression(tol=1e-14).fit(X, y)
    fit = gradfit.fit(as_given(frame))
    assert max(frame.n_chunks("all")) > 5
    np.testing.assert_allclose(fit.theta, [peer.intercept_, *peer.coef_], rtol=1e-9)
    np.testing.assert_allclose(fit.predict(as_given(frame)), peer.predict(X), atol=1e-9)
    assert fit.score(frame) == pytest.approx(peer.score(X, y), abs=1e-12)


@pytest.mark.parametrize("n_classes", [2, 4])
def test_classes_match_a_peer(table, n_classes):
    columns, X, y = table
    labels = np.digitize(y, np.linspace(-1, 1, n_classes - 1))
    model = gradfit.GDClassifier().fit(frame := chunked_frame(columns), labels)
    peer = LogisticRegression(alpha=0, solver="newton-cholesky", tol=1e-12).fit(X, labels)
    np.testing.assert_allclose(model.predict_proba(frame), peer.predict_proba(X), atol=1e-7)


@pytest.mark.parametrize(
    "options",
    [
        {"degree": 2},
        {"degree": "auto"},
        {"l1": 0.1},
        {"weights": "c3"},
        {"batch_size": 16, "max_iter": 2, "stop": "never"},
        {"missing": ["50"]},
        {"loss": "logistic", "l2": 1e-3, "degree": 2},
    ],
)
def test_chunks_change_nothing(table, options):
    columns, _, y = table
    frame = chunked_frame(columns | {"y": (y > 0) * 1.0 if "loss" in options else y})
    fit, expected = gradfit.fit(frame, **options), gradfit.fit(frame.rechunk(), **options)
    assert fit.n_rows == expected.n_rows
    np.testing.assert_allclose(fit.theta, expected.theta, rtol=1e-6, atol=1e-9)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(fit)).theta, fit.theta)


def test_products_with_the_curvature_cross_the_ends_of_chunks():
    generator = np.random.default_rng(1)
    X = generator.standard_normal((30_001, 320))
    labels = X[:, :9].sum(axis=1) + 3 * generator.logistic(size=len(X)) > 0
    frame = pl.DataFrame({f"c{at}": in_chunks(X[:, at], [7001, 14_999, 15_002]) for at in range(X.shape[1])})
    peer = LogisticRegression(alpha=0.01 * len(X), solver="newton-cholesky", tol=1e-12).fit(X, labels)
    np.testing.assert_allclose(
        gradfit.GDClassifier(l2=0.01, scale=False).fit(frame, labels).coef_, peer.coef_, atol=1e-7
    )


def test_rows_with_nan_are_dropped_and_infinity_is_placed(table):
    columns, X, y = table
    gappy = np.where(np.arange(N_ROWS) % 1000 == 999, np.nan, y)
    fit, kept = gradfit.fit(chunked_frame(columns | {"y": gappy})), gappy == gappy
    assert fit.rows_dropped == 90
    np.testing.assert_allclose(fit.theta[1:], LinearRegression(tol=1e-14).fit(X[kept], y[kept]).coef_, rtol=1e-9)
    with pytest.raises(ValueError, match="infinity in row 70000"):
        gradfit.fit(chunked_frame(columns | {"y": np.where(np.arange(N_ROWS) == 70_000, np.inf, y)}))


def test_columns_that_overlap_in_one_chunk_alone_are_read_apart():
    values = np.random.default_rng(2).standard_normal(4 * N_ROWS)
    series = pl.Series(values)
    lags = {
        f"lag {k}": pl.concat([series.slice(k, N_ROWS), series.slice(N_ROWS + 99 * k, N_ROWS)], rechunk=False)
        for k in range(4)
    }
    frame = pl.DataFrame(lags)
    y = frame.to_numpy() @ [1.0, 2.0, 3.0, 4.0]
    np.testing.assert_allclose(gradfit.fit(frame, y).theta, [0, 1, 2, 3, 4], atol=1e-10)


def test_no_column_is_copied():
    X = np.random.default_rng(3).standard_normal((2_000_000, 3))
    frame = pl.DataFrame({f"c{at}": in_chunks(X[:, at], np.arange(1, 40) * 50_000) for at in range(3)})
    gradfit.fit(frame)
    tracemalloc.start()
    gradfit.fit(frame)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X[:, 0].nbytes / 4


@pytest.mark.parametrize("dtype", [pl.Float64, pl.Float32, pl.Int16, pl.Decimal(9, 1)])
def test_nulls_in_long_columns_drop_their_rows(dtype):
    generator = np.random.default_rng(4)
    x, z = generator.integers(-99, 99, (2, 300_000))
    y, kept = 3 + 2 * x - z + generator.standard_normal(len(x)), generator.random(len(x)) < 0.9
    frame = pl.DataFrame(
        {name: in_chunks(values, [99_999, 200_001]) for name, values in {"x": x, "z": z, "y": y}.items()}
    )
    frame = frame.with_columns(pl.when(pl.Series(kept)).then(pl.col("x")).cast(dtype).alias("x"))
    fit, peer = gradfit.fit(frame), LinearRegression(tol=1e-14).fit(np.column_stack([x, z])[kept], y[kept])
    np.testing.assert_allclose(fit.theta, [peer.intercept_, *peer.coef_], rtol=1e-9)
    np.testing.assert_array_equal(np.isnan(fit.predict(frame)), ~kept)


@pytest.mark.parametrize("dtype", [pl.String, pl.Categorical, pl.Enum(["unused", *(f"level {k}" for k in range(9))])])
def test_rare_levels_and_gaps_of_long_text_columns_are_found(dtype):
    shared = pl.Series(["$5", "elsewhere"], dtype=pl.Categorical)
    codes = np.arange(N_ROWS) % 4
    codes[[1, 2, 50_002, 50_003, N_ROWS - 2, N_ROWS - 3]] = 8, 8, 6, 6, 5, 5
    levels = pl.Series([f"level {code}" if code else None for code in codes]).cast(dtype)
    truths = pl.Series(np.arange(N_ROWS) % 3 == 0).scatter([5], None)
    fit = gradfit.fit(pl.DataFrame({"level": levels, "is": truths, "y": codes**2 + 0.5 * truths.fill_null(False)}))
    assert (fit.rows_dropped, len(shared)) == (np.count_nonzero(codes == 0) + 1, 2)
    np.testing.assert_allclose(fit.theta, [1, 3, 8, 24, 35, 63, 0.5], atol=1e-9)


@pytest.mark.parametrize("n_rows", [10_000, 11_000, 12_001])
def test_frames_about_as_short_as_those_that_are_copied_whole(n_rows):
    values = np.random.default_rng(5).standard_normal((n_rows, 61))
    fit = gradfit.fit(pl.DataFrame({f"c{at}": in_chunks(values[:, at], [5001]) for at in range(61)}))
    peer = LinearRegression(tol=1e-14).fit(values[:, :-1], values[:, -1])
    np.testing.assert_allclose(fit.theta[1:], peer.coef_, atol=1e-12)


@pytest.mark.parametrize("as_given", [lambda frame: frame, pl.DataFrame.to_pandas])
@pytest.mark.parametrize("dtype", [pl.Float64, pl.Float32])
def test_a_short_frame_of_mixed_types_keeps_its_gaps_and_its_rounding(as_given, dtype):
    a, b, y = np.random.default_rng(6).standard_normal((3, 200))
    counts = pl.Series(np.arange(200) % 7).scatter([3], None)
    frame = pl.DataFrame({"a": a, "count": counts, "b": b, "sum": pl.Series(a + b).cast(dtype), "y": y})
    with pytest.warns(gradfit.DependentColumnsWarning):
        fit = gradfit.fit(as_given(frame))
    complete = frame.drop_nulls().drop("sum").to_numpy()
    expected = LinearRegression(tol=1e-14).fit(complete[:, :-1], complete[:, -1]).predict(complete[:, :-1])
    np.testing.assert_allclose(fit.predict(as_given(frame)), np.insert(expected, 3, np.nan), atol=1e-6)
