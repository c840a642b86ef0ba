"""The estimator: how it learns, predicts, merges and saves."""

from __future__ import annotations

import contextlib
import copy
import os
from collections.abc import Callable, Mapping
from typing import Any, Literal, TypeVar, overload

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, MultiOutputMixin, RegressorMixin, clone
from sklearn.metrics import r2_score
from sklearn.utils.validation import validate_data

from . import _core, _learning, _options
from ._labels import Labels
from ._learning import Progress, Record
from ._results import MATRIX_KEY, Results
from ._tables import Floats, IdTable, Table, table_of

_Self = TypeVar("_Self", bound="KSGDRegressor")
_Result = TypeVar("_Result")


class KSGDRegressor(Results, MultiOutputMixin, RegressorMixin, BaseEstimator):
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
        labels = Labels(X, y, sample_weight, table.rows)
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
        self._learn(X, y, sample_weight, progress, "nothing")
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
        record: Record = "path" if return_coef else "predictions"
        predictions, *path = self._learn(X, y, sample_weight, progress, record)
        if not path:
            return self._by_target(predictions, axis=1)
        fits = self._by_target(path[0].reshape(*predictions.shape, -1), axis=1)
        return self._by_target(predictions, axis=1), fits[..., 1:], fits[..., 0]

    def learn_one(self, x: Mapping[Any, Any], y: float, w: float = 1.0) -> None:
        """Learns one row of weight `w`, as in River. A missing key is 0; a new one is added."""
        model = self._model
        if self._is_current and model is not None:
            return model.learn_one(x, y, w)
        self._update(lambda: self._new_stream(["y"]), lambda model, _: model.learn_one(x, y, w))

    def predict_one(self, x: Mapping[Any, Any]) -> float:
        """Predicts one row, as in River. A new key has no effect, and an unfitted model gives 0."""
        return (self._model or self._new_stream(["y"])).predict_one(x)

    def clone(
        self: _Self, new_params: Mapping[str, Any] | None = None, include_attributes: bool = False
    ) -> _Self:
        """An unfitted estimator with these parameters changed, as River's ensembles ask for.

        With `include_attributes` it keeps what has been learned.
        """
        twin: _Self = copy.deepcopy(self) if include_attributes else clone(self)
        twin.set_params(**(new_params or {}))
        return twin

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
        model, table = self._to_predict(X)
        predictions = np.empty((table.rows, model.shape()[1]))
        for start, stop in table.spans():
            model.predict(table.chunk(start, stop), start, predictions[start:stop])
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

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The R² of the predictions."""
        predictions = self.predict(X)
        labels = Labels(X, y, sample_weight, len(predictions))
        labels.check_targets(self._fitted())
        return float(r2_score(labels.targets, predictions, sample_weight=labels.weights))

    def merge(self: _Self, other: KSGDRegressor) -> _Self:
        """Adds what `other` has learned from other rows, matching columns by name; returns self.

        For `full` the result is that of one pass over all the rows. For `reduced` and `sketch` it
        is an approximation.
        """
        if not isinstance(other, KSGDRegressor):
            raise TypeError(f"can only merge another KSGDRegressor, not {type(other).__name__}")
        if (theirs := other._model) is not None:
            self._update(
                lambda: _options.new_model(self._parameters(), theirs.target_names()),
                lambda model, _: model.merge(theirs),
            )
        return self

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the model's file, which `ksgd.load`, the program and Rust all open."""
        (self._model or _options.new_model(self._parameters(), ["y"])).save(path)

    def _intervals(self, X: Any, level: float) -> Floats:
        """The predictions, the deviations of the mean and of a row, and the half widths."""
        model, table = self._to_predict(X)
        parts = [model.intervals(table.chunk(*span), span[0], level) for span in table.spans()]
        figures = np.concatenate(parts).reshape(table.rows, -1, 4)
        return np.moveaxis(self._by_target(figures, axis=1), -1, 0)

    def _parameters(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in _options.DEFAULTS}

    def _adopt(self, model: _core.Model) -> None:
        self.__dict__.update(_model=model, _is_current=True)

    def _update(
        self, new_model: Callable[[], _core.Model], change: Callable[[_core.Model, bool], _Result]
    ) -> _Result:
        """Makes a `change` to the model, telling it whether other threads can see that model.

        A first model is kept only if its change succeeds. Of several threads that make one, the
        first to finish publishes it, and the others repeat their changes on that.
        """
        if self._model is None:
            model = new_model()
            result = change(model, False)
            if self.__dict__.setdefault("_model", model) is model:
                self._is_current = True
                return result
        model = self._fitted()
        if not self._is_current:
            _options.follow(model, self._parameters())
            self._is_current = True
        return change(model, True)

    def _new_model(self, table: Table, labels: Labels) -> _core.Model:
        count = labels.targets.shape[1]
        unnamed = ["y"] if count == 1 else [f"y{target + 1}" for target in range(count)]
        model = _options.new_model(self._parameters(), labels.names() or unnamed)
        if table.names is None:
            model.grow(table.columns)
        else:
            model.add_columns(table.names)
        if labels.is_matrix and count == 1:
            model.set_metadata(MATRIX_KEY, "true")
        return model

    def _new_stream(self, targets: list[str]) -> _core.Model:
        return _learning.check_one_pass(_options.new_model(self._parameters(), targets))

    def _learn(
        self, X: Any, y: Any, sample_weight: Any, progress: Progress, record: Record
    ) -> list[Floats]:
        table = table_of(X)
        labels = Labels(X, y, sample_weight, table.rows)

        def learn(model: _core.Model, is_shared: bool) -> list[Floats]:
            if not is_shared:
                return _learning.learn(model, table, labels, progress, record)
            self._check_columns(model, X, table)
            labels.check_targets(model)
            return _learning.learn_all_or_none(model, table, labels, progress, record)

        return self._update(lambda: _learning.check_one_pass(self._new_model(table, labels)), learn)

    def _to_predict(self, X: Any) -> tuple[_core.Model, Table]:
        model, table = self._fitted(), table_of(X)
        if not self._is_current:
            _options.follow_threads(model, self.n_jobs)
        self._check_columns(model, X, table)
        return model, IdTable(table, model) if model.has_ids() else table

    def _check_columns(self, model: _core.Model, X: Any, table: Table) -> None:
        if not model.takes(table.columns, table.names):
            # scikit-learn words the error, or the warning if only one side has names.
            validate_data(self, X, reset=False, skip_check_array=True)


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
