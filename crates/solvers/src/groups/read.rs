//! The fit of each group, and predictions by group.

use std::borrow::Cow;

use ksgd_kernels::lanes::{Fit, LANES, Lanes, Layout};

use super::engine::{Engine, load};
use super::fits::Wanted;
use super::learn::as_dense;
use super::scan::scan;
use super::stored::held;
use super::wave::Wave;
use super::{Fits, Groups};
use crate::error::check_length;
use crate::{Result, Rows};

impl Groups {
    /// The fit of each group, in the order of their codes. `statistics` adds R² and, unless weights
    /// decay, standard errors.
    pub fn fits(&self, statistics: bool) -> Fits {
        let errors = statistics && !self.settings.memory.fades();
        let wanted = Wanted { predictions: false, r_squared: statistics, errors };
        let mut fits = Fits::zeros(self.count, self.columns, wanted);
        let mut engine = Engine::new(&self.settings, self.columns, statistics);
        let (sums, size) = (self.sums_of(0..self.count), self.layout().size());
        let mut outputs = fits.outputs(self.layout());
        for (start, sums) in (0..).step_by(LANES).zip(sums.chunks(LANES * size)) {
            sums.chunks(size)
                .enumerate()
                .for_each(|(lane, sums)| load(&mut engine.solved, lane, sums));
            engine.solve();
            for (result, column) in &mut outputs.results {
                column[start..]
                    .iter_mut()
                    .zip(engine.fit[*result].0)
                    .for_each(|(slot, value)| *slot = value);
            }
        }
        fits.rows = sums.chunks(size).map(|sums| sums[Layout::ROWS]).collect();
        fits
    }

    /// Writes each row's prediction by the fit of its group. It is NaN if the group is unknown, or
    /// its rows do not determine it.
    ///
    /// # Errors
    /// A wrong length, or a row that is not finite.
    pub fn predict_in_groups(
        &self,
        rows: Rows<'_>,
        groups: &[u32],
        predictions: &mut [f64],
    ) -> Result<()> {
        rows.check_columns(self.columns)?;
        check_length("group codes", rows.len(), groups.len())?;
        check_length("prediction slots", rows.len(), predictions.len())?;
        (0..rows.len()).try_for_each(|row| rows.check_row::<f64>(row, self.columns, 1.0))?;
        let mut dense = Vec::new();
        let features = as_dense(rows, self.columns, &mut dense)?;
        // A window's sums are made for the call, so only for the groups that it asks about.
        let mut asked = Vec::new();
        if self.settings.memory.is_window() {
            asked.extend(
                groups.iter().map(|&group| group as usize).filter(|&group| group < self.count),
            );
            asked.sort_unstable();
            asked.dedup();
        }
        let (sums, size) = (self.sums_of(asked.iter().copied()), self.layout().size());
        let mut engine = Engine::new(&self.settings, self.columns, false);
        for (chunk, (groups, out)) in
            groups.chunks(LANES).zip(predictions.chunks_mut(LANES)).enumerate()
        {
            engine.solved.fill(Lanes::ZERO);
            for (lane, &group) in groups.iter().enumerate() {
                let index = asked.binary_search(&(group as usize)).unwrap_or(group as usize);
                if (group as usize) < self.count {
                    load(&mut engine.solved, lane, &sums[index * size..][..size]);
                }
                let row = features.row(chunk * LANES + lane);
                engine
                    .row
                    .iter_mut()
                    .zip(row.iter())
                    .for_each(|(lanes, &value)| lanes.0[lane] = value);
            }
            engine.solve();
            out.copy_from_slice(&engine.fit[Fit::PREDICTION].0[..groups.len()]);
        }
        Ok(())
    }

    /// Under a window, the sums of these groups. Otherwise those of all.
    fn sums_of(&self, groups: impl Iterator<Item = usize>) -> Cow<'_, [f64]> {
        const WAVE_GROUPS: usize = 4 * LANES;
        if !self.settings.memory.is_window() {
            return Cow::Borrowed(&self.sums);
        }
        let (size, width) = (self.layout().size(), Wave::stored_width(self.columns));
        let (mut engine, mut wave) =
            (Engine::new(&self.settings, self.columns, false), Wave::default());
        let (mut all, mut groups) = (Vec::new(), groups.peekable());
        while groups.peek().is_some() {
            let window = |group: usize| held(&self.windows[group], width, self.settings.memory);
            wave.fill_stored(
                self.columns,
                &groups.by_ref().take(WAVE_GROUPS).map(window).collect::<Vec<_>>(),
            );
            let mut sums = vec![0.0; wave.series.len() * size];
            scan(&mut engine, &wave, &mut sums, None);
            all.append(&mut sums);
        }
        Cow::Owned(all)
    }
}
