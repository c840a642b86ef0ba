//! Running standardisation of dense columns.
//!
//! The scales stay fixed for a stretch of rows, so that the sweep needs no square root. They are
//! refreshed on a schedule, and at once for a row that is large under them.

use ksgd_kernels::Real;

use crate::numeric::aligned::{Aligned, padded};
use crate::numeric::centre::Centre;
use crate::numeric::rounding::rounding_squares;
use crate::{Element, Result};

/// A row is large if `|z|²` is this many times its expected value.
const LARGE_ROW: f64 = 16.0;
const MOST_ROWS_UNCHANGED: u64 = 512;
/// If a column's spread grows by this factor at once, its slope was fitted on little evidence.
const JUMP: f64 = 1.5;

#[derive(Clone, Debug)]
pub(super) struct Scales<T: Real> {
    pub in_use: bool,
    /// One over each column's spread, or 0 if that is only rounding. Like the sums, it is padded, and empty when not in use.
    pub factors: Aligned<T>,
    /// Sums of squared deviations since the last refresh, and before it.
    pub recent: Aligned<T>,
    pub earlier: Aligned<f64>,
    pub validity: Validity,
}

/// A `|z|²` above the limit, or the due count of rows, calls for a refresh.
#[derive(Clone, Copy, Debug)]
pub(super) struct Validity {
    limit: f64,
    due: u64,
}

impl Validity {
    fn first<T: Real>(in_use: bool) -> Self {
        if in_use { Self { limit: 0.0, due: 0 } } else { Self { limit: T::HUGE, due: u64::MAX } }
    }

    /// Whether a row with this `|z|²` after `rows` others is surely finite and needs no refresh.
    #[inline(always)]
    pub fn covers(self, norm: f64, rows: u64) -> bool {
        norm <= self.limit && rows < self.due
    }
}

/// The factor of a column that has not varied: so large that its first change makes a large row,
/// and a power of two, so that starting slopes keep their bits.
pub(super) fn constant_factor<T: Real>() -> f64 {
    const FRACTION_BITS: u64 = (1 << 52) - 1;
    f64::from_bits(T::HUGE.sqrt().to_bits() & !FRACTION_BITS)
}

/// What a scaled slope becomes when its column's spread is multiplied by `growth`. The slope in
/// the column's own units stays, unless a jump would carry the scaled one past `trusted`: then the
/// scaled one stays.
pub(super) fn carried(scaled: f64, growth: f64, trusted: f64) -> f64 {
    if growth > JUMP && (scaled * growth).abs() > trusted { scaled } else { scaled * growth }
}

impl<T: Element> Scales<T> {
    pub fn new(columns: usize, in_use: bool) -> Result<Self> {
        let length = if in_use { padded::<T>(columns) } else { 0 };
        let mut scales = Self {
            in_use,
            factors: Aligned::zeros(length)?,
            recent: Aligned::zeros(length)?,
            earlier: Aligned::zeros(length)?,
            validity: Validity::first::<T>(in_use),
        };
        scales.reset();
        Ok(scales)
    }

    pub fn reset(&mut self) {
        self.factors.fill(T::from_f64(constant_factor::<T>()));
        self.recent.fill(T::ZERO);
        self.earlier.fill(0.0);
        self.validity = Validity::first::<T>(self.in_use);
    }

    /// Takes the spreads of `rows` rows and one more, whose weighted deviations are `next`, and
    /// converts each non-empty vector of `points` to the new scales.
    ///
    /// `trusted` is as in [`carried`]. It is `None` on ordered rows, where a spread grows because its
    /// column drifts: a slope fitted over the earlier, narrow range is then never carried further.
    pub fn refresh(
        &mut self,
        centre: &Centre<T>,
        next: &[T],
        rows: u64,
        trusted: Option<f64>,
        points: [&mut [T]; 2],
    ) {
        let (constant, per_row) = (constant_factor::<T>(), 1.0 / (rows + 1) as f64);
        let [iterate, average] = points;
        let mut varied = 0;
        for (j, deviation) in next.iter().enumerate() {
            self.earlier[j] += std::mem::take(&mut self.recent[j]).to_f64();
            let squares = self.earlier[j] + deviation.to_f64().powi(2);
            let slopes = std::iter::once(&mut iterate[j]).chain(average.get_mut(j));
            if squares > 0.0
                && squares <= rounding_squares::<T>(centre.column_mean(j), centre.totals.weight)
            {
                self.factors[j] = T::ZERO;
                slopes.for_each(|slope| *slope = T::ZERO);
                continue;
            }
            let variance = squares * per_row;
            let old = self.factors[j].to_f64();
            self.factors[j] = T::from_f64((1.0 / variance.min(T::HUGE).sqrt()).min(constant));
            let growth = old / self.factors[j].to_f64();
            let bound = if old == constant { Some(f64::INFINITY) } else { trusted };
            for slope in slopes {
                let scaled = slope.to_f64();
                *slope = T::from_f64(
                    bound.map_or(scaled * growth.min(1.0), |bound| carried(scaled, growth, bound)),
                );
            }
            varied += usize::from(variance > 0.0);
        }
        self.validity.limit = LARGE_ROW * varied as f64;
        self.validity.due = rows + 1 + (rows / 4).min(MOST_ROWS_UNCHANGED);
    }

    /// These slopes as those of the scaled columns.
    pub fn scaled(&self, slopes: &[f64]) -> impl Iterator<Item = f64> {
        slopes.iter().enumerate().map(|(j, slope)| match self.factors.get(j) {
            Some(&factor) if factor == T::ZERO => 0.0,
            factor => slope / factor.map_or(1.0, |factor| factor.to_f64()),
        })
    }

    /// Zeroes `direction` in the columns that have not varied, whose factors would blow up the
    /// rounding errors of a matrix decomposition.
    pub fn mask_constant(&self, direction: &mut [T]) {
        let constant = T::from_f64(constant_factor::<T>());
        for (value, &factor) in direction.iter_mut().zip(self.factors.iter()) {
            *value = if factor == constant { T::ZERO } else { *value };
        }
    }

    /// A copy with more columns, which have been 0 so far.
    pub fn widened(&self, columns: usize) -> Result<Self> {
        let mut wider = Self { validity: self.validity, ..Self::new(columns, self.in_use)? };
        let length = self.factors.len();
        wider.factors[..length].copy_from_slice(&self.factors);
        wider.recent[..length].copy_from_slice(&self.recent);
        wider.earlier[..length].copy_from_slice(&self.earlier);
        Ok(wider)
    }
}
