"""Writes a table and patsy's model matrices for it to `testdata/model_matrix.json`, as a script.

The tests of Rust, the program and Python are all held to those entries.
"""

import json
import re

import numpy as np
import pandas as pd
import patsy
from record_formulas import FUNCTIONS, ROOT, our_name

# Our terms, and patsy's if they are others.
CASES = [
    ("town * x + log(z) + sqrt(z):x", None),
    ("C(k, ref=10) * town + I((x > 0) & (z < 5))",
     "C(k, Treatment(10)) * town + I((x > 0) & (z < 5))"),
    ("town + town:x + poly(z, 2) - 1", "town + town:x + z + I(z**2) - 1"),
    ("(x + z + flag)^2 + exp(-z / 4) + log1p(z)", None),
    ("C(month(day)) + weekday(day) + hour(day):x", None),
]  # fmt: skip
DATE_PARTS = {
    "month": lambda day: pd.to_datetime(day).dt.month,
    "weekday": lambda day: pd.to_datetime(day).dt.day_of_week + 1,
    "hour": lambda day: pd.to_datetime(day).dt.hour,
}


def table():
    random, i = np.random.default_rng(0), np.arange(24)
    days = pd.Timestamp("2024-01-25") + pd.to_timedelta(random.integers(1400, size=24), "h")
    towns = np.array(["Colo", "Évora", "Ames"])[i % 3]
    x, z = random.normal(size=24).round(2), random.uniform(1, 9, 24).round(1)
    flags, k = random.integers(2, size=24), np.array([10, 2, 7])[i // 8]
    return pd.DataFrame(
        {"town": towns, "k": k, "x": x, "z": z, "flag": flags, "day": days.astype(str)}
    )


def columns(rows, ours, theirs):
    names = patsy.EvalEnvironment([FUNCTIONS | DATE_PARTS])
    terms = (theirs or ours).replace("^", "**")
    matrix = patsy.dmatrix(terms, rows, eval_env=names, return_type="dataframe")

    def renamed(name):
        name = our_name(re.sub(r"C\((month\(day\))\)", r"\1", name))
        return name.replace("I(z^2)", "z^2")

    return {
        renamed(name): column.tolist() for name, column in matrix.items() if name != "Intercept"
    }


if __name__ == "__main__":
    rows = table()
    cases = ",\n".join(json.dumps({"terms": x[0], "columns": columns(rows, *x)}) for x in CASES)
    text = f'{{"table": {json.dumps(rows.to_csv(index=False))},\n"cases": [\n{cases}\n]}}\n'
    (ROOT / "testdata" / "model_matrix.json").write_text(text)
