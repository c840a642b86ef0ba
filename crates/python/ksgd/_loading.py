"""The estimator for a native model."""

from __future__ import annotations

import os
from typing import Any

from . import _core, _options
from ._classes import CLASSES_KEY
from ._classifier import KSGDClassifier
from ._estimator import KSGDRegressor


def load(path: str | os.PathLike[str]) -> Any:
    """Opens a model's file from Python, the program or Rust. The model can go on learning.

    It is a `KSGDClassifier` if the model has classes, and otherwise a `KSGDRegressor`.
    """
    model = _core.Model.load(path)
    parameters = _options.parameters_of(model)
    if model.metadata(CLASSES_KEY):
        # The labels of `y` set them, and a new fit may have others.
        parameters["classes"] = None
    return estimator_of(model, parameters)


def estimator_of(model: _core.Model, parameters: dict[str, Any]) -> KSGDRegressor | KSGDClassifier:
    is_yes_or_no = parameters["family"] == "binomial" and parameters["formula"] is not None
    has_classes = model.classes() or (is_yes_or_no and model.shape()[1] == 1)
    kind = KSGDClassifier if has_classes else KSGDRegressor
    estimator = kind(**{name: x for name, x in parameters.items() if name in kind._defaults})
    if model.rows() or model.shape()[0]:
        estimator._adopt(model)
    return estimator
