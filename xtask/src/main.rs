//! Project automation. Run it as `cargo xtask COMMAND`.

mod accuracy;
mod bench;
mod install;
mod profile;
mod reproduce;
mod shell;
mod soak;
mod tables;
mod test;
mod verify;

use clap::Parser;

#[derive(Parser)]
#[command(name = "cargo xtask")]
enum Command {
    /// Run the Rust tests, then the Python tests
    Test(test::Arguments),
    /// Check the kernels and solvers against dense references
    Verify(verify::Arguments),
    /// Compare one pass of each method with batch ridge on the shared data sets
    Accuracy(accuracy::Arguments),
    /// Time every case beside its rivals
    Bench(bench::Arguments),
    /// Draw the README's figure from a saved run of `bench --peers`
    Figure(bench::figure::Arguments),
    /// Print the hot spots of one benchmark case
    Profile(profile::Arguments),
    /// Learn a billion rows, watching for drift, stalls, slowdown and growth in memory
    Soak(soak::Arguments),
    /// Install the crates, the program and the Python package in every way, and run a fit
    InstallCheck(install::Arguments),
    /// Rerun the experiments of both papers, for docs/experiments.md
    Reproduce(reproduce::Arguments),
}

fn main() -> anyhow::Result<()> {
    match Command::parse() {
        Command::Test(arguments) => test::run_all(&arguments),
        Command::Verify(arguments) => verify::run(&arguments),
        Command::Accuracy(arguments) => accuracy::run(&arguments),
        Command::Bench(arguments) => bench::run(&arguments),
        Command::Figure(arguments) => bench::figure::run(&arguments),
        Command::Soak(arguments) => soak::run(&arguments),
        Command::InstallCheck(arguments) => install::run_all(&arguments),
        Command::Profile(arguments) => profile::run(&arguments),
        Command::Reproduce(arguments) => reproduce::run(&arguments),
    }
}
