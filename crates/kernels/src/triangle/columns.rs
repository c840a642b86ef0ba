//! Column sums and centring of a block.

use std::ops::Range;

use super::{LINE, Lanes, Line, Strip, parts};
use crate::Simd;

/// Sums over the rows in four chains; `term(row, sum)` adds one row.
#[inline(always)]
pub(super) fn sum_rows<S: Simd>(
    simd: S,
    rows: usize,
    mut term: impl FnMut(usize, Lanes<S>) -> Lanes<S>,
) -> Lanes<S> {
    let mut sums = [Lanes::zero(simd); 4];
    for four in 0..rows / 4 {
        for (copy, sum) in sums.iter_mut().enumerate() {
            *sum = term(4 * four + copy, *sum);
        }
    }
    for row in rows / 4 * 4..rows {
        sums[0] = term(row, sums[0]);
    }
    (sums[0] + sums[1]) + (sums[2] + sums[3])
}

dispatch_f64! {
    /// Returns the sums of squares of these rows: of column `j` of every strip at `j`.
    pub fn strip_squares<'a>(simd, strips: &'a [Strip], rows: Range<usize>) -> Line {
        let mut squares = [0.0; LINE];
        for part in 0..parts::<S>() {
            let mut total = Lanes::zero(simd);
            for strip in strips {
                let lines = &strip[rows.clone()];
                total = total + sum_rows(simd, lines.len(), #[inline(always)] |row, sum| {
                    let x = Lanes::load(simd, &lines[row], part);
                    x.mul_add(x, sum)
                });
            }
            total.store(&mut squares, part);
        }
        squares
    }

    /// Returns `Σ weights[k] · (strip[k] − origin)`.
    pub fn strip_sums<'a>(simd, strip: &'a Strip, weights: &'a [f64], origin: &'a Line) -> Line {
        let (lines, mut sums) = (&strip[..weights.len()], [0.0; LINE]);
        for part in 0..parts::<S>() {
            let origin = Lanes::load(simd, origin, part);
            sum_rows(simd, lines.len(), #[inline(always)] |row, sum| {
                let deviation = Lanes::load(simd, &lines[row], part) - origin;
                deviation.mul_add(Lanes::splat(simd, weights[row]), sum)
            })
            .store(&mut sums, part);
        }
        sums
    }

    /// Replaces `strip[k]` by `scales[k] · ((strip[k] − origin) − shift)`, and returns the columns'
    /// new sums of squares.
    pub fn centre_strip<'a>(
        simd, strip: &'a mut Strip, scales: &'a [f64], origin: &'a Line, shift: &'a Line
    ) -> Line {
        let (lines, mut squares) = (&mut strip[..scales.len()], [0.0; LINE]);
        for part in 0..parts::<S>() {
            let (origin, shift) = (Lanes::load(simd, origin, part), Lanes::load(simd, shift, part));
            sum_rows(simd, scales.len(), #[inline(always)] |row, sum| {
                let x = Lanes::load(simd, &lines[row], part);
                let z = crate::centre::deviation(x, origin, shift) * Lanes::splat(simd, scales[row]);
                z.store(&mut lines[row], part);
                z.mul_add(z, sum)
            })
            .store(&mut squares, part);
        }
        squares
    }

    /// Writes `out[k] = −(row k)'direction`, and returns `|out|²`. With slopes and then −1 at a
    /// target as the direction, these are that target's residuals.
    pub fn strip_residuals<'a>(
        simd, strips: &'a [Strip], direction: &'a [Line], out: &'a mut [f64]
    ) -> f64 {
        let mut squares = 0.0;
        for (group, out) in out.chunks_mut(LINE).enumerate() {
            let mut sums = [Lanes::zero(simd); LINE];
            for (strip, direction) in strips.iter().zip(direction) {
                let lines = &strip[group * LINE..][..LINE];
                for part in 0..parts::<S>() {
                    let direction = Lanes::load(simd, direction, part);
                    for (sum, line) in sums.iter_mut().zip(lines) {
                        *sum = Lanes::load(simd, line, part).neg_mul_add(direction, *sum);
                    }
                }
            }
            let mut residuals = [0.0; LINE];
            for (residual, sum) in residuals.iter_mut().zip(sums) {
                *residual = sum.sum();
            }
            for (out, residual) in out.iter_mut().zip(residuals) {
                *out = residual;
                squares += residual * residual;
            }
        }
        squares
    }
}
