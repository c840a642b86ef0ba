//! Errors beside their bounds, gathered so that a NaN is never lost.

/// The worst error of one case, beside the bound that it must keep.
pub struct Check {
    pub case: String,
    pub error: f64,
    pub bound: f64,
}

impl Check {
    /// NaN never passes.
    pub fn passes(&self) -> bool {
        self.error <= self.bound
    }
}

/// The larger error, or NaN if either is.
pub fn worse(a: f64, b: f64) -> f64 {
    if a.is_nan() || a > b { a } else { b }
}

/// The check of each name that comes nearest to its bound, or goes furthest past it.
pub fn worst(group: &str, checks: impl IntoIterator<Item = Check>) -> Vec<Check> {
    let mut worst: Vec<Check> = Vec::new();
    for check in checks {
        match worst.iter_mut().find(|other| other.case == check.case) {
            Some(other)
                if other.error.is_nan()
                    || other.error / other.bound >= check.error / check.bound => {}
            Some(other) => *other = check,
            None => worst.push(check),
        }
    }
    worst
        .into_iter()
        .map(|check| Check { case: format!("{group}, {}", check.case), ..check })
        .collect()
}
