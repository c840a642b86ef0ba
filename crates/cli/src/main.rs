//! The `ksgd` program: linear regression on files and pipes of any length.

mod args;
mod classes;
mod commands;
mod failure;
mod fit_tables;
mod history;
mod identifiers;
mod kept;
mod model_file;
mod model_options;
mod output;
mod plot;
mod predictions;
mod progress;
mod report;
mod residuals;
mod signals;
mod sources;
mod text;
mod trainer;
mod values;

use std::process::ExitCode;

use clap::Parser;

use crate::args::Command;

fn main() -> ExitCode {
    let outcome = match Command::parse() {
        Command::Fit(args) => commands::fit::run(&args),
        Command::Predict(args) => commands::predict::run(&args),
        Command::Score(args) => commands::score::run(&args),
        Command::Summary(args) => commands::summary::run(&args),
        Command::Path(args) => commands::path::run(&args),
        Command::Merge(args) => commands::merge::run(&args),
        Command::Rolling(args) => commands::rolling::run(&args),
        Command::Compare(args) => commands::compare::run(&args),
    };
    let status = outcome.map_or_else(|error| failure::report(&error), |()| ExitCode::SUCCESS);
    signals::pass_on();
    status
}
