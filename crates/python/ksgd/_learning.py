"""Feeding a table to the native model, a chunk at a time."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeAlias

from . import _core
from ._tables import Floats, Labels, Table

Progress: TypeAlias = bool | Callable[[int, int], object]


def learn(
    model: _core.Model,
    table: Table,
    labels: Labels,
    progress: Progress,
    predictions: Floats | None = None,
    path: Floats | None = None,
) -> None:
    """One pass, which fills `predictions` and `path` if they are given."""
    if progress is True:
        with _Bar() as bar:
            return learn(model, table, labels, bar, predictions, path)
    for start, stop in table.spans():
        model.learn(
            table.chunk(start, stop),
            *labels.part(start, stop),
            start,
            None if predictions is None else predictions[start:stop],
            None if path is None else path[start:stop],
        )
        if progress:
            progress(stop, table.rows)


def fit(model: _core.Model, table: Table, labels: Labels, progress: Progress) -> None:
    """As many passes as the model asks for."""
    if progress is True:
        with _Bar() as bar:
            return fit(model, table, labels, bar)
    earlier = 0

    def report(done: int, rows: int) -> None:
        if callable(progress):
            progress(earlier + done, rows * model.passes())

    learn(model, table, labels, report)
    while model.end_pass():
        earlier += table.rows
        learn(model, table, labels, report)


def is_tame(model: _core.Model, table: Table, labels: Labels) -> bool:
    """Whether every row is plainly valid."""
    return all(model.is_tame(table.chunk(*span), *labels.part(*span)) for span in table.spans())


def check_one_pass(model: _core.Model) -> _core.Model:
    """`model`, if it can learn from rows that come only once."""
    if model.passes() > 1:
        raise ValueError(
            f"these options need {model.passes()} passes over the rows, which only fit can make"
        )
    return model


def check_targets(model: _core.Model, labels: Labels) -> None:
    """Refuses targets that are not the model's."""
    expected, found = model.shape()[1], labels.targets.shape[1]
    if found != expected:
        raise ValueError(f"y has {found} target(s), but the model has {expected}")
    if found > 1 and (names := labels.names()):
        known = model.target_names()
        if names != known and set(names) & set(known):
            raise ValueError(f"the targets in y are {names}, but the model's are {known}")


class _Bar:
    def __enter__(self) -> _Bar:
        # Importing it takes long in a notebook.
        from tqdm.auto import tqdm

        self.bar = tqdm(unit=" rows", unit_scale=True)
        return self

    def __call__(self, done: int, total: int) -> None:
        self.bar.total = total
        self.bar.update(done - self.bar.n)

    def __exit__(self, *_: object) -> None:
        self.bar.close()
