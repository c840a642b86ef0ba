"""The regressor."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping
from typing import Any, Literal, TypeVar, overload

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import MultiOutputMixin, RegressorMixin

from . import _learning, _options
from ._base import Estimator
from ._examples import Record
from ._learning import Progress
from ._tables import Floats

_Self = TypeVar("_Self", bound="KSGDRegressor")

_DEFAULTS = {name: value for name, value in _options.DEFAULTS.items() if name != "classes"}


class KSGDRegressor(MultiOutputMixin, RegressorMixin, Estimator):
    """Linear regression that learns from a stream, in one pass and bounded memory.

    By default it gives the exact least-squares fit with its statistics. A parameter left at None
    is the method's to choose, and one that the method cannot honour is an error.

    `X` may be a NumPy array of any layout and numeric type, a memory map, a SciPy sparse matrix,
    a pandas or Polars frame, or any Arrow stream. A frame's text and categories get an indicator
    for each level. `y` has one column for each target; a frame that has the targets of the
    `formula` needs none.

    {parameters}

    Examples
    --------
    >>> model = KSGDRegressor().fit([[1], [2], [3]], [3, 5, 7])
    >>> model.learn_one({0: 4}, 9)
    >>> round(model.predict_one({0: 10}), 6)
    21.0
    """

    _defaults = _DEFAULTS

    def __init__(self, **options: Any) -> None:
        self._set_up(options)

    __init__.__signature__ = _options.signature(_DEFAULTS)  # type: ignore[attr-defined]

    def fit(
        self: _Self,
        X: Any,
        y: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        *,
        progress: Progress = False,
    ) -> _Self:
        """Forgets everything, and learns these rows in order, as often as the method needs.

        `progress` is True for a progress bar, or a function of the rows done and their total.
        After an error or Ctrl-C the estimator is as it was.
        """
        self._fit(X, y, sample_weight, progress)
        return self

    def partial_fit(
        self: _Self,
        X: Any,
        y: ArrayLike | None = None,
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
        y: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        *,
        return_coef: Literal[False] = False,
        progress: Progress = False,
    ) -> Floats: ...

    @overload
    def predict_then_learn(
        self,
        X: Any,
        y: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        *,
        return_coef: Literal[True],
        progress: Progress = False,
    ) -> tuple[Floats, Floats, Floats]: ...

    def predict_then_learn(
        self,
        X: Any,
        y: ArrayLike | None = None,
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
        self._update(
            lambda: _learning.check_one_pass(self._blank()),
            lambda model, _: model.learn_one(x, y, w),
        )

    def predict_one(self, x: Mapping[Any, Any]) -> float:
        """Predicts one row, as in River. A new key has no effect, and an unfitted model gives 0."""
        return (self._model or self._blank()).predict_one(x)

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
            prediction, _, deviation, *_ = self._intervals(X, 0.95)
            return prediction, deviation
        return self._by_target(self._predict(self._features(X)), axis=1)

    def predict_interval(
        self, X: Any, level: float = 0.95, *, of: Literal["row", "mean"] | None = None
    ) -> Floats:
        """For each row, the `(low, high)` that holds its target with probability `level`.

        With `of="mean"` it is the confidence interval for the mean target of such rows. That is
        the only one for a `family` other than the Gaussian.
        """
        choices = ("row", "mean") if self.family == "gaussian" else ("mean",)
        if of not in (*choices, None):
            raise ValueError(f"of must be {' or '.join(choices)}, not {of!r}")
        prediction, of_mean, of_row, low, high = self._intervals(X, level)
        if of == "mean" and "row" in choices:
            is_bounded = (of_row > 0) & (of_row < np.inf)
            share = np.divide(of_mean, of_row, np.ones_like(of_row), where=is_bounded)
            low, high = (prediction + sign * share * (high - low) / 2 for sign in (-1, 1))
        return np.stack([low, high], axis=-1)

    def score(
        self, X: Any, y: ArrayLike | None = None, sample_weight: ArrayLike | None = None
    ) -> float:
        """The R² of the predictions, for the targets as a formula makes them."""
        # Importing it takes longer than all of this package.
        from sklearn.metrics import r2_score

        targets, predictions, weights = self._outcomes(X, y, sample_weight)
        return float(r2_score(targets, predictions, sample_weight=weights))


KSGDRegressor.__doc__ = (KSGDRegressor.__doc__ or "").replace(
    "{parameters}", _options.documentation(_DEFAULTS)
)

# River's metrics ask whether a model is one of its regressors.
with contextlib.suppress(ImportError):
    from river.base import Regressor

    Regressor.register(KSGDRegressor)
