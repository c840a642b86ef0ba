"""Feeding a table to the native model, a chunk at a time."""

from __future__ import annotations

from collections.abc import Callable
from typing import Literal, TypeAlias

import numpy as np

from . import _core
from ._labels import Labels
from ._tables import Floats, IdTable, Table

Progress: TypeAlias = bool | Callable[[int, int], object]
Record: TypeAlias = Literal["nothing", "predictions", "path"]

_FEWEST_ROWS_TO_COPY = 2048


def fit(model: _core.Model, table: Table, labels: Labels, progress: Progress) -> None:
    """As many passes as the model asks for."""
    if progress is True:
        with _Bar() as bar:
            return fit(model, table, labels, bar)
    earlier = 0

    def report(done: int, rows: int) -> None:
        if callable(progress):
            progress(earlier + done, rows * model.passes())

    model.begin_fit()
    learn(model, table, labels, report)
    while model.end_pass():
        earlier += table.rows
        learn(model, table, labels, report)


def learn(
    model: _core.Model, table: Table, labels: Labels, progress: Progress, record: Record = "nothing"
) -> list[Floats]:
    """One pass. Returns as much as `record` asks for: the predictions, and then the path."""
    if progress is True:
        with _Bar() as bar:
            return learn(model, table, labels, bar, record)
    if model.has_ids():
        table = IdTable(table, model)
        table.add_ids()
    records = []
    if record != "nothing":
        columns, targets = model.shape()
        widths = [targets, targets * (1 + columns)] if record == "path" else [targets]
        records = [np.empty((table.rows, width)) for width in widths]
    for start, stop in table.spans():
        parts = [array[start:stop] for array in records]
        model.learn(table.chunk(start, stop), *labels.part(start, stop), start, *parts)
        if progress:
            progress(stop, table.rows)
    return records


def learn_all_or_none(
    model: _core.Model, table: Table, labels: Labels, progress: Progress, record: Record
) -> list[Floats]:
    """`learn`, which leaves the model as it was if any row is invalid."""
    if model.has_ids() or _is_quicker_to_copy(model, table):
        copy = model.copy()
        records = learn(copy, table, labels, progress, record)
        if model.commit(copy):
            return records
        # Another thread has changed the model meanwhile, but the rows have proved valid.
        progress = False
    elif table.rows > 1:
        for start, stop in table.spans():
            model.check(table.chunk(start, stop), *labels.part(start, stop), start)
    return learn(model, table, labels, progress, record)


def _is_quicker_to_copy(model: _core.Model, table: Table) -> bool:
    """Whether the table is larger than the model can be, with a square matrix and its stored rows.

    Checking such a table first would read it from memory twice, which takes as long as learning it.
    """
    if table.rows < _FEWEST_ROWS_TO_COPY:
        return False
    parameters, width = model.parameters(), sum(model.shape())
    stored_rows: int = (parameters["window"] or 0) + (parameters["memory"] or 0)
    return table.rows * table.numbers_per_row() > 2 * width * (width + stored_rows)


def check_one_pass(model: _core.Model) -> _core.Model:
    """`model`, if it can learn from rows that come only once."""
    if model.passes() > 1:
        raise ValueError(
            f"these options need {model.passes()} passes over the rows, which only fit can make"
        )
    return model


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
