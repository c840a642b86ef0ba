import copy
import os
import pickle
import signal

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose, assert_array_equal
from problems import fit_of, gaussian, plane

import ksgd
from ksgd import KSGDRegressor

X, y, w = gaussian(1000, 5)
EXACT = KSGDRegressor().fit(X, y)


@pytest.fixture(scope="module")
def client():
    settings = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with LocalCluster(n_workers=2, **settings) as cluster, Client(cluster) as client:
        yield client


def test_an_array_with_empty_and_unaligned_chunks_equals_one_pass(client):
    chunks = ((0, 1, 299, 0, 0, 0, 100, 3, 597, 0), (2, 3))
    weights = np.r_[0, w[1:]]
    model = KSGDRegressor()
    arrays = da.from_array(X, chunks), da.from_array(y, 333), da.from_array(weights, 500)
    assert ksgd.dask.fit(model, *arrays, split_every=3) is model
    exact = KSGDRegressor().fit(X, y, weights)
    assert_allclose(fit_of(model), fit_of(exact), rtol=1e-10)
    assert_allclose(model.std_errors_, exact.std_errors_, rtol=1e-10)


def test_forgetting_follows_the_order_of_the_partitions(client):
    model = KSGDRegressor(half_life=200)
    ksgd.dask.fit(model, da.from_array(X, (90, 5)), da.from_array(y), split_every=3)
    assert_allclose(fit_of(model), fit_of(KSGDRegressor(half_life=200).fit(X, y)), rtol=1e-10)


def test_a_filtered_frame_keeps_its_names(client):
    frame = pd.DataFrame(X, columns=list("abcde")).assign(
        y=y, w=w, keep=np.arange(1000) % 500 > 299
    )
    parts = dd.from_pandas(frame, npartitions=10)
    parts, frame = parts[parts["keep"]], frame[frame["keep"]]
    model = ksgd.dask.fit(KSGDRegressor(alpha=2.0), parts[list("abcde")], parts["y"], parts["w"])
    exact = KSGDRegressor(alpha=2.0).fit(frame[list("abcde")], frame["y"], frame["w"])
    assert_allclose(fit_of(model), fit_of(exact), rtol=1e-10)
    assert list(model.feature_names_in_) == list("abcde")


def test_a_worker_killed_in_mid_fit_changes_nothing(client, tmp_path):
    def die_once(block, block_id=None):
        if block_id == (7, 0) and not (tmp_path / "killed").exists():
            (tmp_path / "killed").touch()
            os.kill(os.getpid(), getattr(signal, "SIGKILL", signal.SIGTERM))
        return block

    features = da.from_array(X, (50, 5)).map_blocks(die_once, meta=X[:0])
    model = ksgd.dask.fit(KSGDRegressor(), features, da.from_array(y, 50), split_every=2)
    assert (tmp_path / "killed").exists()
    assert model.n_samples_seen_ == 1000
    assert_allclose(fit_of(model), fit_of(EXACT), rtol=1e-10)
    client.wait_for_workers(2)


def test_only_models_travel(client):
    def moved():
        logs = client.run(lambda dask_worker: list(dask_worker.transfer_outgoing_log))
        return sum(transfer["compressed"] for log in logs.values() for transfer in log)

    before = moved()
    features = da.random.default_rng(0).normal(size=(800_000, 10), chunks=(50_000, 10))
    model = ksgd.dask.fit(KSGDRegressor(), features, features.sum(axis=1))
    assert_allclose(model.coef_, 1)
    one_partition_of_y = 8 * 50_000
    assert 0 < moved() - before < one_partition_of_y


def test_fresh_and_half_trained_models_go_to_a_worker_and_back(client):
    X, y = plane(70, noise=0.1)
    for model in (KSGDRegressor(), KSGDRegressor().fit(X[:35], y[:35])):
        returned = client.submit(KSGDRegressor.partial_fit, model, X[35:], y[35:]).result()
        assert_array_equal(
            fit_of(returned), fit_of(copy.deepcopy(model).partial_fit(X[35:], y[35:]))
        )


@pytest.mark.parametrize("method", ["full", "reduced", "sketch"])
def test_dense_and_sparse_chunks_merge_for_each_method(method):
    dense = da.from_array(X, (250, 5))
    with dask.config.set(scheduler="synchronous"):
        for features in (dense, dense.map_blocks(sp.csr_matrix)):
            model = ksgd.dask.fit(KSGDRegressor(method=method), features, da.from_array(y, 250))
            assert model.score(X, y) > EXACT.score(X, y) - 0.1
            assert len(pickle.dumps(model)) < X.nbytes


@pytest.mark.parametrize(
    ("options", "targets", "message"),
    [
        ({"method": "sgd"}, da.from_array(y), "does not support merging"),
        ({"window": 9}, da.from_array(y), "rolling windows"),
        ({"method": "sketch", "half_life": 9}, da.from_array(y), "only the method full can forget"),
        ({}, y, "y must be a Dask array"),
        ({}, da.from_array(y[1:]), "X has 1000 rows"),
        ({}, da.from_array(np.r_[y[1:], np.nan]), "row 100 .*NaN"),
    ],
)
def test_what_cannot_be_fitted_is_refused(options, targets, message):
    refusal = pytest.raises((ValueError, TypeError), match=message)
    with dask.config.set(scheduler="synchronous"), refusal:
        ksgd.dask.fit(KSGDRegressor(**options), da.from_array(X, (100, 5)), targets)
