"""However a date or an amount is written, it is read or refused; it never passes for text."""

import datetime
import operator

import numpy as np
import pandas as pd
import pytest

import gradfit
from gradfit.errors import DataError

RANDOM = np.random.default_rng(0)
N = 30
MOMENTS = [
    datetime.datetime(1995, 1, 1) + datetime.timedelta(seconds=int(s)) for s in RANDOM.integers(0, 1_000_000_000, N)
]
X, Y = RANDOM.normal(size=(2, N)).round(3)
FRENCH = "janvier février mars avril mai juin juillet août septembre octobre novembre décembre".split()  # noqa: SIM905


def table(cells):
    return "c,x,y\n" + "".join(f'"{cell}",{x},{y}\n' for cell, x, y in zip(cells, X, Y, strict=True))


def check(fit, moments):
    days = [(moment - datetime.datetime(1970, 1, 1)) / datetime.timedelta(1) for moment in moments]
    np.testing.assert_allclose(fit.theta, np.linalg.lstsq(np.c_[np.ones(N), days, X], Y)[0], rtol=1e-8)


def midnight(moment):
    return datetime.datetime.combine(moment, datetime.time())


@pytest.mark.parametrize(
    "form",
    ["%Y%m%d", "%d%b%Y", "%d%b%y", "%Y_%m_%d", "%Y年%m月%d号", "%Y 年 %m 月 %d 日", "%Y년 %m월 %d일",
     "%Y年%m月%d日 星期一", "%Y/%m/%d(月)", "%dth of %B %Y", "%d.%m.%Y.", "%F (%a)", "'%F",
     "%y年%m月%d日", "%Y／%m／%d"],
)  # fmt: skip
def test_a_day(write, form):
    check(gradfit.fit(write(table(m.strftime(form) for m in MOMENTS))), map(midnight, MOMENTS))


@pytest.mark.parametrize(
    "form",
    ["%Y%m%dT%H%M%SZ", "%Y%m%d %T", "%d%b%Y:%T", "%a %b %e %T %Y", "%a %b %d %T UTC %Y", "%F %T +0000 UTC", "%F %T,000",
     "%a %b %d %Y %T GMT+0000 (Greenwich Mean Time)", "%Y年%m月%d日%H时%M分%S秒", "%B %d, %Y at %T", "%F  %T",
     "%Y/%m/%d %I:%M:%S %p GMT+0", "%d/%b/%Y:%T +0000", "%d.%m.%Y %T Uhr"],
)  # fmt: skip
def test_a_moment(write, form):
    check(gradfit.fit(write(table(m.strftime(form) for m in MOMENTS))), MOMENTS)


@pytest.mark.parametrize(
    ("form", "halves"), [("%Y/%m/%d {}%I:%M:%S", ["上午", "下午"]), ("%F %I:%M:%S {}", ["a.m.", "p. m."])]
)
def test_halves_of_the_day(write, form, halves):
    check(gradfit.fit(write(table(m.strftime(form).format(halves[m.hour // 12]) for m in MOMENTS))), MOMENTS)


@pytest.mark.parametrize(
    ("form", "n_months"),
    [("%m/%Y", 1), ("%YM%m", 1), ("%YQ{}", 3), ("%Y-Q{}", 3), ("Q{} %Y", 3), ("%Y年第{}季度", 3)],
)
def test_a_month_or_a_quarter_is_its_first_day(write, form, n_months):
    cells = [m.strftime(form).format((m.month + 2) // 3) for m in MOMENTS]
    firsts = [datetime.datetime(m.year, m.month - (m.month - 1) % n_months, 1) for m in MOMENTS]
    check(gradfit.fit(write(table(cells))), firsts)


def test_a_model_of_dates_reads_packed_ones_from_a_frame_of_integers(write):
    path = write(table(f"{m:%Y%m%d}" for m in MOMENTS))
    fit = gradfit.fit(path)
    np.testing.assert_array_equal(fit.predict(pd.read_csv(path)), fit.predict(path))
    with pytest.raises(DataError, match="not a date"):
        fit.predict(pd.DataFrame({"c": [19000], "x": [0.0]}))


@pytest.mark.parametrize("numbers", [20240105 + np.arange(N), RANDOM.integers(19_500_000, 20_500_000, N)])
def test_other_numbers_of_eight_digits_stay_numbers(write, numbers):
    np.testing.assert_allclose(gradfit.fit(write(table(numbers))).theta, gradfit.fit(np.c_[numbers, X], Y).theta)


@pytest.mark.parametrize("unit", ["年", "℃", "岁"])
def test_few_amounts_with_a_unit_of_one_sign(write, unit):
    numbers = 20 + np.arange(N) % 3 * 5
    fit = gradfit.fit(write(table(f"{n}{unit}" for n in numbers)))
    np.testing.assert_allclose(fit.theta, gradfit.fit(np.c_[numbers, X], Y).theta)


@pytest.mark.parametrize(
    "forms",
    [["{}‰"], ["{} sq. ft."], ["{} years old"], ["{} L/100km"], ["${}k", "${}K"], ["${} million"], ["¥{}万"],
     ["{} year", "{} years", "{} Years"], ["{} kg", "{} KG", "{}Kg"], ["Rp {}"], ["{} SEK"], ["NT${}"], ["人民币{}元"],
     ["${}/mo"], ["¥{}", "{}元"], ["\u202a{}\u202c"], ["{}\u200b"]],
)  # fmt: skip
def test_an_amount(write, forms):
    numbers = np.arange(N) ** 2 / 4
    fit = gradfit.fit(write(table(forms[at % len(forms)].format(n) for at, n in enumerate(numbers))))
    np.testing.assert_allclose(fit.theta, gradfit.fit(np.c_[numbers, X], Y).theta)


@pytest.mark.parametrize("zero", "٠۰०")
def test_other_digits(write, zero):
    digits = {ord("0") + digit: ord(zero) + digit for digit in range(10)}
    fit = gradfit.fit(write(table(str(n * n).translate(digits) for n in range(N))))
    np.testing.assert_allclose(fit.theta, gradfit.fit(np.c_[np.arange(N) ** 2, X], Y).theta)


@pytest.mark.parametrize(
    ("usual", "other"),
    [("{}万元", "{}元"), ("{} mW", "{} MW"), ("{} Mb", "{} MB"), ("{} ms", "{} m"), ("{}%", "{}"), ("US${}", "HK${}"),
     ("{} kr", "{} €"), ("{}元", "${}")],
)  # fmt: skip
def test_amounts_on_two_scales_are_refused(write, usual, other):
    with pytest.raises(DataError, match="Column 'c'"):
        gradfit.fit(write(table((usual if n % 5 else other).format(n + 2) for n in range(N))))


def test_a_share_may_stand_beside_percentages(write):
    fit = gradfit.fit(write(table(f"{n}%" if n % 5 else n / 100 for n in range(N))))
    np.testing.assert_allclose(fit.theta, gradfit.fit(np.c_[np.arange(N) / 100, X], Y).theta)


def test_numbers_with_many_unread_ones_among_them(write):
    rows = "".join(f"{n if n % 3 else f'<{n}'},{n % 7},{n % 4}\n" for n in range(90))
    with pytest.raises(DataError, match="'c' has '<0'"):
        gradfit.fit(write("c,x,y\n" + rows))


TIMES = [datetime.timedelta(hours=m.hour, minutes=m.minute, seconds=m.second) for m in MOMENTS]
CLOCKS = {
    "seconds": ([f"{m:%T}" for m in MOMENTS], TIMES),
    "half days": ([f"{m:%I:%M:%S %p}" for m in MOMENTS], TIMES),
    "minutes": (
        [f"{m.hour}：{m:%M}" for m in MOMENTS],
        [t - datetime.timedelta(seconds=t.seconds % 60) for t in TIMES],
    ),
    "python": ([str(5 * t) for t in TIMES], [5 * t for t in TIMES]),
    "pandas": ([str(pd.Timedelta(5 * t - TIMES[0] * 3)) for t in TIMES], [5 * t - TIMES[0] * 3 for t in TIMES]),
    "over a day": ([f"{m.hour + 24}:{m:%M:%S}" for m in MOMENTS], [t + datetime.timedelta(1) for t in TIMES]),
    "laps": (
        [f"{m:%M:%S}.5" for m in MOMENTS],
        [datetime.timedelta(minutes=m.minute, seconds=m.second + 0.5) for m in MOMENTS],
    ),
}


@pytest.mark.parametrize("name", CLOCKS)
def test_times_are_days_as_in_a_frame(write, tmp_path, name):
    cells, times = CLOCKS[name]
    path, frame = write(table(cells)), pd.DataFrame({"c": times, "x": X, "y": Y})
    fit = gradfit.fit(path)
    check(fit, [datetime.datetime(1970, 1, 1) + time for time in times])
    assert "in days" in str(fit)
    np.testing.assert_allclose(gradfit.fit(path, "c").theta, gradfit.fit(frame, "c").theta)
    fit.save(tmp_path / "model.json")
    np.testing.assert_allclose(gradfit.load(tmp_path / "model.json").predict(path), fit.predict(frame))


def test_times_of_day_in_a_frame():
    frame = pd.DataFrame({"c": [moment.time() for moment in MOMENTS], "x": X, "y": Y})
    check(gradfit.fit(frame), [datetime.datetime(1970, 1, 1) + time for time in TIMES])


@pytest.mark.parametrize("cell", ["12:30", "5"])
def test_a_model_takes_times_only_as_it_was_fitted(write, cell):
    fit = gradfit.fit(write(table(CLOCKS["seconds"][0])))
    with pytest.raises(DataError, match="not a time as h:mm:ss"):
        fit.predict(write(f"c,x\n{cell},1\n"))


def test_a_few_times_are_categories(write):
    assert gradfit.fit(write(table(["8:30", "9:30"] * 15))).terms == ["intercept", "c=9:30", "x"]


@pytest.mark.parametrize("hours", ["", "1:"])
def test_times_in_hours_or_minutes_are_refused_where_they_are_asked_for(write, hours):
    path = write(table(f"{hours * (m.minute < 20)}{m:%M:%S}" for m in MOMENTS))
    for options in ({"target": "c"}, {"features": "c"}):
        with pytest.raises(DataError, match="looks like a time"):
            gradfit.fit(path, **options)


UNREAD = {
    "French": lambda n, m: f"{m.day} {FRENCH[m.month - 1]} {m.year}",
    "few French": lambda n, m: f"{n % 3 + 1} février 2024",
    "Spanish": lambda n, m: f"lunes, {m.day} de marzo de {m.year}",
    "a zone's name": lambda n, m: f"{m:%F %T} CST",
    "Unix with a zone's name": lambda n, m: f"{m:%a %b %d %T CST %Y}",
    "month or day": lambda n, m: f"{m:%b-%y}",
    "no year": lambda n, m: f"{m.month}月{m.day}日",
    "week": lambda n, m: f"{m:%G-W%V}",
    "plus or minus": lambda n, m: f"{n}.5 ± 0.2",
    "bracketed error": lambda n, m: f"{n}.5 (0.2)",
    "power of ten": lambda n, m: f"{n}.5×10^4",
    "feet and inches": lambda n, m: f"{n // 12 + 4}'{n % 12}",
    "hours and minutes": lambda n, m: f"{n}h {m.minute}min",
    "in Chinese": lambda n, m: f"{n}小时{m.minute}分",
    "fraction": lambda n, m: f"{n} 1/2",
    "many units": lambda n, m: f"{n} {['kg', 'g', 'lb', 'oz', 't', 'mg'][n % 6]}",
    "roughly": lambda n, m: f"约{n}",
    "as NumPy shows it": lambda n, m: f"np.float64({n - 9.5})",
    "in a list": lambda n, m: f"[{n}]",
    "between words": lambda n, m: f"单价{n}元/平米",
    "a footnote's mark": lambda n, m: f"{n}[{n % 4}]",
    "garbled": lambda n, m: f"{n}℃".encode("gbk").decode("cp1252"),
}


@pytest.mark.parametrize("form", UNREAD)
def test_what_cannot_be_read_is_refused(write, form):
    path = write(table(UNREAD[form](n, m) for n, m in enumerate(MOMENTS)))
    for options in ({}, {"features": ["c", "x"]}, {"target": "c"}):
        with pytest.raises(DataError, match="Column 'c' has"):
            gradfit.fit(path, **options)
    assert gradfit.fit(path, features="x").terms == ["intercept", "x"]


def test_unread_dates_can_be_categories(write):
    fit = gradfit.fit(write(table(f"{n % 2 + 1} février 2024" for n in range(N))), categories="c")
    assert fit.terms == ["intercept", "c=2 février 2024", "x"]


@pytest.mark.parametrize(
    "form",
    ["555-01{n:02}", "+1 (555) 010-{n:04}", "10.0.{n}.1", "CA-2016-1521{n}", "{n} {street} St", "{n}00{n}@example.com",
     "Film {n} (1995)", "{n}f{n}a-77c{n}", "#{n}", "{n}号楼{n}单元", "42:{n:02}", "{n}00{n}/2024", "2024-03-05-{n:04}",
     "shop {n}", "v1.{n}", "E{n}.9", "Smith ({n})", "POINT ({n}.5 4.25)", "INV-{n:05}", "img_{n}.png"],
)  # fmt: skip
def test_codes_and_names_are_free_text(write, form):
    fit = gradfit.fit(write(table(form.format(n=n + 1, street=FRENCH[n % 4].title()) for n in range(N))))
    assert fit.terms == ["intercept", "x"]
    assert "'c' (free text)" in str(fit)


def test_labels_that_open_with_a_number_are_categories(write):
    cells = [f"{n % 5 + 1} bed {['flat', 'house'][n % 2]}" for n in range(N)]
    assert len(gradfit.fit(write(table(cells))).terms) == 11


@pytest.mark.parametrize("levels", [["1/2", "3/4"], ["<18", ">65"], ["Jan-24", "Feb-24"], ["1班", "2班"], ["Q1", "Q2"]])
def test_a_few_such_values_are_categories(write, levels):
    assert gradfit.fit(write(table(levels * (N // 2)))).terms[1] == f"c={max(levels)}"


def test_a_model_of_percentages_refuses_them_without_their_sign(write, tmp_path):
    gradfit.fit(write(table(f"{n}%" for n in range(N)))).save(tmp_path / "model.json")
    model = gradfit.load(tmp_path / "model.json")
    np.testing.assert_array_equal(model.predict(write("c,x\n0.05,1\n")), model.predict(write("c,x\n5%,1\n")))
    with pytest.raises(DataError, match=r"'5' in line 2.*percentage with its sign"):
        model.predict(write("c,x\n5,1\n"))


@pytest.mark.parametrize(
    ("usual", "lone", "message"),
    [("${}.5", "€1.5", "mixes"), ("{} kg", "5 lb", "'5 lb' in line 3003"), ("{}.25 m", "about 5", "line 3003")],
)
def test_one_odd_cell_among_thousands(write, usual, lone, message):
    cells = [lone if n == 3001 else usual.format(n) for n in range(6000)]
    with pytest.raises(DataError, match=message):
        gradfit.fit(write("c,y\n" + "".join(f"{cell},{n % 7}\n" for n, cell in enumerate(cells))))


def test_one_cell_among_thousands_settles_the_order_of_day_and_month(write):
    days = [datetime.date(1970 + n // 144, n // 12 % 12 + 1, 13 if n == 3001 else n % 12 + 1) for n in range(6000)]
    rows = "".join(f"{day:%m/%d/%Y},{(day - datetime.date(1970, 1, 1)).days}\n" for day in days)
    np.testing.assert_allclose(gradfit.fit(write("day,y\n" + rows)).theta, [0, 1], atol=1e-8)


PACKED = ["%Y%m", "%Y%m%d", "%Y%m%d%H", "%Y%m%d%H%M", "%Y%m%d%H%M%S"]


@pytest.mark.parametrize("form", [*PACKED, "%Y%m.0", "%Y%m%d.0"])
def test_dates_packed_into_numbers(write, form):
    cells = [moment.strftime(form) for moment in MOMENTS]
    fit = gradfit.fit(path := write(table(cells)))
    check(fit, [datetime.datetime.strptime(cell, form) for cell in cells])
    np.testing.assert_array_equal(fit.predict(pd.read_csv(path)), fit.predict(path))


@pytest.mark.parametrize("width", [6, 10, 12, 14])
def test_other_numbers_that_begin_with_a_year_stay_numbers(write, width):
    numbers = np.random.default_rng(width).integers(1990 * 10 ** (width - 4), 2030 * 10 ** (width - 4), N)
    np.testing.assert_allclose(gradfit.fit(write(table(numbers))).theta, gradfit.fit(np.c_[numbers, X], Y).theta)


@pytest.mark.parametrize("form", ["{}.{:02}", "{}.{}"])
def test_months_after_a_point_are_not_taken_for_numbers_unasked(write, form):
    cells = [form.format(2021 + at // 12, at % 12 + 1) for at in range(N)]
    with pytest.raises(DataError, match="could be months or numbers"):
        gradfit.fit(write(table(cells)))
    expected = gradfit.fit(np.c_[list(map(float, cells)), X], Y).theta
    np.testing.assert_allclose(gradfit.fit(write(table(cells)), decimal="point").theta, expected)


@pytest.mark.parametrize("steps_in_a_year", [2, 4, 10, 12])
def test_fractions_of_a_year_are_numbers(write, steps_in_a_year):
    years = (2021 + np.arange(N) / steps_in_a_year).round(2)
    np.testing.assert_allclose(gradfit.fit(write(table(years))).theta, gradfit.fit(np.c_[years, X], Y).theta)


@pytest.mark.parametrize(
    ("fitted", "new", "cause"),
    [("${}", "€{}", "is in €, but was fitted in \\$"), ("{}%", "${}", "fitted in %"), ("{}", "{}%", "could mean 5 or")],
)
def test_new_rows_in_another_currency_or_scale_are_refused(write, tmp_path, fitted, new, cause):
    gradfit.fit(write(table(map(fitted.format, range(N))))).save(tmp_path / "model.json")
    with pytest.raises(DataError, match=cause):
        gradfit.load(tmp_path / "model.json").predict(write(f"c,x\n{new.format(1)},0\n"))


@pytest.mark.parametrize(("fitted", "new"), [("€{}", "0.5 EUR"), ("€{}", "0.5"), ("{}", "$0.5"), ("{}", "50%")])
def test_new_rows_that_mean_the_same_are_read(write, fitted, new):
    fit = gradfit.fit(write(table(map(fitted.format, np.arange(N) / N))))
    assert fit.predict(write(f"c,x\n{new},0\n")) == pytest.approx(fit.theta[0] + fit.theta[1] / 2)


@pytest.mark.parametrize("form", PACKED)
def test_the_excel_formula_unpacks_dates_that_the_sheet_holds_as_numbers(write, form):
    fit = gradfit.fit(path := write(table(m.strftime(form) for m in MOMENTS)))
    sheet = {
        "INT": int,
        "MOD": operator.mod,
        "DATE": lambda *ymd: (datetime.date(*ymd) - datetime.date(1899, 12, 30)).days,
    }
    value = eval(fit.equation("excel")[1:], sheet | {"A2": int(MOMENTS[0].strftime(form)), "B2": X[0]})
    assert value == pytest.approx(fit.predict(path)[0], abs=1e-9)
