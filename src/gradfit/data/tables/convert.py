"""From a chunk of cells to a block of complete rows."""

from collections import Counter
from dataclasses import dataclass
from operator import itemgetter
from typing import Any

import numpy as np

from gradfit.data.arrays import coded
from gradfit.data.block import MAX_LEVELS, WEIGHTLESS, Block, Coded
from gradfit.data.tables.cells import read_numbers, read_words, whole_if_possible
from gradfit.data.tables.names import tidy
from gradfit.data.tables.plan import Field, Plan
from gradfit.data.tables.table import Chunk, Words
from gradfit.errors import DataError, NotFiniteError, suggestion
from gradfit.maths.types import Array
from gradfit.threads import in_parallel

# Keys of the tally: DROPPED, (MISSING, column) and (SPELLING, column, spelling).
DROPPED, MISSING, SPELLING = "dropped", "missing", "spelling"
_LONG_ROWS, _FIRST_ROWS = 1 << 18, 2000  # a file's chunks are shorter, and on threads already


@dataclass(slots=True)
class Converted:
    block: Block
    kept: Array | None  # which rows of the chunk the block holds, or None if all
    # For each numeric column, the sum of its cells, its first and its last, if they were scanned.
    sums: list[tuple[float, float, float]]


def convert(chunk: Chunk, plan: Plan, scan: bool) -> Converted:
    """Without `scan`, numeric columns are not searched for NaN unless some row is to be dropped anyway."""
    tally: Counter[Any] = Counter()
    if not scan and (block := _view(chunk, plan, tally)) is not None:
        return Converted(block, None, [])
    fields = plan.fields
    columns = [_read(chunk, field, plan, tally) for field in fields]
    labelled = [(f, c) for f, c in zip(fields, columns, strict=True) if f.kind == "category" or f is plan.weights]
    scan = scan or any(_gaps(chunk, field, column)[0] is not None for field, column in labelled)
    if (is_long := chunk.n_rows > _LONG_ROWS) and plan.target and not scan:  # this spares a pass that would meet one
        scan = any(np.isnan(column[:_FIRST_ROWS]).any() for column in columns if not isinstance(column, Words))
    kept, sums = _complete_rows(chunk, plan, columns, tally) if scan else (None, [])
    if plan.weights is not None:
        kept = _weighted_rows(chunk, plan.weights, columns[-1], kept, tally)
    rows = slice(None) if kept is None else np.flatnonzero(kept)
    if kept is not None:
        numbers = [column for field, column in zip(fields, columns, strict=True) if field.kind != "category"]
        take = itemgetter(rows)
        taken = iter(in_parallel(take, numbers) if is_long else map(take, numbers))
        columns = [c if field.kind == "category" else next(taken) for field, c in zip(fields, columns, strict=True)]
    values: list[Any] = [
        _levels(chunk, field, column, rows, plan, tally) if field.kind == "category" else column
        for field, column in zip(fields, columns, strict=True)
    ]
    features = values[: len(plan.features)]
    block = Block(
        chunk.n_rows if isinstance(rows, slice) else len(rows),
        [column for column in features if not isinstance(column, Coded)],
        tuple(column for column in features if isinstance(column, Coded)),
        target=values[len(features)] if plan.target else None,
        weights=values[-1] if plan.weights else None,
        tally=tally,
    )
    return Converted(block, kept, sums)


def _view(chunk: Chunk, plan: Plan, tally: Counter[Any]) -> Block | None:
    """The rows of a frame that is one array underneath, at a cost that does not grow with its width."""
    if plan.weights or any(f.kind != "number" for f in plan.features):
        return None
    matrix, target = chunk.matrix([field.position for field in plan.features]), plan.target
    if matrix is None or target is None:
        return None if matrix is None else Block(chunk.n_rows, matrix)
    column = _read(chunk, target, plan, tally)
    if target.kind != "category":
        return Block(chunk.n_rows, matrix, target=column[:])  # beside a matrix, it cannot stay in chunks
    if _gaps(chunk, target, column)[0] is not None:
        return None
    return Block(chunk.n_rows, matrix, target=_levels(chunk, target, column, slice(None), plan, tally), tally=tally)


def _read(chunk: Chunk, field: Field, plan: Plan, tally: Counter[Any]) -> Any:
    if field.rule.form == "text":
        return read_words(chunk.column(field.position), None if plan.letter_case == "exact" else plan.markers)
    is_as_it_lies = field.kind == field.rule.form == "number" and not plan.markers.numbers and field is not plan.weights
    if is_as_it_lies and (chunked := chunk.chunked(field.position)):
        return chunked
    return read_numbers(chunk, field, plan.markers, tally)


def _gaps(chunk: Chunk, field: Field, column: Array | Words) -> tuple[Array | None, float]:
    """Where a column has no value (None if nowhere), and the sum of its numbers."""
    if isinstance(column, Words):
        return column.codes < 0 if column.codes.min(initial=0) < 0 else None, 0.0
    with np.errstate(all="ignore"):
        total = float(column.sum(dtype=float))
        if np.isfinite(total):
            return None, total
        column = np.asarray(column)
        gaps = np.isnan(column)
        total = float(np.where(gaps, 0.0, column).sum(dtype=float))
        if not np.isfinite(total) and (infinite := np.isinf(column)).any():
            raise NotFiniteError(
                f"Column {field.name!r} has infinity in {chunk.place(int(infinite.argmax()))}. Correct that "
                "cell, or empty it to leave the row out."
            )
        return gaps if gaps.any() else None, total


def _complete_rows(
    chunk: Chunk, plan: Plan, columns: list[Any], tally: Counter[Any]
) -> tuple[Array | None, list[tuple[float, float, float]]]:
    ignored = chunk.ignored
    lost, sums = ignored, []
    first = 0 if ignored is None else int(ignored.argmin())
    last = chunk.n_rows - 1 - (0 if ignored is None else int(ignored[::-1].argmin()))
    for field, column in zip(plan.fields, columns, strict=True):
        gaps, total = _gaps(chunk, field, column)
        if field.kind == "number" and chunk.n_rows:
            sums.append((total, float(column[first]), float(column[last])))
        if gaps is None or not (gaps := gaps if ignored is None else gaps & ~ignored).any():
            continue
        if plan.strict:
            raise NotFiniteError(
                f"Column {field.name!r} has a missing value (NaN) in {chunk.place(int(gaps.argmax()))}. "
                "Drop that row, or fill it in."
            )
        tally[MISSING, field.name] = int(gaps.sum())
        lost = gaps if lost is None else lost | gaps
    if lost is None:
        return None, sums
    tally[DROPPED] = int((lost if ignored is None else lost & ~ignored).sum())
    return ~lost, sums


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
    if len(levels) > MAX_LEVELS:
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
    remedy = "Leave it out by naming the other --features, or group its values."
    if field is plan.target:
        remedy = "Choose another --target or, for a quantity, --loss squared."
    return DataError(
        f"Column {field.name!r} has over {MAX_LEVELS:,} different values, the limit for categories. {remedy}"
    )
