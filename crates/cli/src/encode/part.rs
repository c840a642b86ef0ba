//! Chooses the rows that can be used, by the rule for missing values.

use std::ops::Range;

use anyhow::Result;
use ksgd::faer::MatRef;
use ksgd_data::{Batch, Columns, Fault};

use crate::args::Missing;
use crate::recipe::Recipe;

/// What the numbers in a batch's row are: the features, then the targets, then any weight.
pub struct Shape {
    pub file: String,
    pub columns: Columns,
    /// The place in the recipe and in the input of each number.
    pub numbers: Vec<(usize, usize)>,
    pub features: usize,
    pub has_weight: bool,
    /// Whether the recipe counts these rows, which it does in the first pass.
    pub counts: bool,
}

/// Some consecutive rows of a batch, less those that are skipped.
#[derive(Default)]
pub struct Part {
    pub range: Range<usize>,
    pub kept: Vec<usize>,
    pub targets: Vec<f64>,
    pub weights: Vec<f64>,
    /// Whether any row lacks a value. The kept rows' features are then in `mended`.
    pub has_gaps: bool,
    mended: Vec<f64>,
}

impl Part {
    /// Becomes a part that starts at `range`'s start and ends within it.
    pub fn choose(
        &mut self,
        shape: &Shape,
        batch: &Batch,
        mut range: Range<usize>,
        recipe: &mut Recipe,
    ) -> Result<()> {
        let gaps = batch.incomplete();
        let [first, end] = [range.start, range.end].map(|row| gaps.partition_point(|&x| x < row));
        let mut next = range.start;
        self.kept.clear();
        for &row in &gaps[first..end] {
            // The rows before a refused one are a part of their own, and so are not lost.
            if recipe.missing == Missing::Error && row > range.start {
                range.end = row;
                break;
            }
            let is_kept = shape.judge_gap(batch, row, recipe)?;
            self.kept.extend(next..row + usize::from(is_kept));
            next = row + 1;
        }
        self.kept.extend(next..range.end);
        (self.has_gaps, self.range) = (next > range.start, range);
        self.gather(shape, batch);
        Ok(())
    }

    fn gather(&mut self, shape: &Shape, batch: &Batch) {
        let Self { kept, targets, weights, mended, .. } = self;
        let (width, features) = (shape.numbers.len(), shape.features);
        let rows = || kept.iter().map(|&row| &batch.numbers()[row * width..][..width]);
        targets.clear();
        match width - features - usize::from(shape.has_weight) {
            1 if !self.has_gaps => {
                let numbers = &batch.numbers()[self.range.start * width..self.range.end * width];
                targets.extend(numbers.chunks_exact(width).map(|row| row[features]));
            }
            1 => targets.extend(rows().map(|row| row[features])),
            count => rows().for_each(|row| targets.extend(&row[features..][..count])),
        }
        weights.clear();
        if shape.has_weight {
            weights.extend(rows().map(|row| row[width - 1]));
        }
        mended.clear();
        if self.has_gaps {
            rows().for_each(|row| mended.extend(row[..features].iter().map(or_zero)));
        }
    }

    /// The numeric features of the kept rows.
    pub fn numeric<'a>(&'a self, shape: &Shape, batch: &'a Batch) -> MatRef<'a, f64> {
        if self.has_gaps {
            return MatRef::from_row_major_slice(&self.mended, self.kept.len(), shape.features);
        }
        let all = MatRef::from_row_major_slice(batch.numbers(), batch.rows(), shape.numbers.len());
        all.submatrix(self.range.start, 0, self.range.len(), shape.features)
    }
}

impl Shape {
    /// What the input calls a row's number `index`.
    pub fn name(&self, index: usize) -> &str {
        &self.columns[self.numbers[index].1].name
    }

    /// Counts what a row lacks, and says whether it is kept. A missing weight is left for the
    /// model to refuse.
    fn judge_gap(&self, batch: &Batch, row: usize, recipe: &mut Recipe) -> Result<bool> {
        let (width, rule, entries) = (self.numbers.len(), recipe.missing, batch.entries());
        let cells = &batch.numbers()[row * width..][..width - usize::from(self.has_weight)];
        let check = |column: &str| match rule {
            Missing::Error => Err(self.blame(batch, row, Some(column), "the value is missing")),
            Missing::Skip | Missing::Zero => Ok(()),
        };
        let mut is_skipped = false;
        for index in (0..cells.len()).filter(|&index| cells[index].is_nan()) {
            check(self.name(index))?;
            recipe.columns[self.numbers[index].0].missing += u64::from(self.counts);
            is_skipped |= rule == Missing::Skip || index >= self.features;
        }
        if let Some(entry) = entries.of_row(row).find(|&entry| entries.values[entry].is_nan()) {
            check(&entries.ids[entry].to_string())?;
            is_skipped |= rule == Missing::Skip;
        }
        recipe.skipped += u64::from(is_skipped && self.counts);
        Ok(!is_skipped)
    }

    /// An error that says where the batch's row `row` is.
    pub fn blame(
        &self,
        batch: &Batch,
        row: usize,
        column: Option<&str>,
        reason: impl ToString,
    ) -> anyhow::Error {
        let (place, column) = (Some(batch.place(row)), column.map(String::from));
        let (file, reason) = (self.file.clone(), reason.to_string());
        ksgd_data::Error { file, place, column, reason, fault: Fault::Other }.into()
    }
}

pub fn or_zero(value: &f64) -> f64 {
    if value.is_nan() { 0.0 } else { *value }
}
