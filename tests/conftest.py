import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=40, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def reference():
    """The folder of other people's data, which is not part of this repository."""
    folder = os.environ.get("GRADFIT_REFERENCE_DATA")
    if folder and Path(folder).is_dir():
        return Path(folder)
    reason = "GRADFIT_REFERENCE_DATA does not name the folder of reference data"
    if os.environ.get("CI") == "true":
        pytest.fail(reason)
    pytest.skip(reason)
