"""The costs that are drawn, against the same costs summed over the rows."""

import numpy as np
import pytest
from scipy.special import logsumexp

import gradfit
from gradfit.model.replay import Stage
from gradfit.pictures.descents import map_of
from gradfit.pictures.plane import Ground, cost_surface
from gradfit.pictures.runs import thinned


def grid_of(fit, units, terms=None):
    surface = map_of([fit], units, terms)[0].surface
    return *np.meshgrid(surface.x, surface.y), surface.cost


def standardised(column):
    return (column - column.mean()) / column.std(ddof=1)


@pytest.mark.parametrize("units", ["raw", "scaled"])
def test_the_squared_surface_is_the_cost_of_the_rows(example, golf, units):
    x, y = (column if units == "raw" else standardised(column) for column in golf.to_numpy().T)
    intercept, slope, cost = grid_of(example("line"), units)
    expected = ((intercept[..., None] + slope[..., None] * x - y) ** 2).mean(axis=-1) / 2
    np.testing.assert_allclose(cost, expected, rtol=1e-9)


def test_the_surface_has_the_weights_and_both_penalties(table):
    fit = gradfit.fit(table, "y", features=["a"], weights="w", l1=0.2, l2=0.5, scale=False)
    x, y, w = table.select("a", "y", "w").to_numpy().T
    intercept, slope, cost = grid_of(fit, "raw")
    loss = np.average((intercept[..., None] + slope[..., None] * x - y) ** 2, axis=-1, weights=w) / 2
    np.testing.assert_allclose(cost, loss + 0.2 * abs(slope) + 0.25 * slope**2, rtol=1e-9)


def test_the_logistic_surface_is_the_log_loss_of_the_rows(example, table):
    x, y = table["b"].to_numpy(), (table["two"] == "yes").to_numpy()
    intercept, slope, cost = grid_of(example("probability"), "raw")
    scores = intercept[..., None] + slope[..., None] * x
    np.testing.assert_allclose(cost, (np.logaddexp(0, scores) - y * scores).mean(axis=-1), rtol=1e-9)


def test_two_chosen_terms_vary_while_the_others_stay_at_the_optimum(example, table):
    fit = example("three classes")
    first, second, cost = grid_of(fit, "raw", ["top: b", "mid: a"])
    design = np.column_stack([np.ones(240), table["a"], table["b"]])
    classes = np.unique(table["three"].to_numpy(), return_inverse=True)[1]
    theta = fit.theta.copy()
    theta[2, 2], theta[1, 1] = first[7, 30], second[7, 30]
    scores = design @ theta.T
    assert cost[7, 30] == pytest.approx((logsumexp(scores, axis=1) - scores[range(240), classes]).mean(), rel=1e-8)


@pytest.mark.parametrize("name", ["line", "diverged", "raw"])
def test_the_lowest_point_of_the_grid_is_the_optimum(example, golf, name):
    intercept, slope, cost = grid_of(example(name), "raw")
    lowest = np.unravel_index(cost.argmin(), cost.shape)
    np.testing.assert_allclose([slope[lowest], intercept[lowest]], np.polyfit(*golf.to_numpy().T, 1), rtol=1e-8)


def test_an_even_grid_holds_the_optimum_too(example):
    fit = example("line")
    surface = cost_surface(Ground(Stage(fit), scale=False).along([0, 1]), np.array([50.0, 1.0]), 100)
    assert surface.cost.shape == (100, 100)
    assert surface.cost.min() == pytest.approx(fit.rss / 2 / fit.n_rows)


def test_the_window_holds_the_path_and_the_minimum(any_fit):
    chart_map, (run,) = map_of([any_fit], None, None)
    chart, (x, y) = chart_map.chart, chart_map.track(run.theta)
    for axis, path, minimum in ((chart.x, x, chart.marks[-1].x), (chart.y, y, chart.marks[-1].y)):
        assert axis.span[0] < min(*path, *minimum) <= max(*path, *minimum) < axis.span[1]


def test_three_coefficients_get_the_plane_that_holds_the_path(table):
    # The scaled intercept starts at its optimum, so the path lies in the plane of the two slopes.
    chart_map, (run,) = map_of([gradfit.fit(table, "y", features=["a", "b"])], None, None)
    seen, walked = (np.linalg.norm(np.diff(path, axis=0), axis=1) for path in (chart_map.track(run.theta).T, run.theta))
    np.testing.assert_allclose(seen, walked, atol=1e-9)


def test_a_sample_keeps_the_penalty_of_the_whole_table():
    generator = np.random.default_rng(0)
    X = np.column_stack([generator.standard_normal(12_000), np.arange(12_000) == 1])
    fit = gradfit.fit(X, X[:, 0] + generator.standard_normal(12_000) > 0, l2=0.1)
    assert not fit.sample.columns[1].any()
    np.testing.assert_allclose(Stage(fit).landscape().penalty.l2, [0, 0.1, 0.1], rtol=1e-3)


def test_the_settling_limit_divides_rates_that_converge_from_those_that_do_not(example, table):
    limit = Stage(example("probability")).settling_limit(scale=True)
    options = {"features": ["b"], "max_iter": 2000}
    assert gradfit.fit(table, "two", learning_rate=0.95 * limit, **options).status == "converged"
    with pytest.warns(gradfit.ConvergenceWarning):
        gradfit.fit(table, "two", learning_rate=1.05 * limit, **options)


@pytest.mark.parametrize("length", [1, 50, 51, 301, 20_000])
def test_thinning_keeps_the_ends_and_a_zigzag(length):
    entries = thinned(length, 50)
    assert (entries[0], entries[-1]) == (0, length - 1)
    assert len(entries) <= 50
    assert (np.diff(entries)[:-1] % 2 == 1).all()
