//! `ksgd summary`

use anyhow::Result;

use crate::output::{Content, Output, check_outputs};
use crate::{args, model_file};

pub fn run(args: &args::Summary) -> Result<()> {
    check_outputs([(Content::Coefficients, args.report.plot_coefficients.as_ref())], &[])?;
    let mut model = model_file::load(&args.model, None)?;
    if let Some(alpha) = args.alpha {
        model.set_penalty(alpha, args.standardize)?;
    }
    args.report.check(model.options())?;
    Output::standard().write(args.report.of_model(&model)?.text.as_bytes())
}
