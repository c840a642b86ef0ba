//! One sparse row under a diagonal precision: [`weigh`] reads its columns, and [`scatter`] writes them.
//!
//! Stores cost more than anything else here, so a column is moved whole, and transposed in registers.

use bytemuck::{Zeroable, cast_slice, cast_slice_mut};

use crate::vector::prefetch_into;
use crate::{Level, Real, Simd, Vector, WithSimd};

/// No square counts as more than this many times the scale, which keeps the sums finite.
const WILDEST: f64 = 1e30;

/// A column: its slope, its count (the weight of the rows that held it), its scale (the recent
/// mean square of its non-zeros), and a word that [`scatter`] zeroes. Its precision is
/// `scale · (evidence(count) + strength) + penalty`.
pub type Record = [f64; 4];

/// A row, and what it does to its columns. All slices have one length, a multiple of 8.
pub struct Entries<'a> {
    /// The columns. One may be repeated only with values of 0 after its first entry.
    pub indices: &'a mut [u32],
    /// An entry of 0 leaves its column as it is.
    pub values: &'a mut [f64],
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
    /// The scales for the row's step, which are the old ones for wild values. Only if [`Rule::is_careful`].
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
    /// The least share that a square gets in a scale that is wild against it.
    pub falling_share: f64,
    /// A cut is sharp if a wild value leaves less than this share of the slope.
    pub sharp_cut: f64,
    /// The most that is left of a count after a sharp cut.
    pub restart: f64,
    /// Whether the counts are behind with forgetting.
    pub forgets: bool,
    /// Whether to allow for wild values. Without that, the results hold only if there is none.
    pub is_careful: bool,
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
}

/// Fills in all that a row does to its columns but for the size of the step, and meanwhile fetches
/// the columns `ahead`, if they are no fewer.
///
/// # Panics
/// If an index is out of range, or a slice is shorter than the indices.
#[inline]
pub fn weigh(
    level: Level,
    records: &[Record],
    row: &mut Entries<'_>,
    ahead: &[u32],
    rule: &Rule,
) -> Sums {
    match rule.is_careful {
        true => level.run(Weigh::<true>(records, row, ahead, rule)),
        false => level.run(Weigh::<false>(records, row, ahead, rule)),
    }
}

/// Writes the row's columns, with the slopes `slope · kept + step · gain`.
///
/// # Panics
/// As [`weigh`].
#[inline]
pub fn scatter(level: Level, records: &mut [Record], row: &Entries<'_>, step: f64) {
    level.run(Scatter(records, row, step));
}

struct Weigh<'a, 'b, const CAREFUL: bool>(&'a [Record], &'a mut Entries<'b>, &'a [u32], &'a Rule);

impl<const CAREFUL: bool> WithSimd for Weigh<'_, '_, CAREFUL> {
    type Output = Sums;

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) -> Sums {
        let (Self(records, row, ahead, rule), lanes) = (self, Vector::<f64, S>::LANES);
        let (indices, length) = (&*row.indices, row.indices.len());
        let (values, ahead) = (&row.values[..length], ahead.get(..length).unwrap_or(indices));
        let (slopes, kept) = (&mut row.slopes[..length], &mut row.kept[..length]);
        let (gains, counts) = (&mut row.gains[..length], &mut row.counts[..length]);
        let (scales, step_scales) = (&mut row.scales[..length], &mut row.step_scales[..length]);
        macro_rules! splat {
            ($($value:expr),*) => { ($(Vector::<f64, S>::splat(simd, $value)),*) };
        }
        let (zero, half, one, tiny) = splat!(0.0, 0.5, 1.0, f64::TINY);
        let (late, wild, tamest, sharp) =
            splat!(rule.late_share, rule.wild, 1.0 / WILDEST, rule.sharp_cut);
        let (weight, counted, least_share) = splat!(rule.weight, rule.counted, rule.least_share);
        let (strength, pull, knee) = splat!(rule.strength, rule.pull, rule.knee);
        let penalty = Vector::splat(simd, rule.penalty);
        let falling_share = Vector::splat(simd, rule.falling_share);
        let (some_weight, restart) = splat!(rule.weight + f64::TINY, rule.restart);
        let [mut squares, mut fitted, mut after_cuts, mut size, mut wildness] = [zero; 5];
        let forgets = rule.forgets;
        for (at, (indices, ahead)) in
            indices.chunks_exact(lanes).zip(ahead.chunks_exact(lanes)).enumerate()
        {
            for &index in ahead {
                prefetch_into::<_, 1>(records.as_ptr().wrapping_add(index as usize));
            }
            let [slope, mut count, old] = gather(simd, records, indices);
            if forgets {
                let faded = count * Vector::load(simd, counts, at);
                count = faded.if_greater(tiny, faded, zero);
            }
            let x = Vector::load(simd, values, at);
            let square = x * x;
            let excess = square.if_greater(tiny, square - old, zero);
            let fair_share = old.if_greater(zero, min(weight / (count + some_weight), half), one);
            let share = fair_share.max(old.if_greater(square * wild, falling_share, least_share));
            let new = excess.mul_add(share, old);
            let evidence = min(count, count.mul_add(late, knee));
            let limit = old.if_greater(zero, old * wild, square);

            // A wild value takes its row's whole residual, so that no other column suffers.
            let step_scale =
                if CAREFUL { square.if_greater(limit, old.max(square * tamest), new) } else { new };
            step_scale.mul_add(evidence + strength, penalty).store(gains, at);

            // A rise of the prior is an observation that the slope is 0. What the scale moves by
            // only because it has a short memory is noise, unless that doubles it.
            let rise = pull * (excess * fair_share).max(new - (old + old)).max(zero);
            if CAREFUL {
                let unrisen = min(excess.mul_add(share - fair_share, old), old + old);
                let learned = old.mul_add(evidence, tiny);
                let left = unrisen.mul_add(pull, learned) / new.mul_add(pull, learned);
                let restarted = sharp.if_greater(left, min(count, restart), count);
                count = square.if_greater(limit, restarted, count);
                // The sign marks a share that is final.
                square.if_greater(limit, zero - (left + tiny), rise).store(kept, at);
                step_scale.store(step_scales, at);
            } else {
                rise.store(kept, at);
            }
            square.if_greater(tiny, count + counted, count).store(counts, at);
            slope.store(slopes, at);
            new.store(scales, at);
            (squares, wildness) = (squares + square, wildness.max(square - limit));
        }
        // In one loop, the two divisions would make a chain too long for the processor to overlap.
        for at in 0..length / lanes {
            let (x, rise) = (Vector::load(simd, values, at), Vector::load(simd, kept, at));
            let covariance = one.quick_div(Vector::load(simd, gains, at));
            let gain = (x * x).if_greater(tiny, x * covariance, zero);
            let mut left = rise.neg_mul_add(covariance, one);
            if CAREFUL {
                left = zero.if_greater(rise, zero - rise, left);
            }
            left.store(kept, at);
            gain.store(gains, at);
            let term = x * Vector::load(simd, slopes, at);
            fitted = fitted + term;
            (after_cuts, size) = (term.mul_add(left, after_cuts), x.mul_add(gain, size));
        }
        Sums {
            squares: squares.sum(),
            fitted: fitted.sum(),
            fitted_after_cuts: after_cuts.sum(),
            size: size.sum(),
            is_wild: wildness.any_greater(zero),
        }
    }
}

struct Scatter<'a>(&'a mut [Record], &'a Entries<'a>, f64);

impl WithSimd for Scatter<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let (Self(records, row, step), lanes) = (self, Vector::<f64, S>::LANES);
        let (step, length, places) = (Vector::splat(simd, step), row.indices.len(), places(simd));
        let (slopes, kept, gains) =
            (&row.slopes[..length], &row.kept[..length], &row.gains[..length]);
        let (counts, scales) = (&row.counts[..length], &row.scales[..length]);
        // Backwards, so that the first entry of a repeated column has the last word.
        for (at, indices) in row.indices.chunks_exact(lanes).enumerate().rev() {
            let slope = Vector::load(simd, slopes, at) * Vector::load(simd, kept, at);
            let mut fields = <[S::f64s; 4]>::zeroed();
            let numbers = cast_slice_mut(&mut fields);
            step.mul_add(Vector::load(simd, gains, at), slope).store(numbers, 0);
            Vector::load(simd, counts, at).store(numbers, 1);
            Vector::load(simd, scales, at).store(numbers, 2);
            let packed = simd.interleave_shfl_f64s(fields);
            for lane in (0..lanes).rev() {
                records[indices[lane] as usize] = cast_slice(&packed)[places[lane]];
            }
        }
    }
}

/// The slopes, counts and scales of one register's worth of columns.
#[inline(always)]
fn gather<S: Simd>(simd: S, records: &[Record], indices: &[u32]) -> [Vector<f64, S>; 3] {
    let (mut packed, places) = (<[S::f64s; 4]>::zeroed(), places(simd));
    for lane in 0..Vector::<f64, S>::LANES {
        cast_slice_mut(&mut packed)[places[lane]] = records[indices[lane] as usize];
    }
    let fields = simd.deinterleave_shfl_f64s(packed);
    let numbers = cast_slice(&fields);
    [Vector::load(simd, numbers, 0), Vector::load(simd, numbers, 1), Vector::load(simd, numbers, 2)]
}

/// Which of the packed records each lane comes from. The compiler reduces this to a constant.
#[inline(always)]
fn places<S: Simd>(simd: S) -> [usize; 8] {
    let mut packed = <[S::f64s; 4]>::zeroed();
    for (place, record) in cast_slice_mut(&mut packed).iter_mut().enumerate() {
        *record = [place as u64; 4];
    }
    let (fields, mut places) = (simd.deinterleave_shfl_f64s(packed), [0; 8]);
    for (place, &found) in places.iter_mut().zip(cast_slice::<_, u64>(&fields[..1])) {
        *place = found as usize;
    }
    places
}

#[inline(always)]
fn min<S: Simd>(a: Vector<f64, S>, b: Vector<f64, S>) -> Vector<f64, S> {
    b.if_greater(a, a, b)
}
