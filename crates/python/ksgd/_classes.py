"""Class labels, as Python has them and as the native model spells them."""

from __future__ import annotations

import functools
import json
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import column_or_1d
from sklearn.utils.multiclass import check_classification_targets

from . import _core
from ._frames import spelled
from ._labels import Labels
from ._tables import Floats

# The metadata that keeps the labels' own types and spellings, as a JSON list.
CLASSES_KEY = "python.classes"


def classes_of(model: _core.Model) -> list[Any]:
    """The model's labels, in its order."""
    # A target that a formula computes, such as `I(x > 0)`, has no labels.
    own, given = _labels(tuple(model.classes() or ("0", "1")), model.metadata(CLASSES_KEY))
    labels = list(own)
    for text, label in given:
        if (index := model.class_index(text)) is not None:
            labels[index] = label
    return labels


# Each single prediction asks for them.
@functools.lru_cache(maxsize=16)
def _labels(texts: tuple[str, ...], saved: str | None) -> tuple[list[Any], list[tuple[str, Any]]]:
    """What the texts stand for, and the spelling of each `saved` label that may replace one."""
    try:
        labels: list[Any] = [int(text) for text in texts if str(int(text)) == text]
    except ValueError:
        labels = []
    labels = labels if len(labels) == len(texts) else list(texts)
    given = json.loads(saved or "[]")
    if given and all(isinstance(label, bool) for label in given) and labels == [0, 1]:
        return [False, True], []
    return labels, [(spelled(label), label) for label in given]


def remember(model: _core.Model, labels: list[Any]) -> None:
    """Keeps these labels with the model, so that its predictions are of the same type."""
    given = json.loads(model.metadata(CLASSES_KEY) or "[]")
    model.set_metadata(CLASSES_KEY, json.dumps(list(dict.fromkeys(given + labels))))


def plain(label: Any) -> Any:
    """A label as one of Python's own values."""
    label = label.item() if isinstance(label, np.generic) else label
    if not isinstance(label, (str, int, float)):
        raise TypeError(f"a class must be text, a number or a flag, not {label!r}")
    if label != label:
        raise ValueError("the class is NaN")
    return label


def distinct(y: Any) -> tuple[list[Any], NDArray[np.intp]]:
    """The labels in `y`, in order, and each row's index among them."""
    if y is None:
        raise ValueError("this estimator requires y to be passed, but the target y is None")
    if hasattr(y, "null_count") and not hasattr(y, "name"):
        # Arrow's own conversion would give a dictionary's null a value.
        y = y.to_pylist() if y.null_count else y
    values = column_or_1d(y, warn=True)
    if values.dtype.kind in "fO":
        is_missing = np.asarray(y.isna()).ravel() if hasattr(y, "isna") else _is_missing(values)
        if is_missing.any():
            raise ValueError(
                f"row {is_missing.argmax() + 1} (counting from 1): y is NaN or missing"
            )
    if values.dtype.kind == "O":
        # Sorting every row's object would take longer than the fit.
        labels = np.array(sorted(set(values)), object)
        index = {label: place for place, label in enumerate(labels)}
        codes = np.fromiter(map(index.__getitem__, values), np.intp, len(values))
    else:
        labels = np.unique(values)
        codes = labels.searchsorted(values)
    check_classification_targets(labels[:20] if labels.dtype.kind != "f" else values)
    return [plain(label) for label in labels], codes


def _is_missing(values: NDArray[Any]) -> NDArray[np.bool_]:
    return np.asarray((values != values) | (values == None))  # noqa: E711


class ClassLabels(Labels):
    """Each row's class among `classes`, as one target for two of them, or else one for each."""

    kind = "text"

    def __init__(
        self, X: Any, y: Any, codes: NDArray[np.intp], classes: list[Any], weights: Any, rows: Any
    ) -> None:
        super().__init__(X, y, weights, rows, targets=codes.astype(np.float64))
        self.codes, self.classes, self.is_matrix = codes, classes, False

    def part(self, start: int, stop: int) -> tuple[Floats, Floats | None]:
        codes, weights = super().part(start, stop)
        if len(self.classes) > 2:
            return (codes == np.arange(len(self.classes))).astype(np.float64), weights
        return codes, weights

    def columns(self, start: int, stop: int) -> list[_core.Column]:
        codes = self.codes[start:stop].astype(np.int32)
        return [_core.Column.of_text(codes, [spelled(label) for label in self.classes])]

    def parameters(self) -> dict[str, Any]:
        return {"classes": [spelled(label) for label in self.classes]}

    def mark(self, model: _core.Model) -> None:
        remember(model, self.classes)

    def check_targets(self, model: _core.Model) -> None:
        """The classes are the model's already."""
