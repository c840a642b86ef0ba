use ksgd::{Batch, Error, Method, Options, Regression, Rows, Solver, SparseRows};
use ksgd_testdata::{gaussian, noisy_plane, plane};

use super::{assert_close, batch, fit_of};

const TOO_WIDE: usize = 4097;

fn widen(model: &mut Regression) {
    let before = model.columns();
    model.add_columns((before..TOO_WIDE).map(|column| format!("x{column}"))).unwrap();
}

#[test]
fn wide_rows_get_sketch_if_dense_and_reduced_if_sparse() {
    let mut model = Regression::new(Options::default()).unwrap();
    model.learn(&vec![1.0; TOO_WIDE], 1.0).unwrap();
    assert_eq!(model.method(), Method::Sketch);
    model.reset();
    model.learn(SparseRows::one(&[7], &[1.0]).unwrap(), 1.0).unwrap();
    assert_eq!(model.method(), Method::Reduced);
}

#[test]
fn an_option_of_full_is_refused_for_wide_rows() {
    let mut model = Regression::new(Options { window: Some(9), ..Options::default() }).unwrap();
    let error = model.learn(&vec![1.0; TOO_WIDE], 1.0).unwrap_err();
    assert!(matches!(error, Error::InvalidOption { name: "window", .. }), "{error}");
    assert_eq!((model.columns(), model.learn(&[1.0], 1.0)), (0, Ok(0.0)));
}

#[test]
fn passes_end_after_one_once_full_is_chosen() {
    let mut model = Regression::new(Options { passes: Some(5), ..Options::default() }).unwrap();
    model.learn_batch(batch(&plane(35))).unwrap();
    assert_eq!(model.end_pass(), Ok(false));
}

/// Rows that each bring a new id, then one row with thousands.
fn learn_growing_vocabulary(model: &mut Regression, reads: bool) {
    for row in 0..=60_u64 {
        let ids: Vec<u64> = if row < 60 { vec![row % 3, 100 + row] } else { (0..5000).collect() };
        let indices: Vec<u32> = ids.iter().map(|&id| model.add_column(id).unwrap()).collect();
        let (values, y) = (vec![1.0; ids.len()], [(row % 3) as f64]);
        model.learn_batch(Batch::new(SparseRows::one(&indices, &values).unwrap(), &y)).unwrap();
        if reads {
            model.predict_keyed([(0, 1.0)]).unwrap();
        }
        #[cfg(feature = "save")]
        if row == 30 {
            *model = ksgd::Save::from_bytes(&ksgd::Save::to_bytes(model)).unwrap();
        }
    }
}

#[test]
fn a_stream_that_turns_wide_early_is_learned_by_reduced_from_its_first_row() {
    let mut reduced = Regression::new(Options::of(Method::Reduced)).unwrap();
    learn_growing_vocabulary(&mut reduced, false);
    for reads in [false, true] {
        let mut auto = Regression::new(Options::default()).unwrap();
        learn_growing_vocabulary(&mut auto, reads);
        assert_eq!((auto.method(), auto.rows()), (Method::Reduced, 61));
        assert_close(&fit_of(&auto), &fit_of(&reduced), 1e-12);
    }
}

#[test]
fn an_empty_first_row_does_not_settle_the_width() {
    let mut model = Regression::new(Options::default()).unwrap();
    for row in 0..40_u64 {
        model.learn_keyed((0..row).map(|entry| (100 * row + entry, 1.0)), 1.0, 1.0).unwrap();
    }
    assert_eq!((model.method(), model.columns(), model.rows()), (Method::Reduced, 780, 40));
    model.end_pass().unwrap();
    assert_eq!((model.method(), model.rows()), (Method::Full, 40));
}

#[test]
fn reduced_stands_in_while_columns_outrun_rows_and_full_still_has_the_last_word() {
    let plain = |method| Options { alpha: Some(ksgd::Alpha::Fixed(0.0)), ..Options::of(method) };
    let [mut auto, mut full] =
        [Method::Auto, Method::Full].map(|m| Regression::new(plain(m)).unwrap());
    let learn = |model: &mut Regression, row: u64| {
        let entries = (0..13).map(|entry| (13 * row + entry, (row + entry) as f64));
        model.learn_keyed(entries, row as f64, 1.0).unwrap();
    };
    for row in 0..42 {
        [&mut auto, &mut full].into_iter().for_each(|model| learn(model, row));
        assert_eq!(
            auto.method(),
            if auto.columns() > 512 { Method::Reduced } else { Method::Full }
        );
    }
    assert!(auto.learn_keyed([(0, f64::NAN)], 1.0, 1.0).is_err());
    #[cfg(feature = "save")]
    let mut auto: Regression = ksgd::Save::from_bytes(&ksgd::Save::to_bytes(&auto)).unwrap();
    assert_eq!(auto.method(), Method::Reduced);
    let mut merged = Regression::new(Options::default()).unwrap();
    merged.merge(&auto).unwrap();
    auto.end_pass().unwrap();
    for model in [auto, merged] {
        assert_eq!((model.method(), model.rows()), (Method::Full, 42));
        assert_close(&fit_of(&model), &fit_of(&full), 1e-8);
    }
}

#[test]
fn a_stream_that_turns_wide_late_keeps_what_it_learned() {
    let table = noisy_plane(2000);
    for (sparse, method) in [(false, Method::Sketch), (true, Method::Reduced)] {
        let mut model = Regression::new(Options::default()).unwrap();
        for (x, &y) in table.x.chunks(2).zip(&table.y) {
            model.learn_keyed([("x0", x[0]), ("x1", x[1])], y, 1.0).unwrap();
        }
        widen(&mut model);
        let mut dense = vec![0.0; TOO_WIDE];
        dense[..2].copy_from_slice(&[4.0, 1.0]);
        let row: Rows = if sparse {
            SparseRows::one(&[0, 1], &dense[..2]).unwrap().into()
        } else {
            (&dense).into()
        };
        // A model that kept only its slopes would chase this outlier.
        assert_close(&[model.learn(row, 26.0).unwrap()], &[6.0], 0.01);
        assert_eq!((model.method(), model.rows()), (method, 2001));
        assert_close(&[model.predict(row).unwrap()], &[6.0], 0.05);
    }
}

#[test]
fn a_narrow_shard_merges_with_a_wide_one() {
    let (table, slopes) = gaussian(6000, 2, 0.1, 9);
    let shard = |rows: std::ops::Range<usize>, wide: bool| {
        let mut model = Regression::new(Options::default()).unwrap();
        model.add_columns(if wide { ["a", "b"] } else { ["b", "a"] }).unwrap();
        if wide {
            widen(&mut model);
        }
        for row in rows {
            let x = table.row(row);
            model.learn_keyed([("a", x[0]), ("b", x[1])], table.y[row], 1.0).unwrap();
        }
        model
    };
    let (narrow, wide) = (shard(0..3000, false), shard(3000..6000, true));
    for (mut merged, other) in [(narrow.clone(), &wide), (wide.clone(), &narrow)] {
        merged.merge(other).unwrap();
        assert_eq!((merged.method(), merged.rows()), (Method::Reduced, 6000));
        let found = ["a", "b"].map(|name| merged.predict_keyed([(name, 1.0)]).unwrap());
        assert_close(&found, &slopes, 0.1);
    }
}

#[test]
fn sketches_with_directions_of_either_type_merge() {
    let table = gaussian(60, TOO_WIDE, 0.1, 3).0;
    let shard = |rows, precision| {
        let mut model = Regression::new(Options { precision, ..Options::default() }).unwrap();
        model.learn_batch(batch(&table).slice(rows)).unwrap();
        model
    };
    let double = Some(ksgd::Precision::F64);
    let [expected, single_first, double_first] =
        [[double; 2], [None, double], [double, None]].map(|[ours, theirs]| {
            let mut merged = shard(0..30, ours);
            merged.merge(&shard(30..60, theirs)).unwrap();
            fit_of(&merged)
        });
    for found in [single_first, double_first] {
        assert_ne!(found, expected);
        ksgd_testdata::assert_within(&found[1..], &expected[1..], |_| 1e-4);
    }
}
