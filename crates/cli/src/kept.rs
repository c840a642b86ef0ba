//! The columns that `predict --keep` copies to its output.

use std::ops::Range;

use anyhow::Result;
use ksgd::csv_field;
use ksgd_data::{Batch, Format, Input, Selection, level_of_number};

use crate::failure::wrong_call;

/// Where a batch has each of them.
pub struct Kept(Vec<Slot>);

enum Slot {
    /// The model reads the column as numbers, of which a row has `width`.
    Number {
        slot: usize,
        width: usize,
    },
    Text(usize),
}

/// The start of each of some lines: its kept cells, each with a comma after it.
#[derive(Default)]
pub struct Starts {
    text: Vec<u8>,
    ends: Vec<usize>,
}

impl Kept {
    pub fn new(names: &[String], input: &Input, selection: &mut Selection) -> Result<Self> {
        let columns = input.columns();
        let find = |name: &String| {
            let alike =
                || columns.iter().position(|x| x.name.to_lowercase() == name.to_lowercase());
            let lacks = || wrong_call(format!("--keep: {} has no column {name:?}", input.name()));
            columns.find(name).or_else(alike).ok_or_else(lacks)
        };
        let kept = names.iter().map(find).collect::<Result<Vec<_>>>()?;
        let Selection { numbers, texts } = selection;
        // svmlight's one column is never text.
        if input.format() == Format::Svmlight && numbers.is_empty() {
            numbers.extend(kept.first());
        }
        let slot = |column| match numbers.iter().position(|&other| other == column) {
            Some(slot) => Slot::Number { slot, width: numbers.len() },
            None => {
                Slot::Text(texts.iter().position(|&other| other == column).unwrap_or_else(|| {
                    texts.push(column);
                    texts.len() - 1
                }))
            }
        };
        Ok(Self(kept.into_iter().map(slot).collect()))
    }

    pub fn cells(&self, batch: &Batch, rows: Range<usize>) -> Starts {
        let mut starts = Starts::default();
        for row in rows.take_while(|_| !self.0.is_empty()) {
            for slot in &self.0 {
                let cell = match *slot {
                    Slot::Number { slot, width } => {
                        level_of_number(batch.numbers()[row * width + slot]).into()
                    }
                    Slot::Text(slot) => {
                        let texts = &batch.texts()[slot];
                        csv_field(&texts.levels()[texts.codes()[row] as usize])
                    }
                };
                starts.text.extend(cell.bytes().chain([b',']));
            }
            starts.ends.push(starts.text.len());
        }
        starts
    }
}

impl Starts {
    /// A copy with one more cell in each line.
    pub fn followed_by<'a>(&self, cells: impl Iterator<Item = &'a str>) -> Self {
        let mut starts = Self::default();
        for (line, cell) in cells.enumerate() {
            starts.text.extend(self.of_line(line).iter().chain(cell.as_bytes()).chain(b","));
            starts.ends.push(starts.text.len());
        }
        starts
    }

    #[inline]
    pub fn of_line(&self, line: usize) -> &[u8] {
        let Some(&end) = self.ends.get(line) else { return &[] };
        &self.text[line.checked_sub(1).map_or(0, |last| self.ends[last])..end]
    }
}
