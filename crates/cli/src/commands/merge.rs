//! `ksgd merge`

use std::path::PathBuf;

use anyhow::{Context, Result};
use ksgd::{Regression, Save, Solver};
use ksgd_data::Notation;

use crate::failure::wrong_call;
use crate::history::History;
use crate::output::{Content, check_outputs, is_same_file};
use crate::{args, model_file};

pub fn run(args: &args::Merge) -> Result<()> {
    check_outputs([(Content::Model, Some(&args.output))], &[])?;
    let name = |path: &PathBuf| path.file_name().unwrap_or_default().to_string_lossy().into_owned();
    let (mut history, mut notation) = (History::default(), Notation::default());
    history.merged_from = args.models.iter().map(name).collect();
    refuse_glob(args, &history.merged_from)?;
    let mut load = |path| -> Result<Regression> {
        let model = model_file::load(path, None)?;
        history.merge(History::of(&model)?);
        notation.extend(&Notation::of(&model)?);
        Ok(model)
    };
    let mut merged = load(&args.models[0])?;
    for path in &args.models[1..] {
        let other = load(path)?;
        merged.merge(&other).with_context(|| path.display().to_string())?;
    }
    history.store(&mut merged)?;
    notation.store(&mut merged);
    model_file::save(&mut merged, &args.output)
}

/// `merge -o *.ksgd` takes the first model for the output, and would lose it. The other models
/// then follow it directly, and it was not itself merged from any of them.
fn refuse_glob(args: &args::Merge, names: &[String]) -> Result<()> {
    let (words, output) = (std::env::args_os().collect::<Vec<_>>(), &args.output);
    let is_before_a_model =
        |pair: &[_]| *output == pair[0] && args.models.iter().any(|x| *x == pair[1]);
    if !output.is_file()
        || !words.windows(2).any(is_before_a_model)
        || args.models.iter().any(|model| is_same_file(model, output))
    {
        return Ok(());
    }
    let Ok(earlier) = Regression::load(output) else { return Ok(()) };
    if History::of(&earlier)?.merged_from.iter().any(|name| names.contains(name)) {
        return Ok(());
    }
    Err(wrong_call(format!(
        "--output: {} is a model that was not merged from these; to replace it, give --output last",
        output.display()
    )))
}
