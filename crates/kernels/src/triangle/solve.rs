//! Back substitution.

use super::{LINE, Lanes, Line, parts};

crate::dispatch! {
    /// `x = U⁻¹x`, for the first `count` rows of `upper`, which lie `stride` lines apart. The
    /// entries of `x` from `count` on are taken as known.
    ///
    /// # Panics
    /// If those rows are missing or shorter than `x`.
    pub fn back_substitute<'a>(simd, upper: &'a [Line], stride: usize, count: usize, x: &'a mut [Line]) {
        for band in (0..count.div_ceil(LINE)).rev() {
            let rows = LINE.min(count - band * LINE);
            let upper = &upper[band * LINE * stride..];
            let mut sums = [Lanes::zero(simd); LINE];
            // The line that was solved last comes last, by when its stores have landed.
            for line in (band + 1..x.len()).rev() {
                for part in 0..parts::<S>() {
                    let known = Lanes::load(simd, &x[line], part);
                    unrolled!(i < rows, {
                        sums[i] = Lanes::load(simd, &upper[i * stride + line], part).mul_add(known, sums[i]);
                    });
                }
            }
            let mut solved = x[band];
            unrolled!(back < LINE, {
                let i = LINE - 1 - back;
                if i < rows {
                    let u = &upper[i * stride + band];
                    solved[i] -= sums[i].sum();
                    for j in (i + 1..LINE).rev() {
                        solved[i] -= u[j] * solved[j];
                    }
                }
            });
            x[band] = solved;
        }
    }
}
