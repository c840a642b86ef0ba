"""Each feature through Python, on shapes that nothing was tuned to."""

import pickle
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import polars as pl
from contest import Cases, Contest, Rival
from problems import NUMBERS, gaussian, normal_equations, one_pass_sgd, problem
from sklearn.linear_model import LinearRegression
from sparse_rows import in_memory

from ksgd import KSGDRegressor

LAYOUTS: dict[str, Any] = {
    "c": np.asarray,
    "fortran": np.asfortranarray,
    "float32": partial(np.asarray, dtype=np.float32),
    "pandas": pd.DataFrame,
    # Each column in an array of its own, as `read_csv` leaves them.
    "pandas-apart": lambda x: pd.DataFrame(dict(enumerate(map(np.copy, x.T))), copy=False),
    "polars": pl.DataFrame,
}
FEATURES: dict[str, dict[str, Any]] = {
    "forgetting": {"forgetting": 0.9999},
    "window": {"window": 1000},
    "alpha-auto": {"alpha": "auto"},
}
METHODS = ("full", "reduced")


def cases() -> Cases:
    found: Cases = {}
    for p in (1, 3, 17, 333):
        for layout in LAYOUTS if p > 3 else ["c"]:
            found[f"python/predict/{layout}/p={p}"] = partial(predict, p, layout)
            for method in METHODS:
                found[f"python/{method}/{layout}/p={p}"] = partial(fit, method, p, layout)
        if p > 3:
            found |= features(p)
    for p in (4097, 50_000, 1_000_000):
        for method in ("sketch", "reduced"):
            found[f"python/{method}/c/p={p}"] = partial(fit, method, p, "c")
    for method in METHODS:
        found[f"python/{method}/ten-rows/p=3"] = partial(fit, method, 3, "c", 10)
        found[f"python/{method}/ten-million-rows/p=3"] = partial(fit, method, 3, "c", 10_000_000)
    found["python/pickle/sketch/p=50000"] = partial(pickling, "sketch", 50_000)
    for p, non_zeros in ((333, 100), (200_000, 17), (10_000_000, 60)):
        found[f"python/auto/sparse/p={p}/nnz={non_zeros}"] = partial(in_memory, p, non_zeros)
    for p in (333, 50_000):
        found[f"python/growth/p={p}"] = partial(growth, p)
    return found


def features(p: int) -> Cases:
    names = [*FEATURES, "weights", "targets", "summary"]
    found: Cases = {f"python/{name}/p={p}": partial(feature, name, p) for name in names}
    found[f"python/intervals/p={p}"] = partial(intervals, p)
    found[f"python/pickle/full/p={p}"] = partial(pickling, "full", p)
    found[f"python/merge/p={p}"] = partial(merge, p)
    for method in METHODS:
        found[f"python/{method}/partial-fit/p={p}"] = partial(batches, method, p)
    return found


def fit(method: str, p: int, layout: str, rows: int | None = None) -> Contest:
    x, y = gaussian(rows, p) if rows else problem(p)
    x = LAYOUTS[layout](x)
    if method == "full":
        rival = Rival("numpy-X'X", [lambda: normal_equations(np.asarray(x, float), y)])
    else:
        rival = Rival("SGDRegressor", [lambda: one_pass_sgd(p).fit(x, y)])
    return Contest(len(y), 8 * p, lambda: KSGDRegressor(method=method).fit(x, y).coef_, [rival])


def predict(p: int, layout: str) -> Contest:
    x, y = problem(p)
    x = LAYOUTS[layout](x)
    ours, theirs = (
        model.fit(x[:2000], y[:2000]) for model in (KSGDRegressor(), LinearRegression())
    )
    rival = Rival("LinearRegression", [lambda: theirs.predict(x)])
    agree = partial(np.testing.assert_allclose, atol=1e-3)
    return Contest(len(y), 8 * p, lambda: ours.predict(x), [rival], agree)


def feature(name: str, p: int) -> Contest:
    """The floor is the same fit without the feature."""
    x, y = (part[: NUMBERS // p // 4] for part in problem(p))
    targets = np.column_stack([y] * 7) if name == "targets" else y
    weights = np.linspace(1, 2, len(y)) if name == "weights" else None

    def ours() -> Any:
        model = KSGDRegressor(**FEATURES.get(name, {})).fit(x, targets, sample_weight=weights)
        return str(model.summary()) if name == "summary" else model.coef_

    floor = Rival("plain-fit", [lambda: KSGDRegressor().fit(x, y).coef_])
    return Contest(len(y), 8 * p, ours, [floor])


def batches(method: str, p: int) -> Contest:
    """Ten thousand rows at a time. The floor is one call of `fit`."""
    x, y = problem(p)

    def ours() -> Any:
        model = KSGDRegressor(method=method)
        for start in range(0, len(y), 10_000):
            model.partial_fit(x[start : start + 10_000], y[start : start + 10_000])
        return model.coef_

    floor = Rival("one-fit", [lambda: KSGDRegressor(method=method).fit(x, y).coef_])
    return Contest(len(y), 8 * p, ours, [floor], np.testing.assert_allclose)


def intervals(p: int) -> Contest:
    x, y = problem(p)
    model, root = KSGDRegressor().fit(x, y), np.linalg.cholesky(np.linalg.inv(x.T @ x))
    rival = Rival("numpy", [lambda: np.sqrt(np.square(x @ root).sum(axis=1))])
    return Contest(len(y), 8 * p, lambda: model.predict_interval(x, 0.95), [rival])


def pickling(method: str, p: int) -> Contest:
    """The floor is an array of as many bytes, which has no checksum and is not copied to load."""
    model = KSGDRegressor(method=method).fit(*(part[:2048] for part in problem(p)))
    state = np.ones(len(pickle.dumps(model)) // 8)
    floor = Rival("numpy", [lambda: pickle.loads(pickle.dumps(state))])
    return Contest(1, state.nbytes, lambda: pickle.loads(pickle.dumps(model)), [floor])


def merge(p: int) -> Contest:
    """The rival factors the two models' triangles, one on top of the other."""
    x, y = problem(p)
    halves = [KSGDRegressor().fit(x[rows], y[rows]) for rows in (slice(2048), slice(2048, 4096))]
    one, other = (KSGDRegressor().merge(half) for half in halves)
    stacked = np.vstack([np.linalg.qr(x[rows : rows + 2048], mode="r") for rows in (0, 2048)])
    rival = Rival("numpy-QR", [lambda: np.linalg.qr(stacked, mode="r")])
    return Contest(1, 8 * p * p, lambda: one.merge(other), [rival])


def growth(p: int) -> Contest:
    """Dicts whose keys come in gradually, against a model that is told of them all at once."""
    count = 4000
    keys = np.random.default_rng(p).integers(np.linspace(5, p, count, dtype=int), size=(5, count))
    rows = [dict.fromkeys(map(str, row), 1.0) for row in keys.T.tolist()]
    blank = dict.fromkeys(map(str, np.unique(keys)), 0.0)

    def learn(first: dict[str, float]) -> Any:
        model = KSGDRegressor()
        for row in [first, *rows]:
            model.learn_one(row, len(row))

    return Contest(count, 40, lambda: learn({}), [Rival("known-keys", [lambda: learn(blank)])])
