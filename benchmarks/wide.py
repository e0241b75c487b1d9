"""Hundreds or thousands of columns, and many classes."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.linear_model import Lasso, LinearRegression, LogisticRegression, Ridge, SGDRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, PolynomialFeatures

import gradfit
from benchmarks import peers, simulated
from benchmarks.classes import penalised_race
from benchmarks.descent import lasso, ridge
from benchmarks.race import Race
from benchmarks.simulated import shape

_TOLERANCES = 10.0 ** -np.arange(5, 13)


def races():
    for size in [(100, 3000), (3000, 500), (3000, 1500), (2000, 3900)]:
        yield f"lasso that keeps few, {shape(*size)}", partial(lasso, *size, 1, n_real=15)
    yield "lasso that keeps most, 3,000 x 1,500", partial(lasso, 3000, 1500, 1)
    for size in [(100, 3000), (100, 50_000), (3000, 1000), (2000, 3900)]:
        yield f"ridge, {shape(*size)}", partial(ridge, *size, 1)
    for size in [(3000, 1000, 2), (2000, 3900, 2), (10**4, 500, 10)]:
        yield f"{size[2]} classes, l2, {shape(*size[:2])}", partial(classes, *size)
    for size in [(150, 20_000, 2), (150, 20_000, 4)]:
        yield f"{size[2]} classes, l2, related columns, {shape(*size[:2])}", partial(related_classes, *size)
    for size in [(20_000, 100, 10), (5000, 200, 20)]:
        yield f"{size[2]} classes, no penalty, {shape(*size[:2])}", partial(many_classes, *size)
    yield "ridge, degree 3, 200 x 20", partial(powers, partial(simulated.regression, 200, 20), 3)
    for size in [(10**4, 60), (200_000, 60), (10**6, 25)]:
        yield f"ridge, degree 2, sparse, {shape(*size)}", partial(powers, partial(simulated.sparse, *size, 2), 2)
    yield "2 classes, l2, degree 2, sparse, 1M x 25", partial(sparse_powers_of_classes, 10**6, 25)
    yield "2 classes, l1, 2,000 x 3,900", partial(l1_classes, None)
    yield "predict_proba, 20 classes, 50k x 130", partial(probabilities, None)
    for size in [(2000, 2000), (10**4, 3000), (10**4, 30_000)]:
        name = f"texts, {shape(*size)}"
        yield f"ridge, {name}", partial(text_ridge, *size)
        yield f"lasso, {name}", partial(text_lasso, *size)
        yield f"2 classes, l2, {name}", partial(text_classes, *size)
    yield "no penalty, texts, 10k x 3,000", partial(text_least_squares, 10**4, 3000)
    yield "ridge, texts, 100k x 3,000", partial(text_ridge, 10**5, 3000)
    for n_rows, levels in [
        (10**4, (20, 30, 5)),
        (10**6, (20, 30, 5)),
        (10**5, (300, 100, 7)),
        (10**5, (900, 500, 100)),
        (10**6, (2000, 900, 100)),
    ]:
        yield f"no penalty, one-hot, {shape(n_rows, sum(levels))}", partial(one_hot_least_squares, n_rows, levels)
    for n_rows, levels in [(30_000, (900, 500, 100)), (10**5, (900, 500, 100)), (10**6, (1500, 500, 100))]:
        yield f"2 classes, no penalty, one-hot, {shape(n_rows, sum(levels))}", partial(one_hot_classes, n_rows, levels)
    yield "no penalty, no noise, one-hot, 100k x 1,500", partial(one_hot_least_squares, 10**5, (900, 500, 100), True)
    yield "2 classes, dense dummies with a level of one class, 200k x 58", partial(dummies, 200_000, (30, 20, 10))
    yield "2 classes, bootstrap weights, one-hot, 400k x 1,500", partial(bootstrap, 400_000, (900, 500, 100))
    yield "2 classes, no penalty, categories in a CSV file, 30k x 3", partial(category_file, 30_000, (900, 500, 100))
    yield "2 classes, l1, texts, 10k x 30k", partial(l1_classes, (10**4, 30_000))
    yield "5 stochastic epochs, texts, 10k x 30k", partial(text_epochs, 10**4, 30_000)
    yield "predict_proba, 2 classes, texts, 10k x 30k", partial(probabilities, (10**4, 30_000))


def classes(n_rows, n_columns, n_classes):
    X = simulated.regression(n_rows, n_columns)[0]
    return penalised_race(X, simulated.labels(X, n_classes), 1, _TOLERANCES, strength=0.01 * n_rows)


def related_classes(n_rows, n_columns, n_classes):
    """Ten factors lie behind the columns, as in a table of gene expression."""
    generator = np.random.default_rng(3)
    X = generator.standard_normal((n_rows, 10)) @ generator.standard_normal((10, n_columns)) / 3
    X += simulated.regression(n_rows, n_columns)[0]
    return penalised_race(X, simulated.labels(X, n_classes), 1, _TOLERANCES, strength=1.0)


def many_classes(n_rows, n_columns, n_classes):
    X = simulated.regression(n_rows, n_columns)[0]
    y = simulated.labels(X, n_classes)
    ours, fits = partial(gradfit.GDClassifier().fit, X, y), _logistic(lambda model: model.fit(X, y))
    return _by_fitted_values(ours, fits, lambda model: model.predict_proba(X), n_rows)


def powers(table, degree):
    X, y = table()
    ours = partial(gradfit.GDRegressor(degree=degree, l2=1e-3, scale=False).fit, X, y)

    def scikit(tol):
        return make_pipeline(PolynomialFeatures(degree), Ridge(1e-3 * len(y), tol=tol)).fit(X, y)

    return _by_fitted_values(ours, {"PolynomialFeatures, Ridge": scikit}, lambda model: model.predict(X), len(y))


def sparse_powers_of_classes(n_rows, n_columns):
    X, y = simulated.sparse(n_rows, n_columns, 2)
    ours = partial(gradfit.GDClassifier(degree=2, l2=1e-3, scale=False).fit, X, y > 0)

    def with_powers(model):
        return make_pipeline(PolynomialFeatures(2), model.set_params(alpha=1e-3 * n_rows)).fit(X, y > 0)

    return _by_fitted_values(ours, _logistic(with_powers), lambda model: model.predict_proba(X), n_rows)


def l1_classes(text_size):
    """liblinear also penalises the intercept, so neither side fits one."""
    if text_size:
        X, scores = simulated.texts(*text_size)
    else:
        X = simulated.regression(2000, 3900)[0]
        scores = X[:, :15].sum(axis=1) + 3 * np.random.default_rng(2).standard_normal(len(X))
    y, strength = scores > np.median(scores), 1.0 if text_size else 40.0

    def scikit(tol):
        options = {"l1_ratio": 1, "solver": "liblinear", "fit_intercept": False, "random_state": 0}
        return LogisticRegression(alpha=strength, tol=tol, max_iter=1000, **options).fit(X, y)

    ours = gradfit.GDClassifier(l1=strength / len(y), scale=False, fit_intercept=False)
    error = simulated.distance_from(scikit(1e-9), X)
    return Race(lambda: ours.fit(X, y), peers.loosest({"LogisticRegression, liblinear": scikit}, error), 1, error)


def probabilities(text_size):
    X = simulated.texts(*text_size)[0] if text_size else simulated.regression(50_000, 130)[0]
    y = np.arange(X.shape[0]) % (2 if text_size else 20)
    ours = gradfit.GDClassifier(l2=1.0, scale=False).fit(X, y)
    theirs = LogisticRegression(alpha=len(y), solver="newton-cg", tol=1e-12).fit(X, y)
    others = {"LogisticRegression": partial(theirs.predict_proba, X)}
    return Race(partial(ours.predict_proba, X), others, 1, simulated.difference_from(theirs.predict_proba(X)))


def text_ridge(n_rows, n_columns):
    X, y = simulated.texts(n_rows, n_columns)
    return _iterative(X, y, {"l2": 1 / n_rows}, "Ridge", lambda tol: Ridge(1.0, tol=tol).fit(X, y))


def text_lasso(n_rows, n_columns):
    X, y = simulated.texts(n_rows, n_columns)
    by_column, strength = X.tocsc(), 0.05 / n_rows**0.5
    return _iterative(X, y, {"l1": strength}, "Lasso", lambda tol: Lasso(strength, tol=tol).fit(by_column, y))


def text_least_squares(n_rows, n_columns):
    X, y = simulated.texts(n_rows, n_columns)
    return _iterative(X, y, {}, "LinearRegression", lambda tol: LinearRegression(tol=tol).fit(X, y))


def one_hot_least_squares(n_rows, levels, is_exact=False):
    X, y = simulated.one_hot(n_rows, levels)
    y = X @ np.cos(np.arange(X.shape[1])) if is_exact else y
    peer = {"LinearRegression": lambda tol: LinearRegression(tol=tol).fit(X, y)}
    return _by_fitted_values(partial(gradfit.GDRegressor().fit, X, y), peer, lambda model: model.predict(X), n_rows)


def one_hot_classes(n_rows, levels):
    """With few rows to a level, some level holds one class alone, and no finite optimum exists."""
    X = simulated.one_hot(n_rows, levels)[0]
    y = simulated.labels(X)
    ours, fits = partial(gradfit.GDClassifier().fit, X, y), _logistic(lambda model: model.fit(X, y))
    return _by_fitted_values(ours, fits, lambda model: model.predict_proba(X), n_rows)


def dummies(n_rows, levels):
    """As `get_dummies` makes them, without first levels. Five rows of one class alone have the last column."""
    X = simulated.one_hot(n_rows, levels)[0].toarray()
    X = np.column_stack([np.delete(X, np.cumsum([0, *levels[:-1]]), axis=1), np.arange(n_rows) < 5])
    y = simulated.labels(X) * (np.arange(n_rows) >= 5)
    solvers = _logistic(lambda model: model.fit(X, y), ("newton-cholesky", "newton-cg"))
    return _by_fitted_values(partial(gradfit.GDClassifier().fit, X, y), solvers, lambda m: m.predict_proba(X), n_rows)


def bootstrap(n_rows, levels):
    """Over a third of the weights are 0, as in bagging."""
    X = simulated.one_hot(n_rows, levels)[0]
    y, counts = simulated.labels(X), np.random.default_rng(3).poisson(1, n_rows)
    fits = _logistic(lambda model: model.fit(X, y, counts))
    ours = gradfit.GDClassifier(max_iter=100)
    return _by_fitted_values(lambda: ours.fit(X, y, counts), fits, lambda model: model.predict_proba(X), n_rows)


def category_file(n_rows, levels):
    X, folder = simulated.one_hot(n_rows, levels)[0], tempfile.TemporaryDirectory()
    table = pd.DataFrame(np.char.mod("level %04d", X.indices.reshape(n_rows, -1))).add_prefix("c")
    table.assign(y=simulated.labels(X) > 0).to_csv(Path(folder.name, "table.csv"), index=False)

    def with_pandas(model):
        rows = pd.read_csv(Path(folder.name, "table.csv"))
        return make_pipeline(OneHotEncoder(), model).fit(rows.drop(columns="y"), rows["y"])

    ours = partial(gradfit.fit, Path(folder.name, "table.csv"))
    return _by_fitted_values(ours, _logistic(with_pandas), lambda model: model.predict_proba(table), n_rows)


def _logistic(fit, solvers=("newton-cg", "lbfgs")):
    def scikit(solver):
        return lambda tol: fit(LogisticRegression(alpha=0, solver=solver, tol=tol, max_iter=1000))

    return {f"LogisticRegression, {solver}": scikit(solver) for solver in solvers}


def _by_fitted_values(ours, fits, fitted, n_rows):
    """For coefficients that cannot be compared, as those of one-hot columns. The first peer sets the answer."""

    def error(model):
        return difference(fitted(model))

    difference = simulated.difference_from(fitted(next(iter(fits.values()))(1e-14)))
    return Race(ours, peers.loosest(fits, error, _TOLERANCES), 2 if n_rows >= 10**6 else 1, error)


def _iterative(X, y, options, name, scikit):
    error = simulated.distance_from(scikit(1e-14), X)
    ours = gradfit.GDRegressor(scale=False, tol=1e-7, **options)
    return Race(lambda: ours.fit(X, y), peers.loosest({name: scikit}, error, _TOLERANCES), 1, error)


def text_classes(n_rows, n_columns):
    X, scores = simulated.texts(n_rows, n_columns)
    return penalised_race(X, (scores > np.median(scores)).astype(int), 1, _TOLERANCES, tol=1e-7)


def text_epochs(n_rows, n_columns):
    X, y = simulated.texts(n_rows, n_columns)
    ours = gradfit.GDRegressor(l2=1e-4, scale=False, batch_size=1, max_iter=5, stop="never")
    theirs = SGDRegressor(alpha=1e-4, max_iter=5, tol=None, random_state=0)
    best = Ridge(1e-4 * n_rows).fit(X, y).score(X, y)
    others = {"SGDRegressor": partial(theirs.fit, X, y)}
    return Race(partial(ours.fit, X, y), others, 1, lambda model: max(best - model.score(X, y), 0.0), 0.3)
