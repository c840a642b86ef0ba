import copy
import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from problems import fit_of, gaussian, line, plane, program

import ksgd
from ksgd import KSGDRegressor

HERE = Path(__file__).parent


def through_a_file(model, folder):
    model.save(folder / "model.ksgd")
    return ksgd.load(folder / "model.ksgd")


@pytest.mark.parametrize("rows", [0, 35])
@pytest.mark.parametrize("options", [{}, {"window": 20}, {"method": "sketch", "half_life": 50.5}])
def test_a_copy_goes_on_like_the_original(tmp_path, options, rows):
    X, y = plane(70, noise=0.1)
    model = KSGDRegressor(**options)
    if rows:
        model.partial_fit(X[:rows], y[:rows])
    twins = [
        pickle.loads(pickle.dumps(model)),
        copy.deepcopy(model),
        through_a_file(model, tmp_path),
    ]
    expected = model.predict_then_learn(X[rows:], y[rows:])
    for twin in twins:
        assert twin.get_params() == model.get_params()
        found = twin.predict_then_learn(X[rows:], y[rows:])
        if "method" in options:
            losses = [np.mean((predictions - y[rows:]) ** 2) for predictions in (found, expected)]
            assert losses[0] == pytest.approx(losses[1], rel=0.01)
        else:
            assert_allclose(found, expected, rtol=1e-12, atol=1e-12)


def test_files_of_format_version_1_open():
    from_rust = ksgd.load(HERE / "../../solvers/tests/fixtures/v1/line.ksgd")
    unpickled = pickle.loads((HERE / "line-v1.pickle").read_bytes())
    assert_allclose([from_rust.predict([[10]]), unpickled.predict([[10]])], 21)


def test_a_bad_file_is_a_clear_error(tmp_path):
    path = tmp_path / "model.ksgd"
    with pytest.raises(FileNotFoundError, match="model.ksgd"):
        ksgd.load(path)
    KSGDRegressor().fit(*line()).save(str(path))
    path.write_bytes(path.read_bytes()[:-1])
    with pytest.raises(ValueError, match="model.ksgd.*cut short"):
        ksgd.load(path)


def test_models_move_between_python_and_the_program(tmp_path):
    X, y = plane(70, noise=0.1)
    frame = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "price": y})
    frame[20:50].to_csv(tmp_path / "rows.csv", index=False)
    path = tmp_path / "model.ksgd"
    KSGDRegressor().fit(frame[["a", "b"]][:20], frame["price"][:20]).save(path)
    program("fit", tmp_path / "rows.csv", "--resume", path, "-o", path)
    ksgd.load(path).partial_fit(frame[["a", "b"]][50:], y[50:]).save(path)
    summary = json.loads(program("summary", path, "--json"))
    found = [summary["intercept"], summary["coefficients"]["a"], summary["coefficients"]["b"]]
    assert_allclose(found, fit_of(KSGDRegressor().fit(X, y)))


@pytest.mark.parametrize("name", [None, "customer"])
def test_the_program_leaves_out_the_index_that_pandas_saves_in_parquet(tmp_path, name):
    X, y = plane(35)
    frame = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "price": y}).sample(frac=1, random_state=0)
    frame.rename_axis(name).to_parquet(tmp_path / "rows.parquet")
    fit = json.loads(program("fit", tmp_path / "rows.parquet", "--json"))
    assert fit["coefficients"] == pytest.approx({"a": 2, "b": -3})
    assert list(fit["left_out"].values()) == ["row labels"]


def test_the_ids_of_an_svmlight_model_are_the_columns_of_a_matrix(tmp_path):
    X, y = plane(35)
    lines = [f"{target} 9:{a} 4:{b}\n" for (a, b), target in zip(X, y, strict=True)]
    (tmp_path / "rows.svm").write_text("".join(lines))
    program("fit", tmp_path / "rows.svm", "-o", tmp_path / "model.ksgd")
    model = ksgd.load(tmp_path / "model.ksgd")
    wide = np.zeros((35, 12))
    wide[:, [9, 4, 11]] = np.c_[X, np.arange(35) % 2]
    assert_allclose([model.predict(wide), model.predict(sp.csr_array(wide))], [y, y], atol=1e-9)
    model.partial_fit(wide, y + 5 * wide[:, 11])
    assert model.predict_one({9: 4, 4: 1, 11: 1}) == pytest.approx(11)


@pytest.mark.parametrize("library", [pd, pl])
def test_the_ids_of_an_svmlight_model_are_the_names_of_a_frame(tmp_path, library):
    X, y = plane(35)
    lines = [f"{target} {2**63 + 1}:{a} 4:{b}\n" for (a, b), target in zip(X, y, strict=True)]
    (tmp_path / "rows.svm").write_text("".join(lines))
    program("fit", tmp_path / "rows.svm", "-o", tmp_path / "model.ksgd")
    model = ksgd.load(tmp_path / "model.ksgd")
    frame = library.DataFrame({str(2**63 + 1): X[:, 0], "4": X[:, 1]})
    for names in (list(model.feature_names_in_), list(model.feature_names_in_)[::-1]):
        assert_allclose(model.partial_fit(frame[names], y).predict(frame[names]), y, atol=1e-9)
    assert_allclose(model.predict(pd.DataFrame({4: X[:, 1], 2**63 + 1: X[:, 0]})), y, atol=1e-9)
    with pytest.raises(ValueError, match="'rooms' is not named by one"):
        model.predict(library.DataFrame({"rooms": X[:, 0]}))


@pytest.mark.parametrize("method", ["auto", "reduced", "sketch", "sgd"])
@pytest.mark.parametrize("call", ["fit", "predict_then_learn", "learn_one"])
def test_a_pickle_holds_no_value_of_any_row(method, call):
    X, y, _ = gaussian(300, 3)
    model = KSGDRegressor(method=method)
    if call == "learn_one":
        for row, target in zip(X, y, strict=True):
            model.learn_one(dict(enumerate(row)), target)
    else:
        getattr(model, call)(X, y)
    saved = pickle.dumps(model)
    assert not [x for x in np.r_[X.ravel(), y] if x.tobytes() in saved or str(x).encode() in saved]
