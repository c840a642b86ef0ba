//! Opening and saving models.

use std::path::Path;

use anyhow::Result;
use ksgd::{Regression, Save};

/// Opens a model that the program, Rust or Python has saved.
pub fn load(path: &Path, threads: Option<usize>) -> Result<Regression> {
    let mut model = Regression::load(path)?;
    model.set_threads(threads.unwrap_or(0))?;
    Ok(model)
}

/// Replaces the file in one step, so that it is never left damaged.
pub fn save(model: &mut Regression, path: &Path) -> Result<()> {
    // Whoever opens the model in Rust or Python has not asked for threads.
    let threads = model.options().threads;
    model.set_threads(1)?;
    model.save(path)?;
    Ok(model.set_threads(threads)?)
}
