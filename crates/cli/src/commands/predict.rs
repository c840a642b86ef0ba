//! `ksgd predict`

use anyhow::Result;
use ksgd::faer::MatRef;
use ksgd::{Frame, ModelFrame, Purpose, Regression, Solver};

use super::apply::apply;
use crate::classes::ClassColumns;
use crate::failure::wrong_call;
use crate::kept::Kept;
use crate::output::Output;
use crate::predictions::{Predictions, field_names};
use crate::residuals::Outcomes;
use crate::sources::Sources;
use crate::{args, model_file};

pub fn run(args: &args::Predict) -> Result<()> {
    let model = model_file::load(&args.model, args.running.threads)?;
    let mut sources = Sources::new(&args.data, &args.reading, &args.running, &args.roles)?;
    (sources.options.live, sources.options.every_row) = (true, true);
    sources.console.give_way_to_output();
    if let Some(level) = args.interval {
        let no_rows = MatRef::from_row_major_slice(&[0.0; 0], 0, model.columns());
        let refusal = |error| wrong_call(format!("--interval: {error}"));
        model.predict_intervals_with_offsets(no_rows.into(), Some(&[]), level).map_err(refusal)?;
    }
    let mut kinds =
        ["prediction", "lower", "upper"][..if args.interval.is_some() { 3 } else { 1 }].to_vec();
    let (targets, roles) = (model.target_names(), args.roles.for_library());
    let predicted = kinds.len() * targets.len();
    kinds.extend(args.residuals.then_some("residual"));
    sources.options.names.extend(args.keep.iter().cloned());
    let classes = model.classes().map(ClassColumns::new);
    let start = || match &classes {
        None => Predictions::new(Output::standard(), &args.keep, targets, &kinds),
        Some(classes) => {
            let texts = [&args.keep[..], &[ClassColumns::CLASS.into()]].concat();
            let numbers = classes.names().chain(field_names(targets, &kinds[1..]));
            Predictions::with_header(Output::standard(), &texts, numbers.collect())
        }
    };
    // Whoever talks to us through pipes may wait for the header before sending a row.
    let (mut lines, mut fields) = (sources.has_a_pipe().then(start).transpose()?, Vec::new());
    apply(
        &model,
        &mut sources,
        &roles,
        Purpose::Predict,
        |input, selection| {
            let outcomes = args.residuals.then(|| Outcomes::new(&model, input, &roles, selection));
            Ok((outcomes.transpose()?, Kept::new(&args.keep, input, selection)?))
        },
        |bound, (outcomes, kept), batch, mut rows| {
            if let Some(outcomes) = outcomes {
                rows.end = outcomes.read(batch, rows.clone())?;
            }
            rows.end = bound.give(batch, rows.clone(), |bound, frame| {
                predict(&model, bound, frame, args.interval, &mut fields)
            })?;
            let mut values = fields[..rows.len() * predicted].to_vec();
            if let Some(outcomes) = outcomes {
                let both = values.chunks(predicted).zip(outcomes.residuals.chunks(targets.len()));
                values = both
                    .flat_map(|(ours, residuals)| ours.iter().chain(residuals))
                    .copied()
                    .collect();
            }
            let mut starts = kept.cells(batch, rows.clone());
            if let Some(classes) = &classes {
                (starts, values) = classes.rewrite(&starts, &values, kinds.len() * targets.len());
            }
            let started = lines.take().map_or_else(start, Ok)?;
            lines.insert(started).write(starts, values)?;
            Ok(rows.end)
        },
    )?;
    lines.map_or_else(start, Ok)?.finish()
}

/// Puts each row's predictions in `fields`, followed by any lower ends and upper ends. After a
/// row's error, those of the rows before it are there.
fn predict(
    model: &Regression,
    bound: &mut ModelFrame,
    frame: &Frame<'_>,
    interval: Option<f64>,
    fields: &mut Vec<f64>,
) -> ksgd::Result<()> {
    let Some(level) = interval else {
        fields.resize(frame.rows() * model.targets(), 0.0);
        return model.predict_frame(bound, frame, fields);
    };
    fields.clear();
    let intervals = match model.predict_frame_intervals(bound, frame, level) {
        Err(error @ ksgd::Error::Cell { row, .. }) => {
            return predict(model, bound, &frame.slice(0..row), interval, fields).and(Err(error));
        }
        intervals => intervals?,
    };
    for row in intervals.chunks(model.targets()) {
        fields.extend(row.iter().map(|interval| interval.prediction));
        fields.extend(row.iter().map(|interval| interval.low));
        fields.extend(row.iter().map(|interval| interval.high));
    }
    Ok(())
}
