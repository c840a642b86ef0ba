"""The estimator."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Mapping
from typing import Any, Literal, TypeVar, overload

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, MultiOutputMixin, RegressorMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import validate_data

from . import _core, _learning, _options
from ._learning import Progress
from ._summary import Summary, TargetSummary
from ._tables import Floats, IdTable, Labels, Table, table_of

_Self = TypeVar("_Self", bound="KSGDRegressor")

# The metadata of a model whose one target came as a matrix of one column.
_MATRIX_KEY = "python.y_is_matrix"


class KSGDRegressor(MultiOutputMixin, RegressorMixin, BaseEstimator):
    """Linear regression that learns from a stream, in one pass and bounded memory.

    By default it gives the exact least-squares fit with its statistics. A parameter left at None
    is the method's to choose, and one that the method cannot honour is an error.

    `X` may be a NumPy array of any layout and numeric type, a memory map, a SciPy sparse matrix,
    or a pandas or polars frame. `y` has one column for each target.

    {parameters}

    Examples
    --------
    >>> model = KSGDRegressor().fit([[1], [2], [3]], [3, 5, 7])
    >>> model.learn_one({0: 4}, 9)
    >>> round(model.predict_one({0: 10}), 6)
    21.0
    """

    _model: _core.Model | None = None
    # Whether no parameter has been set since the model last saw them.
    _is_current = False
    # River asks this of every model.
    _supervised = True

    def __init__(self, **options: Any) -> None:
        for unknown in options.keys() - _options.DEFAULTS.keys():
            raise TypeError(f"KSGDRegressor() got an unexpected keyword argument {unknown!r}")
        self.__dict__.update(_options.DEFAULTS, **options)

    __init__.__signature__ = _options.signature()  # type: ignore[attr-defined]

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, value)
        if name in _options.DEFAULTS and self._is_current:
            self._is_current = False

    def __setstate__(self, state: dict[str, Any]) -> None:
        # A pickle from an earlier release lacks the newer parameters.
        self.__dict__.update(_options.DEFAULTS, **state)

    def __sizeof__(self) -> int:
        # Dask places and spills results by their size.
        return object.__sizeof__(self) + (len(self._model.to_bytes()) if self._model else 0)

    def __sklearn_is_fitted__(self) -> bool:
        return self._model is not None

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def fit(
        self: _Self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        progress: Progress = False,
    ) -> _Self:
        """Forgets everything, and learns these rows in order, `passes` times.

        `progress` is True for a progress bar, or a function of the rows done and their total.
        After an error or Ctrl-C the estimator is as it was.
        """
        table = table_of(X)
        labels = Labels(y, sample_weight, table.rows)
        model = self._new_model(table, labels)
        _learning.fit(model, table, labels, progress)
        if not model.rows():
            raise ValueError("sample_weight must have at least one weight that is not zero")
        self._adopt(model)
        return self

    def partial_fit(
        self: _Self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        progress: Progress = False,
    ) -> _Self:
        """Learns these rows once, after those so far. If one is invalid, none is learned."""
        model, table, labels = self._prepare(X, y, sample_weight)
        _learning.learn(model, table, labels, progress)
        self._adopt(model)
        return self

    @overload
    def predict_then_learn(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        return_coef: Literal[False] = False,
        progress: Progress = False,
    ) -> Floats: ...

    @overload
    def predict_then_learn(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        return_coef: Literal[True],
        progress: Progress = False,
    ) -> tuple[Floats, Floats, Floats]: ...

    def predict_then_learn(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        return_coef: bool = False,
        progress: Progress = False,
    ) -> Floats | tuple[Floats, Floats, Floats]:
        """`partial_fit` that returns each row's prediction from before that row was learned.

        With `return_coef` it returns `(predictions, coef, intercept)`, where `coef[i]` and
        `intercept[i]` are `coef_` and `intercept_` from after row `i`.
        """
        model, table, labels = self._prepare(X, y, sample_weight)
        columns, targets = model.shape()
        predictions = np.empty((table.rows, targets))
        path = np.empty((table.rows, targets * (1 + columns))) if return_coef else None
        _learning.learn(model, table, labels, progress, predictions, path)
        self._adopt(model)
        if path is None:
            return self._by_target(predictions, axis=1)
        fits = self._by_target(path.reshape(table.rows, targets, 1 + columns), axis=1)
        return self._by_target(predictions, axis=1), fits[..., 1:], fits[..., 0]

    def learn_one(self, x: Mapping[Any, Any], y: float, w: float = 1.0) -> None:
        """Learns one row of weight `w`, as in River. A missing key is 0; a new one is added."""
        model = self._model
        if self._is_current and model is not None:
            return model.learn_one(x, y, w)
        model = self._new_stream(["y"]) if model is None else self._current(model)
        model.learn_one(x, y, w)
        self._adopt(model)

    def predict_one(self, x: Mapping[Any, Any]) -> float:
        """Predicts one row, as in River. A new key has no effect, and an unfitted model gives 0."""
        return (self._model or self._new_stream(["y"])).predict_one(x)

    @overload
    def predict(self, X: Any, return_std: Literal[False] = False) -> Floats: ...

    @overload
    def predict(self, X: Any, return_std: Literal[True]) -> tuple[Floats, Floats]: ...

    def predict(self, X: Any, return_std: bool = False) -> Floats | tuple[Floats, Floats]:
        """Predicts each row.

        With `return_std` it also returns the standard deviation of a new row's target about each
        prediction: the noise and the uncertainty of the fit together. That needs the method `full`.
        """
        if return_std:
            prediction, _, deviation, _ = self._intervals(X, 0.95)
            return prediction, deviation
        model = self._fitted()
        if not self._is_current:
            _options.follow_threads(model, self.n_jobs)
        table = self._matched(model, X, table_of(X))
        predictions = np.empty((table.rows, model.shape()[1]))
        for start, stop in table.spans():
            model.predict(table.chunk_to_predict(start, stop), start, predictions[start:stop])
        return self._by_target(predictions, axis=1)

    def predict_interval(
        self, X: Any, level: float = 0.95, *, of: Literal["row", "mean"] = "row"
    ) -> Floats:
        """For each row, the `(low, high)` that holds its target with probability `level`.

        With `of="mean"` it is the confidence interval for the mean target of such rows.
        """
        if of not in ("row", "mean"):
            raise ValueError(f'of must be "row" or "mean", not {of!r}')
        prediction, of_mean, of_row, reach = self._intervals(X, level)
        if of == "mean":
            is_bounded = (of_row > 0) & (of_row < np.inf)
            reach = reach * np.divide(of_mean, of_row, np.ones_like(reach), where=is_bounded)
        return np.stack([prediction - reach, prediction + reach], axis=-1)

    def conf_int(self, level: float = 0.95) -> Floats:
        """The confidence interval `(low, high)` of each entry of `coef_`."""
        return self._statistics(level)[..., 4:]

    def summary(self) -> Summary:
        """The regression table, which shows as text in a terminal and as HTML in a notebook."""
        model = self._fitted()
        text, targets = model.summary()
        return Summary(model.method(), model.rows(), [TargetSummary(**t) for t in targets], text)

    def merge(self: _Self, other: KSGDRegressor) -> _Self:
        """Adds what `other` has learned from other rows, matching columns by name; returns self.

        For `full` the result is that of one pass over all the rows. For `reduced` and `sketch` it
        is an approximation.
        """
        if not isinstance(other, KSGDRegressor):
            raise TypeError(f"can only merge another KSGDRegressor, not {type(other).__name__}")
        if other._model is not None:
            model = self._model or _options.new_model(
                self._parameters(), other._model.target_names()
            )
            self._current(model).merge(other._model)
            self._adopt(model)
        return self

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the model's file, which `ksgd.load`, the program and Rust all open."""
        (self._model or _options.new_model(self._parameters(), ["y"])).save(path)

    @property
    def coef_(self) -> Floats:
        """The slopes: one for each column, in a row for each target if `y` was a matrix."""
        intercepts, slopes = self._fitted().coefficients()
        return self._by_target(slopes.reshape(len(intercepts), -1))

    @property
    def intercept_(self) -> float | Floats:
        """The intercept, or one for each target if `y` was a matrix."""
        return self._by_target(self._fitted().coefficients()[0])

    @property
    def std_errors_(self) -> Floats:
        """The standard error of each entry of `coef_`; NaN where there is no valid one."""
        return self._statistic("std_errors_", 1)

    @property
    def p_values_(self) -> Floats:
        """The two-sided p value of each entry of `coef_`; NaN where there is no valid one."""
        return self._statistic("p_values_", 3)

    @property
    def stopped_(self) -> bool:
        """Whether the rule `stop_trace` has ended the fit, so that it learns no more rows."""
        return self._fitted().stopped()

    @property
    def method_(self) -> str:
        """The method that ran, which is the one that `auto` chose."""
        return self._fitted().method()

    @property
    def n_samples_seen_(self) -> int:
        """How many rows of non-zero weight have been learned."""
        return self._fitted().rows()

    @property
    def n_features_in_(self) -> int:
        """How many columns the model has."""
        return self._fitted().shape()[0]

    @property
    def feature_names_in_(self) -> NDArray[np.object_]:
        """The names of the columns, if they came with names."""
        names = self._fitted().column_names()
        if names is None:
            raise AttributeError("there is no feature_names_in_: the columns came without names")
        return np.array(names, dtype=object)

    @property
    def running_mse_(self) -> float | Floats:
        """The mean squared error of each row's prediction from before it was learned.

        It covers the rows given to `learn_one` and `predict_then_learn`; NaN if there are none.
        """
        return self._by_target(np.array(self._fitted().running_mse()))

    def _statistics(self, level: float) -> Floats:
        """For each slope: the estimate, standard error, t, p value, and the interval's ends."""
        model = self._fitted()
        columns, targets = model.shape()
        return self._by_target(model.statistics(level).reshape(targets, columns, 6))

    def _statistic(self, name: str, index: int) -> Floats:
        if self.method_ != "full":
            raise AttributeError(f"{name} needs the method full, and this is {self.method_}")
        return self._statistics(0.95)[..., index]

    def _intervals(self, X: Any, level: float) -> Floats:
        """The predictions, the deviations of the mean and of a row, and the half widths."""
        model = self._fitted()
        table = self._matched(model, X, table_of(X))
        parts = [model.intervals(table.chunk(*span), span[0], level) for span in table.spans()]
        figures = np.concatenate(parts).reshape(table.rows, -1, 4)
        return np.moveaxis(self._by_target(figures, axis=1), -1, 0)

    def _parameters(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in _options.DEFAULTS}

    def _fitted(self) -> _core.Model:
        if self._model is None:
            raise NotFittedError(
                "This KSGDRegressor instance is not fitted yet: call fit, partial_fit or learn_one"
            )
        return self._model

    def _adopt(self, model: _core.Model) -> None:
        self.__dict__.update(_model=model, _is_current=True)

    def _current(self, model: _core.Model) -> _core.Model:
        """`model`, once it is known to have the estimator's parameters."""
        if not self._is_current:
            _options.follow(model, self._parameters())
        return model

    def _new_model(self, table: Table, labels: Labels) -> _core.Model:
        count = labels.targets.shape[1]
        unnamed = ["y"] if count == 1 else [f"y{target + 1}" for target in range(count)]
        model = _options.new_model(self._parameters(), labels.names() or unnamed)
        if table.names is None:
            model.grow(table.columns)
        else:
            model.add_columns(table.names)
        if labels.is_matrix and count == 1:
            model.set_metadata(_MATRIX_KEY, "true")
        return model

    def _new_stream(self, targets: list[str]) -> _core.Model:
        return _learning.check_one_pass(_options.new_model(self._parameters(), targets))

    def _prepare(self, X: Any, y: Any, sample_weight: Any) -> tuple[_core.Model, Table, Labels]:
        """The input, and a model to learn it that is a copy if the rows might be refused."""
        table = table_of(X)
        labels = Labels(y, sample_weight, table.rows)
        if self._model is None:
            return _learning.check_one_pass(self._new_model(table, labels)), table, labels
        model = self._current(self._model)
        table = self._matched(model, X, table)
        _learning.check_targets(model, labels)
        if isinstance(table, IdTable):
            model = table.model = model.copy()
            table.add_ids()
        elif table.rows > 1 and not _learning.is_tame(model, table, labels):
            model = model.copy()
        return model, table, labels

    def _matched(self, model: _core.Model, X: Any, table: Table) -> Table:
        """`table`, if its columns are the model's."""
        if model.has_ids():
            return IdTable(table, model)
        if table.columns != model.shape()[0] or table.names != model.column_names():
            # scikit-learn words the error, or the warning if only one side has names.
            validate_data(self, X, reset=False, skip_check_array=True)
        return table

    def _by_target(self, values: Floats, axis: int = 0) -> Floats:
        """Drops the axis of the targets, unless `y` was a matrix."""
        if values.shape[axis] > 1 or self._fitted().metadata(_MATRIX_KEY):
            return values
        return values[:, 0] if axis else values[0]


KSGDRegressor.__doc__ = (KSGDRegressor.__doc__ or "").replace(
    "{parameters}", _options.documentation()
)

# River's metrics ask whether a model is one of its regressors.
with contextlib.suppress(ImportError):
    from river.base import Regressor

    Regressor.register(KSGDRegressor)


def load(path: str | os.PathLike[str]) -> KSGDRegressor:
    """Opens a model's file from Python, the program or Rust. The model can go on learning."""
    model = _core.Model.load(path)
    estimator = KSGDRegressor(**_options.parameters_of(model))
    if model.rows() or model.shape()[0]:
        estimator._adopt(model)
    return estimator
