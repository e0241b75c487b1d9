"""Many levels or sparse columns, in some of which a class never occurs."""

import pickle

import numpy as np
import pandas as pd
import pytest
from oracles import quiet_fit, quietly
from scipy import sparse
from sklearn.linear_model import LogisticRegression

import gradfit

N_ROWS, LEVELS = 6000, (150, 12)


def simulated(n_classes, lacking=(3, 70)):
    """The first class never occurs at these levels of the first category."""
    rng = np.random.default_rng(n_classes)
    codes = [rng.permutation(N_ROWS) % count for count in LEVELS]
    numbers = rng.normal(size=(N_ROWS, 2))
    scores = numbers @ rng.normal(size=(2, n_classes)) / 3 + rng.gumbel(size=(N_ROWS, n_classes))
    scores[np.isin(codes[0], lacking), 0] = -np.inf
    one_hot = [sparse.eye_array(count, format="csr")[own] for count, own in zip(LEVELS, codes, strict=True)]
    frame = pd.DataFrame({"shop": [f"s{c:03}" for c in codes[0]], "month": [f"m{c:02}" for c in codes[1]]})
    X = sparse.hstack([*one_hot, numbers], format="csr")
    return X, frame.assign(a=numbers[:, 0], b=numbers[:, 1]), scores.argmax(axis=1)


def limiting_shares(X, y, weights=None, **options):
    with quietly():
        peer = LogisticRegression(alpha=0, solver="newton-cg", tol=1e-11, max_iter=100, **options)
        return peer.fit(X, y, weights).predict_proba(X)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("lacking", [(3, 70), (0,)], ids=["later levels", "the reference"])
@pytest.mark.parametrize("as_frame", [False, True])
def test_the_other_rows_get_their_limiting_shares(as_frame, lacking, n_classes):
    X, frame, y = simulated(n_classes, lacking)
    data, weights = frame if as_frame else X, 1.0 + np.arange(N_ROWS) % 3
    with pytest.warns(gradfit.GradfitWarning):
        fit = gradfit.fit(data, y, weights=weights, loss="logistic")
    assert fit.origin.optimum.is_unfactored
    assert fit.status == "separated"
    assert f"by {'shop' if as_frame else ' and '.join(f'x{level + 1}' for level in lacking)}," in fit.diagnosis
    np.testing.assert_allclose(fit.predict_proba(data), limiting_shares(X, y, weights), atol=1e-6)
    assert (np.diff(fit.history.cost) < 1e-12).all()
    assert fit.dependent == (() if as_frame else tuple(fit.terms[1:-2]))
    assert pickle.loads(pickle.dumps(fit)).rank == fit.rank == sum(LEVELS) + 1
    assert np.isnan(fit.stderr).all()


@pytest.mark.parametrize("order", [["shop", "month"], ["month", "shop"]])
def test_so_they_do_with_no_intercept(order):
    X, frame, y = simulated(3, (0, 5))
    fit = quiet_fit(frame[[*order, "a", "b"]], y, loss="logistic", fit_intercept=False)
    assert fit.origin.optimum.is_unfactored
    np.testing.assert_allclose(fit.predict_proba(frame), limiting_shares(X, y), atol=1e-6)


def test_dependent_columns_still_get_the_least_norm():
    X, _, y = simulated(2)
    dense = X.toarray()
    scaled = quiet_fit(X, y, loss="logistic").theta[1:] * dense.std(axis=0)
    rows = (dense - dense.mean(axis=0)) / dense.std(axis=0)
    np.testing.assert_allclose(scaled, np.linalg.lstsq(rows, rows @ scaled, rcond=1e-10)[0], atol=1e-9)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize(
    ("values", "splits"),
    [([2, 5, 90], True), ([-1e-6, -3e-6, -1e-6], True), ([1, 1e-5, 1], True), ([1, -1, 2], False), ([0, 0, 0], False)],
)
def test_a_column_of_one_class_splits_only_if_its_values_have_one_sign(values, splits, intercept):
    X, _, y = simulated(2, ())
    rare = sparse.csr_array((np.array(values, float), (np.flatnonzero(y)[:3], [0, 0, 0])), shape=(N_ROWS, 1))
    X = sparse.hstack([X, rare], format="csr")
    fit = quiet_fit(X, y, loss="logistic", fit_intercept=intercept)
    assert fit.status == ("separated" if splits else "converged")


def test_a_column_that_gives_the_classes_away_is_named_before_any_level():
    _, frame, y = simulated(2)
    fit = quiet_fit(frame.assign(leak=y + frame["a"] / 20), y, loss="logistic")
    assert "completely separated by leak," in fit.diagnosis
    assert fit.accuracy == 1


def test_a_split_that_the_first_one_uncovers_settles_too():
    X, _, y = simulated(2)
    rows = [*np.flatnonzero(y == 0)[:4], X[:, [3]].nonzero()[0][0]]
    X = sparse.hstack([X, sparse.csr_array(1.0 * np.isin(np.arange(N_ROWS), rows)[:, None])], format="csr")
    fit = quiet_fit(X, y, loss="logistic")
    assert fit.status == "separated"
    np.testing.assert_allclose(fit.predict_proba(X), limiting_shares(X, y), atol=1e-6)
    assert (fit.predict_proba(X)[rows, y[rows]] > 1 - 1e-6).all()


@pytest.mark.parametrize("has_room", [True, False])
def test_files_take_the_same_short_way_as_a_frame(has_room, tmp_path, monkeypatch):
    X, frame, y = simulated(2)
    monkeypatch.setattr("gradfit.data.tables.source.KEPT_BYTES", 1 << 30 if has_room else 0)
    monkeypatch.setattr("gradfit.data.tables.loading._JOINED_CELLS", 0)
    rows = frame.assign(y=y).sort_values("shop")
    for number in range(3):
        rows[2000 * number : 2000 * (number + 1)].to_csv(tmp_path / f"{number}.csv", index=False)
    fit = quiet_fit(str(tmp_path / "*.csv"), loss="logistic", max_iter=100)
    assert (fit.status, fit.origin.problem.survey.n_blocks) == ("separated", 1 if has_room else 3)
    assert fit.n_iter < 15
    np.testing.assert_allclose(fit.predict_proba(frame), limiting_shares(X, y), atol=1e-6)
