//! Householder reflections of a block `Z` into the factor above it, eight columns at a time.
//!
//! For column `j` with pivot `d`, row `u` of `U` and the block's column `z`:
//! `d⁺ = d + z'z`, `u⁺ = (d u + z'Z) / d⁺` and `Z −= z (√d u + √d⁺ u⁺) / (√d + √d⁺)`.

use super::columns::sum_rows;
use super::products::{prefetch_rows, products};
use super::tiles::{Tile, for_each_tile};
use super::{LINE, Lanes, Line, Strip, parts};
use crate::Ahead;
use crate::Simd;

/// What [`reflect`] needs, beside the strip itself, to repeat the reflections of [`factor_strip`].
#[derive(Clone, Copy, Debug, Default)]
pub struct Reflectors {
    steps: [Step; LINE],
    /// The products of each column with those before it.
    overlaps: [Line; LINE],
}

impl Reflectors {
    /// Whether every column was passed over, so that [`reflect`] would change nothing.
    pub fn are_idle(&self) -> bool {
        self.steps.iter().all(|step| step.gain == 0.0)
    }
}

/// `u⁺ = keep · u + gain · z'Z` and `Z −= z (old · u + new · u⁺)`.
#[derive(Clone, Copy, Debug)]
struct Step {
    keep: f64,
    gain: f64,
    old: f64,
    new: f64,
}

impl Default for Step {
    fn default() -> Self {
        Self { keep: 1.0, gain: 0.0, old: 0.0, new: 0.0 }
    }
}

impl Step {
    #[inline(always)]
    fn new(pivot: f64, next: f64) -> Self {
        let (root, next_root) = (pivot.sqrt(), next.sqrt());
        let share = root / (root + next_root);
        Self { keep: pivot / next, gain: 1.0 / next, old: share, new: 1.0 - share }
    }

    /// Returns `u⁺` and the multiple of `z` that leaves the block.
    #[inline(always)]
    fn apply<S: Simd>(self, simd: S, u: Lanes<S>, products: Lanes<S>) -> (Lanes<S>, Lanes<S>) {
        let [keep, gain, old, new] = [
            Lanes::splat(simd, self.keep),
            Lanes::splat(simd, self.gain),
            Lanes::splat(simd, self.old),
            Lanes::splat(simd, self.new),
        ];
        let next = products.mul_add(gain, keep * u);
        (next, next.mul_add(new, old * u))
    }
}

/// `strips −= panel · multiples`, in one tile.
#[inline(always)]
fn subtract<S: Simd, const M: usize, const N: usize>(
    simd: S,
    (panel, strips): (&[Line], &mut [Strip; N]),
    tile: &Tile,
    multiples: &[[Line; N]; LINE],
) {
    let (first, part) = (tile.first.min(LINE - M), tile.part % parts::<S>());
    let mut right = [[Lanes::zero(simd); N]; M];
    for m in 0..M {
        for n in 0..N {
            right[m][n] = Lanes::load(simd, &multiples[first + m][n], part);
        }
    }
    for row in tile.rows.start..tile.rows.end.min(panel.len()).min(strips[0].len()) {
        tile.prefetch::<S, N>(panel, strips, row);
        let mut values = [Lanes::zero(simd); N];
        for n in 0..N {
            values[n] = Lanes::load(simd, &strips[n][row], part);
        }
        for m in 0..M {
            let left = Lanes::splat(simd, panel[row][first + m]);
            for n in 0..N {
                values[n] = left.neg_mul_add(right[m][n], values[n]);
            }
        }
        for n in 0..N {
            values[n].store(&mut strips[n][row], part);
        }
    }
}

#[inline(always)]
fn reflect_tile<S: Simd, const N: usize>(
    simd: S,
    (panel, reflectors): (&[Line], &Reflectors),
    strips: &mut [Strip; N],
    upper: &mut [&mut [f64]],
    ahead: &mut Ahead,
) {
    prefetch_rows(upper, N);
    let count = upper.len();
    let sums = products(simd, panel, count, strips, ahead);
    let mut multiples = [[[0.0; LINE]; N]; LINE];
    for (j, u) in upper.iter_mut().enumerate().take(LINE) {
        for index in 0..N * parts::<S>() {
            // The sums were formed before the earlier reflections had changed the block.
            let mut sum = Lanes::load(simd, sums[j].as_flattened(), index);
            for i in 0..j {
                let multiple = Lanes::load(simd, multiples[i].as_flattened(), index);
                sum = multiple.neg_mul_add(Lanes::splat(simd, reflectors.overlaps[j][i]), sum);
            }
            let (next, multiple) =
                reflectors.steps[j].apply(simd, Lanes::load(simd, u, index), sum);
            next.store(u, index);
            multiple.store(multiples[j].as_flattened_mut(), index);
        }
    }
    for_each_tile::<S, N>(
        (panel, count),
        strips.as_ptr(),
        #[inline(always)]
        |tile| match tile.is_tall {
            true => subtract::<S, 8, N>(simd, (panel, strips), &tile, &multiples),
            false => subtract::<S, 4, N>(simd, (panel, strips), &tile, &multiples),
        },
    );
}

crate::dispatch! {
    /// Reflects the first `pivots.len()` columns of `panel` into their pivots and into `upper`, the
    /// rows of `U` from this strip's first column on. Each column is left as it was reflected.
    ///
    /// A pivot that is 0 stays 0 unless the column's sum of squares is above its tolerance.
    pub fn factor_strip<'a, 'b>(
        simd, panel: &'a mut [Line], pivots: &'a mut [f64], tolerances: &'a [f64],
        upper: &'a mut [&'b mut [f64]]
    ) -> Reflectors {
        let mut reflectors = Reflectors::default();
        for (j, pivot) in pivots.iter_mut().enumerate().take(LINE) {
            let mut sums = [0.0; LINE];
            for part in 0..parts::<S>() {
                sum_rows(simd, panel.len(), #[inline(always)] |row, sum| {
                    let line = &panel[row];
                    Lanes::splat(simd, line[j]).mul_add(Lanes::load(simd, line, part), sum)
                })
                .store(&mut sums, part);
            }
            // The squares of a column can underflow while its products with the others still count.
            let is_zero = sums[j] == 0.0 && panel.iter().all(|line| line[j] == 0.0);
            if is_zero || (*pivot == 0.0 && sums[j] <= tolerances[j]) {
                continue;
            }
            let step = Step::new(*pivot, *pivot + sums[j]);
            (reflectors.steps[j], reflectors.overlaps[j]) = (step, sums);
            *pivot += sums[j];

            let (mut next, mut multiple) = ([0.0; LINE], [0.0; LINE]);
            for part in 0..parts::<S>() {
                let u = Lanes::load(simd, upper[j], part);
                let results = step.apply(simd, u, Lanes::load(simd, &sums, part));
                results.0.store(&mut next, part);
                results.1.store(&mut multiple, part);
            }
            upper[j][j + 1..LINE].copy_from_slice(&next[j + 1..]);
            multiple[..=j].fill(0.0);
            for part in (j + 1) / Lanes::<S>::LANES..parts::<S>() {
                let multiple = Lanes::load(simd, &multiple, part);
                for line in panel.iter_mut() {
                    let z = Lanes::splat(simd, line[j]);
                    z.neg_mul_add(multiple, Lanes::load(simd, line, part)).store(line, part);
                }
            }
        }
        reflectors
    }

    /// Applies the reflections of a factored `panel` to later `strips`, and to `upper`, the panel's
    /// rows of `U` from the first column of those strips on.
    ///
    /// # Panics
    /// Unless there are 1 to [`TILE_STRIPS`](super::TILE_STRIPS) strips, and each row holds them.
    pub fn reflect<'a, 'b>(
        simd, panel: (&'a [Line], &'a Reflectors), strips: &'a mut [Strip],
        upper: &'a mut [&'b mut [f64]], ahead: &'a mut Ahead
    ) {
        match strips.len() {
            1 => reflect_tile::<S, 1>(simd, panel, &mut strips.as_chunks_mut().0[0], upper, ahead),
            2 => reflect_tile::<S, 2>(simd, panel, &mut strips.as_chunks_mut().0[0], upper, ahead),
            _ => {
                let strips = strips.try_into().expect("1 to 3 strips");
                reflect_tile::<S, 3>(simd, panel, strips, upper, ahead);
            }
        }
    }
}
