import gc
import json
import multiprocessing
import subprocess
import sys
import threading
import tracemalloc
import weakref
from concurrent.futures import ThreadPoolExecutor
from types import ModuleType

import joblib
import numpy as np
import pandas as pd
import polars as pl
import pytest
from oracles import table
from threadpoolctl import threadpool_info, threadpool_limits

import gradfit


def large_theta(seed):
    return gradfit.fit(*table(400_000, 12, seed)).theta.tolist()


def test_threads_give_the_same_answers_and_stay_within_the_cores():
    before, alone = threadpool_info(), [large_theta(seed) for seed in range(4)]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(large_theta, range(4))) == alone
    assert all(library in threadpool_info() for library in before)
    with threadpool_limits(1):
        assert large_theta(0) == alone[0]
    assert sum(thread.name.startswith("gradfit") for thread in threading.enumerate()) < max(joblib.cpu_count(), 2)


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="this system cannot fork")
@pytest.mark.filterwarnings("ignore:.*fork.*")
def test_forked_and_joblib_workers_give_the_same_answers():
    alone = [large_theta(seed) for seed in range(2)]
    with multiprocessing.get_context("fork").Pool(2) as pool:
        assert pool.map_async(large_theta, range(2)).get(120) == alone
    fits = joblib.Parallel(2)(joblib.delayed(gradfit.fit)(*table(400_000, 12, seed)) for seed in range(2))
    assert [fit.theta.tolist() for fit in fits] == alone


FORMS = {
    "rows": lambda X, y: (X, y),
    "columns": lambda X, y: (np.asfortranarray(X), y),
    "float32": lambda X, y: (X.astype(np.float32), y),
    "pandas": lambda X, y: (pd.DataFrame(X).add_prefix("c").assign(y=y),),
    "polars": lambda X, y: (pl.DataFrame(X).with_columns(y=y),),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_large_table_is_not_copied(form):
    X, y = table(1_000_000, 16)
    data = FORMS[form](X, y)
    gradfit.fit(*data)
    tracemalloc.start()
    gradfit.fit(*data)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.05 * X.nbytes


@pytest.mark.parametrize("options", [{}, {"optimizer": "gd"}, {"loss": "logistic", "optimizer": "lbfgs"}])
def test_a_fit_does_not_keep_the_table_alive(options):
    X, y = table(100, 2)
    fit, alive = gradfit.fit(X, (y > 2) * 1.0, **options), weakref.ref(X)
    del X
    gc.collect()
    assert (alive(), fit.status) == (None, "converged")


def test_a_small_job_loads_neither_numba_nor_scikit_learn():
    code = "import sys, gradfit; print(gradfit.fit([1, 2, 3, 5], [2, 1, 4, 4], degree=2), sorted(sys.modules))"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert "converged" in loaded
    assert not any(f"'{name}'" in loaded for name in ("numba", "sklearn", "pandas", "polars"))


FIRST_CALLS = """
import json
from concurrent.futures import ThreadPoolExecutor
import numpy as np
import gradfit

x = np.arange(1_000_000.0)
few = {"x": x[:20], "y": 1 + 2 * x[:20]}
calls = [
    lambda: gradfit.fit(x, 1 + 2 * x),
    lambda: gradfit.fit(few),
    lambda: gradfit.fit(few, degree="auto"),
    lambda: gradfit.GDRegressor().fit(x[:9, None], 1 + 2 * x[:9]).result_,
] * 2
with ThreadPoolExecutor(len(calls)) as pool:
    print(json.dumps([future.result().theta.tolist() for future in [pool.submit(call) for call in calls]]))
"""


def test_threads_may_make_the_first_calls_at_once():
    """Each then imports what it needs while the others do."""
    ran = subprocess.run([sys.executable, "-c", FIRST_CALLS], capture_output=True, text=True, check=True, timeout=120)
    np.testing.assert_allclose(json.loads(ran.stdout), [[1, 2]] * 8, atol=1e-8)


@pytest.mark.parametrize("library", ["scipy.sparse", "pandas"])
def test_a_library_that_another_thread_is_still_loading_is_left_alone(library, monkeypatch):
    x = np.arange(9.0)
    monkeypatch.setitem(sys.modules, library, ModuleType(library))
    np.testing.assert_allclose(
        [gradfit.fit(x, 1 + 2 * x).theta, gradfit.fit({"x": x, "y": 1 + 2 * x}).theta], [[1, 2]] * 2
    )
