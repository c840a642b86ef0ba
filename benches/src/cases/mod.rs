//! The cases, a file for each family of methods.

use crate::Case;

/// Every case.
pub fn all() -> Vec<Case> {
    let families: &[fn() -> Vec<Case>] = &[];
    families.iter().flat_map(|family| family()).collect()
}
