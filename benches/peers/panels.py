"""Target 26: fixed effects with clustered errors, beside pyfixest."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pyfixest
from contest import Cases, Contest, Rival

import ksgd

ROWS = 1_000_000
WORKERS = 100_000
FIRMS = 1_000
COLUMNS = 3


def cases() -> Cases:
    return {
        "python/fixed-effects/one-factor": partial(fixed_effects, "worker", False, 5),
        "python/fixed-effects/two-factors": partial(fixed_effects, "worker + firm", False, 5),
        "python/fixed-effects/weakly-connected": partial(fixed_effects, "worker + firm", True, 3),
    }


def panel(is_ring: bool) -> pd.DataFrame:
    """In a ring of firms, 5% of a worker's rows are at the firm next to their own."""
    random = np.random.default_rng(0)
    worker = random.integers(WORKERS, size=ROWS)
    at_random = random.integers(FIRMS, size=ROWS)
    firm = (worker + (random.random(ROWS) < 0.05)) % FIRMS if is_ring else at_random
    effects = random.normal(size=WORKERS)[worker] + random.normal(size=FIRMS)[firm]
    x = {f"x{j}": random.normal(size=ROWS) + effects for j in range(COLUMNS)}
    y = sum(x.values()) + effects + random.normal(size=ROWS)
    return pd.DataFrame(x | {"y": y, "worker": worker, "firm": firm})


def fixed_effects(factors: str, is_ring: bool, at_least: float) -> Contest:
    data = panel(is_ring)
    formula = f"y ~ {' + '.join(data.columns[:COLUMNS])} | {factors}"

    def ours() -> Any:
        model = ksgd.fit(data, formula, cluster="worker")
        return model.coef_, model.std_errors_

    def theirs(demeaner: Any) -> Any:
        lean = {"copy_data": False, "store_data": False, "lean": True}
        fit = pyfixest.feols(formula, data, vcov={"CRV1": "worker"}, demeaner=demeaner, **lean)
        return fit.coef(), fit.se()

    # Alternating projections take minutes on the ring.
    solvers = [pyfixest.LsmrDemeaner()] + ([] if is_ring else [pyfixest.MapDemeaner()])
    rival = Rival("pyfixest", [partial(theirs, solver) for solver in solvers], (26, at_least))
    same = partial(np.testing.assert_allclose, rtol=1e-5)
    return Contest(ROWS, 8 * len(data.columns), ours, [rival], same)
