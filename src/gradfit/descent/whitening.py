"""The preconditioner: coordinates in which the columns are uncorrelated, and which columns depend on others."""

from dataclasses import dataclass
from functools import partial, reduce
from operator import add

import numpy as np

from gradfit.data.block import Block
from gradfit.descent import plain
from gradfit.descent.problem import Problem
from gradfit.maths.basis import Basis
from gradfit.maths.coordinates import Coordinates
from gradfit.maths.factors import inverse_root
from gradfit.maths.sums import gram_of, weighted_rows
from gradfit.maths.types import EPSILON, Array, norm

# A sum's rounding, as a share of its terms' size: mostly 1 or 2 EPSILON, and up to 8 where values repeat.
SUM_ROUNDING = 8 * EPSILON
# At this size a careful look at the rows costs less than the rest of the call.
TINY_CELLS = 1 << 13
# Sums that give the curvature to this share are put right by one more look at the rows, with no search for rank.
_POLISHABLE = 1e-3
# A column with a smaller part than this in the flat directions is not named as dependent.
_LEAST_LEANING = 1e-6
# However coarse the inputs, a direction in which they vary this much is real.
_MOST_INPUT_NOISE = 1e-3
# Up to this many terms, taking a tiny table apart is as quick as any shortcut.
_QUICK_SVD = 24


@dataclass(eq=False, slots=True)
class Whitening:
    """With theta = rotation @ w, the squared cost is (w w - 2 w moment + constant) / 2."""

    rotation: Array
    root: Array  # the way back: w = root @ theta
    moment: Array
    flatness: float  # at least the inverse of the least curvature
    # The share of any error in theta that a step leaves, since the curvature is itself rounded.
    contraction: float
    determined: Array | None = None
    dependent: Array | None = None
    # Whether the sums could not tell if a direction is dependent, and the rows were not there to ask.
    in_doubt: bool = False


def whiten(problem: Problem) -> Whitening:
    sums, scaled, size = problem.sums, problem.scaled, len(problem.kept)
    magnified = problem.magnified()
    rounding = SUM_ROUNDING * max(float(magnified.max()), 1.0)
    noise = _input_noise(problem, magnified)
    if problem.has_few_rows:
        return _from_rows(problem, *problem.few_rows(), noise)
    gram, moment = problem.normal_equations()
    is_tiny = sums.n_rows * size <= TINY_CELLS
    # On a tiny table the standard errors should have 12 digits too.
    most_contraction = 1e-12 if is_tiny and problem.rows is not None else 1e-7
    if sums.n_rows >= size:
        lower, rotation, flatness = inverse_root(gram)
        if rounding * flatness < _POLISHABLE and flatness * noise.dot(noise) < 1:
            rough = Whitening(rotation, lower.T, moment.dot(rotation), flatness, rounding * flatness)
            if rough.contraction < most_contraction:
                return rough
            if problem.rows is not None:
                return _polished(rough, _sums_again(problem, rotation))
    if problem.rows is None:
        return _from_sums_alone(problem, gram, moment, rounding, noise)
    if sums.n_rows >= size and (size > _QUICK_SVD or not is_tiny):
        curvatures, directions = np.linalg.eigh(gram)
        if plainly := _if_plainly_dependent(problem, curvatures, directions, moment, rounding, noise):
            return plainly
    if is_tiny or sums.n_rows <= 2 * size:
        root = problem.rows.reduce(partial(_weighted_rows, scaled.basis), _side_by_side)
        return _from_rows(problem, *scaled.row_equations(root, sums.weight), noise)
    # Whiten with what the sums can tell, and sum again: the flat directions then have digits of their own.
    widths = np.sqrt(np.maximum(curvatures, rounding))
    again = _sums_again(problem, directions / widths)
    curvatures, turns = np.linalg.eigh(again[:-1, :-1])
    lengths = np.sqrt(np.maximum(curvatures, EPSILON))
    root = (turns * lengths).T @ (directions * widths).T
    return _from_root(problem, root, again[-1, :-1] @ turns / lengths, noise)


def _if_plainly_dependent(
    problem: Problem, curvatures: Array, directions: Array, moment: Array, rounding: float, noise: Array
) -> Whitening | None:
    """Where each direction is either flat or far from it, the rows need only confirm the flat ones."""
    real = curvatures > 1e12 * rounding
    flat = directions[:, ~real]
    if not (real.any() and flat.size) or curvatures[~real].max() > 1e-11:
        return None
    left = np.sqrt(_sums_again(problem, flat).diagonal()[:-1])
    if norm(left) > noise[abs(flat).max(axis=1) > _LEAST_LEANING].min() or curvatures[real][0] < noise.dot(noise):
        return None
    lengths, directions = np.concatenate([left, np.sqrt(curvatures[real])])[::-1], directions.T[::-1]
    whitening = _on_directions(problem, lengths, directions, real[::-1], directions @ moment / (lengths + 1e-300))
    whitening.contraction = rounding * whitening.flatness * curvatures[-1]
    return whitening


def _sums_again(problem: Problem, rotation: Array) -> Array:
    """The mean products of the rotated terms and the target."""
    assert problem.rows is not None
    again: Array = problem.rows.reduce(partial(_gram_again, problem.scaled.rotated(rotation)), add)
    return again / problem.sums.weight


def _polished(rough: Whitening, again: Array) -> Whitening:
    """Whitened rows have the products I + E with a small E, so series give the root of that and its inverse."""
    identity = np.eye(len(again) - 1)
    excess = again[:-1, :-1] - identity
    square = excess.dot(excess)
    shrinking, growing = identity - excess / 2 + 3 / 8 * square, identity + excess / 2 - square / 8
    left = SUM_ROUNDING * (np.vdot(rough.root, rough.root) * rough.flatness) ** 0.5 + np.vdot(excess, excess) ** 1.5
    moment = again[-1, :-1].dot(shrinking)
    return Whitening(rough.rotation.dot(shrinking), growing.dot(rough.root), moment, rough.flatness, float(left))


def _input_noise(problem: Problem, magnified: Array) -> Array:
    """For each scaled term, the variation that rounding alone would give it."""
    sums, scaled = problem.sums, problem.scaled
    basis = sums.basis
    noise = np.zeros(basis.size)
    # The powers of a single column are exact functions of it, however it was rounded.
    if basis.n_columns > 1 or basis.size > basis.n_polynomial:
        of_columns = problem.survey.rounding * (abs(basis.center * basis.scale)[:-1] + 0.5)
        noise[1 : basis.n_columns + 1] = of_columns
        if basis.is_curved:
            shares = of_columns.tolist()
            noise[: basis.n_polynomial] = [sum([shares[c] for c, _ in m]) for m in basis.terms.monomials]
    arithmetic = 256 * EPSILON * np.sqrt(magnified + 1)
    combined: Array = np.minimum(noise[scaled.kept] * scaled.factor, _MOST_INPUT_NOISE) + arithmetic
    return combined


def _from_rows(problem: Problem, rows: Array, target: Array, noise: Array) -> Whitening:
    """Fewer rows than terms, if they are plainly independent, are themselves the whitened coordinates."""
    if len(rows) < rows.shape[1]:
        products = gram_of(rows)
        _, inverse, flatness = inverse_root(products)
        contraction = 10 * SUM_ROUNDING * flatness * float(products.trace()) / len(rows)
        if contraction < 1e-8 and flatness * noise.dot(noise) < 1:
            determined = inverse.T.dot(rows)
            dependent = 1 - np.einsum("ij,ij->j", determined, determined) > max(_LEAST_LEANING**2, contraction)
            return Whitening(inverse.dot(determined).T, rows, target, flatness, contraction, determined, dependent)
    return _from_root(problem, rows, target, noise)


def _from_root(problem: Problem, root: Array, target: Array, noise: Array) -> Whitening:
    """From any F with F'F the scaled Gram matrix, and t with F't the moment."""
    left, lengths, directions = np.linalg.svd(root, full_matrices=False)
    real = lengths > np.sqrt(directions**2 @ noise**2)
    whitening = _on_directions(problem, lengths, directions, real, target @ left)
    whitening.contraction = min(SUM_ROUNDING * lengths[0] * whitening.flatness**0.5, 0.5)
    return whitening


def _from_sums_alone(problem: Problem, gram: Array, moment: Array, rounding: float, noise: Array) -> Whitening:
    curvatures, columns = np.linalg.eigh(gram)
    lengths, directions = np.sqrt(np.maximum(curvatures[::-1], EPSILON**2)), columns.T[::-1]
    real = lengths**2 > np.maximum(4 * rounding * lengths[0] ** 2, directions**2 @ noise**2)
    whitening = _on_directions(problem, lengths, directions, real, directions @ moment / lengths)
    whitening.contraction = rounding * whitening.flatness
    whitening.in_doubt = real.sum() < min(np.count_nonzero(problem.scaled.factor), problem.sums.n_rows)
    return whitening


def _on_directions(problem: Problem, lengths: Array, directions: Array, real: Array, moment: Array) -> Whitening:
    """Keeping to the real directions gives the least-norm solution, which is where descent itself goes."""
    determined = directions[real] * (problem.scaled.factor > 0)
    kept = lengths[real]
    flatness = float(kept[-1]) ** -2 if len(kept) else 1.0
    whitening = Whitening(determined.T / kept, determined * kept[:, None], moment[real], flatness, 0.0)
    if len(kept) < directions.shape[1]:
        # A direction that is flat only up to rounding leans that little on innocent columns.
        leaning = 10 * lengths[~real].max(initial=0.0) * flatness**0.5
        whitening.determined = determined
        whitening.dependent = 1 - (determined**2).sum(axis=0) > min(max(leaning, _LEAST_LEANING), 0.03) ** 2
    return whitening


def _walking(coordinates: Coordinates) -> Array:
    """The matrix that turns a design into the walked terms and then the target."""
    matrix = np.zeros((coordinates.size + 1, coordinates.basis.size + 1))
    matrix[:-1, :-1] = coordinates.pull(np.eye(coordinates.basis.size)).T
    matrix[-1, 0], matrix[-1, -1] = -coordinates.target_mean / coordinates.target_spread, 1 / coordinates.target_spread
    return matrix


def _weighted_rows(basis: Basis, block: Block) -> Array:
    return weighted_rows(plain.design(block, basis), block.weights)


def _side_by_side(first: Array, second: Array) -> Array:
    return np.concatenate([first, second], axis=1)


def _gram_again(coordinates: Coordinates, block: Block) -> Array:
    walking, basis = _walking(coordinates), coordinates.basis
    return reduce(add, (gram_of(walking.dot(plain.design(p, basis)), p.weights) for p in plain.pieces(block, basis)))
