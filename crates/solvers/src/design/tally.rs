//! Counts of the values that were missing or unknown.

use super::spelling::{listed, plural};
use super::{Map, Missing, Purpose};
use crate::inference::printable;

/// What some rows lacked, and what the model did not know in them.
#[derive(Clone, Debug, Default)]
pub struct Tally {
    pub(crate) rule: Missing,
    pub(crate) skipped: u64,
    /// By variable, the rows that lacked a value.
    pub(crate) missing: Map<String, u64>,
    /// By factor, the rows with a level that the model lacks.
    pub(crate) unknown: Map<String, u64>,
    /// By term, the rows with known levels in a combination that the model lacks.
    pub(crate) unknown_cells: Map<String, u64>,
    pub(crate) unknown_ids: u64,
    /// The rows whose group is unknown, or whose group's rows do not determine a prediction.
    pub(crate) unpredicted: u64,
}

impl Tally {
    /// How many rows were skipped for a missing value.
    pub fn skipped(&self) -> u64 {
        self.skipped
    }

    /// The variables that lacked a value, each with the count of such rows.
    pub fn missing(&self) -> impl Iterator<Item = (&str, u64)> {
        self.missing.iter().map(|(name, &count)| (name.as_str(), count))
    }

    /// Adds the counts of other rows.
    pub fn merge(&mut self, other: &Self) {
        self.rule = other.rule;
        self.skipped = self.skipped.saturating_add(other.skipped);
        self.unknown_ids += other.unknown_ids;
        self.unpredicted += other.unpredicted;
        other.missing.iter().for_each(|(name, &count)| add(&mut self.missing, name, count));
        other.unknown.iter().for_each(|(name, &count)| add(&mut self.unknown, name, count));
        other
            .unknown_cells
            .iter()
            .for_each(|(name, &count)| add(&mut self.unknown_cells, name, count));
    }

    /// What to tell whoever asked for the rows, one line for each kind of loss.
    pub fn notes(&self, purpose: Purpose) -> Vec<String> {
        let unknown = |(name, &count): (&String, _)| {
            let rows = plural(count, "row");
            format!(
                "column {name:?} has a level that the model never saw in {rows}; it counts as the \
                 average level"
            )
        };
        let mut notes: Vec<_> = self.unknown.iter().map(unknown).collect();
        notes.extend(self.unknown_cells.iter().map(|(name, &count)| {
            let rows = plural(count, "row");
            format!(
                "term {name:?} has levels that the model never saw together in {rows}; the data \
                 do not determine those predictions"
            )
        }));
        if self.unknown_ids > 0 {
            let values = plural(self.unknown_ids, "value");
            notes.push(format!("passed over {values} whose id the model never saw"));
        }
        if self.unpredicted > 0 {
            let rows = plural(self.unpredicted, "row");
            notes.push(format!(
                "there is no prediction for {rows} whose group is unknown or has too few rows"
            ));
        }
        notes.extend(self.gaps(purpose));
        notes
    }

    /// What became of the rows with missing values, if there were any.
    pub(crate) fn gaps(&self, purpose: Purpose) -> Option<String> {
        let rows = plural(self.skipped, "row");
        let what = match (self.rule, purpose) {
            _ if self.skipped == 0 && self.missing.is_empty() => return None,
            (Missing::Zero, Purpose::Predict) if self.skipped == 0 => {
                "took missing values for 0".into()
            }
            (Missing::Zero, _) => format!("took missing values for 0, and skipped {rows}"),
            (_, Purpose::Predict) => format!("predicted NaN for {rows} with missing values"),
            _ => format!("skipped {rows} with missing values"),
        };
        let counts = listed(self.missing.iter().map(|(name, count)| format!("{name} {count}")));
        Some(if counts.is_empty() { what } else { printable(format!("{what}: {counts}")) })
    }
}

pub(super) fn add(counts: &mut Map<String, u64>, name: &str, count: u64) {
    match counts.get_mut(name) {
        Some(known) => *known = known.saturating_add(count),
        None if count > 0 => _ = counts.insert(name.into(), count),
        None => {}
    }
}
