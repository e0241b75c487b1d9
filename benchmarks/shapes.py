"""Fits of other sizes, layouts and types."""

from functools import partial

import numpy as np
import pandas as pd
import polars as pl
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, PolynomialFeatures

import gradfit
from benchmarks import peers, simulated
from benchmarks.race import Race
from benchmarks.simulated import shape


def _nearly_dependent(X):
    X[:, -1] = X[:, 0] + X[:, 1] + 1e-5 * X[:, -1]
    return X


FORMS = {
    "Fortran order": np.asfortranarray,
    "strided view": lambda X: np.repeat(X, 2, axis=1)[:, ::2],
    "float32": lambda X: X.astype(np.float32),
    "integers": lambda X: (100 * X).astype(np.int64),
    "pandas": lambda X: pd.DataFrame(X).add_prefix("c"),
    "Polars": lambda X: pl.DataFrame(X, orient="row"),
    "badly scaled": simulated.badly_scaled,
    "nearly dependent": _nearly_dependent,
}
# In the chunks that the reader leaves.
READ_FORMS = {f"Polars from {kind}": partial(simulated.as_polars_reads, kind) for kind in ("CSV", "Parquet")}


def races():
    for n_rows in (100, 1000, 10**4, 10**5, 10**6, 10**7):
        for n_columns in (3, 17, 130):
            if n_columns < n_rows and n_rows * n_columns < 10**9:
                yield f"fit, {shape(n_rows, n_columns)}", partial(line, n_rows, n_columns)
    for size in [(100, 130), (1000, 130), (100, 3000)]:
        yield f"fit, dependent columns, {shape(*size)}", partial(underdetermined, *size)
    for n_rows in (100, 1000, 10**4, 10**6):
        for name, form in FORMS.items():
            yield f"fit, {name}, {shape(n_rows, 17)}", partial(line, n_rows, 17, form)
        if n_rows >= 10**6:
            for name, form in READ_FORMS.items():
                yield f"fit, {name}, {shape(n_rows, 17)}", partial(line, n_rows, 17, form)
            yield f"fit, Polars with gaps in 2% of the rows, {shape(n_rows, 17)}", partial(gaps, n_rows, 17)
            yield f"fit, bootstrap weights, {shape(n_rows, 17)}", partial(line, n_rows, 17, weighted="bootstrap")
            yield f"fit, sparse dummies in pandas, {shape(n_rows, 300)}", partial(dummies, n_rows, 300)
        yield f"fit, dependent columns, {shape(n_rows, 17)}", partial(underdetermined, n_rows, 17)
        yield f"fit, weights, {shape(n_rows, 17)}", partial(line, n_rows, 17, weighted=True)
        yield f"fit, degree 3, {shape(n_rows, 5)}", partial(cubic, n_rows)
        yield f"fit, two categories, {shape(n_rows, 5)}", partial(categories, n_rows)


def _against(n_rows, others):
    """Small fits are held to scikit-learn, and large ones to twice the speed of any peer."""
    if n_rows >= 10**6:
        return others, 2
    return {name: peer for name, peer in others.items() if "LinearRegression" in name}, 1


def line(n_rows, n_columns, form=np.asarray, weighted=False):
    X, y = simulated.regression(n_rows, n_columns)
    X, weights = form(X), np.random.default_rng(2).uniform(0.5, 2, n_rows) if weighted else None
    if weighted == "bootstrap":
        weights = np.random.default_rng(2).poisson(1.0, n_rows).astype(float)
    error = simulated.distance_from(simulated.least_squares(np.asarray(X), y, weights), np.asarray(X))
    others, target = _against(n_rows, peers.linear(X, y, weights))
    return Race(lambda: gradfit.GDRegressor().fit(X, y, weights), others, target, error, 1e-8)


def gaps(n_rows, n_columns):
    X, y = simulated.regression(n_rows, n_columns)
    is_gap = np.random.default_rng(2).random(n_rows) < 0.02
    frame = pl.DataFrame(X, orient="row").with_columns(column_0=pl.Series(X[:, 0]).set(pl.Series(is_gap), None), y=y)
    query = peers.polars_ds_query(frame)
    others = {"drop_nulls, polars-ds": lambda: peers.with_polars_ds(frame.drop_nulls(), query)}
    error = simulated.distance_from(simulated.least_squares(X[~is_gap], y[~is_gap]), X)
    return Race(lambda: gradfit.fit(frame), others, 2, error, 1e-8)


def dummies(n_rows, n_columns):
    generator = np.random.default_rng(2)
    levels = generator.integers(0, n_columns + 1, n_rows)
    X = pd.get_dummies(pd.Series(levels), "level", sparse=True, drop_first=True)
    y = np.cos(levels) + generator.standard_normal(n_rows)
    difference = simulated.difference_from(np.bincount(levels, y) / np.bincount(levels))

    def error(model):
        return difference(model.intercept_ + np.append(0, model.coef_))

    others = {"LinearRegression": lambda: LinearRegression().fit(X, y)}
    return Race(lambda: gradfit.GDRegressor().fit(X, y), others, 2, error, 1e-4)


def underdetermined(n_rows, n_columns):
    """Many coefficients fit equally well, so it is the fitted values that are checked."""
    X, y = simulated.regression(n_rows, n_columns)
    X[:, -1] = X[:, 0] + X[:, 1]
    difference = simulated.difference_from(LinearRegression().fit(X[:, :-1], y).predict(X[:, :-1]))
    others = {"LinearRegression": lambda: LinearRegression().fit(X, y)}
    ours = partial(gradfit.GDRegressor().fit, X, y)
    return Race(ours, *_against(n_rows, others), lambda model: difference(model.predict(X)), 1e-8)


def cubic(n_rows):
    X, y = simulated.regression(n_rows, 5)
    powers = PolynomialFeatures(3, include_bias=False)
    return _expanded(X, y, gradfit.GDRegressor(degree=3), powers, "PolynomialFeatures")


def categories(n_rows):
    X, y = simulated.regression(n_rows, 3)
    generator, frame = np.random.default_rng(2), pd.DataFrame(X).add_prefix("c")
    for name, n_levels in [("region", 4), ("shop", 12)]:
        codes = generator.permutation(n_rows) % n_levels
        frame[name] = pd.Series([f"{name} {code:02}" for code in range(n_levels)]).take(codes).to_numpy()
        y = y + codes
    encoder = OneHotEncoder(drop="first", sparse_output=False)
    columns = make_column_transformer(("passthrough", [0, 1, 2]), (encoder, ["region", "shop"]))
    return _expanded(frame, y, gradfit.GDRegressor(), columns, "OneHotEncoder")


def _expanded(X, y, ours, expansion, name):
    terms = expansion.fit_transform(X)
    error = simulated.distance_from(simulated.least_squares(terms, y), terms)
    lasts = {"LinearRegression": LinearRegression(), "Ridge": Ridge(0.0, solver="cholesky")}
    others = {
        f"{name}, {last}": lambda last=last: make_pipeline(expansion, lasts[last]).fit(X, y)[-1] for last in lasts
    }
    return Race(lambda: ours.fit(X, y), *_against(len(y), others), error, 1e-8)
