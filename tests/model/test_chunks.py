"""Later chunks of `partial_fit` are read as the first one was, whatever they would look like alone."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from oracles import centred_lstsq, quietly
from scipy import sparse
from sklearn.preprocessing import PolynomialFeatures

from gradfit import GDRegressor, GradfitError

N_ROWS = 60
FILLS = st.lists(st.sampled_from([0.2, 0.45, 0.6, 1.0]), min_size=3, max_size=3)
FORMS = st.sampled_from([np.asarray, sparse.csr_array, sparse.csc_matrix])


@settings(max_examples=40)
@given(st.integers(0, 2**32), st.lists(st.tuples(FILLS, FORMS), min_size=2, max_size=4))
def test_chunks_may_differ_in_form_and_in_which_columns_are_filled(seed, kinds):
    rng, model = np.random.default_rng(seed), GDRegressor()
    chunks = [rng.normal(size=(N_ROWS, 3)) * (rng.random((N_ROWS, 3)) < fills) for fills, _ in kinds]
    targets = [chunk @ [1, 2, 3] + rng.normal(size=N_ROWS) for chunk in chunks]
    for chunk, y, (_, form) in zip(chunks, targets, kinds, strict=True):
        model.partial_fit(form(chunk), y)
    expected = centred_lstsq(np.vstack(chunks), np.concatenate(targets))
    np.testing.assert_allclose(model.result_.theta, expected, atol=1e-10)
    np.testing.assert_allclose(model.predict(chunks[-1]), expected[0] + chunks[-1] @ expected[1:], atol=1e-10)


def frame(**columns):
    return pd.DataFrame({name: np.resize(values, N_ROWS) for name, values in columns.items()})


Y = np.random.default_rng(0).normal(size=N_ROWS)
DAYS = ["03/02/2024", "25/02/2024", "04/11/2024"]


@pytest.mark.parametrize(
    ("first", "later", "values"),
    [
        (DAYS, DAYS[::2], [19756, 19778, 20031]),
        (["1,234", "1,000,000", "2,500"], ["1,234", "2,500"], [1234, 1e6, 2500]),
    ],
)
def test_a_later_chunk_follows_the_rule_that_the_first_one_showed(first, later, values):
    model = GDRegressor().partial_fit(frame(a=first), Y).partial_fit(frame(a=later), -Y)
    x = np.concatenate([np.resize(values, N_ROWS), np.resize(values[::2], N_ROWS)])
    np.testing.assert_allclose(model.result_.theta, centred_lstsq(x[:, None], np.concatenate([Y, -Y])), rtol=1e-9)


def test_levels_that_look_like_numbers_stay_levels():
    chunks = frame(a=["1", "x", "y"]), frame(a=["1", "2"])
    model, both = GDRegressor().partial_fit(chunks[0], Y).partial_fit(chunks[1], -Y), pd.concat(chunks)
    means = both.assign(y=np.concatenate([Y, -Y])).groupby("a")["y"].transform("mean")
    np.testing.assert_allclose(model.predict(both), means)


@pytest.mark.parametrize(
    ("first", "later", "cause"),
    [
        (frame(a=Y, b=["p", "q"]), frame(a=["p", "q"], b=Y), "'a' has 'p'.* not a number"),
        (frame(a=DAYS), frame(a=Y), "not a date"),
        (frame(a=["1 kg", "2 kg"]), frame(a=["1 lb", "2 lb"]), "not a number in 'kg'"),
        (frame(a=["p", "q"]), Y[:, None], "has text columns"),
        (sparse.csr_array((Y * (Y > 1))[:, None]), frame(a=Y), "came as a sparse matrix"),
    ],
)
@pytest.mark.filterwarnings("ignore:X .* feature names")
def test_a_chunk_of_another_kind_is_refused_and_changes_nothing(first, later, cause):
    model = GDRegressor().partial_fit(first, Y[::-1])
    before = model.result_
    with pytest.raises(GradfitError, match=cause):
        model.partial_fit(later, Y)
    assert model.result_ is before


@pytest.mark.parametrize(("n_columns", "degree"), [(25, 2), (11, 3)])
def test_hundreds_of_products_follow_a_widening_range(n_columns, degree):
    rng, model = np.random.default_rng(0), GDRegressor(degree=degree)
    X, y = rng.uniform(-1, 1, (3000, n_columns)) * np.linspace(1, 2, 3000)[:, None], rng.normal(size=3000)
    X[:1000, :2] = X[:1000, :2] > 0  # two-valued at first
    for rows in np.split(np.arange(3000), [200, 1000, 2000]):
        with quietly():
            model.partial_fit(X[rows], y[rows])
    expected = centred_lstsq(PolynomialFeatures(degree, include_bias=False).fit_transform(X), y)
    np.testing.assert_allclose(model.result_.theta, expected, atol=1e-9)


@pytest.mark.parametrize(("first", "later", "cause"), [("${}", "€{}", "was fitted in"), ("{}", "{}%", "could mean")])
def test_a_later_chunk_in_another_currency_or_scale_is_refused(first, later, cause):
    def chunk(form):
        return pd.DataFrame({"price": [form.format(n) for n in range(12)]}), np.arange(12.0)

    estimator = GDRegressor().partial_fit(*chunk(first)).partial_fit(*chunk("{}"))
    with pytest.raises(GradfitError, match=cause):
        estimator.partial_fit(*chunk(later))
    assert estimator.coef_ == pytest.approx([1])
