//! Classifiers: the labels of a table's target, and the learner's targets that follow them.

use std::borrow::Cow;

use super::Regression;
use super::learners::AnyLearner;
use crate::design::Classes;
use crate::glm::Relabel;
use crate::{ClassScore, Error, Family, Frame, ModelFrame, Purpose, Result, Solver};

impl Regression {
    /// The labels of the classes, if the model has learned them from a table.
    ///
    /// With two, the model has one target: the probability of the second. With more it has one for
    /// each, and their predictions add up to 1.
    pub fn classes(&self) -> Option<Vec<String>> {
        self.design.classes.as_ref().map(Classes::labels)
    }

    /// Where a label is among the [`classes`](Self::classes), if the model has it.
    pub fn class_index(&self, label: &str) -> Option<usize> {
        self.design.class_index(label)
    }

    pub(super) fn add_class(&mut self, label: &str) -> Result<()> {
        if !self.is_classifier() || (self.design.classes.is_none() && self.rows() > 0) {
            return Err(Error::option("family", "the model has no classes"));
        }
        self.set_classes(self.design.classes_and(label)?)
    }

    /// Adds the classes that a frame brings, which may change the number of [targets](Solver::targets).
    /// [`learn_frame`](Self::learn_frame) does that too; call this first to size its predictions.
    ///
    /// # Errors
    /// If the frame does not suit `bound`, or there is no memory for another class.
    pub fn add_classes_of(&mut self, bound: &mut ModelFrame, frame: &Frame<'_>) -> Result<()> {
        if self.design.classes.is_none() || self.progress.pass > 0 {
            return Ok(());
        }
        let mut copy = Vec::new();
        let frame = bound.begin(&self.design, frame, &mut copy)?;
        bound.new_classes(&self.design, &frame).map_or(Ok(()), |classes| self.set_classes(classes))
    }

    /// Adds a frame's rows to the score of a binomial model with classes or with one target.
    ///
    /// # Errors
    /// As [`score_frame`](Self::score_frame), or if it is no such model.
    pub fn score_classes(
        &self,
        bound: &mut ModelFrame,
        frame: &Frame<'_>,
        score: &mut ClassScore,
    ) -> Result<()> {
        if !self.is_classifier() {
            return Err(Error::option("family", "the model is no classifier"));
        }
        bound.require(&[Purpose::Score, Purpose::Learn])?;
        self.for_each_outcome(bound, frame, |targets, means, weight| {
            score.add(targets, means, weight)
        })
    }

    /// Whether its predictions are the probabilities of one variable's classes.
    pub fn is_classifier(&self) -> bool {
        self.options.family == Family::Binomial && self.design.targets.len() == 1
    }

    /// `classes` must have all the labels that there are now.
    fn set_classes(&mut self, classes: Classes) -> Result<()> {
        let sources = self.design.classes.as_ref().map(|ours| ours.sources_of(&classes));
        if let (Some(learner), Some(sources)) = (&mut self.learner, sources)
            && learner.relabel(&sources)?
        {
            self.tracker.reset();
            self.loaded = None;
            #[cfg(feature = "save")]
            self.cache.relabel(sources);
        }
        self.design.classes = Some(classes);
        Ok(())
    }

    /// Gives this model the classes of both, and returns the other with them too.
    pub(super) fn share_classes<'a>(&mut self, other: &'a Self) -> Result<Cow<'a, Self>> {
        let mut other = Cow::Borrowed(other);
        if let Some(classes) = self.design.classes_with(&other.design)? {
            if other.design.classes.as_ref().is_some_and(|theirs| theirs.count() != classes.count())
            {
                other.to_mut().set_classes(classes.clone())?;
            }
            self.set_classes(classes)?;
        }
        Ok(other)
    }

    /// Scales the probabilities of each row's classes to add up to 1.
    pub(super) fn normalise(&self, means: &mut [f64]) {
        if self.design.classes.is_some() && self.targets() > 1 {
            for row in means.chunks_mut(self.targets()) {
                row.iter_mut().for_each(|mean| *mean = mean.max(f64::MIN_POSITIVE));
                let total: f64 = row.iter().sum();
                row.iter_mut().for_each(|mean| *mean /= total);
            }
        }
    }
}

impl AnyLearner {
    /// Changes the targets of a binomial fit. Returns whether anything has changed.
    pub fn relabel(&mut self, sources: &[Relabel]) -> Result<bool> {
        match self {
            Self::Glm(glm) => glm.relabel(sources),
            Self::Robust(robust) => robust.relabel(sources),
            _ => Ok(false),
        }
    }
}
