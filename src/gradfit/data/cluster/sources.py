"""Dask frames, arrays and shared files as sources, which the workers measure."""

import operator
import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import accumulate
from typing import Any

import numpy as np

from gradfit.data.arrays import array_block, array_schema, not_finite_error
from gradfit.data.block import Block, join
from gradfit.data.cluster.tasks import in_whole_rows, task, tree_reduce
from gradfit.data.kinds import is_dask
from gradfit.data.schema import Schema
from gradfit.data.source import Source, merge_all
from gradfit.data.tables.files import STDIN, expand, open_files
from gradfit.data.tables.frames import frame_table
from gradfit.data.tables.loading import Part, load_all, measure_all
from gradfit.data.tables.markers import Markers
from gradfit.data.tables.opening import expected_names
from gradfit.data.tables.options import ReadOptions
from gradfit.data.tables.plan import Plan
from gradfit.data.tables.planning import Request
from gradfit.data.tables.source import TableSource, check_gathered, listed, survey_pieces, survey_tables
from gradfit.data.tables.survey import Evidence, add_surveys
from gradfit.data.tables.table import Table
from gradfit.errors import DataError, NotFiniteError, OptionError

_ROWS_IN_PART = "rows in part"  # with the part's number, a key of the tally


def open_dask(data: Any, target: Any, features: Any, weights: Any, *, loss: str, reading: ReadOptions) -> Source:
    """A Dask frame or array as a source."""
    if not hasattr(data, "npartitions") or hasattr(data, "numblocks"):
        if features is not None or isinstance(target, str | None) or isinstance(weights, str):
            raise OptionError("A Dask array has no named columns. Give the values: fit(X, y).")
        return _ArraySource(data, target, weights, loss)
    frame = data.to_frame() if data.ndim == 1 else data
    frame, target = _with_column(frame, target, "y")
    frame, weights = _with_column(frame, weights, "weights")
    parts = [task(_partition_table, partition, number) for number, partition in enumerate(frame.to_delayed())]
    model = frame_table(frame._meta)
    model.label = "the Dask frame"
    return _ClusterSource([model], Request(target, features, weights, loss, reading), parts)


def open_files_on_cluster(
    paths: Sequence[str], target: Any, features: Any, weights: Any, *, loss: str, reading: ReadOptions
) -> Source:
    """Files that the workers see under the same paths, to be read by them in pieces."""
    if any(path == STDIN or not os.path.isfile(path) for path in expand(paths)):
        raise OptionError("Workers cannot read a pipe. Save it to a file that they see, or drop --scheduler.")
    tables = open_files(paths, reading, list(expected_names(target, features, weights)))
    parts = [part for table in tables for part in table.split()]
    return _ClusterSource(tables, Request(target, features, weights, loss, reading), parts)


def _with_column(frame: Any, given: Any, name: str) -> tuple[Any, Any]:
    """A target or weights given as values become a column, which keeps them beside their rows."""
    if given is None or np.isscalar(given):
        return frame, given
    if not is_dask(given) or given.ndim != 1 or given.npartitions != frame.npartitions:
        raise OptionError(
            f"Beside a Dask frame, give {name} as the name of a column, or as a Dask series with the same partitions."
        )
    if hasattr(given, "to_frame") and isinstance(given.name, str):
        name = given.name
    name = f"{name} (given)" if name in frame.columns else name
    return frame.assign(**{name: given}), name


def _partition_table(partition: Any, number: int) -> Table:
    table = frame_table(partition)
    table.label = f"partition {number}"
    return table


class _ClusterSource(TableSource):
    """`tables` give the names. `parts` hold the rows: each is a table, or a task that makes one."""

    def __init__(self, tables: Sequence[Table], request: Request, parts: Sequence[Any]) -> None:
        self._parts, self._is_frame = parts, tables[0].origin == "memory"
        super().__init__(tables, request, is_local=False)

    def _over_parts[T](self, job: Callable[[int, Table], T | None], merge: Callable[[T, T], T]) -> T | None:
        try:
            return tree_reduce(job, self._parts, merge)
        except DataError:
            if len(self._parts) == len(self.tables) or all(table.origin != "text" for table in self.tables):
                raise
        # Read from its start, a file gives true line numbers, and no quoted line break is cut in two.
        result = tree_reduce(job, self.tables, merge)
        self._parts = self.tables
        return result

    def _survey(self, positions: Sequence[int], to_the_end: bool) -> tuple[list[Evidence], bool]:
        if to_the_end:
            found = self._over_parts(partial(_survey_part, self.tables[0].names, positions, self._markers), add_surveys)
            return found or [Evidence() for _ in positions], True
        for part in self._parts if self._is_frame else ():
            if (found := tree_reduce(partial(_survey_head, positions, self._markers), [part], add_surveys)) is not None:
                return found, False
        return super()._survey(positions, False)

    def _pass(self, measure: Callable[[Block], Any], merge: Callable[[Part, Part], Part]) -> Part | None:
        # The first pass counts each part's rows, so that in later ones a row falls in the fold it would in memory.
        counts = [self._findings.tally[_ROWS_IN_PART, n] if self._findings else 0 for n in range(len(self._parts))]
        return self._over_parts(partial(_measure_part, self.plan, measure, merge, [0, *accumulate(counts)]), merge)


def _survey_head(positions: Sequence[int], markers: Markers, _: int, table: Table) -> list[Evidence] | None:
    return survey_tables([table], markers, positions, False)[0] if table.head()[0].n_rows else None


def _survey_part(
    names: list[str], positions: Sequence[int], markers: Markers, _: int, table: Table
) -> list[Evidence] | None:
    return merge_all(survey_pieces(names, positions, markers, table), add_surveys)


def _measure_part(
    plan: Plan, measure: Callable[[Block], Any], merge: Callable[[Part, Part], Part], starts: list[int], number: int,
    table: Table,
) -> Part | None:  # fmt: skip
    part = merge_all(measure_all(load_all([table], plan, scan=True), measure, starts[number]), merge)
    if part is not None:
        part.findings.tally[_ROWS_IN_PART, number] = part.findings.n_rows
    return part


class _ArraySource(Source):
    def __init__(self, X: Any, y: Any, weights: Any, loss: str) -> None:
        X = in_whole_rows(X)
        columns = [_beside(X, y, "y"), *([] if weights is None else [_beside(X, weights, "weights")])]
        classify = loss == "logistic" or (loss == "auto" and columns[0].dtype.kind in "bOUST")
        self.schema = array_schema(X.shape[1], classify)
        starts = np.nan_to_num([0, *accumulate(X.chunks[0])][:-1]).astype(int).tolist()
        pieces = (array.to_delayed().ravel() for array in (X, *columns))
        self._parts = [task(_array_part, classify, *piece) for piece in zip(starts, *pieces, strict=True)]

    def reduce[T](self, measure: Callable[[Block], T], merge: Callable[[T, T], T]) -> T:
        total = tree_reduce(partial(_measure_array, self.schema, measure), self._parts, merge)
        if total is None:
            raise DataError("There are no rows to fit, or none with a positive weight. Give at least one.")
        return total

    def gather(self) -> Block:
        check_gathered(self.reduce(operator.attrgetter("n_cells"), operator.add))
        return join(self.reduce(listed, operator.add))


def _beside(X: Any, values: Any, name: str) -> Any:
    """The values in the same runs of rows as X."""
    import dask.array as da

    values = values.to_dask_array() if hasattr(values, "to_dask_array") else values
    values = values if is_dask(values) else np.asarray(values)
    values = values[:, 0] if values.shape[1:] == (1,) else values
    if values.ndim != 1:
        raise DataError(f"{name} must be one value for each row, but its shape is {values.shape}.")
    if np.isnan(X.shape[0]) or np.isnan(values.shape[0]):
        if is_dask(values) and values.numblocks[0] == X.numblocks[0]:
            return values  # each pair of blocks is checked when it is read
        raise DataError(f"X and {name} cannot be lined up. Call compute_chunk_sizes() on the Dask arrays first.")
    if X.shape[0] != values.shape[0]:
        raise DataError(f"X has {X.shape[0]:,} rows but {name} has {values.shape[0]:,}. Give one value for each row.")
    return values.rechunk(X.chunks[:1]) if is_dask(values) else da.from_array(values, X.chunks[:1], name=False)


def _array_part(classify: bool, start: int, X: Any, y: Any, weights: Any = None) -> Block:
    block = array_block(X.toarray() if hasattr(X, "toarray") else X, y, weights, classify=classify)
    return replace(block, start=start).with_positive_weights()


def _measure_array[T](schema: Schema, measure: Callable[[Block], T], _: int, block: Block) -> T | None:
    try:
        return measure(block) if block.n_rows else None
    except NotFiniteError:
        raise NotFiniteError(f"In the chunk from row {block.start}: {not_finite_error(block, schema)}") from None
