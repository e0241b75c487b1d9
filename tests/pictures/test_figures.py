import io
import os
import pickle
import warnings

import matplotlib
import numpy as np
import pytest
import scipy.sparse
import statsmodels.api as sm
from matplotlib import pyplot
from matplotlib.figure import Figure
from PIL import Image, ImageSequence

import gradfit
from gradfit import plot
from gradfit.pictures import lettering

FIGURES = [plot.data, plot.fit, plot.residuals, plot.cost_curve, plot.contour, plot.surface, plot.history]


@pytest.fixture(autouse=True)
def _no_display():
    pyplot.switch_backend("agg")
    yield
    pyplot.close("all")


def legend_of(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def notes_of(ax):
    return " ".join(text.get_text().replace("\n", " ") for text in ax.texts)


def test_every_kind_of_fit_draws_with_labelled_axes(any_fit):
    axes = Figure().subplots(2, 3).ravel()
    first = plot.data if any_fit.status == "diverged" else plot.fit
    for draw, ax in zip((plot.data, first, plot.cost_curve, plot.contour), axes, strict=False):
        assert draw(any_fit, ax) is ax
    plot.history(any_fit, axes[4:])
    axes[0].figure.savefig(io.BytesIO(), dpi=30)
    assert all(ax.get_xlabel() and ax.get_ylabel() and ax.has_data() for ax in axes)


def test_new_figures_leave_the_global_settings_alone(example):
    before = matplotlib.rcParams.copy()
    for draw in [*FIGURES, plot.degrees]:
        assert np.ravel(draw(example("polynomial")))[0].has_data()
    assert matplotlib.rcParams.copy() == before


def test_the_data_are_the_rows_under_their_own_names(example, golf, ax):
    plot.data(example("line"), ax)
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("distance", "accuracy")
    np.testing.assert_array_equal(ax.collections[0].get_offsets(), golf.to_numpy())
    scaled = plot.data(example("line"), units="scaled").collections[0].get_offsets()
    np.testing.assert_allclose([scaled.mean(axis=0), scaled.std(axis=0, ddof=1)], [[0, 0], [1, 1]], atol=1e-12)


def test_the_line_and_its_bands_are_those_of_statsmodels(example, golf, ax):
    plot.fit(example("line"), ax, x_range=(200, 400), true_curve=lambda x: x / 5)
    line, truth = ax.lines
    x = line.get_xdata()
    peer = sm.OLS(golf["accuracy"].to_numpy(), sm.add_constant(golf["distance"].to_numpy())).fit()
    expected = peer.get_prediction(sm.add_constant(x))
    assert (x[0], x[-1]) == ax.get_xlim() == (200, 400)
    np.testing.assert_allclose([line.get_ydata(), truth.get_ydata()], [expected.predicted_mean, x / 5])
    for band, is_prediction in zip(ax.collections, (True, False), strict=False):
        heights = np.unique(band.get_paths()[0].vertices[:, 1])
        np.testing.assert_allclose(heights, np.unique(expected.conf_int(obs=is_prediction)))
    assert example("line").equation() in notes_of(ax)


def test_the_residuals_are_those_of_polyfit(example, golf):
    x, y = golf.to_numpy().T
    fitted = np.polyval(np.polyfit(x, y, 1), x)
    against_fitted, quantiles = (ax.collections[0].get_offsets() for ax in plot.residuals(example("line")))
    np.testing.assert_allclose(against_fitted, np.column_stack([fitted, y - fitted]), atol=1e-9)
    np.testing.assert_allclose(quantiles[:, 1], np.sort(y - fitted), atol=1e-9)


def test_several_columns_show_observed_against_predicted(example, table, ax):
    fit = example("columns")
    points = plot.fit(fit, ax).collections[0].get_offsets()
    np.testing.assert_allclose(points, np.column_stack([fit.predict(table), table["y"]]))


def test_the_probability_curve_is_the_logistic_function(example, ax):
    fit = example("probability")
    x, y = plot.fit(fit, ax).lines[0].get_data()
    np.testing.assert_allclose(y, 1 / (1 + np.exp(-fit.theta[0] - fit.theta[1] * x)))


def test_the_curved_boundary_lies_where_the_odds_are_even(example, ax):
    fit = example("boundary")
    a, b = plot.fit(fit, ax).collections[1].get_paths()[0].vertices.T
    assert len(a) > 50
    np.testing.assert_allclose(fit.theta @ [a**0, a, b, a * a, a * b, b * b], 0, atol=0.01)


def test_the_cost_curve_holds_the_others_at_the_given_values(example, golf, ax):
    plot.cost_curve(example("line"), ax, at={"intercept": 100}, x_range=(-1, 1), units="raw")
    (slope, cost), (x, y) = ax.lines[0].get_data(), golf.to_numpy().T
    np.testing.assert_allclose(cost, ((100 + slope[:, None] * x - y) ** 2).mean(axis=1) / 2)


def test_an_auto_fit_is_drawn_as_a_labelled_replay_of_plain_descent(example, golf, ax):
    plot.contour(example("line"), ax)
    assert "replay: gd, rate 0.1" in legend_of(ax)
    slopes, correlation = ax.lines[1].get_ydata(), np.corrcoef(golf.to_numpy().T)[0, 1]
    np.testing.assert_allclose(slopes, correlation * (1 - (1 - 0.1 * 196 / 197) ** np.arange(len(slopes))))


def test_history_and_contour_compare_fits(golf, ax):
    fits = [gradfit.fit(golf, learning_rate=rate) for rate in (0.2, 0.7)]
    costs, gaps = plot.history(fits)
    for line, fit in zip(costs.lines[1:], fits, strict=True):
        np.testing.assert_array_equal(line.get_ydata(), fit.history.cost)
    assert gaps.get_yscale() == "log"
    assert legend_of(plot.contour(fits, ax)) == ["minimum", "gd, rate 0.2", "gd, rate 0.7", "start"]


def test_a_surface_from_a_sample_says_so():
    x, noise = np.random.default_rng(0).standard_normal((2, 6000))
    assert "sample of 5,000 of the 6,000 rows" in notes_of(plot.surface(gradfit.fit(x, x > noise)))
    assert "sample" not in notes_of(plot.surface(gradfit.fit(x, x + noise)))


def test_all_three_panels_of_the_animation_move(example, tmp_path):
    with Image.open(plot.animate(example("line"), tmp_path / "descent.gif", frames=6)) as gif:
        frames = [np.asarray(frame.convert("RGB")) for frame in ImageSequence.Iterator(gif)]
    assert len(frames) == 6
    assert (frames[0][0, 0] == 255).all()
    changed = (frames[0] != frames[-1])[50:]  # below the step counter
    assert all(panel.any() for panel in np.array_split(changed, 3, axis=1))


def test_names_are_never_read_as_mathematics(table, ax):
    unparsable = r"$\nonsense{$"
    kinds = table["two"].replace({"yes": unparsable, "no": "_hidden"})
    fit = gradfit.fit(table.with_columns(kinds).select("a", "b", "two").rename({"a": unparsable}))
    for drawn in (plot.fit(fit, ax), plot.data(fit, column="b"), plot.surface(fit, terms=[1, 2])):
        drawn.figure.savefig(io.BytesIO(), dpi=30)
    assert ax.get_xlabel() == unparsable
    assert legend_of(ax) == [unparsable, "_hidden"]


def test_chinese_names_find_a_font(golf, ax):
    if lettering._family_with(frozenset("距离")) is None:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("no font with Chinese characters is installed")
    with warnings.catch_warnings(action="error"):  # Matplotlib warns of each missing glyph
        plot.fit(gradfit.fit(golf.rename({"distance": "距离"})), ax).figure.savefig(io.BytesIO())
    assert ax.get_xlabel() == "距离"


def test_with_no_font_one_message_says_what_to_install(golf, ax, monkeypatch):
    monkeypatch.setattr(lettering, "_family_with", lambda characters: None)
    lettering._ask_for_a_font.cache_clear()
    fit = gradfit.fit(golf.rename({"distance": "距离", "accuracy": "精度"}))
    with pytest.warns(gradfit.GradfitWarning, match="fonts-wqy-microhei") as caught:
        plot.fit(fit, ax).figure.savefig(io.BytesIO())
    assert len(caught) == 1


@pytest.mark.parametrize("draw", FIGURES)
def test_a_loaded_model_is_refused(example, tmp_path, draw):
    example("line").save(tmp_path / "model.json")
    with pytest.raises(gradfit.GradfitError, match=r"loaded model.*Fit the table again"):
        draw(gradfit.load(tmp_path / "model.json"))


def test_a_pickled_fit_draws_its_descent_but_not_its_rows(example, ax):
    fit = pickle.loads(pickle.dumps(example("line")))
    assert plot.contour(fit, ax).has_data()
    with pytest.raises(gradfit.GradfitError, match="pickled fit keeps no rows"):
        plot.data(fit)


@pytest.mark.parametrize("offset", [0, 2000])
def test_a_sparse_table_with_a_full_column_draws_as_a_dense_one_does(offset, tmp_path):
    generator = np.random.default_rng(0)
    X = (generator.standard_normal((200, 3)) + np.array([0, offset, 0])) * (generator.random((200, 3)) < [0.2, 1, 0.2])
    y = X.sum(axis=1) + generator.standard_normal(200)
    fit, peer = gradfit.fit(scipy.sparse.csr_array(X), y), sm.OLS(y, sm.add_constant(X)).fit()
    points = plot.residuals(fit)[0].collections[0].get_offsets()
    np.testing.assert_allclose(points, np.column_stack([peer.fittedvalues, peer.resid]), atol=1e-8)
    assert gradfit.report(fit, tmp_path / "report.html").exists()


def test_a_very_wide_fit_draws_its_answer_but_not_its_descent(ax):
    generator = np.random.default_rng(0)
    X = scipy.sparse.random_array((6000, 6000), density=5e-4, format="csr", random_state=generator)
    fit = gradfit.fit(X, generator.standard_normal(6000), l2=1.0)
    assert plot.fit(fit, ax).has_data()
    with pytest.raises(gradfit.GradfitError, match="too wide"):
        plot.contour(fit)


@pytest.mark.parametrize(
    ("name", "draw", "options", "message"),
    [
        ("diverged", plot.fit, {}, "no answer"),
        ("probability", plot.residuals, {}, "no residuals"),
        ("line", plot.degrees, {}, "degree='auto'"),
        ("line", plot.contour, {"units": "metres"}, "'scaled' or 'raw'"),
        ("line", plot.contour, {"terms": ["distance", "distance"]}, "two different terms"),
        ("line", plot.cost_curve, {"term": "distanse"}, "Did you mean 'distance'"),
        ("line", plot.cost_curve, {"at": [1.0]}, "2 finite coefficients"),
        ("line", plot.fit, {"x_range": (2, 1)}, "lower and a higher"),
        ("line", plot.animate, {"path": "descent.mp4"}, "end in .gif"),
        ("columns", plot.fit, {"x_range": (1, 2)}, "one numeric column"),
        ("no intercept", plot.surface, {}, "one coefficient"),
        ("penalised", plot.contour, {"units": "raw"}, "no raw axes"),
    ],
)
def test_what_cannot_be_drawn_names_the_remedy(example, name, draw, options, message):
    with pytest.raises(gradfit.GradfitError, match=message):
        draw(example(name), **options)


def test_fits_of_different_costs_cannot_share_a_map(example):
    with pytest.raises(gradfit.GradfitError, match="different costs"):
        plot.contour([example("line"), example("weighted")])
