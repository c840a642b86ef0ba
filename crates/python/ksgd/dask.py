"""Fitting across machines with Dask, which `pip install 'ksgd[dask]'` adds."""

from __future__ import annotations

import copy
import functools
from typing import Any, TypeVar

import numpy as np
import scipy.sparse
from sklearn.base import clone

from ._estimator import KSGDRegressor
from ._partitions import Partitions
from ._tables import floats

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
    template = clone(estimator)
    _check_mergeable(template, X.shape[1])

    task = functools.partial(_fit_partition, template)
    fitted = Partitions(X, labels).reduce(task, _merge, split_every)
    if fitted._model is None:
        raise ValueError("there are no rows, or every weight is zero")
    estimator._adopt(fitted._model)
    return estimator


def _check_mergeable(template: KSGDRegressor, columns: int) -> None:
    """Refuses the options here and now, rather than on the cluster after all the rows."""
    probe = clone(template).fit(scipy.sparse.csr_array((1, columns)), [0.0])
    forgets = template.half_life or template.forgetting not in (None, 1)
    # Only an exact fit has statistics, and only its merge can weigh rows by their age.
    if forgets and not hasattr(probe, "std_errors_"):
        raise ValueError("only the method full can forget rows that are fitted in partitions")
    probe = clone(template).fit([[0.0]], [0.0])
    probe.merge(probe)


def _fit_partition(template: KSGDRegressor, X: Any, y: Any, weights: Any = None) -> KSGDRegressor:
    estimator: KSGDRegressor = clone(template)
    if X.shape[0] and (weights is None or np.any(floats(weights, "sample_weight"))):
        estimator.fit(X, y, weights)
    return estimator


def _merge(first: KSGDRegressor, *others: KSGDRegressor) -> KSGDRegressor:
    # A task that is run again after a failure must find its inputs unchanged.
    return functools.reduce(KSGDRegressor.merge, others, copy.deepcopy(first))
