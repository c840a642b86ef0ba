"""A fit for each group, and for each row."""

from __future__ import annotations

import datetime
import importlib
import sys
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from . import _core, _options
from ._examples import Roles, source_of, warn
from ._fit import Names
from ._frames import frame_of, is_frame
from ._options import listed
from ._tables import Floats, is_instance

Length: TypeAlias = float | str | datetime.timedelta | None


def by_group(
    data: Any,
    formula: str,
    *,
    group: Names,
    weight: str | None = None,
    statistics: bool = False,
    **options: Any,
) -> Any:
    """One least-squares fit for each group, as a frame with a row for each, in the keys' order.

    Its columns are the keys, `intercept`, one for each term, and `rows`. What a group's rows do
    not determine is null, or NaN in pandas.

    Parameters
    ----------
    data : frame
        A pandas or Polars frame, or an Arrow table or stream. The result is of the same kind.
    formula : str
        Such as `ret ~ market`.
    group : str or list of str
        The columns of the keys.
    weight : str
        The column of the rows' weights.
    statistics : bool
        Adds `r2` and, unless weights decay, `residual_sd` and `se_` for each coefficient.
    **options
        `min_rows`, `missing`, `na` and `n_jobs`; and for the fit at each group's last row, those
        of `rolling`.

    Examples
    --------
    >>> import pandas as pd
    >>> data = pd.DataFrame({"g": list("abab"), "x": [1, 1, 2, 2], "y": [3, 5, 5, 4]})
    >>> by_group(data, "y ~ x", group="g")
       g  intercept    x  rows
    0  a        1.0  2.0     2
    1  b        6.0 -1.0     2
    """
    if not listed(group):
        raise ValueError("group must name a column; ksgd.fit makes one fit of all the rows")
    data, source, parameters = _prepare(data, weight, formula=formula, group=group, **options)
    columns, first_rows, notes = _core.by_group(source, parameters, statistics)
    warn(notes)
    values: dict[str, Any] = dict(columns)
    # A term that is called `rows` comes first, and the count then has a longer name.
    count = [name for name in values if name.rstrip("_") == "rows"][-1]
    values[count] = values[count].astype(int)
    return _table(data, listed(group), np.array(first_rows, np.int64), values)


def rolling(
    data: Any,
    formula: str,
    *,
    group: Names = None,
    time: str | None = None,
    window: Length = None,
    half_life: Length = None,
    min_rows: int | None = None,
    weight: str | None = None,
    statistics: bool = False,
    **options: Any,
) -> Any:
    """For each row, the least-squares fit of its group's latest rows up to and including it.

    The result has a row for each row of `data`, in its order: the keys and the time, `intercept`,
    a column for each term, and `prediction`, from the fit before the row was learned. What the
    rows do not determine is null, or NaN in pandas.

    Parameters
    ----------
    data, formula, group, weight, statistics
        As for `by_group`.
    time : str
        A column of dates or numbers, which must not go back within a group.
    window, half_life : number, str or timedelta
        A count of rows or, with `time`, a length in its units, such as "30d" for dates. A window
        in time holds (t - window, t]. With neither, each fit has all the rows so far.
    min_rows : int
        The fewest rows of a fit. By default it is the whole window if that is in rows, or else 1.
    **options
        `forgetting`, `missing`, `na` and `n_jobs`.

    Examples
    --------
    >>> import pandas as pd
    >>> rolling(pd.DataFrame({"x": [1, 2, 3], "y": [3, 5, 9]}), "y ~ x", window=2)
       intercept    x  prediction
    0        NaN  NaN         NaN
    1        1.0  2.0         NaN
    2       -3.0  4.0         7.0
    """
    options |= {"time": time, "window": window, "half_life": half_life, "min_rows": min_rows}
    data, source, parameters = _prepare(data, weight, formula=formula, group=group, **options)
    columns, notes = _core.rolling(source, parameters, statistics, len(data))
    warn(notes)
    return _table(data, list(dict.fromkeys(listed(group) + listed(time))), None, dict(columns))


def _prepare(
    data: Any, weight: str | None, **options: Any
) -> tuple[Any, _core.Source, list[tuple[str, str]]]:
    """The frame in memory, its rows for the library, and the options as text."""
    if not is_frame(data):
        raise TypeError(f"data must be a frame or an Arrow stream, not {type(data).__name__}")
    if is_instance(data, "polars", "LazyFrame"):
        data = data.collect()
    elif not any(is_instance(data, library, "DataFrame") for library in ("pandas", "polars")):
        data = importlib.import_module("pyarrow").table(data)
    for name in options.keys() - _options.DEFAULTS.keys():
        raise TypeError(f"there is no option {name!r}")
    given = {name: _plain(value) for name, value in options.items() if value is not None}
    frame = frame_of(data)
    # A clock that is put back would make time go back, but a formula's hour() wants that clock.
    if (time := options.get("time")) and f"({time})" not in options["formula"].replace(" ", ""):
        frame.in_utc = time
    kinds = frame.kinds(True, listed(options.get("na")))
    return data, source_of(frame, kinds, Roles(weight=weight)), _options.texts(given)


def _plain(value: Any) -> Any:
    return f"{value.total_seconds():f}s" if isinstance(value, datetime.timedelta) else value


def _table(
    data: Any, keys: list[str], rows: NDArray[np.int64] | None, values: dict[str, Floats]
) -> Any:
    """A frame of `data`'s kind: its columns `keys` at these rows or at all, and then `values`."""
    if is_instance(data, "pandas", "DataFrame"):
        columns = {x: (data[x] if x in data else data.index.get_level_values(x)) for x in keys}
        if rows is not None:
            columns = {name: column.array.take(rows) for name, column in columns.items()}
        else:
            columns = {
                name: column.array.copy() for name, column in columns.items() if name in data
            }
        index = data.index if rows is None else None
        return sys.modules["pandas"].DataFrame(columns | values, index=index, copy=False)
    if is_instance(data, "polars", "DataFrame"):
        polars = sys.modules["polars"]
        labels = [data[name] if rows is None else data[name].gather(rows) for name in keys]
        numbers = [polars.Series(name, x, nan_to_null=True) for name, x in values.items()]
        return polars.DataFrame(labels + numbers)
    arrow = sys.modules["pyarrow"]
    taken = None if rows is None else arrow.array(rows)
    labels = [data[name] if taken is None else data[name].take(taken) for name in keys]
    numbers = [arrow.array(x, from_pandas=True) for x in values.values()]
    return arrow.table(labels + numbers, names=[*keys, *values])
