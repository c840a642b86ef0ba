import pickle
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import ElasticNet, Ridge

from ksgd import KSGDRegressor


def problem(rows, columns):
    random = np.random.default_rng(0)
    X = random.standard_normal((rows, columns)) + random.standard_normal((rows, 1)) + 5
    return X, X[:, :4] @ [3, -2, 1, 1] + random.standard_normal(rows), random.uniform(0, 2, rows)


@pytest.mark.parametrize("shape", [(400, 30), (40, 120)])
@pytest.mark.parametrize("l1_ratio", [1, 0.3])
def test_the_elastic_net_and_its_path_equal_scikit_learns(shape, l1_ratio):
    X, y, weights = problem(*shape)
    ours = KSGDRegressor(alpha=0.05, l1_ratio=l1_ratio).fit(X, y, weights)
    path = pickle.loads(pickle.dumps(ours)).penalty_path([0.05, 0.5])
    assert_allclose(path.coefs[1], ours.coef_, atol=1e-10)
    for alpha, intercept, slopes in zip(path.alphas, path.intercepts, path.coefs, strict=True):
        theirs = ElasticNet(alpha=alpha, l1_ratio=l1_ratio, tol=1e-14, max_iter=10**6)
        theirs.fit(X, y, weights)
        assert_allclose([intercept, *slopes], [theirs.intercept_, *theirs.coef_], atol=1e-8)


def test_the_cross_validated_lasso_spares_a_text_column():
    X, y, _ = problem(300, 20)
    frame = pd.DataFrame(X).add_prefix("x").assign(shop=np.resize(["a", "b", "c"], 300))
    model = KSGDRegressor(l1_ratio=1, unpenalized=["shop"]).fit(frame, y)
    path = model.penalty_path()
    assert model.alpha_ == path.alphas[np.argmin(path.cv_errors)]
    first = [name for name, slope in zip(model.term_names_, path.coefs[0], strict=True) if slope]
    assert len(first) == 2 and all(name.startswith("shop=") for name in first)


def test_the_guard_is_ridge_on_standardised_columns():
    X, y, _ = problem(70, 68)
    model = KSGDRegressor().fit(X, y)
    theirs = Ridge(alpha=model.alpha_).fit(X / X.std(axis=0), y)
    assert model.alpha_ > 0 and "alpha=0" in str(model.summary())
    assert_allclose(model.coef_, theirs.coef_ / X.std(axis=0), atol=1e-10)
    assert KSGDRegressor(alpha=0).fit(X, y).alpha_ == 0


@pytest.mark.parametrize("options", [{}, {"l1_ratio": 1}, {"method": "sketch"}])
def test_numpy_alone_predicts_from_a_file_as_the_manual_shows(tmp_path, options):
    page = (Path(__file__).parents[3] / "docs/model-format.md").read_text(encoding="utf-8")
    (example,) = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    assert "ksgd" not in example
    exec(example, names := {})
    X, y, _ = problem(100, 6)
    model = KSGDRegressor(**options).fit(X, np.c_[y, -2 * y])
    model.save(tmp_path / "model.ksgd")
    assert_allclose(names["predict"](tmp_path / "model.ksgd", X), model.predict(X), rtol=1e-12)
