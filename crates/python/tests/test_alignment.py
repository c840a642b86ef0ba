"""Rows that do not line up give the right fit or a refusal, and a null is never a value."""

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from problems import fit_of, gaussian

import ksgd
from ksgd import KSGDRegressor

X, y, w = gaussian(400, 2)
FRAME = pd.DataFrame(X, columns=["a", "b"]).assign(y=y, w=w, k=np.arange(400) * 7 % 20)
EXACT = fit_of(KSGDRegressor().fit(X, y))


@pytest.fixture(autouse=True)
def in_this_thread():
    with dask.config.set(scheduler="synchronous"):
        yield


@pytest.mark.parametrize("call", ["fit", "partial_fit", "predict_then_learn", "score"])
@pytest.mark.parametrize(
    "index",
    [range(400), np.arange(400) % 9, [f"r{i}" for i in range(400)], [FRAME.k, FRAME.index]],
)
def test_pandas_rows_in_another_order_are_refused(call, index):
    frame = FRAME.set_axis(index)
    moved, model = frame.sort_values("a"), KSGDRegressor().fit(frame[["a", "b"]], y)
    for arguments in [
        (moved[["a", "b"]], frame.y),
        (frame[["a", "b"]], moved[["y"]]),
        (frame[["a", "b"]], frame.y, moved.w),
        (frame[["a", "b"]], y, moved.w),
    ]:
        with pytest.raises(ValueError, match="do not line up"):
            getattr(model, call)(*arguments)
    assert model.n_samples_seen_ == 400


def test_an_index_that_a_transformer_has_reset_pairs_by_position():
    rows = FRAME.sample(300, random_state=0)
    model = KSGDRegressor().fit(pd.DataFrame(rows[["a", "b"]].to_numpy()), rows.y)
    assert_allclose(fit_of(model), fit_of(KSGDRegressor().fit(rows[["a", "b"]], rows.y)))


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, pa.table, pa.record_batch])
@pytest.mark.parametrize("call", ["partial_fit", "score"])
def test_targets_in_another_order_are_refused(make, call):
    model = KSGDRegressor().fit(X, make({"u": y, "v": w}))
    assert [target.name for target in model.summary().targets] == ["u", "v"]
    with pytest.raises(ValueError, match="the targets in y are"):
        getattr(model, call)(X, make({"v": w, "u": y}))


def test_a_null_in_an_arrow_dictionary_is_a_null():
    column = pa.array([1.5, None, 4.0]).dictionary_encode()
    good = [[1.0], [2.0], [3.0]]
    for arguments in [
        (pa.table({"x": column}), [1, 2, 3]),
        (good, column),
        (good, pa.chunked_array([column])),
        (good, pa.table({"y": column})),
        (good, [1, 2, 3], pa.chunked_array([column])),
    ]:
        with pytest.raises(ValueError, match="row 2"):
            KSGDRegressor().fit(*arguments)


@pytest.mark.parametrize("dtype", ["float64", "Float64"])
def test_a_partition_whose_weights_are_all_missing_is_refused(dtype):
    frame = FRAME.assign(w=FRAME.w.where(FRAME.index >= 100).astype(dtype))
    parts = dd.from_pandas(frame, npartitions=4)
    with pytest.raises(ValueError, match="weight is NaN"):
        ksgd.dask.fit(KSGDRegressor(), parts[["a", "b"]], parts.y, parts.w)


CUTS = {
    "frames": lambda X, y: (X, y),
    "arrays": lambda X, y: (X.values, y.values),
    "frame and array": lambda X, y: (X, y.values),
    "array and series": lambda X, y: (X.values, y),
    "persisted": lambda X, y: (X.persist(), y.persist()),
    "one persisted": lambda X, y: (X.persist(), y),
}


@pytest.mark.parametrize("cut", CUTS)
@pytest.mark.parametrize("files", [4, 8])
def test_parquet_files_fit_however_dask_groups_them(tmp_path, cut, files):
    dd.from_pandas(FRAME, npartitions=files).to_parquet(tmp_path)
    parts = dd.read_parquet(tmp_path)
    for table in (parts, parts.persist()):
        model = ksgd.dask.fit(KSGDRegressor(), *CUTS[cut](table[["a", "b"]], table.y))
        assert_allclose(fit_of(model), EXACT)


def test_some_columns_of_parquet_files_fit_once_persisted(tmp_path):
    dd.from_pandas(FRAME, npartitions=8).to_parquet(tmp_path)
    table = dd.read_parquet(tmp_path)[["a", "b", "y"]].persist()
    assert_allclose(fit_of(ksgd.dask.fit(KSGDRegressor(), table[["a", "b"]], table.y)), EXACT)


def test_blocks_of_unknown_length_are_cut_to_match():
    features = da.from_array(X, ((0, 150, 0, 250, 0), 2))
    targets = da.from_array(y, ((90, 0, 10, 299, 1),))
    model = ksgd.dask.fit(KSGDRegressor(), features, targets[targets < np.inf])
    assert_allclose(fit_of(model), EXACT)
    with pytest.raises(ValueError, match="X has 400 rows"):
        ksgd.dask.fit(KSGDRegressor(), features, targets[targets < y.max()])


SHUFFLES = {
    "shuffle": lambda parts: parts.shuffle("k"),
    "sort": lambda parts: parts.sort_values("k"),
    "index": lambda parts: parts.set_index("k"),
    "join": lambda parts: parts.merge(
        dd.from_pandas(FRAME[["k"]][:20], npartitions=4), broadcast=False
    ),
}


@pytest.mark.parametrize("shuffle", SHUFFLES)
def test_a_shuffled_frame_fits_as_columns_and_is_refused_as_arrays(shuffle):
    table = SHUFFLES[shuffle](dd.from_pandas(FRAME, npartitions=4))
    features, stored, block = table[["a", "b"]], table.persist(), table[["a", "b", "y"]].values
    for arguments in [
        (features, table.y),
        (stored[["a", "b"]].values, stored.y.values),
        (block[:, :2], block[:, 2]),
    ]:
        assert_allclose(fit_of(ksgd.dask.fit(KSGDRegressor(), *arguments)), EXACT)
    for cut in ("arrays", "frame and array", "array and series", "one persisted"):
        with pytest.raises(ValueError, match="may not line up"):
            ksgd.dask.fit(KSGDRegressor(), *CUTS[cut](features, table.y))
