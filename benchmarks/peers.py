"""What a user would otherwise run. Each peer gets the data in the form that it likes best, outside the timing."""

import math
import time
from functools import partial

import numpy as np
import polars as pl
import polars_ds
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge

from benchmarks.simulated import distance_from

# Past this many cells LinearRegression takes many seconds, and is never the fastest.
_MOST_SVD_CELLS = 6e7
TOLERANCES = (1e-3, 1e-4, 1e-5, 1e-6, 1e-7, 1e-8, 1e-10)


def polars_ds_query(frame):
    """The last column is the target."""
    return polars_ds.lin_reg(*frame.columns[:-1], target=frame.columns[-1], add_bias=True)


def with_polars_ds(frame, query):
    answer = frame.select(query).item()  # null for columns that it finds ill-conditioned
    return np.full(frame.width, np.nan) if answer is None else np.roll(answer.to_numpy(), 1)


def linear(X, y, weights=None):
    frame = X if isinstance(X, pl.DataFrame) else pl.DataFrame(np.asarray(X), orient="row")
    frame = frame.with_columns(y=y)
    query = polars_ds_query(frame)
    found = {
        "polars-ds": lambda: with_polars_ds(frame, query),
        "Ridge": lambda: Ridge(0.0, solver="cholesky").fit(X, y, weights),
    }
    if weights is not None:
        del found["polars-ds"]  # its weighted fit does not run on Polars 2
    if np.prod(X.shape) <= _MOST_SVD_CELLS:
        found["LinearRegression"] = lambda: LinearRegression().fit(X, y, weights)
    return found


def loosest(fits, error, tolerances=TOLERANCES):
    """Each iterative peer at the loosest setting that reaches 1e-6, unless it is out of the race before that."""
    settings, fastest = {}, math.inf
    for name, fit in fits.items():
        for attempt, tolerance in enumerate(tolerances):
            start = time.perf_counter()
            answer = fit(tolerance)
            seconds, settings[name] = time.perf_counter() - start, partial(fit, tolerance)
            if error(answer) <= 1e-6:
                fastest = min(fastest, seconds)
                break
            if attempt and seconds > 2 * fastest + 0.1:
                break
    return settings


def logistic(X, y):
    """The peers, and the error of an answer against scikit-learn's Newton method run to the end."""
    from glum import GeneralizedLinearRegressor

    def scikit(solver):
        return lambda tol: LogisticRegression(alpha=0, solver=solver, tol=tol, max_iter=100).fit(X, y)

    fits = {f"LogisticRegression, {solver}": scikit(solver) for solver in ("newton-cholesky", "lbfgs")}
    if y.max() == 1:
        fits["glum"] = lambda tol: GeneralizedLinearRegressor(family="binomial", alpha=0, gradient_tol=tol).fit(X, y)
    error = distance_from(scikit("newton-cholesky")(1e-12), np.asarray(X))
    return loosest(fits, error), error
