"""The classifier."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import ClassifierMixin

from . import _core, _learning, _options
from ._base import Estimator
from ._classes import ClassLabels, classes_of, distinct, plain, remember
from ._frames import spelled
from ._inputs import Features
from ._labels import Labels
from ._learning import Progress
from ._tables import Floats

_Self = TypeVar("_Self", bound="KSGDClassifier")

_DEFAULTS = {name: value for name, value in _options.DEFAULTS.items() if name != "family"}
_DEFAULTS["class_weight"] = None


class KSGDClassifier(ClassifierMixin, Estimator):
    """Logistic regression: exact from `fit`, and in one pass with nothing to tune from a stream.

    The classes are any labels. Of two, the second of `classes_` is positive. More are each fitted
    against the rest, in the same passes. `X` is as for `KSGDRegressor`, and `alpha` is 1/C.

    {parameters}
    class_weight : dict or "balanced", default=None
        What multiplies the weight of each class's rows. "balanced" gives every class the same
        total, which only `fit` can know.

    Examples
    --------
    >>> model = KSGDClassifier().fit([[0]] * 4 + [[1]] * 4, list("ynnnyyyn"))
    >>> model.predict([[0], [1]]).tolist(), model.predict_proba([[1]]).round(6).tolist()
    (['n', 'y'], [[0.25, 0.75]])
    """

    _defaults = _DEFAULTS
    # River asks this of every classifier.
    _multiclass = True

    def __init__(self, **options: Any) -> None:
        self._set_up(options)

    __init__.__signature__ = _options.signature(_DEFAULTS)  # type: ignore[attr-defined]

    @property
    def classes_(self) -> NDArray[Any]:
        """The labels, in the order of the columns of `predict_proba`."""
        labels = classes_of(self._fitted())
        return np.array(labels, object if any(isinstance(x, str) for x in labels) else None)

    def fit(
        self: _Self,
        X: Any,
        y: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        *,
        progress: Progress = False,
    ) -> _Self:
        """Forgets everything, and finds the maximum-likelihood fit of these rows.

        A `ConvergenceWarning` names any column that separates the classes.
        """
        self._fit(X, y, sample_weight, progress)
        return self

    def partial_fit(
        self: _Self,
        X: Any,
        y: ArrayLike | None = None,
        classes: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        *,
        progress: Progress = False,
    ) -> _Self:
        """Learns these rows once, after those so far. If one is invalid, none is learned.

        The first call needs the `classes`, unless its rows have them all.
        """
        self._check_streams()
        given = None if classes is None else distinct(classes)[0]
        if given and self._model is not None and set(given) != set(classes_of(self._model)):
            raise ValueError(f"classes is {given}, but the model's are {classes_of(self._model)}")
        self._learn(X, y, sample_weight, progress, "nothing", classes=given)
        return self

    def learn_one(self, x: Mapping[Any, Any], y: Any, w: float = 1.0) -> None:
        """Learns one row of weight `w`, as in River. A new key, level or class is added."""
        label = plain(y)
        if self.class_weight is not None:
            self._check_streams()
            w *= self.class_weight.get(label, 1.0)

        def learn(model: _core.Model, _: bool = True) -> None:
            if model.learn_label(x, spelled(label), w) or model.rows() == 1:
                remember(model, [label])

        if self._is_current and self._model is not None:
            return learn(self._model)
        self._update(self._new_stream, learn)

    def predict_proba_one(self, x: Mapping[Any, Any]) -> dict[Any, float]:
        """The probability of each class seen so far, as in River."""
        if (model := self._model) is None:
            return {}
        means, labels = model.predict_record(x), classes_of(model)
        if isinstance(labels[1], str) and model.class_index(spelled(labels[1])) is None:
            return {labels[0]: 1.0}
        if len(means) == 1:
            return {labels[0]: 1 - means[0], labels[1]: means[0]}
        return dict(zip(labels, means, strict=False))

    def predict_one(self, x: Mapping[Any, Any]) -> Any:
        """The likeliest class, or None from an unfitted model, as in River."""
        probabilities = self.predict_proba_one(x)
        return max(probabilities, key=probabilities.__getitem__, default=None)

    def decision_function(self, X: Any) -> Floats:
        """The log odds of the positive class, or of each class against the rest."""
        odds = self._predict(self._features(X), linear=True)
        return odds if odds.shape[1] > 1 else odds[:, 0]

    def predict_proba(self, X: Any) -> Floats:
        """The probability of each of `classes_`; NaN for a row that is skipped."""
        return _of_each_class(self._predict(self._features(X)))

    def predict_log_proba(self, X: Any) -> Floats:
        """The logarithm of `predict_proba`, which stays finite where that rounds to 0."""
        odds = self._predict(self._features(X), linear=True)
        logs = -np.logaddexp(0, np.c_[odds, -odds] if odds.shape[1] == 1 else -odds)
        return np.asarray(logs - np.logaddexp.reduce(logs, axis=1, keepdims=True))

    def predict(self, X: Any) -> NDArray[Any]:
        """The likeliest class of each row; None for a row that is skipped."""
        odds = self._predict(self._features(X), linear=True)
        indices = odds.argmax(axis=1) if odds.shape[1] > 1 else (odds[:, 0] > 0).astype(np.intp)
        labels: NDArray[Any] = self.classes_[indices]
        if (is_skipped := np.isnan(odds[:, 0])).any():
            labels = labels.astype(object)
            labels[is_skipped] = None
        return labels

    def predict_interval(self, X: Any, level: float = 0.95) -> Floats:
        """For each row, the confidence interval `(low, high)` of the probability of the positive
        class, or of each class against the rest."""
        *_, low, high = self._intervals(X, level)
        ends = np.stack([low, high], axis=-1)
        return ends if ends.shape[1] > 1 else ends[:, 0]

    def score(
        self, X: Any, y: ArrayLike | None = None, sample_weight: ArrayLike | None = None
    ) -> float:
        """The share of the rows whose class is predicted, among those that are not skipped."""
        if y is None or _computes_target(self._fitted()):
            targets, means, weights = self._outcomes(X, y, sample_weight)
            found, wanted = (_of_each_class(x).argmax(axis=1) for x in (means, targets))
            return float(np.average(found == wanted, weights=weights))
        predictions, (labels, codes) = self.predict(X), distinct(y)
        weights = ClassLabels(X, y, codes, labels, sample_weight, len(predictions)).weights
        is_right = predictions == np.array(labels, object)[codes]
        counts = np.not_equal(predictions.astype(object), np.array(None)).astype(np.float64)
        counts *= 1.0 if weights is None else weights
        return float(np.average(is_right, weights=counts))

    def _parameters(self) -> dict[str, Any]:
        parameters = super()._parameters()
        if self.classes is not None and not isinstance(self.classes, str):
            parameters["classes"] = [spelled(label) for label in self.classes]
        return {**parameters, "family": "binomial"}

    def _by_target(self, values: Floats, axis: int = 0) -> Floats:
        """As in scikit-learn, two classes keep the axis of their one target."""
        return values

    def _new_stream(self) -> _core.Model:
        model = _learning.check_one_pass(self._blank())
        if self.classes is not None and not isinstance(self.classes, str):
            remember(model, [plain(label) for label in self.classes])
        return model

    def _check_streams(self) -> None:
        if isinstance(self.class_weight, str):
            raise ValueError("class_weight must be a dict for rows that come in parts")

    def _labels(
        self, features: Features, y: Any, sample_weight: Any, classes: list[Any] | None = None
    ) -> Labels | None:
        if (y is None and features.frame) or _computes_target(features.model):
            if self.class_weight is not None:
                raise ValueError("class_weight needs the classes as y")
            return super()._labels(features, y, sample_weight)
        found, codes = distinct(y)
        model = features.model
        if model.shape()[0] or model.rows():
            classes = classes_of(model)
            places = [model.class_index(spelled(label)) for label in found]
        else:
            classes = self._given_classes(model) or classes or found
            index = {spelled(label): place for place, label in enumerate(classes)}
            places = [index.get(spelled(label)) for label in found]
        if len(classes) < 2:
            raise ValueError(f"y has only one class, {found}; partial_fit can be told the classes")
        if None in places:
            row = np.argmax(codes == places.index(None))
            raise ValueError(
                f"row {row + 1} (counting from 1): {found[codes[row]]!r} is none of the classes "
                f"{classes}"
            )
        codes = np.array(places, np.intp)[codes]
        labels = ClassLabels(features.X, y, codes, classes, sample_weight, features.rows)
        if self.class_weight is not None:
            factors = self._class_factors(labels)[codes]
            labels.weights = factors if labels.weights is None else factors * labels.weights
        return labels

    def _given_classes(self, blank: _core.Model) -> list[Any] | None:
        if self.classes is None or isinstance(self.classes, str):
            return classes_of(blank) if self.classes else None
        return [plain(label) for label in self.classes]

    def _class_factors(self, labels: ClassLabels) -> Floats:
        count = len(labels.classes)
        if isinstance(self.class_weight, Mapping):
            if unknown := self.class_weight.keys() - set(labels.classes):
                raise ValueError(
                    f"class_weight has {unknown}, and the classes are {labels.classes}"
                )
            return np.array([self.class_weight.get(x, 1.0) for x in labels.classes], np.float64)
        if self.class_weight != "balanced":
            raise ValueError(
                f'class_weight must be a dict or "balanced", not {self.class_weight!r}'
            )
        totals = np.bincount(labels.codes, labels.weights, count).astype(np.float64)
        return np.asarray(totals.sum() / count / np.where(totals > 0, totals, np.inf))


def _computes_target(model: _core.Model) -> bool:
    """Whether a formula makes the target from `y`, as in `I(y > 0)`."""
    return model.classes() is None and model.target_variables() != model.target_names()


def _of_each_class(means: Floats) -> Floats:
    return means if means.shape[1] > 1 else np.hstack([1 - means, means])


KSGDClassifier.__doc__ = (KSGDClassifier.__doc__ or "").replace(
    "{parameters}", _options.documentation(_DEFAULTS)
)

# River's metrics ask whether a model is one of its classifiers.
with contextlib.suppress(ImportError):
    from river.base import Classifier

    Classifier.register(KSGDClassifier)
