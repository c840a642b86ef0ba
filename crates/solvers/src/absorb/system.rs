//! The normal equations of the effects of several factors.
//!
//! Those of the factor with the most levels are diagonal, so it is eliminated exactly. What is left
//! is the Schur complement `S = C − N'W⁻¹N`, where `N` holds the weights that its levels share with
//! the others, and `C` those among the others. It is solved by conjugate gradients if they are
//! quick or it is large, and otherwise by Cholesky, which does not mind how weakly the levels are
//! connected.

use std::sync::OnceLock;

use faer::Mat;

use super::cholesky::Cholesky;
use super::conjugate_gradients::{FLAT, conjugate_gradients};
use super::graph::redundant_levels;
use super::levels::WEIGHT;
use super::panel::Panel;
use crate::numeric::pairs::PairTable;
use crate::numeric::records::{add_multiple, filled, for_width};
use crate::numeric::threads::Threads;

/// The most unknowns for which `S` is formed: 72 MB.
pub(super) const MOST_DENSE: usize = 3000;
/// Matrix products do about so many operations in the time of one on a link.
const DENSE_SPEED: usize = 16;
/// Conjugate gradients are not tried with fewer steps than this to spend.
const FEWEST_STEPS: usize = 20;
const NONE: u32 = u32::MAX;

/// An unknown, and the weight that it shares with some level, over the roots of both their weights.
type Link = (u32, f64);

/// It is scaled so that each level has a weight of 1.
#[derive(Clone, Debug)]
pub(super) struct System {
    /// The rank of the indicators of all the factors.
    pub rank: usize,
    /// The reciprocal root of each level's weight.
    scales: Vec<f64>,
    /// The eliminated factor, and its levels.
    eliminated_factor: usize,
    eliminated: Vec<usize>,
    /// The other levels but for the redundant ones, and each level's place among them.
    unknowns: Vec<usize>,
    unknown_of: Vec<u32>,
    /// The links of level `l` are `links[starts[l]..starts[l + 1]]`. Those between two unknowns are
    /// listed once, with the later one.
    starts: Vec<usize>,
    links: Vec<Link>,
    dense: OnceLock<Cholesky>,
    /// `S⁻¹`, and `n'S⁻¹n` for the links `n` of each eliminated level.
    inverse: OnceLock<(Mat<f64>, Vec<f64>)>,
}

impl System {
    pub fn new(panel: &Panel, pairs: &PairTable) -> Self {
        let (levels, count) = (&panel.levels, panel.levels.len());
        let mut factors: Vec<usize> = (0..panel.layout.factors).collect();
        factors.sort_by_cached_key(|&factor| std::cmp::Reverse(panel.levels_of(factor).count()));
        let is_eliminated = |level: usize| panel.layout.factor_of(level) == Some(factors[0]);
        let mut is_redundant = vec![false; count];
        redundant_levels(panel, pairs, &factors, &|_| true)
            .into_iter()
            .for_each(|level| is_redundant[level] = true);
        let (eliminated, mut unknowns): (Vec<_>, Vec<_>) = levels
            .occurring()
            .filter(|&level| !is_redundant[level])
            .partition(|&level| is_eliminated(level));
        // The rounding of the heavy levels would hide a dependency that a light one ends.
        unknowns.sort_by(|&a, &b| levels.weight(a).total_cmp(&levels.weight(b)));
        let mut unknown_of = vec![NONE; count];
        unknowns.iter().zip(0..).for_each(|(&level, unknown)| unknown_of[level] = unknown);
        let scales: Vec<f64> =
            (0..count).map(|level| levels.weight(level).sqrt().recip()).collect();

        let mut starts = vec![0; count + 2];
        let is_kept = |level: usize| !is_redundant[level];
        for_each_link(pairs, &unknown_of, is_kept, |owner, _, _| starts[owner + 2] += 1);
        (2..count + 2).for_each(|level| starts[level] += starts[level - 1]);
        let mut links = filled((0, 0.0), starts[count + 1]);
        for_each_link(pairs, &unknown_of, is_kept, |owner, other, weight| {
            links[starts[owner + 1]] = (unknown_of[other], weight * scales[owner] * scales[other]);
            starts[owner + 1] += 1;
        });

        let (rank, inverse) = (eliminated.len() + unknowns.len(), OnceLock::new());
        let mut system = Self {
            rank,
            scales,
            eliminated_factor: factors[0],
            eliminated,
            unknowns,
            unknown_of,
            starts,
            links,
            dense: OnceLock::new(),
            inverse,
        };
        // With two factors, the connected sets have given the rank.
        if factors.len() > 2
            && let Some(factor) = system.dense()
        {
            system.rank = system.eliminated.len() + factor.rank();
        }
        system
    }

    /// The factor of `S`, unless that is too large.
    fn dense(&self) -> Option<&Cholesky> {
        let factor = || self.dense.get_or_init(|| Cholesky::new(self.complement()));
        (self.unknowns.len() <= MOST_DENSE).then(factor)
    }

    /// Solves `S` for each column, and returns whether that has converged. Conjugate gradients get
    /// only as long as Cholesky would take, and then give way to it.
    fn solve_complement(&self, columns: &mut Mat<f64>, threads: Threads) -> bool {
        let size = self.unknowns.len();
        if size > MOST_DENSE {
            // Without rounding, one step for each unknown would do.
            return self.iterate(columns, 1000 + 20 * size, threads);
        }
        let forming: usize = self.eliminated.iter().map(|&x| self.links_of(x).len().pow(2)).sum();
        let step = 2 * columns.ncols() * (self.links.len() + 4 * size + 1);
        let (steps, given) = ((forming + size.pow(3) / (3 * DENSE_SPEED)) / step, columns.clone());
        if self.dense.get().is_some()
            || steps < FEWEST_STEPS
            || !self.iterate(columns, steps, threads)
        {
            *columns = given;
            self.dense().into_iter().for_each(|factor| factor.solve(columns.as_mut()));
        }
        true
    }

    #[inline]
    fn links_of(&self, level: usize) -> &[Link] {
        &self.links[self.starts[level]..self.starts[level + 1]]
    }

    /// The lower triangle of `S`.
    fn complement(&self) -> Mat<f64> {
        let size = self.unknowns.len();
        // It is summed in the least memory, with row `i` from `i (i + 1) / 2` on.
        let (mut packed, start) = (filled(0.0, size * (size + 1) / 2), |i: usize| i * (i + 1) / 2);
        for (i, &level) in self.unknowns.iter().enumerate() {
            packed[start(i) + i] = 1.0;
            self.links_of(level)
                .iter()
                .for_each(|&(j, weight)| packed[start(i) + j as usize] = weight);
        }
        for links in self.eliminated.iter().map(|&level| self.links_of(level)) {
            for (index, &(j, theirs)) in links.iter().enumerate() {
                for &(i, ours) in &links[index..] {
                    packed[start(i.max(j) as usize) + i.min(j) as usize] -= ours * theirs;
                }
            }
        }
        Mat::from_fn(size, size, |i, j| if i < j { 0.0 } else { packed[start(i) + j] })
    }

    /// Turns each level's weighted sums of `width` columns into its effects on them. Returns whether
    /// that has converged.
    pub fn solve(&self, sums: &mut [f64], width: usize, threads: Threads) -> bool {
        let at = |level: usize| level * width..(level + 1) * width;
        let mut rest: Vec<f64> = self
            .unknowns
            .iter()
            .flat_map(|&level| sums[at(level)].iter().map(move |sum| sum * self.scales[level]))
            .collect();
        for_width!(
            width,
            for &level in &self.eliminated {
                for &(unknown, weight) in self.links_of(level) {
                    let (from, to) = (level * width, unknown as usize * width);
                    add_multiple(
                        -weight * self.scales[level],
                        &sums[from..][..width],
                        &mut rest[to..][..width],
                    );
                }
            }
        );
        let mut x =
            faer::MatRef::from_row_major_slice(&rest, self.unknowns.len(), width).to_owned();
        let has_converged = self.solve_complement(&mut x, threads);
        faer::MatMut::from_row_major_slice_mut(&mut rest, x.nrows(), width).copy_from(&x);

        let mut is_solved = vec![false; self.scales.len()];
        for_width!(
            width,
            for &level in &self.eliminated {
                let (effects, scale) = (&mut sums[level * width..][..width], self.scales[level]);
                effects.iter_mut().for_each(|sum| *sum *= scale * scale);
                for &(unknown, weight) in self.links_of(level) {
                    add_multiple(
                        -weight * scale,
                        &rest[unknown as usize * width..][..width],
                        effects,
                    );
                }
                is_solved[level] = true;
            }
        );
        for level in (0..is_solved.len()).filter(|&level| !is_solved[level]) {
            sums[at(level)].fill(0.0);
            if self.unknown_of[level] != NONE {
                add_multiple(
                    self.scales[level],
                    &rest[at(self.unknown_of[level] as usize)],
                    &mut sums[at(level)],
                );
            }
        }
        has_converged
    }

    /// Solves for each column by conjugate gradients, with the diagonal of `S` as preconditioner.
    fn iterate(&self, columns: &mut Mat<f64>, most_steps: usize, threads: Threads) -> bool {
        // A level with one link only takes from the diagonal, as do most in a weakly connected panel.
        let (mut own, mut linking) = (vec![1.0; self.unknowns.len()], Vec::new());
        for links in self.eliminated.iter().map(|&level| self.links_of(level)) {
            match links {
                &[(unknown, weight)] => own[unknown as usize] -= weight * weight,
                _ => linking.push(links),
            }
        }
        let mut diagonal = own.clone();
        linking
            .iter()
            .copied()
            .flatten()
            .for_each(|&(unknown, weight)| diagonal[unknown as usize] -= weight * weight);
        let inverse: Vec<f64> =
            diagonal.iter().map(|&entry| if entry > FLAT { entry.recip() } else { 0.0 }).collect();
        let multiply = |x: &[f64], out: &mut [f64]| {
            out.iter_mut().zip(&own).zip(x).for_each(|((out, own), x)| *out = own * x);
            for (i, &level) in self.unknowns.iter().enumerate() {
                for &(j, weight) in self.links_of(level) {
                    out[i] += weight * x[j as usize];
                    out[j as usize] += weight * x[i];
                }
            }
            for links in &linking {
                let sum: f64 = links.iter().map(|&(j, weight)| weight * x[j as usize]).sum();
                links.iter().for_each(|&(j, weight)| out[j as usize] -= weight * sum);
            }
        };
        let mut results = vec![false; columns.ncols()];
        let tasks = columns.col_iter_mut().zip(&mut results);
        threads.for_each(tasks, |_, (column, has_converged)| {
            let x = column.try_as_col_major_mut().expect("a contiguous column").as_slice_mut();
            *has_converged = conjugate_gradients(multiply, &inverse, most_steps, x);
        });
        !results.contains(&false)
    }

    /// The variance of the sum of these levels' effects over that of the noise, if `S` can be formed.
    pub fn leverage(&self, levels: &[u32]) -> Option<f64> {
        let dense = self.dense()?;
        let (inverse, of_links) = self.inverse.get_or_init(|| {
            let mut inverse = Mat::identity(self.unknowns.len(), self.unknowns.len());
            dense.solve(inverse.as_mut());
            let mut of_links = vec![0.0; self.scales.len()];
            for &level in &self.eliminated {
                let links = self.links_of(level);
                of_links[level] = links.iter().map(|&link| product(&inverse, link, links)).sum();
            }
            (inverse, of_links)
        });
        let levels = levels.iter().map(|&level| level as usize);
        let eliminated = levels.clone().nth(self.eliminated_factor)?;
        let (links, scale) = (self.links_of(eliminated), self.scales[eliminated]);
        let own =
            levels.map(|x| (self.unknown_of[x], self.scales[x])).filter(|link| link.0 != NONE);
        let of_own = |link: Link| {
            let with_own: f64 = own.clone().map(|other| product(inverse, link, &[other])).sum();
            with_own - 2.0 * scale * product(inverse, link, links)
        };
        Some(scale * scale * (1.0 + of_links[eliminated]) + own.clone().map(of_own).sum::<f64>())
    }
}

/// `a'S⁻¹b`, for an `a` of one link.
#[inline]
fn product(inverse: &Mat<f64>, (unknown, weight): Link, links: &[Link]) -> f64 {
    let column = inverse.col_as_slice(unknown as usize);
    weight * links.iter().fold(0.0, |sum, &(other, theirs)| sum + theirs * column[other as usize])
}

/// Gives each link's owner, its other level, which is an unknown, and the weight that they share.
#[inline(always)]
fn for_each_link(
    pairs: &PairTable,
    unknown_of: &[u32],
    is_kept: impl Fn(usize) -> bool,
    mut take: impl FnMut(usize, usize, f64),
) {
    for first in (0..pairs.firsts()).filter(|&first| is_kept(first)) {
        for (second, size) in pairs.with_first(first) {
            if unknown_of[first] > unknown_of[second] {
                take(first, second, size[WEIGHT]);
            } else if is_kept(second) && unknown_of[first] != NONE {
                take(second, first, size[WEIGHT]);
            }
        }
    }
}
