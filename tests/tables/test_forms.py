"""A file as people save or type it gives the result of the clean one."""

import bz2
import datetime
import decimal
import gzip
import io
import lzma

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xlsxwriter

import gradfit
from gradfit.data.tables.opening import open_table
from gradfit.data.tables.options import ReadOptions
from gradfit.errors import DataError, OptionError

X = np.array([1200, 2350, 3100, 4975, 5020, 6640, 7115, 18300, 9905, 10450])
Y = np.array([3.5, -4.25, 7.0, 8.75, 11.5, -13.25, 12.0, 31.5, 17.75, 23.0])
LINE = np.polyfit(X, Y, 1)[::-1]


def rows(pattern="{x},{y}", end="\n"):
    """`x` and `y` are plain; `gx` has its thousands grouped by points, and `cy` a decimal comma."""
    return "".join(
        pattern.format(x=x, y=y, gx=f"{x:,}".replace(",", "."), cy=str(y).replace(".", ","), n=n, size=abs(y)) + end
        for n, (x, y) in enumerate(zip(X.tolist(), Y.tolist(), strict=True), 1)
    )


CLEAN = "x,y\n" + rows()
ACCOUNTS = "".join(f"{x},{f'({-y})' if y < 0 else y}\n" for x, y in zip(X, Y, strict=True))
FORMS = {
    "clean": CLEAN,
    "no final line end": CLEAN.rstrip(),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "mixed line ends": "x,y\r" + rows(end="\r\n") + "\n",
    "DOS end of file": CLEAN + "\x1a",
    "byte-order mark": "\ufeff" + CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "aligned": "     x        y\n" + rows("{x:6} {y:8}"),
    "tabs and spaces": "x \t y\n" + rows(" {x}\t\t{y} "),
    "semicolons": "x;y\n" + rows("{x};{cy}"),
    "German": "x;y\n" + rows("{gx};{cy} €"),
    "French": "x;y\n" + rows("{gx};{cy}").replace(".", "\u202f"),
    "Swiss": "x;y\n" + rows("{x:,};{y}").replace(",", "'"),
    "quoted decimal commas": "x,y\n" + rows('{x},"{cy}"'),
    "tabs and decimal commas": "x\ty\n" + rows("{x}\t{cy}"),
    "thousands": "x,y\n" + rows('"{x:,}",{y}'),
    "currency": "x,y\n" + rows('"${x:,}.00",{y}'),
    "accounting negatives": "x,y\n" + ACCOUNTS,
    "true minus signs": CLEAN.replace("-", "−"),
    "percentages": "x,y\n" + rows("{x},{y:.0%}"),
    "units": "x,y\n" + rows("{x} kg,{y}"),
    "exponents": "x,y\n" + rows("{x:.6E},{y:+}"),
    "Fortran": "x y\n" + rows("{x:.6E} {y}").replace("E", "D"),
    "kept as text": "x,y\n" + rows('="{x}",\'{y}'),
    "full-width digits": CLEAN.replace("1", "１"),
    "full-width commas": CLEAN.replace(",", "，"),
    "a full-width comma in the header": "x，y\n" + rows(),
    "full-width semicolons": CLEAN.replace(",", "；"),
    "full-width spaces": CLEAN.replace(",", "\u3000"),
    "full-width and plain spaces": "x\u3000y\n" + rows("{x}\u3000 {y}"),
    "enumeration commas": CLEAN.replace(",", "、"),
    "all quoted": '"x","y"\n' + rows('"{x}","{y}"'),
    "spaces before quotes": '"x", "y"\n' + rows('"{x}", "{y}"'),
    "spaces and case": " X , Y \n" + rows(" {x} , {y} "),
    "trailing separators": CLEAN.replace("\n", ",,\n"),
    "empty first column": ",x,y\n" + rows(",{x},{y}"),
    "empty rows": "\n\nx,y\n\n" + rows(end="\n,\n\n"),
    "titles": "Sales, 2024\nAll regions\n\n" + CLEAN,
    "a word above aligned columns": "Results\nx y\n" + rows("{x} {y}"),
    "padded titles": "Report,\n,\n" + CLEAN,
    "comments": "# by hand, in 2024\n" + CLEAN.replace("\n5020", "\n# checked\n5020") + "# end\n",
    "header as NumPy writes it": "# x y\n" + rows("{x} {y}"),
    "separator as Excel names it": "sep=;\nx;y\n" + rows("{x};{y}"),
    "row of units": "x,y\n(m),(kg)\n" + rows(),
    "Markdown": "| x | y |\n|---|--:|\n" + rows("| {x} | {y} |"),
    "psql": " x | y\n---+---\n" + rows(" {x} | {y}") + "(10 rows)\n",
    "MySQL": "+---+---+\n| x | y |\n+---+---+\n" + rows("| {x} | {y} |") + "+---+---+\n10 rows in set (0.00 sec)\n",
    "footnotes": CLEAN + '\n"Source: a survey, 2024",\nNotes: provisional\n',
    "Chinese footnotes": CLEAN + "注：初步核算数,\n数据来源：年鉴,\n",
    "a footnote under aligned columns": "x y\n" + rows("{x} {y}") + "Source: a survey of 2024\n",
    "remarks like footnotes": "remark,x,y\n" + rows("Note: case {n},{x},{y}"),
    "a few remarks": "x,Remarks,y\n" + rows("{x},,{y}").replace("3100,", "3100,late").replace("7115,", "7115,late"),
    "a few Chinese remarks": "x,备注,y\n" + rows("{x},,{y}").replace("3100,", "3100,复测"),
    "students' numbers": "学号,x,y\n" + rows("2021{n:03},{x},{y}"),
    "row numbers with a bracket": "No,x,y\n" + rows("{n}),{x},{y}"),
    "saved twice by pandas": ",Unnamed: 0,id,x,y\n" + rows("{n},{n},{n},{x},{y}"),
    "numbered columns": "x,y\n(1),(2)\n" + rows(),
    "total beside the row numbers": "No,name,x,y\n" + rows("{n},shop {n},{x},{y}") + f",合计,{X.sum()},{Y.sum()}\n",
    "row numbers": "No,x,y\n" + rows("{n},{x},{y}"),
    "unnamed row numbers": ",x,y\n" + rows("{n},{x},{y}"),
    "Chinese row numbers": "编号,x,y\n" + rows("{n},{x},{y}"),
    "free text": "remark,x,y\n" + rows('"line {n},\nwith ""quotes""",{x},{y}'),
    "inch marks": "name,x,y\n" + rows('pipe no. {n} of 5",{x},{y}'),
    "names like comments": "site,x,y\n" + rows("//host{n}.example,{x},{y}"),
    "total": "name,x,y\n" + rows("shop {n},{x},{y}") + f"Total,{X.sum()},{Y.sum()}\n",
    "grand totals": "name,x,y\n" + rows("shop {n},{x},{y}") + f"Grand Totals,{X.sum()},{Y.sum()}\n",
    "total first": f"name,x,y\n合计,{X.sum()},{Y.sum()}\n" + rows("shop {n},{x},{y}"),
    "total in a numeric column": CLEAN + f"Total,{Y.sum()}\n",
    "average": "name,x,y\n" + rows("shop {n},{x},{y}") + f"Average,{X.mean()},{Y.mean()}\n",
}


def check(fit):
    assert fit.n_rows == len(X)
    np.testing.assert_allclose(fit.theta, LINE, rtol=1e-10)


@pytest.mark.parametrize("form", FORMS)
def test_an_ordinary_form(write, form):
    path = write(FORMS[form])
    check(fit := gradfit.fit(path))
    assert fit.rows_dropped == 0
    check(gradfit.fit(path, "y", features="x"))


@pytest.mark.parametrize("form", FORMS)
def test_an_ordinary_form_in_small_pieces(write, monkeypatch, form):
    monkeypatch.setattr("gradfit.data.tables.text.PIECE_BYTES", 16)
    check(gradfit.fit(write(FORMS[form])))


@pytest.mark.parametrize("form", FORMS)
def test_a_model_reads_an_ordinary_form(write, form):
    predicted = gradfit.fit(write(FORMS["units" if form == "units" else "clean"])).predict(
        write(FORMS[form]), **{"decimal": "comma"} if form == "German" else {}
    )
    np.testing.assert_allclose(predicted[~np.isnan(predicted)], LINE[0] + LINE[1] * X)


@pytest.mark.parametrize("pattern", ["{x},{y}", "{x};{cy}", "{x}\t{y}", "  {x}  {y}", "{x} kg,{y} m", "{x}米,{y}元"])
def test_no_header(write, pattern):
    check(fit := gradfit.fit(write(rows(pattern))))
    assert fit.terms == ["intercept", "x1"]


@pytest.mark.parametrize(
    ("encoding", "names", "named"),
    [
        ("utf-8", "面积,价格", None),
        ("utf-8-sig", "面积,价格", None),
        ("gbk", "面积,价格", "GB18030"),
        ("utf-16", "Größe,Preis", "UTF-16"),
        ("cp1252", "Größe,Preis €", "CP1252"),
    ],
)
def test_encodings(write, encoding, names, named):
    feature, target = names.split(",")
    check(fit := gradfit.fit(write(f"{names}\n{rows()}", encoding), target, features=feature))
    assert named in str(fit) if named else not fit.notes


def test_a_named_encoding(write):
    check(gradfit.fit(write("площадь,цена\n" + rows(), "cp1251"), "цена", encoding="cp1251"))


@pytest.mark.parametrize("module", [gzip, bz2, lzma])
def test_compressed_whatever_the_suffix(write, module):
    check(gradfit.fit(write(module.compress(FORMS["German"].encode()))))
    with pytest.raises(DataError, match="Cannot read"):
        gradfit.fit(write(module.compress(CLEAN.encode())[:-12]))


def test_parquet(tmp_path, write):
    pl.DataFrame({"x": X, "y": Y}).write_parquet(path := tmp_path / "table [1].parquet")
    check(gradfit.fit(path))
    with pytest.raises(DataError, match="Cannot read"):
        gradfit.fit(write(path.read_bytes()[:-20]))


@pytest.mark.parametrize("stream", [io.StringIO(CLEAN), io.BytesIO(CLEAN.encode())])
def test_an_open_file(stream):
    check(gradfit.fit(open_table(stream, None, None, None, loss="auto", reading=ReadOptions())))


@pytest.fixture
def workbook(tmp_path):
    with xlsxwriter.Workbook(path := tmp_path / "book.xlsx", {"default_date_format": "dd/mm/yyyy"}) as book:
        book.add_worksheet("About").write(0, 0, "Figures for 2024")
        sheet = book.add_worksheet("销售")
        sheet.merge_range(1, 1, 1, 3, "Sales by shop")
        sheet.write_row(3, 1, ["shop", "x", "y"])
        for row, (x, y) in enumerate(zip(X, Y, strict=True), 4):
            sheet.write_row(row, 1, [f"shop {row}", str(x) if row % 3 else x, y])
        sheet.write_row(15, 1, ["Total", X.sum(), Y.sum()])
        sheet = book.add_worksheet("Days")
        sheet.write_row(0, 0, ["day", "y"])
        for row, (x, y) in enumerate(zip(X.tolist(), Y, strict=True), 1):
            sheet.write_row(row, 0, [datetime.date(1970, 1, 1) + datetime.timedelta(x), y / 7e9])
        sheet = book.add_worksheet("Slip")
        for row, cells in enumerate([["x", "y"], [1, 2], [2, 3], ["three", 5], [4, 4]], 2):
            sheet.write_row(row, 0, cells)
    return path


def test_a_workbook_with_titles_and_a_total(workbook):
    check(fit := gradfit.fit(workbook))
    assert "sheet '销售'" in str(fit)


@pytest.mark.parametrize("sheet", ["Days", "days", 3, "3"])
def test_a_sheet_keeps_its_dates_and_all_its_digits(workbook, sheet):
    np.testing.assert_allclose(gradfit.fit(workbook, sheet=sheet).theta, LINE / 7e9, rtol=1e-12)


def test_mistakes_about_sheets(workbook, write):
    with pytest.raises(DataError, match=r"'three' in line 6 of sheet 'Slip'"):
        gradfit.fit(workbook, sheet="Slip")
    with pytest.raises(DataError, match="Did you mean 'Days'"):
        gradfit.fit(workbook, sheet="Dais")
    with pytest.raises(DataError, match="as a workbook"):
        gradfit.fit(write(workbook.read_bytes()[:500]))
    with pytest.raises(OptionError, match="--sheet"):
        gradfit.fit(write(CLEAN), sheet=1)


@pytest.mark.parametrize(
    "form",
    ["%Y-%m-%d", "%Y/%m/%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d-%b-%y", '"%B %d, %Y"', "%Y年%m月%d日", "%F 00:00"],
)
def test_dates_are_days_from_1970(write, form):
    days = [(datetime.date(1970, 1, 1) + datetime.timedelta(x)).strftime(form) for x in X.tolist()]
    check(gradfit.fit(write("day,y\n" + "".join(f"{day},{y}\n" for day, y in zip(days, Y, strict=True)))))


def test_times_and_offsets(write):
    fit = gradfit.fit(write("t,y\n1970-01-01,0\n1970-01-02,24\n1970-01-03,48\n"))
    hours = fit.predict(write("t\n1970-01-01T06:30:00Z\n1970-01-01 6:00 PM\n1970-01-02T00:00:00+02:00\n"))
    np.testing.assert_allclose(hours, [6.5, 18, 22])


def test_an_open_file_is_a_table():
    assert gradfit.fit(io.StringIO("a,b\n1,3\n2,5\n4,9\n")).equation() == "b = 1 + 2 * a"


@pytest.mark.parametrize("padded", [False, True])
@pytest.mark.parametrize("n_above", [0, 60, 190, 400])
def test_a_wide_table_is_found_under_a_long_preamble(tmp_path, n_above, padded):
    rows = np.random.default_rng(0).normal(size=(700, 121)).round(3)
    above = [f"Setting {line},on" + "," * 119 * padded for line in range(n_above)]
    table = [",".join(f"c{column}" for column in range(121)), *(",".join(map(str, row)) for row in rows)]
    (tmp_path / "export.csv").write_text("\n".join(above + table))
    np.testing.assert_allclose(gradfit.fit(tmp_path / "export.csv").theta, gradfit.fit(rows[:, :-1], rows[:, -1]).theta)


@pytest.mark.parametrize(("style", "unit"), [("hh:mm:ss", 1 / 86_400), ("[h]:mm:ss", 1 / 1000), ("[h]:mm", 1 / 96)])
def test_times_in_a_sheet_are_days_as_the_sheet_has_them(tmp_path, style, unit):
    with xlsxwriter.Workbook(tmp_path / "times.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["x", "y"])
        sheet.write_column(1, 0, X * unit, book.add_format({"num_format": style}))
        sheet.write_column(1, 1, Y)
    np.testing.assert_allclose(gradfit.fit(tmp_path / "times.xlsx").theta, LINE / [1, unit], rtol=1e-9)


@pytest.mark.parametrize("kind", [float, decimal.Decimal])
def test_fractions_as_objects_are_numbers(kind):
    x, y = (pd.Series([*map(kind, values.tolist()), None], dtype=object) for values in (X, Y))
    x[0] = int(X[0])
    for fit in (gradfit.fit(pd.DataFrame({"x": x, "y": y})), gradfit.fit(x.to_frame("x"), y.to_numpy())):
        np.testing.assert_allclose(fit.theta, LINE, rtol=1e-12)
        assert fit.rows_dropped == 1


def test_durations_as_objects_are_days():
    check(gradfit.fit(pd.DataFrame({"x": pd.Series(map(datetime.timedelta, X.tolist()), dtype=object), "y": Y})))


def test_a_first_row_of_words_that_return_below_is_not_taken_for_the_header_unasked(write):
    lines = "smoker,ill\nnon-smoker,ill\nsmoker,well\nnon-smoker,well\nnon-smoker,well\n" * 3
    with pytest.raises(DataError, match=r"Line 1 .* could be the header or a row of data"):
        gradfit.fit(write(lines))
    fit = gradfit.fit(write(lines), header=False)
    assert fit.n_rows == 15
    np.testing.assert_allclose(fit.predict_proba(["smoker", "non-smoker"])[:, 0], [1 / 2, 1 / 3], rtol=1e-7)
    assert gradfit.fit(write(f"smoker,ill\n{lines}"), "ill").n_rows == 15
    for target in (None, "health"):
        assert gradfit.fit(write(f"habit,health\n{lines}" * 2), target).n_rows == 30


@pytest.mark.parametrize("first_x", ["1", "", "NA"])
def test_a_target_whose_name_is_its_first_value(write, first_x):
    lines = f"x,smoker\n{first_x},smoker\n" + "0,smoker\n0,no\n0,no\n1,smoker\n1,no\n" * 2
    fit = gradfit.fit(write(lines), "smoker")
    assert (fit.terms, fit.n_rows + fit.rows_dropped) == (["intercept", "x"], 11)
    assert fit.theta[0] == pytest.approx(np.log(1 / 2))


def test_a_title_of_two_words_above_two_columns_with_tabs(write):
    fit = gradfit.fit(write("Survey 2024\nx\tok\n" + "0\tyes\n0\tno\n0\tno\n1\tyes\n1\tno\n"))
    assert (fit.terms, fit.n_rows) == (["intercept", "x"], 5)


@pytest.mark.parametrize("target", [None, "bought"])
def test_bands_that_look_like_numbers_do_not_hide_the_first_rows(write, target):
    first = "under 18,none,bought\nunder 18,none,no\n"
    rest = "18-24,1-2,bought\n25-34,3+,no\n18-24,3+,no\n25-34,1-2,bought\nunder 18,1-2,no\n18-24,none,no\n" * 3
    fit = gradfit.fit(write(f"age,visits,bought\n{first}{rest}"), target, l2=0.1)
    assert (fit.schema.names, fit.n_rows) == (["age", "visits"], 20)
