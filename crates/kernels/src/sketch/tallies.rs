//! What a new row adds to the tallies of its columns.

use crate::centre::deviation;
use crate::{Vector, dispatch, for_each_vector};

/// One number for each column.
pub struct Tallies<'a, T> {
    /// The mean, less its origin.
    pub offset: &'a mut [T],
    /// The sum of the scaled rows' squares.
    pub squares: &'a mut [T],
    /// The largest `|x − mean|`.
    pub peaks: &'a mut [T],
    /// The smallest `|x|` that was not 0.
    pub least: &'a mut [T],
}

/// A row on its way to the stack.
pub struct NewRow<'a, T> {
    /// Its values.
    pub x: &'a [T],
    /// Receives `scale · (x − mean)`.
    pub u: &'a mut [T],
    /// The root of the weight with which it counts.
    pub scale: f64,
    /// The mean moves by `gain · u`.
    pub gain: f64,
}

/// What is the same for all the rows.
#[derive(Clone, Copy)]
pub struct TallyRule {
    /// What each row first multiplies the squares by.
    pub forgetting: f64,
    /// A deviation of up to this share of `|x|` counts as 0.
    pub rounding: f64,
    /// The share of a deviation that counts towards a peak that is not 0. Only a row on its own
    /// can have less than 1.
    pub influence: f64,
}

dispatch! {
    /// Centres each row in turn and adds it to the tallies. Returns each `|u|²`, which is finite
    /// only if `x` is. What lies `ahead` numbers after each row is prefetched. `R` changes no bit:
    /// it saves stores.
    ///
    /// # Panics
    /// If a slice is shorter than `origin`.
    pub fn tally<'a, T, const R: usize>(
        simd, rows: [NewRow<'a, T>; R], origin: &'a [T], rule: TallyRule, tallies: Tallies<'a, T>,
        ahead: isize
    ) -> [T; R] {
        let (p, mut rows, Tallies { offset, squares, peaks, least }) = (origin.len(), rows, tallies);
        let (offset, squares) = (&mut offset[..p], &mut squares[..p]);
        let (peaks, least) = (&mut peaks[..p], &mut least[..p]);
        let (zero, forgetting) = (Vector::zero(simd), Vector::splat(simd, T::from_f64(rule.forgetting)));
        let rounding = Vector::splat(simd, T::from_f64(rule.rounding));
        let influence = Vector::splat(simd, T::from_f64(rule.influence));
        let [mut norms, mut scales, mut gains] = [[zero; R]; 3];
        for (r, row) in rows.iter_mut().enumerate() {
            (row.x, row.u) = (&row.x[..p], &mut std::mem::take(&mut row.u)[..p]);
            scales[r] = Vector::splat(simd, T::from_f64(row.scale));
            gains[r] = Vector::splat(simd, T::from_f64(row.gain));
        }
        for_each_vector::<T, S, 1>(simd, p, #[inline(always)] |at| {
            let (origin, mut mean, mut sum) = (at.load(origin), at.load(offset), at.load(squares));
            let (mut peak, mut smallest) = (at.load(peaks), at.load(least));
            for (r, row) in rows.iter_mut().enumerate() {
                at.prefetch(row.x.as_ptr().wrapping_offset(ahead));
                let x = at.load(row.x);
                let (d, size) = (deviation(x, origin, mean), x.abs());
                let d = (rounding * size).if_greater(d.abs(), zero, d);
                let (u, reach) = (scales[r] * d, d.abs());
                let reach = if R == 1 { peak.if_greater(zero, influence * reach, reach) } else { reach };
                at.store(row.u, u);
                (mean, sum) = (u.mul_add(gains[r], mean), forgetting.mul_add(sum, u * u));
                (norms[r], peak) = (u.mul_add(u, norms[r]), peak.max(reach));
                smallest = size.if_greater(zero, smallest.if_greater(size, size, smallest), smallest);
            }
            at.store(offset, mean);
            at.store(squares, sum);
            at.store(peaks, peak);
            at.store(least, smallest);
        });
        let mut totals = [T::ZERO; R];
        for (total, norm) in totals.iter_mut().zip(norms) {
            *total = norm.sum();
        }
        totals
    }

    /// Makes `moves` positive wherever `x` differs from `latest` by more than `rounding · |x|`,
    /// and then copies `x` to `latest`.
    ///
    /// # Panics
    /// If a slice is shorter than `x`.
    pub fn note_moves<'a, T>(simd, x: &'a [T], latest: &'a mut [T], moves: &'a mut [T], rounding: f64) {
        let (latest, moves) = (&mut latest[..x.len()], &mut moves[..x.len()]);
        let rounding = Vector::splat(simd, T::from_f64(rounding));
        for_each_vector::<T, S, 1>(simd, x.len(), #[inline(always)] |at| {
            let x = at.load(x);
            let step = rounding.neg_mul_add(x.abs(), (x - at.load(latest)).abs());
            at.store(moves, at.load(moves).max(step));
            at.store(latest, x);
        });
    }
}
