import json
from decimal import Decimal, localcontext
from functools import partial

import numpy as np
import pandas as pd
import pytest
import scipy.stats
import statsmodels.api as sm
import statsmodels.formula.api as smf
from oracles import classes, eliminate, quiet_fit, table
from sklearn.datasets import make_circles, make_moons
from sklearn.linear_model import Ridge
from sklearn.metrics import r2_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler

import gradfit
from gradfit.data.arrays import array_block
from gradfit.model.degrees import _Folds, _key


@pytest.mark.parametrize("n_rows", [40, 200_000])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("intercept", [True, False])
def test_the_summary_agrees_with_statsmodels(intercept, weighted, n_rows):
    X, y = table(n_rows, 3, noise=n_rows**0.5 / 3)
    weights = np.random.default_rng(1).uniform(0.2, 4, n_rows) if weighted else np.ones(n_rows)
    design = sm.add_constant(X) if intercept else X
    theirs = sm.WLS(y, design, weights).fit()
    fit = gradfit.fit(X, y, weights=weights if weighted else None, fit_intercept=intercept)
    for ours, expected in [
        (fit.stderr, theirs.bse),
        (fit.tvalues, theirs.tvalues),
        (fit.pvalues, theirs.pvalues),
        (fit.conf_int(), theirs.conf_int()),
        ([fit.r2, fit.adjusted_r2, fit.rss], [theirs.rsquared, theirs.rsquared_adj, theirs.ssr]),
        ([fit.f_statistic, fit.residual_std**2], [theirs.fvalue, theirs.scale]),
    ]:
        np.testing.assert_allclose(ours, expected, rtol=1e-7)
    new = theirs.get_prediction(design[:5], weights=np.ones(5))
    np.testing.assert_allclose(fit.predict(X[:5], "confidence")[:, 1:], new.conf_int(), rtol=1e-7)
    np.testing.assert_allclose(fit.predict(X[:5], "prediction", 0.9)[:, 1:], new.conf_int(True, 0.1), rtol=1e-7)
    assert ("uncentred" in str(fit), "WLS" in str(fit)) == (not intercept, weighted)


@pytest.mark.parametrize("intercept", [True, False])
def test_categories_agree_with_a_formula(intercept):
    X, y = table(90, 1)
    frame = pd.DataFrame({"kind": ["c", "a", "b"] * 30, "x": X[:, 0], "y": y})
    theirs = smf.ols("y ~ kind + x + I(x**2)" + ("" if intercept else " - 1"), frame).fit()
    fit = gradfit.fit(frame, degree=2, fit_intercept=intercept)
    assert fit.terms == ["intercept" if intercept else "kind=a", "kind=b", "kind=c", "x", "x^2"]
    np.testing.assert_allclose([fit.theta, fit.stderr], [theirs.params, theirs.bse], rtol=1e-8)


@pytest.mark.parametrize(
    ("options", "reason"), [({"l2": 1}, "penalty"), ({"learning_rate": 0.01, "max_iter": 3}, "did not reach")]
)
def test_no_p_values_and_why(options, reason):
    fit = quiet_fit(*table(30, 2), **options)
    assert reason in str(fit)
    assert json.loads(json.dumps(fit.as_json(), allow_nan=False))["pvalues"] == [None] * 3
    with pytest.raises(ValueError, match=reason):
        fit.predict([[1, 2]], "confidence")


def test_score_on_arrays_and_tables():
    X, y = table(60, 1)
    frame = pd.DataFrame({"x": X[:, 0], "y": y})
    fit = gradfit.fit(frame[:40])
    expected = r2_score(y[40:], fit.theta[0] + fit.theta[1] * X[40:, 0])
    gappy = pd.concat([frame[40:], pd.DataFrame({"x": [np.nan, 1], "y": [1, np.nan]})])
    assert [fit.score(gappy), fit.score(X[40:], y[40:])] == pytest.approx([expected] * 2)


def test_a_zero_or_one_target_suggests_logistic():
    X, y = classes(50, 1)
    assert "logistic" in str(gradfit.fit(X, y)).splitlines()[0]
    assert "logistic" not in str(gradfit.fit(X, np.linspace(0, 1, 50)))


def test_names_stay_text():
    X, y = table(20, 1)
    fit = gradfit.fit(pd.DataFrame({"<b>\x1b[31m": X[:, 0], "y": y}))
    assert "\x1b" not in str(fit)
    assert "<b>" not in fit._repr_html_()


@pytest.mark.parametrize("is_sorted", [False, True])
@pytest.mark.parametrize(("n_rows", "noise"), [(60, 1), (1000, 0), (300_000, 1)])
def test_auto_degree_finds_a_parabola(n_rows, noise, is_sorted):
    rng = np.random.default_rng(0)
    x = rng.uniform(2000, 2010, n_rows)
    x = np.sort(x) if is_sorted else x
    fit = gradfit.fit(x, (x - 2004) ** 2 + noise * rng.standard_normal(n_rows), degree="auto")
    assert (fit.degree, len(fit.degree_scores), "chosen" in str(fit)) == (2, 10, True)


@pytest.mark.parametrize("l2", [0, 0.01])
def test_cross_validated_scores_match_refitting(l2):
    X, y = table(200, 2)
    folds = _Folds(_key(0), None).of(array_block(X))
    assert np.bincount(folds.astype(int)).tolist() == [40] * 5
    for score in gradfit.fit(X, y, degree="auto", l2=l2).degree_scores[:4]:
        fits = [gradfit.fit(X[folds != f], y[folds != f], degree=score.degree, l2=l2) for f in range(5)]
        errors = [np.mean((fit.predict(X[folds == f]) - y[folds == f]) ** 2) for f, fit in enumerate(fits)]
        assert score.validation == pytest.approx(np.mean(errors), rel=1e-8)


@pytest.mark.parametrize("seed", range(4))
def test_a_far_outlier_does_not_make_high_degrees_look_good(seed):
    rng = np.random.default_rng(seed)
    x = np.append(rng.normal(size=199), 1000.0)
    y = (x / 30) ** 2 + x / 30 + 0.1 * rng.normal(size=200)
    folds = _Folds(_key(0), None).of(array_block(x))
    fit = gradfit.fit(x, y, degree="auto")
    apart = folds == folds[-1]
    for score in fit.degree_scores[2:6]:
        curve = np.polynomial.Polynomial.fit(x[~apart], y[~apart], score.degree)
        assert score.validation == pytest.approx(np.mean((curve(x[apart]) - y[apart]) ** 2) / 5, rel=0.01)
    assert fit.degree <= 2


def test_a_far_outlier_leaves_each_penalised_fold_its_digits():
    rng = np.random.default_rng(0)
    x = np.append(rng.normal(size=399), 1e6)
    y = np.sin(2 * x) + 0.1 * rng.normal(size=400)
    folds = _Folds(_key(0), None).of(array_block(x))
    for score in gradfit.fit(x, y, degree="auto", l2=1e-3).degree_scores[2:6]:
        errors = []
        for rows in (folds != fold for fold in range(5)):
            steps = StandardScaler(), PolynomialFeatures(score.degree), StandardScaler(), Ridge(1e-3 * rows.sum())
            model = make_pipeline(*steps).fit(x[rows, None], y[rows])
            errors.append(np.mean((model.predict(x[rows, None]) - y[rows]) ** 2))
        assert score.training == pytest.approx(np.mean(errors), rel=1e-8)


def test_auto_degree_finds_a_circular_boundary():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(600, 2))
    assert gradfit.fit(X, 2 * (X**2).sum(axis=1) + rng.logistic(size=600) > 3, degree="auto").degree == 2


@pytest.mark.parametrize(
    ("make", "noise", "degree"), [(partial(make_circles, factor=0.5), 0.03, 2), (make_moons, 0.1, 3)]
)
@pytest.mark.parametrize("n_rows", [100, 1000])
def test_auto_degree_takes_the_one_that_splits_the_classes(make, noise, degree, n_rows):
    with pytest.warns(gradfit.SeparationWarning):
        fit = gradfit.fit(*make(n_rows, noise=noise / 2, random_state=0), degree="auto", loss="logistic")
    assert fit.degree == degree
    assert fit.score(*make(1000, noise=noise / 2, random_state=1)) > 0.97


@pytest.mark.filterwarnings("ignore::gradfit.SeparationWarning")
@pytest.mark.parametrize("seed", range(3))
def test_a_degree_that_splits_noisy_classes_is_not_flattered(seed):
    assert gradfit.fit(*make_moons(300, noise=0.2, random_state=seed), degree="auto", loss="logistic").degree == 3


@pytest.mark.filterwarnings("ignore::gradfit.SeparationWarning")
@pytest.mark.parametrize("n_rare", [1, 3])
def test_a_rare_level_of_one_class_does_not_end_the_search_for_a_degree(n_rare):
    rng = np.random.default_rng(0)
    a, b = rng.normal(size=(2, 600))
    outside, shop = 2 * (a**2 + b**2) + rng.logistic(size=600) > 3, rng.choice(["x", "y"], 600)
    shop[np.flatnonzero(outside)[:n_rare]] = "z"
    assert gradfit.fit({"a": a, "b": b, "shop": shop, "outside": outside}, degree="auto").degree == 2


@pytest.mark.parametrize("true_degree", [1, 2, 5])
def test_dear_degrees_are_tried_only_while_they_gain(true_degree):
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, size=(4000, 5))
    y = X[:, 1] + 4 * X[:, 0] ** true_degree + 0.01 * rng.normal(size=4000)
    fit = gradfit.fit(X, y, degree="auto")
    assert (fit.degree, len(fit.degree_scores)) == (true_degree, max(4, true_degree + 2))
    assert "were not tried" in str(fit)
    folds = _Folds(_key(0), None).of(array_block(X))
    fits = [gradfit.fit(X[folds != f], y[folds != f], degree=true_degree) for f in range(5)]
    errors = [np.mean((one.predict(X[folds == f]) - y[folds == f]) ** 2) for f, one in enumerate(fits)]
    assert fit.degree_scores[true_degree - 1].validation == pytest.approx(np.mean(errors), rel=1e-6)


@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_shares_hold_where_the_squares_leave_the_range_of_float64(unit):
    x, y = [1, 2, 3, 5], np.array([1, 2, 3.4, 5])
    fit, peer = gradfit.fit(x, y * unit), sm.OLS(y, sm.add_constant(x)).fit()
    found = [fit.r2, fit.score(x, y * unit), fit.f_statistic, *fit.pvalues]
    np.testing.assert_allclose(found, [peer.rsquared, peer.rsquared, peer.fvalue, *peer.pvalues])


@pytest.mark.parametrize(("x_unit", "y_unit"), [(1.0, 2.0**1018), (2.0**-540, 2.0**-540), (2.0**400, 2.0**700)])
def test_a_curve_near_the_ends_of_float64_keeps_its_errors(x_unit, y_unit):
    x = np.linspace(-1, 2, 30)
    y = x * x + np.cos(9 * x)
    usual, extreme = gradfit.fit(x, y, degree=2), gradfit.fit(x * x_unit, y * y_unit, degree=2)
    units = [y_unit, y_unit / x_unit, y_unit / x_unit / x_unit]
    np.testing.assert_allclose(extreme.theta / units, usual.theta, rtol=1e-12)
    np.testing.assert_allclose(extreme.stderr / units, usual.stderr, rtol=1e-12)


@pytest.mark.parametrize("n_rows", [2, 600_000])
def test_with_nothing_to_fit_the_prediction_interval_is_that_of_the_noise(n_rows):
    y = np.array([1.0, -2.0, 3.0, 0.5])
    with pytest.warns(gradfit.DependentColumnsWarning):
        fit = gradfit.fit(np.zeros(4), y, fit_intercept=False)
    reach = scipy.stats.t.ppf(0.975, 4) * np.sqrt(y @ y / 4)
    np.testing.assert_allclose(fit.predict(np.zeros(n_rows), "prediction")[-1], [0, -reach, reach])


def test_standard_errors_of_powers_beside_a_far_outlier():
    rng, n_rows = np.random.default_rng(10), 4000
    X = np.c_[rng.lognormal(8, 2, n_rows), np.append(rng.standard_normal(n_rows - 1), 7000)]
    fit = gradfit.fit(X, rng.standard_normal(n_rows), degree=4)
    with localcontext(prec=100):
        first, second = np.vectorize(Decimal)(X).T
        design = np.array([first**i * second**j for i, j in PolynomialFeatures(4).fit(X).powers_.tolist()])
        gram = design @ design.T
        variances = [float(eliminate(np.c_[gram, unit])[k]) for k, unit in enumerate(np.eye(15, dtype=object))]
    np.testing.assert_allclose(fit.stderr, np.sqrt(np.array(variances) * fit.rss / (n_rows - 15)), rtol=2e-4)
