//! At the end of a block: its tallies join the totals, and the prior is worked out from them.

use ksgd_kernels::triangle::two_sum;
use ksgd_kernels::{Real, dispatch};

use super::matrix::{PANEL_COLUMNS, ranges};
use super::panel::running::{LATEST, LEAST, MOVES, PEAKS, SQUARES};
use super::panel::{Panel, totals};
use super::prior::PriorPrecision;
use super::state::State;
use super::tails::{Column, Counts, Tails};
use crate::Element;
use crate::approximate::watchdog::larger;
use crate::numeric::centre::Centre;

/// Sums over the columns.
struct Census {
    /// `Σ squares / peak²`, for each place in a panel.
    activity: [f64; PANEL_COLUMNS],
    counts: Counts,
}

impl<T: Element> State<T> {
    /// With `staged`, the prior also allows for the one row that is staged.
    pub fn survey(&mut self, staged: bool) -> PriorPrecision {
        let (block_forgetting, so_far) = (self.block_forgetting, self.centre.totals.weight);
        // Before any row has counted, a staged one is all there is to go by.
        let weight = if so_far > 0.0 { so_far } else { self.scratch.increments[0].weight };
        let (mean_weight, stored) = (self.prior.mean_weight(weight), self.matrices.stack.rows);
        let rows = self.centre.totals.rows + u64::from(staged);
        let mut tails = Tails::new(rows, mean_weight);
        let mut census = Census { activity: [0.0; _], counts: Counts::default() };
        self.scratch.sweeper.each(&mut self.matrices, |panel, work| {
            if block_forgetting < 1.0 {
                panel.forget(&mut self.centre, block_forgetting, mean_weight, stored);
            }
            if staged {
                for row in [PEAKS, LEAST] {
                    panel.running.row_mut(row).copy_from_slice(panel.trial.row(row));
                }
            }
            let ([_, block, peaks, least], [squares]) =
                (panel.running.rows_mut(), panel.totals.rows_mut());
            absorb(work.level, block, [&*peaks, &*least], squares, tails, &mut census);
        });
        self.varied = census.counts.varied;
        let places = &census.activity[..self.columns().min(PANEL_COLUMNS)];
        let mut activity: f64 = places.iter().sum();
        if census.counts.show_tails(self.columns()) {
            tails.share(self.columns_so_far());
            let columns = self.columns_so_far();
            activity = columns.map(|column| peaks_in(column.squares, tails.peak_of(column))).sum();
        }
        self.prior.activity = (activity / so_far).max(1.0);
        self.prior.precision(weight, tails)
    }

    fn columns_so_far(&self) -> impl Iterator<Item = Column> {
        ranges(self.columns()).flat_map(|columns| {
            let [peaks, least] =
                [PEAKS, LEAST].map(|row| self.matrices.running.part(row, &columns));
            let squares = self.matrices.totals.part(totals::SQUARES, &columns);
            (0..columns.len()).map(move |j| Column {
                squares: squares[j],
                peak: peaks[j],
                least: least[j],
            })
        })
    }
}

/// How many squared peaks a sum of squares is worth.
#[inline(always)]
fn peaks_in(squares: f64, peak: f64) -> f64 {
    squares / larger(f64::TINY, peak * peak)
}

dispatch! {
    /// Moves the `block`'s squares to `squares`, and counts the columns.
    fn absorb<'a>(
        _simd, block: &'a mut [f64], extremes: [&'a [f64]; 2], squares: &'a mut [f64], tails: Tails,
        census: &'a mut Census
    ) {
        let p = block.len();
        let (peaks, least, squares) = (&extremes[0][..p], &extremes[1][..p], &mut squares[..p]);
        let (activity, mut counts) = (&mut census.activity[..p], census.counts);
        for j in 0..p {
            let column = Column { squares: squares[j] + block[j], peak: peaks[j], least: least[j] };
            (squares[j], block[j]) = (column.squares, 0.0);
            activity[j] += peaks_in(column.squares, column.peak);
            tails.count(column, &mut counts);
        }
        census.counts = counts;
    }
}

impl<T: Element> Panel<'_, T> {
    /// Forgetting, for a block that has multiplied the weights by `block_forgetting`.
    ///
    /// A peak fades with the row that set it, but only while its column moves: a quiet column has
    /// nothing to set a new one with, and would wind up.
    fn forget(
        &mut self,
        centre: &mut Centre<f64>,
        block_forgetting: f64,
        mean_weight: f64,
        stored: usize,
    ) {
        let (weight, centred) = (centre.totals.weight, centre.totals.fit_intercept);
        let running = self.running.rows_mut::<{ MOVES + 1 }>();
        let [squares, priors] = self.totals.rows_mut();
        for (j, at) in self.columns.clone().enumerate() {
            squares[j] *= block_forgetting;
            let block = running[SQUARES][j];
            let total = squares[j] + block;
            if std::mem::take(&mut running[MOVES][j]) > 0.0 || (!centred && block > 0.0) {
                let peak = running[PEAKS][j].powi(2);
                let faded = (peak * block_forgetting).min(total / mean_weight).max(total / weight);
                running[PEAKS][j] = faded.min(peak).sqrt();
                if centred {
                    // A wild first row, kept as the origin, would cost every later one its digits.
                    [centre.origin[at], centre.offset[at]] =
                        two_sum(centre.origin[at], centre.offset[at]);
                }
                continue;
            }
            let latest = running[LATEST][j];
            let gap =
                if centred { (latest - centre.origin[at]) - centre.offset[at] } else { latest };
            let left = total + weight * gap.powi(2);
            if left > 0.0 && left < f64::TINY.max(f64::EPSILON.powi(2) * priors[j]) {
                // Forgotten for good, before it turns subnormal.
                (squares[j], running[SQUARES][j]) = (0.0, 0.0);
                (0..stored).for_each(|row| self.stack.row_mut(row)[j] = T::ZERO);
                if centred {
                    (centre.origin[at], centre.offset[at]) = (latest, 0.0);
                }
            }
        }
    }
}
