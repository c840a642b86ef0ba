//! Which absorbed factors have each of their levels within one cluster.

use ksgd_kernels::prefetch;

use super::clusters::Cell;
use crate::numeric::records::AHEAD;
#[cfg(feature = "save")]
use crate::{
    Result,
    save::{Reader, Writer},
};

/// The cluster of a level that has had no row.
const UNSEEN: u32 = u32::MAX;

/// For each factor and each column of clusters: each level's cluster, until one has been in two.
#[derive(Clone, Debug)]
pub(super) struct Nesting {
    ways: usize,
    clusters: Vec<Option<Vec<u32>>>,
}

impl Nesting {
    pub fn new(factors: usize, ways: usize) -> Self {
        Self { ways, clusters: vec![Some(Vec::new()); factors * ways] }
    }

    /// `levels` has each row's level of each factor.
    pub fn add(&mut self, levels: &[u32], cells: &[Cell]) {
        let factors = self.clusters.len() / self.ways;
        for (index, slot) in self.clusters.iter_mut().enumerate() {
            let Some(known) = slot else { continue };
            let (factor, way) = (index / self.ways, index % self.ways);
            let level = |row: usize| levels[row * factors + factor] as usize;
            let count = (0..cells.len()).map(|row| level(row) + 1).fold(known.len(), usize::max);
            known.resize(count, UNSEEN);
            let mut crosses = false;
            for (row, cell) in cells.iter().enumerate() {
                prefetch(known.as_ptr().wrapping_add(level((row + AHEAD).min(cells.len() - 1))));
                crosses |= differs(&mut known[level(row)], cell[way]);
            }
            slot.take_if(|_| crosses);
        }
    }

    pub fn merge(&mut self, other: &Self) {
        for (ours, theirs) in self.clusters.iter_mut().zip(&other.clusters) {
            ours.take_if(|ours| {
                let Some(theirs) = theirs else { return true };
                ours.resize(theirs.len().max(ours.len()), UNSEEN);
                ours.iter_mut()
                    .zip(theirs)
                    .any(|(ours, &theirs)| theirs != UNSEEN && differs(ours, theirs))
            });
        }
    }

    /// The factors that are nested by either column.
    pub fn nested(&self) -> Vec<usize> {
        let factors = self.clusters.chunks(self.ways).enumerate();
        factors
            .filter(|(_, ways)| ways.iter().any(Option::is_some))
            .map(|(factor, _)| factor)
            .collect()
    }

    #[cfg(feature = "save")]
    pub fn write(&self, out: &mut Writer<'_>) {
        for (index, known) in self.clusters.iter().enumerate() {
            known.iter().for_each(|x| out.array(&format!("nested_{index}"), &[x.len()], x));
        }
    }

    #[cfg(feature = "save")]
    pub fn read(&mut self, state: Reader<'_>) -> Result<()> {
        for (index, known) in self.clusters.iter_mut().enumerate() {
            let name = format!("nested_{index}");
            let read = || state.array(&name, &state.shape::<1>(&name)?);
            *known = state.has(&name).then(read).transpose()?;
        }
        Ok(())
    }
}

/// Notes a level's cluster, and returns whether it has had another.
#[inline]
fn differs(known: &mut u32, cluster: u32) -> bool {
    let earlier = std::mem::replace(known, cluster);
    (earlier != UNSEEN) & (earlier != cluster)
}
