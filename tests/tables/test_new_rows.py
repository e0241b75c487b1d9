"""A few new rows show little of their form, and are read by what the model knows."""

import numpy as np
import pytest

import gradfit
from gradfit.errors import DataError


def graded(write, levels):
    """The target is exactly x plus ten times the level's place."""
    rows = (f"{levels[at % 3]},{at % 7},{at % 7 + 10 * (at % 3)}\n" for at in range(30))
    return gradfit.fit(write("grade,x,y\n" + "".join(rows)))


@pytest.mark.parametrize("header", ["grade,x,y\n", ""])
@pytest.mark.parametrize("levels", [("low", "high", "average"), ("none", "some", "all"), ("Lee", "Min", "Max")])
@pytest.mark.parametrize("places", [[2], [1, 2], [0, 0, 1, 2]])
def test_a_level_that_looks_like_a_summary_is_predicted(write, header, levels, places):
    fit, expected = graded(write, levels), [at + 10 * place for at, place in enumerate(places)]
    path = write(header + "".join(f"{levels[place]},{at},{expected[at]}\n" for at, place in enumerate(places)))
    np.testing.assert_allclose(fit.predict(path), expected, atol=1e-12)


def test_a_level_called_sum_is_predicted_in_the_first_column(write):
    fit = gradfit.fit({"x": [1, 2, 3, 4], "kind": ["sum", "part", "sum", "part"], "y": [11, 2, 13, 4]})
    np.testing.assert_allclose(fit.predict(write("kind,x\npart,1\nsum,2\n")), [1, 12])


@pytest.mark.parametrize("text", ["grade,x\nlow,1\naverage,2\nTotal,3\n", "x,grade\n1,low\n2,average\nAverage,\n"])
def test_a_true_summary_beside_such_a_level_is_not(write, text):
    np.testing.assert_allclose(graded(write, ("low", "high", "average")).predict(write(text)), [1, 22, np.nan])


def test_a_lone_column_keeps_the_level_that_it_is_named_after(write):
    fit = gradfit.fit({"smoker": ["smoker", "non-smoker"] * 3, "y": [5, 1] * 3})
    np.testing.assert_allclose(fit.predict(write("smoker\nnon-smoker\nsmoker\nsmoker\n")), [1, 5, 5])


def test_words_alone_are_divided_by_the_spaces_between_their_names(write):
    fit = gradfit.fit({"a": list("uuvv") * 2, "b": list("pqpq") * 2, "y": [0, 1, 2, 3] * 2})
    np.testing.assert_allclose(fit.predict(write("b a\nq v\np v\n")), [3, 2])


def test_a_lone_column_of_decimal_commas_is_not_cut_in_two_unasked(write):
    fit, path = gradfit.fit(write("x;y\n1,5;3\n2,5;5\n4,25;8,5\n")), write("2,75\n3,5\n")
    with pytest.raises(DataError, match=r"decimal marks.*--separator ';'"):
        fit.predict(path)
    np.testing.assert_allclose(fit.predict(path, separator=";"), [5.5, 7])
    np.testing.assert_allclose(fit.predict(path, separator=","), [4, 6])


def test_a_model_that_kept_na_as_a_level_reads_it_so(write):
    rows = "".join(f"{at % 7}.25,{('EU', 'NA')[at % 2]},{at % 7 + 10 * (at % 2)}.25\n" for at in range(12))
    fit = gradfit.fit(write("x,region,y\n" + rows), missing="")
    np.testing.assert_allclose(fit.predict(write("x,region\n1.25,NA\n2.25,EU\n")), [11.25, 2.25])
