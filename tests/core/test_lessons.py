import numpy as np
import pytest
from oracles import golf, quiet_fit, table

import gradfit
from gradfit.data.lessons import simulated_curve

CURVE = simulated_curve()


def test_the_golf_lessons_cost_and_gradient(reference):
    x, y = map(gradfit.standardize, golf(reference))
    assert gradfit.cost([0, 1], x, y) == pytest.approx(1.5994384225998157, abs=1e-12)
    assert gradfit.gradient([0, 5], x, y)[1] == pytest.approx(5.579133854071897, abs=1e-12)
    assert gradfit.gradient([1, 1], x, y)[0] == pytest.approx(1, abs=1e-12)


def test_gradient_matches_finite_differences_of_cost():
    X, y = table(30, 3)
    theta = np.array([1.0, -2, 0.5, 0.1])
    slopes = [(gradfit.cost(theta + h, X, y) - gradfit.cost(theta - h, X, y)) / 2e-3 for h in 1e-3 * np.eye(4)]
    np.testing.assert_allclose(gradfit.gradient(theta, X, y), slopes, rtol=1e-7)


@pytest.mark.parametrize(("rate", "steps", "slope"), [(0.1, 51, -0.6046983166379608), (0.01, 411, -0.5976256382464712)])
def test_the_golf_descent(reference, rate, steps, slope):
    x, y = golf(reference)
    options = {"learning_rate": rate, "stop": "cost"}
    by_hand = gradfit.fit(gradfit.standardize(x), gradfit.standardize(y), optimizer="gd", scale=False, **options)
    scaled = gradfit.fit(x, y, **options)
    assert (by_hand.n_iter, scaled.n_iter, scaled.status, len(scaled.history)) == (
        steps,
        steps,
        "stopped",
        steps + 1,
    )
    assert by_hand.theta[1] == pytest.approx(slope, abs=1e-12)
    assert scaled.history.scaled_theta[-1, 1] == pytest.approx(slope, abs=1e-12)
    assert ("0.48% short" in scaled.diagnosis) == (rate == 0.1)


def test_the_golf_answer_and_limits(reference):
    x, y = golf(reference)
    fit = gradfit.fit(x, y)
    np.testing.assert_allclose(fit.theta, [174.92546067591, -0.38788717391769], rtol=1e-12)
    np.testing.assert_allclose(fit.predict(300, "confidence"), [[58.5593085, 57.4820444, 59.6365726]])
    np.testing.assert_allclose(fit.predict([300], "prediction"), [[58.5593085, 49.9156654, 67.2029516]])
    assert fit.history.cost[-1] == pytest.approx(0.31381076001141867, abs=1e-14)
    assert "largest stable rate is 2 " in quiet_fit(x, y, learning_rate=2.1).diagnosis
    assert "largest stable rate is 2.4156e-05" in quiet_fit(x, y, learning_rate=0.1, scale=False).diagnosis


def textbook_curve(degree):
    return gradfit.fit(
        CURVE, degree=degree, optimizer="gd", scale=False, start=np.ones(degree + 1), stop="never",
        learning_rate=10.0 ** -(degree + 1), max_iter=10 ** (degree + 2),
    )  # fmt: skip


@pytest.mark.parametrize(
    ("theta", "r2", "best_r2"),
    [
        ([-9.301634534950665, 2.421451244854806], 0.8506096098470002, 0.8956280680570019),
        (
            [-2.437430679337778, -3.886382168641354, 0.9749556862303788],
            0.9897231302604759,
            0.9903632619966876,
        ),
        (
            [-2.8682053283053777, -2.7992231705289807, 0.5319607768322531, 0.04716475299798626],
            0.986985370736543,
            0.9905109438201274,
        ),
    ],
)
def test_the_curve_descent(theta, r2, best_r2):
    fit = textbook_curve(len(theta) - 1)
    np.testing.assert_allclose(fit.theta, theta, atol=1e-9, rtol=0)
    assert (fit.r2, fit.history.step[-1]) == (pytest.approx(r2, abs=1e-9), 10 ** (len(theta) + 1))
    assert gradfit.fit(CURVE, degree=len(theta) - 1).r2 == pytest.approx(best_r2, abs=1e-13)


def test_the_quartic_diverges_within_a_few_steps(tmp_path):
    with pytest.warns(gradfit.ConvergenceWarning, match=r"largest stable rate is 5\.46\d*e-06"):
        fit = textbook_curve(4)
    assert fit.status == "diverged"
    assert fit.n_iter < 10
    assert np.isfinite(fit.history.theta).all()
    for use in (lambda: fit.predict([1.0]), lambda: fit.save(tmp_path / "m.json"), fit.equation):
        with pytest.raises(gradfit.DivergedError):
            use()
    assert gradfit.fit(CURVE, degree=4).r2 == pytest.approx(0.9910535041768005, abs=1e-13)
