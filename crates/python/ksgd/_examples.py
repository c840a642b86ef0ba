"""Rows with their targets, in the two forms that the native model learns from."""

from __future__ import annotations

import dataclasses
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, Literal, Protocol, TypeAlias

import numpy as np

from . import _core, _options
from ._core import Column
from ._frames import ArrayFrame, Columns, Frame, Kind
from ._labels import Labels
from ._tables import Floats, IdTable, Table

Record: TypeAlias = Literal["nothing", "predictions", "path"]
Report: TypeAlias = Callable[[int], object]

# The metadata of a model that refuses a missing number, as scikit-learn's estimators do.
STRICT_KEY = "python.refuses_missing"

_FEWEST_ROWS_TO_COPY = 2048
_PACKAGE = str(Path(__file__).parent)


class DataWarning(UserWarning):
    """Rows were skipped, a column was left out, or a level was new to the model."""


def warn(notes: Iterable[str], category: type[Warning] = DataWarning) -> None:
    """Shows the notes as warnings from the line that called into this package."""
    for note in notes:
        frame, level = sys._getframe(), 1
        while frame.f_back and frame.f_code.co_filename.startswith(_PACKAGE):
            frame, level = frame.f_back, level + 1
        warnings.warn(note, category, stacklevel=level)


class Examples(Protocol):
    """What `_learning` needs of some rows."""

    # How much there is to read, if that is known, and in what unit.
    size: int | None
    unit: str
    can_reread: bool

    def new_model(self, parameters: Mapping[str, Any], is_whole: bool) -> _core.Model:
        """A model with these columns. `is_whole` says that it will see no other rows."""

    def learn(self, model: _core.Model, report: Report | None, record: Record) -> list[Floats]:
        """One pass. Returns as much as `record` asks for: the predictions, and then the path."""

    def check(self, model: _core.Model) -> bool:
        """Raises for an invalid row, or returns False if a copy of the model had better try."""


def _is_quicker_to_copy(model: _core.Model, rows: int, numbers_per_row: int) -> bool:
    """Whether a table is larger than the model can be, with a square matrix and its stored rows.

    Checking such a table first would read it from memory twice, which takes as long as learning it.
    """
    if rows < _FEWEST_ROWS_TO_COPY:
        return False
    parameters, width = model.parameters(), sum(model.shape())
    counts = [parameters["window"], parameters["memory"]]
    stored_rows = sum(count for count in counts if isinstance(count, int))
    return rows * numbers_per_row > 2 * width * (width + stored_rows)


class MatrixExamples:
    """Numbers that are the model's columns as they stand."""

    unit = " rows"
    can_reread = True

    def __init__(self, table: Table, labels: Labels) -> None:
        self.table, self.labels = table, labels
        self.size: int | None = table.rows

    def new_model(self, parameters: Mapping[str, Any], is_whole: bool) -> _core.Model:
        parameters = {**parameters, **self.labels.parameters()}
        model = _options.new_model(parameters, self.labels.target_names())
        if self.table.names is None:
            model.grow(self.table.columns)
        else:
            model.add_columns(self.table.names)
        self.labels.mark(model)
        return model

    def learn(self, model: _core.Model, report: Report | None, record: Record) -> list[Floats]:
        table, records = self.table, []
        if model.has_ids():
            table = IdTable(table, model)
            table.add_ids()
        if record != "nothing":
            columns, targets = model.shape()
            widths = [targets, targets * (1 + columns)] if record == "path" else [targets]
            records = [np.empty((table.rows, width)) for width in widths]
        for start, stop in table.spans():
            parts = [array[start:stop] for array in records]
            model.learn(table.chunk(start, stop), *self.labels.part(start, stop), start, *parts)
            if report:
                report(stop)
        return records

    def check(self, model: _core.Model) -> bool:
        table = self.table
        if table.rows == 1:
            return not model.has_ids()
        if model.has_ids() or _is_quicker_to_copy(model, table.rows, table.numbers_per_row()):
            return False
        for start, stop in table.spans():
            model.check(table.chunk(start, stop), *self.labels.part(start, stop), start)
        return True


@dataclasses.dataclass
class Roles:
    """The columns that play each part, as the program's flags of these names say."""

    target: list[str] = dataclasses.field(default_factory=list)
    weight: str | None = None
    use: list[str] = dataclasses.field(default_factory=list)
    ignore: list[str] = dataclasses.field(default_factory=list)
    text: list[str] = dataclasses.field(default_factory=list)
    numeric: list[str] = dataclasses.field(default_factory=list)
    refuses_missing: bool = False


class TableExamples:
    """A table that the library's design turns into the model's columns."""

    def __init__(self, source: _core.Source, size: int | None, unit: str = " rows") -> None:
        self.source, self.size, self.unit = source, size, unit
        self.can_reread = size is not None
        # What the latest pass skipped for missing values, and what else it has to say.
        self.losses: list[str] = []
        self.remarks: list[str] = []

    def new_model(self, parameters: Mapping[str, Any], is_whole: bool) -> _core.Model:
        return self.source.new_model(_options.texts(parameters), is_whole and self.can_reread)

    def learn(self, model: _core.Model, report: Report | None, record: Record) -> list[Floats]:
        if record == "path":
            raise ValueError("return_coef needs the model's columns as plain numbers")
        predictions, self.losses, self.remarks = self.source.learn(
            model, record == "predictions", report
        )
        return [predictions.reshape(-1, model.shape()[1])] if record == "predictions" else []

    def check(self, model: _core.Model) -> bool:
        return False


class FrameExamples(TableExamples):
    """A frame in memory, or a stream, whose columns are of these kinds."""

    def __init__(self, frame: Frame, kinds: list[Kind], roles: Roles) -> None:
        self.frame, self.roles = frame, roles
        super().__init__(source_of(frame, kinds, roles), frame.rows)

    def new_model(self, parameters: Mapping[str, Any], is_whole: bool) -> _core.Model:
        if not isinstance(self.frame, LabelledFrame):
            return super().new_model(parameters, is_whole)
        features, labels = self.frame.frame, self.frame.labels
        if isinstance(features, ArrayFrame) and parameters["formula"] is None:
            # The design would name an array's columns by their numbers.
            return MatrixExamples(features.table, labels).new_model(parameters, is_whole)
        model = super().new_model({**parameters, **labels.parameters()}, is_whole)
        labels.mark(model)
        return model

    def learn(self, model: _core.Model, report: Report | None, record: Record) -> list[Floats]:
        records = super().learn(model, report, record)
        if self.roles.refuses_missing:
            model.set_metadata(STRICT_KEY, "true")
        return records

    def check(self, model: _core.Model) -> bool:
        rows, names = self.frame.rows, self.frame.names
        if rows is None or not model.knows(names) or _is_quicker_to_copy(model, rows, len(names)):
            return False
        self.source.check(model)
        return True


def source_of(frame: Frame, kinds: list[Kind], roles: Roles) -> _core.Source:
    fields = list(zip(frame.names, kinds, strict=True))
    return _core.Source.of_frame(fields, frame.is_named, frame.rows is None, frame.chunks, roles)


class LabelledFrame(Frame):
    """A frame with the targets and weights that came beside it as its last columns.

    They take these `names`, and hide any of the frame's own columns of those names that are not
    `features`.
    """

    def __init__(
        self, frame: Frame, labels: Labels, names: list[str], features: Callable[[str], bool]
    ) -> None:
        self.frame, self.labels, self.rows, self.is_named = (
            frame,
            labels,
            frame.rows,
            frame.is_named,
        )
        self.shown = [j for j, x in enumerate(frame.names) if x not in names or features(x)]
        self.names = [frame.names[index] for index in self.shown]
        for name in names:
            while name in self.names:
                name += "'"
            self.names.append(name)
        self.label_names = self.names[len(self.shown) :]

    def kinds(self, is_whole: bool, na: list[str]) -> list[Kind]:
        return self.with_labels(self.frame.kinds(is_whole, na))

    def with_labels(self, kinds: list[Kind]) -> list[Kind]:
        """Its kinds, given those of the frame."""
        shown: list[Kind] = [*(kinds[index] for index in self.shown), self.labels.kind]
        return shown + ["number"] * (len(self.label_names) - 1)

    def chunks(self, numbers: list[int], texts: list[int]) -> Iterator[Columns]:
        first, stop, expected = len(self.shown), 0, len(self.labels.targets)
        own = [[self.shown[x] for x in fields if x < first] for fields in (numbers, texts)]
        for rows, columns in self.frame.chunks(*own):
            start, stop, features = stop, stop + rows, iter(columns)
            if stop > expected:
                raise ValueError(f"X has more rows than the {expected} of y")
            weights = self.labels.weights
            labels = self.labels.columns(start, stop)
            labels.append(
                Column.of_numbers(np.ones(rows) if weights is None else weights[start:stop])
            )
            yield (
                rows,
                [next(features) if x < first else labels[x - first] for x in numbers + texts],
            )
        if stop < expected:
            raise ValueError(f"X has {stop} rows, but y has {expected}")
