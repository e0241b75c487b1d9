"""The passes of `descent.plain`, for large blocks: the same results from kernels on threads."""

from collections.abc import Callable
from functools import reduce
from operator import iadd
from typing import Any

import numpy as np

from gradfit.data.block import Block
from gradfit.descent.compiled import kernels
from gradfit.descent.compiled.lanes import WIDTH
from gradfit.descent.compiled.panel import Work, ends_of, lines, workspace
from gradfit.descent.compiled.table import Layout, Load
from gradfit.descent.question import Question, Totals
from gradfit.maths.basis import Basis
from gradfit.maths.sums import Sums, TriangleSums, mirrored
from gradfit.maths.types import Array
from gradfit.threads import in_parallel

_TASK_CELLS = 1 << 21
_MOST_TASKS = 64
# With fewer terms, rounding the rows to float32 takes as long as it saves.
_SINGLE_TERMS = 40
_FEW_SHARES = 1 << 22


def _shared_out[T](block: Block, layout: Layout, result_size: int, task: Callable[[int, int], T]) -> list[T]:
    """The split depends on the size alone, so the answer does not depend on the number of threads."""
    cells = block.n_cells + block.n_rows * len(layout.table.recipe)
    wanted = min(cells // _TASK_CELLS, cells // (50 * result_size), _MOST_TASKS)
    products = block.n_rows * layout.table.n_dense**2 * max(layout.load.matrices, 1)
    is_long = max(cells, products // 100) > 4 * result_size
    n_tasks = 1 << max(wanted.bit_length() - 1, int(is_long))
    height = layout.table.height
    rows = -(-block.n_rows // (n_tasks * height)) * height
    return in_parallel(lambda start: task(start, min(start + rows, block.n_rows)), range(0, block.n_rows, rows))


def _run(kernel: Callable[..., Any], layout: Layout, work: Work, start: int, stop: int, *others: Any) -> list[Any]:
    """What the kernel returns for each stretch of these rows."""
    return [kernel(table, work, first, last, *others) for table, first, last in layout.stretches(start, stop)]


def sums(block: Block, basis: Basis, with_gram: bool) -> Sums:
    layout = Layout(block, basis, Load(matrices=with_gram))
    table, shape = layout.table, (layout.width, layout.width if with_gram else 2)

    def task(start: int, stop: int) -> tuple[Array, Array, Array]:
        work, result = workspace(table), np.zeros(shape)
        if with_gram:
            _run(kernels.sum_gram, layout, work, start, stop, lines(4, table.height), result)
        else:
            _run(kernels.sum_moments, layout, work, start, stop, result)
        return result, *ends_of(work)

    results, lows, highs = zip(*_shared_out(block, layout, shape[0] * shape[1], task), strict=True)
    result, low, high = reduce(iadd, results), np.min(lows, axis=0), np.max(highs, axis=0)
    if not with_gram:
        return Sums(basis, block.n_rows, low, high, result[layout.places, 0], result[layout.places, 1], None)
    return TriangleSums(basis, block.n_rows, low, high, result, layout.places)


def scores(block: Block, basis: Basis, coefficients: Array) -> tuple[Array, bool]:
    layout = Layout(block, basis, Load(len(coefficients)))
    table, spread = layout.table, layout.spread(coefficients)
    out = np.empty((len(coefficients), block.n_rows))

    def task(start: int, stop: int) -> bool:
        spare = lines(len(out), table.height)
        return all(_run(kernels.write_scores, layout, workspace(table), start, stop, spread, spare, out))

    return out, all(_shared_out(block, layout, 1, task))


def totals(block: Block, question: Question, layouts: dict[Load, Layout] | None = None) -> Totals:
    coordinates, n_free = question.coordinates, len(question.theta)
    load = Load(n_free, n_free, question.with_hessian * n_free * (n_free + 1) // 2)
    comes_back, layouts = layouts is not None, {} if layouts is None else layouts
    layout = layouts[load] = layouts.get(load) or Layout(block, coordinates.basis, load, question.classes)
    if question.classes and question.direction is not None:
        return _log_loss_bending(block, layout, question, comes_back)
    if question.classes:
        return _log_loss(block, layout, question)
    table, along = layout.table, question.direction
    spread = layout.spread(coordinates.to_basis(question.theta) if along is None else coordinates.push(along))
    spread[0, table.target] = -1.0 if along is None else 0.0

    def task(start: int, stop: int) -> tuple[float, Array]:
        gradient, slopes, work = np.zeros(spread.shape), lines(1, table.height), workspace(table)
        return sum(_run(kernels.sum_squared_loss, layout, work, start, stop, spread, slopes, gradient)), gradient

    cost, gradient = _added(_shared_out(block, layout, layout.width, task))
    result = Totals(cost, coordinates.pull(layout.gathered(gradient)))
    if along is None:
        result.cost /= coordinates.target_spread**2
        result.gradient /= coordinates.target_spread
    return result


def _log_loss_bending(block: Block, layout: Layout, question: Question, comes_back: bool) -> Totals:
    """The first product with a curvature keeps the rows' shares, which saves the later ones nearly half their work."""
    assert question.direction is not None
    table, coordinates, n_classes = layout.table, question.coordinates, len(question.classes)
    direction = layout.spread(coordinates.push(question.direction))
    spread, kept = direction[:0], question.kept_shares
    if kept is None:
        spread = layout.spread(coordinates.push(question.theta))
        may_keep = comes_back and len(spread) * block.n_rows <= max(block.n_cells // 2, _FEW_SHARES)
        kept = np.zeros((len(spread) * may_keep, block.n_rows + WIDTH))  # a lane may reach past the last row
        question.kept_shares = kept if may_keep else None

    def task(start: int, stop: int) -> Array:
        product, spares = np.zeros(direction.shape), (lines(n_classes, table.height), lines(n_classes, table.height))
        work = workspace(table)
        _run(kernels.sum_log_loss_bending, layout, work, start, stop, spread, direction, spares, kept, product)
        return product

    product = reduce(iadd, _shared_out(block, layout, direction.size, task))
    return Totals(0.0, coordinates.pull(layout.gathered(product)))


def _log_loss(block: Block, layout: Layout, question: Question) -> Totals:
    table, coordinates, n_classes = layout.table, question.coordinates, len(question.classes)
    n_free, spread = len(question.theta), layout.spread(coordinates.push(question.theta))
    pairs = [(a, b) for a in range(n_free) for b in range(a + 1)] if question.with_hessian else []
    side, single = layout.width if pairs else 0, bool(pairs) and question.in_single and table.n_dense >= _SINGLE_TERMS

    def task(start: int, stop: int) -> tuple[Any, ...]:
        gradient, blocks = np.zeros(spread.shape), np.zeros((len(pairs), side, side))
        spares = tuple(
            lines(count, table.height) for count in (n_classes, n_classes, table.n_dense + 1 if single else 4, 1)
        )
        work = workspace(table)
        parts = _run(kernels.sum_log_loss, layout, work, start, stop, spread, spares, gradient, blocks, single)
        return *_added(parts), gradient, blocks

    cost, wrong, gradient, blocks = _added(_shared_out(block, layout, spread.size + len(pairs) * side**2, task))
    result = Totals(cost, coordinates.pull(layout.gathered(gradient)), wrong)
    if pairs:
        result.hessian = np.empty((n_free, coordinates.size) * 2)
        for (a, b), lower in zip(pairs, blocks, strict=True):
            half = coordinates.pull(mirrored(lower if a == b else -lower, layout.places)[:-1, :-1])
            result.hessian[a, :, b] = result.hessian[b, :, a] = coordinates.pull(half.T)
    return result


def _added(results: list[tuple[Any, ...]]) -> list[Any]:
    return [reduce(iadd, parts) for parts in zip(*results, strict=True)]
