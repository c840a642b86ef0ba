//! Equation (3) of Wang and Patel as printed: one SIMD dot product and one axpy for each factor.
//! It is a fixed baseline, so leave it untuned.

use ksgd::Level;
use ksgd_kernels::{Real, Vector, blas, dispatch, for_each_vector};

/// Algorithm 2 with η = 1.
pub struct PrintedReduced<T> {
    /// The fit.
    pub slopes: Vec<T>,
    /// The multiple of its square that an old row adds to the diagonal. It starts as the corrected
    /// `1/γ`; equation (5) prints 1.
    pub fold: T,
    level: Level,
    gamma: T,
    inverse: Vec<T>,
    /// The stored rows, oldest first, then room for the new one.
    window: Vec<Vec<T>>,
    stored: usize,
    vectors: Vec<Vec<T>>,
    denominators: Vec<T>,
}

impl<T: Real> PrintedReduced<T> {
    /// A model that has seen no rows.
    pub fn new(columns: usize, memory: usize, gamma: f64) -> Self {
        Self {
            slopes: vec![T::ZERO; columns],
            fold: T::from_f64(1.0 / gamma),
            level: Level::detect(),
            gamma: T::from_f64(gamma),
            inverse: vec![T::ONE; columns],
            window: vec![vec![T::ZERO; columns]; memory + 1],
            stored: 0,
            vectors: vec![vec![T::ZERO; columns]; memory + 1],
            denominators: vec![T::ZERO; memory + 1],
        }
    }

    /// Learns one row.
    pub fn learn(&mut self, x: &[T], y: f64) {
        let (level, last) = (self.level, self.stored);
        self.window[last].copy_from_slice(x);
        for j in 0..=last {
            let (earlier, [v, ..]) = self.vectors.split_at_mut(j) else { unreachable!() };
            multiply(level, &self.inverse, &self.window[j], v);
            for (i, earlier) in earlier.iter().enumerate() {
                let share = blas::dot(level, &self.window[i], v) / self.denominators[i];
                blas::axpy(level, -share, earlier, v);
            }
            self.denominators[j] = self.gamma + blas::dot(level, &self.window[j], v);
        }
        let residual = T::from_f64(y) - blas::dot(level, x, &self.slopes);
        blas::axpy(
            level,
            residual / self.denominators[last],
            &self.vectors[last],
            &mut self.slopes,
        );
        if last + 1 < self.window.len() {
            self.stored += 1;
        } else {
            fold(level, self.fold, &self.window[0], &mut self.inverse);
            self.window.rotate_left(1);
        }
    }
}

dispatch! {
    fn multiply<'a, T>(simd, a: &'a [T], b: &'a [T], out: &'a mut [T]) {
        let (b, out) = (&b[..a.len()], &mut out[..a.len()]);
        for_each_vector::<T, S, 4>(simd, a.len(), #[inline(always)] |at| {
            at.store(out, at.load(a) * at.load(b));
        });
    }

    fn fold<'a, T>(simd, share: T, row: &'a [T], inverse: &'a mut [T]) {
        let inverse = &mut inverse[..row.len()];
        let (share, one) = (Vector::splat(simd, share), Vector::splat(simd, T::ONE));
        for_each_vector::<T, S, 4>(simd, row.len(), #[inline(always)] |at| {
            let (c, x) = (at.load(inverse), at.load(row));
            at.store(inverse, c / (c * x).mul_add(share * x, one));
        });
    }
}
