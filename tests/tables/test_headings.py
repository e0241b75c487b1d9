"""What stands above the rows: names in two tiers, and units."""

import numpy as np
import pytest

import gradfit
from gradfit.errors import DataError

CELLS = np.c_[2001:2021, np.random.default_rng(0).normal(size=(20, 5)).round(3)]
ROWS = "".join(",".join(f"{cell:g}" for cell in row) + "\n" for row in CELLS)
THETA = np.linalg.lstsq(np.c_[np.ones(20), CELLS[:, :-1]], CELLS[:, -1])[0]
NAMES = "year,a,b,c,d,y\n"


@pytest.mark.parametrize("title", ["", "Report\n"])
@pytest.mark.parametrize("target", [None, "y"])
@pytest.mark.parametrize(
    ("header", "names"),
    [
        ("year,size,,mass,,y\n,a,b,c,d,\n", "year,a,b,c,d"),
        ("year,size,,c,d,y\n,a,b,,,\n", "year,a,b,c,d"),
        ("year,城镇,,农村,,y\n,男,女,男,女,\n", "year,城镇 男,城镇 女,农村 男,农村 女"),
        ("time,in,in,out,out,sales\nyear,a,b,a,b,y\n", "year,in a,in b,out a,out b"),
        (",in,in,out,out,sales\n,a,b,a,b,y\nyear,,,,,\n", "year,in a,in b,out a,out b"),
        ("time,in,,out,,sales\nyear,a,b,c,d,y\n", "year,a,b,c,d"),
    ],
)
def test_two_rows_of_names(write, title, target, header, names):
    fit = gradfit.fit(write(title + header + ROWS), target)
    assert fit.terms[1:] == names.split(",")
    assert fit.equation().startswith("y = ")
    np.testing.assert_allclose(fit.theta, THETA)


@pytest.mark.parametrize("title", ["Report,,,,,", "Report,,Unit: kg,,,"])
def test_a_title_names_no_column(write, title):
    assert gradfit.fit(write(f"{title}\n,a,b,c,d,y\n{ROWS}")).terms[1:] == list("abcd")


@pytest.mark.parametrize(
    ("form", "unit", "same", "other"),
    [
        (NAMES + "yr,{},m,m,m,kg\n", "m", "(m)", "cm"),
        (NAMES + "yr,{},m,m,m,kg\n", "lbs", "[lb]", "kg"),
        (NAMES + "yr,{},m,m,m,kg\n", "mW", "mW", "MW"),
        ("销售表（单位：{}）\n" + NAMES, "元", "CNY", "万元"),
        ("Unit: {} (rounded)\n" + NAMES, "USD million", "USD millions", "USD thousand"),
    ],
)
def test_stated_units_must_agree(write, tmp_path, form, unit, same, other):
    first, second, third = (write(form.format(spelling) + ROWS) for spelling in (unit, same, other))
    fit = gradfit.fit([first, write(NAMES + ROWS), second])
    np.testing.assert_allclose(fit.theta, THETA)
    fit.save(tmp_path / "model.json")
    loaded = gradfit.load(tmp_path / "model.json")
    np.testing.assert_allclose(loaded.predict(second), THETA[0] + CELLS[:, :-1] @ THETA[1:])
    for use in (lambda: gradfit.fit([first, third]), lambda: loaded.predict(third)):
        with pytest.raises(DataError, match=f"is in '{other}' .* but in '{unit}'"):
            use()


def test_the_unit_of_an_unused_column_may_differ(write):
    paths = [write(f"{NAMES}yr,{unit},m,m,m,kg\n{ROWS}") for unit in ("m", "cm")]
    assert gradfit.fit(paths, features="b").n_rows == 40


def test_rows_that_are_commented_out_are_counted(write):
    fit = gradfit.fit(write(NAMES + ROWS.replace("2003,", "# 2003,").replace("2007,", "# a remark\n// 2007,")))
    assert fit.n_rows == 18
    assert "Skipped 2 full rows" in str(fit)


@pytest.mark.parametrize("title", ["单位：第{}分公司", "单位：万元  日期：{}月", "Unit: North {}"])
def test_other_words_in_a_title_may_differ(write, title):
    assert gradfit.fit([write(f"{title.format(n)}\n{NAMES}{ROWS}") for n in (1, 2)]).n_rows == 40


SHOPS = "".join(f"{'AB'[row % 2]},{row}\n" for row in range(10))  # A: 0, 2, ... 8 and B: 1, 3, ... 9


@pytest.mark.parametrize(
    ("facts", "target"),
    [
        ("Exported:,2024-01-05\n", None),
        ("销售表\n日期：,2024-01-05\n制表：,张三\n", None),
        ("Exported:,2024-01-05\nPages,1\n\n", None),
        ("Operator,JS\nPages,1\n", "sales"),
        ("Rate,10.5,Hz\n\n", None),
    ],
)
def test_facts_above_a_narrow_table_are_not_its_rows(write, facts, target):
    fit = gradfit.fit(write(f"{facts}shop,sales\n{SHOPS}"), target)
    assert fit.terms == ["intercept", "shop=B"]
    np.testing.assert_allclose(fit.theta, [4, 1])


def test_a_fact_is_no_upper_row_of_names(write):
    rows = "".join(f"{row},{row % 3},{2 * (row % 3)}\n" for row in range(9))
    assert gradfit.fit(write(f"Pages,1\n,x,y\n{rows}"), "y").terms == ["intercept", "x"]


@pytest.mark.parametrize("text", [f"A,1\nB,2\nC,oops\n{SHOPS}", f"shop,sales\nA,1\nB,2\n\nshop,cost\n{SHOPS}"])
def test_rows_above_a_stray_word_are_not_taken_for_facts(write, text):
    with pytest.raises(DataError, match="which is not a number"):
        gradfit.fit(write(text))


def test_units_under_a_markdown_rule(write):
    fit = gradfit.fit(write("| x | y |\n|---|---|\n| (m) | (kg) |\n| 1 | 3 |\n| 2 | 5 |\n| 4 | 9 |\n"))
    assert fit.equation() == "y = 1 + 2 * x"


@pytest.mark.parametrize("footer", ["Prepared by: J. Smith", "Last updated: 2024-01-05", "制表人：张三"])
def test_a_signature_under_the_table(write, footer):
    np.testing.assert_allclose(gradfit.fit(write(f"{NAMES}{ROWS}\n{footer}\n")).theta, THETA)


@pytest.mark.parametrize("first", ["-,-,-,-,-,-", "NA,NA,NA,NA,NA,NA", "NA,?,-,null,n/a,."])
def test_a_first_row_of_missing_cells_is_not_the_header(write, first):
    fit = gradfit.fit(write(f"{NAMES}{first}\n{ROWS}"))
    assert fit.terms[1:] == ["year", *"abcd"]
    np.testing.assert_allclose(fit.theta, THETA)


def test_a_single_new_row_under_its_units(write):
    fit = gradfit.fit({"x": [1, 2, 4], "y": [3, 5, 9]})
    np.testing.assert_allclose(fit.predict(write("x,y\n(m),(kg)\n10,0\n")), [21])


@pytest.mark.parametrize("n_rows", [30, 60_000])
@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("region,2019,2020", "{word},{a:.4f},{b:.4f}"),
        ("2019,2020", "{whole}000,{b:.0f}"),
        ("400,410", "{whole},{b:.0f}"),
        ("0,1", "{a:.4f},{b:.4f}"),
        ("0,5;1,5", "{whole},25;{b:.0f},75"),
        (",y", "{a:.4f},${b:.4f}"),
    ],
)
def test_a_header_that_could_pass_the_parser_is_no_row_of_joined_files(write, header, row, n_rows):
    numbers = np.random.default_rng(0).uniform(2, 9, (n_rows, 2))
    rows = "".join(row.format(word="uv"[at % 2], whole=at % 7, a=a, b=b) + "\n" for at, (a, b) in enumerate(numbers))
    paths = (write(f"{header}\n{rows}{between}{rows}") for between in (header + "\n", ""))
    joined, clean = (gradfit.fit(path, header=True) for path in paths)
    assert (joined.n_rows, joined.rows_dropped, joined.terms) == (2 * n_rows, 0, clean.terms)
    np.testing.assert_allclose(joined.theta, clean.theta, atol=1e-12)


@pytest.mark.parametrize("ending", ["", "NA,1\n", "\n# checked\n"])
@pytest.mark.parametrize("most", [2, 900])
def test_rows_that_equal_a_header_of_small_numbers_are_data(write, most, ending):
    numbers = np.vstack([np.random.default_rng(0).integers(most, size=(400, 2)), [[0, 1]] * 3])
    fit = gradfit.fit(write("0,1\n" + "".join(f"{x},{y}\n" for x, y in numbers) + ending), header=True)
    assert fit.n_rows == len(numbers)
    np.testing.assert_allclose(fit.theta, np.polyfit(*numbers.T, 1)[::-1])
