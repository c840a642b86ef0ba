//! The gradient methods as their papers print them, on dense matrices that are formed anew.

use faer::{Col, ColRef, Mat, MatRef, Scale, Side};
use ksgd::Schedule;
use ksgd_testdata::Table;

/// Each row's prediction from before it was learned, then the last slopes.
pub type Trace = Vec<f64>;

fn decayed(eta: f64, schedule: Schedule, steps: usize) -> f64 {
    eta * (1.0 + steps as f64 / schedule.delay).powf(-schedule.power)
}

/// Runs `b −= step(k, x, gradient, b)` over the rows.
fn descend(
    table: &Table,
    mut step: impl FnMut(usize, ColRef<'_, f64>, &Col<f64>, &Col<f64>) -> Col<f64>,
) -> Trace {
    let (mut b, mut trace) = (Col::zeros(table.columns), Vec::new());
    for (k, y) in table.y.iter().enumerate() {
        let x = ColRef::from_slice(table.row(k));
        let prediction = x.transpose() * &b;
        trace.push(prediction);
        b -= step(k, x, &(x * Scale(prediction - y)), &b);
    }
    trace.extend(b.iter());
    trace
}

pub fn sgd(table: &Table, eta: f64, schedule: Schedule) -> Trace {
    descend(table, |k, _, g, _| g * Scale(decayed(eta, schedule, k)))
}

/// The mean of SGD's iterates after `start` rows, on rows centred by Welford's increments if asked.
pub fn averaged_sgd(table: &Table, eta: f64, start: usize, centre: bool) -> Trace {
    let zeros = || Col::<f64>::zeros(table.columns);
    let (mut b, mut total, mut reported, mut mean_x) = (zeros(), zeros(), zeros(), zeros());
    let (mut mean_y, mut trace) = (0.0, Vec::new());
    for (k, y) in table.y.iter().enumerate() {
        let (x, y) = (ColRef::from_slice(table.row(k)) - &mean_x, y - mean_y);
        trace.push(mean_y + x.transpose() * &reported);
        let weight = if centre { k as f64 / (k + 1) as f64 } else { 1.0 };
        b += &x * Scale(eta * weight * (y - x.transpose() * &b));
        // The first centred row is all zeros, and is not a step.
        let averaged = (k + usize::from(!centre)).saturating_sub(start);
        total = if averaged > 1 { total + &b } else { b.clone() };
        reported = &total / averaged.max(1) as f64;
        if centre {
            mean_x += x / (k + 1) as f64;
            mean_y += y / (k + 1) as f64;
        }
    }
    trace.extend(reported.iter());
    trace
}

pub fn adagrad(table: &Table, eta: f64) -> Trace {
    let mut squares = vec![0.0; table.columns];
    descend(table, |_, _, g, _| {
        Col::from_fn(g.nrows(), |j| {
            squares[j] += g[j] * g[j];
            if squares[j] > 0.0 { eta * g[j] / squares[j].sqrt() } else { 0.0 }
        })
    })
}

/// A matrix form of AdaGrad, given how it gets orthonormal vectors and their values from `G`.
fn matrix_adagrad(
    table: &Table,
    [eta, correction]: [f64; 2],
    decompose: impl Fn(&Mat<f64>) -> (Mat<f64>, Col<f64>),
) -> Trace {
    let mut outer = Mat::zeros(table.columns, table.columns);
    descend(table, |_, _, g, _| {
        outer += g * g.transpose();
        let (vectors, values) = decompose(&outer);
        let kept = (0..values.nrows()).filter(|&i| values[i] > 1e-12 * values.norm_max());
        kept.fold(g * Scale(correction), |step, i| {
            let along = vectors.col(i).transpose() * g;
            step + vectors.col(i) * Scale(along * (eta / values[i].sqrt() - correction))
        })
    })
}

fn left_singular(matrix: Mat<f64>) -> (Mat<f64>, Col<f64>) {
    let svd = matrix.thin_svd().expect("finite");
    (svd.U().to_owned(), svd.S().column_vector().to_owned())
}

pub fn ada_full(table: &Table, eta: f64) -> Trace {
    matrix_adagrad(table, [eta, 0.0], |outer| {
        let eigen = outer.self_adjoint_eigen(Side::Lower).expect("finite");
        (eigen.U().to_owned(), eigen.S().column_vector().to_owned())
    })
}

pub fn ada_lr(table: &Table, steps: [f64; 2], projection: MatRef<'_, f64>) -> Trace {
    matrix_adagrad(table, steps, |outer| {
        left_singular(outer * left_singular(outer * projection.transpose()).0)
    })
}

pub fn radagrad(table: &Table, steps: [f64; 2], projection: MatRef<'_, f64>) -> Trace {
    matrix_adagrad(table, steps, |outer| left_singular(outer * projection.transpose()))
}

/// The settings of a quasi-Newton method.
#[derive(Clone, Copy)]
pub struct QuasiNewton {
    pub eta: f64,
    pub schedule: Schedule,
    pub memory: usize,
    pub batch: usize,
    /// SQN if set, and else online L-BFGS.
    pub from_averages: bool,
}

type Pair = (Col<f64>, Col<f64>);

impl QuasiNewton {
    /// The BFGS recursion on a full matrix.
    fn inverse_hessian(self, pairs: &[Pair], without_pairs: f64, p: usize) -> Mat<f64> {
        let pairs = &pairs[pairs.len().saturating_sub(self.memory)..];
        let scales: Vec<f64> =
            pairs.iter().map(|(s, u)| (s.transpose() * u) / u.squared_norm_l2()).collect();
        let start = match scales.last() {
            None => without_pairs,
            Some(&newest) if self.from_averages => newest,
            Some(_) => scales.iter().sum::<f64>() / scales.len() as f64,
        };
        let identity = Mat::<f64>::identity(p, p);
        pairs.iter().fold(&identity * Scale(start), |h, (s, u)| {
            let su = s.transpose() * u;
            let left = &identity - s * u.transpose() / su;
            &left * h * left.transpose() + s * s.transpose() / su
        })
    }

    pub fn run(self, table: &Table) -> Trace {
        let p = table.columns;
        let x = MatRef::from_row_major_slice(&table.x, table.rows(), p);
        let hessian_times = |end: usize, rows: usize, s: Col<f64>| {
            let z = x.subrows(end - rows, rows);
            let u = z.transpose() * (z * &s) / rows as f64;
            (s, u)
        };
        let (mut gradient, mut pairs, mut iterates) = (Col::<f64>::zeros(p), vec![], vec![]);
        descend(table, |k, _, g, b| {
            gradient += g / self.batch as f64;
            let end = k + 1;
            if end % self.batch != 0 {
                return Col::zeros(p);
            }
            let h =
                self.inverse_hessian(&pairs, end as f64 / x.subrows(0, end).squared_norm_l2(), p);
            let step = h * &gradient * Scale(decayed(self.eta, self.schedule, iterates.len()));
            gradient.fill(0.0);
            iterates.push(b.clone());
            let t = iterates.len();
            if !self.from_averages {
                pairs.push(hessian_times(end, self.batch, -&step));
            } else if t >= 26 && t % 10 == 6 {
                let gaps = (t - 16..t - 6).map(|i| &iterates[i] - &iterates[i - 10]);
                let s = gaps.fold(Col::<f64>::zeros(p), |sum, gap| sum + gap) / 10.0;
                pairs.push(hessian_times(end, 6 * self.batch, s));
            }
            step
        })
    }
}
