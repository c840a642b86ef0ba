//! A summary as text.

use std::fmt;

use super::{IGNORED, Summary, TargetSummary};
use crate::design::spelling::listed;
use crate::inference::{figure, printable};
use crate::{RunningError, Statistics, Status, Term};

/// A table without statistics shows at most this many slopes.
const MOST_SHOWN: usize = 100;

impl Summary {
    fn write_estimates(&self, out: &mut fmt::Formatter<'_>, target: &TargetSummary) -> fmt::Result {
        let term = |column, estimate| Term::new(column, estimate, Status::Determined, None);
        let shown = target.slopes.iter().take(MOST_SHOWN).enumerate();
        let estimates = Statistics {
            intercept: self.fit_intercept.then(|| term(None, target.intercept)),
            terms: shown.map(|(column, &slope)| term(Some(column), slope)).collect(),
            ..Statistics::default()
        };
        estimates.write_terms(out, |column| &self.columns[column])?;
        if target.slopes.len() > MOST_SHOWN {
            writeln!(out, "and {} more columns", target.slopes.len() - MOST_SHOWN)?;
        }
        write!(out, "\nRows {}, columns {}", self.rows, self.columns.len())
    }

    pub(super) fn write_notes(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.reference_levels.is_empty() {
            let levels =
                self.reference_levels.iter().map(|(name, level)| format!("{name}={level}"));
            write!(
                out,
                "\nReference levels: {}",
                printable(levels.collect::<Vec<_>>().join(", "))
            )?;
        }
        let ignored = listed(self.left_out.iter().filter(|x| x.1 == IGNORED).map(|x| x.0.as_str()));
        if !ignored.is_empty() {
            write!(out, "\nIgnored: {}", printable(ignored))?;
        }
        for note in &self.notes {
            let (first, rest) = note.split_at_checked(1).unwrap_or(("", note));
            write!(out, "\n{}{}", first.to_ascii_uppercase(), printable(rest))?;
        }
        Ok(())
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, target) in self.targets.iter().enumerate() {
            let gap = if index == 0 { "" } else { "\n\n" };
            writeln!(
                out,
                "{gap}{} of {}, method {}\n",
                self.family.title(),
                printable(&target.name),
                self.method
            )?;
            match &target.statistics {
                Some(statistics) => statistics.table(|column| &self.columns[column]).fmt(out)?,
                None => self.write_estimates(out, target)?,
            }
            for (what, error) in [
                ("Predicted before learning", target.running_error),
                ("Of those, since resuming", target.resumed_error),
            ] {
                if let Some(RunningError { measured, mse, mae }) = error {
                    let [mse, mae] = [mse, mae].map(|error| figure(error, 6));
                    write!(out, "\n{what}: MSE {mse}, MAE {mae} on {measured} rows")?;
                }
            }
        }
        self.write_notes(out)
    }
}
