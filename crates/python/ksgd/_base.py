"""What the regressor and the classifier share: parameters, learning, merging and saving."""

from __future__ import annotations

import copy
import os
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, TypeVar

import numpy as np
from sklearn.base import BaseEstimator, clone

from . import _core, _learning, _options
from ._examples import Examples, FrameExamples, Record, warn
from ._inputs import Features
from ._labels import Labels
from ._learning import Progress
from ._results import Results
from ._tables import Floats, IdTable, Table

Self = TypeVar("Self", bound="Estimator")
_Result = TypeVar("_Result")


class Estimator(Results, BaseEstimator):
    """A scikit-learn estimator whose parameters are the library's options."""

    _defaults: ClassVar[dict[str, Any]]
    # Whether no parameter has been set since the model last saw them.
    _is_current = False
    # River asks this of every model.
    _supervised = True

    def _set_up(self, options: dict[str, Any]) -> None:
        for unknown in options.keys() - self._defaults.keys():
            name = type(self).__name__
            raise TypeError(f"{name}() got an unexpected keyword argument {unknown!r}")
        self.__dict__.update(self._defaults, **options)

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, value)
        if name in self._defaults and self._is_current:
            self._is_current = False

    def __setstate__(self, state: dict[str, Any]) -> None:
        # A pickle from an earlier release lacks the newer parameters.
        self.__dict__.update(self._defaults, **state)

    def __sizeof__(self) -> int:
        # Dask places and spills results by their size.
        return object.__sizeof__(self) + self._model.__sizeof__()

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.allow_nan = self.missing in ("skip", "zero")
        return tags

    def clone(
        self: Self, new_params: Mapping[str, Any] | None = None, include_attributes: bool = False
    ) -> Self:
        """An unfitted estimator with these parameters changed, as River's ensembles ask for.

        With `include_attributes` it keeps what has been learned.
        """
        twin: Self = copy.deepcopy(self) if include_attributes else clone(self)
        twin.set_params(**(new_params or {}))
        return twin

    def merge(self: Self, other: Self) -> Self:
        """Adds what `other` has learned from other rows, matching columns by name; returns self.

        For least squares by `full` the result is that of one pass over all the rows. Otherwise it
        is an approximation.
        """
        if not isinstance(other, Estimator) or other._defaults is not self._defaults:
            ours, theirs = type(self).__name__, type(other).__name__
            raise TypeError(f"can only merge another {ours}, not {theirs}")
        if (model := other._model) is not None:
            self._update(
                lambda: _options.model_like(model, self._parameters()),
                lambda ours, _: ours.merge(model),
            )
        return self

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the model's file, which `ksgd.load`, the program and Rust all open."""
        (self._model or self._blank()).save(path)

    def _parameters(self) -> dict[str, Any]:
        return {name: self.__dict__.get(name) for name in _options.DEFAULTS}

    def _blank(self) -> _core.Model:
        return _options.new_model(self._parameters(), ["y"])

    def _checked(self, model: _core.Model) -> _core.Model:
        """A new model, unless its table has made it a classifier unasked."""
        if model.classes() and self._parameters()["family"] != "binomial":
            raise ValueError("the target is text, so it needs KSGDClassifier or ksgd.fit")
        return model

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

    def _labels(
        self, features: Features, y: Any, sample_weight: Any, classes: list[Any] | None = None
    ) -> Labels | None:
        """The labels that come beside `features`; None if the frame itself has the targets."""
        if y is None and features.frame and features.model.has_design():
            if sample_weight is not None:
                raise ValueError("sample_weight needs y, or else name the weights' column")
            return None
        return Labels(features.X, y, sample_weight, features.rows)

    def _fit(self, X: Any, y: Any, sample_weight: Any, progress: Progress) -> None:
        features = Features(self, X, self._blank())
        examples = features.examples(self._labels(features, y, sample_weight), is_whole=True)
        self._adopt(self._checked(_learning.fit(self._parameters(), examples, progress)))

    def _learn(
        self,
        X: Any,
        y: Any,
        sample_weight: Any,
        progress: Progress,
        record: Record,
        classes: list[Any] | None = None,
    ) -> list[Floats]:
        def learn_more(model: _core.Model) -> list[Floats]:
            features = Features(self, X, model, as_matrix=record == "path")
            labels = self._labels(features, y, sample_weight, classes)
            features.check_columns()
            if labels:
                labels.check_targets(model)
            return _learning.learn_all_or_none(
                model, features.examples(labels, False), progress, record
            )

        if self._is_current and self._model is not None:
            return learn_more(self._model)
        first: list[Examples] = []

        def new_model() -> _core.Model:
            features = Features(self, X, self._blank(), as_matrix=record == "path")
            labels = self._labels(features, y, sample_weight, classes)
            first.append(features.examples(labels, False))
            model = first[0].new_model(self._parameters(), False)
            return self._checked(_learning.check_one_pass(model))

        def learn(model: _core.Model, is_shared: bool) -> list[Floats]:
            if not is_shared:
                records = _learning.learn(model, first[0], progress, record)
                warn(model.design_notes())
                return records
            if first:
                _learning.require_rereading(first[0])
            return learn_more(model)

        return self._update(new_model, learn)

    def _features(self, X: Any) -> Features:
        model = self._fitted()
        if not self._is_current:
            _options.follow_threads(model, self.n_jobs)
        features = Features(self, X, model)
        features.check_columns()
        return features

    def _predict(self, features: Features, linear: bool = False) -> Floats:
        """A column for each target: the means, or with `linear` what the link makes them from."""
        model = features.model
        targets = model.shape()[1]
        if features.frame:
            found, notes = features.source().predict(model, linear)
            warn(notes)
            return found.reshape(-1, targets)
        table = _matrix(features)
        predictions = np.empty((table.rows, targets))
        for start, stop in table.spans():
            model.predict(table.chunk(start, stop), start, predictions[start:stop], linear)
        return predictions

    def _intervals(self, X: Any, level: float) -> Floats:
        """The predictions, the deviations of the mean and of a row, and the interval's ends."""
        features = self._features(X)
        model = features.model
        if features.frame:
            figures, notes = features.source().intervals(model, level)
            warn(notes)
        else:
            table = _matrix(features)
            parts = [model.intervals(table.chunk(*span), span[0], level) for span in table.spans()]
            figures = np.concatenate(parts)
        figures = figures.reshape(-1, model.shape()[1], 5)
        return np.moveaxis(self._by_target(figures, axis=1), -1, 0)

    def _outcomes(self, X: Any, y: Any, weights: Any) -> tuple[Floats, Floats, Floats | None]:
        """The targets, predictions and weights of the rows that can be scored."""
        features = self._features(X)
        model, labels = features.model, self._labels(features, y, weights)
        if labels:
            labels.check_targets(model)
        examples = features.examples(labels, is_whole=False)
        if not isinstance(examples, FrameExamples):
            assert labels is not None
            return labels.targets, self._predict(features), labels.weights
        found, notes = examples.source.outcomes(model)
        warn(notes)
        rows = found.reshape(-1, 1 + 2 * model.shape()[1])
        targets, predictions = np.hsplit(rows[:, 1:], 2)
        return targets, predictions, rows[:, 0]


def _matrix(features: Features) -> Table:
    model = features.model
    return IdTable(features.matrix, model) if model.has_ids() else features.matrix
