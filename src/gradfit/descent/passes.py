"""Chooses between NumPy and the compiled kernels for each block."""

from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np

from gradfit.data.block import Block
from gradfit.descent import plain, walked
from gradfit.descent.question import Question, Totals
from gradfit.descent.sparse_powers import SparsePowers
from gradfit.maths.basis import Basis
from gradfit.maths.sums import Sums, is_wide
from gradfit.maths.types import Array
from gradfit.threads import in_parallel, quiet_blas

# Under this many cells of design, NumPy is done long before Numba would have loaded.
SMALL_CELLS = 1 << 19
_CACHED_CELLS = 1 << 22
_SPARSE_CELLS = 1 << 21  # under this, looking for zeros would save nothing
# Parsing a file dwarfs NumPy's sums unless there are many more terms than columns.
_PARSED_EXPANSION = 4
# After this many products in NumPy, a file has cost as much as loading Numba does, and may have as many to come.
_PARSED_PRODUCTS = 1e10


def beside_parsing(block: Block) -> AbstractContextManager[None]:
    """While a block of a long file is worked on, the other cores are parsing the next, and have no time for BLAS."""
    return quiet_blas if block.parsed and block.n_cells > SMALL_CELLS // 8 else nullcontext()


def is_small(cells: int, n_free: int) -> bool:
    """Many classes make a pass over these cells of design as long as one over several times as many."""
    return cells * (1 + n_free // 8) < SMALL_CELLS


def _engine(block: Block, basis: Basis, once: bool = True, n_free: int = 1) -> Any:
    cells = block.n_rows * (basis.size + 1)
    is_light = cells < _PARSED_EXPANSION * block.n_cells and block.start * basis.size**2 < _PARSED_PRODUCTS
    if is_small(cells, n_free) or (once and block.parsed and is_light):
        return plain
    from gradfit.descent.compiled import passes

    return passes


def sparse_powers(block: Block, basis: Basis) -> SparsePowers | None:
    return None if block.n_rows * basis.size < _SPARSE_CELLS else SparsePowers.of(block, basis)


def sums(block: Block, basis: Basis, with_gram: bool = True) -> Sums:
    if with_gram and (powers := sparse_powers(block, basis)) and powers.pays(1):
        with quiet_blas:
            return powers.sums(sums)
    result: Sums = _engine(block, basis).sums(block, basis, with_gram and not is_wide(basis))
    return result


def scores(block: Block, basis: Basis, coefficients: Array) -> tuple[Array, bool]:
    """One row for each row of coefficients, and whether all are finite."""
    if (powers := sparse_powers(block, basis)) and powers.pays(0):
        return powers.scores(coefficients, scores)
    if _suits_scipy(block, basis, len(coefficients)):
        return plain.scores(block, basis, coefficients)
    if _suits_blas(block, basis, len(coefficients)):
        return _scores_in_runs(block, basis, coefficients)
    with beside_parsing(block):
        result: tuple[Array, bool] = _engine(block, basis).scores(block, basis, coefficients)
    return result


def _suits_scipy(block: Block, basis: Basis, n_scores: int) -> bool:
    """It finds a sparse entry once for all the scores, where a kernel finds it once for each."""
    return block.sparse is not None and not basis.n_columns and (n_scores > 4 or block.n_cells < SMALL_CELLS // 2)


def _suits_blas(block: Block, basis: Basis, n_scores: int) -> bool:
    """It beats a kernel on many scores, and on a column-major array that is in the cache."""
    numbers = block.numbers
    if not (isinstance(numbers, np.ndarray) and numbers.size >= SMALL_CELLS and numbers.dtype == np.float64):
        return False
    is_cached = numbers.size < _CACHED_CELLS and numbers.flags.f_contiguous and basis.n_columns > 8
    is_line = basis.size == basis.n_columns + 1 and plain.is_near_zero(basis)
    return is_line and (is_cached or (n_scores > 12 and basis.n_columns > 50 and numbers.flags.forc))


def _scores_in_runs(block: Block, basis: Basis, coefficients: Array) -> tuple[Array, bool]:
    out = np.empty((len(coefficients), block.n_rows))
    step = 2048 if len(coefficients) > 1 else block.n_rows

    def task(start: int) -> bool:
        out[:, start : start + step], finite = plain.scores(block[start : start + step], basis, coefficients)
        return finite

    with quiet_blas:  # its own threads would share out the rounding differently
        return out, all(in_parallel(task, range(0, block.n_rows, step)))


def totals(question: Question, block: Block, layouts: dict[Any, Any] | None = None) -> Totals:
    """`layouts` keeps what a kernel must be told of this block and basis, from one pass to the next."""
    basis, n_free = question.coordinates.basis, len(question.theta)
    if basis.is_curved and not question.row_by_row:
        kept = {} if layouts is None else layouts
        comes_back = layouts is not None and bool(question.classes)  # squared loss seldom does
        powers = kept[SparsePowers] = kept.get(SparsePowers) or sparse_powers(block, basis)
        if powers and powers.pays(question.with_hessian * n_free * (n_free + 1) // 2, comes_back):
            return powers.totals(question, totals, comes_back)
    engine = plain if question.row_by_row else _engine(block, basis, not question.classes, n_free)
    result: Totals = walked.totals(block, question) if engine is plain else engine.totals(block, question, layouts)
    return result
