import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from oracles import classes, quiet_fit, table

import gradfit

X, Y = table(60, 2)
FRAME = pd.DataFrame({"温度": X[:, 0], "kind": ["b", "A", "c"] * 20, "day": pd.date_range("2024-01-01", periods=60)})
SPARSE = scipy.sparse.csr_array(np.column_stack([X, X.mean(axis=0) + X.std(axis=0) < X]))
CASES = {
    "table": (FRAME, Y, {"degree": 2}),
    "auto degree": (X, Y, {"degree": "auto", "weights": np.arange(1, 61)}),
    "dependent": (X[:, [0, 0, 1]], Y, {"fit_intercept": False}),
    "penalised": (X, Y, {"degree": 3, "l1": 0.1}),
    "stopped": (X, Y, {"optimizer": "adam", "max_iter": 3, "start": np.ones(3), "scale": False}),
    "sparse": (SPARSE, Y, {}),
    "classes": (FRAME, classes(60, 2, 3)[1], {"loss": "logistic"}),
    "separated": (X, X[:, 0] > X[:, 0].mean(), {}),
}


@pytest.mark.parametrize("name", CASES)
def test_a_loaded_model_is_the_same(name, tmp_path):
    data, y, options = CASES[name]
    fit = quiet_fit(data, y, **options)
    fit.save(tmp_path / "model.json")
    loaded = gradfit.load(tmp_path / "model.json")
    assert (str(loaded), loaded.as_json(), len(loaded.history)) == (str(fit), fit.as_json(), 0)
    interval = "prediction" if fit.loss == "squared" and fit.model.uncertainty.parts is not None else None
    np.testing.assert_array_equal(loaded.predict(data, interval), fit.predict(data, interval))
    assert [path.name for path in tmp_path.iterdir()] == ["model.json"]


def test_a_version_1_file_opens():
    loaded = gradfit.load(Path(__file__).parents[1] / "data/model-version-1.json")
    # Fitted on y = 1 + 2 x + x^2, plus 3 for kind b, with errors of 0.5 that cancel in pairs.
    new = pd.DataFrame({"Kind": ["B", "a"], "x": [2.5, 10]})
    np.testing.assert_allclose(loaded.predict(new, "confidence")[:, 0], [15.25, 121])
    assert (loaded.n_rows, loaded.rss) == (20, pytest.approx(5))
    assert loaded.stderr[2] == pytest.approx((5 / 16 * (1 / 10 + 1 / 10)) ** 0.5)  # two balanced groups of ten


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda text: text[:200], "damaged"),
        (lambda text: "", "damaged"),
        (lambda text: "[1]", "not a gradfit model"),
        (lambda text: text.replace('"version": 1', '"version": 2'), "newer gradfit"),
        (lambda text: text.replace('"n_rows": 60', '"n_rows": 61'), "damaged"),
        (lambda text: text.replace('"basis"', '"bases"'), "damaged"),
    ],
)
def test_a_bad_file_gets_a_clear_error(change, message, tmp_path):
    path = tmp_path / "model.json"
    gradfit.fit(X, Y).save(path)
    path.write_text(change(path.read_text()))
    with pytest.raises(gradfit.GradfitError, match=message):
        gradfit.load(path)


def test_reformatting_does_no_harm_and_no_row_is_saved(tmp_path):
    path = tmp_path / "model.json"
    gradfit.fit(X, Y).save(path)
    path.write_text(json.dumps(json.loads(path.read_text()), indent=4, sort_keys=True))
    assert gradfit.load(path).n_rows == 60
    assert sum(repr(value) in path.read_text() for value in X.ravel().tolist()) == 4  # each column's range
