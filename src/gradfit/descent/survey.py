"""The first pass: all that one reading of the rows can tell, in a form that merges."""

from collections import Counter
from contextlib import nullcontext
from copy import deepcopy
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from gradfit.data.block import MAX_LEVELS, Block, Coded, join
from gradfit.descent import passes, plain
from gradfit.descent.deferral import put_off_powers, when_to_multiply
from gradfit.descent.settings import Options
from gradfit.errors import DataError, NotFiniteError
from gradfit.maths import sums as summing
from gradfit.maths.basis import Basis, Powers, basis_for
from gradfit.maths.sums import FewRowSums, PutOffSums, Sums, are_few, is_wide
from gradfit.maths.terms import MAX_TERMS, check_size, count_terms, polynomial_terms
from gradfit.maths.types import EPSILON, Array
from gradfit.threads import quiet_blas

SAMPLE_ROWS = 5000
_SAMPLE_CELLS = 250_000
_GUESS_ROWS, _GUESS_CELLS = 512, 1 << 15
# A design of at most so many cells stays in the cache, so its basis need not be guessed.
_WHOLE_CELLS = 1 << 18
# A basis guessed from a sample is kept if it magnifies the sums' rounding by no more than this.
_MOST_MAGNIFICATION = 64.0


@dataclass(eq=False, slots=True)
class Survey:
    sums: Sums
    # How far, relative to its size, a value of each numeric column may be from the one that was meant.
    rounding: Array
    class_weights: dict[Any, float]
    tally: Counter[Any]
    sample: Block | None
    least_weight: float | None  # None if the rows have no weights
    n_blocks: int = 1

    @property
    def classes(self) -> tuple[Any, ...]:
        return tuple(sorted(self.class_weights))


@dataclass(frozen=True)
class Surveyor:
    degree: int
    centred: bool
    # Given where the rows stay at hand, so that products which this fit may not need can be left until it does.
    options: Options | None = None
    powers: Powers = "chebyshev"

    @staticmethod
    def of(options: Options, degree: int, rows_stay: bool = False) -> Surveyor:
        powers: Powers = "chebyshev"
        if options.l1 or options.l2:
            powers = "about the mean" if options.scale else "about zero"
        return Surveyor(degree, options.fit_intercept, options if rows_stay else None, powers)

    def measure(self, block: Block) -> Survey:
        if self.degree > 1:  # even if every column turns out two-valued
            check_size(count_terms(len(block.columns), len(block.columns), self.degree), self.degree)
        # Far into a file, few of a block's rows can end up in the sample.
        n_above = block.start if block.parsed else 0
        sample = sample_of(block, block.n_rows / (n_above + block.n_rows))
        sample.start = n_above
        with np.errstate(all="ignore"), passes.beside_parsing(block):
            sums = self._sums(block, None if n_above else sample)
        return self._survey(block, sums, sample)

    def measure_in(self, block: Block, basis: Basis) -> Survey:
        """For a few rows, in a basis that is already settled."""
        return self._survey(block, passes.sums(block, basis), block)

    def _survey(self, block: Block, sums: Sums, sample: Block) -> Survey:
        class_weights = {}
        if isinstance(block.target, Coded):
            class_weights = dict(zip(block.target.levels, _class_weights(block.target, block.weights), strict=True))
        least_weight = None if block.weights is None else float(block.weights.min())
        return Survey(sums, _rounding(block), class_weights, block.tally, sample, least_weight)

    def merge(self, first: Survey, second: Survey) -> Survey:
        with quiet_blas if first.sums.n_rows * first.sums.basis.size >= passes.SMALL_CELLS else nullcontext():
            sums = summing.merge(
                first.sums, second.sums, self.centred, "chebyshev" if first.sums.basis.chebyshev else self.powers
            )
        class_weights = dict(first.class_weights)
        for label, weight in second.class_weights.items():
            class_weights[label] = class_weights.get(label, 0.0) + weight
        if max([len(class_weights), *map(len, sums.basis.levels)]) > MAX_LEVELS:
            raise DataError(
                f"A text column has more than {MAX_LEVELS:,} different values. Name the features without it."
            )
        n_so_far = sums.n_rows + (0 if first.sample is None else first.sample.start)
        samples = [
            sample_of(part.sample, part.sums.n_rows / n_so_far, copy=False)
            for part in (first, second)
            if part.sample is not None
        ]
        least = first.least_weight, second.least_weight
        return Survey(
            sums,
            np.maximum(first.rounding, second.rounding),
            class_weights,
            first.tally + second.tally,
            join(samples) if len(samples) == 2 else None,
            min(weight or 1.0 for weight in least) if any(least) else None,
            first.n_blocks + second.n_blocks,
        )

    def _sums(self, block: Block, sample: Block | None) -> Sums:
        """Guess the basis from a sample, so that finding the centres and ranges takes no pass."""
        n_columns, levels = len(block.columns), tuple(category.levels for category in block.categories)
        n_sparse = 0 if block.sparse is None else block.sparse.shape[1]
        most_terms = count_terms(n_columns, 0, self.degree) + sum(map(len, levels)) + n_sparse
        when = when_to_multiply(block, most_terms, self.options) if self.options and self.degree == 1 else "now"
        with_gram = when == "now"
        whole = block.n_rows * most_terms <= _WHOLE_CELLS or (
            with_gram and are_few(block.n_rows, most_terms) and n_sparse <= MAX_TERMS
        )
        few = block if whole else self._to_guess_from(block, sample)
        design = plain.raw_design(few)
        raw = design[1:]
        low, high = raw.min(axis=1), raw.max(axis=1)
        mean = raw.sum(axis=1) / few.n_rows if few.weights is None else raw @ few.weights / few.weights.sum()
        terms = polynomial_terms(self._two_valued(block, raw, low, high), self.degree)
        basis = basis_for(terms, low, high, mean, self.centred, levels, n_sparse, self.powers)
        if whole and are_few(block.n_rows, basis.size):
            root = summing.weighted_rows(plain.design(block, basis, design), block.weights)
            return _finite(FewRowSums(basis, low, high, root))
        if whole:
            return _finite(plain.sums_of(block, basis, design, low, high, not is_wide(basis)))
        if self.options and self.powers == "about zero" and (put_off := put_off_powers(block, basis, self.centred)):
            return _finite(put_off)
        sums = passes.sums(block, basis, with_gram)
        reach = basis.reach(sums.low, sums.high) * basis.scale
        if not (reach.max() ** (2 * self.degree) > 1e200 and np.isfinite(sums.high * 0.5 - sums.low * 0.5).all()):
            _finite(sums)  # a poor guess cannot be what overflowed
        mean = sums.column_means()
        better = basis_for(terms, sums.low, sums.high, mean, self.centred, levels, n_sparse, self.powers)
        sums = self._carried_over(sums, better) or _finite(passes.sums(block, better, with_gram))
        return PutOffSums(sums, deepcopy(block), passes.sums) if when == "from a copy" else sums

    def _to_guess_from(self, block: Block, sample: Block | None) -> Block:
        """Powers need the range, for which more rows must be seen than for the centre."""
        if self.degree > 1:
            return sample or sample_of(block)
        rows = sample or block
        wanted = min(_GUESS_ROWS, max(_GUESS_CELLS // (len(rows.columns) + 1), 16))
        return rows[:: rows.n_rows // wanted + 1]

    def _carried_over(self, sums: Sums, better: Basis) -> Sums | None:
        """None if the guessed basis has cost them digits that the better one would keep."""
        basis = sums.basis
        if not (np.isfinite(sums.squares).all() and (abs(np.log2(better.scale / basis.scale)) < 200).all()):
            return None
        if basis.is_curved:
            with quiet_blas:  # another block's pass may follow
                moved, polynomial = sums.on(better), slice(basis.n_polynomial)
            sizes = sums.weight if basis.chebyshev else moved.squares[polynomial]
            return moved if (sums.reach_on(better)[polynomial] <= _MOST_MAGNIFICATION * sizes).all() else None
        means, squares = (
            np.append(s[1 : basis.n_polynomial], s[-1]) / sums.weight for s in (sums.linear, sums.squares)
        )
        return sums if not self.centred or (squares <= _MOST_MAGNIFICATION * (squares - means**2)).all() else None

    def _two_valued(self, block: Block, raw: Array, low: Array, high: Array) -> tuple[bool, ...]:
        if self.degree == 1:
            return (False,) * (len(raw) - 1)
        suspects = ((raw == low[:, None]) | (raw == high[:, None])).all(axis=1)[:-1].tolist()
        return tuple(suspect and _has_two_values(block.columns[c][:]) for c, suspect in enumerate(suspects))


def _has_two_values(column: Array) -> bool:
    return bool(((column == column.min()) | (column == column.max())).all())


def _finite(sums: Sums) -> Sums:
    """A NaN or an infinity shows up in the sums, so it needs no pass of its own."""
    if not sums.squares.sum() < np.inf:
        raise NotFiniteError("The rows hold NaN or infinity, or numbers too large to multiply in float64.")
    return sums


def _class_weights(labels: Coded, weights: Array | None) -> list[float]:
    if weights is None and len(labels.levels) <= 8:
        return [float(np.count_nonzero(labels.codes == code)) for code in range(len(labels.levels))]
    return np.bincount(labels.codes, weights, len(labels.levels)).astype(float).tolist()  # type: ignore[no-any-return]


def _rounding(block: Block) -> Array:
    numbers = block.numbers
    if isinstance(numbers, np.ndarray):
        return np.full(numbers.shape[1], _rounding_of(numbers.dtype))
    return np.array([_rounding_of(column.dtype) for column in numbers])


@lru_cache
def _rounding_of(dtype: np.dtype[Any]) -> float:
    """float64 columns are often computed from others, or typed to 15 digits: allow for several roundings."""
    return 2 * float(np.finfo(dtype).eps) if dtype.kind == "f" and dtype.itemsize < 8 else 8 * EPSILON


def sample_of(block: Block, share: float = 1.0, copy: bool = True) -> Block:
    """Evenly spread rows. Without `copy`, the block itself may be all of them."""
    most = min(SAMPLE_ROWS, max(_SAMPLE_CELLS * block.n_rows // block.n_cells, 64))
    count = min(block.n_rows, max(1, int(most * share)))
    return block if count == block.n_rows and not copy else block[_spread_rows(block.n_rows, count)]


@lru_cache(maxsize=16)
def _spread_rows(n_rows: int, count: int) -> Array:
    """One row from each of `count` equal stretches; the golden ratio keeps a periodic table from aliasing."""
    edges = np.arange(count + 1) * n_rows // count
    rows: Array = edges[:-1] + (np.arange(count) * 0.6180339887498949 % 1 * np.diff(edges)).astype(np.intp)
    return rows
