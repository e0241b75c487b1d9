"""The report's file and its numbers. test_browser.py drives the page."""

import subprocess
import sys
from importlib import import_module

import numpy as np
import pytest

import gradfit
from gradfit.pictures.scenes import descent_scenes


def ladder_of(fit, units="scaled", optimizer="gd"):
    return next(descent_scenes(fit))["units"][units]["ladders"][optimizer]


def test_every_kind_of_fit_gives_one_file_under_8_mb(any_fit, tmp_path):
    page = gradfit.report(any_fit, tmp_path / "report.html")
    assert list(tmp_path.iterdir()) == [page]
    assert page.stat().st_size < 8e6


def test_a_page_that_would_be_too_large_gets_fewer_frames(example, tmp_path, monkeypatch):
    usual = gradfit.report(example("columns"), tmp_path / "usual.html").stat().st_size
    monkeypatch.setattr(import_module("gradfit.pictures.report"), "_MOST_PACKED_BYTES", 0)
    assert gradfit.report(example("columns"), tmp_path / "small.html").stat().st_size < usual - 500_000


def test_the_slider_marks_the_rates_that_the_eigenvalues_give(example, table):
    design = np.column_stack([np.ones(240), table["a"]])
    weights = table["w"].to_numpy() / table["w"].sum()
    steepest = np.linalg.eigvalsh(design.T * weights @ design)[-1]
    ladder = ladder_of(example("weighted"), "raw")
    marked = {rung["tag"]: float(rung["rate"]) for rung in ladder if rung["tag"]}
    assert marked == pytest.approx({"best": 1.9 / steepest, "largest stable": 2 / steepest}, rel=5e-3)
    assert "too small" in ladder[0]["diagnosis"]
    assert ladder[-1]["status"] == "diverged"


def test_the_written_update_is_the_textbook_one(example, golf):
    x, y = ((column - column.mean()) / column.std(ddof=1) for column in golf.to_numpy().T)
    update = next(rung for rung in ladder_of(example("line")) if rung["is_first"])["update"]
    before, gradient, change, after = update["numbers"][:, 1].T
    np.testing.assert_allclose(gradient, (before[:, None] * x - y) @ x / len(x), atol=1e-12)
    np.testing.assert_allclose([change, after], [-0.1 * gradient, before - 0.1 * gradient], atol=1e-12)
    assert update["change"] == "−0.1 × gradient"


def test_a_small_report_loads_no_heavy_library(tmp_path):
    script = """
import sys, numpy, gradfit
x, noise = numpy.random.default_rng(0).standard_normal((2, 200))
for y in (x + noise, x > noise):
    gradfit.report(gradfit.fit(x, y), "report.html")
print(*{"numba", "sklearn", "matplotlib", "plotly.graph_objs"} & set(sys.modules))
"""
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True, check=True)
    assert done.stdout.split() == []


def test_a_loaded_model_is_refused_and_nothing_is_written(example, tmp_path):
    example("line").save(tmp_path / "model.json")
    with pytest.raises(gradfit.GradfitError, match="loaded model"):
        gradfit.report(gradfit.load(tmp_path / "model.json"), tmp_path / "report.html")
    assert not (tmp_path / "report.html").exists()
