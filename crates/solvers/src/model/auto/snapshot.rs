//! The default method in a model file.

use super::Auto;
use crate::Result;
use crate::learner::Learner;
use crate::model::undecided::Undecided;
use crate::save::{Reader, Writer, needs_later_release};

impl Auto {
    pub(super) fn write(&self, out: &mut Writer<'_>) {
        let stage = out.section("chosen", |out| {
            let (stage, chosen): (_, &dyn Learner) = match self {
                Self::Undecided(both) if both.snapshot(out).is_ok() => return "undecided",
                Self::Undecided(both) => ("sparse-reduced", both.sparse()),
                Self::Exact(exact) => ("full", exact),
                Self::Absorbed(absorbed) => ("absorbed", absorbed),
                Self::Sketch(sketch) => ("sketch", sketch),
                Self::Sparse(sparse) => ("sparse-reduced", sparse),
            };
            chosen.snapshot(out);
            stage
        });
        out.value("stage", stage);
    }

    pub(super) fn read(state: Reader<'_>) -> Result<Self> {
        let chosen = state.section("chosen")?;
        match state.value("stage")? {
            "undecided" => Undecided::restore(chosen).map(|both| Self::Undecided(both.into())),
            "full" => Learner::restore(chosen).map(Self::Exact),
            "absorbed" => Learner::restore(chosen).map(Self::Absorbed),
            "sketch" => Learner::restore(chosen).map(Self::Sketch),
            "sparse-reduced" => Learner::restore(chosen).map(Self::Sparse),
            other => Err(needs_later_release("method", other)),
        }
    }
}
