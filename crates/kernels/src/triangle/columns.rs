//! Column sums, and centring of a row or a block.

use std::ops::Range;

use super::{LINE, Lanes, Line, Strip, parts};
use crate::{Real, Simd};

/// The running moments of the columns, and how one row enters them. The slices are padded to
/// whole lines.
pub struct Centring<'a> {
    /// The means are `origin + offset`, where the offset holds what the origin rounds away.
    pub origin: &'a mut [f64],
    /// See `origin`.
    pub offset: &'a mut [f64],
    /// The sums of squares about the means.
    pub squares: &'a mut [f64],
    /// The offset becomes `shares[0] · offset + shares[1] · deviation`.
    pub shares: [f64; 2],
    /// The squares become `decay · squares + weight · deviation²`.
    pub weight: f64,
    /// See `weight`.
    pub decay: f64,
    /// A column's tolerance is `tolerance[0] · squares + (tolerance[1] · mean)² + tiny`, before the row.
    pub tolerance: [f64; 2],
}

/// Sums over the rows in four chains; `term(row, sum)` adds one row.
#[inline(always)]
pub(super) fn sum_rows<S: Simd>(
    simd: S,
    rows: usize,
    mut term: impl FnMut(usize, Lanes<S>) -> Lanes<S>,
) -> Lanes<S> {
    let mut sums = [Lanes::zero(simd); 4];
    for four in 0..rows / 4 {
        for copy in 0..4 {
            sums[copy] = term(4 * four + copy, sums[copy]);
        }
    }
    for row in rows / 4 * 4..rows {
        sums[0] = term(row, sums[0]);
    }
    (sums[0] + sums[1]) + (sums[2] + sums[3])
}

crate::dispatch! {
    /// Replaces `x` by its deviation from the means, writes the columns' tolerances, and adds the row
    /// to the moments.
    #[inline]
    pub fn centre_row<'a>(simd, moments: Centring<'a>, x: &'a mut [f64], tolerances: &'a mut [f64]) {
        let Centring { origin, offset, squares, shares, weight, decay, tolerance } = moments;
        let (kept, share) = (Lanes::splat(simd, shares[0]), Lanes::splat(simd, shares[1]));
        let (weight, decay) = (Lanes::splat(simd, weight), Lanes::splat(simd, decay));
        let (relative, rounding) = (Lanes::splat(simd, tolerance[0]), Lanes::splat(simd, tolerance[1]));
        let tiny = Lanes::splat(simd, f64::TINY);
        for index in 0..x.len() / Lanes::<S>::LANES {
            let (high, low) = (Lanes::load(simd, origin, index), Lanes::load(simd, offset, index));
            let sum = Lanes::load(simd, squares, index) * decay;
            let noise = rounding * high;
            noise.mul_add(noise, sum.mul_add(relative, tiny)).store(tolerances, index);

            let deviation = crate::centre::deviation(Lanes::load(simd, x, index), high, low);
            deviation.store(x, index);
            (weight * deviation).mul_add(deviation, sum).store(squares, index);
            let low = share.mul_add(deviation, kept * low);
            let mean = high + low;
            mean.store(origin, index);
            (low - (mean - high)).store(offset, index);
        }
    }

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
}
