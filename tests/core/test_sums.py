import math
from fractions import Fraction
from functools import reduce
from itertools import product

import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from oracles import classes, table

import gradfit
from gradfit.data.arrays import array_block, coded
from gradfit.descent import plain, walked
from gradfit.descent.compiled import passes as compiled
from gradfit.descent.question import Question
from gradfit.descent.survey import Surveyor
from gradfit.maths.basis import Basis
from gradfit.maths.coordinates import standardized
from gradfit.maths.doubled import Doubled, SlicedMatrix
from gradfit.maths.terms import polynomial_terms
from gradfit.maths.transfer import to_user_units


@given(
    seed=st.integers(0, 10**6),
    degree=st.integers(1, 5),
    cuts=st.lists(st.integers(1, 59), max_size=8, unique=True),
    centred=st.booleans(),
)
def test_merged_sums_equal_sequential_ones(seed, degree, cuts, centred):
    rng = np.random.default_rng(seed)
    X = np.column_stack(
        [np.sort(rng.normal(1e3 * centred, 1, 60)), np.sort(rng.integers(0, 3, 60)), rng.integers(0, 2, 60)]
    )
    y, weights, labels = rng.normal(size=60), rng.uniform(0.5, 2, 60), np.sort(rng.integers(0, 4, 60))
    surveyor = Surveyor(degree, centred)

    def measure(rows):
        block = array_block(X[rows], y[rows], weights[rows])
        block.categories = (coded(labels[rows]),)
        return surveyor.measure(block)

    whole = measure(np.arange(60)).sums
    merged = reduce(surveyor.merge, map(measure, np.split(np.arange(60), sorted(cuts)))).sums
    assert merged.basis.terms.monomials == whole.basis.terms.monomials
    np.testing.assert_allclose(merged.on(whole.basis).gram, whole.gram, atol=1e-10)


def mixed_block(kind, classify):
    X, y = classes(1003, 3, 3) if classify else table(1003, 3)
    rng = np.random.default_rng(2)
    block = array_block(X, y, rng.uniform(0.5, 2, len(y)) if kind != "plain" else None, classify=classify)
    if kind == "categories":
        block.categories = coded(rng.integers(0, 4, len(y))), coded(rng.integers(0, 3, len(y)))
    if kind == "sparse":
        block.sparse = scipy.sparse.csr_array(rng.normal(size=(len(y), 9)) * (rng.random((len(y), 9)) < 0.2))
    return block


@pytest.mark.parametrize("classify", [False, True])
@pytest.mark.parametrize("kind", ["plain", "categories", "sparse"])
def test_kernels_match_numpy_and_finite_differences(kind, classify):
    block = mixed_block(kind, classify)
    survey = Surveyor(2, True).measure(block)
    basis = survey.sums.basis
    np.testing.assert_allclose(compiled.sums(block, basis, True).gram, plain.sums(block, basis, True).gram, atol=1e-10)
    coordinates = standardized(survey.sums, np.arange(basis.size))
    theta, direction = np.random.default_rng(3).normal(0, 0.3, (2, 1 + classify, basis.size))
    np.testing.assert_allclose(
        compiled.scores(block, basis, theta)[0], plain.scores(block, basis, theta)[0], atol=1e-13
    )
    for engine in (walked, compiled):
        at, above, below = (
            engine.totals(block, Question(coordinates, survey.classes, theta + h * direction, classify))
            for h in (0, 1e-5, -1e-5)
        )
        bent = engine.totals(block, Question(coordinates, survey.classes, theta, direction=direction)).gradient
        assert (above.cost - below.cost) / 2e-5 == pytest.approx((at.gradient * direction).sum(), rel=1e-7)
        np.testing.assert_allclose((above.gradient - below.gradient) / 2e-5, bent, atol=1e-4)
        if classify:
            np.testing.assert_allclose(np.einsum("aibj,bj->ai", at.hessian, direction), bent, atol=1e-9)


@pytest.mark.parametrize(("n_classes", "n_free"), [(2, 1), (3, 2), (3, 3)])
@pytest.mark.parametrize("flaw", ["none", "a value", "a row's length"])
def test_repeated_products_on_rows_that_are_all_but_one_hot(flaw, n_classes, n_free):
    rng, n_rows = np.random.default_rng(0), 1203
    X = np.hstack([np.eye(count)[rng.integers(count, size=n_rows)] for count in (7, 5)])
    if flaw == "a value":
        X[-1] *= 2
    elif flaw != "none":
        X[-2:] = [[1, 1, 1] + [0] * 9, [1] + [0] * 11]
    block = array_block(scipy.sparse.csr_array(X), np.arange(n_rows) % n_classes, classify=True)
    survey, layouts = Surveyor(1, True).measure(block), {}
    theta, *directions = rng.normal(0, 0.3, (4, n_free, 13))
    question = Question(standardized(survey.sums, np.arange(13)), survey.classes, theta, with_hessian=True)
    hessian, question.with_hessian = walked.totals(block, question).hessian, False
    for question.direction in directions:
        product = compiled.totals(block, question, layouts).gradient
        np.testing.assert_allclose(product, np.einsum("aibj,bj->ai", hessian, question.direction), atol=1e-10)
    assert question.kept_shares is not None
    assert [layout.table.per_row for layout in layouts.values()] == [2 * (flaw == "none")]


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("n_columns", [1, 2, 3, 6, 17, 126, 127, 261])
def test_products_of_any_width(n_columns, weighted):
    X, y = table(1203, n_columns)
    weights = np.linspace(0.5, 2, len(y)) if weighted else np.ones(len(y))
    block = array_block(X, y, weights if weighted else None)
    basis = Surveyor(1, True).measure(block).sums.basis
    design = np.column_stack([np.ones(len(y)), (np.column_stack([X, y]) - basis.center) * basis.scale])
    np.testing.assert_allclose(compiled.sums(block, basis, True).gram, design.T * weights @ design, atol=1e-10)


@pytest.mark.parametrize("n_classes", [5, 10])
def test_products_of_any_width_for_many_classes(n_classes):
    X, y = classes(1203, 6, n_classes)
    block = array_block(X, y, np.linspace(0.5, 2, len(y)), classify=True)
    block.categories = (coded(np.arange(len(y)) % 3),)
    survey = Surveyor(1, True).measure(block)
    theta, direction = np.random.default_rng(3).normal(0, 0.3, (2, n_classes - 1, 10))
    for along in (None, direction):
        question = Question(standardized(survey.sums, np.arange(10)), survey.classes, theta, direction=along)
        ours, theirs = compiled.totals(block, question), walked.totals(block, question)
        np.testing.assert_allclose(ours.gradient, theirs.gradient, atol=1e-9)


LAYOUTS = {
    "row-major": lambda X: X,
    "column-major": np.asfortranarray,
    "some columns of a table": lambda X: np.pad(X, ((0, 0), (3, 40)), constant_values=np.nan)[:, 3:-40],
    "every other column": lambda X: np.repeat(X, 2, axis=1)[:, ::2],
    "rows backwards": lambda X: X[::-1].copy()[::-1],
    "columns backwards": lambda X: X[:, ::-1].copy()[:, ::-1],
    "columns of a row-major frame": lambda X: list(X.T),
    "float32": lambda X: X.astype(np.float32),
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(
    ("n_columns", "n_classes"),
    [(1, 2), (2, 0), (3, 2), (4, 0), (7, 2), (12, 0), (13, 2), (24, 3), (37, 3), (6, 5), (61, 5), (9, 11)],
)
def test_kernels_read_every_layout_as_numpy_does(layout, n_columns, n_classes):
    X, y = classes(1203, n_columns, n_classes) if n_classes else table(1203, n_columns)
    block = array_block(X, y, np.linspace(0.5, 2, len(y)), classify=bool(n_classes))
    block.numbers = LAYOUTS[layout](X * np.geomspace(0.01, 100, n_columns) + 5)
    survey = Surveyor(1, True).measure(block)
    basis = survey.sums.basis
    ours, theirs = compiled.sums(block, basis, True), plain.sums(block, basis, True)
    np.testing.assert_allclose(ours.gram, theirs.gram, atol=1e-10)
    np.testing.assert_array_equal([ours.low, ours.high], [theirs.low, theirs.high])
    theta = np.random.default_rng(3).normal(0, 0.3, (max(n_classes - 1, 1), basis.size))
    np.testing.assert_allclose(
        compiled.scores(block, basis, theta)[0], plain.scores(block, basis, theta)[0], atol=1e-13
    )
    question = Question(standardized(survey.sums, np.arange(basis.size)), survey.classes, theta)
    ours, theirs = compiled.totals(block, question), walked.totals(block, question)
    assert ours.cost == pytest.approx(theirs.cost, rel=1e-13)
    np.testing.assert_allclose(ours.gradient, theirs.gradient, atol=1e-9)


@pytest.mark.parametrize(("n_rows", "n_classes"), [(1001, 2), (1200, 3), (1208, 2)])
def test_a_curvature_in_float32_matches_numpy_to_seven_digits(n_rows, n_classes):
    X, y = classes(n_rows, 41, n_classes)
    block = array_block(X, y, np.linspace(0.5, 2, n_rows), classify=True)
    block.categories = (coded(np.arange(n_rows) % 3),)
    survey = Surveyor(1, True).measure(block)
    coordinates = standardized(survey.sums, np.arange(45))
    theta = np.random.default_rng(0).normal(0, 0.2, (n_classes - 1, 45))
    question = Question(coordinates, survey.classes, theta, with_hessian=True, in_single=True)
    ours, theirs = compiled.totals(block, question), walked.totals(block, question)
    assert 1e-12 < abs(ours.hessian - theirs.hessian).max() / theirs.hessian.max() < 1e-7
    np.testing.assert_allclose(ours.gradient, theirs.gradient, atol=1e-9)


@pytest.mark.parametrize("size", [1e-3, 1, 30, 1e5])
def test_compiled_exp_and_log_match_numpy_at_any_score(size):
    block = mixed_block("plain", True)
    survey = Surveyor(1, True).measure(block)
    theta = size * np.random.default_rng(0).normal(size=(2, 4))
    question = Question(standardized(survey.sums, np.arange(4)), survey.classes, theta)
    ours, theirs = compiled.totals(block, question), walked.totals(block, question)
    assert (ours.cost, ours.wrong) == (pytest.approx(theirs.cost, rel=1e-14), theirs.wrong)
    np.testing.assert_allclose(ours.gradient, theirs.gradient, atol=1e-11)


@pytest.mark.parametrize(("n_slices", "accuracy"), [(2, 1e-20), (3, 1e-26)])
def test_sliced_products_match_fractions(n_slices, accuracy):
    rng = np.random.default_rng(0)
    matrix, vector = (Doubled(rng.normal(size=shape), rng.normal(size=shape) * 1e-17) for shape in [(4, 200), 200])
    exact = np.vectorize(lambda high, low: Fraction(high) + Fraction(low))
    product = SlicedMatrix(matrix, n_slices).times(vector)
    true = exact(matrix.high, matrix.low) @ exact(vector.high, vector.low)
    assert max(abs(exact(product.high, product.low) - true)) < accuracy


def test_a_file_of_many_blocks_leaves_a_full_and_even_sample(tmp_path, monkeypatch):
    monkeypatch.setattr("gradfit.data.tables.text.PIECE_BYTES", 20_000)
    path = tmp_path / "sorted.csv"
    path.write_text("x,y\n" + "".join(f"{row},{row % 7}\n" for row in range(100_000)))
    rows = gradfit.fit(path).sample.columns[0]
    assert 4800 < len(rows) <= 5000
    np.testing.assert_allclose(np.histogram(rows, 10, (0, 100_000))[0], 500, rtol=0.06)


def test_many_terms_reach_the_users_units_with_their_digits():
    """Whole raw coefficients have exact Chebyshev ones. On the way back, the years cancel ten digits."""
    terms, rng = polynomial_terms((False,) * 8, 3), np.random.default_rng(0)
    center, scale = np.array([2000.0, 1990, 0, 0, 3, -5, 0.5, 0, 0]), 2.0 ** -np.array([4, 5, 0, 1, 2, 0, 3, 0, 0])
    raw = dict(zip(terms.monomials, rng.integers(1, 10, len(terms.monomials)).tolist(), strict=True))
    exact = dict.fromkeys(terms.monomials, Fraction(0))
    for monomial, coefficient in raw.items():
        factors = [np.polynomial.Chebyshev([center[c], 1 / scale[c]]) ** power for c, power in monomial]
        for parts in product(*(enumerate(factor.coef) for factor in factors)):
            term = tuple((c, k) for (c, _), (k, _) in zip(monomial, parts, strict=True) if k)
            exact[term] += coefficient * math.prod(Fraction(share) for _, share in parts)
    high = np.array([float(value) for value in exact.values()])
    assert [Fraction(value) for value in high] == list(exact.values())
    found = to_user_units(Doubled.of(high), Basis(terms, center, scale, True))
    np.testing.assert_allclose(found, list(raw.values()), rtol=1e-13)
