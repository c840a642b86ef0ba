//! Every row's fit against a batch fit of its own window, on untidy streams.

use ksgd::{Batch, Groups, Rows};
use ksgd_testdata::{BatchFit, Kind, Untidy, normals, seeds};

use super::options;

const ROWS: usize = 1500;

/// The options, and the weight of a row that is so many rows and so much time old.
type Memory = (&'static str, fn(f64, f64) -> f64);

const MEMORIES: [Memory; 5] = [
    ("", |_, _| 1.0),
    ("window=45 min_rows=1", |rows, _| f64::from(rows < 45.0)),
    ("time=t window=150", |_, time| f64::from(time < 150.0)),
    ("half_life=60", |rows, _| (-rows / 60.0).exp2()),
    ("time=t half_life=300", |_, time| (-time / 300.0).exp2()),
];

fn check(seed: u64, words: &str, weight_at: fn(f64, f64) -> f64) {
    let columns = [1, 2, 3, 5, 8, 17][seed as usize % 6];
    let Untidy { table, weights, kinds, .. } = Untidy::of_shape(ROWS, columns, seed);
    let draws = normals(2 * ROWS, seed);
    let key = |row: usize| match seed / 6 % 3 {
        0 => 0,
        1 => (row * row * 7 / (ROWS * ROWS)) as u32,
        _ => (draws[row].abs() * 4.0).powi(2) as u32 / 4,
    };
    let keys: Vec<u32> = (0..ROWS).map(key).collect();
    // Ties, short gaps and a few long ones.
    let gaps = draws[ROWS..].iter().map(|&z| if z > 2.7 { 400.0 } else { (z * z).floor() });
    let times: Vec<f64> =
        gaps.scan(1.7e9, |time, gap| Some(std::mem::replace(time, *time + gap))).collect();
    let mut batch = Batch::new(Rows::dense(&table.x, columns).unwrap(), &table.y)
        .weighted(&weights)
        .in_groups(&keys);
    if words.contains("time") {
        batch = batch.at_times(&times);
    }

    let mut groups = Groups::new(columns, &options(words)).unwrap();
    let reference = |last: usize| {
        let members: Vec<usize> = (0..=last).rev().filter(|&row| keys[row] == keys[last]).collect();
        let mut age = 0.0;
        let faded = members.iter().map(|&row| {
            let weight = weights[row] * weight_at(age, times[last] - times[row]);
            age += f64::from(weights[row] > 0.0);
            weight
        });
        let faded: Vec<f64> = faded.collect();
        faded.iter().any(|&weight| weight > 0.0).then(|| (table.select(members), faded))
    };
    for range in [0..1, 1..30, 30..1300, 1300..1301, 1301..ROWS] {
        let fits = groups.roll(batch.slice(range.clone()), true).unwrap();
        for row in range.clone().step_by(37).chain([range.end - 1]) {
            let (case, at) = (format!("seed {seed}, {words}, row {row}"), row - range.start);
            let Some((held, faded)) = reference(row) else { continue };
            let expected = BatchFit::new(&held, &faded);
            for (j, slopes) in fits.slopes.iter().enumerate() {
                let (found, slope) = (slopes[at], expected.slopes[j]);
                // A column that has all but faded counts as dependent, which the batch fit cannot tell.
                let must_be_known = expected.rank == columns && !words.contains("half_life");
                let size = slope.abs() + 1.0 / spread(&held, j);
                assert!(
                    (found - slope).abs() <= 1e-7 * size || found.is_nan() && !must_be_known,
                    "{case}: {found} is not {slope}"
                );
                assert!(found.is_nan() || kinds[j] != Kind::Rounding, "{case}");
            }
            if let Some(sd) = fits.residual_sd.get(at).filter(|sd| !sd.is_nan()) {
                let df = faded.iter().filter(|&&weight| weight > 0.0).count() - expected.rank - 1;
                assert!(
                    (sd - (expected.residual_squares / df as f64).sqrt()).abs() < 1e-7,
                    "{case}"
                );
            }

            let found = fits.predictions[at];
            let Some((mut held, mut faded)) =
                (0..row).rfind(|&i| keys[i] == keys[row]).and_then(reference)
            else {
                assert!(found.is_nan(), "{case}");
                continue;
            };
            let before = BatchFit::new(&held, &faded);
            held.x.extend(table.row(row));
            held.y.push(0.0);
            faded.push(1.0);
            if BatchFit::new(&held, &faded).rank > before.rank {
                assert!(found.is_nan(), "{case}: {found} is not determined");
            } else {
                let expected = before.predict(table.row(row));
                // The batch fit rounds its means, which shows where one is a timestamp.
                let terms =
                    table.row(row).iter().zip(&before.slopes).map(|(x, slope)| (x * slope).abs());
                let bound = 1e-7 * (1.0 + expected.abs()) + f64::EPSILON * terms.sum::<f64>();
                assert!((found - expected).abs() <= bound, "{case}: {found} is not {expected}");
            }
        }
    }
}

fn spread(table: &ksgd_testdata::Table, column: usize) -> f64 {
    let values = (0..table.rows()).map(|row| table.row(row)[column]);
    values.clone().fold(f64::MIN, f64::max) - values.fold(f64::MAX, f64::min)
}

#[test]
fn each_row_has_the_batch_fit_of_its_window() {
    // The last have a dependency beside two timestamps that are nearly equal.
    for seed in seeds(18).chain([359, 2249, 2986]) {
        MEMORIES.into_iter().for_each(|(words, weight_at)| check(seed, words, weight_at));
    }
}

/// Sums of products would lose twice the digits, so rotations must take over in time.
#[test]
fn windows_of_ever_more_alike_columns_keep_their_digits() {
    const WINDOW: usize = 40;
    for (seed, gap) in (0..).zip([1.0, 0.1, 0.03, 1e-2, 1e-3, 1e-5]) {
        let draws = normals(3 * 400, seed);
        let draws = draws.as_chunks::<3>().0;
        let table = ksgd_testdata::Table {
            columns: 2,
            x: draws.iter().flat_map(|[a, b, _]| [*a, a + gap * b]).collect(),
            y: draws.iter().map(|[a, b, noise]| a + gap * (b + noise)).collect(),
        };
        let batch = Batch::new(Rows::dense(&table.x, 2).unwrap(), &table.y);
        let mut groups = Groups::new(2, &options(&format!("window={WINDOW}"))).unwrap();
        let fits = groups.roll(batch, false).unwrap();
        assert!(fits.slopes[1][..WINDOW - 1].iter().all(|slope| slope.is_nan()));
        for row in WINDOW - 1..table.rows() {
            let expected = BatchFit::new(&table.select(row + 1 - WINDOW..row + 1), &[1.0; WINDOW]);
            let error = (fits.slopes[1][row] - expected.slopes[1]).abs();
            assert!(error < 1e-11_f64.max(1e-14 / gap), "gap {gap}, row {row}: {error}");
        }
    }
}
