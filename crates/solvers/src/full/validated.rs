//! Learning into halves, for a model that chooses its own penalty.
//!
//! The halves get every row. The model's own sums get them too only while rows are being predicted,
//! and are merged from the halves when that starts again.

use std::borrow::Cow;

use ksgd_kernels::triangle::BLOCK_ROWS;

use super::FullKsgd;
use crate::exact::{Accumulator, Problem, Sums};
use crate::penalty::{Halves, RunningRidge, accepted};
use crate::{Batch, LinearModel, Result};

/// Up to this many columns the default is least squares, and `alpha = auto` needs no halves.
pub(super) const FEW_COLUMNS: usize = 50;

/// Whether and how a model checks its fit on held-out rows.
#[derive(Clone, Debug, Default)]
pub(super) struct Validation {
    /// Whether it keeps halves once it is wide enough. With an `alpha` of 0, that is the guard.
    pub is_on: bool,
    pub halves: Option<Box<Halves>>,
    /// How many rows have come since the last that was predicted.
    pub unpredicted: usize,
}

impl Validation {
    /// The halves, if the model's own sums lack rows that they have.
    #[inline]
    pub fn ahead(&self) -> Option<&Halves> {
        self.halves.as_deref().filter(|_| self.unpredicted >= BLOCK_ROWS)
    }

    /// The model's own sums have missed rows.
    pub fn fall_behind(&mut self) {
        self.unpredicted = BLOCK_ROWS;
    }
}

impl FullKsgd {
    /// The same model, which leaves least squares if held-out rows show that it fails.
    pub(crate) fn guarded(mut self) -> Self {
        self.validation.is_on |= self.penalty.is_none() && self.keeps_all_rows();
        self.start_halves();
        self
    }

    pub(super) fn keeps_all_rows(&self) -> bool {
        !self.sums.settings.forgets() && self.window.is_none() && self.stop.is_none()
    }

    /// The halves, if they choose the penalty.
    pub(super) fn choosing_halves(&self) -> Option<&Halves> {
        self.validation.halves.as_deref().filter(|_| self.validation.is_on)
    }

    pub(super) fn start_halves(&mut self) {
        if self.validation.is_on
            && self.validation.halves.is_none()
            && self.sums.columns() > FEW_COLUMNS
        {
            let settings = self.sums.settings;
            self.validation.halves = Some(Halves::after(self.sums.flush(), settings).into());
            (self.validation.unpredicted, self.ridge, self.cache) = Default::default();
        }
    }

    /// Lets the choice take in every row.
    pub(super) fn finish_halves(&mut self) -> Result<()> {
        if self.ridge.is_chosen() {
            self.ridge = RunningRidge::default();
        }
        let Some(halves) = self.validation.halves.as_mut().filter(|it| it.rows() > it.dealt_rows())
        else {
            return Ok(());
        };
        self.cache.discard();
        halves.deal_waiting()
    }

    /// The sums of every row, with no choice made.
    pub(super) fn unsolved_sums(&self) -> Cow<'_, Sums> {
        self.validation
            .ahead()
            .map_or_else(|| self.sums.flushed(), |halves| Cow::Owned(halves.all_sums()))
    }

    fn halves_mut(&mut self) -> &mut Halves {
        self.validation.halves.as_mut().expect("a model with halves")
    }

    pub(super) fn learn_into_halves(
        &mut self,
        batch: Batch<'_>,
        predictions: Option<&mut [f64]>,
    ) -> Result<()> {
        let Some(predictions) = predictions else { return self.learn_unpredicted(batch) };
        if let Some(halves) = self.validation.ahead() {
            self.sums = Accumulator::new(halves.all_sums(), self.sums.settings);
        }
        self.validation.unpredicted = 0;
        self.flush();
        let (rows, targets, mut next) = (batch.rows.len(), self.sums.targets(), 0);
        while next < rows {
            let end = rows.min(next.saturating_add(self.renew_choice()));
            let (part, out) =
                (batch.slice(next..end), &mut predictions[next * targets..end * targets]);
            let learned = self.learn_by_rows(part, Some(out));
            let kept = self.halves_mut().add(accepted(part, &learned));
            kept.and(learned).map_err(|error| error.after_rows(next))?;
            next = end;
        }
        Ok(())
    }

    /// Chooses the penalty for predictions if it is time to, and says for how many rows it stands.
    fn renew_choice(&mut self) -> usize {
        let Self { sums, penalty, ridge, validation, .. } = self;
        let Some(halves) = validation.halves.as_ref().filter(|_| validation.is_on) else {
            return usize::MAX;
        };
        let (settings, sums) = (sums.settings, &*sums.flush());
        if ridge.rows_left(sums) == 0 {
            ridge.choose(penalty, &settings, sums, halves);
        }
        ridge.rows_left(sums).max(1)
    }

    /// The fit under the penalty that halves chose for predictions, while rows are being predicted.
    /// It costs O(p²), where a choice on all the rows would cost O(p³).
    pub(super) fn running_model(&self) -> Option<&LinearModel> {
        let sums = self.settled().filter(|_| self.ridge.is_chosen())?;
        Some(self.cache.running.get_or_init(|| {
            let factor = self.ridge.factor.as_ref().unwrap_or(&sums.factor);
            let mut model = LinearModel::zeros(sums.columns(), sums.targets())
                .expect("less memory than the sums have");
            Problem::new(&self.sums.settings, &sums.moments, factor)
                .solve(&self.penalty.start, &mut model);
            sums.centre(&mut model);
            model
        }))
    }

    fn learn_unpredicted(&mut self, mut batch: Batch<'_>) -> Result<()> {
        let (dealt, was_behind) =
            (self.halves_mut().dealt_rows(), self.validation.ahead().is_some());
        self.validation.unpredicted = self.validation.unpredicted.saturating_add(batch.rows.len());
        self.ridge = RunningRidge::default();
        let (epoch, mut learned) = (self.sums.epoch(), Ok(()));
        if self.validation.ahead().is_none() {
            learned = self.sums.add(batch);
            batch = accepted(batch, &learned);
        }
        let kept = self.halves_mut().add(batch);
        let is_behind = self.validation.ahead().is_some();
        if self.sums.epoch() != epoch
            || is_behind && !(was_behind && self.halves_mut().dealt_rows() == dealt)
        {
            self.cache.discard();
        }
        kept.and(learned)
    }
}
