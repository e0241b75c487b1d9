"""The two ways in: a table to fit, and new rows for a fitted model."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from numbers import Integral
from typing import TYPE_CHECKING, Any

from gradfit.data.arrays import ArraySource, regrouped
from gradfit.data.block import Block
from gradfit.data.schema import Schema
from gradfit.data.source import Source
from gradfit.data.tables.cells import OtherRuleError
from gradfit.data.tables.convert import convert
from gradfit.data.tables.files import names_files, open_files
from gradfit.data.tables.frames import FrameTable, frame_table
from gradfit.data.tables.loading import planned_pieces
from gradfit.data.tables.matching import agreed_units, model_plan, prime_tables, reads_alike
from gradfit.data.tables.options import ReadOptions
from gradfit.data.tables.planning import Beside, Request, Survey, markers_for
from gradfit.data.tables.source import TableSource, survey_tables
from gradfit.data.tables.table import Chunk, Table
from gradfit.errors import OptionError
from gradfit.maths.types import Array

if TYPE_CHECKING:
    import polars as pl

_DEFAULT_READING = ReadOptions()


@dataclass(slots=True)
class Rows:
    """A run of new rows."""

    block: Block  # the complete ones
    complete: Array | None  # which those are, or None if all
    table: Table
    chunk: Chunk

    def verbatim(self) -> pl.DataFrame:
        """All the rows as they were given, if `read_rows` was asked to keep them."""
        return self.chunk.verbatim()


def open_table(
    data: Any,
    target: Any,
    features: Any,
    weights: Any,
    *,
    loss: str,
    reading: ReadOptions,
    strict: bool = False,
    earlier: Schema | None = None,
    degree: int | str = 1,
) -> Source:
    """Files or a frame as a source. With `strict`, every column is used and a missing cell is an error."""
    if isinstance(features, Iterable) and not isinstance(features, str):
        # A set's own order changes from one process to the next.
        features = sorted(features, key=str) if isinstance(features, set | frozenset) else list(features)
    tables = open_tables(data, reading, expected_names(target, features, weights))
    target, weights = _as_column(tables[0], target, "y"), _as_column(tables[0], weights, "weights")
    source = TableSource(tables, Request(target, features, weights, loss, reading, strict, earlier, degree == 1))
    if earlier is None or not (n_sparse := len(earlier.positions("sparse"))):
        return source
    return ArraySource(regrouped(source.gather(), earlier, n_sparse), earlier)


def read_rows(
    data: Any,
    schema: Schema,
    *,
    reading: ReadOptions | None = None,
    with_target: bool = False,
    strict: bool = False,
    verbatim: bool = False,
) -> Iterator[Rows]:
    """New rows for a model, block by block. A frame's numbers are not searched for NaN."""
    reading = reading or _DEFAULT_READING
    for name in ("totals", "missing"):
        if getattr(reading, name) is None and schema.reading.get(name) is not None:
            reading = replace(reading, **{name: schema.reading[name]})
    names = (column.name for column in schema.features) if schema.named else ()
    tables = open_tables(data, reading, names)
    prime_tables(schema, tables, reading)
    markers = markers_for(reading.missing, strict)
    survey = Survey(tables[0], partial(survey_tables, tables, markers), reading)
    plan = model_plan(survey, schema, reading, with_target, strict)
    agreed_units(tables, plan, schema)
    # A score cannot pass a NaN on as a prediction can.
    scan = tables[0].origin != "memory" or with_target
    start = 0
    for table, _, piece in planned_pieces(tables, plan, verbatim):
        chunk = piece.load()
        try:
            converted = convert(chunk, plan.within(table), scan)
        except OtherRuleError:
            survey.look_at(list(survey.evidence), to_the_end=True)
            earlier, plan = plan, model_plan(survey, schema, reading, with_target, strict)
            if not reads_alike(earlier, plan, survey):  # the rows above have already been handed on
                raise
            converted = convert(chunk, plan.within(table), scan)
        converted.block.start, converted.block.parsed = start, table.origin != "memory"
        start += chunk.n_rows
        yield Rows(converted.block, converted.kept, table, chunk)


def open_tables(data: Any, reading: ReadOptions, expected: Iterable[str]) -> Sequence[Table]:
    if names_files(data):
        return open_files(data, reading, list(expected))
    if type(data).__name__ == "LazyFrame" and hasattr(data, "collect_batches"):
        from gradfit.data.tables.batches import LazyTable

        return [LazyTable(data)]
    return [frame_table(data)]


def expected_names(target: Any, features: Any, weights: Any) -> Iterator[str]:
    """The names that the user has given, which help to find the header."""
    given = [target, *(features if isinstance(features, list | tuple) else [features]), weights]
    return (name for name in given if isinstance(name, str))


def _as_column(table: Table, given: Any, role: str) -> Any:
    if given is None or isinstance(given, str | Integral):
        return given
    if not isinstance(table, FrameTable):
        raise OptionError(
            f"For {table.label}, give {role} as the name of a column; values go only with a frame in memory."
        )
    return Beside(table.attach(given, role))
