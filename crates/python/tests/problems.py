"""Small problems with known answers."""

import numpy as np


def line():
    """y = 1 + 2x."""
    X = np.arange(1.0, 6.0)[:, None]
    return X, 1 + 2 * X[:, 0]


def plane(rows, noise=0.0):
    """y = 1 + 2a - 3b."""
    i = np.arange(1, rows + 1)
    X = np.column_stack([i % 7, i % 5]).astype(float)
    return X, 1 + X @ [2, -3] + noise * np.sin(i)


def gaussian(rows, columns, seed=0):
    """Columns of different means and spreads, a noisy target, and weights."""
    random = np.random.default_rng(seed)
    X = random.normal(
        random.normal(0, 3, columns), random.uniform(0.5, 2, columns), (rows, columns)
    )
    y = 2 + X @ random.normal(size=columns) + random.normal(size=rows)
    return X, y, random.uniform(0.2, 3, rows)


def fit_of(model):
    return np.r_[model.intercept_, model.coef_]
