//! The slopes, worked out when they are first read and kept until the next row.
//!
//! Reading never changes the model: the rows that wait are added to a copy, which later reads
//! carry forward. So reads are O(p²) each even between single rows, and leave no trace in the bits.

use std::borrow::Cow;
use std::sync::{Mutex, OnceLock, PoisonError};

use super::FullKsgd;
use super::block::Block;
use super::factor::Factor;
use super::fit::{Fit, Run};
use super::options::Settings;
use super::problem::Problem;
use super::ridge::{Path, Tracker};
use super::window::Wear;
use crate::Alpha;
use crate::numeric::centre::{Centre, Totals};

/// The fit of every row, while the model's own lacks some.
#[derive(Debug)]
struct View {
    fit: Fit,
    /// How many of the waiting and queued rows it holds.
    added: usize,
    /// With a window, the fit's wear and a block of scratch.
    sliding: Option<(Wear, Block)>,
}

#[derive(Debug)]
pub(super) struct Solution {
    view: Option<View>,
    run: Run,
    pub centre: Centre<f64>,
    /// Each target's slopes, `stride` apart.
    pub slopes: Vec<f64>,
    pub stride: usize,
    pub alphas: Vec<f64>,
}

#[derive(Debug, Default)]
pub(super) struct Cache {
    current: OnceLock<Box<Solution>>,
    /// The last solution, whose view and memory the next one reuses.
    stale: Mutex<Option<Box<Solution>>>,
}

impl Clone for Cache {
    fn clone(&self) -> Self {
        Self::default()
    }
}

impl Cache {
    /// Rows are about to be added.
    #[inline]
    pub fn expire(&mut self) {
        if let Some(solution) = self.current.take() {
            self.stale = Mutex::new(Some(solution));
        }
    }

    pub fn is_current(&self) -> bool {
        self.current.get().is_some()
    }

    /// Whether the next solution has a view to carry forward.
    pub fn has_view(&self) -> bool {
        let stale = self.stale.lock().unwrap_or_else(PoisonError::into_inner);
        stale.as_ref().is_some_and(|solution| solution.view.is_some())
    }

    /// The fit is about to change under the waiting rows.
    pub fn discard(&mut self) {
        self.expire();
        if let Some(solution) = self.stale.get_mut().unwrap_or_else(PoisonError::into_inner) {
            solution.view = None;
        }
    }
}

impl FullKsgd {
    pub(super) fn solution(&self) -> &Solution {
        self.cache.current.get_or_init(|| {
            let stale = self.cache.stale.lock().unwrap_or_else(PoisonError::into_inner).take();
            let mut solution = stale.unwrap_or_else(|| Box::new(Solution::blank(&self.fit)));
            solution.catch_up(self);
            solution.solve(self);
            solution
        })
    }

    /// The fit of every row.
    pub(super) fn whole_fit(&self) -> &Fit {
        if self.is_settled() {
            return &self.fit;
        }
        self.solution().view.as_ref().map_or(&self.fit, |view| &view.fit)
    }
}

impl Solution {
    fn blank(fit: &Fit) -> Self {
        let (targets, stride) = (fit.factor.targets(), fit.moments.squares().len());
        let centre = Totals::new(targets, fit.moments.centred, 1.0)
            .and_then(|totals| Centre::new(fit.factor.columns(), totals))
            .expect("a shape that the model was built with");
        let (slopes, alphas) = (vec![0.0; targets * stride], vec![0.0; targets]);
        Self { view: None, run: Run::default(), centre, slopes, stride, alphas }
    }

    pub fn slopes_of(&self, target: usize) -> &[f64] {
        &self.slopes[target * self.stride..][..self.centre.columns]
    }

    fn catch_up(&mut self, model: &FullKsgd) {
        if model.is_settled() {
            return;
        }
        let FullKsgd { settings, waiting, sparse, window, .. } = model;
        let View { fit, added, sliding } = self.view.get_or_insert_with(|| View {
            fit: model.folded_fit(),
            added: 0,
            sliding: window.as_ref().map(|it| (it.wear.clone(), Block::new(waiting.width()))),
        });
        if let (Some(window), Some((wear, block))) = (window, sliding) {
            window.ring.catch_up(settings, (fit, wear), &mut self.run, block);
        } else {
            fit.replay(settings, (waiting, &sparse.queue), *added, &mut self.run);
            *added = waiting.len() + sparse.queue.len();
        }
    }

    fn solve(&mut self, model: &FullKsgd) {
        let (settings, fit) =
            (&model.settings, self.view.as_ref().map_or(&model.fit, |view| &view.fit));
        copy_means(fit, &mut self.centre);
        let Alpha::Fixed(alpha) = settings.alpha else {
            let path = Path::new(settings, fit);
            for (target, slopes) in self.slopes.chunks_mut(self.stride).enumerate() {
                self.alphas[target] = path.best_alpha(target);
                path.slopes(target, self.alphas[target], slopes);
            }
            return;
        };
        self.alphas.fill(alpha);
        Problem::new(settings, &fit.moments, &penalised(settings, fit)).solve(&mut self.slopes);
    }
}

/// The factor with the model's penalty.
pub(super) fn penalised<'a>(settings: &Settings, fit: &'a Fit) -> Cow<'a, Factor> {
    match &fit.tracker {
        _ if !settings.is_penalised() => Cow::Borrowed(&fit.factor),
        Some(tracker) if settings.has_steady_penalty() => Cow::Borrowed(&tracker.factor),
        _ => Cow::Owned(Tracker::new(settings, fit).factor),
    }
}

fn copy_means(fit: &Fit, centre: &mut Centre<f64>) {
    let (origin, offset, columns) = (fit.moments.origin(), fit.moments.offset(), centre.columns);
    (centre.totals.rows, centre.totals.weight) = (fit.rows, fit.moments.weight);
    if fit.moments.centred {
        centre.origin[..columns].copy_from_slice(&origin[..columns]);
        centre.offset[..columns].copy_from_slice(&offset[..columns]);
        for (mean, j) in centre.totals.target_means.iter_mut().zip(columns..) {
            *mean = [origin[j], offset[j]];
        }
    }
}
