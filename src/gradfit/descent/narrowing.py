"""A problem with the same cost on other columns: only some of its own, or one for each of its terms."""

from dataclasses import replace
from typing import Any

import numpy as np

from gradfit.data.arrays import ArraySource
from gradfit.data.block import Block, join
from gradfit.descent.problem import Problem
from gradfit.maths.basis import Basis
from gradfit.maths.sums import PutOffSums, Sums
from gradfit.maths.types import Array


def narrowed(problem: Problem, chosen: Array) -> Problem:
    """The same cost in the same units, for rows in memory and with no products of columns."""
    assert problem.rows is not None
    options = replace(problem.options, max_iter=None, start=None)
    if chosen.all():
        return Problem(problem.survey, problem.kept, options, problem.rows)
    kept, basis = problem.kept[chosen], problem.sums.basis
    terms = np.sort(kept[kept > 0])
    block = problem.rows.reduce(lambda rows: _columns(rows, basis, terms), lambda *both: join(both))
    survey = replace(problem.survey, sums=problem.sums.among(terms), sample=block, n_blocks=1)
    return Problem(survey, terms.searchsorted(kept) + (kept > 0), options, ArraySource(block, problem.rows.schema))


def with_powers_as_columns(problem: Problem) -> Problem | None:
    """The same cost in the same coordinates, if the terms are powers that are kept as a sparse table."""
    sums = problem.sums
    if not (isinstance(sums, PutOffSums) and sums.basis.is_curved and problem.rows is not None):
        return None
    flat = Sums(sums.basis.flattened(), sums.n_rows, sums.low[-1:], sums.high[-1:], sums.linear, sums.squares, None)
    survey = replace(problem.survey, sums=flat, rounding=np.empty(0), sample=sums.rows)
    return replace(problem, survey=survey, rows=ArraySource(sums.rows, problem.rows.schema))


def _columns(block: Block, basis: Basis, terms: Array) -> Block:
    """The columns behind these terms. Indicators become sparse columns, which a basis treats alike."""
    numeric, others = terms[terms < basis.n_polynomial] - 1, terms[terms >= basis.n_polynomial] - basis.n_polynomial
    sparse = None
    if len(others):
        sparse = (_indicators(block, basis) if block.categories else block.sparse)[:, others]
        sparse.sort_indices()
    return Block(block.n_rows, block.some_columns(numeric), (), sparse, block.target, block.weights)


def _indicators(block: Block, basis: Basis) -> Any:
    from scipy.sparse import csr_array

    places = block.level_places(basis.levels)
    starts = np.arange(0, len(places) + 1, len(block.categories))
    return csr_array((np.ones(len(places)), places, starts), shape=(block.n_rows, basis.size - basis.n_polynomial))
