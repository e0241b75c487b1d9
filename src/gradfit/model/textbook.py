"""The pieces that a first lesson on gradient descent builds by hand."""

from typing import Any

import numpy as np

from gradfit.data.arrays import array_block, array_schema, not_finite_error, one_column, real_array
from gradfit.data.records import check_aligned
from gradfit.errors import DataError
from gradfit.maths.losses import squared_loss
from gradfit.maths.types import Array


def standardize(x: Any) -> Array:
    """Each column less its mean, over its sample standard deviation (n - 1)."""
    values = real_array(x, "x").astype(np.float64)
    if values.ndim not in (1, 2) or len(values) < 2:
        raise DataError("standardize needs a column, or rows by columns, with at least two rows.")
    if not np.isfinite(values).all():
        raise not_finite_error(block := array_block(values), array_schema(len(block.columns), False))
    values -= values[0].copy()  # exact for a constant column, and keeps a large offset out of the mean
    spread = values.std(axis=0, ddof=1)
    if not np.all(spread):
        raise DataError(f"Column {np.argmin(spread)} is constant, so it cannot be standardised. Leave it out.")
    scaled: Array = (values - values.mean(axis=0)) / spread
    return scaled


def cost(theta: Any, X: Any, y: Any) -> float:
    """J = sum((theta[0] + X @ theta[1:] - y) ** 2) / 2m. The column of ones is added here."""
    return float(squared_loss(_residuals(theta, X, y)[1]).mean())


def gradient(theta: Any, X: Any, y: Any) -> Array:
    """The derivative of `cost` in each entry of theta, the intercept first."""
    columns, residuals = _residuals(theta, X, y)
    slopes: Array = np.append(residuals.sum(), residuals @ columns) / len(residuals)
    return slopes


def _residuals(theta: Any, X: Any, y: Any) -> tuple[Any, Array]:
    check_aligned(X, y=y)
    block, weights = array_block(X, one_column(y, "y")), real_array(one_column(theta, "theta"), "theta")
    columns = block.numbers if block.sparse is None else block.sparse
    n_columns = np.shape(columns)[1]
    if not block.n_rows:
        raise DataError("There are no rows. Give at least one.")
    if len(weights) != n_columns + 1 or not np.isfinite(weights).all():
        raise DataError(
            f"theta must hold {n_columns + 1} finite numbers: the intercept, then one for each column of X. "
            "Leave the column of ones out of X."
        )
    with np.errstate(all="ignore"):
        residuals = weights[0] + columns @ weights[1:].astype(np.float64) - block.target
    if not np.isfinite(residuals).all():
        raise not_finite_error(block, array_schema(n_columns, False))
    return columns, residuals
