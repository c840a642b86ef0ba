//! A new row's way into the window, which can be undone until the row is accepted.

use ksgd_kernels::prefetch;

use super::SparseReducedKsgd;
use super::diagonal::Column;
use super::window::{Entry, Link, MOST_ENTRIES};
use crate::rows::is_safe;
use crate::{Fault, Prior, Result, Rows};

/// Columns are fetched this many entries before they are needed, across the ends of rows.
const FETCH_AHEAD: usize = 48;
const WORD: usize = u64::BITS as usize;

/// Sums over the entries of a linked row.
#[derive(Clone, Copy, Default)]
pub(super) struct Sums {
    squares: f64,
    /// The first target's prediction under the settled slopes.
    pub settled: f64,
    /// `u'Cu` once the peaks have risen.
    pub size: f64,
}

/// A bit for each entry of the new row that overlaps a stored row, and for each that exceeds its
/// column's peak. Which ones do cannot be foreseen, so a branch would cost more.
#[derive(Clone, Debug, Default)]
pub(super) struct Marks(Vec<[u64; 2]>);

impl Marks {
    #[inline(always)]
    fn overlapping(&self) -> impl Iterator<Item = usize> {
        self.positions(0)
    }

    #[inline(always)]
    pub fn rising(&self) -> impl Iterator<Item = usize> {
        self.positions(1)
    }

    #[inline(always)]
    fn positions(&self, set: usize) -> impl Iterator<Item = usize> {
        let (mut words, mut word, mut end) = (self.0.iter(), 0_u64, 0);
        std::iter::from_fn(move || {
            while word == 0 {
                (word, end) = (words.next()?[set], end + WORD);
            }
            let bit = word.trailing_zeros() as usize;
            word &= word - 1;
            Some(end - WORD + bit)
        })
    }
}

/// A row that had to be rewritten: a dense one, or one with repeated indices.
#[derive(Clone, Debug, Default)]
pub(super) struct Rewritten {
    pairs: Vec<(u32, f64)>,
    parts: (Vec<u32>, Vec<f64>),
}

impl SparseReducedKsgd {
    /// Checks a row and stores it in the empty slot, with its products with the stored rows.
    #[inline(always)]
    pub(super) fn link_row(&mut self, rows: Rows<'_>, row: usize, weight: f64) -> Result<Sums> {
        let mut sums = None;
        if let Rows::Sparse(sparse) = rows {
            let (indices, values) = sparse.row(row);
            if indices.len() < MOST_ENTRIES {
                sums = self.link(indices, values, sparse.indices_from(row));
            }
        }
        let sums = sums.map_or_else(|| self.link_rewritten(rows, row), Ok)?;
        if is_safe::<f64>(sums.squares * weight.max(1.0) / self.belief.gamma.min(1.0)) {
            return Ok(sums);
        }
        self.window.withdraw(&mut self.diagonal);
        Err(rows.blame(row))
    }

    #[inline(never)]
    fn link_rewritten(&mut self, rows: Rows<'_>, row: usize) -> Result<Sums> {
        if let Rows::Sparse(sparse) = rows {
            sparse.checked_row(row, self.diagonal.columns.len() - 1)?;
        }
        let pairs = &mut self.scratch.rewritten.pairs;
        pairs.clear();
        for_each_non_zero(rows, row, |column, value| pairs.push((column as u32, value)));
        pairs.sort_unstable_by_key(|&(index, _)| index);
        pairs.dedup_by(|(index, value), (first, sum)| {
            *sum += if index == first { *value } else { 0.0 };
            index == first
        });
        if pairs.len() >= MOST_ENTRIES {
            return Err(Fault::TooManyEntries(MOST_ENTRIES - 1).at(row));
        }
        let mut parts = std::mem::take(&mut self.scratch.rewritten.parts);
        parts.0.clear();
        parts.1.clear();
        parts.extend(pairs.iter().copied());
        let sums =
            self.link(&parts.0, &parts.1, &[]).expect("the indices are distinct and in range");
        self.scratch.rewritten.parts = parts;
        Ok(sums)
    }

    /// Fails, with nothing changed, if an index is repeated or out of range. `stream` holds the
    /// indices from this row on.
    fn link(&mut self, indices: &[u32], values: &[f64], stream: &[u32]) -> Option<Sums> {
        let (slot, strength) = (self.window.next, self.diagonal.strength);
        let (intercept, columns) = self.diagonal.columns.split_first_mut()?;
        let count = u32::try_from(columns.len()).ok()?;
        if indices.iter().fold(0, |beyond, &index| beyond | u32::from(index >= count)) > 0 {
            return None;
        }
        let entries = &mut self.window.slots[slot].entries;
        let ahead = stream.get(FETCH_AHEAD..).filter(|ahead| ahead.len() >= indices.len());
        let row = NewRow { indices, values, ahead: ahead.unwrap_or(indices), slot, strength };
        let mut sums = match self.belief.prior {
            Prior::Scaled => row.link::<true>(columns, entries, &mut self.scratch.marks),
            Prior::Identity => row.link::<false>(columns, entries, &mut self.scratch.marks),
        };
        if self.totals.fit_intercept {
            let older = std::mem::replace(&mut intercept.newest, Link::to(slot, indices.len()));
            entries.push(Entry { value: 1.0, column: 0, older });
            sums.settled += intercept.slope;
            sums.size += intercept.metric(strength);
        }
        for position in self.scratch.marks.overlapping() {
            if !self.window.add_products(&self.diagonal, position) {
                self.window.withdraw(&mut self.diagonal);
                return None;
            }
        }
        if self.totals.fit_intercept {
            self.window.add_products(&self.diagonal, indices.len());
        }
        self.window.mirror_products();
        Some(sums)
    }
}

#[derive(Clone, Copy)]
struct NewRow<'a> {
    indices: &'a [u32],
    values: &'a [f64],
    /// The columns to fetch, no fewer than the indices.
    ahead: &'a [u32],
    slot: usize,
    strength: f64,
}

impl NewRow<'_> {
    #[inline(never)]
    fn link<const SCALED: bool>(
        self,
        columns: &mut [Column],
        entries: &mut Vec<Entry>,
        marks: &mut Marks,
    ) -> Sums {
        let (mut sums, mut link) = (Sums::default(), Link::to(self.slot, 0));
        marks.0.clear();
        let parts = self.indices.chunks(WORD).zip(self.values.chunks(WORD));
        for ((indices, values), ahead) in parts.zip(self.ahead.chunks(WORD)) {
            let (mut overlapping, mut rising) = (0_u64, 0_u64);
            let start = entries.len();
            entries.resize(start + indices.len(), Entry::default());
            for (((&index, &value), &ahead), entry) in
                indices.iter().zip(values).zip(ahead).zip(&mut entries[start..])
            {
                prefetch(columns.as_ptr().wrapping_add(ahead as usize));
                let (column, square) = (&mut columns[index as usize], value * value);
                let peak = if SCALED && square > column.peak { square } else { column.peak };
                sums.settled += value * column.slope;
                sums.size += square / Column { peak, ..*column }.precision(self.strength);
                sums.squares += square;
                rising = 2 * rising + u64::from(SCALED && square > column.peak);
                overlapping = 2 * overlapping + u64::from(column.newest != Link::NONE);
                *entry = Entry { value, column: index + 1, older: column.newest };
                (column.newest, link) = (link, link.following());
            }
            marks.0.push(
                [overlapping, rising].map(|word| word.reverse_bits() >> (WORD - indices.len())),
            );
        }
        sums
    }
}

/// Calls `visit` with the column and value of each entry of a row that is not 0.
pub(super) fn for_each_non_zero(rows: Rows<'_>, row: usize, mut visit: impl FnMut(usize, f64)) {
    let mut entry = |(column, value): (usize, f64)| {
        if value != 0.0 {
            visit(column, value);
        }
    };
    match rows {
        Rows::F64(matrix) => matrix.row(row).iter().copied().enumerate().for_each(entry),
        Rows::F32(matrix) => matrix.row(row).iter().map(|&x| x.into()).enumerate().for_each(entry),
        Rows::Sparse(sparse) => {
            let (indices, values) = sparse.row(row);
            indices.iter().zip(values).for_each(|(&index, &x)| entry((index as usize, x)));
        }
    }
}
