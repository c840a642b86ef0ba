"""Target 25: the cross-validated lasso beside scikit-learn's two."""

import warnings
from functools import partial
from typing import Any

import numpy as np
from contest import Cases, Contest, Rival
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LassoCV, LassoLarsCV

from ksgd import KSGDRegressor

# The rows and columns, and the ratio that meets the target.
SHAPES = {(200_000, 100): 10, (20_000, 1000): 6, (200, 5000): 2}


def cases() -> Cases:
    return {f"python/lasso/n={n}/p={p}": partial(cross_validated, n, p) for n, p in SHAPES}


def cross_validated(n: int, p: int) -> Contest:
    """Twenty columns matter. Each side has five folds of its own, so they agree only in error."""
    random = np.random.default_rng(0)
    x = random.standard_normal((n + 1000, p)) + 0.5 * random.standard_normal((n + 1000, 1))
    y = x[:, :20] @ random.standard_normal(20) + random.standard_normal(n + 1000)

    def held_out_error(model: Any) -> float:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)
            return float(np.mean((model.fit(x[:n], y[:n]).predict(x[n:]) - y[n:]) ** 2))

    def as_good(ours: float, theirs: float) -> None:
        assert ours <= 1.1 * theirs, (ours, theirs)

    ways = [partial(held_out_error, model) for model in (LassoCV(cv=5), LassoLarsCV(cv=5))]
    rival = Rival("LassoCV", [*ways], (25, SHAPES[n, p]))
    return Contest(n, 8 * p, partial(held_out_error, KSGDRegressor(l1_ratio=1)), [rival], as_good)
