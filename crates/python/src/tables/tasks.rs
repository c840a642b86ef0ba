//! What a model does with a source's rows.

use ksgd::{
    Batch, Findings, Frame, Missing, ModelFrame, Options, Purpose, Regression, Result, Roles,
    Schema, Solver, Survey,
};

use super::Task;
use crate::shared::Shared;

/// With more columns than this, few of a part's rows share a level.
const MANY_LEVELS: usize = 4096;

/// Looks at the rows for what their start cannot tell, if there is any such thing.
pub struct Look<'a> {
    pub options: &'a Options,
    pub roles: &'a Roles,
    pub survey: Option<Survey>,
}

impl Look<'_> {
    pub fn findings(self) -> Findings {
        self.survey.map(Survey::finish).unwrap_or_default()
    }

    /// Why a fit that went on beside the survey is wrong, if it is.
    pub fn objection(&self) -> Option<String> {
        let name = self.survey.as_ref()?.repeating().next()?;
        Some(format!(
            "column {name:?} was left out as an identifier, going by the start of the stream, but \
             its values repeat; name it in `text` to fit it, or in `ignore`"
        ))
    }
}

impl Task for Look<'_> {
    fn bind(&mut self, schema: &Schema<'_>) -> Result<Option<ModelFrame>> {
        if self.survey.is_none() {
            self.survey = Survey::new(self.options, schema, self.roles)?;
        }
        self.survey.as_mut().map(|survey| survey.bind(schema)).transpose()
    }

    fn take(&mut self, bound: &mut ModelFrame, frame: &Frame<'_>) -> Result<()> {
        self.survey.as_mut().map_or(Ok(()), |survey| survey.add(bound, frame))
    }

    fn is_done(&self) -> bool {
        self.survey.as_ref().is_none_or(Survey::is_done)
    }
}

/// Makes a model for the first input, and reads no row.
pub struct Define<'a> {
    pub options: &'a Options,
    pub roles: &'a Roles,
    pub model: Option<Regression>,
}

impl Task for Define<'_> {
    fn bind(&mut self, schema: &Schema<'_>) -> Result<Option<ModelFrame>> {
        let mut model = Regression::for_schema(self.options.clone(), schema, self.roles)?;
        model.bind_to_learn(schema, self.roles)?;
        self.model = Some(model);
        Ok(None)
    }

    fn take(&mut self, _: &mut ModelFrame, _: &Frame<'_>) -> Result<()> {
        Ok(())
    }
}

pub struct Learn<'a> {
    pub model: &'a Shared,
    pub roles: &'a Roles,
    /// The rule for this call alone, which the model does not keep.
    pub missing: Option<Missing>,
    /// Those from before each row was learned, if they are wanted.
    pub predictions: Option<Vec<f64>>,
    /// The survey of a stream, which could not be made beforehand.
    pub look: Option<Look<'a>>,
}

impl Task for Learn<'_> {
    fn bind(&mut self, schema: &Schema<'_>) -> Result<Option<ModelFrame>> {
        self.model.write(|model| {
            let bound = model.bind_to_learn(schema, self.roles)?;
            let roles = Roles { missing: self.missing, ..self.roles.clone() };
            self.missing.map_or(Ok(bound), |_| model.bind(schema, &roles, Purpose::Learn)).map(Some)
        })
    }

    fn take(&mut self, bound: &mut ModelFrame, frame: &Frame<'_>) -> Result<()> {
        self.model.write(|model| {
            let slots = frame.rows() * model.targets();
            let predictions = self.predictions.as_mut().map(|all| appended(all, slots));
            model.learn_frame(bound, frame, predictions)
        })
    }

    fn beside(&mut self) -> Option<&mut dyn Task> {
        self.look.as_mut().map(|look| look as _)
    }

    fn takes_empty_inputs(&self) -> bool {
        true
    }

    fn wants_whole_chunks(&self) -> bool {
        self.model.read(|model| !model.options().group.is_empty())
    }

    fn has_many_levels(&self) -> bool {
        self.model.read(|model| {
            let Options { absorb, cluster, .. } = model.options();
            !absorb.is_empty() || !cluster.is_empty() || model.columns() > MANY_LEVELS
        })
    }

    fn rows_per_call(&self) -> usize {
        self.model.read(|model| {
            let entries = model.known_fields().len();
            model.rows_per_call(entries, self.predictions.is_some())
        })
    }
}

/// Leaves the model as it is, and collects the numbers that `read` appends for each frame.
pub struct Read<'a> {
    pub model: &'a Shared,
    pub roles: Roles,
    pub purpose: Purpose,
    pub read: &'a Reader<'a>,
    pub out: Vec<f64>,
}

pub type Reader<'a> =
    dyn Fn(&Regression, &mut ModelFrame, &Frame<'_>, &mut Vec<f64>) -> Result<()> + Sync + 'a;

impl Task for Read<'_> {
    fn bind(&mut self, schema: &Schema<'_>) -> Result<Option<ModelFrame>> {
        self.model.read(|model| model.bind(schema, &self.roles, self.purpose).map(Some))
    }

    fn take(&mut self, bound: &mut ModelFrame, frame: &Frame<'_>) -> Result<()> {
        self.model.read(|model| (self.read)(model, bound, frame, &mut self.out))
    }
}

/// Appends, for each row that is not skipped, its weight, its targets and its predictions.
pub fn append_outcomes(model: &Regression, batch: Batch<'_>, out: &mut Vec<f64>) -> Result<()> {
    let (targets, mut predictions) = (model.targets(), vec![0.0; batch.targets.len()]);
    model.predict_rows(batch, &mut predictions)?;
    for (row, pair) in batch.targets.chunks(targets).zip(predictions.chunks(targets)).enumerate() {
        out.push(batch.weights.map_or(1.0, |weights| weights[row]));
        out.extend(pair.0.iter().chain(pair.1));
    }
    Ok(())
}

/// So many new slots at the end of `values`.
pub fn appended(values: &mut Vec<f64>, slots: usize) -> &mut [f64] {
    let start = values.len();
    values.resize(start + slots, 0.0);
    &mut values[start..]
}
