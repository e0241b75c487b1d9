"""`gradfit fit`: from files to an equation."""

import json
import warnings
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import gradfit
from gradfit.cli.flags import given, with_flags
from gradfit.cli.outputs import check_outputs, separator_for, whole_output, write_names, write_rows
from gradfit.cli.terminal import progress_bar, say, show
from gradfit.data.tables.files import expand
from gradfit.data.tables.options import ReadOptions
from gradfit.errors import GradfitWarning, OptionError, suggestion
from gradfit.model.options import FitOptions, checked_options

if TYPE_CHECKING:
    from gradfit.model.result import Fit

NOT_CONVERGED = 3
STYLES = ("text", "latex", "python", "excel")
_OUTPUT = "Output"


@with_flags(ReadOptions, "Reading the table")
@with_flags(FitOptions, "The model and the descent")
def fit(
    context: typer.Context,
    files: Annotated[
        list[str],
        typer.Argument(metavar="FILE", help="CSV, text, Excel or Parquet; a pattern; or - for standard input."),
    ],
    target: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="The column to predict. Default: the last.")
    ] = None,
    features: Annotated[
        list[str] | None,
        typer.Option(metavar="A,B,...", help="The columns to predict it from. Default: the rest."),
    ] = None,
    weights: Annotated[str | None, typer.Option(metavar="COLUMN", help="The column of the rows' weights.")] = None,
    scheduler: Annotated[
        str | None,
        typer.Option(metavar="ADDRESS", help="Have the workers of this Dask scheduler read the files."),
    ] = None,
    as_json: Annotated[
        bool, typer.Option("--json", help="Print the result as a JSON object.", rich_help_panel=_OUTPUT)
    ] = False,
    equation: Annotated[
        str | None,
        typer.Option(metavar="STYLE", help=f"Print only the equation: {', '.join(STYLES)}.", rich_help_panel=_OUTPUT),
    ] = None,
    trace: Annotated[
        bool, typer.Option("--trace", help="Print the steps of the descent first.", rich_help_panel=_OUTPUT)
    ] = False,
    history: Annotated[
        Path | None,
        typer.Option(metavar="FILE.csv", help="Write the steps to a file.", rich_help_panel=_OUTPUT),
    ] = None,
    save: Annotated[
        Path | None,
        typer.Option(metavar="MODEL", help="Save the model, for predict.", rich_help_panel=_OUTPUT),
    ] = None,
    report: Annotated[
        Path | None,
        typer.Option(
            metavar="PAGE.html", help="Write an interactive report that works offline.", rich_help_panel=_OUTPUT
        ),
    ] = None,
    plots: Annotated[
        Path | None,
        typer.Option(metavar="FOLDER", help="Write the figures and an animation.", rich_help_panel=_OUTPUT),
    ] = None,
    **flags: Any,
) -> None:
    """Fit a line, a polynomial or a logistic model to a table, and print its summary."""
    options, reading = given(FitOptions, flags), given(ReadOptions, flags)
    loss = checked_options(options).loss
    if equation is not None and equation not in STYLES:
        raise OptionError(f"--equation cannot be {equation!r}. {suggestion(equation, STYLES)}")
    paths, separator = expand(files), separator_for(history, "--history")
    outputs = {"--save": save, "--history": history, "--report": report}
    if plots is not None:
        from gradfit.pictures.folder import FILE_NAMES, made_folder

        plots = context.with_resource(made_folder(plots))  # first, since the other outputs may go into it
        outputs |= {f"--plots ({name})": plots / name for name in FILE_NAMES}
    check_outputs(paths, outputs)

    with ExitStack() as stack:
        stack.enter_context(warnings.catch_warnings(action="ignore", category=GradfitWarning))
        stack.enter_context(progress_bar())
        if scheduler is None:
            result = gradfit.fit(paths, target, features=features, weights=weights, **options, **reading)
        else:
            from gradfit.data.cluster.connection import connected
            from gradfit.data.cluster.sources import open_files_on_cluster

            stack.enter_context(connected(scheduler))
            source = open_files_on_cluster(paths, target, features, weights, loss=loss, reading=ReadOptions(**reading))
            result = gradfit.fit(source, **options)

    has_answer = result.status != "diverged"
    if history is not None:
        _write_history(result, history, separator)
    if save is not None and has_answer:
        result.save(save)
    try:
        _write_pictures(result, report, plots)
    finally:  # a fit that cannot be drawn still has its answer
        _print(result, as_json, equation if has_answer else None, trace)
    if save is not None and not has_answer:
        say("The model was not saved, because the descent diverged.")
    if result.stopped_unasked or result.status in ("diverged", "separated"):
        raise typer.Exit(NOT_CONVERGED)


def _print(result: Fit, as_json: bool, style: str | None, trace: bool) -> None:
    if not as_json and style is None:
        show(f"{result.trace()}\n\n{result}" if trace else str(result))
        return
    # Standard output is then for a program, so what a person should know goes to standard error.
    from gradfit.model.fitting import warned

    with warnings.catch_warnings(record=True, action="always") as caught:
        warned(result)
    remarks = [f"Warning: {warning.message}" for warning in caught]
    if not as_json:
        remarks += result.notes
        remarks += [f"Rows dropped for a missing cell: {result.rows_dropped:,}."] * bool(result.rows_dropped)
    for line in [*(result.trace().splitlines() if trace else ()), *remarks]:
        say(line)
    written = {} if style is None else {"equation": result.equation(style)}
    show(json.dumps(result.as_json() | written, indent=2) if as_json else written["equation"])


def _write_pictures(result: Fit, report: Path | None, plots: Path | None) -> None:
    with warnings.catch_warnings(record=True, action="default", category=GradfitWarning) as caught:
        if plots is not None:
            from gradfit.pictures.folder import write_plots

            say(f"Wrote {len(write_plots(result, plots))} pictures to {plots}.")
        if report is not None:
            say(f"Wrote the report to {gradfit.report(result, report)}.")
    for warning in caught:
        say(f"Warning: {warning.message}")


def _write_history(result: Fit, path: Path, separator: str) -> None:
    import numpy as np
    import polars as pl

    history, terms = result.history, result.terms
    if result.theta.ndim == 2:
        terms = [f"{label}: {term}" for label in result.schema.target.labels for term in terms]
    thetas = [theta.reshape(len(history), -1) for theta in (history.theta, history.scaled_theta)]
    numbers = pl.DataFrame(np.column_stack([history.cost, history.gradient_norm, *thetas]), orient="row")
    names = [
        "step",
        "cost",
        "gradient_norm",
        *(f"{kind}[{term}]" for kind in ("theta", "scaled_theta") for term in terms),
    ]
    with whole_output(path) as file:
        write_names(file, names, separator)
        write_rows(file, numbers.insert_column(0, pl.Series("step", history.step)), separator)
