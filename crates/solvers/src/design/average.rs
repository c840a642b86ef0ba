//! What stands for a level that the model never saw.

use super::factor::{Blank, Factor};
use super::terms::Term;
use super::{Design, UNKNOWN};
use crate::{Family, Method};

/// An unknown level is the average of the known ones, unless there are more than this. A model so
/// wide has its levels' effects centred on 0, which then serves as well.
pub(super) const MOST_AVERAGED: usize = 4096;
/// The same for a GLM under `reduced`, whose prior centres far fewer. A stream of ids has a new one in many of
/// its rows, and each would cost all the levels: see the benchmark `binomial/clicks`.
const MOST_AVERAGED_BY_REDUCED: usize = 256;

/// What a model has learned, as far as that bears on an unknown level.
#[derive(Clone, Copy)]
pub(crate) struct Learned {
    pub rows: u64,
    pub method: Method,
    pub family: Family,
}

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
        let is_none =
            |(&factor, &level): (&usize, &u32)| level == UNKNOWN && totals[factor].is_infinite();
        if term.columns.len() > MOST_AVERAGED || term.factors.iter().zip(levels).any(is_none) {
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

    /// For each factor, how many rows its levels' shares are of; infinity if it is not averaged.
    pub(super) fn totals(&self, Learned { rows, method, family }: Learned) -> Vec<f64> {
        let is_centred = method == Method::Reduced && family != Family::Gaussian;
        let most = if is_centred { MOST_AVERAGED_BY_REDUCED } else { MOST_AVERAGED };
        let total = |factor: &Factor| match factor.blank {
            _ if factor.levels.len() > most => f64::INFINITY,
            Blank::NoLevel => factor.rows().max(rows).max(1) as f64,
            _ => factor.rows().max(1) as f64,
        };
        self.factors.values().map(total).collect()
    }
}
