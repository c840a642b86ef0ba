"""Each tool's held-out R² after one pass with its defaults, on raw columns in shuffled order."""

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import polars as pl
import polars_ds
import river.linear_model
import river.preprocessing
import scipy.sparse
from problems import Array, Bench, vowpal_wabbit
from sklearn.linear_model import SGDRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from ksgd import KSGDRegressor

DENSE_SETS = ["california", "casp", "cpu_act", "elevators", "gas", "pol"]

# Takes the training rows, their targets and the test rows, and returns the predictions.
Tool = Callable[[Any, Array, Any], Any]


def estimator(model: Any, x: Any, y: Array, test: Any) -> Any:
    return model.fit(x, y).predict(test)


def scaled_sgd(x: Any, y: Array, test: Any) -> Any:
    scaler = StandardScaler(with_mean=not scipy.sparse.issparse(x))
    return estimator(
        make_pipeline(scaler, SGDRegressor(max_iter=1, tol=None, random_state=0)), x, y, test
    )


def wabbit(bench: Bench, x: Any, y: Array, test: Any) -> Any:
    model, predictions = str(bench.folder / "accuracy.model"), bench.folder / "predictions"
    vowpal_wabbit(bench.write_sparse("train.vw", x, y, " | "), "-f", model)
    unlabelled = bench.write_sparse("test.vw", test, np.zeros(test.shape[0]), " | ")
    vowpal_wabbit(unlabelled, "-t", "-i", model, "-p", str(predictions))
    return np.loadtxt(predictions)


def river_pipeline(x: Any, y: Array, test: Any) -> Any:
    if scipy.sparse.issparse(x):
        return None
    model = river.preprocessing.StandardScaler() | river.linear_model.LinearRegression()
    for row, target in zip(x.tolist(), y.tolist(), strict=True):
        model.learn_one(dict(enumerate(row)), target)
    return [model.predict_one(dict(enumerate(row))) for row in test.tolist()]


def recursive_least_squares(x: Any, y: Array, test: Any) -> Any:
    if scipy.sparse.issparse(x):
        return None
    frame = pl.DataFrame(x).with_columns(y=y)
    fit = polars_ds.recursive_lin_reg(
        *frame.columns[:-1], target="y", start_with=1000, add_bias=True
    )
    *slopes, intercept = frame.select(fit).to_series()[-1]["coeffs"]
    return test @ slopes + intercept


def least_squares(x: Any, y: Array, test: Any) -> Any:
    if scipy.sparse.issparse(x):
        return None
    mean, sd = x.mean(axis=0), x.std(axis=0)
    return (test - mean) / sd @ np.linalg.lstsq((x - mean) / sd, y, rcond=1e-10)[0] + y.mean()


def table(bench: Bench) -> str:
    tools: dict[str, Tool] = {
        "ksgd": partial(estimator, KSGDRegressor()),
        "reduced": partial(estimator, KSGDRegressor(method="reduced")),
        "SGDRegressor": partial(estimator, SGDRegressor(max_iter=1, tol=None, random_state=0)),
        "scaler+SGD": scaled_sgd,
        "VW": partial(wabbit, bench),
        "scaler+River": river_pipeline,
        "polars_ds": recursive_least_squares,
        "numpy-lstsq": least_squares,
    }
    problems = {}
    for name in DENSE_SETS:
        rows = (
            pd.read_csv(bench.data(f"{name}.csv.gz"))
            .select_dtypes("number")
            .dropna()
            .to_numpy(float)
        )
        problems[name] = rows[:, :-1], rows[:, -1]
    problems["clothing_reviews"] = bench.reviews()

    lines = ["", __doc__ or "", f"{'':<17}" + "".join(f"{name:>14}" for name in tools)]
    for name, (x, y) in problems.items():
        train, test = np.split(np.random.default_rng(0).permutation(len(y)), [len(y) * 4 // 5])
        line = f"{name:<17}"
        for tool in tools.values():
            with warnings.catch_warnings(action="ignore"):
                predictions = tool(x[train], y[train], x[test])
            r2 = (
                None
                if predictions is None
                else 1 - np.mean((y[test] - predictions) ** 2) / np.var(y[test])
            )
            line += f"{'-' if r2 is None else format(r2, '.3f' if r2 > -10 else '.0e'):>14}"
        lines.append(line)
    return "\n".join(lines)
