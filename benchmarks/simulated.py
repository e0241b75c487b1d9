"""Simulated tables, and independent answers to hold the contenders to."""

import io

import numpy as np
import polars as pl
import scipy.linalg
import scipy.sparse


def count(number):
    return f"{number // 1_000_000}M" if number >= 1e6 else f"{number // 1000}k" if number >= 1e4 else f"{number:,}"


def shape(n_rows, n_columns):
    return f"{count(n_rows)} x {count(n_columns)}"


def regression(n_rows, n_columns, seed=0):
    generator = np.random.default_rng(seed)
    X = generator.standard_normal((n_rows, n_columns))
    return X, 3 + X @ generator.standard_normal(n_columns) + generator.standard_normal(n_rows)


def curve(n_rows):
    generator = np.random.default_rng(0)
    x = generator.uniform(-2, 2, n_rows)
    return x, x * x - x + 1 + 0.5 * generator.standard_normal(n_rows)


def badly_scaled(X):
    """Neighbouring columns correlate at 0.9, with units from 0.01 to 100 and offsets of several deviations."""
    n_columns = X.shape[1]
    mixing = np.linalg.cholesky(scipy.linalg.toeplitz(0.9 ** np.arange(n_columns))).T
    return (X @ mixing + np.linspace(-5, 5, n_columns)) * np.geomspace(0.01, 100, n_columns)


def labels(X, n_classes=2):
    generator = np.random.default_rng(1)
    scores = X @ generator.standard_normal((X.shape[1], n_classes))
    scores *= 1.2 / scores.std(axis=0).mean()
    return (scores - scores.mean(axis=0) + generator.gumbel(size=scores.shape)).argmax(axis=1)


def sparse(n_rows, n_columns, per_row):
    generator = np.random.default_rng(0)
    X = scipy.sparse.random_array((n_rows, n_columns), density=per_row / n_columns, format="csr", rng=generator)
    return X, X @ generator.standard_normal(n_columns) + generator.standard_normal(n_rows)


def texts(n_rows, n_columns):
    """Counts of 80 words a row, as frequent as Zipf's law has them, with rare ones weighted up and rows of length 1."""
    generator = np.random.default_rng(0)
    shares = 1 / np.arange(3, n_columns + 3)
    words = generator.choice(n_columns, n_rows * 80, p=shares / shares.sum())
    cells = np.arange(n_rows, dtype=np.int32).repeat(80), words.astype(np.int32)
    X = scipy.sparse.csr_array((1 + np.log1p(words / 10), cells), shape=(n_rows, n_columns))
    X.data /= np.sqrt(X.power(2).sum(axis=1)).repeat(np.diff(X.indptr))
    return X, X @ generator.standard_normal(n_columns) + generator.standard_normal(n_rows)


def one_hot(n_rows, levels):
    """A sparse column for every level of some categories, as OneHotEncoder gives by default."""
    generator = np.random.default_rng(0)
    places = generator.integers(levels, size=(n_rows, len(levels))) + np.cumsum([0, *levels[:-1]])
    cells = np.arange(n_rows, dtype=np.int32).repeat(len(levels)), places.ravel().astype(np.int32)
    X = scipy.sparse.csr_array((np.ones(places.size), cells))
    return X, X @ generator.standard_normal(X.shape[1]) + generator.standard_normal(n_rows)


def theta_of(answer):
    """The intercept, then the slopes; past two classes, one such row for each class against the first."""
    if isinstance(answer, np.ndarray):
        return answer
    if hasattr(answer, "theta"):
        theta = answer.theta
    else:
        theta = np.column_stack([np.atleast_1d(answer.intercept_), np.atleast_2d(answer.coef_)]).squeeze()
    return theta - theta[0] if theta.ndim == 2 else theta


def least_squares(X, y, weights=None):
    """By Householder QR of the centred columns, a block at a time."""
    means = np.append(np.average(X, axis=0, weights=np.ones(len(X)) if weights is None else weights), y.mean())
    triangle = np.empty((0, len(means) + 1))
    for first in range(0, len(X), 20_000):
        rows = slice(first, first + 20_000)
        block = np.column_stack([np.ones(len(y[rows])), np.column_stack([X[rows], y[rows]]) - means])
        block *= 1.0 if weights is None else np.sqrt(weights[rows, None])
        triangle = np.linalg.qr(np.vstack([triangle, block]), mode="r")
    size = len(means)
    theta = scipy.linalg.solve_triangular(triangle[:size, :size], triangle[:size, -1])
    theta[0] += means[-1] - theta[1:] @ means[:-1]
    return theta


def distance_from(truth, X):
    """The relative error of an answer's coefficients, on standardised columns."""
    some = X[:: max(1, X.shape[0] // 20_000)].astype(np.float64)
    means = np.asarray(some.mean(axis=0))
    spreads = np.full(X.shape[1], 1.0) if scipy.sparse.issparse(X) else some.std(axis=0)

    def scaled(theta):
        theta = np.atleast_2d(theta)
        return np.column_stack([theta[:, 0] + theta[:, 1:] @ means, theta[:, 1:] * spreads])

    wanted = scaled(theta_of(truth))
    return lambda answer: float(np.linalg.norm(scaled(theta_of(answer)) - wanted) / np.linalg.norm(wanted))


def difference_from(wanted):
    """The largest difference between arrays, as a share of the largest value."""
    return lambda answer: float(np.abs(np.asarray(answer, float) - wanted).max() / np.abs(wanted).max())


def as_polars_reads(kind, X):
    frame, file = pl.DataFrame(X, orient="row"), io.BytesIO()
    getattr(frame, f"write_{kind.lower()}")(file)
    return getattr(pl, f"read_{kind.lower()}")(file.getvalue())
