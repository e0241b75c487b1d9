import csv
import io
from typing import NamedTuple

import numpy as np
import pytest

from gradfit.cli.main import main


class Ran(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def rows(self):
        return list(csv.reader(io.StringIO(self.out)))


@pytest.fixture
def run(monkeypatch, capsys, tmp_path):
    """Runs the command in this process, in a folder of its own."""
    monkeypatch.chdir(tmp_path)

    def ran(line, stdin=""):
        monkeypatch.setattr("sys.argv", ["gradfit", *(line.split() if isinstance(line, str) else map(str, line))])
        monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(stdin.encode())))
        with pytest.raises(SystemExit) as ended:
            main()
        return Ran(ended.value.code or 0, *capsys.readouterr())

    return ran


@pytest.fixture
def houses(tmp_path):
    random = np.random.default_rng(0)
    rows = [(("Bern", "Oslo")[n % 2], 40 + 3 * n, 100 + 6 * n + 20 * (n % 2) + random.normal()) for n in range(30)]
    (path := tmp_path / "houses.csv").write_text("city,area,price\n" + "".join("{},{},{}\n".format(*r) for r in rows))
    return path
