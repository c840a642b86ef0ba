"""Fitting a table, wherever it is, as the program does."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import Any, TypeAlias

from . import _core, _learning, dask
from ._examples import FrameExamples, Roles, TableExamples
from ._frames import frame_of, is_frame
from ._learning import Progress
from ._loading import estimator_of
from ._options import DEFAULTS, listed, texts

Names: TypeAlias = str | Sequence[str] | None

_READING = ("format", "delimiter", "decimal", "header", "skip", "encoding", "quotes")


def fit(
    data: Any,
    formula: str | None = None,
    *,
    target: Names = None,
    weight: str | None = None,
    use: Names = None,
    ignore: Names = None,
    text: Names = None,
    numeric: Names = None,
    progress: Progress = False,
    **options: Any,
) -> Any:
    """Fits a table, and returns the estimator.

    That is a `KSGDClassifier` for a text target or the family `binomial`, and otherwise a
    `KSGDRegressor`. A row that lacks a number is skipped, with a warning.

    Parameters
    ----------
    data : frame, Arrow stream, path or list of paths
        A pandas, Polars or Dask frame; anything with `__arrow_c_stream__`; or files and folders of
        any format that the program reads. Streams and files may be larger than memory.
    formula : str
        Such as `log(price) ~ rooms + town`. Without one, the target is the last column or
        `target`, and the others are the features.
    target, weight, use, ignore, text, numeric : str or list of str
        Columns, as for the program's flags of these names.
    progress : bool or callable
        True for a progress bar, or a function of the rows done and their total, which is None for
        a stream. For files both are bytes. Dask has its own.
    **options
        The estimator's parameters. For files there are also `format`, `delimiter`, `decimal`,
        `header`, `skip`, `encoding` and `quotes`, which are otherwise worked out from their start.

    Examples
    --------
    >>> import pandas as pd
    >>> houses = pd.DataFrame({"town": ["Ames", "Boone"] * 2, "price": [200, 100, 220, 120]})
    >>> model = fit(houses, "price ~ town")
    >>> model.term_names_, model.coef_.round(6)
    (['town=Boone'], array([-100.]))
    """
    reading = {name: options.pop(name, None) for name in _READING}
    for unknown in options.keys() - DEFAULTS.keys():
        raise TypeError(f"fit() got an unexpected keyword argument {unknown!r}")
    parameters = {**DEFAULTS, **options, "formula": formula}
    roles = Roles(
        listed(target), weight, listed(use), listed(ignore), listed(text), listed(numeric)
    )
    paths = [data] if isinstance(data, str | os.PathLike) else data
    if isinstance(paths, list | tuple) and all(isinstance(x, str | os.PathLike) for x in paths):
        source = _core.Source.of_files([os.path.expanduser(x) for x in paths], reading, roles)
        examples = TableExamples(source, source.bytes(), unit="B")
        return estimator_of(_learning.fit(parameters, examples, progress), parameters)
    for name in (name for name, value in reading.items() if value is not None):
        raise TypeError(f"{name} is for files, and data is a {type(data).__name__}")
    if hasattr(data, "map_partitions"):
        model = dask.fit_table(parameters, data, roles)
    elif is_frame(data):
        frame = frame_of(data)
        if formula is not None:
            frame.in_use = _core.Source.fields_in_use(frame.names, texts(parameters), roles)
        kinds = frame.kinds(True, listed(parameters["na"]))
        model = _learning.fit(parameters, FrameExamples(frame, kinds, roles), progress)
    else:
        raise TypeError(
            f"data must be a frame, an Arrow stream or paths, not {type(data).__name__}; "
            "KSGDRegressor takes arrays"
        )
    return estimator_of(model, parameters)
