//! The ways by which levels reach a fit: as text or whole numbers, in dense or sparse rows.

use ksgd::{Batch, Error, SparseRows};

use super::*;

/// So many firms that its rows are sparse. It has weights.
fn many_firms() -> Panel {
    let parts = (0..5).flat_map(|part| {
        let panel = Panel::random(2 * part + 1);
        (0..panel.rows()).map(move |row| {
            let [firm, year, job, _] = panel.codes.each_ref().map(|codes| codes[row]);
            let firm = firm + 300 * part as u32;
            (panel.numbers[row], [firm, year, job, firm / 6])
        })
    });
    Panel::of(parts)
}

/// Fits the panel in frames of 100 rows, with `ids` for codes. `is_whole` says in what form the
/// frame with each number has them.
fn fit_with_ids(
    panel: &Panel,
    text: &str,
    id: fn(u32) -> i64,
    is_whole: fn(usize) -> bool,
) -> Regression {
    let (mut model, (schema, roles)) = (Panel::model(text), Panel::schema());
    let spell = |code| if id(code) == Frame::BLANK { String::new() } else { id(code).to_string() };
    let levels: Vec<String> = (0..1500).map(spell).collect();
    model.begin_fit();
    loop {
        let mut bound = model.bind_to_learn(&schema, &roles).unwrap();
        let codes: Vec<_> = bound.texts().iter().map(|j| &panel.codes[j - NUMBERS.len()]).collect();
        let ids: Vec<Vec<_>> = codes.iter().map(|x| x.iter().copied().map(id).collect()).collect();
        let wholes: Vec<_> = ids.iter().map(|ids| Some(&ids[..])).collect();
        let texts: Vec<_> = codes.iter().map(|codes| Text { codes, levels: &levels }).collect();
        let numbers = bound.numbers().to_vec();
        panel.with_frame(&numbers, &[], |frame| {
            for (number, first) in (0..panel.rows()).step_by(100).enumerate() {
                let frame = frame.with_texts(&texts).with_wholes(if is_whole(number) {
                    &wholes
                } else {
                    &[]
                });
                let rows = first..panel.rows().min(first + 100);
                model.learn_frame(&mut bound, &frame.slice(rows), None).unwrap();
            }
        });
        if !model.end_pass().unwrap() {
            return model;
        }
    }
}

#[test]
fn whole_numbers_are_the_levels_that_their_digits_are() {
    let mut shuffled = many_firms();
    shuffled.numbers.iter_mut().step_by(7).for_each(|row| row[3] = 0.0);
    let mut order: Vec<usize> = (0..shuffled.rows()).collect();
    order.sort_by_key(|&row| shuffled.codes.each_ref().map(|codes| codes[row]));
    let ids: [fn(u32) -> i64; 5] = [
        |code| code.into(),
        |code| 700 - 3 * i64::from(code),
        |code| i64::MAX - i64::from(code),
        |code| i64::MIN + i64::from(code),
        |code| i64::from(code).wrapping_mul(0x5851_f42d_4c95_7f2d),
    ];
    for (panel, id) in
        [&shuffled.select(order), &shuffled].iter().flat_map(|x| ids.map(|id| (x, id)))
    {
        let text = "formula=y ~ a + b:job | firm + year; cluster=state";
        let outcome = |is_whole| {
            let model = fit_with_ids(panel, text, id, is_whole);
            (model.summary().unwrap().to_string(), model.effects(0).unwrap())
        };
        let expected = outcome(|_| false);
        assert_eq!(outcome(|_| true), expected);
        assert_eq!(outcome(|frame| frame % 3 > 0), expected);
    }
}

#[test]
fn whole_numbers_are_refused_where_the_text_itself_is_read() {
    let (mut model, (schema, roles)) =
        (Panel::model("formula=y ~ I(job == '2') + firm"), Panel::schema());
    let mut bound = model.bind_to_learn(&schema, &roles).unwrap();
    assert_eq!([0, 1].map(|index| bound.takes_wholes(index)), [true, false]);
    let (panel, wholes) = (Panel::random(0).select(0..2), [None, Some(&[1, 2][..])]);
    let (numbers, texts) = (bound.numbers().to_vec(), bound.texts().to_vec());
    let learned = panel.with_frame(&numbers, &texts, |frame| {
        model.learn_frame(&mut bound, &frame.with_wholes(&wholes), None)
    });
    assert!(matches!(learned, Err(Error::Columns(_))) && model.rows() == 0);
}

/// Copies of a row change no slope, and no sum of a cluster but for its scale.
#[test]
fn rows_that_come_many_times_over_give_the_same_fit_and_clusters() {
    let panel = many_firms().without_singletons(&[0, 1]);
    let (rows, reference) = (panel.rows(), Reference::new(&panel, &[0, 1]));
    let (ways, copies) = ([&panel.codes[2][..], &panel.codes[1][..]], 150_000 / rows);
    let parameters = reference.rank - (Reference::new(&panel, &[1]).rank - 3);
    let correction = |rows: usize| (rows - 1) as f64 / (rows - parameters) as f64;
    let expected = reference.clustered(&ways, parameters).0;
    let expected = expected.map(|x| x / correction(rows) * correction(copies * rows));
    // The second half of the rows brings new pairs to tables that have been sorted before.
    let halves =
        [0..rows / 2, rows / 2..rows].map(|half| std::iter::repeat_n(half, copies).flatten());
    let model = panel
        .select(halves.into_iter().flatten())
        .fit("formula=y ~ a + b | firm + year; cluster=job,year");
    assert_ratios(&model.summary().unwrap().targets[0].slopes, &reference.slopes, 1e-9);
    let found = model.covariance(0).unwrap().matrix;
    assert_ratios(&[found[(1, 1)], found[(2, 2)], found[(1, 2)]], &expected, 1e-8);
}

#[test]
fn a_bad_sparse_row_is_named_and_those_before_it_are_kept() {
    let model = many_firms().fit(&formula(&[0, 1]));
    let [a, firm, other, year] =
        ["a", "firm=0", "firm=2", "year=0"].map(|x| model.column_index(x).unwrap());
    let bad = [
        ([a, firm, other], [1.0; 3], 1.0),
        ([a, firm, year], [1.0, 0.5, 1.0], 1.0),
        ([a, firm, year], [f64::NAN, 1.0, 1.0], 1.0),
        ([a, firm, u32::MAX], [1.0; 3], 1.0),
        ([a, firm, year], [1.0; 3], -1.0),
    ];
    for (indices, values, weight) in bad {
        let (indices, values) = ([[a, firm, year], indices].concat(), [[1.0; 3], values].concat());
        let (rows, mut copy) =
            (SparseRows::new(&[0, 3, 6], &indices, &values).unwrap(), model.clone());
        let learned = copy.learn_batch(Batch::new(rows, &[1.0, 2.0]).weighted(&[1.0, weight]));
        assert!(matches!(learned, Err(Error::Row { row: 1, .. })), "{learned:?}");
        assert_eq!(copy.rows(), model.rows() + 1);
    }
}
