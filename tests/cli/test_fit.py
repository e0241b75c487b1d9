import json
import os
from dataclasses import fields

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

import gradfit
from gradfit.data.tables.options import ReadOptions
from gradfit.model.options import FitOptions


def test_the_summary_is_that_of_the_library(run, houses):
    assert run("fit houses.csv") == (0, f"{gradfit.fit(houses)}\n", "")


def test_json_from_a_pipe(run, houses):
    ran = run("fit - --target AREA --features price,city --json", stdin=houses.read_text())
    peer, printed = smf.ols("area ~ price + city", pd.read_csv(houses)).fit(), json.loads(ran.out)
    assert printed["terms"] == ["intercept", "price", "city=Oslo"]
    for key, values in {"theta": peer.params, "stderr": peer.bse, "pvalues": peer.pvalues}.items():
        np.testing.assert_allclose(printed[key], values[["Intercept", "price", "city[T.Oslo]"]], rtol=1e-8)


def test_every_option_is_a_flag(run, monkeypatch):
    monkeypatch.setenv("COLUMNS", "200")
    shown = run("fit --help").out
    assert all(f"--{field.name.replace('_', '-')} " in shown for field in (*fields(FitOptions), *fields(ReadOptions)))


def test_flags_take_numbers_lists_and_switches(run, houses):
    flags = "--learning-rate 1e-5 --start 1,-2 --no-scale --stop never --max-iter 4 --l2 0.5 --degree 1 --skip 0"
    options = {"learning_rate": 1e-5, "start": [1, -2], "scale": False, "stop": "never", "max_iter": 4, "l2": 0.5}
    printed = json.loads(run(f"fit houses.csv --features area --json {flags}").out)
    assert printed["theta"] == gradfit.fit(houses, features="area", **options).theta.tolist()


def test_the_golf_lesson(run, reference):
    ran = run(["fit", reference / "pga.csv", "--learning-rate", 0.1, "--stop", "cost", "--json"])
    assert (ran.code, json.loads(ran.out)["n_iter"]) == (0, 51)


def test_the_history_and_the_trace_show_the_real_steps(run, houses):
    ran = run("fit houses.csv --features area --learning-rate 0.1 --stop never --max-iter 90 --history h.csv --trace")
    table, history = pd.read_csv(houses), pd.read_csv("h.csv")
    x, y = ((column - column.mean()) / column.std() for column in (table.area, table.price))
    slopes = [0]
    for _ in range(90):
        slopes.append(slopes[-1] - 0.1 * np.mean((slopes[-1] * x - y) * x))
    assert history.step.tolist() == list(range(91))
    np.testing.assert_allclose(history["scaled_theta[area]"], slopes, atol=1e-12)
    np.testing.assert_allclose(history.cost, [np.mean((slope * x - y) ** 2) / 2 for slope in slopes], atol=1e-12)
    assert f"{slopes[1]:.4f}"[:-1] in ran.out
    assert len(ran.out.splitlines()) < 90


def test_the_history_of_several_classes(run, tmp_path):
    (tmp_path / "t.csv").write_text("x,y\n" + "".join(f"{n % 5},{'abc'[n % 3]}\n" for n in range(20)))
    assert run("fit t.csv --history h.tsv").code == 0
    assert "theta[c: x]" in pd.read_csv("h.tsv", sep="\t")


@pytest.mark.parametrize(
    ("flags", "code", "status"),
    [
        ("", 0, "converged"),
        ("--optimizer gd --max-iter 1", 3, "stopped"),
        ("--optimizer gd --max-iter 1 --stop never", 0, "stopped"),
        ("--learning-rate 50", 3, "diverged"),
        ("--target city", 3, "separated"),
    ],
)
def test_exit_codes(run, houses, flags, code, status):
    ran = run(f"fit houses.csv --json --save model.json {flags}")
    assert (ran.code, json.loads(ran.out)["status"]) == (code, status)
    assert os.path.exists("model.json") == (status != "diverged")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("house.csv", "Did you mean 'houses.csv'"),
        ("houses.csv --target prize", "Did you mean 'price'"),
        ("houses.csv --degree two", "degree"),
        ("houses.csv --learning-rate 0,1", "learning_rate"),
        ("houses.csv --start a,b", "--start"),
        ("houses.csv --skip 1.5", "skip"),
        ("houses.csv --optimizer adamm", "Did you mean 'adam'"),
        ("houses.csv --save houses.csv", "overwrite an input"),
        ("*.csv --history ./houses.csv", "overwrite an input"),
        ("houses.csv --save a.csv --history a.csv", "overwrite the file of --"),
        ("houses.csv --save none/model.json", "missing or read-only"),
        ("houses.csv --save .", "is a folder"),
        ("houses.csv --history h.xlsx", "writes CSV"),
        ("-", "no rows in standard input"),
    ],
)
def test_bad_input_gets_one_line_and_code_2(run, houses, arguments, message):
    before, ran = houses.read_bytes(), run(f"fit {arguments}")
    assert (ran.code, ran.out, ran.err.count("\n")) == (2, "", 1)
    assert message in ran.err
    assert (os.listdir(), houses.read_bytes()) == (["houses.csv"], before)


@pytest.mark.parametrize("flags", ["--trace", "--equation text", "--json"])
def test_names_cannot_drive_the_terminal(run, flags):
    ran = run(f"fit - {flags}", stdin="\x1b[2Jg,y\x07\n\x1b[1ma,1\n\x1b[1mb,2\n\x1b[1mb,3\n\x1b[1mB,4\n")
    assert ran.code == 0
    assert (ran.out + ran.err).replace("\n", "").isprintable()
