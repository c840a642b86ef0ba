"""Targets 23 and 24: logistic and Poisson regression beside scikit-learn and Vowpal Wabbit."""

import warnings
from functools import partial
from typing import Any

import numpy as np
from contest import Cases, Contest, Rival
from problems import Array, Bench, gaussian, vowpal_wabbit
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression, PoissonRegressor

from ksgd import KSGDRegressor

SHAPES = {10: 1_000_000, 100: 200_000, 1000: 20_000}
CORRELATION = 0.95
LOGISTIC = ("--loss_function", "logistic")


def cases(bench: Bench) -> Cases:
    found: Cases = {}
    for family in ("binomial", "poisson"):
        for p in SHAPES:
            found[f"python/{family}-correlated/p={p}"] = partial(exact, family, p, True)
        for p in (10, 100):
            found[f"python/{family}/p={p}"] = partial(exact, family, p, False)
    if bench.shared:
        found["python/binomial/reviews"] = partial(sparse_in_memory, bench)
        found["program/binomial/reviews"] = partial(sparse_file, bench)
    return found


def outcomes(family: str, p: int, correlated: bool) -> tuple[Array, Array]:
    """Correlated columns are an autoregression, in which each follows the one before."""
    x, _ = gaussian(SHAPES[p], p)
    for j in range(1, p if correlated else 0):
        x[:, j] = CORRELATION * x[:, j - 1] + np.sqrt(1 - CORRELATION**2) * x[:, j]
    random = np.random.default_rng(0)
    linear = x @ random.standard_normal(p)
    linear /= linear.std()
    if family == "binomial":
        return x, (random.logistic(size=len(x)) < linear).astype(float)
    return x, random.poisson(np.exp(linear / 2)).astype(float)


def exact(family: str, p: int, correlated: bool) -> Contest:
    x, y = outcomes(family, p, correlated)

    def theirs(solver: str) -> Any:
        settings = {"solver": solver, "tol": 1e-8, "max_iter": 10_000}
        if family == "binomial":
            model = LogisticRegression(C=np.inf, **settings)
        else:
            model = PoissonRegressor(alpha=0, **settings)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            return model.fit(x, y).coef_.ravel()

    ways = [partial(theirs, solver) for solver in ("lbfgs", "newton-cholesky")]
    rival = Rival("scikit-learn", [*ways], (23, 4 if correlated else 2))
    same = partial(np.testing.assert_allclose, rtol=0, atol=1e-3)
    return Contest(
        len(y), 8 * p, lambda: KSGDRegressor(family=family).fit(x, y).coef_, [rival], same
    )


def five_stars(bench: Bench) -> tuple[Any, Array, Array]:
    """The rows, and the targets as 0 and 1 and as Vowpal Wabbit's -1 and 1."""
    x, ratings = bench.reviews(copies=5)
    y = (ratings == 5).astype(float)
    return x, y, 2 * y - 1


def sparse_in_memory(bench: Bench) -> Contest:
    """The first, untimed run writes Vowpal Wabbit's cache. It reads that on a second core."""
    x, y, signs = five_stars(bench)
    path = bench.write_sparse("stars.vw", x, signs, " | ")
    rival = Rival("VW-cache", [lambda: vowpal_wabbit(path, "--cache", *LOGISTIC)], (24, 3))

    def ours() -> Any:
        model = KSGDRegressor(family="binomial", passes=1).fit(x, y)
        model.predict(x[:1])
        return model.n_samples_seen_

    row_bytes = (x.data.nbytes + x.indices.nbytes) / len(y)
    return Contest(len(y), row_bytes, ours, [rival], np.testing.assert_equal, cores=2)


def sparse_file(bench: Bench) -> Contest:
    x, y, signs = five_stars(bench)
    path, theirs = (
        bench.write_sparse("stars.svm", x, signs, " "),
        bench.write_sparse("stars.vw", x, signs, " | "),
    )
    ours = partial(bench.fit_file, path, "--family", "binomial")
    assert ours("--json")["rows"] == vowpal_wabbit(theirs, *LOGISTIC) == len(y)
    save = ("-f", str(bench.folder / "model.vw"))
    rival = Rival("VW-text", [lambda: vowpal_wabbit(theirs, *LOGISTIC, *save)], (24, 3))
    return Contest(len(y), path.stat().st_size / len(y), ours, [rival], cores=2)
