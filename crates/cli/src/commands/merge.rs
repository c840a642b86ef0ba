//! `ksgd merge`

use anyhow::{Context, Result};
use ksgd::Solver;

use crate::args;
use crate::output::check_model_output;
use crate::recipe::Model;

pub fn run(args: &args::Merge) -> Result<()> {
    check_model_output(Some(&args.output), &[])?;
    let mut merged = Model::load(&args.models[0], None)?;
    for path in &args.models[1..] {
        let other = Model::load(path, None)?;
        (merged.recipe.merge(&other.recipe).context("cannot merge"))
            .and_then(|()| Ok(merged.regression.merge(&other.regression)?))
            .with_context(|| path.display().to_string())?;
    }
    merged.save(&args.output)
}
