//! `auto` where a default is most likely to fail: other splits, few rows, sorted rows, and the widths
//! either side of each change in its method.

use std::path::Path;

use anyhow::Result;
use ksgd::{Batch, Options, Regression, Solver};
use ksgd_testdata::{Table, load};

use super::Arguments;
use super::hindsight::{cached, ridge};
use super::problem::{EXACT_COLUMNS, Features, Problem, WIDTH, by_target, matrix};
use super::report::{Losses, Verdict, figure};

/// The most columns for which `auto` is always least squares.
const UNGUARDED_COLUMNS: usize = 50;
/// The width at which the count of rows is varied.
const SHORT_WIDTH: usize = 256;
/// The rows of a problem that is about as wide as the exact method goes.
const WIDEST_ROWS: usize = 3000;
/// Ridge clearly beats the mean if it has at most this share of its loss.
const CLEARLY: f64 = 0.9;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Study {
    /// The usual problems, with each seed's own split and random features
    Seeds,
    /// From half as many rows as columns to four times as many
    Rows,
    /// 50 and 51 columns
    Guard,
    /// 4,096 and 4,097 columns
    Switch,
    /// 4,097 columns, sorted by the target
    Sorted,
    /// 4,097 radial basis features
    Bumps,
}

#[derive(Clone, Copy)]
struct Case {
    features: Features,
    columns: usize,
    /// At most so many, drawn at random.
    rows: usize,
}

impl Study {
    fn name(self) -> &'static str {
        ["seeds", "rows", "guard", "switch", "sorted", "bumps"][self as usize]
    }

    fn cases(self) -> Vec<Case> {
        let relu = |columns, rows| Case { features: Features::Relu, columns, rows };
        let wide = relu(EXACT_COLUMNS + 1, WIDEST_ROWS);
        match self {
            Self::Seeds => {
                Features::USUAL.map(|features| Case { features, ..relu(WIDTH, usize::MAX) }).into()
            }
            Self::Rows => {
                [1, 2, 4, 8].map(|halves| relu(SHORT_WIDTH, halves * SHORT_WIDTH / 2)).into()
            }
            Self::Guard => {
                [0, 1].map(|more| relu(UNGUARDED_COLUMNS + more, 20 * UNGUARDED_COLUMNS)).into()
            }
            Self::Switch => vec![relu(EXACT_COLUMNS, WIDEST_ROWS), wide],
            Self::Sorted => vec![wide],
            Self::Bumps => vec![Case { features: Features::Bumps, ..wide }],
        }
    }

    /// The widest problems take too long for more than one seed.
    fn seeds(self, asked: u64) -> u64 {
        if matches!(self, Self::Seeds | Self::Rows | Self::Guard) { asked } else { 1 }
    }

    fn order(self, rows: &Table) -> Table {
        if self == Self::Sorted { rows.select(by_target(&rows.y)) } else { rows.shuffled(4) }
    }
}

struct Outcome {
    study: Study,
    excess: f64,
    is_clear: bool,
}

pub fn run(
    dir: &Path,
    sets: &[&str],
    studies: &[Study],
    &Arguments { seeds, within, .. }: &Arguments,
    options: &Options,
) -> Result<Vec<Verdict>> {
    let mut outcomes = Vec::new();
    println!("\nexcess loss of {} (* where ridge does not clearly beat the mean)", options.method);
    for name in sets {
        let set = load(dir, name)?;
        for &study in studies {
            let mut line = format!("{:<32}", format!("{name}, {}", study.name()));
            for seed in 0..study.seeds(seeds) {
                for case in study.cases() {
                    let raw = Problem::raw(&set, seed).thinned(case.rows).within(within);
                    let problem = raw.with(case.features, case.columns, seed);
                    let outcome = measure(study, &problem, within.is_infinite(), options)?;
                    line += &format!(
                        " {:>7}{}",
                        figure(outcome.excess),
                        if outcome.is_clear { ' ' } else { '*' }
                    );
                    outcomes.push(outcome);
                }
            }
            println!("{line}");
        }
    }
    Ok(verdicts(&outcomes, studies))
}

fn measure(study: Study, problem: &Problem, is_whole: bool, options: &Options) -> Result<Outcome> {
    let inputs = [&problem.train.x[..], &problem.train.y, &problem.test.y];
    // With all its held-out rows, the training rows tell a problem from every other.
    let inputs = &inputs[..if is_whole { 2 } else { 3 }];
    let best = cached("ridge", inputs, || ridge(&problem.standardised()))?;
    let (rows, mut model) = (study.order(&problem.train), Regression::new(options.clone())?);
    model.fit(Batch::new(matrix(&rows), &rows.y))?;
    let loss = problem.loss(&model.predict_batch(matrix(&problem.test).into())?);
    Ok(Outcome { study, excess: super::excess(loss, best), is_clear: best <= CLEARLY })
}

fn verdicts(outcomes: &[Outcome], studies: &[Study]) -> Vec<Verdict> {
    let losses = |wanted: &dyn Fn(&Outcome) -> bool| {
        Losses::new(outcomes.iter().filter(|outcome| wanted(outcome)).map(|outcome| outcome.excess))
    };
    let mut verdicts = Vec::new();
    println!("\n{:<12} {:>8} {:>8}", "study", "problems", "median");
    for &study in studies {
        let Some(all) = losses(&|outcome| outcome.study == study) else { continue };
        println!("{:<12} {:>8} {:>8}", study.name(), all.count(), figure(all.median()));
        if study == Study::Seeds {
            verdicts.push(Verdict::at_most("auto, seeds: median".into(), all.median(), 0.005));
        }
        if let Some(clear) = losses(&|outcome| outcome.study == study && outcome.is_clear) {
            let what = format!(
                "auto, {}: worst of the {} that ridge clearly wins",
                study.name(),
                clear.count()
            );
            verdicts.push(Verdict::at_most(what, clear.worst(), 1.0));
        }
    }
    if let Some(all) = losses(&|_| studies.len() > 1) {
        verdicts.push(Verdict::at_most(
            "auto, all these studies: median".into(),
            all.median(),
            0.005,
        ));
    }
    verdicts
}
