//! The faults that users of similar tools report.

use ksgd::faer::MatRef;
use ksgd::{Alpha, Error, Fault, SparseRows, Status};
use ksgd_testdata::{gaussian, line, noisy_plane, normals, plane};

use super::*;

fn forgetting(forgetting: f64) -> FullOptions {
    FullOptions { forgetting, ..Default::default() }
}

#[test]
fn a_column_that_wakes_late_costs_one_miss() {
    let data = table((1..=600).map(|i| {
        let (a, b) = (f64::from(i % 7), f64::from(i > 500));
        ([a, b], 1.0 + 2.0 * a - 3.0 * b)
    }));
    let (mut model, mut predictions) =
        (FullKsgd::new(2, FullOptions::default()).unwrap(), [0.0; 600]);
    model.learn_into(batch(&data), Some(&mut predictions)).unwrap();
    assert_close(&[predictions[500] - data.y[500]], &[3.0], 1e-12);
    assert_close(&predictions[501..], &data.y[501..], 1e-12);
    assert_close(&line_of(&model), &[1.0, 2.0, -3.0], 1e-12);
    assert_close(&line_of(&fit(&data)), &[1.0, 2.0, -3.0], 1e-12);
}

#[test]
fn units_do_not_matter() {
    for (n, way) in [(100, Way::Rows), (1000, Way::Blocks)] {
        let mut data = plane(n);
        data.x.chunks_mut(2).for_each(|x| (x[0], x[1]) = (x[0] * 1e-12, x[1] * 1e9));
        let model = way.fit(&data, FullOptions::default());
        let line = line_of(&model);
        assert_close(&[line[0], line[1] / 1e12, line[2] * 1e9], &[1.0, 2.0, -3.0], 1e-12);
        assert_close(&model.predict_batch(rows(&data)).unwrap(), &data.y, 1e-12);
    }
}

#[test]
fn quiet_rows_do_not_wind_up() {
    let mut model =
        FullKsgd::new(1, FullOptions { fit_intercept: false, ..forgetting(0.98) }).unwrap();
    model.learn(&[1.0], 7.0).unwrap();
    (0..50_000).for_each(|_| assert_eq!(model.learn(&[0.0], 0.0).unwrap(), 0.0));
    (1..=5).for_each(|x| {
        assert!(model.learn(&[f64::from(x)], 2.0 * f64::from(x)).unwrap().is_finite())
    });
    assert_close(&line_of(&model), &[0.0, 2.0], 1e-14);
}

#[test]
fn stuck_and_merging_columns_stay_sane_under_forgetting() {
    let mut model = FullKsgd::new(3, forgetting(0.9)).unwrap();
    for (i, z) in normals(4 * 9000, 1).chunks(4).enumerate() {
        let quiet = (100..8900).contains(&i);
        let x = if quiet { [z[0], 0.7, 3.0 * z[0] + 0.1] } else { [z[0], z[1], z[2]] };
        let y = x.iter().sum::<f64>() + 0.01 * z[3];
        let prediction = model.learn(&x, y).unwrap();
        assert!(
            i < 10 || (prediction - y).abs() < if quiet { 0.2 } else { 30.0 },
            "row {i}: {prediction}"
        );
        assert!(line_of(&model).iter().all(|b| b.abs() < 30.0), "row {i}: {:?}", line_of(&model));
    }
    assert_close(&line_of(&model), &[0.0, 1.0, 1.0, 1.0], 0.02);
}

#[cfg(feature = "save")]
#[test]
fn forgetting_leaves_no_subnormal_numbers_to_slow_it() {
    let mut model = Way::Rows.fit(&gaussian(50, 3, 1.0, 2).0, forgetting(0.9));
    normals(20_000, 3).iter().for_each(|&x| _ = model.learn(&[x, 0.0, 1.5], 0.0).unwrap());
    let file = ksgd::Save::to_bytes(&model);
    let mut numbers = file.as_chunks().0.iter().skip(3).map(|bytes| f64::from_le_bytes(*bytes));
    assert!(numbers.clone().count() > 20);
    assert_eq!(numbers.find(|number| number.is_subnormal()), None);
}

#[test]
fn timestamps_keep_their_slope() {
    let data = table((1..=1000).map(f64::from).map(|i| ([1.7e12 + i], 5.0 + 0.25 * i)));
    for way in WAYS {
        let model = way.fit(&data, FullOptions::default());
        assert_close(
            &[line_of(&model)[1], model.predict(&[1.7e12 + 1001.0]).unwrap()],
            &[0.25, 255.25],
            1e-13,
        );
    }
}

#[test]
fn a_huge_value_leaves_the_other_slopes_alone_or_is_refused() {
    let mut model = FullKsgd::new(2, FullOptions::default()).unwrap();
    let refused = Error::Row { row: 0, column: Some(1), fault: Fault::Overflow(1e200) };
    assert_eq!(model.learn(&[0.0, 1e200], 1.0), Err(refused));
    model.learn(&[0.0, 3e25_f32], 1.0).unwrap();
    (1..=5_u8)
        .for_each(|x| _ = model.learn(&[f32::from(x), 0.0], 1.0 + 2.0 * f64::from(x)).unwrap());
    assert_close(&line_of(&model)[..2], &[1.0, 2.0], 1e-13);
}

#[test]
fn extreme_scales_give_finite_results() {
    let sizes = [1e-200, 1e-140, 1e-20, 0.0, 1.0, 1e20, 1e140];
    for seed in 0..200 {
        let mut data = gaussian(if seed % 4 == 0 { 600 } else { 40 }, 3, 1.0, seed).0;
        for (x, pick) in data.x.iter_mut().chain(&mut data.y).zip(normals(2400, seed + 1000)) {
            *x *= sizes[if pick.abs() > 1.5 { pick.to_bits() % 7 } else { seed % 7 } as usize];
        }
        for way in WAYS {
            let line = line_of(&way.fit(&data, FullOptions::default()));
            assert!(line.iter().all(|b| b.is_finite()), "seed {seed}: {line:?}");
        }
    }
}

#[test]
fn a_level_of_light_rows_survives_rows_that_are_heavier_by_any_factor() {
    // Column 1 is not 0 only in light rows, and column 2 in those and in later ones.
    let noise = normals(3000, 5);
    for (light, weight) in [0..300, 256..600]
        .into_iter()
        .flat_map(|rows| [1e-12, 1e-30, 1e-100, 1e-200].map(|weight| (rows.clone(), weight)))
    {
        let data = table((0..1500).map(|i| {
            let a = f64::from(light.contains(&i) && i % 2 == 0);
            let [b, c] = [i >= light.start && i % 3 == 0, i % 5 == 0].map(f64::from);
            ([noise[i], a, b, c], 2.0 * noise[i] + 5.0 * a + b + 2.0 * c + 0.1 * noise[1500 + i])
        }));
        let fit = |way: Way, weight: f64, rows| {
            let weight = |i| if light.contains(&i) { weight } else { 1e50 };
            let weights: Vec<f64> = (0..1500).map(weight).collect();
            let mut model = FullKsgd::new(4, FullOptions::default()).unwrap();
            way.learn(&mut model, batch(&data).weighted(&weights).slice(rows));
            model
        };
        // The heavy rows decide the other slopes, and the level has the mean of what they leave.
        let heavy = fit(Way::Blocks, 0.0, 0..1500);
        let own = light.clone().step_by(2);
        let left = own.clone().map(|i| data.y[i] - heavy.predict(data.row(i)).unwrap());
        let mut expected = line_of(&heavy);
        expected[2] = left.sum::<f64>() / own.len() as f64;
        let merged =
            [[0..light.end, light.end..1500], [light.end..1500, 0..light.end]].map(|parts| {
                let [mut model, other] = parts.map(|rows| fit(Way::Blocks, weight, rows));
                model.merge(&other).map(|()| model).unwrap()
            });
        for model in WAYS.map(|way| fit(way, weight, 0..1500)).iter().chain(&merged) {
            assert_close(&line_of(model), &expected, 1e-9);
        }
    }
}

#[test]
fn single_and_double_precision_rows_give_the_same_fit() {
    let mut data = plane(1_000_000);
    data.x.iter_mut().for_each(|x| *x += 5000.0);
    let single: Vec<f32> = data.x.iter().map(|&x| x as f32).collect();
    let mut model = FullKsgd::new(2, FullOptions::default()).unwrap();
    model.learn_batch(Batch::new(Rows::dense(&single, 2).unwrap(), &data.y)).unwrap();
    assert_eq!(line_of(&model), line_of(&fit(&data)));
    assert_close(&line_of(&model), &[5001.0, 2.0, -3.0], 1e-13);
}

#[test]
fn a_slope_is_flagged_until_its_column_moves() {
    let mut model = fit(&table([([1.0], 3.0); 10]));
    assert_eq!(model.statistics(0.95).unwrap()[0].terms[0].status, Status::Constant);
    assert_eq!(line_of(&model), [3.0, 0.0]);
    model.learn_batch(batch(&line())).unwrap();
    assert_eq!(model.statistics(0.95).unwrap()[0].terms[0].status, Status::Determined);
    assert_close(&line_of(&model), &[1.0, 2.0], 1e-14);
}

#[test]
fn a_column_that_varies_only_by_rounding_is_constant() {
    let noise = normals(2 * 700, 4);
    let data = table(
        noise.chunks(2).map(|z| ([if z[1] > 0.0 { 0.1 + 0.2 } else { 0.3 }, z[0]], z[0] + z[1])),
    );
    for way in WAYS {
        let term = way.fit(&data, FullOptions::default()).statistics(0.95).unwrap()[0].terms[0];
        assert_eq!((term.status, term.estimate), (Status::Constant, 0.0));
    }
}

#[test]
fn nearly_collinear_columns_have_true_positive_variances() {
    let noise = normals(3 * 3000, 5);
    let near = table(noise.chunks(3).map(|z| ([z[0], z[0] + 1e-9 * z[1]], z[2])));
    let apart = table(noise.chunks(3).map(|z| ([z[0], 1e-9 * z[1]], z[2])));
    let error = |model: FullKsgd| model.statistics(0.95).unwrap()[0].terms[1].std_error.unwrap();
    for way in WAYS {
        assert_close(&[error(way.fit(&near, FullOptions::default()))], &[error(fit(&apart))], 1e-6);
    }
}

#[test]
fn the_bits_do_not_depend_on_the_batches_or_on_reads() {
    let data = noisy_plane(1000);
    let ridge = FullOptions { alpha: Alpha::Fixed(2.0), ..Default::default() };
    let window = FullOptions { window: Some(30), ..Default::default() };
    for options in [FullOptions::default(), forgetting(0.99), ridge, window] {
        for (way, size) in WAYS.into_iter().flat_map(|way| [(way, 1), (way, 7), (way, 300)]) {
            let mut model = FullKsgd::new(2, options.clone()).unwrap();
            for start in (0..1000).step_by(size) {
                way.learn(&mut model, batch(&data).slice(start..1000.min(start + size)));
                model.predict(&[1.0, 1.0]).unwrap();
            }
            assert_eq!(model.statistics(0.95), way.fit(&data, options.clone()).statistics(0.95));
        }
    }
}

#[test]
fn rows_of_weight_zero_change_nothing() {
    let stray = table([([9.0], 1e6)]);
    for way in WAYS {
        let mut model = FullKsgd::new(1, FullOptions::default()).unwrap();
        way.learn(&mut model, batch(&stray).weighted(&[0.0]));
        way.learn(&mut model, batch(&line()));
        way.learn(&mut model, batch(&stray).weighted(&[0.0]));
        assert_eq!(model.statistics(0.95), fit(&line()).statistics(0.95));
    }
}

#[test]
fn a_bad_row_is_named_and_the_rows_before_it_are_kept() {
    let (good, ones) = (noisy_plane(400), [1.0; 400]);
    for (row, predicts) in [(2, false), (2, true), (300, false), (300, true)] {
        let (mut bad_x, mut bad_y, mut negative, mut nan) =
            (good.clone(), good.clone(), ones, ones);
        (bad_x.x[2 * row + 1], bad_y.y[row], negative[row], nan[row]) =
            (f64::INFINITY, f64::NAN, -1.0, f64::NAN);
        for bad in [
            batch(&bad_x),
            batch(&bad_y),
            batch(&good).weighted(&negative),
            batch(&good).weighted(&nan),
        ] {
            let mut model = FullKsgd::new(2, FullOptions::default()).unwrap();
            let error = model.learn_into(bad, predicts.then_some(&mut [0.0; 400])).unwrap_err();
            assert!(error.to_string().starts_with(&format!("row {}", row + 1)), "{error}");
            assert_eq!(model.rows(), row as u64);
            model.learn_batch(batch(&good).slice(row..400)).unwrap();
            assert_close(&line_of(&model), &line_of(&fit(&good)), 1e-13);
        }
    }
}

#[test]
fn a_wrong_shape_changes_nothing() {
    let mut model = fit(&plane(35));
    assert!(matches!(model.learn(&[1.0, 2.0, 3.0], 1.0), Err(Error::Length { .. })));
    assert!(matches!(
        model.learn_batch(Batch::new(rows(&plane(5)), &[0.0; 4])),
        Err(Error::Length { .. })
    ));
    model.learn_batch(batch(&plane(0))).unwrap();
    assert_eq!(line_of(&model), line_of(&fit(&plane(35))));
}

#[test]
fn weights_count_with_no_columns_at_all() {
    let mut model = FullKsgd::new(0, FullOptions::default()).unwrap();
    model.learn_batch(batch(&table([([], 0.0), ([], 10.0)])).weighted(&[1.0, 3.0])).unwrap();
    assert_eq!(line_of(&model), [7.5]);
    assert_close(&line_of(&fit(&table((0..1001).map(|y| ([], f64::from(y)))))), &[500.0], 1e-15);
}

#[test]
fn predictions_are_not_clipped() {
    let mut model = fit(&line());
    let far = [
        model.predict(&[-100.0]).unwrap(),
        model.predict(&[100.0]).unwrap(),
        model.learn(&[1e12], 0.0).unwrap(),
    ];
    assert_close(&far, &[-199.0, 201.0, 2e12 + 1.0], 1e-14);
}

#[test]
fn layout_and_sparsity_do_not_change_the_fit() {
    let data = gaussian(600, 11, 1.0, 6).0;
    let by_columns = Mat::from_fn(600, 11, |i, j| data.row(i)[j]);
    let wide = Mat::from_fn(22, 600, |j, i| data.row(599 - i)[j / 2]);
    let doubled: Vec<f64> = data.x.chunks(11).flat_map(|row| row.repeat(2)).collect();
    let offsets: Vec<usize> = (0..=600).map(|row| 22 * row).collect();
    let indices: Vec<u32> = (0..600 * 22).map(|entry| 10 - entry % 11).collect();
    let halves: Vec<f64> =
        doubled.chunks(22).flat_map(|row| row.iter().rev().map(|x| x / 2.0)).collect();
    let reversed = Mat::from_fn(11, 600, |j, i| wide[(2 * j, i)]);
    let layouts: [Rows<'_>; 4] = [
        by_columns.as_ref().into(),
        MatRef::from_row_major_slice(&doubled, 600, 22).subcols(11, 11).into(),
        reversed.transpose().reverse_rows().into(),
        SparseRows::new(&offsets, &indices, &halves).unwrap().into(),
    ];
    for (way, rows) in WAYS.into_iter().flat_map(|way| layouts.map(|rows| (way, rows))) {
        let mut model = FullKsgd::new(11, FullOptions::default()).unwrap();
        way.learn(&mut model, Batch::new(rows, &data.y));
        assert_eq!(line_of(&model), line_of(&way.fit(&data, FullOptions::default())));
    }
}

#[test]
fn rows_allocate_nothing() {
    let data = gaussian(3000, 20, 1.0, 7).0;
    let ridge = FullOptions { alpha: Alpha::Fixed(1.0), ..Default::default() };
    let window = FullOptions { window: Some(100), ..Default::default() };
    for options in [FullOptions::default(), forgetting(0.99), ridge, window] {
        let mut model = Way::Rows.fit(&data, options);
        let mut pass = || {
            for row in 0..data.rows() {
                let before = model.predict(data.row(row)).unwrap();
                assert_close(&[model.learn(data.row(row), data.y[row]).unwrap()], &[before], 1e-11);
            }
        };
        pass();
        assert_eq!(allocation_counter::measure(pass).count_total, 0);
    }
    let mut model = fit(&data);
    assert_eq!(
        allocation_counter::measure(|| model.learn_batch(batch(&data)).unwrap()).count_total,
        0
    );
}

#[test]
fn a_huge_width_is_refused_with_its_cost_and_a_way_out() {
    let message = FullKsgd::new(1_000_000, FullOptions::default()).unwrap_err().to_string();
    assert!(message.contains("24000.0 GB") && message.contains("sketch"), "{message}");
    assert!(matches!(fit(&line()).grow(usize::MAX), Err(Error::TooLarge(_))));
    let window = FullOptions { window: Some(usize::MAX), ..Default::default() };
    assert!(matches!(FullKsgd::new(1, window), Err(Error::TooLarge(_))));
}
