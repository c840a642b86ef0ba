//! How the cost of a row grows with the columns, against Table A.1 of Krummenacher et al.

use anyhow::Result;
use ksgd_chart::{Axis, Series};
use ksgd_testdata::gaussian;

use super::report::{Expect, Report};
use super::study::{Entrant, exponent};

/// The name, the options, the stated power of p, and log₂ of the greatest width.
const METHODS: [(&str, &str, f64, u32); 3] = [
    ("ADA-FULL", "method=ada-full rescale=false", 3.0, 9),
    ("ADA-LR", "method=ada-lr rescale=false", 2.0, 11),
    ("RadaGrad", "method=radagrad rescale=false", 1.0, 16),
];
/// The fastest of this many stretches of rows is the time.
const STRETCHES: usize = 5;
const STRETCH_ROWS: usize = 4;

pub fn run(report: &mut Report, quick: bool) -> Result<()> {
    let mut series = Vec::new();
    for (name, options, power, widest) in METHODS {
        let entrant = Entrant { name, options, grid: Default::default() };
        let widths = (4..=if quick { widest - 3 } else { widest }).map(|log| 1 << log);
        // An eigendecomposition is cheaper while G is short of full rank.
        let timed =
            |p| Ok((p as f64, microseconds(&entrant, p, if power > 2.0 { p } else { 20 })?));
        let points = widths.map(timed).collect::<Result<Vec<_>>>()?;
        let (found, (p, time)) = (exponent(&points, 2), points[points.len() - 1]);
        report.claim(
            &format!("A row of {name} costs O(p^{power})"),
            Expect::Either,
            found < power + 0.3,
            format!(
                "it grows like p^{found:.2} from p = {} to {p}, where it takes {time:.0} µs",
                p / 4.0
            ),
        );
        series.push(Series::new(name, points));
        let guide = [8.0, 1.0].map(|ratio: f64| (p / ratio, time / ratio.powf(power)));
        series.push(Series::new(format!("slope {power}"), guide).dashed());
    }
    let axes = [Axis::log("columns, p"), Axis::log("microseconds a row")];
    report.figure("cost", "Cost of a row at tau = 10", axes, series)
}

fn microseconds(entrant: &Entrant, p: usize, warm_rows: usize) -> Result<f64> {
    let stops: Vec<usize> = (0..=STRETCHES).map(|i| warm_rows + i * STRETCH_ROWS).collect();
    let checkpoints = entrant.run(f64::NAN, &gaussian(stops[STRETCHES], p, 1.0, 1).0, &stops)?;
    let times = checkpoints.windows(2).map(|pair| pair[1].seconds - pair[0].seconds);
    Ok(1e6 * times.fold(f64::INFINITY, f64::min) / STRETCH_ROWS as f64)
}
