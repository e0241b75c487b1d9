"""What can be read in two ways, or in none, gets a message that names the cause and the flag."""

import numpy as np
import pytest

import gradfit
from gradfit.errors import DataError, GradfitError, OptionError

GROUPED = 'x,y\n"1,000",1\n"2,000",2\n"4,000",4\n'
DAYS = "day,y\n01/01/2024,1\n01/02/2024,2\n01/03/2024,3\n"
SHOPS = "shop,x,y\nA,1,3\nB,2,5\nC,3,7\nD,4,9\nE,5,11\n"


@pytest.mark.parametrize(
    ("text", "message", "option", "theta"),
    [
        (GROUPED, "'1,000' in line 2.*--decimal", {"decimal": "point"}, [0, 0.001]),
        (GROUPED, "ambiguous", {"decimal": "comma"}, [0, 1]),
        ("x;y\n1.000;1\n2.000;2\n4.000;4\n", "--decimal", {"decimal": "comma"}, [0, 0.001]),
        (DAYS, "'01/01/2024' in line 2.*--date-order mdy", {"date_order": "mdy"}, [-19722, 1]),
        ("g,y\nAA,1\nAa,2\naa,4\nAA,1\nAa,2\naa,4\n", "--letter-case keep", {"letter_case": "keep"}, [1, 1, 3]),
        ("x,y\n1,1,3\n2,5,11\n3,2,5\n", "fewer names.*--row-names", {"row_names": True}, [1, 2]),
        ("2019,2020\n1.5,4\n2.5,6\n3,7\n", "--header", {"header": True}, [1, 2]),
        ("0,1,2\n1.5,0,4\n2.5,1,6\n3,0,7\n1,1,3\n", "--no-header", {"header": True}, [1, 2, 0]),
        (SHOPS + "Total,20,41\n", "line 7.*does not add up.*--totals keep", {"totals": "keep"}, [1, 2]),
        (SHOPS + "Average,3,1\n", "does not add up", {"totals": "drop"}, [1, 2]),
        (SHOPS + "Min,1,3\nMax,5,12\n", "2 rows.*--totals drop", {"totals": "drop"}, [1, 2]),
        (SHOPS.replace("C,", "Subtotal,3,8\nC,") + "Total,15,35\n", "--totals drop", {"totals": "drop"}, [1, 2]),
        (SHOPS.replace("C,", "East Total,3,8\nC,") + "西区 汇总,12,27\n", "2 rows", {"totals": "drop"}, [1, 2]),
        ("x,y\n10,20\n1,2\n2,4\n3,6\n4,8\n", "first row.*--totals keep", {"totals": "keep"}, [0, 2]),
        ("x,y\n1,2\n2,4\n3,6\n4,8\n10,20\n", "last row.*--totals keep", {"totals": "keep"}, [0, 2]),
        ("x,y\n1,3\n2,5\nn.d.,6\n3,7\n", "--missing", {"missing": ["n.d."]}, [1, 2]),
        ("x,y\n1,3\n2,5\n3+,6\n1,3\n", "--categories", {"categories": "x"}, [3, 2, 3]),
    ],
)
def test_a_doubt_and_the_flag_that_settles_it(write, text, message, option, theta):
    with pytest.raises(DataError, match=message):
        gradfit.fit(write(text))
    np.testing.assert_allclose(gradfit.fit(write(text), **option).theta, theta, atol=1e-8)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x,y\n1,2\n2,3\nabout 3,5\n4,4\n", "'x' has 'about 3' in line 4"),
        ("x,y\n1,2\n2,3\n3,five\n4,4\n", "'y' has 'five' in line 4"),
        ("x,y\n1,1.5\n2,2.5\n3,n.d.\n4,n.d.\n5,n.d.\n", "'y' has 'n.d.' in line 4"),
        ("x,y\nnil,2\n2,3\n3,5\n4,4\n", "'x' has 'nil' in line 2"),
        ('Title\n\nn,x,y\n"a\nb",1,2\n\n# note\nc,2,3\nd,3,5\ne,4,oops\n', "'oops' in line 10"),
        ("x,y\n1,2\n2,3\ninf,5\n", "infinity in line 4"),
        ("x,y\n1,2\n2,3\n3,1,500\n4,4\n", "Line 4 .* has 3 fields"),
        ("x y z\n1 2 3\n2 3\n3 1 5\n4 4 4\n", "Line 3 .* has 2 fields"),
        ('g,y\na,2\nb,3\n"a,5\nb,4\na,1\n', "Cannot split line 4"),
        ('x,y\n1.5,2\n2.5,3\n"3,5",5\n', "'3,5' in line 4"),
        ("x,y\n$1,2\n$2,3\n€3,5\n", "mixes"),
        ("x,y\n1k,2\n2k,3\n3k,5\n4k,1\n500,4\n5k,2\n6k,2\n7k,2\n8k,2\n9k,2\n", "'500' in line 6.*in 'k'"),
        ("d,y\n2024-01-01,2\n2024-02-30,3\n2024-03-01,5\n", "'2024-02-30' in line 3.*not a date"),
        ("x,x,y\n1,2,3\n2,3,5\n", "all called 'x'"),
        ("x,y\n1,\n,2\n", "every row has a missing cell"),
        ("x,1,2,3,4,5\ny,2.5,4,6,8,11\n", "on its side"),
        ("温度 20 25 30 35\n产量 7.5 8 9.5 11\n湿度 50 61 55 70\n", "on its side"),
        ("g,x,y\na,1,2\n同上,2,3\nb,3,5\n同上,4,4\n", "'同上', which stands for the cell above"),
        ("y\n1\n2\n", "no feature"),
        ("x,y\n", "no rows"),
        ("", "no rows"),
        ("x,name\n" + "".join(f"{n},n{n}a\n" for n in range(30)), "--target"),
        (",".join(["1"] * 20_001), "20,000 fields"),
    ],
    ids=lambda value: value[:24],
)
def test_a_refusal_names_its_cause(write, text, message):
    with pytest.raises(DataError, match=message):
        gradfit.fit(write(text))


@pytest.mark.parametrize(
    ("header", "row", "options"),
    [
        ("c,x,y", lambda n: f"{f'group {n}' * (n % 5 == 0)},{n},{2 * n}", {}),  # merged cells
        ("x,c,y", lambda n: f"{n},{'x' * (n % 3 == 0)},{2 * n}", {}),  # ticks
        ("x,y,c", lambda n: f"{n},{2 * n},{'late' * (n == 3)}", {}),
        ("x,y,c", lambda n: f"{n},{2 * n},{'14.5' * (n == 0)}", {}),  # a sum worked out beside the table
        ("x,y,c", lambda n: f"{n},{2 * n},{'14.5' * (n == 0)}", {"target": "y"}),
    ],
)
def test_a_column_that_was_not_asked_for_cannot_drop_most_rows(write, header, row, options):
    path = write("\n".join([header, *map(row, range(30))]))
    with pytest.raises(DataError, match=r"'c',? has no value in \d+ of 30 rows"):
        gradfit.fit(path, **options)
    np.testing.assert_allclose(gradfit.fit(path, "y", features="x").theta, [0, 2], atol=1e-12)


def test_a_named_column_can(write):
    fit = gradfit.fit(write("x,y\n" + "".join(f"{'ab'[n % 2] * (n < 4)},{2 * n}\n" for n in range(30))), features="x")
    assert (fit.n_rows, fit.rows_dropped) == (4, 26)


def test_a_wrong_name_or_path_gets_the_nearest(write):
    path = write("distance,accuracy\n1,2\n2,3\n")
    with pytest.raises(DataError, match="Did you mean 'accuracy'"):
        gradfit.fit(path, "acuracy")
    with pytest.raises(DataError, match=f"Did you mean '{path.name}'"):
        gradfit.fit(path.with_suffix(".cvs"))


@pytest.mark.parametrize(
    "option",
    [
        {"decimal": "dot"},
        {"encoding": "base64"},
        {"separator": ";;"},
        {"skip": -1},
        {"header": "yes"},
        {"features": ["x", "x"]},
        {"features": "y"},
        {"target": "y", "weights": "y"},
        {"target": [1, 2]},
    ],
)
def test_bad_options(write, option):
    with pytest.raises(OptionError):
        gradfit.fit(write("x,y\n1,2\n2,3\n"), **option)


def test_a_message_cannot_drive_the_terminal(write):
    with pytest.raises(GradfitError) as caught:
        gradfit.fit(write("x\x1b[2J,y\n1,2\n2,3\n\x1b[31mred,5\n"))
    assert str(caught.value).isprintable()


def test_one_file_does_not_settle_the_marks_of_another(write):
    points, commas = write("x,y\n1.5,2\n2.5,3\n"), write("x;y\n1,250;2\n2,125;3\n")
    with pytest.raises(DataError, match="'1,250' in line 2"):
        gradfit.fit([points, commas])
    with pytest.raises(DataError, match="--decimal"):
        gradfit.fit(points).predict(commas)
    with pytest.raises(DataError, match="--decimal"):
        gradfit.fit(write("x;y\n1,5;2\n2,5;3\n")).predict(write("x,z\n1.250,a\n"))


def test_a_model_refuses_a_unit_that_it_was_not_fitted_in(write):
    with pytest.raises(DataError, match="'1k' in line 2"):
        gradfit.fit(write("x,y\n1000,2\n2000,3\n")).predict(write("x\n1k\n2k\n3k\n4k\n"))


@pytest.mark.parametrize("n_rows", [20, 3000])
@pytest.mark.parametrize("closing", [["Min", "Max"], ["Mean", "SD"], ["Median"], ["标准差"]])
def test_statistics_under_a_table_of_any_length(write, n_rows, closing):
    rows = [f"case {n},{n},{2 * n}" for n in range(n_rows)] + [f"{label},5,-7" for label in closing]
    path = write("\n".join(["name,x,y", *rows]))
    with pytest.raises(DataError, match="--totals drop"):
        gradfit.fit(path)
    np.testing.assert_allclose(gradfit.fit(path, totals="drop").theta, [0, 2], atol=1e-9)


@pytest.mark.parametrize("last", ["Max", "SD"])
def test_a_last_row_that_may_be_a_name_is_data(write, last):
    rows = "".join(f"case {n},{n},{2 * n}\n" for n in range(20))
    assert gradfit.fit(write(f"name,x,y\n{rows}{last},5,-7\n")).n_rows == 21
