//! Checking a batch, giving it to each target's model, and deciding on the next pass.

use std::sync::OnceLock;

use super::fit::Search;
use super::phase::Phase;
use super::stream::Stream;
use super::{Glm, kept_rows};
use crate::error::check_length;
use crate::learner::Pass;
use crate::rows::LARGEST_WEIGHT;
use crate::{Batch, Error, Fault, Result};

/// A larger offset is an exposure whose logarithm has not been taken, or its like.
const LARGEST_OFFSET: f64 = 200.0;

impl Glm {
    pub(super) fn check_shape(&self, batch: Batch<'_>, predictions: Option<&[f64]>) -> Result<()> {
        Batch { offsets: None, ..batch }.check_shape(
            self.columns,
            self.phases.len(),
            predictions,
        )?;
        check_length(
            "offsets",
            batch.rows.len(),
            batch.offsets.map_or(batch.rows.len(), <[f64]>::len),
        )?;
        match self.has_offsets {
            Some(had) if had != batch.offsets.is_some() && !batch.rows.is_empty() => {
                Err(Error::Columns("either every row of a model has an offset or none has".into()))
            }
            _ => Ok(()),
        }
    }

    /// Checks the targets, weights and offsets.
    pub(super) fn check_labels(&self, batch: Batch<'_>) -> Result<()> {
        for (row, targets) in batch.targets.chunks_exact(self.phases.len()).enumerate() {
            let weight = batch.weights.map_or(1.0, |weights| weights[row]);
            let offset = batch.offsets.map_or(0.0, |offsets| offsets[row]);
            if !(0.0..=LARGEST_WEIGHT).contains(&weight) {
                return Err(Fault::Weight(weight).at(row));
            }
            if !(-LARGEST_OFFSET..=LARGEST_OFFSET).contains(&offset) {
                return Err(Fault::Offset(offset).at(row));
            }
            targets
                .iter()
                .try_for_each(|&target| Fault::check_target(self.settings.family, target))
                .map_err(|fault| fault.at(row))?;
        }
        Ok(())
    }

    pub(super) fn learn_rows(
        &mut self,
        batch: Batch<'_>,
        mut predictions: Option<&mut [f64]>,
    ) -> Result<()> {
        self.check_shape(batch, predictions.as_deref())?;
        let (is_searching, count, family) =
            (self.is_searching(), self.phases.len(), self.settings.family);
        let mut result = if is_searching { Ok(()) } else { self.check_labels(batch) };
        for (target, phase) in self.phases.iter_mut().enumerate() {
            let mut part = batch.slice(0..kept_rows(batch, &result));
            if count > 1 {
                self.targets.clear();
                self.targets.extend(part.targets.iter().skip(target).step_by(count));
                part.targets = &self.targets;
            }
            let predicted = predictions.as_deref_mut().map(|out| {
                move |row: usize, linear| out[row * count + target] = family.mean(linear)
            });
            result = match phase {
                Phase::Fitted(_) if is_searching => result,
                _ => phase.learn(&self.settings, part, predicted).and(result),
            };
        }
        let kept = kept_rows(batch, &result);
        if kept > 0 && !is_searching {
            (self.has_offsets, self.model) = (Some(batch.offsets.is_some()), OnceLock::new());
            for (row, targets) in batch.targets.chunks_exact(count).enumerate().take(kept) {
                if batch.weights.is_none_or(|weights| weights[row] > 0.0) {
                    self.rows += 1;
                    // For classes this is the number of the row's class.
                    self.order
                        .observe(targets.iter().zip(1_u32..).map(|(y, k)| y * f64::from(k)).sum());
                }
            }
        }
        result
    }

    /// A wide model takes one pass if the rows are shuffled, and a search if they are in order.
    pub(super) fn finish_pass(&mut self) -> Result<Pass> {
        let (settings, columns) = (&self.settings, self.columns);
        let (is_wide, is_ordered) = (settings.is_wide(columns), self.order.is_ordered());
        let is_undecided = std::mem::take(&mut self.is_undecided);
        let searches = !is_wide || is_ordered || settings.asks_for_search();
        let mut again = false;
        self.model = OnceLock::new();
        for phase in &mut self.phases {
            let next = match phase {
                Phase::Stream(_) if is_undecided && searches => Phase::survey(settings, columns),
                Phase::Survey(survey, _)
                    if survey.moments.rows == 0.0 || is_undecided && !searches =>
                {
                    Phase::Stream(Stream::new(settings, columns, self.sparse || survey.is_sparse)?)
                }
                Phase::Survey(survey, stream) => {
                    let mut search = Search::new(settings, (**survey).clone(), is_wide)?;
                    if let Some(stream) = stream
                        .as_ref()
                        .filter(|_| is_wide && !is_ordered && settings.passes.is_some())
                    {
                        search.start_at(settings, &stream.model()?)?;
                    }
                    Phase::Search(search.into())
                }
                Phase::Search(search) => {
                    match search.end_pass(settings)? {
                        Some(fit) => *phase = Phase::Fitted(fit.into()),
                        None => again = true,
                    }
                    continue;
                }
                Phase::Fitted(_) | Phase::Stream(_) => continue,
            };
            (*phase, again) = (next, self.rows > 0);
        }
        Ok(if again { Pass::Again } else { Pass::Done })
    }
}
