//! Cached rows give the fit that the same rows give when they are read again.

use ksgd::{Batch, Method, Options, Regression, Rows, Solver, SparseRows};

fn model() -> Regression {
    Regression::new(Options { method: Method::Sgd, passes: Some(3), ..Options::default() }).unwrap()
}

/// `give(model, is_first_pass)` learns all the rows.
fn assert_replays(give: impl Fn(&mut Regression, bool)) {
    let (mut cached, mut reread) = (model(), model());
    cached.cache_rows();
    reread.begin_fit();
    give(&mut cached, true);
    give(&mut reread, true);
    for _ in 0..2 {
        assert!(cached.end_pass().unwrap() && reread.end_pass().unwrap());
        assert!(cached.replay().unwrap() && !reread.replay().unwrap());
        give(&mut reread, false);
    }
    assert!(!cached.end_pass().unwrap() && !cached.replay().unwrap());
    assert_eq!(cached.rows(), reread.rows());
    let [ours, theirs] = [cached, reread].map(|model| model.coefficients().slopes);
    assert!(ours.iter().any(|&slope| slope != 0.0));
    assert!(ours.iter().zip(&theirs).all(|(x, y)| (x - y).abs() < 1e-12), "{ours:?} {theirs:?}");
}

fn waves(count: usize) -> Vec<f64> {
    (0..count).map(|i| (i as f64).sin()).collect()
}

#[test]
fn batches_of_every_kind_come_back_with_their_weights() {
    let (dense, targets, weights) = (waves(24), [1.0, -2.0, 0.5], [1.0, 0.0, 2.5]);
    let mostly_zeros: Vec<_> = (0..24).map(|i| f64::from(i % 7 == 0)).collect();
    let single =
        [&dense, &mostly_zeros].map(|all| all.iter().map(|&x| x as f32).collect::<Vec<_>>());
    let sparse = SparseRows::new(&[0, 1, 3, 3, 4], &[5, 0, 7, 2], &[9.0, 1.0, -1.0, 2.0]).unwrap();
    let kinds = [
        Rows::dense(&dense, 8).unwrap(),
        Rows::dense(&mostly_zeros, 8).unwrap(),
        Rows::dense(&single[0], 8).unwrap(),
        Rows::dense(&single[1], 8).unwrap(),
        ksgd::faer::MatRef::from_column_major_slice(&dense, 3, 8).into(),
        Rows::from(sparse).slice(1..4),
    ];
    assert_replays(|model, _| {
        for rows in kinds {
            model.learn_into(Batch::new(rows, &targets).weighted(&weights), None).unwrap();
        }
        let refused = Batch::new(kinds[0], &[1.0, f64::NAN, 2.0]);
        assert!(model.learn_into(refused, None).is_err());
    });
}

#[test]
fn early_rows_come_back_with_zeros_for_later_columns() {
    for width in [3, 40] {
        assert_replays(|model, is_first| {
            let mut early = vec![0.5, -1.0];
            early.resize(if is_first { 2 } else { width }, 0.0);
            model.learn(&early, 2.0).unwrap();
            model.grow(width).unwrap();
            model.learn(&waves(width), 1.0).unwrap();
        });
    }
}

#[test]
fn rows_past_the_memory_come_back_from_a_file() {
    let (rows, targets) = (waves(1 << 20), waves(1 << 12));
    assert_replays(|model, _| {
        for part in 0..10 {
            let targets: Vec<_> = targets.iter().map(|y| y + f64::from(part)).collect();
            model.learn_into(Batch::new(Rows::dense(&rows, 256).unwrap(), &targets), None).unwrap();
        }
    });
}

#[test]
fn a_fit_of_one_pass_keeps_no_rows() {
    let mut model = Regression::new(Options { method: Method::Sgd, ..Options::default() }).unwrap();
    model.cache_rows();
    model.learn(&[1.0], 2.0).unwrap();
    model.next_pass().unwrap();
    assert!(!model.replay().unwrap());
}
