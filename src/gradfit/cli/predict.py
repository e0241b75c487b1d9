"""`gradfit predict`: a saved model applied to new rows."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import gradfit
from gradfit.cli.flags import given, with_flags
from gradfit.cli.outputs import check_outputs, separator_for, whole_output, write_names, write_rows
from gradfit.cli.terminal import progress_bar, say
from gradfit.data.tables.files import expand
from gradfit.data.tables.options import ReadOptions
from gradfit.errors import DataError, OptionError, printable

if TYPE_CHECKING:
    import polars as pl

    from gradfit.data.tables.opening import Rows
    from gradfit.model.model import Model


# The model has already settled which columns are categories, and how their spellings are matched.
@with_flags(ReadOptions, "Reading the table", but=("categories", "letter_case"))
def predict(
    model: Annotated[str, typer.Argument(metavar="MODEL", help="A file written by fit --save.")],
    files: Annotated[list[str], typer.Argument(metavar="FILE", help="The new rows, in any form that fit reads.")],
    interval: Annotated[
        str | None,
        typer.Option(metavar="KIND", help="Add the ends of a confidence or a prediction interval."),
    ] = None,
    level: Annotated[float, typer.Option(metavar="X", help="The interval's coverage.")] = 0.95,
    echo: Annotated[bool, typer.Option(help="Repeat the input's columns before the predictions.")] = True,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="FILE", help="Write here, not to standard output."),
    ] = None,
    **flags: Any,
) -> None:
    """Write one row of CSV for each row of a table, with the model's prediction."""
    from gradfit.data.tables.opening import read_rows

    reading = ReadOptions(**given(ReadOptions, flags))
    if not 0 < level < 1:
        raise OptionError(f"--level must lie between 0 and 1, as 0.95 does, not {level:g}.")
    output = None if output == Path("-") else output
    paths, separator = expand(files), separator_for(output, "--output")
    check_outputs([model, *paths], {"--output": output})
    fitted = gradfit.load(model).model
    on_screen = output is None and sys.stdout.isatty()

    n_rows = n_complete = n_totals = n_outside = 0
    echoed: list[str] | None = None
    with whole_output(output) as file, progress_bar():
        for rows in read_rows(paths, fitted.schema, reading=reading, verbatim=echo):
            if echoed is None:
                echoed = rows.table.names if echo else []
                names = _with_results(echoed, fitted, interval)
                write_names(file, list(map(printable, names)) if on_screen else names, separator)
            frame = _results(fitted, rows, interval, level).select(_echo(rows, echoed))
            write_rows(file, frame, separator, on_screen)
            n_rows, n_complete = n_rows + rows.chunk.n_rows, n_complete + rows.block.n_rows
            n_totals += len(rows.chunk.totals)
            n_outside += fitted.count_outside(rows.block) if rows.block.n_rows else 0
        if not n_rows:
            raise DataError(f"There are no rows in {printable(files[0])}. Give at least one.")
    if n_incomplete := n_rows - n_complete - n_totals:
        say(f"Rows with no prediction, as a cell is missing: {n_incomplete:,} of {n_rows:,}.")
    if n_totals:
        say(f"Rows with no prediction, as they are labelled as totals: {n_totals:,}; --totals keep predicts them.")
    if interval == "prediction" and fitted.schema.weights:
        say(f"The intervals are for rows whose {printable(fitted.schema.weights)} is 1.")
    if n_outside:
        say(f"Rows outside the fitted range, where a prediction is less sure: {n_outside:,} of {n_rows:,}.")


def _with_results(echoed: list[str], model: Model, interval: str | None) -> list[str]:
    """The header: the input's names, and then new ones that differ from them."""
    target = model.schema.target
    names = list(echoed)
    added = [f"predicted_{target.name}", *(f"probability_{label}" for label in target.labels)]
    for name in added + ["lower", "upper"] * (interval is not None):
        while name in names:
            name += "_"
        names.append(name)
    return names


def _results(model: Model, rows: Rows, interval: str | None, level: float) -> pl.DataFrame:
    """The predictions, with empty cells for the rows that are not complete."""
    import numpy as np
    import polars as pl

    scores = model.scores(rows.block)[0]
    with np.errstate(all="ignore"):
        columns = list(np.atleast_2d(model.predictions_from(scores, rows.block, interval, level).T))
        columns += list(model.probabilities_from(scores).T) if model.is_classifier else []
    frame = pl.DataFrame({f"result {number}": column for number, column in enumerate(columns)})
    if rows.complete is None:
        return frame
    places = pl.Series(np.where(rows.complete, np.cumsum(rows.complete) - 1, np.nan), nan_to_null=True)
    return frame.select(pl.all().gather(places.cast(pl.Int64)))


def _echo(rows: Rows, names: list[str]) -> list[Any]:
    """The input's columns in the order of the first file, and then all the results."""
    import polars as pl

    from gradfit.data.tables.names import Finder

    table, cells = rows.table, rows.verbatim().get_columns() if names else []
    if table.names != names and table.named:
        finder, absent = Finder(table), pl.repeat(None, rows.chunk.n_rows, dtype=pl.String, eager=True)
        cells = [next((cells[position] for position in finder.matches(name)), absent) for name in names]
    return [*(_writable(column).alias(str(number)) for number, column in enumerate(cells)), pl.all()]


def _writable(column: pl.Series) -> pl.Series:
    import polars as pl

    if column.dtype.is_nested() or column.dtype in (pl.Binary, pl.Duration):  # CSV has no form for these
        return pl.Series([None if cell is None else str(cell) for cell in column.to_list()], dtype=pl.String)
    return column.cast(pl.String) if column.dtype in (pl.Categorical, pl.Enum) else column
