"""Dask collections as partitions that hold the same rows of each."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

import numpy as np

_Result = TypeVar("_Result")

# The tasks that deliver a shuffle's rows in their order of arrival.
_UNORDERED = ("diskshuffle", "shuffle-transfer", "hash-join-transfer")


class Partitions:
    """A table and its labels: the targets, and perhaps the weights."""

    def __init__(self, table: Any, labels: list[Any]) -> None:
        self.collections = [_with_true_partitions(part) for part in (table, *labels)]
        self.table = self.collections[0]
        self.is_one_frame = _are_columns_of_one_frame(self.collections)
        self.lengths: list[list[int]] | None = None

    def reduce(
        self, task: Callable[..., _Result], combine: Callable[..., _Result], split_every: int
    ) -> _Result:
        """Runs `task` on each partition where it lives, and combines the results in order."""
        import dask

        try:
            mapped = self._map(functools.partial(_boxed, task))
            level = [dask.delayed(operator.getitem)(box, 0) for box in mapped]
            while len(level) > 1:
                starts = range(0, len(level), split_every)
                level = [dask.delayed(combine)(*level[at : at + split_every]) for at in starts]
            result: _Result = level[0].compute()
            return result
        except _UnevenPartitions:
            # Counting costs a pass over the rows, so it waits until it is known to be needed.
            if self.lengths:
                raise
            self.lengths = _lengths(self.collections)
            return self.reduce(task, combine, split_every)

    def _map(self, task: Callable[..., Any]) -> list[Any]:
        table, *labels = self.collections
        if self.is_one_frame and not self.lengths:
            # As one expression, they are read, shuffled and cut together.
            mapped = table.map_partitions(
                task, *labels, meta=(None, object), enforce_metadata=False
            )
            return list(mapped.to_delayed())
        _check_shuffled_together(self.collections)
        if all(not _is_frame(part) and not np.isnan(part.shape[0]) for part in self.collections):
            return _map_arrays(task, table, labels)
        return self._map_blocks(task)

    def _map_blocks(self, task: Callable[..., Any]) -> list[Any]:
        import dask

        table, *labels = [_blocks(collection) for collection in self.collections]
        if self.lengths:
            wanted, *found = self.lengths
            labels = [_recut(*label, wanted) for label in zip(labels, found, strict=True)]
        elif any(len(label) != len(table) for label in labels):
            raise _UnevenPartitions
        return [dask.delayed(task)(*blocks) for blocks in zip(table, *labels, strict=True)]


class _UnevenPartitions(ValueError):
    pass


def _boxed(task: Callable[..., Any], table: Any, *labels: Any) -> Any:
    """The task's result in an array of one, because Dask expects a partition back."""
    for label in labels:
        if label.shape[0] != table.shape[0]:
            raise _UnevenPartitions(
                f"a partition of X has {table.shape[0]} rows, but of y or its weights {len(label)}"
            )
    box = np.empty(1, object)
    box[0] = task(table, *labels)
    return box


def _is_frame(collection: Any) -> bool:
    return hasattr(collection, "map_partitions")


def _are_columns_of_one_frame(collections: list[Any]) -> bool:
    """Whether they come from the same partitions, through the same shuffles."""
    if not all(map(_is_frame, collections)):
        return False
    if len(collections) == 1:
        return True
    graphs = [dict(collection.__dask_graph__()) for collection in collections]
    table, *labels = map(_sources, graphs)
    return (
        len({tuple(collection.divisions) for collection in collections}) == 1
        and len(set(map(_shuffles, graphs))) == 1
        and all(label & table for label in labels)
    )


def _needs(graph: dict[Any, Any], key: Any) -> set[Any]:
    """The other keys that a task reads, whether the graph has them or not."""
    from dask.core import get_dependencies
    from dask.task_spec import Alias, Task

    task = graph[key]
    needs = task.dependencies if isinstance(task, Task | Alias) else get_dependencies(graph, key)
    return set(needs) - {key}


def _sources(graph: dict[Any, Any]) -> set[Any]:
    """The keys that the tasks start from."""
    needs = {key: _needs(graph, key) for key in graph}
    return {key for key in set(graph).union(*needs.values()) if not needs.get(key)}


def _shuffles(graph: Iterable[Any]) -> frozenset[Any]:
    from dask.utils import key_split

    return frozenset(key for key in graph if key_split(key) in _UNORDERED)


def _with_true_partitions(collection: Any) -> Any:
    """Persisting some columns of Parquet files can leave Dask counting the partitions that it
    had before it joined them. The last ones, which come from nothing, are left out."""
    if not _is_frame(collection):
        return collection
    graph, keys = dict(collection.__dask_graph__()), collection.__dask_keys__()

    def is_past_the_end(key: Any) -> bool:
        return key not in graph and isinstance(key, tuple) and (key[0], 0) in graph

    def comes_from_nothing(last: Any) -> bool:
        pending, seen = [last], {last}
        while pending:
            if not is_past_the_end(key := pending.pop()):
                if key not in graph or not (needs := _needs(graph, key)):
                    return False
                pending.extend(needs - seen)
                seen |= needs
        return True

    count = len(keys)
    while count > 1 and comes_from_nothing(keys[count - 1]):
        count -= 1
    return collection if count == len(keys) else collection.partitions[:count].clear_divisions()


def _check_shuffled_together(collections: list[Any]) -> None:
    """Each array cut from a frame runs that frame's shuffle anew, and gets another order."""
    plans = [part.optimize() if _is_frame(part) else part for part in collections]
    if len({_shuffles(plan.__dask_graph__()) for plan in plans}) > 1:
        raise ValueError(
            "the rows of X and y may not line up: Dask would shuffle them separately. Give "
            "columns of one frame, such as table[features] and table[target], in place of arrays; "
            "or persist the frame first"
        )


def _map_arrays(task: Callable[..., Any], table: Any, labels: list[Any]) -> list[Any]:
    import dask.array

    arguments = [_whole_rows(table), "ij"]
    for label, indices in zip(labels, ("ik", "il"), strict=False):
        _check_rows(table.shape[0], label.shape[0])
        arguments += [_whole_rows(label).rechunk({0: table.chunks[0]}), indices[: label.ndim]]
    mapped = dask.array.blockwise(
        task,
        "i",
        *arguments,
        concatenate=True,
        align_arrays=False,
        adjust_chunks={"i": 1},
        meta=np.empty(0, object),
    )
    return list(mapped.to_delayed())


def _check_rows(table: int, label: int) -> None:
    if table != label:
        raise ValueError(f"X has {table} rows, but y or its weights {label}")


def _whole_rows(array: Any) -> Any:
    return array.rechunk({1: -1}) if array.ndim == 2 and array.numblocks[1] > 1 else array


def _blocks(collection: Any) -> list[Any]:
    if _is_frame(collection):
        return list(collection.to_delayed())
    # Optimising each array alone would rename the tasks that they share.
    return list(_whole_rows(collection).to_delayed(optimize_graph=False).ravel())


def _lengths(collections: list[Any]) -> list[list[int]]:
    import dask

    table, *labels = dask.compute(
        *([block.shape[0] for block in _blocks(collection)] for collection in collections)
    )
    for label in labels:
        _check_rows(sum(table), sum(label))
    return [table, *labels]


def _recut(blocks: list[Any], lengths: list[int], wanted: list[int]) -> list[Any]:
    """The rows of `blocks`, which have `lengths`, in blocks of the `wanted` lengths."""
    import dask

    starts, recut = np.cumsum([0, *lengths]), []
    for stop, length in zip(np.cumsum(wanted), wanted, strict=True):
        first = min(np.searchsorted(starts, stop - length, "right") - 1, len(blocks) - 1)
        last = max(np.searchsorted(starts, stop), first + 1)
        rows = slice(int(stop - length - starts[first]), int(stop - starts[first]))
        recut.append(dask.delayed(_joined)(blocks[first:last], rows))
    return recut


def _joined(blocks: list[Any], rows: slice) -> Any:
    if isinstance(blocks[0], np.ndarray):
        library: Any = np.ma if any(map(np.ma.isMaskedArray, blocks)) else np
        return library.concatenate(blocks)[rows]
    import pandas

    return pandas.concat(blocks).iloc[rows]
