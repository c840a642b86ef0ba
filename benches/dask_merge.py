"""What `ksgd.dask.fit` moves between workers, and what its merges cost.

After `cargo xtask test`: PYTHONPATH=target/python target/venv/bin/python benches/dask_merge.py
"""

from __future__ import annotations

import copy
import pickle
import timeit
from typing import Any

import dask.array as da
import numpy as np
from distributed import Client, LocalCluster

import ksgd

PARTITIONS = 16


def bytes_sent(dask_worker: Any) -> int:
    return sum(transfer["compressed"] for transfer in dask_worker.transfer_outgoing_log)


def measure(client: Client, columns: int) -> None:
    rows = max(400_000 // columns, 2 * columns)
    X = da.random.default_rng(0).normal(size=(PARTITIONS * rows, columns), chunks=(rows, columns))
    before = sum(client.run(bytes_sent).values())
    model = ksgd.dask.fit(ksgd.KSGDRegressor(), X, X.sum(axis=1))
    moved = sum(client.run(bytes_sent).values()) - before

    other, part = copy.deepcopy(model), np.random.default_rng(1).normal(size=(4 * rows, columns))
    size = len(pickle.dumps(other))
    merge = min(timeit.repeat(lambda: model.merge(other), number=1, repeat=3))
    row = min(timeit.repeat(lambda: model.fit(part, part[:, 0]), number=1, repeat=2)) / len(part)
    print(
        f"{columns} columns: a model is {size:,} bytes; {moved:,} of {X.nbytes:,} bytes moved; "
        f"a merge takes {1e3 * merge:.3f} ms, as long as learning {merge / row:.0f} rows"
    )


if __name__ == "__main__":
    settings = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with LocalCluster(n_workers=2, **settings) as cluster, Client(cluster) as client:
        for columns in (10, 100, 1000):
            measure(client, columns)
