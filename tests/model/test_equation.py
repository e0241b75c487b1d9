import re

import numpy as np
import pandas as pd
import pytest
from oracles import classes, table

import gradfit


def from_text(equation, columns):
    right = equation.split(" = ", 1)[1].replace("^", "**")
    return eval(re.sub(r"\[(\w+) = (\w+)\]", r"(\1 == '\2')", right), dict(columns))


def from_latex(equation, columns):
    text = re.sub(r" \\times 10\^\{(-?\d+)\}", r"e\1", equation).replace(r"\cdot", "*")
    return from_text(re.sub(r"(?:\\text)?\{(\w+)\}", r"\1", text), columns)


def from_python(equation, columns):
    names = dict(columns)
    exec(equation, names)
    return names["y"]


def from_excel(equation, columns):
    cells = {f"{letter}2": values for letter, values in zip("ABC", columns.values(), strict=False)}
    return eval(equation[1:].replace("^", "**").replace(" = ", " == "), cells)


STYLES = {
    "text": (from_text, 1e-4),
    "latex": (from_latex, 1e-4),
    "python": (from_python, 1e-9),
    "excel": (from_excel, 1e-9),
}
RNG = np.random.default_rng(0)
TABLES = {
    "line": ({"a": RNG.normal(280, 9, 50)}, {}),
    "sextic in years": ({"a": np.arange(2001, 2051)}, {"degree": 6}),
    "timestamps": ({"a": 1.7e9 + 60 * np.arange(50)}, {}),
    "tiny and huge": ({"a": RNG.normal(0, 1e-9, 50), "b": RNG.normal(-1e12, 1e9, 50)}, {"degree": 3}),
    "categories": ({"kind": RNG.choice(["u", "v", "w"], 50), "a": RNG.normal(size=50)}, {"degree": 2}),
    "no intercept": ({"a": np.arange(2001.0, 2051)}, {"degree": 4, "fit_intercept": False}),
    "penalised": ({"a": np.arange(2001.0, 2051)}, {"degree": 6, "l2": 0.01}),
    "large integers": ({"a": np.arange(50) * 10**6}, {"degree": 4}),
}


@pytest.mark.parametrize("style", STYLES)
@pytest.mark.parametrize("name", TABLES)
def test_the_equation_reproduces_predict(name, style):
    columns, options = TABLES[name]
    y = np.sin(np.arange(50) / 6) + np.random.default_rng(1).normal(0, 0.05, 50)
    fit = gradfit.fit(pd.DataFrame(columns).assign(y=y), **options)
    evaluate, tolerance = STYLES[style]
    values = evaluate(
        fit.equation(style),
        {k: v * 1.0 if style != "python" and k != "kind" else v for k, v in columns.items()},
    )
    np.testing.assert_allclose(values, fit.predict(pd.DataFrame(columns)), atol=tolerance * 2 * y.std(), rtol=0)


def test_round_answers_stay_short():
    assert gradfit.fit([1, 2, 3], [3, 5, 7]).equation() == "y = 1 + 2 * x1"
    assert gradfit.fit([1, 2, 3, 4], [1, 4, 9, 16], degree=2).equation() == "y = 1 * x1^2"


def test_a_logistic_equation_gives_the_log_odds():
    X, y = classes(100, 1)
    fit, names = gradfit.fit(X, y > 0), {"x1": X[:, 0]}
    exec(fit.equation("python"), names)
    np.testing.assert_allclose(1 / (1 + np.exp(-names["log_odds_True"])), fit.predict_proba(X)[:, 1])


def test_awkward_names_stay_text():
    X, y = table(30, 3)
    labels = ['a"); BAD("', "b'+bad+'"] * 15
    frame = pd.DataFrame({"a b": X[:, 0], "a_b": X[:, 1], r"\input{x}$": X[:, 2], "class": labels, "y": y})
    fit = gradfit.fit(frame, features=list(frame)[:-1])
    columns = dict(zip(["a_b_", "a_b", "_input_x__", "class_"], (frame[c].to_numpy() for c in frame), strict=False))
    np.testing.assert_allclose(from_python(fit.equation("python"), columns).astype(float), fit.predict(frame))
    assert r"\input" not in fit.equation("latex")
    assert "bad" not in re.sub(r'"[^"]*"', "", fit.equation("excel"))


def test_a_curve_that_no_powers_can_hold_is_refused():
    x = np.cos(np.linspace(0, np.pi, 400))
    fit = gradfit.fit(x, np.sign(x), degree=50)
    with pytest.raises(ValueError, match="Use predict"):
        fit.equation("python")
    assert "Use predict" in str(fit)
