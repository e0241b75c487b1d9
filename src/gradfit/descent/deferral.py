"""When the first pass may leave out the products of the terms, which on many columns cost more than a whole fit."""

from typing import Literal

import numpy as np

from gradfit.data.block import Block, Coded
from gradfit.descent import passes
from gradfit.descent.settings import Options
from gradfit.maths.basis import Basis, basis_for
from gradfit.maths.sums import MANY_TERMS, PutOffSums, Sums, are_few, are_under_matrix, outnumber
from gradfit.maths.terms import MAX_TERMS, MOST_COEFFICIENTS

type When = Literal["now", "if the descent asks", "from a copy"]

_MOST_RAW_BITS = 200  # so that the squares of raw powers stay in range


def when_to_multiply(block: Block, n_terms: int, options: Options) -> When:
    """For plain columns that stay at hand until the fit ends."""
    n_rows, is_sparse, is_penalised = block.n_rows, block.sparse is not None, bool(options.l1 or options.l2)
    if isinstance(block.target, Coded) and not (is_penalised or is_sparse) and options.optimizer == "auto":
        size = n_terms * (len(block.target.levels) - 1)
        if n_terms < n_rows and size <= MOST_COEFFICIENTS and are_under_matrix(n_rows, block.n_cells, size):
            return "from a copy"  # for the curvature's sake
    if n_rows * n_terms < passes.SMALL_CELLS:
        return "now"
    is_cheap_to_read = is_sparse or (options.l1 and isinstance(block.numbers, np.ndarray))
    if are_few(n_rows, n_terms) and not (is_penalised and is_cheap_to_read):
        return "now"  # they are then kept as the rows themselves
    if is_penalised and isinstance(block.target, Coded):
        return "if the descent asks" if n_terms > MANY_TERMS else "now"
    # Pictures of squared loss, and `partial_fit`, use the products after the rows are gone.
    is_screened = options.l1 and options.optimizer == "auto" and not is_sparse
    if outnumber(n_terms, 0 if is_screened else n_rows):
        return "if the descent asks"
    may_copy = is_sparse and n_terms <= MAX_TERMS and are_under_matrix(n_rows, block.n_cells, n_terms)
    return "from a copy" if may_copy and (is_penalised or options.optimizer == "auto") else "now"


def put_off_powers(block: Block, guess: Basis, centred: bool) -> PutOffSums[Block] | None:
    """Raw powers of columns that are mostly 0 are such columns themselves, and are kept as a sparse table."""
    powers = passes.sparse_powers(block, guess.powers_of())
    if powers is None or block.categories or not powers.is_sparse.all():
        return None
    if not are_under_matrix(block.n_rows, powers.n_entries * block.n_rows, guess.size) or not (table := powers.table()):
        return None
    rows, low, high = table
    mean = np.zeros(len(low))
    mean[-1] = 0.0 if isinstance(block.target, Coded) else np.average(block.numeric_target, weights=block.weights)
    basis = basis_for(guess.terms, low, high, mean, centred, (), 0, "about zero")
    if not abs(np.log2(basis.scale[:-1])).max() * guess.terms.degree < _MOST_RAW_BITS:
        return None
    basis.scale[:-1] = 1.0
    plain = passes.sums(rows, basis.flattened(), with_gram=False)
    sums = Sums(basis, block.n_rows, low, high, plain.linear, plain.squares, None)
    return PutOffSums(sums, rows, _flat_sums)


def _flat_sums(rows: Block, basis: Basis) -> Sums:
    return passes.sums(rows, basis.flattened())
