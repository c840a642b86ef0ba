//! Checks, as a pipe is read, that the columns which its start showed as identifiers are such.

use anyhow::{Result, bail};
use ksgd::{Options, Roles, Survey};
use ksgd_data::{Batch, Bound, Input, Selection};

use crate::sources::Sources;

/// Files are surveyed before the fit. A pipe can be surveyed only beside it.
#[derive(Default)]
pub struct Identifiers {
    survey: Option<Survey>,
    bound: Option<Bound>,
}

impl Identifiers {
    /// For a new model, whose first input this is.
    pub fn new(input: &Input, roles: &Roles, options: &Options, sources: &Sources) -> Result<Self> {
        let survey = sources.has_a_pipe().then(|| Survey::new(options, &input.schema(), roles));
        Ok(Self { survey: survey.transpose()?.flatten(), bound: None })
    }

    /// Adds the columns in doubt to what is read of the next input.
    pub fn bind(&mut self, input: &Input, selection: &mut Selection) -> Result<()> {
        let bound = self.survey.as_mut().map(|survey| survey.bind(&input.schema())).transpose()?;
        self.bound = bound.map(|bound| Bound::new(input, bound).within(selection));
        Ok(())
    }

    pub fn add(&mut self, batch: &Batch, sources: &Sources) -> Result<()> {
        let (Some(survey), Some(bound)) = (&mut self.survey, &mut self.bound) else {
            return Ok(());
        };
        bound.give_all(batch, |bound, rows| {
            bound.give(batch, rows, |bound, frame| survey.add(bound, frame))
        })?;
        if survey.is_done() { self.judge(sources) } else { Ok(()) }
    }

    /// Refuses the fit if a column has been left out wrongly. One whose predictions or checkpoints
    /// are already in use goes on, with a note.
    pub fn judge(&mut self, sources: &Sources) -> Result<()> {
        let survey = self.survey.take();
        for name in survey.iter().flat_map(Survey::repeating) {
            let finding = format!(
                "column {name:?} was left out as an identifier, going by the start of the pipe, but \
                 its values repeat; name it in --text to fit it, or in --ignore"
            );
            if !sources.options.live {
                bail!(finding);
            }
            sources.console.note(finding);
        }
        Ok(())
    }
}
