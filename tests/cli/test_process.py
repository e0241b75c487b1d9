"""What only a real process shows: imports, terminals, signals and pipes."""

import os
import select
import signal
import subprocess
import sys

import pytest

GRADFIT = [sys.executable, "-m", "gradfit"]
ENDLESS = ["--learning-rate", "1e-9", "--stop", "never", "--max-iter", "1000000000"]
posix = pytest.mark.skipif(os.name != "posix", reason="needs signals and a pseudo-terminal")


def imported_by(*arguments):
    ran = subprocess.run([sys.executable, "-X", "importtime", *GRADFIT[1:], *arguments], capture_output=True, text=True)
    assert ran.returncode == 0
    return {line.rpartition("|")[2].strip().partition(".")[0] for line in ran.stderr.splitlines()}


def test_help_loads_no_numeric_library():
    assert not imported_by("--help") & {"numpy", "polars", "scipy", "numba", "sklearn", "matplotlib", "pandas"}


def test_a_small_fit_loads_no_slow_library(houses):
    assert not imported_by("fit", houses) & {"numba", "sklearn", "matplotlib", "pandas", "dask"}


@posix
def test_a_long_run_shows_a_bar_on_a_terminal_and_stops_at_ctrl_c(houses, tmp_path):
    screen, terminal = os.openpty()
    command = [*GRADFIT, "fit", houses, *ENDLESS, "--save", tmp_path / "model.json"]
    with subprocess.Popen(command, stderr=terminal, stdout=subprocess.PIPE, env=os.environ | {"TERM": "xterm"}) as job:
        try:
            shown = b""
            while b"%" not in shown:
                assert select.select([screen], [], [], 60)[0]
                shown += os.read(screen, 4096)
            job.send_signal(signal.SIGINT)
            assert (job.communicate(timeout=60)[0], job.returncode) == (b"", 130)
            while select.select([screen], [], [], 0)[0]:
                shown += os.read(screen, 4096)
        finally:
            job.kill()
            os.close(screen)
            os.close(terminal)
    assert b"Traceback" not in shown
    assert b"\x1b[?25h" in shown  # the cursor is back
    assert os.listdir(tmp_path) == ["houses.csv"]


def test_no_bar_without_a_terminal(run, houses, monkeypatch):
    monkeypatch.setattr("gradfit.cli.terminal.QUIET_SECONDS", 0)
    monkeypatch.setenv("FORCE_COLOR", "1")
    assert run("fit houses.csv --optimizer gd").err == ""


@posix
def test_a_reader_that_leaves_early_gets_no_traceback(run, houses):
    run("fit houses.csv --save model.json")
    command = [*GRADFIT, "predict", "model.json", "-"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as job:
        job.stdout.close()
        job.stdin.write(houses.read_bytes())
        job.stdin.close()
        assert job.stderr.read() == b""
