//! A summary as text.

use std::fmt;

use super::{IGNORED, Summary, TargetSummary};
use crate::design::spelling::listed;
use crate::inference::{figure, printable};
use crate::{RunningError, Statistics, Status, Term};

/// Of more slopes than this, a table without statistics shows only the largest few.
pub(super) const MOST_SHOWN: usize = 100;
const LARGEST_SHOWN: usize = 20;

impl Summary {
    pub(super) fn title_of(&self, target: &TargetSummary) -> String {
        format!("{} of {}, method {}", self.family.title(), printable(&target.name), self.method)
    }

    fn write_estimates(&self, out: &mut fmt::Formatter<'_>, target: &TargetSummary) -> fmt::Result {
        let term = |column, estimate| Term::new(column, estimate, Status::Determined, None);
        let mut shown = Vec::new();
        for (column, &slope) in target.slopes.iter().enumerate() {
            if target.slopes.len() <= MOST_SHOWN {
                shown.push(term(Some(column), slope));
            } else if shown.get(LARGEST_SHOWN - 1).is_none_or(|x| x.estimate.abs() < slope.abs()) {
                let place = shown.partition_point(|x| x.estimate.abs() >= slope.abs());
                shown.insert(place, term(Some(column), slope));
                shown.truncate(LARGEST_SHOWN);
            }
        }
        let others = target.slopes.len() + self.unlisted - shown.len();
        let estimates = Statistics {
            intercept: self.fit_intercept.then(|| term(None, target.intercept)),
            terms: shown,
            ..Statistics::default()
        };
        estimates.write_terms(out, |column| &self.columns[column])?;
        if others > 0 {
            writeln!(out, "and {others} more columns, with smaller slopes")?;
        }
        write!(out, "\nRows {}, columns {}", self.rows, self.columns.len() + self.unlisted)
    }

    fn write_details(&self, out: &mut fmt::Formatter<'_>, target: &TargetSummary) -> fmt::Result {
        for (terms, test) in &target.tests {
            write!(out, "\nWald test of {}: {test}", printable(terms))?;
        }
        if let Some(covariance) = &target.covariance {
            let names = self.columns.iter().map(printable);
            let intercept =
                (covariance.terms.len() > self.columns.len()).then(|| "(intercept)".into());
            let names: Vec<String> = intercept.into_iter().chain(names).collect();
            let rows =
                covariance.matrix.row_iter().map(|row| row.iter().map(|&x| figure(x, 6)).collect());
            write_grid(out, "covariance", &names, names.iter().cloned().zip(rows))?;
        }
        if !target.effects.is_empty() {
            let rows = target
                .effects
                .iter()
                .map(|(level, effect)| (printable(level), vec![figure(*effect, 6)]));
            write_grid(out, "level", &["effect".into()], rows)?;
        }
        Ok(())
    }

    pub(super) fn write_notes(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some([negative, positive]) = self.classes.as_deref() {
            write!(
                out,
                "\nPositive class: {}, against {}",
                printable(positive),
                printable(negative)
            )?;
        }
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
            writeln!(out, "{gap}{}\n", self.title_of(target))?;
            match &target.statistics {
                Some(statistics) => statistics.table(|column| &self.columns[column]).fmt(out)?,
                None => self.write_estimates(out, target)?,
            }
            let errors = match (target.running_error, target.resumed_error) {
                (all, resumed) if all == resumed => {
                    [("Predicted before learning, since resuming", all), ("", None)]
                }
                (all, resumed) => {
                    [("Predicted before learning", all), ("Of those, since resuming", resumed)]
                }
            };
            for (what, error) in errors {
                if let Some(RunningError { measured, mse, mae }) = error {
                    let [mse, mae] = [mse, mae].map(|error| figure(error, 6));
                    write!(out, "\n{what}: MSE {mse}, MAE {mae} on {measured} rows")?;
                }
            }
            self.write_details(out, target)?;
        }
        self.write_notes(out)
    }
}

/// Writes named rows of figures under a header, after an empty line.
fn write_grid(
    out: &mut fmt::Formatter<'_>,
    corner: &str,
    header: &[String],
    rows: impl Iterator<Item = (String, Vec<String>)>,
) -> fmt::Result {
    let lines: Vec<_> = std::iter::once((corner.into(), header.to_vec())).chain(rows).collect();
    let width = |cell: &String| cell.chars().count().min(u16::MAX.into());
    let of_names = lines.iter().map(|line| width(&line.0)).max().unwrap_or(0);
    let of_cells = lines.iter().flat_map(|line| &line.1).map(width).max().unwrap_or(0);
    writeln!(out)?;
    for (name, cells) in &lines {
        write!(out, "\n{name:<of_names$}")?;
        cells.iter().try_for_each(|cell| write!(out, "  {cell:>of_cells$}"))?;
    }
    Ok(())
}
