//! `ksgd summary`

use anyhow::Result;

use crate::output::Output;
use crate::{args, model_file, report};

pub fn run(args: &args::Summary) -> Result<()> {
    let summary = model_file::load(&args.model, None)?.summary()?;
    Output::standard().write(report::of(&summary, args.json).as_bytes())
}
