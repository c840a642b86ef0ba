"""The classifier, and the families, against statsmodels and scikit-learn."""

import pickle

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose, assert_array_equal
from problems import houses, program, shared
from river import evaluate, metrics, preprocessing, stream
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.multiclass import OneVsRestClassifier
from sklearn.utils.estimator_checks import (
    check_dataframe_column_names_consistency,
    check_estimator,
)

import ksgd
from ksgd import KSGDClassifier, KSGDRegressor

ODDS_X, ODDS_Y = np.repeat([[0], [1]], 4, axis=0), np.array([1, 0, 0, 0, 1, 1, 1, 0])


def classes(rows, count=2):
    random = np.random.default_rng(count)
    X = random.normal(size=(rows, 3))
    return X, (X @ random.normal(size=(3, count)) + random.gumbel(size=(rows, count))).argmax(1)


def fit_of(model):
    return np.c_[model.intercept_, model.coef_]


def theirs(C=np.inf, **options):
    return LogisticRegression(C=C, solver="newton-cholesky", tol=1e-12, **options)


@pytest.fixture(autouse=True)
def in_this_thread():
    with dask.config.set(scheduler="synchronous"):
        yield


@pytest.mark.filterwarnings("ignore:Skipping check check_array_api_input")
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_passes_scikit_learns_checks():
    check_estimator(KSGDClassifier())
    check_dataframe_column_names_consistency("KSGDClassifier", KSGDClassifier())


@pytest.mark.parametrize(
    "labels", [[0, 1], [-1, 1], [False, True], ["no", "yes"], [" a", " b"], ["10", "9"], [2.0, 3.0]]
)
@pytest.mark.parametrize("order", [1, -1])
def test_any_two_labels_give_one_fit_and_come_back_as_they_went(tmp_path, labels, order):
    y = np.array(labels)[ODDS_Y]
    KSGDClassifier().fit(ODDS_X[::order], y[::order]).save(tmp_path / "model.ksgd")
    model = ksgd.load(tmp_path / "model.ksgd")
    assert model.get_params() == KSGDClassifier().get_params()
    assert repr(model.classes_.tolist()) == repr(labels)
    assert_allclose(fit_of(model), [[-1.098612, 2.197225]], rtol=1e-6)
    assert_allclose(model.summary().targets[0].std_error, [1.154701, 1.632993], rtol=1e-6)
    assert model.predict([[0], [1]]).tolist() == labels
    assert model.score(ODDS_X, y) == 0.75


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("class_weight", [None, "balanced", {1: 3.0}])
@pytest.mark.parametrize("alpha", [0, 4])
def test_equals_logistic_regression(alpha, class_weight, form):
    (X, y), w = classes(400), 1.0 + np.arange(400) % 3
    ours = KSGDClassifier(alpha=alpha, class_weight=class_weight).fit(form(X), y, w)
    other = theirs(1 / alpha if alpha else np.inf, class_weight=class_weight).fit(X, y, w)
    assert_allclose(ours.coef_, other.coef_, rtol=1e-6, strict=True)
    for call in ("decision_function", "predict_proba", "predict_log_proba"):
        assert_allclose(getattr(ours, call)(form(X)), getattr(other, call)(X), atol=1e-6)


@pytest.mark.parametrize("text", [False, True])
def test_more_classes_are_each_fitted_against_the_rest(text):
    X, codes = classes(600, 4)
    y, side = np.array(list("dcba"))[codes], np.arange(600) % 2
    other = OneVsRestClassifier(theirs()).fit(np.c_[X, side], y)
    frame = pd.DataFrame(X, columns=list("uvw")).assign(
        side=np.array(["l", "r"])[side] if text else side
    )
    for ours in (KSGDClassifier().fit(frame, y), ksgd.fit(frame.assign(y=y))):
        assert_array_equal(ours.classes_, other.classes_)
        assert_allclose(ours.predict_proba(frame), other.predict_proba(np.c_[X, side]), atol=1e-6)
        assert_allclose(np.exp(ours.predict_log_proba(frame)), ours.predict_proba(frame))
        assert ours.score(frame, y) == other.score(np.c_[X, side], y)
        assert ours.coef_.shape == ours.std_errors_.shape == (4, 4)
        assert ours.partial_fit(frame[:9], y[:9]).n_samples_seen_ == 609
    assert ours.score(frame.assign(y=y)) == ours.score(frame, y)


@pytest.mark.parametrize("count", [2, 3])
def test_streams_and_merged_shards_come_near_the_exact_fit(count):
    X, y = classes(3000, count)
    parts, merged, rows = KSGDClassifier(), KSGDClassifier(), KSGDClassifier()
    for part in np.split(np.arange(3000), [1, 1000, 2000]):
        parts.partial_fit(X[part], y[part], classes=range(count))
        merged.merge(KSGDClassifier().partial_fit(X[part], y[part], classes=range(count)))
    for row, label in zip(X, y, strict=True):
        rows.learn_one(dict(enumerate(row)), label)
    best = log_loss(y, KSGDClassifier().fit(X, y).predict_proba(X))
    for model in (parts, merged, pickle.loads(pickle.dumps(rows))):
        assert model.classes_.tolist() == list(range(count))
        found = [list(model.predict_proba_one(dict(enumerate(row))).values()) for row in X]
        assert log_loss(y, found) < best + 0.01
    assert_allclose(
        parts.predict_proba(X[:1])[0, 1], parts.predict_proba_one(dict(enumerate(X[0])))[1]
    )


@pytest.mark.parametrize("labels", [[False, True], ["ham", "spam"], ["c", "a", "b"]])
def test_ends_a_river_pipeline(labels):
    X, codes = classes(1500, len(labels))
    y = [labels[code] for code in codes]
    model = KSGDClassifier()
    assert (model.predict_one({"a": 1}), model.predict_proba_one({"a": 1})) == (None, {})
    pipeline = preprocessing.StandardScaler() | model
    score = evaluate.progressive_val_score(stream.iter_array(X, y), pipeline, metrics.Accuracy())
    assert score.get() > theirs().fit(X, y).score(X, y) - 0.04
    assert repr(list(model.predict_proba_one({}))) == repr(sorted(labels))


@pytest.mark.parametrize("formula", [None, "y ~ town"])
def test_dicts_with_text_and_a_refused_row_that_leaves_no_class(formula):
    model = KSGDClassifier(formula=formula)
    model.learn_one({"town": "Ames"}, "sold")
    assert model.predict_proba_one({"town": "Ames"}) == {"sold": 1.0}
    for town, label in [("Boone", "let"), ("Ames", "sold")] * 9:
        model.learn_one({"town": town}, label)
    with pytest.raises(ValueError, match="weight"):
        model.learn_one({"town": "Ames"}, "burnt", -1)
    assert [model.predict_one({"town": x}) for x in ("Boone", "Ames")] == list(model.classes_)


def test_wrong_labels_are_named_and_change_nothing():
    model = KSGDClassifier().fit(ODDS_X, ODDS_Y)
    for y, options, message in [
        ([0, 1, 2], {}, "row 3 .*2 is none of the classes"),
        ([0, None, 1], {}, "row 2"),
        (pl.Series([0, None, 1]), {}, "row 2"),
        (pd.Series([0, 1, 1], index=[2, 0, 1]), {}, "do not line up"),
        ([0, 1, 1], {"classes": [0, 2]}, "the model's are"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.partial_fit(pd.DataFrame(ODDS_X[:3]), y, **options)
    assert model.n_samples_seen_ == 8


def test_separation_is_named_and_predictions_stay_finite():
    frame = pd.DataFrame({"dose": range(1, 7)})
    with pytest.warns(ConvergenceWarning, match="dose"):
        model = KSGDClassifier().fit(frame, [0, 0, 0, 1, 1, 1])
    assert np.isnan(model.p_values_).all() and np.isfinite(model.predict_log_proba(frame)).all()
    assert model.predict(frame).tolist() == [0, 0, 0, 1, 1, 1]


def test_files_dask_and_the_program_give_the_frames_fit(tmp_path):
    frame = houses().astype({"zone": int})
    noise = np.random.default_rng(0).logistic(size=600)
    frame["sold"] = np.where(frame.rooms / 3 - (frame.town == "Ames") + noise > 1, "yes", "no")
    frame = frame.sort_values(["sold", "town"], ignore_index=True)
    frame.to_csv(path := tmp_path / "houses.csv", index=False)
    formula, X, parts = "sold ~ rooms + town", ["rooms", "town"], dd.from_pandas(frame, 5)
    program("fit", path, "--formula", formula, "-o", tmp_path / "model.ksgd")
    expected = smf.logit("I(1 * (sold == 'yes')) ~ rooms + town", frame).fit(disp=False)
    for model in (
        *(ksgd.fit(data, formula) for data in (frame, path, parts)),
        ksgd.dask.fit(KSGDClassifier(), parts[X], parts.sold),
        ksgd.load(tmp_path / "model.ksgd"),
    ):
        assert model.classes_.tolist() == ["no", "yes"] and model.n_samples_seen_ == 600
        assert_allclose(model.predict_proba(frame)[:, 1], expected.predict(), rtol=1e-6)
        assert_allclose(model.std_errors_[0, 0], expected.bse["rooms"], rtol=1e-6)
    X, y = classes(500, 3)
    X, y = X[y.argsort()], np.sort(y)
    model = ksgd.dask.fit(KSGDClassifier(), da.from_array(X, (90, 3)), da.from_array(y, 90))
    assert_allclose(fit_of(model), fit_of(KSGDClassifier().fit(X, y)), atol=1e-6)


def assert_agrees(ours, fit, frame, numeric):
    (table,) = ours.summary().targets
    lines = table.to_pandas().loc[numeric]
    assert table.converged
    assert_allclose(lines.estimate, fit.params[numeric], rtol=1e-5)
    assert_allclose(lines.std_error, fit.bse[numeric], rtol=1e-5)
    assert_allclose(lines[["low", "high"]], fit.conf_int().loc[numeric], rtol=1e-5)
    found = [table.deviance, table.null_deviance, table.aic]
    assert_allclose(found, [fit.deviance, fit.null_deviance, fit.aic], rtol=1e-6)
    means = ours.predict_proba(frame)[:, 1] if hasattr(ours, "classes_") else ours.predict(frame)
    # Where a level separates, statsmodels' mean runs to 0 and ours stays at a finite stand-in.
    exists = fit.fittedvalues > 1e-8
    assert exists.mean() > 0.999
    assert_allclose(means[exists], fit.fittedvalues[exists], rtol=1e-4)


@pytest.mark.parametrize("family", ["poisson", "gamma"])
def test_counts_and_amounts_agree_with_statsmodels(family):
    frame, random = houses(), np.random.default_rng(0)
    means = frame.area / 50 * np.exp(frame.rooms / 9)
    frame["y"] = random.poisson(means) if family == "poisson" else random.gamma(3, means / 3)
    kind = (
        sm.families.Poisson() if family == "poisson" else sm.families.Gamma(sm.families.links.Log())
    )
    offset = np.log(frame.area)
    fit = smf.glm("y ~ rooms + town", frame, family=kind, offset=offset).fit(tol=1e-13)
    ours = ksgd.fit(frame, "y ~ rooms + town + offset(log(area))", family=family)
    assert isinstance(ours, KSGDRegressor)
    assert_agrees(ours, fit, frame, ["rooms"])
    expected = fit.get_prediction(frame, offset=offset).conf_int()
    assert_allclose(ours.predict_interval(frame), expected, rtol=1e-5)
    with pytest.raises(ValueError, match="area"):
        ours.predict(frame[["rooms", "town"]])
    with pytest.raises(ValueError, match="row 3"):
        KSGDRegressor(family=family).fit([[1], [2], [3]], [1, 2, -1])


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    ("data", "target", "dropped", "exposure", "numeric"),
    [
        ("adult", "over_50k", ["education_num"], None, ["age", "fnlwgt", "capital_gain"]),
        ("bank", "y", ["loan"], None, ["duration", "euribor3m", "nr_employed"]),
        ("ships", "incidents", [], "service", ["year", "period"]),
        ("bemtpl97", "nclaims", [], "exposure", ["ageph", "bm", "power"]),
    ],
)
def test_real_data_agrees_with_statsmodels(data, target, dropped, exposure, numeric):
    frame = pd.read_csv(shared(f"{data}.csv.gz"), keep_default_na=False).drop(columns=dropped)
    frame = frame[frame[exposure] > 0] if exposure else frame
    design = pd.get_dummies(
        frame.drop(columns=[target, *filter(None, [exposure])]), drop_first=True
    )
    # In adult, two levels of the employer add up to this one, and statsmodels needs full rank.
    design = sm.add_constant(
        design.astype(float).drop(columns="occupation_unknown", errors="ignore")
    )
    kind = sm.families.Poisson() if exposure else sm.families.Binomial()
    fit = sm.GLM(frame[target], design, kind, exposure=frame.get(exposure)).fit(tol=1e-9)
    formula = f"{target} ~ ." + (f" + offset(log({exposure}))" if exposure else "")
    ours = ksgd.fit(frame, formula, family="poisson" if exposure else "binomial", alpha=0)
    assert_agrees(ours, fit, frame, numeric)


def test_a_formula_can_compute_the_class_and_a_regressor_refuses_text():
    frame, formula = houses(), "I(price > 140) ~ area"
    plain = KSGDClassifier().fit(frame[["area"]], frame.price > 140)
    for model in (
        ksgd.fit(frame, formula, family="binomial"),
        KSGDClassifier(formula=formula).fit(frame[["area"]], frame.price),
    ):
        assert_array_equal(model.predict(frame), plain.predict(frame[["area"]]))
        assert model.score(frame, frame.price) == plain.score(frame[["area"]], frame.price > 140)
    with pytest.raises(ValueError, match="needs KSGDClassifier"):
        KSGDRegressor(formula="town ~ area").fit(frame)
