//! `ksgd score`

use anyhow::{Result, bail};
use ksgd::{ClassScore, Family, Purpose, Regression, Score, Solver};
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
    let (mut sample, mut classes) = (Sample::default(), ClassScore::default());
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
            Ok(bound.give(batch, rows, |bound, frame| match model.is_classifier() {
                true => model.score_classes(bound, frame, &mut classes),
                false => model.score_frame(bound, frame, &mut scores),
            })?)
        },
    )?;
    if scores[0].rows() + classes.rows() == 0 {
        bail!("there are no complete rows to score");
    }
    args.plot.iter().try_for_each(|path| plot::save(&sample.charts(model.target_names()), path))?;
    let text = match model.is_classifier() {
        true => class_report(&classes, args.json.then(|| tally.skipped()))?,
        false => report(&model, &scores, args.json.then(|| tally.skipped()))?,
    };
    Output::standard().write(text.as_bytes())
}

/// A table, or JSON with this count of skipped rows.
fn report(model: &Regression, scores: &[Score], json: Option<u64>) -> Result<String> {
    let (named, has_deviance) =
        (model.target_names().iter().zip(scores), model.options().family != Family::Gaussian);
    let Some(skipped) = json else {
        let line = |(name, score): (&String, &Score)| {
            let figures = [score.mse(), score.mae(), score.r2(), score.mean_deviance()];
            let [mse, mae, r2, deviance] = figures.map(rounded_or_blank);
            [name.clone(), score.rows().to_string(), mse, mae, r2, deviance]
        };
        return Ok(match has_deviance {
            true => {
                aligned(["target", "rows", "mse", "mae", "r2", "mean deviance"], named.map(line))
            }
            false => aligned(
                ["target", "rows", "mse", "mae", "r2"],
                named.map(line).map(|[rest @ .., _]| rest),
            ),
        });
    };
    let errors = |x: &Score| {
        let mut errors = json!({"mse": x.mse(), "mae": x.mae(), "r2": x.r2()});
        if has_deviance {
            errors["mean_deviance"] = x.mean_deviance().into();
        }
        errors
    };
    let mut all = json!({"rows": scores[0].rows(), "skipped": skipped});
    match (&mut all, errors(&scores[0])) {
        (Value::Object(all), Value::Object(only)) if scores.len() == 1 => all.extend(only),
        (all, _) => {
            let each: Map<_, _> = named.map(|(name, x)| (name.clone(), errors(x))).collect();
            all["targets"] = each.into();
        }
    }
    json_text(&all)
}

fn class_report(score: &ClassScore, json: Option<u64>) -> Result<String> {
    let (rows, figures) = (score.rows(), [score.log_loss(), score.accuracy(), score.auc()]);
    if let (Some(skipped), [log_loss, accuracy, auc]) = (json, figures) {
        return json_text(
            &json!({"rows": rows, "skipped": skipped, "log_loss": log_loss, "accuracy": accuracy, "auc": auc}),
        );
    }
    let [log_loss, accuracy, auc] = figures.map(rounded_or_blank);
    Ok(aligned(
        ["rows", "log loss", "accuracy", "auc"],
        [[rows.to_string(), log_loss, accuracy, auc]].into_iter(),
    ))
}
