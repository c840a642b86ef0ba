//! Statistics as arrays and dicts.

use ksgd::{
    Family, Interval, Regression, Solver, SparseRows, Statistics, Status, Summary, TargetSummary,
    Term,
};
use numpy::PyArray1;
use pyo3::prelude::*;
use pyo3::types::PyDict;

/// A term's estimate, standard error, t, p value, and the two ends of its interval.
fn figures(term: &Term) -> [f64; 6] {
    let [low, high] = [0, 1].map(|end| term.interval.map(|ends| ends[end]));
    [Some(term.estimate), term.std_error, term.t, term.p_value, low, high].map(or_nan)
}

fn or_nan(figure: Option<f64>) -> f64 {
    figure.unwrap_or(f64::NAN)
}

/// The intercepts and the slopes. Those of a model with terms are the lines of its table.
pub fn coefficients(model: &Regression) -> ksgd::Result<(Vec<f64>, Vec<f64>)> {
    if model.needs_frames() {
        let targets = model.summary()?.targets;
        let intercepts = targets.iter().map(|target| target.intercept).collect();
        return Ok((intercepts, targets.into_iter().flat_map(|target| target.slopes).collect()));
    }
    // Solving may run out of memory, which only a prediction can report.
    model.predict_linear_into(SparseRows::new(&[0], &[], &[])?.into(), &mut [])?;
    let fit = model.coefficients();
    Ok((fit.intercepts, fit.slopes))
}

/// The [`figures`] of each of those slopes.
pub fn slopes(model: &Regression, level: f64) -> ksgd::Result<Vec<f64>> {
    let summary = model.needs_frames().then(|| model.summary_at(level)).transpose()?;
    let tables = summary.and_then(|x| x.targets.into_iter().map(|x| x.statistics).collect());
    let tables: Vec<Statistics> = tables.map_or_else(|| model.statistics(level), Ok)?;
    Ok(tables.iter().flat_map(|table| &table.terms).flat_map(figures).collect())
}

/// What the summary says of a search for the maximum likelihood that has found none.
pub fn convergence_notes(model: &Regression) -> ksgd::Result<Vec<String>> {
    if model.options().family == Family::Gaussian {
        return Ok(Vec::new());
    }
    let (summary, of_design) = (model.summary()?, model.design_notes());
    let is_unsettled = summary.targets.iter().flat_map(|target| &target.statistics).any(|fit| {
        fit.converged == Some(false) || fit.terms.iter().any(|x| x.status == Status::Separating)
    });
    Ok(summary.notes.into_iter().filter(|x| is_unsettled && !of_design.contains(x)).collect())
}

/// For each prediction: itself, the standard deviations of the mean and of a new row, and the two
/// ends of its interval.
pub fn intervals(intervals: &[Interval]) -> Vec<f64> {
    intervals.iter().flat_map(|x| [x.prediction, x.mean_sd, x.sd, x.low, x.high]).collect()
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
