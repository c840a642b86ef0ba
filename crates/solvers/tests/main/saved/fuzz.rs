//! Files with a right checksum and wrong content, of both versions and every kind of state.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;

use ksgd::faer::MatRef;
use ksgd::{Batch, Error, Options, Regression, Save, Solver, SparseRows};
use rand::rngs::Xoshiro256PlusPlus as Random;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};

use super::{FRAME_BYTES, Parts, repaired, states};
use crate::corpus::case::{Model, with_type};

/// For a file of up to [`SMALL_FILE`] bytes; larger ones get fewer. `KSGD_FUZZ=100` tries a hundred
/// times as many.
const MUTANTS: usize = 24;
const SMALL_FILE: usize = 8000;
/// Room for faer's buffers, and far below what a wrong length would ask for.
const MOST_BYTES: u64 = 600 << 20;
const NUMBERS: [f64; 7] = [f64::NAN, f64::INFINITY, -1.0, 0.0, 1e308, -1e308, 5e-324];

/// A forged file, and what was done to it.
type Mutant = (Vec<u8>, String);

fn mutant_of_version_1(file: &[u8], random: &mut Random) -> Mutant {
    const COUNTS: [&[u8]; 4] = [
        &[0xff, 0x7f],
        &[0xff, 0xff, 0xff, 0xff, 0x0f],
        &[0x80, 0x80, 0x80, 0x80, 0x80, 0x80, 0x80, 0x80, 0x40],
        &[0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0x01],
    ];
    let mut bytes = file.to_vec();
    for _ in 0..*[1, 1, 1, 2, 4].choose(random).unwrap() {
        let body = FRAME_BYTES..bytes.len() - 12;
        // Lengths, counts and tags are small bytes, which are rare among those of the numbers.
        let mut places = (0..20).map(|_| random.random_range(body.clone()));
        let at = places.find(|&at| (1..32).contains(&bytes[at])).unwrap_or(body.start);
        let (anywhere, count) =
            (random.random_range(body), COUNTS.choose(random).unwrap().iter().copied());
        match random.random_range(0..7) {
            0 => bytes[anywhere] = random.random(),
            1 => bytes[at] = 0,
            2 => bytes[at] = bytes[at].wrapping_add(1),
            3 => bytes[at] = bytes[at].wrapping_sub(1),
            4 => drop(bytes.splice(at..=at, count)),
            5 => drop(bytes.splice(anywhere..=anywhere, count)),
            _ => bytes[anywhere..][..8]
                .copy_from_slice(&NUMBERS.choose(random).unwrap().to_le_bytes()),
        }
    }
    let changed = (FRAME_BYTES..file.len()).find(|&at| bytes.get(at) != file.get(at));
    (repaired(bytes), format!("version 1, from byte {changed:?}"))
}

fn mutant_of_version_2(file: &[u8], random: &mut Random) -> Mutant {
    let (mut parts, mut changes) = (Parts::of(file), String::new());
    for _ in 0..*[1, 1, 1, 2, 3].choose(random).unwrap() {
        let mut pointers = parts.pointers();
        // An option that is not set is far likelier than any other value, and of little interest.
        pointers
            .retain(|at| !at.ends_with("dtype") && !parts.header.pointer(at).unwrap().is_null());
        let [at, other] = [(); 2].map(|()| pointers.choose(random).unwrap().clone());
        let old = parts.header.pointer(&at).unwrap();
        let new = match (old, random.random_range(0..8)) {
            (Value::Object(array), 0..=5) if array.contains_key("offset") => {
                let start = array["offset"].as_u64().unwrap_or(0).min(1 << 40) as usize
                    + 8 * random.random_range(0..2);
                let number = NUMBERS.choose(random).unwrap();
                parts
                    .data
                    .iter_mut()
                    .skip(start)
                    .zip(number.to_le_bytes())
                    .for_each(|(byte, new)| *byte = new);
                changes += &format!("{number:e} in {at}; ");
                continue;
            }
            (Value::Number(number), 0..3) if number.is_u64() => {
                json!(
                    number
                        .as_u64()
                        .unwrap()
                        .wrapping_add_signed(*[-1, 1, 8].choose(random).unwrap())
                )
            }
            (Value::Number(_), 0..7) => {
                let all = json!([
                    0,
                    1,
                    -1,
                    0.5,
                    1e300,
                    1024,
                    60_000,
                    1 << 30,
                    1_u64 << 59,
                    u64::MAX,
                    i64::MIN
                ]);
                all.as_array().unwrap().choose(random).unwrap().clone()
            }
            (Value::Bool(flag), 0..7) => json!(!flag),
            (Value::String(_), 0..=5) => {
                json!(["", "0", "1", "auto", "full", "sketch", "f32", "x0", "60000"].choose(random))
            }
            (Value::Array(items), 0..4) => items
                .iter()
                .cycle()
                .take(random.random_range(0..items.len() + 2))
                .cloned()
                .collect(),
            (_, 0..=2 | 7) => Value::Null,
            _ => parts.header.pointer(&other).unwrap().clone(),
        };
        changes += &format!("{at} = {:.80}; ", new.to_string());
        *parts.header.pointer_mut(&at).unwrap() = new;
    }
    (parts.to_file(), changes)
}

/// Uses a model in every way. Any call may fail, but none may panic.
fn exercise<M: Model>(mut model: M, original: &M) {
    let (columns, targets) = (model.columns(), model.targets());
    // A model of unnamed columns and no rows can be of any width, and no array need say so.
    if columns > 2 * original.columns() + 8 || targets > 8 {
        return;
    }
    let rows = if columns < 20 { 300 } else { 6 };
    let (table, y) = (states::table(columns, 0..rows), states::table(targets, 0..rows).x);
    let dense = Batch::new(MatRef::from_row_major_slice(&table.x, rows, columns), &y);
    let mut predictions = vec![0.0; targets];
    let sparse = Batch::new(SparseRows::one(&[0, 2, 0], &[1.0, 2.0, 3.0]).unwrap(), &y[..targets]);
    let _ = (model.predict_batch(dense.rows), model.details(), model.clone().to_bytes());
    let _ = (model.clone().merge(original), original.clone().merge(&model));
    let _ = (model.learn_into(dense.slice(0..1), Some(&mut predictions)), model.learn_batch(dense));
    let _ = (model.learn_into(sparse, Some(&mut predictions)), model.next_pass());
    model.use_otherwise();
    let _ = (model.coefficients(), model.to_bytes());
}

/// Returns how many mutants loaded, and a line for each that did harm.
fn fuzz<M: Model>(name: &str, file: &[u8]) -> (usize, Vec<String>) {
    let rounds: usize = std::env::var("KSGD_FUZZ").map_or(1, |text| text.parse().unwrap());
    let original = M::from_bytes(file).unwrap();
    let (today, mut random) = (original.to_bytes(), Random::seed_from_u64(file.len() as u64));
    let (mut loaded, mut faults) = (0, Vec::new());
    let is_old = file[8] == 1;
    for round in 0..rounds
        * (MUTANTS * SMALL_FILE / today.len().max(SMALL_FILE)).max(2)
        * if is_old { 1 } else { 4 }
    {
        let (bytes, change) = match is_old && round % 2 == 0 {
            true => mutant_of_version_1(file, &mut random),
            false => mutant_of_version_2(&today, &mut random),
        };
        let mut outcome = Ok(());
        let allocations = allocation_counter::measure(|| {
            outcome = catch_unwind(AssertUnwindSafe(|| {
                if let Ok(mutant) = M::from_bytes(&bytes) {
                    loaded += 1;
                    exercise(mutant, &original);
                }
            }));
        });
        if outcome.is_err() || allocations.bytes_max > MOST_BYTES {
            let harm = if outcome.is_err() {
                "a panic".into()
            } else {
                format!("{} bytes", allocations.bytes_max)
            };
            eprintln!("{harm} from {name}: {change}");
            faults.push(format!("{harm} from {name}: {change}"));
        }
    }
    (loaded, faults)
}

fn assert_harmless(outcomes: impl Iterator<Item = (usize, Vec<String>)>) {
    let (loaded, faults): (Vec<_>, Vec<_>) = outcomes.unzip();
    assert_eq!(faults.concat(), [""; 0]);
    assert!(loaded.iter().sum::<usize>() > 2 * loaded.len(), "few mutants got past the loader");
}

#[test]
fn no_forgery_of_the_corpus_causes_a_panic_or_a_huge_allocation() {
    let corpus = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/v1-corpus");
    let folders =
        corpus.read_dir().unwrap().filter_map(|entry| entry.unwrap().path().read_dir().ok());
    let paths = folders.flatten().map(|entry| entry.unwrap().path());
    assert_harmless(paths.filter(|path| path.extension().unwrap() == "ksgd").map(|path| {
        let record: Value =
            serde_json::from_slice(&std::fs::read(path.with_extension("json")).unwrap()).unwrap();
        let (name, file) =
            (path.strip_prefix(&corpus).unwrap().to_str().unwrap(), std::fs::read(&path).unwrap());
        with_type!(record["type"].as_str().unwrap(), fuzz(name, &file))
    }));
}

#[test]
fn no_forgery_of_version_2_causes_a_panic_or_a_huge_allocation() {
    assert_harmless(
        states::STATES
            .iter()
            .map(|&state| fuzz::<Regression>(state.0, &states::fitted(state).to_bytes())),
    );
}

#[test]
fn arrays_must_lie_within_the_file_and_cannot_multiply_it() {
    let parts = Parts::of(&states::fitted(states::STATES[0]).to_bytes());
    assert!(Regression::from_bytes(&parts.to_file()).is_ok());
    let end = parts.data.len();
    for (at, value) in [
        ("/model/slopes/offset", json!(end - 8)),
        ("/model/slopes/offset", json!(u64::MAX)),
        ("/model/slopes/dtype", json!("<f4")),
        ("/state/running_error/stretches/shape", json!([1_u64 << 61, 4])),
        ("/metadata", (0..200).fold(json!(0), |inner, _| json!([inner]))),
    ] {
        let mut forged = parts.clone();
        *forged.header.pointer_mut(at).unwrap() = value;
        assert!(
            matches!(Regression::from_bytes(&forged.to_file()), Err(Error::BadModel(_))),
            "{at}"
        );
    }
}

#[test]
fn a_window_with_a_negative_weight_is_refused() {
    let mut model = Regression::new(Options { window: Some(30), ..Options::default() }).unwrap();
    model.learn_batch(Batch::new(&[1.0], &[2.0]).weighted(&[0.375])).unwrap();
    let mut bytes = model.to_bytes();
    let at = bytes.windows(8).position(|bytes| bytes == 0.375_f64.to_le_bytes()).unwrap();
    bytes[at..][..8].copy_from_slice(&(-0.375_f64).to_le_bytes());
    assert!(matches!(Regression::from_bytes(&repaired(bytes)), Err(Error::BadModel(_))));
}
