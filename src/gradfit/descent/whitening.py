"""The preconditioner: coordinates in which the columns are uncorrelated, and which columns depend on others."""

from dataclasses import dataclass, replace

import numpy as np

from gradfit.descent import rereading
from gradfit.descent.curvature import with_ridge
from gradfit.descent.problem import Problem
from gradfit.maths.factors import complement, inverse_root, square_bound
from gradfit.maths.sums import gram_of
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


def whiten(problem: Problem, is_plain: bool = False) -> Whitening:
    """`is_plain` where the rows have already shown that each direction is either flat or far from it."""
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
        rough = _from_factor(gram, moment, scaled.factor > 0, rounding)
        if rough.contraction < _POLISHABLE and rough.flatness * noise.dot(noise) < 1:
            if rough.contraction < most_contraction:
                return rough
            if problem.rows is not None:
                return _polished(rough, rereading.products_along(problem, rough.rotation))
    may_be_plain = is_plain or (problem.rows is not None and sums.n_rows >= size and (size > _QUICK_SVD or not is_tiny))
    if may_be_plain and (plainly := _if_plainly_dependent(problem, gram, moment, rounding, noise, most_contraction)):
        return plainly
    if problem.rows is None:
        return _from_sums_alone(problem, gram, moment, rounding, noise)
    if is_tiny or sums.n_rows <= 2 * size:
        return _from_rows(problem, *rereading.row_equations(problem), noise)
    return _by_summing_again(problem, gram, rounding, noise)


def _by_summing_again(problem: Problem, gram: Array, rounding: float, noise: Array) -> Whitening:
    """Whiten with what the sums can tell, and sum again: the flat directions then have digits of their own."""
    curvatures, directions = np.linalg.eigh(gram)
    widths = np.sqrt(np.maximum(curvatures, rounding))
    rotation, root = directions / widths, (directions * widths).T
    for _ in range(2):
        again = rereading.products_along(problem, rotation)
        curvatures, turns = np.linalg.eigh(again[:-1, :-1])
        lengths = np.sqrt(np.maximum(curvatures, EPSILON))
        rotation, root = rotation @ turns / lengths, (turns * lengths).T @ root
        whitening = _from_root(problem, root, again[-1, :-1] @ turns / lengths, noise)
        if rounding * whitening.flatness < 1e8:  # or else a real direction has few digits even in these sums
            break
    return whitening


def _from_factor(gram: Array, moment: Array, varies: Array, rounding: float) -> Whitening:
    """A constant term is flat by itself, so it is set aside with no search for rank."""
    if not 0 < np.count_nonzero(varies) < len(varies):
        lower, rotation, flatness = inverse_root(gram)
        return Whitening(rotation, lower.T, moment.dot(rotation), flatness, rounding * flatness)
    lower, rotation, flatness = inverse_root(with_ridge(gram.copy(), ~varies))
    rotation, determined = rotation.compress(varies, axis=1), np.eye(len(varies))[varies]
    return Whitening(
        rotation, lower.T[varies], moment.dot(rotation), flatness, rounding * flatness, determined, ~varies
    )


def _if_plainly_dependent(
    problem: Problem, gram: Array, moment: Array, rounding: float, noise: Array, most_contraction: float
) -> Whitening | None:
    """Where each direction is either flat or far from it, the rows need only confirm the flat ones.

    Under a ridge that just outweighs rounding, those are the columns of the inverse factor that the ridge alone bounds.
    """
    ridge = 2 * rounding * norm(gram.ravel())
    lower, inverse, bound = inverse_root(with_ridge(gram.copy(), ridge))
    real = ridge * np.einsum("ij,ij->j", inverse, inverse) < 0.1
    if bound == np.inf or real.all() or not real.any():
        return None
    rotation = inverse.compress(real, axis=1)
    flatness = square_bound(rotation)
    if ridge * flatness > 5 * most_contraction or flatness * noise.dot(noise) >= 1:
        return None
    flat = np.linalg.qr(inverse.dot(inverse.T.dot(inverse[:, ~real])))[0]
    left = np.zeros(1) if problem.rows is None else rereading.spreads_along(problem, flat)
    parts = np.einsum("ij,ij->i", flat, flat)
    if not norm(left) <= noise[parts > _LEAST_LEANING**2].min():
        return None
    rotation -= flat.dot(flat.T.dot(rotation))
    determined, dependent = complement(flat), _lean_on(parts, left.max(), flatness)
    determined[:, problem.scaled.factor == 0] = 0.0
    root = lower.compress(real, axis=1).T
    return Whitening(rotation, root, moment.dot(rotation), flatness, 2 * ridge * flatness, determined, dependent)


def _lean_on(parts: Array, flat_length: float, flatness: float) -> Array:
    """Which terms are dependent, from the square of each one's part in the flat directions."""
    # A direction that is flat only up to rounding leans that little on innocent columns.
    leaning = 10 * flat_length * flatness**0.5
    return parts > min(max(leaning, _LEAST_LEANING), 0.03) ** 2


def _polished(rough: Whitening, again: Array) -> Whitening:
    """Whitened rows have the products I + E with a small E, so series give the root of that and its inverse."""
    identity = np.eye(len(again) - 1)
    excess = again[:-1, :-1] - identity
    square = excess.dot(excess)
    shrinking, growing = identity - excess / 2 + 3 / 8 * square, identity + excess / 2 - square / 8
    left = SUM_ROUNDING * (np.vdot(rough.root, rough.root) * rough.flatness) ** 0.5 + np.vdot(excess, excess) ** 1.5
    moment = again[-1, :-1].dot(shrinking)
    rotation, root = rough.rotation.dot(shrinking), growing.dot(rough.root)
    return replace(rough, rotation=rotation, root=root, moment=moment, contraction=float(left))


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
        whitening.determined = determined
        whitening.dependent = _lean_on(1 - (determined**2).sum(axis=0), lengths[~real].max(initial=0.0), flatness)
    return whitening
