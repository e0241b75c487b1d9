"""`degree="auto"`: the simplest degree within one standard error of the best cross-validated one."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial, reduce
from itertools import pairwise

import numpy as np

from gradfit.data.arrays import ArraySource
from gradfit.data.block import Block, Coded, join
from gradfit.data.schema import Schema
from gradfit.data.source import Source
from gradfit.descent import passes
from gradfit.descent.optimum import find_optimum
from gradfit.descent.problem import Problem
from gradfit.descent.question import Question
from gradfit.descent.settings import Options
from gradfit.descent.survey import Survey, Surveyor
from gradfit.errors import DataError
from gradfit.maths.basis import Basis
from gradfit.maths.sums import Sums
from gradfit.maths.terms import MAX_TERMS, count_terms
from gradfit.maths.types import EPSILON, Array
from gradfit.model.outcome import DegreeScore
from gradfit.model.terms import kept_terms

N_FOLDS = 5
TOP_DEGREE = 10
# Every degree of up to so many terms, beside up to so many levels, is tried. Dearer ones are given up after two with no
# gain, since an odd or an even curve gains only at every other degree.
_FEW_TERMS, _FEW_LEVELS, _PATIENCE = 130, 500, 2
# Logistic loss has no sums to share between degrees, so its folds come from this many rows at most.
_MOST_LOGISTIC_ROWS = 50_000
# A separated fit is infinitely sure of itself, so classes are scored under this penalty, over the number of rows.
_FAINT_L2 = 0.01
_PIECE_CELLS = 1 << 22


def choose_degree(source: Source, options: Options) -> tuple[int, tuple[DegreeScore, ...], tuple[str, ...]]:
    """The degree, every degree's scores, and notes for the summary."""
    linear = Surveyor(1, options.fit_intercept)
    survey = source.reduce(linear.measure, linear.merge)
    n_rows = survey.sums.n_rows
    if n_rows < N_FOLDS:
        raise DataError(f"degree='auto' needs at least {N_FOLDS} rows, one for each fold. Name a degree.")
    stride = -(-n_rows // _MOST_LOGISTIC_ROWS) if survey.classes else 1
    counts = _term_counts(survey, n_rows // stride)
    if len(counts) < 2 or len(survey.classes) == 1:
        return 1, (), ("Only degree 1 fits these rows and columns within the limit on terms.",)
    folds = _Folds(_key(options.random_state), linear)
    plain = Options(scale=options.scale, l1=options.l1, l2=options.l2, fit_intercept=options.fit_intercept)
    n_cheap = sum(count <= _FEW_TERMS for count in counts) * (sum(map(len, survey.sums.basis.levels)) <= _FEW_LEVELS)
    if survey.classes:
        losses = _log_losses(source, folds, plain, stride)
        scores, is_given_up = _search(lambda _: losses, n_cheap, len(counts))
    else:
        scores, is_given_up = _search(partial(_squared_errors, source, folds, plain), n_cheap, len(counts))
    notes = [f"Degrees above {len(scores)} were not tried, as the last ones gained nothing."] * is_given_up
    notes += [f"The degree was chosen on one row in {stride}."] * (stride > 1)
    return _simplest_good(scores), tuple(scores), tuple(notes)


def _search(errors: Callable[[range], Iterator[Array]], n_cheap: int, top: int) -> tuple[list[DegreeScore], bool]:
    """The scores from degree 1 up, and whether higher degrees were given up for lack of gain."""
    scores: list[DegreeScore] = []
    reach = max(n_cheap, 1 + _PATIENCE)
    while degrees := range(len(scores) + 1, min(reach, top) + 1):
        scores += map(_score, degrees, errors(degrees), strict=False)
        if len(scores) < degrees[-1]:  # no higher degree can be better
            return scores, False
        reach = _simplest_good(scores) + _PATIENCE
    return scores, len(scores) < top


def _simplest_good(scores: list[DegreeScore]) -> int:
    best = min(scores, key=lambda score: score.validation)
    return next(score.degree for score in scores if score.validation <= best.validation + best.standard_error)


def _score(degree: int, by_fold: Array) -> DegreeScore:
    training, validation = by_fold.mean(axis=0).tolist()
    return DegreeScore(degree, training, validation, float(by_fold[:, 1].std(ddof=1)) / math.sqrt(len(by_fold)))


def _term_counts(survey: Survey, n_rows: int) -> list[int]:
    """For each degree from 1 that adds terms, and has room."""
    basis = survey.sums.basis
    assert survey.sample is not None
    n_two_valued = sum(len(np.unique(column)) <= 2 for column in survey.sample.columns)
    # A fold must have more rows than the model has terms.
    room = min(MAX_TERMS, n_rows - -(-n_rows // N_FOLDS) - 2) - (basis.size - basis.n_polynomial - len(basis.levels))
    counts = [count_terms(basis.n_columns, n_two_valued, degree) for degree in range(1, TOP_DEGREE + 1)]
    return [count for before, count in pairwise([0, *counts]) if before < count <= room]


def _key(seed: int | None) -> np.uint64:
    return np.random.default_rng(seed).integers(2**63, dtype=np.uint64)


@dataclass
class _Folds:
    key: np.uint64
    surveyor: Surveyor

    def of(self, block: Block) -> Array:
        """Each run of five rows is dealt round from a hashed start: even, and the same for any block size."""
        runs, places = np.divmod(np.arange(block.start, block.start + block.n_rows, dtype=np.uint64), N_FOLDS)
        mixed = (runs + self.key) * np.uint64(0x9E3779B97F4A7C15)
        mixed = (mixed ^ (mixed >> np.uint64(31))) * np.uint64(0xBF58476D1CE4E5B9)
        folds: Array = ((mixed >> np.uint64(33)) + places) % np.uint64(N_FOLDS)
        return folds

    def measure(self, block: Block) -> dict[int, Survey]:
        step = max(1024, _PIECE_CELLS * block.n_rows // block.n_cells)
        return reduce(self.merge, (self._measure(block[at : at + step]) for at in range(0, block.n_rows, step)))

    def _measure(self, block: Block) -> dict[int, Survey]:
        folds = self.of(block)
        rows = {fold: np.flatnonzero(folds == fold) for fold in range(N_FOLDS)}
        return {f: replace(self.surveyor.measure(block[r]), sample=None) for f, r in rows.items() if len(r)}

    def merge(self, first: dict[int, Survey], second: dict[int, Survey]) -> dict[int, Survey]:
        return first | {f: self.surveyor.merge(first[f], part) if f in first else part for f, part in second.items()}


def _squared_errors(source: Source, folds: _Folds, options: Options, degrees: range) -> Iterator[Array]:
    """For each degree, the training and validation error of each fold, all from one pass."""
    folds = replace(folds, surveyor=Surveyor.of(options, degrees[-1]))
    surveys = list(source.reduce(folds.measure, folds.merge).values())
    whole = reduce(folds.surveyor.merge, surveys)
    basis = whole.sums.basis
    splits = list(_split_sums([survey.sums for survey in surveys], basis, folds.surveyor))
    kept = kept_terms(source.schema, basis, options.fit_intercept)
    # Errors under the sums' own rounding are all alike, so that exact data gets its true degree.
    floor = 1e-13 * whole.sums.squares[-1] / whole.sums.weight
    for count in basis.terms.counts[degrees[0] :]:
        terms, errors = kept[(kept < count) | (kept >= basis.n_polynomial)], []
        for train, test in splits:
            problem = Problem(replace(whole, sums=train), terms, options, None)
            residual = np.append(find_optimum(problem).coefficients.rounded()[0], -1.0)
            tested = test if problem.sums is train else test.on(problem.sums.basis)
            errors.append([_mean_square(residual, sums) for sums in (problem.sums, tested)])
        yield np.maximum(errors, floor) / basis.scale[-1] ** 2


def _split_sums(parts: list[Sums], basis: Basis, surveyor: Surveyor) -> Iterator[tuple[Sums, Sums]]:
    """For each fold, the sums to fit and the sums to score."""
    shared = [part.on(basis) for part in parts]
    for fold in range(len(parts)):
        rest = [other for other in range(len(parts)) if other != fold] or [fold]
        train = reduce(Sums.plus, (shared[other] for other in rest))
        half = (train.high - train.low)[:-1] / 2
        # A far outlier leaves the other rows a sliver of the range, where the powers have lost their digits.
        narrow = np.flatnonzero((half > 1e-300) & (half * basis.scale[:-1] < 0.5) & basis.chebyshev)
        own = replace(basis, center=basis.center.copy(), scale=basis.scale.copy())
        own.center[narrow], own.scale[narrow] = train.low[narrow] + half[narrow], 1 / half[narrow]
        if surveyor.powers == "about the mean" and surveyor.centred:  # it moves the mean far from them too
            own.center[:-1] = train.column_means()[:-1]
        elif not len(narrow):
            yield train, shared[fold]
            continue
        yield reduce(Sums.plus, (parts[other].on(own) for other in rest)), parts[fold].on(own)


def _mean_square(residual: Array, sums: Sums) -> float:
    """Never less than its own rounding, which large coefficients magnify."""
    rounding = EPSILON * abs(residual).dot(np.sqrt(abs(sums.squares))) ** 2
    return float(max(residual @ sums.gram @ residual, rounding) / sums.weight)


def _log_losses(source: Source, folds: _Folds, options: Options, stride: int) -> Iterator[Array]:
    """As `_squared_errors`, but from the rows, until a degree gets a whole fold right or is far worse than guessing."""
    rows = source.reduce(partial(_thinned, stride), lambda first, second: join([first, second]))
    assert isinstance(rows.target, Coded)
    target = rows.target.trimmed()
    rows = replace(rows, target=target, start=0)
    fold_of = folds.of(rows)
    splits = [(rows[np.flatnonzero(fold_of != f)], rows[np.flatnonzero(fold_of == f)]) for f in range(N_FOLDS)]
    for degree in range(1, TOP_DEGREE + 1):
        found = np.array([_fold_losses(train, test, source.schema, degree, options) for train, test in splits])
        yield found[:, :2]
        if found[:, 2].any() or (degree > _PATIENCE and found[:, 1].mean() > 2 * math.log(len(target.levels))):
            return


def _fold_losses(train: Block, test: Block, schema: Schema, degree: int, options: Options) -> tuple[float, float, bool]:
    """The training and validation loss, and whether the degree splits all the training rows."""
    if not (options.l1 or options.l2):
        options = replace(options, l2=_FAINT_L2 / train.n_rows, scale=True)
    survey = Surveyor.of(options, degree).measure(train)
    if not all(survey.class_weights.values()):
        raise DataError("A class has too few rows to appear in every fold. Name a degree.")
    kept, rows = kept_terms(schema, survey.sums.basis, options.fit_intercept), ArraySource(train, schema)
    problem = Problem(survey, kept, options, rows)
    optimum = find_optimum(problem)
    question = Question(problem.scaled, problem.classes, optimum.theta.reshape(problem.n_free, -1))
    weight = test.n_rows if test.weights is None else test.weights.sum()
    return optimum.loss, passes.totals(question, test).cost / weight, not optimum.wrong


def _thinned(stride: int, block: Block) -> Block:
    # The golden ratio's multiples spread evenly, and do not fall in step with rows that alternate by class.
    spread = np.arange(block.start, block.start + block.n_rows) * 0.6180339887498949 % 1
    return block[np.flatnonzero(spread * stride < 1)]
