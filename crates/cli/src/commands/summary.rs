//! `ksgd summary`

use anyhow::Result;

use crate::output::{Content, Output, check_outputs};
use crate::{args, model_file};

pub fn run(args: &args::Summary) -> Result<()> {
    check_outputs([(Content::Coefficients, args.report.plot_coefficients.as_ref())], &[])?;
    let summary = model_file::load(&args.model, None)?.summary()?;
    Output::standard().write(args.report.of(&summary)?.as_bytes())
}
