"""Lines and polynomials."""

from functools import partial

import numpy as np
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures

import gradfit
from benchmarks import peers, simulated
from benchmarks.race import Race
from benchmarks.simulated import shape


def races():
    for n_rows, n_columns, target in [(10**7, 1, 3), (2 * 10**6, 10, 3), (10**6, 50, 3), (200_000, 300, 1.5)]:
        yield f"fit, {shape(n_rows, n_columns)}", partial(line, n_rows, n_columns, target)
    for n_rows, n_columns in [(10**7, 1), (10**7, 3), (2 * 10**6, 10)]:
        yield f"fit against reading once, {shape(n_rows, n_columns)}", partial(reading_once, n_rows, n_columns)
    for degree in (3, 10):
        yield f"fit, degree {degree}, 5M points", partial(polynomial, 5 * 10**6, degree)
    yield "GDRegressor.fit, 200 x 3", small


def line(n_rows, n_columns, target):
    X, y = simulated.regression(n_rows, n_columns)
    error = simulated.distance_from(simulated.least_squares(X, y), X)
    return Race(lambda: gradfit.fit(X, y), peers.linear(X, y), target, error, 1e-10)


def reading_once(n_rows, n_columns):
    """A threaded BLAS dot product is the quickest way that NumPy has to touch every number."""
    X, y = simulated.regression(n_rows, n_columns)
    return Race(lambda: gradfit.fit(X, y), {"np.vdot(X, X), np.vdot(y, y)": lambda: np.vdot(X, X) + np.vdot(y, y)}, 0.5)


def polynomial(n_rows, degree):
    x, y = simulated.curve(n_rows)
    probe = np.linspace(-2, 2, 50)
    pipeline = make_pipeline(PolynomialFeatures(degree, include_bias=False), Ridge(0.0, solver="cholesky"))
    others = {
        "np.polyfit": lambda: np.polyval(np.polyfit(x, y, degree), probe),
        "Polynomial.fit": lambda: np.polynomial.Polynomial.fit(x, y, degree)(probe),
        "PolynomialFeatures, Ridge": lambda: pipeline.fit(x[:, None], y).predict(probe[:, None]),
    }
    error = simulated.difference_from(np.polynomial.Chebyshev.fit(x, y, degree)(probe))
    return Race(lambda: gradfit.fit(x, y, degree=degree).predict(probe), others, 15, error, 1e-8)


def small():
    X, y = simulated.regression(200, 3)
    others = {"LinearRegression": lambda: LinearRegression().fit(X, y)}
    error = simulated.distance_from(simulated.least_squares(X, y), X)
    return Race(lambda: gradfit.GDRegressor().fit(X, y), others, 1, error, 1e-10)
