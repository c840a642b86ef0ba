//! `cargo xtask accuracy`: one pass with default options, against batch ridge tuned in hindsight.
//!
//! The excess loss is 0 for a fit as good as that ridge, and 1 for one no better than the mean.

mod classes;
mod default;
mod hindsight;
mod problem;
mod report;
mod sparse;

use std::cell::LazyCell;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use ksgd::{Batch, Method, Options, Regression, Solver};
use ksgd_testdata::{DENSE_SETS, SparseTable, Table, load, shared_dir};

use self::default::Study;
use self::hindsight::cached;
use self::problem::{Features, Problem, WIDTH, matrix};
use self::report::Verdict;

/// The defaults were chosen on these sets alone.
const TUNING_SETS: [&str; 7] =
    ["appliances", "blogfeedback_train", "california", "casp", "gas", "naval", "trump_approval"];

#[derive(clap::Args)]
pub struct Arguments {
    /// Run only the sets whose name contains one of these
    sets: Vec<String>,
    /// Run only the dense sets on which defaults may be chosen
    #[arg(long)]
    tuning: bool,
    /// Run only these methods, at any width
    #[arg(long, value_delimiter = ',')]
    methods: Vec<Method>,
    /// Run only these kinds of features
    #[arg(long, value_delimiter = ',')]
    features: Vec<Features>,
    /// Run these harder studies of `auto` in place of the comparison of methods; all, if none is named
    #[arg(long, value_delimiter = ',', num_args = 0..=1, value_name = "STUDIES")]
    hard: Option<Vec<Study>>,
    /// How many seeds the harder studies have
    #[arg(long, default_value_t = 3)]
    seeds: u64,
    /// Leave out of the harder studies the held-out rows that lie so many standard deviations out
    #[arg(long, default_value_t = f64::INFINITY, hide_default_value = true)]
    within: f64,
    /// Give the dense problems as sparse rows
    #[arg(long)]
    sparse: bool,
    /// Give every method this option in place of its default
    #[arg(long, value_name = "NAME=VALUE")]
    option: Vec<String>,
    /// Run only the sets of classes
    #[arg(long)]
    classes: bool,
    /// A Python that has Vowpal Wabbit, for the sets of classes
    #[arg(long)]
    python: Option<std::path::PathBuf>,
}

#[derive(Clone, Copy, PartialEq)]
enum Entrant {
    Default(Method),
    /// On standardised columns, with its best step for each problem.
    TunedAdaGrad,
}

#[derive(Clone, Copy, PartialEq)]
enum Order {
    Shuffled,
    File,
}

struct Outcome {
    entrant: Entrant,
    order: Order,
    tuning: bool,
    widened: bool,
    excess: f64,
}

impl Entrant {
    fn name(self) -> &'static str {
        match self {
            Self::Default(method) => method.name(),
            Self::TunedAdaGrad => "adagrad*",
        }
    }
}

impl Order {
    const BOTH: [Self; 2] = [Self::Shuffled, Self::File];

    fn name(self) -> &'static str {
        ["shuffled", "file order"][self as usize]
    }
}

impl Arguments {
    fn wants_set(&self, name: &str) -> bool {
        (self.sets.is_empty() || self.sets.iter().any(|part| name.contains(part)))
            && (!self.tuning || TUNING_SETS.contains(&name))
    }

    fn entrants(&self) -> Vec<Entrant> {
        // `auto` is `full` at these widths, and `rada-vr` needs many passes.
        let usual = Method::ALL.iter().filter(|m| !matches!(m, Method::Full | Method::RadaVr));
        let methods =
            if self.methods.is_empty() { usual.copied().collect() } else { self.methods.clone() };
        methods.into_iter().map(Entrant::Default).chain([Entrant::TunedAdaGrad]).collect()
    }

    /// Unless asked for by name, the methods that are slow on wide rows are left out there.
    fn affords(&self, method: Method, columns: usize) -> bool {
        let widest = match method {
            Method::AdaFull | Method::AdaLr => 12,
            Method::RadaGrad => 32,
            _ => usize::MAX,
        };
        columns <= widest || !self.methods.is_empty()
    }

    fn options(&self, method: Method) -> Result<Options> {
        let mut options = Options::of(method);
        for setting in &self.option {
            let (name, value) = setting.split_once('=').context("--option takes NAME=VALUE")?;
            options.set(name, value)?;
        }
        Ok(options)
    }
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let Some(dir) = shared_dir("the accuracy benchmark") else { return Ok(()) };
    let dense: Vec<_> = DENSE_SETS.into_iter().filter(|name| arguments.wants_set(name)).collect();
    let sparse: Vec<_> =
        sparse::SETS.into_iter().filter(|name| arguments.wants_set(name)).collect();
    ensure!(arguments.classes || dense.len() + sparse.len() > 0, "no set is named like that");
    let mut verdicts = match &arguments.hard {
        _ if arguments.classes => Vec::new(),
        None => compare_methods(arguments, &dir, &dense, &sparse)?,
        Some(studies) => {
            let studies = if studies.is_empty() { Study::value_variants() } else { studies };
            let options = arguments.options(Method::Auto)?;
            let mut verdicts = default::run(&dir, &dense, studies, arguments, &options)?;
            for name in sparse.iter().filter(|_| studies.contains(&Study::Switch)) {
                verdicts.extend(sparse::around_the_switch(&dir, name, &options)?);
            }
            verdicts
        }
    };
    let is_whole = arguments.sets.is_empty() && arguments.methods.is_empty() && !arguments.tuning;
    if arguments.classes || is_whole && arguments.hard.is_none() {
        verdicts.extend(classes::run(&dir, arguments.python.clone(), &|name| {
            arguments.wants_set(name)
        })?);
    }
    println!();
    verdicts.iter().for_each(Verdict::print);
    let missed = verdicts.iter().filter(|verdict| !verdict.met).count();
    println!("accuracy: {} targets met, {missed} missed", verdicts.len() - missed);
    Ok(())
}

fn compare_methods(
    arguments: &Arguments,
    dir: &Path,
    dense: &[&str],
    sparse: &[&str],
) -> Result<Vec<Verdict>> {
    let (entrants, mut outcomes) = (arguments.entrants(), Vec::new());
    if !dense.is_empty() {
        let names: String =
            entrants.iter().map(|entrant| format!(" {:>8}", entrant.name())).collect();
        println!("{:<40}{names}", "excess loss (* tuned for each problem)");
        let kinds =
            if arguments.features.is_empty() { &Features::USUAL[..] } else { &arguments.features };
        for name in dense {
            let raw = Problem::raw(&load(dir, name)?, 0);
            for &features in kinds {
                outcomes.extend(contest(arguments, name, features, &raw.with(features, WIDTH, 0))?);
            }
        }
        report::print_summary(&outcomes, &entrants);
    }
    let mut verdicts = report::verdicts(&outcomes);
    let is_entered = |&method: &Method| entrants.contains(&Entrant::Default(method));
    if let Some(method) = [Method::Auto, Method::Reduced].into_iter().find(is_entered) {
        for name in sparse {
            verdicts.extend(sparse::run(dir, name, &arguments.options(method)?)?);
        }
    }
    Ok(verdicts)
}

/// If no penalty beats the mean, the loss itself stands in, so that 1 still means the mean.
fn excess(loss: f64, best: f64) -> f64 {
    let best = if best < 1.0 { best } else { 0.0 };
    (loss - best) / (1.0 - best)
}

/// Runs every entrant on one problem in both orders, and prints a line for each order.
fn contest(
    arguments: &Arguments,
    set: &str,
    features: Features,
    problem: &Problem,
) -> Result<Vec<Outcome>> {
    let standard = LazyCell::new(|| problem.standardised());
    let inputs = [&problem.train.x[..], &problem.train.y];
    let best = cached("ridge", &inputs, || hindsight::ridge(&standard))?;
    let mut outcomes = Vec::new();
    for order in Order::BOTH {
        let arrange =
            |rows: &Table| if order == Order::File { rows.clone() } else { rows.shuffled(4) };
        let rows = arrange(&problem.train);
        let mut line = format!("{:<40}", format!("{set}, {}, {}", features.name(), order.name()));
        for entrant in arguments.entrants() {
            let loss = match entrant {
                Entrant::Default(method) if !arguments.affords(method, rows.columns) => {
                    line += &format!(" {:>8}", "-");
                    continue;
                }
                Entrant::Default(method) => {
                    let model = Regression::new(arguments.options(method)?)?;
                    // A fit that diverges is worse than any other.
                    predict(model, &rows, &problem.test, arguments.sparse)
                        .map_or(f64::INFINITY, |p| problem.loss(&p))
                }
                Entrant::TunedAdaGrad => cached(order.name(), &inputs, || {
                    hindsight::adagrad(&standard, &arrange(&standard.train))
                })?,
            };
            let excess = excess(loss, best);
            line += &format!(" {:>8}", report::figure(excess));
            let (tuning, widened) = (TUNING_SETS.contains(&set), features != Features::Raw);
            outcomes.push(Outcome { entrant, order, tuning, widened, excess });
        }
        println!("{line}");
    }
    Ok(outcomes)
}

fn predict(mut model: Regression, train: &Table, test: &Table, sparse: bool) -> Result<Vec<f64>> {
    if sparse {
        learn(&mut model, train.columns, sparse::batch(&SparseTable::from_dense(train))?)?;
    } else {
        learn(&mut model, train.columns, Batch::new(matrix(train), &train.y))?;
    }
    Ok(model.predict_batch(matrix(test).into())?)
}

fn learn(model: &mut Regression, columns: usize, batch: Batch<'_>) -> Result<()> {
    model.grow(columns)?;
    model.learn_batch(batch)?;
    while model.end_pass()? {
        model.learn_batch(batch)?;
    }
    Ok(())
}
