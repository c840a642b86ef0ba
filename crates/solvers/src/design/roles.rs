//! What a caller says about the fields of an input.

use crate::Missing;

use super::{Findings, Schema, Set};
use crate::{Error, Result};

/// The parts that an input's fields play. A list's entry is one name, or several with commas.
/// Later releases add fields, so end a literal with `..Roles::default()`.
#[derive(Clone, Debug, Default)]
pub struct Roles {
    /// The fields to predict, in the place of the model's.
    pub target: Vec<String>,
    /// The field that weighs the rows.
    pub weight: Option<String>,
    /// Fields to leave out.
    pub ignore: Vec<String>,
    /// The only fields to use as features, if any are given.
    pub only: Vec<String>,
    /// Fields to read as text, with an indicator for each level.
    pub text: Vec<String>,
    /// Fields to read as numbers.
    pub numeric: Vec<String>,
    /// Overrules the option `missing`.
    pub missing: Option<Missing>,
    /// Replace each numeric field by its [`Haar`](crate::Haar) wavelets of levels 0 to this.
    pub haar: Option<u32>,
    /// The wavelets' range, for one field or for all.
    pub haar_range: Vec<(Option<String>, [f64; 2])>,
    /// What a [`Survey`](crate::Survey) has found.
    pub findings: Findings,
}

/// What the rows of an input are read for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// The features, the targets and the weight are needed.
    Learn,
    /// The features and the targets are needed, and a weight is used if it is there.
    Score,
    /// Only the features are needed.
    Predict,
}

/// The fields that [`Roles`] name as the targets and the weight.
pub(super) struct Labels {
    pub targets: Vec<usize>,
    pub weight: Option<usize>,
}

impl Roles {
    pub(super) fn labels(&self, schema: &Schema<'_>) -> Result<Labels> {
        let weights = schema.required("weight", &self.weight)?;
        if weights.len() > 1 {
            return Err(Error::option("weight", "give one column"));
        }
        let (targets, mut seen) = (schema.required("target", &self.target)?, Set::default());
        if let Some(&field) = weights.iter().chain(&targets).find(|&&field| !seen.insert(field)) {
            let name = schema.names[field];
            let reason = format!("column {name:?} is given as a target or weight twice");
            return Err(Error::option("target", reason));
        }
        Ok(Labels { targets, weight: weights.first().copied() })
    }
}
