"""Independent answers for the tests: exact fractions, and textbook algorithms written the slow way."""

import warnings
from contextlib import contextmanager
from decimal import Decimal, localcontext
from fractions import Fraction

import numpy as np
from sklearn.preprocessing import PolynomialFeatures

import gradfit


def exact_design(X, degree=1, intercept=True):
    X = np.asarray(X).reshape(len(X), -1)
    powers = PolynomialFeatures(degree, include_bias=intercept).fit(X).powers_.tolist()
    rows = [[Fraction(value) for value in row] for row in X.tolist()]
    return np.array([[np.prod([x**p for x, p in zip(row, term, strict=True)]) for term in powers] for row in rows])


def exact_fit(X, y, degree=1, weights=None, intercept=True):
    """Least squares in rational arithmetic: theta, the fitted values and the RSS. None if singular."""
    design, target = (
        exact_design(X, degree, intercept),
        np.array([Fraction(v) for v in np.asarray(y).tolist()]),
    )
    weights = np.array([Fraction(w) for w in (np.ones(len(y)) if weights is None else np.asarray(weights)).tolist()])
    theta = eliminate((design.T * weights) @ np.column_stack([design, target]))
    if theta is None:
        return None
    fitted = design @ theta
    return theta.astype(float), fitted.astype(float), float(weights @ (fitted - target) ** 2)


def eliminate(system):
    """Solves symmetric equations whose right side is the last column. None if singular."""
    for pivot in range(len(system)):
        if system[pivot, pivot] == 0:
            return None
        system[pivot] /= system[pivot, pivot]
        for row in range(len(system)):
            if row != pivot:
                system[row] -= system[row, pivot] * system[pivot]
    return system[:, -1]


def long_logistic(X, y, start, degree=1, l2=0.0, l1=0.0):
    """Newton's steps in 70 digits, with penalties on the raw coefficients. Under `l1` they keep their first signs."""
    with localcontext(prec=70):
        as_decimal = np.frompyfunc(lambda value: Decimal(value.numerator) / value.denominator, 1, 1)
        design, theta = as_decimal(exact_design(X, degree)), np.array([Decimal(value) for value in start])
        ridge = np.diag([Decimal(l2) * len(y) * (term > 0) for term in range(len(theta))])
        pull = np.array([Decimal(l1) * len(y) * int(np.sign(value)) * (term > 0) for term, value in enumerate(start)])
        for _ in range(30):
            shares = 1 / (1 + np.exp(np.minimum(-design @ theta, Decimal(1000))))
            slope = design.T @ (shares - y.astype(int).astype(object)) + ridge @ theta + pull
            step = eliminate(np.column_stack([(design.T * shares * (1 - shares)) @ design + ridge, slope]))
            theta -= step
            if abs(step).max() < abs(theta).max() / 10**20:
                return theta.astype(float)
    raise AssertionError("There is no optimum near the start.")


def digits(found, true):
    """Correct digits of the worst entry, at most 15."""
    true = np.asarray(true, float)
    return -np.log10(max(np.max(np.abs(found - true) / np.where(true == 0, 1, np.abs(true))), 1e-15))


def scaled_error(theta, true, X, y):
    """The relative error of a line's coefficients in scaled units."""
    spread = np.std(X, axis=0, dtype=float) / np.std(y, dtype=float)
    return np.linalg.norm((theta - true)[1:] * spread) / max(np.linalg.norm(true[1:] * spread), 1)


def centred_lstsq(X, y, weights=None):
    X, y = np.asarray(X, float), np.asarray(y, float)
    mean_x, mean_y = np.average(X, axis=0, weights=weights), np.average(y, weights=weights)
    root = np.ones(len(y)) if weights is None else np.sqrt(weights)
    spread = X.std(axis=0)
    design = np.column_stack([np.ones(len(y)), (X - mean_x) / spread]) * root[:, None]
    solution = np.linalg.lstsq(design, (y - mean_y) * root, rcond=1e-15)[0]
    slopes = solution[1:] / spread
    return np.append(mean_y + solution[0] - slopes @ mean_x, slopes)


def table(n_rows, n_columns, seed=0, noise=1.0):
    """Simulated rows with columns of different sizes and offsets."""
    rng = np.random.default_rng(seed)
    unit = rng.standard_normal((n_rows, n_columns))
    X = (unit + rng.uniform(-3, 3, n_columns)) * 10 ** rng.uniform(-2, 2, n_columns)
    return X, 2 + unit @ rng.uniform(0.5, 1.5, n_columns) + noise * rng.standard_normal(n_rows)


def classes(n_rows, n_columns, n_classes=2, seed=0, shift=0.0):
    """Simulated labels from a softmax model."""
    X, _ = table(n_rows, n_columns, seed)
    rng = np.random.default_rng(seed + 1)
    scores = (X - X.mean(axis=0)) / X.std(axis=0) @ rng.standard_normal((n_columns, n_classes)) / n_columns**0.5
    scores[:, 0] += shift
    return X, (scores + rng.gumbel(size=scores.shape)).argmax(axis=1)


@contextmanager
def quietly():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", gradfit.GradfitWarning)
        yield


def quiet_fit(*arguments, **options):
    with quietly():
        return gradfit.fit(*arguments, **options)


def golf(reference):
    values = np.array([line.split(",") for line in (reference / "pga.csv").read_text().split()[1:]], float)
    return values[:, 0], values[:, 1]
