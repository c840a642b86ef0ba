//! Seeded formulas, sound and damaged, on tables whose rare levels leave cells empty.

use ksgd::{Regression, Save, Solver};
use ksgd_testdata::seeds;
use rand::rngs::SmallRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use super::{Table, assert_same};

const ATOMS: [&str; 12] = [
    "a",
    "b",
    "g",
    "h",
    "C(k)",
    "k",
    "C(h, ref='h1')",
    "log(b)",
    "I(a > 0)",
    "C(a > 0)",
    "poly(a, 2)",
    "I(g == 'g0')",
];

fn table(rows: usize, random: &mut SmallRng) -> Table {
    let mut text = "a,b,g,h,k,y".to_owned();
    for _ in 0..rows {
        let [a, b, y] = [-1.0, 0.5, 0.0].map(|low| low + 2.0 * random.random::<f64>());
        let [g, h, k] =
            [3.0, 4.0, 3.0].map(|levels| (levels * random.random::<f64>().powi(3)) as u32);
        let a = if random.random_ratio(1, 20) { String::new() } else { a.to_string() };
        text += &format!("\n{a},{b},g{g},h{h},{k},{y}");
    }
    Table::new(&text)
}

fn formula(random: &mut SmallRng) -> String {
    let mut text = format!(
        "y ~ {}{}",
        ["", "", "0 + "].choose(random).unwrap(),
        ATOMS.choose(random).unwrap()
    );
    for _ in 0..random.random_range(0..4) {
        text += [" + ", " * ", ":", " / ", " - "].choose(random).unwrap();
        text += ATOMS.choose(random).unwrap();
    }
    text
}

#[test]
fn the_table_gives_the_predictions_and_saved_shards_merge_into_the_whole() {
    for seed in seeds(150) {
        let mut random = SmallRng::seed_from_u64(seed);
        let (formula, whole) = (formula(&mut random), table(150, &mut random));
        eprintln!("{seed}: {formula}");
        let options =
            ksgd::Options { formula: Some(formula), ..ksgd::Options::of(ksgd::Method::Full) };
        let model = whole.fit_with(options.clone()).unwrap();
        let summary = model.summary().unwrap();
        let predictions: Vec<_> =
            whole.predict(&model).unwrap().into_iter().filter(|x| !x.is_nan()).collect();
        let by_table = |row: &Vec<f64>| {
            let products = summary
                .positions
                .iter()
                .zip(&summary.targets[0].slopes)
                .map(|(&x, slope)| row[x] * slope);
            summary.targets[0].intercept + products.sum::<f64>()
        };
        assert_same(&whole.matrix(&model).iter().map(by_table).collect::<Vec<_>>(), &predictions);

        let mut merged = Regression::new(options.clone()).unwrap();
        for rows in [&whole.rows[140..], &whole.rows[..20], &whole.rows[20..140]] {
            let shard = Table { names: whole.names.clone(), rows: rows.to_vec() };
            let shard = shard.fit_with(options.clone()).unwrap();
            merged.merge(&Regression::from_bytes(&shard.to_bytes()).unwrap()).unwrap();
        }
        let of_merged = merged.summary().unwrap();
        assert_eq!((&of_merged.columns, &of_merged.notes), (&summary.columns, &summary.notes));
        assert_same(&whole.predict(&merged).unwrap(), &whole.predict(&model).unwrap());
    }
}

#[test]
fn a_damaged_formula_is_refused_or_gives_a_model_that_works() {
    const PIECES: [&str; 36] = [
        "(", ")", "+", "-", "*", "/", ":", "^", "~", "|", ".", ",", "`", "'", "\\", "0", "1", "2",
        "1e999", "1e-", "é", "\u{1b}", " ", "==", "!", "=", "y", "g", "I(", "C(", "Q(", "poly(",
        "offset(", "log(", "year(", "dmy(",
    ];
    let mut fitted = 0;
    for seed in seeds(4000) {
        let mut random = SmallRng::seed_from_u64(seed);
        let mut letters: Vec<char> = formula(&mut random).chars().collect();
        for _ in 0..random.random_range(1..4) {
            let start = random.random_range(0..=letters.len());
            let end = letters.len().min(start + random.random_range(0..3));
            letters.splice(start..end, PIECES.choose(&mut random).unwrap().chars());
        }
        let (formula, table) = (String::from_iter(letters), table(8, &mut random));
        match table.fit(&formula) {
            Err(error) => assert!(!error.to_string().contains('\u{1b}'), "{formula}"),
            Ok(model) => {
                let loaded = Regression::from_bytes(&model.to_bytes()).expect(&formula);
                assert_eq!(loaded.summary().unwrap().columns, model.summary().unwrap().columns);
                if let Ok(expected) = table.predict(&model) {
                    assert_same(&table.predict(&loaded).unwrap(), &expected);
                }
                fitted += 1;
            }
        }
    }
    assert!(fitted > 0);
}
