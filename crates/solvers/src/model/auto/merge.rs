//! Merging two models that `auto` may have taken to different methods.

use super::Auto;
use crate::absorb::Absorbed;
use crate::approximate::handover::merge_dense;
use crate::approximate::refined::{RefinedSketch, RefinedSparse, WideSolver};
use crate::learner::Learner;
use crate::{Error, Result, Solver};

impl Auto {
    pub(super) fn add_model(&mut self, other: &Self) -> Result<()> {
        self.decide()?;
        let with_sketch = |sparse: &RefinedSparse, sketch: &RefinedSketch| {
            merge_dense(sparse, &sketch.solver.handover()?, sketch.model()?).map(Self::Sparse)
        };
        let with_absorbed = |sparse: &RefinedSparse, absorbed: &Absorbed| {
            let (handover, model) = absorbed.handover()?;
            merge_dense(sparse, &handover, model).map(Self::Sparse)
        };
        match (&mut *self, &*other.decided()?) {
            (Self::Exact(ours), Self::Exact(theirs)) => ours.merge(theirs),
            (Self::Absorbed(ours), Self::Absorbed(theirs)) => ours.merge(theirs),
            (Self::Absorbed(ours), Self::Sparse(theirs)) => {
                with_absorbed(theirs, ours).map(|merged| *self = merged)
            }
            (Self::Sparse(ours), Self::Absorbed(theirs)) => {
                with_absorbed(ours, theirs).map(|merged| *self = merged)
            }
            (Self::Absorbed(ours), Self::Exact(theirs)) => {
                ours.merge(&ours.like(theirs.all_sums(), theirs.log_weights())?)
            }
            (Self::Exact(exact), Self::Absorbed(theirs)) => {
                let mut absorbed = theirs.like(exact.all_sums(), exact.log_weights())?;
                absorbed.merge(theirs).map(|()| *self = Self::Absorbed(absorbed))
            }
            (Self::Sketch(ours), Self::Sketch(theirs))
                if ours.solver.settings().precision != theirs.solver.settings().precision =>
            {
                let mut converted = theirs.clone();
                converted.solver = theirs.solver.in_precision_of(&ours.solver)?;
                ours.merge(&converted)
            }
            (Self::Sketch(ours), Self::Sketch(theirs)) => ours.merge(theirs),
            (Self::Sparse(ours), Self::Sparse(theirs)) => ours.merge(theirs),
            (Self::Sparse(ours), Self::Sketch(theirs)) => {
                with_sketch(ours, theirs).map(|merged| *self = merged)
            }
            (Self::Sketch(ours), Self::Sparse(theirs)) => {
                with_sketch(theirs, ours).map(|merged| *self = merged)
            }
            // Only a method that was named can be exact beside a wide one of the same width.
            (Self::Undecided(_) | Self::Exact(_) | Self::Absorbed(_), _)
            | (_, Self::Undecided(_) | Self::Exact(_) | Self::Absorbed(_)) => {
                Err(Error::Incompatible("one model is exact and the other is not".into()))
            }
        }
    }
}
