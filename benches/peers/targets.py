"""Targets 5 to 14: the Python package and the program beside other tools."""

import gzip
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import polars as pl
import polars_ds
import pyarrow.csv
from contest import Cases, Contest, Rival, Run
from problems import Bench, gaussian, normal_equations, one_pass_sgd, vowpal_wabbit
from river.linear_model import BayesianLinearRegression
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression, Ridge, SGDRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import ksgd
from ksgd import KSGDRegressor

# The rows for each width: from 80 MB up, so that they stream from memory.
SHAPES = {10: 1_000_000, 100: 200_000, 1960: 20_000}


def cases(bench: Bench) -> Cases:
    found: Cases = {}
    for p in SHAPES:
        found[f"python/reduced/p={p}"] = partial(one_pass, "reduced", (5, 3), p)
        found[f"python/full-correlated/p={p}"] = partial(any_conditioning, p)
        found[f"python/full/p={p}"] = partial(well_conditioned, p)
        found[f"python/sgd/p={p}"] = partial(one_pass, "sgd", (14, 2), p)
    for p in (10, 100):
        found[f"python/predict-then-learn/p={p}"] = partial(recursive, p)
        found[f"python/learn-one/p={p}"] = partial(learn_one, p)
        found[f"python/partial-fit-one/p={p}"] = partial(partial_fit_one, p)
    found["python/sketch/p=8192"] = partial(sketch, bench)
    for p in (4097, 20_000):
        found[f"python/auto/wide-independent/p={p}"] = partial(wide_dense, p, False)
        found[f"python/auto/wide-correlated/p={p}"] = partial(wide_dense, p, True)
    if bench.shared:
        found["python/auto/reviews"] = partial(sparse_text, bench)
        found["python/frame/flights"] = partial(frame_with_text, bench)
        found["program/svmlight/reviews"] = partial(svmlight_file, bench)
        found["program/csv/blogfeedback"] = partial(csv_file, bench)
    return found


def same(tolerance: float) -> Any:
    return partial(np.testing.assert_allclose, rtol=0, atol=tolerance)


def one_pass(method: str, target: tuple[int, float], p: int) -> Contest:
    x, y = gaussian(SHAPES[p], p)

    def both_learned(*models: Any) -> None:
        assert all(model.score(x[:1000], y[:1000]) > 0.5 for model in models)

    rival = Rival("SGDRegressor", [lambda: one_pass_sgd(p).fit(x, y)], target)
    return Contest(
        len(y), 8 * p, lambda: KSGDRegressor(method=method).fit(x, y), [rival], both_learned
    )


def any_conditioning(p: int) -> Contest:
    """The condition number is near 1e5, which is too high for X'X."""
    x, y = gaussian(SHAPES[p], p, correlation=1 - p * 1e-10)
    exact = LinearRegression(tol=1e-12)
    rival = Rival(
        "LinearRegression", [lambda: exact.fit(x, y).predict(x[:10])], (6, 2 if p == 1960 else 3)
    )
    return Contest(
        len(y), 8 * p, lambda: KSGDRegressor().fit(x, y).predict(x[:10]), [rival], same(1e-7)
    )


def well_conditioned(p: int) -> Contest:
    x, y = gaussian(SHAPES[p], p)
    rivals = [
        Rival("numpy-X'X", [lambda: normal_equations(x, y)], (7, 2 if p == 10 else 1)),
        Rival(
            "LinearRegression",
            [lambda: LinearRegression().fit(x, y).coef_],
            (6, 4 if p == 1960 else 20),
        ),
    ]
    return Contest(len(y), 8 * p, lambda: KSGDRegressor().fit(x, y).coef_, rivals, same(1e-10))


def recursive(p: int) -> Contest:
    x, y = gaussian(SHAPES[p] // 5, p)
    frame = pl.DataFrame(x).with_columns(y=y)
    fit = polars_ds.recursive_lin_reg(
        *frame.columns[:-1], target="y", start_with=2 * p, add_bias=True
    )

    def ours() -> Any:
        model = KSGDRegressor()
        model.predict_then_learn(x, y)
        return model.coef_

    def theirs() -> Any:
        return frame.select(fit).to_series()[-1]["coeffs"][:p]

    return Contest(len(y), 8 * p, ours, [Rival("polars_ds", [theirs], (8, 3))], same(1e-8))


def learn_one(p: int) -> Contest:
    x, y = gaussian(5000, p)
    rows = [
        ({f"x{j}": value for j, value in enumerate(row)}, target)
        for row, target in zip(x.tolist(), y.tolist(), strict=True)
    ]

    def learn(model: Any) -> float:
        for features, target in rows:
            model.learn_one(features, target - 1)
        return float(model.predict_one(rows[0][0]))

    rival = Rival("River-Bayesian", [lambda: learn(BayesianLinearRegression())], (13, 5))
    return Contest(len(y), 8 * p, lambda: learn(KSGDRegressor()), [rival], same(0.05))


def partial_fit_one(p: int) -> Contest:
    x, y = gaussian(1000, p)
    rows = [(x[row : row + 1], y[row : row + 1]) for row in range(len(y))]

    def learn(model: Any) -> None:
        for features, target in rows:
            model.partial_fit(features, target)
        assert model.score(x, y) > 0.5

    rival = Rival("SGDRegressor", [lambda: learn(SGDRegressor())], (13, 20))
    return Contest(len(y), 8 * p, lambda: learn(KSGDRegressor()), [rival])


def against_cache(
    bench: Bench, x: Any, y: Any, method: str, target: tuple[int, float], *options: str
) -> Contest:
    """The first, untimed run writes Vowpal Wabbit's cache, which the others read."""
    path = bench.write_sparse(f"{method}.vw", x, y, " | ")
    rival = Rival("VW-cache", [lambda: vowpal_wabbit(path, "--cache", *options)], target)
    row_bytes = (x.nbytes if isinstance(x, np.ndarray) else x.data.nbytes + x.indices.nbytes) / len(
        y
    )

    def ours() -> Any:
        model = KSGDRegressor(method=method).fit(x, y)
        model.predict(x[:1])
        return model.n_samples_seen_

    # It parses on a second thread, so it gets two cores; ksgd uses one.
    return Contest(len(y), row_bytes, ours, [rival], same(0), cores=2)


def sketch(bench: Bench) -> Contest:
    return against_cache(bench, *gaussian(2048, 8192), "sketch", (9, 5), "--OjaNewton")


def wide_dense(p: int, correlated: bool) -> Contest:
    """Correlated rows are random walks. Their eigenvalues fall as 1 / k², and every one pays."""
    x, y = gaussian(20_000_000 // p, p)
    if correlated:
        x = np.cumsum(x, axis=1) * np.sqrt(2 / p)
        y = x[:, p // 2] + 0.1 * y

    def both_learned(*models: Any) -> None:
        assert all(model.score(x[-500:], y[-500:]) > 0.5 for model in models)

    # With so few rows for each column, a falling step learns next to nothing.
    sgd = one_pass_sgd(p).set_params(learning_rate="constant")
    rival = Rival("SGDRegressor", [lambda: sgd.fit(x, y)], (19, 0.7))
    return Contest(len(y), 8 * p, lambda: KSGDRegressor().fit(x, y), [rival], both_learned)


def sparse_text(bench: Bench) -> Contest:
    return against_cache(bench, *bench.reviews(copies=5), "auto", (10, 3))


def frame_with_text(bench: Bench) -> Contest:
    """Every text column but `tailnum`, and the same penalty on both sides."""
    frame = pd.read_csv(bench.data("flights.csv.gz")).drop(columns="tailnum").dropna()
    text, y = ["carrier", "origin", "dest"], frame["arr_delay"]

    def ours() -> Any:
        return ksgd.fit(frame, "arr_delay ~ .", alpha=1).predict(frame[:1000])

    def encoded(sparse: bool, solver: str) -> Any:
        encoder = make_column_transformer(
            (OneHotEncoder(sparse_output=sparse), text),
            ("drop", ["arr_delay"]),
            remainder="passthrough",
            sparse_threshold=float(sparse),
        )
        ridge = Ridge(solver=solver, tol=1e-8, copy_X=False)
        return make_pipeline(encoder, ridge).fit(frame, y).predict(frame[:1000])

    ways: list[Run] = [partial(encoded, False, "cholesky"), partial(encoded, True, "sparse_cg")]
    rival = Rival("OneHotEncoder-Ridge", ways, (28, 5))
    return Contest(len(y), 8 * frame.shape[1], ours, [rival], same(0.1))


def svmlight_file(bench: Bench) -> Contest:
    x, y = bench.reviews(copies=5)
    ours, theirs = (
        bench.write_sparse("reviews.svm", x, y, " "),
        bench.write_sparse("reviews.vw", x, y, " | "),
    )
    assert bench.fit_file(ours, "--json")["rows"] == vowpal_wabbit(theirs) == len(y)
    save = ("-f", str(bench.folder / "model.vw"))
    rival = Rival("VW-text", [lambda: vowpal_wabbit(theirs, *save)], (11, 3))
    return Contest(
        len(y), ours.stat().st_size / len(y), lambda: bench.fit_file(ours), [rival], cores=2
    )


def csv_file(bench: Bench) -> Contest:
    """The rivals' times leave out starting Python and importing them; ours includes starting."""
    path = bench.folder / "blogfeedback.csv"
    path.write_bytes(gzip.decompress(bench.data("blogfeedback_train.csv.gz").read_bytes()))
    table = pd.read_csv(path, header=None).to_numpy()
    x, y = table[:, :-1], table[:, -1]

    def with_pandas() -> Any:
        table = pd.read_csv(path, header=None).to_numpy()
        return Ridge().fit(table[:, :-1], table[:, -1]).coef_

    def with_pyarrow() -> Any:
        options = pyarrow.csv.ReadOptions(autogenerate_column_names=True, block_size=1 << 22)
        table = np.array([column.to_numpy() for column in pyarrow.csv.read_csv(path, options)]).T
        return normal_equations(table[:, :-1], table[:, -1], alpha=1.0)

    def same_loss(_: Any, slopes: Any) -> None:
        ours = list(bench.fit_file(path, "--json")["coefficients"].values())
        np.testing.assert_allclose(np.var(y - x @ ours), np.var(y - x @ slopes), rtol=1e-3)

    rival = Rival("pandas-or-pyarrow", [with_pandas, with_pyarrow], (12, 3))
    return Contest(
        len(y),
        path.stat().st_size / len(y),
        lambda: bench.fit_file(path),
        [rival],
        same_loss,
        cores=2,
    )
