//! What the options ask of a design.

use std::sync::Arc;

use super::formula::{Atom, Formula};
use super::spelling::is_missing;
use crate::{Error, Options, Result};

#[derive(Clone, Debug)]
pub(super) struct Request {
    pub formula: Option<Arc<Formula>>,
    pub absorbed: Vec<String>,
    /// The variables whose levels are a batch's keys, groups first. Predicting needs no clusters.
    pub groups: Vec<String>,
    pub clusters: Vec<String>,
    pub time: Option<String>,
    /// Further spellings of a missing value.
    pub na: Vec<String>,
}

impl Request {
    /// Also writes what a formula implies into the options.
    pub fn of(options: &mut Options) -> Result<Self> {
        let formula = options.formula.as_deref().map(Formula::parse).transpose()?;
        if let Some(formula) = &formula {
            if formula.intercept == Some(true) && !options.fit_intercept {
                return Err(Error::option("formula", "it has an intercept, and the options none"));
            }
            options.fit_intercept &= formula.intercept != Some(false);
            options.absorb.extend_from_slice(&formula.absorbed);
        }
        let distinct: super::Set<_> = options.absorb.drain(..).collect();
        options.absorb.extend(distinct);
        Ok(Self {
            formula: formula.map(Arc::new),
            absorbed: options.absorb.clone(),
            groups: options.group.clone(),
            clusters: options.cluster.clone(),
            time: options.time.clone(),
            na: options.na.clone(),
        })
    }

    pub fn targets(&self) -> &[Atom] {
        self.formula.as_ref().map_or(&[], |formula| &formula.targets)
    }

    pub fn offsets(&self) -> &[Atom] {
        self.formula.as_ref().map_or(&[], |formula| &formula.offsets)
    }

    pub fn keys(&self) -> impl Iterator<Item = &String> {
        self.groups.iter().chain(&self.clusters)
    }

    /// The variables that options name, each with its option.
    pub fn named(&self) -> impl Iterator<Item = (&'static str, &String)> {
        let lists = [
            ("absorb", &self.absorbed[..]),
            ("group", &self.groups),
            ("cluster", &self.clusters),
            ("time", self.time.as_slice()),
        ];
        lists.into_iter().flat_map(|(option, names)| names.iter().map(move |name| (option, name)))
    }

    pub fn is_plain(&self) -> bool {
        self.formula.is_none() && self.named().next().is_none()
    }

    pub fn is_missing(&self, text: &str) -> bool {
        is_missing(text) || self.na.iter().any(|mark| mark.trim().eq_ignore_ascii_case(text.trim()))
    }
}
