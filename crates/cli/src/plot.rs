//! Learning curves and coefficients as SVG.

use std::path::Path;

use anyhow::Result;
use ksgd::{CurvePoint, Regression, Summary, TargetSummary, figure};
use ksgd_chart::{Axis, Chart, Estimate, IntervalChart, Series};

use crate::output::Output;

pub const ROWS_AXIS: &str = "rows learned";

/// A target's curve, less a last stretch that is too short to be more than noise.
pub fn steady_curve(model: &Regression, target: usize) -> Vec<CurvePoint> {
    let mut curve = model.learning_curve(target);
    if let [.., before, last] = curve[..]
        && 8 * last.rows.saturating_sub(before.rows) < before.rows
    {
        curve.pop();
    }
    curve
}

pub fn chart(title: &str, x: &str, series: Vec<Series>) -> Chart {
    Chart { title: title.into(), x: Axis::log(x), y: Axis::log("mean squared error"), series }
}

/// One chart for each target.
pub fn learning_curves(model: &Regression) -> Vec<Chart> {
    let of_target = |(target, name)| {
        let (whole, steady) = (model.learning_curve(target), steady_curve(model, target));
        let recent = steady.iter().map(|point| (point.rows as f64, point.recent.mse));
        let so_far = whole.iter().map(|point| (point.rows as f64, point.so_far.mse));
        let series = vec![
            Series::new("since the last doubling", recent),
            Series::new("over all rows so far", so_far).dashed(),
        ];
        chart(&format!("Error in predicting {name} before learning it"), ROWS_AXIS, series)
    };
    model.target_names().iter().enumerate().map(of_target).collect()
}

/// One chart for each target. Of many terms it shows those with the largest t, or else the largest.
pub fn save_coefficients(summary: &Summary, path: &Path) -> Result<()> {
    const MOST_SHOWN: usize = 40;
    let chart = |TargetSummary { name, slopes, statistics, .. }: &TargetSummary| {
        let term = |line: usize| statistics.as_ref().map(|statistics| statistics.terms[line]);
        let has_t = (0..slopes.len()).any(|line| term(line).is_some_and(|term| term.t.is_some()));
        let size = |line: usize| {
            if has_t {
                term(line).and_then(|term| term.t).unwrap_or(0.0).abs()
            } else {
                slopes[line].abs()
            }
        };
        let mut lines: Vec<_> = (0..slopes.len()).collect();
        lines.sort_by(|&a, &b| size(b).total_cmp(&size(a)));
        lines.truncate(MOST_SHOWN);
        lines.sort_unstable();
        let estimate = |line: usize| {
            let interval = term(line).and_then(|term| term.interval);
            let ends =
                interval.map(|[low, high]| format!(" ({} to {})", figure(low, 3), figure(high, 3)));
            Estimate {
                name: summary.columns[line].clone(),
                value: slopes[line],
                interval: interval.map(Into::into),
                note: figure(slopes[line], 3) + &ends.unwrap_or_default(),
            }
        };
        let which = match slopes.len() {
            all if all > MOST_SHOWN => format!(
                ": the {MOST_SHOWN} of {all} with the largest {}",
                if has_t { "t" } else { "size" }
            ),
            _ => String::new(),
        };
        let references = match &summary.reference_levels[..] {
            levels @ ([_] | [_, _]) => {
                let names: Vec<_> =
                    levels.iter().map(|(name, level)| format!("{name}={level}")).collect();
                format!("; levels against {}", names.join(", "))
            }
            _ => String::new(),
        };
        let estimates = if has_t { "estimate, with its 95% interval" } else { "estimate" };
        IntervalChart {
            title: format!("Coefficients for {name}{which}"),
            x: Axis::linear(format!("{estimates}{references}")),
            estimates: lines.into_iter().map(estimate).collect(),
        }
    };
    write(
        &IntervalChart::stacked_svg(&summary.targets.iter().map(chart).collect::<Vec<_>>())?,
        path,
    )
}

pub fn save(charts: &[Chart], path: &Path) -> Result<()> {
    write(&Chart::stacked_svg(charts)?, path)
}

fn write(svg: &str, path: &Path) -> Result<()> {
    let mut output = Output::create(path, false)?;
    output.write(svg.as_bytes())?;
    output.finish()
}
