"""The compiled passes over a run of rows."""

from typing import Any

import numpy as np

from gradfit.descent.compiled.classes import add_gradients, score_all
from gradfit.descent.compiled.grams import add_gram, add_single_gram
from gradfit.descent.compiled.jit import inlined, kernel
from gradfit.descent.compiled.lanes import WIDTH, load, splat, store, total
from gradfit.descent.compiled.panel import Work, fill_run
from gradfit.descent.compiled.products import (
    add_dense_gradient,
    add_entries_both_ways,
    dense_score,
    entries_of,
    entry,
    has_entries,
)
from gradfit.descent.compiled.table import Table
from gradfit.maths.losses import class_coupling, class_slope, log_loss, odds, odds_of_two, slope_change, squared_loss
from gradfit.maths.types import Array


@kernel
def sum_gram(table: Table, work: Work, start: int, stop: int, spare: Array, gram: Array) -> None:
    for first in range(start, stop, table.height):
        count = min(table.height, stop - first)
        fill_run(table, work, first, count)
        add_gram(table, work, first, count, work.panel, table.n_dense, spare, gram)


@kernel
def sum_moments(table: Table, work: Work, start: int, stop: int, moments: Array) -> None:
    """Each term's weighted sum and sum of squares."""
    panel = work.panel
    for first in range(start, stop, table.height):
        count = min(table.height, stop - first)
        fill_run(table, work, first, count)
        for line in range(table.target + 1):
            linear = squares = splat(0.0)
            for row in range(0, count, WIDTH):
                weighted = load(panel, line, row) * load(panel, table.n_dense, row)
                linear, squares = linear + weighted, squares + weighted * load(panel, line, row)
            moments[line, 0] += total(linear)
            moments[line, 1] += total(squares)
        for row in range(count if has_entries(table) else 0):
            begin, end = entries_of(table, first + row)
            for index in range(begin, end):
                place, value = entry(table, index)
                moments[place, 0] += panel[table.n_dense, row] * value
                moments[place, 1] += panel[table.n_dense, row] * value * value


@kernel
def write_scores(
    table: Table, work: Work, start: int, stop: int, coefficients: Array, spare: Array, out: Array
) -> bool:
    """Returns whether all the scores are finite."""
    check = splat(0.0)
    for first in range(start, stop, table.height):
        count = min(table.height, stop - first)
        fill_run(table, work, first, count)
        score_all(table, work, first, count, coefficients, spare)
        for k in range(len(coefficients)):
            for row in range(0, count, WIDTH):
                check = check + 0.0 * load(spare, k, row)
            _copy_out(spare, k, count, out, k, first)
    return bool(total(check) == 0)


@inlined
def _copy_out(lines: Array, line: int, count: int, out: Array, k: int, first: int) -> None:
    """Never past the last row, since the next may be another thread's."""
    whole = count // WIDTH * WIDTH
    for row in range(0, whole, WIDTH):
        store(out, k, first + row, load(lines, line, row))
    for row in range(whole, count):
        out[k, first + row] = lines[line, row]


@kernel
def sum_squared_loss(
    table: Table, work: Work, start: int, stop: int, coefficients: Array, slopes: Array, gradient: Array
) -> float:
    """The target's coefficient is -1, so the score is the residual."""
    panel, cost = work.panel, 0.0
    for first in range(start, stop, table.height):
        count = min(table.height, stop - first)
        fill_run(table, work, first, count)
        dense_score(table, work, first, count, coefficients, 0, slopes)
        if has_entries(table):
            add_entries_both_ways(table, first, count, coefficients, panel, slopes, gradient)
        costs = splat(0.0)
        for row in range(0, count, WIDTH):
            residual, weight = load(slopes, 0, row), load(panel, table.n_dense, row)
            costs = costs + weight * squared_loss(residual)
            store(slopes, 0, row, weight * residual)
        cost += total(costs)
        add_dense_gradient(table, work, first, count, slopes, 0, gradient)
    return cost


@inlined
def softmax(shares: Array, slopes: Array, row: int, label: Any, weight: Any) -> Any:
    """Turn scores into shares and weighted slopes. Returns the weighted loss and weight of wrong guesses."""
    top, guess = load(shares, 0, row), splat(0.0)
    for k in range(1, len(shares)):
        guess = np.maximum(guess, (load(shares, k, row) > top) * k)
        top = np.maximum(top, load(shares, k, row))
    all_odds = wrong_odds = label_score = splat(0.0)
    lesser = odds(np.minimum(load(shares, 0, row), load(shares, 1, row)), top) if len(shares) == 2 else top
    for k in range(len(shares)):
        score = load(shares, k, row)
        class_odds = odds_of_two(score, top, lesser) if len(shares) == 2 else odds(score, top)
        label_score = label_score + (label == k) * score
        all_odds, wrong_odds = all_odds + class_odds, wrong_odds + (1.0 - (label == k)) * class_odds
        store(shares, k, row, class_odds)
    per_odds = 1.0 / all_odds
    for k in range(len(shares)):
        share = load(shares, k, row) * per_odds
        store(shares, k, row, share)
        store(slopes, k, row, weight * class_slope(label == k, share, wrong_odds * per_odds))
    return weight * log_loss(label_score, top, all_odds), weight * (1.0 - (guess == label))


@kernel
def sum_log_loss(
    table: Table,
    work: Work,
    start: int,
    stop: int,
    coefficients: Array,
    spares: Any,
    gradient: Array,
    hessians: Array,
    single: bool,
) -> tuple[float, float]:
    """`hessians`, unless empty, gets one block for each pair of free classes a >= b, less its minus sign if a > b."""
    shares, slopes, spare, bend = spares
    cost, wrong, free = 0.0, 0.0, len(shares) - len(coefficients)
    for first in range(start, stop, table.height):
        count = min(table.height, stop - first)
        fill_run(table, work, first, count)
        costs, wrongs = _share_out(table, work, first, count, coefficients, shares, slopes)
        cost, wrong, pair = cost + costs, wrong + wrongs, 0
        add_gradients(table, work, first, count, slopes[free:], gradient)
        for a in range(len(coefficients)):
            for b in range(a + 1 if len(hessians) else 0):
                _curvatures(table, work.panel, count, shares, free + a, free + b, bend)
                if single:
                    add_single_gram(table, work, first, count, bend, spare, hessians[pair])
                else:
                    add_gram(table, work, first, count, bend, 0, spare, hessians[pair])
                pair += 1
    return cost, wrong


@kernel
def sum_log_loss_bending(
    table: Table, work: Work, start: int, stop: int, coefficients: Array, direction: Array, spares: Any, kept: Array,
    product: Array,
) -> None:  # fmt: skip
    """The Hessian times the direction. Each row's shares go into `kept`, or with no coefficients come from there."""
    shares, changes = spares
    free = len(shares) - len(direction)
    for first in range(start, stop, table.height):
        count = min(table.height, stop - first)
        fill_run(table, work, first, count)
        if len(coefficients):
            _share_out(table, work, first, count, coefficients, shares, changes)
        for k in range(len(kept)):
            if len(coefficients):
                _copy_out(shares, free + k, count, kept, k, first)
            else:
                for row in range(0, count, WIDTH):
                    store(shares, free + k, row, load(kept, k, first + row))
        _slope_changes(table, work, first, count, direction, shares[free:], changes)
        add_gradients(table, work, first, count, changes, product)


@inlined
def _share_out(
    table: Table, work: Work, first: int, count: int, coefficients: Array, shares: Array, slopes: Array
) -> tuple[float, float]:
    """`softmax` for a panel. With a row of coefficients too few, the first class has the score 0."""
    panel, free = work.panel, len(shares) - len(coefficients)
    for row in range(0, count * free, WIDTH):
        store(shares, 0, row, splat(0.0))
    score_all(table, work, first, count, coefficients, shares[free:])
    costs = wrongs = splat(0.0)
    for row in range(0, count, WIDTH):
        loss, miss = softmax(shares, slopes, row, load(panel, table.target, row), load(panel, table.n_dense, row))
        costs, wrongs = costs + loss, wrongs + miss
    return total(costs), total(wrongs)


@inlined
def _curvatures(table: Table, panel: Array, count: int, shares: Array, a: int, b: int, out: Array) -> None:
    for row in range(0, count, WIDTH):
        others = load(shares, b, row)
        if a == b:
            others = splat(0.0)
            for k in range(len(shares)):
                if k != a:
                    others = others + load(shares, k, row)
        store(out, 0, row, load(panel, table.n_dense, row) * class_coupling(load(shares, a, row), others))


@inlined
def _slope_changes(
    table: Table, work: Work, first: int, count: int, direction: Array, shares: Array, out: Array
) -> None:
    """For the free classes."""
    score_all(table, work, first, count, direction, out)
    for row in range(0, count, WIDTH):
        mean = splat(0.0)
        for k in range(len(direction)):
            mean = mean + load(shares, k, row) * load(out, k, row)
        for k in range(len(direction)):
            change = slope_change(load(shares, k, row), load(out, k, row), mean)
            store(out, k, row, load(work.panel, table.n_dense, row) * change)
