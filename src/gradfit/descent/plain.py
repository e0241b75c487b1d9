"""Passes over a block in NumPy, a cache-sized piece at a time: designs, sums and scores."""

from collections.abc import Callable, Iterator
from functools import reduce

import numpy as np

from gradfit.data.block import Block
from gradfit.maths import losses
from gradfit.maths.basis import Basis
from gradfit.maths.sums import Sums, gram_of
from gradfit.maths.types import Array
from gradfit.threads import in_parallel, quiet_blas

_PIECE_CELLS, _TASK_CELLS, _MOST_HELD_CELLS = 1 << 16, 1 << 18, 1 << 23
_MOST_TASKS = 16
# glibc returns freed memory to the system, and faults it in again for the next piece, until it has once freed a block
# as large as this. That doubled the time of mid-sized fits. No page of it is touched.
np.empty(1 << 20)


def pieces(block: Block, basis: Basis) -> Iterator[Block]:
    # BLAS wants a few hundred rows, however wide they are, up to where that would take real memory.
    step = max(_PIECE_CELLS // basis.size, min(512, 64 * _PIECE_CELLS // basis.size), 1)
    if block.n_rows <= step:
        yield block
    else:
        yield from (block[start : start + step] for start in range(0, block.n_rows, step))


def by_pieces[T](block: Block, basis: Basis, measure: Callable[[Block], T], merge: Callable[[T, T], T]) -> T:
    """For the passes that have no kernel. The split between threads depends on the size alone."""

    def task(rows: Block) -> T:
        return reduce(merge, map(measure, pieces(rows, basis)))

    # Each task may hold a term-by-term matrix.
    n_tasks = min(block.n_rows * basis.size // _TASK_CELLS, _MOST_HELD_CELLS // basis.size**2, _MOST_TASKS)
    if n_tasks < 2 or block.parsed:
        return task(block)
    step = -(-block.n_rows // (n_tasks // 2 * 2))
    with quiet_blas:
        return reduce(merge, in_parallel(lambda at: task(block[at : at + step]), range(0, block.n_rows, step)))


def raw_columns(block: Block, out: Array | None = None) -> Array:
    """The numeric columns and then the target (zeros, if it is no number), one in each row."""
    raw = np.empty((len(block.columns) + 1, block.n_rows)) if out is None else out
    if len(raw) > 1:
        raw[:-1] = block.columns
    raw[-1] = block.numeric_target
    return raw


def raw_design(block: Block, n_terms: int = 0) -> Array:
    """Room for a design of at least so many terms, with the raw columns and target from its second row on."""
    n_columns = len(block.columns)
    shape = max(n_terms, n_columns + 1) + 1, block.n_rows
    matrix = np.empty(shape, order="F" if n_columns > max(block.n_rows, 64) else "C")  # NumPy is slow along short runs
    raw_columns(block, matrix[1 : n_columns + 2])
    return matrix


def design(block: Block, basis: Basis, raw: Array | None = None) -> Array:
    """The terms of the basis and then the target, one in each row. A `raw_design` is used up, if given."""
    # One allocation: with temporaries beside it, the allocator hands pages back and faults them in for every piece.
    raw = raw_design(block, basis.size) if raw is None else raw
    matrix = raw if len(raw) > basis.size else np.empty((basis.size + 1, block.n_rows))
    rows = slice(1, basis.n_columns + 2)
    columns = np.subtract(raw[rows], basis.center[:, None], out=matrix[rows])
    columns *= basis.scale[:, None]
    if basis.size > len(columns):
        matrix[-1] = columns[-1]
    write_indicators(block, basis, matrix)
    basis.expand(matrix)
    return matrix


def write_indicators(block: Block, basis: Basis, matrix: Array) -> None:
    """Fill in the terms of a design that involve no rounding."""
    matrix[0], first = 1.0, basis.n_polynomial
    if first < basis.size:
        matrix[first:-1] = 0.0
        for category, levels in zip(block.categories, basis.levels, strict=True):
            matrix[first:][category.on(levels), np.arange(block.n_rows)] = 1.0
            first += len(levels)
        if block.sparse is not None:
            rows = np.repeat(np.arange(block.n_rows), np.diff(block.sparse.indptr))
            matrix[first:][block.sparse.indices, rows] = block.sparse.data


def sums(block: Block, basis: Basis, with_gram: bool) -> Sums:
    return reduce(Sums.plus, (_sums(piece, basis, with_gram) for piece in pieces(block, basis)))


def _sums(block: Block, basis: Basis, with_gram: bool) -> Sums:
    raw = raw_design(block, basis.size)
    columns = raw[1 : basis.n_columns + 2]
    return sums_of(block, basis, raw, columns.min(axis=1), columns.max(axis=1), with_gram)


def sums_of(block: Block, basis: Basis, raw: Array, low: Array, high: Array, with_gram: bool) -> Sums:
    """Uses up the `raw_design`."""
    matrix, weights = design(block, basis, raw), block.weights
    if with_gram:
        return Sums.of(basis, block.n_rows, low, high, gram_of(matrix, weights))
    weighted = matrix if weights is None else matrix * weights
    return Sums(basis, block.n_rows, low, high, weighted.sum(axis=1), np.einsum("ij,ij->i", weighted, matrix), None)


def scores(block: Block, basis: Basis, coefficients: Array) -> tuple[Array, bool]:
    """One row for each row of coefficients, and whether all are finite."""
    if basis.is_curved or not is_near_zero(basis):
        parts = [coefficients.dot(design(piece, basis)[:-1]) for piece in pieces(block, basis)]
        result = parts[0] if len(parts) == 1 else np.concatenate(parts, axis=1)
    else:
        result = line_scores(block, basis, coefficients)
    return result, bool(np.isfinite(result).all())


def is_near_zero(basis: Basis) -> bool:
    """Whether the columns can be used uncentred at the price of a few bits."""
    return bool(np.abs(basis.center[:-1] * basis.scale[:-1]).max(initial=0.0) < 32)


def line_scores(block: Block, basis: Basis, coefficients: Array) -> Array:
    """From the columns as they are, with no design."""
    first = basis.n_polynomial
    if basis.n_columns:
        slopes, columns = coefficients[:, 1:first] * basis.scale[:-1], block.by_column()
        # `dot` would copy a run of a column-major array's rows.
        result: Array = slopes @ columns if columns.strides[1] == 8 and not columns.flags.forc else slopes.dot(columns)
        result += coefficients[:, :1] - slopes.dot(basis.center[:-1, None])
    else:
        result = coefficients[:, :1].repeat(block.n_rows, axis=1)
    for category, levels in zip(block.categories, basis.levels, strict=True):
        result += coefficients[:, first:].take(category.on(levels), axis=1)
        first += len(levels)
    if block.sparse is not None:
        result += (block.sparse @ coefficients[:, first:].T).T
    return result


def class_scores(scores: Array, n_classes: int) -> Array:
    """With a row of zeros for the reference class, if there is one."""
    return scores if len(scores) == n_classes else np.concatenate([np.zeros((1, scores.shape[1])), scores])


def softmax(scores: Array, is_label: Array, n_free: int) -> tuple[Array, Array, Array]:
    """Each row's loss, every class's share of it, and the loss's slope in the last `n_free` classes' scores."""
    top = scores.max(axis=0)
    odds = losses.odds(scores, top)
    all_odds = odds.sum(axis=0)
    shares = odds / all_odds
    slopes = losses.class_slope(is_label[-n_free:], shares[-n_free:], (shares - is_label * shares).sum(axis=0))
    return losses.log_loss((is_label * scores).sum(axis=0), top, all_odds), shares, slopes


def likeliest(scores: Array) -> Array:
    """For each row, the class with the highest score; the first, if several tie."""
    if scores.shape[1] < 256:
        return scores.argmax(axis=0)
    # `argmax` would first turn the array over, which takes several times as long.
    ranks = np.arange(len(scores) - 1, -1, -1, dtype=np.int16)[:, None]
    best: Array = len(scores) - 1 - ((scores == scores.max(axis=0)) * ranks).max(axis=0)
    return best
