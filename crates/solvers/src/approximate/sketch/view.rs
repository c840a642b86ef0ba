//! Reading the sketch. The current slopes are worked out when they are first asked for, and
//! learning never uses them.

use std::sync::{PoisonError, RwLock};

use super::matrix::ranges;
use super::panel::Shape;
use super::panel::running::ROOTS;
use super::renew::current_slopes;
use super::state::State;
use crate::numeric::aligned::Aligned;
use crate::predict::Predictor;
use crate::{Coefficients, Element, LinearModel, Result, Rows};

#[derive(Debug)]
pub(super) struct View(RwLock<Slopes>);

#[derive(Clone, Debug)]
struct Slopes {
    fresh: bool,
    values: Aligned<f64>,
    shares: Vec<f64>,
}

impl View {
    pub fn new(Shape { columns, targets, capacity, .. }: Shape) -> Result<Self> {
        let (values, shares) = (Aligned::zeros(targets * columns)?, vec![0.0; targets * capacity]);
        Ok(Self(RwLock::new(Slopes { fresh: false, values, shares })))
    }

    pub fn expire(&mut self) {
        self.0.get_mut().unwrap_or_else(PoisonError::into_inner).fresh = false;
    }
}

impl Clone for View {
    fn clone(&self) -> Self {
        Self(RwLock::new(self.0.read().unwrap_or_else(PoisonError::into_inner).clone()))
    }
}

impl<T: Element> State<T> {
    /// Calls `read` with the current slopes, target after target.
    fn with_slopes<R>(&self, read: impl FnOnce(&[f64]) -> R) -> R {
        let lock = &self.scratch.view.0;
        if !lock.read().unwrap_or_else(PoisonError::into_inner).fresh {
            self.refresh(&mut lock.write().unwrap_or_else(PoisonError::into_inner));
        }
        read(&lock.read().unwrap_or_else(PoisonError::into_inner).values)
    }

    fn refresh(&self, Slopes { fresh, values, shares }: &mut Slopes) {
        // Another reader may have had the lock first.
        if std::mem::replace(fresh, true) {
            return;
        }
        let (shares, stored, matrices) =
            (self.window.shares(shares), self.window.len(), &self.matrices);
        for columns in ranges(self.columns()) {
            let stack = matrices.stack.panel(columns.start);
            for (target, out) in values.chunks_exact_mut(self.columns()).enumerate() {
                let vectors = [
                    matrices.slopes.part(target, &columns),
                    matrices.running.part(ROOTS, &columns),
                ];
                let shares = &shares[target * stored..][..stored];
                current_slopes(
                    self.scratch.level,
                    stack,
                    shares,
                    vectors,
                    &mut out[columns.clone()],
                );
            }
        }
    }

    pub fn predict_into(&self, rows: Rows<'_>, predictions: &mut [f64]) -> Result<()> {
        let (level, threads, stride) = (self.scratch.level, self.threads, self.columns());
        self.with_slopes(|slopes| {
            Predictor { level, threads, centre: &self.centre, slopes, stride }
                .predict_into(rows, predictions)
        })
    }

    /// Predicts one dense row with no allocation.
    pub fn predict_row(&self, x: &[f64], predictions: &mut [f64]) {
        self.with_slopes(|slopes| {
            for (target, out) in predictions.iter_mut().enumerate() {
                let slopes = &slopes[target * x.len()..];
                *out = self.centre.predict(self.scratch.level, x, target, slopes);
            }
        });
    }

    pub fn model(&self) -> Result<LinearModel> {
        self.with_slopes(|slopes| LinearModel::through(&self.centre, slopes, self.columns()))
    }

    pub fn coefficients(&self) -> Coefficients {
        self.with_slopes(|slopes| self.centre.coefficients(slopes, self.columns()))
    }
}
