"""Fits on worker processes on loopback give the answers of the same rows in memory."""

import json
import os
import socket
import sys
from itertools import pairwise

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from distributed import Client, LocalCluster

import gradfit
from gradfit.cli.main import main
from gradfit.errors import DataError, GradfitError

N = 3000


def local_cluster(n_workers):
    return LocalCluster(
        n_workers=n_workers, threads_per_worker=1, host="127.0.0.1", scheduler_port=0, dashboard_address=None
    )


@pytest.fixture(scope="module")
def client():
    with local_cluster(2) as cluster, Client(cluster) as client:
        yield client


@pytest.fixture(scope="module")
def frame():
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"x": np.sort(random.uniform(0, 5, N)), "g": random.choice(["b", "c"], N)})
    frame.loc[N - 30 :, "g"] = "a"
    frame["w"] = random.integers(1, 4, N)
    frame["y"] = np.sin(frame.x) + (frame.g == "b") + random.normal(size=N)
    frame["sign"] = np.where(frame.y > 0, "plus", "minus")
    frame.loc[[5, 2000], "x"] = np.nan
    return frame


@pytest.fixture(scope="module")
def spread(frame):
    """Eleven partitions, of which the first and one in the middle are empty."""
    cuts = [0, 0, 300, 700, 700, *range(1200, N + 1, 300)]
    parts = [dask.delayed(frame[start:stop]) for start, stop in pairwise(cuts)]
    return dd.from_delayed(parts, meta=frame[:0])


@pytest.fixture
def command(monkeypatch, capsys):
    def ran(*arguments):
        monkeypatch.setattr("sys.argv", ["gradfit", "fit", *map(str, arguments)])
        with pytest.raises(SystemExit) as ended:
            main()
        return ended.value.code or 0, *capsys.readouterr()

    return ran


def test_a_weighted_polynomial_with_categories(client, frame, spread):
    fit = gradfit.fit(spread, "y", features=["g", "x"], weights="w", degree=3)
    peer = smf.wls("y ~ g + x + I(x**2) + I(x**3)", frame, weights=frame.w).fit()
    np.testing.assert_allclose([fit.theta, fit.stderr], [peer.params, peer.bse], rtol=1e-9)
    assert (fit.n_rows, fit.rows_dropped) == (N - 2, 2)


def test_the_folds_are_those_in_memory(client, frame, spread):
    scores = [gradfit.fit(table, "y", features=["x"], degree="auto").degree_scores for table in (spread, frame)]
    np.testing.assert_allclose(*([score.validation for score in found] for found in scores), rtol=1e-9)


def test_logistic_loss(client, frame, spread):
    fit = gradfit.fit(spread[["g", "x"]], spread["sign"])
    peer = smf.logit("plus ~ g + x", frame.assign(plus=1 * (frame.y > 0))).fit(disp=False)
    np.testing.assert_allclose([fit.theta, fit.stderr], [peer.params, peer.bse], rtol=1e-6)


@pytest.mark.parametrize("options", [{"l1": 0.1}, {"batch_size": 500, "stop": "never", "max_iter": 2}])
def test_other_descents(client, frame, spread, options):
    here, there = (gradfit.fit(data, "y", features="x", **options) for data in (frame, spread))
    np.testing.assert_allclose(
        there.predict([1, 2, 4]), here.predict([1, 2, 4]), atol=1e-5 if "batch_size" in options else 1e-9
    )


def test_the_degree_is_cross_validated(client):
    x = np.linspace(-3, 3, N)
    parabola = pd.DataFrame({"x": x, "y": x**2 + np.random.default_rng(2).normal(size=N)})
    assert gradfit.fit(dd.from_pandas(parabola, npartitions=3), degree="auto").degree == 2


def test_the_report(client, spread, tmp_path):
    gradfit.report(gradfit.fit(spread, "y", features="x"), tmp_path / "report.html")
    assert "converged" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_arrays_in_uneven_chunks(client):
    random = np.random.default_rng(1)
    X, y = random.normal(size=(500, 4)), random.normal(size=500)
    lazy = da.from_array(X, ((0, 100, 0, 399, 1), (3, 1)))
    fit = gradfit.fit(lazy, da.from_array(y, 70))
    np.testing.assert_allclose(fit.theta, np.linalg.lstsq(np.c_[np.ones(500), X], y)[0], atol=1e-12)
    np.testing.assert_allclose(fit.predict(lazy, "confidence").compute(), fit.predict(X, "confidence"))
    np.testing.assert_allclose(gradfit.fit(lazy, y > 0).theta, gradfit.fit(X, y > 0).theta, atol=1e-7)
    X[250, 2] = np.nan
    with pytest.raises(DataError, match="x3"):
        gradfit.fit(da.from_array(X, (100, 4)), y)
    with pytest.raises(DataError, match="500 rows"):
        gradfit.fit(lazy, y[1:])


def test_predict_stays_lazy(client, frame, spread):
    def explode(part):
        raise AssertionError("computed")

    for target in ("y", "sign"):
        fit = gradfit.fit(frame, target, features=["x", "g"])
        assert dask.is_dask_collection(fit.predict(spread.map_partitions(explode, meta=spread)))
        pd.testing.assert_series_equal(pd.Series(fit.predict(spread).compute()), pd.Series(fit.predict(frame)))


def test_no_rows_at_all(client, spread):
    with pytest.raises(DataError, match="no rows"):
        gradfit.fit(spread[spread.x < 0], "y", features="x")


def test_only_a_bounded_sample_reaches_the_client(client):
    rows = da.random.default_rng(0).normal(size=(200_000, 3), chunks=(20_000, 3))
    assert gradfit.fit(rows[:, :2], rows[:, 2]).sample.n_rows <= 5000


@pytest.mark.parametrize("remark", ["plain", "a line\n1,2,3,4,5,6\nand another"])
def test_files_are_cut_into_tasks(client, frame, command, tmp_path, monkeypatch, remark):
    monkeypatch.setattr("gradfit.data.tables.text.TASK_BYTES", 20_000)
    monkeypatch.setattr("gradfit.data.tables.batches.PIECE_CELLS", 200)
    (tmp_path / "a.csv").write_text("Title\n\n" + frame[:2000].assign(remark=remark).to_csv(index=False))
    frame[2000:].iloc[:, ::-1].to_parquet(tmp_path / "b.parquet")
    flags = ["--target", "y", "--features", "g,x", "--json", "--scheduler", client.scheduler.address]
    code, out, _ = command(tmp_path / "*", *flags)
    assert (code, json.loads(out)["n_rows"]) == (0, N - 2)
    np.testing.assert_allclose(json.loads(out)["theta"], smf.ols("y ~ g + x", frame).fit().params, rtol=1e-10)


@pytest.mark.parametrize(("row", "message"), [("oops,1", "'oops' in line 502 of"), ("Total,1500", " after byte ")])
def test_a_place_in_a_later_task_can_be_found(client, command, tmp_path, monkeypatch, row, message):
    monkeypatch.setattr("gradfit.data.tables.text.TASK_BYTES", 500)
    (tmp_path / "a.csv").write_text("x,y\n" + "1,2\n2,4\n" * 250 + f"{row}\n")
    _, out, err = command(tmp_path / "a.csv", "--scheduler", client.scheduler.address)
    assert message in out + err


def test_a_worker_killed_in_the_middle(client, frame, spread, tmp_path):
    def die_once(part, partition_info=None):
        if partition_info["number"] == 6 and not (tmp_path / "died").exists():
            (tmp_path / "died").touch()
            os._exit(1)
        return part

    fit = gradfit.fit(spread.map_partitions(die_once, meta=spread), "y", features=["g", "x"])
    assert (tmp_path / "died").exists()
    np.testing.assert_allclose(fit.theta, smf.ols("y ~ g + x", frame).fit().params, rtol=1e-10)


@pytest.fixture
def table(tmp_path, monkeypatch):
    monkeypatch.setattr("gradfit.data.cluster.connection.PATIENCE", 0.5)
    (tmp_path / "a.csv").write_text("x,y\n1,2\n2,4\n")
    return tmp_path / "a.csv"


@pytest.mark.parametrize("listens", [False, True])
def test_an_unreachable_scheduler(command, table, listens):
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        if listens:
            held.listen()
        code, _, err = command(table, "--scheduler", f"tcp://127.0.0.1:{held.getsockname()[1]}")
    assert (code, err.count("\n")) == (2, 1)
    assert "No Dask scheduler answers" in err


def test_a_scheduler_with_no_workers(command, table):
    with local_cluster(0) as cluster:
        code, _, err = command(table, "--scheduler", cluster.scheduler_address)
    assert code == 2
    assert "has no workers" in err


def test_a_missing_extra(client, command, table, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    code, _, err = command(table, "--scheduler", client.scheduler.address)
    assert code == 2
    assert "gradfit[dask]" in err


def test_what_a_dask_collection_cannot_take(spread):
    with pytest.raises(GradfitError, match="same partitions"):
        gradfit.fit(spread, np.ones(N))
    with pytest.raises(GradfitError, match="no named columns"):
        gradfit.fit(da.ones((4, 2)), "y")
