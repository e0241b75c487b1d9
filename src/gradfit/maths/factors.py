"""The Cholesky factor of a symmetric matrix, its inverse, and what is worked out from them."""

import numpy as np

from gradfit.maths.types import Array, norm

_LEAF = 32
# Past this many rows, a matrix is taken in parts: to skip its zeros, or to keep a copy of it out of fresh memory.
_SLAB = 256


def inverse_root(matrix: Array) -> tuple[Array, Array, float]:
    """L and the inverse of its transpose, where L L' is the matrix, and a bound on its inverse's norm."""
    try:
        lower = np.linalg.cholesky(matrix.T)  # the same matrix, in the order that LAPACK copies quickest
    except np.linalg.LinAlgError:
        return matrix, matrix, np.inf
    inverse = np.linalg.inv(lower.T) if len(lower) <= _LEAF else _invert(lower.T, np.zeros(lower.shape))
    return lower, inverse, square_bound(inverse)


def square_bound(root: Array) -> float:
    """At least the norm of F F'."""
    bound = float(np.einsum("ij,ij", root, root))
    if len(root) > 30 and bound < 1e300:  # the trace is loose for many columns; this is tighter for unrelated ones
        bound = min(bound, _largest_row_sum(root))
    return bound if bound == bound else np.inf


def _largest_row_sum(root: Array) -> float:
    """Of |F| |F|'."""
    if len(root) <= _SLAB:
        sizes = np.abs(root)
        return float(sizes.dot(sizes.sum(axis=0)).max())
    slabs = [root[at : at + _SLAB // 4] for at in range(0, len(root), _SLAB // 4)]
    totals = sum(np.abs(slab).sum(axis=0) for slab in slabs)
    return float(max(np.abs(slab).dot(totals).max() for slab in slabs))


def without(root: Array, kept: Array) -> Array:
    """Given F with F F' the inverse of a matrix, the same for its `kept` rows and columns alone."""
    gone, rest = root[~kept], root[kept]
    gone = gone / norm(gone[0]) if len(gone) == 1 else np.linalg.qr(gone.T)[0].T
    rest -= rest.dot(gone.T).dot(gone)
    return rest


def bordered(root: Array, old: Array, border: Array) -> Array | None:
    """The same for the matrix with new rows, the `border`, among its `old` ones. None if that is singular."""
    new, width = ~old, root.shape[1]
    known = border[:, old].dot(root)
    _, corner, bound = inverse_root(border[:, new] - known.dot(known.T))
    if bound == np.inf:
        return None
    grown = np.zeros((len(old), width + len(border)))
    grown[old, :width], grown[old, width:], grown[new, width:] = root, root.dot(-known.T.dot(corner)), corner
    return grown


def by_blocks(rows: Array, change: Array) -> Array:
    """The rows times a block-diagonal matrix whose blocks, one for each class, are all `change`."""
    return (rows.reshape(-1, len(change)) @ change).reshape(*rows.shape[:-1], -1)


def turned(matrix: Array, change: Array) -> Array:
    """C' M C, for a symmetric M and that block-diagonal C."""
    return by_blocks(by_blocks(matrix, change).T, change)


def complement(columns: Array) -> Array:
    """Orthonormal rows at right angles to these orthonormal columns, from one reflection for all of them."""
    count = columns.shape[1]
    left, cosines, right = np.linalg.svd(columns[:count])
    rest = columns[count:].dot(right.T)
    rows: Array = rest.dot(-np.concatenate([left.T, (rest / (1 + cosines)).T], axis=1))
    np.einsum("ii->i", rows[:, count:])[:] += 1.0
    return rows


def _invert(upper: Array, inverse: Array) -> Array:
    """By halves: NumPy has no triangular inverse, and small jobs do not load SciPy."""
    if len(upper) <= _LEAF:
        inverse[:] = np.linalg.inv(upper)
        return inverse
    first, last = slice(len(upper) // 2), slice(len(upper) // 2, None)
    corner = np.empty_like(upper[first, last], order="C")
    _triangle_times(_invert(upper[first, first], inverse[first, first]), upper[first, last], corner)
    _times_triangle(
        np.negative(corner, out=corner), _invert(upper[last, last], inverse[last, last]), inverse[first, last]
    )
    return inverse


def _triangle_times(upper: Array, matrix: Array, out: Array) -> None:
    for at in range(0, len(upper), _SLAB):
        np.matmul(upper[at : at + _SLAB, at:], matrix[at:], out[at : at + _SLAB])


def _times_triangle(matrix: Array, upper: Array, out: Array) -> None:
    for at in range(0, len(upper), _SLAB):
        end = at + _SLAB
        np.matmul(matrix[:, :end], upper[:end, at:end], out[:, at:end])
