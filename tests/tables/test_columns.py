"""Categories, missing cells, weights and the choice of columns, in files and in frames."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import statsmodels.formula.api as smf

import gradfit
from gradfit.errors import DataError


@pytest.fixture
def frame():
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"city": random.choice(["Oslo", "Bern", "Rome"], 60), "x": random.normal(size=60)})
    frame["w"] = random.integers(0, 4, 60)
    frame["y"] = frame.x + (frame.city == "Rome") + random.normal(size=60)
    frame.loc[[3, 7], "x"] = frame.loc[[7, 9, 11], "city"] = None
    return frame


@pytest.fixture(params=["pandas", "categorical", "nullable", "polars", "lazy", "arrow", "csv", "parquet"])
def dressed(request, tmp_path):
    def as_file(writer):
        writer(tmp_path / "table", index=False)
        return tmp_path / "table"

    return {
        "pandas": lambda frame: frame,
        "categorical": lambda frame: frame.astype({"city": "category"}),
        "nullable": pd.DataFrame.convert_dtypes,
        "polars": pl.from_pandas,
        "lazy": lambda frame: pl.from_pandas(frame).lazy(),
        "arrow": pa.Table.from_pandas,
        "csv": lambda frame: as_file(frame.to_csv),
        "parquet": lambda frame: as_file(frame.to_parquet),
    }[request.param]


def test_every_kind_of_table_agrees_with_statsmodels(frame, dressed):
    fit = gradfit.fit(dressed(frame), "y", features=["city", "x"], degree=2)
    peer = smf.ols("y ~ city + x + I(x**2)", frame).fit()
    assert fit.terms[:3] == ["intercept", "city=Oslo", "city=Rome"]
    np.testing.assert_allclose(fit.theta, peer.params, rtol=1e-10)
    np.testing.assert_allclose(fit.stderr, peer.bse, rtol=1e-10)
    assert (fit.rows_dropped, fit.as_json()["missing_by_column"]) == (4, {"city": 3, "x": 2})
    np.testing.assert_allclose(fit.predict(dressed(frame[["x", "city"]])), peer.predict(frame), rtol=1e-10)
    assert fit.score(dressed(frame)) == pytest.approx(peer.rsquared)


def test_weights(frame, dressed):
    fit, kept = gradfit.fit(dressed(frame), weights="w"), frame[frame.w > 0].dropna()
    peer = smf.wls("y ~ city + x", kept, weights=kept.w).fit()
    np.testing.assert_allclose([fit.theta, fit.stderr], [peer.params, peer.bse], rtol=1e-10)
    with pytest.raises(DataError, match="must not be negative"):
        gradfit.fit(dressed(frame.assign(w=frame.w - 1)), weights="w")


def test_a_target_beside_a_frame(frame):
    np.testing.assert_allclose(gradfit.fit(frame[["city", "x", "w"]], frame.y).theta, gradfit.fit(frame).theta)
    with pytest.raises(DataError, match="60 rows"):
        gradfit.fit(frame, [1, 2])


def test_a_stray_word_in_a_frame():
    with pytest.raises(DataError, match="'x' has 'oops' in row 2"):
        gradfit.fit(pd.DataFrame({"x": [1, 2, "oops", 4], "y": [1, 2, 3, 5]}))


@pytest.mark.parametrize("marker", ["", " ", "NA", "n/a", "NaN", "?", "-", "null", "None", "#DIV/0!"])
def test_missing_cells_are_dropped_and_counted(write, marker):
    fit = gradfit.fit(write(f"x,unused,y\n1,{marker},3\n{marker},0,9\n2,0,5\n3,0,7\n"), features="x")
    assert (fit.n_rows, fit.as_json()["missing_by_column"]) == (3, {"x": 1})
    np.testing.assert_allclose(fit.theta, [1, 2])


def test_given_markers_replace_the_usual_ones_also_in_a_loaded_model(write, tmp_path):
    fit = gradfit.fit(write("region,y\nNA,1\nEU,2\nNA,3\nEU,-999\nEU,4\nnone,0\n"), missing="-999,none")
    np.testing.assert_allclose(fit.theta, [3, -1])
    fit.save(tmp_path / "model.json")
    predicted = gradfit.load(tmp_path / "model.json").predict(write("region\nNA\nNone\n"))
    np.testing.assert_allclose(predicted, [2, np.nan])


def test_spellings_are_merged_and_listed(write):
    fit = gradfit.fit(write("city,y\nZürich,1\nBern,5\nzürich ,3\nZu\u0308rich,2\n BERN,7\nBern,6\n"))
    assert fit.terms == ["intercept", "city=Zürich"]
    assert "'Bern' = 'BERN' and 'Zürich' = 'zürich'" in str(fit)
    np.testing.assert_allclose(fit.predict(write("CITY\nZÜRICH\nbern\n")), [2, 6])
    with pytest.raises(DataError, match=r"'Berne' in line 3.*Did you mean 'Bern'"):
        fit.predict(write("city\nBern\nBerne\n"))


def test_the_limit_on_levels():
    def table(n_levels):
        return pl.DataFrame({"g": [f"g{n % n_levels}" for n in range(3003)], "y": np.arange(3003.0)})

    assert len(gradfit.fit(table(1000), features="g").theta) == 1000
    with pytest.raises(DataError, match="over 1,000 different values"):
        gradfit.fit(table(1001), features="g")


def test_a_counter_is_kept_if_it_is_the_only_feature_or_is_named(write):
    assert gradfit.fit(write("id,y\n1,2\n2,4\n3,7\n")).terms == ["intercept", "id"]
    path = write("id,x,y\n1,5,2\n2,3,4\n3,9,7\n4,1,1\n")
    assert gradfit.fit(path).terms == ["intercept", "x"]
    assert gradfit.fit(path, features="id,x").terms == ["intercept", "id", "x"]
    assert gradfit.fit(write(path.read_text().replace("id", "day"))).terms == ["intercept", "day", "x"]


def test_few_measurements_with_a_unit_are_still_numbers(write):
    fit = gradfit.fit(write("drive,load,y\n" + "2WD,1 kg,3\n4WD,2 kg,5\n4WD,3 kg,7\n2WD,3 kg,7\n" * 3))
    assert fit.terms == ["intercept", "drive=4WD", "load"]


@pytest.mark.parametrize(("no", "yes"), [("no", "yes"), ("FALSE", "TRUE"), ("否", "是")])
def test_a_text_target_is_classified(write, no, yes):
    fit = gradfit.fit(write(f"x,y\n0,{no}\n0,{no}\n0,{yes}\n1,{yes}\n1,{yes}\n1,{no}\n"))
    assert fit.loss == "logistic"
    np.testing.assert_allclose(fit.theta, np.log([1 / 2, 4]), rtol=1e-7)


def test_a_model_remembers_that_total_is_data(write):
    path = write("firm,y\nBP,1\nTotal,5\nBP,3\nTotal,7\n")
    np.testing.assert_allclose(gradfit.fit(path, totals="keep").predict(path), [2, 6, 2, 6])


def test_a_model_remembers_the_order_of_day_and_month(write):
    fit = gradfit.fit(write("day,y\n13/01/1970,12\n14/01/1970,13\n20/01/1970,19\n"))
    np.testing.assert_allclose(fit.predict(write("day\n01/02/1970\n")), [31])


def test_one_column_of_decimal_commas(write):
    fit = gradfit.fit(write("floor area;y\n1,5;3\n2,5;5\n"))
    np.testing.assert_allclose(fit.predict(write("Floor area\n0,5\n\n1 000,25\n")), [1, np.nan, 2000.5])


def test_a_first_row_of_dashes_is_a_row(write):
    path = write("x,y\n--,--\n1,3\n2,5\n")
    np.testing.assert_allclose(gradfit.fit(path).predict(path), [np.nan, 3, 5])


@pytest.mark.parametrize(
    ("cells", "marker"),
    [
        (["$1", "$2", "$4", "$0", "$7"], "$0"),
        (["1%", "2%", "4%", "99%", "7%"], "99%"),
        (["1 kg", "2 kg", "4 kg", "999 KG", "7 kg"], "999 kg"),
        (["2024-01-01", "2024-01-02", "2024-01-04", "1900-01-01", "2024-01-07"], "1900-01-01"),
        (["2024-01-01", "2024-01-02", "2024-01-04", "1900-01-01 00:00", "2024-01-07"], "1900-01-01"),
        (["21/01/2024", "22/01/2024", "24/01/2024", "01/01/1900", "27/01/2024"], "01/01/1900"),
        (["20240101", "20240102", "20240104", "19000101", "20240107"], "19000101"),
        (["0:01:00", "0:02:00", "0:04:00", "9:59:59", "0:07:00"], "9:59:59"),
    ],
)
def test_a_given_marker_is_missing_though_it_could_be_read(write, cells, marker):
    rows = [f"{cell},{y}" for cell, y in zip(cells, [0, 3, 5, 8, 6], strict=True)]
    fit = gradfit.fit(path := write("\n".join(["x,y", *rows])), missing=[marker])
    line = np.polyfit([1, 2, 4, 7], [0, 3, 5, 6], 1)
    assert fit.rows_dropped == 1
    np.testing.assert_allclose(fit.predict(path), np.polyval(line, [1, 2, 4, np.nan, 7]), atol=1e-8)


def test_a_number_marks_no_date_and_a_date_marks_typed_ones():
    days = np.array(["1997-05-18", "1997-05-19", "1997-05-21", "1900-01-01", "1997-05-25"], "datetime64[D]")
    assert days[0].astype(int) == 9999
    fit = gradfit.fit({"day": days, "y": [0, 3, 5, 8, 9999]}, missing=[9999, "1900-01-01"])
    assert fit.n_rows == 3
    assert fit.theta[1] == pytest.approx(np.polyfit([0, 1, 3], [0, 3, 5], 1)[0])


@pytest.mark.parametrize("marker", [".", "..", "n.a."])
def test_the_dots_of_a_marker_are_no_decimal_points(write, marker):
    fit = gradfit.fit(write(f"x;y\n1.000;0,5\n{marker};9,5\n2.000;1,5\n4.000;3,5\n"))
    np.testing.assert_allclose(fit.theta, [-0.5, 0.001])


@pytest.mark.parametrize("gap", ["", "NA"])
def test_sorted_months_with_a_point_are_noticed_past_the_first_thousand_rows(write, gap):
    months = [f"{year}.{month:02}" for year in (2023, 2024) for month in range(1, 13) for _ in range(300)]
    with pytest.raises(DataError, match="could be months or numbers"):
        gradfit.fit(write("month,y\n" + "".join(f"{cell},{row % 7}\n" for row, cell in enumerate([*months, gap]))))
