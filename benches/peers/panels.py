"""Target 26, fixed effects with clustered errors, beside pyfixest; and sandwich errors alone."""

import tempfile
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import polars as pl
import pyfixest
import statsmodels.api as sm
from contest import Cases, Contest, Rival

import ksgd

ROWS = 1_000_000
ROWS_PER_WORKER = 10
FIRMS = 1_000
COLUMNS = 3
SANDWICH_ROWS = 200_000
SANDWICH_COLUMNS = 10
LAGS = 12

same = partial(np.testing.assert_allclose, rtol=1e-5)


def cases() -> Cases:
    one, two = "worker", "worker + firm"
    fixed = {
        "one-factor": lambda: in_memory(panel(ROWS), one, (26, 5)),
        "two-factors": lambda: in_memory(panel(ROWS), two, (26, 5)),
        "weakly-connected": lambda: in_memory(panel(ROWS, True), two, (26, 3), is_ring=True),
        "small": lambda: in_memory(panel(ROWS // 100), two),
        "text-ids": lambda: in_memory(with_text_ids(panel(ROWS // 4)), one),
        "csv": partial(from_file, "csv", pl.DataFrame.write_csv, pl.read_csv),
        "parquet": partial(from_file, "parquet", pl.DataFrame.write_parquet, pl.read_parquet),
    }
    sandwiches = {f"python/sandwich/{x}": partial(sandwich, x) for x in ("hc1", "hc3", "hac")}
    return (
        {f"python/fixed-effects/{name}": case for name, case in fixed.items()}
        | sandwiches
        | {"python/sandwich/two-way": partial(sandwich, "two-way")}
    )


def panel(rows: int, is_ring: bool = False) -> pd.DataFrame:
    """In a ring of firms, 5% of a worker's rows are at the firm next to their own."""
    random, workers = np.random.default_rng(0), rows // ROWS_PER_WORKER
    worker = random.integers(workers, size=rows)
    at_random = random.integers(FIRMS, size=rows)
    firm = (worker + (random.random(rows) < 0.05)) % FIRMS if is_ring else at_random
    effects = random.normal(size=workers)[worker] + random.normal(size=FIRMS)[firm]
    x = {f"x{j}": random.normal(size=rows) + effects for j in range(COLUMNS)}
    y = sum(x.values()) + effects + random.normal(size=rows)
    return pd.DataFrame(x | {"y": y, "worker": worker, "firm": firm})


def with_text_ids(data: pd.DataFrame) -> pd.DataFrame:
    return data.assign(worker="w" + data["worker"].astype(str))


def formula_of(factors: str) -> str:
    return f"y ~ {' + '.join(f'x{j}' for j in range(COLUMNS))} | {factors}"


def ours(data: Any, formula: str | None, **options: Any) -> Any:
    model = ksgd.fit(data, formula, **options)
    return model.coef_, model.std_errors_


def feols(data: pd.DataFrame, formula: str, demeaner: Any) -> Any:
    lean = {"copy_data": False, "store_data": False, "lean": True}
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".* singleton")
        fit = pyfixest.feols(formula, data, vcov={"CRV1": "worker"}, demeaner=demeaner, **lean)
    return fit.coef(), fit.se()


def in_memory(
    data: pd.DataFrame, factors: str, target: tuple[int, float] | None = None, is_ring: bool = False
) -> Contest:
    formula = formula_of(factors)
    # Alternating projections take minutes on the ring.
    solvers = [pyfixest.LsmrDemeaner()] + ([] if is_ring else [pyfixest.MapDemeaner()])
    rival = Rival("pyfixest", [partial(feols, data, formula, x) for x in solvers], target)
    run = partial(ours, data, formula, cluster="worker")
    return Contest(len(data), 8 * len(data.columns), run, [rival], same)


def from_file(
    suffix: str, write: Callable[[pl.DataFrame, Path], Any], read: Callable[[Path], pl.DataFrame]
) -> Contest:
    data, formula = panel(ROWS // 2), formula_of("worker + firm")
    # The folder goes when the contest does.
    folder = tempfile.TemporaryDirectory()

    def path() -> Path:
        return Path(folder.name) / f"panel.{suffix}"

    def theirs() -> Any:
        return feols(read(path()).to_pandas(), formula, pyfixest.MapDemeaner())

    def run() -> Any:
        return ours(path(), formula, cluster="worker")

    write(pl.from_pandas(data), path())
    rival = Rival("Polars and pyfixest", [theirs])
    return Contest(len(data), path().stat().st_size / len(data), run, [rival], same)


def sandwich(kind: str) -> Contest:
    random = np.random.default_rng(0)
    x = random.normal(size=(SANDWICH_ROWS, SANDWICH_COLUMNS))
    y = x.sum(axis=1) + random.normal(size=SANDWICH_ROWS) * (1 + abs(x[:, 0]))
    keys = random.integers([5000, 4000], size=(SANDWICH_ROWS, 2))
    names = [f"x{j}" for j in range(SANDWICH_COLUMNS)]
    data = pd.DataFrame(x, columns=names).assign(y=y, firm=keys[:, 0], day=keys[:, 1])
    kinds: dict[str, tuple[dict[str, Any], str, dict[str, Any]]] = {
        "hc1": ({"se": "hc1"}, "HC1", {}),
        "hc3": ({"se": "hc3"}, "HC3", {}),
        "hac": ({"se": f"hac:{LAGS}"}, "HAC", {"maxlags": LAGS, "use_correction": True}),
        "two-way": ({"cluster": ["firm", "day"]}, "cluster", {"groups": keys}),
    }
    (options, cov_type, cov_kwds), with_ones = kinds[kind], sm.add_constant(x)

    def theirs(method: str) -> Any:
        model = sm.OLS(y, with_ones, hasconst=True)
        fit = model.fit(method=method, cov_type=cov_type, cov_kwds=cov_kwds)
        return fit.params[1:], fit.bse[1:]

    run = partial(ours, data, f"y ~ {' + '.join(names)}", **options)
    rival = Rival("statsmodels", [partial(theirs, method) for method in ("pinv", "qr")])
    # statsmodels corrects each of the three parts of two-way errors by its own count of clusters.
    check = partial(same, rtol=2e-4) if kind == "two-way" else same
    return Contest(SANDWICH_ROWS, 8 * (SANDWICH_COLUMNS + 1), run, [rival], check)
