//! A model that Python's threads can share.

use std::sync::{PoisonError, RwLock};

use ksgd::Regression;
use pyo3::prelude::*;
use pyo3::sync::RwLockExt;

use crate::errors::{detached, raise};

/// No Python code runs while it is locked.
pub struct Shared(RwLock<Versioned>);

struct Versioned {
    model: Regression,
    /// How often it has been changed, and how often the model that it is a copy of had been.
    changes: u64,
    copied_at: Option<u64>,
}

impl Versioned {
    fn change(&mut self) -> &mut Regression {
        self.changes += 1;
        &mut self.model
    }
}

impl From<Regression> for Shared {
    fn from(model: Regression) -> Self {
        Self(RwLock::new(Versioned { model, changes: 0, copied_at: None }))
    }
}

impl Shared {
    /// For use without the GIL.
    pub fn read<T>(&self, work: impl FnOnce(&Regression) -> T) -> T {
        work(&self.0.read().unwrap_or_else(PoisonError::into_inner).model)
    }

    /// For use without the GIL.
    pub fn write<T>(&self, work: impl FnOnce(&mut Regression) -> T) -> T {
        work(self.0.write().unwrap_or_else(PoisonError::into_inner).change())
    }

    /// A read that is too quick to give up the GIL for.
    pub fn read_attached<T>(&self, py: Python<'_>, work: impl FnOnce(&Regression) -> T) -> T {
        work(&self.0.read_py_attached(py).unwrap_or_else(PoisonError::into_inner).model)
    }

    /// A change that is too quick to give up the GIL for.
    pub fn write_attached<T>(&self, py: Python<'_>, work: impl FnOnce(&mut Regression) -> T) -> T {
        work(self.0.write_py_attached(py).unwrap_or_else(PoisonError::into_inner).change())
    }

    /// A read that may take long, and lets other threads run.
    pub fn read_detached<T: Send>(
        &self,
        py: Python<'_>,
        work: impl FnOnce(&Regression) -> ksgd::Result<T> + Send,
    ) -> PyResult<T> {
        detached(py, || self.read(work).map_err(raise))
    }

    /// A change that may take long, and lets other threads run.
    pub fn write_detached<T: Send>(
        &self,
        py: Python<'_>,
        work: impl FnOnce(&mut Regression) -> ksgd::Result<T> + Send,
    ) -> PyResult<T> {
        detached(py, || self.write(work).map_err(raise))
    }

    pub fn copy(&self, py: Python<'_>) -> PyResult<Self> {
        let copy = || {
            let ours = self.0.read().unwrap_or_else(PoisonError::into_inner);
            let (model, copied_at) = (ours.model.clone(), Some(ours.changes));
            Ok(Self(RwLock::new(Versioned { model, changes: 0, copied_at })))
        };
        detached(py, copy)
    }

    /// Changes places with a [`copy`](Self::copy) of this model, unless this one has changed since.
    pub fn commit(&self, py: Python<'_>, copy: &Self) -> bool {
        let mut ours = self.0.write_py_attached(py).unwrap_or_else(PoisonError::into_inner);
        let Ok(mut copy) = copy.0.try_write() else { return false };
        let is_unchanged = copy.copied_at.take() == Some(ours.changes);
        if is_unchanged {
            std::mem::swap(ours.change(), copy.change());
        }
        is_unchanged
    }
}
