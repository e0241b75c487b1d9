"""Which sign divides the fields, where the cells hold others."""

import numpy as np
import pandas as pd
import pytest

import gradfit
from gradfit.errors import DataError


def simulated(n_rows):
    generator = np.random.default_rng(0)
    table = pd.DataFrame({"home city": np.resize(["Lyon", "New York"], n_rows)})
    table["floor area"], table["price"] = generator.integers(10**6, 2 * 10**6, (2, n_rows))
    design = np.c_[np.ones(n_rows), table["home city"] == "New York", table["floor area"] / 1e6]
    return table, np.linalg.lstsq(design, table["price"])[0] / [1, 1, 1e6]


def lines(table, separator, number="{}"):
    rows = [table.columns, *([city, *map(number.format, rest)] for city, *rest in table.to_numpy())]
    return [separator.join(row) + "\n" for row in rows]


@pytest.mark.parametrize("n_rows", [10, 300, 1500])
@pytest.mark.parametrize("separator", [";", "\t", "|", " \t ", "   "])
def test_commas_in_every_number_divide_nothing(write, n_rows, separator):
    table, theta = simulated(n_rows)
    fit = gradfit.fit(write("".join(lines(table, separator, "{:,}"))))
    assert fit.terms == ["intercept", "home city=New York", "floor area"]
    np.testing.assert_allclose(fit.theta, theta)


@pytest.mark.parametrize("title", ["", "Table 3.1\n(all figures rounded)\n", "Prices in two cities\n"])
def test_a_printed_frame_keeps_the_spaces_in_its_cells(write, title):
    table, theta = simulated(12)
    path = write(f"{title}{table.to_string(index=False, col_space=12)}\nSource: own survey\n")
    fit = gradfit.fit(path, "price")
    np.testing.assert_allclose(fit.theta, theta)
    np.testing.assert_allclose(fit.predict(path), fit.predict(table))


def test_a_gap_in_lined_up_columns_shifts_no_cell(write):
    rows = lines(simulated(12)[0], "   ")
    rows[5] = "Lyon             1500000\n"
    with pytest.raises(DataError, match=r"Line 6 .* has 2 fields"):
        gradfit.fit(write("".join(rows)), "floor area", features="home city")


@pytest.mark.parametrize("title", ["", "房价表\n", "房价表，2023\n\n"])
@pytest.mark.parametrize("signs", [["，"], [" ， "], ["；"], ["，", ","], [",", ",", "，"]])
def test_full_width_signs_below_a_title_or_among_plain_ones(write, title, signs):
    table, theta = simulated(12)
    rows = [line.replace("@", signs[at % len(signs)]) for at, line in enumerate(lines(table, "@"))]
    np.testing.assert_allclose(gradfit.fit(write(title + "".join(rows))).theta, theta)


def test_full_width_commas_in_cells_stay_there(write):
    rows = "".join(f"{['北京，朝阳', '上海'][row % 2]},{row}\n" for row in range(10))
    fit = gradfit.fit(write(f"销售表，2023\n城市,销量\n{rows}"))
    assert fit.terms == ["intercept", "城市=北京，朝阳"]
    np.testing.assert_allclose(fit.theta, [5, -1])


@pytest.mark.parametrize("edge", [",", "|"])
def test_predicting_from_text_cells_between_empty_edges(write, edge):
    rows = [("shop", "sales"), *(("AB"[row % 2], str(row)) for row in range(10))]
    path = write(
        "".join(edge.join(["", *row, ""]) + "\n" for row in [(str(at or ""), *r) for at, r in enumerate(rows)])
    )
    np.testing.assert_allclose(gradfit.fit(path).predict(path), [4, 5] * 5)


def test_a_repeated_header_is_no_level_where_columns_go_unread(write):
    part = "shop,sold,staff\n" + "A,yes,1\nA,no,2\nA,no,3\nB,yes,4\nB,no,5\n"
    fit = gradfit.fit(write(part * 2), "sold", features="shop")
    assert fit.n_rows == 10
    np.testing.assert_allclose(fit.theta, [-np.log(2), np.log(2)])


@pytest.mark.parametrize("form", ["{}", "{} €"])
def test_points_that_only_thousands_explain_are_put_to_the_user(write, form):
    path = write("x\ty\n" + "".join(f"{x}\t{form.format(y)}\n" for x, y in enumerate(["500", "10.500", "20.500"])))
    with pytest.raises(DataError, match="--decimal comma"):
        gradfit.fit(path)
    np.testing.assert_allclose(gradfit.fit(path, decimal="comma").theta, [500, 10_000])


@pytest.mark.parametrize("cells", [["1", "1.250", "2.500"], ["100", "2.120", "3.25"], ["100", "1.125", "1.375"]])
def test_three_decimals_are_otherwise_a_fraction(write, cells):
    fit = gradfit.fit(write("x,y\n" + "".join(f"{x},{y}\n" for x, y in enumerate(cells))))
    np.testing.assert_allclose(fit.theta, np.polyfit(range(3), list(map(float, cells)), 1)[::-1], atol=1e-12)


def test_two_spaces_in_every_row_of_a_ragged_file_divide_nothing(write):
    rows = "".join(f"2024-01-{day:02}  00:00,{2 * day}{',7' * (day % 4 > 0)}\n" for day in range(1, 13))
    fit = gradfit.fit(write(f"time,y,other\n{rows}"), "y", features="time")
    assert fit.n_rows == 12
    assert fit.theta[1] == pytest.approx(2)


def test_a_full_width_comma_does_not_make_up_for_a_missing_cell(write):
    rows = "甲，乙,1\n" * 3 + "甲，乙,1,5\n甲，乙,2,7\n丙,1,3\n丙,3,7\n" + "丙,2,5\n" * 4
    np.testing.assert_allclose(gradfit.fit(write(f"kind,x,y\n{rows}")).theta, [1, 2, 2])


@pytest.mark.parametrize("n_rows", [12, 3000])
@pytest.mark.parametrize("remark", ["# note", "Source: survey", "(12 rows)", "注： 估计"])
@pytest.mark.parametrize("row", ["{at} {y}", "{word} {y}", "{word} {answer}"])
def test_a_remark_of_as_many_words_as_a_row_has_cells_is_no_row(write, row, remark, n_rows):
    cells = ({"at": at % 9, "y": at % 5, "word": "uv"[at % 2], "answer": at % 3 == 0} for at in range(n_rows))
    clean = "x y\n" + "".join(row.format(**each) + "\n" for each in cells)
    fit, peer = gradfit.fit(write(f"{clean}{remark}\n")), gradfit.fit(write(clean.replace(" ", ",")))
    assert (fit.n_rows, fit.terms) == (n_rows, peer.terms)
    np.testing.assert_allclose(fit.theta, peer.theta, atol=1e-12)


@pytest.mark.parametrize("gap", [" ", "   "])
@pytest.mark.parametrize("named", [True, False])
@pytest.mark.parametrize("row", ["{a};{b}", "{at};{b}", "{a};{at}", "{word};{a};{b}", "2024-01-{day:02};{a};{b}"])
def test_decimal_commas_between_spaces_divide_nothing(write, row, named, gap):
    numbers = np.random.default_rng(0).normal(0, 50, (20, 2))
    rows = [
        row.format(a=f"{a:.4f}", b=f"{b:.4f}", at=at * at, day=at + 1, word="uv"[at % 2])
        for at, (a, b) in enumerate(numbers)
    ]
    text = "\n".join([";".join("pqr"[: row.count(";") + 1])] * named + rows)
    fit, clean = gradfit.fit(write(text.replace(".", ",").replace(";", gap))), gradfit.fit(write(text))
    assert fit.terms == clean.terms
    np.testing.assert_allclose(fit.theta, clean.theta, rtol=1e-12)


@pytest.mark.parametrize(
    "cell", ["shop {two}", "Mar {day} 2024", "{day} Mar 2024", "2024-03-{day:02} 12:00", "{day} 500"]
)
@pytest.mark.parametrize("row", ["{cell},{y}", "{x},{cell},{y}"])
def test_spaces_in_a_cell_divide_nothing(write, row, cell):
    rows = (row.format(cell=cell.format(two=at % 2, day=at + 1), x=at * at, y=at % 5) for at in range(20))
    path = write("\n".join(rows))
    np.testing.assert_array_equal(gradfit.fit(path).theta, gradfit.fit(path, separator=",").theta)


@pytest.mark.parametrize("separator", [",\t", ";\t\t", " |\t"])
def test_tabs_after_a_separator_only_line_the_cells_up(write, separator):
    text = "t,x,shop,y\n" + "".join(f"{at}:02:03,{at % 7}.25,{'uv'[at % 2]},{at % 5}\n" for at in range(20))
    fit, clean = gradfit.fit(write(text.replace(",", separator))), gradfit.fit(write(text))
    assert fit.terms == clean.terms == ["intercept", "t", "x", "shop=v"]
    np.testing.assert_allclose(fit.theta, clean.theta, rtol=1e-12)
