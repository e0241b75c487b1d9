"""Whatever holds the rows, names are matched as names, and units stay what they were."""

from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.linear_model import LinearRegression, LogisticRegression

import gradfit
from gradfit.errors import DataError

RANDOM = np.random.default_rng(0)
FRAME = pd.DataFrame(RANDOM.normal(size=(30, 3)), columns=["a", "b", "y"])
X, Y = FRAME[["a", "b"]], FRAME["y"]
PEER = LinearRegression().fit(X, Y)


@pytest.mark.parametrize("features", [["a", "b"], ["b", "a"], ["b"]])
def test_a_series_of_names_is_one_row(features):
    fit, peer = gradfit.fit(FRAME, "y", features=features), LinearRegression().fit(FRAME[features], Y)
    assert fit.predict(X.iloc[3]) == pytest.approx(peer.predict(FRAME[features][3:4]))
    assert fit.predict(FRAME.mean()) == pytest.approx([Y.mean()])


def test_a_row_may_hold_text_or_a_gap():
    frame = FRAME.assign(shop=list("uvw") * 10)
    fit = gradfit.fit(frame, "y")
    assert fit.predict(frame.iloc[4]) == pytest.approx(fit.predict(frame)[4:5])
    assert np.isnan(fit.predict(frame.assign(a=np.nan).iloc[4])).all()


def test_a_series_with_named_rows_is_still_a_column():
    fit = gradfit.fit(FRAME, "y", features=["a"])
    assert fit.predict(pd.Series({"France": 1.0, "Peru": 2.0})) == pytest.approx(
        fit.theta[0] + fit.theta[1] * np.r_[1, 2]
    )


@pytest.mark.parametrize("form", [lambda frame: frame.to_dict("records"), lambda frame: frame.to_records(index=False)])
def test_records_are_a_table(form):
    fit = gradfit.fit(form(FRAME), "y")
    assert fit.terms == ["intercept", "a", "b"]
    assert fit.predict(form(FRAME[["b", "a"]])) == pytest.approx(PEER.predict(X))
    assert fit.score(form(FRAME)) == pytest.approx(PEER.score(X, Y))


def test_a_key_that_a_record_lacks_is_a_missing_cell():
    assert gradfit.fit([{"y": 1.0, "a": 1.0}, *FRAME.to_dict("records")], "y").missing_by_column == {"b": 1}


def test_an_index_in_another_order_is_refused():
    fit = gradfit.fit(X, Y)
    for call in (gradfit.fit, fit.score):
        with pytest.raises(DataError, match="X and y have the same index in different orders"):
            call(X, Y.sort_values())
    with pytest.raises(DataError, match="X and weights"):
        gradfit.fit(X["a"], Y, weights=Y.abs().sort_values())
    with pytest.raises(DataError, match="X and weights"):
        gradfit.fit(X, Y.set_axis(range(100, 130)), weights=Y.abs().sort_values())
    assert gradfit.fit(X, Y.set_axis(range(100, 130))).theta[1:] == pytest.approx(PEER.coef_)


@pytest.mark.filterwarnings("ignore:X has feature names")
def test_an_estimator_fitted_on_an_array_takes_a_frame_by_position():
    frame = X.set_axis(["x2", "x1"], axis=1)
    assert gradfit.GDRegressor().fit(frame.to_numpy(), Y).predict(frame) == pytest.approx(PEER.predict(X))


@pytest.mark.parametrize("form", [lambda times: times, lambda times: {"t": times}])
def test_durations_are_days_in_any_unit(form):
    fit = gradfit.fit(form(np.arange(5).astype("m8[h]")), np.arange(5))
    assert fit.theta == pytest.approx([0, 24])
    assert fit.predict(form(np.array([90], "m8[m]"))) == pytest.approx([1.5])


def test_a_missing_duration_is_no_number():
    with pytest.raises(DataError, match="NaN in row 2"):
        gradfit.fit(np.array([1, 2, "NaT"], "m8[h]"), [1, 2, 3])


def test_a_set_of_features_has_one_order():
    frame = pd.DataFrame(RANDOM.normal(size=(30, 9)), columns=list("abcdefghy"))
    assert gradfit.fit(frame, "y", features=set("abcdefgh")).terms[1:] == list("abcdefgh")


def test_series_in_a_dictionary_are_held_to_one_order_too():
    with pytest.raises(DataError, match="a and y have the same index"):
        gradfit.fit({"a": X["a"], "y": Y.sort_values()})


@pytest.mark.parametrize("container", [list, partial(np.array, dtype=object)])
@pytest.mark.parametrize("first", [1, np.int64(1), np.float32(1), np.uint8(1)])
def test_the_first_cell_does_not_round_the_others(first, container):
    column = container([first] * 300 + [np.float64(2.1), 300.7])
    assert gradfit.fit({"x": column, "y": [1] * 300 + [2.1, 300.7]}).theta == pytest.approx([0, 1], abs=1e-12)


def test_score_spells_labels_as_the_fit_did():
    labels = np.where(Y > 0, RANDOM.choice(["Yes", "yes ", "YES"], 30), RANDOM.choice(["No", "no"], 30))
    fit = gradfit.fit(X.assign(y=labels))
    hits = (fit.predict_proba(X)[:, 1] > 0.5) == (Y > 0)
    assert fit.score(X, labels) == pytest.approx(hits.mean())
    assert fit.score(X, [None, pd.NA, np.nan, *labels[3:]]) == pytest.approx(hits[3:].mean())
    assert fit.score(X, ["maybe", *labels[1:]]) == pytest.approx(hits[1:].sum() / 30)
    with pytest.raises(DataError, match="none of the model's classes"):
        fit.score(X, Y > 0)


def test_score_drops_the_weights_of_incomplete_rows():
    weights, gappy = np.arange(1.0, 31), FRAME.assign(a=FRAME["a"].where(FRAME.index > 0))
    assert gradfit.fit(FRAME).score(gappy, weights=weights) == pytest.approx(PEER.score(X[1:], Y[1:], weights[1:]))


def test_a_level_in_percent_is_refused():
    with pytest.raises(gradfit.GradfitError, match="between 0 and 1"):
        gradfit.fit(FRAME).conf_int(95)


@pytest.mark.parametrize("series", [pd.Series, lambda values, name: pl.Series(name, values)])
def test_a_series_keeps_its_name(series):
    fit = gradfit.fit(series(X["b"].to_numpy(), name="b"), series(Y.to_numpy(), name="price"))
    peer = LinearRegression().fit(X[["b"]], Y)
    assert fit.equation().startswith("price = ")
    assert fit.terms == ["intercept", "b"]
    for rows in (FRAME, X["b"].rename("other"), X["b"].tolist()):
        assert fit.predict(rows) == pytest.approx(peer.predict(X[["b"]]))


@pytest.mark.parametrize("name", ["zone", None])
@pytest.mark.parametrize("levels", [[10, 30, 20], ["u", "v", "w"]])
def test_a_series_of_categories_gives_their_means(name, levels):
    zones = pd.Series(levels * 10, dtype="category", name=name)
    fit, means = gradfit.fit(zones, Y), Y.groupby(zones).transform("mean")
    assert fit.predict(zones) == pytest.approx(means)
    assert fit.predict(np.array(levels)) == pytest.approx(means[:3])


def test_a_categorical_target_is_classified_beside_an_array_too():
    zones = pd.Series([10, 30, 20] * 10, dtype="category")
    np.testing.assert_allclose(gradfit.fit(X.to_numpy(), zones).theta, gradfit.fit(X, zones).theta)


def test_bare_rows_may_hold_categories():
    frame = FRAME.assign(shop=list("uvw") * 10)
    fit, rows = gradfit.fit(frame, "y"), frame.drop(columns="y")
    assert fit.predict(rows.to_numpy()) == pytest.approx(fit.predict(frame))
    assert fit.predict(rows.iloc[4].tolist()) == pytest.approx(fit.predict(frame)[4:5])
    for bad in ([[1, "u"]], [[1, 2, "u"], [1, 2]], [[[1, 2, "u"]]], [[1, 2, "z"]]):
        with pytest.raises(DataError):
            fit.predict(bad)


@pytest.mark.parametrize("unit", ["ns", "D"])
def test_dates_as_classes_stay_dates(unit, tmp_path):
    days = np.array(["2024-01-01", "2025-01-01"] * 15, f"datetime64[{unit}]")
    fit, peer = gradfit.fit(X.to_numpy(), days, loss="logistic"), LogisticRegression(alpha=0, tol=1e-9).fit(X, days)
    np.testing.assert_array_equal(fit.predict(X), peer.predict(X))
    assert fit.score(X, days) == peer.score(X, days)
    with pytest.raises(ValueError, match="labels must be text"):
        fit.save(tmp_path / "model.json")


def test_a_nameless_polars_series_of_text():
    assert gradfit.fit(pl.Series(list("uvw") * 10), Y).terms == ["intercept", "x1=v", "x1=w"]


LINE = pd.DataFrame({"x": [1.0, 2, 4, 7], "y": [3.0, 5, 9, 15]}, index=[9, 2, 30, 4])


def as_parquet(frame, folder):
    frame.to_parquet(folder / "table.parquet")
    return folder / "table.parquet"


@pytest.mark.parametrize(
    "form",
    [
        as_parquet,
        lambda frame, _: pa.Table.from_pandas(frame),
        lambda frame, folder: pl.read_parquet(as_parquet(frame, folder)),
        lambda frame, folder: pl.scan_parquet(as_parquet(frame, folder)),
    ],
)
def test_a_stored_pandas_index_is_no_column(form, tmp_path):
    assert gradfit.fit(form(LINE, tmp_path)).equation() == "y = 1 + 2 * x"


@pytest.mark.parametrize("form", [as_parquet, lambda frame, _: pa.Table.from_pandas(frame)])
@pytest.mark.parametrize("append", [False, True])
def test_a_named_index_is_not_the_default_target(form, append, tmp_path):
    assert gradfit.fit(form(LINE.set_index("x", append=append), tmp_path)).equation() == "y = 1 + 2 * x"


def test_a_type_that_only_pandas_knows_is_refused(tmp_path):
    path = as_parquet(LINE.assign(x=pd.period_range("2020-01", periods=4, freq="M")), tmp_path)
    with pytest.raises(DataError, match=r"'x' holds values of type .*period"):
        gradfit.fit(path)


@pytest.mark.parametrize("gap", [pd.NaT, pd.NA, float("nan"), None])
@pytest.mark.parametrize("origin", [pd.Timestamp(0), pd.Timedelta(0)])
def test_a_gap_in_a_list_of_times(gap, origin):
    fit = gradfit.fit({"x": [gap, *(origin + pd.Timedelta(days=x) for x in LINE.x)], "y": [0, *LINE.y]})
    np.testing.assert_allclose(fit.theta, [1, 2])


def test_truths_held_as_objects_stay_truths():
    X, y = pd.DataFrame({"x": [0, 0, 0, 1, 1, 1]}), np.array([False, False, True, False, True, True], object)
    fit = gradfit.fit(X, y)
    assert fit.predict(X).tolist() == [False] * 3 + [True] * 3
    assert fit.score(X, y) == pytest.approx(4 / 6)


def test_a_list_of_levels_is_not_a_list_of_files():
    fit = gradfit.fit({"side": ["North", "South", "North", "South"], "y": [1, 5, 3, 7]})
    np.testing.assert_allclose(fit.predict(["south", "North"]), [6, 2])
