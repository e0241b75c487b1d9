"""Classification, and sparse data."""

from functools import partial

import numpy as np
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler

import gradfit
from benchmarks import peers, simulated
from benchmarks.race import Race
from benchmarks.simulated import shape

_SPARSE = (200_000, 100_000, 20)
_STRENGTH = 1.0  # scikit-learn's default alpha and C


def races():
    for n_rows, n_columns, n_classes, target in [(10**6, 20, 2, 5), (300_000, 100, 2, 3), (300_000, 20, 5, 3)]:
        for skewed in (False, True):
            name = f"{n_classes} classes, {shape(n_rows, n_columns)}" + ", badly scaled" * skewed
            yield name, partial(dense, n_rows, n_columns, n_classes, target, skewed)
    for n_rows, n_columns, n_classes in [
        (100, 3, 2), (200, 3, 2), (200, 3, 3), (10**4, 3, 2), (10**4, 17, 2), (10**4, 17, 4), (3000, 130, 2),
        (10**4, 130, 2), (50_000, 17, 2), (10**6, 3, 2), (10**6, 17, 3), (10**6, 130, 2), (10**7, 3, 2),
    ]:  # fmt: skip
        target = 2 if n_rows >= 10**6 else 1
        yield f"{n_classes} classes, {shape(n_rows, n_columns)}", partial(dense, n_rows, n_columns, n_classes, target)
    for size in [(100, 130, 2), (100, 130, 3), (100, 3000, 2)]:
        yield f"{size[2]} classes, l2, {shape(*size[:2])}", partial(penalised, *size)
    for n_rows, n_columns, degree in [(30_000, 8, 3), (10**6, 3, 3)]:
        name = f"2 classes, degree {degree}, log-normal columns, {shape(n_rows, n_columns)}"
        yield name, partial(curved, n_rows, n_columns, degree)
    yield f"sparse ridge, {shape(*_SPARSE[:2])}", sparse_ridge
    yield f"sparse logistic, {shape(*_SPARSE[:2])}", sparse_logistic


def dense(n_rows, n_columns, n_classes, target, skewed=False):
    X = simulated.regression(n_rows, n_columns)[0]
    y = simulated.labels(X, n_classes)
    X = simulated.badly_scaled(X) if skewed else X
    others, error = peers.logistic(X, y)
    return Race(lambda: gradfit.GDClassifier().fit(X, y), others, target, error)


def curved(n_rows, n_columns, degree):
    """The answer is the probabilities, since the powers' coefficients differ with their basis."""
    X = np.exp(simulated.regression(n_rows, n_columns)[0])
    y = simulated.labels(X)

    def scikit(tol):
        solver = LogisticRegression(alpha=0, solver="newton-cholesky", tol=tol)
        return make_pipeline(PolynomialFeatures(degree, include_bias=False), StandardScaler(), solver).fit(X, y)

    difference = simulated.difference_from(scikit(1e-13).predict_proba(X))

    def error(model):
        return difference(model.predict_proba(X))

    others = peers.loosest({"PolynomialFeatures, newton-cholesky": scikit}, error)
    return Race(lambda: gradfit.GDClassifier(degree=degree).fit(X, y), others, 2 if n_rows >= 10**6 else 1, error)


def penalised(n_rows, n_columns, n_classes):
    X = simulated.regression(n_rows, n_columns)[0]
    return penalised_race(X, simulated.labels(X, n_classes), 1, peers.TOLERANCES)


def sparse_ridge():
    X, y = simulated.sparse(*_SPARSE)

    def scikit(solver):
        return lambda tol: Ridge(_STRENGTH, solver=solver, tol=tol).fit(X, y)

    error = simulated.distance_from(scikit("sparse_cg")(1e-13), X)
    others = peers.loosest({f"Ridge, {solver}": scikit(solver) for solver in ("sparse_cg", "lsqr")}, error)
    ours = gradfit.GDRegressor(l2=_STRENGTH / len(y), scale=False, tol=1e-6)
    return Race(lambda: ours.fit(X, y), others, 2, error)


def sparse_logistic():
    X, scores = simulated.sparse(*_SPARSE)
    return penalised_race(X, (scores > np.median(scores)).astype(int), 2, 10.0 ** -np.arange(6, 14), tol=1e-6)


def penalised_race(X, y, target, tolerances, strength=_STRENGTH, **options):

    def scikit(solver):
        return lambda tol: LogisticRegression(alpha=strength, solver=solver, tol=tol, max_iter=1000).fit(X, y)

    error = simulated.distance_from(scikit("newton-cg")(1e-14), X)
    fits = {f"LogisticRegression, {solver}": scikit(solver) for solver in ("newton-cg", "lbfgs")}
    others = peers.loosest(fits, error, tolerances)
    ours = gradfit.GDClassifier(l2=strength / len(y), scale=False, **options)
    return Race(lambda: ours.fit(X, y), others, target, error)
