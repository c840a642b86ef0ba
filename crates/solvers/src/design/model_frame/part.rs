//! Chooses the rows that can be used, by the rule for missing values.

use std::ops::Range;

use faer::MatRef;

use super::fields::Fields;
use crate::Missing;
use crate::design::needs::Gap;
use crate::design::{Frame, Tally, tally};
use crate::{Error, Fault};

/// Some consecutive rows of a frame, less those that are skipped.
#[derive(Debug, Default)]
pub(super) struct Part {
    pub range: Range<usize>,
    pub kept: Vec<usize>,
    /// Why the row after the part cannot be used. The rows before a refused one are not lost.
    pub refusal: Option<Error>,
    /// The rows that may lack a value.
    pub incomplete: Vec<usize>,
    /// Each missing value's variable and row.
    gaps: Vec<(usize, usize)>,
    /// The features of the kept rows, if there are incomplete ones.
    mended: Vec<f64>,
}

impl Part {
    pub fn choose(
        &mut self,
        fields: &Fields,
        frame: &Frame<'_>,
        range: Range<usize>,
        rule: Missing,
    ) {
        let mut incomplete = std::mem::take(&mut self.incomplete);
        incomplete.clear();
        frame.find_incomplete(range.clone(), &mut incomplete);
        for (index, text) in fields.texts.iter().enumerate() {
            text.find_gaps(frame, index, range.clone(), |row| incomplete.push(row));
        }
        incomplete.sort();
        incomplete.dedup();
        self.kept.clear();
        self.gaps.clear();
        let mut next = range.start;
        (self.range, self.refusal) = (range, None);
        for &row in &incomplete {
            let before = self.gaps.len();
            let gap = self.list_gaps(fields, frame, row);
            if gap != Gap::Passed && rule == Missing::Error {
                let (ids, values) = frame.entries(row);
                let id = || Some(ids[values.iter().position(|value| value.is_nan())?].to_string());
                let column = self.gaps.get(before).map(|gap| fields.name(gap.0).into()).or_else(id);
                let reason = "the value is missing".into();
                self.refusal = Some(Error::Cell { row, column, reason, fault: None });
                self.range.end = row;
                break;
            }
            let is_kept = gap == Gap::Passed || (gap, rule) == (Gap::Fillable, Missing::Zero);
            self.kept.extend(next..row + usize::from(is_kept));
            next = row + 1;
        }
        self.kept.extend(next..self.range.end);
        self.incomplete = incomplete;
    }

    /// Lists what a row lacks, and returns the worst of it.
    fn list_gaps(&mut self, fields: &Fields, frame: &Frame<'_>, row: usize) -> Gap {
        let numbers = fields.numbers.iter().zip(frame.numbers.row(row).iter());
        let numbers = numbers.filter(|(_, value)| value.is_nan()).map(|(read, _)| read);
        let texts = fields.texts.iter().enumerate().filter(|(index, text)| {
            let mut lacks = false;
            text.find_gaps(frame, *index, row..row + 1, |_| lacks = true);
            lacks
        });
        let lacks_entry = frame.entries(row).1.iter().any(|value| value.is_nan());
        let mut worst = if lacks_entry { Gap::Fillable } else { Gap::Passed };
        for read in
            numbers.chain(texts.map(|(_, text)| &text.read)).filter(|x| x.gap != Gap::Passed)
        {
            self.gaps.push((read.variable, row));
            worst = worst.max(read.gap);
        }
        worst
    }

    /// Ends the part before the kept row `index`.
    pub fn refuse(&mut self, index: usize, column: Option<&str>, reason: impl ToString) {
        let (row, column, reason) =
            (self.kept[index], column.map(String::from), reason.to_string());
        self.refusal = Some(Error::Cell { row, column, reason, fault: None });
        self.range.end = row;
        self.kept.truncate(index);
    }

    /// The same for a fault that the model has found.
    pub fn refuse_for(&mut self, index: usize, column: Option<&str>, found: Fault) {
        self.refuse(index, column, found);
        if let Some(Error::Cell { fault, .. }) = &mut self.refusal {
            *fault = Some(found);
        }
    }

    /// Appends one of the frame's numbers for each kept row.
    pub fn gather(&self, frame: &Frame<'_>, index: usize, out: &mut Vec<f64>) {
        let column = frame.numbers.col(index);
        match column.subrows(self.range.start, self.range.len()) {
            all if all.nrows() > self.kept.len() => {
                out.extend(self.kept.iter().map(|&row| column[row]))
            }
            all => match all.try_as_col_major() {
                Some(all) => out.extend_from_slice(all.as_slice()),
                None => out.extend(all.iter()),
            },
        }
    }

    /// Copies the kept rows' features, in their own layout, if some rows lack a value.
    pub fn mend(&mut self, fields: &Fields, frame: &Frame<'_>) {
        let mut mended = std::mem::take(&mut self.mended);
        mended.clear();
        match frame.numbers.subcols(0, fields.features).try_as_row_major() {
            _ if self.incomplete.is_empty() => {}
            Some(rows) => {
                self.kept.iter().for_each(|&row| mended.extend_from_slice(rows.row(row).as_slice()))
            }
            None => (0..fields.features).for_each(|index| self.gather(frame, index, &mut mended)),
        }
        zero_gaps(&mut mended);
        self.mended = mended;
    }

    /// The features of the kept rows, once they are mended.
    pub fn features<'a>(&'a self, fields: &Fields, frame: &Frame<'a>) -> MatRef<'a, f64> {
        let (all, width) = (frame.numbers.subcols(0, fields.features), fields.features);
        let rows = self.mended.len().checked_div(width).unwrap_or(self.kept.len());
        let features = match all.try_as_row_major() {
            _ if self.incomplete.is_empty() => all.subrows(self.range.start, self.range.len()),
            Some(_) => MatRef::from_row_major_slice(&self.mended, rows, width),
            None => MatRef::from_column_major_slice(&self.mended, rows, width),
        };
        features.subrows(0, self.kept.len())
    }

    pub fn count(&mut self, fields: &Fields, counts: &mut Tally) {
        counts.skipped += (self.range.len() - self.kept.len()) as u64;
        self.gaps.retain(|&(_, row)| row < self.range.end);
        self.gaps.sort_unstable();
        for gaps in self.gaps.chunk_by(|one, other| one.0 == other.0) {
            tally::add(&mut counts.missing, &fields.variables.keys()[gaps[0].0], gaps.len() as u64);
        }
    }
}

pub(super) fn zero_gaps(values: &mut [f64]) {
    values.iter_mut().for_each(|value| *value = if value.is_nan() { 0.0 } else { *value });
}
