//! Krummenacher et al. on data of low effective rank.

use anyhow::Result;
use faer::linalg::solvers::SolveLstsq;
use faer::{Col, ColRef, Mat, MatRef};
use ksgd::{LowRankOptions, RadaGrad, RadaVr, Solver, StepOptions, srft};
use ksgd_chart::{Axis, Series};
use ksgd_testdata::{Table, normals};

use super::report::{Expect, Report};
use super::study::{Entrant, spaced};
use crate::tables::batch;

/// Gaussian rows whose covariance has eigenvalues `j^−1.3` in a random basis, and noise of size 0.1.
struct Problem {
    /// A row is `root` times standard normal numbers.
    root: Mat<f64>,
    slopes: Col<f64>,
}

impl Problem {
    fn new(p: usize) -> Self {
        let basis = MatRef::from_row_major_slice(&normals(p * p, 1), p, p).qr().compute_Q();
        let root = Mat::from_fn(p, p, |i, j| basis[(i, j)] * (j as f64 + 1.0).powf(-0.65));
        Self { root, slopes: normals(p, 2).into_iter().collect() }
    }

    fn draw(&self, rows: usize, seed: u64) -> Table {
        let columns = self.root.nrows();
        let mut table = Table { columns, ..Table::default() };
        for numbers in normals(rows * (columns + 1), 10 + seed).chunks(columns + 1) {
            let x = &self.root * ColRef::from_slice(&numbers[1..]);
            table.y.push(x.transpose() * &self.slopes + 0.1 * numbers[0]);
            table.x.extend(x.iter());
        }
        table
    }

    fn risk(&self, slopes: &[f64]) -> f64 {
        (self.root.transpose() * (ColRef::from_slice(slopes) - &self.slopes)).squared_norm_l2()
    }
}

fn features(table: &Table) -> MatRef<'_, f64> {
    MatRef::from_row_major_slice(&table.x, table.rows(), table.columns)
}

const ENTRANTS: [(&str, &str); 6] = [
    ("ADA-FULL", "method=ada-full rescale=false eta=?"),
    ("diagonal AdaGrad", "method=adagrad rescale=false eta=?"),
    ("ADA-LR", "method=ada-lr rescale=false correction=0 eta=?"),
    ("RadaGrad", "method=radagrad rescale=false eta=? correction=?"),
    ("ADA-LR, ksgd's correction", "method=ada-lr rescale=false eta=?"),
    ("RadaGrad, ksgd's correction", "method=radagrad rescale=false eta=?"),
];

pub fn convergence(report: &mut Report, quick: bool) -> Result<()> {
    let (problem, rows, runs) =
        if quick { (Problem::new(24), 1000, 1) } else { (Problem::new(50), 4000, 4) };
    let (stops, tuning) = (spaced(10, rows, 20), problem.draw(rows, 0));
    let (mut series, mut table, mut ends) = (Vec::new(), Vec::new(), Vec::new());
    for (name, options) in ENTRANTS {
        let entrant = Entrant { name, options, grid: (0.05, 2.0) };
        let (value, setting) = entrant.tune(&tuning, |slopes| problem.risk(slopes))?;
        let mut curve: Vec<_> = stops.iter().map(|&rows| (rows as f64, 0.0)).collect();
        for seed in 1..=runs {
            let mut checkpoints =
                entrant.run(value, &problem.draw(rows, seed), &stops)?.into_iter();
            for point in &mut curve {
                point.1 += checkpoints.next().map_or(f64::INFINITY, |at| problem.risk(&at.slopes))
                    / runs as f64;
            }
        }
        let end = curve[curve.len() - 1].1;
        table.push(vec![name.into(), setting, format!("{end:.1e}")]);
        series.push(Series::new(name, curve));
        ends.push(end);
    }
    let axes = [Axis::log("rows read"), Axis::log("mean risk")];
    report.figure(
        "low-rank",
        "Convergence on data of low effective rank, tau = 10",
        axes,
        series,
    )?;
    let (ratio, claim) = (ends[1] / ends[0], "ADA-FULL beats diagonal AdaGrad");
    report.claim(
        claim,
        Expect::Holds,
        ratio > 1.0,
        format!("AdaGrad's risk is {ratio:.1} times as high"),
    );
    for (index, expect) in [(2, Expect::Fails), (3, Expect::Either)] {
        let claim = format!(
            "{} as published does about as well as ADA-FULL (within 3 times)",
            ENTRANTS[index].0
        );
        let ratio = ends[index] / ends[0];
        report.claim(&claim, expect, ratio < 3.0, format!("its risk is {ratio:.1} times as high"));
    }
    report.table("low-rank", &["method", "tuned setting", "final risk"], &table)
}

pub fn variance_reduction(report: &mut Report, _quick: bool) -> Result<()> {
    const EPOCHS: usize = 30;
    let table = Problem::new(20).draw(500, 0);
    let solution = features(&table).qr().solve_lstsq(ColRef::from_slice(&table.y));
    let point = |model: &dyn Solver| {
        let distance = (ColRef::from_slice(&model.coefficients().slopes) - &solution).norm_l2();
        (model.rows() as f64 / table.rows() as f64, distance / solution.norm_l2())
    };
    let step = StepOptions { eta: Some(0.3), ..StepOptions::plain() };
    let published = LowRankOptions { step, memory: 5, correction: Some(0.3), seed: 0 };
    let step = StepOptions { fit_intercept: false, ..StepOptions::default() };
    let default = LowRankOptions { step, correction: None, ..published };
    let mut series = Vec::new();
    for (name, options) in [("RADA-VR, eta = 0.3", published), ("RADA-VR, default steps", default)]
    {
        let mut model = RadaVr::new(table.columns, options)?;
        let epoch = |_| Ok(model.epoch(batch(&table)?).map(|()| point(&model))?);
        series.push(Series::new(name, (0..EPOCHS).map(epoch).collect::<Result<Vec<_>>>()?));
    }
    let in_order: [(_, Box<dyn Solver>); 2] = [
        ("the same, rows in order", Box::new(RadaVr::new(table.columns, default)?)),
        ("RadaGrad, eta = 0.3", Box::new(RadaGrad::new(table.columns, published)?)),
    ];
    for (name, mut model) in in_order {
        let mut points = Vec::new();
        for _ in 0..3 * EPOCHS / 2 + 1 {
            for _ in 0..2 {
                model.learn_batch(batch(&table)?)?;
                model.next_pass()?;
            }
            points.push(point(&*model));
        }
        series.push(Series::new(name, points));
    }
    let [a, b, c] = [9, 19, 29].map(|epoch| series[0].points[epoch].1);
    let steady = b < a / 100.0 && (c / b).ln() < 0.7 * (b / a).ln();
    let evidence = format!("distance {a:.0e}, {b:.0e} and {c:.0e} after 10, 20 and 30 epochs");
    report.claim("RADA-VR converges linearly", Expect::Holds, steady, evidence);
    let stalled = series[3].points.last().map_or(f64::NAN, |point| point.1);
    let evidence = format!("RadaGrad ends at {stalled:.0e} after as many rows");
    report.claim(
        "It needs the variance reduction for that",
        Expect::Holds,
        stalled > 1e3 * c,
        evidence,
    );
    let axes =
        [Axis::linear("rows read, in passes"), Axis::log("relative distance to least squares")];
    report.figure("variance", "Variance reduction on 500 rows, p = 20, tau = 5", axes, series)
}

pub fn projection_error(report: &mut Report, quick: bool) -> Result<()> {
    let (p, draws) = if quick { (64, 10) } else { (256, 30) };
    let table = Problem::new(p).draw(4 * p, 0);
    let gradients = Mat::from_fn(table.rows(), p, |i, j| table.y[i] * table.row(i)[j]);
    let outer = gradients.transpose() * &gradients;
    let values = |matrix: &Mat<f64>| matrix.singular_values().expect("finite");
    let sigma = values(&outer);
    let mut lines: [Vec<(f64, f64)>; 4] = Default::default();
    for tau in (1..p.ilog2()).map(|log| 1 << log) {
        let error = |seed| -> Result<f64> {
            let basis = (&outer * srft(p, tau, seed)?.transpose()).qr().compute_thin_Q();
            Ok(values(&(&outer - &basis * (basis.transpose() * &outer)))[0])
        };
        let mut errors = (0..draws).map(error).collect::<Result<Vec<_>>>()?;
        errors.sort_by(f64::total_cmp);
        let bound = (1.0 + 7.0 * p as f64 / tau as f64).sqrt() * sigma[tau / 2];
        let found = [bound, errors[errors.len() - 1], errors[errors.len() / 2], sigma[tau]];
        lines.iter_mut().zip(found).for_each(|(line, y)| line.push((tau as f64, y / sigma[0])));
    }
    let shares = lines[1].iter().zip(&lines[0]).map(|(worst, bound)| worst.1 / bound.1);
    let share = shares.max_by(f64::total_cmp).unwrap_or(f64::NAN);
    let evidence = format!("the worst of {draws} draws at any tau is {share:.2} of the bound");
    let claim =
        "The projection's error is at most √(1 + 7p/tau) σ_(k+1) (Theorem 5), with k = tau / 2";
    report.claim(claim, Expect::Holds, share <= 1.0, evidence);
    let [bound, worst, median, best] = lines;
    let series = vec![
        Series::new("bound, k = tau / 2", bound).dashed(),
        Series::new("worst draw", worst),
        Series::new("median draw", median),
        Series::new("best of rank tau", best).dashed(),
    ];
    let axes = [Axis::log("directions, tau"), Axis::log("|G − QQ'G| / |G|")];
    report.figure("srft", &format!("Error of the random projection, p = {p}"), axes, series)
}
