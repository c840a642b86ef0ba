//! The products of a block's columns, cut into tiles for the caches and into tasks for threads.

use faer::MatMut;
use faer::reborrow::ReborrowMut;
use ksgd_kernels::Level;
use ksgd_kernels::triangle::{self, Ahead, LINE, TILE_STRIPS};

use super::block::Block;
use crate::numeric::matrix::{Matrix, tile_rows};
use crate::numeric::threads::Threads;

/// How many strips make one task's rows of the sums. They stay in the L2 cache.
const TASK_STRIPS: usize = 16;
/// With fewer strips, waking a thread costs more than it saves.
const SHARED_STRIPS: usize = 20;

/// `sums = decay · sums + Z'Z` on and above the diagonal tiles, for a block `Z`.
#[derive(Clone, Copy)]
pub(super) struct Products<'a> {
    pub level: Level,
    pub block: &'a Block,
    pub decay: f64,
    pub ahead: Ahead,
}

impl Products<'_> {
    /// Adds to the rows of `sums` from strip `first` on.
    pub fn add_to(self, sums: &mut Matrix, first: usize, threads: Option<Threads>) {
        let strips = self.block.strips().len();
        let threads = threads.filter(|threads| strips >= SHARED_STRIPS && threads.count() > 1);
        let task_strips = threads.map_or(TASK_STRIPS, |_| (strips / 12).clamp(3, TASK_STRIPS));
        let mut rest = Some(sums.transposed_mut().split_at_col_mut(first * LINE).1);
        let count = rest.as_ref().map_or(0, |rest| rest.ncols().div_ceil(task_strips * LINE));
        let tasks = (0..count).map(move |_| {
            let all = rest.take().expect("it is put back");
            let rows = all.ncols().min(task_strips * LINE);
            let halves = all.split_at_col_mut(rows);
            rest = Some(halves.1);
            halves.0
        });
        let work = |task: usize, sums: MatMut<'_, f64>| {
            let ahead = if task == 0 { self.ahead } else { Ahead::default() };
            self.add_rows(first + task * task_strips, sums, ahead);
        };
        match threads {
            Some(threads) => threads.for_each(tasks, work),
            None => tasks.enumerate().for_each(|(task, sums)| work(task, sums)),
        }
    }

    /// `sums` is the transpose of some rows of the sums, from strip `start` on.
    fn add_rows(self, start: usize, mut sums: MatMut<'_, f64>, mut ahead: Ahead) {
        let strips = self.block.strips();
        for end in (start + 1..=strips.len()).rev().step_by(TILE_STRIPS) {
            let begin = end.saturating_sub(TILE_STRIPS);
            ahead.then(&strips[begin.saturating_sub(TILE_STRIPS)..begin]);
            for panel in start..end.min(start + sums.ncols().div_ceil(LINE)) {
                let (from, row) = (begin.max(panel), (panel - start) * LINE);
                let (length, count) = ((end - from) * LINE, LINE.min(sums.ncols() - row));
                let factors = (&strips[panel][..self.block.len()], &strips[from..end]);
                tile_rows(sums.rb_mut().submatrix_mut(from * LINE, row, length, count), |out| {
                    triangle::add_products(self.level, factors, self.decay, out, &mut ahead);
                });
            }
        }
    }
}
