import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from types import MappingProxyType

import numpy as np
import pandas as pd
import psutil
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from problems import fit_of, gaussian, line, plane
from river import ensemble, evaluate, metrics, preprocessing, stream

from ksgd import KSGDRegressor


def test_keys_come_and_go():
    X, y = plane(70)
    X = np.column_stack([X, np.arange(70) % 3 * (np.arange(70) > 35)])
    y = y + 4 * X[:, 2]
    model = KSGDRegressor()
    assert model.predict_one({"a": 1.0}) == 0
    for row, target in zip(X, y, strict=True):
        model.learn_one({k: x for k, x in zip(["a", 7, ("c", 1)], row, strict=True) if x}, target)
    assert_allclose(fit_of(model), [1, 2, -3, 4])
    assert list(model.feature_names_in_) == ["a", "7", "('c', 1)"]
    assert model.predict_one(MappingProxyType({"new": 5, 7: True, "a": 4})) == pytest.approx(6)


@pytest.mark.parametrize(
    ("x", "y", "message"),
    [
        ({"new": np.nan}, 1, 'column "new": the value is NaN'),
        ({"x": "red"}, 1, 'column "x": "red" is not a number'),
        ({"new": "red", "x": None}, 1, 'column "x": the value is NaN'),
        ({"new": [1]}, 1, "feature 'new' is .1., which is neither"),
        ({"new": 1}, np.inf, "target is inf"),
        ({"new": 1}, "high", "str"),
        ([1.0], 1, "must be a dict"),
    ],
)
def test_a_bad_dict_is_named_and_changes_nothing(x, y, message):
    model = KSGDRegressor()
    model.learn_one({"x": 1}, 3)
    with pytest.raises((ValueError, TypeError), match=message):
        model.learn_one(x, y)
    assert (model.n_samples_seen_, model.n_features_in_) == (1, 1)


def test_names_are_refused_by_a_model_that_has_none():
    with pytest.raises(ValueError, match="unnamed columns"):
        KSGDRegressor().fit(*line()).predict_one({"x": 10})


def test_rivers_progressive_score_is_the_running_error():
    X, y, _ = gaussian(300, 3)
    # The penalty determines every slope from the first row on.
    model = KSGDRegressor(alpha=0.1)
    score = evaluate.progressive_val_score(stream.iter_array(X, y), model, metrics.MSE())
    before = KSGDRegressor(alpha=0.1).predict_then_learn(X, y)
    assert score.get() == pytest.approx(np.mean((y - before) ** 2))
    assert score.get() == pytest.approx(model.running_mse_)
    default = evaluate.progressive_val_score(
        stream.iter_array(X, y), KSGDRegressor(), metrics.MSE()
    )
    assert default.get() == pytest.approx(score.get(), rel=0.2)


def test_ends_a_river_pipeline():
    X, y, _ = gaussian(2000, 3)
    pipeline = preprocessing.StandardScaler() | KSGDRegressor()
    score = evaluate.progressive_val_score(stream.iter_array(X, y), pipeline, metrics.MAE())
    assert score.get() < 1


def test_rivers_ensembles_can_clone_it():
    X, y, _ = gaussian(500, 3)
    bagging = ensemble.BaggingRegressor(KSGDRegressor(alpha=0.1), n_models=3, seed=1)
    assert evaluate.progressive_val_score(stream.iter_array(X, y), bagging, metrics.MAE()).get() < 1
    fresh, twin = bagging[0].clone({"alpha": 2}), bagging[0].clone(include_attributes=True)
    assert (fresh.alpha, hasattr(fresh, "coef_")) == (2, False)
    assert_array_equal(twin.coef_, bagging[0].coef_)


def test_a_row_of_a_frame_serves_as_a_dict():
    X, y = plane(35)
    model = KSGDRegressor().fit(pd.DataFrame(X, columns=["a", "b"]), y)
    assert model.predict_one(pd.Series({"b": 1, "a": 4})) == pytest.approx(6)


@pytest.mark.parametrize("method", ["full", "reduced", "sketch", "sgd"])
def test_one_call_gives_each_rows_prediction_and_coefficients(method):
    X, y, w = gaussian(90, 3)
    predictions, coef, intercept = KSGDRegressor(method=method).predict_then_learn(
        X, y, w, return_coef=True
    )
    model = KSGDRegressor(method=method).partial_fit(X[:9], y[:9], w[:9])
    for i in range(9, 90):
        assert_allclose(predictions[i], model.predict(X[i : i + 1])[0])
        model.partial_fit(X[i : i + 1], y[i : i + 1], w[i : i + 1])
        assert_allclose(np.r_[intercept[i], coef[i]], fit_of(model))
    assert_allclose(predictions, KSGDRegressor(method=method).predict_then_learn(X, y, w))


def test_the_path_of_several_targets_has_an_axis_for_them():
    X, y = plane(35)
    model = KSGDRegressor()
    predictions, coef, intercept = model.predict_then_learn(X, np.c_[y, -y, y], return_coef=True)
    assert_allclose(predictions[-1], [y[-1], -y[-1], y[-1]])
    assert_allclose(coef[-1], [[2, -3], [-2, 3], [2, -3]])
    assert_allclose(intercept[-1], [1, -1, 1])


def test_progress_is_reported_and_shown(capsys):
    X, y = plane(600_000)
    reports = []
    KSGDRegressor(method="sgd", passes=2).fit(X, y, progress=lambda *done: reports.append(done))
    assert len(reports) > 2 and reports == sorted(reports) and reports[-1] == (1_200_000,) * 2
    KSGDRegressor().fit(X, y, progress=True)
    assert "600k/600k" in capsys.readouterr().err


@pytest.mark.skipif(sys.platform == "win32", reason="it sends a POSIX signal")
def test_a_long_fit_lets_other_threads_run_and_answers_ctrl_c():
    # One chunk, and hours of work: only the native loop can let the timer and its signal in.
    X, y, _ = gaussian(5000, 200)
    model = KSGDRegressor(method="ada-full", passes=1000).fit(X[:1], y[:1])
    reports = []
    threading.Timer(0.2, os.kill, [os.getpid(), signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        model.fit(X, y, progress=lambda *done: reports.append(done))
    assert (reports, model.n_samples_seen_) == ([], 1)


def test_threads_can_learn_and_predict_on_one_model():
    X, y = plane(20_000)
    model = KSGDRegressor().fit(X, y)
    predictions = []

    def work():
        for _ in range(20):
            model.partial_fit(X, y).learn_one({0: 4, 1: 1}, 6)
            predictions.append(model.predict_one({0: 4, 1: 1}))

    threads = [threading.Thread(target=work) for _ in range(3)]
    [thread.start() for thread in threads]
    [thread.join() for thread in threads]
    assert_allclose(predictions, [6] * 60)
    assert model.n_samples_seen_ == 20_000 + 60 * 20_001


@pytest.mark.parametrize("call", ["partial_fit", "predict_then_learn", "merge", "learn_one"])
def test_threads_that_start_on_a_new_model_all_count(call):
    X, y = plane(500)
    model, together, first = KSGDRegressor(), threading.Barrier(4), threading.local()
    shard = KSGDRegressor().fit(X, y)

    def meet():
        if not hasattr(first, "has_met"):
            first.has_met = together.wait(60)

    class Slow(float):
        """A parameter that holds each thread, as it builds a first model, until all are there."""

        def __float__(self):
            meet()
            return 1.0

    model.set_params(forgetting=Slow(1))
    arguments = {"merge": (shard,), "learn_one": ({"a": 1}, 2)}.get(call, (X, y))
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(lambda _: getattr(model, call)(*arguments), range(8)))
    assert model.n_samples_seen_ == (8 if call == "learn_one" else 8 * 500)


def test_rows_learned_while_a_long_call_is_at_work_are_kept():
    X, y = plane(100_000)
    model = KSGDRegressor().fit(X, y)
    model.partial_fit(X, y, progress=lambda *_: model.learn_one({0: 4, 1: 1}, 6))
    assert model.n_samples_seen_ == 200_001


def test_no_thread_works_unless_asked_and_more_threads_change_nothing():
    X, y, _ = gaussian(100_000, 20)
    time.sleep(0.3)  # NumPy's threads spin for a while after making y.
    others = time.process_time() - time.thread_time()
    ours = time.thread_time()
    model = KSGDRegressor().fit(X, y)
    model.predict(X)
    assert time.process_time() - time.thread_time() - others < 0.1 * (time.thread_time() - ours)
    assert_array_equal(model.coef_, KSGDRegressor(n_jobs=2).fit(X, y).coef_)


def growth_in_memory():
    model, row = KSGDRegressor(), {"a": 1.0, "b": 2.0}
    X, y = line()

    def work(count):
        for _ in range(count):
            KSGDRegressor().fit(X, y)
            for _ in range(30):
                model.learn_one(row, model.predict_one(row))
        return psutil.Process().memory_info().rss

    before = work(200)
    return work(10_000) - before


def test_memory_stays_flat():
    # In this process, the system may be filling out the huge pages of earlier tests meanwhile.
    script = "from test_streams import growth_in_memory; print(growth_in_memory())"
    paths = os.pathsep.join([os.path.dirname(__file__), *sys.path])
    growth = subprocess.check_output(
        [sys.executable, "-c", script], env={**os.environ, "PYTHONPATH": paths}
    )
    assert int(growth) < 2e6


def test_a_row_that_swamps_the_identity_prior_leaves_its_whole_call_unlearned():
    x = np.random.default_rng(0).standard_normal((40, 3))
    model = KSGDRegressor(method="sketch", prior="identity").partial_fit(x, x[:, 0])
    x[30, 1] = 1e12
    with pytest.raises(ValueError, match="identity prior"):
        model.partial_fit(x, x[:, 0])
    assert model.n_samples_seen_ == 40
