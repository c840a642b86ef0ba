//! Classes: one default pass of logistic regression on raw columns, against the batch fit with the
//! best ridge penalty in hindsight, and on sparse rows against Vowpal Wabbit.

use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};
use ksgd::{
    Alpha, Batch, ClassScore, Family, Method, Options, Regression, Rows, Solver, SparseRows,
};
use ksgd_testdata::{Records, SparseTable, Table, load_svmlight, permutation};

use super::hindsight::cached;
use super::report::{Verdict, figure};
use crate::shell::root;

/// Each set, and whether the defaults were chosen on it.
const DENSE: [(&str, bool); 8] = [
    ("adult", true),
    ("spambase", true),
    ("electricity", true),
    ("shuttle", true),
    ("bank", false),
    ("magic", false),
    ("mammography", false),
    ("letter", false),
];
const SPARSE: [(&str, bool); 18] = [
    ("sms", true),
    ("news20 comp", true),
    ("news20 sci", true),
    ("clothing_reviews five", true),
    ("clothing_reviews low", true),
    ("adult pairs", true),
    ("bank pairs", true),
    ("magic pairs", true),
    ("flights levels", true),
    ("news20 rec", false),
    ("news20 talk", false),
    ("clothing_reviews three", false),
    ("spambase pairs", false),
    ("electricity pairs", false),
    ("mammography pairs", false),
    ("shuttle pairs", false),
    ("letter pairs", false),
    ("bemtpl97 pairs", false),
];
const ORDERS: [&str; 2] = ["shuffled", "file order"];
const DENSE_METHODS: [Method; 3] = [Method::Auto, Method::Sketch, Method::Reduced];

/// The excess losses of the entrants on one set in one order. The default comes first.
struct Outcome {
    is_tuning: bool,
    order: &'static str,
    excess: Vec<f64>,
}

/// The training rows in each order, and the fifth of the rows that is held out.
fn split(rows: usize) -> ([Vec<usize>; 2], Vec<usize>) {
    let mut shuffled = permutation(rows, 1);
    let test = shuffled.split_off(rows - rows / 5);
    let mut in_order = shuffled.clone();
    in_order.sort_unstable();
    ([shuffled, in_order], test)
}

fn records(dir: &Path, name: &str) -> Result<(Records, Vec<f64>)> {
    let mut records = Records::load(dir, name)?;
    let is_positive = |cell: &String| match name {
        "letter" => "AEIOU".contains(cell.as_str()),
        "flights" => cell.parse().is_ok_and(|minutes: f64| minutes > 15.0),
        _ => cell != "0",
    };
    let y = records.take("").iter().map(|cell| f64::from(is_positive(cell))).collect();
    if name == "flights" {
        ["dep_delay", "air_time"].into_iter().for_each(|known_later| _ = records.take(known_later));
    }
    Ok((records, y))
}

fn sparse_set(dir: &Path, name: &str) -> Result<SparseTable> {
    let (file, kind) = name.split_once(' ').unwrap_or((name, ""));
    let positives = match kind {
        "pairs" | "levels" => {
            let (records, y) = records(dir, file)?;
            return Ok(records.indicators(&y, kind == "pairs"));
        }
        "comp" => 1.0..=5.0,
        "rec" => 7.0..=10.0,
        "sci" => 11.0..=14.0,
        "talk" => 16.0..=19.0,
        "five" => 5.0..=5.0,
        "three" => 3.0..=3.0,
        "low" => 1.0..=2.0,
        _ => 1.0..=1.0,
    };
    let mut table = load_svmlight(dir, file)?;
    table.y.iter_mut().for_each(|y| *y = f64::from(positives.contains(y)));
    Ok(table)
}

fn dense_batch(table: &Table) -> Result<Batch<'_>> {
    Ok(Batch::new(Rows::dense(&table.x, table.columns)?, &table.y))
}

fn sparse_batch(table: &SparseTable) -> Result<Batch<'_>> {
    Ok(Batch::new(SparseRows::new(&table.offsets, &table.indices, &table.values)?, &table.y))
}

fn log_loss(targets: &[f64], probabilities: impl IntoIterator<Item = f64>) -> f64 {
    let mut score = ClassScore::default();
    let is_sound =
        targets.iter().zip(probabilities).all(|(&y, p)| score.add(&[y], &[p], 1.0).is_ok());
    score
        .log_loss()
        .filter(|_| is_sound && score.rows() == targets.len() as u64)
        .unwrap_or(f64::INFINITY)
}

/// The held-out loss of the exact fit under `alpha`, or with none of one pass.
fn loss(
    method: Method,
    alpha: Option<f64>,
    columns: usize,
    [train, test]: [Batch<'_>; 2],
) -> Result<f64> {
    let options = Options {
        family: Family::Binomial,
        alpha: alpha.map(Alpha::Fixed),
        // The held-out loss has settled long before a wide search has.
        passes: alpha.map(|_| 40),
        ..Options::of(method)
    };
    let mut model = Regression::new(options)?;
    model.grow(columns)?;
    if alpha.is_some() { model.fit(train) } else { model.learn_batch(train) }?;
    Ok(log_loss(test.targets, model.predict_batch(test.rows)?))
}

/// Turns a loss into an excess: 0 at the best penalty, and 1 at the base rate.
fn scale(
    name: &str,
    method: Method,
    columns: usize,
    [train, test]: [Batch<'_>; 2],
) -> Result<impl Fn(f64) -> f64 + use<>> {
    let best = cached(&format!("logistic {name}"), &[train.targets], || {
        // The loss falls and then rises as the penalty weakens.
        let mut best = f64::INFINITY;
        for alpha in (0..15).map(|step| 3e3 * 10_f64.powf(-f64::from(step) / 2.0)) {
            match loss(method, Some(alpha), columns, [train, test]) {
                Ok(loss) if loss < best => best = loss,
                _ => break,
            }
        }
        best
    })?;
    let rate = train.targets.iter().sum::<f64>() / train.targets.len() as f64;
    let base = log_loss(test.targets, std::iter::repeat(rate));
    Ok(move |loss| (loss - best) / (base - best))
}

fn standardised(table: &Table) -> Table {
    let (mut scaled, rows) = (table.clone(), table.rows() as f64);
    for j in 0..table.columns {
        let column = || table.x.iter().skip(j).step_by(table.columns);
        let mean = column().sum::<f64>() / rows;
        let sd = (column().map(|x| (x - mean).powi(2)).sum::<f64>() / rows).sqrt();
        scaled
            .x
            .iter_mut()
            .skip(j)
            .step_by(table.columns)
            .for_each(|x| *x /= sd.max(f64::MIN_POSITIVE));
    }
    scaled
}

fn dense_contest(dir: &Path, name: &str) -> Result<[Vec<f64>; 2]> {
    let (records, y) = records(dir, name)?;
    let (raw, mut found) = (records.table(y), [Vec::new(), Vec::new()]);
    let ((orders, test), standard) = (split(raw.rows()), standardised(&raw));
    let [train, held_out] = [&orders[0], &test].map(|rows| standard.select(rows.iter().copied()));
    let excess =
        scale(name, Method::Full, raw.columns, [dense_batch(&train)?, dense_batch(&held_out)?])?;
    let test = raw.select(test);
    for (rows, found) in orders.into_iter().zip(&mut found) {
        let train = raw.select(rows);
        for method in DENSE_METHODS {
            found.push(excess(loss(
                method,
                None,
                raw.columns,
                [dense_batch(&train)?, dense_batch(&test)?],
            )?));
        }
    }
    Ok(found)
}

/// The held-out loss of one pass with each of its two settings.
fn vowpal_wabbit(python: &Path, train: &SparseTable, test: &SparseTable) -> Result<[f64; 2]> {
    let folder = root().join("target/accuracy");
    std::fs::create_dir_all(&folder)?;
    for (name, table) in [("train.vw", train), ("test.vw", test)] {
        let mut text = String::new();
        for (row, y) in table.y.iter().enumerate() {
            write!(text, "{} |", 2.0 * y - 1.0)?;
            table.entries(row).try_for_each(|(index, value)| write!(text, " {index}:{value}"))?;
            text.push('\n');
        }
        std::fs::write(folder.join(name), text)?;
    }
    let mut losses = [0.0; 2];
    for (loss, setting) in losses.iter_mut().zip(["", "--coin"]) {
        let learn = format!("-d train.vw -b 20 --loss_function logistic {setting} -f model.vw");
        let script = "import sys, vowpalwabbit\nfor run in sys.argv[1:]: vowpalwabbit.Workspace(run + ' --quiet').finish()";
        let predict = "-d test.vw -t -i model.vw --loss_function logistic -p predictions";
        let status = Command::new(python)
            .args(["-c", script, &learn, predict])
            .current_dir(&folder)
            .status()?;
        ensure!(status.success(), "Vowpal Wabbit failed");
        let text = std::fs::read_to_string(folder.join("predictions"))?;
        *loss = log_loss(
            &test.y,
            text.lines().map(|line| Family::Binomial.mean(line.parse().unwrap_or(f64::NAN))),
        );
    }
    Ok(losses)
}

fn sparse_contest(dir: &Path, name: &str, python: &Path) -> Result<[Vec<f64>; 2]> {
    let (all, mut found) = (sparse_set(dir, name)?, [Vec::new(), Vec::new()]);
    let (orders, test) = split(all.rows());
    let (orders, test) = (orders.map(|rows| all.select(rows)), all.select(test));
    let excess = scale(
        name,
        Method::Reduced,
        all.columns,
        [sparse_batch(&orders[0])?, sparse_batch(&test)?],
    )?;
    for (train, found) in orders.iter().zip(&mut found) {
        found.push(excess(loss(
            Method::Auto,
            None,
            all.columns,
            [sparse_batch(train)?, sparse_batch(&test)?],
        )?));
        found.extend(vowpal_wabbit(python, train, &test)?.map(&excess));
    }
    Ok(found)
}

fn contests(
    sets: &[(&str, bool)],
    entrants: [&str; 3],
    wanted: &dyn Fn(&str) -> bool,
    contest: impl Fn(&str) -> Result<[Vec<f64>; 2]>,
) -> Result<Vec<Outcome>> {
    let cells = |cells: &mut dyn Iterator<Item = String>| {
        cells.map(|cell| format!(" {cell:>9}")).collect::<String>()
    };
    println!(
        "\n{:<44}{}",
        "excess log loss (* defaults chosen on it)",
        cells(&mut entrants.into_iter().map(String::from))
    );
    let mut outcomes = Vec::new();
    for &(name, is_tuning) in sets.iter().filter(|(name, _)| wanted(name)) {
        for (order, excess) in ORDERS.into_iter().zip(contest(name)?) {
            let label = format!("{name}{}, {order}", if is_tuning { "*" } else { "" });
            println!("{label:<44}{}", cells(&mut excess.iter().map(|&it| figure(it))));
            outcomes.push(Outcome { is_tuning, order, excess });
        }
    }
    Ok(outcomes)
}

/// Each entrant's median, for each half of the sets in each order.
fn medians(outcomes: &[Outcome]) -> Vec<(String, [f64; 3])> {
    let mut found = Vec::new();
    for (half, is_tuning) in [("tuning half", true), ("other half", false)] {
        for order in ORDERS {
            let chosen: Vec<_> = outcomes
                .iter()
                .filter(|it| (it.is_tuning, it.order) == (is_tuning, order))
                .collect();
            let median = |entrant: usize| {
                let mut all: Vec<f64> = chosen.iter().map(|it| it.excess[entrant]).collect();
                all.sort_by(f64::total_cmp);
                (all[(all.len() - 1) / 2] + all[all.len() / 2]) / 2.0
            };
            found.extend(
                (!chosen.is_empty()).then(|| (format!("{half}, {order}"), [0, 1, 2].map(median))),
            );
        }
    }
    found
}

/// `python` has Vowpal Wabbit; without it, one is set up.
pub fn run(
    dir: &Path,
    python: Option<PathBuf>,
    wanted: &dyn Fn(&str) -> bool,
) -> Result<Vec<Verdict>> {
    let dense =
        contests(&DENSE, DENSE_METHODS.map(Method::name), wanted, |name| dense_contest(dir, name))?;
    let python = python.map_or_else(
        || crate::test::environment("peers", &root().join("benches/peers/requirements.txt")),
        Ok,
    )?;
    let sparse = contests(&SPARSE, ["auto", "VW", "VW --coin"], wanted, |name| {
        sparse_contest(dir, name, &python)
    })?;
    let mut verdicts = Vec::new();
    for (group, [ours, ..]) in medians(&dense) {
        verdicts.push(Verdict::at_most(format!("dense classes, {group}: median"), ours, 0.01));
    }
    for (group, [ours, default, coin]) in medians(&sparse) {
        verdicts.push(Verdict::at_most(
            format!("sparse classes, {group}: median, against VW's"),
            ours,
            default.min(coin) - 0.04,
        ));
    }
    let worst = dense.iter().chain(&sparse).map(|it| it.excess[0]).fold(f64::MIN, f64::max);
    verdicts.push(Verdict::at_most("classes: the worst".into(), worst, 1.0));
    Ok(verdicts)
}
