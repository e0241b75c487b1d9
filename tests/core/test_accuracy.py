import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from hypothesis import assume, given
from hypothesis import strategies as st
from oracles import centred_lstsq, digits, exact_fit, quiet_fit, scaled_error, table

import gradfit

NIST = {
    "Norris": {},
    "Pontius": {"degree": 2},
    "Filip": {"degree": 10},
    "Longley": {},
    "NoInt1": {"fit_intercept": False},
    "NoInt2": {"fit_intercept": False},
} | {f"Wampler{number}": {"degree": 5} for number in range(1, 6)}
HARD = {case["name"]: case for case in json.loads((Path(__file__).parents[1] / "data/hard_cases.json").read_text())}


@pytest.mark.parametrize("name", NIST)
def test_nist_certified_values(reference, name):
    path = reference / "nist" / f"{name}.dat"
    text, rows = path.read_text(), np.loadtxt(path, skiprows=60)
    theta, stderr = np.array(re.findall(r"^\s*B\d+\s+(\S+)\s+(\S+)", text, re.MULTILINE), float).T
    fit = gradfit.fit(rows[:, 1:], rows[:, 0], **NIST[name])
    assert fit.status == "converged"
    assert digits(fit.theta, theta) >= 13
    assert digits(fit.r2, float(re.search(r"R-Squared\s+(\S+)", text)[1])) >= 12
    assert digits(fit.stderr, stderr) >= 12 if stderr.all() else (fit.stderr < 1e-12 * abs(theta)).all()


@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array])
@pytest.mark.parametrize("name", HARD)
def test_hard_cases(name, form):
    case = HARD[name]
    arguments = form(np.array(case["X"], case.get("dtype"))), case["y"]
    options = case["options"] | {"weights": case.get("weights")}
    if "theta" in case:
        assert digits(gradfit.fit(*arguments, **options).theta, case["theta"]) >= 12
    elif "dependent" in case:
        with pytest.warns(gradfit.DependentColumnsWarning, match=f"x{case['dependent'][-1] + 1}"):
            fit = gradfit.fit(*arguments, **options)
        assert fit.dependent == tuple(f"x{column + 1}" for column in case["dependent"])
        assert np.isnan(fit.stderr[1:][case["dependent"]]).all()
    else:
        with pytest.warns(gradfit.SeparationWarning, match="by x1,"):
            assert gradfit.fit(*arguments, **options).status == case["status"]


def test_integer_years_predict_like_the_exact_sextic():
    years, y = np.array(HARD["sextic_in_years"]["X"], np.int64), HARD["sextic_in_years"]["y"]
    np.testing.assert_allclose(gradfit.fit(years, y, degree=6).predict(years), exact_fit(years, y, 6)[1], atol=1e-13)


@pytest.mark.parametrize("n_rows", [30, 3000])
def test_powers_of_years_given_as_columns(n_rows):
    rng = np.random.default_rng(0)
    year = rng.integers(1990, 2021, n_rows).astype(float)
    X, y = year[:, None] ** [1, 2, 3, 4], np.sin(year / 5) + rng.normal(0, 0.1, n_rows)
    assert digits(gradfit.fit(X, y).theta, exact_fit(X, y)[0]) >= 10


@given(
    seed=st.integers(0, 10**6),
    shape=st.sampled_from([(8, 1, 5), (25, 2, 3), (40, 5, 1), (12, 3, 1)]),
    closeness=st.sampled_from([1, 1e-3, 1e-6, 1e-9]),
    offset=st.sampled_from([0, 1e3]),
    weighted=st.booleans(),
    intercept=st.booleans(),
)
def test_converged_is_never_wrong(seed, shape, closeness, offset, weighted, intercept):
    n_rows, n_columns, degree = shape
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n_rows, 1)) + closeness * rng.standard_normal((n_rows, n_columns)) + offset
    y, weights = rng.standard_normal(n_rows), rng.uniform(0.1, 9, n_rows) if weighted else None
    fit = quiet_fit(X, y, degree=degree, weights=weights, fit_intercept=intercept)
    assume(fit.status == "converged" and not fit.dependent)
    theta, _, rss = exact_fit(X, y, degree, weights, intercept)
    assert digits(fit.theta, theta) >= 9
    assert digits(fit.rss, rss) >= 9


@given(
    seed=st.integers(0, 10**6),
    n_rows=st.sampled_from([30, 4000]),
    power=st.integers(-150, 150),
    offset=st.sampled_from([0.0, 2.0**10, -(2.0**30)]),
    degree=st.integers(1, 3),
    duplicate=st.booleans(),
)
def test_units_offsets_and_order_change_nothing(seed, n_rows, power, offset, degree, duplicate):
    rng = np.random.default_rng(seed)
    X = rng.integers(-999, 999, (n_rows, 2)) / 64  # so that the offset is added with no rounding
    X, y = np.column_stack([X, X[:, 0] * 2]) if duplicate else X, X[:, 0] + rng.standard_normal(n_rows)
    moved, order = X.copy(), rng.permutation(n_rows)
    moved[:, 0] *= 10.0 ** (power / degree)
    moved[:, 1] += offset
    plain, other = quiet_fit(X, y, degree=degree), quiet_fit(moved[order], y[order], degree=degree)
    assert (other.rank, other.status, other.dependent) == (plain.rank, "converged", plain.dependent)
    np.testing.assert_allclose(other.predict(moved), plain.predict(X), atol=1e-9)


def strided(X):
    return np.repeat(np.repeat(X, 2, axis=0), 2, axis=1)[::2, ::2]


LAYOUTS = {
    "rows": np.ascontiguousarray,
    "columns": np.asfortranarray,
    "strided": strided,
    "reversed": lambda X: X[::-1, ::-1].copy()[::-1, ::-1],
    "float32": lambda X: X.astype(np.float32),
    "big-endian": lambda X: X.astype(">f8"),
    "int64": lambda X: (X * 1000).astype(np.int64),
    "uint16": lambda X: (abs(X) * 100).astype(np.uint16),
    "bool": lambda X: X.mean(axis=0) < X,
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(("n_rows", "n_columns"), [(300_001, 1), (70_003, 9), (9_001, 70)])
def test_large_tables_in_any_layout(layout, n_rows, n_columns):
    X, y = table(n_rows, n_columns)
    X = LAYOUTS[layout](X)
    weights = np.random.default_rng(1).integers(0, 4, n_rows) if n_columns == 9 else None
    X.flags.writeable = y.flags.writeable = False
    fit, true = gradfit.fit(X, y, weights=weights), centred_lstsq(X, y, weights)
    assert scaled_error(fit.theta, true, X, y) < 1e-12
    np.testing.assert_allclose(fit.predict(X), true[0] + X @ true[1:], atol=1e-10)


@pytest.mark.parametrize("draw", ["uniform", "standard_normal", "standard_exponential", "lognormal"])
def test_a_large_polynomial_matches_a_chebyshev_solve(draw):
    rng = np.random.default_rng(0)
    x = np.sort(getattr(rng, draw)(size=200_000)) + 1000
    y = np.sin(x) + rng.normal(0, 0.1, len(x))
    fit = gradfit.fit(x, y, degree=8)
    assert fit.status == "converged"
    np.testing.assert_allclose(fit.predict(x), np.polynomial.Chebyshev.fit(x, y, 8, rcond=1e-15)(x), atol=1e-7)


def test_nearly_dependent_large_columns_are_refined():
    X, y = table(200_000, 4)
    X[:, 1] = X[:, 0] + 1e-5 * X[:, 0].std() * np.random.default_rng(5).standard_normal(len(X))
    fit = gradfit.fit(X, y)
    assert fit.status == "converged"
    assert scaled_error(fit.theta, centred_lstsq(X, y), X, y) < 1e-8  # the reference is the less exact


def test_the_rss_of_a_very_tight_fit():
    X, y = table(1_000_000, 3, noise=1e-8)
    fit = gradfit.fit(X, y)
    noise = y - fit.theta[0] - X @ fit.theta[1:]
    true = centred_lstsq(X, noise)
    assert digits(fit.rss, ((noise - true[0] - X @ true[1:]) ** 2).sum()) >= 6


@pytest.mark.parametrize("n_rows", [50, 300_000])
def test_dependent_columns_get_the_least_norm_solution(n_rows):
    X, y = table(n_rows, 3)
    X = np.column_stack([X, X[:, 0] + 3 * X[:, 1], np.full(n_rows, 0.1)])
    fit = quiet_fit(X, y)
    scaled = (X[:, :4] - X[:, :4].mean(axis=0)) / X[:, :4].std(axis=0)
    assert fit.dependent == ("x1", "x2", "x4", "x5")
    assert fit.theta[-1] == 0
    least_norm = np.linalg.lstsq(scaled, y - y.mean(), rcond=1e-10)[0]
    np.testing.assert_allclose(fit.theta[1:5] * X[:, :4].std(axis=0), least_norm, atol=1e-9)


def test_an_outlying_heavy_row_outside_the_sample():
    X, y = table(300_000, 1)
    weights = np.ones(len(y))
    X[12_345], y[12_345], weights[12_345] = 1e6, 7.0, 1e14
    assert digits(gradfit.fit(X, y, weights=weights).theta[1], centred_lstsq(X, y, weights)[1]) > 9


def test_a_weight_counts_copies_and_zero_drops_the_row():
    X, y = table(40, 2)
    weights = np.arange(40) % 4
    copies = gradfit.fit(X.repeat(weights, axis=0), y.repeat(weights), degree=2)
    X[weights == 0] = np.nan
    fit = gradfit.fit(X, y, weights=weights, degree=2)
    assert fit.n_rows == 30
    assert digits(fit.theta, copies.theta) > 13


def test_a_two_valued_column_is_not_raised():
    X, y = table(2000, 2)
    X[:, 1] = np.arange(2000) % 2 * 5 + 1
    fit = gradfit.fit(X, y, degree=2)
    assert fit.terms == ["intercept", "x1", "x2", "x1^2", "x1*x2"]
    assert digits(fit.theta, centred_lstsq(np.column_stack([X, X[:, 0] ** 2, X.prod(axis=1)]), y)) > 9


@pytest.mark.parametrize(("x", "y"), [([1.0], [5.0]), ([1, 2, 3], [4, 4, 4]), ([0, 0, 0], [0, 0, 0])])
def test_degenerate_tables_give_no_nan(x, y):
    fit = quiet_fit(x, y)
    assert fit.theta.tolist() == [y[0], 0]
    assert (fit.status, fit.r2) == ("converged", 1)
    assert "nan" not in str(fit)


@pytest.mark.parametrize("form", [np.asarray, pd.DataFrame, lambda X: pd.DataFrame(X).astype({0: float})])
def test_extended_floats_give_the_intervals_of_float64(form):
    X, y = np.split(np.random.default_rng(0).standard_normal((30, 3)), [2], axis=1)
    wide, expected = form(X.astype(np.longdouble)), gradfit.fit(X, y).predict(X, interval="prediction")
    found = gradfit.fit(wide, y.astype(np.longdouble)).predict(wide, interval="prediction")
    np.testing.assert_allclose(found, expected, rtol=1e-12, strict=True)
