"""Second looks at the rows, for what rounding has taken out of their sums. All are in the scaled coordinates."""

from functools import partial
from operator import add

import numpy as np

from gradfit.data.block import Block
from gradfit.descent import passes, plain
from gradfit.descent.problem import Problem
from gradfit.maths.basis import Basis
from gradfit.maths.coordinates import Coordinates
from gradfit.maths.sums import gram_of, weighted_rows
from gradfit.maths.types import Array

_MOST_SCORES = 1 << 22


def products_along(problem: Problem, rotation: Array) -> Array:
    """The mean products of the rotated terms and the target."""
    assert problem.rows is not None
    again: Array = problem.rows.reduce(partial(_gram_again, problem.scaled.rotated(rotation)), add)
    return again / problem.sums.weight


def spreads_along(problem: Problem, directions: Array) -> Array:
    """The rows' root mean square along each column of `directions`, with no design built."""
    assert problem.rows is not None
    squares = problem.rows.reduce(
        partial(_squared_scores, problem.scaled.basis, problem.scaled.push(directions.T)), add
    )
    return np.sqrt(squares / problem.sums.weight)  # type: ignore[no-any-return]


def row_equations(problem: Problem) -> tuple[Array, Array]:
    """R and t of the squared cost, from a copy of all the rows."""
    assert problem.rows is not None
    root = problem.rows.reduce(partial(_weighted_rows, problem.scaled.basis), _side_by_side)
    return problem.scaled.row_equations(root, problem.sums.weight)


def _walking(coordinates: Coordinates) -> Array:
    """The matrix that turns a design into the walked terms and then the target."""
    matrix = np.zeros((coordinates.size + 1, coordinates.basis.size + 1))
    matrix[:-1, :-1] = coordinates.push(np.eye(coordinates.size))
    matrix[-1, 0], matrix[-1, -1] = -coordinates.target_mean / coordinates.target_spread, 1 / coordinates.target_spread
    return matrix


def _weighted_rows(basis: Basis, block: Block) -> Array:
    return weighted_rows(plain.design(block, basis), block.weights)


def _side_by_side(first: Array, second: Array) -> Array:
    return np.concatenate([first, second], axis=1)


def _gram_again(coordinates: Coordinates, block: Block) -> Array:
    walking, basis = _walking(coordinates), coordinates.basis
    return plain.by_pieces(block, basis, lambda p: gram_of(walking.dot(plain.design(p, basis)), p.weights), add)


def _squared_scores(basis: Basis, coefficients: Array, block: Block) -> Array:
    """Summed over the rows, for each row of coefficients."""
    step, total = max(_MOST_SCORES // len(coefficients), 1), np.zeros(len(coefficients))
    for piece in [block] if block.n_rows <= step else (block[at : at + step] for at in range(0, block.n_rows, step)):
        scores = weighted_rows(passes.scores(piece, basis, coefficients)[0], piece.weights)
        total += np.einsum("ij,ij->i", scores, scores)
    return total
