//! What a wide solver's refinements add to its file.

use super::ridge::Ridge;
use super::sorted::SortedSums;
use super::{Refined, Settings, WideSolver};
use crate::learner::Learner;
use crate::save::{Reader, Writer, damaged};
use crate::{LinearModel, Result};

impl<S: WideSolver> Refined<S> {
    pub(super) fn write(&self, out: &mut Writer<'_>) {
        self.solver.snapshot(out);
        out.section("validation", |out| self.validation.write(out));
        out.value("batch_fit", self.batch_fit);
        if let Some(sums) = &self.sorted {
            out.section("sorted", |out| sums.write(out));
        }
        if let Some(Ok(model)) = self.correction.as_ref().map(|_| self.model()) {
            out.section("correction", |out| model.write(out));
        }
        if let Some(ridge) = &self.ridge {
            out.section("ridge", |out| ridge.write(out));
        }
    }

    pub(super) fn read(state: Reader<'_>) -> Result<Self> {
        let mut refined = Self::from(S::restore(state)?);
        let settings @ Settings { columns, targets, .. } = refined.solver.settings();
        let section = |name| state.has(name).then(|| state.section(name)).transpose();
        section("validation")?.map_or(Ok(()), |state| refined.validation.read(state))?;
        refined.batch_fit = state.value("batch_fit")?;
        refined.sorted =
            section("sorted")?.map(|state| SortedSums::read(state, &settings)).transpose()?;
        refined.correction = section("correction")?
            .map(|state| LinearModel::read(state, columns, targets))
            .transpose()?;
        refined.ridge = section("ridge")?.map(|state| Ridge::read(state, &settings)).transpose()?;
        if refined.is_active || refined.ridge.is_none() { Ok(refined) } else { Err(damaged()) }
    }
}
