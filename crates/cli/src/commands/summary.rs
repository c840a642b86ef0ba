//! `ksgd summary`

use anyhow::Result;

use crate::output::Output;
use crate::recipe::Model;
use crate::{args, report};

pub fn run(args: &args::Summary) -> Result<()> {
    Output::standard().write(report::of(&Model::load(&args.model, None)?, args.json)?.as_bytes())
}
