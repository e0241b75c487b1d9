import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from oracles import table

import gradfit

X, Y = table(20, 2)


def with_cell(values, place, value):
    values = values.copy()
    values[place] = value
    return values


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        ((with_cell(X, (7, 1), np.nan), Y), {}, r"NaN in row 7, column 1 \(x2\)"),
        ((with_cell(X, (7, 1), -np.inf), Y), {"degree": 3}, "infinity in row 7, column 1"),
        ((scipy.sparse.csr_array(with_cell(np.eye(20), (7, 3), np.nan)), Y), {}, "NaN in row 7, column 3"),
        ((X, with_cell(Y, 3, np.nan)), {}, "y has NaN in row 3"),
        ((X, with_cell(Y.round(), 3, np.nan)), {"loss": "logistic"}, "y has NaN in row 3"),
        ((X[:0], Y[:0]), {}, "no rows"),
        (([], []), {}, "no rows"),
        ((X, Y[:-1]), {}, "20 rows but y has 19"),
        ((X, X), {}, "one value for each row"),
        ((X[:, :0], Y), {}, "at least one column"),
        ((X[None], Y), {}, "rows by"),
        ((X,), {}, r"fit\(X, y\)"),
        ((X + 1j, Y), {}, "complex"),
        (([[1, 2], [3]], [1, 2]), {}, "differ in length"),
        (([["a"], ["b"]], [1, 2]), {}, "must hold numbers"),
        ((np.ma.masked_greater(X, X.mean()), Y), {}, "masked"),
        ((X, "price"), {}, "file or a frame"),
        ((X, Y), {"weights": with_cell(np.ones(20), 4, -1)}, "not negative, but row 4"),
        ((X, Y), {"weights": np.full(20, np.nan)}, "finite"),
        ((X, Y), {"weights": np.zeros(20)}, "weights are zero"),
        ((X, Y), {"weights": [1.0]}, "weights has 1"),
        ((pd.DataFrame({"price": Y, "size": Y}), "prise"), {}, "price"),
        ((X, Y), {"learningrate": 1}, "Did you mean 'learning_rate'"),
        ((X, Y), {"alpha": 1}, "learning_rate.*l1 or l2"),
        ((X, Y), {"optimizer": "adan"}, "Did you mean 'adam'"),
        ((X, Y), {"optimizer": "lbfgs", "learning_rate": 0.1}, "lbfgs finds its own"),
        ((X, Y), {"optimizer": "adam", "l1": 0.1}, "auto, gd and nesterov"),
        ((X, Y), {"batch_size": 4, "l1": 0.1}, "no batch_size"),
        ((X, Y), {"momentum": 0.5}, "has no momentum"),
        ((X, Y), {"degree": 2.5}, "whole number"),
        ((X, Y), {"degree": 0}, "at least 1"),
        ((X, Y), {"l2": -1}, "at least 0"),
        ((X, Y), {"learning_rate": np.nan}, "finite number"),
        ((X, Y), {"scale": "no"}, "True or False"),
        ((X, Y), {"start": [0, 0]}, "intercept first"),
        ((X, Y), {"degree": 10**9}, "4,000 terms"),
        ((np.ones((3, 5000)), [1, 2, 3]), {"degree": 2}, "4,000 terms"),
    ],
)
def test_a_clear_error(arguments, options, message):
    with pytest.raises(gradfit.GradfitError, match=message):
        gradfit.fit(*arguments, **options)


@pytest.mark.parametrize("value", [np.nan, np.inf])
@pytest.mark.parametrize("degree", [1, 2])
def test_a_bad_cell_deep_in_a_large_table(degree, value):
    X, y = table(300_000, 3)
    fit = gradfit.fit(X, y, degree=degree)
    X[212_345, 2] = value
    for use in (lambda: gradfit.fit(X, y, degree=degree), lambda: fit.predict(X)):
        with pytest.raises(ValueError, match="row 212345, column 2"):
            use()


def test_forgiven_shapes_and_untouched_arrays():
    x, y, weights = X[:, 0].copy(), Y[:, None].copy(), np.ones(20)
    fit = gradfit.fit(x, y, weights=weights)
    np.testing.assert_allclose(fit.theta, np.polyfit(x, Y, 1)[::-1])
    assert fit.predict(x).shape == (20,)
    assert (x.tolist(), y[:, 0].tolist(), weights.sum()) == (X[:, 0].tolist(), Y.tolist(), 20)


def test_predict_checks_the_columns():
    with pytest.raises(ValueError, match="3 columns, but the model was fitted on 2"):
        gradfit.fit(X, Y).predict(np.ones((4, 3)))


def test_a_slope_past_float64_is_refused():
    with pytest.raises(gradfit.GradfitError, match="too large for float64"):
        gradfit.fit([1e-200, 2e-200, 4e-200], [1e200, 3e200, 4e200])


def test_classes_with_no_intercept_need_a_column_that_is_not_zero():
    with pytest.raises(ValueError, match="nothing to fit"):
        gradfit.fit(np.zeros((6, 2)), [True, False] * 3, fit_intercept=False)
