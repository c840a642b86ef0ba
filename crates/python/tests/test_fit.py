"""`ksgd.fit` on files and on Dask, and one model in three interfaces."""

import json
import os
import signal
import sys
import threading

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from problems import fit_of, houses, program

import ksgd
from ksgd import DataWarning, KSGDRegressor

HOUSES = houses().astype({"zone": int})
FORMULA = "log(price) ~ town * rooms + C(zone) + sqrt(area) + garden"
EXPECTED = ksgd.fit(HOUSES, FORMULA)


@pytest.fixture(autouse=True)
def in_this_thread():
    with dask.config.set(scheduler="synchronous"):
        yield


def assert_same(model, expected=EXPECTED):
    assert model.term_names_ == expected.term_names_
    assert model.n_samples_seen_ == expected.n_samples_seen_
    assert_allclose(fit_of(model), fit_of(expected), atol=1e-11)
    assert_allclose(model.std_errors_, expected.std_errors_)


def test_files_lists_and_folders_give_the_frames_fit(tmp_path):
    HOUSES.to_csv(tmp_path / "all.csv.gz")
    HOUSES[:0].to_csv(tmp_path / "none.csv", index=False)
    HOUSES[:250].to_csv(tmp_path / "first.csv", index=False)
    HOUSES[250:].to_parquet(tmp_path / "rest.parquet")
    HOUSES.to_parquet(tmp_path / "by-town", partition_cols=["town"])
    parts = [tmp_path / name for name in ("none.csv", "first.csv", "none.csv", "rest.parquet")]
    for data in (str(tmp_path / "all.csv.gz"), parts, tmp_path / "by-town"):
        assert_same(ksgd.fit(data, FORMULA))


def test_the_options_for_reading_and_the_notation_reach_the_program(tmp_path):
    path, model = tmp_path / "houses.csv", tmp_path / "model.ksgd"
    HOUSES.to_csv(path, sep=";", decimal=",", encoding="cp1252", index=False)
    assert_same(ksgd.fit(path, FORMULA, encoding="windows-1252", delimiter=";", decimal=","))
    ksgd.fit(path, "price ~ area", encoding="windows-1252").save(model)
    path.write_text("area;rooms\n1.200;1\n")
    expected = ksgd.load(model).predict(pd.DataFrame({"area": [1200]}))
    assert_allclose(float(program("predict", model, path).split()[-1]), expected)


def test_roles_are_the_programs(tmp_path):
    HOUSES.to_csv(tmp_path / "houses.csv", index=False)
    roles = {"target": "area", "weight": "rooms", "ignore": "garden", "text": "zone"}
    flags = [f"--{name}={value}" for name, value in roles.items()]
    table = program("fit", tmp_path / "houses.csv", *flags).strip()
    for data in (HOUSES, tmp_path / "houses.csv", dd.from_pandas(HOUSES, npartitions=3)):
        assert str(ksgd.fit(data, **roles).summary()) == table
    assert ksgd.fit(HOUSES, use=["area", "rooms"]).term_names_ == ["rooms", "area"]


def test_mistakes_are_named(tmp_path):
    path = tmp_path / "rows.csv"
    path.write_text("x,y\n1,2\n2,3\n-3,4\n")
    for data, formula, options, error, message in [
        (path, "y ~ log(x)", {}, ValueError, "rows.csv line 4"),
        (path, "y ~ z", {}, ValueError, '"z"'),
        (path, None, {"delimiter": "x"}, ValueError, "delimiter must be"),
        (path, None, {"speed": 1}, TypeError, "speed"),
        (tmp_path / "absent.csv", None, {}, FileNotFoundError, "absent.csv"),
        ([], None, {}, ValueError, "no rows"),
        (HOUSES, "price ~ log(rooms - 3)", {}, ValueError, r"row \d+ \(counting from 1\)"),
        (HOUSES, "price ~ romos", {}, ValueError, "rooms"),
        (HOUSES, None, {"skip": 1}, TypeError, "skip is for files"),
        (HOUSES[:0], FORMULA, {}, ValueError, "no rows"),
        (HOUSES.assign(price=np.nan), FORMULA, {}, ValueError, "no rows.*price 600"),
        (np.ones((3, 2)), None, {}, TypeError, "KSGDRegressor takes arrays"),
    ]:
        with pytest.raises(error, match=message):
            ksgd.fit(data, formula, **options)


def test_several_passes_over_a_file_or_a_stream_equal_those_over_the_frame(tmp_path, monkeypatch):
    monkeypatch.setattr("ksgd._frames.SAMPLE_ROWS", 10)
    HOUSES.to_parquet(tmp_path / "houses.parquet")
    options = {"method": "adagrad", "passes": 4}
    once, often = ksgd.fit(HOUSES, FORMULA, method="adagrad"), ksgd.fit(HOUSES, FORMULA, **options)
    assert not np.allclose(once.coef_, often.coef_)
    for data in (tmp_path / "houses.parquet", pl.from_pandas(HOUSES).lazy()):
        model = ksgd.fit(data, FORMULA, **options)
        assert model.n_samples_seen_ == 600
        assert_allclose(model.predict(HOUSES), often.predict(HOUSES))


def test_progress_counts_a_files_bytes_and_a_frames_rows(tmp_path):
    HOUSES.to_csv(path := tmp_path / "houses.csv", index=False)
    for data, total in [(path, path.stat().st_size), (HOUSES, 600)]:
        reports = []
        ksgd.fit(data, FORMULA, progress=lambda *done, reports=reports: reports.append(done))
        assert reports == sorted(reports) and reports[-1] == (total, total)


@pytest.mark.skipif(sys.platform == "win32", reason="it needs a named pipe and a POSIX signal")
def test_a_pipe_is_read_once_and_ctrl_c_ends_the_wait_for_one(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_text, args=[HOUSES.to_csv(), "utf-8"]).start()
    assert_same(ksgd.fit(pipe, FORMULA))
    threading.Timer(0.2, os.kill, [os.getpid(), signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        ksgd.fit(pipe, FORMULA)


def test_dask_partitions_with_other_levels_and_no_rows_give_the_frames_fit():
    ordered = HOUSES.sort_values("town", ascending=False, ignore_index=True)
    parts = dd.from_pandas(ordered.assign(keep=ordered.index >= 100), npartitions=12)
    parts, rows = parts[parts.keep][list(HOUSES)], ordered[100:]
    assert_same(ksgd.fit(parts, FORMULA), ksgd.fit(rows, FORMULA))
    X = ["town", "area"]
    model = ksgd.dask.fit(KSGDRegressor(), parts[X], parts.price, parts.rooms)
    assert_same(model, KSGDRegressor().fit(rows[X], rows.price, rows.rooms))
    assert_same(ksgd.fit(parts.categorize(["zone"])), ksgd.fit(rows.astype({"zone": "category"})))


def test_a_stream_whose_seeming_identifiers_repeat_later_is_refused():
    def months(count):
        x = np.random.default_rng(0).standard_normal(12_000)
        month = pa.record_batch({"customer": [f"c{i}" for i in range(len(x))], "x": x, "y": 2 * x})
        return pa.RecordBatchReader.from_batches(month.schema, [month] * count)

    with pytest.warns(DataWarning, match="an identifier"):
        assert ksgd.fit(months(1)).term_names_ == ["x"]
    with pytest.raises(ValueError, match=r'"customer" was left out .* its values repeat'):
        ksgd.fit(months(3))
    assert_allclose(ksgd.fit(months(3), ignore="customer").coef_, [2])


@pytest.mark.parametrize("make", [pd.DataFrame, pl.from_pandas])
def test_a_formula_looks_only_at_the_columns_that_it_or_an_option_names(make, monkeypatch):
    frame, looks, kind = make(HOUSES.assign(remark="none")), [], ksgd._core.Column.kind
    expected = ksgd.fit(frame, "price ~ . - remark - zone - area - garden", cluster="zone")
    monkeypatch.setattr(ksgd._core.Column, "kind", lambda *x: looks.append(kind(*x)) or looks[-1])
    found = ksgd.fit(frame, "price ~ town + rooms", cluster="zone")
    assert sorted(str(found.summary()).split("\n")) == sorted(str(expected.summary()).split("\n"))
    assert looks.count("text") == 1


def test_dask_skips_rows_and_tells_identifiers_from_levels_over_all_partitions():
    frame = HOUSES.assign(
        code=[f"h-{i}" for i in range(600)],
        shop=[f"s-{i % 50}" for i in range(600)],
        area=HOUSES.area.where(HOUSES.index >= 50),
    )
    with pytest.warns(DataWarning) as caught:
        model = ksgd.fit(dd.from_pandas(frame, npartitions=12), "price ~ .")
        assert_same(model, ksgd.fit(frame, "price ~ ."))
    assert "shop" in model.feature_names_in_ and "code" not in model.feature_names_in_
    messages = [str(warning.message) for warning in caught]
    assert messages[:2] == messages[2:] and "skipped 50 rows" in messages[1]


@pytest.mark.filterwarnings("ignore::ksgd.DataWarning")
@pytest.mark.parametrize("formula", [None, FORMULA, "price ~ rooms + area"])
@pytest.mark.parametrize("columns", [list(HOUSES), ["rooms", "area", "price"]])
def test_a_model_from_either_interface_serves_in_the_other(tmp_path, formula, columns):
    if formula == FORMULA and "town" not in columns:
        formula = "price ~ rooms * area"
    frame = HOUSES[columns].assign(area=HOUSES.area.where(HOUSES.index % 50 != 3))
    path, from_shell, from_python = (tmp_path / x for x in ("houses.csv", "a.ksgd", "b.ksgd"))
    frame.to_csv(path, index=False)
    table = program("fit", path, "-o", from_shell, *(["--formula", formula] if formula else []))
    ksgd.fit(frame, formula).save(from_python)
    expected = np.array(program("predict", from_shell, path).split()[1:], float)
    assert np.isnan(expected).sum() == 12
    for saved in (from_shell, from_python):
        model = ksgd.load(saved)
        assert str(model.summary()) == table.strip() == program("summary", saved).strip()
        assert model.summary().fields == json.loads(program("summary", saved, "--json"))
        assert not np.isnan(model.std_errors_).any()
        assert_allclose(np.array(program("predict", saved, path).split()[1:], float), expected)
        for data in (frame, pl.read_csv(path)):
            assert_allclose(model.predict(data), expected)
        assert model.partial_fit(frame).n_samples_seen_ == 2 * 588


@pytest.mark.parametrize("options", [{"se": "hc1"}, {"cluster": "zone"}, {"absorb": "town"}])
def test_dask_gives_the_frames_standard_errors(options):
    parts = dd.from_pandas(HOUSES.sort_values("town", ignore_index=True), npartitions=5)
    assert_same(*(ksgd.fit(data, "price ~ area", **options) for data in (parts, HOUSES)))


@pytest.mark.parametrize("method", ["reduced", "sketch"])
def test_dask_counts_each_row_once_over_several_passes(method):
    parts = dd.from_pandas(HOUSES, npartitions=4)
    model = ksgd.fit(parts, "price ~ area + rooms", method=method, passes=3)
    assert model.n_samples_seen_ == 600
    assert model.score(HOUSES) > ksgd.fit(HOUSES, "price ~ area + rooms").score(HOUSES) - 0.01
