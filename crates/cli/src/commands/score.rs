//! `ksgd score`

use anyhow::{Result, bail};
use ksgd::{Purpose, Score, Solver};
use serde_json::{Map, Value, json};

use super::apply::apply;
use crate::output::{Content, Output, check_outputs};
use crate::residuals::{Outcomes, Sample};
use crate::sources::Sources;
use crate::text::{aligned, json_text, rounded_or_blank};
use crate::{args, model_file, plot};

pub fn run(args: &args::Score) -> Result<()> {
    let model = model_file::load(&args.model, args.running.threads)?;
    let mut sources = Sources::new(&args.data, &args.reading, &args.running, &args.roles)?;
    check_outputs([(Content::Plot, args.plot.as_ref())], sources.paths())?;
    let (mut scores, roles) = (vec![Score::default(); model.targets()], args.roles.for_library());
    let mut sample = Sample::default();
    let tally = apply(
        &model,
        &mut sources,
        &roles,
        Purpose::Score,
        |input, selection| {
            args.plot.as_ref().map(|_| Outcomes::new(&model, input, &roles, selection)).transpose()
        },
        |bound, outcomes, batch, mut rows| {
            if let Some(outcomes) = outcomes {
                rows.end = outcomes.read(batch, rows.clone())?;
                sample.add(outcomes);
            }
            Ok(bound
                .give(batch, rows, |bound, frame| model.score_frame(bound, frame, &mut scores))?)
        },
    )?;
    if scores[0].rows() == 0 {
        bail!("there are no complete rows to score");
    }
    args.plot.iter().try_for_each(|path| plot::save(&sample.charts(model.target_names()), path))?;
    let named = model.target_names().iter().zip(&scores);
    let text = if args.json {
        let errors = |x: &Score| json!({"mse": x.mse(), "mae": x.mae(), "r2": x.r2()});
        let mut all = json!({"rows": scores[0].rows(), "skipped": tally.skipped()});
        match (&mut all, errors(&scores[0])) {
            (Value::Object(all), Value::Object(only)) if scores.len() == 1 => all.extend(only),
            (all, _) => {
                let each: Map<_, _> = named.map(|(name, x)| (name.clone(), errors(x))).collect();
                all["targets"] = each.into();
            }
        }
        json_text(&all)?
    } else {
        let line = |(name, score): (&String, &Score)| {
            let [mse, mae, r2] = [score.mse(), score.mae(), score.r2()].map(rounded_or_blank);
            [name.clone(), score.rows().to_string(), mse, mae, r2]
        };
        aligned(["target", "rows", "mse", "mae", "r2"], named.map(line))
    };
    Output::standard().write(text.as_bytes())
}
