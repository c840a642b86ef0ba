//! `ksgd score`

use anyhow::{Result, bail};
use ksgd::{Regression, Score, Solver};
use serde_json::{Map, Value, json};

use super::apply::apply;
use crate::args;
use crate::binding::Purpose;
use crate::output::Output;
use crate::recipe::Model;
use crate::sources::Sources;
use crate::text::{aligned, json_text, rounded_or_blank};

pub fn run(args: &args::Score) -> Result<()> {
    let mut model = Model::load(&args.model, args.running.threads)?;
    let mut sources = Sources::new(&args.data, &args.reading, &args.running, &args.roles)?;
    let mut scores = vec![Score::default(); model.regression.targets()];
    apply(
        &mut model,
        &mut sources,
        (&args.roles, Purpose::Score),
        &mut scores,
        |x, y, z| add(x, y, z),
        |_, _| Ok(()),
    )?;
    if scores[0].rows() == 0 {
        bail!("there are no complete rows to score");
    }
    let named = model.regression.target_names().iter().zip(&scores);
    let text = if args.json {
        let errors = |x: &Score| json!({"mse": x.mse(), "mae": x.mae(), "r2": x.r2()});
        let mut all = json!({"rows": scores[0].rows(), "skipped": model.recipe.skipped});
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

fn add(scores: &mut [Score], model: &Regression, batch: ksgd::Batch<'_>) -> ksgd::Result<()> {
    let predictions = model.predict_batch(batch.rows)?;
    let rows = batch.targets.chunks(scores.len()).zip(predictions.chunks(scores.len()));
    for (row, (targets, predictions)) in rows.enumerate() {
        let weight = batch.weights.map_or(1.0, |weights| weights[row]);
        for ((score, &target), &prediction) in scores.iter_mut().zip(targets).zip(predictions) {
            (score.add(target, prediction, weight)).map_err(|fault| ksgd::Error::Row {
                row,
                column: None,
                fault,
            })?;
        }
    }
    Ok(())
}
