//! At the end of a block, in each panel: the slopes settle, the strongest directions stay, and the
//! rest moves to the diagonal.

use ksgd_kernels::sketch::{self, Rotation, Stack};
use ksgd_kernels::{Ahead, Level, Real, dispatch};

use super::matrix::width;
use super::panel::running::ROOTS;
use super::panel::{Panel, Workspace, reciprocal};
use super::prior::PriorPrecision;
use super::tails::Column;
use crate::Element;
use crate::approximate::watchdog::larger;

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
    [settled, roots]: [&[f64]; 2],
    out: &mut [f64],
) {
    out.fill(0.0);
    sketch::add_rows(level, stack, shares, out);
    for ((out, root), slope) in out.iter_mut().zip(roots).zip(settled) {
        *out = slope + root * *out;
    }
}

/// What whitens a stored value anew, given the ratio of its column's new root to its old one.
#[inline(always)]
pub(super) fn whitening_factor<T: Real>(ratio: f64) -> T {
    // A larger one can only meet values that have been flushed to 0.
    T::from_f64(if ratio < T::HUGE { ratio } else { T::HUGE })
}

impl<T: Element> Panel<'_, T> {
    /// `ahead` is fetched meanwhile.
    pub fn renew(&mut self, renewal: &Renewal<'_, T>, ahead: Ahead, work: &mut Workspace<T>) {
        self.apply_steps(renewal.shares, work);
        if let Some(rotation) = renewal.rotation {
            let (stride, width, scratch) = (self.stack.stride, self.width(), &mut work.strips);
            sketch::rotate(work.level, self.stack.values, stride, width, rotation, scratch, ahead);
        }
        self.renew_covariance(renewal.kept, renewal.precision, work);
    }

    /// Makes the current slopes the settled ones.
    pub fn apply_steps(&mut self, shares: &[f64], work: &mut Workspace<T>) {
        let current = &mut work.vectors[..self.columns.len()];
        for (target, shares) in shares.chunks((shares.len() / work.targets).max(1)).enumerate() {
            let vectors = [self.slopes.row(target), self.running.row(ROOTS)];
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
        let Workspace { level, targets, dots, strips, vectors, .. } = work;
        let (level, p) = (*level, self.columns.len());
        let mut vectors = vectors.chunks_exact_mut(width::<f64>(p));
        let [remaining, inverse_roots, pull] =
            std::array::from_fn(|_| &mut vectors.next().expect("three rows")[..p]);
        let factors = &mut strips[..p];
        factors.fill(T::ZERO);
        sketch::add_squares(level, self.stack.stack(), kept, factors);
        let ([roots, _, peaks, least], [squares, priors]) =
            (self.running.rows_mut(), self.totals.rows_mut());
        let diagonal =
            Diagonal { squares, peaks, least, priors, roots, factors, remaining, inverse_roots };
        let any_rose = renew_diagonal(level, precision, diagonal);
        self.scale_columns(level, 0..kept, factors);
        for target in (0..*targets).filter(|_| any_rose) {
            if self.is_warm {
                pull.copy_from_slice(self.slopes.row(*targets + target));
            } else {
                pull.fill(0.0);
            }
            let slopes = &mut self.slopes.row_mut(target)[..p];
            for j in 0..p {
                let pulled = pull[j] + remaining[j] * (slopes[j] - pull[j]);
                (pull[j], slopes[j]) = ((pulled - slopes[j]) * inverse_roots[j], pulled);
            }
            self.add_dots(level, 0..kept, pull, &mut dots[1 + target..], 1 + *targets);
        }
    }
}

/// One number for each column of a panel.
struct Diagonal<'a, T> {
    squares: &'a [f64],
    peaks: &'a [f64],
    least: &'a [f64],
    priors: &'a mut [f64],
    roots: &'a mut [f64],
    /// The kept rows' squares, which become their [`whitening_factor`].
    factors: &'a mut [T],
    /// Receives the share of each slope that the rise of its prior leaves.
    remaining: &'a mut [f64],
    /// Receives the reciprocal of the new root.
    inverse_roots: &'a mut [f64],
}

dispatch! {
    /// Returns whether any prior rose.
    fn renew_diagonal<'a, T>(_simd, precision: PriorPrecision, diagonal: Diagonal<'a, T>) -> bool {
        let Diagonal { squares, peaks, least, priors, roots, factors, remaining, inverse_roots } = diagonal;
        let (p, mut rises) = (factors.len(), 0_usize);
        let (squares, peaks, least, priors) = (&squares[..p], &peaks[..p], &least[..p], &mut priors[..p]);
        let (roots, remaining, inverse_roots) = (&mut roots[..p], &mut remaining[..p], &mut inverse_roots[..p]);
        for j in 0..p {
            let old_inverse = reciprocal(roots[j]);
            let old_precision = old_inverse * old_inverse;
            // A column that first varied in this block has its prior in its root.
            let before = if priors[j] == 0.0 { old_precision } else { priors[j] };
            let prior = precision.renew(Column { squares: squares[j], peak: peaks[j], least: least[j] }, before);
            let folded = larger(0.0, squares[j] - factors[j].to_f64() * old_precision);
            let rose = (before > 0.0) & (prior > before);
            let inverse = if prior > 0.0 { larger(f64::TINY, folded + prior) } else { 0.0 }.sqrt();
            let root = reciprocal(inverse);
            (priors[j], roots[j], inverse_roots[j]) = (prior, root, inverse);
            factors[j] = whitening_factor(root * old_inverse);
            remaining[j] = if rose { (folded + before) * root * root } else { 1.0 };
            rises += usize::from(rose);
        }
        rises > 0
    }
}
