//! `ksgd predict`

use anyhow::Result;
use ksgd::faer::MatRef;
use ksgd::{Regression, Rows, Solver};

use super::apply::apply;
use crate::args;
use crate::binding::Purpose;
use crate::failure::wrong_call;
use crate::output::Output;
use crate::predictions::Predictions;
use crate::recipe::Model;
use crate::sources::Sources;

pub fn run(args: &args::Predict) -> Result<()> {
    let mut model = Model::load(&args.model, args.running.threads)?;
    let mut sources = Sources::new(&args.data, &args.reading, &args.running, &args.roles)?;
    (sources.options.live, sources.options.every_row) = (true, true);
    sources.console.give_way_to_output();
    if let Some(level) = args.interval {
        let no_rows = MatRef::from_row_major_slice(&[0.0; 0], 0, model.regression.columns());
        let refusal = |error| wrong_call(format!("--interval: {error}"));
        model.regression.predict_intervals(no_rows.into(), level).map_err(refusal)?;
    }
    let kinds = &["prediction", "lower", "upper"][..if args.interval.is_some() { 3 } else { 1 }];
    let targets = model.regression.target_names().to_vec();
    let start = || Predictions::new(Output::standard(), &targets, kinds);
    // Whoever talks to us through pipes may wait for the header before sending a row.
    let mut state = (sources.has_a_pipe().then(start).transpose()?, Vec::new());
    apply(
        &mut model,
        &mut sources,
        (&args.roles, Purpose::Predict),
        &mut state,
        |(_, fields), regression, batch| predict(regression, batch.rows, args.interval, fields),
        |(lines, fields), encoder| {
            let started = lines.take().map_or_else(start, Ok)?;
            lines.insert(started).write(encoder.covered(), fields)
        },
    )?;
    state.0.map_or_else(start, Ok)?.finish()
}

/// Puts each row's predictions in `fields`, followed by any lower ends and upper ends.
fn predict(
    regression: &Regression,
    rows: Rows<'_>,
    interval: Option<f64>,
    fields: &mut Vec<f64>,
) -> ksgd::Result<()> {
    let Some(level) = interval else {
        fields.resize(rows.len() * regression.targets(), 0.0);
        return regression.predict_into(rows, fields);
    };
    fields.clear();
    for row in regression.predict_intervals(rows, level)?.chunks(regression.targets()) {
        fields.extend(row.iter().map(|interval| interval.prediction));
        fields.extend(row.iter().map(|interval| interval.low));
        fields.extend(row.iter().map(|interval| interval.high));
    }
    Ok(())
}
