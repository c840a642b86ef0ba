//! `cargo xtask verify`: every solver against a reference that shares no code with it.

mod algorithm1;
mod check;
mod full;
mod glm;
mod gradient;
mod lemma3;
mod reduced;
mod sketch;
mod small;
mod sparse;

use anyhow::{Result, ensure};

use self::check::Check;

type Family = (&'static str, fn() -> Result<Vec<Check>>);

const FAMILIES: &[Family] = &[
    ("full", full::checks),
    ("reduced", reduced::checks),
    ("gradient", gradient::checks),
    ("sketch", sketch::checks),
    ("sparse", sparse::checks),
    ("glm", glm::checks),
    ("small", small::checks),
];

#[derive(clap::Args)]
pub struct Arguments {
    /// Run only the families whose name contains this
    #[arg(default_value = "")]
    family: String,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let (mut passed, mut failed) = (0, 0);
    println!("{:<72} {:>9} {:>9}", "case", "error", "bound");
    for (name, checks) in FAMILIES.iter().filter(|(name, _)| name.contains(&arguments.family)) {
        for check in checks()? {
            let (count, mark) =
                if check.passes() { (&mut passed, "") } else { (&mut failed, "  MISS") };
            *count += 1;
            println!(
                "{:<72} {:>9.1e} {:>9.1e}{mark}",
                format!("{name}: {}", check.case),
                check.error,
                check.bound
            );
        }
    }
    println!("verify: {passed} passed, {failed} failed");
    ensure!(passed + failed > 0, "no family is named like {:?}", arguments.family);
    ensure!(failed == 0, "{failed} cases missed their bound");
    Ok(())
}
