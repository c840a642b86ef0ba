//! `cargo xtask install-check`: installs ksgd in each way that users do, outside the checkout, and
//! runs a fit. The routes through git see only what is committed. Nothing is published.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::shell::{output, root, run};
use crate::test::{environment, target};

const VERSION: &str = env!("CARGO_PKG_VERSION");
const PUBLISHED: [&str; 5] = ["ksgd-kernels", "ksgd", "ksgd-chart", "ksgd-data", "ksgd-cli"];
const PYTHON_FIT: &str = "import ksgd, sys
assert ksgd.__file__.startswith(sys.prefix), ksgd.__file__
model = ksgd.KSGDRegressor().fit([[1], [2], [3]], [3, 5, 7])
assert abs(model.predict([[10]])[0] - 21) < 1e-9";

type Route = (&'static str, fn(&Path) -> Result<()>);

const ROUTES: [Route; 6] = [
    ("packaged-crates", packaged_crates),
    ("git-dependency", |folder| depend(folder, &format!("ksgd = {{ git = {:?} }}", git_url()))),
    ("cargo-install", cargo_install),
    ("wheel", |folder| pip_install(folder, &distribution(folder, &["build", "--release"])?)),
    ("sdist", |folder| pip_install(folder, &distribution(folder, &["sdist"])?)),
    ("pip-git", |folder| pip_install(folder, Path::new(&format!("git+{}", git_url())))),
];

#[derive(clap::Args)]
pub struct Arguments {
    /// Try only the routes whose name contains this
    #[arg(default_value = "")]
    route: String,
}

pub fn run_all(arguments: &Arguments) -> Result<()> {
    let routes: Vec<_> =
        ROUTES.iter().filter(|(name, _)| name.contains(&arguments.route)).collect();
    ensure!(!routes.is_empty(), "no route is named like {:?}", arguments.route);
    for (name, route) in routes {
        forget_own_crates()?;
        route(tempfile::tempdir()?.path()).with_context(|| format!("route {name}"))?;
        println!("{name}: installed, and ran a fit");
    }
    Ok(())
}

/// Cargo cannot tell one commit or archive of a version from another, and would reuse the old build.
fn forget_own_crates() -> Result<()> {
    let mut clean = command("cargo", root());
    clean.args(["clean", "--quiet", "--release", "--package", "ksgd-python"]);
    run(clean.args(PUBLISHED.iter().flat_map(|name| ["--package", name])))
}

fn git_url() -> String {
    format!("file://{}", root().display())
}

/// A command in `folder`. The routes share a build folder, so that dependencies compile once.
fn command(program: impl AsRef<std::ffi::OsStr>, folder: &Path) -> Command {
    let mut command = Command::new(program);
    command
        .current_dir(folder)
        .env("CARGO_TARGET_DIR", target().join("install"))
        .env_remove("RUSTFLAGS");
    command
}

/// Runs the `stream` example as a crate of its own, with cargo's default release profile.
fn depend(folder: &Path, dependency: &str) -> Result<()> {
    let user = folder.join("user");
    fs::create_dir_all(user.join("src"))?;
    fs::copy(root().join("crates/solvers/examples/stream.rs"), user.join("src/main.rs"))?;
    let package = "[package]\nname = \"user\"\nedition = \"2024\"\n";
    let dependencies =
        format!("[dependencies]\nrand = \"0.10\"\nrand_distr = \"0.6\"\n{dependency}\n");
    fs::write(user.join("Cargo.toml"), format!("{package}{dependencies}"))?;
    run(command("cargo", &user).args(["run", "--quiet", "--release"]))
}

fn packaged_crates(folder: &Path) -> Result<()> {
    let mut dependency = format!("ksgd = \"{VERSION}\"\n[patch.crates-io]\n");
    let mut package = command("cargo", root());
    package.args(["package", "--quiet", "--no-verify", "--allow-dirty"]);
    run(package.args(PUBLISHED.iter().flat_map(|name| ["--package", name])))?;
    for name in &PUBLISHED[..2] {
        let archive = target().join(format!("install/package/{name}-{VERSION}.crate"));
        run(command("tar", folder).arg("xzf").arg(archive))?;
        dependency += &format!("{name} = {{ path = \"../{name}-{VERSION}\" }}\n");
    }
    depend(folder, &dependency)
}

fn cargo_install(folder: &Path) -> Result<()> {
    let install =
        ["install", "--quiet", "--locked", "--root", ".", "--git", &git_url(), "ksgd-cli"];
    run(command("cargo", folder).args(install))?;
    fs::write(folder.join("line.csv"), "x,y\n1,3\n2,5\n3,7\n")?;
    let fit = output(command(folder.join("bin/ksgd"), folder).args(["fit", "line.csv", "--json"]))?;
    let slope = serde_json::from_str::<serde_json::Value>(&fit)?["coefficients"]["x"].as_f64();
    ensure!(slope.is_some_and(|slope| (slope - 2.0).abs() < 1e-9), "a wrong fit: {fit}");
    Ok(())
}

/// Has maturin make one file, and returns its path.
fn distribution(folder: &Path, arguments: &[&str]) -> Result<PathBuf> {
    let (requirements, out) = (folder.join("requirements.txt"), folder.join("dist"));
    fs::write(&requirements, "maturin>=1.9,<2\n")?;
    let maturin = environment("maturin", &requirements)?.with_file_name("maturin");
    run(command(maturin, root()).args(arguments).arg("--out").arg(&out))?;
    Ok(fs::read_dir(out)?.next().context("maturin made no file")??.path())
}

fn pip_install(folder: &Path, requirement: &Path) -> Result<()> {
    run(command("python3", folder).args(["-m", "venv", "venv"]))?;
    let python = folder.join("venv/bin/python");
    run(command(&python, folder)
        .args(["-m", "pip", "install", "--quiet", "--no-compile"])
        .arg(requirement))?;
    run(command(&python, folder).args(["-c", PYTHON_FIT]))
}
