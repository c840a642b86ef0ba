//! Changing the targets of a binomial model when a new class appears.

use std::sync::OnceLock;

use super::Glm;
use super::phase::Phase;
use super::stream::Stream;
use crate::{Error, Method, Result, Solver};

/// What a new target has been in the rows so far.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Relabel {
    /// The old target of this number, or 1 less that.
    Same(usize),
    Complement(usize),
    /// Always 0. A survey knows that exactly, and a stream starts afresh.
    Absent,
}

#[cfg(feature = "save")]
impl Relabel {
    /// The new target of a row that had these.
    pub fn target(self, old: &[f64]) -> f64 {
        match self {
            Self::Same(target) => old[target],
            Self::Complement(target) => 1.0 - old[target],
            Self::Absent => 0.0,
        }
    }
}

impl Glm {
    /// Returns whether anything has changed.
    pub fn relabel(&mut self, sources: &[Relabel]) -> Result<bool> {
        if sources.iter().copied().eq((0..self.phases.len()).map(Relabel::Same)) {
            return Ok(false);
        }
        if self.method() == Method::Full {
            crate::full::check_size(self.columns, sources.len(), None)?;
        }
        let settings = &self.settings;
        let relabelled = |&source: &Relabel| {
            let (Relabel::Same(old) | Relabel::Complement(old)) = source else {
                return Ok(match &self.phases[0] {
                    Phase::Survey(survey, _) => {
                        Phase::Survey(survey.relabelled(false).into(), None)
                    }
                    _ => Phase::Stream(Stream::new(settings, self.columns, self.sparse)?),
                });
            };
            let turned = |stream: Stream| {
                if source == Relabel::Same(old) { stream } else { stream.complement() }
            };
            Ok(match &self.phases[old] {
                Phase::Search(_) => return Err(Error::RowsChanged),
                same @ Phase::Survey(..) if source == Relabel::Same(old) => same.clone(),
                Phase::Survey(survey, stream) => {
                    Phase::Survey(survey.relabelled(true).into(), stream.clone().map(turned))
                }
                other => Phase::Stream(turned(other.to_stream(settings)?)),
            })
        };
        (self.phases, self.model) =
            (sources.iter().map(relabelled).collect::<Result<_>>()?, OnceLock::new());
        Ok(true)
    }
}
