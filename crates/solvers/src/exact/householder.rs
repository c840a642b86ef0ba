//! Blocks of rows into the factor, by Householder reflections: right for any conditioning.

use faer::MatMut;
use faer::reborrow::ReborrowMut;
use ksgd_kernels::Level;
use ksgd_kernels::triangle::{self, Ahead, LINE, Reflectors, Strip, TILE_STRIPS};

use super::block::Block;
use super::factor::Factor;
use super::settings::Settings;
use crate::numeric::matrix::tile_rows;

/// How many strips are factored before the later ones are touched. They stay in the L2 cache.
const GROUP: usize = 12;
/// How many later strips a thread takes at a time.
const TASK_STRIPS: usize = 2 * TILE_STRIPS;
/// With fewer later strips, waking a thread costs more than it saves.
const SHARED_STRIPS: usize = 2 * TASK_STRIPS;

/// Factored strips, with their reflections.
#[derive(Clone, Copy)]
struct Panels<'a> {
    level: Level,
    /// For each strip, how many rows can be other than 0.
    heights: &'a [usize],
    strips: &'a [Strip],
    reflectors: &'a [Reflectors],
}

impl Panels<'_> {
    /// Applies the reflections to `later`. `upper` is the transpose of the part of `U` that lies in
    /// the panels' rows and in the columns of `later`.
    fn reflect(self, mut later: &mut [Strip], mut upper: MatMut<'_, f64>, ahead: &mut Ahead) {
        for tile in 0..later.len().div_ceil(TILE_STRIPS) {
            let strips = later.split_off_mut(..later.len().min(TILE_STRIPS)).expect("that many");
            ahead.then(&later[..later.len().min(TILE_STRIPS)]);
            let (first, length) = (tile * TILE_STRIPS * LINE, strips.len() * LINE);
            for (index, (panel, reflectors)) in self.strips.iter().zip(self.reflectors).enumerate()
            {
                if !reflectors.are_idle() {
                    let count = LINE.min(upper.ncols() - index * LINE);
                    tile_rows(
                        upper.rb_mut().submatrix_mut(first, index * LINE, length, count),
                        |u| {
                            triangle::reflect(
                                self.level,
                                (&panel[..self.heights[index]], reflectors),
                                strips,
                                u,
                                ahead,
                            );
                        },
                    );
                }
            }
        }
    }

    fn reflect_on_threads(self, settings: &Settings, later: &mut [Strip], upper: MatMut<'_, f64>) {
        let mut rest = Some(upper);
        let tasks = later.chunks_mut(TASK_STRIPS).map(move |strips| {
            let halves = rest.take().expect("it is put back").split_at_row_mut(strips.len() * LINE);
            rest = Some(halves.1);
            (strips, halves.0)
        });
        settings.threads.for_each(tasks, |_, (strips, upper)| {
            self.reflect(strips, upper, &mut Ahead::default());
        });
    }
}

impl Factor {
    /// Adds the rows of `block` as they stand, whatever its weights, and empties it. If the rows
    /// form `stairs` from some column, row `k` is 0 before that column plus `k`.
    pub fn absorb(
        &mut self,
        settings: &Settings,
        (block, stairs): (&mut Block, Option<usize>),
        tolerances: &[f64],
        mut ahead: Ahead,
    ) {
        let (level, rows, columns) = (settings.level, block.len(), self.columns());
        let mut rest = block.strips_mut();
        for (index, pivots) in self.pivots.chunks_mut(GROUP * LINE).enumerate() {
            let first = index * GROUP * LINE;
            let group = rest.split_off_mut(..pivots.len().div_ceil(LINE)).expect("a strip a pivot");
            let upper = self.upper.transposed_mut().subcols_mut(first, pivots.len());
            let (ours, later) =
                upper.split_at_row_mut(first).1.split_at_row_mut(group.len() * LINE);
            let heights: [usize; GROUP] = std::array::from_fn(|strip| {
                let end = first + (strip + 1) * LINE;
                stairs.map_or(rows, |start| end.saturating_sub(start).min(rows))
            });
            let factored = (&mut *group, &heights[..]);
            let reflectors =
                factor_group(level, factored, (pivots, &tolerances[first..]), ours, &mut ahead);
            let panels =
                Panels { level, heights: &heights, strips: group, reflectors: &reflectors };
            if rest.len() >= SHARED_STRIPS && settings.threads.count() > 1 {
                panels.reflect_on_threads(settings, rest, later);
            } else {
                panels.reflect(rest, later, &mut ahead);
            }
        }
        for (index, strip) in block.strips().chunks(1).enumerate().skip(columns / LINE) {
            for (lane, squares) in triangle::strip_squares(level, strip, 0..rows).iter().enumerate()
            {
                let target = (index * LINE + lane).wrapping_sub(columns);
                self.residuals.get_mut(target).into_iter().for_each(|sum| *sum += squares);
            }
        }
        block.clear();
    }

    /// Adds the rows that `other` stands for, with our column `j` taken from its `sources[j]`.
    pub fn absorb_factor(
        &mut self,
        settings: &Settings,
        (other, sources): (&Self, Option<&[Option<usize>]>),
        tolerances: &[f64],
    ) {
        let write_row = |i, row: &mut [f64]| match sources {
            Some(sources) => crate::numeric::matrix::select(other.upper.row(i), sources, row),
            None => row.copy_from_slice(other.upper.row(i)),
        };
        other.for_each_block((settings.level, 1.0), (self.width(), write_row), |block, first| {
            self.absorb(
                settings,
                (block, sources.is_none().then_some(first)),
                tolerances,
                Ahead::default(),
            );
        });
        self.residuals.iter_mut().zip(&other.residuals).for_each(|(ours, theirs)| *ours += theirs);
    }

    /// Calls `work` on blocks of the rows `√(weight · D) [U Θ]`, each with the number of its first row.
    /// `write_row` gives a row of `[U Θ]` in the wanted columns.
    pub fn for_each_block(
        &self,
        (level, weight): (Level, f64),
        (width, write_row): (usize, impl Fn(usize, &mut [f64])),
        mut work: impl FnMut(&mut Block, usize),
    ) {
        let mut block = Block::new(width);
        let (mut row, mut first) = (vec![0.0; block.width().next_multiple_of(LINE)], 0);
        let mut independent = self.independent().peekable();
        while let Some(i) = independent.next() {
            write_row(i, &mut row);
            ksgd_kernels::blas::scale(level, (weight * self.pivots[i]).sqrt(), &mut row);
            block.push(&row, 1.0);
            if block.room() == 0 || independent.peek().is_none() {
                work(&mut block, first);
                block.clear();
                first = i + 1;
            }
        }
    }
}

/// Factors a group of strips. `upper` is the transpose of the square of `U` that they span.
fn factor_group(
    level: Level,
    (group, heights): (&mut [Strip], &[usize]),
    (pivots, tolerances): (&mut [f64], &[f64]),
    mut upper: MatMut<'_, f64>,
    ahead: &mut Ahead,
) -> [Reflectors; GROUP] {
    let mut reflectors = [Reflectors::default(); GROUP];
    for (index, pivots) in pivots.chunks_mut(LINE).enumerate() {
        let (panel, later) = group[index..].split_at_mut(1);
        let upper = upper.rb_mut().subcols_mut(index * LINE, pivots.len());
        let (corner, beside) = upper.split_at_row_mut(index * LINE).1.split_at_row_mut(LINE);
        reflectors[index] = tile_rows(corner, |corner| {
            let tolerances = &tolerances[index * LINE..];
            triangle::factor_strip(
                level,
                &mut panel[0][..heights[index]],
                pivots,
                tolerances,
                corner,
            )
        });
        let panels = Panels {
            level,
            heights: &heights[index..],
            strips: panel,
            reflectors: &reflectors[index..],
        };
        panels.reflect(later, beside, ahead);
    }
    reflectors
}
