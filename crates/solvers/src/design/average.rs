//! What stands for a level that the model never saw.

use super::factor::{Blank, Factor};
use super::terms::Term;
use super::{Design, UNKNOWN};

/// An unknown level is the average of the known ones, unless there are more than this. A model so
/// wide has its levels' effects centred on 0, which then serves as well.
pub(super) const MOST_AVERAGED: usize = 4096;

impl Design {
    /// Gives the columns and values of a term in a row where some of `levels` are [`UNKNOWN`]: the
    /// mean over those factors' levels. `totals` are from [`totals`](Self::totals).
    pub(super) fn average(
        &self,
        term: &Term,
        levels: &[u32],
        totals: &[f64],
        mut emit: impl FnMut(u32, f64),
    ) {
        if term.columns.len() > MOST_AVERAGED {
            return;
        }
        for (cell, column) in term.filled() {
            let share = |(which, (&factor, &level)): (usize, (&usize, &u32))| {
                let own = term.level_in(cell, which);
                match level {
                    UNKNOWN => self.factors[factor].counts[own] as f64 / totals[factor],
                    level => f64::from(level as usize == own),
                }
            };
            let share: f64 = term.factors.iter().zip(levels).enumerate().map(share).product();
            if share > 0.0 {
                emit(column, share);
            }
        }
    }

    /// For each factor that is averaged, how many of the `rows` rows its levels' shares are of.
    pub(super) fn totals(&self, rows: u64) -> Vec<f64> {
        let total = |factor: &Factor| match factor.blank {
            _ if factor.levels.len() > MOST_AVERAGED => rows,
            Blank::NoLevel => factor.rows().max(rows),
            _ => factor.rows(),
        };
        self.factors.values().map(|factor| total(factor).max(1) as f64).collect()
    }
}
