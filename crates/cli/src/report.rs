//! A model's summary or its table of groups, as it is printed.

use std::mem::ManuallyDrop;

use anyhow::Result;
use ksgd::{Details, Options, Regression, Summary};

use crate::args::{Report, Table};
use crate::failure::wrong_call;
use crate::{fit_tables, plot};

pub struct Printed {
    pub text: String,
    pub notes: Vec<String>,
    /// Whether the notes are printed under the table.
    pub shows_notes: bool,
}

impl Report {
    /// The model's summary, with the details that were asked for.
    fn summary(&self, model: &Regression) -> Result<Summary> {
        let has_details = self.covariance || self.effects || !self.test.is_empty();
        if matches!(self.table, Table::Text)
            && !(self.json || has_details || self.plot_coefficients.is_some())
        {
            return Ok(model.brief_summary()?);
        }
        let (mut summary, mut details) = (model.summary()?, Details::default());
        // A term's own name may hold a comma.
        let terms = |list: &String| match summary.columns.contains(list) {
            true => vec![list.clone()],
            false => list.split(',').map(|term| term.trim().into()).collect(),
        };
        details.tests = self.test.iter().map(terms).collect();
        (details.covariance, details.effects) = (self.covariance, self.effects);
        model.add_details(&mut summary, &details)?;
        Ok(summary)
    }

    /// Refuses the forms that a table of groups does not have.
    pub fn check(&self, options: &Options) -> Result<()> {
        let is_for_one_fit = self.plot_coefficients.is_some()
            || self.covariance
            || self.effects
            || !self.test.is_empty()
            || matches!(self.table, Table::Markdown | Table::Latex);
        if options.is_grouped() && is_for_one_fit {
            return Err(wrong_call(
                "a fit by group or time is printed as CSV or JSON, and has no plot, test or covariance",
            ));
        }
        Ok(())
    }

    pub fn of_model(&self, model: &Regression) -> Result<Printed> {
        if model.options().is_grouped() {
            let (text, notes) = fit_tables::of_groups(model, self.json)?;
            return Ok(Printed { text, notes, shows_notes: false });
        }
        // The program is about to end, and freeing a million names one by one takes long.
        let summary = ManuallyDrop::new(self.summary(model)?);
        let shows_notes = !self.json && !matches!(self.table, Table::Csv);
        Ok(Printed { text: self.of(&summary)?, notes: summary.notes.clone(), shows_notes })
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
