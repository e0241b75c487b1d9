"""Predicting, choosing a degree, adding rows, reading and saving."""

import pickle
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import statsmodels.api as sm
from scipy.sparse import csc_array, csr_array
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge, SGDRegressor
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures

import gradfit
from benchmarks import simulated
from benchmarks.race import Race
from benchmarks.simulated import count, difference_from, shape

SIZES = [(100, 3), (100, 130), (10**4, 3), (10**4, 17), (10**4, 130), (10**5, 3), (10**6, 17), (10**6, 130), (10**7, 3)]
FILES = [
    (suffix, *size) for suffix in ("csv", "parquet") for size in [(100, 17), (10**4, 17), (10**4, 130), (10**6, 17)]
]
# How Polars is to write a file, what then replaces each comma, and how pandas is to read it.
STYLES = {
    "CRLF": ({"line_terminator": "\r\n"}, ",", {}),
    "decimal commas": ({"separator": ";", "decimal_comma": True}, ",", {"sep": ";", "decimal": ","}),
    "a space after each comma": ({}, ", ", {"skipinitialspace": True}),
    "NA in 2% of the rows": ({"null_value": "NA"}, ",", {}),
}


def races():
    for n_columns in (1, 10):
        yield f"predict, {shape(5 * 10**6, n_columns)}", partial(predict, 5 * 10**6, n_columns, 1, 2)
    yield "predict, degree 5, 5M points", partial(predict, 5 * 10**6, 1, 5, 10)
    for size in SIZES:
        yield f"predict, {shape(*size)}", partial(predict, *size, 1, 1)
    for n_rows in (100, 10**4, 10**6):
        yield f"predict, degree 3, {shape(n_rows, 5)}", partial(predict, n_rows, 5, 3, 1)
        yield f"predict, pandas, {shape(n_rows, 17)}", partial(predict, n_rows, 17, 1, 1, pd.DataFrame)
        yield (
            f"predict, Polars, {shape(n_rows, 17)}",
            partial(predict, n_rows, 17, 1, 1, partial(pl.DataFrame, orient="row")),
        )
        yield (
            f"predict, sparse, {shape(n_rows, 17)}",
            partial(predict, n_rows, 17, 1, 1, lambda X: csr_array(X * (X > 1))),
        )
        yield (
            f"predict, sparse by column, {shape(n_rows, 17)}",
            partial(predict, n_rows, 17, 1, 1, lambda X: csc_array(X * (X > 1))),
        )
        for method, n_classes in [("predict", 2), ("predict_proba", 2), ("predict_proba", 4)]:
            name = f"{method}, {n_classes} classes, {shape(n_rows, 17)}"
            yield name, partial(classify, n_rows, 17, n_classes, method)
        yield f"prediction intervals, {shape(n_rows, 17)}", partial(intervals, n_rows, 17)
        yield f'degree="auto", {count(n_rows)} points', partial(degree, n_rows, 20 if n_rows >= 10**6 else 2)
    yield f'degree="auto", {shape(10**4, 5)}', partial(degree_in_columns, 10**4, 5)
    for n_rows in (100, 1000, 10**4, 10**6):
        yield f"partial_fit, 10 chunks of {shape(n_rows, 17)}", partial(chunks, n_rows, 17)
    yield "partial_fit, 10 chunks of 100 x 130", partial(chunks, 100, 130)
    for suffix, n_rows, n_columns in FILES:
        yield f"fit of a {suffix} file, {shape(n_rows, n_columns)}", partial(from_file, suffix, n_rows, n_columns)
    for name in STYLES:
        yield f"fit of a csv file with {name}, 1M x 7", partial(from_file, "csv", 10**6, 7, *STYLES[name])
    for n_rows in (10**4, 10**6):
        yield f"fit of a csv file with codes, times and prices, {shape(n_rows, 4)}", partial(from_export, n_rows)
    for n_rows in (200, 10**6):
        yield f"fit of a csv file in GBK with a category, {shape(n_rows, 4)}", partial(from_gbk, 1, n_rows)
    yield "fit of 500 csv files in GBK with a category, each 200 x 4", partial(from_gbk, 500, 200)
    for n_columns in (3, 130):
        yield f"save and load, {n_columns} columns", partial(save_and_load, n_columns)


def predict(n_rows, n_columns, degree, target, form=np.asarray):
    X, y = simulated.regression(max(n_rows, 1000), n_columns)
    X = form(X)
    if isinstance(X, pd.DataFrame):
        X = X.add_prefix("c")
    theirs = LinearRegression(tol=1e-12)  # which only sparse rows heed
    theirs = theirs if degree == 1 else make_pipeline(PolynomialFeatures(degree), theirs)
    ours, theirs, X = (
        gradfit.GDRegressor(degree=degree).fit(X[:1000], y[:1000]),
        theirs.fit(X[:1000], y[:1000]),
        X[:n_rows],
    )
    others = {"LinearRegression": partial(theirs.predict, X)}
    return Race(partial(ours.predict, X), others, target, difference_from(theirs.predict(X)))


def classify(n_rows, n_columns, n_classes, method):
    X = simulated.regression(max(n_rows, 5000), n_columns)[0]
    few, y, X = X[:5000], simulated.labels(X[:5000], n_classes), X[:n_rows]
    ours = getattr(gradfit.GDClassifier().fit(few, y), method)
    theirs = getattr(LogisticRegression(alpha=0, solver="newton-cholesky", tol=1e-12).fit(few, y), method)
    return Race(partial(ours, X), {"LogisticRegression": partial(theirs, X)}, 1, difference_from(theirs(X)))


def intervals(n_rows, n_columns):
    X, y = simulated.regression(n_rows, n_columns)
    design = sm.add_constant(X)
    ours, theirs = gradfit.fit(X, y), sm.OLS(y, design).fit()
    others = {"statsmodels": lambda: theirs.get_prediction(design).conf_int(obs=True)}
    return Race(lambda: ours.predict(X, "prediction")[:, 1:], others, 2, difference_from(others["statsmodels"]()))


def degree(n_rows, target):
    x, y = simulated.curve(n_rows)
    return degree_race(x[:, None], y, 10, target)


def degree_in_columns(n_rows, n_columns):
    """The peer is told to stop at degree 4, as gradfit finds that it may."""
    X, y = simulated.regression(n_rows, n_columns)
    return degree_race(X, y + X[:, 0] * X[:, 1], 4, 2)


def degree_race(X, y, top, target):
    """The answer is the cross-validated error at degree 2, which differs a little with the folds."""
    pipeline = make_pipeline(PolynomialFeatures(include_bias=False), Ridge(0.0, solver="cholesky"))
    search = GridSearchCV(
        pipeline,
        {"polynomialfeatures__degree": range(1, top + 1)},
        cv=KFold(5, shuffle=True, random_state=0),
        scoring="neg_mean_squared_error",
    )
    others = {"GridSearchCV": lambda: -search.fit(X, y).cv_results_["mean_test_score"][1]}
    error = difference_from(np.linalg.lstsq(PolynomialFeatures(2).fit_transform(X), y)[1] / len(y))
    return Race(lambda: gradfit.fit(X, y, degree="auto").degree_scores[1].validation, others, target, error, 0.2)


def chunks(n_rows, n_columns):
    X, y = simulated.regression(10 * n_rows, n_columns)

    def feed(estimator):
        for first in range(0, len(X), n_rows):
            estimator.partial_fit(X[first : first + n_rows], y[first : first + n_rows])
        return simulated.theta_of(estimator)

    error = simulated.distance_from(simulated.least_squares(X, y), X)
    others = {"SGDRegressor": lambda: feed(SGDRegressor())}
    return Race(lambda: feed(gradfit.GDRegressor()), others, 2 if n_rows >= 10**6 else 1, error, 1e-10)


def from_file(suffix, n_rows, n_columns, writing=None, comma=",", reading=None):
    X, y = (part.round(5) for part in simulated.regression(n_rows, n_columns))
    folder = tempfile.TemporaryDirectory()

    def path():
        return Path(folder.name, f"table.{suffix}")

    def with_pandas():
        table = getattr(pd, f"read_{suffix}")(path(), **reading or {})
        table = table.dropna() if has_gaps else table
        return LinearRegression().fit(table.drop(columns="y"), table["y"])

    if has_gaps := "null_value" in (writing or {}):
        X[np.random.default_rng(2).random(X.shape) < 0.02 / n_columns] = np.nan
    frame = pl.DataFrame(X, orient="row", nan_to_null=True).with_columns(y=y)
    getattr(frame, f"write_{suffix}")(path(), **writing or {})
    X, y = X[is_complete := ~np.isnan(X).any(axis=1)], y[is_complete]
    if comma != ",":
        path().write_text(path().read_text().replace(",", comma))
    error, target = simulated.distance_from(simulated.least_squares(X, y), X), 2 if n_rows >= 10**6 else 1
    return Race(lambda: gradfit.fit(path()), {"pandas, LinearRegression": with_pandas}, target, error, 1e-10)


def from_export(n_rows):
    """As a shop might write it: a code, a moment, an amount in dollars, and a plain number."""
    X, y = (part.round(2) for part in simulated.regression(n_rows, 3))
    seconds, X[:, 1] = (1.7e9 + 1e7 * X[:, 0]).round() + np.arange(n_rows), (5000 + 100 * X[:, 1]).round(2)
    X[:, 0] = seconds / 86_400
    folder = tempfile.TemporaryDirectory()

    def path():
        return Path(folder.name, "orders.csv")

    def with_pandas():
        table = pd.read_csv(path(), usecols=["time", "price", "x", "y"], parse_dates=["time"])
        table["time"] = (table["time"] - pd.Timestamp(0)) / pd.Timedelta(days=1)
        table["price"] = table["price"].str.removeprefix("$").str.replace(",", "").astype(float)
        return LinearRegression().fit(table.drop(columns="y"), table["y"])

    cells = {
        "order": [f"order-{row}" for row in range(n_rows)],
        "time": seconds.astype("datetime64[s]").astype(str),
        "price": [f"${price:,.2f}" for price in X[:, 1].tolist()],
    }
    pl.DataFrame(cells | {"x": X[:, 2], "y": y}).write_csv(path())
    error, target = simulated.distance_from(simulated.least_squares(X, y), X), 2 if n_rows >= 10**6 else 1
    return Race(lambda: gradfit.fit(path()), {"pandas, LinearRegression": with_pandas}, target, error, 1e-10)


def from_gbk(n_files, n_rows):
    """As a spreadsheet on Chinese Windows saves them."""
    X, y = (part.round(3) for part in simulated.regression(n_files * n_rows, 4))
    X[:, 3] = X[:, 3] > 0
    frame = pl.DataFrame(X[:, :3], ["面积", "房龄", "楼层"], orient="row")
    frame = frame.with_columns(城区=np.where(X[:, 3], "海淀", "朝阳"), 价格=y)
    folder = tempfile.TemporaryDirectory()
    for number, rows in enumerate(frame.iter_slices(n_rows)):
        Path(folder.name, f"{number}.csv").write_bytes(rows.write_csv(line_terminator="\r\n").encode("gbk"))

    def with_pandas():
        table = pd.concat(pd.read_csv(path, encoding="gbk") for path in Path(folder.name).iterdir())
        table = pd.get_dummies(table, drop_first=True)
        return LinearRegression().fit(table.drop(columns="价格"), table["价格"])

    error, target = simulated.distance_from(simulated.least_squares(X, y), X), 2 if len(X) >= 10**6 else 1
    return Race(lambda: gradfit.fit(folder.name), {"pandas, LinearRegression": with_pandas}, target, error, 1e-10)


def save_and_load(n_columns):
    """statsmodels is the peer whose saved model, like gradfit's, can still give intervals."""
    X, y = simulated.regression(1000, n_columns)
    ours, theirs = gradfit.fit(X, y), sm.OLS(y, sm.add_constant(X)).fit()
    folder = tempfile.TemporaryDirectory()

    def our_trip():
        ours.save(Path(folder.name, "model.json"))
        return gradfit.load(Path(folder.name, "model.json"))

    def their_trip():
        theirs.save(Path(folder.name, "model.pickle"))
        return pickle.loads(Path(folder.name, "model.pickle").read_bytes()).params

    return Race(our_trip, {"statsmodels, pickle": their_trip}, 1, simulated.distance_from(theirs.params, X))
