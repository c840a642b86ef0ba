"""Fitting across machines with Dask, which `pip install 'ksgd[dask]'` adds."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
import scipy.sparse
from sklearn.base import clone

from . import _core, _learning, _options
from ._base import Estimator
from ._classes import distinct
from ._classifier import KSGDClassifier
from ._examples import Examples, FrameExamples, Roles
from ._frames import Kind, frame_of
from ._inputs import Features
from ._partitions import Partitions
from ._tables import SparseTable

__all__ = ["fit"]

_Estimator = TypeVar("_Estimator", bound=Estimator)

_SPLIT_EVERY = 8
# Text is an identifier if it has at least so many levels for each row, as in the library.
_IDENTIFIER_SHARE = 0.9


def fit(
    estimator: _Estimator,
    X: Any,
    y: Any,
    sample_weight: Any = None,
    *,
    split_every: int = _SPLIT_EVERY,
) -> _Estimator:
    """Fits `estimator` afresh on a Dask array or frame, and returns it.

    Each partition is fitted where it lives, and the models are merged in a tree, so no rows travel.
    A fit that takes several passes merges once for each. For `full` the result is that of the whole
    table. For `reduced` and `sketch` it is an approximation. It runs on the current scheduler:
    the `distributed.Client`, if there is one.

    Parameters
    ----------
    estimator : KSGDRegressor or KSGDClassifier
        It gives the options.
    X : dask.array.Array or dask.dataframe.DataFrame
        The features.
    y, sample_weight : Dask collections
        The targets and weights, in the order of `X`'s rows. After a shuffle, a sort or a join,
        give columns of the one frame, and not arrays or persisted copies of them.
    split_every : int
        How many models each task merges.
    """
    import dask

    if split_every < 2:
        raise ValueError(f"split_every must be at least 2, not {split_every}")
    labels = [y] if sample_weight is None else [y, sample_weight]
    for name, collection in zip(("X", "y", "sample_weight"), [X, *labels], strict=False):
        if not dask.is_dask_collection(collection):
            raise TypeError(
                f"{name} must be a Dask array or frame, not {type(collection).__name__}"
            )
    if X.ndim != 2:
        raise ValueError(f"X must have 2 dimensions, not {X.ndim}")
    partitions, template = Partitions(X, labels), clone(estimator)
    _check_mergeable(template._parameters(), X.shape[1])
    if isinstance(template, KSGDClassifier):
        template._check_streams()
        # A partition may lack some of the classes.
        template.classes = _classes(y) if template.classes is None else template.classes
    is_plain = not hasattr(X, "map_partitions") or (
        all(dtype.kind in "biuf" for dtype in X.dtypes) and not template._blank().has_design()
    )
    kinds = None if is_plain else _kinds(partitions.table, template.na)
    read = functools.partial(_labelled_examples, template, kinds)
    estimator._adopt(_fit(template._parameters(), partitions, read, split_every))
    return estimator


def fit_table(parameters: dict[str, Any], table: Any, roles: Roles) -> _core.Model:
    """`ksgd.fit` for a Dask frame."""
    partitions = Partitions(table, [])
    _check_mergeable(parameters, table.shape[1])
    read = functools.partial(_table_examples, _kinds(partitions.table, parameters["na"]), roles)
    return _fit(parameters, partitions, read, _SPLIT_EVERY)


def _classes(y: Any) -> list[Any]:
    import dask.array

    found = y.unique() if hasattr(y, "map_partitions") else dask.array.unique(y)
    return distinct(found.compute())[0]


def _labelled_examples(
    template: Estimator, kinds: list[Kind] | None, X: Any, y: Any, weights: Any = None
) -> Examples:
    features = Features(template, X, template._blank())
    if kinds:
        features.frame = frame_of(X)
    return features.examples(template._labels(features, y, weights), False, kinds)


def _table_examples(kinds: list[Kind], roles: Roles, partition: Any) -> Examples:
    return FrameExamples(frame_of(partition), kinds, roles)


def _kinds(table: Any, na: Any) -> list[Kind]:
    """What each column holds. Every partition must take it for the same."""
    import dask
    from dask.dataframe.utils import make_meta

    na, kinds = _options.listed(na), None
    if any(dtype.kind not in "biufmM" and dtype.name != "category" for dtype in table.dtypes):
        # Only its cells tell what a column of text or objects holds.
        for partition in table.to_delayed():
            if kinds := dask.delayed(_kinds_of_partition)(partition, na).compute():
                break
    kinds = kinds or frame_of(make_meta(table)).kinds(False, na)
    suspects = [index for index, kind in enumerate(kinds) if kind == "identifier"]
    columns = [table.iloc[:, index].dropna() for index in suspects]
    counts = dask.compute(*((column.nunique_approx(), column.size) for column in columns))
    for index, (levels, rows) in zip(suspects, counts, strict=True):
        if levels < _IDENTIFIER_SHARE * rows:
            kinds[index] = "text"
    return kinds


def _kinds_of_partition(partition: Any, na: list[str]) -> list[Kind] | None:
    return frame_of(partition).kinds(False, na) if len(partition) else None


def _check_mergeable(parameters: dict[str, Any], columns: int) -> None:
    """Refuses the options here and now, rather than on the cluster after all the rows."""
    parameters = {**parameters, "classes": None}
    model = _options.new_model(parameters, ["y"])
    forgets = parameters["half_life"] or parameters["forgetting"] not in (None, 1)
    if model.has_design():
        # The rest of the options are tried on plain rows, if they can do without the design.
        parameters.update(formula=None, absorb=None)
        if (model := _options.new_model(parameters, ["y"])).has_design():
            return
    model.begin_fit()
    model.grow(columns if forgets else 1)
    row = SparseTable(scipy.sparse.csr_array((1, model.shape()[0])))
    model.learn(row.chunk(0, 1), np.ones((1, 1)), None, 0)
    model.merge(model)
    try:
        if forgets:
            model.statistics(0.95)
    except _core.Unsupported:
        # Only an exact fit has statistics, and only its merge can weigh rows by their age.
        raise ValueError(
            "only the method full can forget rows that are fitted in partitions"
        ) from None


def _fit(
    parameters: dict[str, Any],
    partitions: Partitions,
    read: Callable[..., Examples],
    split_every: int,
) -> _core.Model:
    model, passes = None, 0
    while model is None or model.end_pass():
        learn = functools.partial(_learn_partition, parameters, model, read)
        model, passes = partitions.reduce(learn, _merge, split_every), passes + 1
        if model is None:
            raise ValueError("there are no rows to learn from")
    _learning.finish(model, passes)
    return model


def _learn_partition(
    parameters: dict[str, Any],
    earlier: _core.Model | None,
    read: Callable[..., Examples],
    *partition: Any,
) -> _core.Model | None:
    """A new model that has learned the partition, or else a copy of the one of `earlier` passes."""
    if not partition[0].shape[0]:
        return None
    examples = read(*partition)
    if earlier is None:
        model = examples.new_model(parameters, False)
        model.begin_fit()
    else:
        model = earlier.copy()
    examples.learn(model, None, "nothing")
    return model


def _merge(*models: _core.Model | None) -> _core.Model | None:
    merged = None
    for model in filter(None, models):
        if merged is None:
            # A task that is run again after a failure must find its inputs unchanged.
            merged = model.copy()
        else:
            merged.merge(model)
    return merged
