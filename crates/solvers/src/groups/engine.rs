//! The kernels with their scratch, and the way of their results into the outputs.

use std::sync::{Mutex, MutexGuard, PoisonError};

use ksgd_kernels::lanes::{self, Fit, LANES, Lanes, Layout, Solving};

use super::settings::Settings;
use super::wave::{Picks, Wave};
use crate::Level;

/// Results are delivered in bunches of about this many [`Lanes`], since taking a lock waits for
/// every earlier store.
const DELIVERY: usize = 256;

/// Where each row's results go.
#[derive(Debug, Default)]
pub(super) struct Outputs<'a> {
    /// Each row's prediction from the fit before it.
    pub predictions: &'a mut [f64],
    /// A result's place in [`Fit`], and its value for each row.
    pub results: Vec<(usize, &'a mut [f64])>,
    pub statistics: bool,
}

pub(super) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

pub(super) struct Engine {
    level: Level,
    pub solving: Solving,
    /// The row that is added or predicted.
    pub row: Vec<Lanes>,
    /// The sums that [`solve`](Self::solve) uses up.
    pub solved: Vec<Lanes>,
    pub fit: Vec<Lanes>,
    /// The sums of a window's older rows.
    pub suffixes: Vec<Lanes>,
    /// Results on their way to the outputs, step after step, and the rows that each step learned
    /// and predicted.
    reported: Vec<Lanes>,
    places: Vec<[[u32; LANES]; 2]>,
}

impl Engine {
    pub fn new(settings: &Settings, columns: usize, statistics: bool) -> Self {
        let layout = Layout { columns, intercept: settings.intercept };
        let (min_rows, rank_tolerance) = (settings.min_rows as f64, settings.rank_tolerance());
        Self {
            level: settings.level,
            solving: Solving { layout, min_rows, rank_tolerance, statistics },
            row: vec![Lanes::ZERO; columns + 2],
            solved: vec![Lanes::ZERO; layout.size()],
            fit: vec![Lanes::ZERO; Fit(layout).size()],
            suffixes: Vec::new(),
            reported: Vec::new(),
            places: Vec::new(),
        }
    }

    pub fn layout(&self) -> Layout {
        self.solving.layout
    }

    pub fn empty_sums(&self) -> Vec<Lanes> {
        vec![Lanes::ZERO; self.layout().size()]
    }

    /// Adds `row` to the sums.
    pub fn add(&mut self, sums: &mut [Lanes], decay: Option<&Lanes>) {
        lanes::add(self.level, self.layout(), sums, &self.row, decay, &mut self.fit);
    }

    /// Adds `row` to the sums of products alone, with no regard to the means.
    pub fn add_centred(&mut self, sums: &mut [Lanes]) {
        let layout = Layout { intercept: false, ..self.layout() };
        lanes::add(self.level, layout, sums, &self.row, None, &mut self.fit);
    }

    /// Adds other sums to `solved`, whose weights are first multiplied by `decay`.
    pub fn merge(&mut self, other: &[Lanes], decay: Option<&Lanes>) {
        lanes::merge(self.level, self.layout(), &mut self.solved, other, decay, &mut self.fit);
    }

    /// Fills `fit` from `solved`, with the prediction for `row`.
    pub fn solve(&mut self) {
        lanes::solve(self.level, &self.solving, &mut self.solved, &self.row, &mut self.fit);
    }

    /// Solves, and hands out the fits of the rows `learned` and their predictions for the rows
    /// `next`. Leaves those in `row`.
    pub fn report(
        &mut self,
        wave: &Wave,
        learned: &Picks,
        next: &Picks,
        outputs: &Mutex<Outputs<'_>>,
    ) {
        wave.gather(next, &mut self.row);
        self.solve();
        let (layout, statistics) = (self.layout(), self.solving.statistics);
        let results = Fit(layout).errors() + if statistics { layout.width() } else { 0 };
        self.reported.extend_from_slice(&self.fit[..results]);
        self.places.push([learned, next].map(|picks| picks.map(|row| wave.places[row])));
        if self.reported.len() >= DELIVERY {
            self.deliver(outputs);
        }
    }

    /// Writes out what has been reported.
    pub fn deliver(&mut self, outputs: &Mutex<Outputs<'_>>) {
        let Some(stride) = self.reported.len().checked_div(self.places.len()) else { return };
        let scatter = |result: usize, which: usize, column: &mut [f64]| {
            for (fit, places) in self.reported.chunks_exact(stride).zip(&self.places) {
                for (&value, &place) in fit[result].0.iter().zip(&places[which]) {
                    if let Some(slot) = column.get_mut(place as usize) {
                        *slot = value;
                    }
                }
            }
        };
        let mut outputs = lock(outputs);
        scatter(Fit::PREDICTION, 1, outputs.predictions);
        outputs.results.iter_mut().for_each(|(result, column)| scatter(*result, 0, column));
        self.reported.clear();
        self.places.clear();
    }
}

/// Puts one problem's numbers in a lane.
#[inline]
pub(super) fn load(lanes: &mut [Lanes], lane: usize, numbers: &[f64]) {
    lanes.iter_mut().zip(numbers).for_each(|(lanes, &number)| lanes.0[lane] = number);
}

/// Takes one problem's numbers from a lane.
#[inline]
pub(super) fn store(lanes: &[Lanes], lane: usize, numbers: &mut [f64]) {
    lanes.iter().zip(numbers).for_each(|(lanes, number)| *number = lanes.0[lane]);
}
