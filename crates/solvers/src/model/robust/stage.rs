//! How far the errors of a fit have come.

use crate::Result;
use crate::inference::{Meat, MeatPass, Sandwich, Scored};
#[cfg(feature = "save")]
use crate::{
    learner::Learner,
    save::{Reader, Writer, damaged},
};

#[derive(Clone, Debug)]
pub(super) enum Stage {
    Fitting,
    /// These two have an entry for each target.
    Summing(Vec<MeatPass>),
    Done(Vec<Meat>),
    /// The fit has rows that will not come again, so it has no errors.
    Outdated,
}

impl Stage {
    pub fn summing(sandwich: &Sandwich, fit: &dyn Scored, targets: usize) -> Result<Self> {
        let passes = (0..targets).map(|target| MeatPass::new(sandwich, fit, target));
        passes.collect::<Result<_>>().map(Self::Summing)
    }

    /// What the passes come to, for a fit of so many rows.
    pub fn after(passes: &[MeatPass], fit: &dyn Scored, rows: u64) -> Result<Self> {
        if passes.iter().any(|pass| pass.rows != rows) {
            return Ok(Self::Outdated);
        }
        passes.iter().map(|pass| pass.finish(fit)).collect::<Result<_>>().map(Self::Done)
    }
}

#[cfg(feature = "save")]
impl Stage {
    pub fn write(&self, out: &mut Writer<'_>) {
        let name = match self {
            Self::Fitting => "fitting",
            Self::Summing(passes) => {
                for (target, pass) in passes.iter().enumerate() {
                    out.section(&section(target), |out| pass.write(out));
                }
                "summing"
            }
            Self::Done(meats) => {
                for (target, meat) in meats.iter().enumerate() {
                    out.section(&section(target), |out| meat.write(out));
                }
                "done"
            }
            Self::Outdated => "outdated",
        };
        out.value("stage", name);
    }

    pub fn read(state: Reader<'_>, sandwich: &Sandwich, fit: &dyn Learner) -> Result<Self> {
        let scored = || fit.scored().ok_or_else(damaged);
        let pass = |target| {
            let state = state.section(&section(target))?;
            let mut pass = MeatPass::new(sandwich, scored()?, target).or(Err(damaged()))?;
            pass.read(state).map(|()| pass)
        };
        let meat = |target| Meat::read(state.section(&section(target))?, scored()?.features());
        match state.value("stage")? {
            "fitting" => Ok(Self::Fitting),
            "summing" => (0..fit.targets()).map(pass).collect::<Result<_>>().map(Self::Summing),
            "done" => (0..fit.targets()).map(meat).collect::<Result<_>>().map(Self::Done),
            "outdated" => Ok(Self::Outdated),
            _ => Err(damaged()),
        }
    }
}

#[cfg(feature = "save")]
fn section(target: usize) -> String {
    format!("target_{target}")
}
