"""Sparse rows: targets 18 and 20, whose entries are scattered over very many columns, and words."""

from functools import partial
from typing import Any

import numpy as np
import scipy.sparse
from contest import Cases, Contest, Rival
from problems import NUMBERS, Bench, one_pass_sgd, scattered, vowpal_wabbit
from sklearn.linear_model import RidgeCV

from ksgd import KSGDRegressor


def cases(bench: Bench) -> Cases:
    found: Cases = {
        f"python/auto/sparse/p={p}/nnz={non_zeros}": partial(in_memory, p, non_zeros, (18, 1))
        for p, non_zeros in ((50_000, 3), (50_000, 500), (1_000_000, 30))
    }
    found["program/svmlight/growth/p=1000000"] = partial(from_file, bench, 1_000_000, 1, (20, 2))
    for p, rows in ((1024, 2048), (2048, 2048)) if bench.shared else ():
        found[f"python/guard/words/p={p}"] = partial(common_words, bench, p, rows)
    return found


def common_words(bench: Bench, p: int, rows: int) -> Contest:
    """So few reviews for their commonest words that the default must choose a penalty."""
    x, y = bench.reviews()
    x = x[:, np.sort(np.argsort(-x.getnnz(0))[:p])]
    dense, ridge = x[:rows].toarray(), RidgeCV(np.logspace(-2, 5, 15))

    def is_no_worse(ours: Any, theirs: Any) -> None:
        assert ours.score(x[-4000:], y[-4000:]) > theirs.score(x[-4000:], y[-4000:]) - 0.03

    def ours() -> Any:
        model = KSGDRegressor().fit(x[:rows], y[:rows])
        model.predict(x[:1])
        return model

    rival = Rival("RidgeCV", [lambda: ridge.fit(dense, y[:rows])])
    return Contest(rows, 12 * x.nnz / len(y), ours, [rival], is_no_worse)


def in_memory(p: int, non_zeros: int, target: tuple[int, float] | None = None) -> Contest:
    x, y = scattered(NUMBERS // 4 // non_zeros, p, non_zeros)

    def both_learned(*fits: Any) -> None:
        assert all(np.corrcoef(x @ slopes, y)[0, 1] > 0.5 for slopes in fits)

    rival = Rival("SGDRegressor", [lambda: one_pass_sgd(non_zeros).fit(x, y).coef_], target)
    return Contest(
        len(y), 12 * non_zeros, lambda: KSGDRegressor().fit(x, y).coef_, [rival], both_learned
    )


def from_file(bench: Bench, p: int, gap: int, target: tuple[int, float] | None = None) -> Contest:
    """New ids come until the last row. Ours are `gap` apart."""
    x, y = scattered(50_000, p, 30)
    ids = x.indices.astype(np.int64) * gap
    apart = scipy.sparse.csr_array((x.data, ids, x.indptr), (len(y), p * gap))
    ours = bench.write_sparse("scattered.svm", apart, y, " ")
    theirs = bench.write_sparse("scattered.vw", x, y, " | ")
    assert bench.fit_file(ours, "--json")["rows"] == vowpal_wabbit(theirs) == len(y)
    save = ("-b", "20", "-f", str(bench.folder / "model.vw"))
    rival = Rival("VW-text", [lambda: vowpal_wabbit(theirs, *save)], target)
    row_bytes = ours.stat().st_size / len(y)
    return Contest(len(y), row_bytes, lambda: bench.fit_file(ours), [rival], cores=2)
