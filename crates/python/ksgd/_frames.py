"""Frames of any types, as chunks of columns for the library's design."""

from __future__ import annotations

import collections
import datetime
import itertools
import json
import sys
import zoneinfo
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import Any, Literal, TypeAlias

import numpy as np

from ._core import SAMPLE_ROWS, ArrowStream, Column
from ._tables import Floats, Table, column_names, floats, is_instance

Kind: TypeAlias = Literal[
    "number", "text", "identifier", "row labels", "date", "timestamp", "empty", "unreadable"
]
# A number of rows, and so many cells of some columns.
Columns: TypeAlias = tuple[int, list[Column]]

_CHUNK_CELLS = 1 << 22
_FEWEST_CHUNK_ROWS = 4096
# Up to so many cells of text are coded once, for all the chunks and passes.
_KEPT_CELLS = 1 << 23
# Every time zone changes its offset on a quarter of an hour.
_QUARTER_HOUR = 900
_DAY = 86_400


class Frame(ABC):
    """Named columns, of which the native model reads those that it needs."""

    names: list[str]
    # How many of those are columns; any others are the levels of an index.
    columns: int
    # Otherwise the names are positions from 1.
    is_named = True
    # A column of moments to be read in UTC, and not by the clocks of its time zone.
    in_utc: str | None = None
    # None for a stream, which can be read only once.
    rows: int | None
    # The only columns that the model can use, if that is known. The others are not looked at.
    in_use: list[int] | None = None

    @abstractmethod
    def kinds(self, is_whole: bool, na: list[str]) -> list[Kind]:
        """What each column holds. `is_whole` says that the model will see no other rows."""

    @abstractmethod
    def chunks(self, numbers: list[int], texts: list[int]) -> Iterator[Columns]:
        """The rows in order, with the columns to be read as numbers and then those as text."""

    def _kinds_in_use(self, kind: Callable[[int], Kind]) -> list[Kind]:
        used = range(len(self.names)) if self.in_use is None else set(self.in_use)
        return [kind(index) if index in used else "number" for index in range(len(self.names))]

    def _name(self, names: list[str] | None, count: int) -> None:
        if names and len(set(names)) < count:
            (name, _), *_ = collections.Counter(names).most_common(1)
            raise ValueError(f"two columns are named {json.dumps(name, ensure_ascii=False)}")
        self.is_named, self.columns = names is not None, count
        self.names = names or [str(position + 1) for position in range(count)]


def is_frame(data: Any) -> bool:
    """Whether it is a pandas or Polars frame, or any Arrow stream of several columns."""
    if hasattr(data, "__arrow_c_stream__"):
        return len(getattr(data, "shape", (0, 0))) == 2 and not hasattr(data, "chunks")
    return type(data) is not np.ndarray and (
        is_instance(data, "pandas", "DataFrame") or is_instance(data, "polars", "LazyFrame")
    )


def frame_of(data: Any) -> Frame:
    """Wraps what `is_frame` accepts."""
    if is_instance(data, "pandas", "DataFrame"):
        return PandasFrame(data)
    is_lazy = is_instance(data, "polars", "LazyFrame")
    if is_lazy or is_instance(data, "polars", "DataFrame"):
        # Arrow has no such integers, and Polars lays out a column of nulls in its own way.
        polars = sys.modules["polars"]
        odd = [getattr(polars, name, polars.Null) for name in ("Int128", "UInt128", "Null")]
        if is_lazy or any(type(dtype) in odd for dtype in data.dtypes):
            data = data.cast(dict.fromkeys(odd, polars.Float64))
    return ArrowFrame(data.collect_batches() if is_lazy else data)


def _spans(rows: int, columns: int) -> Iterator[tuple[int, int]]:
    step = max(_CHUNK_CELLS // max(columns, 1), _FEWEST_CHUNK_ROWS)
    return ((start, min(start + step, rows)) for start in range(0, rows, step))


class ArrayFrame(Frame):
    """A dense table of numbers."""

    def __init__(self, table: Table) -> None:
        self.table, self.rows = table, table.rows
        self._name(table.names, table.columns)

    def kinds(self, is_whole: bool, na: list[str]) -> list[Kind]:
        return ["number"] * len(self.names)

    def chunks(self, numbers: list[int], texts: list[int]) -> Iterator[Columns]:
        for start, stop in self.table.spans():
            part = np.asfortranarray(self.table.values(start, stop), np.float64)
            yield stop - start, [Column.of_numbers(part[:, index]) for index in numbers + texts]


class PandasFrame(Frame):
    """It needs no pyarrow, and converts only the columns that are read."""

    rows: int

    def __init__(self, frame: Any) -> None:
        self.frame, self.rows = frame, len(frame)
        self._name(column_names(frame), frame.shape[1])
        # pandas takes long to make each series, so only those that are looked at are made.
        self.series: dict[int, Any] = {}
        # A formula can name the levels of the index, as it can in a Parquet file of this frame.
        for level, name in enumerate(frame.index.names):
            if self.is_named and isinstance(name, str) and name not in self.names:
                self.series[len(self.names)] = frame.index.get_level_values(level).to_series()
                self.names = [*self.names, name]
        self.index_levels = len(self.series)
        self.texts: dict[int, Column] = {}

    def _column(self, index: int) -> Any:
        if index not in self.series:
            frame, name = self.frame, self.names[index]
            self.series[index] = frame[name] if self.is_named else frame.iloc[:, index]
        return self.series[index]

    def kinds(self, is_whole: bool, na: list[str]) -> list[Kind]:
        if self.in_use is not None:
            return self._kinds_in_use(
                lambda x: _kind(self._column(x), is_whole, na) if x < self.columns else "row labels"
            )
        may_be_empty = np.zeros(self.columns, bool)
        if is_whole and self.rows:
            may_be_empty = self.frame.iloc[:1].isna().to_numpy(bool)[0]
        kinds: list[Kind] = [
            "number"
            if isinstance(dtype, np.dtype) and dtype.kind in "biuf" and not may_be_empty[index]
            else _kind(self._column(index), is_whole, na)
            for index, dtype in enumerate(self.frame.dtypes.tolist())
        ]
        return kinds + ["row labels"] * self.index_levels

    def chunks(self, numbers: list[int], texts: list[int]) -> Iterator[Columns]:
        if self.in_utc in self.names:
            index = self.names.index(self.in_utc)
            if getattr(self._column(index).dtype, "tz", None):
                self.series[index] = self._column(index).dt.tz_convert("UTC")
        if 2 * len(set(numbers + texts) - self.series.keys()) > self.columns:
            self.series = dict(enumerate(column for _, column in self.frame.items())) | self.series
        if self.rows * len(texts) <= _KEPT_CELLS:
            self.texts |= {x: _as_text(self._column(x)) for x in texts if x not in self.texts}
        for start, stop in _spans(self.rows, len(numbers + texts)):
            columns = [_as_numbers(self._rows(index, start, stop)) for index in numbers]
            yield stop - start, columns + [self._text(index, start, stop) for index in texts]

    def _rows(self, index: int, start: int, stop: int) -> Any:
        column = self._column(index)
        return column if stop - start == self.rows else column.iloc[start:stop]

    def _text(self, index: int, start: int, stop: int) -> Column:
        if index in self.texts:
            return self.texts[index].slice(start, stop)
        return _as_text(self._rows(index, start, stop))


def _contents(column: Any) -> str:
    """NumPy's letter for what a pandas column holds: f, m or M, or else O for any object."""
    letter: str = column.dtype.kind
    if column.dtype == object or (letter == "O" and hasattr(column.dtype, "pyarrow_dtype")):
        inferred = sys.modules["pandas"].api.types.infer_dtype(column.iloc[:SAMPLE_ROWS])
        letter = _INFERRED.get(inferred, "O")
    elif column.dtype.name.startswith("period"):
        letter = "M"
    return "f" if letter in "biu" else "O" if letter in "SU" else letter


_INFERRED = {
    **dict.fromkeys(["floating", "integer", "mixed-integer-float", "decimal", "boolean"], "f"),
    **dict.fromkeys(["date", "datetime", "datetime64"], "M"),
    "timedelta": "m",
}


def _kind(column: Any, is_whole: bool, na: list[str]) -> Kind:
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "biuf":
        values = column.to_numpy()
        is_empty = is_whole and len(values) and np.isnan(values[0]) and np.isnan(values).all()
        return "empty" if is_empty else "number"
    if column.dtype.name.startswith(("category", "dictionary")):
        return "text"
    contents = _contents(column)
    if contents == "O":
        try:
            sample = _as_text(column.iloc[:SAMPLE_ROWS])
        except TypeError:
            return "unreadable"
        return Column.kind([sample], is_whole and len(column) <= SAMPLE_ROWS, na)
    isna = sys.modules["pandas"].isna
    if is_whole and len(column) and isna(column.array[0]) and column.isna().all():
        return "empty"
    return "timestamp" if contents == "M" else "number" if contents in "fm" else "unreadable"


def _as_numbers(column: Any) -> Column:
    if column.dtype == np.float64:
        return Column.of_numbers(floats(column.to_numpy(), "the column"))
    pandas, contents = sys.modules["pandas"], _contents(column)
    if contents == "M":
        is_period = column.dtype.name.startswith("period")
        moments = column.dt.to_timestamp() if is_period else pandas.to_datetime(column)
        wall_clock = pandas.DatetimeIndex(moments).tz_localize(None).to_numpy()
        return Column.of_moments((wall_clock - np.datetime64(0, "s")) / np.timedelta64(1, "s"))
    if contents == "m":
        durations = pandas.TimedeltaIndex(column).to_numpy()
        return Column.of_numbers(durations / np.timedelta64(1, "s"))
    if contents == "f":
        try:
            return Column.of_numbers(floats(column, "the column"))
        except (TypeError, ValueError):
            # Objects that turn to text further down are parsed, which names a bad one's row.
            pass
    return _factorized(column)


def _as_text(column: Any) -> Column:
    if isinstance(column.dtype, np.dtype) and column.dtype.kind == "i":
        return Column.of_wholes(np.ascontiguousarray(column.to_numpy(), np.int64))
    is_numeric = column.dtype == np.float64 or _contents(column) in "mM"
    return _as_numbers(column) if is_numeric else _factorized(column)


def _factorized(column: Any) -> Column:
    if column.dtype.name == "category" and len(column.array.categories) <= len(column):
        codes, distinct = column.array.codes, column.array.categories
    else:
        codes, distinct = column.factorize()
    levels = [level if type(level) is str else spelled(level) for level in distinct.tolist()]
    # A null has the code -1, and is the empty level.
    return Column.of_text(np.add(codes, 1, dtype=np.int32), ["", *levels])


def spelled(level: Any) -> str:
    """A value as the text that a file would have for it."""
    if isinstance(level, bytes):
        return level.decode()
    return str(int(level) if isinstance(level, (bool, np.bool_)) else level)


class ArrowFrame(Frame):
    """A table in memory, whose buffers are borrowed, or a stream that is read as it comes."""

    def __init__(self, data: Any) -> None:
        self.stream = ArrowStream(data)
        self._name(names := self.stream.names(), len(names))
        self.rows = data.shape[0] if hasattr(data, "num_rows") or hasattr(data, "height") else None
        self.first_batches: list[Columns] = []
        rows = 0
        for batch in self.stream:
            self.first_batches.append(batch)
            rows += batch[0]
            if self.rows is None and rows >= SAMPLE_ROWS:
                break
        else:
            self.rows = rows

    def kinds(self, is_whole: bool, na: list[str]) -> list[Kind]:
        labels = json.loads(self.stream.pandas_note() or "{}").get("index_columns", [])
        is_whole = is_whole and self.rows is not None

        def kind(index: int) -> Kind:
            if self.names[index] in labels:
                return "row labels"
            return Column.kind([columns[index] for _, columns in self.first_batches], is_whole, na)

        return self._kinds_in_use(kind)

    def chunks(self, numbers: list[int], texts: list[int]) -> Iterator[Columns]:
        later = self.stream if self.rows is None else ()
        for rows, columns in itertools.chain(self.first_batches, later):
            for start, stop in _spans(rows, len(numbers + texts)):
                parts = [(self.names[x], columns[x].slice(start, stop)) for x in numbers + texts]
                local = [x if name == self.in_utc else _on_the_wall_clock(x) for name, x in parts]
                yield stop - start, local


def _on_the_wall_clock(column: Column) -> Column:
    """Moments as the clocks of their time zone show them. Any other column is left as it is."""
    if (name := column.time_zone()) in (None, "UTC"):
        return column
    is_offset = name.startswith(("+", "-"))
    zone = datetime.datetime.strptime(name, "%z").tzinfo if is_offset else zoneinfo.ZoneInfo(name)

    def offsets(seconds: Floats, step: int) -> Floats:
        """The offset at the start of each moment's step, which is worked out once for each step."""
        steps, which = np.unique(np.floor(seconds / step), return_inverse=True)
        starts = (datetime.datetime.fromtimestamp(x * step, zone) for x in steps.tolist())
        return np.array([(x.utcoffset() or datetime.timedelta()).total_seconds() for x in starts])[
            which
        ]

    seconds: Floats = column.to_numpy()
    known = np.nan_to_num(seconds)
    shifts = offsets(known, _DAY)
    changes = shifts != offsets(known + _DAY, _DAY)
    shifts[changes] = offsets(known[changes], _QUARTER_HOUR)
    return Column.of_moments(seconds + shifts)
