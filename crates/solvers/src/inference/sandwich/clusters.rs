//! Each cluster's sum of terms.

use std::borrow::Cow;

use crate::numeric::pairs::PairSums;
use crate::numeric::records::{
    AHEAD, MOST_NUMBERS, add_multiple, for_width, prefetch_record, try_grow,
};
#[cfg(feature = "save")]
use crate::save::{Reader, Writer, damaged};
use crate::{Error, Result};

/// A row's cluster by each of two columns. With one column the second is 0.
pub(super) type Cell = [u32; 2];

#[derive(Clone, Debug)]
pub(super) struct Clusters {
    /// By one column or by two.
    margins: Vec<Margin>,
    /// With two columns the sums are kept here, and the margins only say which clusters occur.
    cells: Option<PairSums>,
}

/// The clusters by one column.
#[derive(Clone, Debug)]
struct Margin {
    /// How many numbers a term has.
    size: usize,
    occurs: Vec<bool>,
    sums: Vec<f64>,
}

/// The sums of the clusters that occur, by one column or by both.
pub(super) struct Totals<'a> {
    pub count: usize,
    /// Those that do not occur may be there as zeros.
    pub sums: Cow<'a, [f64]>,
}

impl Clusters {
    pub fn new(size: usize, ways: usize) -> Self {
        let margin = Margin { size, occurs: Vec::new(), sums: Vec::new() };
        Self { margins: vec![margin; ways], cells: (ways > 1).then(|| PairSums::new(size)) }
    }

    /// Adds a term to each of these cells, or else nothing.
    pub fn add(&mut self, cells: &[Cell], terms: &[f64]) -> Result<()> {
        let size = self.margins[0].size;
        let count =
            |way: usize| cells.iter().fold(0, |count, cell| (cell[way] as usize + 1).max(count));
        let (counts, pairs) = ([count(0), count(1)], self.cells.as_ref().map(PairSums::numbers));
        if counts[0].max(counts[1]).saturating_mul(size).max(pairs.unwrap_or(0)) > MOST_NUMBERS {
            return Err(too_large());
        }
        let Some(pairs) = &mut self.cells else {
            return self.margins[0].add(counts[0], cells, terms);
        };
        for (way, Margin { occurs, .. }) in self.margins.iter_mut().enumerate() {
            occurs.resize(counts[way].max(occurs.len()), false);
            cells.iter().for_each(|cell| occurs[cell[way] as usize] = true);
        }
        cells.iter().zip(terms.chunks_exact(size)).for_each(|(&cell, term)| pairs.add(cell, term));
        Ok(())
    }

    /// Each cell that occurs, and their sums.
    fn listed(&self) -> (Vec<Cell>, Vec<f64>) {
        let (mut cells, mut sums) = (Vec::new(), Vec::new());
        let take = |(cell, sum): ([usize; 2], &[f64])| {
            cells.push(cell.map(|code| code as u32));
            sums.extend_from_slice(sum);
        };
        let Margin { size, occurs, sums: all } = &self.margins[0];
        match &self.cells {
            Some(pairs) => pairs.table().iter().for_each(take),
            None => {
                let all = all.chunks_exact(*size).enumerate().filter(|(code, _)| occurs[*code]);
                all.map(|(code, sum)| ([code, 0], sum)).for_each(take);
            }
        }
        (cells, sums)
    }

    /// Gives the totals by each column, and then by both if there are two.
    pub fn for_each_way(&self, mut take: impl FnMut(Totals<'_>) -> Result<()>) -> Result<()> {
        let table = self.cells.as_ref().map(PairSums::table);
        for (way, Margin { size, occurs, sums }) in self.margins.iter().enumerate() {
            let mut sums = Cow::Borrowed(&sums[..]);
            if let Some(table) = &table {
                let sums = sums.to_mut();
                try_grow(sums, occurs.len() * size).then_some(()).ok_or_else(too_large)?;
                table
                    .iter()
                    .for_each(|(cell, sum)| add_multiple(1.0, sum, &mut sums[cell[way] * size..]));
            }
            take(Totals { count: occurs.iter().filter(|&&occurs| occurs).count(), sums })?;
        }
        table.map_or(Ok(()), |table| take(Totals { count: table.len(), sums: table.sums().into() }))
    }

    pub fn merge(&mut self, other: &Self) -> Result<()> {
        let (cells, sums) = other.listed();
        self.add(&cells, &sums)
    }

    #[cfg(feature = "save")]
    pub fn write(&self, out: &mut Writer<'_>) {
        let (cells, sums) = self.listed();
        out.rows("cells", &[cells.len(), 2], &cells);
        out.array("sums", &[cells.len(), self.margins[0].size], &sums);
        for (way, Margin { occurs, .. }) in self.margins.iter().enumerate() {
            let flags = occurs.iter().map(|&occurs| [u8::from(occurs)]);
            out.rows(&format!("occurs_{way}"), &[occurs.len()], flags);
        }
    }

    #[cfg(feature = "save")]
    pub fn read(&mut self, state: Reader<'_>) -> Result<()> {
        let [count, _] = state.shape("cells")?;
        let cells = state.array("cells", &[count, 2])?;
        let cells: &[Cell] = cells.as_chunks().0;
        // The flags bound the codes, and so the memory, by the size of the file.
        for way in 0..self.margins.len() {
            let name = format!("occurs_{way}");
            let occurs = state.array::<u8>(&name, &state.shape::<1>(&name)?)?;
            if cells.iter().any(|cell| occurs.get(cell[way] as usize) != Some(&1)) {
                return Err(damaged());
            }
        }
        self.add(cells, &state.array("sums", &[count, self.margins[0].size])?)
    }
}

impl Margin {
    /// The cells' first codes are below `count`.
    fn add(&mut self, count: usize, cells: &[Cell], terms: &[f64]) -> Result<()> {
        let Self { size, occurs, sums } = self;
        try_grow(sums, count * *size).then_some(()).ok_or_else(too_large)?;
        occurs.resize(count.max(occurs.len()), false);
        let size = *size;
        for_width!(
            size,
            for (row, &[cluster, _]) in cells.iter().enumerate() {
                if let Some(later) = cells.get(row + AHEAD) {
                    prefetch_record(sums, later[0] as usize, size);
                }
                occurs[cluster as usize] = true;
                add_multiple(
                    1.0,
                    &terms[row * size..][..size],
                    &mut sums[cluster as usize * size..],
                );
            }
        );
        Ok(())
    }
}

fn too_large() -> Error {
    Error::TooLarge(
        "the sums of the clusters take more than the memory, or 8.6 GB, the limit".into(),
    )
}
