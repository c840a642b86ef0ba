//! The dense reference for reduced k-SGD: it builds Lemma 3's `J` and solves it with faer.

use std::collections::VecDeque;

use faer::linalg::solvers::Solve;
use faer::traits::RealField;
use faer::{Col, ColRef, Mat, Side, fx128};
use ksgd::{Prior, ReducedOptions};

/// Above this conditioning, `J` is solved in double-double.
const WELL_CONDITIONED: f64 = 1e4;

/// Follows a stream. It holds no slopes: each step is applied to those of the solver under test.
pub struct Lemma3 {
    options: ReducedOptions,
    /// The columns, then the target.
    means: Vec<fx128>,
    weight: f64,
    count: f64,
    squares: Vec<f64>,
    prior: Vec<f64>,
    folded: Vec<f64>,
    window: VecDeque<Vec<f64>>,
    targets: Vec<f64>,
}

type Solver = Box<dyn Fn(&[f64]) -> Vec<f64>>;

/// `b += gain · (target − row'b) − J⁻¹ (rise · b)`.
pub struct Step {
    row: Vec<f64>,
    target: f64,
    gain: Vec<f64>,
    rise: Vec<f64>,
    diagonal: Vec<f64>,
    solve: Solver,
    /// `1 + x'C x / γ` at its largest in the window.
    pub conditioning: f64,
}

impl Lemma3 {
    pub fn new(columns: usize, options: ReducedOptions) -> Self {
        Self {
            options,
            means: vec![fx128::ZERO; columns + 1],
            weight: 0.0,
            count: 0.0,
            squares: vec![0.0; columns],
            prior: vec![f64::from(options.prior == Prior::Identity); columns],
            folded: vec![0.0; columns],
            window: VecDeque::new(),
            targets: Vec::new(),
        }
    }

    pub fn step(&mut self, x: &[f64], y: f64, weight: f64) -> Step {
        let ReducedOptions { gamma, eta, memory, forgetting, .. } = self.options;
        let mut row = self.centred(x.iter().chain([&y]), weight);
        let target = row.pop().expect("the target comes last");

        self.folded.iter_mut().chain(&mut self.squares).for_each(|sum| *sum *= forgetting);
        if forgetting < 1.0 {
            self.window.iter_mut().flatten().for_each(|value| *value *= forgetting.sqrt());
        }
        if self.window.len() > memory {
            let share = if self.options.prior == Prior::Scaled { 0.3 } else { 1.0 };
            let oldest = self.window.pop_front().expect("a full window");
            self.folded
                .iter_mut()
                .zip(oldest)
                .for_each(|(sum, value)| *sum += share * value * value / gamma);
        }
        self.window.push_back(row.clone());
        // A row is damped by the columns that had varied before it.
        let varied_before = self.prior.iter().filter(|&&prior| prior > 0.0).count();
        let rise = self.raise_prior(&row);

        // A column with no prior is all zeros so far, so any diagonal gives it no step.
        let entry = |(prior, folded): (&f64, &f64)| if *prior > 0.0 { prior + folded } else { 1.0 };
        let diagonal: Vec<f64> = self.prior.iter().zip(&self.folded).map(entry).collect();
        let size =
            |row: &Vec<f64>| row.iter().zip(&diagonal).map(|(x, d)| x * x / d / gamma).sum::<f64>();
        let conditioning = 1.0 + self.window.iter().map(size).fold(0.0, f64::max);
        let solve = self.solver(&diagonal, conditioning);
        let eta = eta * self.damping(target, varied_before);
        let gain = solve(&row).iter().map(|value| eta / gamma * value).collect();
        Step { row, target, gain, rise, diagonal, solve, conditioning }
    }

    fn centred<'a>(&mut self, values: impl Iterator<Item = &'a f64>, weight: f64) -> Vec<f64> {
        let earlier = self.weight * self.options.forgetting;
        self.weight = earlier + weight;
        self.count = self.count * self.options.forgetting + 1.0;
        if !self.options.fit_intercept {
            return values.map(|value| weight.sqrt() * value).collect();
        }
        let share = weight / self.weight;
        let centre = |(value, mean): (&f64, &mut fx128)| {
            let deviation = fx128::from_f64(*value) - *mean;
            *mean += fx128::from_f64(share) * deviation;
            (earlier * share).sqrt() * deviation.0
        };
        values.zip(&mut self.means).map(centre).collect()
    }

    /// The share of the step that is left once the targets show that the rows are in order.
    fn damping(&mut self, target: f64, varied: usize) -> f64 {
        self.targets.push(target);
        let lagged =
            |lag| self.targets.iter().zip(&self.targets[lag..]).map(|(a, b)| a * b).sum::<f64>();
        let correlation = lagged(1) / lagged(0);
        let damps = self.options.prior == Prior::Scaled && self.options.forgetting == 1.0;
        if damps && self.targets.len() > 100 && correlation > 0.5 {
            ((1.0 - correlation) / (1.0 + correlation)).max(0.1).max(16.0 / varied as f64).min(1.0)
        } else {
            1.0
        }
    }

    fn raise_prior(&mut self, row: &[f64]) -> Vec<f64> {
        let mut rise = vec![0.0; row.len()];
        let varied =
            row.iter().zip(&self.prior).filter(|&(&x, &prior)| x != 0.0 || prior > 0.0).count();
        let before = self.prior.iter().filter(|&&prior| prior > 0.0).count();
        self.prior.iter_mut().for_each(|prior| *prior *= varied as f64 / before.max(1) as f64);
        for (column, value) in
            row.iter().enumerate().filter(|_| self.options.prior == Prior::Scaled)
        {
            self.squares[column] += value * value;
            let wanted = 3.0 * varied as f64 * self.squares[column] / self.count;
            if wanted > (2.0 + 4e-11) * self.prior[column] {
                let is_first = self.prior[column] == 0.0;
                let wanted = if is_first { wanted.max(3.0 * value * value) } else { wanted };
                rise[column] = wanted - self.prior[column];
                self.prior[column] = wanted;
            }
        }
        rise
    }

    /// `J = D + U'U / γ`.
    fn matrix<R: RealField + Copy>(&self, diagonal: &[f64], widen: impl Fn(f64) -> R) -> Mat<R> {
        let (p, per_noise) = (diagonal.len(), widen(1.0) / widen(self.options.gamma));
        let mut j = Mat::from_fn(p, p, |a, b| widen(if a == b { diagonal[a] } else { 0.0 }));
        for row in &self.window {
            for (b, &value) in row.iter().enumerate() {
                let scaled = widen(value) * per_noise;
                j.col_as_slice_mut(b)
                    .iter_mut()
                    .zip(row)
                    .for_each(|(sum, &x)| *sum += widen(x) * scaled);
            }
        }
        j
    }

    fn solver(&self, diagonal: &[f64], conditioning: f64) -> Solver {
        if conditioning <= WELL_CONDITIONED {
            let factors = self
                .matrix(diagonal, |value| value)
                .llt(Side::Lower)
                .expect("J is positive definite");
            return Box::new(move |side| {
                factors.solve(ColRef::from_slice(side)).iter().copied().collect()
            });
        }
        // faer's blocked Cholesky does not take double-double numbers.
        let factors = self.matrix(diagonal, fx128::from_f64).full_piv_lu();
        Box::new(move |side| {
            let solution = factors.solve(Col::from_fn(side.len(), |a| fx128::from_f64(side[a])));
            solution.iter().map(|value| value.0).collect()
        })
    }
}

impl Step {
    /// How far `after` is from this step applied to `before`, against the size of the step's terms.
    /// Lengths are weighted by the diagonal, so that no column hides behind its units.
    pub fn error(&self, before: &[f64], after: &[f64]) -> f64 {
        let products = || self.row.iter().zip(before).map(|(x, b)| x * b);
        let residual = self.target - products().sum::<f64>();
        let mut pull: Vec<f64> = self.rise.iter().zip(before).map(|(rise, b)| rise * b).collect();
        if pull.iter().any(|&value| value != 0.0) {
            pull = (self.solve)(&pull);
        }
        let norm = |vector: &[f64]| {
            vector.iter().zip(&self.diagonal).map(|(v, d)| v * d * v).sum::<f64>().sqrt()
        };
        let miss: Vec<f64> = (0..before.len())
            .map(|j| after[j] - (before[j] + self.gain[j] * residual - pull[j]))
            .collect();
        let terms = self.target.abs() + products().map(f64::abs).sum::<f64>();
        norm(&miss) / (norm(before) + norm(&self.gain) * terms).max(f64::MIN_POSITIVE)
    }
}
