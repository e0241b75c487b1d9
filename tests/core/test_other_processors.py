import os
import platform
import subprocess
import sys
from pathlib import Path

import pytest
from numba.core.codegen import get_host_cpu_features

FEATURES = {4: "+avx,+avx2,+fma", 2: "+sse2"}


@pytest.mark.skipif(platform.machine() not in ("x86_64", "AMD64"), reason="these are x86 instructions")
@pytest.mark.parametrize("width", FEATURES)
def test_narrower_lanes_give_the_same_sums(width, tmp_path):
    if not set(FEATURES[width].split(",")) <= set(get_host_cpu_features().split(",")):
        pytest.skip("this processor lacks those instructions")
    settings = {"NUMBA_CPU_NAME": "x86-64", "NUMBA_CPU_FEATURES": FEATURES[width], "NUMBA_CACHE_DIR": str(tmp_path)}
    code = (
        f"import sys, pytest; from gradfit.descent.compiled import lanes; assert lanes.WIDTH == {width}; "
        "sys.exit(pytest.main(sys.argv[1:]))"
    )
    arguments = [
        Path(__file__).with_name("test_sums.py"),
        "-q",
        "-p",
        "no:cacheprovider",
        "-k",
        "products_of_any_width",
    ]
    run = subprocess.run([sys.executable, "-c", code, *arguments], env=os.environ | settings, capture_output=True)
    assert run.returncode == 0, run.stdout + run.stderr
