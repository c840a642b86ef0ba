"""Small problems with known answers."""

import os
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest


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


def program_path():
    if "KSGD_PROGRAM" not in os.environ:
        pytest.skip("KSGD_PROGRAM is not set; `cargo xtask test` sets it")
    return Path(os.environ["KSGD_PROGRAM"])


def program(*arguments):
    command = [program_path(), *map(str, arguments)]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def shared(name):
    """The path of a real data set."""
    path = Path(__file__).parents[4] / "shared/data" / name
    if not path.exists():
        assert os.environ.get("CI") != "true", f"{path} is missing"
        pytest.skip(f"SKIPPED: there is no {path}")
    return path


def houses(rows=600):
    """A frame with numbers, text, integer categories, flags and nulls, and its price."""
    random = np.random.default_rng(1)
    frame = pd.DataFrame(
        {
            "rooms": random.integers(1, 9, rows),
            "town": random.choice(["Colo", "Ames", "Boone", "Évora"], rows),
            "area": random.uniform(30, 200, rows).round(2),
            "zone": pd.Categorical(random.choice([10, 2, 7], rows)),
            "garden": random.random(rows) < 0.4,
        }
    )
    effects = frame.town.map({"Ames": 0, "Boone": 30, "Colo": -10, "Évora": 5})
    signal = 50 + 4 * frame.rooms + frame.area / 2 + effects + 9 * (frame.zone == 7)
    return frame.assign(price=(signal + 6 * frame.garden + random.normal(size=rows)).round(3))
