//! Files with a right checksum and wrong content.

use std::panic::{AssertUnwindSafe, catch_unwind};

use ksgd::{Batch, Error, Options, Regression, Save, Solver};
use ksgd_testdata::{Table, noisy_plane};
use rand::rngs::Xoshiro256PlusPlus;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use super::saving::repair_checksum;
use super::{Mode, check_each, modes};

const HEADER_BYTES: usize = 20;
/// `KSGD_FUZZ=100` tries a hundred times as many.
const MUTANTS: usize = 150;
/// Room for faer's buffers, and far below what a wrong length would ask for.
const MOST_BYTES: u64 = 600 << 20;

fn mutant(file: &[u8], random: &mut Xoshiro256PlusPlus) -> Vec<u8> {
    const COUNTS: [&[u8]; 4] = [
        &[0xff, 0x7f],
        &[0xff, 0xff, 0xff, 0xff, 0x0f],
        &[0x80, 0x80, 0x80, 0x80, 0x80, 0x80, 0x80, 0x80, 0x40],
        &[0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0x01],
    ];
    let mut bytes = file.to_vec();
    for _ in 0..*[1, 1, 1, 2, 4].choose(random).unwrap() {
        let body = HEADER_BYTES..bytes.len() - 12;
        // Lengths, counts and tags are small bytes, which are rare among those of the numbers.
        let mut places = (0..20).map(|_| random.random_range(body.clone()));
        let at = places.find(|&at| (1..32).contains(&bytes[at])).unwrap_or(body.start);
        let anywhere = random.random_range(body);
        match random.random_range(0..7) {
            0 => bytes[anywhere] = random.random(),
            1 => bytes[at] = 0,
            2 => bytes[at] += 1,
            3 => bytes[at] = bytes[at].wrapping_sub(1),
            4 => drop(bytes.splice(at..=at, COUNTS.choose(random).unwrap().iter().copied())),
            5 => drop(
                bytes.splice(anywhere..=anywhere, COUNTS.choose(random).unwrap().iter().copied()),
            ),
            _ => {
                let number = [f64::NAN, f64::INFINITY, -1.0, 0.0].choose(random).unwrap();
                bytes[anywhere..][..8].copy_from_slice(&number.to_le_bytes());
            }
        }
    }
    let length = bytes.len() as u64;
    bytes[12..HEADER_BYTES].copy_from_slice(&length.to_le_bytes());
    repair_checksum(&mut bytes);
    bytes
}

/// Uses a model in every way. Any call may fail, but none may panic.
fn exercise(mode: &Mode, mut model: Regression, original: &Regression, table: &Table) {
    let _ = (model.predict(table.row(0)), model.summary().map(|summary| summary.to_string()));
    let _ = (model.clone().merge(original), original.clone().merge(&model));
    let _ = mode.learn(&mut model, table, 0..40);
    let _ = mode.learn_blind(&mut model, table, 40..120);
    let _ = (model.end_pass(), model.learn_keyed([("new", 1.0)], 1.0, 1.0));
    let _ = (model.coefficients(), model.to_bytes());
}

#[test]
fn no_file_causes_a_panic_or_a_huge_allocation() {
    let rounds: usize = std::env::var("KSGD_FUZZ").map_or(1, |text| text.parse().unwrap());
    let table = noisy_plane(120);
    check_each(modes(), |mode| {
        let mut model = mode.model(2);
        mode.learn(&mut model, &table, 0..if mode.sparse { 21 } else { 111 }).unwrap();
        let (file, mut loaded) = (model.to_bytes(), 0);
        let mut random = Xoshiro256PlusPlus::seed_from_u64(file.len() as u64);
        for _ in 0..MUTANTS * rounds {
            let bytes = mutant(&file, &mut random);
            let mut outcome = Ok(());
            let allocations = allocation_counter::measure(|| {
                outcome = catch_unwind(AssertUnwindSafe(|| {
                    if let Ok(mutant) = Regression::from_bytes(&bytes) {
                        loaded += 1;
                        exercise(mode, mutant, &model, &table);
                    }
                }));
            });
            let changed = || (HEADER_BYTES..file.len()).find(|&at| bytes.get(at) != file.get(at));
            assert!(outcome.is_ok(), "a panic; byte {:?} of {} changed", changed(), file.len());
            assert!(allocations.bytes_max < MOST_BYTES, "{allocations:?}; byte {:?}", changed());
        }
        assert!(loaded > 0, "no mutant got past the loader, so nothing after it was tried");
    });
}

#[test]
fn a_window_with_a_negative_weight_is_refused() {
    let mut model = Regression::new(Options { window: Some(30), ..Options::default() }).unwrap();
    model.learn_batch(Batch::new(&[1.0], &[2.0]).weighted(&[0.375])).unwrap();
    let mut bytes = model.to_bytes();
    let at = bytes.windows(8).position(|bytes| bytes == 0.375_f64.to_le_bytes()).unwrap();
    bytes[at..][..8].copy_from_slice(&(-0.375_f64).to_le_bytes());
    repair_checksum(&mut bytes);
    assert!(matches!(Regression::from_bytes(&bytes), Err(Error::BadModel(_))));
}
