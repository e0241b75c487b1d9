import warnings
from functools import cache

import numpy as np
import polars as pl
import pytest
from matplotlib.figure import Figure

import gradfit
from gradfit.data.lessons import simulated_curve, simulated_golf


def _table():
    generator = np.random.default_rng(1)
    a, b, c, noise = generator.standard_normal((4, 240))
    b += 0.6 * a
    score = a - b + noise
    return pl.DataFrame({
        "a": 5 + 2 * a, "b": b - 1, "c": c, "y": 3 + score + c,
        "w": generator.integers(1, 6, 240),
        "kind": generator.choice(["p", "q", "r"], 240),
        "two": np.where(score > 0.2, "yes", "no"),
        "three": np.array(["low", "mid", "top"])[np.digitize(score, [-0.6, 0.6])],
        "day": np.datetime64("2020-01-01") + np.arange(240),
    })  # fmt: skip


TABLE, GOLF = _table(), pl.DataFrame(simulated_golf())
MARKUP = {"a": "$x$ </script><!--", "y": "<b>y</b> &amp; [red]"}
RECIPES = {
    "line": lambda: gradfit.fit(GOLF),
    "diverged": lambda: gradfit.fit(GOLF, learning_rate=2.1),
    "raw": lambda: gradfit.fit(GOLF, optimizer="gd", scale=False, max_iter=200),
    "no intercept": lambda: gradfit.fit(GOLF, fit_intercept=False),
    "polynomial": lambda: gradfit.fit(pl.DataFrame(simulated_curve()), degree="auto"),
    "columns": lambda: gradfit.fit(TABLE, "y", features=["a", "b", "c", "kind"]),
    "dates": lambda: gradfit.fit(TABLE, "y", features=["day"]),
    "weighted": lambda: gradfit.fit(TABLE, "y", features=["a"], weights="w"),
    "penalised": lambda: gradfit.fit(TABLE, "y", features=["a"], degree=3, l1=0.05, l2=0.1),
    "probability": lambda: gradfit.fit(TABLE, "two", features=["b"]),
    "boundary": lambda: gradfit.fit(TABLE, "two", features=["a", "b"], degree=2),
    "three classes": lambda: gradfit.fit(TABLE, "three", features=["a", "b"]),
    "markup": lambda: gradfit.fit(TABLE.select("a", "y").rename(MARKUP)),
}


@pytest.fixture(scope="session")
def example():
    """A fit by its name in RECIPES."""

    @cache
    def fitted(name):
        with warnings.catch_warnings(action="ignore", category=gradfit.ConvergenceWarning):
            return RECIPES[name]()

    return fitted


@pytest.fixture(params=RECIPES)
def any_fit(request, example):
    return example(request.param)


@pytest.fixture
def table():
    return TABLE


@pytest.fixture
def golf():
    return GOLF


@pytest.fixture
def ax():
    return Figure().subplots()
