//! The tests of the readers, as one binary.

mod binary;
mod folders;
mod fuzz;
mod marks;
#[cfg(feature = "parquet")]
mod memory;
mod numbers;
mod people;
mod sparse;
mod streams;
mod tables;

use std::io::Cursor;

use ksgd_data::{Input, Kind, ReadOptions, Result, Selection};

/// All that an input holds. Numeric columns are read as numbers, and all others as text.
#[derive(Debug, Default, PartialEq)]
struct Read {
    names: Vec<String>,
    kinds: Vec<Kind>,
    /// `None` is a missing value.
    numbers: Vec<Vec<Option<f64>>>,
    texts: Vec<Vec<String>>,
    entries: Vec<Vec<(u64, f64)>>,
}

fn open(bytes: impl AsRef<[u8]>, options: &ReadOptions) -> Result<Input> {
    Input::from_reader("data", Cursor::new(bytes.as_ref().to_vec()), options)
}

fn read(bytes: impl AsRef<[u8]>) -> Result<Read> {
    read_all(open(bytes, &ReadOptions::default())?)
}

fn refusal(bytes: impl AsRef<[u8]>) -> String {
    read(bytes).expect_err("the input should be refused").to_string()
}

fn read_all(input: Input) -> Result<Read> {
    let kinds: Vec<_> = input.columns().iter().map(|column| column.kind).collect();
    let readable = (0..kinds.len()).filter(|&column| kinds[column] != Kind::Unreadable);
    let (numbers, texts) = readable.partition(|&column| kinds[column] == Kind::Number);
    read_selection(input, &Selection { numbers, texts })
}

fn read_selection(input: Input, selection: &Selection) -> Result<Read> {
    let (names, kinds) = input.columns().iter().map(|x| (x.name.clone(), x.kind)).unzip();
    let mut read = Read { names, kinds, ..Read::default() };
    let (mut batches, width) = (input.read(selection)?, selection.numbers.len());
    while let Some(batch) = batches.next_batch()? {
        assert_eq!(batch.rows_before(), read.numbers.len() as u64);
        assert_eq!(batch.numbers().len(), batch.rows() * width);
        let entries = batch.entries();
        for row in 0..batch.rows() {
            let numbers = &batch.numbers()[row * width..][..width];
            let own = entries.of_row(row);
            let has_gap = numbers.iter().chain(&entries.values[own.clone()]).any(|x| x.is_nan());
            assert_eq!(batch.incomplete().binary_search(&row).is_ok(), has_gap);
            read.numbers.push(numbers.iter().map(|&x| (!x.is_nan()).then_some(x)).collect());
            let text = |x: &ksgd_data::Texts| x.levels()[x.codes()[row] as usize].clone();
            read.texts.push(batch.texts().iter().map(text).collect());
            read.entries.push(own.map(|x| (entries.ids[x], entries.values[x])).collect());
        }
    }
    Ok(read)
}

/// Rows with no missing value.
fn complete<const N: usize>(rows: &[[f64; N]]) -> Vec<Vec<Option<f64>>> {
    rows.iter().map(|row| row.map(Some).to_vec()).collect()
}

fn seeded(seed: u64) -> rand::rngs::Xoshiro256PlusPlus {
    rand::SeedableRng::seed_from_u64(seed)
}
