"""Frames with text, categories, flags, dates and nulls."""

import datetime
import decimal
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose, assert_array_equal
from problems import fit_of, houses, plane
from river import evaluate, metrics
from sklearn.model_selection import cross_val_score

import ksgd
from ksgd import DataWarning, KSGDRegressor

HOUSES = houses()
X, y = HOUSES.drop(columns="price"), HOUSES.price
THEIRS = smf.ols("price ~ rooms + town + area + zone + I(1 * garden)", HOUSES).fit()
TERMS = {
    "rooms": "rooms",
    **{f"town={x}": f"town[T.{x}]" for x in ("Boone", "Colo", "Évora")},
    "area": "area",
    **{f"zone={x}": f"zone[T.{x}]" for x in (7, 10)},
    "garden": "I(1 * garden)",
}


class Stream:
    """Nothing but Arrow's protocol, in small batches, and only once."""

    def __init__(self, frame, rows=97):
        table = pa.Table.from_pandas(frame)
        self.reader = pa.RecordBatchReader.from_batches(table.schema, table.to_batches(rows))

    def __arrow_c_stream__(self, requested_schema=None):
        return self.reader.__arrow_c_stream__(requested_schema)


def in_polars(frame):
    return pl.from_pandas(frame.astype({"zone": str})).cast({"zone": pl.Categorical})


FORMS = {
    "pandas": lambda frame: frame,
    "objects": lambda frame: frame.astype({"town": object, "area": object, "garden": object}),
    "nullable": lambda frame: frame.convert_dtypes(),
    "pandas on arrow": lambda frame: pa.Table.from_pandas(frame).to_pandas(
        types_mapper=pd.ArrowDtype
    ),
    "unused category": lambda frame: frame.assign(zone=frame.zone.cat.add_categories(1)),
    "untidy text": lambda frame: frame.assign(town=frame.town.str.normalize("NFD") + " "),
    "polars": in_polars,
    "lazy": lambda frame: in_polars(frame).lazy(),
    "polars enum": lambda frame: in_polars(frame).cast(
        {"town": pl.Enum(["Colo", "Boone", "Ames", "Évora"]), "rooms": pl.Int128}
    ),
    "arrow": pa.Table.from_pandas,
    "arrow slice": lambda frame: pa.Table.from_pandas(
        pd.concat([frame[-3:], frame], ignore_index=True)
    ).slice(3),
    "stream": Stream,
}


@pytest.fixture
def small_chunks(monkeypatch):
    for name, value in [("_CHUNK_CELLS", 1), ("_FEWEST_CHUNK_ROWS", 130), ("SAMPLE_ROWS", 150)]:
        monkeypatch.setattr(f"ksgd._frames.{name}", value)


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_a_frame_agrees_with_statsmodels(form, small_chunks):
    convert, names = FORMS[form], list(TERMS.values())
    halves = KSGDRegressor().partial_fit(convert(X[:200]), y[:200])
    for model in (
        KSGDRegressor().fit(convert(X), y),
        ksgd.fit(convert(HOUSES)),
        halves.partial_fit(convert(X[200:].reset_index(drop=True)), y[200:]),
    ):
        assert model.term_names_ == list(TERMS)
        assert list(model.feature_names_in_) == list(X) and model.n_features_in_ == 5
        assert_allclose(fit_of(model), THEIRS.params[["Intercept", *names]])
        assert_allclose(model.std_errors_, THEIRS.bse[names])
        assert_allclose(model.conf_int(0.8), THEIRS.conf_int(0.2).loc[names])
        assert_allclose(model.predict(convert(HOUSES[HOUSES.columns[::-1]])), THEIRS.fittedvalues)
        assert model.score(convert(X), y) == pytest.approx(THEIRS.rsquared)
    intervals = THEIRS.get_prediction(X).conf_int(obs=True)
    assert_allclose(model.predict_interval(convert(X)), intervals)


def test_levels_arrive_late_and_shards_with_other_levels_merge():
    whole, ordered = KSGDRegressor().fit(X, y), HOUSES.sort_values("town", ascending=False)
    stream, merged = KSGDRegressor(), KSGDRegressor()
    for _, part in ordered.groupby("town", sort=False):
        stream.partial_fit(part[list(X)], part.price)
        merged.merge(KSGDRegressor().fit(part[list(X)], part.price))
    for model in (stream, merged, pickle.loads(pickle.dumps(merged))):
        assert model.term_names_ == whole.term_names_
        assert_allclose(fit_of(model), fit_of(whole))


def test_a_new_level_counts_as_the_average_one_and_is_reported():
    model = KSGDRegressor().fit(X[["town"]], y)
    with pytest.warns(DataWarning, match="never saw in 1 row") as caught:
        assert_allclose(model.predict(pd.DataFrame({"town": ["Nowhere"]})), y.mean())
    assert caught[0].filename == __file__


@pytest.mark.parametrize("form", ["pandas", "objects", "nullable", "polars", "arrow", "stream"])
def test_a_null_in_text_is_a_level_and_in_numbers_follows_the_rule(form):
    frame = HOUSES.assign(town=HOUSES.town.where(HOUSES.town != "Colo"))
    assert_allclose(ksgd.fit(FORMS[form](frame)).predict(frame), THEIRS.fittedvalues)
    frame = HOUSES.assign(area=HOUSES.area.where(HOUSES.index % 9 != 4))
    complete, features = ksgd.fit(frame.dropna()), frame[list(X)]
    with pytest.raises(ValueError, match=r'row 5 \(counting from 1\), column "area"'):
        KSGDRegressor().fit(FORMS[form](features), y)
    for fit in (
        lambda: ksgd.fit(FORMS[form](frame)),
        lambda: KSGDRegressor(missing="skip").fit(FORMS[form](features), y),
    ):
        with pytest.warns(DataWarning, match="skipped 67 rows"):
            model = fit()
        assert_allclose(fit_of(model), fit_of(complete))
        assert model.summary().skipped == 67
        with pytest.warns(DataWarning, match="NaN for 67 rows"):
            assert_array_equal(np.isnan(model.predict(FORMS[form](features))), frame.area.isna())


def test_refusing_missing_values_outlasts_the_models_file(tmp_path):
    model = KSGDRegressor().fit(X, y)
    model.save(tmp_path / "model.ksgd")
    loaded = ksgd.load(tmp_path / "model.ksgd")
    assert loaded.get_params() == model.get_params()
    with pytest.raises(ValueError, match='column "area"'):
        loaded.predict(X.assign(area=np.nan))


@pytest.mark.filterwarnings("ignore::ksgd.DataWarning")
@pytest.mark.parametrize("form", [np.asarray, pd.DataFrame, lambda X: pl.DataFrame(X, ["a", "b"])])
def test_plain_numbers_honour_the_options_for_missing_values(form):
    X, y = plane(35, noise=0.1)
    gaps = np.where(X == 0, np.nan, X)
    kept = ~np.isnan(gaps).any(axis=1)
    for options, rows, expected in [
        ({"missing": "skip"}, gaps, KSGDRegressor().fit(X[kept], y[kept])),
        ({"missing": "zero"}, gaps, KSGDRegressor().fit(X, y)),
        ({"missing": "skip", "na": [0]}, X, KSGDRegressor().fit(X[kept], y[kept])),
    ]:
        model = KSGDRegressor(**options).fit(form(rows[:20]), y[:20])
        assert_allclose(fit_of(model.partial_fit(form(rows[20:]), y[20:])), fit_of(expected))
        assert_allclose(model.predict(form(X[kept])), expected.predict(X[kept]))
        assert hasattr(model, "feature_names_in_") == isinstance(form(X), pl.DataFrame)


@pytest.mark.parametrize("form", ["pandas", "polars", "stream"])
@pytest.mark.parametrize("rows", [600, 9000])
def test_a_late_bad_row_leaves_the_model_and_its_levels_as_they_were(form, rows, small_chunks):
    model, frame = KSGDRegressor().fit(X, y), houses(rows)
    before = pickle.dumps(model)
    frame.loc[0, "town"], frame.loc[rows - 1, "area"] = "Newton", np.inf
    for features in (frame[list(X)], frame[list(X)].assign(age=1.0)):
        with pytest.raises(ValueError, match=f'row {rows} .*"area"'):
            model.partial_fit(FORMS[form](features), frame.price)
        assert pickle.dumps(model) == before


@pytest.mark.parametrize("extra", [-1, 1])
def test_a_stream_that_is_not_as_long_as_y_is_refused(extra, small_chunks):
    with pytest.raises(ValueError, match="X has"):
        KSGDRegressor().fit(Stream(X), np.ones(len(X) + extra))


def test_weights_may_come_and_go():
    w = np.r_[np.ones(200), 1 + np.arange(200) % 3, np.ones(200)]
    model = KSGDRegressor().partial_fit(X[:200], y[:200])
    model.partial_fit(X[200:400], y[200:400], w[200:400]).partial_fit(X[400:], y[400:])
    theirs = smf.wls(THEIRS.model.formula, HOUSES, weights=w).fit()
    assert_allclose(model.predict(X), theirs.fittedvalues)
    assert_allclose(ksgd.fit(HOUSES.assign(w=w), weight="w").predict(X), theirs.fittedvalues)


def test_a_feature_may_share_the_name_of_the_target():
    features = X.rename(columns={"area": "y"})
    model = KSGDRegressor().fit(features[:300], y[:300].to_numpy())
    model.partial_fit(features[300:], y[300:].to_numpy())
    assert_allclose(model.predict(features), THEIRS.fittedvalues)


def test_several_targets():
    targets = pd.DataFrame({"price": y, "twice": 2 * y})
    expected = np.outer(THEIRS.fittedvalues, [1, 2])
    model = KSGDRegressor().fit(X, targets)
    assert_allclose(model.predict(X), expected)
    assert model.coef_.shape == model.std_errors_.shape == (2, len(TERMS))
    assert KSGDRegressor().fit(X, targets[["price"]]).predict(X).shape == (600, 1)


def test_a_formula_works_as_a_parameter():
    formula = "log(price) ~ town * rooms + I(area^2)"
    theirs = smf.ols("np.log(price) ~ town * rooms + I(area ** 2)", HOUSES).fit()
    going_on = ksgd.fit(HOUSES[:100], formula).partial_fit(HOUSES[100:300])
    for model in (
        KSGDRegressor(formula=formula).fit(HOUSES),
        KSGDRegressor(formula=formula).fit(X, y.to_numpy()),
        going_on.partial_fit(X[300:], y[300:]),
    ):
        assert_allclose(model.predict(X), theirs.fittedvalues)
        assert_allclose([model.score(HOUSES), model.score(HOUSES, y)], theirs.rsquared)
    assert cross_val_score(KSGDRegressor(formula=formula), X, y, cv=2).min() > 0.9


def test_a_formula_of_numbers_is_never_taken_for_the_columns_themselves():
    model = ksgd.fit(HOUSES, "price ~ log(area) + rooms")
    theirs = smf.ols("price ~ np.log(area) + rooms", HOUSES).fit()
    assert_allclose(model.predict(X[["rooms", "area"]]), theirs.fittedvalues)
    with pytest.raises(ValueError, match='no column "area"'):
        model.predict(X[["rooms"]])


def test_predictions_from_before_each_row_keep_a_place_for_a_skipped_one():
    frame = X.assign(area=X.area.where(X.index != 500))
    with pytest.warns(DataWarning):
        before = KSGDRegressor(missing="skip").predict_then_learn(frame, y)
    assert np.flatnonzero(np.isnan(before)).tolist() == [500]
    assert_allclose(before[300], KSGDRegressor().fit(X[:300], y[:300]).predict(X[300:301])[0])


def test_columns_that_cannot_be_features_are_left_out_aloud():
    frame = X.assign(
        code=[f"h-{i}" for i in range(600)],
        sold=pd.date_range("2020", periods=600),
        tags=[[1]] * 600,
    )
    for form in ("pandas", "polars", "arrow"):
        with pytest.warns(DataWarning, match="left out: code .*sold .*tags"):
            model = KSGDRegressor().fit(FORMS[form](frame), y)
        assert_allclose(model.predict(X), THEIRS.fittedvalues)


def test_text_that_repeats_only_after_its_sample_is_kept():
    customer = np.tile([f"c{i}" for i in range(ksgd._core.SAMPLE_ROWS + 1)], 3)
    frame = pd.DataFrame({"customer": customer, "y": 1.0})
    assert list(ksgd.fit(frame).feature_names_in_) == ["customer"]
    assert KSGDRegressor().partial_fit(frame[["customer"]][:50], frame.y[:50]).n_features_in_ == 1


MOMENTS = pd.Series(pd.date_range("2021-03-10", periods=600, freq="7h", tz="America/New_York"))


@pytest.mark.parametrize("form", ["pandas", "pandas on arrow", "polars", "arrow"])
@pytest.mark.parametrize(
    "moments",
    [MOMENTS, MOMENTS.dt.tz_localize(None).dt.as_unit("ms"), MOMENTS.dt.date, MOMENTS.astype(str)],
)
def test_the_parts_of_a_date_are_those_on_the_wall_clock(form, moments):
    hours = MOMENTS.dt.hour * (type(moments[0]) is not datetime.date)
    frame = HOUSES.assign(t=moments, price=hours**2 + 100 * MOMENTS.dt.month)
    model = ksgd.fit(FORMS[form](frame), "price ~ C(hour(t)) + C(month(t))")
    assert_allclose(model.predict(frame), frame.price)


def test_numbers_of_every_type_and_durations_in_seconds():
    x = [1, 2, 3, 5]
    columns = [
        *(pa.array(x, kind) for kind in (pa.uint8(), pa.int64(), pa.float32(), pa.duration("s"))),
        pa.array(np.array(x, np.float16)),
        pa.array([1000 * i for i in x], pa.duration("ms")),
        pa.array([1000 * i for i in x], pa.time32("ms")),
        *(
            pa.array(map(decimal.Decimal, x), kind(9, 2))
            for kind in (pa.decimal32, pa.decimal128, pa.decimal256)
        ),
        pa.array(x, pa.float64()).dictionary_encode(),
        pa.array(["1", "2.0", " 3", "5e0"]),
    ]
    for column in columns:
        table = pa.table({"x": column, "y": [3, 5, 7, 11]})
        for data in (table, table.to_pandas())[: 1 + (column.type.id not in PANDAS_LACKS)]:
            assert_allclose(fit_of(ksgd.fit(data, "y ~ x")), [1, 2], err_msg=str(column.type))


# pandas makes objects of times of day, and a category of any dictionary.
PANDAS_LACKS = {pa.time32("s").id, pa.dictionary(pa.int8(), pa.int8()).id}


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, pa.table])
def test_large_ids_stay_apart_and_a_number_is_one_level_in_any_type(make):
    ids = [2**62, 2**62 + 1] * 2
    model = ksgd.fit(make({"id": ids, "y": [1, 5, 1, 5]}), "y ~ C(id)")
    assert model.term_names_ == [f"id={2**62 + 1}"]
    model = ksgd.fit(make({"k": [5, 7, 5, 7], "y": [1, 5, 1, 5]}), "y ~ C(k)")
    assert_allclose(model.predict(make({"k": [7.0, 5.0]})), [5, 1])
    assert_allclose(model.predict(make({"k": ["7", "5"]})), [5, 1])


def test_a_word_among_numbers_is_named_and_na_cures_it():
    frame = pd.DataFrame({"x": [1, 2, "n.d.", 4, 5], "y": [3, 5, 0, 9, 11]})
    with pytest.raises(ValueError, match='row 3 .*column "x".*n.d.'):
        ksgd.fit(frame)
    with pytest.warns(DataWarning, match="skipped 1 row"):
        assert_allclose(fit_of(ksgd.fit(frame, na=["n.d.", "a,b"])), [1, 2])


def test_a_formula_can_name_a_level_of_the_index():
    model = ksgd.fit(HOUSES.set_index("town"), "price ~ C(town)")
    assert_allclose(model.predict(X), y.groupby(X.town).transform("mean"))
    assert_allclose(KSGDRegressor().fit(X.rename_axis("id"), y).predict(X), THEIRS.fittedvalues)


def test_dicts_take_text_and_share_a_model_with_frames():
    rows = X.astype({"zone": str}).to_dict("records")
    model = KSGDRegressor()
    evaluate.progressive_val_score(zip(rows[:300], y[:300], strict=True), model, metrics.MAE())
    model.partial_fit(X[300:], y[300:])
    assert model.term_names_ == list(TERMS)
    assert_allclose(model.predict(X), THEIRS.fittedvalues)
    for fitted in (model, ksgd.fit(HOUSES), ksgd.fit(HOUSES, "price ~ .")):
        assert fitted.predict_one(HOUSES.iloc[7]) == pytest.approx(THEIRS.fittedvalues[7])


@pytest.mark.parametrize(("missing", "rows", "prediction"), [("skip", 2, np.nan), ("zero", 3, 1)])
def test_dicts_honour_the_rule_for_missing_values(missing, rows, prediction):
    model = KSGDRegressor(missing=missing)
    for x, target in [(1, 3), (None, 1), (2, 5)]:
        model.learn_one({"x": x}, target)
    assert model.n_samples_seen_ == rows
    assert_allclose(model.predict_one({"x": None}), prediction)


def test_a_model_with_text_still_takes_the_columns_that_it_made():
    model = KSGDRegressor().fit(pd.DataFrame({"town": ["a", "b"] * 2}), [1, 5, 1, 5])
    assert_allclose(model.predict(pd.DataFrame({"town=a": [0, 1], "town=b": [1, 0]})), [5, 1])
