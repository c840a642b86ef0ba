//! Counts of words in posts of very unequal length. The target is bounded and a linear function of
//! the counts is not, so a fit that suits the usual post is wild on the longest.

use ksgd::{Options, ReducedOptions, Regression, Solver, SparseReducedKsgd};
use ksgd_testdata::{SparseTable, normals, sparse_text};

use super::default::{WIDE, batch, fitted, model, r2, sorted, streamed};
use super::{assert_close, fit, unexplained};

/// The target is the topic. One post in 150 is 60 times as long as the others.
fn posts(rows: usize, seed: u64) -> SparseTable {
    let (mut table, z) = (SparseTable::new(WIDE), normals(2 * rows, seed));
    for (row, z) in z.chunks(2).enumerate() {
        let (topic, length) = (u32::from(z[0] > 0.0), if z[1] > 2.5 { 600 } else { 10 });
        let word = |z: &[f64]| {
            let rank = (z[0].abs() * 700.0) as u32 % 2000;
            2 * rank + if z[1] < 0.7 { topic } else { 1 - topic }
        };
        let mut words: Vec<u32> =
            normals(2 * length, (seed << 32) + row as u64).chunks(2).map(word).collect();
        words.sort_unstable();
        let counts = words.chunk_by(|a, b| a == b).map(|run| (run[0], run.len() as f64));
        table.push(counts, topic.into());
    }
    table
}

fn factor_is_noted(model: &Regression) -> bool {
    model.summary().unwrap().notes.iter().any(|note| note.contains("multiplied by"))
}

#[test]
fn a_few_long_rows_leave_no_path_worse_than_the_mean() {
    let (train, test) = (posts(6000, 1), posts(9000, 2));
    let mut bare = SparseReducedKsgd::new(WIDE, ReducedOptions::sparse()).unwrap();
    bare.learn_batch(batch(&train)).unwrap();
    let unshrunk = unexplained(&bare.predict_batch(batch(&test).rows).unwrap(), &test.y);

    let mut merged = model(Options::default(), WIDE);
    for first in 0..4 {
        merged.merge(&streamed(&train.select((first..6000).step_by(4)))).unwrap();
    }
    let passes = |passes| fitted(Options { passes: Some(passes), ..Options::default() }, &train);
    let in_order = fitted(Options::default(), &sorted(&train, 1.0));
    let models = [streamed(&train), merged, passes(3), passes(40), in_order];
    let scores = models.each_ref().map(|model| r2(model, &test));
    assert!(unshrunk > 1.2 && scores.iter().all(|&score| score > 0.03), "{unshrunk}, {scores:?}");
    assert!(models.iter().all(factor_is_noted));
}

#[test]
fn two_wild_values_shrink_nothing() {
    let mut table = sparse_text(6000, WIDE, 10, 3);
    for row in [4000, 5900] {
        table.values[table.offsets[row]] = 1e6;
    }
    assert!(!factor_is_noted(&streamed(&table)));
}

#[cfg(feature = "save")]
#[test]
fn cross_validation_goes_on_after_saving_and_merging() {
    use ksgd::Save;

    let train = sorted(&posts(2000, 3), 1.0);
    let mut whole = model(Options::default(), WIDE);
    whole.begin_fit();
    whole.learn_batch(batch(&train)).unwrap();
    while whole.end_pass().unwrap() {
        let mut shard = Regression::from_bytes(&whole.to_bytes()).unwrap();
        shard.learn_batch(batch(&train)).unwrap();
        whole.merge(&Regression::from_bytes(&shard.to_bytes()).unwrap()).unwrap();
    }
    assert!(factor_is_noted(&whole));
    assert_close(&fit(&whole), &fit(&fitted(Options::default(), &train)), 1e-6);
}

#[test]
fn passes_in_changing_orders_are_not_cross_validated() {
    let table = sparse_text(2000, WIDE, 10, 4);
    let orders = [sorted(&table, 1.0), sorted(&table, -1.0)];
    let mut changing = model(Options::default(), WIDE);
    changing.begin_fit();
    for order in orders.iter().cycle() {
        changing.learn_batch(batch(order)).unwrap();
        if !changing.end_pass().unwrap() {
            break;
        }
    }
    assert_close(&fit(&changing), &fit(&fitted(Options::default(), &orders[0])), 0.02);
}
