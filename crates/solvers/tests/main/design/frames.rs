//! Frames and records.

use ksgd::faer::{Mat, MatRef};
use ksgd::{
    Error, Family, Frame, Kind, Method, Missing, Options, Purpose, Regression, Roles, Schema,
    Solver, Text, Value,
};

use super::{Table, assert_same};

#[test]
fn any_layout_and_any_cut_give_the_same_fit_and_skip_the_same_rows() {
    let value = |row: usize, column: usize| match (row * 7 + column * 3) % 23 {
        0 => f64::NAN,
        1 => -9999.0,
        _ => ((row * row + column) as f64).sin() + column as f64,
    };
    let by_columns = Mat::from_fn(9000, 3, value);
    let by_rows: Vec<_> = (0..27_000).map(|index| value(index / 3, index % 3)).collect();
    let schema = Schema::new("rows", ["a", "b", "y"].map(|name| (name, Kind::Number)));
    for missing in [Missing::Skip, Missing::Zero] {
        let (mut plain, mut is_kept) = (Regression::new(Options::default()).unwrap(), Vec::new());
        for row in by_rows.chunks(3) {
            let is_there = |x: &f64| *x > -9999.0;
            is_kept
                .push(is_there(&row[2]) && (missing == Missing::Zero || row.iter().all(is_there)));
            if is_kept[is_kept.len() - 1] {
                plain
                    .learn(&[row[0], row[1]].map(|x| if is_there(&x) { x } else { 0.0 }), row[2])
                    .unwrap();
            }
        }
        for (numbers, cut) in
            [(by_columns.as_ref(), 9000), (MatRef::from_row_major_slice(&by_rows, 9000, 3), 45)]
        {
            let options =
                Options { missing: Some(missing), na: vec!["-9999".into()], ..Options::default() };
            let mut model = Regression::new(options).unwrap();
            let mut bound = model.bind_to_learn(&schema, &Roles::default()).unwrap();
            let mut predictions = vec![0.0; 9000];
            for (start, out) in (0..).step_by(cut).zip(predictions.chunks_mut(cut)) {
                model
                    .learn_frame(
                        &mut bound,
                        &Frame::new(numbers).slice(start..start + cut),
                        Some(out),
                    )
                    .unwrap();
            }
            assert_same(&model.coefficients().slopes, &plain.coefficients().slopes);
            assert!(predictions.iter().map(|x| !x.is_nan()).eq(is_kept.iter().copied()));
            assert_eq!(model.tally().skipped(), 9000 - plain.rows());
        }
    }
}

#[test]
fn an_unseen_level_is_the_average_of_the_levels_in_every_term() {
    let row = |i: usize| {
        format!("\n{},{},{},{}", ["u", "u", "v"][i % 3], ["p", "q"][i % 2], i % 5, (i * i) % 11)
    };
    let table = Table::new(&("g,h,x,y".to_owned() + &(0..60).map(row).collect::<String>()));
    let model = table.fit("y ~ g * h + g * x").unwrap();
    let found = Table::new("g,h,x\nu,q,9\nv,q,9\nnew,q,9\nV,q,9").predict(&model).unwrap();
    assert_same(&found[2..], &[(2.0 * found[0] + found[1]) / 3.0, found[1]]);
}

#[test]
fn in_a_glm_under_reduced_an_unseen_level_among_hundreds_is_none_of_them() {
    for (levels, is_averaged) in [(200, true), (300, false)] {
        let mut model =
            Regression::new(Options { family: Family::Poisson, ..Options::of(Method::Reduced) })
                .unwrap();
        let (names, mut sum) = ((0..levels).map(|i| format!("id{i}")).collect::<Vec<_>>(), 0.0);
        for (name, y) in names.iter().zip((0..7).cycle()) {
            model.learn_record(&[("id", Value::Text(name))], Some(y.into()), 1.0).unwrap();
        }
        let predict = |name| model.predict_record(&[("id", Value::Text(name))]).unwrap().ln();
        names.iter().for_each(|name| sum += predict(name));
        let expected =
            if is_averaged { sum / f64::from(levels) } else { model.coefficients().intercepts[0] };
        assert_same(&[predict("new")], &[expected]);
    }
}

#[test]
fn a_number_is_one_level_however_it_is_written_and_a_missing_one_is_none() {
    let table = Table::new("k,y\n1.5,1\n1.50,3\n020,7\n,100\n2e1,9");
    let model = table.fit("y ~ C(k)").unwrap();
    assert_eq!(model.summary().unwrap().columns, ["k=20"]);
    assert_same(&table.predict(&model).unwrap(), &[2.0, 2.0, 8.0, f64::NAN, 8.0]);
}

#[test]
fn a_refused_first_row_and_a_row_of_no_weight_add_no_level() {
    let roles = Roles { weight: Some("w".into()), ..Roles::default() };
    let mut model = Regression::new(Options::default()).unwrap();
    let mut learn = |text: &str| {
        let table = Table::new(text);
        let mut bound = model.bind_to_learn(&table.schema(), &roles)?;
        table.give(&mut bound, |bound, frame| model.learn_frame(bound, frame, None))
    };
    learn("g,w,y\nu,1,1\nidle,0,5\nv,1,2").unwrap();
    let error = learn("g,w,y\nnew,1,inf\nnewer,1,2").unwrap_err();
    assert!(
        matches!(&error, Error::Cell { row: 0, column: Some(name), .. } if name == "y"),
        "{error}"
    );
    learn("g,w,y\nlast,1,4").unwrap();
    let summary = model.summary().unwrap();
    assert_eq!((model.columns(), summary.columns.join(" ")), (3, "g=u g=v".into()));
    assert_same(&summary.targets[0].slopes, &[-3.0, -2.0]);
}

#[test]
fn a_frame_that_does_not_fit_its_binding_is_an_error() {
    let table = Table::new("g,x,y\nu,1,1\nv,2,3");
    let mut model = table.fit_with(Options::default()).unwrap();
    let mut bound = model.bind(&table.schema(), &Roles::default(), Purpose::Predict).unwrap();
    let (one, two, levels) = (Mat::zeros(2, 1), Mat::zeros(2, 2), ["u".to_owned()]);
    for (numbers, codes) in [(&two, &[0, 0][..]), (&one, &[0]), (&one, &[0, 1])] {
        let texts = [Text { codes, levels: &levels }];
        let frame = Frame::new(numbers.as_ref()).with_texts(&texts);
        assert!(matches!(
            model.predict_frame(&mut bound, &frame, &mut [0.0; 2]),
            Err(Error::Length { .. })
        ));
    }
    assert!(table.give(&mut bound, |bound, frame| model.learn_frame(bound, frame, None)).is_err());
    let other = table.fit("y ~ g:x").unwrap();
    assert!(
        table
            .give(&mut bound, |bound, frame| other.predict_frame(bound, frame, &mut [0.0; 2]))
            .is_err()
    );
}

#[test]
fn a_model_of_sparse_ids_reads_a_table_by_their_names() {
    let mut model = Regression::new(Options::default()).unwrap();
    for (row, y) in [([0.0, 0.0], 1.0), ([1.0, 0.0], 3.0), ([0.0, 1.0], 6.0)] {
        model.learn_keyed([70_u64, 5].into_iter().zip(row), y, 1.0).unwrap();
    }
    assert_same(&Table::new("5,70\n1,10").predict(&model).unwrap(), &[26.0]);
    assert!(Table::new("a,b\n1,10").predict(&model).is_err());
}

#[test]
fn records_give_the_model_that_a_frame_gives() {
    let row = |i: usize| format!("\n{},{},{}", 1 + i % 4, ["v", "u", "w"][i % 3], 1 + (i * i) % 7);
    let table = Table::new(&("x,g,y".to_owned() + &(0..24).map(row).collect::<String>()));
    for formula in [None, Some("log(y) ~ g * sqrt(x)".to_owned())] {
        let options = Options { formula, ..Options::default() };
        let (whole, mut model) =
            (table.fit_with(options.clone()).unwrap(), Regression::new(options).unwrap());
        for row in &table.rows {
            let record =
                [("x", Value::Number(row[0].parse().unwrap())), ("g", Value::Text(&row[1]))];
            model.learn_record(&record, row[2].parse().ok(), 1.0).unwrap();
            let bad = [("x", Value::Number(f64::NAN)), ("g", Value::Text("never"))];
            assert!(model.learn_record(&bad, Some(1.0), 1.0).is_err());
        }
        let [found, expected] = [&model, &whole].map(|model| model.summary().unwrap());
        assert_eq!(found.columns, expected.columns);
        assert_same(&found.targets[0].slopes, &expected.targets[0].slopes);
        let new = Table::new("g,x\nu,9\nnew,9");
        let one = |level| {
            whole.predict_record(&[("g", Value::Text(level)), ("x", Value::Number(9.0))]).unwrap()
        };
        assert_same(&["u", "new"].map(one), &new.predict(&model).unwrap());
    }
}
