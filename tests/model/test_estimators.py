import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from oracles import classes, quietly, table
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import gradfit
from gradfit import GDClassifier, GDRegressor


@parametrize_with_checks([GDRegressor(), GDClassifier()])
def test_scikit_learn_checks(estimator, check):
    with quietly():
        check(estimator)


@pytest.mark.parametrize("frame", [np.asarray, pd.DataFrame, pl.DataFrame])
def test_arrays_and_frames_give_the_functions_answer(frame):
    X, y = table(50, 3)
    model, fit = GDRegressor(degree=2).fit(frame(X), y), gradfit.fit(X, y, degree=2)
    np.testing.assert_allclose([model.intercept_, *model.coef_], fit.theta, rtol=1e-13)
    np.testing.assert_allclose(model.predict(frame(X)), fit.predict(X), rtol=1e-12)
    assert (model.n_iter_, len(model.loss_curve_), model.result_.status) == (
        fit.n_iter,
        fit.n_iter + 1,
        "converged",
    )


def test_in_a_parallel_grid_search():
    x = np.random.default_rng(0).uniform(-2, 2, (200, 1))
    search = GridSearchCV(make_pipeline(StandardScaler(), GDRegressor()), {"gdregressor__degree": [1, 3]}, n_jobs=2)
    assert search.fit(x, x[:, 0] ** 3).best_params_ == {"gdregressor__degree": 3}


@pytest.mark.parametrize("estimator", [GDRegressor(), GDRegressor(optimizer="gd"), GDClassifier()])
def test_a_pickle_holds_no_row(estimator):
    X, y = classes(300, 2)
    model = clone(estimator).fit(X, y)
    stored = pickle.dumps(model)
    assert sum(value.tobytes() in stored for value in X.ravel()) <= 4  # each column's range
    assert (pickle.loads(stored).predict(X) == model.predict(X)).all()
    assert model.result_.sample is not None


def test_a_diverged_fit_raises():
    with pytest.raises(gradfit.DivergedError, match="largest stable rate"):
        GDRegressor(learning_rate=5).fit(*table(50, 2))


@given(
    seed=st.integers(0, 10**6),
    cuts=st.lists(st.integers(1, 299), max_size=12, unique=True),
    shape=st.sampled_from([(1, 8), (2, 3), (5, 1)]),
    is_sorted=st.booleans(),
    l2=st.sampled_from([0, 0.1]),
)
def test_partial_fit_equals_fit(seed, cuts, shape, is_sorted, l2):
    rng = np.random.default_rng(seed)
    X, weights = rng.uniform(1e6, 1e6 + 3, (300, shape[0])), rng.integers(0, 3, 300)
    X = X[np.argsort(X[:, 0])] if is_sorted else X
    y = np.sin(X).sum(axis=1) + rng.normal(size=300)
    model = GDRegressor(degree=shape[1], l2=l2)
    with quietly():
        for rows in np.split(np.arange(300), sorted(cuts)):
            model.partial_fit(X[rows], y[rows], weights[rows])
    whole = clone(model).fit(X, y, weights)
    assert model.result_.status == "converged" or l2
    np.testing.assert_allclose(model.predict(X), whole.predict(X), atol=1e-9)


def test_partial_fit_admits_what_sums_cannot_resolve():
    year = np.random.default_rng(0).integers(1990, 2021, 200).astype(float)
    X, y = year[:, None] ** [1, 2, 3, 4], np.sin(year)
    model = GDRegressor().partial_fit(X[:100], y[:100])
    with pytest.warns(gradfit.GradfitWarning) as caught:
        model.partial_fit(X[100:], y[100:])
    assert model.result_.status == "stopped"
    assert any("sums alone" in str(warning.message) for warning in caught)


def test_partial_fit_warns_with_the_chunk_that_gives_cause():
    X, y = table(400, 2)
    X[300:] = 1e7 * X[300:, :1]  # far rows, on which the two columns are one
    model = GDRegressor()
    for first in (0, 100, 200):
        model.partial_fit(X[first : first + 100], y[first : first + 100])
    with pytest.warns(gradfit.GradfitWarning):
        model.partial_fit(X[300:], y[300:])


@pytest.mark.parametrize("pickled", [False, True])
def test_partial_fit_answers_for_all_the_rows_and_the_options_it_was_called_with(pickled):
    X, y = table(500, 3)
    model = GDRegressor()
    for first in range(0, 500, 100):
        model.partial_fit(X[first : first + 100], y[first : first + 100])
    model.set_params(l2=5.0)
    if pickled:
        saved = pickle.dumps(model)
        assert X[450, 0].tobytes() not in saved or X[450, 0] in (X[:, 0].min(), X[:, 0].max())
        model = pickle.loads(saved)
    wanted = np.linalg.lstsq(np.column_stack([np.ones(500), X]), y)[0]
    np.testing.assert_allclose(model.result_.theta, wanted, rtol=1e-10)
    assert (model.result_.n_rows, model.fit(X[:50], y[:50]).result_.n_rows) == (500, 50)


def test_partial_fit_meets_a_new_category_and_survives_a_pickle():
    X, y = table(90, 1)
    frame = pd.DataFrame({"x": X[:, 0], "city": ["Rome", "Oslo"] * 40 + ["Bern"] * 10})
    model = pickle.loads(pickle.dumps(GDRegressor().partial_fit(frame[:50], y[:50]))).partial_fit(frame[50:], y[50:])
    np.testing.assert_allclose(model.coef_, GDRegressor().fit(frame, y).coef_, rtol=1e-10)


def test_labels_held_as_objects_must_be_all_text():
    X, labels = np.arange(6.0)[:, None], np.array(["a", "b", "b", "a", "a", "b"], object)
    assert GDClassifier().fit(X, labels).classes_.tolist() == ["a", "b"]
    labels[3] = 1.5
    with pytest.raises(ValueError, match="mixed types"):
        GDClassifier().fit(X, labels)
