"""scikit-learn estimators: thin wrappers around the same fit."""

from dataclasses import fields
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from gradfit.data import new_rows
from gradfit.data.arrays import is_sparse_matrix, open_arrays
from gradfit.data.kinds import is_table
from gradfit.data.schema import NumberedColumns, Schema
from gradfit.data.source import Source
from gradfit.data.tables.names import fold
from gradfit.data.tables.options import ReadOptions
from gradfit.descent.settings import Options
from gradfit.errors import DataError, DivergedError, NotFiniteError, OptionError
from gradfit.maths.types import Array
from gradfit.model import predicting
from gradfit.model.chunks import Chunks
from gradfit.model.fitting import fit_source, warned
from gradfit.model.options import FitOptions, checked_options
from gradfit.model.result import Fit

_PARAMETERS = tuple(field.name for field in fields(Options))
_SPARSE_FORMATS = ("csr", "csc", "coo")


def _is_plain(values: Any, ndim: int, kinds: str = "fiub") -> bool:
    """Arrays that scikit-learn's checks would pass as they are, at more than the cost of a small fit."""
    return type(values) is np.ndarray and values.ndim == ndim and values.size > 0 and values.dtype.kind in kinds


def _is_plain_sparse(X: Any) -> bool:
    return (
        is_sparse_matrix(X) and X.format in _SPARSE_FORMATS and X.ndim == 2 and min(X.shape) > 0 and X.dtype.kind == "f"
    )


def _is_frame(X: Any) -> bool:
    return type(X) is not np.ndarray and hasattr(X, "shape") and is_table(X)


def _plain_names(frame: Any) -> list[str]:
    """Column names that scikit-learn's checks would pass as they are, or else none."""
    columns: Any = getattr(frame, "columns", ())
    names = columns.tolist() if hasattr(columns, "tolist") else list(columns)  # pandas is slow to iterate
    return names if set(map(type, names)) == {str} and len(set(names)) == len(names) else []


class _Estimator(Options, BaseEstimator):  # type: ignore[misc]
    """The parameters are the fields of `Options`."""

    _loss: str

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        options = self._options()
        for name in ("result_", "_chunks"):
            self.__dict__.pop(name, None)
        return self._keep(fit_source(self._open(X, y, sample_weight, options), options))

    def predict(self, X: Any) -> Any:
        model = self._fitted().model
        return self._apply(X, lambda scores, block: model.predictions_from(scores, block, None, 0.95))

    @property
    def result_(self) -> Fit:
        """The whole `Fit`."""
        state = self.__dict__
        if "_chunks" in state and state["_chunks"].description is not None:
            state["_chunks"] = chunks = state["_chunks"].solved()
            self._keep(chunks.last_fit)
        if "result_" not in state:
            raise AttributeError(f"This {type(self).__name__} has no result_ until it is fitted.")
        result: Fit = state["result_"]
        return result

    @property
    def n_iter_(self) -> int:
        return self._fitted().n_iter

    @property
    def loss_curve_(self) -> Array:
        """The cost at the start and after each step, in the walked units."""
        return self._fitted().history.cost

    def _split_theta(self) -> tuple[Array, Array]:
        result = self._fitted()
        theta = np.atleast_2d(result.theta)
        return (theta[:, 0], theta[:, 1:]) if result.options.fit_intercept else (np.zeros(len(theta)), theta)

    def _options(self) -> FitOptions:
        given = {name: getattr(self, name) for name in _PARAMETERS}
        if isinstance(seed := self.random_state, np.random.RandomState):
            given["random_state"] = seed.randint(2**31)
        return checked_options(given | {"loss": self._loss})

    def _checked(self, X: Any, reset: bool) -> Any:
        if (_is_plain(X, 2) or _is_plain_sparse(X)) and not hasattr(self, "feature_names_in_"):
            if reset:
                self.n_features_in_ = X.shape[1]
            if X.shape[1] == self.n_features_in_:
                return X
        if _is_frame(X) and min(X.shape):
            names, fitted = _plain_names(X), getattr(self, "feature_names_in_", None)
            if reset and names:
                self.feature_names_in_, self.n_features_in_ = np.array(names, object), len(names)
            if names and (reset or (fitted is not None and names == fitted.tolist())):
                return X
            return validate_data(self, X, reset=reset, skip_check_array=True)
        return validate_data(self, X, reset=reset, accept_sparse=_SPARSE_FORMATS, ensure_all_finite=False)

    def _open(self, X: Any, y: Any, weights: Any, options: FitOptions, earlier: Schema | None = None) -> Source:
        """`earlier` describes the rows that these are added to."""
        if y is None:
            raise DataError(f"{type(self).__name__} requires y to be passed, but the target y is None.")
        X, y = self._checked(X, reset=earlier is None), self._checked_target(y)
        if _is_frame(X):
            from gradfit.data.tables.opening import open_table

            return open_table(
                X,
                y,
                None,
                weights,
                loss=self._loss,
                reading=ReadOptions(),
                strict=True,
                earlier=earlier,
                degree=options.degree,
            )
        if earlier is not None:
            return new_rows.open_further_arrays(X, y, weights, earlier, options.degree)
        return open_arrays(X, y, weights, self._loss, options.degree)

    def _checked_target(self, y: Any) -> Any:
        return y if _is_plain(y, 1) else column_or_1d(y, warn=True)

    def _keep(self, result: Fit) -> Self:
        if result.status == "diverged":
            raise DivergedError(result.diagnosis)
        self.__dict__["result_"] = warned(result)
        return self

    def _fitted(self) -> Fit:
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        return self.result_

    def _apply(self, X: Any, finish: predicting.Finish) -> Any:
        model = self._fitted().model
        X = self._checked(X, reset=False)
        if isinstance(model.schema.features, NumberedColumns) and _is_frame(X) and "x1" in map(fold, _plain_names(X)):
            X = np.asarray(X)  # scikit-learn goes by position, though these names look like the model's own
        results = predicting.apply(model, X, finish, {})
        if _is_frame(X) and (np.equal(results, None) if results.dtype == object else results != results).any():  # type: ignore[call-overload]
            raise NotFiniteError("X has NaN or infinity. Drop those rows, or fill them in.")
        return results

    def __sklearn_is_fitted__(self) -> bool:
        return "result_" in vars(self)

    def __getstate__(self) -> Any:
        """The chunks hold a sample of the rows, which a pickled `Fit` leaves out."""
        if self.__sklearn_is_fitted__():
            self._fitted()
        return {name: value for name, value in super().__getstate__().items() if name != "_chunks"}

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


class GDRegressor(RegressorMixin, _Estimator):  # type: ignore[misc]
    """Linear and polynomial regression. Its parameters are the options of `gradfit.fit`, less `loss`.

    Once fitted it has `coef_` (one for each term), `intercept_`, `n_iter_`, `loss_curve_`, and the whole
    `Fit` as `result_`.
    """

    _loss = "squared"

    @property
    def coef_(self) -> Array:
        return self._split_theta()[1][0]  # type: ignore[no-any-return]

    @property
    def intercept_(self) -> float:
        return float(self._split_theta()[0][0])

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Add rows. The result is that of `fit` on all the rows so far, of which only sums are kept."""
        options = self._options()
        if options.degree == "auto":
            raise OptionError("degree='auto' needs all the rows at once. Call fit, or name a degree.")
        if sample_weight is not None and np.size(sample_weight) and not np.any(sample_weight):
            return self
        if not self.__sklearn_is_fitted__():
            return self._keep(fit_source(self._open(X, y, sample_weight, options), options, is_whole=False))
        chunks = self.__dict__.get("_chunks") or Chunks.after(self.result_)
        chunks = chunks.plus(self._open(X, y, sample_weight, options, chunks.last_fit.schema), options)
        if chunks.description is None:
            self._keep(chunks.last_fit)
        self._chunks = chunks
        return self


class GDClassifier(ClassifierMixin, _Estimator):  # type: ignore[misc]
    """Logistic and softmax regression, with no penalty unless one is asked for.

    Its parameters are the options of `gradfit.fit`, less `loss`. Once fitted it has `classes_`, `coef_`,
    `intercept_`, `n_iter_`, `loss_curve_`, and the whole `Fit` as `result_`.
    """

    _loss = "logistic"

    @property
    def classes_(self) -> Array:
        return self._fitted().model.labels

    @property
    def coef_(self) -> Array:
        return self._split_theta()[1]

    @property
    def intercept_(self) -> Array:
        return self._split_theta()[0]

    def decision_function(self, X: Any) -> Any:
        """The log-odds of the later class; with more than two, a score for each."""
        model = self._fitted().model
        return self._apply(X, lambda scores, _: scores[0] if len(scores) == 1 else model.class_scores(scores).T)

    def predict_proba(self, X: Any) -> Any:
        model = self._fitted().model
        return self._apply(X, lambda scores, _: model.probabilities_from(scores))

    def predict_log_proba(self, X: Any) -> Any:
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))

    def _checked_target(self, y: Any) -> Any:
        y = super()._checked_target(y)
        kind = y.dtype.kind
        is_text = kind == "O" and len(y) and isinstance(y[0], str)
        is_whole = kind == "f" and (np.floor(y) == y).all() and np.isfinite(y).all()
        if not (kind in "iubU" or is_text or is_whole):  # the check sorts every label
            check_classification_targets(y)
        return y
