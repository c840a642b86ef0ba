import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

import ksgd
from ksgd import KSGDRegressor


def panel(seed, rows=400):
    random = np.random.default_rng(seed)
    firm, year = random.integers(20, size=rows), random.integers(6, size=rows)
    a, b = random.normal(size=rows) + firm / 10, random.normal(size=rows)
    linear = 0.5 * a - 0.3 * b + np.sin(firm + year) - 0.5
    return pd.DataFrame(
        {
            "a": a,
            "b": b,
            "firm": firm,
            "year": year,
            "state": random.integers(15, size=rows),
            "town": random.choice(["Ames", "Boone", "Clive"], size=rows),
            "w": random.lognormal(size=rows),
            "y": linear + random.normal(size=rows) * (1 + abs(b)),
            "count": random.poisson(np.exp(linear)),
            "event": (random.random(rows) < 1 / (1 + np.exp(-linear))).astype(float),
        }
    )


def kinds(data):
    """Our options, with the arguments of statsmodels' `fit` that mean the same."""
    yield {}, {}
    for se in ("hc0", "hc1", "hc2", "hc3"):
        yield {"se": se}, {"cov_type": se.upper()}
    yield {"se": "hac:4"}, {"cov_type": "HAC", "cov_kwds": {"maxlags": 4, "use_correction": True}}
    yield {"cluster": "state"}, {"cov_type": "cluster", "cov_kwds": {"groups": data.state}}


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("factors", [[], ["firm"], ["firm", "year"]])
def test_every_kind_agrees_with_statsmodels_on_indicators(seed, factors):
    data = panel(seed)
    formula = "y ~ a + b + town"
    absorbing = f"{formula} | {' + '.join(factors)}" if factors else formula
    # statsmodels leaves the weights out of the leverages, so it gets rows that are already scaled.
    plain = smf.ols(" + ".join([formula, *(f"C({x})" for x in factors)]), data)
    root = np.sqrt(data.w.to_numpy())
    scaled = sm.OLS(root * plain.endog, root[:, None] * plain.exog)
    names = ["a", "b", "town[T.Boone]", "town[T.Clive]"]
    places = [plain.exog_names.index(name) for name in names]
    for options, arguments in kinds(data):
        ours = ksgd.fit(data, absorbing, weight="w", **options)
        theirs = scaled.fit(use_t=True, **arguments)
        assert_allclose(ours.coef_, theirs.params[places], rtol=1e-8)
        assert_allclose(ours.p_values_, theirs.pvalues[places], rtol=1e-7)
        covariance = theirs.cov_params()[np.ix_(places, places)]
        assert_allclose(ours.covariance()[1:, 1:], covariance, rtol=1e-8)
        test = theirs.f_test(np.eye(len(theirs.params))[places[2:]])
        assert_allclose(
            ours.wald_test("town"), [test.fvalue, 2, test.df_denom, test.pvalue], rtol=1e-8
        )
    weighted, summary = sm.WLS(plain.endog, plain.exog, data.w).fit(), ours.summary()
    assert_allclose(
        [summary.log_likelihood, summary.aic, summary.bic, summary.r2],
        [weighted.llf, weighted.aic, weighted.bic, weighted.rsquared],
    )
    assert_allclose(ours.predict(data), weighted.fittedvalues, atol=1e-9)
    assert len(ours.effects()) == sum(data[x].nunique() for x in factors)


@pytest.mark.parametrize(
    ("family", "target", "theirs"),
    [("binomial", "event", sm.families.Binomial()), ("poisson", "count", sm.families.Poisson())],
)
def test_sandwiches_of_glms_agree_with_statsmodels(family, target, theirs):
    data, formula = panel(2), f"{target} ~ a + b"
    for options, arguments in kinds(data):
        # For a GLM, statsmodels gives HC0 under all four names.
        if options.get("se") not in ("hc1", "hc2", "hc3"):
            ours = ksgd.fit(data, formula, family=family, **options)
            expected = smf.glm(formula, data, family=theirs).fit(tol=1e-13, **arguments)
            # A covariance near 0 is a difference of larger terms, so it has their absolute error.
            scale = np.outer(expected.bse, expected.bse)
            assert_allclose(
                ours.covariance() / scale, expected.cov_params() / scale, rtol=0, atol=1e-7
            )
            assert_allclose(np.ravel(ours.p_values_), expected.pvalues[1:], rtol=1e-4)


@pytest.mark.parametrize(
    "options", [{"cluster": ["firm", "state"]}, {"se": "hac:3"}, {"se": "hc3", "n_jobs": 2}]
)
def test_partitions_and_files_give_the_errors_of_one_frame(options, tmp_path):
    data, formula = panel(3), "y ~ a + b | firm + year"
    data.to_parquet(tmp_path / "panel.parquet")
    expected = ksgd.fit(data, formula, **options)
    for source in (dd.from_pandas(data, npartitions=5), tmp_path / "panel.parquet"):
        found = ksgd.fit(source, formula, **options)
        assert_allclose(found.std_errors_, expected.std_errors_, rtol=1e-9)
        assert np.isfinite(found.std_errors_).all()


def test_a_stream_is_refused_and_later_rows_leave_no_stale_errors():
    data = panel(4)
    X, y = data[["a", "b"]].to_numpy(), data.y.to_numpy()
    with pytest.raises(ValueError, match="second pass"):
        KSGDRegressor(se="hc1").partial_fit(X, y)
    model = KSGDRegressor(se="hc1").fit(X, y)
    assert_allclose(model.std_errors_, sm.OLS(y, sm.add_constant(X)).fit(cov_type="HC1").bse[1:])
    assert np.isnan(model.partial_fit(X[:1], y[:1]).std_errors_).all()


def test_ids_give_one_fit_however_they_are_stored(tmp_path):
    data = panel(0).astype({"firm": "Int64"})
    data.loc[::17, "firm"] = None
    # A double cannot tell these apart.
    data["state"] += 2**60

    def outcome(rows):
        with pytest.warns(ksgd.DataWarning, match="firm"):
            model = ksgd.fit(rows, "y ~ a + b | firm + year", cluster="state")
        return model.effects(), [*model.coef_, *model.std_errors_]

    effects, numbers = outcome(data.astype({"state": object}))
    data.to_csv(tmp_path / "panel.csv", index=False)
    data.to_parquet(tmp_path / "panel.parquet")
    floats = data.astype({"firm": float, "year": np.int8})
    for rows in (data, floats, pl.from_pandas(data), *tmp_path.iterdir()):
        found = outcome(rows)
        assert found[0] == pytest.approx(effects, rel=1e-9)
        assert_allclose(found[1], numbers, rtol=1e-10)


def test_an_absorbed_column_may_have_more_levels_than_a_text_one():
    person = np.arange(1_000_002).repeat(2)
    x = np.random.default_rng(0).normal(size=len(person))
    data = pd.DataFrame({"person": person, "x": x, "y": 2 * x + person % 7})
    assert_allclose(ksgd.fit(data, "y ~ x | person").coef_, [2], rtol=1e-10)
