"""Files read block by block give the answer of the same rows in memory."""

import io

import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm

import gradfit
from gradfit.data.progress import watcher
from gradfit.data.tables import batches, loading, source, text
from gradfit.errors import DataError

N = 1500


@pytest.fixture(params=[700, 9000, 1 << 20])
def pieces(request, monkeypatch):
    """Small pieces, a head that shows little of the file, and nothing kept for a later pass."""
    monkeypatch.setattr(text, "PIECE_BYTES", request.param)
    monkeypatch.setattr(text, "HEAD_BYTES", 600)
    monkeypatch.setattr(batches, "PIECE_CELLS", request.param // 4)
    monkeypatch.setattr(batches, "HEAD_ROWS", 20)
    monkeypatch.setattr(source, "KEPT_BYTES", 4000)
    monkeypatch.setattr(loading, "_JOINED_CELLS", 0)


@pytest.fixture(scope="module")
def frame():
    random = np.random.default_rng(1)
    x, row = np.sort(random.uniform(0, 10, N)), np.arange(N)
    return pl.DataFrame(
        {
            "x": x,
            "flat": np.where(row < N // 2, 0, random.normal(size=N)),
            "empty": pl.Series(np.where(row < 200, np.nan, random.normal(size=N)), nan_to_null=True),
            "group": np.where(row >= N - 8, "a late one", random.choice(["b", "c"], N)),
            "kind": np.where((row > N - 40) & (row % 2 == 0), "a", random.choice(["p", "q"], N)),
            "y": np.sin(x) + random.normal(size=N),
        }
    )


@pytest.fixture(params=["csv", "parquet", "lazy"])
def stored(request, frame, tmp_path):
    if request.param == "lazy":
        return frame.lazy()
    getattr(frame, f"write_{request.param}")(tmp_path / "table")
    return tmp_path / "table"


def least_squares(columns, y):
    return sm.OLS(np.asarray(y), sm.add_constant(np.column_stack(columns).astype(float))).fit()


def test_degree_8_on_sorted_rows(pieces, frame, stored):
    fit, peer = gradfit.fit(stored, features="x", degree=8), np.polynomial.Chebyshev.fit(frame["x"], frame["y"], 8)
    np.testing.assert_allclose(fit.predict(stored), peer(frame["x"].to_numpy()), atol=1e-10)


def test_columns_that_change_late(pieces, frame, stored):
    fit, kept = gradfit.fit(stored, features=["x", "flat", "empty", "group"]), frame.drop_nulls()
    peer = least_squares([*kept["x", "flat", "empty"], kept["group"] == "b", kept["group"] == "c"], kept["y"])
    np.testing.assert_allclose([fit.theta, fit.stderr], [peer.params, peer.bse], atol=1e-10)
    assert fit.as_json()["missing_by_column"] == {"empty": 200}


@pytest.mark.parametrize("pieces", [9000], indirect=True)
def test_a_class_that_appears_late(pieces, frame, stored):
    fit = gradfit.fit(stored, "kind", features="y")
    X = sm.add_constant(frame["y"].to_numpy())
    peer = sm.MNLogit(frame["kind"].to_numpy(), X).fit(disp=False, tol=1e-12)
    np.testing.assert_allclose(fit.predict_proba(frame), peer.predict(X), atol=1e-7)


def test_files_with_their_columns_in_other_orders(pieces, frame, tmp_path):
    frame = frame["x", "group", "y"]
    frame[:500].write_csv(tmp_path / "part 1.csv")
    frame[:0].write_csv(tmp_path / "part 2.csv")
    frame[500:900, ::-1].rename(str.upper).write_csv(tmp_path / "part 3.csv", separator="\t")
    frame[900:]["y", "x", "group"].with_columns(more=1).write_parquet(tmp_path / "part 4.parquet")
    peer = least_squares([frame["x"], frame["group"] == "b", frame["group"] == "c"], frame["y"])
    for files in (tmp_path, str(tmp_path / "part*"), sorted(tmp_path.iterdir())):
        np.testing.assert_allclose(gradfit.fit(files).theta, peer.params, atol=1e-10)


def test_an_empty_first_file(write):
    fit = gradfit.fit([write("x,y\n"), write("x,y\n1,3\n2,5\n")])
    np.testing.assert_allclose(fit.theta, [1, 2])


@pytest.mark.parametrize(
    ("separator", "early", "late", "value"),
    [
        (",", "{}", "2.5", 2.5),
        (";", "{}", "2,5", 2.5),
        (";", "{}", "2.5", 2.5),
        ("\t", "{}", "2,5", 2.5),
        (",", "{}", '"1,234.5"', 1234.5),
        (",", "{}", "$7", 7),
        (";", "0,{:03}e3", "1.234,5", 1234.5),
    ],
)
def test_a_form_of_number_that_appears_late(pieces, write, separator, early, late, value):
    x, y = [*range(400), value], np.arange(401) % 7
    cells = [*map(early.format, range(400)), late]
    path = write(f"x{separator}y\n" + "".join(f"{a}{separator}{b}\n" for a, b in zip(cells, y, strict=True)))
    fit = gradfit.fit(path)
    np.testing.assert_allclose(fit.theta, np.polyfit(x, y, 1)[::-1], rtol=1e-9)
    plain = gradfit.fit(pl.DataFrame({"x": [0, 1], "y": [0, 1]}))
    np.testing.assert_allclose(plain.predict(path), x, atol=1e-9)


def test_a_late_row_settles_the_order_of_day_and_month(pieces, write):
    path = write("day,y\n" + "01/02/1970,31\n02/02/1970,32\n" * 200 + "13/02/1970,43\n")
    np.testing.assert_allclose(gradfit.fit(path).theta, [0, 1], atol=1e-9)


def test_a_category_that_looks_like_one_number_is_the_same_in_any_pieces(pieces, write):
    path = write("g,y\n" + ",1\n" * 300 + "0,1\nlow,2\nhigh,4\nlow,2\n" * 300)
    assert gradfit.fit(path).terms == ["intercept", "g=high", "g=low"]


def test_words_first_and_numbers_later_are_not_categories(pieces, write):
    path = write("x,y\n" + "pending,1\n" * 100 + "".join(f"{n % 5},{n}\n" for n in range(300)))
    with pytest.raises(DataError, match="'x' has 'pending' in line 2"):
        gradfit.fit(path)


@pytest.mark.parametrize("row", ["a,{},1\n", '"a\nb",{},1\n', "a,{},1\r\n\r\n"])
def test_a_bad_cell_deep_in_a_later_file(pieces, write, row):
    good = "g,x,y\n" + "".join(map(row.format, range(500)))
    bad = write(good + "a,1O,1\n" + row.format(3))
    with pytest.raises(DataError, match=f"'1O' in line {good.count(chr(10)) + 1} of .*{bad.name}"):
        gradfit.fit([write(good), bad])


@pytest.mark.parametrize("shift", range(3))
def test_a_character_cut_by_the_end_of_the_head(pieces, write, shift):
    fit = gradfit.fit(write(f"城市{'x' * shift},价格\n" + "北京北京北京,1\n上海上海上海,2\n" * 100))
    assert (fit.terms[1][-2:], fit.notes) == ("北京", ())


@pytest.mark.parametrize("pieces", [9000], indirect=True)
def test_a_pipe_serves_a_second_pass(pieces, frame, monkeypatch):
    frame = frame.select("x", high=pl.col("y") > 0)
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(frame.write_csv().encode())))
    peer = sm.Logit(frame["high"].to_numpy(), sm.add_constant(frame["x"].to_numpy())).fit(disp=False)
    np.testing.assert_allclose(gradfit.fit("-").theta, peer.params, rtol=1e-7)


def test_a_well_conditioned_fit_reads_a_large_file_once(tmp_path, monkeypatch):
    monkeypatch.setattr(source, "KEPT_BYTES", 0)
    monkeypatch.setattr(text, "PIECE_BYTES", 1 << 20)
    pl.DataFrame(np.random.default_rng(2).normal(size=(300_000, 4)).round(3)).write_csv(tmp_path / "table.csv")
    shares = []
    token = watcher.set(lambda task, done, total: shares.append(done) if task in ("Reading", "Examining") else None)
    try:
        gradfit.fit(tmp_path / "table.csv")
    finally:
        watcher.reset(token)
    assert len(shares) > 3
    assert shares == sorted(shares)
    assert shares.count(1) == 1


def test_mini_batches_need_the_rows_to_fit_in_memory(pieces, frame, stored, monkeypatch):
    options = {"features": "x", "batch_size": 100, "stop": "never", "max_iter": 3}
    np.testing.assert_allclose(gradfit.fit(stored, **options).theta, gradfit.fit(frame, **options).theta)
    monkeypatch.setattr(source, "GATHERED_BYTES", 1000)
    with pytest.raises(DataError, match="Mini-batches need the rows in memory"):
        gradfit.fit(stored, **options)


def test_predict_does_not_change_its_reading_midway(pieces, write):
    fit = gradfit.fit(write("x\ty\n1.5\t1\n2.5\t2\n"))
    with pytest.raises(DataError, match="--decimal comma"):
        fit.predict(write("x\ty\n" + "1.250\t1\n" * 200 + "2,5\t1\n" * 400))


def test_a_column_of_dates_that_is_empty_for_whole_pieces(pieces, write):
    fit = gradfit.fit(write("day,y\n" + ",1\n" * 900 + "1970-01-02,3\n1970-01-03,5\n"))
    np.testing.assert_allclose(fit.theta, [1, 2])
    assert np.isnan(fit.predict(write("day,y\n,1\n"))).all()


@pytest.mark.parametrize("n_rows", [20, 200_000])
def test_a_late_percentage_among_larger_numbers_is_refused(write, n_rows):
    with pytest.raises(gradfit.GradfitError, match="not a percentage"):
        gradfit.fit(write("x,y\n" + "0.5,1\n7,2\n" * n_rows + "5%,3\n"))
    assert gradfit.fit(write("x,y\n" + "0.5,1\n0.25,0.5\n" * n_rows + "5%,0.1\n")).theta == pytest.approx(
        [0, 2], abs=1e-9
    )


@pytest.mark.parametrize("n_rows", [10, 100_000])
@pytest.mark.parametrize("header", ["shop,x,y", '"shop","x","y"', "\ufeffshop,x,y", ",x,y", "shop x y"])
def test_files_joined_with_their_headers_are_one_table(write, header, n_rows):
    rows = "".join(f"{'uv'[at % 2]},{at % 7},{at % 5}\n" for at in range(n_rows)).replace(
        ",", " " if " " in header else ","
    )
    joined, clean = (gradfit.fit(write(f"{header}\n{rows}{between}{rows}")) for between in (header + "\n", ""))
    assert (joined.n_rows, joined.rows_dropped, joined.terms) == (2 * n_rows, 0, clean.terms)
    np.testing.assert_allclose(joined.theta, clean.theta, atol=1e-12)


def test_patterns_that_overlap_give_each_file_once(write, tmp_path):
    first, _ = write("x,y\n1,2\n2,3\n3,5\n"), write("x,y\n4,4\n5,7\n")
    assert gradfit.fit([tmp_path / "*.csv", tmp_path, first]).n_rows == 5


LONG_FORMS = {
    "padded in front": lambda text: text.replace(",", ",  "),
    "padded on both sides": lambda text: text.replace(",", " , "),
    "decimal commas": lambda text: text.replace(",", ";").replace(".", ","),
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "double-spaced": lambda text: text.replace("\n", "\r\r\n"),
    "lined up": lambda text: " " + text.replace(",", " \t ").replace("\n", " \n  "),
}


@pytest.mark.parametrize("form", LONG_FORMS)
def test_a_long_file_in_any_form_gives_the_clean_fit_and_the_line_of_a_bad_cell(write, monkeypatch, form):
    monkeypatch.setattr(text, "PIECE_BYTES", 50_000)
    monkeypatch.setattr(text, "HEAD_BYTES", 150_000)
    values = np.random.default_rng(2).normal(50, 9, (12_000, 3)).round(4)
    lines = ["a,b,y", *(",".join(map(str, row)) for row in values)]
    expected = sm.OLS(values[:, 2], sm.add_constant(values[:, :2])).fit().params
    np.testing.assert_allclose(gradfit.fit(write(LONG_FORMS[form]("\n".join(lines)))).theta, expected, rtol=1e-9)
    for cell in ("inf", "oops"):
        lines[11_000] = f"1.5,{cell},2.5"
        with pytest.raises(DataError, match=f"line {22_001 if form == 'double-spaced' else 11_001} of"):
            gradfit.fit(write(LONG_FORMS[form]("\n".join(lines))))


@pytest.mark.parametrize("row", [0, 150, 1400])
@pytest.mark.parametrize("features", [None, ["Menge"]])
def test_a_point_among_decimal_commas_groups_thousands_beside_dates_with_points(write, pieces, row, features):
    x, y = np.random.default_rng(3).normal(500, 99, (2, N)).round(4)
    days, x[row] = np.datetime64("2024-01-13") + np.arange(N) % 300, 1234
    lines = [f"{day.item():%d.%m.%Y};" + f"{a};{b}".replace(".", ",") for day, a, b in zip(days, x, y, strict=True)]
    lines[row] = lines[row].replace(";1234,0;", ";1.234;")
    fit = gradfit.fit(write("\n".join(["Tag;Menge;Preis", *lines])), features=features)
    expected = least_squares([x] if features else [days.astype(int), x], y).params
    np.testing.assert_allclose(fit.theta, expected, rtol=1e-7)


@pytest.mark.parametrize("ending", ["", "\r\n", "\r\n\r\n", "\r\n\r\n\x1a"])
@pytest.mark.parametrize("between", ["\r\n", "\r", "\n", "\r\n\r\n", "\r\n# a remark\r\n"])
def test_no_carriage_return_ends_up_in_a_label_or_makes_a_row(write, pieces, frame, between, ending):
    lines = frame.select("x", "y", "kind").write_csv().splitlines()
    path = write("\r\n".join(lines[:1400]) + between + "\r\n".join(lines[1400:]) + ending)
    fit, expected = gradfit.fit(path, "y"), least_squares([frame["x"], *(frame["kind"] == k for k in "pq")], frame["y"])
    assert (fit.rows_dropped, len(fit.predict(path))) == (0, N)
    np.testing.assert_allclose(fit.theta, expected.params, rtol=1e-9)


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["gbk", "utf-16"])
def test_decoded_rows_keep_their_lines_wherever_a_read_ends(write, pieces, monkeypatch, frame, encoding, end):
    monkeypatch.setattr(text, "_CACHED_LENGTH", 7)
    rows = frame.select("x", pl.col("group").replace({"b": "海淀", "c": "朝阳"}).alias("城区"), "y")
    content = rows.write_csv(line_terminator=end)
    fit = gradfit.fit(write(content, encoding), encoding=encoding)
    peer = least_squares([rows["x"], rows["城区"] == "朝阳", rows["城区"] == "海淀"], rows["y"])
    np.testing.assert_allclose(fit.theta, peer.params, atol=1e-10)
    with pytest.raises(DataError, match=f"'oops' in line {N + 2} of"):
        gradfit.fit(write(f"{content}oops,海淀,1{end}", encoding), encoding=encoding)


def test_a_short_file_is_parsed_once(write, frame, monkeypatch):
    parses, parse = [], text.parse
    monkeypatch.setattr(text, "parse", lambda *arguments: parses.append(1) or parse(*arguments))
    rows = frame.select("x", (pl.col("flat") * 100).cast(int), "y")
    fit = gradfit.fit(write(rows.write_csv()))
    np.testing.assert_allclose(fit.theta, least_squares(rows["x", "flat"].get_columns(), rows["y"]).params)
    assert len(parses) == 1


@pytest.mark.parametrize("joined_cells", [500, 1 << 17])
@pytest.mark.parametrize("kind", ["csv", "parquet"])
def test_many_short_files_are_one_table(frame, tmp_path, monkeypatch, kind, joined_cells):
    """The first files have no complete row, and one level stands only in the last."""
    monkeypatch.setattr(loading, "_JOINED_CELLS", joined_cells)
    for number, rows in enumerate(frame.iter_slices(50)):
        getattr(rows, f"write_{kind}")(tmp_path / f"{number:02}")
    fit, kept = gradfit.fit(tmp_path, features=["x", "empty", "group"]), frame.drop_nulls()
    peer = least_squares([*kept["x", "empty"], kept["group"] == "b", kept["group"] == "c"], kept["y"])
    np.testing.assert_allclose([fit.theta, fit.stderr], [peer.params, peer.bse], atol=1e-10)
    assert (fit.n_rows, fit.rows_dropped) == (N - 200, 200)
    assert fit.origin.problem.survey.n_blocks < 15


def test_a_short_file_of_float32_keeps_its_rounding_beside_others(frame, tmp_path):
    rows = frame.select("x", (pl.col("x") / 3).alias("third"), "y")
    rows[::2].write_parquet(tmp_path / "a")
    rows[1::2].cast({"x": pl.Float32, "third": pl.Float32}).write_parquet(tmp_path / "b")
    with pytest.warns(gradfit.errors.DependentColumnsWarning):
        assert gradfit.fit(tmp_path).dependent == ("x", "third")


@pytest.mark.parametrize("n_first", [1, 3, 24])
@pytest.mark.parametrize("cell", ["{hour}:{at:02}:30", "{hour}:00", "guest {at}", "{at}m"])
def test_a_short_first_file_does_not_settle_what_its_words_are(write, cell, n_first):
    rows = [f"{at % 7},{cell.format(at=at, hour=at % 24)},{at % 5}\n" for at in range(60)]
    split = gradfit.fit([write("x,c,y\n" + "".join(some)) for some in (rows[:n_first], rows[n_first:])])
    whole = gradfit.fit(write("x,c,y\n" + "".join(rows)))
    assert split.terms == whole.terms
    np.testing.assert_allclose(split.theta, whole.theta, atol=1e-10)


@pytest.mark.parametrize("cell", ["{0:02}:{1:02}", "{0}{1:02}m"])
def test_the_first_of_many_sorted_times_or_amounts_are_not_taken_for_levels(write, pieces, cell):
    rows = [f"{cell.format(1 + at // 1200, at // 20 % 60)},{at % 7},{at % 5}\n" for at in range(3000)]
    assert gradfit.fit(write("c,x,y\n" + "".join(rows))).terms == ["intercept", "c", "x"]


@pytest.mark.parametrize("gap", ["NA", "null", "?", "#N/A"])
def test_a_marker_in_any_column_or_all_drops_its_row(write, pieces, frame, gap):
    rows = frame.select("x", "group", "y").with_columns(
        pl.when(pl.int_range(N) % step != 3).then(name) for name, step in (("x", 7), ("group", 11), ("y", 13))
    )
    fit, kept = gradfit.fit(write(rows.write_csv(null_value=gap))), rows.drop_nulls()
    peer = least_squares([kept["x"], kept["group"] == "b", kept["group"] == "c"], kept["y"])
    np.testing.assert_allclose(fit.theta, peer.params, atol=1e-10)
    assert (fit.rows_dropped, fit.missing_by_column) == (N - len(kept), rows.null_count().row(0, named=True))
