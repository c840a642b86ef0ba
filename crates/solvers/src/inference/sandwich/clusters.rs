//! Each cluster's sum of terms, and which absorbed factors are nested in the clusters.

use foldhash::fast::FixedState;
use indexmap::IndexSet;

#[cfg(feature = "save")]
use crate::Result;
#[cfg(feature = "save")]
use crate::save::{Reader, Writer, damaged};

/// A row's cluster by each of two columns. With one column the second is 0.
pub(super) type Cell = [u32; 2];

/// The cluster of a level that has had no row, and of one that has been in several.
const UNSEEN: u32 = u32::MAX;
const SEVERAL: u32 = u32::MAX - 1;

#[derive(Clone, Debug)]
pub(super) struct Clusters {
    /// How many numbers a term has.
    size: usize,
    cells: IndexSet<Cell, FixedState>,
    sums: Vec<f64>,
    /// The place of the last cell, since rows often come sorted.
    last: Option<(Cell, usize)>,
    /// For each absorbed level, its cluster by each column, and then its factor.
    of_levels: Vec<[u32; 3]>,
}

impl Clusters {
    pub fn new(size: usize) -> Self {
        Self {
            size,
            cells: IndexSet::default(),
            sums: Vec::new(),
            last: None,
            of_levels: Vec::new(),
        }
    }

    pub fn len(&self) -> usize {
        self.cells.len()
    }

    pub fn sums(&self) -> impl Iterator<Item = &[f64]> {
        self.sums.chunks_exact(self.size)
    }

    #[inline]
    pub fn add(&mut self, cell: Cell, term: &[f64]) {
        let known = self.last.filter(|last| last.0 == cell);
        let place = known.map_or_else(|| self.cells.insert_full(cell).0, |last| last.1);
        if place * self.size == self.sums.len() {
            self.sums.resize(self.sums.len() + self.size, 0.0);
        }
        self.sums[place * self.size..].iter_mut().zip(term).for_each(|(sum, x)| *sum += x);
        self.last = Some((cell, place));
    }

    /// Takes note that a level of `factor` has a row in this cell.
    #[inline]
    pub fn note_level(&mut self, level: usize, factor: u32, cell: Cell) {
        if level >= self.of_levels.len() {
            self.of_levels.resize(level + 1, [UNSEEN; 3]);
        }
        let known = &mut self.of_levels[level];
        let joined = |way: usize| {
            if known[way] == UNSEEN || known[way] == cell[way] { cell[way] } else { SEVERAL }
        };
        *known = [joined(0), joined(1), factor];
    }

    /// Those of so many factors whose every level lies in one cluster, by one of so many columns.
    pub fn nested(&self, factors: usize, ways: usize) -> Vec<usize> {
        let crosses = |factor: usize, way: usize| {
            self.of_levels.iter().any(|known| known[2] as usize == factor && known[way] == SEVERAL)
        };
        (0..factors).filter(|&factor| (0..ways).any(|way| !crosses(factor, way))).collect()
    }

    /// The sums by one of the two columns.
    pub fn by(&self, way: usize) -> Self {
        let mut margin = Self::new(self.size);
        self.cells.iter().zip(self.sums()).for_each(|(cell, sum)| margin.add([cell[way], 0], sum));
        margin
    }

    pub fn merge(&mut self, other: &Self) {
        other.cells.iter().zip(other.sums()).for_each(|(&cell, sum)| self.add(cell, sum));
        for (level, &[first, second, factor]) in other.of_levels.iter().enumerate() {
            if factor != UNSEEN {
                self.note_level(level, factor, [first, second]);
            }
        }
    }

    #[cfg(feature = "save")]
    pub fn write(&self, out: &mut Writer<'_>) {
        out.rows("cells", &[self.len(), 2], &self.cells);
        out.array("sums", &[self.len(), self.size], &self.sums);
        out.rows("of_levels", &[self.of_levels.len(), 3], &self.of_levels);
    }

    #[cfg(feature = "save")]
    pub fn read(&mut self, state: Reader<'_>) -> Result<()> {
        let ([count, _], [levels, _]) = (state.shape("cells")?, state.shape("of_levels")?);
        self.cells = state.array("cells", &[count, 2])?.as_chunks().0.iter().copied().collect();
        self.sums = state.array("sums", &[count, self.size])?;
        self.of_levels = state.array("of_levels", &[levels, 3])?.as_chunks().0.to_vec();
        if self.len() == count { Ok(()) } else { Err(damaged()) }
    }
}
