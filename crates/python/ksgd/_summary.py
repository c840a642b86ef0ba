"""What a fit found, for a terminal, a notebook or further work."""

from __future__ import annotations

import html
import json
import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ._tables import Floats

_HEADINGS = {
    "estimate": "estimate",
    "std_error": "std error",
    "t": "t",
    "p_value": "p",
    "low": "2.5%",
    "high": "97.5%",
}
_MOST_SHOWN = 100


@dataclass(frozen=True, eq=False)
class _Fields:
    """The fields of the program's `--json`, each also as an attribute, with NaN for null."""

    fields: dict[str, Any] = field(default_factory=dict, repr=False, kw_only=True)

    def __getattr__(self, name: str) -> Any:
        if name not in (fields := self.__dict__.get("fields", {})):
            raise AttributeError(f"{type(self).__name__} has no attribute {name!r}")
        return math.nan if fields[name] is None else fields[name]

    def __dir__(self) -> list[str]:
        return sorted({*super().__dir__(), *self.fields})


@dataclass(frozen=True, eq=False)
class TargetSummary(_Fields):
    """The fit of one target. A figure that is not valid for this fit is NaN.

    The arrays have an entry for each of `terms`: the intercept, if there is one, then the columns.
    `low` and `high` are the ends of the 95% confidence intervals.
    """

    name: str
    terms: list[str]
    estimate: Floats
    std_error: Floats
    t: Floats
    p_value: Floats
    low: Floats
    high: Floats
    r2: float
    adjusted_r2: float
    f_statistic: float
    f_p_value: float
    residual_sd: float
    residual_df: float
    rank: float
    condition: float
    alpha: float

    def to_pandas(self) -> Any:
        """The table of terms, as a frame."""
        import pandas

        return pandas.DataFrame({name: getattr(self, name) for name in _HEADINGS}, self.terms)


@dataclass(frozen=True, eq=False, repr=False)
class Summary(_Fields):
    """What a fit found. It shows as a table for each target."""

    method: str
    rows: int
    targets: list[TargetSummary]
    text: str
    _forms: dict[str, str] = field(default_factory=dict)

    @classmethod
    def of(cls, forms: dict[str, str], targets: list[dict[str, Any]]) -> Summary:
        """The summary whose parts the native model gives."""
        fields = json.loads(forms["json"])
        own = fields.get("targets", {})
        fits = [TargetSummary(**fit, fields=own.get(fit["name"], fields)) for fit in targets]
        return cls(fields["method"], fields["rows"], fits, forms["text"], forms, fields=fields)

    def to_csv(self) -> str:
        """The table as CSV, as the program writes it."""
        return self._forms["csv"]

    def to_markdown(self) -> str:
        """The table as Markdown."""
        return self._forms["markdown"]

    def to_latex(self) -> str:
        """The table as LaTeX."""
        return self._forms["latex"]

    def __repr__(self) -> str:
        return self.text

    def _repr_html_(self) -> str:
        paragraphs = [html.escape(part).replace("\n", "<br>") for part in self.text.split("\n\n")]
        # A plain fit has three for each target: a title, the table, and notes.
        if len(paragraphs) != 3 * len(self.targets):
            return f"<pre>{html.escape(self.text)}</pre>"
        is_normal = self.fields.get("family", "gaussian") != "gaussian"
        headings = {**_HEADINGS, "t": "z" if is_normal else "t"}
        parts = zip(paragraphs[::3], self.targets, paragraphs[2::3], strict=True)
        return "".join(
            f"<p><b>{title}</b></p><table>{_table(target, headings)}</table><p>{notes}</p>"
            for title, target, notes in parts
        )


def _table(target: TargetSummary, headings: dict[str, str]) -> str:
    shown = [name for name in _HEADINGS if not np.isnan(getattr(target, name)).all()]
    lines = ["<th></th>" + "".join(f"<th>{headings[name]}</th>" for name in shown)]
    for index, term in enumerate(target.terms[:_MOST_SHOWN]):
        figures = [getattr(target, name)[index] for name in shown]
        cells = "".join("<td></td>" if math.isnan(x) else f"<td>{x:.5g}</td>" for x in figures)
        lines.append(f"<th>{html.escape(term)}</th>{cells}")
    if len(target.terms) > _MOST_SHOWN:
        lines.append(f"<td>and {len(target.terms) - _MOST_SHOWN} more columns</td>")
    return "".join(f"<tr>{line}</tr>" for line in lines)
