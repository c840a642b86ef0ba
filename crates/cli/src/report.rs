//! A model's summary, as it is printed.

use anyhow::Result;
use ksgd::Summary;

use crate::args::{Report, Table};
use crate::plot;

impl Report {
    /// Whether the notes are printed under the table.
    pub fn has_notes(&self) -> bool {
        !self.json && !matches!(self.table, Table::Csv)
    }

    /// Saves any plot, and returns what to print.
    pub fn of(&self, summary: &Summary) -> Result<String> {
        self.plot_coefficients
            .iter()
            .try_for_each(|path| plot::save_coefficients(summary, path))?;
        Ok(match self.table {
            _ if self.json => summary.to_json() + "\n",
            Table::Text => format!("{summary}\n"),
            Table::Csv => summary.to_csv(),
            Table::Markdown => summary.to_markdown(),
            Table::Latex => summary.to_latex(),
        })
    }
}
