//! Wang and Patel's experiment: one pass over BlogFeedback with Haar features.

use anyhow::Result;
use faer::linalg::solvers::Solve;
use faer::{Col, ColRef, Mat, MatRef, Scale, Side};
use ksgd::Haar;
use ksgd_chart::{Axis, Series};
use ksgd_testdata::{Table, load, shared_dir};

use super::report::{Expect, Report};
use super::study::{Checkpoint, Entrant, spaced};
use crate::tables::batch;

/// The methods that the paper says reduced k-SGD beats.
const RIVALS: [&str; 3] = ["SGD", "AdaGrad", "online L-BFGS"];

const fn entrant(name: &'static str, options: &'static str, lowest: f64) -> Entrant {
    Entrant { name, options, grid: (lowest, 4.0) }
}

const ENTRANTS: [Entrant; 11] = [
    entrant("reduced, m = 1", "method=reduced prior=identity memory=1 gamma=?", 1.0),
    entrant("reduced, m = 5", "method=reduced prior=identity memory=5 gamma=?", 1.0),
    entrant("reduced, m = 0", "method=reduced prior=identity memory=0 gamma=?", 1.0),
    entrant("reduced, m = 20", "method=reduced prior=identity memory=20 gamma=?", 1.0),
    // Its training loss only rises with gamma, so tuning could only take it to least squares.
    entrant("full", "method=full alpha=1", f64::NAN),
    entrant("SGD", "method=sgd rescale=false eta=?", 1e-5),
    entrant("AdaGrad", "method=adagrad rescale=false eta=?", 0.002),
    entrant("SQN", "method=sqn rescale=false eta=?", 0.001),
    entrant("online L-BFGS", "method=olbfgs rescale=false eta=?", 0.001),
    entrant("RadaGrad", "method=radagrad rescale=false eta=?", 0.02),
    entrant("reduced, defaults", "method=reduced fit_intercept=false", f64::NAN),
];

/// The mean squared residual of any slopes, from a table's second moments.
struct Loss {
    xx: Mat<f64>,
    xy: Col<f64>,
    yy: f64,
}

impl Loss {
    fn of(table: &Table) -> Self {
        let x = MatRef::from_row_major_slice(&table.x, table.rows(), table.columns);
        let (y, rows) = (ColRef::from_slice(&table.y), table.rows() as f64);
        Self {
            xx: x.transpose() * x / rows,
            xy: x.transpose() * y / rows,
            yy: y.squared_norm_l2() / rows,
        }
    }

    fn at(&self, slopes: &[f64]) -> f64 {
        let b = ColRef::from_slice(slopes);
        self.yy + b.transpose() * (&self.xx * b - &self.xy * Scale(2.0))
    }

    /// The features are dependent, so a negligible penalty picks one of the solutions.
    fn least_squares(&self) -> Result<Vec<f64>> {
        let size = self.xx.nrows();
        let penalised = &self.xx + Mat::<f64>::identity(size, size) * Scale(1e-10);
        Ok(penalised.llt(Side::Lower)?.solve(&self.xy).iter().copied().collect())
    }
}

/// One method's pass.
struct Outcome {
    name: &'static str,
    setting: String,
    /// Each checkpoint with its training loss.
    curve: Vec<(Checkpoint, f64)>,
    /// After the whole pass; infinite if the fit diverged.
    train: f64,
    test: f64,
}

impl Outcome {
    fn seconds(&self) -> f64 {
        self.curve.last().map_or(f64::NAN, |(checkpoint, _)| checkpoint.seconds)
    }

    fn seconds_to_reach(&self, loss: f64) -> f64 {
        let reached = self.curve.iter().find(|(_, reached)| *reached <= loss);
        reached.map_or(f64::INFINITY, |(checkpoint, _)| checkpoint.seconds)
    }
}

pub fn run(report: &mut Report, quick: bool) -> Result<()> {
    let Some(dir) = shared_dir("the BlogFeedback experiment") else { return Ok(()) };
    let (every, resolution) = if quick { (5, 1) } else { (1, 2) };
    let thinned =
        |name| load(&dir, name).map(|table| table.select((0..table.rows()).step_by(every)));
    let (train, test) = (thinned("blogfeedback_train")?, thinned("blogfeedback_test")?);
    let haar = Haar::fit(batch(&train)?.rows, resolution)?;
    let expanded = |table: &Table| -> Result<Table> {
        Ok(Table {
            columns: haar.features(),
            x: haar.expand(batch(table)?.rows)?,
            y: table.y.clone(),
        })
    };
    let losses = [Loss::of(&expanded(&train)?), Loss::of(&expanded(&test)?)];
    let best = losses[0].least_squares()?;
    let floor = losses.each_ref().map(|loss| loss.at(&best));
    for (order, table) in [("shuffled", train.shuffled(1)), ("file order", train)] {
        let table = expanded(&table)?;
        let outcomes = ENTRANTS.iter().map(|entrant| compete(entrant, &table, &losses));
        let outcomes = outcomes.collect::<Result<Vec<_>>>()?;
        show(report, order, &outcomes, floor, losses[0].yy)?;
        judge_loss(report, order, &outcomes);
        if order == "shuffled" {
            judge_course(report, &outcomes, losses[0].yy);
        }
    }
    Ok(())
}

fn compete(entrant: &Entrant, table: &Table, [train, test]: &[Loss; 2]) -> Result<Outcome> {
    let (value, setting) = entrant.tune(table, |b| train.at(b))?;
    let checkpoints = entrant.run(value, table, &spaced(100, table.rows(), 24))?;
    let end = checkpoints.last().filter(|end| end.rows == table.rows());
    let [final_train, final_test] =
        [train, test].map(|loss| end.map_or(f64::INFINITY, |end| loss.at(&end.slopes)));
    let scored = |checkpoint: Checkpoint| {
        let loss = train.at(&checkpoint.slopes);
        (checkpoint, loss)
    };
    let curve = checkpoints.into_iter().map(scored).collect();
    Ok(Outcome { name: entrant.name, setting, curve, train: final_train, test: final_test })
}

fn show(
    report: &mut Report,
    order: &str,
    outcomes: &[Outcome],
    floor: [f64; 2],
    start: f64,
) -> Result<()> {
    let name = format!("blog-{}", order.replace(' ', "-"));
    type Point = fn(&[(Checkpoint, f64)]) -> (f64, f64);
    let latest: Point =
        |so_far| (so_far[so_far.len() - 1].0.rows as f64, so_far[so_far.len() - 1].1);
    // The paper measures the time needed to reach a given loss.
    let lowest: Point = |so_far| {
        let losses = so_far.iter().map(|(_, loss)| *loss);
        (so_far[so_far.len() - 1].0.seconds, losses.fold(f64::INFINITY, f64::min))
    };
    for (suffix, x, y, point) in [
        ("rows", "rows read", "mean squared residual", latest),
        ("time", "seconds", "lowest mean squared residual so far", lowest),
    ] {
        let line = |outcome: &Outcome| {
            Series::new(
                outcome.name,
                (1..=outcome.curve.len()).map(|end| point(&outcome.curve[..end])),
            )
        };
        let mut series: Vec<_> = outcomes.iter().map(line).collect();
        let places = || series.iter().flat_map(|line| line.points.iter().map(|point| point.0));
        let ends = [places().fold(f64::INFINITY, f64::min), places().fold(0.0, f64::max)];
        series.push(Series::new("least squares", ends.map(|x| (x, floor[0]))).dashed());
        let axes = [Axis::log(x), Axis::linear(y).up_to(1.3 * start)];
        let title = format!("BlogFeedback, {order}: training loss against {suffix}");
        report.figure(&format!("{name}-{suffix}"), &title, axes, series)?;
    }
    let loss = |loss: f64| if loss.is_finite() { format!("{loss:.1}") } else { "diverged".into() };
    let row = |outcome: &Outcome| {
        let seconds = format!("{:.2}", outcome.seconds());
        vec![
            outcome.name.into(),
            outcome.setting.clone(),
            loss(outcome.train),
            loss(outcome.test),
            seconds,
        ]
    };
    let mut rows: Vec<_> = outcomes.iter().map(row).collect();
    rows.push(vec![
        "least squares".into(),
        String::new(),
        loss(floor[0]),
        loss(floor[1]),
        String::new(),
    ]);
    report.table(
        &name,
        &["method", "tuned setting", "training loss", "test loss", "seconds"],
        &rows,
    )
}

fn named<'a>(outcomes: &'a [Outcome], name: &str) -> &'a Outcome {
    outcomes.iter().find(|outcome| outcome.name == name).expect("an entrant")
}

/// The paper's claims about the loss against the rows read.
fn judge_loss(report: &mut Report, order: &str, outcomes: &[Outcome]) {
    let (reduced, full) = (named(outcomes, "reduced, m = 1"), named(outcomes, "full"));
    for rival in RIVALS.map(|name| named(outcomes, name)) {
        let claim = format!("Reduced (m = 1) ends below {}, {order}", rival.name);
        let evidence = format!("{:.1} against {:.1}", reduced.train, rival.train);
        report.claim(&claim, Expect::Holds, reduced.train < rival.train, evidence);
    }
    let others = outcomes.iter().filter(|outcome| outcome.name != full.name);
    let next = others.map(|outcome| outcome.train).fold(f64::INFINITY, f64::min);
    let evidence = format!("{:.1}; the next is {next:.1}", full.train);
    report.claim(
        &format!("Full k-SGD ends lowest, {order}"),
        Expect::Holds,
        full.train < next,
        evidence,
    );
}

/// The paper's claims about the course of a pass, and about time.
fn judge_course(report: &mut Report, outcomes: &[Outcome], start: f64) {
    let peak = named(outcomes, "full").curve.iter().map(|(_, loss)| *loss).fold(0.0, f64::max);
    let evidence =
        format!("its loss starts at {start:.0}, and its highest checkpoint is {peak:.0}");
    report.claim("Full k-SGD goes the wrong way at first", Expect::Either, peak > start, evidence);

    let online = named(outcomes, "online L-BFGS");
    let (early, loss) = &online.curve[online.curve.len() * 3 / 4];
    let evidence =
        format!("{loss:.0} after {} rows, and {:.0} at the end", early.rows, online.train);
    report.claim(
        "Online L-BFGS stops making progress early",
        Expect::Either,
        online.train > 0.99 * loss,
        evidence,
    );

    let (one, five) = (named(outcomes, "reduced, m = 1"), named(outcomes, "reduced, m = 5"));
    let rivals = RIVALS.map(|name| named(outcomes, name));
    let goal = rivals.iter().map(|rival| rival.train).fold(one.train, f64::max);
    let fastest =
        rivals.iter().map(|rival| rival.seconds_to_reach(goal)).fold(f64::INFINITY, f64::min);
    let ours = one.seconds_to_reach(goal);
    let evidence = format!(
        "{ours:.3} s to reach {goal:.0}, which all four do; the best rival takes {fastest:.3} s"
    );
    report.claim(
        "Reduced (m = 1) is the fastest of those to a given loss",
        Expect::Either,
        ours <= fastest,
        evidence,
    );
    let ratio = five.seconds() / one.seconds();
    let evidence = format!("it takes {ratio:.1} times as long as m = 1");
    report.claim(
        "m = 5 takes much longer (3 times or more)",
        Expect::Either,
        ratio >= 3.0,
        evidence,
    );
}
