//! The L-BFGS recursion, and the two ways to get its curvature pairs.

use std::fmt::Debug;

use ksgd_kernels::{Level, Real, blas};

use super::quasi_newton::MiniBatch;
use super::state::State;
use crate::numeric::matrix::Matrix;
use crate::{Element, Method, Result};

/// A pair is kept only if `s'u / s's` is at least this much of the mean of `|z|²`.
const LEAST_CURVATURE: f64 = 1e-10;
/// With the default step, this much of the mean of `|z|²` is added to the Hessian's diagonal.
const DAMPING: f64 = 3e-4;
/// SQN averages the iterates of this many mini-batches, and takes the Hessian of this many.
const AVERAGED_BATCHES: u32 = 10;
const HESSIAN_BATCHES: u32 = 6;

/// The newest displacements `s` and their products `u` with the Hessian.
#[derive(Clone, Debug)]
pub(super) struct Pairs<T: Real> {
    /// A ring with one spare slot, in which the next pair is formed.
    pub displacements: Matrix<T>,
    pub products: Matrix<T>,
    /// `[s'u, u'u]` for each slot.
    dots: Vec<[f64; 2]>,
    /// How many pairs have ever been kept.
    kept: u64,
    shares: Vec<f64>,
}

impl<T: Element> Pairs<T> {
    pub fn new(memory: usize, columns: usize) -> Result<Self> {
        Ok(Self {
            displacements: Matrix::limited(memory + 1, columns)?,
            products: Matrix::limited(memory + 1, columns)?,
            dots: vec![[0.0; 2]; memory + 1],
            kept: 0,
            shares: vec![0.0; memory + 1],
        })
    }

    /// The slots in use, oldest first.
    pub fn slots(&self) -> impl DoubleEndedIterator<Item = usize> + Clone + use<T> {
        let ring = self.dots.len() as u64;
        (self.kept.saturating_sub(ring - 1)..self.kept).map(move |pair| (pair % ring) as usize)
    }

    pub fn spare_slot(&self) -> usize {
        (self.kept % self.dots.len() as u64) as usize
    }

    /// The `s` and `u` of the next pair.
    fn next(&mut self) -> (&mut [T], &mut [T]) {
        let slot = self.spare_slot();
        (self.displacements.row_mut(slot), self.products.row_mut(slot))
    }

    /// Keeps the next pair if it shows curvature. A zero gradient gives one that does not.
    fn offer(&mut self, state: &State<T>) {
        let (level, mean_norm) = (state.level, state.step_sizes.mean_norm());
        let (s, u) = self.next();
        if state.step_sizes.eta.is_none() {
            blas::axpy(level, T::from_f64(DAMPING * mean_norm), s, u);
        }
        let [ss, su, uu] =
            [(&*s, &*s), (s, u), (u, u)].map(|(a, b)| blas::dot(level, a, b).to_f64());
        if su > (LEAST_CURVATURE * mean_norm * ss).max(T::TINY) && (T::TINY..T::HUGE).contains(&uu)
        {
            let slot = self.spare_slot();
            self.dots[slot] = [su, uu];
            self.kept += 1;
        }
    }

    /// Keeps the next pair as it is.
    #[cfg(feature = "save")]
    pub fn keep_next(&mut self, level: Level) {
        let (slot, (s, u)) = (self.spare_slot(), self.next());
        self.dots[slot] = [blas::dot(level, s, u), blas::dot(level, u, u)].map(T::to_f64);
        self.kept += 1;
    }

    /// `q = H q` by the two-loop recursion, from `H₀ = initial · I`.
    pub fn apply(&mut self, level: Level, initial: f64, q: &mut [T]) {
        for slot in self.slots().rev() {
            let share =
                blas::dot(level, self.displacements.row(slot), q).to_f64() / self.dots[slot][0];
            blas::axpy(level, T::from_f64(-share), self.products.row(slot), q);
            self.shares[slot] = share;
        }
        blas::scale(level, T::from_f64(initial), q);
        for slot in self.slots() {
            let back = blas::dot(level, self.products.row(slot), q).to_f64() / self.dots[slot][0];
            blas::axpy(
                level,
                T::from_f64(self.shares[slot] - back),
                self.displacements.row(slot),
                q,
            );
        }
    }

    /// `s'u / u'u` of each pair, oldest first.
    fn scales(&self) -> impl DoubleEndedIterator<Item = f64> + Clone {
        self.slots().map(|slot| self.dots[slot][0] / self.dots[slot][1])
    }

    pub fn reset(&mut self) {
        self.displacements.clear();
        self.products.clear();
        self.dots.fill([0.0; 2]);
        self.kept = 0;
    }

    pub fn widened(&self, columns: usize) -> Result<Self> {
        Ok(Self {
            displacements: self.displacements.enlarged(self.dots.len(), columns)?,
            products: self.products.enlarged(self.dots.len(), columns)?,
            dots: self.dots.clone(),
            kept: self.kept,
            shares: self.shares.clone(),
        })
    }
}

/// Where a method's pairs come from.
pub(super) trait Curvature<T: Element>: Sized + Debug + Send + Sync {
    const METHOD: Method;
    /// Whether [`observe`](Self::observe) needs the mini-batch multiplied by the direction.
    const NEEDS_PRODUCTS: bool;

    fn new(columns: usize) -> Result<Self>;

    /// The multiple of the identity that the recursion starts from, once there are pairs.
    fn initial_scale(pairs: &Pairs<T>) -> Option<f64>;

    /// Sees the move `s`, which is `step` times the direction, before it is made.
    fn observe(
        &mut self,
        state: &State<T>,
        batch: &mut MiniBatch<T>,
        s: &[T],
        step: f64,
        pairs: &mut Pairs<T>,
    );

    fn reset(&mut self);
    fn widened(&self, columns: usize) -> Result<Self>;
}

/// Online L-BFGS: every step is a pair.
#[derive(Clone, Debug)]
pub(super) struct FromSteps;

impl<T: Element> Curvature<T> for FromSteps {
    const METHOD: Method = Method::Olbfgs;
    const NEEDS_PRODUCTS: bool = true;

    fn new(_: usize) -> Result<Self> {
        Ok(Self)
    }

    fn initial_scale(pairs: &Pairs<T>) -> Option<f64> {
        let count = pairs.scales().count();
        (count > 0).then(|| pairs.scales().sum::<f64>() / count as f64)
    }

    fn observe(
        &mut self,
        state: &State<T>,
        batch: &mut MiniBatch<T>,
        s: &[T],
        step: f64,
        pairs: &mut Pairs<T>,
    ) {
        let (next_s, u) = pairs.next();
        next_s.copy_from_slice(s);
        u.fill(T::ZERO);
        // Subtracting two gradients instead would lose a small step to rounding.
        batch.add_hessian_product(state.level, step, u);
        pairs.offer(state);
    }

    fn reset(&mut self) {}

    fn widened(&self, _: usize) -> Result<Self> {
        Ok(Self)
    }
}

/// SQN: the change between two mean iterates, with the Hessian of the rows that follow.
#[derive(Clone, Debug)]
pub(super) struct FromAverages<T: Real> {
    /// The mean being gathered, and the one before it.
    pub means: Matrix<T>,
    /// How many mini-batches have been seen.
    pub batches: u64,
}

impl<T: Element> Curvature<T> for FromAverages<T> {
    const METHOD: Method = Method::Sqn;
    const NEEDS_PRODUCTS: bool = false;

    fn new(columns: usize) -> Result<Self> {
        Ok(Self { means: Matrix::limited(2, columns)?, batches: 0 })
    }

    fn initial_scale(pairs: &Pairs<T>) -> Option<f64> {
        pairs.scales().next_back()
    }

    fn observe(
        &mut self,
        state: &State<T>,
        batch: &mut MiniBatch<T>,
        _: &[T],
        _: f64,
        pairs: &mut Pairs<T>,
    ) {
        let (level, period) = (state.level, u64::from(AVERAGED_BATCHES));
        let (round, place) = (self.batches / period, (self.batches % period) as u32 + 1);
        self.batches += 1;
        if round >= 2 && place <= HESSIAN_BATCHES {
            let (s, u) = pairs.next();
            batch.multiply(level, s);
            batch.add_hessian_product(level, 1.0 / f64::from(HESSIAN_BATCHES), u);
            if place == HESSIAN_BATCHES {
                pairs.offer(state);
            }
        }
        let (newer, older) = ((round % 2) as usize, ((round + 1) % 2) as usize);
        let share = T::from_f64(1.0 / f64::from(AVERAGED_BATCHES));
        blas::axpy(level, share, &state.iterate, self.means.row_mut(newer));
        if place == AVERAGED_BATCHES {
            let (s, u) = pairs.next();
            s.copy_from_slice(self.means.row(newer));
            blas::axpy(level, -T::ONE, self.means.row(older), s);
            u.fill(T::ZERO);
            self.means.row_mut(older).fill(T::ZERO);
        }
    }

    fn reset(&mut self) {
        self.means.clear();
        self.batches = 0;
    }

    fn widened(&self, columns: usize) -> Result<Self> {
        Ok(Self { means: self.means.enlarged(2, columns)?, batches: self.batches })
    }
}
