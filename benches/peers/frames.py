"""Formulas on frames and dicts through Python, from ten rows to millions."""

import subprocess
import sys
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import polars as pl
import polars_ds
import pyarrow
from contest import Cases, Contest, Rival
from problems import gaussian
from river.compose import Select
from river.linear_model import LinearRegression
from river.preprocessing import OneHotEncoder
from statsmodels.formula.api import ols

import ksgd

FORMS: dict[str, Any] = {
    "pandas": lambda frame: frame,
    "objects": lambda frame: frame.astype({"town": object}),
    "categories": lambda frame: frame.astype({"town": "category"}),
    "polars": pl.from_pandas,
    "arrow": pyarrow.table,
}
TOWNS = [f"town {level:02}" for level in range(30)]
A, B = pl.col("a"), pl.col("b")
IN_TOWN = [pl.col("town") == town for town in TOWNS[1:]]
# Each formula, and its terms for Polars.
FORMULAS = {
    "numbers": ("y ~ a + b", [A, B]),
    "functions": ("y ~ a + b + exp(b) + I(a^2) + a:b", [A, B, B.exp(), A**2, A * B]),
    "text": ("y ~ a + town", [A, *IN_TOWN]),
    "slopes": ("y ~ a * town", [A, *IN_TOWN, *(A * flag for flag in IN_TOWN)]),
}
agree = partial(np.testing.assert_allclose, atol=1e-6)


def cases() -> Cases:
    found: Cases = {f"frame/{x}/pandas": partial(fit, x, "pandas", 200_000) for x in FORMULAS}
    found |= {f"frame/text/{form}": partial(fit, "text", form, 200_000) for form in FORMS}
    found["frame/numbers/two-million-rows"] = partial(fit, "numbers", "pandas", 2_000_000)
    found["frame/text/two-million-rows"] = partial(fit, "text", "polars", 2_000_000)
    for form in ("pandas", "polars"):
        found[f"frame/numbers/ten-rows/{form}"] = partial(fit, "numbers", form, 10)
    for rows in (10, 50_000):
        found[f"frame/predict/rows={rows}"] = partial(predict, rows)
    found["frame/learn-one/text"] = partial(learn_one, None)
    found["frame/learn-one/formula"] = partial(learn_one, "y ~ a + b + town")
    found["frame/learn-one/keys=2000"] = partial(one_hot, 2000)
    found["frame/import"] = importing
    return found


def table(rows: int) -> Any:
    x, y = gaussian(rows, 2)
    towns = pd.array(TOWNS).take(np.random.default_rng(0).integers(len(TOWNS), size=rows))
    return pd.DataFrame({"a": x[:, 0], "b": x[:, 1], "town": towns, "y": y})


def fit(name: str, form: str, rows: int) -> Contest:
    """The rival always has a Polars frame, and is told the levels."""
    (formula, terms), frame = FORMULAS[name], table(rows)
    ours, theirs = FORMS[form](frame), pl.from_pandas(frame)
    columns = [term.cast(pl.Float64).alias(f"x{j}") for j, term in enumerate(terms)]
    slopes = polars_ds.lin_reg(*columns, target="y", add_bias=True)
    rival = Rival("polars_ds", [lambda: theirs.select(slopes).item()[:-1].to_numpy()])
    return Contest(rows, 32, lambda: ksgd.fit(ours, formula).coef_, [rival], agree)


def predict(rows: int) -> Contest:
    formula, known, frame = FORMULAS["text"][0], table(1000), table(rows)
    ours, theirs = ksgd.fit(known, formula), ols(formula, known).fit()
    rival = Rival("statsmodels", [lambda: theirs.predict(frame)])
    return Contest(rows, 32, lambda: ours.predict(frame), [rival], agree)


def learn_one(formula: str | None) -> Contest:
    frame = table(3000)
    rows = list(zip(frame.drop(columns="y").to_dict("records"), frame["y"], strict=True))

    def learn(model: Any) -> None:
        for features, target in rows:
            model.learn_one(features, target)
        assert abs(model.predict_one(rows[0][0]) - rows[0][1]) < 0.5

    def pipeline() -> Any:
        return ((Select("town") | OneHotEncoder()) + Select("a", "b")) | LinearRegression()

    rival = Rival("River-SGD", [lambda: learn(pipeline())])
    return Contest(len(rows), 32, lambda: learn(ksgd.KSGDRegressor(formula=formula)), [rival])


def one_hot(keys: int) -> Contest:
    """Each row has two of the keys, and is predicted and then learned."""
    random = np.random.default_rng(0)
    pairs = random.integers(keys // 2, size=(3 * keys // 2, 2)) + np.array([0, keys // 2])
    y = random.standard_normal(keys)[pairs].sum(axis=1) + random.standard_normal(len(pairs))
    rows = [dict.fromkeys(map(str, pair), 1.0) for pair in pairs.tolist()]

    def errors(model: Any) -> list[float]:
        found = []
        for features, target in zip(rows, y.tolist(), strict=True):
            found.append(target - model.predict_one(features))
            model.learn_one(features, target)
        return found

    def is_no_worse(ours: list[float], theirs: list[float]) -> None:
        assert np.var(ours) < np.var(theirs)

    rival = Rival("River-SGD", [lambda: errors(LinearRegression())])
    return Contest(len(y), 24, lambda: errors(ksgd.KSGDRegressor()), [rival], is_no_worse)


def importing() -> Contest:
    def run(module: str) -> None:
        subprocess.run([sys.executable, "-c", f"import {module}"], check=True)

    rival = Rival("sklearn.linear_model", [partial(run, "sklearn.linear_model")])
    return Contest(1, 0, partial(run, "ksgd"), [rival])
