import itertools

import pytest


@pytest.fixture
def write(tmp_path):
    """Writes text or bytes to a new file, exactly as given."""
    numbers = itertools.count()

    def written(content, encoding="utf-8", suffix=".csv"):
        path = tmp_path / f"table{next(numbers)}{suffix}"
        path.write_bytes(content if isinstance(content, bytes) else content.encode(encoding))
        return path

    return written
