import datetime
import os
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.formula.api as smf


@pytest.fixture
def peer(run, houses):
    """Leaves model.json in the folder."""
    assert run("fit houses.csv --save model.json").code == 0
    return smf.ols("price ~ city + area", pd.read_csv(houses)).fit()


@pytest.mark.parametrize(("interval", "prefix"), [("confidence", "mean"), ("prediction", "obs")])
def test_intervals(run, peer, interval, prefix):
    ran = run(f"predict model.json - --interval {interval} --level 0.9 -o out.csv", "AREA;City\n50,5;oslo \n400;Bern\n")
    expected = peer.get_prediction(pd.DataFrame({"area": [50.5, 400], "city": ["Oslo", "Bern"]})).summary_frame(0.1)
    written = pd.read_csv("out.csv")
    assert written.columns.tolist() == ["AREA", "City", "predicted_price", "lower", "upper"]
    np.testing.assert_allclose(written.iloc[:, 2:], expected[["mean", f"{prefix}_ci_lower", f"{prefix}_ci_upper"]])
    assert (ran.code, ran.out) == (0, "")
    assert "outside the fitted range" in ran.err
    assert "1 of 2" in ran.err


@pytest.mark.parametrize("piece_bytes", [1, 1 << 20])
@pytest.mark.parametrize("echo", ["--echo", "--no-echo"])
def test_one_row_out_for_each_row_in(run, peer, monkeypatch, piece_bytes, echo):
    monkeypatch.setattr("gradfit.data.tables.text.PIECE_BYTES", piece_bytes)
    ran = run(f"predict model.json - {echo} -o out.csv", "id,area,city\n007,NA,Bern\n2,50,Oslo\n,,\n4,60,\n5,70,Bern\n")
    first, second = peer.predict({"area": [50, 70], "city": ["Oslo", "Bern"]})
    written = pd.read_csv("out.csv", dtype={"id": str})
    np.testing.assert_allclose(written.predicted_price, [np.nan, first, np.nan, np.nan, second])
    assert echo == "--no-echo" or written.id[0] == "007"
    assert "3 of 5" in ran.err


def test_no_row_is_complete(run, peer):
    assert run("predict model.json - --interval prediction", "area,city\n,Bern\n").rows[1] == ["", "Bern", "", "", ""]


def test_a_row_of_totals_is_not_called_incomplete(run, peer):
    ran = run("predict model.json -", "city,area\nBern,50\nOslo,60\nTotal,110\n")
    assert ran.rows[-1] == ["Total", "110", ""]
    assert "--totals keep" in ran.err
    assert "missing" not in ran.err


def test_several_files_follow_the_columns_of_the_first(run, peer):
    Path("a.csv").write_text("area,city,note\n50,Bern,hello\n")
    pl.DataFrame({"City": ["Oslo"], "area": [60]}).write_parquet("b.parquet")
    assert [row[:3] for row in run("predict model.json a.csv b.parquet").rows[1:]] == [
        ["50", "Bern", "hello"],
        ["60", "Oslo", ""],
    ]


def test_parquet_columns_of_any_type_are_repeated(run, peer):
    others = {"list": [[1, 2]], "bytes": [b"a"], "span": [datetime.timedelta(1)], "day": [datetime.date(2024, 1, 2)]}
    pl.DataFrame({"city": pl.Series(["Oslo"], dtype=pl.Categorical), "area": [60], **others}).write_parquet("new")
    assert run("predict model.json new").rows[1][:3] == ["Oslo", "60", "[1, 2]"]


def test_rows_with_no_header_are_matched_by_position(run):
    run("fit - --save model.json", "1,0,3\n2,1,6\n3,0,7\n4,5,14\n")
    for text in ("5,1\n6,2\n", "5,1,0\n6,2,0\n"):
        np.testing.assert_allclose([float(row[-1]) for row in run("predict model.json -", text).rows[1:]], [12, 15])
    assert "needs 2 columns" in run("predict model.json -", "5\n6\n").err


def test_classes_come_with_their_probabilities(run):
    run("fit - --save model.json", "x,ok\n0,No\n0,No\n0,Yes\n1,Yes\n1,Yes\n1,No\n")
    header, row, gap = run("predict model.json -", "x\n1\n?\n").rows
    assert header == ["x", "predicted_ok", "probability_No", "probability_Yes"]
    assert (row[1], float(row[3]), gap) == ("Yes", pytest.approx(2 / 3), ["?", "", "", ""])


def test_text_does_not_become_a_formula(run):
    run("fit - --save model.json", "x,ok\n0,=A1\n0,=A1\n0,b\n1,b\n1,b\n1,=A1\n")
    rows = run("predict model.json -", "@note,x\n=1+1,-1\n+A1,-2.5\n-2+3,0\nplain,0\n").rows
    assert [row[0] for row in rows] == ["'@note", "'=1+1", "'+A1", "'-2+3", "plain"]
    assert [row[1:3] for row in rows[1:3]] == [["-1", "'=A1"], ["-2.5", "'=A1"]]


def test_its_own_output_can_be_read_again(run, peer):
    run("predict model.json houses.csv -o once.csv")
    header, first, *_ = run("predict model.json once.csv").rows
    assert (header[-2:], first[-1]) == (["predicted_price", "predicted_price_"], first[-2])


@pytest.mark.parametrize("output", ["", "-o old.csv"])
def test_a_late_error_leaves_no_partial_output(run, peer, monkeypatch, output):
    monkeypatch.setattr("gradfit.data.tables.text.PIECE_BYTES", 100)
    Path("old.csv").write_text("kept")
    ran = run(f"predict model.json - {output}", "city,area\n" + "Bern,50\n" * 50 + "Rome,50\n")
    assert (ran.code, ran.out, Path("old.csv").read_text()) == (2, "", "kept")
    assert "'Rome' in line 52" in ran.err
    assert sorted(os.listdir()) == ["houses.csv", "model.json", "old.csv"]


@pytest.mark.parametrize(
    ("arguments", "stdin", "message"),
    [
        ("model.json houses.csv -o houses.csv", "", "overwrite an input"),
        ("model.json houses.csv -o link.csv", "", "overwrite an input"),
        ("model.json houses.csv --interval both", "", "interval"),
        ("model.json houses.csv --level 95", "", "--level"),
        ("model.json -", "city,areas\nBern,1\n", "Did you mean 'areas'"),
        ("model.json -", "city,area\n", "no rows"),
        ("houses.csv houses.csv", "", "model"),
        ("none.json houses.csv", "", "none.json"),
    ],
)
def test_refusals(run, peer, arguments, stdin, message):
    os.link("houses.csv", "link.csv")
    ran = run(f"predict {arguments}", stdin)
    assert (ran.code, ran.out) == (2, "")
    assert message in ran.err
