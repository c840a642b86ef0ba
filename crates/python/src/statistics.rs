//! Statistics as arrays and dicts.

use ksgd::{Interval, Statistics, Summary, TargetSummary, Term};
use numpy::PyArray1;
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::model::Vector;

/// A term's estimate, standard error, t, p value, and the two ends of its interval.
fn figures(term: &Term) -> [f64; 6] {
    let [low, high] = [0, 1].map(|end| term.interval.map(|ends| ends[end]));
    [Some(term.estimate), term.std_error, term.t, term.p_value, low, high].map(or_nan)
}

fn or_nan(figure: Option<f64>) -> f64 {
    figure.unwrap_or(f64::NAN)
}

/// The [`figures`] of each slope of each target.
pub fn slopes<'py>(py: Python<'py>, targets: &[Statistics]) -> Vector<'py> {
    PyArray1::from_iter(py, targets.iter().flat_map(|target| &target.terms).flat_map(figures))
}

/// For each prediction: itself, the standard deviations of the mean and of a new row, and the half
/// width of the new row's interval.
pub fn intervals(intervals: &[Interval]) -> Vec<f64> {
    let figures = |at: &Interval| [at.prediction, at.mean_sd, at.sd, (at.high - at.low) / 2.0];
    intervals.iter().flat_map(figures).collect()
}

/// The arguments of the Python class `TargetSummary`.
pub fn target<'py>(
    py: Python<'py>,
    summary: &Summary,
    target: &TargetSummary,
) -> PyResult<Bound<'py, PyDict>> {
    let fields = PyDict::new(py);
    let has_intercept = summary.fit_intercept;
    let names = has_intercept.then_some("(intercept)").into_iter();
    fields.set_item("name", &target.name)?;
    fields.set_item(
        "terms",
        names.chain(summary.columns.iter().map(String::as_str)).collect::<Vec<_>>(),
    )?;
    let statistics = target.statistics.as_ref();
    let table: Vec<[f64; 6]> = match statistics {
        Some(statistics) => {
            statistics.intercept.iter().chain(&statistics.terms).map(figures).collect()
        }
        None => {
            let estimates =
                has_intercept.then_some(&target.intercept).into_iter().chain(&target.slopes);
            estimates
                .map(|&estimate| {
                    std::array::from_fn(|at| if at == 0 { estimate } else { f64::NAN })
                })
                .collect()
        }
    };
    for (at, name) in
        ["estimate", "std_error", "t", "p_value", "low", "high"].into_iter().enumerate()
    {
        fields.set_item(name, PyArray1::from_iter(py, table.iter().map(|figures| figures[at])))?;
    }
    let set = |name, figure: fn(&Statistics) -> Option<f64>| {
        fields.set_item(name, or_nan(statistics.and_then(figure)))
    };
    set("r2", |fit| fit.r2)?;
    set("adjusted_r2", |fit| fit.adjusted_r2)?;
    set("f_statistic", |fit| fit.f_statistic)?;
    set("f_p_value", |fit| fit.f_p_value)?;
    set("residual_sd", |fit| fit.residual_sd)?;
    set("residual_df", |fit| fit.residual_df.map(|df| df as f64))?;
    set("rank", |fit| Some(fit.rank as f64))?;
    set("condition", |fit| Some(fit.condition))?;
    set("alpha", |fit| Some(fit.alpha))?;
    Ok(fields)
}
