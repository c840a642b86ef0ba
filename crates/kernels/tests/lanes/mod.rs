//! Each lane against a batch fit of its own rows.

use ksgd_kernels::Level;
use ksgd_kernels::lanes::{self, Fit, LANES, Lanes, Layout, Solving, products};
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

pub struct BatchFit {
    pub coefficients: Vec<f64>,
    pub errors: Vec<f64>,
}

/// Weighted least squares of the last column on the others, by modified Gram-Schmidt.
pub fn least_squares(rows: &[Vec<f64>], weights: &[f64]) -> BatchFit {
    let (n, p) = (rows.len(), rows[0].len() - 1);
    // Beneath each column is the combination of the original columns that it has become.
    let mut columns: Vec<Vec<f64>> = (0..=p)
        .map(|k| {
            let weighted = rows.iter().zip(weights).map(|(row, weight)| row[k] * weight.sqrt());
            weighted.chain((0..p).map(|j| f64::from(j == k))).collect()
        })
        .collect();
    let dot = |a: &[f64], b: &[f64]| (0..n).map(|i| a[i] * b[i]).sum::<f64>();
    for j in 0..p {
        let pivot = columns[j].clone();
        for column in &mut columns[j + 1..] {
            let slope = dot(&pivot, column) / dot(&pivot, &pivot);
            column.iter_mut().zip(&pivot).for_each(|(value, pivot)| *value -= slope * pivot);
        }
    }
    let noise = dot(&columns[p], &columns[p]) / (n - p) as f64;
    let variance = |k| columns[..p].iter().map(|c| c[n + k] * c[n + k] / dot(c, c)).sum::<f64>();
    BatchFit {
        coefficients: columns[p][n..].iter().map(|value| -value).collect(),
        errors: (0..p).map(|k: usize| (noise * variance(k)).sqrt()).collect(),
    }
}

/// Lane 0 gets no rows, and in lane 1 the last feature repeats the first.
fn check(level: Level, columns: usize) {
    let mut random = Xoshiro256PlusPlus::seed_from_u64(columns as u64);
    let layout = Layout { columns, intercept: true };
    let mut halves = [vec![Lanes::ZERO; layout.size()], vec![Lanes::ZERO; layout.size()]];
    let mut fit = vec![Lanes::ZERO; Fit(layout).size()];
    let mut kept = vec![(Vec::new(), Vec::new()); LANES];
    for step in 0..40 {
        let mut row = vec![Lanes::ZERO; columns + 2];
        for (lane, (rows, weights)) in kept.iter_mut().enumerate().skip(1) {
            let mut values: Vec<f64> =
                (0..row.len()).map(|_| random.random_range(0.1..2.0)).collect();
            if lane == 1 {
                values[columns - 1] = values[0];
            }
            if step % LANES == lane {
                continue;
            }
            row.iter_mut().zip(&values).for_each(|(lanes, &value)| lanes.0[lane] = value);
            weights.push(values.pop().unwrap());
            if lane == 1 {
                values.remove(columns - 1);
            }
            rows.push([vec![1.0], values].concat());
        }
        lanes::add(level, layout, &mut halves[usize::from(step > 2)], &row, None, &mut fit);
    }
    let [mut sums, other] = halves;
    lanes::merge(level, layout, &mut sums, &other, None, &mut fit);
    let solving = Solving { layout, min_rows: 1.0, rank_tolerance: 1e-12, statistics: true };
    lanes::solve(level, &solving, &sums, &vec![Lanes([1.0; LANES]); columns], &mut fit);

    assert!(fit[..Fit(layout).errors() + columns + 1].iter().all(|result| result.0[0].is_nan()));
    for (lane, (rows, weights)) in kept.iter().enumerate().skip(1) {
        let expected = least_squares(rows, weights);
        let prediction: f64 = expected.coefficients.iter().sum();
        assert!((fit[Fit::PREDICTION].0[lane] - prediction).abs() < 1e-12);
        for k in 0..=columns {
            let found = [fit[Fit::COEFFICIENTS + k].0[lane], fit[Fit(layout).errors() + k].0[lane]];
            if lane == 1 && (k == 1 || k == columns) {
                assert!(found[0].is_nan() && found[1].is_nan());
            } else {
                assert!((found[0] - expected.coefficients[k]).abs() < 1e-12, "{lane} {k}");
                assert!((found[1] - expected.errors[k]).abs() < 1e-12, "{lane} {k}");
            }
        }
    }
}

#[test]
fn each_lane_is_the_batch_fit_of_its_rows() {
    for level in Level::all() {
        [2, 3, 7].into_iter().for_each(|columns| check(level, columns));
    }
}

#[test]
fn products_give_the_sums_of_rotations_or_own_up() {
    let layout = Layout { columns: 3, intercept: true };
    let solving = Solving { layout, min_rows: 1.0, rank_tolerance: 1e-12, statistics: true };
    for (level, is_dependent) in Level::all().flat_map(|level| [(level, false), (level, true)]) {
        let mut random = Xoshiro256PlusPlus::seed_from_u64(1);
        let mut draw = || Lanes(std::array::from_fn(|_| random.random_range(100.0..102.0)));
        let mut rows: Vec<[Lanes; 5]> = (0..30).map(|_| std::array::from_fn(|_| draw())).collect();
        for row in rows.iter_mut().filter(|_| is_dependent) {
            row[2].0[7] = row[0].0[7] + 1e-3 * row[2].0[7];
        }
        let mut scratch = vec![Lanes::ZERO; Fit(layout).size()];
        let [mut expected, mut found, mut older, mut newer] =
            std::array::from_fn(|_| vec![Lanes::ZERO; layout.size()]);
        for (step, row) in rows.iter().enumerate() {
            lanes::add(level, layout, &mut expected, row, None, &mut scratch);
            let part = if step < 10 { &mut older } else { &mut newer };
            products::add(level, layout, part, None, &rows[10], row, &mut scratch);
        }
        let is_accurate = products::factor(
            level,
            &solving,
            [&older, &newer],
            &rows[10],
            &mut found,
            &mut scratch,
        );
        assert_eq!(is_accurate, !is_dependent);
        for (found, expected) in found.iter().zip(&expected).filter(|_| is_accurate) {
            let mut pairs = found.0.iter().zip(expected.0);
            assert!(pairs.all(|(a, b)| (a - b).abs() < 1e-13 * (1.0 + b.abs())));
        }
    }
}
