"""The targets and weights that come beside a table."""

from __future__ import annotations

import itertools
import sys
from typing import Any, Literal

import numpy as np

from . import _core
from ._tables import Floats, floats

# The metadata of a model whose one target came as a matrix of one column.
MATRIX_KEY = "python.y_is_matrix"


class Labels:
    """The targets, as a matrix with a row for each row of the table `X`, and the weights."""

    kind: Literal["number", "text"] = "number"

    def __init__(
        self, X: Any, y: Any, sample_weight: Any, rows: int | None, targets: Floats | None = None
    ) -> None:
        if y is None:
            raise ValueError("this estimator requires y to be passed, but the target y is None")
        targets = floats(y, "y") if targets is None else targets
        if targets.ndim not in (1, 2) or not targets.size:
            raise ValueError(
                f"y must be a vector or a matrix of targets; its shape is {targets.shape}"
            )
        if rows not in (None, len(targets)):
            raise ValueError(f"X has {rows} rows, but y has {len(targets)}")
        rows = len(targets)
        self.y = y
        self.is_matrix = targets.ndim == 2
        self.targets = targets.reshape(rows, -1)
        self.weights = None if sample_weight is None else _weights(sample_weight, rows)
        if sample_weight is not None or type(y) is not np.ndarray:
            check_aligned(X=X, y=y, sample_weight=sample_weight)

    def names(self) -> list[str] | None:
        y = self.y
        if self.is_matrix:
            names = getattr(y, "column_names", None) or getattr(y, "columns", ())
        else:
            names = [getattr(y, "name", "")]
        is_named = len(names) > 0 and all(isinstance(name, str) and name for name in names)
        return list(names) if is_named else None

    def target_names(self) -> list[str]:
        """What a new model calls the targets."""
        count = self.targets.shape[1]
        return self.names() or (["y"] if count == 1 else [f"y{x + 1}" for x in range(count)])

    def part(self, start: int, stop: int) -> tuple[Floats, Floats | None]:
        return self.targets[start:stop], None if self.weights is None else self.weights[start:stop]

    def columns(self, start: int, stop: int) -> list[_core.Column]:
        """Some rows of the targets, as a frame's columns."""
        return list(map(_core.Column.of_numbers, np.ascontiguousarray(self.targets[start:stop].T)))

    def parameters(self) -> dict[str, Any]:
        """What the targets settle for a new model."""
        return {}

    def mark(self, model: _core.Model) -> None:
        """Leaves in a new model what it needs to give predictions the form of `y`."""
        if self.is_matrix and self.targets.shape[1] == 1:
            model.set_metadata(MATRIX_KEY, "true")

    def check_targets(self, model: _core.Model) -> None:
        """Refuses targets that are not the model's."""
        expected, found = model.shape()[1], self.targets.shape[1]
        if found != expected:
            raise ValueError(f"y has {found} target(s), but the model has {expected}")
        if found > 1 and (names := self.names()):
            known = model.target_names()
            if names != known and set(names) & set(known):
                raise ValueError(f"the targets in y are {names}, but the model's are {known}")


def check_aligned(**arguments: Any) -> None:
    """Refuses pandas arguments whose indexes say that their rows are not the same rows."""
    if not (pandas := sys.modules.get("pandas")):
        return
    indexes = [
        (name, argument.index)
        for name, argument in arguments.items()
        if isinstance(argument, pandas.DataFrame | pandas.Series)
    ]
    for (one, first), (other, second) in itertools.combinations(indexes, 2):
        if first.equals(second):
            continue
        # An index that counts from 0, as a transformer leaves it, says nothing of the rows
        # unless the other holds the same numbers in another order.
        counting = pandas.RangeIndex(len(first))
        is_unlabelled = first.equals(counting) or second.equals(counting)
        if is_unlabelled and not (first.isin(second).all() and second.isin(first).all()):
            continue
        raise ValueError(
            f"the rows of {one} and {other} do not line up: their indexes differ. Give "
            f"{other}.loc[{one}.index] to pair them by label, or {other}.to_numpy() by position"
        )


def _weights(sample_weight: Any, rows: int) -> Floats:
    weights = floats(sample_weight, "sample_weight")
    if weights.ndim == 0:
        return np.full(rows, weights)
    if weights.shape != (rows,):
        raise ValueError(f"sample_weight.shape == {weights.shape}, expected {(rows,)}")
    return weights
