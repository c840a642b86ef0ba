"""The pickles that release 0.1.0 made: each opens as it was, and goes on learning."""

import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

import ksgd

HERE = Path(__file__).parent
FOLDER = HERE / "v1-corpus"
FIRST, LATER, PROBE = range(600), range(600, 900), range(5000, 5040)

# The form of the rows, the number of targets and the parameters.
CASES = {
    "array": ("array", 1, {}),
    "frame": ("frame", 3, {}),
    "weights": ("weights", 1, {"alpha": 2.0}),
    "sparse": ("sparse", 1, {}),
    "dicts": ("dicts", 1, {}),
    "window": ("frame", 1, {"window": 100}),
    "half-life": ("array", 3, {"half_life": 200.0, "fit_intercept": False}),
    "reduced": ("sparse", 1, {"method": "reduced"}),
    "sketch": ("array", 3, {"method": "sketch", "memory": 3}),
    "sgd": ("frame", 1, {"method": "sgd"}),
    "unfitted": ("array", 1, {"alpha": 0.5}),
}


def table(name, rows):
    """The pickles depend on this rule, so it must never change."""
    form, targets, _ = CASES[name]
    i, j = np.array(rows)[:, None], np.arange(9)
    numbers = ((i * i * (2 * j + 3) + i * (j * j + 7) * 31 + j) % 1009) / 512 - 1
    X = numbers[:, :6] * (form != "sparse" or (i + j[:6]) % 3 == 0)
    y = 1 + X @ (np.arange(18).reshape(6, 3) % 5 - 2.0) + numbers[:, 6:] / 4
    y = y[:, 0] if targets == 1 else y
    if form in ("frame", "dicts"):
        return pd.DataFrame(X, columns=list("abcdeé")), y
    return (sp.csr_array(X) if form == "sparse" else X), y


def learn(name, model, rows):
    form, (X, y) = CASES[name][0], table(name, rows)
    if form == "dicts":
        for row, target in zip(X.to_dict("records"), y, strict=True):
            model.learn_one(row, target)
    else:
        model.partial_fit(X, y, 1.0 + np.array(rows) % 3 if form == "weights" else None)
    return model


def opened(name):
    record = json.loads((FOLDER / f"{name}.json").read_text())
    return pickle.loads((FOLDER / f"{name}.pickle").read_bytes()), record


@pytest.mark.parametrize("name", CASES)
def test_a_pickle_opens_as_it_was(name):
    model, record = opened(name)
    assert CASES[name][2].items() <= model.get_params().items()
    for attribute, value in record["attributes"].items():
        assert_allclose(getattr(model, attribute), value, rtol=1e-9, atol=1e-12, err_msg=attribute)
    if name != "unfitted":
        found = model.predict(table(name, PROBE)[0])
        assert_allclose(found, record["predictions"], rtol=1e-12, atol=1e-12)
        assert list(getattr(model, "feature_names_in_", [])) == record["names"]


@pytest.mark.parametrize("name", CASES)
def test_a_pickle_goes_on_learning(name):
    model, record = opened(name)
    X, y = table(name, PROBE)
    found, recorded = learn(name, model, LATER).predict(X), np.array(record["later_predictions"])
    if "method" in CASES[name][2]:
        assert np.mean((found - y) ** 2) <= 1.5 * np.mean((recorded - y) ** 2)
    else:
        assert_allclose(found, recorded, rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize("crate", ["solvers/tests/fixtures", "cli/tests"])
def test_the_files_of_rust_and_the_program_open(crate):
    paths = sorted((HERE / "../.." / crate / "v1-corpus").rglob("*.ksgd"))
    assert paths
    for path in paths:
        record = json.loads(path.with_suffix(".json").read_text(encoding="utf-8"))
        fit = record.get("readings") or record["summary"]
        if record.get("type", "Regression") == "Regression" and fit["rows"]:
            model = ksgd.load(path)
            assert model.n_samples_seen_ == fit["rows"], path
            if "intercepts" in fit:
                assert_allclose(np.ravel(model.intercept_), fit["intercepts"], 1e-5, 1e-5)
