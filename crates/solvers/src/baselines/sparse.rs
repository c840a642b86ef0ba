//! SGD and diagonal AdaGrad at a cost per row that follows the non-zeros.
//!
//! Centring would fill the rows in, so the intercept is the mean target plus the slope of a
//! constant column, and a column's spread is the largest size that it has had.

use ksgd_kernels::prefetch;

use super::descent::watch;
use super::scales::{carried, constant_factor};
use super::step_sizes::{Measured, StepSizes};
use super::wrapper::{gradient_method, in_double};
use super::{Schedule, StepOptions, adagrad, sgd};
use crate::approximate::wild_targets::{self, Guarded, WildTargets};
use crate::coefficients::check_start;
use crate::error::{check_growth, check_length};
use crate::numeric::centre::Totals;
use crate::rows::{MOST_COLUMNS, is_safe, sum_repeats};
use crate::{Batch, Coefficients, Error, LinearModel, Method, Precision, Result, Rows, Solver};

/// With more columns than this, their state does not stay in the cache.
const CACHED_COLUMNS: usize = 1 << 15;

/// [`Sgd`](crate::Sgd) for sparse rows: O(non-zeros) a row, and 24 bytes a column.
///
/// ```
/// use ksgd::{SgdOptions, Solver, SparseRows, SparseSgd};
///
/// let mut model = SparseSgd::new(1_000_000, SgdOptions::plain())?;
/// let row = SparseRows::one(&[7, 999_999], &[1.0, 2.0])?;
/// for _ in 0..100 {
///     model.learn(row, 5.0)?;
/// }
/// assert!((model.predict(row)? - 5.0).abs() < 1e-9);
/// # Ok::<(), ksgd::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct SparseSgd(Sparse<false>);

/// [`AdaGrad`](crate::AdaGrad) for sparse rows: O(non-zeros) a row, and 24 bytes a column.
#[derive(Clone, Debug)]
pub struct SparseAdaGrad(Sparse<true>);

macro_rules! sparse_method {
    ($Wrapper:ident, $method:ident, $options:expr) => {
        impl $Wrapper {
            /// A model of `columns` features that has seen no rows.
            ///
            /// # Errors
            /// If an option is out of range or asks for single precision, or the memory cannot be had.
            pub fn new(columns: usize, options: StepOptions) -> Result<Self> {
                Sparse::new(columns, &options).map(Self)
            }
        }

        gradient_method!($Wrapper, in_double, $method, $options);
    };
}
sparse_method!(SparseSgd, Sgd, sgd::from_options);
sparse_method!(SparseAdaGrad, AdaGrad, adagrad::from_options);

#[derive(Clone, Copy, Debug)]
pub(super) struct Column {
    /// In the column's own units.
    pub slope: f64,
    /// One over the column's spread.
    pub factor: f64,
    /// AdaGrad's sum of squared gradients.
    pub squares: f64,
}

#[derive(Clone)]
pub(super) struct Sparse<const ADAPTIVE: bool> {
    pub totals: Totals,
    pub step_sizes: StepSizes,
    pub rescale: bool,
    pub wild_targets: WildTargets,
    /// The constant column comes first, so a feature's slot is its index plus one.
    pub slots: Vec<Column>,
    /// The mean of `n` iterates is `slope − lag / n`, so a row touches only its own columns.
    /// Empty without averaging.
    pub lags: Vec<f64>,
    /// The current row as `(slot, value)`, each slot once and in order.
    pub entries: Vec<(u32, f64)>,
}

impl<const ADAPTIVE: bool> std::fmt::Debug for Sparse<ADAPTIVE> {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "{} columns, {:?}", self.columns(), self.step_sizes)
    }
}

impl<const ADAPTIVE: bool> Sparse<ADAPTIVE> {
    const METHOD: Method = if ADAPTIVE { Method::AdaGrad } else { Method::Sgd };

    pub fn new(columns: usize, options: &StepOptions) -> Result<Self> {
        if options.precision != Precision::F64 {
            let what = "single precision on sparse rows";
            return Err(Error::Unsupported { method: Self::METHOD.name(), what });
        }
        let mut model = Self {
            totals: Totals::new(1, options.fit_intercept, 1.0)?,
            step_sizes: StepSizes::new(
                options,
                if ADAPTIVE { Schedule::CONSTANT } else { sgd::SCHEDULE },
            )?,
            rescale: options.rescale,
            wild_targets: watch(ADAPTIVE, options),
            slots: vec![Column { slope: 0.0, factor: 1.0, squares: 0.0 }],
            lags: Vec::new(),
            entries: Vec::new(),
        };
        model.grow(columns).map(|()| model)
    }

    fn check(&self, batch: Batch<'_>) -> Result<()> {
        batch.check_values::<f64>(self.columns(), 1)
    }

    fn model(&self) -> Result<LinearModel> {
        self.coefficients().try_into()
    }

    fn unseen(&self) -> Column {
        let factor = if self.rescale { constant_factor::<f64>() } else { 1.0 };
        Column { slope: 0.0, factor, squares: 0.0 }
    }

    /// The slope that is reported, given one over the count of averaged iterates.
    #[inline(always)]
    fn reported(&self, slot: usize, share: f64) -> f64 {
        self.slots[slot].slope - self.lags.get(slot).map_or(0.0, |lag| lag * share)
    }

    fn average_share(&self) -> f64 {
        1.0 / self.step_sizes.averaged_rows() as f64
    }

    fn intercept(&self) -> f64 {
        self.totals.target_mean(0) + self.reported(0, self.average_share())
    }

    /// Fills `entries` with the constant and the row.
    fn gather(&mut self, rows: &Rows<'_>, index: usize) -> Result<()> {
        let (columns, entries) = (self.columns(), &mut self.entries);
        entries.clear();
        entries.extend(self.totals.fit_intercept.then_some((0, 1.0)));
        match rows {
            Rows::F64(x) => entries.extend(non_zeros(x.row(index).iter().copied())),
            Rows::F32(x) => entries.extend(non_zeros(x.row(index).iter().map(|&x| x.into()))),
            Rows::Sparse(sparse) => {
                let (indices, values) = sparse.checked_row(index, columns)?;
                entries.extend(indices.iter().zip(values).map(|(&j, &x)| (j + 1, x)));
                let distinct = sum_repeats(entries);
                entries.truncate(distinct);
                if columns > CACHED_COLUMNS && index + 1 < rows.len() {
                    for &j in sparse.row(index + 1).0 {
                        prefetch(self.slots.as_ptr().wrapping_add(j as usize + 1));
                    }
                }
            }
        }
        Ok(())
    }

    /// `x'slopes`, `|x|²`, `|z|²`, and whether a column is larger than ever.
    fn measure(&self) -> (f64, f64, f64, bool) {
        let (mut fitted, mut squares, mut norm, mut larger) = (0.0, 0.0, 0.0, false);
        let most = if self.rescale { 1.0 } else { f64::INFINITY };
        for &(slot, x) in &self.entries {
            let column = &self.slots[slot as usize];
            let size = (x * column.factor).abs();
            let z = if size > most { most } else { size };
            fitted += x * column.slope;
            squares += x * x;
            norm += z * z;
            larger |= size > most;
        }
        (fitted, squares, norm, larger)
    }

    /// Raises the spread of each column that is larger than ever, and returns `x'slopes` anew.
    fn raise_spreads(&mut self, trusted: f64) -> f64 {
        let mut fitted = 0.0;
        for &(slot, x) in &self.entries {
            let column = &mut self.slots[slot as usize];
            let growth = (x * column.factor).abs();
            if growth > 1.0 {
                if column.factor != constant_factor::<f64>() {
                    let carry = |slope: f64| carried(slope / column.factor, growth, trusted);
                    let slope = carry(column.slope) / x.abs();
                    if let Some(lag) = self.lags.get_mut(slot as usize) {
                        let count = self.step_sizes.averaged_rows() as f64;
                        *lag = (slope - carry(column.slope - *lag / count) / x.abs()) * count;
                    }
                    column.slope = slope;
                }
                column.factor = 1.0 / x.abs();
            }
            fitted += x * column.slope;
        }
        fitted
    }

    fn learn_row(&mut self, batch: &Batch<'_>, index: usize) -> Result<f64> {
        let (targets, weight) = batch.labels::<f64>(index, 1)?;
        self.gather(&batch.rows, index)?;
        let (fitted, squares, norm, larger) = self.measure();
        if !is_safe::<f64>(squares * weight.max(1.0)) {
            return Err(batch.rows.blame(index));
        }
        let share = self.average_share();
        let averaged = |&(slot, x): &(u32, f64)| x * self.reported(slot as usize, share);
        let reported =
            if self.lags.is_empty() { fitted } else { self.entries.iter().map(averaged).sum() };
        let prediction = self.totals.target_mean(0) + reported;
        if weight == 0.0 {
            return Ok(prediction);
        }
        if !self.totals.needs_origin() {
            let scale = weight.sqrt();
            let target = scale * self.totals.target_deviation(0, targets[0]);
            let mut row =
                Measured { target, fitted: scale * fitted, norm: weight * norm, reach: 0.0 };
            self.step_sizes.admit::<f64>(row, &batch.rows, index)?;
            if larger {
                row.fitted = scale * self.raise_spreads(self.step_sizes.slope_bound(row));
            }
            self.step_sizes.count(row);
            self.step(row, scale);
        }
        self.totals.accept(targets, self.totals.increment(weight));
        Ok(prediction)
    }

    fn step(&mut self, row: Measured, scale: f64) {
        // The direction of descent in the scaled columns is pull · x · factor.
        let pull = row.residual() * scale;
        let step = if ADAPTIVE {
            let mut along = 0.0;
            for (slot, x) in &mut self.entries {
                let column = &mut self.slots[*slot as usize];
                let z = *x * column.factor;
                let g = pull * z;
                column.squares += g * g;
                *x = if column.squares > 0.0 { g / column.squares.sqrt() } else { 0.0 };
                along += z * *x;
            }
            self.step_sizes.adaptive_step(adagrad::SHARE, scale * along / row.residual())
        } else {
            self.step_sizes.gradient_step(sgd::SHARE, row.norm) * pull
        };
        let earlier_iterates = (self.step_sizes.averaged_rows() - 1) as f64;
        for &(slot, x) in &self.entries {
            let column = &mut self.slots[slot as usize];
            let direction = if ADAPTIVE { x } else { x * column.factor };
            let change = step * direction * column.factor;
            column.slope += change;
            if let Some(lag) = self.lags.get_mut(slot as usize) {
                *lag += earlier_iterates * change;
            }
        }
    }
}

fn non_zeros(row: impl Iterator<Item = f64>) -> impl Iterator<Item = (u32, f64)> {
    (1..).zip(row).filter(|&(_, x)| x != 0.0)
}

impl<const ADAPTIVE: bool> Guarded for Sparse<ADAPTIVE> {
    fn wild_targets(&mut self) -> &mut WildTargets {
        &mut self.wild_targets
    }

    fn learn_rows(
        &mut self,
        batch: Batch<'_>,
        mut predictions: Option<&mut [f64]>,
        _: f64,
    ) -> Result<()> {
        for index in 0..batch.rows.len() {
            let prediction = self.learn_row(&batch, index)?;
            if let Some(predictions) = &mut predictions {
                predictions[index] = prediction;
            }
        }
        Ok(())
    }

    fn start_again(&mut self, row: Batch<'_>) -> Result<()> {
        let rows = self.rows();
        self.reset();
        self.learn_rows(row, None, 1.0).map(|()| self.totals.rows = rows)
    }
}

impl<const ADAPTIVE: bool> Solver for Sparse<ADAPTIVE> {
    fn method(&self) -> Method {
        Self::METHOD
    }

    fn columns(&self) -> usize {
        self.slots.len() - 1
    }

    fn targets(&self) -> usize {
        1
    }

    fn rows(&self) -> u64 {
        self.totals.rows
    }

    fn learn_into(&mut self, batch: Batch<'_>, predictions: Option<&mut [f64]>) -> Result<()> {
        batch.check_shape(self.columns(), 1, predictions.as_deref())?;
        wild_targets::learn(self, batch, predictions)
    }

    fn predict_into(&self, rows: Rows<'_>, predictions: &mut [f64]) -> Result<()> {
        rows.check_columns(self.columns())?;
        check_length("prediction slots", rows.len(), predictions.len())?;
        let (intercept, share) = (self.intercept(), self.average_share());
        let term = |(slot, x): (u32, f64)| x * self.reported(slot as usize, share);
        for (index, prediction) in predictions.iter_mut().enumerate() {
            let dot: f64 = match rows {
                Rows::F64(x) => non_zeros(x.row(index).iter().copied()).map(term).sum(),
                Rows::F32(x) => non_zeros(x.row(index).iter().map(|&x| x.into())).map(term).sum(),
                Rows::Sparse(sparse) => {
                    let (indices, values) = sparse.checked_row(index, self.columns())?;
                    indices.iter().zip(values).map(|(&j, &x)| term((j + 1, x))).sum()
                }
            };
            *prediction = intercept + dot;
            if !prediction.is_finite() {
                return Err(rows.blame(index));
            }
        }
        Ok(())
    }

    fn coefficients(&self) -> Coefficients {
        let share = self.average_share();
        let slopes = (1..self.slots.len()).map(|slot| self.reported(slot, share)).collect();
        Coefficients { intercepts: vec![self.intercept()], slopes }
    }

    fn reset(&mut self) {
        let unseen = self.unseen();
        self.slots.fill(unseen);
        self.slots[0].factor = 1.0;
        self.lags.fill(0.0);
        self.totals.reset();
        self.step_sizes.reset();
        self.wild_targets.reset();
    }

    fn start_from(&mut self, slopes: &[f64]) -> Result<()> {
        check_start::<f64>(slopes, self.columns())?;
        self.reset();
        self.wild_targets.may_start_again = false;
        self.slots[1..].iter_mut().zip(slopes).for_each(|(column, &slope)| column.slope = slope);
        Ok(())
    }

    fn grow(&mut self, columns: usize) -> Result<()> {
        check_growth(self.columns(), columns)?;
        self.reserve(columns)?;
        self.slots.resize(columns + 1, self.unseen());
        if self.step_sizes.average_after.is_some() {
            self.lags.resize(columns + 1, 0.0);
        }
        Ok(())
    }

    fn reserve(&mut self, columns: usize) -> Result<()> {
        let more = columns.saturating_sub(self.columns());
        let more_lags = if self.step_sizes.average_after.is_some() { more } else { 0 };
        if columns > MOST_COLUMNS {
            let limit = format!("a sparse model has at most {MOST_COLUMNS} columns, not {columns}");
            return Err(Error::TooLarge(limit));
        }
        self.slots
            .try_reserve(more)
            .and_then(|()| self.lags.try_reserve(more_lags))
            .map_err(|_| Error::TooLarge(format!("could not get the memory for {columns} columns")))
    }
}
