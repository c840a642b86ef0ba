//! The sweeps of the gradient methods.
//!
//! A row `x` enters them as `z = (x − mean) · scales`, and the slopes are `iterate · scales`.

use crate::centre::deviation;
use crate::{At, Real, Simd, Vector, dispatch, for_each_vector};

/// How far ahead of the row to fetch. Rows usually follow one another in memory.
const AHEAD_BYTES: usize = 8192;

/// What a gradient method keeps for each column.
///
/// Each slice is padded with finite numbers to a multiple of 64 bytes (the iterate and the means
/// with zeros), or is empty to turn its part of the sweep off.
pub struct Columns<'a, T> {
    /// The point that the method moves. Never turned off.
    pub iterate: &'a mut [T],
    /// The mean of the iterates.
    pub average: &'a mut [T],
    /// The column means are `origin + offset`.
    pub origin: &'a [T],
    /// See `origin`.
    pub offset: &'a mut [T],
    /// What each deviation is multiplied by.
    pub scales: &'a [T],
    /// Sums of squared deviations, kept along with `scales`.
    pub squares: &'a mut [T],
    /// AdaGrad's sums of squared gradients. Each column's step is divided by the root of its sum.
    pub gradients: &'a mut [T],
}

/// What an accepted row has yet to do to the [`Columns`]. The default does nothing.
#[derive(Clone, Copy, Debug, Default)]
pub struct Pending<T> {
    /// `iterate += step · z`.
    pub step: T,
    /// `average += share · (iterate − average)`.
    pub share: T,
    /// `offset += gain · (x − mean)`.
    pub gain: T,
    /// `squares += (scale · (x − mean))²`.
    pub scale: T,
    /// `gradients += (pull · z)²`, before the step.
    pub pull: T,
}

/// What a sweep measures of its new row.
#[derive(Clone, Copy, Debug)]
pub struct Sums<T> {
    /// `z'iterate`.
    pub dot: T,
    /// `z'average`, or `dot` where there is no average.
    pub average_dot: T,
    /// `|z|²`, which is finite only if the row is.
    pub norm: T,
    /// `Σ z² / √gradients`, if those are in use: an upper bound on [`Sweeper::reach`].
    pub reach: T,
}

/// Which optional slices of [`Columns`] are in use.
#[derive(Clone, Copy, PartialEq)]
struct Parts {
    average: bool,
    centre: bool,
    scale: bool,
    adapt: bool,
}

impl Parts {
    #[inline(always)]
    fn of<T>(columns: &Columns<'_, T>) -> Self {
        Self {
            average: !columns.average.is_empty(),
            centre: !columns.origin.is_empty(),
            scale: !columns.scales.is_empty(),
            adapt: !columns.gradients.is_empty(),
        }
    }
}

/// [`Columns`] made ready for many sweeps, for a caller that has dispatched on the level itself.
pub struct Sweeper<'a, T: Real, S: Simd> {
    simd: S,
    parts: Parts,
    length: usize,
    /// The columns that fill whole registers, and the register that holds the others.
    head: Columns<'a, T>,
    last: Columns<'a, T>,
}

impl<'a, T: Real, S: Simd> Sweeper<'a, T, S> {
    /// Calls `work`, which must be `#[inline(always)]`, with a sweeper for rows of this `length`.
    ///
    /// # Panics
    /// If a slice in use is shorter than `length` with its padding.
    #[inline(always)]
    pub fn with<R>(
        simd: S,
        columns: Columns<'a, T>,
        length: usize,
        work: impl FnOnce(Self) -> R,
    ) -> R {
        const PLAIN: Parts = Parts { average: false, centre: false, scale: false, adapt: false };
        const USUAL: Parts = Parts { average: false, centre: true, scale: true, adapt: false };
        const ADAPTIVE: Parts = Parts { adapt: true, ..USUAL };
        let parts = Parts::of(&columns);
        // The common cases get loops with no branch in them.
        match parts {
            PLAIN => work(Self::new(simd, PLAIN, columns, length)),
            USUAL => work(Self::new(simd, USUAL, columns, length)),
            ADAPTIVE => work(Self::new(simd, ADAPTIVE, columns, length)),
            _ => work(Self::new(simd, parts, columns, length)),
        }
    }

    #[inline(always)]
    fn new(simd: S, parts: Parts, columns: Columns<'a, T>, length: usize) -> Self {
        let lanes = Vector::<T, S>::LANES;
        let (head, rest) = columns.split_at(parts, length / lanes * lanes);
        let (last, _) = rest.split_at(parts, if length.is_multiple_of(lanes) { 0 } else { lanes });
        Self { simd, parts, length, head, last }
    }

    /// Whether [`Columns::gradients`] are in use.
    #[inline(always)]
    pub fn adapts(&self) -> bool {
        self.parts.adapt
    }

    /// As [`sweep`].
    #[inline(always)]
    pub fn sweep(&mut self, previous: &[T], pending: Pending<T>, x: &[T]) -> Sums<T> {
        let mut sweep = Sweep::new(self.simd, self.parts, pending);
        self.walk(
            previous,
            x,
            #[inline(always)]
            |at, columns, old, new| sweep.visit(at, columns, old, new),
        );
        let [a, b] = sweep.sums;
        let dot = (a.dot + b.dot).sum();
        let average_dot =
            if self.parts.average { (a.average_dot + b.average_dot).sum() } else { dot };
        let reach = if self.parts.adapt { (a.reach + b.reach).sum() } else { T::ZERO };
        Sums { dot, average_dot, norm: (a.norm + b.norm).sum(), reach }
    }

    /// As [`reach`].
    #[inline(always)]
    pub fn reach(&mut self, x: &[T], pull: T) -> T {
        let (simd, parts) = (self.simd, self.parts);
        let (pull, mut sum) = (Vector::splat(simd, pull), Vector::zero(simd));
        self.walk(
            x,
            x,
            #[inline(always)]
            |at, columns, _, mut z| {
                if parts.centre {
                    z = deviation(z, at.load(columns.origin), at.load(columns.offset));
                }
                if parts.scale {
                    z = z * at.load(columns.scales);
                }
                let gradient = pull * z;
                let pace =
                    inverse_root(simd, gradient.mul_add(gradient, at.load(columns.gradients)));
                sum = (z * z).mul_add(pace, sum);
            },
        );
        sum.sum()
    }

    /// Visits each register of the columns and of two rows.
    #[inline(always)]
    fn walk(
        &mut self,
        previous: &[T],
        x: &[T],
        mut visit: impl FnMut(At<T, S>, &mut Columns<'_, T>, Vector<T, S>, Vector<T, S>),
    ) {
        let (simd, lanes) = (self.simd, Vector::<T, S>::LANES);
        let whole = self.length / lanes * lanes;
        let ahead = x.as_ptr().wrapping_byte_add(AHEAD_BYTES);
        let (previous, previous_tail) = previous[..self.length].split_at(whole);
        let (x, x_tail) = x[..self.length].split_at(whole);
        for_each_vector::<T, S, 2>(
            simd,
            whole,
            #[inline(always)]
            |at| {
                at.prefetch(ahead);
                visit(at, &mut self.head, at.load(previous), at.load(x));
            },
        );
        // Only the rows are read with a mask: the next row would stall on a masked store.
        for_each_vector::<T, S, 1>(
            simd,
            x_tail.len(),
            #[inline(always)]
            |tail| {
                for_each_vector::<T, S, 1>(
                    simd,
                    lanes,
                    #[inline(always)]
                    |mut at| {
                        at.copy = 1;
                        visit(at, &mut self.last, tail.load(previous_tail), tail.load(x_tail));
                    },
                );
            },
        );
    }
}

/// `1 / √sum`. A sum of 0 has had only gradients of 0, so any finite result will do for it.
#[inline(always)]
fn inverse_root<T: Real, S: Simd>(simd: S, sum: Vector<T, S>) -> Vector<T, S> {
    let least = if size_of::<T>() == 4 { f32::MIN_POSITIVE.into() } else { f64::MIN_POSITIVE };
    sum.max(Vector::splat(simd, T::from_f64(least))).quick_inverse_sqrt()
}

impl<T> Columns<'_, T> {
    #[inline(always)]
    fn split_at(self, parts: Parts, middle: usize) -> (Self, Self) {
        let at = |used: bool| if used { middle } else { 0 };
        let iterate = self.iterate.split_at_mut(middle);
        let average = self.average.split_at_mut(at(parts.average));
        let origin = self.origin.split_at(at(parts.centre));
        let offset = self.offset.split_at_mut(at(parts.centre));
        let scales = self.scales.split_at(at(parts.scale));
        let squares = self.squares.split_at_mut(at(parts.scale));
        let gradients = self.gradients.split_at_mut(at(parts.adapt));
        macro_rules! side {
            ($side:tt) => {
                Self {
                    iterate: iterate.$side,
                    average: average.$side,
                    origin: origin.$side,
                    offset: offset.$side,
                    scales: scales.$side,
                    squares: squares.$side,
                    gradients: gradients.$side,
                }
            };
        }
        (side!(0), side!(1))
    }
}

/// One sweep under way.
struct Sweep<T: Real, S: Simd> {
    simd: S,
    parts: Parts,
    pending: Pending<Vector<T, S>>,
    sums: [Sums<Vector<T, S>>; 2],
}

impl<T: Real, S: Simd> Sweep<T, S> {
    #[inline(always)]
    fn new(simd: S, parts: Parts, pending: Pending<T>) -> Self {
        let zero = Vector::zero(simd);
        let pending = Pending {
            step: Vector::splat(simd, pending.step),
            share: Vector::splat(simd, pending.share),
            gain: Vector::splat(simd, pending.gain),
            scale: Vector::splat(simd, pending.scale),
            pull: Vector::splat(simd, pending.pull),
        };
        Self {
            simd,
            parts,
            pending,
            sums: [Sums { dot: zero, average_dot: zero, norm: zero, reach: zero }; 2],
        }
    }

    #[inline(always)]
    fn visit(
        &mut self,
        at: At<T, S>,
        columns: &mut Columns<'_, T>,
        mut old: Vector<T, S>,
        mut new: Vector<T, S>,
    ) {
        let (pending, sums) = (self.pending, &mut self.sums[at.copy]);
        if self.parts.centre {
            let (origin, offset) = (at.load(columns.origin), at.load(columns.offset));
            old = deviation(old, origin, offset);
            let offset = old.mul_add(pending.gain, offset);
            at.store(columns.offset, offset);
            new = deviation(new, origin, offset);
        }
        if self.parts.scale {
            let (weighted, scales) = (old * pending.scale, at.load(columns.scales));
            at.store(columns.squares, weighted.mul_add(weighted, at.load(columns.squares)));
            (old, new) = (old * scales, new * scales);
        }
        let iterate = if self.parts.adapt {
            let gradient = old * pending.pull;
            let sum = gradient.mul_add(gradient, at.load(columns.gradients));
            at.store(columns.gradients, sum);
            let pace = inverse_root(self.simd, sum);
            sums.reach = (new * new).mul_add(pace, sums.reach);
            (old * pending.step).mul_add(pace, at.load(columns.iterate))
        } else {
            old.mul_add(pending.step, at.load(columns.iterate))
        };
        at.store(columns.iterate, iterate);
        sums.dot = new.mul_add(iterate, sums.dot);
        sums.norm = new.mul_add(new, sums.norm);
        if self.parts.average {
            let average = at.load(columns.average);
            let average = (iterate - average).mul_add(pending.share, average);
            at.store(columns.average, average);
            sums.average_dot = new.mul_add(average, sums.average_dot);
        }
    }
}

dispatch! {
    /// Applies what the row `previous` left pending and measures the row `x`, in one pass.
    /// Nothing of `x` enters the columns, so it can still be refused.
    ///
    /// # Panics
    /// If `previous` is shorter than `x`, or a slice in use is shorter than `x` with its padding.
    pub fn sweep<'a, T>(
        simd, columns: Columns<'a, T>, previous: &'a [T], pending: Pending<T>, x: &'a [T]
    ) -> Sums<T> {
        Sweeper::with(simd, columns, x.len(), #[inline(always)] |mut sweeper| {
            sweeper.sweep(previous, pending, x)
        })
    }

    /// `out = x · y`, number by number.
    ///
    /// # Panics
    /// If `x` or `y` is shorter than `out`.
    pub fn multiply<'a, T>(simd, x: &'a [T], y: &'a [T], out: &'a mut [T]) {
        let (x, y) = (&x[..out.len()], &y[..out.len()]);
        for_each_vector::<T, S, 1>(simd, out.len(), #[inline(always)] |at| {
            at.store(out, at.load(x) * at.load(y));
        });
    }

    /// Writes `out = scale · (x − mean) · scales`, with the means and scales of `columns`.
    ///
    /// # Panics
    /// If `out` or a slice in use is shorter than `x`.
    pub fn standardise<'a, T>(
        simd, columns: Columns<'a, T>, x: &'a [T], scale: T, out: &'a mut [T]
    ) {
        let p = x.len();
        let (out, scale) = (&mut out[..p], Vector::splat(simd, scale));
        let means =
            (!columns.origin.is_empty()).then(|| (&columns.origin[..p], &columns.offset[..p]));
        let scales = (!columns.scales.is_empty()).then(|| &columns.scales[..p]);
        for_each_vector::<T, S, 1>(simd, p, #[inline(always)] |at| {
            let mut z = at.load(x);
            if let Some((origin, offset)) = means {
                z = deviation(z, at.load(origin), at.load(offset));
            }
            z = z * scale;
            if let Some(scales) = scales {
                z = z * at.load(scales);
            }
            at.store(out, z);
        });
    }

    /// `Σ z² / √(gradients + (pull · z)²)` for the row `x`: how far a unit step of AdaGrad would
    /// move that row's prediction.
    ///
    /// # Panics
    /// If the gradients, or another slice in use, are shorter than `x` with its padding.
    pub fn reach<'a, T>(simd, columns: Columns<'a, T>, x: &'a [T], pull: T) -> T {
        let parts = Parts::of(&columns);
        Sweeper::new(simd, parts, columns, x.len()).reach(x, pull)
    }
}
