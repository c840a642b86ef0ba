//! A Gaussian belief about a few coefficients, with its covariance kept as `U D U'` (Bierman).
//!
//! The implicit step needs a row's variance before its weight is known, which a factor of the
//! precision gives only by a further triangular solve.

use faer::MatRef;
use ksgd_kernels::{Level, Vector, dispatch, padded};

use super::implicit::Forecast;

#[derive(Clone, Debug, Default)]
pub(super) struct Filter {
    pub mean: Vec<f64>,
    /// `D`.
    pub variances: Vec<f64>,
    /// The columns of `U` above its unit diagonal, each padded with zeros to whole lines.
    upper: Vec<f64>,
    /// The row `x`, padded. [`forecast`](Self::forecast) reads it.
    pub row: Vec<f64>,
    /// `U'x`, and `U D U'x`.
    projected: Vec<f64>,
    gain: Vec<f64>,
}

impl Filter {
    pub fn len(&self) -> usize {
        self.mean.len()
    }

    pub fn clear(&mut self) {
        [&mut self.mean, &mut self.variances, &mut self.upper].into_iter().for_each(Vec::clear);
    }

    /// Appends a coefficient that is independent of the others.
    pub fn push(&mut self, mean: f64, variance: f64) {
        self.upper.resize(self.upper.len() + padded::<f64>(self.len()), 0.0);
        self.mean.push(mean);
        self.variances.push(variance);
        for scratch in [&mut self.row, &mut self.projected, &mut self.gain] {
            scratch.resize(padded::<f64>(self.mean.len()), 0.0);
        }
    }

    /// Appends coefficients whose covariance is `root' root`, for a lower triangular `root`.
    pub fn extend(&mut self, means: &[f64], root: MatRef<'_, f64>) {
        let first = self.len();
        for (j, &mean) in means.iter().enumerate() {
            let (start, pivot) = (self.upper.len() + first, root[(j, j)]);
            self.push(mean, pivot * pivot);
            if pivot != 0.0 {
                (0..j).for_each(|i| self.upper[start + i] = root[(j, i)] / pivot);
            }
        }
    }

    /// The diagonal of the covariance.
    pub fn marginal_variances(&self) -> Vec<f64> {
        let (mut diagonal, mut rest) = (self.variances.clone(), &self.upper[..]);
        for (j, variance) in self.variances.iter().enumerate() {
            diagonal.iter_mut().zip(&rest[..j]).for_each(|(sum, u)| *sum += u * u * variance);
            rest = &rest[padded::<f64>(j)..];
        }
        diagonal
    }

    /// The belief about `row'coefficients`.
    pub fn forecast(&mut self, level: Level) -> Forecast {
        project(level, self)
    }

    /// Adds `weight · x x'` to the precision and `score` times the gain to the mean, for the row of
    /// the last forecast.
    pub fn update(&mut self, level: Level, score: f64, weight: f64) {
        update(level, self, score, weight);
    }

    /// Learns that one coefficient is `value`, with this precision.
    pub fn observe(&mut self, level: Level, index: usize, value: f64, precision: f64) {
        self.row.fill(0.0);
        self.row[index] = 1.0;
        let Forecast { mean, variance } = self.forecast(level);
        self.update(level, (value - mean) / (1.0 / precision + variance), precision);
    }

    #[cfg(feature = "save")]
    pub fn snapshot(&self, out: &mut crate::save::Writer<'_>) {
        let size = self.len();
        out.array("mean", &[size], &self.mean);
        out.array("variances", &[size], &self.variances);
        let mut rest = &self.upper[..];
        let columns =
            (0..size).map(|j| &rest.split_off(..padded::<f64>(j)).expect("a column")[..j]);
        out.rows("upper", &[size * (size - 1) / 2], columns);
    }

    #[cfg(feature = "save")]
    pub fn restore(state: crate::save::Reader<'_>, size: usize) -> crate::Result<Self> {
        let (means, variances) =
            (state.array("mean", &[size])?, state.array::<f64>("variances", &[size])?);
        let (upper, mut filter) =
            (state.array("upper", &[size * (size - 1) / 2])?, Self::default());
        for j in 0..size {
            let start = filter.upper.len();
            filter.push(means[j], variances[j].max(0.0));
            filter.upper[start..][..j].copy_from_slice(&upper[(j * j - j) / 2..][..j]);
        }
        Ok(filter)
    }

    /// Turns the sign of the first coefficient.
    pub fn negate_first(&mut self) {
        let mut start = 0;
        self.mean[0] *= -1.0;
        for j in 1..self.len() {
            self.upper[start] *= -1.0;
            start += padded::<f64>(j);
        }
    }

    /// Multiplies the precision by `factor`.
    pub fn forget(&mut self, factor: f64) {
        self.variances.iter_mut().for_each(|variance| *variance /= factor);
    }
}

dispatch! {
    fn project<'a>(simd, filter: &'a mut Filter) -> Forecast {
        let (mut forecast, mut rest) = (Forecast::default(), &filter.upper[..]);
        for (j, (mean, variance)) in filter.mean.iter().zip(&filter.variances).enumerate() {
            let column;
            (column, rest) = rest.split_at(padded::<f64>(j));
            let (x, mut sum) = (&filter.row[..column.len()], Vector::zero(simd));
            for at in 0..column.len() / Vector::<f64, S>::LANES {
                sum = Vector::load(simd, column, at).mul_add(Vector::load(simd, x, at), sum);
            }
            let projected = filter.row[j] + sum.sum();
            filter.projected[j] = projected;
            forecast.mean += mean * filter.row[j];
            forecast.variance += variance * projected * projected;
        }
        forecast
    }

    fn update<'a>(simd, filter: &'a mut Filter, score: f64, weight: f64) {
        let (mut rest, mut innovation) = (&mut filter.upper[..], 1.0);
        filter.gain.fill(0.0);
        for (j, (variance, &projected)) in filter.variances.iter_mut().zip(&filter.projected).enumerate() {
            let column;
            (column, rest) = rest.split_at_mut(padded::<f64>(j));
            if projected == 0.0 {
                continue;
            }
            let (part, gain) = (*variance * projected, &mut filter.gain[..column.len()]);
            let pull = Vector::splat(simd, weight * projected / innovation);
            for at in 0..column.len() / Vector::<f64, S>::LANES {
                let (u, k) = (Vector::load(simd, column, at), Vector::load(simd, gain, at));
                k.neg_mul_add(pull, u).store(column, at);
                u.mul_add(Vector::splat(simd, part), k).store(gain, at);
            }
            filter.gain[j] = part;
            let next = innovation + weight * part * projected;
            *variance *= innovation / next;
            innovation = next;
        }
        filter.mean.iter_mut().zip(&filter.gain).for_each(|(mean, gain)| *mean += score * gain);
    }
}
