//! What is done to a parsed batch of any format.

use crate::dataset::Partition;
use crate::notation::Na;
use crate::number::{self, Style};
use crate::{Batch, Result, Selection, Texts};

pub(crate) struct Finish {
    na: Na,
    /// The selected partition columns: each one's slot in the batch, rising, and its value.
    numbers: Vec<(usize, f64)>,
    texts: Vec<(usize, String)>,
}

impl Finish {
    pub fn new(na: Na) -> Self {
        Self { na, numbers: Vec::new(), texts: Vec::new() }
    }

    /// Takes on the selected partition columns, and returns the rest as a selection from the file.
    pub fn take_partitions(
        &mut self,
        partitions: &[Partition],
        all: &Selection,
    ) -> Result<Selection> {
        let among = |columns: &[usize]| -> Vec<_> {
            columns.iter().enumerate().filter_map(|(x, &y)| Some((x, partitions.get(y)?))).collect()
        };
        for (slot, Partition { column, value }) in among(&all.numbers) {
            let number = number::read(value.as_bytes(), Style::PresumedPoint, &self.na);
            self.numbers.push((slot, number.map_err(|error| error.in_column(&column.name))?));
        }
        self.texts = among(&all.texts).into_iter().map(|(x, y)| (x, y.value.clone())).collect();
        let own = |columns: &[usize]| {
            columns.iter().filter_map(|column| column.checked_sub(partitions.len())).collect()
        };
        Ok(Selection { numbers: own(&all.numbers), texts: own(&all.texts) })
    }

    /// `width` is how many numbers of each row came from the file.
    pub fn apply(&self, batch: &mut Batch, width: usize) {
        if !self.numbers.is_empty() {
            self.widen(batch, width);
        }
        for &missing in &self.na.values {
            for values in [&mut batch.numbers, &mut batch.entries.values] {
                values.iter_mut().for_each(|x| *x = if *x == missing { f64::NAN } else { *x });
            }
        }
        if !self.na.values.is_empty() || self.numbers.iter().any(|(_, value)| value.is_nan()) {
            batch.find_incomplete(width + self.numbers.len());
        }
        for (slot, level) in &self.texts {
            batch.texts.insert(*slot, Texts::constant(level, batch.rows));
        }
        if !self.na.is_empty() {
            batch.texts.iter_mut().for_each(|texts| texts.blank_out(&self.na));
        }
    }

    /// Moves the rows apart, from the last, and puts the partitions' numbers between their own.
    fn widen(&self, batch: &mut Batch, width: usize) {
        let (numbers, wider) = (&mut batch.numbers, width + self.numbers.len());
        numbers.resize(batch.rows * wider, 0.0);
        for row in (0..batch.rows).rev() {
            let (from, to, mut end) = (row * width, row * wider, width);
            for (before, &(slot, value)) in self.numbers.iter().enumerate().rev() {
                numbers.copy_within(from + slot - before..from + end, to + slot + 1);
                (numbers[to + slot], end) = (value, slot - before);
            }
            numbers.copy_within(from..from + end, to);
        }
    }
}
