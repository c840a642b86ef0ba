"""Formulas against statsmodels' recorded fits and patsy's recorded model matrices."""

import functools
import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from problems import shared

import ksgd

CASES = json.loads((Path(__file__).parents[3] / "testdata/formulas.json").read_text())
MATRICES = json.loads((Path(__file__).parents[3] / "testdata/model_matrix.json").read_text())


@functools.cache
def table(name):
    return pd.read_csv(shared(f"{name}.csv.gz"))


@pytest.mark.filterwarnings("ignore:skipped")
@pytest.mark.parametrize("case", CASES, ids=lambda case: case["formula"])
def test_a_formula_has_the_fit_of_statsmodels(case):
    rows = table(case["data"])
    model = ksgd.fit(rows, case["formula"])
    terms = model.summary().targets[0].to_pandas()[["estimate", "std_error"]]
    assert model.n_samples_seen_ == case["rows"]
    assert set(terms.index) == set(case["terms"])
    np.testing.assert_allclose(terms.loc[list(case["terms"])], list(case["terms"].values()), 1e-8)
    predictions = pd.Series(case["predictions"], dtype=float).dropna()
    np.testing.assert_allclose(model.predict(rows.loc[predictions.index]), predictions, 1e-8)


@pytest.mark.parametrize("form", [pd.DataFrame, pl.from_pandas, pa.table])
@pytest.mark.parametrize("case", MATRICES["cases"], ids=lambda case: case["terms"])
def test_the_model_matrix_is_that_of_patsy(form, case):
    """Fitted to patsy's columns, the coefficients are the identity, so it predicts its own."""
    rows = pd.read_csv(io.StringIO(MATRICES["table"]), parse_dates=["day"])
    theirs = pd.DataFrame(dict(enumerate(case["columns"].values()))).add_prefix("m")
    model = ksgd.fit(form(rows.join(theirs)), f"{' + '.join(theirs)} ~ {case['terms']}")
    assert sorted(model.term_names_) == sorted(case["columns"])
    identity = np.equal.outer(list(case["columns"]), model.term_names_)
    np.testing.assert_allclose(model.coef_, identity, rtol=0, atol=1e-10)
    np.testing.assert_allclose(model.intercept_, 0, atol=1e-10)
    np.testing.assert_allclose(model.predict(form(rows)), theirs, rtol=0, atol=1e-10)


def test_a_reference_level_that_no_row_has_is_an_error_once_all_have_come():
    rows = pd.DataFrame({"g": ["north", "south"] * 3, "y": [1.0, 2, 3, 5, 4, 4]})
    formula = "y ~ C(g, ref='west')"
    with pytest.raises(ValueError, match='reference level "west"; its levels are "north", "south"'):
        ksgd.fit(rows, formula)
    with pytest.warns(ksgd.DataWarning, match='"north" is the reference'):
        stream = ksgd.KSGDRegressor(formula=formula).partial_fit(rows)
    assert stream.partial_fit(rows.assign(g="west")).term_names_ == ["g=north", "g=south"]


@pytest.mark.parametrize("zone", ["America/New_York", "Australia/Lord_Howe", "-03:30", "UTC"])
def test_a_zoned_moment_has_the_same_parts_in_a_frame_and_in_files(tmp_path, zone):
    utc = pd.Series(pd.date_range("2037-12-25", periods=1500, freq="311min", tz="UTC"))
    t = utc.dt.tz_convert(zone).where(utc.index != 7)
    parts = {x: getattr(t.dt, x) for x in ("year", "month", "day", "hour", "minute")}
    rows = pd.DataFrame({"t": t, "y": sum(parts.values()) + t.dt.day_of_week + 1}).fillna({"y": 0})
    rows.to_csv(tmp_path / "rows.csv", index=False)
    rows.to_parquet(tmp_path / "rows.parquet")
    formula = "y ~ " + " + ".join(f"{part}(t)" for part in [*parts, "weekday"])
    for data in (rows, pa.table(rows), tmp_path / "rows.csv", tmp_path / "rows.parquet"):
        with pytest.warns(ksgd.DataWarning, match="skipped 1 row"):
            np.testing.assert_allclose(ksgd.fit(data, formula).coef_, 1, 1e-8)
