//! Sparse reduced k-SGD in a file. The stored rows are folded into the diagonal.

use super::SparseReducedKsgd;
use super::common::Common;
use super::outliers::Outliers;
use crate::approximate::refined::WideSolver;
use crate::approximate::settings::Settings;
use crate::approximate::snapshot::{read_counts, size, sizes, write_counts, write_vector};
use crate::approximate::watchdog::Watchdog;
use crate::save::{Reader, Writer, damaged};
use crate::{Result, Solver};

impl SparseReducedKsgd {
    pub(super) fn write(&self, out: &mut Writer<'_>) {
        let settings @ Settings { columns, targets, .. } = self.settings();
        settings.write(out);
        write_counts(out, &self.totals);
        self.prior.base.write(out);
        out.value("non_zeros", self.prior.non_zeros);
        out.value("reviewed_rows", self.prior.reviewed);
        out.value("unforgotten_weight", self.prior.weight);
        out.value("target_size", self.watchdog.target_size());
        self.wild_targets.write(out);
        self.outliers.write(out);

        write_vector(out, "at_centres", (0..targets).map(|target| self.at_centres(target)));
        let places = (0..targets).flat_map(|target| (1..=columns).map(move |j| (j, target)));
        out.array("slopes", &[targets, columns], &self.slopes());
        if !self.warm_start.is_empty() {
            let start = |(j, t)| [self.warm_start.get(j * targets + t).copied().unwrap_or(0.0)];
            out.rows::<f64>("warm_start", &[targets, columns], places.map(start));
        }
        let mut counts: Vec<f64> = (0..columns + 1).map(|j| self.diagonal.count(j)).collect();
        for slot in &self.window.slots {
            for entry in &slot.entries {
                counts[entry.column as usize] += slot.counted(entry.value, self.diagonal.is_scaled);
            }
        }
        out.value("intercept_count", counts[0]);
        out.array("counts", &[columns], &counts[1..]);
        out.rows("scales", &[columns], self.diagonal.columns[1..].iter().map(|j| [j.scale]));

        let commons = self.commons.iter();
        out.rows("centred", &[commons.len()], commons.clone().map(|j| [j.column as u32 - 1]));
        write_vector(out, "centres", commons.clone().map(|common| common.centre));
        write_vector(out, "present", commons.map(|common| common.present));
    }

    pub(super) fn read(state: Reader<'_>) -> Result<Self> {
        let (settings @ Settings { columns, targets, .. }, slopes) = Settings::read(state)?;
        let (counts, scales) = (sizes(state, "counts", columns)?, sizes(state, "scales", columns)?);
        let at_centres = state.array("at_centres", &[targets])?;
        let mut model = Self::new(columns, settings.into())?;
        if let Some(start) = settings.read_warm_start(state)? {
            model.start_from(&start)?;
        }
        read_counts(state, &mut model.totals)?;
        model.prior.base.read(state, &settings)?;
        model.prior.non_zeros = size(state, "non_zeros")?;
        model.prior.reviewed = size(state, "reviewed_rows")?;
        model.prior.weight = size(state, "unforgotten_weight")?;
        model.diagonal.prior = model.prior.precision(model.totals.rows);
        model.watchdog = Watchdog::resumed(size(state, "target_size")?);
        model.wild_targets.read(state)?;
        model.wild_targets.may_start_again &= model.totals.rows == 0;
        model.outliers = Outliers::read(state, columns)?;

        model.set_fit(&at_centres, &slopes);
        model.diagonal.columns[0].count = size(state, "intercept_count")?;
        for (j, column) in model.diagonal.columns[1..].iter_mut().enumerate() {
            (column.count, column.scale) = (counts[j], scales[j]);
        }
        let [count] = state.shape("centred")?;
        let centred = state.array::<u32>("centred", &[count])?;
        let (centres, present) =
            (state.array("centres", &[count])?, sizes(state, "present", count)?);
        let common = |k: usize| Common::new(centred[k] as usize + 1, centres[k], present[k]);
        model.commons = (0..count).map(common).collect();
        if model.commons_are_consistent() { Ok(model) } else { Err(damaged()) }
    }
}
