import inspect

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from problems import fit_of, gaussian, line, plane
from sklearn.base import clone
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import (
    check_dataframe_column_names_consistency,
    check_estimator,
)

from ksgd import KSGDRegressor, _core

METHODS = [name for name, _ in _core.methods()]


@pytest.mark.filterwarnings("ignore:Skipping check check_array_api_input")
def test_passes_scikit_learns_checks():
    check_estimator(KSGDRegressor())
    check_dataframe_column_names_consistency("KSGDRegressor", KSGDRegressor())


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("alpha", [None, 7.0])
def test_equals_linear_regression_and_ridge(alpha, fit_intercept):
    X, y, w = gaussian(500, 6)
    Y = np.column_stack([y, X[:, 0] ** 2])
    theirs = (Ridge(alpha) if alpha else LinearRegression()).set_params(fit_intercept=fit_intercept)
    for targets in (y, Y):
        ours = KSGDRegressor(alpha=alpha, fit_intercept=fit_intercept).fit(X, targets, w)
        theirs.fit(X, targets, w)
        assert_allclose(ours.coef_, theirs.coef_, rtol=1e-8, strict=True)
        assert_allclose(ours.intercept_, theirs.intercept_, rtol=1e-8)
        assert_allclose(ours.predict(X), theirs.predict(X), rtol=1e-8, strict=True)


def test_a_target_of_one_column_keeps_its_shape():
    X, y = plane(35)
    model = KSGDRegressor().fit(X, y[:, None])
    assert (model.coef_.shape, model.intercept_.shape) == ((1, 2), (1,))
    assert model.predict(X).shape == (35, 1)


def test_grid_search_over_a_pipeline_runs_in_worker_processes():
    X, y, _ = gaussian(300, 4)
    pipeline = make_pipeline(StandardScaler(), KSGDRegressor())
    search = GridSearchCV(pipeline, {"ksgdregressor__alpha": [1e4, 0.1]}, cv=2, n_jobs=2)
    assert search.fit(X, y).best_params_ == {"ksgdregressor__alpha": 0.1}
    assert search.score(X, y) == pytest.approx(LinearRegression().fit(X, y).score(X, y), abs=1e-4)


@pytest.mark.parametrize("method", METHODS)
def test_every_method_fits(method):
    X, y, _ = gaussian(4000, 4)
    model = KSGDRegressor(method=method, random_state=0).fit(X, y)
    assert model.score(X, y) > LinearRegression().fit(X, y).score(X, y) - 0.03
    assert (model.method_, model.n_samples_seen_) == ("full" if method == "auto" else method, 4000)


def test_every_option_of_the_library_is_a_documented_parameter():
    names = {name for name, *_ in _core.options()} - {"classes"}
    assert {"alpha", "random_state", "n_jobs"} <= names and not {"seed", "threads"} & names
    assert set(inspect.signature(KSGDRegressor).parameters) == names
    assert set(KSGDRegressor().get_params()) == names
    assert all(f"    {name} : " in KSGDRegressor.__doc__ for name in names)
    assert repr(clone(KSGDRegressor(half_life=9))) == "KSGDRegressor(half_life=9)"
    with pytest.raises(TypeError, match="speed"):
        KSGDRegressor(speed=1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "best"}, "option method: must be one of auto, full"),
        ({"method": "sgd", "window": 5}, "option window: method sgd cannot honour it"),
        ({"memory": 2.5}, "option memory: must be a whole number"),
        ({"random_state": -1}, "option random_state"),
        ({"fit_intercept": None}, "option fit_intercept"),
    ],
)
def test_a_wrong_option_is_named(options, message):
    with pytest.raises(ValueError, match=message):
        KSGDRegressor(**options).fit(*line())


def test_numpy_scalars_and_random_states_are_options_too():
    options = {"memory": np.int64(2), "eta": np.float32(0.5), "fit_intercept": np.True_}
    X, y, _ = gaussian(300, 8)

    def fit(seed):
        state = np.random.RandomState(seed)
        return KSGDRegressor(method="radagrad", random_state=state, **options).fit(X, y).coef_

    assert_array_equal(fit(1), fit(1))
    assert not np.array_equal(fit(1), fit(2))


def test_an_option_changed_in_mid_stream_is_refused_not_ignored():
    model = KSGDRegressor().partial_fit(*line())
    model.set_params(alpha=3.0)
    with pytest.raises(ValueError, match="alpha is now 3.0"):
        model.partial_fit(*line())
    with pytest.raises(ValueError, match="alpha is now 3.0"):
        model.learn_one({0: 1.0}, 3.0)
    assert model.set_params(alpha=None, n_jobs=-1).partial_fit(*line()).n_samples_seen_ == 10


def test_several_passes_need_fit():
    X, y, _ = gaussian(100, 20)
    once, often = (KSGDRegressor(method="sgd", passes=n).fit(X, y) for n in (1, 9))
    assert often.score(X, y) > once.score(X, y)
    assert often.n_samples_seen_ == 100
    with pytest.raises(ValueError, match="9 passes"):
        clone(often).partial_fit(X, y)


def test_merge_adds_to_the_model_and_matches_names():
    X, y = plane(70, noise=0.1)
    frame = pd.DataFrame(X, columns=["a", "b"])
    first = KSGDRegressor().fit(frame[:30], y[:30])
    second = KSGDRegressor().fit(frame[["b", "a"]][30:], y[30:])
    assert first.merge(second).merge(KSGDRegressor()) is first
    assert_allclose(fit_of(first), fit_of(KSGDRegressor().fit(X, y)))
    assert KSGDRegressor().merge(second).merge(second).n_samples_seen_ == 80
    assert second.n_samples_seen_ == 40
    with pytest.raises(ValueError, match="option alpha"):
        first.merge(KSGDRegressor(alpha=1).fit(frame, y))
