//! Feeds one model the rows of a call's files.

use std::ops::Range;

use anyhow::Result;
use ksgd::{Options, Solver};
use ksgd_data::{Batch, Input};

use crate::args::Features;
use crate::binding::{self, Purpose};
use crate::encode::Encoder;
use crate::recipe::Model;
use crate::sources::{Sources, has_no_values};

/// A model at work on one input.
pub struct Trainer<'a> {
    pub model: &'a mut Model,
    pub encoder: Encoder,
    /// The predictions for the kept rows of the last part, if they are wanted.
    pub predictions: Option<Vec<f64>>,
}

impl<'a> Trainer<'a> {
    pub fn new(
        model: &'a mut Model,
        input: &Input,
        features: &Features,
        sources: &Sources<'_>,
    ) -> Result<Self> {
        let mut binding = binding::bind(model, input, &features.roles, Purpose::Learn)?;
        binding::grow(model, input, &mut binding, features, &sources.console)?;
        let encoder = Encoder::new(model, input, &binding, Purpose::Learn)?;
        Ok(Self { model, encoder, predictions: None })
    }

    /// Learns a part that starts at `range`'s start and ends within it, and returns its end.
    pub fn learn_part(&mut self, batch: &Batch, range: Range<usize>) -> Result<usize> {
        self.encoder.prepare(batch, range, self.model)?;
        let (rows, regression) = (self.encoder.rows(batch), &mut self.model.regression);
        let predictions = self.predictions.as_mut().map(|predictions| {
            predictions.resize(rows.targets.len(), 0.0);
            predictions.as_mut_slice()
        });
        (regression.learn_into(rows, predictions))
            .map_err(|error| self.encoder.locate(batch, regression, error))?;
        Ok(self.encoder.covered().0.end)
    }
}

/// A model for the rows of `input`, unless there is one already or the input shows no values.
pub fn model_for<'m>(
    model: &'m mut Option<Model>,
    input: &Input,
    features: &Features,
    options: &Options,
) -> Result<Option<&'m mut Model>> {
    if model.is_none() && !has_no_values(input) {
        *model = Some(binding::new_model(input, features, options.clone())?);
    }
    Ok(model.as_mut())
}

/// Reads the files once for the ranges of the wavelets, if any are not given, and returns a model
/// that has those ranges and no rows.
pub fn with_haar_ranges(
    sources: &mut Sources<'_>,
    features: &Features,
    options: &Options,
) -> Result<Option<Model>> {
    let has_default = features.haar_range.iter().any(|(name, _)| name.is_none());
    if features.haar.is_none() || has_default || sources.has_a_pipe() {
        return Ok(None);
    }
    let (mut model, mut is_open) = (None, Vec::new());
    sources.for_each(|sources, input| {
        let Some(model) = model_for(&mut model, &input, features, options)? else { return Ok(()) };
        let Trainer { model, mut encoder, .. } = Trainer::new(model, &input, features, sources)?;
        let unseen = model.recipe.columns.values().skip(is_open.len());
        is_open.extend(unseen.map(|source| source.role.lacks_range()));
        if !is_open.contains(&true) {
            return Ok(());
        }
        sources.read(input, &encoder.selection().clone(), |batch| {
            encoder.cover(batch, model, &is_open)
        })
    })?;
    Ok(model)
}

/// Refuses a pipe if the model needs its rows more than once.
pub fn check_rereading(model: &Model, sources: &Sources<'_>) -> Result<()> {
    let mut columns = model.recipe.columns.iter();
    if let Some((name, _)) = columns.find(|(_, x)| x.role.lacks_range()) {
        sources.require_files(&format!(
            "--haar needs the range of {name:?} first; give --haar-range"
        ))?;
    }
    match model.regression.passes() {
        0 | 1 => Ok(()),
        passes => sources.require_files(&format!("this fit takes {passes} passes")),
    }
}

/// Refuses a fit that has had no rows, saying why.
pub fn require_rows(model: Option<Model>) -> Result<Model> {
    let recipe = match model {
        Some(model) if model.regression.rows() > 0 => return Ok(model),
        model => model.map(|model| model.recipe).unwrap_or_default(),
    };
    match recipe.columns.iter().max_by_key(|(_, source)| source.missing) {
        Some((name, source)) if source.missing > 0 && recipe.skipped > 0 => anyhow::bail!(
            "no row is complete: column {name:?} lacks a number in {} of the {} skipped; \
             see --ignore and --missing",
            source.missing,
            recipe.skipped
        ),
        _ => anyhow::bail!("there are no rows with values to learn from"),
    }
}
