//! The cases, a file for each family of methods.

mod full;
mod gradient;
mod layer;
mod penalty;
mod reduced;
mod small;
mod sparse;
mod wide;

use crate::Case;

/// Every case.
pub fn all() -> Vec<Case> {
    let families: &[fn() -> Vec<Case>] = &[
        full::cases,
        reduced::cases,
        gradient::cases,
        wide::cases,
        sparse::cases,
        layer::cases,
        small::cases,
        penalty::cases,
    ];
    families.iter().flat_map(|family| family()).collect()
}
