//! From raw rows to a block of deviations and residuals, in one pass.

use super::{BLOCK_ROWS, Column, LINE, Lanes, Line, Strip, parts};
use crate::centre::deviation;
use crate::{Simd, for_each_vector, prefetch};

/// Why a column is replaced by its residual.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// A feature that the earlier ones nearly explain.
    Weak,
    /// A feature whose residual should be only rounding. It is replaced by 0.
    Dependent,
    /// A target.
    Target,
}

impl Role {
    /// What the new column holds in place of a residual, or of a sum of them.
    #[inline(always)]
    pub fn kept(self, residual: f64) -> f64 {
        if self == Self::Dependent { 0.0 } else { residual }
    }
}

/// A column that is replaced by its residual from the features before it, as they are by then.
#[derive(Clone, Copy, Debug)]
pub struct Replaced<'a> {
    /// Its place among the features and targets.
    pub column: usize,
    /// What it is.
    pub role: Role,
    /// The multiples to subtract, padded with zeros to whole lines.
    pub multiples: &'a [f64],
}

/// A whole block of rows on its way into [`Strip`]s.
pub struct Packing<'a> {
    /// The features of each row.
    pub rows: &'a [&'a [f64]; BLOCK_ROWS],
    /// The distance from one line of a row to its next.
    pub step: usize,
    /// How many features a row has.
    pub features: usize,
    /// The two parts of the means.
    pub means: [&'a [Line]; 2],
    /// What each row's deviations are multiplied by.
    pub scales: &'a Column,
    /// Column `index` of those that are replaced, in order.
    pub replaced: &'a dyn Fn(usize) -> Replaced<'a>,
    /// Receives their residuals. Those of the targets start as their scaled deviations.
    pub residuals: &'a mut [Column],
    /// Receives each feature's `Σ scale · z` and `Σ z²`, for its scaled deviations `z`.
    pub totals: [&'a mut [Line]; 2],
    /// Receives the new columns.
    pub strips: &'a mut [Strip],
}

/// Packs one register of eight rows.
#[inline(always)]
fn pack_register<S: Simd>(
    simd: S,
    (load, part): (impl Fn(usize) -> Lanes<S>, usize),
    ([origin, offset], scales): ([Lanes<S>; 2], &Line),
    [sums, squares]: [&mut Line; 2],
    out: &mut [Line; LINE],
) {
    let (mut sum, mut square) = (Lanes::zero(simd), Lanes::zero(simd));
    unrolled!(k < LINE, {
        let scale = Lanes::splat(simd, scales[k]);
        let z = deviation(load(k), origin, offset) * scale;
        z.store(&mut out[k], part);
        (sum, square) = (z.mul_add(scale, sum), z.mul_add(z, square));
    });
    (Lanes::load(simd, sums, part) + sum).store(sums, part);
    (Lanes::load(simd, squares, part) + square).store(squares, part);
}

impl Packing<'_> {
    #[inline(always)]
    fn pack_features<S: Simd>(&mut self, simd: S, group: usize) {
        let (whole, rest) = (self.features / LINE, self.features % LINE);
        let groups = self.rows.as_chunks::<LINE>().0;
        let (rows, later) = (groups[group], &groups[(group + 1) % groups.len()]);
        let scales = self.scales.as_chunks().0[group];
        let ([origin, offset], [sums, squares]) = (self.means, &mut self.totals);
        for line in 0..whole {
            let start = line * self.step;
            let out = &mut self.strips[line].as_chunks_mut().0[group];
            unrolled!(k < LINE, {
                prefetch(later[k].as_ptr().wrapping_add(start));
            });
            for part in 0..parts::<S>() {
                let means = [
                    Lanes::load(simd, &origin[line], part),
                    Lanes::load(simd, &offset[line], part),
                ];
                let load = (
                    #[inline(always)]
                    |k: usize| Lanes::load(simd, &rows[k][start..start + LINE], part),
                    part,
                );
                pack_register(
                    simd,
                    load,
                    (means, &scales),
                    [&mut sums[line], &mut squares[line]],
                    out,
                );
            }
        }
        if rest == 0 {
            return;
        }
        let (start, out) = (whole * self.step, &mut self.strips[whole].as_chunks_mut().0[group]);
        for part in rest.div_ceil(Lanes::<S>::LANES)..parts::<S>() {
            unrolled!(k < LINE, {
                Lanes::zero(simd).store(&mut out[k], part);
            });
        }
        for_each_vector::<f64, S, 1>(
            simd,
            rest,
            #[inline(always)]
            |at| {
                let means = [at.load(&origin[whole][..rest]), at.load(&offset[whole][..rest])];
                let load = (
                    #[inline(always)]
                    |k: usize| at.load(&rows[k][start..start + rest]),
                    at.register(),
                );
                let totals = [&mut sums[whole], &mut squares[whole]];
                pack_register(simd, load, (means, &scales), totals, out);
            },
        );
    }

    #[inline(always)]
    fn replace<S: Simd>(&mut self, simd: S, group: usize, index: usize) {
        let Replaced { column, role, multiples } = (self.replaced)(index);
        let strips = &self.strips[..column.min(self.features).div_ceil(LINE)];
        let multiples = &multiples.as_chunks::<LINE>().0[..strips.len()];
        let mut fits = [Lanes::zero(simd); LINE];
        for line in 0..strips.len() {
            let lines = &strips[line].as_chunks::<LINE>().0[group];
            for part in 0..parts::<S>() {
                let multiples = Lanes::load(simd, &multiples[line], part);
                unrolled!(k < LINE, {
                    fits[k] = Lanes::load(simd, &lines[k], part).mul_add(multiples, fits[k]);
                });
            }
        }
        let residuals = &mut self.residuals[index].as_chunks_mut::<LINE>().0[group];
        let lines = &mut self.strips[column / LINE].as_chunks_mut::<LINE>().0[group];
        if role != Role::Target {
            unrolled!(k < LINE, {
                residuals[k] = lines[k][column % LINE];
            });
        }
        unrolled!(k < LINE, {
            residuals[k] -= fits[k].sum();
            lines[k][column % LINE] = role.kept(residuals[k]);
        });
    }
}

crate::dispatch! {
    /// Fills the strips, eight rows at a time so that each is read from memory once.
    ///
    /// # Panics
    /// If a slice is too short for the features and targets.
    pub fn pack<'a>(simd, packing: Packing<'a>) {
        let mut packing = packing;
        for totals in &mut packing.totals {
            totals.as_flattened_mut()[..packing.features].fill(0.0);
        }
        for group in 0..BLOCK_ROWS / LINE {
            packing.pack_features(simd, group);
            for index in 0..packing.residuals.len() {
                packing.replace(simd, group, index);
            }
        }
    }
}
