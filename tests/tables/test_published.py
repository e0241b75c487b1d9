"""Other people's files, as they were published, against values from statsmodels."""

import numpy as np
import pytest

import gradfit
from gradfit.errors import GradfitWarning

PENGUIN = {"target": "body_mass_g", "features": ["flipper_length_mm", "species", "sex"]}
AUTO = {"target": "mpg", "features": ["horsepower"], "degree": 2}
MELON = {"target": "好瓜", "features": ["密度", "含糖率"]}


@pytest.mark.parametrize(
    ("name", "options", "n_rows", "fact", "expected"),
    [
        ("pga.csv", {"target": "accuracy", "features": "distance"}, 197, "theta", [174.92546067591, -0.38788717391769]),
        ("tables/ex1data1.txt", {}, 97, "theta", [-3.895780878, 1.193033644]),
        ("tables/ex1data2.txt", {}, 47, "theta", [89597.90954, 139.210674, -8738.019112]),
        ("tables/ex2data1.txt", {"loss": "logistic"}, 100, "theta", [-25.16133357, 0.2062317133, 0.2014716004]),
        ("tables/Advertising.csv", {}, 200, "r2", 0.8972106382),
        ("tables/Auto.csv", AUTO, 392, "theta", [56.9000997, -0.4661896299, 0.001230536101]),
        ("tables/winequality-red.csv", {}, 1599, "r2", 0.3605517030),
        ("tables/penguins.csv", PENGUIN, 333, "r2", 0.8668883562),
        ("tables/watermelon_gbk.csv", MELON, 17, "theta", [-4.42886451, 3.158329662, 12.52119579]),
        ("tables/real_estate_valuation.xlsx", {}, 414, "r2", 0.5823850448),
    ],
)
def test_a_published_file_gives_the_published_values(reference, name, options, n_rows, fact, expected):
    fit = gradfit.fit(reference / name, **options)
    assert fit.n_rows == n_rows
    np.testing.assert_allclose(getattr(fit, fact), expected, rtol=2e-8)


def test_log_loss_of_the_microchips(reference):
    path = reference / "tables/ex2data2.txt"
    chances = gradfit.fit(path, loss="logistic", degree=2).predict_proba(path)
    classes = np.loadtxt(path, delimiter=",")[:, -1].astype(int)
    assert -np.log(chances[np.arange(118), classes]).mean() == pytest.approx(0.3481053128, rel=1e-9)


@pytest.mark.parametrize(
    ("name", "options"), [("ex2data1.txt", {"loss": "logistic", "degree": 2}), ("watermelon_gbk.csv", {})]
)
def test_separated_files(reference, name, options):
    with pytest.warns(GradfitWarning):
        assert gradfit.fit(reference / "tables" / name, **options).status == "separated"


def test_the_summary_says_what_was_left_out(reference):
    fit = gradfit.fit(reference / "tables/Auto.csv", "mpg")
    assert fit.as_json()["missing_by_column"] == {"horsepower": 5}
    assert "'name' (free text)" in str(fit)
    assert "the first column (counts the rows)" in str(gradfit.fit(reference / "tables/Advertising.csv"))
    assert "GB18030" in str(gradfit.fit(reference / "tables/watermelon_gbk.csv", **MELON))
