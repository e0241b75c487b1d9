import contextlib
import csv
import datetime
import io
import itertools
import warnings
from unittest.mock import patch

import numpy as np
import polars as pl
from hypothesis import example, given, settings
from hypothesis import strategies as st

import gradfit
from gradfit.data.tables.dates import parse_dates
from gradfit.errors import GradfitError, GradfitWarning

CELLS = st.sampled_from(
    [
        *("1", "2", "3", "0", "-1.5", "1,5", "1,234", "1.234", "5%", "$3", "1e100", "1e999", "nan", "inf", "2 kg"),
        *(
            "20240305",
            "2024Q1",
            "5 mars 2024",
            "1/2",
            "3万元",
            "4 sq ft",
            "5(",
            "6 [x",
            "(1)",
            "12:30",
            "Note: a",
            "Max",
        ),
        *("", " ", "NA", "-", "---", "x", "y", "X", "id", "Total", "true", "False", "#", "# c", "是", "\0", "\ufeff"),
        *('"', '""', '"a,b"', '"a\nb"', "2024-01-05", "01/02/03", "(m)", "sep=;", "，"),
    ]
)
GRIDS = st.builds(
    lambda rows, separator, end: end.join(map(separator.join, rows)),
    st.integers(1, 4).flatmap(
        lambda width: st.lists(
            st.lists(CELLS, min_size=width, max_size=width) | st.lists(CELLS, max_size=5), max_size=7
        )
    ),
    st.sampled_from(",;\t |"),
    st.sampled_from(["\n", "\r\n", "\r"]),
)
OPTIONS = st.just({}) | st.fixed_dictionaries(
    {},
    optional={
        "header": st.booleans(),
        "skip": st.integers(0, 3),
        "row_names": st.booleans(),
        "separator": st.sampled_from(",; "),
        "decimal": st.sampled_from(["point", "comma"]),
        "totals": st.sampled_from(["keep", "drop"]),
        "missing": st.just(["1"]),
    },
)
MODEL = gradfit.fit({"x": [1, 2, 4], "y": [2, 3, 4]})


@settings(max_examples=300)
@given(GRIDS.map(str.encode) | st.text(max_size=40).map(str.encode) | st.binary(max_size=40), OPTIONS)
@example(content=b"\0", options={})
@example(content=b"\0\n#", options={})
def test_any_small_file_gives_a_fit_or_a_clear_error(write, content, options):
    path = write(content)
    with warnings.catch_warnings(action="ignore", category=GradfitWarning):
        with contextlib.suppress(GradfitError):
            fit = gradfit.fit(path, **options)
            str(fit)
            fit.predict(path, **options)
        with contextlib.suppress(GradfitError):
            MODEL.predict(path, **options)


@settings(max_examples=100)
@given(
    st.lists(st.tuples(st.text('ab ,;"\n\t', max_size=6), st.floats(-1e6, 1e6)), min_size=1, max_size=12),
    st.sampled_from(",;\t"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    st.integers(1, 200),
)
def test_what_the_csv_module_writes_is_read_row_for_row(write, rows, separator, quoting, piece_bytes):
    file = io.StringIO()
    csv.writer(file, delimiter=separator, quoting=quoting).writerows([("remark", "x"), ("first", 0.25), *rows])
    with patch("gradfit.data.tables.text.PIECE_BYTES", piece_bytes):
        predicted = MODEL.predict(write(file.getvalue()))
    np.testing.assert_allclose(predicted, MODEL.predict([0.25, *(x for _, x in rows)]), rtol=1e-12)


@given(st.lists(st.integers(-(10**11), 10**11), min_size=1, max_size=8), st.sampled_from([",.", ".,", " ,", "'."]))
def test_grouped_amounts_keep_their_value(write, cents, marks):
    cells = [f"{amount / 100:,.2f}".translate(str.maketrans(",.", marks)) for amount in cents]
    predicted = MODEL.predict(write("x\tnote\n" + "".join(f"{cell}\ta\n" for cell in cells)))
    np.testing.assert_allclose(predicted, MODEL.predict(np.array(cents) / 100), rtol=1e-12)


@given(
    st.lists(st.datetimes(datetime.datetime(1000, 1, 1)), min_size=1, max_size=4),
    st.lists(st.sampled_from(["%F", "%F %T", "%FT%T.%fZ", "%F %H:%M+05:30", "%m/%d/%Y", "%m/%d/%Y %T"]), min_size=1),
)
def test_a_date_has_its_value_whatever_the_first_cell_is_like(moments, layouts):
    pairs = list(zip(moments, itertools.cycle(layouts)))
    cells = [moment.strftime(layout) for moment, layout in pairs]
    written = [
        datetime.datetime.strptime(cell, layout.replace("%F", "%Y-%m-%d").replace("%T", "%H:%M:%S"))
        - datetime.timedelta(hours=5.5 * layout.endswith("30"))
        for cell, (_, layout) in zip(cells, pairs, strict=True)
    ]
    days = [(moment - datetime.datetime(1970, 1, 1)) / datetime.timedelta(1) for moment in written]
    np.testing.assert_allclose(parse_dates(pl.Series(cells), "mdy"), days, rtol=1e-14, atol=1e-10)
