//! Merging models whose columns differ.

use std::borrow::Cow;

use super::Regression;
use super::learners::AnyLearner;
use crate::exact::sources_of;
use crate::learner::Shape;
use crate::{Error, Method, Options, Result, Solver};

/// Options that leave a model's meaning as it is.
const FREE_TO_DIFFER: [&str; 4] = ["seed", "threads", "missing", "na"];

impl Regression {
    pub(super) fn merged(&self, other: &Self) -> Result<Self> {
        let mut merged = self.clone();
        merged.is_direct = false;
        self.check_same_options(other)?;
        let other = &*merged.share_classes(other)?;
        // Copies that share a later pass of one fit have each counted all of its rows.
        let place = |x: &Self| (x.progress.is_fit && x.progress.pass > 0).then(|| x.rows());
        let are_copies = place(self).is_some() && place(self) == place(other);
        let shares_rows = self.progress.is_replay || other.progress.is_replay || are_copies;
        let positions = merged.design.merge(&other.design, !shares_rows)?;
        for (key, value) in &other.metadata {
            merged.metadata.entry(key.clone()).or_insert_with(|| value.clone());
        }
        let Some(theirs) = &other.learner else { return Ok(merged) };
        if shares_rows && self.learner.is_some() && self.progress.pass != other.progress.pass {
            return Err(Error::Incompatible("the models are in different passes of a fit".into()));
        }
        // If one has become a wide method, the other follows it.
        if self.learner.is_none() || self.method() == Method::Full {
            merged.progress.sparse = other.progress.sparse;
        }
        let theirs = super::grouped::with_our_groups(&mut merged.design, &other.design, theirs)?;
        let theirs = merged.aligned(&theirs, positions)?;
        merged.prepare()?;
        match &mut merged.learner {
            Some(ours) => ours.merge(&theirs)?,
            None => {
                let learner = match theirs.into_owned() {
                    AnyLearner::Auto(auto) => auto.decided()?.into_owned().into(),
                    chosen => chosen,
                };
                (merged.learner, merged.start) = (Some(learner), Vec::new());
                merged.progress = other.progress;
                merged.set_threads(self.options.threads)?;
            }
        }
        if !shares_rows {
            let counted = merged.learner.as_ref().map_or(0, |learner| learner.rows());
            merged.progress.set_rows(self.rows().saturating_add(other.rows()), counted);
            merged.tracker.merge(&other.tracker);
        }
        Ok(merged)
    }

    /// Another model's learner with our columns, given where each of that model's columns is.
    fn aligned<'a>(
        &self,
        theirs: &'a AnyLearner,
        mut positions: Vec<u32>,
    ) -> Result<Cow<'a, AnyLearner>> {
        let (mut theirs, columns) = (Cow::Borrowed(theirs), self.columns());
        if theirs.columns() < columns {
            let mut is_theirs = vec![false; columns];
            positions.iter().for_each(|&position| is_theirs[position as usize] = true);
            positions.extend((0..columns as u32).filter(|&ours| !is_theirs[ours as usize]));
            let (sources, mut factors) =
                (sources_of(columns, &positions), self.design.indicators());
            for level in factors.iter_mut().flat_map(|factor| factor.columns.to_mut()) {
                *level =
                    sources.get(*level as usize).copied().flatten().map_or(*level, |it| it as u32);
            }
            theirs.to_mut().widen_to(
                Shape { may_grow: false, ..self.shape() },
                &factors,
                &self.options,
            )?;
        }
        if positions.is_sorted() {
            Ok(theirs)
        } else {
            theirs.remapped(columns, &positions).map(Cow::Owned)
        }
    }

    fn check_same_options(&self, other: &Self) -> Result<()> {
        let ran_alike =
            self.learner.is_some() && other.learner.is_some() && self.method() == other.method();
        for name in Options::TABLE.iter().map(|option| option.name) {
            let [ours, theirs] = [self, other].map(|model| model.options.asked(name));
            if ours != theirs && !FREE_TO_DIFFER.contains(&name) && !(name == "method" && ran_alike)
            {
                let [ours, theirs] = [self, other]
                    .map(|model| model.options.get(name).unwrap_or_else(|| "unset".into()));
                let reason =
                    format!("option {name} is {ours} in one model and {theirs} in the other");
                return Err(Error::Incompatible(reason));
            }
        }
        Ok(())
    }
}
