//! The way of rows into the lanes, and of their results into the outputs.

use std::ops::Range;
use std::sync::{Mutex, MutexGuard, PoisonError};

use ksgd_kernels::lanes::{self, Fit, LANES, Lanes, Layout, Solving};
use ksgd_kernels::{padded, prefetch};

use super::wave::{Ranges, Wave};
use crate::Level;

/// Rows enter the lanes, and results leave them, in tiles of about this many [`Lanes`].
const TILE_LANES: usize = 160;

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

/// Some consecutive steps of the lanes. Step `n` has row `n` of each lane's range, and the fit of
/// the rows before that one.
pub(super) struct Tile {
    steps: Range<usize>,
    rows: Vec<Lanes>,
    /// How many numbers a step has in `rows`, and in `fits`.
    row_size: usize,
    fit_size: usize,
    /// A fit's scratch lies where the later ones will.
    fits: Vec<Lanes>,
}

impl Tile {
    pub fn new(layout: Layout) -> Self {
        let (row_size, fit) = (layout.columns + 2, Fit(layout));
        let (length, fit_size) = ((TILE_LANES / row_size).max(8), fit.errors() + layout.width());
        let [rows, fits] = [length * row_size, (length - 1) * fit_size + fit.size()]
            .map(|size| vec![Lanes::ZERO; size]);
        Self { steps: 0..0, rows, row_size, fit_size, fits }
    }

    /// Cuts so many steps into tiles.
    pub fn cut(&self, steps: usize) -> impl DoubleEndedIterator<Item = Range<usize>> + use<> {
        let length = self.rows.len() / self.row_size;
        (0..steps).step_by(length).map(move |first| first..steps.min(first + length))
    }

    /// Takes in the rows of these steps. Past the end of its range, a lane has rows of weight 0.
    pub fn gather(&mut self, level: Level, wave: &Wave, ranges: &Ranges, steps: Range<usize>) {
        let rows = &mut self.rows[..steps.len() * self.row_size];
        for (k, column) in wave.columns.iter().enumerate() {
            let series = ranges.series(column, steps.start, &[0.0; TILE_LANES]);
            lanes::transpose(level, &series, 0.0, &mut rows[k..], self.row_size);
        }
        self.steps = steps;
    }

    #[inline]
    pub fn row(&self, step: usize) -> &[Lanes] {
        &self.rows[(step - self.steps.start) * self.row_size..][..self.row_size]
    }

    /// Finds a step's fit, and its prediction for the step's row.
    #[inline]
    pub fn solve(&mut self, level: Level, solving: &Solving, sums: &[Lanes], step: usize) {
        let index = step - self.steps.start;
        let (row, fit) =
            (&self.rows[index * self.row_size..], &mut self.fits[index * self.fit_size..]);
        lanes::solve(level, solving, sums, row, fit);
    }

    /// For a step at which no lane has a fit.
    pub fn leave_blank(&mut self, step: usize) {
        self.fits[(step - self.steps.start) * self.fit_size..][..self.fit_size]
            .fill(Lanes([f64::NAN; LANES]));
    }

    /// Hands out the fits of the rows `learned`, and the predictions of the rows `predicted`.
    pub fn deliver(
        &self,
        wave: &Wave,
        learned: &Ranges,
        predicted: &Ranges,
        outputs: &Mutex<Outputs<'_>>,
    ) {
        let [of_fits, of_predictions] = [(learned, 1), (predicted, 0)].map(|(rows, lag)| {
            // A row's prediction is at its own step, and its fit at the next.
            std::array::from_fn(|lane| {
                let (rows, origin) = (&rows.0[lane], learned.0[lane].start);
                let start = (rows.start + lag - origin).max(self.steps.start);
                let end = (rows.end + lag - origin).min(self.steps.end);
                let places = wave.places.get(origin + start - lag..origin + end.max(start) - lag);
                Destination::new(start - self.steps.start, places.unwrap_or_default())
            })
        });
        let Outputs { predictions, results, .. } = &mut *lock(outputs);
        // Stores that miss the cache wait for each other, so each column is fetched beforehand.
        let (mut destinations, mut result, mut column) =
            (&of_predictions, Fit::PREDICTION, &mut **predictions);
        fetch(destinations, column);
        for (next_result, next_column) in results {
            fetch(&of_fits, next_column);
            self.write(destinations, result, column);
            (destinations, result, column) = (&of_fits, *next_result, next_column);
        }
        self.write(destinations, result, column);
    }

    fn write(&self, destinations: &[Destination<'_>; LANES], result: usize, column: &mut [f64]) {
        for (lane, destination) in destinations.iter().enumerate() {
            let fits =
                self.fits.get(destination.first * self.fit_size + result..).unwrap_or_default();
            let value = |index: usize| fits[index * self.fit_size].0[lane];
            match destination.run.clone() {
                Some(run) => {
                    column[run]
                        .iter_mut()
                        .enumerate()
                        .for_each(|(index, slot)| *slot = value(index));
                }
                None => {
                    for (index, &place) in destination.places.iter().enumerate() {
                        if let Some(slot) = column.get_mut(place as usize) {
                            *slot = value(index);
                        }
                    }
                }
            }
        }
    }
}

/// Where one lane's results go, from the tile's step number `first` on.
struct Destination<'a> {
    first: usize,
    places: &'a [u32],
    /// The places, if they follow one another.
    run: Option<Range<usize>>,
}

impl<'a> Destination<'a> {
    /// The places of a group's new rows go up.
    #[inline]
    fn new(first: usize, places: &'a [u32]) -> Self {
        let run = match *places {
            [start, .., last] if last.checked_sub(start) == Some(places.len() as u32 - 1) => {
                Some(start as usize..last as usize + 1)
            }
            _ => None,
        };
        Self { first, places, run }
    }
}

fn fetch(destinations: &[Destination<'_>; LANES], column: &[f64]) {
    let fetch = |place: usize| prefetch(column.as_ptr().wrapping_add(place));
    for destination in destinations {
        match &destination.run {
            Some(run) => run.clone().step_by(padded::<f64>(1)).chain([run.end - 1]).for_each(fetch),
            None => destination.places.iter().for_each(|&place| fetch(place as usize)),
        }
    }
}
