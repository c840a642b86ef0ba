"""What can be read from a fitted estimator."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.exceptions import NotFittedError

from . import _core
from ._labels import MATRIX_KEY
from ._options import listed
from ._summary import Summary
from ._tables import Floats


class PenaltyPath(NamedTuple):
    """The fits at a range of penalties, from the largest down. Each field has a row for each."""

    alphas: Floats
    # The cross-validated mean squared error and its standard error; NaN where there is none.
    cv_errors: Floats
    cv_std_errors: Floats
    # For ridge the effective number of slopes, and otherwise how many are not 0.
    degrees_of_freedom: Floats
    intercepts: Floats
    coefs: Floats
    # What each column of `coefs` belongs to. Every level is there, in the order of arrival.
    terms: list[str]


class WaldTest(NamedTuple):
    """A test of whether some coefficients are all 0.

    If `denominator_df` is infinite, `f_statistic` times `numerator_df` is chi-squared.
    """

    f_statistic: float
    numerator_df: int
    denominator_df: float
    p_value: float


class Results:
    """The fitted attributes and the statistics of an estimator."""

    _model: _core.Model | None = None

    def __sklearn_is_fitted__(self) -> bool:
        return self._model is not None

    def conf_int(self, level: float = 0.95) -> Floats:
        """The confidence interval `(low, high)` of each entry of `coef_`."""
        return self._statistics(level)[..., 4:]

    def covariance(self, target: int = 0) -> Floats:
        """The covariance of the intercept, if there is one, and then of the entries of `coef_`.

        It is of the kind that `se` and `cluster` ask for, and NaN where a term has no error.
        """
        size, entries = self._fitted().covariance(target)
        return entries.reshape(size, size)

    def wald_test(self, terms: str | Iterable[str], target: int = 0) -> WaldTest:
        """Tests whether some of `term_names_`, or whole text columns, all have slopes of 0."""
        return WaldTest(*self._fitted().wald_test(target, listed(terms)))

    def effects(self, target: int = 0) -> dict[str, float]:
        """The effect of each absorbed level, under a name such as `firm=12`."""
        return dict(self._fitted().effects(target))

    def summary(self) -> Summary:
        """The regression table, which shows as text in a terminal and as HTML in a notebook."""
        return Summary.of(*self._fitted().summary())

    def penalty_path(self, alphas: Iterable[float] | None = None, target: int = 0) -> PenaltyPath:
        """The fits at these penalties, or at those that `alpha="auto"` chooses from.

        They are the elastic net's if `l1_ratio` is set, and otherwise ridge on standardised
        columns. It needs no second pass over the rows.
        """
        model = self._fitted()
        given = None if alphas is None else [float(alpha) for alpha in alphas]
        rows = model.penalty_path(target, given).reshape(-1, 5 + model.shape()[0])
        terms = model.column_names() or model.term_names()
        alpha, error, std_error, freedom, intercept = rows[:, :5].T
        return PenaltyPath(alpha, error, std_error, freedom, intercept, rows[:, 5:], terms)

    @property
    def alpha_(self) -> float | Floats:
        """The penalty, given or chosen, or one for each target; 0 for plain least squares."""
        try:
            return self._by_target(self._fitted().alphas())
        except _core.Unsupported as error:
            raise AttributeError(f"there is no alpha_: {error}") from None

    @property
    def coef_(self) -> Floats:
        """The slope of each of `term_names_`, in a row for each target if `y` was a matrix."""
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
        """How many columns of `X` the model uses."""
        model = self._fitted()
        return len(model.variables()) if model.needs_frames() else model.shape()[0]

    @property
    def feature_names_in_(self) -> NDArray[np.object_]:
        """The names of the columns, if they came with names."""
        model = self._fitted()
        names = model.variables() if model.needs_frames() else model.column_names()
        if names is None:
            raise AttributeError("there is no feature_names_in_: the columns came without names")
        return np.array(names, dtype=object)

    @property
    def term_names_(self) -> list[str]:
        """What each entry of `coef_` belongs to, as in the summary: `rooms`, `town=Boone`."""
        return self._fitted().term_names()

    @property
    def running_mse_(self) -> float | Floats:
        """The mean squared error of each row's prediction from before it was learned.

        It covers the rows given to `learn_one` and `predict_then_learn`; NaN if there are none.
        """
        return self._by_target(np.array(self._fitted().running_mse()))

    def _statistics(self, level: float) -> Floats:
        """For each slope: the estimate, standard error, t, p value, and the interval's ends."""
        model = self._fitted()
        return self._by_target(model.statistics(level).reshape(model.shape()[1], -1, 6))

    def _statistic(self, name: str, index: int) -> Floats:
        try:
            return self._statistics(0.95)[..., index]
        except _core.Unsupported as error:
            raise AttributeError(f"there is no {name}: {error}") from None

    def _fitted(self) -> _core.Model:
        if self._model is None:
            raise NotFittedError(
                f"This {type(self).__name__} instance is not fitted yet: "
                "call fit, partial_fit or learn_one"
            )
        return self._model

    def _by_target(self, values: Floats, axis: int = 0) -> Floats:
        """Drops the axis of the targets, unless `y` was a matrix."""
        if values.shape[axis] > 1 or self._fitted().metadata(MATRIX_KEY):
            return values
        return values[:, 0] if axis else values[0]
