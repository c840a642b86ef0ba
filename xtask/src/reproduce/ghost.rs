//! Wang and Patel's two theorems, by simulation and by an exact recursion.
//!
//! The rows are Gaussian with `Q = (I + 11') / 2` in four columns, every slope is 1 and the noise
//! has variance 1. The threshold for eta, `max Q_jj / (2 λ_min)`, is then 1.

use anyhow::Result;
use faer::linalg::solvers::DenseSolveCore;
use faer::{Mat, Scale, Side};
use ksgd::{ReducedKsgd, ReducedOptions, Solver};
use ksgd_chart::{Axis, Series};
use ksgd_testdata::{Table, normals};

use super::report::{Expect, Report};
use super::study::{exponent, spaced};
use crate::tables::batch;

const P: usize = 4;
const MEMORY: usize = 2;
const GAMMA: f64 = 4.0;
const EIGENVALUES: [f64; P] = [0.5, 0.5, 0.5, 2.5];
const ABOVE: f64 = 2.0;
const BELOW: f64 = 0.5;
/// Checkpoints double, so this many make a factor of 16.
const LATE: usize = 4;

type Curve = Vec<(f64, f64)>;

fn covariance() -> Mat<f64> {
    Mat::from_fn(P, P, |i, j| if i == j { 1.0 } else { 0.5 })
}

/// `v'Q v`.
fn risk(v: [f64; P]) -> f64 {
    (v.iter().map(|x| x * x).sum::<f64>() + v.iter().sum::<f64>().powi(2)) / 2.0
}

/// `(eta / gamma) J⁻¹` of the ghost estimator (eq 7 and 8) for each row in turn.
fn gains(eta: f64, gamma: f64) -> impl Iterator<Item = Mat<f64>> {
    (0..).map(move |k: usize| {
        let diagonal = Mat::<f64>::identity(P, P) * Scale(gamma + k.saturating_sub(MEMORY) as f64);
        let scaled = diagonal + covariance() * Scale((k.min(MEMORY) + 1) as f64);
        scaled.llt(Side::Lower).expect("positive definite").inverse() * Scale(eta)
    })
}

/// The ghost's expected risk at each of `stops`, from the second moment `S` of its error.
fn exact(eta: f64, gamma: f64, stops: &[usize]) -> Curve {
    let (q, mut s, mut curve) = (covariance(), Mat::<f64>::ones(P, P), Vec::new());
    let trace = |matrix: &Mat<f64>| matrix.diagonal().column_vector().sum();
    for (rows, a) in (1..=stops[stops.len() - 1]).zip(gains(eta, gamma)) {
        let qs = &q * &s;
        let (pull, spread) = (&a * &qs, &qs * &q * Scale(2.0) + &q * Scale(trace(&qs) + 1.0));
        s += &a * spread * &a - &pull - pull.transpose();
        if stops.contains(&rows) {
            curve.push((rows as f64, trace(&(&q * &s))));
        }
    }
    curve
}

fn draw(rows: usize, seed: u64) -> Table {
    let mut table = Table { columns: P, ..Table::default() };
    for numbers in normals(rows * (P + 2), seed).chunks(P + 2) {
        let x: [f64; P] = std::array::from_fn(|j| (numbers[j] + numbers[P]) * 0.5_f64.sqrt());
        table.x.extend(x);
        table.y.push(x.iter().sum::<f64>() + numbers[P + 1]);
    }
    table
}

/// The mean risks of the ghost and of reduced k-SGD on the same rows, and their mean squared gap.
fn simulate(eta: f64, runs: u64, stops: &[usize]) -> Result<[Curve; 3]> {
    let rows = stops[stops.len() - 1];
    let plain = |a: Mat<f64>| std::array::from_fn(|i| std::array::from_fn(|j| a[(i, j)]));
    let gains: Vec<[[f64; P]; P]> = gains(eta, GAMMA).take(rows).map(plain).collect();
    let dot = |a: &[f64], b: &[f64]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f64>();
    let mut curves: [Curve; 3] = [(); 3].map(|()| stops.iter().map(|&k| (k as f64, 0.0)).collect());
    for seed in 0..runs {
        let (table, mut ghost, mut done) = (draw(rows, seed), [0.0; P], 0);
        let options = ReducedOptions { eta, gamma: GAMMA, ..ReducedOptions::paper(MEMORY) };
        let mut reduced = ReducedKsgd::new(P, options)?;
        for (index, &stop) in stops.iter().enumerate() {
            for (k, gain) in gains.iter().enumerate().take(stop).skip(done) {
                let residual = table.y[k] - dot(table.row(k), &ghost);
                ghost.iter_mut().zip(gain).for_each(|(b, a)| *b += dot(a, table.row(k)) * residual);
            }
            reduced.learn_batch(batch(&table)?.slice(done..stop))?;
            done = stop;
            let b = reduced.coefficients().slopes;
            let pairs = [(&ghost[..], &[1.0; P][..]), (&b, &[1.0; P]), (&ghost, &b)];
            for (curve, (from, to)) in curves.iter_mut().zip(pairs) {
                curve[index].1 += risk(std::array::from_fn(|j| from[j] - to[j])) / runs as f64;
            }
        }
    }
    Ok(curves)
}

/// `k` times the last value.
fn scaled_end(curve: &Curve) -> f64 {
    curve.last().map_or(f64::NAN, |(k, value)| k * value)
}

pub fn run(report: &mut Report, quick: bool) -> Result<()> {
    let (runs, stops) =
        if quick { (400, spaced(4, 4096, 11)) } else { (2000, spaced(4, 16_384, 13)) };
    let (mut risks, mut gaps, mut rows) = (Vec::new(), Vec::new(), Vec::new());
    for eta in [ABOVE, BELOW] {
        let ([ghost, reduced, gap], exact) =
            (simulate(eta, runs, &stops)?, exact(eta, GAMMA, &stops));
        for index in [stops.len() - 1 - LATE, stops.len() - 1 - LATE / 2, stops.len() - 1] {
            let scaled =
                [&exact, &ghost, &reduced, &gap].map(|curve| curve[index].0 * curve[index].1);
            let labels = [eta.to_string(), stops[index].to_string()];
            rows.push(
                labels.into_iter().chain(scaled.map(|value| format!("{value:.3}"))).collect(),
            );
        }
        judge(report, eta, runs, [&exact, &ghost, &reduced, &gap]);
        risks.push(Series::new(format!("reduced, eta = {eta}"), reduced));
        risks.push(Series::new(format!("ghost, eta = {eta}"), ghost));
        risks.push(Series::new(format!("ghost, exact, eta = {eta}"), exact).dashed());
        gaps.push(Series::new(format!("eta = {eta}"), gap));
    }
    let one_over_k = |factor: f64| stops.iter().map(move |&k| (k as f64, factor / k as f64));
    risks.push(Series::new("least squares, 4 / k", one_over_k(P as f64)).dashed());
    gaps.push(Series::new("1 / k", one_over_k(1.0)).dashed());
    let axes = |label| [Axis::log("rows read, k"), Axis::log(label)];
    report.figure(
        "ghost-risk",
        "Risk above and below the threshold eta = 1",
        axes("mean risk"),
        risks,
    )?;
    report.figure(
        "ghost-gap",
        "Gap between the ghost and reduced k-SGD",
        axes("mean squared gap"),
        gaps,
    )?;
    let header = ["eta", "k", "k · exact risk", "k · ghost risk", "k · reduced risk", "k · gap"];
    report.table("ghost", &header, &rows)?;
    check_recursion(report);
    Ok(())
}

fn judge(report: &mut Report, eta: f64, runs: u64, [exact, ghost, reduced, gap]: [&Curve; 4]) {
    // The slower rate takes longer to stand clear of the 1/k term beside it.
    let back = if eta == ABOVE { LATE } else { LATE / 2 };
    let (rate, from) = (exponent(reduced, back), reduced[reduced.len() - 1 - back].0);
    let evidence = format!("the reduced estimate's risk falls like k^{rate:.2} from k = {from}");
    if eta == ABOVE {
        let claim = "Above the threshold, the risk falls like 1/k (Theorem 1)";
        report.claim(claim, Expect::Holds, (rate + 1.0).abs() < 0.1, evidence);
        let limit: f64 =
            EIGENVALUES.iter().map(|mu| (eta * mu).powi(2) / (2.0 * eta * mu - 1.0)).sum();
        let (found, claim) =
            (scaled_end(reduced), "k times that risk tends to Σ (eta λ)² / (2 eta λ − 1)");
        report.claim(
            claim,
            Expect::Holds,
            (found / limit - 1.0).abs() < 0.15,
            format!("{found:.2} against {limit:.3}"),
        );
        let (rate, claim) =
            (exponent(gap, LATE), "The gap to the ghost falls at least like 1/k (Theorem 2)");
        report.claim(claim, Expect::Holds, rate < -1.0, format!("it falls like k^{rate:.2}"));
    } else {
        let claim = "Below the threshold, it falls like k^(−2 eta λ_min), here k^−0.5";
        report.claim(
            claim,
            Expect::Holds,
            (rate + 2.0 * eta * EIGENVALUES[0]).abs() < 0.1,
            evidence,
        );
    }
    // A Gaussian error's square has a standard deviation of at most √2 times its mean.
    let (error, allowed) =
        (scaled_end(ghost) / scaled_end(exact) - 1.0, 3.0 * (2.0 / runs as f64).sqrt());
    let claim = format!("The simulated ghost matches its exact risk at eta = {eta}");
    report.claim(
        &claim,
        Expect::Holds,
        error.abs() < allowed,
        format!("{:+.1}% at the last row", 100.0 * error),
    );
}

/// `k` times the risk at gamma = 1, as a separate implementation of the recursion gave it.
fn check_recursion(report: &mut Report) {
    let known = [(ABOVE, [13.217, 6.526, 5.853]), (BELOW, [85.0, 266.9, 842.5])];
    let errors = known.into_iter().flat_map(|(eta, values)| {
        let curve = exact(eta, 1.0, &[1000, 10_000, 100_000]);
        curve.into_iter().zip(values).map(|((k, risk), value)| (k * risk / value - 1.0).abs())
    });
    let worst = errors.max_by(f64::total_cmp).unwrap_or(f64::NAN);
    let claim = "The recursion gives six known values at gamma = 1";
    report.claim(
        claim,
        Expect::Holds,
        worst < 0.05 / 85.0,
        format!("largest relative difference {worst:.0e}"),
    );
}
