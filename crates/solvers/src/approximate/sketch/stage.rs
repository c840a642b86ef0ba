//! New rows are centred onto a panel's stack, and multiplied with the rows there.

use std::array::from_fn;
use std::ops::Range;

use faer::MatRef;
use ksgd_kernels::sketch::{self, NewRow, Tallies, TallyRule};
use ksgd_kernels::{Ahead, Level, Real, blas};

use super::matrix::width;
use super::panel::running::{MOVES, PEAKS, ROOTS};
use super::panel::{CENTRED_ROWS, CONVERTED_ROWS, Panel, Workspace, root_of};
use crate::numeric::centre::{Centre, Increment};
use crate::numeric::rounding::rounding_level;
use crate::rows::layout::rewrite;
use crate::{Element, Rows};

/// Rows that are to join the block.
pub(super) struct Arrivals<'a> {
    pub rows: Rows<'a>,
    pub increments: &'a [Increment],
    /// Where on the stack they go.
    pub first: usize,
    pub centre: &'a Centre<f64>,
    /// The prior of a column that first varies, over the weighted square of that value.
    pub opening: f64,
    /// The root of what a wild target has multiplied the weight by. Such a row comes alone.
    pub influence: f64,
}

impl Arrivals<'_> {
    /// The rows' parts in these columns, if they lie in whole cache lines.
    pub fn ahead(&self, columns: &Range<usize>) -> Ahead {
        fn of<N>(matrix: MatRef<'_, N>, rows: usize, columns: &Range<usize>) -> Ahead {
            let rows = if matrix.col_stride() == 1 { rows } else { 0 };
            let start = matrix.as_ptr().wrapping_add(columns.start);
            Ahead::rows(start, rows, columns.len(), matrix.row_stride())
        }
        match self.rows {
            Rows::F64(matrix) => of(matrix, self.increments.len(), columns),
            Rows::F32(matrix) => of(matrix, self.increments.len(), columns),
            Rows::Sparse(_) => Ahead::default(),
        }
    }
}

/// A few of the arrivals, cut to the columns of a panel.
struct Group<'a> {
    x: MatRef<'a, f64>,
    increments: &'a [Increment],
    origin: &'a [f64],
    rule: TallyRule,
    /// How far each row lies from its like in the next group.
    ahead: isize,
}

impl<T: Element> Panel<'_, T> {
    /// Centres and whitens the rows onto the stack, and adds their dots to `work`. Nothing that
    /// counts changes until the trial's matrices are swapped in.
    pub fn stage(&mut self, arrivals: &Arrivals<'_>, work: &mut Workspace<T>) {
        let Arrivals { rows, increments, first, centre, opening, influence } = *arrivals;
        let rule = TallyRule {
            forgetting: centre.totals.forgetting,
            rounding: rounding_level::<f64>(),
            influence,
        };
        let Workspace { level, targets, dots, vectors, .. } = work;
        let (columns, count) = (self.columns.clone(), increments.len());
        let (p, stride) = (columns.len(), width::<f64>(columns.len()));
        let (centred, vectors) = vectors.split_at_mut(CENTRED_ROWS * stride);
        let (converted, zeros) = vectors.split_at_mut(CONVERTED_ROWS * stride);
        let (origin, offset) = if centre.totals.fit_intercept {
            (&centre.origin[columns.clone()], &centre.offset[columns.clone()])
        } else {
            zeros[..p].fill(0.0);
            (&zeros[..p], &zeros[..p])
        };
        self.trial.values.copy_from_slice(self.running.values);
        self.trial_offset.copy_from_slice(offset);
        let any_closed = self.trial.row(ROOTS).iter().fold(false, |any, &root| any | (root == 0.0));
        for start in (0..count).step_by(CONVERTED_ROWS) {
            let end = count.min(start + CONVERTED_ROWS);
            let x = parts_of_rows(*level, rows.slice(start..end), &columns, converted);
            // The last group is followed by the first of the next panel.
            let (rows_on, columns_on) = if end < count {
                (CONVERTED_ROWS as isize, 0)
            } else {
                (-(start as isize), p as isize)
            };
            let lies_ready = rows.borrow::<f64>(0).is_some();
            let ahead = if lies_ready { rows_on * x.row_stride() + columns_on } else { 0 };
            let group = Group { x, increments: &increments[start..end], origin, rule, ahead };
            let mut done = 0;
            while start + done < end {
                let place = first + start + done;
                let dots = &mut dots[place * (1 + *targets)..];
                let taken = if end - start - done >= CENTRED_ROWS {
                    self.centre_rows::<CENTRED_ROWS>(*level, &group, done, centred, dots, *targets)
                } else {
                    self.centre_rows::<1>(*level, &group, done, centred, dots, *targets)
                };
                let may_open = any_closed && self.has_newly_varied();
                for (row, u) in (place..).zip(centred.chunks_exact(stride).take(taken)) {
                    if may_open {
                        self.open(&u[..p], opening / influence.powi(2));
                    }
                    let out = self.stack.padded_row_mut(row);
                    sketch::whiten(*level, &u[..p], self.trial.row(ROOTS), out);
                }
                done += taken;
            }
        }
    }

    /// Writes `R` rows of a group from `start` on to `centred`, tallies them, and adds their `dots`.
    /// Returns `R`.
    fn centre_rows<const R: usize>(
        &mut self,
        level: Level,
        group: &Group<'_>,
        start: usize,
        centred: &mut [f64],
        dots: &mut [f64],
        targets: usize,
    ) -> usize {
        let (p, stride) = (self.columns.len(), centred.len() / CENTRED_ROWS);
        let x: [&[f64]; R] =
            from_fn(|r| Rows::F64(group.x).borrow(start + r).expect("contiguous rows"));
        let mut places = centred.chunks_exact_mut(stride);
        let rows: [_; R] = from_fn(|r| {
            let Increment { scale, gain, .. } = group.increments[start + r];
            NewRow { x: x[r], u: places.next().expect("room for the rows"), scale, gain }
        });
        let [_, squares, peaks, least] = self.trial.rows_mut();
        let tallies = Tallies { offset: self.trial_offset, squares, peaks, least };
        let norms = sketch::tally(level, rows, group.origin, group.rule, tallies, group.ahead);
        for (r, dots) in dots.chunks_exact_mut(1 + targets).take(R).enumerate() {
            dots[0] += norms[r];
            for (target, dot) in dots[1..].iter_mut().enumerate() {
                *dot += blas::dot(level, &centred[r * stride..][..p], self.slopes.row(target));
            }
            if group.rule.forgetting < 1.0 {
                let [.., latest, moves] = self.trial.rows_mut::<{ MOVES + 1 }>();
                sketch::note_moves(level, x[r], latest, moves, group.rule.rounding);
            }
        }
        R
    }

    /// Whether a column has varied and has no covariance yet.
    fn has_newly_varied(&self) -> bool {
        let pairs = self.trial.row(ROOTS).iter().zip(self.trial.row(PEAKS));
        pairs.fold(false, |any, (&root, &peak)| any | ((root == 0.0) & (peak != 0.0)))
    }

    /// Gives a covariance to the columns that first vary in the centred row `u`, unless its value
    /// is too small for that.
    fn open(&mut self, u: &[f64], opening: f64) {
        for (value, root) in u.iter().zip(self.trial.row_mut(ROOTS)) {
            let prior = opening * value * value;
            if *root == 0.0 && prior > f64::TINY {
                *root = root_of(prior);
            }
        }
    }

    /// Adds to `work` the products of these `rows` with themselves and all before them.
    pub fn add_products(&self, rows: Range<usize>, work: &mut Workspace<T>) {
        let stack = self.stack.stack();
        let bytes = if self.followed { rows.end * stack.stride * size_of::<T>() } else { 0 };
        let next_panel = Ahead::new(stack.values.as_ptr_range().end, bytes);
        sketch::gram(work.level, stack, self.width(), rows, &mut work.gram, next_panel);
    }
}

/// The given columns of some rows, written to `scratch` if they do not lie ready.
fn parts_of_rows<'a>(
    level: Level,
    rows: Rows<'a>,
    columns: &Range<usize>,
    scratch: &'a mut [f64],
) -> MatRef<'a, f64> {
    let scratch = &mut scratch[..rows.len() * columns.len()];
    match rows {
        Rows::F64(matrix) => {
            let parts = matrix.subcols(columns.start, columns.len());
            if Rows::F64(parts).borrow::<f64>(0).is_some() {
                return parts;
            }
            rewrite(level, parts.into(), scratch);
        }
        Rows::F32(matrix) => {
            rewrite(level, matrix.subcols(columns.start, columns.len()).into(), scratch)
        }
        Rows::Sparse(sparse) => {
            scratch.fill(0.0);
            for (row, out) in scratch.chunks_exact_mut(columns.len()).enumerate() {
                let (indices, values) = sparse.row(row);
                for (&index, &value) in indices.iter().zip(values) {
                    if columns.contains(&(index as usize)) {
                        out[index as usize - columns.start] += value;
                    }
                }
            }
        }
    }
    MatRef::from_row_major_slice(scratch, rows.len(), columns.len())
}
