"""Whole processes: the command, files, and the first call."""

import json
import re
import tempfile
from functools import cache, partial
from pathlib import Path

import numpy as np
import polars as pl

import gradfit
from benchmarks import simulated
from benchmarks.processes import command, script
from benchmarks.race import Race
from benchmarks.simulated import count, difference_from, shape
from gradfit.data.lessons import simulated_golf

STATSMODELS = """
import sys, pandas, statsmodels.api as sm
table = pandas.read_csv(sys.argv[1])
print(sm.OLS(table.accuracy, sm.add_constant(table.distance)).fit().summary())
"""
PANDAS = """
import sys, pandas
from sklearn.linear_model import LinearRegression
table = (pandas.read_csv if sys.argv[1].endswith("csv") else pandas.read_parquet)(sys.argv[1])
y = table.pop("y")
model = LinearRegression().fit(table, y)
print([float(model.intercept_), *model.coef_.tolist()])
"""
POLARS_DS = """
import sys, polars, polars_ds
table = (polars.scan_csv if sys.argv[1].endswith("csv") else polars.scan_parquet)(sys.argv[1])
query = polars_ds.lin_reg(*table.collect_schema().names()[:-1], target="y", add_bias=True)
*slopes, intercept = table.select(query).collect().item().to_list()
print([intercept, *slopes])
"""
PANDAS_PREDICT = """
import pickle, sys, pandas
model, table = pickle.load(open(sys.argv[1], "rb")), pandas.read_csv(sys.argv[2])
table.assign(predicted=model.predict(table[model.feature_names_in_])).to_csv(sys.argv[3], index=False)
"""
FIRST_CALL = """
import sys, numpy
X, y = numpy.load(sys.argv[1]), numpy.load(sys.argv[2])
"""
FIRST_CALLS = {
    "gradfit": "import gradfit; print(gradfit.fit(X, y).theta.tolist())",
    "Ridge": "from sklearn.linear_model import Ridge\n"
    "model = Ridge(0.0).fit(X, y); print([float(model.intercept_), *model.coef_.tolist()])",
}
_ROWS_AT_A_TIME = 10**6


def races():
    yield "gradfit fit, 197 simulated golfers", golf
    for suffix in ("csv", "parquet"):
        for n_rows in (10**4, 4 * 10**6):
            name = f"gradfit fit, {suffix}, {shape(n_rows, 11)}"
            yield (
                name,
                partial(fit_file, suffix, n_rows, "pandas, LinearRegression", PANDAS, 3 if n_rows > 10**6 else 2),
            )
        for n_rows in (4 * 10**6, 4 * 10**7):
            name = f"gradfit fit, {suffix}, {shape(n_rows, 11)}"
            yield name, partial(fit_file, suffix, n_rows, "polars-ds", POLARS_DS, 1)
    for n_rows in (100, 10**6):
        yield f"gradfit predict, csv, {count(n_rows)} rows", partial(predict_file, n_rows)
    for n_rows in (100, 10**5, 10**6):
        yield f"first fit in a new process, {shape(n_rows, 17)}", partial(first_call, n_rows, 17)


@cache
def folder():
    return tempfile.TemporaryDirectory(prefix="gradfit-benchmark-")


def path_of(name):
    return Path(folder().name, name)


@cache
def table_file(suffix, n_rows):
    """One simulated block of rows over and over, which has the same least-squares answer as the block."""
    X, y = (part.round(5) for part in simulated.regression(min(n_rows, _ROWS_AT_A_TIME), 10))
    block, path = pl.DataFrame(X, orient="row").with_columns(y=y).lazy(), path_of(f"{n_rows}.{suffix}")
    getattr(pl.concat([block] * (n_rows // len(X))), f"sink_{suffix}")(path)
    return path, simulated.least_squares(X, y)


def printed_error(theta):
    def error(output):
        answer = json.loads(output)
        return difference_from(theta)(answer["theta"] if isinstance(answer, dict) else answer)

    return error


def golf():
    table, path = simulated_golf(), path_of("golf.csv")
    pl.DataFrame(table).write_csv(path)
    slope = np.polyfit(*table.values(), 1)[0]

    def error(output):
        return abs(float(re.search(r"^distance +(\S+)", output, re.MULTILINE)[1]) - slope)

    return Race(command("fit", path), {"pandas, statsmodels": script(STATSMODELS, path)}, 2.5, error, 1e-4, True)


def fit_file(suffix, n_rows, peer, code, target):
    path, theta = table_file(suffix, n_rows)
    return Race(command("fit", path, "--json"), {peer: script(code, path)}, target, printed_error(theta), 1e-10, True)


def predict_file(n_rows):
    import pickle

    from sklearn.linear_model import LinearRegression

    path, output = table_file("csv", n_rows)[0], path_of("predicted.csv")
    table = pl.read_csv(path)
    theirs = LinearRegression().fit(table.drop("y"), table["y"])
    gradfit.fit(table).save(path_of("model.json"))
    path_of("model.pickle").write_bytes(pickle.dumps(theirs))
    difference = difference_from(theirs.predict(table.drop("y")))
    ours = command("predict", path_of("model.json"), path, "--output", output)
    others = {"pandas, LinearRegression": script(PANDAS_PREDICT, path_of("model.pickle"), path, output)}
    return Race(ours, others, 2, lambda _: difference(pl.read_csv(output)[:, -1]), 1e-10, True)


def first_call(n_rows, n_columns):
    arrays, paths = simulated.regression(n_rows, n_columns), [path_of("X.npy"), path_of("y.npy")]
    for path, array in zip(paths, arrays, strict=True):
        np.save(path, array)
    others = {name: script(FIRST_CALL + code, *paths) for name, code in FIRST_CALLS.items()}
    return Race(others.pop("gradfit"), others, 1, printed_error(simulated.least_squares(*arrays)), 1e-10, True)
