//! One sparse row under a diagonal precision: [`weigh`] reads its columns, and [`scatter`] writes them.
//!
//! Stores cost more than anything else here, so a column is moved whole, and transposed in registers.

use bytemuck::{Zeroable, cast_slice, cast_slice_mut};

use crate::vector::{At, for_each_vector, prefetch, prefetch_into};
use crate::{Real, Simd, Vector};

/// No square counts as more than this many times the scale, which keeps the sums finite.
const WILDEST: f64 = 1e30;
/// The rows that follow in memory are fetched this many entries ahead.
pub const READ_AHEAD: usize = 512;

/// A column: its slope, its count (the weight of the rows that held it), its scale (the recent
/// mean square of its non-zeros), and a word that [`scatter`] zeroes. Its precision is
/// `scale · (evidence(count) + strength) + penalty`.
pub type Record = [f64; 4];

/// The columns of a row and their values. A column may be repeated only with values of 0 after its
/// first entry, and an entry of 0 leaves its column as it is.
pub type Row<'a> = (&'a [u32], &'a [f64]);

/// What a row does to its columns. Each slice has room for the row, [`padded`](crate::padded).
pub struct Changes<'a> {
    /// The slopes before the row.
    pub slopes: &'a mut [f64],
    /// The share of each slope that is left after the rise of its prior.
    pub kept: &'a mut [f64],
    /// `value / precision`.
    pub gains: &'a mut [f64],
    /// The counts after the row. Under [`Rule::forgets`] they first hold what to multiply the old ones by.
    pub counts: &'a mut [f64],
    /// The scales after the row.
    pub scales: &'a mut [f64],
    /// The scales for the row's step, which are the old ones for wild values. Only under [`Rule::keeps_step_scales`].
    pub step_scales: &'a mut [f64],
}

/// What is the same for all entries of a row.
#[derive(Clone, Copy, Debug)]
pub struct Rule {
    /// The row's weight.
    pub weight: f64,
    /// What a non-zero adds to its count.
    pub counted: f64,
    /// The least share that a square gets in its scale.
    pub least_share: f64,
    /// The prior precision over the scale.
    pub strength: f64,
    /// What every precision has besides. It must be above 0.
    pub penalty: f64,
    /// As `strength`, for how hard a rise of the prior pulls the slope to 0.
    pub pull: f64,
    /// `evidence(count) = min(count, knee + late_share · count)`.
    pub knee: f64,
    /// See [`knee`](Self::knee).
    pub late_share: f64,
    /// A square this many times its column's scale is wild.
    pub wild: f64,
    /// A wild value is an outlier if its column's count is above this.
    pub settled: f64,
    /// The least share that a square gets in a scale that is wild against it.
    pub falling_share: f64,
    /// A cut is sharp if a wild value leaves less than this share of the slope.
    pub sharp_cut: f64,
    /// The most that is left of a count after a sharp cut.
    pub restart: f64,
    /// Whether the counts are behind with forgetting.
    pub forgets: bool,
    /// Whether [`Changes::step_scales`] are wanted.
    pub keeps_step_scales: bool,
}

/// Sums over a row's entries.
#[derive(Clone, Copy, Debug, Default)]
pub struct Sums {
    /// `Σ value²`, which is finite only if the row is.
    pub squares: f64,
    /// `Σ value · slope`.
    pub fitted: f64,
    /// `Σ value · slope · kept`.
    pub fitted_after_cuts: f64,
    /// `Σ value · gain`.
    pub size: f64,
    /// Whether a value is wild.
    pub is_wild: bool,
    /// Whether one of those is an outlier.
    pub has_outlier: bool,
}

/// Fills in all that a row does to its columns but for the size of the step, and meanwhile fetches
/// the columns `ahead`, if they are no fewer.
///
/// # Panics
/// If an index is out of range, or a slice is too short.
#[inline(always)]
pub fn weigh<S: Simd>(
    simd: S,
    records: &[Record],
    (indices, values): Row<'_>,
    changes: &mut Changes<'_>,
    ahead: &[u32],
    rule: &Rule,
) -> Sums {
    let (lanes, length) = (Vector::<f64, S>::LANES, indices.len());
    let (values, ahead) = (&values[..length], ahead.get(..length).unwrap_or(indices));
    let room = length.next_multiple_of(lanes);
    let (slopes, kept) = (&mut changes.slopes[..room], &mut changes.kept[..room]);
    let (gains, counts) = (&mut changes.gains[..room], &mut changes.counts[..room]);
    let (scales, step_scales) = (&mut changes.scales[..room], &mut *changes.step_scales);
    macro_rules! splat {
        ($value:expr) => {
            Vector::<f64, S>::splat(simd, $value)
        };
    }
    let (zero, one, tiny) = (splat!(0.0), splat!(1.0), splat!(f64::TINY));
    let (mut is_wild, mut has_outlier) = (false, false);
    for_each_vector::<f64, S, 1>(
        simd,
        length,
        #[inline(always)]
        |at| {
            let (x, register) = (at.load(values), at.register());
            at.prefetch(values.as_ptr().wrapping_add(READ_AHEAD));
            prefetch(ahead.as_ptr().wrapping_add(register * lanes + READ_AHEAD));
            for lane in 0..lanes {
                let index = index_at(ahead, at, lane);
                prefetch_into::<_, 1>(records.as_ptr().wrapping_add(index));
            }
            let [slope, mut count, old] = gather(simd, records, indices, at);
            slope.store(slopes, register);
            if rule.forgets {
                let faded = count * at.load(&counts[..length]);
                count = faded.if_greater(tiny, faded, zero);
            }
            let (square, wild, pull) = (x * x, splat!(rule.wild), splat!(rule.pull));
            let excess = square.if_greater(tiny, square - old, zero);
            let own_share = splat!(rule.weight) / (count + splat!(rule.weight + f64::TINY));
            let fair_share = old.if_greater(zero, min(own_share, splat!(0.5)), one);
            let least_share =
                old.if_greater(square * wild, splat!(rule.falling_share), splat!(rule.least_share));
            let share = fair_share.max(least_share);
            let new = excess.mul_add(share, old);
            let evidence = min(count, count.mul_add(splat!(rule.late_share), splat!(rule.knee)));

            // A rise of the prior is an observation that the slope is 0. What the scale moves by
            // only because it has a short memory is noise, unless that doubles it.
            let mut rise = pull * (excess * fair_share).max(new - (old + old)).max(zero);
            let (mut step_scale, judged, limit) =
                (new, old.if_greater(zero, square, zero), old * wild);
            if judged.any_greater(limit) {
                has_outlier |=
                    judged.if_greater(limit, count, zero).any_greater(splat!(rule.settled));
                // A wild value takes its row's whole residual, so that no other column suffers.
                step_scale = judged.if_greater(limit, old.max(square * splat!(1.0 / WILDEST)), new);
                let unrisen = min(excess.mul_add(share - fair_share, old), old + old);
                let learned = old.mul_add(evidence, tiny);
                let left = unrisen.mul_add(pull, learned) / new.mul_add(pull, learned);
                let restarted = splat!(rule.sharp_cut).if_greater(
                    left,
                    min(count, splat!(rule.restart)),
                    count,
                );
                count = judged.if_greater(limit, restarted, count);
                // The sign marks a share that is final.
                (rise, is_wild) = (judged.if_greater(limit, zero - (left + tiny), rise), true);
            }
            if rule.keeps_step_scales {
                step_scale.store(step_scales, register);
            }
            let precision =
                step_scale.mul_add(evidence + splat!(rule.strength), splat!(rule.penalty));
            precision.store(gains, register);
            rise.store(kept, register);
            (count + square.if_greater(tiny, splat!(rule.counted), zero)).store(counts, register);
            new.store(scales, register);
        },
    );
    // In one loop, the two divisions would make a chain too long for the processor to overlap.
    let [mut squares, mut fitted, mut after_cuts, mut size] = [zero; 4];
    for_each_vector::<f64, S, 1>(
        simd,
        length,
        #[inline(always)]
        |at| {
            let (x, register) = (at.load(values), at.register());
            let rise = Vector::load(simd, kept, register);
            let covariance = one.quick_div(Vector::load(simd, gains, register));
            let gain = (x * x).if_greater(tiny, x * covariance, zero);
            let mut left = rise.neg_mul_add(covariance, one);
            if is_wild {
                left = zero.if_greater(rise, zero - rise, left);
            }
            left.store(kept, register);
            gain.store(gains, register);
            let term = x * Vector::load(simd, slopes, register);
            (squares, fitted) = (squares + x * x, fitted + term);
            (after_cuts, size) = (term.mul_add(left, after_cuts), x.mul_add(gain, size));
        },
    );
    Sums {
        squares: squares.sum(),
        fitted: fitted.sum(),
        fitted_after_cuts: after_cuts.sum(),
        size: size.sum(),
        is_wild,
        has_outlier,
    }
}

/// Writes the row's columns, with the slopes `slope · kept + step · gain`.
///
/// # Panics
/// As [`weigh`].
#[inline(always)]
pub fn scatter<S: Simd>(
    simd: S,
    records: &mut [Record],
    indices: &[u32],
    changes: &Changes<'_>,
    step: f64,
) {
    let (lanes, step) = (Vector::<f64, S>::LANES, Vector::splat(simd, step));
    let Changes { slopes, kept, gains, counts, scales, .. } = changes;
    let room = indices.len().next_multiple_of(lanes);
    let numbers =
        [&slopes[..room], &kept[..room], &gains[..room], &counts[..room], &scales[..room]];
    // Backwards, so that the first entry of a repeated column has the last word.
    let whole = indices.chunks_exact(lanes);
    if !whole.remainder().is_empty() {
        write(simd, records, whole.remainder(), numbers, whole.len(), step);
    }
    for (register, indices) in whole.enumerate().rev() {
        write(simd, records, indices, numbers, register, step);
    }
}

/// Writes one register's worth of columns.
#[inline(always)]
fn write<S: Simd>(
    simd: S,
    records: &mut [Record],
    indices: &[u32],
    [slopes, kept, gains, counts, scales]: [&[f64]; 5],
    register: usize,
    step: Vector<f64, S>,
) {
    let mut fields = <[S::f64s; 4]>::zeroed();
    let numbers = cast_slice_mut(&mut fields);
    let slope = Vector::load(simd, slopes, register) * Vector::load(simd, kept, register);
    step.mul_add(Vector::load(simd, gains, register), slope).store(numbers, 0);
    Vector::load(simd, counts, register).store(numbers, 1);
    Vector::load(simd, scales, register).store(numbers, 2);
    let (packed, places) = (simd.interleave_shfl_f64s(fields), places(simd));
    for lane in (0..Vector::<f64, S>::LANES).rev() {
        records[indices[lane.min(indices.len() - 1)] as usize] = cast_slice(&packed)[places[lane]];
    }
}

/// The column of a lane. Lanes past the end of the row repeat its last column.
#[inline(always)]
fn index_at<S: Simd>(indices: &[u32], at: At<f64, S>, lane: usize) -> usize {
    let lanes = Vector::<f64, S>::LANES;
    let start = at.register() * lanes;
    match at.is_tail() {
        true => indices[(start + lane).min(indices.len() - 1)] as usize,
        false => indices[start..][..lanes][lane] as usize,
    }
}

/// The slopes, counts and scales of one register's worth of columns.
#[inline(always)]
fn gather<S: Simd>(
    simd: S,
    records: &[Record],
    indices: &[u32],
    at: At<f64, S>,
) -> [Vector<f64, S>; 3] {
    let (mut packed, places) = (<[S::f64s; 4]>::zeroed(), places(simd));
    for lane in 0..Vector::<f64, S>::LANES {
        cast_slice_mut(&mut packed)[places[lane]] = records[index_at(indices, at, lane)];
    }
    let fields = simd.deinterleave_shfl_f64s(packed);
    let numbers = cast_slice(&fields);
    [Vector::load(simd, numbers, 0), Vector::load(simd, numbers, 1), Vector::load(simd, numbers, 2)]
}

/// Which of the packed records each lane comes from. The compiler reduces this to a constant, which
/// it may not do through iterators that it has not inlined.
#[inline(always)]
#[allow(clippy::needless_range_loop)]
fn places<S: Simd>(simd: S) -> [usize; 8] {
    let mut packed = <[S::f64s; 4]>::zeroed();
    let lanes = Vector::<f64, S>::LANES;
    for place in 0..lanes {
        cast_slice_mut(&mut packed)[place] = [place as u64; 4];
    }
    let (fields, mut places) = (simd.deinterleave_shfl_f64s(packed), [0; 8]);
    for lane in 0..lanes {
        places[lane] = cast_slice::<_, u64>(&fields)[lane] as usize;
    }
    places
}

#[inline(always)]
fn min<S: Simd>(a: Vector<f64, S>, b: Vector<f64, S>) -> Vector<f64, S> {
    b.if_greater(a, a, b)
}
