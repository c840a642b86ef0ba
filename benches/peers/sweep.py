"""Each feature through Python and the program, on shapes that nothing was tuned to."""

import gzip
import pickle
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import polars as pl
import pyarrow.csv
import pyarrow.parquet
import scipy.sparse
from contest import Cases, Contest, Rival
from problems import Bench, gaussian, normal_equations, one_pass_sgd
from sklearn.linear_model import LinearRegression

from ksgd import KSGDRegressor

NUMBERS = 10_000_000
LAYOUTS: dict[str, Any] = {
    "c": np.asarray,
    "fortran": np.asfortranarray,
    "float32": partial(np.asarray, dtype=np.float32),
    "pandas": pd.DataFrame,
    "polars": pl.DataFrame,
}
FEATURES: dict[str, dict[str, Any]] = {
    "forgetting": {"forgetting": 0.9999},
    "window": {"window": 1000},
    "alpha-auto": {"alpha": "auto"},
}


def cases(bench: Bench) -> Cases:
    found: Cases = {}
    for p in (1, 3, 17, 333):
        found[f"python/predict/c/p={p}"] = partial(predict, p, "c")
        for method in ("full", "reduced"):
            found[f"python/{method}/c/p={p}"] = partial(fit, method, p, "c")
    for p in (4097, 50_000, 1_000_000):
        for method in ("sketch", "reduced"):
            found[f"python/{method}/c/p={p}"] = partial(fit, method, p, "c")
    for p in (17, 333):
        for layout in list(LAYOUTS)[1:]:
            found[f"python/predict/{layout}/p={p}"] = partial(predict, p, layout)
            for method in ("full", "reduced"):
                found[f"python/{method}/{layout}/p={p}"] = partial(fit, method, p, layout)
        for name in [*FEATURES, "weights", "targets", "summary"]:
            found[f"python/{name}/p={p}"] = partial(feature, name, p)
        found[f"python/intervals/p={p}"] = partial(intervals, p)
        found[f"python/pickle/p={p}"] = partial(pickling, p)
    found["python/full/ten-rows/p=3"] = ten_rows
    for p, non_zeros in ((333, 100), (50_000, 3), (50_000, 500), (1_000_000, 30)):
        found[f"python/auto/sparse/p={p}/nnz={non_zeros}"] = partial(sparse, p, non_zeros)
    for p in (3, 17, 333):
        for form in ("csv", "csv.gz", "text.csv", "parquet", "npy"):
            found[f"program/{form}/p={p}"] = partial(file_format, bench, form, p)
    return found


def problem(p: int) -> tuple[Any, Any]:
    return gaussian(max(NUMBERS // p, 64), p)


def fit(method: str, p: int, layout: str) -> Contest:
    x, y = problem(p)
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
    return Contest(
        len(y),
        8 * p,
        lambda: ours.predict(x),
        [rival],
        partial(np.testing.assert_allclose, atol=1e-3),
    )


def feature(name: str, p: int) -> Contest:
    """The floor is the same fit without the feature."""
    x, y = (part[: NUMBERS // p // 4] for part in problem(p))
    targets = np.column_stack([y] * 7) if name == "targets" else y
    weights = np.linspace(1, 2, len(y)) if name == "weights" else None

    def ours() -> Any:
        model = KSGDRegressor(**FEATURES.get(name, {})).fit(x, targets, sample_weight=weights)
        return str(model.summary()) if name == "summary" else model.coef_

    return Contest(
        len(y), 8 * p, ours, [Rival("plain-fit", [lambda: KSGDRegressor().fit(x, y).coef_])]
    )


def intervals(p: int) -> Contest:
    x, y = problem(p)
    model, root = KSGDRegressor().fit(x, y), np.linalg.cholesky(np.linalg.inv(x.T @ x))
    rival = Rival("numpy", [lambda: np.sqrt(np.square(x @ root).sum(axis=1))])
    return Contest(len(y), 8 * p, lambda: model.predict_interval(x, 0.95), [rival])


def pickling(p: int) -> Contest:
    model, state = KSGDRegressor().fit(*gaussian(2048, p)), np.ones((p, p))
    rival = Rival("numpy", [lambda: pickle.loads(pickle.dumps(state))])
    return Contest(1, 8 * p * p, lambda: pickle.loads(pickle.dumps(model)), [rival])


def ten_rows() -> Contest:
    x, y = gaussian(10, 3)
    rival = Rival("LinearRegression", [lambda: LinearRegression().fit(x, y).coef_])
    return Contest(
        10, 24, lambda: KSGDRegressor().fit(x, y).coef_, [rival], np.testing.assert_allclose
    )


def sparse(p: int, non_zeros: int) -> Contest:
    random, rows = np.random.default_rng(p), NUMBERS // 4 // non_zeros
    indices = np.sort(random.integers(p, size=(rows, non_zeros), dtype=np.int32)).ravel()
    offsets = np.arange(rows + 1, dtype=np.int32) * non_zeros
    x = scipy.sparse.csr_array((random.standard_normal(len(indices)), indices, offsets), (rows, p))
    x.sum_duplicates()
    y = x @ random.standard_normal(p)
    rival = Rival("SGDRegressor", [lambda: one_pass_sgd(non_zeros).fit(x, y)])
    return Contest(rows, 12 * non_zeros, lambda: KSGDRegressor().fit(x, y).coef_, [rival])


def file_format(bench: Bench, form: str, p: int) -> Contest:
    """The floor is the time that pyarrow or numpy takes only to read the file."""
    x, y = (part[: NUMBERS // p // 2].round(6) for part in problem(p))
    columns = {f"x{j}": x[:, j] for j in range(p)}
    if form == "text.csv":
        columns["x0"] = np.char.add("town ", (np.abs(x[:, 0]) * 4).astype(int).astype(str))
    table, path = pyarrow.table(columns | {"y": y}), bench.folder / f"sweep.{form}"
    read: Any = pyarrow.csv.read_csv
    if form == "npy":
        np.save(path, np.column_stack([x, y]))
        read = np.load
    elif form == "parquet":
        pyarrow.parquet.write_table(table, path)
        read = pyarrow.parquet.read_table
    else:
        pyarrow.csv.write_csv(table, str(path))
        if form == "csv.gz":
            path.write_bytes(gzip.compress(path.read_bytes(), compresslevel=1))
    floor = Rival("read-only", [lambda: read(path)])
    return Contest(
        len(y), path.stat().st_size / len(y), lambda: bench.fit_file(path), [floor], cores=2
    )
