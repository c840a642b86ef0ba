//! Merging models whose columns differ.

use std::sync::OnceLock;

use super::Regression;
use crate::{Error, Method, Options, Result, Solver};

/// Options that leave a model's meaning as it is.
const FREE_TO_DIFFER: [&str; 2] = ["seed", "threads"];

impl Regression {
    pub(super) fn merged(&self, other: &Self) -> Result<Self> {
        self.check_mergeable(other)?;
        let mut merged = self.clone();
        merged.is_direct = false;
        let mut positions = merged.state.columns.absorb(&other.state.columns)?;
        for (key, value) in &other.state.metadata {
            merged.state.metadata.entry(key.clone()).or_insert_with(|| value.clone());
        }
        if other.is_fresh() {
            return Ok(merged);
        }
        let theirs = other.solver.get().filter(|solver| solver.method() != Method::Full);
        let sparse = theirs.map_or(other.state.sparse, |solver| solver.is_sparse_variant());
        if merged.is_fresh() {
            (merged.solver, merged.state.start) = (OnceLock::new(), Vec::new());
            merged.state.sparse = sparse;
        }
        merged.settle_for(sparse)?;
        let ours = merged.solver.get_mut().expect("a settled model has a solver");
        if other.method() == ours.method() {
            let theirs = other.engine()?;
            ours.merge_columns(theirs, &positions[..theirs.columns()])?;
        } else {
            // Their `auto` must follow ours to its method. Our other columns come after its own.
            let mut is_theirs = vec![false; ours.columns()];
            positions.iter().for_each(|&position| is_theirs[position as usize] = true);
            positions.extend((0..ours.columns() as u32).filter(|&ours| !is_theirs[ours as usize]));
            let theirs =
                other.successor(ours.method(), ours.columns(), ours.is_sparse_variant())?;
            ours.merge_columns(theirs.as_ref(), &positions)?;
        }
        let rows = self.rows().saturating_add(other.rows());
        merged.state.distinct_rows = rows;
        merged.state.row_correction = rows.wrapping_sub(ours.rows());
        merged.state.tracker.merge(&other.state.tracker);
        Ok(merged)
    }

    fn check_mergeable(&self, other: &Self) -> Result<()> {
        let (ours, theirs) = (self.target_names(), other.target_names());
        if ours != theirs {
            return Err(Error::Incompatible(format!("the targets are {ours:?} and {theirs:?}")));
        }
        let ran_alike = !self.is_fresh() && !other.is_fresh() && self.method() == other.method();
        for name in Options::TABLE.iter().map(|option| option.name) {
            let [ours, theirs] = [self, other].map(|model| model.options.asked(name));
            if ours != theirs && !FREE_TO_DIFFER.contains(&name) && !(name == "method" && ran_alike)
            {
                let [ours, theirs] = [self, other]
                    .map(|model| model.options.get(name).unwrap_or_else(|| "unset".into()));
                let reason =
                    format!("option {name} is {ours} in one model and {theirs} in the other");
                return Err(Error::Incompatible(reason));
            }
        }
        Ok(())
    }
}
