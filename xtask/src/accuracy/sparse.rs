//! Sparse text: R² on a held-out fifth, in each order, and at the widths around `auto`'s switch.

use std::path::Path;

use anyhow::Result;
use ksgd::{Batch, Options, Regression, Solver, SparseRows};
use ksgd_testdata::{SparseTable, load_svmlight, permutation};

use super::hindsight::{cached, sparse_ridge};
use super::problem::{EXACT_COLUMNS, by_target, relative_loss};
use super::report::Verdict;

/// The sparse defaults were chosen on the first.
pub const SETS: [&str; 3] = ["clothing_reviews", "news20", "sms"];
const SHARDS: usize = 4;
const PASSES: usize = 10;
/// A stream comes in batches of this many rows.
const STREAM_ROWS: usize = 1000;

struct Problem {
    train: SparseTable,
    test: SparseTable,
}

impl Problem {
    fn r2(&self, model: &Regression) -> Result<f64> {
        let predictions = model.predict_batch(batch(&self.test)?.rows)?;
        Ok(1.0 - relative_loss(&self.train.y, &self.test.y, &predictions))
    }

    fn ridge(&self) -> Result<f64> {
        let Self { train, test } = self;
        Ok(1.0 - cached("sparse ridge", &[&train.y, &train.values], || sparse_ridge(train, test))?)
    }

    /// The first `rows` rows, with only the commonest words.
    fn cut(&self, rows: usize, columns: usize) -> Self {
        let mut words: Vec<(i64, usize)> = (0..self.train.columns).map(|word| (0, word)).collect();
        self.train.indices.iter().for_each(|&word| words[word as usize].0 -= 1);
        words.sort_unstable();
        let mut ranks = vec![0; words.len()];
        (0..).zip(words).for_each(|(rank, (_, word))| ranks[word] = rank);
        let cut = |table: &SparseTable, rows: usize| {
            let mut cut = SparseTable::new(columns);
            for (row, &y) in table.y.iter().enumerate().take(rows) {
                let entries = table.entries(row).map(|(word, count)| (ranks[word as usize], count));
                cut.push(entries.filter(|&(rank, _): &(u32, f64)| (rank as usize) < columns), y);
            }
            cut
        };
        Self { train: cut(&self.train, rows), test: cut(&self.test, usize::MAX) }
    }
}

/// The set in file order, and its training rows in a random order.
fn load(dir: &Path, name: &str) -> Result<(Problem, SparseTable)> {
    let mut all = load_svmlight(dir, name)?;
    if name == "news20" {
        // Computing and science against the other groups.
        all.y.iter_mut().for_each(|y| *y = f64::from(matches!(*y as u8, 1..=5 | 11..=14)));
    }
    let mut order = permutation(all.rows(), 1);
    let (rows, held_out) = order.split_at_mut(all.rows() - all.rows() / 5);
    let problem = Problem {
        train: all.select(rows.iter().copied()),
        test: all.select(held_out.iter().copied()),
    };
    rows.sort_unstable();
    Ok((problem, all.select(rows.iter().copied())))
}

pub fn run(dir: &Path, name: &str, options: &Options) -> Result<Vec<Verdict>> {
    let (problem, in_file_order) = load(dir, name)?;
    let (train, ridge) = (&problem.train, problem.ridge()?);
    let once = problem.r2(&fit(train, options)?)?;
    let repeated =
        problem.r2(&fit(train, &Options { passes: Some(PASSES), ..options.clone() })?)?;
    let shard = |first| fit(&train.select((first..train.rows()).step_by(SHARDS)), options);
    let mut merged = shard(0)?;
    for first in 1..SHARDS {
        merged.merge(&shard(first)?)?;
    }
    println!("\n{name}: tuned batch ridge has R² {ridge:.3}");
    let verdict =
        |what: &str, found, least| Verdict::at_least(format!("{name}: R² {what}"), found, least);
    let mut verdicts = vec![
        verdict("after one pass", once, ridge - 0.01),
        verdict(&format!("merged from {SHARDS} shards"), problem.r2(&merged)?, ridge - 0.03),
        verdict(&format!("after {PASSES} passes"), repeated, once - 0.005),
        verdict("in file order", problem.r2(&fit(&in_file_order, options)?)?, once - 0.01),
    ];
    let rising = by_target(&train.y);
    for (order, rows) in [
        ("rising", train.select(rising.iter().copied())),
        ("falling", train.select(rising.into_iter().rev())),
    ] {
        verdicts.push(verdict(
            &format!("by {order} target"),
            problem.r2(&fit(&rows, options)?)?,
            once - 0.01,
        ));
        verdicts.push(verdict(
            &format!("by {order} target, as a stream"),
            problem.r2(&stream(&rows, options)?)?,
            0.0,
        ));
    }
    Ok(verdicts)
}

/// Either side of the width at which `auto` turns wide, with from half to twice as many rows.
pub fn around_the_switch(dir: &Path, name: &str, options: &Options) -> Result<Vec<Verdict>> {
    let (whole, mut verdicts) = (load(dir, name)?.0, Vec::new());
    for rows in [EXACT_COLUMNS / 2, EXACT_COLUMNS, 2 * EXACT_COLUMNS]
        .into_iter()
        .filter(|&rows| rows <= whole.train.rows())
    {
        for columns in [EXACT_COLUMNS, EXACT_COLUMNS + 1] {
            let problem = whole.cut(rows, columns);
            let what = format!("{name}: R² on {rows} rows of {columns} words");
            verdicts.push(Verdict::at_least(
                what,
                problem.r2(&fit(&problem.train, options)?)?,
                problem.ridge()? - 0.05,
            ));
        }
    }
    Ok(verdicts)
}

pub fn batch(table: &SparseTable) -> Result<Batch<'_>> {
    Ok(Batch::new(SparseRows::new(&table.offsets, &table.indices, &table.values)?, &table.y))
}

fn fit(table: &SparseTable, options: &Options) -> Result<Regression> {
    let mut model = Regression::new(options.clone())?;
    model.grow(table.columns)?;
    model.fit(batch(table)?)?;
    Ok(model)
}

fn stream(table: &SparseTable, options: &Options) -> Result<Regression> {
    let mut model = Regression::new(options.clone())?;
    model.grow(table.columns)?;
    for start in (0..table.rows()).step_by(STREAM_ROWS) {
        model.learn_batch(batch(table)?.slice(start..table.rows().min(start + STREAM_ROWS)))?;
    }
    Ok(model)
}
