"""`--plots`, `--report` and `gradfit demo`."""

import json

import numpy as np
import pytest
from PIL import Image

ROWS = "x,y\n1,2.1\n2,3.9\n3,6.2\n4,7.7\n5,10.3\n"
DESCENT = {"data.png", "cost_curve.png", "contour.png", "surface.png", "history.png", "descent.gif"}


@pytest.fixture(autouse=True)
def _rows(tmp_path):
    (tmp_path / "rows.csv").write_text(ROWS)


def names_in(folder):
    return {path.name for path in folder.iterdir()}


def test_the_pictures_are_written_and_the_json_stays_clean(run, tmp_path):
    done = run("fit rows.csv --json --plots new/out --report new/out/page.html")
    assert done.code == 0, done.err
    assert json.loads(done.out)["theta"] == pytest.approx([-0.02, 2.02])
    assert names_in(tmp_path / "new/out") == DESCENT | {"fit.png", "residuals.png", "page.html"}
    for path in (tmp_path / "new/out").glob("*.png"):
        with Image.open(path) as image:
            assert np.ptp(np.asarray(image.convert("L"))) > 200


def test_a_diverged_run_is_still_drawn(run, tmp_path):
    done = run("fit rows.csv --learning-rate 5 --plots out --report page.html")
    assert done.code == 3
    assert names_in(tmp_path / "out") == DESCENT
    assert "No equation: the descent diverged." in (tmp_path / "page.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("rows.csv --report rows.csv", "would overwrite an input"),
        ("rows.csv --report missing/page.html", "missing or read-only"),
        ("rows.csv --plots rows.csv", "Cannot make the folder"),
        ("rows.csv --plots out --report out/fit.png", "would overwrite the file of --report"),
        ("rows.csv --plots out --target z", "'z'"),
    ],
)
def test_a_refused_command_leaves_the_folder_as_it_was(run, tmp_path, arguments, message):
    done = run(f"fit {arguments}")
    assert done.code == 2
    assert message in done.err
    assert names_in(tmp_path) == {"rows.csv"}
    assert (tmp_path / "rows.csv").read_text() == ROWS


def test_a_figure_never_replaces_an_input(run, tmp_path):
    (tmp_path / "fit.png").symlink_to("rows.csv")
    assert "would overwrite an input" in run("fit rows.csv --plots .").err
    assert (tmp_path / "rows.csv").read_text() == ROWS


def test_the_demo_writes_both_lessons(run, tmp_path):
    done = run("demo --output lessons")
    assert (done.code, done.err) == (0, "")
    assert names_in(tmp_path / "lessons/golf") > DESCENT | {"report.html", "rates.png"}
    assert names_in(tmp_path / "lessons/curve") > DESCENT | {"report.html", "degrees.png", "wrong_degrees.png"}
    x, y = np.loadtxt(tmp_path / "lessons/golf/simulated_golf.csv", delimiter=",", skiprows=1).T
    slope, intercept = np.polyfit(x, y, 1)
    assert f"accuracy = {intercept:.6g} - {-slope:.6g} * distance" in done.out
