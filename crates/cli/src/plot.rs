//! Learning curves as SVG.

use std::path::Path;

use anyhow::Result;
use ksgd::{CurvePoint, Regression};
use ksgd_chart::{Axis, Chart, Series};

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

pub fn save(charts: &[Chart], path: &Path) -> Result<()> {
    let mut output = Output::create(path, false)?;
    output.write(Chart::stacked_svg(charts)?.as_bytes())?;
    output.finish()
}
