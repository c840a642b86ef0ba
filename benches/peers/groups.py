"""Target 27: many small fits, beside polars_ds and Polars' own rolling statistics."""

from functools import partial
from typing import Any

import numpy as np
import polars as pl
import polars_ds
from contest import Cases, Contest, Rival

import ksgd

GROUPS, GROUP_ROWS, WINDOW = 10_000, 250, 60
# polars_ds decays only within a window. At this half-life, what it drops is below rounding.
HALF_LIFE = 1.25
ROWS = GROUPS * GROUP_ROWS


def cases() -> Cases:
    found: Cases = {}
    for order in ("sorted", "interleaved"):
        for p in (1, 3, 5):
            found[f"groups/whole/{order}/p={p}"] = partial(whole, order, p)
            found[f"groups/rolling/{order}/p={p}"] = partial(rolling, order, p)
            found[f"groups/decaying/{order}/p={p}"] = partial(decaying, order, p)
    return found


def problem(order: str, p: int) -> tuple[pl.DataFrame, list[str], str]:
    random, rows = np.random.default_rng(p), np.arange(ROWS)
    columns = {f"x{j}": random.standard_normal(ROWS) for j in range(p)}
    y = sum(columns.values()) + random.standard_normal(ROWS)
    keys = rows // GROUP_ROWS if order == "sorted" else rows % GROUPS
    return pl.DataFrame({"g": keys, **columns, "y": y}), list(columns), "y ~ " + " + ".join(columns)


def same_slopes(ours: pl.DataFrame, theirs: pl.DataFrame) -> None:
    """The first slope of the last groups, or of the last rows."""
    if "g" in theirs.columns:
        theirs = theirs.sort("g")
    slopes: Any = theirs["fit"].tail(100)
    if slopes.dtype == pl.Struct:
        slopes = slopes.struct.field("coeffs")
    if slopes.dtype != pl.Float64:
        slopes = slopes.explode().gather_every(len(slopes.explode()) // len(slopes))
    np.testing.assert_allclose(ours["x0"].tail(100), slopes, atol=1e-8)


def whole(order: str, p: int) -> Contest:
    frame, names, formula = problem(order, p)
    fit = polars_ds.lin_reg(*names, target="y", add_bias=True).alias("fit")
    rival = Rival("polars_ds", [lambda: frame.group_by("g").agg(fit)], (27, 4))
    ours = partial(ksgd.by_group, frame, formula, group="g")
    return Contest(ROWS, 8 * p, ours, [rival], same_slopes)


def rolling(order: str, p: int) -> Contest:
    frame, names, formula = problem(order, p)
    if p == 1:
        fit = pl.rolling_cov("x0", "y", window_size=WINDOW) / pl.col("x0").rolling_var(WINDOW)
    else:
        fit = polars_ds.rolling_lin_reg(*names, target="y", add_bias=True, window_size=WINDOW)
    name, at_least = ("polars", 3) if p == 1 else ("polars_ds", 20)
    rival = Rival(name, [lambda: frame.select(fit=fit.over("g"))], (27, at_least))
    ours = partial(ksgd.rolling, frame, formula, group="g", window=WINDOW)
    return Contest(ROWS, 8 * p, ours, [rival], same_slopes)


def decaying(order: str, p: int) -> Contest:
    frame, names, formula = problem(order, p)
    if p == 1:
        x, y = pl.col("x0"), pl.col("y")
        xy, xx, mx, my = (term.ewm_mean(half_life=HALF_LIFE) for term in (x * y, x * x, x, y))
        fit = (xy - mx * my) / (xx - mx * mx)
    else:
        fit = polars_ds.rolling_lin_reg(
            *names, target="y", add_bias=True, window_size=WINDOW, half_life=HALF_LIFE
        )
    name, at_least = ("polars", 3) if p == 1 else ("polars_ds", 20)
    rival = Rival(name, [lambda: frame.select(fit=fit.over("g"))], (27, at_least))
    ours = partial(ksgd.rolling, frame, formula, group="g", half_life=HALF_LIFE)
    return Contest(ROWS, 8 * p, ours, [rival], same_slopes)
