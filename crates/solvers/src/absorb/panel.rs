//! The one pass over the rows: sums within the levels of one factor, and each level's means.

use std::ops::Range;

use super::increments::Increments;
use super::layout::{Layout, PART_ROWS, Split};
use super::levels::Levels;
use crate::exact::{Accumulator, Run, Settings, Sums, check_memory, sources_of};
use crate::inference::LogWeights;
use crate::numeric::pairs::PairSums;
use crate::numeric::records::{AHEAD, add_multiple, for_width};
use crate::{Error, Result};

/// The origin is the median of this many of the first rows, which one wild value does not move.
const ORIGIN_ROWS: usize = 15;

/// All that least squares with absorbed factors needs to know of some rows.
#[derive(Clone, Debug)]
pub(super) struct Panel {
    pub layout: Layout,
    pub rows: u64,
    pub log_weights: LogWeights,
    pub levels: Levels,
    /// The count and the weight of the rows that two levels share. That of the earlier factor comes first.
    pub pairs: PairSums,
    /// The sums of the regressors and targets about the means of the first factor's levels.
    pub within: Accumulator,
    /// The weighted means of all rows, from the levels' origin, and their weight.
    pub means: Vec<f64>,
    pub weight: f64,
}

impl Panel {
    pub fn new(factors: usize, targets: usize, settings: Settings) -> Result<Self> {
        let mut levels = Levels::new(targets);
        levels.extend(factors, 0..0)?;
        Ok(Self {
            layout: Layout::new(factors, targets),
            rows: 0,
            log_weights: LogWeights::default(),
            levels,
            pairs: PairSums::new(2),
            within: Accumulator::new(Sums::new(0, targets, false), settings),
            means: vec![0.0; targets],
            weight: 0.0,
        })
    }

    pub fn regressors(&self) -> usize {
        self.layout.regressors.len()
    }

    /// Forgets the rows, and keeps the columns.
    pub fn clear(&mut self) {
        (self.rows, self.weight, self.log_weights) = Default::default();
        self.pairs = PairSums::new(2);
        [&mut self.levels.table, &mut self.levels.origin, &mut self.means]
            .into_iter()
            .for_each(|all| all.fill(0.0));
        self.within.clear();
    }

    /// Adds columns that have been 0 so far: levels of these factors, or else regressors.
    pub fn extend(&mut self, columns: impl Iterator<Item = Option<usize>> + Clone) -> Result<()> {
        let (old, count) = (self.regressors(), columns.clone().count());
        let regressors = old..old + columns.clone().filter(Option::is_none).count();
        if regressors.end > crate::exact::MOST_COLUMNS {
            return Err(Error::TooLarge(format!(
                "{} columns are too many beside absorbed effects; absorb another text column",
                regressors.end
            )));
        }
        check_memory(regressors.end, 3 * regressors.end * regressors.len())?;
        self.within.reserve(regressors.end)?;
        self.levels.extend(self.layout.levels() + count, regressors.clone())?;
        self.within.widen(regressors.end)?;
        self.means.splice(old..old, regressors.map(|_| 0.0));
        columns.for_each(|factor| self.layout.push(factor));
        Ok(())
    }

    /// Adds rows, whose values are overwritten. `predictions` receives those of least squares with
    /// the first factor alone, from before each row.
    pub fn add(
        &mut self,
        split: &mut Split,
        increments: &mut Increments,
        predictions: Option<(&mut [f64], &mut Run)>,
    ) -> Result<()> {
        let (width, rows) = (self.layout.width(), split.weights.len());
        if self.rows == 0 {
            self.choose_origin(split);
        }
        self.log_weights.add(split.weights.iter().copied());
        for_width!(
            width,
            for values in split.values.chunks_exact_mut(width) {
                add_multiple(-1.0, &self.levels.origin[..width], values);
            }
        );
        increments.reserve(rows, width);
        let Some((predictions, run)) = predictions else {
            for_width!(width, self.add_rows(split, 0..rows, increments, width));
            return increments.drain_into(&mut self.within);
        };
        for (row, out) in predictions.chunks_exact_mut(self.layout.targets).enumerate().take(rows) {
            let level = split.levels[row * self.layout.factors] as usize;
            self.rotate_in(
                &split.values[row * width..][..width],
                level,
                split.weights[row],
                out,
                run,
            );
            self.add_rows(split, row..row + 1, increments, width);
            increments.clear();
        }
        Ok(())
    }

    /// Adds rows to their levels and pairs, and leaves in `increments` what they add within those.
    #[inline(always)]
    fn add_rows(
        &mut self,
        split: &Split,
        rows: Range<usize>,
        increments: &mut Increments,
        width: usize,
    ) {
        let factors = self.layout.factors;
        for row in rows {
            let later = split.levels.get((row + AHEAD) * factors..(row + AHEAD + 1) * factors);
            for &level in later.unwrap_or_default() {
                self.levels.prefetch(level as usize);
            }
            let (values, weight) = (&split.values[row * width..][..width], split.weights[row]);
            if weight == 0.0 {
                continue;
            }
            self.add_to_means(1, weight, values);
            let (levels, slot) =
                (&split.levels[row * factors..][..factors], increments.slot(width));
            for factor in 1..factors {
                self.levels.add(levels[factor] as usize, [1.0, weight], values, slot);
                for &earlier in &levels[..factor] {
                    self.pairs.add([earlier, levels[factor]], &[1.0, weight]);
                }
            }
            let within = self.levels.add(levels[0] as usize, [1.0, weight], values, slot);
            increments.keep(within);
        }
    }

    #[inline(always)]
    fn add_to_means(&mut self, rows: u64, weight: f64, point: &[f64]) {
        (self.rows, self.weight) = (self.rows + rows, self.weight + weight);
        let share = weight / self.weight;
        for (j, mean) in self.means[..point.len()].iter_mut().enumerate() {
            *mean += share * (point[j] - *mean);
        }
    }

    /// Predicts a row and adds it to the sums within the levels, but not yet to its level.
    fn rotate_in(
        &mut self,
        values: &[f64],
        level: usize,
        weight: f64,
        out: &mut [f64],
        run: &mut Run,
    ) {
        let (earlier, regressors, settings) =
            (self.levels.weight(level), self.regressors(), self.within.settings);
        let (means, sums) = (
            if earlier > 0.0 { self.levels.means(level) } else { &self.means },
            self.within.flush(),
        );
        run.size_for(sums);
        let slot = run.slot();
        slot.fill(0.0);
        slot.iter_mut().zip(values).zip(means).for_each(|((slot, x), mean)| *slot = x - mean);
        run.stage(
            &settings,
            sums,
            if earlier > 0.0 { weight * (earlier / (earlier + weight)) } else { 0.0 },
        );
        run.commit(&settings, sums, None);
        for ((out, rise), j) in out.iter_mut().zip(&run.predictions).zip(regressors..) {
            let mean = if self.rows > 0 { self.levels.origin[j] + means[j] } else { 0.0 };
            *out = mean + if rise.is_finite() { *rise } else { 0.0 };
        }
    }

    fn choose_origin(&mut self, split: &Split) {
        let rows = split.values.chunks_exact(self.layout.width()).zip(&split.weights);
        let first: Vec<&[f64]> =
            rows.filter(|row| *row.1 > 0.0).map(|row| row.0).take(ORIGIN_ROWS).collect();
        for (j, origin) in self.levels.origin.iter_mut().enumerate().filter(|_| !first.is_empty()) {
            let mut values: Vec<f64> = first.iter().map(|row| row[j]).collect();
            *origin = *values.select_nth_unstable_by(first.len() / 2, f64::total_cmp).1;
        }
    }

    /// The means of all rows.
    pub fn centre(&self) -> Vec<f64> {
        self.levels.origin.iter().zip(&self.means).map(|(origin, mean)| origin + mean).collect()
    }

    /// The levels of a factor that have rows.
    pub fn levels_of(&self, factor: usize) -> impl Iterator<Item = usize> + Clone {
        let is_ours = move |&level: &usize| self.layout.factor_of(level) == Some(factor);
        (0..self.layout.levels()).filter(is_ours).filter(|&level| self.levels.weight(level) > 0.0)
    }

    /// Adds the rows of a panel with the same layout.
    pub fn merge(&mut self, other: &Self) -> Result<()> {
        if self.rows == 0 {
            self.levels.origin.clone_from(&other.levels.origin);
        }
        let settings = self.within.settings;
        self.within.flush().merge(&settings, &other.within.flushed());
        self.add_levels(other, |level| level, &(0..self.layout.width()).collect::<Vec<_>>())
    }

    /// A copy in which column `j` has become column `positions[j]`, which are all the columns.
    pub fn remapped(&self, positions: &[u32]) -> Result<Self> {
        let (&Layout { factors, targets, .. }, settings) = (&self.layout, self.within.settings);
        let mut moved = Self::new(factors, targets, settings)?;
        let sources = sources_of(positions.len(), positions).into_iter().flatten();
        moved.extend(sources.map(|column| self.layout.factor_of_column(column)))?;
        let place = |&column: &usize| moved.layout.regressor_of(positions[column] as usize);
        let mut places: Vec<usize> = self.layout.regressors.iter().filter_map(place).collect();
        let sources =
            sources_of(places.len(), &places.iter().map(|&place| place as u32).collect::<Vec<_>>());
        moved.within =
            Accumulator::new(self.within.flushed().select(&settings, &sources), settings);
        places.extend(places.len()..self.layout.width());
        places
            .iter()
            .zip(&self.levels.origin)
            .for_each(|(&place, &origin)| moved.levels.origin[place] = origin);
        let level = |level: usize| {
            level.checked_sub(factors).map_or(level, |column| factors + positions[column] as usize)
        };
        moved.add_levels(self, level, &places).map(|()| moved)
    }

    /// Adds the levels and pairs of `other`, whose value `j` is our value `places[j]`.
    fn add_levels(
        &mut self,
        other: &Self,
        ours: impl Fn(usize) -> usize,
        places: &[usize],
    ) -> Result<()> {
        let (mut point, mut increments) = (vec![0.0; places.len()], Increments::default());
        increments.reserve(PART_ROWS, point.len());
        for level in other.levels.occurring() {
            for ((&place, mean), origin) in
                places.iter().zip(other.levels.means(level)).zip(&other.levels.origin)
            {
                point[place] = (origin - self.levels.origin[place]) + mean;
            }
            let (rows, weight) = (other.levels.rows(level), other.levels.weight(level));
            let slot = increments.slot(point.len());
            let within = self.levels.add(ours(level), [rows as f64, weight], &point, slot);
            if other.layout.factor_of(level) == Some(0) {
                self.add_to_means(rows, weight, &point);
                increments.keep(within);
            }
            if increments.is_full() {
                increments.drain_into(&mut self.within)?;
            }
        }
        for (pair, size) in other.pairs.table().iter() {
            self.pairs.add(pair.map(|level| ours(level) as u32), size);
        }
        self.log_weights.merge(other.log_weights);
        increments.drain_into(&mut self.within)
    }

    /// The panel of rows that were summed with one factor's indicators among their columns. The
    /// sums do not say how many rows a level had, so those counts are shared out by weight.
    pub fn of_sums(
        sums: &Sums,
        log_weights: LogWeights,
        settings: Settings,
        is_level: impl Fn(usize) -> bool,
    ) -> Result<Self> {
        let (columns, moments) = (sums.columns(), &sums.moments);
        let mut panel = Self::new(1, sums.targets(), settings)?;
        panel.extend((0..columns).map(|column| is_level(column).then_some(0)))?;
        if sums.rows() == 0 {
            return Ok(panel);
        }
        let levels: Vec<usize> = (0..columns).filter(|&column| is_level(column)).collect();
        let order: Vec<_> =
            levels.iter().chain(&panel.layout.regressors).copied().map(Some).collect();
        let within = sums.select(&settings, &order).after_first(levels.len());
        panel.within = Accumulator::new(within, settings);

        let values: Vec<usize> =
            panel.layout.regressors.iter().copied().chain(columns..sums.factor.width()).collect();
        panel.levels.origin = values.iter().map(|&j| moments.origin()[j]).collect();
        let offsets = || values.iter().map(|&j| moments.offset()[j]);
        // The rows with no level have what the others leave of the weight and of the centred sums.
        let (gram, mut rest) = (sums.gram(), vec![0.0; 1 + values.len()]);
        rest[0] = moments.weight;
        let mut add = |level: usize, totals: &[f64]| {
            let (weight, share) = (totals[0], totals[0] / moments.weight);
            if share > 1e-12 {
                let rows = (share * sums.rows() as f64).round().max(1.0);
                let point: Vec<f64> = totals[1..]
                    .iter()
                    .zip(offsets())
                    .map(|(sum, offset)| offset + sum / weight)
                    .collect();
                panel.levels.add(level, [rows, weight], &point, &mut point.clone());
            }
        };
        for &column in &levels {
            let weight = moments.weight * (moments.origin()[column] + moments.offset()[column]);
            let totals: Vec<f64> =
                std::iter::once(weight).chain(values.iter().map(|&j| gram[(column, j)])).collect();
            rest.iter_mut().zip(&totals).for_each(|(rest, total)| *rest -= total);
            add(1 + column, &totals);
        }
        add(0, &rest);
        Ok(Self {
            rows: sums.rows(),
            weight: moments.weight,
            means: offsets().collect(),
            log_weights,
            ..panel
        })
    }
}
