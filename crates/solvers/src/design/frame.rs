//! Borrowed rows of a table.

use std::ops::Range;

use faer::MatRef;

use crate::error::check_length;
use crate::{Error, Result};

/// Some rows of an input, with the fields that a [`ModelFrame`](crate::ModelFrame) asks for.
#[derive(Clone, Copy, Debug)]
pub struct Frame<'a> {
    pub(crate) numbers: MatRef<'a, f64>,
    texts: &'a [Text<'a>],
    wholes: &'a [Option<&'a [i64]>],
    ids: Option<Ids<'a>>,
    incomplete: Option<&'a [usize]>,
    /// Which row of `texts`, `wholes`, `ids` and `incomplete` is the first of this slice.
    first: usize,
}

/// The cells of a text field, each as an index into a list of levels.
#[derive(Clone, Copy, Debug)]
pub struct Text<'a> {
    /// One for each row.
    pub codes: &'a [u32],
    /// In any order. A level may be repeated or unused, and a null is the empty text.
    pub levels: &'a [String],
}

/// Sparse features by id.
#[derive(Clone, Copy, Debug)]
pub struct Ids<'a> {
    /// Row `i` has the entries `offsets[i]..offsets[i + 1]`.
    pub offsets: &'a [usize],
    /// Each entry's id.
    pub ids: &'a [u64],
    /// Each entry's value. NaN is a missing one.
    pub values: &'a [f64],
}

impl<'a> Frame<'a> {
    /// Among [whole numbers](Self::with_wholes), an empty cell.
    pub const BLANK: i64 = i64::MIN;

    /// Rows with these numeric fields, in any layout. NaN is a missing value. With no numeric
    /// field, the matrix still says how many rows there are.
    pub fn new(numbers: MatRef<'a, f64>) -> Self {
        Self { numbers, texts: &[], wholes: &[], ids: None, incomplete: None, first: 0 }
    }

    /// Adds the text fields.
    #[must_use]
    pub fn with_texts(self, texts: &'a [Text<'a>]) -> Self {
        Self { texts, ..self }
    }

    /// Gives the cells of some text fields as whole numbers, which is far quicker for ids. There is
    /// an entry for each text field, and where it has numbers that field's [`Text`] is not read.
    /// The model must [take them](crate::ModelFrame::takes_wholes).
    #[must_use]
    pub fn with_wholes(self, wholes: &'a [Option<&'a [i64]>]) -> Self {
        Self { wholes, ..self }
    }

    /// Adds sparse features.
    #[must_use]
    pub fn with_ids(self, ids: Ids<'a>) -> Self {
        Self { ids: Some(ids), ..self }
    }

    /// Lists the rows that have a NaN, in order, which spares a search for them.
    #[must_use]
    pub fn with_incomplete(self, rows: &'a [usize]) -> Self {
        Self { incomplete: Some(rows), ..self }
    }

    /// How many rows there are.
    pub fn rows(&self) -> usize {
        self.numbers.nrows()
    }

    /// Some of the rows.
    ///
    /// # Panics
    /// If the range passes the last row.
    #[must_use]
    pub fn slice(&self, range: Range<usize>) -> Self {
        let numbers = self.numbers.subrows(range.start, range.len());
        Self { numbers, first: self.first + range.start, ..*self }
    }

    /// The same rows with other numbers.
    pub(crate) fn with_numbers(self, numbers: MatRef<'a, f64>) -> Self {
        Self { numbers, incomplete: None, ..self }
    }

    pub(crate) fn wholes(&self, index: usize) -> Option<&'a [i64]> {
        Some(&(*self.wholes.get(index)?)?[self.first..][..self.rows()])
    }

    /// It is empty if the field has come as whole numbers.
    pub(crate) fn text(&self, index: usize) -> Text<'a> {
        if self.wholes(index).is_some() {
            return Text { codes: &[], levels: &[] };
        }
        let Text { codes, levels } = self.texts[index];
        Text { codes: &codes[self.first..][..self.rows()], levels }
    }

    /// The ids and values of a row's sparse features.
    #[inline]
    pub(crate) fn entries(&self, row: usize) -> (&'a [u64], &'a [f64]) {
        let Some(Ids { offsets, ids, values }) = self.ids else { return (&[], &[]) };
        let entries = offsets[self.first + row]..offsets[self.first + row + 1];
        (&ids[entries.clone()], &values[entries])
    }

    /// Checks that the parts fit together, and that these many fields are there.
    pub(crate) fn check(&self, numbers: usize, texts: usize) -> Result<()> {
        let at_least = |what, least: usize, found| check_length(what, least.max(found), found);
        let end = self.first + self.rows();
        check_length("numeric fields", numbers, self.numbers.ncols())?;
        check_length("text fields", texts, self.texts.len())?;
        for index in 0..texts {
            if let Some(Some(wholes)) = self.wholes.get(index) {
                at_least("or more whole numbers", end, wholes.len())?;
                continue;
            }
            at_least("or more codes", end, self.texts[index].codes.len())?;
            let Text { codes, levels } = self.text(index);
            let needed = codes.iter().copied().max().map_or(0, |code| code as usize + 1);
            at_least("or more levels", needed, levels.len())?;
        }
        if let Some(Ids { offsets, ids, values }) = self.ids {
            at_least("or more sparse offsets", end + 1, offsets.len())?;
            at_least("or more sparse entries", offsets[end], ids.len().min(values.len()))?;
            if !offsets[self.first..=end].is_sorted() {
                return Err(Error::Columns("the sparse offsets do not rise".into()));
            }
        }
        Ok(())
    }

    /// Appends the rows of `range` that may lack a number.
    pub(crate) fn find_incomplete(&self, range: Range<usize>, out: &mut Vec<usize>) {
        if let Some(rows) = self.incomplete {
            let rows = &rows[rows.partition_point(|&row| row < self.first + range.start)..];
            let rows = rows.iter().map(|row| row.wrapping_sub(self.first));
            return out.extend(rows.take_while(|row| range.contains(row)));
        }
        // With no early exit, this loop is vectorised.
        let has_gap = |values: &[f64]| values.iter().fold(false, |gap, x| gap | x.is_nan());
        let numbers = self.numbers.subrows(range.start, range.len());
        match numbers.try_as_row_major().filter(|_| numbers.ncols() > 1) {
            Some(numbers) => {
                out.extend(
                    range.clone().filter(|x| has_gap(numbers.row(x - range.start).as_slice())),
                );
            }
            None => {
                for column in numbers.col_iter() {
                    if column.try_as_col_major().is_none_or(|column| has_gap(column.as_slice())) {
                        out.extend(range.clone().filter(|row| column[row - range.start].is_nan()));
                    }
                }
            }
        }
        if self.ids.is_some() {
            out.extend(range.filter(|&row| has_gap(self.entries(row).1)));
        }
    }
}
