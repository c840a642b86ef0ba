//! Chains of plane rotations on the rows of a matrix.

use crate::{Vector, dispatch, for_each_vector};

dispatch! {
    /// Rotates neighbouring rows of `rows`, which holds `up.len() + 1` rows of equal length: first
    /// rows `i` and `i + 1` by `up[i]` from the last pair to the first, then by `down[i]` from the
    /// first to the last. The rotation `[c, s]` maps `(e, f)` to `(c·e + s·f, c·f − s·e)`.
    ///
    /// # Panics
    /// If `up` and `down` differ in length.
    pub fn rotate_up_and_down<'a, T>(simd, rows: &'a mut [T], up: &'a [[T; 2]], down: &'a [[T; 2]]) {
        assert_eq!(up.len(), down.len());
        let length = rows.len() / (up.len() + 1);
        // A strip of columns stays in the first-level cache through both chains.
        const STRIP: usize = 128;
        for start in (0..length).step_by(STRIP) {
            let width = STRIP.min(length - start);
            for (i, &[c, s]) in up.iter().enumerate().rev().chain(down.iter().enumerate()) {
                let (upper, lower) = rows[i * length + start..].split_at_mut(length);
                let (upper, lower) = (&mut upper[..width], &mut lower[..width]);
                let (c, s) = (Vector::splat(simd, c), Vector::splat(simd, s));
                for_each_vector::<T, S, 4>(simd, width, #[inline(always)] |at| {
                    let (e, f) = (at.load(upper), at.load(lower));
                    at.store(upper, s.mul_add(f, c * e));
                    at.store(lower, s.neg_mul_add(e, c * f));
                });
            }
        }
    }
}
