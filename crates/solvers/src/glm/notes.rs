//! What the reader of a summary should know about how the fit was found.

use super::Glm;
use super::fit::Outcome;
use super::phase::Phase;
use super::prior::Penalty;
use crate::{Method, Solver};

impl Glm {
    /// Whether every target has the maximum of its likelihood, under any penalty that is reported.
    pub fn is_exact(&self) -> bool {
        self.phases.iter().all(|phase| {
            matches!(phase, Phase::Fitted(fit) if fit.outcome != Outcome::Unconverged
                && (!fit.is_wide || self.settings.fixed_penalty().is_some()))
        })
    }

    pub(super) fn remarks(&self) -> Vec<String> {
        let mut notes = Vec::new();
        for note in self.phases.iter().filter_map(|phase| self.note(phase)) {
            if !notes.contains(&note) {
                notes.push(note);
            }
        }
        notes
    }

    fn note(&self, phase: &Phase) -> Option<String> {
        let (settings, is_wide) = (&self.settings, self.settings.is_wide(self.columns));
        let note = match phase {
            _ if self.rows == 0 => return None,
            Phase::Survey(..) | Phase::Search(_) => {
                "not converged: the fit was stopped before its last pass"
            }
            Phase::Fitted(fit) if fit.outcome == Outcome::Unconverged => {
                return Some(format!("not converged after {} passes", fit.passes));
            }
            Phase::Fitted(fit) if is_wide && matches!(fit.penalty, Penalty::Scaled(_)) => {
                "approximate: a wide model has a ridge penalty, which alpha sets"
            }
            Phase::Fitted(fit) if settings.is_guarded && fit.penalty != Penalty::NONE => {
                "maximum likelihood would overfit so many columns, so the rows chose a ridge penalty; alpha=0 turns it off"
            }
            Phase::Fitted(_) => return None,
            Phase::Stream(_)
                if self.method() != Method::Full
                    && self.order.is_ordered()
                    && settings.forgetting == 1.0 =>
            {
                "approximate: the rows came in the order of their targets, and one pass favours the latest; shuffle them"
            }
            Phase::Stream(_) if is_wide && settings.method == Method::Auto => {
                "approximate: one pass, since the model is too wide for the exact fit"
            }
            Phase::Stream(_) => "approximate: the rows were learned as a stream, in one pass",
        };
        Some(note.into())
    }
}
