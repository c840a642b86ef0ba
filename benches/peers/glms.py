"""Targets 23 and 24: logistic and Poisson regression beside scikit-learn and Vowpal Wabbit."""

import warnings
from functools import partial
from typing import Any

import numpy as np
from contest import Cases, Contest, Rival
from problems import Array, Bench, gaussian, vowpal_wabbit
from river import linear_model
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression, LogisticRegressionCV, PoissonRegressor
from sklearn.metrics import log_loss

from ksgd import KSGDClassifier, KSGDRegressor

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
    found["python/binomial/few-rows"] = few_rows
    found["python/binomial/clicks"] = clicks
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


def few_rows() -> Contest:
    """Twenty columns for each row, as in a study of genes. Both sides choose a penalty."""
    n, p = 100, 2000
    x, _ = gaussian(3 * n, p)
    y = (x[:, 0] > 0).astype(float)
    x[:, :200] += y[:, None] / 2

    def held_out_errors(model: Any) -> float:
        with warnings.catch_warnings(action="ignore"):
            return float(np.mean(model.fit(x[:n], y[:n]).predict(x[n:]) != y[n:]))

    def both_learn(*errors: float) -> None:
        assert max(errors) < 0.25, errors

    rival = Rival("LogisticRegressionCV", [lambda: held_out_errors(LogisticRegressionCV())])
    return Contest(n, 8 * p, lambda: held_out_errors(KSGDClassifier()), [rival], both_learn)


def clicks() -> Contest:
    """One event at a time, with ids that keep arriving. Both sides must beat the base rate."""
    random, n = np.random.default_rng(0), 10_000
    advert, site = random.zipf(1.2, n) % 3000, random.zipf(1.1, n) % 5000
    log_odds = -2 + random.normal(size=3000)[advert] + random.normal(size=5000)[site]
    clicked = random.logistic(size=n) < log_odds
    texts = [{"advert": f"a{a}", "site": f"s{s}"} for a, s in zip(advert, site, strict=True)]
    one_hot = [dict.fromkeys(event.values(), 1) for event in texts]

    def chances(model: Any, events: list[Any]) -> list[float]:
        found = []
        for event, click in zip(events, clicked.tolist(), strict=True):
            found.append(model.predict_proba_one(event).get(True, 0.5))
            model.learn_one(event, click)
        return found

    def both_learn(*sides: list[float]) -> None:
        base = log_loss(clicked[n // 2 :], np.full(n // 2, clicked.mean()))
        assert all(log_loss(clicked[n // 2 :], side[n // 2 :]) < base for side in sides)

    rival = Rival("River", [lambda: chances(linear_model.LogisticRegression(), one_hot)])
    return Contest(n, 16, lambda: chances(KSGDClassifier(), texts), [rival], both_learn)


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
