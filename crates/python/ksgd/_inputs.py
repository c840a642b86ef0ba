"""Which way an estimator's arguments take to its model: as a matrix, or through the design."""

from __future__ import annotations

from typing import Any

import numpy as np
from sklearn.utils.validation import validate_data

from . import _core
from ._examples import (
    STRICT_KEY,
    Examples,
    FrameExamples,
    LabelledFrame,
    MatrixExamples,
    Roles,
    source_of,
)
from ._frames import ArrayFrame, Frame, Kind, frame_of, is_frame
from ._labels import Labels
from ._options import listed
from ._tables import SparseTable, Table, numeric_frame, table_of


class Features:
    """`X`, for a `model` of `estimator` that may still be without columns."""

    def __init__(self, estimator: Any, X: Any, model: _core.Model, as_matrix: bool = False) -> None:
        self.estimator, self.X, self.model = estimator, X, model
        self.is_frame = type(X) is not np.ndarray and is_frame(X)
        self.table: Table | None = numeric_frame(X) if self.is_frame else table_of(X)
        self.frame: Frame | None = None
        if self.table is None or not (self._is_model_matrix(self.table) or as_matrix):
            self.frame = frame_of(X) if self._is_read_as_frame() else self._array_frame()

    @property
    def rows(self) -> int | None:
        return self.frame.rows if self.frame else self.matrix.rows

    @property
    def matrix(self) -> Table:
        assert self.table is not None
        return self.table

    def _is_model_matrix(self, table: Table) -> bool:
        model, estimator = self.model, self.estimator
        if not model.has_design():
            has_rules = estimator.missing is not None or estimator.na is not None
            return not has_rules or model.has_ids() or isinstance(table, SparseTable)
        if estimator.formula is not None:
            return False
        if model.needs_frames():
            # The columns that the design would make, such as `town=Ames`, serve as they are.
            names = table.names
            return model.takes(table.columns, names) if names else table.columns == model.shape()[0]
        has_rules = estimator.missing is not None or estimator.na is not None
        return isinstance(table, SparseTable) or not (has_rules or self.is_frame)

    def _is_read_as_frame(self) -> bool:
        return self.is_frame and (self.table is None or self.table.names is not None)

    def _array_frame(self) -> Frame:
        if isinstance(self.table, SparseTable):
            raise TypeError("this model needs a frame with named columns, not a sparse matrix")
        return ArrayFrame(self.matrix)

    def check_columns(self) -> None:
        """A model that came from no table wants its own columns, in their order."""
        if self.frame is None:
            columns, names = self.matrix.columns, self.matrix.names
        elif self.model.has_design() or self.model.has_ids():
            return
        else:
            columns = self.frame.columns
            names = self.frame.names[:columns] if self.frame.is_named else None
        if not self.model.takes(columns, names) and not self.model.needs_frames():
            # scikit-learn words the error, or the warning if only one side has names.
            validate_data(self.estimator, self.X, reset=False, skip_check_array=True)

    def source(self) -> _core.Source:
        """The rows to be predicted."""
        assert self.frame is not None
        return source_of(self.frame, self.kinds(False), self._roles())

    def kinds(self, is_whole: bool) -> list[Kind]:
        assert self.frame is not None
        kinds = self.frame.kinds(is_whole, listed(self.estimator.na))
        # Only all the rows can show that text never repeats, and a feature was given to be used.
        can_tell = is_whole and self.frame.rows is not None
        return kinds if can_tell else ["text" if x == "identifier" else x for x in kinds]

    def examples(
        self, labels: Labels | None, is_whole: bool, kinds: list[Kind] | None = None
    ) -> Examples:
        """These rows with their labels, or with None if the frame has those among its columns."""
        if self.frame is None:
            assert labels is not None
            if self.estimator.na is not None and not self.model.shape()[0]:
                raise ValueError("na needs a frame or a dense array, and no return_coef")
            return MatrixExamples(self.matrix, labels)
        frame, roles, kinds = self.frame, self._roles(), kinds or self.kinds(is_whole)
        if labels is None:
            return FrameExamples(frame, kinds, roles)
        model, has_formula = self.model, self.estimator.formula is not None
        written, tilde, _ = (self.estimator.formula or "").partition("~")
        has_targets = model.shape()[0] or model.knows_fields() or (tilde and written.strip())
        targets = model.target_variables() if has_targets else labels.target_names()
        if (found := len(labels.columns(0, 0))) != len(targets):
            raise ValueError(f"y has {found} target(s), but the model has {len(targets)}")
        weight = model.weight_variable()
        # A model that has had weights goes on with the frame's own, or else with 1.
        is_weighed = labels.weights is not None or (weight and weight not in frame.names)
        names = [*targets, weight or "sample_weight"] if is_weighed else targets
        variables = model.variables()
        if not model.needs_frames():
            # Only a formula or an option can ask for a level of the index.
            frame.names = frame.names[: frame.columns]
        is_undefined = not (variables or has_formula)
        labelled = LabelledFrame(
            frame, labels, names, lambda name: is_undefined or name in variables
        )
        roles.target = labelled.label_names[: len(targets)]
        roles.weight = labelled.label_names[-1] if is_weighed else None
        return FrameExamples(labelled, labelled.with_labels(kinds), roles)

    def _roles(self) -> Roles:
        """Without a formula or a rule for them, missing numbers are refused, unless the model was
        first fitted by the program or by `ksgd.fit`."""
        model, estimator = self.model, self.estimator
        is_ours = not model.knows_fields() or model.metadata(STRICT_KEY) is not None
        return Roles(
            refuses_missing=is_ours and estimator.missing is None and estimator.formula is None
        )
