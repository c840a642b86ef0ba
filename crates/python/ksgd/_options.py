"""The estimator's parameters, which are the library's options."""

from __future__ import annotations

import inspect
import numbers
import os
import textwrap
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from . import _core

# As in scikit-learn, None asks for the default of these.
_MAY_BE_NONE = {"n_jobs", "random_state"}
_HELP = {"n_jobs": "How many threads to use at most; -1 is one for each core."}

DEFAULTS: dict[str, Any] = {name: default for name, default, _, _ in _core.options()}


def new_model(parameters: Mapping[str, Any], targets: list[str]) -> _core.Model:
    """An empty model, or a ValueError that names the parameter at fault."""
    return _core.Model(texts(parameters), targets)


def texts(parameters: Mapping[str, Any]) -> list[tuple[str, str]]:
    """The parameters that are not at their defaults, as the library reads them."""
    return [
        (name, _text(name, value))
        for name, value in parameters.items()
        if value is not DEFAULTS[name] and (value is not None or name not in _MAY_BE_NONE)
    ]


def listed(values: Any) -> list[str]:
    """One value, several or None, as a list of texts."""
    is_several = isinstance(values, Iterable) and not isinstance(values, str)
    return [] if values is None else [str(x) for x in (values if is_several else [values])]


def model_like(model: _core.Model, parameters: Mapping[str, Any]) -> _core.Model:
    """An empty model with these parameters, and with what `model` took from its targets."""
    classes = parameters["classes"] or model.parameters()["classes"]
    return new_model({**parameters, "classes": classes}, model.target_variables())


def parameters_of(model: _core.Model) -> dict[str, Any]:
    """The estimator's parameters that would build `model`."""
    parameters = model.parameters()
    parameters["n_jobs"] = parameters["n_jobs"] or -1
    return parameters


def follow(model: _core.Model, parameters: Mapping[str, Any]) -> None:
    """Passes on a new `n_jobs`, and refuses any other change that `model` would not see."""
    now = parameters_of(model_like(model, parameters))
    before = parameters_of(model)
    for name in now.keys() - {"n_jobs", "random_state"}:
        if now[name] != before[name]:
            raise ValueError(
                f"{name} is now {now[name]!r}, but the model has learned with {before[name]!r}: "
                "set it back, or call fit to start afresh"
            )
    follow_threads(model, now["n_jobs"])


def follow_threads(model: _core.Model, n_jobs: int | None) -> None:
    """Passes on `n_jobs`."""
    model.set_threads(int(_text("n_jobs", DEFAULTS["n_jobs"] if n_jobs is None else n_jobs)))


def _text(name: str, value: Any) -> str:
    if name == "random_state" and isinstance(value, np.random.RandomState):
        value = value.randint(2**31)
    elif name == "n_jobs" and isinstance(value, numbers.Integral) and int(value) < 0:
        value = 0 if value == -1 else max((os.cpu_count() or 1) + 1 + int(value), 1)
    elif isinstance(value, Iterable) and not isinstance(value, str):
        value = ",".join(x.replace("\\", "\\\\").replace(",", "\\,") for x in listed(value))
    elif isinstance(value, float | np.floating):
        value = int(value) if float(value).is_integer() else float(value)
    return str(value)


def signature(defaults: Mapping[str, Any]) -> inspect.Signature:
    """The constructor's signature, from which scikit-learn reads the estimator's parameters."""
    parameter = inspect.Parameter
    keywords = [
        parameter(name, parameter.KEYWORD_ONLY, default=default)
        for name, default in defaults.items()
    ]
    return inspect.Signature([parameter("self", parameter.POSITIONAL_OR_KEYWORD), *keywords])


def documentation(defaults: Mapping[str, Any]) -> str:
    """The Parameters section of the estimator's docstring."""
    lines = ["Parameters", "----------"]
    for name, _, kind, help_text in _core.options():
        if name not in defaults:
            continue
        lines.append(f"{name} : {kind}, default={defaults[name]!r}")
        lines.append(f"    {_HELP.get(name, help_text)}")
        if name == "method":
            lines += ["", *(f"    - {method}: {text}" for method, text in _core.methods())]
    return textwrap.indent("\n".join(lines), "    ").lstrip()
