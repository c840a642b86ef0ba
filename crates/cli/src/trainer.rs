//! Feeds one model the rows of a call's files.

use std::ops::Range;

use anyhow::{Result, bail};
use ksgd::{Options, Regression, Roles, Solver, Survey};
use ksgd_data::{Batch, Bound, Input};

use crate::sources::Sources;

/// A model at work on one input.
pub struct Trainer<'a> {
    pub model: &'a mut Regression,
    pub bound: Bound,
    /// The predictions for the rows that were learned last, if they are wanted.
    pub predictions: Option<Vec<f64>>,
}

impl<'a> Trainer<'a> {
    pub fn new(
        model: &'a mut Regression,
        input: &Input,
        roles: &Roles,
        sources: &Sources,
    ) -> Result<Self> {
        let bound = Bound::new(input, model.bind_to_learn(&input.schema(), roles)?);
        for &field in bound.model_frame.new_fields() {
            let (file, name) = (input.name(), &input.columns()[field].name);
            sources
                .console
                .note(format!("{file} has the new column {name:?}; it counts as 0 before"));
        }
        Ok(Self { model, bound, predictions: None })
    }

    /// Learns the first rows of `range`, or all, and returns their end.
    pub fn learn_part(&mut self, batch: &Batch, range: Range<usize>) -> Result<usize> {
        let Self { model, bound, predictions } = self;
        let end = bound.give(batch, range, |bound, frame| {
            if let Some(all) = predictions {
                model.add_classes_of(bound, frame)?;
                all.resize(frame.rows() * model.targets(), 0.0);
            }
            model.learn_frame(bound, frame, predictions.as_deref_mut())
        })?;
        Ok(end)
    }
}

/// A model for the rows of `input`, unless there is one already or the input shows no values.
pub fn model_for<'m>(
    model: &'m mut Option<Regression>,
    input: &Input,
    roles: &mut Roles,
    options: &Options,
    sources: &Sources,
) -> Result<Option<&'m mut Regression>> {
    if model.is_none() && !input.has_no_values() {
        let schema = input.schema();
        *model = Some(Regression::for_schema(options.clone(), &schema, roles)?);
        if !sources.has_a_pipe()
            && let Some(survey) = Survey::new(options, &schema, roles)?
        {
            roles.findings = sources.files.survey(survey, &sources.options)?;
        }
    }
    Ok(model.as_mut())
}

/// Refuses a pipe if the model needs its rows more than once.
pub fn check_rereading(model: &Regression, sources: &Sources) -> Result<()> {
    match model.passes() {
        0 | 1 => Ok(()),
        passes => sources.require_files(&format!("this fit takes {passes} passes")),
    }
}

/// Refuses a fit that has had no rows, saying why.
pub fn require_rows(model: Option<Regression>) -> Result<Regression> {
    let tally = match model {
        Some(model) if model.rows() > 0 => return Ok(model),
        model => model.map(|model| model.tally().clone()).unwrap_or_default(),
    };
    match (tally.missing().max_by_key(|&(_, count)| count), tally.skipped()) {
        (Some((name, count)), skipped @ 1..) => bail!(
            "no row is complete: column {name:?} lacks a number in {count} of the {skipped} \
             skipped; see --ignore and --missing"
        ),
        _ => bail!("there are no rows with values to learn from"),
    }
}
