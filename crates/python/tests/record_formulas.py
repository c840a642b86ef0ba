"""Writes statsmodels' fits of a dozen formulas to `testdata/formulas.json`, when run as a script.

The tests of Rust, the program and Python are all held to those figures.
"""

import functools
import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import statsmodels.formula.api as smf

ROOT = Path(__file__).parents[3]
DATA = ROOT.parent / "shared" / "data"
RECORD = ROOT / "testdata" / "formulas.json"
PREDICTED = 5

# The data, our formula, and patsy's if that is another.
CASES = [
    ("flights", "arr_delay ~ dep_delay * origin + log(distance) + carrier", None),
    ("flights", "log(air_time) ~ log(distance) + C(month) + I(dep_delay > 15)", None),
    ("flights", "arr_delay ~ origin * C(month, ref=6) + offset(dep_delay)",
     "I(arr_delay - dep_delay) ~ origin * C(month, Treatment(6))"),
    ("flights", "arr_delay ~ origin + origin:dep_delay + sqrt(distance) - 1", None),
    ("ames", "log(SalePrice) ~ log(`Gr Liv Area`) + Neighborhood + `Lot Frontage`", None),
    ("ames", "SalePrice ~ (`Overall Qual` + `Gr Liv Area` + `Central Air`)^2", None),
    ("ames", "sqrt(SalePrice) ~ poly(`Overall Qual`, 3) + log1p(`Garage Area`)",
     "sqrt(SalePrice) ~ `Overall Qual` + I(`Overall Qual`^2) + I(`Overall Qual`^3)"
     " + log1p(`Garage Area`)"),
    ("ames", "SalePrice ~ C(`Bldg Type`, Treatment('Duplex')) / I(`Yr Sold` - `Year Built`)", None),
    ("nlswork", "ln_wage ~ age + I(age^2) + tenure + C(year)", None),
    ("nlswork", "ln_wage ~ . - idcode - hours",
     "ln_wage ~ year + age + ttl_exp + tenure + not_smsa + south"),
    ("nlswork", "exp(ln_wage) ~ C(south) * C(not_smsa) * tenure", None),
    ("nlswork", "ln_wage ~ ttl_exp * tenure - tenure"
     " + I((hours >= 35) & (age < 30)) + exp(-age / 10)", None),
]  # fmt: skip
FUNCTIONS = {name: getattr(np, name) for name in ["log", "log1p", "sqrt", "exp"]}


@functools.cache
def table(name):
    return pd.read_csv(DATA / f"{name}.csv.gz")


def our_name(name):
    """patsy's name for a column, as ksgd writes it."""
    name = re.sub(r'Q\("([^"]*)"\)', r"`\1`", name).replace(" ** ", "^")
    name = re.sub(r"C\((\w+|`[^`]*`)(, Treatment\([^)]*\))?\)", r"\1", name)
    name = re.sub(r"\[(?:T\.)?([^]]*?)(\.0)?\]", r"=\1", name.replace("[T.True]", ""))
    name = re.sub(r"I\(`([^`]*)`(\^\d)\)", r"\1\2", name)
    return re.sub(r"(^|:)`([^`]*)`(?=$|[:=])", r"\1\2", name).replace("Intercept", "(intercept)")


def reference(data, formula, theirs):
    """statsmodels' fit. patsy makes levels before it drops rows, and takes a NaN for false."""
    theirs = re.sub(r"`([^`]*)`", r'Q("\1")', theirs or formula).replace("^", "**")
    used = [name for name in table(data) if re.search(rf"\b{name}\b", theirs)]
    rows = table(data)[used].dropna()
    fit = smf.ols(theirs, rows, eval_env=FUNCTIONS).fit(method="qr")
    offset = rows["dep_delay"] if "offset" in formula else 0
    predictions = (fit.fittedvalues + offset).reindex(range(PREDICTED))
    terms = {our_name(name): [fit.params[name], fit.bse[name]] for name in fit.params.index}
    return {
        "data": data,
        "formula": formula,
        "rows": len(rows),
        "terms": terms,
        "predictions": [None if np.isnan(value) else value for value in predictions],
    }


if __name__ == "__main__":
    lines = [json.dumps(reference(*case)) for case in CASES]
    RECORD.write_text("[\n" + ",\n".join(lines) + "\n]\n")
