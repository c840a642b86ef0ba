//! Batches that are kept to be given again: in memory up to a cap, and then in a temporary file.

use std::fs::File;
use std::io::{self, BufReader, BufWriter, Read, Seek, Write};

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use faer::MatRef;

use super::{Batch, Element, Rows, SparseRows};
use crate::{Error, Result};

const MEMORY_BYTES: usize = 64 << 20;
const FILE_BYTES: u64 = 32 << 30;

/// Each batch is a record of words: its form, then its arrays, each after its length in bytes.
#[derive(Debug, Default)]
pub(crate) struct Replay {
    memory: Vec<u64>,
    /// It has no name, so nothing is left behind however the process ends.
    file: Option<BufWriter<File>>,
    records_in_file: u64,
    bytes_in_file: u64,
    record: Vec<u64>,
}

/// How a record holds its rows. Indicators make dense rows mostly zeros, which are left out.
#[derive(Clone, Copy)]
enum Form {
    Sparse,
    F64,
    F32,
    PackedF64,
    PackedF32,
}

const FORMS: [Form; 5] = [Form::Sparse, Form::F64, Form::F32, Form::PackedF64, Form::PackedF32];

/// Dense rows that had to be unpacked or widened.
#[derive(Default)]
struct Scratch {
    double: Vec<f64>,
    single: Vec<f32>,
    sparse: Compressed,
}

#[derive(Default)]
struct Compressed {
    offsets: Vec<usize>,
    indices: Vec<u32>,
    values: Vec<f64>,
}

impl Replay {
    pub fn push(&mut self, batch: Batch<'_>) -> Result<()> {
        let record = &mut self.record;
        record.clear();
        match batch.rows {
            Rows::F64(matrix) => put_dense(record, matrix, [Form::F64, Form::PackedF64]),
            Rows::F32(matrix) => put_dense(record, matrix, [Form::F32, Form::PackedF32]),
            Rows::Sparse(sparse) => put_sparse(record, sparse),
        }
        put(record, batch.targets);
        put(record, batch.keys);
        for labels in [batch.weights, batch.offsets, batch.times] {
            put(record, labels.unwrap_or_default());
        }
        self.store().map_err(failure)
    }

    fn store(&mut self) -> io::Result<()> {
        let length = self.record.len() as u64;
        if self.file.is_none() && 8 * (self.memory.len() + self.record.len()) < MEMORY_BYTES {
            self.memory.push(length);
            self.memory.extend_from_slice(&self.record);
            return Ok(());
        }
        self.bytes_in_file += 8 * (length + 1);
        if self.bytes_in_file > FILE_BYTES {
            let reason = format!("they take more than {} GiB, the limit", FILE_BYTES >> 30);
            return Err(io::Error::new(io::ErrorKind::FileTooLarge, reason));
        }
        let file = match &mut self.file {
            Some(file) => file,
            none => none.insert(BufWriter::new(tempfile::tempfile()?)),
        };
        self.records_in_file += 1;
        file.write_all(&length.to_ne_bytes())
            .and_then(|()| file.write_all(cast_slice(&self.record)))
    }

    /// Gives each batch in order. Dense rows gain zeros for the `columns` that came after them.
    pub fn for_each(
        &mut self,
        columns: usize,
        mut take: impl FnMut(Batch<'_>) -> Result<()>,
    ) -> Result<()> {
        let (mut scratch, mut rest) = (Scratch::default(), &self.memory[..]);
        while let [length, words @ ..] = rest {
            let record;
            (record, rest) = words.split_at(*length as usize);
            take(batch_of(record, columns, &mut scratch))?;
        }
        let Some(file) = &mut self.file else { return Ok(()) };
        file.rewind().map_err(failure)?;
        let (mut file, mut length) = (BufReader::new(file.get_ref()), [0; 8]);
        for _ in 0..self.records_in_file {
            file.read_exact(&mut length).map_err(failure)?;
            self.record.resize(u64::from_ne_bytes(length) as usize, 0);
            file.read_exact(cast_slice_mut(&mut self.record)).map_err(failure)?;
            take(batch_of(&self.record, columns, &mut scratch))?;
        }
        Ok(())
    }
}

fn failure(error: io::Error) -> Error {
    let folder = std::env::temp_dir();
    let message =
        format!("cannot keep the rows for a further pass in {}: {error}", folder.display());
    Error::File { kind: error.kind(), message }
}

/// Adds an array of `length` zeros, to be filled.
fn reserve<T: Pod>(record: &mut Vec<u64>, length: usize) -> &mut [T] {
    let (bytes, start) = (length * size_of::<T>(), record.len() + 1);
    record.push(bytes as u64);
    record.resize(start + bytes.div_ceil(8), 0);
    &mut cast_slice_mut(&mut record[start..])[..length]
}

fn put<T: Pod>(record: &mut Vec<u64>, values: &[T]) {
    reserve(record, values.len()).copy_from_slice(values);
}

fn get<'a, T: Pod>(record: &mut &'a [u64]) -> &'a [T] {
    let bytes = record[0] as usize;
    let (words, rest) = record[1..].split_at(bytes.div_ceil(8));
    *record = rest;
    &cast_slice(words)[..bytes / size_of::<T>()]
}

fn put_sparse(record: &mut Vec<u64>, rows: SparseRows<'_>) {
    let whole = [0, rows.indices.len()];
    let offsets = rows.offsets.unwrap_or(&whole);
    let entries = offsets[0]..offsets[offsets.len() - 1];
    record.extend([Form::Sparse as u64, offsets.len() as u64 - 1, 0]);
    let stored = reserve::<usize>(record, offsets.len());
    stored.iter_mut().zip(offsets).for_each(|(stored, offset)| *stored = offset - entries.start);
    put(record, &rows.indices[entries.clone()]);
    put(record, &rows.values[entries]);
}

fn put_dense<T: Element + Pod>(
    record: &mut Vec<u64>,
    matrix: MatRef<'_, T>,
    [plain, packed]: [Form; 2],
) {
    let (rows, columns) = matrix.shape();
    record.extend([plain as u64, rows as u64, columns as u64]);
    let values = reserve::<T>(record, rows * columns);
    for (row, out) in matrix.row_iter().zip(values.chunks_mut(columns.max(1))) {
        super::layout::convert(row, out);
    }
    let entries = values.iter().filter(|&&value| value != T::ZERO).count();
    if 4 * entries < values.len() && u32::try_from(values.len()).is_ok() {
        let entries = (0_u32..).zip(values.iter().copied()).filter(|&(_, value)| value != T::ZERO);
        let (places, values): (Vec<_>, Vec<_>) = entries.unzip();
        record.truncate(3);
        record[0] = packed as u64;
        put(record, &places);
        put(record, &values);
    }
}

fn batch_of<'a>(record: &'a [u64], columns: usize, scratch: &'a mut Scratch) -> Batch<'a> {
    let shape = Shape { rows: record[1] as usize, width: record[2] as usize, columns };
    let rest = &mut &record[3..];
    let rows = match FORMS[record[0] as usize] {
        Form::Sparse => {
            SparseRows { offsets: Some(get(rest)), indices: get(rest), values: get(rest) }.into()
        }
        Form::F64 => plain(get(rest), shape, &mut scratch.double, &mut scratch.sparse),
        Form::F32 => plain(get(rest), shape, &mut scratch.single, &mut scratch.sparse),
        Form::PackedF64 => rebuilt(packed(rest), shape, &mut scratch.double, &mut scratch.sparse),
        Form::PackedF32 => rebuilt(packed(rest), shape, &mut scratch.single, &mut scratch.sparse),
    };
    let (targets, keys) = (get(rest), get(rest));
    let [weights, offsets, times] = [(); 3].map(|()| Some(get(rest)).filter(|x| !x.is_empty()));
    Batch { rows, targets, weights, offsets, keys, times }
}

/// Dense rows that were `width` wide, for a model that now has `columns`.
#[derive(Clone, Copy)]
struct Shape {
    rows: usize,
    width: usize,
    columns: usize,
}

fn plain<'a, T: Element>(
    values: &'a [T],
    shape: Shape,
    dense: &'a mut Vec<T>,
    sparse: &'a mut Compressed,
) -> Rows<'a> {
    if shape.width == shape.columns {
        return MatRef::from_row_major_slice(values, shape.rows, shape.columns).into();
    }
    rebuilt(values.iter().copied().enumerate(), shape, dense, sparse)
}

fn packed<'a, T: Pod>(record: &mut &'a [u64]) -> impl Iterator<Item = (usize, T)> + use<'a, T> {
    let places = get::<u32>(record).iter().map(|&place| place as usize);
    places.zip(get(record).iter().copied())
}

/// Rows from their values and places. If the model has grown far wider, they are given as sparse.
fn rebuilt<'a, T: Element>(
    entries: impl Iterator<Item = (usize, T)>,
    Shape { rows, width, columns }: Shape,
    dense: &'a mut Vec<T>,
    Compressed { offsets, indices, values }: &'a mut Compressed,
) -> Rows<'a> {
    if columns <= 4 * width.max(1) {
        dense.clear();
        dense.resize(rows * columns, T::ZERO);
        entries.for_each(|(place, value)| dense[place / width * columns + place % width] = value);
        return MatRef::from_row_major_slice(dense, rows, columns).into();
    }
    offsets.clear();
    indices.clear();
    values.clear();
    for (place, value) in entries.filter(|&(_, value)| value != T::ZERO) {
        offsets.resize(place / width + 1, indices.len());
        indices.push((place % width) as u32);
        values.push(value.to_f64());
    }
    offsets.resize(rows + 1, indices.len());
    SparseRows { offsets: Some(offsets), indices, values }.into()
}
