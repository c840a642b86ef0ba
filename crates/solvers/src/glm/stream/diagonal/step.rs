//! One row: read it, forecast it under each prior, solve for the steps, and take them.

use ksgd_kernels::{Real, Simd, Vector, dispatch, for_each_vector, prefetch};

use super::{Diagonal, Entry, Lanes, PRIORS, STRENGTHS, Totals, lanes};
use crate::glm::Settings;
use crate::glm::prior::Penalty;
use crate::glm::stream::implicit::{self, Forecast, LOOSE, Observation, Step};
use crate::glm::stream::{FIRST_VARIANCE, starting_level};
use crate::numeric::common_columns::WILD;
use crate::rows::is_safe;
use crate::{Family, Result, Rows};

/// A scale remembers about this many of its column's values.
const SCALE_ROWS: u32 = 1024;
/// A column's first so many values may raise its scale by this factor and keep its slope.
const YOUNG_ROWS: u32 = 8;
const JUMP: f64 = 4.0;
/// The least share with which a square then pulls the scale down.
const FALLING_SHARE: f64 = 1.0 / 32.0;
/// No square counts as more than this many times the scale, which keeps the variance finite.
const WILDEST: f64 = 1e30;
/// All the evidence is rescaled before one row's could pass this, since it is kept in `f32`.
const LARGEST_EVIDENCE: f64 = 1e24;
/// Columns are fetched this many entries before they are needed, across the ends of rows.
const FETCH_AHEAD: usize = 192;

/// The share that a square has in its column's scale, by the count of earlier ones.
static SHARES: [f64; SCALE_ROWS as usize] = {
    let (mut shares, mut count) = ([0.0; SCALE_ROWS as usize], 0);
    while count < shares.len() {
        shares[count] = 1.0 / (count + 1) as f64;
        count += 1;
    }
    shares
};

/// A column's precision is `scale · (unit · evidence + strengths) + ridge`.
#[derive(Clone, Copy)]
pub(super) struct Priors {
    pub strengths: Lanes,
    pub ridge: f64,
    /// The working weight that stands for one observation.
    pub observation: f64,
}

impl Totals {
    fn with(self, forgetting: f64, observed: Observation, non_zeros: usize) -> Self {
        Self {
            rows: self.rows * forgetting + 1.0,
            weight: self.weight * forgetting + observed.weight,
            non_zeros: self.non_zeros * forgetting + non_zeros as f64,
            targets: self.targets * forgetting + observed.weight * observed.target,
        }
    }

    pub(super) fn priors(self, settings: &Settings, shards: f64) -> Priors {
        // Large counts are seldom as exact as the family says, so their size must not void the prior.
        let total = if settings.family == Family::Poisson {
            self.weight.max(self.targets)
        } else {
            self.weight
        };
        let observation = total / self.rows;
        let usual = (self.non_zeros / self.rows).max(1.0) * observation * shards.sqrt();
        let (strengths, ridge) = match settings.fixed_penalty() {
            Some(Penalty::Ridge(alpha)) => (lanes(|_| 0.0), alpha),
            _ => (lanes(|l| STRENGTHS[l] * usual), f64::TINY),
        };
        Priors { strengths, ridge, observation }
    }
}

impl Diagonal {
    /// Returns the row's linear predictor from before it was learned.
    #[inline]
    pub fn learn(
        &mut self,
        settings: &Settings,
        rows: Rows<'_>,
        index: usize,
        observed: Observation,
    ) -> Result<f64> {
        learn(settings.level.up_to_256_bits(), self, settings, &rows, index, observed)
    }

    /// Copies the row to the entries, with repeated indices summed. Returns the first entry's mark.
    #[inline(always)]
    fn read(&mut self, rows: &Rows<'_>, row: usize) -> Result<u32> {
        let most = match rows {
            Rows::Sparse(sparse) => sparse.row(row).0.len().min(self.columns.len()),
            _ => self.columns.len(),
        };
        if u64::from(self.serial) + most as u64 >= u64::from(u32::MAX) {
            self.columns.iter_mut().for_each(|column| column.mark = 0);
            self.serial = 0;
        }
        let first = self.serial + 1;
        self.serial += most as u32;
        // Marks find repeated indices, and the centred columns' entries, with no search.
        self.entries.resize(most, Entry::default());
        let (columns, entries, mut count) = (&mut self.columns[..], &mut self.entries[..], 0);
        let start = columns.as_ptr();
        let mut add = |index: usize, value: f64| {
            let Some(column) = columns.get_mut(index) else { return false };
            if column.mark >= first {
                entries[(column.mark - first) as usize].value += value;
            } else if value != 0.0 {
                let entry = &mut entries[count];
                (entry.value, entry.index, entry.count) = (value, index as u32, 1);
                column.mark = first + count as u32;
                count += 1;
            }
            true
        };
        match rows {
            Rows::F64(matrix) => {
                matrix.row(row).iter().enumerate().for_each(|(j, &x)| _ = add(j, x))
            }
            Rows::F32(matrix) => {
                matrix.row(row).iter().enumerate().for_each(|(j, &x)| _ = add(j, x.into()))
            }
            Rows::Sparse(sparse) => {
                let ((indices, values), later) = (sparse.row(row), sparse.indices_from(row));
                let ahead = later.get(FETCH_AHEAD..FETCH_AHEAD + indices.len()).unwrap_or(indices);
                let mut is_inside = true;
                for ((&index, &value), &ahead) in indices.iter().zip(values).zip(ahead) {
                    prefetch(start.wrapping_add(ahead as usize));
                    is_inside &= add(index as usize, value);
                }
                if !is_inside {
                    sparse.checked_row(row, self.columns.len())?;
                }
            }
        }
        self.entries.truncate(count);
        Ok(first)
    }

    /// Fills in the entries' gains and scales. Returns `Σ value · slope`, `Σ value · gain` and
    /// `Σ value²`.
    #[inline(always)]
    fn weigh<S: Simd>(&mut self, simd: S, priors: &Priors) -> (Lanes, Lanes, f64) {
        let (mut means, mut variances) =
            ([Vector::zero(simd); PRIORS], [Vector::zero(simd); PRIORS]);
        let (unit, ridge) = (Vector::splat(simd, self.unit), Vector::splat(simd, priors.ridge));
        let (strengths, columns, mut squares) = (priors.strengths, &self.columns[..], 0.0);
        for entry in &mut self.entries {
            let (column, x) = (&columns[entry.index as usize], entry.value);
            let (square, old) = (x * x, column.scale);
            let share = SHARES[column.count.min(SCALE_ROWS - 1) as usize];
            let (mut scale, mut moving) = (old + share * (square - old), x);
            entry.scale = scale;
            if square <= f64::TINY || square > WILD * old || old > WILD * square {
                [entry.scale, scale] = unusual_scales(old, square, share);
                moving = if square > f64::TINY { x } else { 0.0 };
            }
            let (x, scale) = (Vector::splat(simd, x), Vector::splat(simd, scale));
            let evidence = lanes(
                #[inline(always)]
                |l| f64::from(column.evidence[l]),
            );
            for_each_vector::<f64, S, 1>(
                simd,
                PRIORS,
                #[inline(always)]
                |at| {
                    let evidence = unit.mul_add(at.load(&evidence), at.load(&strengths));
                    let gains = Vector::splat(simd, moving) / scale.mul_add(evidence, ridge);
                    at.store(&mut entry.gains, gains);
                    means[at.register()] = x.mul_add(at.load(&column.slopes), means[at.register()]);
                    variances[at.register()] = x.mul_add(gains, variances[at.register()]);
                },
            );
            squares += square;
        }
        let mut sums = [lanes(|_| 0.0); 2];
        for_each_vector::<f64, S, 1>(
            simd,
            PRIORS,
            #[inline(always)]
            |at| {
                at.store(&mut sums[0], means[at.register()]);
                at.store(&mut sums[1], variances[at.register()]);
            },
        );
        (sums[0], sums[1], squares)
    }

    #[inline(always)]
    fn take(&mut self, steps: &[Step; PRIORS], priors: &Priors) {
        let largest = steps.iter().fold(0.0, |largest, step| step.weight.max(largest));
        if largest > LARGEST_EVIDENCE * self.unit {
            self.change_unit(largest);
        }
        let scores = lanes(|l| steps[l].score);
        let added = lanes(|l| (steps[l].weight / self.unit) as f32);
        self.rescale_centred(added, priors);
        let columns = &mut self.columns[..];
        for entry in &self.entries {
            let column = &mut columns[entry.index as usize];
            column.slopes = lanes(
                #[inline(always)]
                |l| column.slopes[l] + scores[l] * entry.gains[l],
            );
            column.evidence = lanes(
                #[inline(always)]
                |l| column.evidence[l] + added[l],
            );
            if column.count < YOUNG_ROWS && entry.scale > JUMP * column.scale && column.scale > 0.0
            {
                // The slope was fitted to small values, under a prior that is now far stronger.
                let kept = column.scale / entry.scale;
                column.slopes = column.slopes.map(|slope| slope * kept);
            }
            (column.scale, column.count) = (entry.scale, column.count.saturating_add(entry.count));
        }
    }

    #[cold]
    pub(super) fn change_unit(&mut self, unit: f64) {
        let factor = std::mem::replace(&mut self.unit, unit) / unit;
        for evidence in self.columns.iter_mut().flat_map(|column| &mut column.evidence) {
            let scaled = (f64::from(*evidence) * factor) as f32;
            *evidence = if scaled.is_normal() { scaled } else { 0.0 };
        }
    }
}

/// For a square that is 0 or far from its column's `old` scale: the scale after the row, and the
/// one for its step.
#[inline(always)]
fn unusual_scales(old: f64, square: f64, share: f64) -> [f64; 2] {
    let moved = |share: f64| old + share * (square - old);
    if square <= f64::TINY {
        [old, moved(share)]
    } else if old == 0.0 {
        [square, square]
    } else if square > old {
        // It takes its row's whole step, so that no other column suffers.
        [old + share * (WILD - 1.0) * old, old.max(square / WILDEST)]
    } else {
        [moved(share.max(FALLING_SHARE)), moved(share)]
    }
}

dispatch! {
    fn learn<'a>(
        simd, model: &'a mut Diagonal, settings: &'a Settings, rows: &'a Rows<'a>, index: usize,
        observed: Observation
    ) -> Result<f64> {
        let first_mark = model.read(rows, index)?;
        let totals = model.totals.with(settings.forgetting, observed, model.entries.len());
        let priors = totals.priors(settings, model.shards);
        model.centre_entries(first_mark);
        let (products, variances, squares) = model.weigh(simd, &priors);
        let before = model.mixture.predict(lanes(|l| model.intercepts[l] + products[l]));
        if !(before.is_finite() && is_safe::<f64>(squares * observed.weight.max(1.0))) {
            return Err(rows.blame(index));
        }
        if observed.weight == 0.0 {
            return Ok(before);
        }
        if model.rows == 0 {
            model.unit = priors.observation;
            if settings.fit_intercept {
                // Centred on itself, the first row moves only the intercept.
                model.intercepts = lanes(|l| starting_level(settings.family, observed) - products[l]);
                model.centre_first_row();
            }
        }
        let is_origin = model.rows == 0 && settings.fit_intercept;
        let floor = observed.weight.min(priors.observation) / FIRST_VARIANCE;
        let level = lanes(|l| f64::from(settings.fit_intercept) / (model.curvatures[l] + floor));
        let forecasts = lanes(|l| Forecast {
            mean: model.intercepts[l] + if is_origin { 0.0 } else { products[l] },
            variance: level[l] + if is_origin { 0.0 } else { variances[l] },
        });
        let steps = implicit::solve(settings.level, settings.family, observed, forecasts, LOOSE);
        if !steps.iter().all(|step| (step.score + step.weight).is_finite()) {
            return Err(rows.blame(index));
        }
        model.unit = (model.unit * settings.forgetting).max(f64::TINY);
        model.take(&steps, &priors);
        model.intercepts = lanes(|l| model.intercepts[l] + steps[l].score * level[l]);
        model.curvatures = lanes(|l| model.curvatures[l] * settings.forgetting + steps[l].weight);
        (model.totals, model.rows) = (totals, model.rows + 1);
        let relative = Observation { weight: observed.weight / priors.observation, ..observed };
        model.mixture.learn(settings, model.rows, lanes(|l| forecasts[l].mean), relative);
        if settings.fit_intercept {
            model.follow_entries();
        }
        Ok(before)
    }
}
