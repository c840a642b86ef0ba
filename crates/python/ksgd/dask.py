"""Fitting across machines with Dask, which `pip install 'ksgd[dask]'` adds."""

from __future__ import annotations

import copy
import functools
from typing import Any, TypeVar

import numpy as np
import scipy.sparse
from sklearn.base import clone

from ._estimator import KSGDRegressor

__all__ = ["fit"]

_Estimator = TypeVar("_Estimator", bound=KSGDRegressor)


def fit(
    estimator: _Estimator, X: Any, y: Any, sample_weight: Any = None, *, split_every: int = 8
) -> _Estimator:
    """Fits `estimator` afresh on a Dask array or frame, and returns it.

    Each partition is fitted where it lives, and the models are merged in a tree, so no rows travel.
    For `full` the result is that of one pass over all the rows. For `reduced` and `sketch` it is an
    approximation. It runs on the current scheduler: the `distributed.Client`, if there is one.

    Parameters
    ----------
    estimator : KSGDRegressor
        It gives the options.
    X : dask.array.Array or dask.dataframe.DataFrame
        The features.
    y, sample_weight : Dask collections
        The targets and weights. Unless all are arrays of known length, they must be partitioned
        like `X`.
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
    template = clone(estimator)
    _check_mergeable(template, X.shape[1])

    fit_partitions = _fit_frame if hasattr(X, "map_partitions") else _fit_array
    level = fit_partitions(functools.partial(_fit_partition, template), X, labels)
    level = [dask.delayed(_unwrap)(part) for part in level]
    while len(level) > 1:
        starts = range(0, len(level), split_every)
        level = [dask.delayed(_merge)(*level[start : start + split_every]) for start in starts]
    fitted = level[0].compute()
    if fitted._model is None:
        raise ValueError("there are no rows, or every weight is zero")
    estimator._adopt(fitted._model)
    return estimator


def _check_mergeable(template: KSGDRegressor, columns: int) -> None:
    """Refuses the options here and now, rather than on the cluster after all the rows."""
    probe = clone(template).fit(scipy.sparse.csr_array((1, columns)), [0.0])
    if probe.method_ != "full" and (template.half_life or template.forgetting not in (None, 1)):
        raise ValueError("only the method full can forget rows that are fitted in partitions")
    probe = clone(template).fit([[0.0]], [0.0])
    probe.merge(probe)


def _fit_array(fit_partition: Any, X: Any, labels: list[Any]) -> list[Any]:
    import dask.array

    arguments = [_whole_rows(X), "ij"]
    for label, indices in zip(labels, ("ik", "il"), strict=False):
        label = _whole_rows(label.to_dask_array() if hasattr(label, "to_dask_array") else label)
        if not np.isnan(X.shape[0] + label.shape[0]):
            if label.shape[0] != X.shape[0]:
                raise ValueError(f"X has {X.shape[0]} rows, but y or its weights {label.shape[0]}")
            label = label.rechunk({0: X.chunks[0]})
        _check_partitions(X.numblocks[0], label.numblocks[0])
        arguments += [label, indices[: label.ndim]]
    models = dask.array.blockwise(
        fit_partition,
        "i",
        *arguments,
        concatenate=True,
        align_arrays=False,
        adjust_chunks={"i": 1},
        meta=np.empty(0, object),
    )
    return list(models.to_delayed())


def _whole_rows(array: Any) -> Any:
    return array.rechunk({1: -1}) if array.ndim == 2 and array.numblocks[1] > 1 else array


def _fit_frame(fit_partition: Any, X: Any, labels: list[Any]) -> list[Any]:
    import dask.dataframe

    for label in labels:
        _check_partitions(X.npartitions, label.npartitions)
    labels = [
        label
        if hasattr(label, "map_partitions")
        else dask.dataframe.from_dask_array(label, index=X.index)
        for label in labels
    ]
    models = X.map_partitions(fit_partition, *labels, meta=(None, object), enforce_metadata=False)
    return list(models.to_delayed())


def _check_partitions(features: int, labels: int) -> None:
    if features != labels:
        raise ValueError(f"X has {features} partitions, but y or its weights {labels}")


def _fit_partition(template: KSGDRegressor, X: Any, y: Any, weights: Any = None) -> Any:
    """The partition's estimator, in an array of one because Dask expects a partition back."""
    estimator = clone(template)
    if (X.shape[0] or len(y)) and (weights is None or np.any(weights)):
        estimator.fit(X, y, weights)
        if estimator.method_ == "full":
            # A merge folds in the latest rows, which `full` holds until they fill a block.
            estimator = clone(template).merge(estimator)
    wrapped = np.empty(1, object)
    wrapped[0] = estimator
    return wrapped


def _unwrap(wrapped: Any) -> Any:
    return wrapped[0]


def _merge(first: KSGDRegressor, *others: KSGDRegressor) -> KSGDRegressor:
    # A task that is run again after a failure must find its inputs unchanged.
    return functools.reduce(KSGDRegressor.merge, others, copy.deepcopy(first))
