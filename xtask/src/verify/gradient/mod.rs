//! The gradient methods at every step of a stream, against dense references and each other.

mod reference;

use anyhow::Result;
use faer::linalg::solvers::SolveLstsq;
use faer::{Mat, MatRef, Scale};
use ksgd::{
    AdaFull, AdaGrad, AdaLr, Level, LowRankOptions, Olbfgs, Precision, QuasiNewtonOptions,
    RadaGrad, RadaVr, Schedule, Sgd, Solver, SparseAdaGrad, SparseSgd, Sqn, StepOptions, srft,
};
use ksgd_testdata::{Table, gaussian, normals};
use reference::{QuasiNewton, Trace};

use super::check::{Check, worse};
use crate::tables::batch;

const WIDTHS: [usize; 8] = [1, 2, 7, 8, 17, 33, 70, 300];
const ROWS: usize = 120;
/// The bound for identities that pass through a matrix decomposition at every row.
const DECOMPOSED: f64 = 1e-10;

pub fn checks() -> Result<Vec<Check>> {
    let mut checks = Checks::default();
    for level in Level::all() {
        for precision in [Precision::F64, Precision::F32] {
            let options = StepOptions { level, precision, ..StepOptions::plain() };
            checks.first_order(options)?;
            checks.quasi_newton(options)?;
        }
        checks.matrix_forms(StepOptions { level, eta: Some(0.3), ..StepOptions::plain() })?;
    }
    checks.sparse()?;
    checks.identities()?;
    checks.variance_reduction()?;
    Ok(checks.0)
}

fn trace(mut solver: impl Solver, table: &Table) -> Result<Trace> {
    let mut trace = vec![0.0; table.rows()];
    solver.learn_into(batch(table)?, Some(&mut trace))?;
    trace.extend(solver.coefficients().slopes);
    Ok(trace)
}

/// Each stable step adds about one rounding error to each prediction.
fn rounding(options: StepOptions, rows: usize) -> (String, f64) {
    let (name, epsilon) = match options.precision {
        Precision::F64 => ("f64", f64::EPSILON),
        Precision::F32 => ("f32", f32::EPSILON.into()),
    };
    (format!("{} {name}", options.level.name()), 4.0 * rows as f64 * epsilon)
}

/// `table` with its rows multiplied by `matrix`.
fn transformed(table: &Table, matrix: MatRef<'_, f64>) -> Table {
    let x = MatRef::from_row_major_slice(&table.x, table.rows(), table.columns) * matrix;
    let values = x.row_iter().flat_map(|row| row.iter().copied()).collect();
    Table { columns: x.ncols(), x: values, y: table.y.clone() }
}

#[derive(Default)]
struct Checks(Vec<Check>);

impl Checks {
    /// Keeps the worst error of each case, relative to the largest expected value.
    fn compare(&mut self, case: impl Into<String>, bound: f64, found: &[f64], expected: &[f64]) {
        assert_eq!(found.len(), expected.len());
        let size = expected.iter().map(|x| x.abs()).fold(0.0, worse);
        let error = found.iter().zip(expected).map(|(a, b)| (a - b).abs() / size).fold(0.0, worse);
        let case = case.into();
        match self.0.iter_mut().find(|check| check.case == case) {
            Some(check) => check.error = worse(check.error, error),
            None => self.0.push(Check { case, error, bound }),
        }
    }

    fn first_order(&mut self, options: StepOptions) -> Result<()> {
        let (name, bound) = rounding(options, ROWS);
        for p in WIDTHS {
            let (table, eta) = (gaussian(ROWS, p, 0.1, 1).0, 0.3 / p as f64);
            let options = StepOptions { eta: Some(eta), ..options };
            for (power, delay) in [(0.0, 1.0), (0.25, 1.0), (0.5, 9.0), (0.7, 3.0), (1.0, 20.0)] {
                let schedule = Schedule { power, delay };
                let sgd = Sgd::new(p, StepOptions { schedule: Some(schedule), ..options })?;
                let expected = reference::sgd(&table, eta, schedule);
                self.compare(format!("sgd, {name}"), bound, &trace(sgd, &table)?, &expected);
            }
            for fit_intercept in [false, true] {
                let (schedule, average_after) = (Some(Schedule::CONSTANT), Some(30));
                let sgd =
                    Sgd::new(p, StepOptions { schedule, average_after, fit_intercept, ..options })?;
                let expected = reference::averaged_sgd(&table, eta, 30, fit_intercept);
                self.compare(
                    format!("averaged sgd, {name}"),
                    bound,
                    &trace(sgd, &table)?,
                    &expected,
                );
            }
            let (found, expected) =
                (trace(AdaGrad::new(p, options)?, &table)?, reference::adagrad(&table, eta));
            self.compare(format!("adagrad, {name}"), bound, &found, &expected);
        }
        Ok(())
    }

    fn quasi_newton(&mut self, options: StepOptions) -> Result<()> {
        let (eta, schedule, batch) = (0.1, Schedule { power: 1.0, delay: 50.0 }, 12);
        let step = StepOptions { eta: Some(eta), schedule: Some(schedule), ..options };
        let rows = 70 * batch + 5;
        let (name, bound) = rounding(options, rows);
        for (p, memory) in [(1, 1), (5, 3), (19, 10)] {
            let table = gaussian(rows, p, 1.0, 2).0;
            let options = QuasiNewtonOptions { step, memory, batch_size: batch };
            for (method, found) in [
                ("sqn", trace(Sqn::new(p, options)?, &table)?),
                ("olbfgs", trace(Olbfgs::new(p, options)?, &table)?),
            ] {
                let dense =
                    QuasiNewton { eta, schedule, memory, batch, from_averages: method == "sqn" };
                self.compare(
                    format!("{method} = dense BFGS, {name}"),
                    bound,
                    &found,
                    &dense.run(&table),
                );
            }
        }
        Ok(())
    }

    fn matrix_forms(&mut self, step: StepOptions) -> Result<()> {
        let mut compare = |what: &str, found: Trace, expected: &Trace| {
            self.compare(format!("{what}, {}", step.level.name()), DECOMPOSED, &found, expected);
        };
        let low_rank = |memory, correction| LowRankOptions {
            step,
            memory,
            correction: Some(correction),
            seed: 7,
        };
        for (p, tau) in [(1, 1), (6, 1), (9, 4), (20, 5)] {
            let table = gaussian(ROWS, p, 0.1, 3).0;
            let full = reference::ada_full(&table, 0.3);
            compare("ada-full", trace(AdaFull::new(p, step)?, &table)?, &full);
            compare(
                "ada-lr = ada-full at tau = p",
                trace(AdaLr::new(p, low_rank(p, 0.0))?, &table)?,
                &full,
            );
            let found = trace(RadaGrad::new(p, low_rank(p, 0.01))?, &table)?;
            compare("radagrad = ada-full at tau = p", found, &full);
            let projection = srft(p, tau, 7)?;
            for correction in [0.0, 0.02] {
                let (options, steps) = (low_rank(tau, correction), [0.3, correction]);
                let expected = reference::ada_lr(&table, steps, projection.as_ref());
                compare("ada-lr", trace(AdaLr::new(p, options)?, &table)?, &expected);
                let expected = reference::radagrad(&table, steps, projection.as_ref());
                compare(
                    "radagrad = fresh factors",
                    trace(RadaGrad::new(p, options)?, &table)?,
                    &expected,
                );
            }
        }
        Ok(())
    }

    fn sparse(&mut self) -> Result<()> {
        let (mut table, _) = gaussian(ROWS, 40, 0.1, 4);
        table.x.iter_mut().filter(|x| x.abs() < 1.5).for_each(|x| *x = 0.0);
        let (eta, schedule) = (0.02, Schedule { power: 0.5, delay: 9.0 });
        let options = StepOptions { eta: Some(eta), ..StepOptions::plain() };
        let bound = rounding(options, ROWS).1;
        let sgd = SparseSgd::new(40, StepOptions { schedule: Some(schedule), ..options })?;
        self.compare(
            "sparse sgd",
            bound,
            &trace(sgd, &table)?,
            &reference::sgd(&table, eta, schedule),
        );
        let (schedule, average_after) = (Some(Schedule::CONSTANT), Some(30));
        let sgd = SparseSgd::new(40, StepOptions { schedule, average_after, ..options })?;
        let expected = reference::averaged_sgd(&table, eta, 30, false);
        self.compare("sparse averaged sgd", bound, &trace(sgd, &table)?, &expected);
        let found = trace(SparseAdaGrad::new(40, options)?, &table)?;
        self.compare("sparse adagrad", bound, &found, &reference::adagrad(&table, eta));
        Ok(())
    }

    fn identities(&mut self) -> Result<()> {
        let step = StepOptions { eta: Some(0.3), ..StepOptions::plain() };
        let (p, numbers) = (12, normals(144, 6));
        let square = MatRef::from_row_major_slice(&numbers, p, p);
        let table = gaussian(ROWS, p, 0.1, 5).0;
        let rotated = transformed(&table, square.qr().compute_Q().as_ref());
        let [plain, turned] = [&table, &rotated].map(|table| trace(AdaFull::new(p, step)?, table));
        self.compare("ada-full ignores a rotation", DECOMPOSED, &turned?[..ROWS], &plain?[..ROWS]);

        let mut single = table.clone();
        single
            .x
            .iter_mut()
            .enumerate()
            .filter(|(i, _)| i % p != i / p % p)
            .for_each(|(_, x)| *x = 0.0);
        let (found, expected) =
            (trace(AdaFull::new(p, step)?, &single)?, reference::adagrad(&single, 0.3));
        self.compare("ada-full = adagrad on one non-zero a row", DECOMPOSED, &found, &expected);

        // Nearly dependent first rows would cost the reference its digits: G squares their condition.
        let mut narrow = gaussian(ROWS, 4, 0.1, 7).0;
        narrow.x[..16].iter_mut().enumerate().for_each(|(i, x)| *x = f64::from(i % 5 == 0));
        let flat = transformed(&narrow, square.subrows(0, 4));
        let options = LowRankOptions { step, memory: 5, correction: Some(0.0), seed: 1 };
        let (found, expected) =
            (trace(AdaLr::new(p, options)?, &flat)?, reference::ada_full(&flat, 0.3));
        self.compare("ada-lr = ada-full on rows of rank below tau", DECOMPOSED, &found, &expected);

        for (p, tau) in [(1, 1), (20, 10), (24, 24), (333, 17)] {
            let projection = srft(p, tau, 8)?;
            let gram = &projection * projection.transpose() * Scale(tau as f64 / p as f64);
            let error = (gram - Mat::<f64>::identity(tau, tau)).norm_max();
            let case = format!("srft has orthogonal rows, p={p} tau={tau}");
            self.0.push(Check { case, error, bound: 4.0 * p as f64 * f64::EPSILON });
        }
        Ok(())
    }

    fn variance_reduction(&mut self) -> Result<()> {
        let (rows, p) = (200, 8);
        let table = gaussian(rows, p, 1.0, 9).0;
        let x = Mat::from_fn(rows, p + 1, |i, j| table.row(i).get(j).copied().unwrap_or(1.0));
        let solution = x.qr().solve_lstsq(Mat::from_fn(rows, 1, |i, _| table.y[i]));
        let fit = |model: &RadaVr| {
            [model.coefficients().slopes, model.coefficients().intercepts].concat()
        };
        let mut drawn = RadaVr::new(p, LowRankOptions { memory: 3, ..Default::default() })?;
        let mut in_order = drawn.clone();
        for _ in 0..40 {
            drawn.epoch(batch(&table)?)?;
        }
        for _ in 0..100 {
            in_order.learn_batch(batch(&table)?)?;
            in_order.next_pass()?;
        }
        for (order, model) in [("drawn", drawn), ("in order", in_order)] {
            let case = format!("rada-vr ends at least squares, rows {order}");
            self.compare(case, DECOMPOSED, &fit(&model), solution.col_as_slice(0));
        }
        Ok(())
    }
}
