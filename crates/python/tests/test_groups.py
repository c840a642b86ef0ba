"""`by_group` and `rolling`, against statsmodels and batch fits."""

import datetime

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from problems import shared
from statsmodels.regression.rolling import RollingOLS

import ksgd

FACTORS = ["market", "mtum", "qual", "size", "usmv"]
FORMULA = "ret ~ " + " + ".join(FACTORS)
COEFFICIENTS = ["intercept", *FACTORS]


@pytest.fixture
def stocks():
    """Interleaved, as they would arrive."""
    frame = pd.read_csv(shared("stocks_factors.csv.gz"), parse_dates=["date"])
    return frame.sort_values("date", kind="stable")


def test_each_stock_has_statsmodels_fit(stocks):
    table = ksgd.by_group(stocks, FORMULA, group="ticker", statistics=True).set_index("ticker")
    for ticker, rows in stocks.groupby("ticker"):
        expected, found = (
            sm.OLS(rows["ret"], sm.add_constant(rows[FACTORS])).fit(),
            table.loc[ticker],
        )
        assert_allclose(found[COEFFICIENTS], expected.params, atol=1e-12)
        assert_allclose(found[[f"se_{x}" for x in COEFFICIENTS]], expected.bse, rtol=1e-12)
        assert_allclose(found[["r2", "rows"]], [expected.rsquared, len(rows)], rtol=1e-12)


def test_a_window_of_rows_is_rolling_ols_whatever_the_offset(stocks):
    found = ksgd.rolling(stocks, FORMULA, group="ticker", window=60, statistics=True)
    assert found.index.equals(stocks.index)
    for _, rows in list(stocks.groupby("ticker"))[::7]:
        x, ours = sm.add_constant(rows[FACTORS]), found.loc[rows.index]
        expected = RollingOLS(rows["ret"], x, window=60).fit()
        assert_allclose(ours[COEFFICIENTS], expected.params, atol=1e-9)
        assert_allclose(ours[[f"se_{x}" for x in COEFFICIENTS]], expected.bse, atol=1e-9)
        assert_allclose(ours["r2"], expected.rsquared, atol=1e-9)
        before = (expected.params.shift() * x).sum(axis=1, skipna=False)
        assert_allclose(ours["prediction"], before, atol=1e-9)
    moved = stocks.assign(**{name: stocks[name] + 10_000 for name in [*FACTORS, "ret"]})
    slopes = ksgd.rolling(moved, FORMULA, group="ticker", window=60)[FACTORS]
    assert_allclose(slopes, found[FACTORS], atol=1e-9)


@pytest.mark.parametrize(
    ("options", "weight"),
    [
        ({"window": "30d"}, lambda days: days < 30),
        ({"half_life": datetime.timedelta(days=20)}, lambda days: 0.5 ** (days / 20)),
    ],
)
def test_each_fit_in_time_is_a_batch_fit(stocks, options, weight):
    found = ksgd.rolling(stocks, FORMULA, group="ticker", time="date", min_rows=10, **options)
    for _, rows in list(stocks.groupby("ticker"))[::10]:
        x, y = sm.add_constant(rows[FACTORS]).to_numpy(), rows["ret"].to_numpy()
        days, ours = (rows["date"] - rows["date"].min()).dt.days.to_numpy(), found.loc[rows.index]
        assert ours[COEFFICIENTS][:9].isna().all(axis=None)
        expected = []
        for end in range(10, len(rows) + 1):
            root = np.sqrt(weight(days[end - 1] - days[:end]).astype(float))
            expected.append(np.linalg.lstsq(x[:end] * root[:, None], y[:end] * root)[0])
        assert_allclose(ours[COEFFICIENTS][9:], expected, atol=1e-9)


@pytest.mark.parametrize("kind", [pd.DataFrame, pl.DataFrame, pa.table])
def test_the_result_is_the_callers_kind_with_its_keys(kind):
    keys = ["NA", None, "NA", None, "short", "gone"]
    data = kind({"g": keys, "n": [7] * 6, "x": [1, 1, 2, 2, 1, None], "y": [3, 5, 5, 4, 1, 1]})
    with pytest.warns(ksgd.DataWarning, match="skipped 1 row"):
        table = ksgd.by_group(data, "y ~ x", group=["g", "n"])
    with pytest.warns(ksgd.DataWarning, match="skipped 1 row"):
        path = ksgd.rolling(data, "y ~ x", group="g")
    assert type(table) is type(path) is type(data)
    table, path = (pa.table(x).to_pydict() for x in (table, path))
    assert table == {
        "g": [None, "gone", "NA", "short"],
        "n": [7] * 4,
        "intercept": [6, None, 1, None],
        "x": [-1, None, 2, None],
        "rows": [2, 0, 2, 1],
    }
    assert (path["g"], path["x"]) == (keys, [None, None, 2, -1, None, None])


@pytest.mark.parametrize("kind", [pd.DataFrame, pl.from_pandas])
def test_a_clock_that_is_put_back_is_no_time_going_back(kind):
    times = pd.date_range("2024-10-27", periods=12, freq="30min", tz="Europe/Berlin")
    data = kind(pd.DataFrame({"t": times, "y": np.arange(12.0)}))
    found = ksgd.rolling(data, "y ~ 1", time="t", window="90min")
    assert_allclose(found["intercept"], [0, 0.5, *range(1, 11)])


def test_ties_count_as_they_arrive_and_time_must_not_go_back():
    data = pd.DataFrame({"t": [1, 2, 2, 4, 9], "y": [1, 3, 8, 6, 10]})
    assert_allclose(ksgd.rolling(data, "y ~ 1", time="t", window=2)["intercept"], [1, 2, 4, 6, 10])
    with pytest.raises(ValueError, match=r"row [34].*goes back"):
        ksgd.rolling(data.iloc[[0, 1, 3, 2]], "y ~ 1", time="t", window=2)


def test_a_level_that_comes_late_has_its_column():
    i = np.arange(300)
    kind = np.where(i < 200, "m", np.where(i % 2, "a", "z"))
    data = pd.DataFrame({"kind": kind, "x": i % 7, "y": 2 * (i % 7) + 5 * (kind == "z")})
    found = ksgd.rolling(data, "y ~ x + kind", window=50)
    assert_allclose(found[["x", "kind=m", "kind=z"]].iloc[-1], [2, np.nan, 5])
    assert_allclose(found["x"][49:], 2)
