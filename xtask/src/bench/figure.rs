//! `cargo xtask figure`: one job for each kind of user, beside the tool that they would use for it.

use anyhow::{Context, Result};
use ksgd_chart::{Axis, Estimate, IntervalChart};

use super::history;
use crate::shell::root;

/// The case, what to call its job, and what to call its first rival.
const JOBS: [[&str; 3]; 11] = [
    ["python/full-correlated/p=100", "least squares, 100 columns", "LinearRegression"],
    ["python/frame/flights", "a frame with text columns", "OneHotEncoder, Ridge"],
    ["program/csv/blogfeedback", "CSV file to model", "pandas or pyarrow"],
    ["python/lasso/n=200000/p=100", "cross-validated lasso, 100 columns", "LassoCV"],
    ["python/binomial-correlated/p=100", "logistic, 100 correlated columns", "LogisticRegression"],
    ["python/fixed-effects/two-factors", "fixed effects, clustered", "pyfixest"],
    ["groups/rolling/sorted/p=3", "rolling fits in sorted groups", "polars_ds"],
    ["python/learn-one/p=10", "one dict of 10 keys at a time", "River"],
    ["program/svmlight/reviews", "svmlight file to model", "Vowpal Wabbit"],
    ["python/reduced/p=1960", "reduced k-SGD, 1,960 columns", "SGDRegressor"],
    ["python/auto/wide-correlated/p=20000", "20,000 correlated columns", "SGDRegressor"],
];

#[derive(clap::Args)]
pub struct Arguments {
    /// The name that the run was saved under
    run: String,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let results = history::load(&arguments.run)?;
    let estimate = |[case, job, rival]: [&str; 3]| {
        let found = results.iter().find(|result| result.case == case);
        let first = found.and_then(|result| result.ratios.first());
        let ratio = first.with_context(|| format!("the run has no ratio for {case}"))?.ratio;
        let digits = usize::from(ratio < 9.95);
        let note = format!("{ratio:.digits$}× {rival}");
        Ok(Estimate { name: job.into(), value: ratio, interval: Some((1.0, ratio)), note })
    };
    let mut estimates = JOBS.map(estimate).into_iter().collect::<Result<Vec<_>>>()?;
    estimates.sort_by(|a, b| b.value.total_cmp(&a.value));
    let title = "ksgd beside the usual tool for each job".into();
    let chart = IntervalChart { title, x: Axis::log("times as fast"), estimates };
    let svg = IntervalChart::stacked_svg(&[chart])?;
    Ok(std::fs::write(root().join("docs/figures/speed.svg"), svg)?)
}
