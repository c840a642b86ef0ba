//! At the end of a block, in each panel: the slopes settle, the strongest directions stay, and the
//! rest moves to the diagonal.

use ksgd_kernels::sketch::{self, Ahead, Rotation, Stack};
use ksgd_kernels::{Level, Real, blas, dispatch};

use super::panel::running::COVARIANCE;
use super::panel::{Panel, Workspace, reciprocal};
use super::prior::PriorPrecision;
use super::tails::Column;
use crate::Element;

/// What ends a block, worked out from the small matrices.
pub(super) struct Renewal<'a, T> {
    /// Each stored row's share of the step, target after target.
    pub shares: &'a [f64],
    pub kept: usize,
    /// `None` keeps the rows as they are.
    pub rotation: Option<Rotation<'a, T>>,
    pub precision: PriorPrecision,
}

/// Writes the current slopes, `settled + C W' shares`.
pub(super) fn current_slopes<T: Real>(
    level: Level,
    stack: Stack<'_, T>,
    shares: &[f64],
    [settled, covariance]: [&[T]; 2],
    out: &mut [T],
) {
    out.fill(T::ZERO);
    sketch::add_rows(level, stack, shares, out);
    for ((out, &covariance), &slope) in out.iter_mut().zip(covariance).zip(settled) {
        *out = slope + covariance * *out;
    }
}

impl<T: Element> Panel<'_, T> {
    /// `ahead` is fetched meanwhile.
    pub fn renew(&mut self, renewal: &Renewal<'_, T>, ahead: Ahead, work: &mut Workspace<T>) {
        self.apply_steps(renewal.shares, work);
        if let Some(rotation) = renewal.rotation {
            let (stride, width, scratch) = (self.stack.stride(), self.width(), &mut work.scratch);
            sketch::rotate(work.level, self.stack.values, stride, width, rotation, scratch, ahead);
        }
        self.renew_covariance(renewal.kept, renewal.precision, work);
    }

    /// Makes the current slopes the settled ones.
    pub fn apply_steps(&mut self, shares: &[f64], work: &mut Workspace<T>) {
        let current = &mut work.scratch[..self.columns.len()];
        for (target, shares) in shares.chunks((shares.len() / work.targets).max(1)).enumerate() {
            let vectors = [self.slopes.row(target), self.running.row(COVARIANCE)];
            current_slopes(work.level, self.stack.stack(), shares, vectors, current);
            self.slopes.row_mut(target).copy_from_slice(current);
        }
    }

    /// Sets the covariance from what the `kept` rows leave of each column's squares, and from the new
    /// prior. A rise of the prior is an observation that the slope is its prior mean: its diagonal
    /// part is applied here, and the kept rows' products with that go to `work`.
    fn renew_covariance(
        &mut self,
        kept: usize,
        precision: PriorPrecision,
        work: &mut Workspace<T>,
    ) {
        let Workspace { level, targets, dots, scratch, .. } = work;
        let (p, width) = (self.columns.len(), self.width());
        let (remaining, pull) = scratch[..2 * width].split_at_mut(width);
        let (remaining, pull) = (&mut remaining[..p], &mut pull[..p]);
        remaining.fill(T::ZERO);
        sketch::add_squares(*level, self.stack.stack(), kept, remaining);
        let [covariance, _, peaks, least] = self.running.rows_mut();
        let extremes = [&*peaks, &*least];
        if !renew_diagonal(
            *level,
            precision,
            extremes,
            self.totals.rows_mut(),
            covariance,
            remaining,
        ) {
            return;
        }
        for target in 0..*targets {
            if self.is_warm {
                pull.copy_from_slice(self.slopes.row(*targets + target));
            } else {
                pull.fill(T::ZERO);
            }
            let slopes = self.slopes.row_mut(target).iter_mut();
            for ((slope, pull), &remaining) in slopes.zip(pull.iter_mut()).zip(remaining.iter()) {
                let warm_start = *pull;
                let pulled = warm_start + remaining * (*slope - warm_start);
                *pull = pulled - std::mem::replace(slope, pulled);
            }
            for (row, dots) in dots.chunks_exact_mut(1 + *targets).take(kept).enumerate() {
                dots[1 + target] += blas::dot(*level, self.stack.row(row), pull).to_f64();
            }
        }
    }
}

dispatch! {
    /// `held` has the kept rows' squares, and becomes the share of each slope that the rise of its
    /// prior leaves. Returns whether any rose.
    fn renew_diagonal<'a, T>(
        _simd, precision: PriorPrecision, extremes: [&'a [T]; 2], totals: [&'a mut [f64]; 2],
        covariance: &'a mut [T], held: &'a mut [T]
    ) -> bool where T: Element {
        let (p, [squares, priors]) = (held.len(), totals);
        let (peaks, least, covariance) = (&extremes[0][..p], &extremes[1][..p], &mut covariance[..p]);
        let (squares, priors, mut rises) = (&squares[..p], &mut priors[..p], 0_usize);
        for j in 0..p {
            // A column that first varied in this block has its prior in its covariance.
            let opened = (priors[j] == 0.0) & (covariance[j] > T::ZERO);
            let before = if opened { 1.0 / covariance[j].to_f64() } else { priors[j] };
            let prior = precision.renew(Column::new(squares[j], peaks[j], least[j]), before, T::TINY);
            let folded = (squares[j] - held[j].to_f64()).max(0.0);
            let rose = (before > 0.0) & (prior > before);
            let renewed = reciprocal::<f64>(if prior > 0.0 { (folded + prior).max(T::TINY) } else { 0.0 });
            (priors[j], covariance[j]) = (prior, T::from_f64(renewed));
            held[j] = T::from_f64(if rose { (folded + before) * renewed } else { 1.0 });
            rises += usize::from(rose);
        }
        rises > 0
    }
}
