import numpy as np
import pandas as pd
import pytest
import scipy.optimize
import scipy.special
import statsmodels.api as sm
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from oracles import classes, quiet_fit
from sklearn.datasets import load_iris, make_classification
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.preprocessing import PolynomialFeatures

import gradfit
from gradfit.descent.settings import OPTIMIZERS


def newton_step(fit, design, y):
    """How far an independent Newton step would still move a binary fit, in scaled units."""
    scaled = sm.add_constant((design - design.mean(axis=0)) / design.std(axis=0))
    p = 1 / (1 + np.exp(-(fit.theta[0] + design @ fit.theta[1:])))
    return np.linalg.norm(np.linalg.solve((scaled.T * p * (1 - p)) @ scaled, scaled.T @ (p - y)))


def test_binary_matches_statsmodels():
    X, y = classes(300, 3)
    fit, theirs = (
        gradfit.fit(X, np.array(["no", "yes"])[y]),
        sm.Logit(y, sm.add_constant(X)).fit(disp=0, tol=1e-12),
    )
    np.testing.assert_allclose(fit.theta, theirs.params, rtol=1e-10)
    np.testing.assert_allclose(fit.stderr, theirs.bse, rtol=1e-7)
    np.testing.assert_allclose(fit.pvalues, theirs.pvalues, rtol=1e-5)
    np.testing.assert_allclose(fit.predict_proba(X)[:, 1], theirs.predict(), atol=1e-12)
    assert fit.predict(X).tolist() == np.where(theirs.predict() > 0.5, "yes", "no").tolist()
    assert fit.log_loss == pytest.approx(log_loss(y, theirs.predict()), rel=1e-12)
    assert fit.accuracy == pytest.approx(fit.score(X, np.array(["no", "yes"])[y]))
    assert "odds ratio" in str(fit)


@pytest.mark.parametrize("n_rows", [500, 120_000])
def test_softmax_matches_mnlogit(n_rows):
    X, y = classes(n_rows, 4, 4)
    fit, theirs = gradfit.fit(X, y, loss="logistic"), sm.MNLogit(y, sm.add_constant(X)).fit(disp=0, tol=1e-12)
    assert not fit.theta[0].any()
    np.testing.assert_allclose(fit.theta[1:], theirs.params.T, rtol=1e-8)
    np.testing.assert_allclose(fit.stderr[1:], theirs.bse.T, rtol=1e-6)


def test_weights_are_counts():
    X, y = classes(200, 2)
    weights = np.arange(200) % 4
    fit = gradfit.fit(X, y > 0, weights=weights, degree=2)
    copies = gradfit.fit(X.repeat(weights, axis=0), (y > 0).repeat(weights), degree=2)
    np.testing.assert_allclose([fit.theta, fit.stderr], [copies.theta, copies.stderr], rtol=1e-7)


@pytest.mark.filterwarnings("ignore::FutureWarning", "ignore::UserWarning:sklearn")
@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize(("l1", "l2"), [(0, 0.05), (0.02, 0), (0.01, 0.02)])
def test_penalties_match_scikit_learn(n_classes, l1, l2):
    X, y = classes(300, 5, n_classes)
    scaled = (X - X.mean(axis=0)) / X.std(axis=0)
    theirs = LogisticRegression(
        alpha=300 * (l1 + l2), l1_ratio=l1 / (l1 + l2), solver="saga", tol=1e-12, max_iter=10**5
    )
    if theirs.get_params().get("penalty") == "l2":
        theirs.set_params(penalty="elasticnet")
    theirs.fit(scaled, y)
    fit = gradfit.fit(X, y, loss="logistic", l1=l1, l2=l2)
    slopes = np.atleast_2d(fit.theta)[:, 1:] * X.std(axis=0)
    np.testing.assert_allclose(slopes, theirs.coef_, atol=1e-8)
    assert ((slopes == 0) == (theirs.coef_ == 0)).all()
    np.testing.assert_allclose(fit.predict_proba(X), theirs.predict_proba(scaled), atol=1e-8)


@pytest.mark.parametrize(("n_classes", "l2"), [(2, 0), (3, 0), (3, 0.01)])
@pytest.mark.parametrize("name", OPTIMIZERS)
def test_every_optimizer_reaches_the_optimum(name, n_classes, l2):
    X, y = classes(200, 2, n_classes)
    best = gradfit.fit(X, y, loss="logistic", l2=l2)
    fit = gradfit.fit(X, y, loss="logistic", l2=l2, optimizer=name)
    np.testing.assert_allclose(fit.predict_proba(X), best.predict_proba(X), atol=1e-5)
    if name != "lbfgs":
        noisy = quiet_fit(X, y, loss="logistic", l2=l2, optimizer=name, batch_size=16, max_iter=400)
        assert noisy.history.cost[-1] < 1.001 * best.history.cost[-1]


@pytest.mark.parametrize("kind", ["sorted", "rare class", "rare category", "correlated", "alternating"])
def test_large_awkward_tables(kind):
    X, y = classes(220_000, 5, shift=9.5 * (kind == "rare class"))
    order = np.argsort(y) if kind == "sorted" else np.arange(len(y))
    if kind == "rare category":
        X[:, 0] = np.arange(len(y)) % 10_000 == 17
    if kind == "correlated":
        X[:, 1] = X[:, 0] + 1e-3 * X[:, 0].std() * X[:, 1] / X[:, 1].std()
    if kind == "alternating":
        y = (np.arange(len(y)) % 11 == 0).astype(int)
    fit = gradfit.fit(X[order], y[order], loss="logistic")
    assert newton_step(fit, X, y) < 1e-8


@pytest.mark.parametrize("kind", ["plain", "heavy tails", "rare class", "rare column", "correlated"])
@pytest.mark.parametrize(("n_rows", "accuracy"), [(30_000, 1e-7), (190_000, 1e-6)])
def test_many_columns_get_the_standard_errors_of_statsmodels(kind, n_rows, accuracy):
    random = np.random.default_rng(3)
    X = random.standard_t(3 if kind == "heavy tails" else 100, (n_rows, 45))
    y = X[:, 5:].sum(axis=1) / 5 + random.logistic(size=len(X)) > 6 * (kind == "rare class")
    if kind == "rare column":
        X[:, 0] = np.arange(len(X)) % 1000 == 7
    if kind == "correlated":
        X[:, 1] = X[:, 0] + 1e-2 * X[:, 1]
    fit, peer = gradfit.fit(X, y), sm.Logit(y, sm.add_constant(X)).fit(disp=0, tol=1e-12)
    np.testing.assert_allclose(fit.theta, peer.params, rtol=1e-7, atol=1e-10)
    np.testing.assert_allclose(fit.stderr, peer.bse, rtol=accuracy)
    assert newton_step(fit, X, y) <= fit.error + 1e-11


@pytest.mark.parametrize(("n_rows", "l2"), [(2500, 0), (300, 0.01), (60, 0.01)])
def test_many_columns_with_too_few_rows_for_a_subsample(n_rows, l2):
    X, y = classes(n_rows, 110)
    X = (X - X.mean(axis=0)) / X.std(axis=0)
    peer = LogisticRegression(alpha=l2 * n_rows, solver="newton-cholesky", tol=1e-13).fit(X, y)
    fit = gradfit.fit(X, y, loss="logistic", l2=l2)
    np.testing.assert_allclose(fit.theta, np.append(peer.intercept_, peer.coef_), rtol=1e-7, atol=1e-9)


def test_many_columns_that_split_the_classes_end_at_the_split():
    X = np.random.default_rng(0).normal(size=(2000, 110))
    fit = quiet_fit(X, X[:, 0] + X[:, 1] > 0)
    assert (fit.status, fit.accuracy) == ("separated", 1)


def is_separable(X, y):
    """By linear programming: a direction with no negative margin and some positive one."""
    design, n_classes = sm.add_constant(X, has_constant="add"), y.max() + 1
    eye = np.eye(n_classes)
    margins = np.array([np.kron(eye[k] - eye[j], z) for z, k in zip(design, y, strict=True) for j in range(n_classes)])
    best = scipy.optimize.linprog(-margins.sum(axis=0), -margins, np.zeros(len(margins)), bounds=(-1, 1))
    return -best.fun > 1e-6


@settings(max_examples=250)
@given(
    seed=st.integers(0, 10**6),
    n_rows=st.integers(5, 40),
    n_columns=st.integers(1, 4),
    n_classes=st.integers(2, 3),
)
def test_separation_agrees_with_linear_programming(seed, n_rows, n_columns, n_classes):
    rng = np.random.default_rng(seed)
    X = rng.integers(0, rng.integers(2, 7, n_columns), (n_rows, n_columns)).astype(float)
    y = ((X - X.mean(axis=0)) @ rng.normal(size=(n_columns, n_classes)) + rng.gumbel(size=(n_rows, n_classes))).argmax(
        axis=1
    )
    assume(len(set(y)) == n_classes)
    assert quiet_fit(X, y, loss="logistic").status == ("separated" if is_separable(X, y) else "converged")


@pytest.mark.parametrize("overlap", [1e-3, 1e-7])
def test_a_slight_overlap_has_a_large_finite_optimum(overlap):
    x = np.concatenate([np.linspace(-1, 0, 20), np.linspace(0, 1, 20)])
    x[19] += overlap
    fit = gradfit.fit(x, np.arange(40) >= 20)
    assert fit.theta[1] > 50
    assert newton_step(fit, x[:, None], np.arange(40) >= 20) < 1e-5


def test_iris_settles_the_overlapping_classes():
    X, y = load_iris(return_X_y=True)
    with pytest.warns(gradfit.SeparationWarning, match="x3 and x4.*l2"):
        fit = gradfit.fit(X, y, loss="logistic")
    pair = sm.Logit(y[50:] - 1, sm.add_constant(X[50:])).fit(disp=0)
    np.testing.assert_allclose(fit.predict_proba(X[50:])[:, 2], pair.predict(), atol=1e-7)
    assert np.isnan(fit.stderr).all()


@pytest.mark.parametrize("n_rows", [400, 150_000])
def test_a_category_seen_in_one_class_alone_is_named(n_rows):
    X, y = classes(n_rows, 2)
    city = np.where(np.arange(n_rows) % 2, "Oslo", "Rome")
    city[np.flatnonzero(y)[:3]] = "Bern"
    with pytest.warns(gradfit.SeparationWarning, match="by city,"):
        gradfit.fit(pd.DataFrame({"a": X[:, 0], "city": city, "b": X[:, 1], "y": y > 0}))


def test_a_named_optimizer_reports_separation():
    fit = quiet_fit(np.arange(20.0), np.arange(20) > 6, optimizer="adam")
    assert (fit.status, fit.accuracy) == ("separated", 1)


def test_extreme_scores_do_not_overflow():
    X, y = classes(100, 1)
    fit = gradfit.fit(X, y > 0, start=[1e4, 1e4])
    np.testing.assert_allclose(fit.theta, gradfit.fit(X, y > 0).theta, rtol=1e-9)
    assert sorted(fit.predict_proba([1e300])[0]) == [0, 1]


def test_one_class_is_an_error():
    with pytest.raises(ValueError, match="only one class"):
        gradfit.fit([1, 2, 3], ["a", "a", "b"], weights=[1, 1, 0])


@pytest.mark.parametrize("shape", [(400, 4), (3000, 30), (25, 26)])
def test_a_weak_raw_ridge_on_large_columns_settles_every_class(shape):
    X, y = classes(*shape, 3)
    X *= 100 if shape[0] > shape[1] else 1
    fit = gradfit.fit(X, y, loss="logistic", l2=1e-5, scale=False)
    slopes = (fit.predict_proba(X) - np.eye(3)[y]).T @ X / len(y) + 1e-5 * fit.theta[:, 1:]
    assert abs(slopes / X.std(axis=0)).max() < 1e-10
    # Moving every class alike changes only the penalty, which is least where they add up to 0.
    assert abs(fit.theta[:, 1:].sum(axis=0) * X.std(axis=0)).max() < 1e-9


@pytest.mark.parametrize("seed", range(1125, 1135))
def test_a_class_absent_from_a_rare_group_is_separated_among_far_outliers(seed):
    rng = np.random.default_rng(seed)
    n_rows, n_columns, n_classes = rng.choice([300, 1000, 4000]), rng.choice([3, 8, 14]), rng.choice([2, 3, 4])
    X = rng.standard_t(2.5, (n_rows, n_columns))
    X[:, 0] = rng.random(n_rows) < 0.03
    scores = (X - X.mean(axis=0)) / X.std(axis=0) @ rng.normal(size=(n_columns, n_classes)) * 4 / n_columns**0.5
    y = (scores + rng.gumbel(size=scores.shape)).argmax(axis=1)
    is_absent = set(y[X[:, 0] == 1]) != set(y)
    assert quiet_fit(X, y, loss="logistic").status == ("separated" if is_absent else "converged")


@pytest.mark.parametrize(("shape", "shared"), [((100, 110, 3), 0), ((600, 40, 8), 30), ((320, 400, 2), 0)])
def test_many_penalised_coefficients_match_scikit_learn(shape, shared):
    """These start with conjugate gradients, and a strong common part in the columns exhausts their budget."""
    X, y = classes(*shape)
    X = (X - X.mean(axis=0)) / X.std(axis=0)
    X = X + shared * X[:, :1]
    theirs = LogisticRegression(alpha=1.0, solver="newton-cg", tol=1e-13, max_iter=1000).fit(X, y)
    ours = gradfit.GDClassifier(l2=1 / len(y), scale=False).fit(X, y)
    np.testing.assert_allclose(ours.coef_, theirs.coef_, atol=1e-7)
    np.testing.assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-7)


@pytest.mark.parametrize(("n_classes", "gap"), [(2, 2.0), (5, 2.0), (12, 3.0)])
def test_well_parted_classes_and_redundant_columns_reach_a_level_slope(n_classes, gap):
    shape = 3000, 130 if n_classes == 2 else 30
    X, y = make_classification(*shape, n_informative=20, n_classes=n_classes, class_sep=gap, flip_y=0.1, random_state=0)
    with pytest.warns(gradfit.DependentColumnsWarning):
        fit = gradfit.fit(X, y, loss="logistic")
    residuals = fit.predict_proba(X) - np.eye(n_classes)[y]
    assert fit.status == "converged"
    np.testing.assert_allclose(residuals.T @ sm.add_constant(X) / len(y), 0, atol=1e-9)


def test_both_probabilities_keep_their_digits_far_from_the_boundary():
    fit = gradfit.fit([-2.0, -1, -1, 1, 1, 2], [0, 0, 1, 0, 1, 1], loss="logistic")
    x = np.array([-1e4, -300, -1, 0, 50, 1e4])
    scores = fit.theta[0] + fit.theta[1] * x
    np.testing.assert_allclose(fit.predict_proba(x), scipy.special.expit(np.outer(scores, [-1, 1])), rtol=1e-12)


def with_a_rare_level(seed, n_rows, n_classes):
    """Five rows of one class alone have the last column, and a subsample misjudges the other rare levels."""
    rng = np.random.default_rng(seed)
    levels = [np.eye(12)[np.minimum(rng.zipf(1.6, n_rows), 12) - 1, 1:] for _ in range(3)]
    X = np.column_stack([rng.normal(size=(n_rows, 4)), *levels, np.arange(n_rows) < 5])
    y = (X @ rng.normal(size=(X.shape[1], n_classes)) / 2 + rng.gumbel(size=(n_rows, n_classes))).argmax(axis=1)
    y[:5] = 0
    return X, y


@pytest.mark.parametrize(("seed", "n_classes"), [(0, 2), (1, 3), (2, 3)])
@pytest.mark.parametrize("far_start", [False, True])
def test_the_other_rows_settle_however_soon_a_split_shows(seed, n_classes, far_start):
    X, y = with_a_rare_level(seed, 20_000, n_classes)
    start = np.zeros((n_classes, X.shape[1] + 1))
    start[1:, -1] = -50
    fit = quiet_fit(X, y, loss="logistic", start=start[int(n_classes == 2) :] if far_start else None)
    peer = LogisticRegression(alpha=0, solver="newton-cholesky", tol=1e-11).fit(X[5:, :-1], y[5:])
    assert fit.status == "separated"
    assert fit.n_iter < 20
    np.testing.assert_allclose(fit.predict_proba(X[5:]), peer.predict_proba(X[5:, :-1]), atol=1e-5)


@pytest.mark.parametrize("weight", [1e-3, 1e-6])
def test_an_optimum_that_is_only_far_away_is_not_leapt_over(weight):
    """In each of two groups, the log odds are those of its weights."""
    weights = np.array([30, 20, 5, weight])
    fit = gradfit.fit([0, 0, 1, 1], [0, 1, 0, 1], weights=weights, loss="logistic")
    np.testing.assert_allclose(fit.theta.cumsum(), np.log(weights[1::2] / weights[::2]), rtol=1e-7)


@pytest.mark.parametrize("has_room", [True, False])
def test_powers_of_a_skewed_column_on_a_long_table(monkeypatch, has_room):
    if not has_room:
        monkeypatch.setattr("gradfit.descent.reader._MOST_KEPT_CELLS", 1 << 16)
    rng = np.random.default_rng(0)
    X = rng.lognormal(size=(40_000, 2))
    labels = 0.3 * (X[:, 0] - X[:, 1]) + rng.logistic(size=len(X)) > 0
    fit = gradfit.fit(X, labels, degree=4)
    whitened = np.linalg.qr(PolynomialFeatures(4).fit_transform(X))[0] * 200
    peer = LogisticRegression(alpha=0, fit_intercept=False, solver="newton-cholesky", tol=1e-12).fit(whitened, labels)
    assert fit.status == "converged"
    np.testing.assert_allclose(fit.predict_proba(X), peer.predict_proba(whitened), atol=1e-7)
