"""Formulas on public data, against statsmodels' recorded fits."""

import functools
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from problems import shared

import ksgd

CASES = json.loads((Path(__file__).parents[3] / "testdata/formulas.json").read_text())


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
