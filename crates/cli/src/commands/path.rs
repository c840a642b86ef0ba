//! `ksgd path`

use anyhow::Result;
use ksgd::{PathPoint, PenaltyPath, Regression, Solver};
use ksgd_chart::{Axis, Chart, Series};
use serde_json::json;

use crate::failure::wrong_call;
use crate::output::{Content, Output, check_outputs};
use crate::sources::is_standard_stream;
use crate::text::{aligned, json_text, rounded, rounded_or_blank};
use crate::{args, model_file, plot};

/// The chart has the slopes of at most this many columns.
const MOST_LINES: usize = 12;

pub fn run(args: &args::Path) -> Result<()> {
    check_outputs([(Content::Plot, args.plot.as_ref())], std::slice::from_ref(&args.model))?;
    let model = model_file::load(&args.model, None)?;
    let target = args.target.as_ref().map_or(Ok(0), |name| {
        let found = model.target_names().iter().position(|target| target == name);
        found.ok_or_else(|| wrong_call(format!("--target: the model has no target {name:?}")))
    })?;
    let path = model.penalty_path(target, Some(&args.alphas[..]).filter(|all| !all.is_empty()))?;
    let name = &model.target_names()[target];
    if let Some(file) = &args.plot {
        plot::save(&charts(&model, name, &path), file)?;
        if is_standard_stream(file) {
            return Ok(());
        }
    }
    let text = if args.json { as_json(&model, name, &path)? } else { table(&path) };
    Output::standard().write(text.as_bytes())
}

fn table(path: &PenaltyPath) -> String {
    let slopes = if path.l1_ratio.is_some() { "slopes" } else { "effective slopes" };
    let line = |point: &PathPoint| {
        [
            rounded(point.alpha)
                + if Some(point.alpha) == path.alpha { " (the model's)" } else { "" },
            path.l1_ratio.map_or_else(
                || rounded(point.degrees_of_freedom),
                |_| point.degrees_of_freedom.to_string(),
            ),
            rounded_or_blank(point.cv_error),
            rounded_or_blank(point.cv_std_error),
        ]
    };
    aligned(["alpha", slopes, "cross-validated MSE", "std error"], path.points.iter().map(line))
}

fn as_json(model: &Regression, target: &str, path: &PenaltyPath) -> Result<String> {
    let point = |point: &PathPoint| {
        let slopes = point.slopes.iter().enumerate().filter(|(_, slope)| **slope != 0.0);
        json!({
            "alpha": point.alpha,
            "cv_error": point.cv_error,
            "cv_std_error": point.cv_std_error,
            "degrees_of_freedom": point.degrees_of_freedom,
            "intercept": point.intercept,
            "coefficients": slopes.map(|(j, slope)| (model.column_name(j).into_owned(), json!(slope))).collect::<serde_json::Map<_, _>>(),
        })
    };
    json_text(&json!({
        "target": target,
        "alpha": path.alpha,
        "l1_ratio": path.l1_ratio,
        "standardize": path.standardize,
        "points": path.points.iter().map(point).collect::<Vec<_>>(),
    }))
}

fn charts(model: &Regression, target: &str, path: &PenaltyPath) -> Vec<Chart> {
    let chart = |title: String, y: Axis, mut series: Vec<Series>| {
        let values = || series.iter().flat_map(|line| &line.points).map(|point| point.1);
        let ends =
            [values().fold(f64::INFINITY, f64::min), values().fold(f64::NEG_INFINITY, f64::max)];
        let mark = path.alpha.filter(|&alpha| alpha > 0.0).map(|alpha| ends.map(|y| (alpha, y)));
        series.extend(mark.map(|points| Series::new("the model's penalty", points).guide()));
        Chart { title, x: Axis::log("alpha"), y, series }
    };
    // The columns that matter most are the first to enter, or else the largest.
    let entry = |j: usize| path.points.iter().position(|point| point.slopes[j] != 0.0);
    let scaled = |point: &PathPoint, j: usize| point.slopes[j] * path.column_sds[j];
    let size = |j: usize| path.points.iter().map(|point| scaled(point, j).abs()).sum::<f64>();
    let mut columns: Vec<_> =
        (0..model.columns()).filter_map(|j| Some((entry(j)?, -size(j), j))).collect();
    columns.sort_by(|a, b| a.0.cmp(&b.0).then(a.1.total_cmp(&b.1)));
    let line = |&(.., j): &(usize, f64, usize)| {
        Series::new(
            model.column_name(j),
            path.points.iter().map(|point| (point.alpha, scaled(point, j))),
        )
    };
    let which = match (columns.len(), path.l1_ratio) {
        (..=MOST_LINES, _) => String::new(),
        (all, Some(_)) => format!(": the first {MOST_LINES} of {all} to enter"),
        (all, None) => format!(": the {MOST_LINES} largest of {all}"),
    };
    let mut charts = vec![chart(
        format!("Slopes for {target}{which}"),
        Axis::linear("slope for one standard deviation of the column"),
        columns.iter().take(MOST_LINES).map(line).collect(),
    )];
    let errors = |name: &str, spread: f64| {
        let at = |x: &PathPoint| {
            Some((
                x.alpha,
                x.cv_error? + spread * x.cv_std_error.or((spread == 0.0).then_some(0.0))?,
            ))
        };
        Series::new(name, path.points.iter().filter_map(at))
    };
    let mut series =
        vec![errors("cross-validated", 0.0), errors("one standard error above", 1.0).dashed()];
    series.retain(|line| !line.points.is_empty());
    if !series.is_empty() {
        // On a linear axis, the error at the largest penalty would flatten the minimum.
        let y = Axis::log("mean squared error");
        charts.push(chart(format!("Error in predicting {target}"), y, series));
    }
    charts
}
