//! Keeping the rows of the first pass, for a caller who cannot give them again or would rather not.

use std::borrow::Cow;

use super::Regression;
use super::learners::AnyLearner;
use crate::glm::Relabel;
use crate::learner::Shape;
use crate::rows::replay::Replay;
use crate::{Batch, Error, Result, Rows, Solver};

/// A clone, like a saved model, has no rows.
#[derive(Debug, Default)]
pub(super) struct Cache(Option<Box<Kept>>);

#[derive(Debug, Default)]
struct Kept {
    rows: Replay,
    /// Whether the caller could give the rows again.
    is_optional: bool,
    has_begun: bool,
    /// How many rows there are, and how many there were each time that a class changed the targets.
    count: usize,
    relabellings: Vec<(usize, Vec<Relabel>)>,
}

impl Clone for Cache {
    fn clone(&self) -> Self {
        Self(None)
    }
}

impl Cache {
    #[inline]
    pub fn is_on(&self) -> bool {
        self.0.is_some()
    }

    /// Notes that the rows so far have the targets of other classes.
    pub fn relabel(&mut self, sources: Vec<Relabel>) {
        if let Some(kept) = &mut self.0 {
            kept.relabellings.push((kept.count, sources));
        }
    }
}

impl Regression {
    /// Keeps the rows that follow for [`replay`](Self::replay), for as long as a further pass may
    /// be needed. They take up to 64 MiB of memory, and then up to 32 GiB in a temporary file.
    ///
    /// After [`begin_fit`](Self::begin_fit) this only saves reading them again. Without it, the
    /// model counts on no further pass unless it keeps the rows.
    ///
    /// ```
    /// use ksgd::{Method, Options, Regression, Solver};
    ///
    /// let options = Options { method: Method::Sgd, passes: Some(3), ..Options::default() };
    /// let mut model = Regression::new(options)?;
    /// model.cache_rows();
    /// for x in 0..100 {
    ///     model.learn(&[f64::from(x % 7)], f64::from(x % 7 * 2))?;
    /// }
    /// while model.end_pass()? && model.replay()? {}
    /// # Ok::<(), ksgd::Error>(())
    /// ```
    pub fn cache_rows(&mut self) {
        let kept = Kept { is_optional: self.progress.is_fit, ..Kept::default() };
        self.cache = Cache((self.progress.pass == 0).then(|| kept.into()));
    }

    /// Whether it holds the rows of this fit, for [`replay`](Self::replay).
    pub fn has_cached_rows(&self) -> bool {
        self.cache.0.as_ref().is_some_and(|kept| kept.has_begun)
    }

    /// Learns the [cached](Self::cache_rows) rows again, as the pass that
    /// [`end_pass`](Self::end_pass) has asked for. Returns `false` if they were not kept, and the
    /// caller must give them.
    ///
    /// # Errors
    /// As [`learn_into`](Solver::learn_into), or if the temporary file cannot be read.
    pub fn replay(&mut self) -> Result<bool> {
        let Some(mut kept) = self.cache.0.take_if(|_| self.progress.pass > 0) else {
            return Ok(false);
        };
        let mut first = 0;
        kept.rows.for_each(self.columns(), |batch| {
            let mut targets = Cow::Borrowed(batch.targets);
            for (_, sources) in kept.relabellings.iter().filter(|(rows, _)| first < *rows) {
                let rows = targets.chunks(targets.len() / batch.rows.len());
                targets =
                    rows.flat_map(|row| sources.iter().map(|source| source.target(row))).collect();
            }
            first += batch.rows.len();
            self.learn_into(Batch { targets: &targets, ..batch }, None)
        })?;
        self.cache.0 = Some(kept);
        Ok(true)
    }

    #[inline(never)]
    pub(super) fn learn_and_keep(
        &mut self,
        batch: Batch<'_>,
        predictions: Option<&mut [f64]>,
    ) -> Result<()> {
        let mut kept = self.cache.0.take().expect("the cache is on");
        if self.progress.pass == 0 && !kept.has_begun && !batch.rows.is_empty() {
            if !kept.is_optional && !self.would_replay(batch.rows) {
                return self.learn_into(batch, predictions);
            }
            kept.has_begun = true;
            self.begin_fit();
        }
        let learned = self.learn_into(batch, predictions);
        let rows = match learned {
            Ok(()) => batch.rows.len(),
            Err(Error::Row { row, .. }) => row,
            Err(_) => 0,
        };
        let is_wanted = self.progress.pass == 0 && (rows == 0 || self.may_replay());
        let stored =
            if is_wanted && rows > 0 { kept.rows.push(batch.slice(0..rows)) } else { Ok(()) };
        if is_wanted && stored.is_ok() {
            kept.count += rows;
            self.cache.0 = Some(kept);
        } else if !kept.is_optional && self.progress.pass == 0 {
            // A learner that can do without a further pass then does, unless it would lose its errors.
            self.progress.is_fit = false;
            self.prepare()?;
            if self.needs_replay() || matches!(self.learner, Some(AnyLearner::Robust(_))) {
                stored?;
            }
        }
        learned
    }

    /// `auto` may yet leave the method that needs only one pass.
    fn may_replay(&self) -> bool {
        self.needs_replay() || self.options.passes.is_some_and(|passes| passes > 1)
    }

    /// Whether a fit that starts with such rows, and may ask for them again, is known to do so.
    fn would_replay(&self, rows: Rows<'_>) -> bool {
        let (columns, sparse) = (self.width_for(rows), matches!(rows, Rows::Sparse(_)));
        let shape = Shape { columns, sparse, replayable: true, ..self.shape() };
        self.may_replay() || self.new_learner(shape).is_ok_and(|learner| learner.needs_replay())
    }
}
