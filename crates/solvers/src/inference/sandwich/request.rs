//! Which sandwich is wanted.

use crate::inference::kind::{MOST_LAGS, StandardErrors};
#[cfg(feature = "save")]
use crate::save::{Reader, Writer, damaged};
use crate::{Batch, Error, Result};

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Sandwich {
    pub(super) se: StandardErrors,
    /// The names of the columns to cluster by.
    pub(super) cluster: Vec<String>,
}

impl Sandwich {
    /// `None` if these ask for the classical errors.
    pub fn new(se: Option<StandardErrors>, cluster: &[String]) -> Result<Option<Self>> {
        let se = match (se, cluster) {
            (None | Some(StandardErrors::Classical), []) => return Ok(None),
            (Some(StandardErrors::Hac(lags)), []) if lags > MOST_LAGS => {
                return Err(Error::option("se", format!("takes at most {MOST_LAGS} lags")));
            }
            (Some(se), []) => se,
            (_, [first, second]) if first == second => {
                return Err(Error::option("cluster", "names one column twice"));
            }
            (None | Some(StandardErrors::Hc1), [_] | [_, _]) => StandardErrors::Hc1,
            (Some(se), [_] | [_, _]) => {
                return Err(Error::option("cluster", format!("give this or se={se}, not both")));
            }
            _ => return Err(Error::option("cluster", "takes one or two columns")),
        };
        Ok(Some(Self { se, cluster: cluster.to_vec() }))
    }

    /// The option that asks for it.
    pub fn option(&self) -> &'static str {
        if self.cluster.is_empty() { "se" } else { "cluster" }
    }

    /// See [`Statistics::se`](crate::Statistics::se).
    pub fn name(&self) -> String {
        if self.cluster.is_empty() {
            self.se.to_string()
        } else {
            format!("cluster:{}", self.cluster.join(","))
        }
    }

    /// Checks that each row has its clusters.
    pub fn check_keys(&self, batch: Batch<'_>) -> Result<()> {
        if batch.keys.len() == batch.rows.len() * self.cluster.len() {
            return Ok(());
        }
        Err(Error::option(
            "cluster",
            "needs rows that have these columns: a file, or a frame with names",
        ))
    }

    #[cfg(feature = "save")]
    pub fn write(&self, out: &mut Writer<'_>) {
        out.value("se", self.se.to_string());
        out.value("cluster", &self.cluster);
    }

    #[cfg(feature = "save")]
    pub fn read(state: Reader<'_>) -> Result<Self> {
        let se = state.value::<&str>("se")?.parse().ok();
        Self::new(se, &state.value::<Vec<String>>("cluster")?).ok().flatten().ok_or_else(damaged)
    }
}
