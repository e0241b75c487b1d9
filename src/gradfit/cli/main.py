"""The entry point of the `gradfit` command."""

import atexit
import gc
import io
import sys
from typing import Annotated

import typer

import gradfit
from gradfit.cli.demo import demo
from gradfit.cli.fit import fit
from gradfit.cli.predict import predict
from gradfit.cli.terminal import say

BAD_INPUT = 2
INTERRUPTED = 130

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)
app.command()(fit)
app.command()(predict)
app.command()(demo)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"gradfit {gradfit.__version__}")
        raise typer.Exit


@app.callback(context_settings={"help_option_names": ["-h", "--help"]})
def _commands(
    version: Annotated[
        bool, typer.Option("--version", help="Show the version.", callback=_show_version, is_eager=True)
    ] = False,
) -> None:
    """Regression by gradient descent that needs no learning rate and lands on the exact answer."""


def main() -> None:
    # Searching the libraries' objects for garbage, as they load and again at exit, takes a fifth of a small job.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")  # a name that the locale lacks is no reason to fail
    try:
        app(prog_name="gradfit")
    except gradfit.GradfitError as error:
        say(f"Error: {error}")
        sys.exit(BAD_INPUT)
    except MemoryError:
        say("Error: There is not enough memory for this job. Use fewer columns, or a lower degree.")
        sys.exit(BAD_INPUT)
    except OSError as error:  # such as a full disk behind standard output
        say(f"Error: {error.strerror or error}.")
        sys.exit(BAD_INPUT)
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)
