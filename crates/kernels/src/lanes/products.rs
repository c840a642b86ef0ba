//! Plain sums of products, a quick way to the sums of a window whose columns are far from dependent.
//!
//! They take no division to update and merge by addition, but they square the condition number. So
//! [`factor`] says whether enough digits are left, and rotations are the way if not. The products
//! are taken about an origin, which should be one of the rows: centring then magnifies their
//! rounding by at most the count of rows.
//!
//! They are laid out as the sums are, with the weighted sums of the deviations in the place of the
//! means, and with no remainders.

use super::pack::Pack;
use super::{Lanes, Layout, Solving};
use crate::{Real, Simd, dispatch};

/// Each column must keep this share of its squares once the earlier ones are taken out.
const LEAST_SHARE: f64 = 1e-3;

/// How many numbers the products have.
#[inline(always)]
pub const fn size(layout: Layout) -> usize {
    layout.size() - layout.width()
}

dispatch! {
    /// Adds a row, given as for [`add`](super::add). If there are `earlier` products, the result
    /// is those and the row. `scratch` is `width` long.
    ///
    /// # Panics
    /// If a slice is too short for the layout.
    pub fn add<'a>(
        simd, layout: Layout, products: &'a mut [Lanes], earlier: Option<&'a [Lanes]>,
        origin: &'a [Lanes], row: &'a [Lanes], scratch: &'a mut [Lanes],
    ) {
        let (width, products) = (layout.width(), &mut products[..size(layout)]);
        let earlier = earlier.map(|earlier| &earlier[..size(layout)]);
        let (origin, row, deviations) = (&origin[..width], &row[..=width], &mut scratch[..width]);
        let (zero, one, weight) = (Pack::splat(simd, 0.0), Pack::splat(simd, 1.0), Pack(simd, row[width]));
        macro_rules! add {
            ($at:expr, $left:expr, $right:expr) => {{
                let old = Pack(simd, earlier.unwrap_or(products)[$at]);
                products[$at] = $left.mul_add($right, old).1;
            }};
        }
        add!(Layout::ROWS, weight.if_greater(zero, one, zero), one);
        add!(Layout::WEIGHT, weight, one);
        for k in 0..width {
            let deviation = Pack(simd, row[k]) - Pack(simd, origin[k]);
            deviations[k] = deviation.1;
            add!(Layout::MEANS + k, weight, deviation);
        }
        let mut at = Layout::MEANS + width;
        for i in 0..width {
            let weighted = weight * Pack(simd, deviations[i]);
            for &deviation in &deviations[i..] {
                add!(at, weighted, Pack(simd, deviation));
                at += 1;
            }
        }
    }

    /// Writes the sums of the rows of two sets of products about one origin, which is 0 without an
    /// intercept. Returns whether they are accurate in every lane that has `min_rows`. Without
    /// `statistics` the last pivot is not worked out. `scratch` is twice `width` long.
    ///
    /// # Panics
    /// If a slice is too short for the layout.
    pub fn factor<'a>(
        simd, solving: &'a Solving, products: [&'a [Lanes]; 2], origin: &'a [Lanes],
        sums: &'a mut [Lanes], scratch: &'a mut [Lanes],
    ) -> bool {
        let layout = solving.layout;
        let (width, sums) = (layout.width(), layout.split(sums));
        let products = [&products[0][..size(layout)], &products[1][..size(layout)]];
        let (totals, shifts) = scratch[..2 * width].split_at_mut(width);
        let (zero, one) = (Pack::splat(simd, 0.0), Pack::splat(simd, 1.0));
        let (rows, weight) = (both(simd, products, Layout::ROWS), both(simd, products, Layout::WEIGHT));
        (*sums.rows, *sums.weight) = (rows.1, weight.1);
        let inverse = Pack::splat(simd, layout.intercept.into()) / weight;
        for (k, &origin) in origin[..width].iter().enumerate() {
            let (origin, total) = (Pack(simd, origin), both(simd, products, Layout::MEANS + k));
            let shift = total * inverse;
            let mean = origin + shift;
            (totals[k], shifts[k]) = (total.1, shift.1);
            (sums.means[k], sums.remainders[k]) = (mean.1, (shift - (mean - origin)).1);
        }
        // Cholesky's method for U'DU, a row of U at a time.
        let (mut start, mut inaccurate) = (0, zero);
        for i in 0..width {
            let (earlier, ours) = sums.factor.split_at_mut(start);
            let (ours, total) = (&mut ours[..width - i], Pack(simd, totals[i]));
            let row = Layout::MEANS + width + start;
            let pairs = products[0][row..].iter().zip(&products[1][row..]);
            for ((entry, (&a, &b)), &shift) in ours.iter_mut().zip(pairs).zip(&shifts[i..]) {
                *entry = total.neg_mul_add(Pack(simd, shift), Pack(simd, a) + Pack(simd, b)).1;
            }
            // The last pivot is the residual sum of squares, which only statistics use.
            if i < layout.columns || solving.statistics {
                let mut rest = &*earlier;
                for k in 0..i {
                    let above;
                    (above, rest) = rest.split_at(width - k);
                    let multiple = Pack(simd, above[0]) * Pack(simd, above[i - k]);
                    for (entry, &above) in ours.iter_mut().zip(&above[i - k..]) {
                        *entry = multiple.neg_mul_add(Pack(simd, above), Pack(simd, *entry)).1;
                    }
                }
            }
            let (pivot, squares) = (Pack(simd, ours[0]), both(simd, products, row));
            let least = squares.mul_add(Pack::splat(simd, LEAST_SHARE), Pack::splat(simd, f64::TINY));
            inaccurate = pivot.if_greater(least, inaccurate, one);
            if i < layout.columns {
                let reciprocal = one / pivot;
                for entry in &mut ours[1..] {
                    *entry = (Pack(simd, *entry) * reciprocal).1;
                }
            }
            start += width - i;
        }
        !Pack::splat(simd, solving.min_rows.max(1.0)).if_greater(rows, zero, inaccurate).any_positive()
    }
}

#[inline(always)]
fn both<S: Simd>(simd: S, products: [&[Lanes]; 2], at: usize) -> Pack<S> {
    Pack(simd, products[0][at]) + Pack(simd, products[1][at])
}
