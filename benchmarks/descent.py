"""Named optimizers and penalties."""

from functools import partial

import numpy as np
import pandas as pd
from sklearn.linear_model import Lasso, LogisticRegression, Ridge, SGDClassifier, SGDRegressor

import gradfit
from benchmarks import peers, simulated
from benchmarks.race import Race
from benchmarks.simulated import shape
from gradfit.data.lessons import simulated_curve

FULL_BATCH = ("gd", "momentum", "nesterov", "adagrad", "rmsprop", "adam")


def races():
    yield "1,000 steps of gd, 1M x 20", partial(steps, 10**6, 20, "gd", 1000, 100)
    yield "100,000 steps of gd, the curve lesson", lesson
    for n_rows, target in [(100, 0.5), (10**4, 2)]:
        for optimizer in FULL_BATCH:
            yield (
                f"1,000 steps of {optimizer}, {shape(n_rows, 17)}",
                partial(steps, n_rows, 17, optimizer, 1000, target),
            )
    for n_rows in (100, 10**4, 10**6):
        yield f"lbfgs, {shape(n_rows, 17)}", partial(lbfgs, n_rows, 17)
    yield "5 stochastic epochs, 1M x 20", partial(stochastic, 10**6, 20, 2.5)
    yield "5 stochastic epochs, pandas, 1M x 17", partial(stochastic, 10**6, 17, 2, pd.DataFrame)
    for size in [(100, 3), (100, 17), (1000, 17), (10**4, 17), (100, 130), (1000, 130), (10**4, 130)]:
        yield f"5 stochastic epochs, {shape(*size)}", partial(stochastic, *size, 1)
    for size in [(100, 17), (10**4, 17), (10**6, 17)]:
        yield f"5 stochastic epochs, 2 classes, {shape(*size)}", partial(stochastic_classes, *size)
    yield "5 epochs of adam in batches of 32, 1M x 20", batches
    yield "lasso, 1M x 50", partial(lasso, 10**6, 50, 3)
    for n_rows, n_columns in [(100, 17), (1000, 17), (10**4, 17), (100, 130), (1000, 130), (10**4, 130), (10**6, 17)]:
        target = 2 if n_rows >= 10**6 else 1
        yield f"lasso, {shape(n_rows, n_columns)}", partial(lasso, n_rows, n_columns, target)
        yield f"ridge, {shape(n_rows, n_columns)}", partial(ridge, n_rows, n_columns, target)


def numpy_loop(X, y, optimizer, rate, n_steps, start=0.0, batch_size=None):
    """The loop that a tutorial writes, which keeps the cost of each full step."""
    design = np.column_stack([np.ones(len(X)), X])
    theta, m, v, t, costs = np.full(design.shape[1], start), 0.0, 0.0, 0, []
    before, generator = theta, np.random.default_rng(0)
    for _ in range(n_steps):
        order = generator.permutation(len(X)) if batch_size else None
        for first in range(0, len(X), batch_size or len(X)):
            rows = order[first : first + batch_size] if batch_size else slice(None)
            part, t = design[rows], t + 1
            residuals = part @ theta - y[rows]
            g = part.T @ residuals / len(part)
            if not batch_size:
                costs.append(residuals @ residuals / (2 * len(X)))
            if optimizer == "gd":
                theta = theta - rate * g
            elif optimizer == "momentum":
                m = 0.9 * m - rate * g
                theta = theta + m
            elif optimizer == "nesterov":
                landed = theta - rate * g
                theta, before = landed + 0.9 * (landed - before), landed
            elif optimizer == "adam":
                m, v = 0.9 * m + 0.1 * g, 0.999 * v + 0.001 * g * g
                theta = theta - rate * m / (1 - 0.9**t) / (np.sqrt(v / (1 - 0.999**t)) + 1e-8)
            else:
                v = v + g * g if optimizer == "adagrad" else 0.9 * v + 0.1 * g * g
                theta = theta - rate * g / (np.sqrt(v) + 1e-8)
    return theta


def steps(n_rows, n_columns, optimizer, n_steps, target):
    X, y = simulated.regression(n_rows, n_columns)
    options = {"optimizer": optimizer, "learning_rate": 0.001, "max_iter": n_steps, "stop": "never", "scale": False}
    options |= {"momentum": 0.9} if optimizer in ("momentum", "nesterov") else {}
    loop = partial(numpy_loop, X, y, optimizer, 0.001, n_steps)
    # Near the optimum RMSprop magnifies rounding up to its own step length.
    tolerance = 5e-3 if optimizer == "rmsprop" else 1e-9
    error = simulated.distance_from(loop(), X)
    return Race(lambda: gradfit.fit(X, y, **options), {"NumPy loop": loop}, target, error, tolerance)


def lesson():
    x, y = simulated_curve().values()
    powers = x[:, None] ** [1, 2, 3]
    options = {"degree": 3, "learning_rate": 1e-4, "max_iter": 100_000, "stop": "never", "scale": False}
    loop = partial(numpy_loop, powers, y, "gd", 1e-4, 100_000, start=1.0)
    error = simulated.distance_from(loop(), powers)
    return Race(
        lambda: gradfit.fit(x, y, start=np.ones(4), **options).history.theta[-1], {"NumPy loop": loop}, 0.5, error
    )


def lbfgs(n_rows, n_columns):
    from scipy.optimize import minimize

    X, y = simulated.regression(n_rows, n_columns)

    def objective(theta):
        residuals = theta[0] + X @ theta[1:] - y
        return residuals @ residuals / (2 * n_rows), np.append(residuals.sum(), residuals @ X) / n_rows

    def scipy_fit(tol):
        return minimize(objective, np.zeros(n_columns + 1), jac=True, method="L-BFGS-B", tol=tol * tol).x

    error = simulated.distance_from(simulated.least_squares(X, y), X)
    others = peers.loosest({"SciPy L-BFGS-B": scipy_fit}, error)
    return Race(lambda: gradfit.fit(X, y, optimizer="lbfgs"), others, 2 if n_rows >= 10**6 else 1, error, 2e-6)


def excess_cost(X, y):
    """How far above the least cost an answer is, as a share of the cost at the origin."""

    def cost(answer):
        theta = simulated.theta_of(answer)
        return np.mean((theta[0] + X @ theta[1:] - y) ** 2)

    least = cost(simulated.least_squares(X, y)) if len(X) > X.shape[1] else 0.0
    return lambda answer: (cost(answer) - least) / y.var()


def stochastic(n_rows, n_columns, target, form=np.asarray):
    X, y = simulated.regression(n_rows, n_columns)
    given = form(X)
    others = {"SGDRegressor": lambda: SGDRegressor(penalty=None, max_iter=5, tol=None, random_state=0).fit(given, y)}
    ours = partial(gradfit.fit, given, y, batch_size=1, max_iter=5, stop="never")
    return Race(ours, others, target, excess_cost(X, y), 1e-3 if n_rows > 1000 else 0.1)


def stochastic_classes(n_rows, n_columns):
    X = simulated.regression(n_rows, n_columns)[0]
    y = simulated.labels(X)
    theirs = SGDClassifier("log_loss", penalty=None, max_iter=5, tol=None, random_state=0)
    ours = gradfit.GDClassifier(batch_size=1, max_iter=5, stop="never")
    best = LogisticRegression(alpha=0).fit(X, y).score(X, y)
    others, target = {"SGDClassifier": partial(theirs.fit, X, y)}, 2 if n_rows >= 10**6 else 1
    return Race(partial(ours.fit, X, y), others, target, lambda model: max(best - model.score(X, y), 0.0), 0.2)


def batches():
    X, y = simulated.regression(10**6, 20)
    others = {"NumPy loop": partial(numpy_loop, X, y, "adam", 0.001, 5, batch_size=32)}
    options = {"optimizer": "adam", "learning_rate": 0.001, "batch_size": 32, "max_iter": 5, "stop": "never"}
    return Race(lambda: gradfit.fit(X, y, scale=False, **options), others, 5, excess_cost(X, y), 1e-3)


def lasso(n_rows, n_columns, target, n_real=None):
    import skglm
    from glum import GeneralizedLinearRegressor

    X, y = simulated.regression(n_rows, n_columns)
    if n_real:
        y = X[:, :n_real].sum(axis=1) + np.random.default_rng(2).standard_normal(n_rows)
    by_column = np.asfortranarray(X)
    error = simulated.distance_from(Lasso(0.2, precompute=not n_real, tol=1e-14, max_iter=10**5).fit(X, y), X)
    fits = {
        "Lasso, precompute": lambda tol: Lasso(0.2, precompute=True, tol=tol).fit(by_column, y),
        "Lasso": lambda tol: Lasso(0.2, tol=tol, max_iter=10**5).fit(by_column, y),
        "glum": lambda tol: GeneralizedLinearRegressor(alpha=0.2, l1_ratio=1, gradient_tol=tol).fit(by_column, y),
        "skglm": lambda tol: skglm.Lasso(0.2, tol=tol).fit(by_column, y),
    }
    others = peers.loosest(fits, error)
    return Race(lambda: gradfit.GDRegressor(l1=0.2, scale=False).fit(by_column, y), others, target, error)


def ridge(n_rows, n_columns, target):
    X, y = simulated.regression(n_rows, n_columns)
    error = simulated.distance_from(
        Ridge(0.1 * n_rows, solver="svd" if min(X.shape) < 2000 else "cholesky").fit(X, y), X
    )
    others = {"Ridge": lambda: Ridge(0.1 * n_rows).fit(X, y)}
    return Race(lambda: gradfit.GDRegressor(l2=0.1, scale=False).fit(X, y), others, target, error, 1e-10)
