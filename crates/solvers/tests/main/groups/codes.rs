//! `Groups` on codes.

use ksgd::{Batch, Error, Fault, Fits, FullKsgd, FullOptions, Groups, Rows, Solver, Span};
use ksgd_testdata::{Table, gaussian};

use super::{assert_alike, options};

const NAN: f64 = f64::NAN;

fn batch(table: &Table) -> Batch<'_> {
    Batch::new(Rows::dense(&table.x, table.columns).unwrap(), &table.y)
}

fn flat(fits: &Fits) -> Vec<f64> {
    let rest =
        [&fits.intercepts, &fits.predictions, &fits.rows, &fits.r_squared, &fits.residual_sd];
    fits.slopes.iter().chain(&fits.errors).chain(rest).flatten().copied().collect()
}

fn targets_only(y: &[f64]) -> Batch<'_> {
    Batch::new(ksgd::faer::MatRef::<f64>::from_row_major_slice(&[], y.len(), 0), y)
}

#[test]
fn tied_times_count_as_they_arrive() {
    let mut series = Groups::new(0, &options("time=t window=2")).unwrap();
    let rows = targets_only(&[1.0, 3.0, 8.0, 6.0, 10.0]).at_times(&[1.0, 2.0, 2.0, 4.0, 9.0]);
    let fits = series.roll(rows, false).unwrap();
    assert_alike(&fits.intercepts, &[1.0, 2.0, 4.0, 6.0, 10.0], 1e-15);
    assert_alike(&fits.predictions, &[NAN, 1.0, 2.0, 4.0, 6.0], 1e-15);
}

#[test]
fn the_edge_of_a_window_does_not_depend_on_rounding() {
    for start in [0.0, 1.7e9] {
        let times: Vec<f64> = (0..200).map(|tick| start + f64::from(tick) / 10.0).collect();
        let y: Vec<f64> = (0..200).map(f64::from).collect();
        let mut series = Groups::new(0, &options("time=t window=0.3")).unwrap();
        let fits = series.roll(targets_only(&y).at_times(&times), false).unwrap();
        assert_alike(&fits.intercepts[2..], &y[1..199], 1e-13);
    }
}

#[test]
fn a_bad_row_is_named_and_the_rows_before_it_are_kept() {
    for words in ["time=t window=9", "time=t half_life=9"] {
        let mut groups = Groups::new(0, &options(words)).unwrap();
        let rows = targets_only(&[1.0, 2.0, 3.0, 4.0]).in_groups(&[0, 1, 0, 1]);
        let error = groups.learn_batch(rows.at_times(&[5.0, 2.0, 5.0, 1.0])).unwrap_err();
        assert_eq!(error, Error::Row { row: 3, column: None, fault: Fault::TimeGoesBack });
        assert_alike(&groups.fits(false).intercepts, &[2.0, 2.0], 1e-15);
        let rows = targets_only(&[4.0, NAN]).in_groups(&[1, 2]).at_times(&[2.0, 9.0]);
        assert!(matches!(groups.learn_batch(rows), Err(Error::Row { row: 1, .. })));
        assert_alike(&groups.fits(false).intercepts, &[2.0, 3.0], 1e-15);
        let rows = targets_only(&[1.0]).in_groups(&[u32::MAX]).at_times(&[9.0]);
        assert!(matches!(groups.learn_batch(rows), Err(Error::TooLarge(_))));
    }
}

#[test]
fn a_short_group_has_nulls_and_fails_no_other() {
    let (x, y) =
        ([1.0, 2.0, 3.0, 7.0, 4.0, 4.0, 1.0, 2.0], [3.0, 5.0, 7.0, 1.0, 2.0, 4.0, 0.0, 1.0]);
    let rows = Batch::new(Rows::dense(&x, 1).unwrap(), &y).in_groups(&[0, 0, 0, 1, 3, 3, 4, 4]);
    for (words, last) in [("", 1.0), ("min_rows=3", NAN)] {
        let mut groups = Groups::new(1, &options(words)).unwrap();
        groups.learn_batch(rows).unwrap();
        let fits = groups.fits(true);
        assert_alike(&fits.slopes[0], &[2.0, NAN, NAN, NAN, last], 1e-15);
        assert_alike(&fits.intercepts, &[1.0, NAN, NAN, NAN, -last], 1e-15);
        assert_alike(&fits.errors[1], &[0.0, NAN, NAN, NAN, NAN], 1e-15);
        assert_eq!(fits.rows, [3.0, 1.0, 0.0, 2.0, 2.0]);
        let mut predictions = [0.0; 4];
        let rows = Rows::dense(&[10.0, 4.0, 5.0, 1.0], 1).unwrap();
        groups.predict_in_groups(rows, &[0, 3, 3, 99], &mut predictions).unwrap();
        assert_alike(&predictions, &[21.0, 3.0 * last, NAN, NAN], 1e-15);
    }
}

#[test]
fn statistics_are_those_of_full() {
    let table = gaussian(3000, 4, 1.0, 1).0;
    let weights: Vec<f64> = (0..3000).map(|row| f64::from(1 + row % 3)).collect();
    for fit_intercept in [true, false] {
        let rows = batch(&table).weighted(&weights);
        let mut groups =
            Groups::new(4, &options(&format!("fit_intercept={fit_intercept}"))).unwrap();
        let mut full =
            FullKsgd::new(4, FullOptions { fit_intercept, ..Default::default() }).unwrap();
        groups.learn_batch(rows).unwrap();
        full.learn_batch(rows).unwrap();
        let (fits, expected) = (groups.fits(true), full.statistics(0.95).unwrap().remove(0));
        assert_alike(&fits.slopes.concat(), &full.coefficients().slopes, 1e-12);
        let errors: Vec<f64> = expected.terms.iter().map(|term| term.std_error.unwrap()).collect();
        assert_alike(&fits.errors[1..].concat(), &errors, 1e-12);
        assert_alike(
            &[fits.r_squared[0], fits.residual_sd[0]],
            &[expected.r2.unwrap(), expected.residual_sd.unwrap()],
            1e-12,
        );
    }
}

#[test]
fn an_offset_and_an_outlier_that_has_left_cost_no_digits() {
    let mut table = gaussian(1500, 3, 1.0, 2).0;
    // Values with few bits, so that adding the offset rounds nothing.
    table.x.iter_mut().for_each(|x| *x = (*x * 1024.0).round() / 1024.0);
    let mut moved = Table { x: table.x.iter().map(|x| x + 1e9).collect(), ..table.clone() };
    (moved.x[0], moved.x[3 * 90 + 1], moved.y[99]) = (1e18, -1e15, 1e15);
    let times: Vec<f64> =
        (0..1500).map(|row| f64::from(row) + if row < 100 { 0.0 } else { 1e4 }).collect();
    for (words, from) in [
        ("time=t window=30", 104),
        ("time=t half_life=10", 104),
        ("window=30", 129),
        ("half_life=5", 1300),
    ] {
        let [expected, found] = [&table, &moved].map(|table| {
            let rows =
                if words.contains("time") { batch(table).at_times(&times) } else { batch(table) };
            Groups::new(3, &options(words)).unwrap().roll(rows, false).unwrap()
        });
        for (found, expected) in found.slopes.iter().zip(&expected.slopes) {
            assert!(!expected[from].is_nan());
            assert_alike(&found[from..], &expected[from..], 1e-12);
        }
        assert_alike(&found.predictions[from + 1..], &expected.predictions[from + 1..], 1e-12);
    }
}

#[test]
fn many_repeated_columns_leave_the_rest_determined() {
    let narrow = gaussian(400, 31, 1.0, 3).0;
    let repeated = |row| narrow.row(row).iter().flat_map(|&x| [x, 0.1 * x]).take(61);
    let table =
        Table { columns: 61, x: (0..400).flat_map(repeated).collect(), y: narrow.y.clone() };
    let keys: Vec<u32> = (0..400).map(|row| u32::from(row % 4 == 0)).collect();
    let [expected, found] = [&narrow, &table].map(|table| {
        let mut groups = Groups::new(table.columns, &options("")).unwrap();
        groups.learn_batch(batch(table).in_groups(&keys)).unwrap();
        groups.fits(false)
    });
    assert_alike(&found.slopes[60], &expected.slopes[30], 1e-10);
    assert!(found.slopes[..60].concat().iter().all(|slope| slope.is_nan()));
}

#[test]
fn merging_resuming_growing_and_threads_match_one_pass() {
    let mut table = gaussian(9000, 3, 1.0, 4).0;
    table.x.chunks_mut(3).take(4000).for_each(|row| row[2] = 0.0);
    let keys: Vec<u32> = (0..9000).map(|row| row * 7 % 40).collect();
    let times: Vec<f64> = (0..9000).map(f64::from).collect();
    for words in ["", "half_life=50", "time=t half_life=900", "window=150", "time=t window=6000"] {
        let rows = batch(&table).in_groups(&keys);
        let rows = if words.contains("time") { rows.at_times(&times) } else { rows };
        let learned = |rows: Batch<'_>, words: &str| {
            let mut groups = Groups::new(rows.rows.columns().unwrap(), &options(words)).unwrap();
            groups.learn_batch(rows).map(|()| groups).unwrap()
        };
        let (mut first, second) = (rows.slice(0..4000), rows.slice(4000..9000));
        let expected = flat(&learned(rows, words).fits(true));
        assert!(expected.iter().all(|value| value.is_finite()));

        first.rows = ksgd::faer::MatRef::from_row_major_slice(&table.x[..12_000], 4000, 3)
            .subcols(0, 2)
            .into();
        let mut grown = learned(first, words);
        grown.grow(3).unwrap();
        let mut merged = grown.clone();
        match merged.merge(&learned(second, words)) {
            Ok(()) => assert_alike(&flat(&merged.fits(true)), &expected, 1e-11),
            Err(error) => {
                assert!(words.contains("window") && error.to_string().contains("windows"))
            }
        }
        #[cfg(feature = "save")]
        let mut grown = <Groups as ksgd::Save>::from_bytes(&ksgd::Save::to_bytes(&grown)).unwrap();
        for start in (0..5000).step_by(250) {
            grown.learn_batch(second.slice(start..start + 250)).unwrap();
        }
        assert_alike(&flat(&grown.fits(true)), &expected, 1e-11);

        #[cfg(feature = "threads")]
        {
            let [one, two] = [1, 2].map(|threads| {
                let mut groups =
                    Groups::new(3, &options(&format!("{words} threads={threads}"))).unwrap();
                flat(&groups.roll(rows, true).unwrap())
            });
            assert_alike(&one, &two, 0.0);
        }
    }
}

#[test]
fn spans_are_parsed_and_conflicts_refused() {
    for (text, seconds) in
        [("30d", 2_592_000.0), ("1h30m", 5400.0), ("250ms", 0.25), ("2W", 1_209_600.0)]
    {
        let options = options(&format!("window={text}"));
        assert_eq!(options.window_span, Some(Span::Seconds(seconds)));
        assert_eq!(options.get("window_span").unwrap().parse(), Ok(Span::Seconds(seconds)));
    }
    assert!(ksgd::Options::default().set("window", "3mo").unwrap_err().to_string().contains("30d"));
    for words in [
        "window=30d",
        "window=0",
        "window=5 min_rows=6",
        "window=5 half_life=2",
        "alpha=1",
        "method=sgd",
    ] {
        assert!(
            matches!(Groups::new(1, &options(words)), Err(Error::InvalidOption { .. })),
            "{words}"
        );
    }
}
