import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from problems import gaussian, plane
from statsmodels.regression.rolling import RollingOLS

from ksgd import KSGDRegressor


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("weighted", [False, True])
def test_statistics_agree_with_statsmodels(weighted, fit_intercept):
    X, y, w = gaussian(40, 4)
    design = sm.add_constant(X) if fit_intercept else X
    theirs = (sm.WLS(y, design, w) if weighted else sm.OLS(y, design)).fit()
    ours = KSGDRegressor(fit_intercept=fit_intercept).fit(X, y, w if weighted else None)

    assert_allclose(ours.std_errors_, theirs.bse[-4:])
    assert_allclose(ours.p_values_, theirs.pvalues[-4:])
    assert_allclose(ours.conf_int(), theirs.conf_int()[-4:])
    assert_allclose(ours.conf_int(0.8), theirs.conf_int(0.2)[-4:])

    (fit,) = ours.summary().targets
    columns = [theirs.params, theirs.bse, theirs.tvalues, theirs.pvalues, *theirs.conf_int().T]
    assert_allclose([fit.estimate, fit.std_error, fit.t, fit.p_value, fit.low, fit.high], columns)
    assert_allclose(
        [fit.r2, fit.adjusted_r2, fit.f_statistic, fit.f_p_value, fit.residual_sd, fit.residual_df],
        [
            theirs.rsquared,
            theirs.rsquared_adj,
            theirs.fvalue,
            theirs.f_pvalue,
            theirs.scale**0.5,
            theirs.df_resid,
        ],
    )

    new = theirs.get_prediction(design[:9] * np.r_[[1] * fit_intercept, [2] * 4], weights=1)
    assert_allclose(ours.predict(2 * X[:9], return_std=True), [new.predicted_mean, new.se_obs])
    assert_allclose(ours.predict_interval(2 * X[:9], 0.9), new.conf_int(obs=True, alpha=0.1))
    assert_allclose(ours.predict_interval(2 * X[:9], of="mean"), new.conf_int())


def test_each_target_has_its_own_statistics():
    X, y, w = gaussian(40, 4)
    both, second = KSGDRegressor().fit(X, np.c_[y, w]), KSGDRegressor().fit(X, w)
    assert_allclose(both.std_errors_[1], second.std_errors_)
    assert_allclose(both.conf_int()[1], second.conf_int())
    assert_allclose(both.predict_interval(X)[:, 1], second.predict_interval(X))


def test_the_rolling_window_agrees_with_rolling_ols():
    X, y, _ = gaussian(700, 3)
    theirs = RollingOLS(y, sm.add_constant(X), window=50, min_nobs=6, expanding=True).fit()
    model = KSGDRegressor(window=50)
    predictions, coef, intercept = model.predict_then_learn(X, y, return_coef=True)
    assert_allclose(np.c_[intercept, coef][5:], theirs.params[5:], atol=1e-8)
    assert_allclose(predictions[6:], (theirs.params[5:-1] * sm.add_constant(X)[6:]).sum(axis=1))
    assert_allclose(model.std_errors_, theirs.bse[-1, 1:])


def test_the_uncertainty_of_a_mean():
    model = KSGDRegressor().fit(np.zeros((3, 1)), [0, 10, 20])
    (fit,) = model.summary().targets
    deviation = model.predict([[0]], return_std=True)[1][0]
    assert_allclose([fit.residual_sd, fit.std_error[0], deviation], [10, 5.7735, 11.547], rtol=1e-5)
    assert np.isnan(model.std_errors_[0])


def test_a_method_without_statistics_says_so():
    model = KSGDRegressor(method="sgd").fit(*plane(35))
    assert not hasattr(model, "std_errors_")
    for call in (model.conf_int, lambda: model.predict([[1, 2]], return_std=True)):
        with pytest.raises(ValueError, match="method sgd does not support"):
            call()


@pytest.mark.parametrize("method", ["full", "reduced"])
def test_the_summary_reads_as_text_and_as_html(method):
    X, y = plane(350, noise=0.1)
    frame = pd.DataFrame(X, columns=["<b>rooms", "age"])
    summary = KSGDRegressor(method=method).fit(frame, pd.Series(y, name="a&b")).summary()
    assert repr(summary) == str(summary)
    assert all(word in str(summary) for word in ["<b>rooms", "a&b", method, "350"])
    html = summary._repr_html_()
    assert (
        "<table" in html and "&lt;b&gt;rooms" in html and "a&amp;b" in html and "<b>r" not in html
    )
    table = summary.targets[0].to_pandas()
    assert table.loc["age", "estimate"] == pytest.approx(-3, abs=0.1)
