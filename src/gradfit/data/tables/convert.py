"""From a chunk of cells to a block of complete rows."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gradfit.data.arrays import coded
from gradfit.data.block import MAX_LEVELS, WEIGHTLESS, Block, Coded
from gradfit.data.picked import Picked
from gradfit.data.tables.cells import OtherRuleError, read_numbers, read_words, whole_if_possible
from gradfit.data.tables.gaps import LONG_ROWS, complete_rows, gaps_in
from gradfit.data.tables.names import tidy
from gradfit.data.tables.plan import Field, Plan
from gradfit.data.tables.table import Chunk, Words
from gradfit.errors import DataError, suggestion
from gradfit.maths.types import Array

SPELLING = "spelling"  # (SPELLING, column, spelling) is a key of the tally
_FIRST_ROWS = 2000


@dataclass(slots=True)
class Converted:
    block: Block
    kept: Array | None  # which rows of the chunk the block holds, or None if all
    whole: Sequence[Any] = ()  # each field's column with all its rows, if they were read one by one


def convert(chunk: Chunk, plan: Plan, scan: bool) -> Converted:
    """Without `scan`, numeric columns are not searched for NaN unless some row is to be dropped anyway."""
    if sparse := [field.position for field in plan.features if field.kind == "sparse"]:
        return _with_sparse(chunk, plan, scan, chunk.sparse(sparse))
    tally: Counter[Any] = Counter()
    if not scan and (block := _view(chunk, plan, tally)) is not None:
        return Converted(block, None)
    fields = plan.fields
    whole = [_read(chunk, field, plan, tally) for field in fields]
    kept = complete_rows(chunk, plan, whole, tally) if scan or _shows_gaps(chunk, plan, whole) else None
    if plan.weights is not None:
        kept = _weighted_rows(chunk, plan.weights, whole[-1], kept, tally)
    rows = slice(None) if kept is None else np.flatnonzero(kept)
    values: list[Any] = [
        _levels(chunk, field, column, rows, plan, tally) if field.kind == "category" else _numbers(chunk, column, rows)
        for field, column in zip(fields, whole, strict=True)
    ]
    features = values[: len(plan.features)]
    block = Block(
        chunk.n_rows if isinstance(rows, slice) else len(rows),
        [column for column in features if not isinstance(column, Coded)],
        tuple(column for column in features if isinstance(column, Coded)),
        target=values[len(features)] if plan.target else None,
        weights=np.asarray(values[-1], float) if plan.weights else None,
        tally=tally,
    )
    return Converted(block, kept, whole)


def _with_sparse(chunk: Chunk, plan: Plan, scan: bool, matrix: Any) -> Converted:
    dense = [field for field in plan.features if field.kind != "sparse"]
    converted = convert(chunk, replace(plan, features=dense), scan)
    converted.block.sparse = matrix if converted.kept is None else matrix[np.flatnonzero(converted.kept)]
    return converted


def _shows_gaps(chunk: Chunk, plan: Plan, columns: list[Any]) -> bool:
    """Labels and weights are always searched. A glance at a long frame may spare a pass that would meet a NaN."""
    is_long = chunk.n_rows > LONG_ROWS and plan.target is not None
    for field, column in zip(plan.fields, columns, strict=True):
        is_searched = field.kind == "category" or field is plan.weights
        if (is_searched or is_long) and len(gaps_in(column if is_searched else column[:_FIRST_ROWS])):
            return True
    return False


def _numbers(chunk: Chunk, column: Any, rows: slice | Array) -> Any:
    if isinstance(rows, slice):
        return column
    return Picked(column, rows) if chunk.stays and LONG_ROWS < chunk.n_rows < 8 * len(rows) else column[rows]


def _view(chunk: Chunk, plan: Plan, tally: Counter[Any]) -> Block | None:
    """The rows of a frame that is one array underneath, at a cost that does not grow with its width."""
    if plan.weights or not plan.features or any(f.kind != "number" for f in plan.features):
        return None
    matrix, target = chunk.matrix([field.position for field in plan.features]), plan.target
    if matrix is None or target is None:
        return None if matrix is None else Block(chunk.n_rows, matrix)
    column = _read(chunk, target, plan, tally)
    if target.kind != "category":
        return Block(chunk.n_rows, matrix, target=column)
    if len(gaps_in(column)):
        return None
    return Block(chunk.n_rows, matrix, target=_levels(chunk, target, column, slice(None), plan, tally), tally=tally)


def _read(chunk: Chunk, field: Field, plan: Plan, tally: Counter[Any]) -> Any:
    if field.rule.form == "text":
        return read_words(chunk.column(field.position), None if plan.letter_case == "exact" else plan.markers)
    is_as_it_lies = field.kind == field.rule.form == "number" and not plan.markers.numbers and field is not plan.weights
    if is_as_it_lies and (chunked := chunk.chunked(field.position)):
        return chunked
    return read_numbers(chunk, field, plan.markers, tally)


def _weighted_rows(chunk: Chunk, field: Field, weights: Array, kept: Array | None, tally: Counter[Any]) -> Array | None:
    if weights.min(initial=1) > 0:
        return kept
    if (negative := weights < 0).any():
        row = int(negative.argmax())
        raise DataError(
            f"Weights must not be negative, but {field.name!r} has {weights[row]:g} in {chunk.place(row)}. "
            "Correct that weight, or make it 0 to leave the row out."
        )
    complete = np.ones(chunk.n_rows, bool) if kept is None else kept
    tally[WEIGHTLESS] = int((complete & (weights == 0)).sum())
    return complete & (weights > 0)


def _levels(
    chunk: Chunk, field: Field, column: Array | Words, rows: slice | Array, plan: Plan, tally: Counter[Any]
) -> Coded:
    """The kept rows of a category, on the levels that they hold or else on a model's."""
    keys: dict[int, Any]
    if isinstance(column, Words):
        codes, spellings = column.codes[rows], column.values
        repeats = np.bincount(codes, minlength=len(spellings))
        keys = {code: plan.key(spellings[code]) for code in np.flatnonzero(repeats).tolist()}
        for code in keys if plan.letter_case != "exact" else ():
            tally[SPELLING, field.name, tidy(spellings[code])] += int(repeats[code])
    else:
        values = column[rows].astype(bool) if field.rule.form == "boolean" else column[rows]
        try:
            found = coded(values)
        except DataError:
            raise too_many_levels(field, plan) from None
        codes, spellings = found.codes, list(found.levels)
        keys = dict(enumerate(spellings if field.floats else map(whole_if_possible, spellings)))
    levels = tuple(sorted(set(keys.values()))) if field.levels is None else field.levels
    if len(levels) > field.most_levels:
        raise too_many_levels(field, plan)
    place = {level: code for code, level in enumerate(levels)}
    recoded = np.zeros(len(spellings), np.int32)
    recoded[list(keys)] = [place.get(key, -1) for key in keys.values()]
    if recoded.min(initial=0) < 0:
        first = int((recoded[codes] < 0).argmax())
        unseen = whole_if_possible(spellings[codes[first]])
        known = suggestion(unseen, map(str, field.labels))
        row = first if isinstance(rows, slice) else int(rows[first])
        raise DataError(
            f"Column {field.name!r} has {unseen!r} in {chunk.place(row)}, "
            f"a category that the model has not seen. {known}"
        )
    return Coded(recoded[codes], levels)


def too_many_levels(field: Field, plan: Plan) -> DataError:
    if field.most_levels < MAX_LEVELS:
        error = OtherRuleError(f"Column {field.name!r} may hold labels or numbers. Name it in --categories if labels.")
        error.column = field.name
        return error
    remedy = "Leave it out by naming the other --features, or group its values."
    if field is plan.target:
        remedy = "Choose another --target or, for a quantity, --loss squared."
    return DataError(
        f"Column {field.name!r} has over {MAX_LEVELS:,} different values, the limit for categories. {remedy}"
    )
