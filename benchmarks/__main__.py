"""Runs the races and prints one Markdown table for each group."""

import argparse
import compileall
import os
import re
import sys
import sysconfig
import warnings
from importlib import import_module, util

GROUPS = ("linear", "descent", "classes", "wide", "reuse", "pictures", "files", "cluster", "shapes")
# These would pin every BLAS user to an older processor's code.
_PINS = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("groups", nargs="*", metavar="GROUP", help=f"any of {', '.join(GROUPS)}; default: all")
    parser.add_argument("--match", default="", metavar="PATTERN", help="run only the races whose name has this")
    parser.add_argument("--peers", action="store_true", help="list every peer's time and error, not only the best")
    parser.add_argument("--rounds", type=int, default=2, help="the fewest times to time each contender; default: 2")
    arguments = parser.parse_args()
    for name in _PINS:
        os.environ.pop(name, None)
    # Some installers leave no bytecode, and then a new process spends most of its time compiling the libraries.
    for folder in (*util.find_spec("gradfit").submodule_search_locations, sysconfig.get_path("purelib")):
        compileall.compile_dir(folder, quiet=2, workers=0)
    warnings.simplefilter("ignore")

    from benchmarks import table
    from benchmarks.race import run

    print(table.machine())
    disagreements = 0
    for group in arguments.groups or GROUPS:
        module = import_module(f"benchmarks.{group}")
        print(table.heading(module.__doc__), flush=True)
        for name, prepare in module.races():
            if re.search(arguments.match, name):
                result = run(prepare(), arguments.rounds)
                disagreements += not result.ours.is_right
                print(table.row(name, result, arguments.peers), flush=True)
    return 1 if disagreements else 0


if __name__ == "__main__":
    sys.exit(main())
