//! Logistic, Poisson and gamma regression against dense references: Newton's method for the exact
//! fit, and the implicit step by bisection with the whole precision matrix for the streams.

use anyhow::Result;
use ksgd::faer::linalg::solvers::Solve;
use ksgd::faer::{Col, Mat};
use ksgd::{Alpha, Batch, Family, Method, Options, Regression, Rows, Solver, SparseRows};
use ksgd_testdata::{
    SparseTable, Table, binary_outcomes, count_outcomes, gamma_outcomes, gaussian,
};

use super::check::{Check, worse};

const ALPHA: f64 = 2.0;
const COLUMNS: usize = 11;

/// The derivative of the log likelihood, and the Fisher information.
fn derivatives(family: Family, y: f64, linear: f64) -> (f64, f64) {
    let (odds, probability) = (linear.exp(), 1.0 / (1.0 + (-linear).exp()));
    match family {
        Family::Binomial => (y - probability, probability * (1.0 - probability)),
        Family::Poisson => (y - odds, odds),
        _ => (y / odds - 1.0, 1.0),
    }
}

struct Problem {
    family: Family,
    table: Table,
    weights: Vec<f64>,
    offsets: Vec<f64>,
}

impl Problem {
    /// With `signs`, the features are 0 and ±1, so that every column's scale is 1.
    fn new(family: Family, rows: usize, signs: bool) -> Self {
        let (mut table, _) = gaussian(rows, COLUMNS, 0.0, 7);
        let offsets: Vec<f64> = (0..rows).map(|i| (i as f64).sin() / 2.0).collect();
        let linear: Vec<f64> =
            table.y.iter().zip(&offsets).map(|(y, offset)| y / 4.0 + offset).collect();
        table.y = match family {
            Family::Binomial => binary_outcomes(&linear, 1),
            Family::Poisson => count_outcomes(&linear, 1),
            _ => gamma_outcomes(&linear, 1),
        };
        if signs {
            table.x.iter_mut().for_each(|x| *x = if x.abs() > 0.5 { x.signum() } else { 0.0 });
        }
        Self {
            family,
            table,
            weights: (0..rows).map(|i| 0.5 + (i % 4) as f64 / 2.0).collect(),
            offsets,
        }
    }

    /// The intercept, if there is one, and the slopes.
    fn fit(&self, options: Options, exact: bool, sparse: bool) -> Result<Vec<f64>> {
        let has_intercept = options.fit_intercept;
        let mut model = Regression::new(Options { family: self.family, ..options })?;
        model.grow(COLUMNS)?;
        let compressed = SparseTable::from_dense(&self.table);
        let rows = match sparse {
            true => SparseRows::new(&compressed.offsets, &compressed.indices, &compressed.values)?
                .into(),
            false => Rows::dense(&self.table.x, COLUMNS)?,
        };
        let batch =
            Batch::new(rows, &self.table.y).weighted(&self.weights).with_offsets(&self.offsets);
        if exact { model.fit(batch) } else { model.learn_batch(batch) }?;
        let fit = model.coefficients();
        Ok([&fit.intercepts[..has_intercept.into()], &fit.slopes].concat())
    }

    /// Fisher scoring on the normal equations.
    fn maximum(&self, alpha: f64) -> Vec<f64> {
        let x = Mat::from_fn(self.table.rows(), 1 + COLUMNS, |i, j| {
            if j == 0 { 1.0 } else { self.table.row(i)[j - 1] }
        });
        let penalty =
            Mat::from_fn(
                1 + COLUMNS,
                1 + COLUMNS,
                |i, j| if i == j && i > 0 { alpha } else { 0.0 },
            );
        let mut fit = Col::<f64>::zeros(1 + COLUMNS);
        for _ in 0..60 {
            let linear = &x * &fit;
            let at =
                |i: usize| derivatives(self.family, self.table.y[i], linear[i] + self.offsets[i]);
            let scores = Col::from_fn(x.nrows(), |i| self.weights[i] * at(i).0);
            let weighted =
                Mat::from_fn(x.nrows(), x.ncols(), |i, j| self.weights[i] * at(i).1 * x[(i, j)]);
            let gradient = x.transpose() * scores - &penalty * &fit;
            fit += (x.transpose() * weighted + &penalty).partial_piv_lu().solve(gradient);
        }
        fit.iter().copied().collect()
    }

    /// One pass with no intercept, from the precision `ALPHA · I`.
    fn one_pass(&self, diagonal: bool, forgetting: f64) -> Vec<f64> {
        let prior = Mat::from_fn(COLUMNS, COLUMNS, |i, j| if i == j { ALPHA } else { 0.0 });
        let (mut evidence, mut fit) =
            (Mat::<f64>::zeros(COLUMNS, COLUMNS), Col::<f64>::zeros(COLUMNS));
        for (i, &y) in self.table.y.iter().enumerate() {
            let (x, weight) = (Col::from_fn(COLUMNS, |j| self.table.row(i)[j]), self.weights[i]);
            let gain = (&prior + &evidence).partial_piv_lu().solve(&x);
            let (mean, variance) = (x.transpose() * &fit + self.offsets[i], x.transpose() * &gain);
            let score = |g: f64| weight * derivatives(self.family, y, mean + variance * g).0;
            let (mut low, mut high) = (score(0.0).min(0.0), score(0.0).max(0.0));
            for _ in 0..100 {
                let middle = (low + high) / 2.0;
                *if score(middle) > middle { &mut low } else { &mut high } = middle;
            }
            let mut information = weight * derivatives(self.family, y, mean + variance * low).1;
            if self.family == Family::Gamma {
                let observed = weight * y / (mean + variance * low).exp();
                information = information.clamp(observed / 20.0, 20.0 * observed);
            }
            fit += low * gain;
            evidence = Mat::from_fn(COLUMNS, COLUMNS, |i, j| {
                forgetting * evidence[(i, j)]
                    + if diagonal && i != j { 0.0 } else { information * x[i] * x[j] }
            });
        }
        fit.iter().copied().collect()
    }
}

fn error(found: &[f64], expected: &[f64]) -> f64 {
    let size = expected.iter().fold(0.0, |size, x| x.abs().max(size));
    found.iter().zip(expected).fold(0.0, |worst, (a, b)| worse(worst, (a - b).abs() / size))
}

/// `reduced` rescales its slopes by how well they have predicted.
fn unit(slopes: Vec<f64>) -> Vec<f64> {
    let norm = slopes.iter().map(|x| x * x).sum::<f64>().sqrt();
    slopes.iter().map(|x| x / norm).collect()
}

pub fn checks() -> Result<Vec<Check>> {
    let mut checks = Vec::new();
    for family in [Family::Binomial, Family::Poisson, Family::Gamma] {
        let mut check = |case: String, error, bound| {
            checks.push(Check { case: format!("{family}, {case}"), error, bound })
        };
        let options =
            |method, alpha| Options { alpha: Some(Alpha::Fixed(alpha)), ..Options::of(method) };
        for (rows, alpha) in [(300, 0.0), (6000, 0.0), (6000, ALPHA)] {
            let problem = Problem::new(family, rows, false);
            let found = problem.fit(options(Method::Full, alpha), true, false)?;
            check(
                format!("exact fit of {rows} rows, alpha {alpha}"),
                error(&found, &problem.maximum(alpha)),
                1e-11,
            );
        }
        let problem = Problem::new(family, 400, false);
        let found = problem.fit(options(Method::Reduced, ALPHA), true, true)?;
        check("wide search on sparse rows".into(), error(&found, &problem.maximum(ALPHA)), 1e-6);
        let stream = |method| Options { fit_intercept: false, ..options(method, ALPHA) };
        for method in [Method::Full, Method::Sketch] {
            let found = problem.fit(stream(method), false, false)?;
            check(
                format!("one pass of {method}"),
                error(&found, &problem.one_pass(false, 1.0)),
                1e-8,
            );
        }
        // It solves each step loosely, which leaves the working weights a few percent off.
        let problem = Problem::new(family, 400, true);
        for (sparse, forgetting) in [(false, 1.0), (true, 1.0), (true, 0.99)] {
            let options = Options { forgetting: Some(forgetting), ..stream(Method::Reduced) };
            let (found, layout) =
                (problem.fit(options, false, sparse)?, if sparse { "sparse" } else { "dense" });
            let error = error(&unit(found), &unit(problem.one_pass(true, forgetting)));
            check(format!("one pass of {layout} reduced, forgetting {forgetting}"), error, 5e-3);
        }
    }
    Ok(checks)
}
