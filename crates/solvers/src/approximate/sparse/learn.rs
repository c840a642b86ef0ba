//! One row of the sparse method: read it, predict, check, and step.

use bytemuck::{cast_slice, cast_slice_mut};
use ksgd_kernels::dispatch;
use ksgd_kernels::sparse::{self, Changes, Record, Rule, Sums};

use super::SparseReducedKsgd;
use super::diagonal::Column;
use super::prior::PriorState;
use super::row::{self, Entries, Row};
use super::step::Step;
use crate::approximate::watchdog::larger;
use crate::numeric::centre::Increment;
use crate::{Batch, Fault, Level, Result, Rows};

/// Slopes are spared their cuts if those would multiply the row's residual by more than this.
const MOST_CUT_COST: f64 = 10.0;
/// Over the smallest value that moves a slope, this is still finite.
const LARGEST_RESIDUAL: f64 = 1e150;
/// So many non-zeros fill a register of 256 bits.
const SHORT_ROW: f64 = 4.0;

#[derive(Clone, Debug, Default)]
pub(super) struct Scratch {
    pub level: Level,
    pub row: Row,
    /// One for each target.
    pub residuals: Vec<Residual>,
    pub step: Step,
    /// The positions in the row of the columns that stored rows hold.
    pub overlaps: Vec<u32>,
}

/// The row's residual for one target.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Residual {
    /// The prediction, less the target's origin.
    pub fitted: f64,
    /// Whether the slopes are cut where their prior rises, and the residual after that.
    pub cuts: bool,
    pub value: f64,
    pub is_sound: bool,
}

impl Residual {
    /// `target` is about its origin. `products` are the row's with the slopes, before and after their cuts.
    #[inline(always)]
    pub fn new(target: f64, intercept: f64, products: [f64; 2]) -> Self {
        let [uncut, cut] = [(target - intercept) - products[0], (target - intercept) - products[1]];
        let (fitted, cuts) = (intercept + products[0], cut.abs() <= MOST_CUT_COST * uncut.abs());
        let value = if cuts { cut } else { uncut };
        let is_sound = fitted.is_finite() & cut.is_finite() & (value.abs() < LARGEST_RESIDUAL);
        Self { fitted, cuts, value, is_sound }
    }
}

dispatch! {
    fn weigh<'a, 'b>(simd, records: &'a [Record], row: &'a mut Entries<'b>, ahead: &'a [u32], rule: &'a Rule) -> Sums {
        sparse::weigh(simd, records, (row.indices, row.values), &mut row.changes, ahead, rule)
    }

    fn scatter<'a, 'b>(simd, records: &'a mut [Record], row: &'a Entries<'b>, step: f64) {
        sparse::scatter(simd, records, row.indices, &row.changes, step);
    }
}

impl Scratch {
    pub fn new(level: Level, slots: usize, targets: usize) -> Self {
        let residuals = vec![Residual::default(); targets];
        Self { level, residuals, step: Step::new(slots), ..Self::default() }
    }
}

impl SparseReducedKsgd {
    pub(super) fn learn_each(
        &mut self,
        batch: Batch<'_>,
        mut predictions: Option<&mut [f64]>,
    ) -> Result<()> {
        let (targets, mut row) = (self.totals.targets(), 0);
        loop {
            row = self.tight_loop(&batch, row, predictions.as_deref_mut());
            if row == batch.rows.len() {
                return Ok(());
            }
            let (y, weight) = batch.labels::<f64>(row, targets)?;
            self.scratch.row.read(&batch.rows, row, self.commons.len(), &mut self.diagonal)?;
            if !self.commons.is_empty() {
                self.centre_row();
            }
            let sums = self.weigh_row(&batch.rows, row, weight);
            self.check_row(&batch.rows, row, y, weight, sums)?;
            if let Some(out) = predictions.as_deref_mut() {
                let residuals = self.scratch.residuals.iter().zip(&self.totals.target_means);
                for (out, (residual, [origin, _])) in out[row * targets..].iter_mut().zip(residuals)
                {
                    *out = origin + residual.fitted;
                }
            }
            if weight > 0.0 {
                self.accept(y, weight, sums);
            }
            row += 1;
        }
    }

    /// Short rows would leave most of a wide register empty.
    #[inline(always)]
    pub(super) fn row_level(&self) -> Level {
        let is_short = self.prior.non_zeros <= SHORT_ROW * self.prior.reviewed;
        if is_short { self.scratch.level.up_to_256_bits() } else { self.scratch.level }
    }

    /// Works out what row number `number`, which has been read, would do to its columns.
    #[inline(always)]
    fn weigh_row(&mut self, rows: &Rows<'_>, number: usize, weight: f64) -> Sums {
        if !self.diagonal.is_scaled {
            return self.weigh_under_identity(rows, number);
        }
        if self.prior.reviewed == 0.0 && weight > 0.0 {
            // Until a row has been learned, the prior takes its units from each candidate.
            let prior = PriorState { weight: self.prior.weight + weight, ..self.prior };
            let prior = prior.with_reviewed(self.scratch.row.values());
            self.diagonal.prior = prior.precision(self.totals.rows + 1);
        }
        let mut rule = self.diagonal.prior.rule(weight);
        rule.forgets = self.diagonal.forgetting.is_on();
        if self.stores_rows() {
            (rule.counted, rule.keeps_step_scales) = (0.0, true);
            self.find_overlaps();
        }
        let (level, mut entries) = (self.row_level(), self.scratch.row.parts());
        let length = entries.indices.len();
        if rule.forgets {
            let owed = entries.changes.counts.iter_mut().zip(&*entries.indices);
            owed.for_each(|(owed, &index)| {
                *owed = self.diagonal.forgetting.owed(index as usize + 1)
            });
        }
        let ahead = row::ahead(rows, number, length).unwrap_or_default();
        weigh(level, cast_slice(&self.diagonal.columns[1..]), &mut entries, ahead, &rule)
    }

    /// Predicts the row and checks it. It is the last step that can refuse the row.
    #[inline(always)]
    fn check_row(
        &mut self,
        rows: &Rows<'_>,
        row: usize,
        y: &[f64],
        weight: f64,
        sums: Sums,
    ) -> Result<()> {
        let mut is_sound = self.prior.can_take(sums, weight);
        let (mut largest_fit, mut largest_target) = (0.0, 0.0);
        for (target, y) in y.iter().enumerate() {
            let products = match target {
                0 if self.is_plain() => [sums.fitted, sums.fitted_after_cuts],
                _ => self.products(target, sums),
            };
            let intercept = self.window.slope(&self.diagonal, 0, target);
            let origin =
                if self.totals.needs_origin() { *y } else { self.totals.target_means[target][0] };
            let deviation = y - origin;
            let residual = Residual::new(deviation, intercept, products);
            is_sound &= residual.is_sound;
            largest_fit = larger(largest_fit, residual.fitted.abs());
            largest_target = larger(largest_target, deviation.abs());
            self.scratch.residuals[target] = residual;
        }
        if !is_sound {
            return Err(rows.blame(row));
        }
        if weight > 0.0 && !self.totals.needs_origin() {
            let watchdog = self.watchdog.after(largest_fit, largest_target);
            self.watchdog = watchdog.ok_or_else(|| Fault::Diverged.at(row))?;
        }
        Ok(())
    }

    /// The row's product with the true slopes of a target, before and after their cuts.
    #[inline(never)]
    fn products(&mut self, target: usize, first: Sums) -> [f64; 2] {
        let Scratch { row, overlaps, .. } = &mut self.scratch;
        let Entries { indices, values, changes: Changes { kept, .. } } = row.parts();
        let column = |i: usize| indices[i] as usize + 1;
        let mut sums = if target == 0 { [first.fitted, first.fitted_after_cuts] } else { [0.0; 2] };
        let mut add = |i: usize, slope: f64, kept: f64| {
            sums = [sums[0] + values[i] * slope, sums[1] + values[i] * slope * kept];
        };
        if target > 0 {
            (0..values.len()).for_each(|i| add(i, self.diagonal.slope(column(i), target), kept[i]));
        }
        for i in overlaps.iter().map(|&i| i as usize) {
            add(i, self.window.waiting(&self.diagonal, column(i), target), kept[i]);
        }
        if !self.warm_start.is_empty() {
            let start = |i| self.warm_start.get(column(i) * self.diagonal.targets() + target);
            (0..values.len()).for_each(|i| add(i, start(i).copied().unwrap_or(0.0), 1.0));
        }
        sums
    }

    /// Learns the row that has been checked.
    #[inline(always)]
    fn accept(&mut self, y: &[f64], weight: f64, sums: Sums) {
        let (number, total) =
            (self.totals.rows, self.totals.weight * self.totals.forgetting + weight);
        self.totals.accept(y, Increment { scale: 0.0, gain: 0.0, weight: total });
        self.prior.weight += weight;
        if sums.has_outlier {
            let diagonal = &self.diagonal;
            let record = |j: usize| Column { count: diagonal.count(j), ..diagonal.columns[j] };
            let entries = self.scratch.row.entries().map(|(j, value)| (j, value, record(j)));
            self.outliers.note(entries, weight, &diagonal.prior);
        }
        if self.stores_rows() {
            self.step_with_window(weight, sums.is_wild);
        } else {
            self.step_alone(weight, sums.size);
        }
        if !self.commons.is_empty() {
            self.follow_row(weight);
        }
        if self.prior.reviews(number) {
            self.review();
        }
        if self.diagonal.forgetting.is_due(self.totals.rows) {
            self.forget();
        }
    }

    /// With no stored rows, the small system is one division.
    #[inline(always)]
    fn step_alone(&mut self, weight: f64, size: f64) {
        let (level, diagonal, Scratch { row, residuals, .. }) =
            (self.row_level(), &mut self.diagonal, &mut self.scratch);
        let intercept_gain = if self.totals.fit_intercept { diagonal.covariance(0) } else { 0.0 };
        let step_size = self.eta * weight / (1.0 + weight * (size + intercept_gain));
        for (target, residual) in residuals.iter().enumerate().skip(1) {
            let (step, Entries { indices, changes: Changes { kept, gains, .. }, .. }) =
                (step_size * residual.value, row.parts());
            for (i, &index) in indices.iter().enumerate() {
                let slope = diagonal.slope_mut(index as usize + 1, target);
                *slope = *slope * if residual.cuts { kept[i] } else { 1.0 } + step * gains[i];
            }
            *diagonal.slope_mut(0, target) += step * intercept_gain;
        }
        let entries = row.parts();
        if !residuals[0].cuts {
            entries.changes.kept[..entries.indices.len()].fill(1.0);
        }
        let step = step_size * residuals[0].value;
        scatter(level, cast_slice_mut(&mut diagonal.columns[1..]), &entries, step);
        diagonal.columns[0].slope += step * intercept_gain;
        diagonal.columns[0].count += weight;
        if diagonal.forgetting.is_on() {
            row.entries().for_each(|(column, _)| {
                diagonal.forgetting.epochs[column] = diagonal.forgetting.epoch
            });
        }
    }

    /// Takes the row just learned as a sample of how many non-zeros a row has, and of which columns
    /// are common.
    #[inline(never)]
    fn review(&mut self) {
        self.prior = self.prior.with_reviewed(self.scratch.row.values());
        if self.totals.fit_intercept {
            self.review_commons();
        }
        self.review_outliers();
        self.renew_prior();
    }

    pub(super) fn renew_prior(&mut self) {
        self.window.apply_steps(&mut self.diagonal);
        self.diagonal.prior = self.prior.precision(self.totals.rows);
        self.window.rebuild(&self.diagonal);
    }

    /// One step of forgetting. Columns that no stored row holds wait their turn.
    #[inline(never)]
    fn forget(&mut self) {
        self.window.apply_steps(&mut self.diagonal);
        let forgetting = &mut self.diagonal.forgetting;
        forgetting.epoch = forgetting.epoch.wrapping_add(1);
        let factor = forgetting.factor(1);
        self.outliers.forget(factor);
        self.diagonal.age(0);
        for slot in &mut self.window.slots {
            slot.weight *= factor;
            slot.entries.iter().for_each(|entry| self.diagonal.age(entry.column as usize));
        }
        self.window.rebuild(&self.diagonal);
    }
}
