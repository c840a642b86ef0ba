//! Adding rows, and other sums, to the sums.

use super::pack::Pack;
use super::{Lanes, Layout, Parts};
use crate::{Real, Simd, dispatch};

dispatch! {
    /// Multiplies the earlier weights by `decay`, if there is one, and adds a row: its features, its
    /// target and its weight. A lane of weight 0 adds nothing, if its values are finite. A decay of
    /// 0 also clears the count of rows. `scratch` is `width` long.
    ///
    /// # Panics
    /// If a slice is too short for the layout.
    pub fn add<'a>(
        simd, layout: Layout, sums: &'a mut [Lanes], row: &'a [Lanes], decay: Option<&'a Lanes>,
        scratch: &'a mut [Lanes],
    ) {
        let (mut sums, width) = (layout.split(sums), layout.width());
        let (zero, one) = (Pack::splat(simd, 0.0), Pack::splat(simd, 1.0));
        if let Some(&decay) = decay {
            fade(&mut sums, Pack(simd, decay));
        }
        let (mut weight, deviations) = (Pack(simd, row[width]), &mut scratch[..width]);
        *sums.rows = (Pack(simd, *sums.rows) + weight.if_greater(zero, one, zero)).1;
        if layout.intercept {
            weight = pool_means(&mut sums, weight, &row[..width], None, deviations);
        } else {
            *sums.weight = (Pack(simd, *sums.weight) + weight).1;
            for (deviation, value) in deviations.iter_mut().zip(row) {
                *deviation = *value;
            }
        }
        rotate_in(sums.factor, deviations, weight);
    }

    /// Multiplies the weights in `sums` by `decay`, as [`add`] does, and adds the rows of `other`.
    ///
    /// # Panics
    /// If a slice is too short for the layout.
    pub fn merge<'a>(
        simd, layout: Layout, sums: &'a mut [Lanes], other: &'a [Lanes], decay: Option<&'a Lanes>,
        scratch: &'a mut [Lanes],
    ) {
        let (mut sums, width) = (layout.split(sums), layout.width());
        if let Some(&decay) = decay {
            fade(&mut sums, Pack(simd, decay));
        }
        let (weight, scratch) = (Pack(simd, other[Layout::WEIGHT]), &mut scratch[..width]);
        *sums.rows = (Pack(simd, *sums.rows) + Pack(simd, other[Layout::ROWS])).1;
        if layout.intercept {
            let (means, remainders) = other[Layout::MEANS..][..2 * width].split_at(width);
            let weight = pool_means(&mut sums, weight, means, Some(remainders), scratch);
            rotate_in(sums.factor, scratch, weight);
        } else {
            *sums.weight = (Pack(simd, *sums.weight) + weight).1;
        }
        for i in 0..width {
            let start = layout.factor_row(i);
            let (theirs, row) = (&other[start..][..width - i], &mut scratch[i..]);
            let factor = &mut sums.factor[start - layout.factor_row(0)..];
            let (ours, below) = factor.split_at_mut(width - i);
            // Both rows lead with a 1, so their difference is what is left for the later columns.
            let rotation = Rotation::new(&mut ours[0], Pack::splat(simd, 1.0), Pack(simd, theirs[0]));
            for ((entry, &value), left) in ours[1..].iter_mut().zip(&theirs[1..]).zip(&mut row[1..]) {
                *left = rotation.apply(entry, value);
            }
            rotate_in(below, &mut row[1..], rotation.weight);
        }
    }
}

#[inline(always)]
fn fade<S: Simd>(sums: &mut Parts<'_>, decay: Pack<S>) {
    let (simd, zero) = (decay.0, Pack::splat(decay.0, 0.0));
    *sums.rows = decay.if_greater(zero, Pack(simd, *sums.rows), zero).1;
    *sums.weight = (decay * Pack(simd, *sums.weight)).1;
    let mut diagonal = 0;
    for length in (1..sums.means.len() + 1).rev() {
        let faded = decay * Pack(simd, sums.factor[diagonal]);
        sums.factor[diagonal] = faded.if_greater(Pack::splat(simd, f64::TINY), faded, zero).1;
        diagonal += length;
    }
}

/// Moves the means towards a point of this weight. Writes the point's deviations from the old
/// means, and returns the weight with which they enter the sums of products.
#[inline(always)]
fn pool_means<S: Simd>(
    sums: &mut Parts<'_>,
    weight: Pack<S>,
    point: &[Lanes],
    point_remainders: Option<&[Lanes]>,
    deviations: &mut [Lanes],
) -> Pack<S> {
    let (simd, width) = (weight.0, deviations.len());
    let (zero, one) = (Pack::splat(simd, 0.0), Pack::splat(simd, 1.0));
    let earlier = Pack(simd, *sums.weight);
    let total = earlier + weight;
    *sums.weight = total.1;
    let inverse = total.if_greater(Pack::splat(simd, f64::TINY), one / total, zero);
    // Stepping from the heavier of the two leaves no rounding of the lighter in the mean.
    let step = weight.if_greater(earlier, zero - earlier, weight) * inverse;
    let (means, remainders) = (&mut sums.means[..width], &mut sums.remainders[..width]);
    for k in 0..width {
        let (mean, remainder) = (Pack(simd, means[k]), Pack(simd, remainders[k]));
        let value = Pack(simd, point[k]);
        let value_remainder = match point_remainders {
            Some(remainders) => Pack(simd, remainders[k]),
            None => zero,
        };
        let deviation = (value - mean) - (remainder - value_remainder);
        let high = weight.if_greater(earlier, value, mean);
        let low = step.mul_add(deviation, weight.if_greater(earlier, value_remainder, remainder));
        let mean = high + low;
        (means[k], remainders[k], deviations[k]) = (mean.1, (low - (mean - high)).1, deviation.1);
    }
    earlier * inverse * weight
}

/// Adds `weight · row row'` to the triangle `factor`, which is as wide as `row`. Overwrites `row`.
#[inline(always)]
pub(super) fn rotate_in<S: Simd>(
    mut factor: &mut [Lanes],
    mut row: &mut [Lanes],
    mut weight: Pack<S>,
) {
    let simd = weight.0;
    while let [lead, values @ ..] = row {
        let lead = Pack(simd, *lead);
        let (ours, below) = factor.split_at_mut(values.len() + 1);
        if values.is_empty() {
            ours[0] = (weight * lead).mul_add(lead, Pack(simd, ours[0])).1;
            return;
        }
        let rotation = Rotation::new(&mut ours[0], lead, weight);
        for (entry, value) in ours[1..].iter_mut().zip(values.iter_mut()) {
            *value = rotation.apply(entry, *value);
        }
        (factor, row, weight) = (below, values, rotation.weight);
    }
}

struct Rotation<S> {
    lead: Pack<S>,
    cosine: Pack<S>,
    sine: Pack<S>,
    /// The weight of what is left of the row.
    weight: Pack<S>,
}

impl<S: Simd> Rotation<S> {
    /// Adds `weight · lead²` to the pivot.
    #[inline(always)]
    fn new(pivot: &mut Lanes, lead: Pack<S>, weight: Pack<S>) -> Self {
        let simd = lead.0;
        let (old, weighted) = (Pack(simd, *pivot), weight * lead);
        let new = weighted.mul_add(lead, old);
        *pivot = new.1;
        // Where the pivot stays at about 0, this is the identity.
        let (tiny, one) = (Pack::splat(simd, f64::TINY), Pack::splat(simd, 1.0));
        let zero = Pack::splat(simd, 0.0);
        let inverse = new.if_greater(tiny, one / new, zero);
        let cosine = new.if_greater(tiny, old * inverse, one);
        // A row that is used up must not go on growing from one dependent column to the next.
        let lead = weight.if_greater(zero, lead, zero);
        Self { lead, cosine, sine: weighted * inverse, weight: weight * cosine }
    }

    /// Updates an entry of the factor, and returns what is left of the row's value.
    #[inline(always)]
    fn apply(&self, entry: &mut Lanes, value: Lanes) -> Lanes {
        let (old, value) = (Pack(self.lead.0, *entry), Pack(self.lead.0, value));
        *entry = self.sine.mul_add(value, self.cosine * old).1;
        self.lead.neg_mul_add(old, value).1
    }
}
