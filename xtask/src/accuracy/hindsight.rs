//! The yardsticks, each tuned on the held-out rows themselves, and so kept between runs.

use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};

use anyhow::Result;
use faer::linalg::solvers::Solve;
use faer::{Col, ColRef, Side};
use ksgd_testdata::{SparseTable, Table};

use super::problem::{Problem, matrix, mean, relative_loss};

/// `compute`, or what it gave for the same `inputs` in an earlier run of this file's code.
pub fn cached(name: &str, inputs: &[&[f64]], compute: impl FnOnce() -> f64) -> Result<f64> {
    let mut hasher = DefaultHasher::new();
    (include_str!("hindsight.rs"), name).hash(&mut hasher);
    for values in inputs {
        let sample = values.iter().step_by(values.len() / 1009 + 1);
        (values.len(), sample.map(|value| value.to_bits()).collect::<Vec<_>>()).hash(&mut hasher);
    }
    let folder = crate::shell::root().join("target/accuracy");
    let path = folder.join(format!("{:016x}", hasher.finish()));
    if let Some(value) = fs::read_to_string(&path).ok().and_then(|text| text.parse().ok()) {
        return Ok(value);
    }
    let value = compute();
    fs::create_dir_all(folder)?;
    fs::write(path, value.to_string())?;
    Ok(value)
}

/// `count` numbers from `first` on, two to a decade.
fn grid(first: f64, count: i32) -> impl Iterator<Item = f64> {
    (0..count).map(move |step| first * 10_f64.powf(f64::from(step) / 2.0))
}

fn least(losses: impl Iterator<Item = f64>) -> f64 {
    losses.fold(f64::INFINITY, f64::min)
}

/// The loss of batch ridge on a standardised problem, at its best penalty.
pub fn ridge(problem: &Problem) -> f64 {
    let (x, y) = (matrix(&problem.train), ColRef::from_slice(&problem.train.y));
    // With fewer rows than columns the dual problem is the smaller.
    let is_dual = x.nrows() < x.ncols();
    let (gram, side) = if is_dual {
        (x * x.transpose(), y.to_owned())
    } else {
        (x.transpose() * x, x.transpose() * y)
    };
    least(grid(1e-6, 23).filter_map(|penalty| {
        let mut penalised = gram.clone();
        (0..gram.ncols()).for_each(|j| penalised[(j, j)] += penalty);
        let solved = penalised.llt(Side::Lower).ok()?.solve(&side);
        let slopes = if is_dual { x.transpose() * solved } else { solved };
        let predictions: Col<f64> = matrix(&problem.test) * slopes;
        Some(problem.loss(&predictions.iter().copied().collect::<Vec<_>>()))
    }))
}

/// The loss of one pass of diagonal AdaGrad over standardised `rows`, at its best step.
pub fn adagrad(problem: &Problem, rows: &Table) -> f64 {
    least(grid(3e-4, 9).map(|eta| {
        let (mut slopes, mut squares) = (vec![0.0; rows.columns], vec![1e-16; rows.columns]);
        for (x, y) in rows.x.chunks_exact(rows.columns).zip(&rows.y) {
            let residual = y - dot(x, &slopes);
            for ((slope, square), x) in slopes.iter_mut().zip(&mut squares).zip(x) {
                *square += (residual * x).powi(2);
                *slope += eta * residual * x / f64::sqrt(*square);
            }
        }
        let test = problem.test.x.chunks_exact(rows.columns);
        problem.loss(&test.map(|x| dot(x, &slopes)).collect::<Vec<_>>())
    }))
}

fn dot(x: &[f64], y: &[f64]) -> f64 {
    ColRef::from_slice(x).transpose() * ColRef::from_slice(y)
}

/// The loss of batch ridge with an intercept on raw sparse rows, at its best penalty.
pub fn sparse_ridge(train: &SparseTable, test: &SparseTable) -> f64 {
    let times = |table: &SparseTable, slopes: &[f64]| -> Vec<f64> {
        let row = |row| table.entries(row).map(|(j, x)| x * slopes[j as usize]).sum();
        (0..table.rows()).map(row).collect()
    };
    // X' applied to a centred vector is the centred X' applied to it.
    let centred_moments = |values: &[f64]| {
        let (mut moments, mean) = (vec![0.0; train.columns], mean(values));
        for (row, value) in values.iter().enumerate() {
            train.entries(row).for_each(|(j, x)| moments[j as usize] += x * (value - mean));
        }
        moments
    };
    least([3.0, 10.0, 25.0, 50.0, 75.0, 100.0, 150.0, 250.0, 1e3, 1e4, 1e5].into_iter().map(
        |penalty| {
            let slopes = conjugate_gradients(centred_moments(&train.y), |direction| {
                let product = centred_moments(&times(train, direction));
                product.iter().zip(direction).map(|(product, d)| product + penalty * d).collect()
            });
            let intercept = mean(&train.y) - mean(&times(train, &slopes));
            let predictions: Vec<f64> =
                times(test, &slopes).iter().map(|x| x + intercept).collect();
            relative_loss(&train.y, &test.y, &predictions)
        },
    ))
}

fn conjugate_gradients(mut residual: Vec<f64>, apply: impl Fn(&[f64]) -> Vec<f64>) -> Vec<f64> {
    let (mut solution, mut direction) = (vec![0.0; residual.len()], residual.clone());
    let mut squares = dot(&residual, &residual);
    let enough = 1e-8 * squares;
    while squares > enough {
        let product = apply(&direction);
        let step = squares / dot(&direction, &product);
        solution.iter_mut().zip(&direction).for_each(|(x, d)| *x += step * d);
        residual.iter_mut().zip(&product).for_each(|(r, product)| *r -= step * product);
        let before = std::mem::replace(&mut squares, dot(&residual, &residual));
        direction.iter_mut().zip(&residual).for_each(|(d, r)| *d = r + squares / before * *d);
    }
    solution
}
