//! Weighted least squares or ridge on all the rows at once, by the singular value decomposition.

use ksgd::faer::Mat;
use serde_json::Value;

use super::stream::Stream;

/// The fitted values of the last 50 of the first `rows` rows, under the options of a record.
pub fn batch_fit(stream: &Stream, rows: usize, options: &Value) -> Vec<f64> {
    let number = |name: &str| options[name].as_str().map(|text| text.parse::<f64>().unwrap());
    let halving = number("half_life").map(|rows| 0.5_f64.powf(1.0 / rows));
    let forgetting = number("forgetting").or(halving).unwrap_or(1.0);
    let first = number("window").map_or(0, |size| rows.saturating_sub(size as usize));
    let alpha = number("alpha").or(number("gamma")).unwrap_or(0.0);
    let (held, columns) = (rows - first, stream.columns);

    // The last column is the intercept's, and the last rows are the penalty's.
    let mut x = Mat::<f64>::zeros(held + columns, columns + 1);
    let mut y = Mat::<f64>::zeros(held + columns, stream.targets);
    let scale = |row: usize| (stream.weight(row) * forgetting.powi((rows - 1 - row) as i32)).sqrt();
    for (i, row) in (first..rows).enumerate() {
        stream.features(row).into_iter().for_each(|(j, value)| x[(i, j)] += scale(row) * value);
        x[(i, columns)] = scale(row) * f64::from(options["fit_intercept"] != "false");
        (0..stream.targets).for_each(|t| y[(i, t)] = scale(row) * stream.target(row, t));
    }
    (0..columns).for_each(|j| x[(held + j, j)] = alpha.sqrt());
    let svd = x.thin_svd().unwrap();
    let values = svd.S().column_vector();
    let basis = svd.U().subcols(0, values.iter().filter(|&&s| s > 1e-10 * values[0]).count());
    let fitted = basis * (basis.transpose() * y);
    let cells = (rows - 50..rows).flat_map(|row| (0..stream.targets).map(move |t| (row, t)));
    cells.map(|(row, t)| fitted[(row - first, t)] / scale(row)).collect()
}
