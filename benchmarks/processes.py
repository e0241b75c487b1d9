"""Whole processes as contenders."""

import json
import subprocess
import sys
from pathlib import Path

# A child inherits its parent's peak memory, so a small go-between starts it and reads the clock.
_GO_BETWEEN = """
import json, resource, subprocess, sys, time
start = time.perf_counter()
output = subprocess.run(sys.argv[1:], stdout=subprocess.PIPE, text=True, check=True).stdout
seconds, peak = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
print(json.dumps([seconds, peak * (1 if sys.platform == "darwin" else 1024) / 1e6, output]))
"""


def process(*words):
    """A contender that gives its seconds, its peak megabytes and what it printed."""
    command = [sys.executable, "-c", _GO_BETWEEN, *map(str, words)]
    return lambda: json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)


def command(*arguments):
    return process(Path(sys.executable).with_name("gradfit"), *arguments)


def script(code, *arguments):
    return process(sys.executable, "-c", code, *arguments)
