//! What the model's columns mean.

pub(crate) mod columns;
mod haar;

pub use columns::{Key, Naming};
pub use haar::Haar;

use self::columns::Columns;
#[cfg(feature = "save")]
use crate::save::{Reader, Writer, damaged};
use crate::{Error, Result};

/// The names of a model's targets and columns.
#[derive(Clone, Debug)]
pub(crate) struct Design {
    pub targets: Vec<String>,
    pub columns: Columns,
}

impl Design {
    pub fn new(targets: Vec<String>) -> Self {
        Self { targets, columns: Columns::Positions(0) }
    }

    /// Adds what is new in `other`, and returns where each of its columns is.
    pub fn merge(&mut self, other: &Self) -> Result<Vec<u32>> {
        let (ours, theirs) = (&self.targets, &other.targets);
        if ours != theirs {
            return Err(Error::Incompatible(format!("the targets are {ours:?} and {theirs:?}")));
        }
        self.columns.absorb(&other.columns)
    }

    #[cfg(feature = "save")]
    pub fn write(&self, out: &mut Writer<'_>) {
        out.value("targets", &self.targets);
        match &self.columns {
            Columns::Positions(count) => out.value("columns", count),
            Columns::Names(names) => out.value("names", names),
            Columns::Ids(ids) => out.rows("ids", &[ids.len()], ids.iter().map(|&id| [id])),
        }
    }

    #[cfg(feature = "save")]
    pub fn read(design: Reader<'_>) -> Result<Self> {
        let columns = if design.has("names") {
            Columns::Names(design.value("names")?)
        } else if design.has("ids") {
            Columns::Ids(design.array("ids", &design.shape::<1>("ids")?)?.into_iter().collect())
        } else {
            Columns::positions(design.value("columns")?).or(Err(damaged()))?
        };
        Ok(Self { targets: design.value("targets")?, columns })
    }
}
