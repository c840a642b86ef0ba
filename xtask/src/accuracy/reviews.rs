//! Sparse text: R² on the last fifth of the shuffled clothing reviews.

use std::path::Path;

use anyhow::Result;
use ksgd::{Batch, Options, Regression, Solver, SparseRows};
use ksgd_testdata::{SparseTable, load_reviews, permutation};

use super::hindsight::{cached, sparse_ridge};
use super::problem::relative_loss;
use super::report::Verdict;

pub const NAME: &str = "clothing_reviews";
const SHARDS: usize = 4;
const PASSES: usize = 10;

pub fn run(dir: &Path, options: &Options) -> Result<Vec<Verdict>> {
    let all = load_reviews(dir)?;
    let mut order = permutation(all.rows(), 1);
    let (rows, held_out) = order.split_at_mut(all.rows() - all.rows() / 5);
    let (train, test) = (all.select(rows.iter().copied()), all.select(held_out.iter().copied()));
    let score = |model: &Regression| -> Result<f64> {
        Ok(1.0 - relative_loss(&train.y, &test.y, &model.predict_batch(batch(&test)?.rows)?))
    };
    let ridge = 1.0 - cached(NAME, &[&train.y, &train.values], || sparse_ridge(&train, &test))?;
    let once = score(&fit(&train, options, 1)?)?;
    let repeated = score(&fit(&train, options, PASSES)?)?;
    let shard = |first| fit(&train.select((first..train.rows()).step_by(SHARDS)), options, 1);
    let mut merged = shard(0)?;
    for first in 1..SHARDS {
        merged.merge(&shard(first)?)?;
    }
    rows.sort_unstable();
    let in_order = score(&fit(&all.select(rows.iter().copied()), options, 1)?)?;
    println!("\n{NAME}: tuned batch ridge has R² {ridge:.3}");
    let verdict =
        |what: &str, found, least| Verdict::at_least(format!("{NAME}: R² {what}"), found, least);
    Ok(vec![
        verdict("after one pass", once, ridge - 0.01),
        verdict(&format!("merged from {SHARDS} shards"), score(&merged)?, ridge - 0.03),
        verdict(&format!("after {PASSES} passes"), repeated, once - 0.005),
        verdict("in file order", in_order, 0.0),
    ])
}

pub fn batch(table: &SparseTable) -> Result<Batch<'_>> {
    Ok(Batch::new(SparseRows::new(&table.offsets, &table.indices, &table.values)?, &table.y))
}

fn fit(table: &SparseTable, options: &Options, passes: usize) -> Result<Regression> {
    let mut model = Regression::new(Options { passes: Some(passes), ..options.clone() })?;
    super::learn(&mut model, table.columns, batch(table)?)?;
    Ok(model)
}
