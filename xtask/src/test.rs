//! `cargo xtask test`: the Rust tests, then the Python tests.

use std::env::consts::{DLL_PREFIX, DLL_SUFFIX};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use crate::shell::{root, run};

const WHOLE_WORKSPACE: [&str; 3] = ["--release", "--workspace", "--all-features"];

#[derive(clap::Args)]
pub struct Arguments {
    /// Run only the Python tests
    #[arg(long)]
    python: bool,
    /// Arguments for pytest, after `--`
    #[arg(last = true)]
    pytest: Vec<String>,
}

pub fn run_all(arguments: &Arguments) -> Result<()> {
    let requirements = root().join("crates/python/tests/requirements.txt");
    // pip waits for the network while the compiler works.
    let installing = std::thread::spawn(move || environment("venv", &requirements));
    // With the tests in the same build, the extension module shares their compiled dependencies.
    let package = build_package(&[&WHOLE_WORKSPACE[..], &["--lib", "--bins", "--tests"]].concat());
    let python = installing.join().expect("installing does not panic");
    let package = package?;
    if !arguments.python {
        run(cargo().arg("test").args(WHOLE_WORKSPACE))?;
    }
    run(Command::new(python?)
        .args(["-m", "pytest"])
        .args(&arguments.pytest)
        .env("PYTHONPATH", package)
        .env("KSGD_PROGRAM", program())
        .current_dir(root()))
}

/// Runs `cargo build` with these arguments, which must include the extension module in release
/// form, and returns the folder to put on `PYTHONPATH` for `import ksgd`.
pub fn build_package(arguments: &[&str]) -> Result<PathBuf> {
    run(cargo().arg("build").args(arguments))?;
    let package = target().join("python/ksgd");
    if package.exists() {
        fs::remove_dir_all(&package)?;
    }
    fs::create_dir_all(&package)?;
    for entry in fs::read_dir(root().join("crates/python/ksgd"))? {
        let entry = entry?;
        if entry.file_type()?.is_file() {
            fs::copy(entry.path(), package.join(entry.file_name()))?;
        }
    }
    let library = target().join(format!("release/{DLL_PREFIX}ksgd_python{DLL_SUFFIX}"));
    let module = package.join(if cfg!(windows) { "_core.pyd" } else { "_core.abi3.so" });
    fs::copy(&library, module).with_context(|| format!("could not copy {}", library.display()))?;
    Ok(target().join("python"))
}

/// The interpreter of the virtual environment `target/NAME`, which is brought up to date with
/// `requirements`.
pub fn environment(name: &str, requirements: &Path) -> Result<PathBuf> {
    let folder = target().join(name);
    let python = folder.join(if cfg!(windows) { "Scripts/python.exe" } else { "bin/python" });
    let (wanted, record) = (fs::read_to_string(requirements)?, folder.join("requirements.txt"));
    if python.exists() && fs::read_to_string(&record).is_ok_and(|installed| installed == wanted) {
        return Ok(python);
    }
    let system = if cfg!(windows) { "python" } else { "python3" };
    run(Command::new(system).args(["-m", "venv", "--clear"]).arg(&folder))
        .context("this needs Python 3.11 or later, with its venv module")?;
    run(Command::new(&python)
        .args([
            "-m",
            "pip",
            "install",
            "--quiet",
            "--no-compile",
            "--disable-pip-version-check",
            "-r",
        ])
        .arg(requirements))?;
    fs::write(record, wanted)?;
    Ok(python)
}

/// Where a release build leaves the `ksgd` program.
pub fn program() -> PathBuf {
    target().join("release/ksgd").with_extension(std::env::consts::EXE_EXTENSION)
}

fn cargo() -> Command {
    let mut command = Command::new(std::env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    command.current_dir(root());
    // `cargo run` set these for xtask. A build script that watches one would run again.
    for (name, _) in std::env::vars_os() {
        let is_ours =
            |name: &str| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_");
        if name.to_str().is_some_and(is_ours) {
            command.env_remove(name);
        }
    }
    command
}

/// Cargo's build folder.
pub fn target() -> PathBuf {
    let chosen = std::env::var_os("CARGO_TARGET_DIR");
    root().join(chosen.unwrap_or_else(|| "target".into()))
}
