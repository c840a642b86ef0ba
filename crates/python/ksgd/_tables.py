"""Every kind of table, as chunks of rows that the native model can borrow."""

from __future__ import annotations

import sys
from collections.abc import Iterable
from typing import Any, TypeAlias

import numpy as np
import scipy.sparse
from numpy.typing import NDArray
from sklearn.utils import check_array

from . import _core

Floats: TypeAlias = NDArray[np.float64]
Csr: TypeAlias = tuple[NDArray[np.uintp], NDArray[np.uint32], Floats]
Chunk: TypeAlias = NDArray[np.floating[Any]] | Csr

_CHUNK_NUMBERS = 1 << 20
# A chunk has this many rows, for the sake of matrix products, unless that makes it too large.
_BLOCK_ROWS = 1024
_MOST_CHUNK_NUMBERS = 1 << 24
# Getting at each column of a pandas frame costs as much as slicing it so many times.
_CHUNKS_TO_KEEP_COLUMNS = 4
_NUMERIC_KINDS = "biuf"


class Table:
    """A dense array. Only a chunk at a time is ever converted."""

    def __init__(self, data: Any, names: list[str] | None = None) -> None:
        self.data = data
        self.names = names
        self.rows: int = data.shape[0]
        self.columns: int = data.shape[1]

    def spans(self) -> Iterable[tuple[int, int]]:
        """The first and past-the-last row of each chunk."""
        width = self.numbers_per_row()
        if self.rows * width <= _CHUNK_NUMBERS:
            return [(0, self.rows)]
        step = max(_CHUNK_NUMBERS // width, min(_BLOCK_ROWS, _MOST_CHUNK_NUMBERS // width), 1)
        return ((start, min(start + step, self.rows)) for start in range(0, self.rows, step))

    def numbers_per_row(self) -> int:
        return self.columns

    def values(self, start: int, stop: int) -> Any:
        return self.data[start:stop]

    def chunk(self, start: int, stop: int) -> Chunk:
        array: NDArray[Any] = self.values(start, stop)
        is_borrowable = array.dtype.char in "df" and array.dtype.isnative and array.flags.aligned
        return array if is_borrowable else array.astype(_float_type({array.dtype}))


class _PandasFrame(Table):
    def __init__(self, frame: Any) -> None:
        super().__init__(frame, column_names(frame))
        dtypes = set(frame.dtypes.to_numpy())
        are_plain = all(isinstance(x, np.dtype) and x.kind in _NUMERIC_KINDS for x in dtypes)
        # None if the columns must be converted one by one.
        self.dtype = _float_type(dtypes) if are_plain else None
        # The columns, once the frame has proved to keep them apart. Slicing it then takes long.
        self.apart: list[Any] = []

    def values(self, start: int, stop: int) -> Any:
        if self.apart:
            return np.array([column[start:stop] for column in self.apart], self.dtype).T
        part = self.data if stop - start == self.rows else self.data.iloc[start:stop]
        if not self.dtype:
            return _stacked(part.items())
        values = part.to_numpy(self.dtype)
        is_long = self.rows > _CHUNKS_TO_KEEP_COLUMNS * (stop - start)
        if is_long and not np.may_share_memory(values, part.iloc[:, 0].to_numpy()):
            self.apart = [column.to_numpy() for _, column in self.data.items()]
        return values


class _PolarsFrame(Table):
    def __init__(self, frame: Any) -> None:
        super().__init__(frame, column_names(frame))
        polars = sys.modules["polars"]
        dtypes = set(frame.dtypes)
        self.cast = None if dtypes <= {polars.Float32, polars.Float64} else polars.Float64

    def values(self, start: int, stop: int) -> Any:
        part = self.data.slice(start, stop - start)
        return (part.cast(self.cast) if self.cast else part).to_numpy()


class _ArrowTable(Table):
    def __init__(self, table: Any) -> None:
        super().__init__(table, table.column_names)

    def values(self, start: int, stop: int) -> Any:
        part = self.data.slice(start, stop - start)
        return _stacked(zip(part.column_names, part.columns, strict=True))


class SparseTable(Table):
    """A SciPy matrix in CSR form."""

    def numbers_per_row(self) -> int:
        return int(self.data.nnz) // max(self.rows, 1) + 1

    def entries(self, start: int, stop: int) -> tuple[NDArray[np.uintp], Any, Floats]:
        offsets = self.data.indptr[start : stop + 1]
        entries = slice(offsets[0], offsets[-1])
        values = np.require(self.data.data[entries], np.float64, ["C", "A"])
        return (offsets - offsets[0]).astype(np.uintp), self.data.indices[entries], values

    def chunk(self, start: int, stop: int) -> Chunk:
        offsets, indices, values = self.entries(start, stop)
        if indices.dtype != np.int32:
            # An index that is out of range must stay so.
            indices = indices.clip(-1, 2**31 - 1)
        return offsets, np.require(indices, np.int32, ["C", "A"]).view(np.uint32), values


class IdTable(SparseTable):
    """A table for a model whose columns are sparse ids.

    A frame's columns are named by their ids, and column j of a matrix is id j.
    """

    def __init__(self, table: Table, model: _core.Model) -> None:
        super().__init__(table.data)
        self.table, self.model = table, model
        labels = table.names or getattr(table.data, "columns", None)
        self.ids = None if labels is None else _ids(labels)

    def numbers_per_row(self) -> int:
        return self.table.numbers_per_row()

    def entries(self, start: int, stop: int) -> tuple[NDArray[np.uintp], Any, Floats]:
        if isinstance(self.table, SparseTable):
            offsets, columns, values = self.table.entries(start, stop)
        else:
            part = SparseTable(scipy.sparse.csr_array(self.table.chunk(start, stop)))
            offsets, columns, values = part.entries(0, part.rows)
        return offsets, columns.astype(np.uint64) if self.ids is None else self.ids[columns], values

    def add_ids(self) -> None:
        for span in self.spans():
            self.model.columns_of(self.entries(*span)[1], True)

    def chunk(self, start: int, stop: int) -> Chunk:
        offsets, ids, values = self.entries(start, stop)
        columns = self.model.columns_of(ids, False)
        return offsets, columns.clip(0).astype(np.uint32), values * (columns >= 0)


def _ids(labels: Iterable[Any]) -> NDArray[np.uint64]:
    names = [str(label) for label in labels]
    for name in names:
        if not (name.isdecimal() and int(name) < 2**64):
            raise ValueError(
                f"the model was fitted on sparse ids, and the column {name!r} is not named by one"
            )
    return np.array([int(name) for name in names], np.uint64)


def is_instance(value: Any, library: str, *classes: str) -> bool:
    """`isinstance` for the classes of a library that need not be installed."""
    module = sys.modules.get(library)
    return module is not None and isinstance(value, tuple(getattr(module, x) for x in classes))


def numeric_frame(X: Any) -> Table | None:
    """Wraps a frame in memory whose every column has a type of number."""
    table: Table
    if is_instance(X, "pandas", "DataFrame"):
        if not all(dtype.kind in _NUMERIC_KINDS + "c" for dtype in set(X.dtypes.to_numpy())):
            return None
        table = _PandasFrame(X)
    elif is_instance(X, "polars", "DataFrame"):
        if not all(x.is_numeric() or x == sys.modules["polars"].Boolean for x in set(X.dtypes)):
            return None
        table = _PolarsFrame(X)
    elif is_instance(X, "pyarrow", "Table", "RecordBatch"):
        types = sys.modules["pyarrow"].types
        tests = (types.is_floating, types.is_integer, types.is_boolean)
        if not all(any(test(dtype) for test in tests) for dtype in set(X.schema.types)):
            return None
        table = _ArrowTable(X)
    else:
        return None
    return table if table.rows and table.columns else table_of(np.empty(X.shape))


def table_of(X: Any) -> Table:
    """Wraps an array, or says why it is not a table of numbers with at least one row and column."""
    if type(X) is np.ndarray and X.ndim == 2 and X.size and X.dtype.kind in _NUMERIC_KINDS:
        return Table(X)
    if isinstance(X, np.ma.MaskedArray):
        X = np.ma.filled(X.astype(np.float64), np.nan)
    X = check_array(X, accept_sparse="csr", ensure_all_finite=False, input_name="X")
    if scipy.sparse.issparse(X):
        return SparseTable(X)
    return Table(X if X.dtype.kind in _NUMERIC_KINDS else floats(X, "X"))


def column_names(frame: Any) -> list[str] | None:
    names = frame.columns if isinstance(frame.columns, list) else frame.columns.tolist()
    are_text = {isinstance(name, str) for name in names}
    if len(are_text) > 1:
        raise TypeError("Feature names are only supported if all input features have string names")
    return names if are_text == {True} else None


def _stacked(columns: Iterable[tuple[Any, Any]]) -> Floats:
    """Named columns of any type, side by side."""
    return np.array([floats(column, f"column {name!r}") for name, column in columns]).T


def floats(values: Any, what: str) -> Floats:
    """`values` in C order, with NaN for each missing one."""
    if type(values) is not np.ndarray:
        if scipy.sparse.issparse(values):
            raise TypeError(f"{what} must be dense, not a sparse matrix")
        if isinstance(values, np.ma.MaskedArray):
            values = np.ma.filled(values.astype(np.float64), np.nan)
        array = np.asarray(_decoded(values))
        if array.dtype == object and hasattr(values, "isna"):
            array = np.where(values.isna(), np.nan, array)
        values = array
    if values.dtype.kind == "c":
        raise ValueError(f"Complex data not supported, as in {what}")
    if values.dtype.kind not in _NUMERIC_KINDS + "O":
        raise TypeError(f"{what} holds {values.dtype}, not numbers")
    try:
        floats: Floats = np.asarray(values, np.float64, order="C")
    except (TypeError, ValueError) as error:
        raise type(error)(f"{what} must hold numbers: {error}") from None
    return floats if floats.flags.aligned else floats.copy()


def _decoded(values: Any) -> Any:
    """Arrow data with no dictionaries, whose nulls NumPy's conversion would fill with a value."""
    arrow = sys.modules.get("pyarrow")
    if arrow and isinstance(values, arrow.Table | arrow.RecordBatch):
        return _stacked(zip(values.column_names, values.columns, strict=True))
    if arrow and isinstance(getattr(values, "type", None), arrow.DictionaryType):
        return values.cast(values.type.value_type)
    return values


def _float_type(dtypes: set[Any]) -> type:
    """The narrower of the two types of rows that holds all of these exactly, if either does."""
    return np.float32 if all(dtype.char in "ef" for dtype in dtypes) else np.float64
