//! Intercept, weights and forgetting, once for every dense method.
//!
//! Least squares on the rows `sqrt(w W / (W + w)) (x − mean)`, where `W` and the mean are those of
//! the earlier rows (Welford's increments), is weighted least squares with an intercept, and that
//! intercept is `mean(y) − mean(x)'b`.

use ksgd_kernels::{Level, blas, centre};

use crate::error::check_growth;
use crate::numeric::aligned::{Aligned, padded};
use crate::rows::is_safe;
use crate::{Coefficients, Element, Error, Result};

/// Running weighted means of the columns and targets. Without an intercept they stay 0.
#[derive(Clone, Debug)]
pub(crate) struct Centre<T: Element> {
    pub columns: usize,
    /// The column means are `origin + offset`. Both are padded with zeros to whole cache lines,
    /// and empty without an intercept.
    pub origin: Aligned<T>,
    pub offset: Aligned<T>,
    pub totals: Totals,
}

/// The part of [`Centre`] that does not depend on the columns.
#[derive(Clone, Debug)]
pub(crate) struct Totals<Means = Vec<[f64; 2]>> {
    pub fit_intercept: bool,
    /// What each new row multiplies the weights of the earlier ones by.
    pub forgetting: f64,
    pub rows: u64,
    /// The sum of the weights, after forgetting.
    pub weight: f64,
    /// Each target's mean as `[origin, offset]`.
    pub target_means: Means,
}

/// How one row enters the running moments.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Increment {
    /// The solver learns `scale · (x − mean)` with the target `scale · (y − mean)`.
    pub scale: f64,
    /// The means move by this multiple of the scaled row.
    pub gain: f64,
    /// The sum of the weights with this row.
    pub weight: f64,
}

impl Totals {
    pub fn new(targets: usize, fit_intercept: bool, forgetting: f64) -> Result<Self> {
        if !(forgetting > 0.0 && forgetting <= 1.0) {
            let reason = format!("must be above 0 and at most 1, not {forgetting}");
            return Err(Error::option("forgetting", reason));
        }
        if !(1..=MOST_TARGETS).contains(&targets) {
            return Err(Error::option(
                "targets",
                format!("must be from 1 to {MOST_TARGETS}, not {targets}"),
            ));
        }
        let target_means = vec![[0.0; 2]; targets];
        Ok(Self { fit_intercept, forgetting, rows: 0, weight: 0.0, target_means })
    }

    /// A copy with the first target alone, which a loop can keep in registers. The caller repeats
    /// the settings so that they can be constants.
    #[inline(always)]
    pub fn first(&self, fit_intercept: bool, forgetting: f64) -> Totals<[[f64; 2]; 1]> {
        debug_assert_eq!((fit_intercept, forgetting), (self.fit_intercept, self.forgetting));
        let target_means = [self.target_means[0]];
        Totals { fit_intercept, forgetting, rows: self.rows, weight: self.weight, target_means }
    }

    #[inline(always)]
    pub fn put_first(&mut self, first: Totals<[[f64; 2]; 1]>) {
        (self.rows, self.weight) = (first.rows, first.weight);
        self.target_means[0] = first.target_means[0];
    }

    /// About how many rows there are, after forgetting.
    pub fn effective_rows(&self) -> f64 {
        (self.rows as f64).min(1.0 / (1.0 - self.forgetting))
    }

    pub fn reset(&mut self) {
        self.target_means.fill([0.0; 2]);
        (self.rows, self.weight) = (0, 0.0);
    }
}

impl<Means: AsRef<[[f64; 2]]> + AsMut<[[f64; 2]]>> Totals<Means> {
    #[inline(always)]
    pub fn targets(&self) -> usize {
        self.target_means.as_ref().len()
    }

    /// Whether the next row only sets the means: centred on itself, it is all zeros.
    #[inline(always)]
    pub fn needs_origin(&self) -> bool {
        self.fit_intercept && self.rows == 0
    }

    /// The increment for a next row of positive `weight`.
    #[inline(always)]
    pub fn increment(&self, weight: f64) -> Increment {
        self.increment_after(self.weight, weight)
    }

    /// The same, for when the rows so far weigh `so_far`.
    #[inline(always)]
    pub fn increment_after(&self, so_far: f64, weight: f64) -> Increment {
        let earlier = so_far * self.forgetting;
        let total = earlier + weight;
        if !self.fit_intercept {
            let scale = if weight == 1.0 { 1.0 } else { weight.sqrt() };
            return Increment { scale, gain: 0.0, weight: total };
        }
        let scale = (weight * (earlier / total)).sqrt();
        // gain · scale = weight / total
        let gain = if earlier > 0.0 { scale / earlier } else { 0.0 };
        Increment { scale, gain, weight: total }
    }

    #[inline(always)]
    pub fn target_mean(&self, target: usize) -> f64 {
        let [origin, offset] = self.target_means.as_ref()[target];
        origin + offset
    }

    /// `y − mean(y)`, before scaling.
    #[inline(always)]
    pub fn target_deviation(&self, target: usize, y: f64) -> f64 {
        let [origin, offset] = self.target_means.as_ref()[target];
        (y - origin) - offset
    }

    #[inline(always)]
    pub fn accept(&mut self, targets: &[f64], increment: Increment) {
        if self.fit_intercept {
            for (target, &y) in targets.iter().enumerate() {
                let mean = &mut self.target_means.as_mut()[target];
                if self.rows == 0 {
                    mean[0] = y;
                }
                mean[1] += increment.gain * increment.scale * ((y - mean[0]) - mean[1]);
            }
        }
        self.weight = increment.weight;
        self.rows += 1;
    }
}

pub(crate) const MOST_TARGETS: usize = 1 << 16;

impl<T: Element> Centre<T> {
    pub fn new(columns: usize, totals: Totals) -> Result<Self> {
        let length = if totals.fit_intercept { padded::<T>(columns) } else { 0 };
        Ok(Self {
            columns,
            origin: Aligned::zeros(length)?,
            offset: Aligned::zeros(length)?,
            totals,
        })
    }

    /// Writes the row that a solver learns, `scale · (x − mean)`, and returns its squared norm; or
    /// `None` if `x` is not finite or would overflow. Nothing changes until [`accept`](Self::accept).
    #[inline]
    pub fn scaled_row(&self, level: Level, x: &[T], scale: f64, out: &mut [T]) -> Option<f64> {
        let out = &mut out[..x.len()];
        let squares = if self.totals.fit_intercept && self.totals.rows > 0 {
            centre::deviations(level, x, &self.origin, &self.offset, T::from_f64(scale), out)
                .to_f64()
        } else {
            let squares = blas::dot(level, x, x).to_f64();
            out.copy_from_slice(x);
            if scale != 1.0 {
                blas::scale(level, T::from_f64(scale), out);
            }
            if is_safe::<T>(squares) { squares * scale * scale } else { squares }
        };
        is_safe::<T>(squares).then_some(squares)
    }

    /// Adds the row `x`, whose [`scaled_row`](Self::scaled_row) is `scaled`, to the means.
    #[inline]
    pub fn accept(
        &mut self,
        level: Level,
        x: &[T],
        scaled: &[T],
        targets: &[f64],
        increment: Increment,
    ) {
        let p = self.columns;
        if self.totals.needs_origin() {
            self.origin[..p].copy_from_slice(x);
        } else if self.totals.fit_intercept {
            blas::axpy(level, T::from_f64(increment.gain), &scaled[..p], &mut self.offset[..p]);
        }
        self.totals.accept(targets, increment);
    }

    /// The prediction of `target` for the row `x` under these slopes.
    #[inline]
    pub fn predict(&self, level: Level, x: &[T], target: usize, slopes: &[T]) -> f64 {
        self.totals.target_mean(target) + self.dot(level, x, slopes)
    }

    /// `(x − mean)'slopes`.
    #[inline]
    pub fn dot(&self, level: Level, x: &[T], slopes: &[T]) -> f64 {
        let dot = if self.totals.fit_intercept {
            centre::centred_dot(level, x, &self.origin, &self.offset, slopes)
        } else {
            blas::dot(level, x, &slopes[..x.len()])
        };
        dot.to_f64()
    }

    pub fn column_mean(&self, column: usize) -> f64 {
        if self.totals.fit_intercept {
            self.origin[column].to_f64() + self.offset[column].to_f64()
        } else {
            0.0
        }
    }

    pub fn intercept(&self, target: usize, slopes: &[T]) -> f64 {
        let products = (0..self.columns).map(|j| self.column_mean(j) * slopes[j].to_f64());
        if self.totals.fit_intercept {
            self.totals.target_mean(target) - products.sum::<f64>()
        } else {
            0.0
        }
    }

    /// The coefficients for slopes that lie `stride` apart from target to target.
    pub fn coefficients(&self, slopes: &[T], stride: usize) -> Coefficients {
        let of = |target: usize| &slopes[target * stride..][..self.columns];
        let targets = 0..self.totals.targets();
        Coefficients {
            intercepts: targets.clone().map(|target| self.intercept(target, of(target))).collect(),
            slopes: targets.flat_map(of).map(|slope| slope.to_f64()).collect(),
        }
    }

    /// A copy with more columns, which have been 0 so far.
    pub fn widened(&self, columns: usize) -> Result<Self> {
        check_growth(self.columns, columns)?;
        let mut wider = Self::new(columns, self.totals.clone())?;
        wider.origin[..self.origin.len()].copy_from_slice(&self.origin);
        wider.offset[..self.offset.len()].copy_from_slice(&self.offset);
        Ok(wider)
    }

    /// Adds the rows of `other`. Writes the one scaled row and its targets that account for the
    /// distance between the two means; they are zeros where there is none.
    pub fn merge(&mut self, other: &Self, row: &mut [T], targets: &mut [f64]) {
        row.fill(T::ZERO);
        targets.fill(0.0);
        if self.totals.rows == 0 {
            return self.clone_from(other);
        }
        let total = self.totals.weight + other.totals.weight;
        if self.totals.fit_intercept && other.totals.rows > 0 {
            let share = other.totals.weight / total;
            let scale = (self.totals.weight * share).sqrt();
            for (j, value) in row[..self.columns].iter_mut().enumerate() {
                let gap = (other.origin[j] - self.origin[j]) + (other.offset[j] - self.offset[j]);
                *value = T::from_f64(scale) * gap;
                self.offset[j] += T::from_f64(share) * gap;
            }
            let means = self.totals.target_means.iter_mut().zip(&other.totals.target_means);
            for (value, (ours, theirs)) in targets.iter_mut().zip(means) {
                let gap = (theirs[0] - ours[0]) + (theirs[1] - ours[1]);
                *value = scale * gap;
                ours[1] += share * gap;
            }
        }
        self.totals.weight = total;
        self.totals.rows += other.totals.rows;
    }

    pub fn reset(&mut self) {
        self.origin.fill(T::ZERO);
        self.offset.fill(T::ZERO);
        self.totals.reset();
    }
}
