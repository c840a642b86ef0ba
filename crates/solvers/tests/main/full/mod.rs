//! The exact method, against batch solutions by faer and certified values.

mod blocks;
mod exact;
mod faults;
mod ridge;
#[cfg(feature = "save")]
mod saved;
mod statistics;
mod streams;
mod untidy;

use ksgd::faer::{Col, Mat};
use ksgd::{Batch, FullKsgd, FullOptions, Rows, Solver};
use ksgd_testdata::Table;
use ksgd_testdata::assert_close;

use crate::tables::{batch, rows};

fn table<const P: usize>(rows: impl IntoIterator<Item = ([f64; P], f64)>) -> Table {
    let (x, y): (Vec<_>, _) = rows.into_iter().unzip();
    Table { columns: P, x: x.into_flattened(), y }
}

/// The two ways in for rows.
#[derive(Clone, Copy, Debug)]
enum Way {
    Blocks,
    Rows,
}

const WAYS: [Way; 2] = [Way::Blocks, Way::Rows];

impl Way {
    fn learn(self, model: &mut FullKsgd, batch: Batch<'_>) {
        let mut predictions = vec![0.0; batch.targets.len()];
        model.learn_into(batch, matches!(self, Self::Rows).then_some(&mut predictions)).unwrap();
        assert!(predictions.iter().all(|prediction| prediction.is_finite()));
    }

    fn fit(self, table: &Table, options: FullOptions) -> FullKsgd {
        let mut model = FullKsgd::new(table.columns, options).unwrap();
        self.learn(&mut model, batch(table));
        model
    }
}

fn fit(table: &Table) -> FullKsgd {
    Way::Blocks.fit(table, FullOptions::default())
}

/// The intercept and then the slopes, of every target.
fn line_of(model: &FullKsgd) -> Vec<f64> {
    let mut out = vec![0.0; model.targets() * (1 + model.columns())];
    model.coefficients_into(&mut out).unwrap();
    out
}

/// Weighted least squares with an intercept, by a singular value decomposition.
struct Reference {
    /// The intercept and then the slopes; of least norm in standardised columns.
    line: Vec<f64>,
    rank: usize,
    condition: f64,
}

#[derive(Clone, Copy)]
enum Penalty {
    None,
    Raw(f64),
    Standardised(f64),
}

impl Reference {
    fn of(table: &Table) -> Self {
        Self::new(table, &vec![1.0; table.rows()], Penalty::None)
    }

    fn new(table: &Table, weights: &[f64], penalty: Penalty) -> Self {
        let (n, p, total) = (table.rows(), table.columns, weights.iter().sum::<f64>());
        let mean = |at: &dyn Fn(usize) -> f64| {
            at(0) + (0..n).map(|i| weights[i] * (at(i) - at(0))).sum::<f64>() / total
        };
        let means: Vec<f64> = (0..p).map(|j| mean(&|i| table.row(i)[j])).collect();
        let y_mean = mean(&|i| table.y[i]);
        let mut x = Mat::from_fn(n, p, |i, j| weights[i].sqrt() * (table.row(i)[j] - means[j]));
        let scale = |j| match penalty {
            Penalty::Raw(_) => 1.0,
            _ => Some(x.col(j).norm_l2() / total.sqrt()).filter(|&sd| sd > 0.0).unwrap_or(1.0),
        };
        let scales: Vec<f64> = (0..p).map(scale).collect();
        (0..p).for_each(|j| x.col_as_slice_mut(j).iter_mut().for_each(|x| *x /= scales[j]));
        let svd = x.thin_svd().unwrap();
        let values = svd.S().column_vector();
        let rank = values.iter().filter(|&&value| value > 1e-11 * values[0]).count();
        let along =
            svd.U().transpose() * Col::from_fn(n, |i| weights[i].sqrt() * (table.y[i] - y_mean));
        let shrunk = Col::from_fn(values.nrows(), |k| match penalty {
            Penalty::None => {
                if k < rank {
                    along[k] / values[k]
                } else {
                    0.0
                }
            }
            Penalty::Raw(alpha) | Penalty::Standardised(alpha) => {
                along[k] * values[k] / (values[k].powi(2) + alpha)
            }
        });
        let slopes: Vec<f64> =
            (svd.V() * shrunk).iter().zip(&scales).map(|(b, scale)| b / scale).collect();
        let intercept = y_mean - means.iter().zip(&slopes).map(|(mean, b)| mean * b).sum::<f64>();
        let condition = values[0] / values[rank.max(1) - 1];
        Self { line: [vec![intercept], slopes].concat(), rank, condition }
    }

    fn predict(&self, row: &[f64]) -> f64 {
        self.line[0] + row.iter().zip(&self.line[1..]).map(|(x, b)| x * b).sum::<f64>()
    }
}

#[cfg(feature = "save")]
fn reloaded(model: &FullKsgd) -> FullKsgd {
    use ksgd::Save;
    FullKsgd::from_bytes(&model.to_bytes()).unwrap()
}
