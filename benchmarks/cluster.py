"""On a Dask cluster of two worker processes, with the rows already on the workers."""

import atexit
from functools import cache, partial

import dask.array as da
import numpy as np
from dask_ml import linear_model
from distributed import Client, LocalCluster, wait
from sklearn.linear_model import LogisticRegression

import gradfit
from benchmarks import simulated
from benchmarks.race import Race
from benchmarks.simulated import shape

_SIZE, _PARTITIONS = (4 * 10**6, 20), 8


def races():
    yield f"least squares, {shape(*_SIZE)}", partial(fit, "squared")
    yield f"logistic, {shape(*_SIZE)}", partial(fit, "logistic")


@cache
def client():
    cluster = LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None)
    atexit.register(cluster.close)
    return Client(cluster)


def on_workers(array):
    parts = np.array_split(array, _PARTITIONS)
    places = client().scatter(parts, hash=False)
    pieces = [da.from_delayed(place, part.shape, part.dtype) for place, part in zip(places, parts, strict=True)]
    wait(spread := da.concatenate(pieces).persist())
    return spread


def fit(loss):
    X, y = simulated.regression(*_SIZE)
    if loss == "squared":
        truth, estimator = simulated.least_squares(X, y), linear_model.LinearRegression
    else:
        y, estimator = simulated.labels(X).astype(float), linear_model.LogisticRegression
        truth = LogisticRegression(alpha=0, solver="newton-cholesky", tol=1e-12).fit(X, y)
    error, X, y = simulated.distance_from(truth, X), on_workers(X), on_workers(y)
    # Its lbfgs solver passes an argument that SciPy no longer takes.
    others = {"dask-ml, newton": lambda: estimator(solver="newton", C=1e12, tol=1e-6).fit(X, y)}
    return Race(lambda: gradfit.fit(X, y, loss=loss), others, 3, error)
