//! New rows are centred onto a panel's stack, and multiplied with the rows there.

use std::array::from_fn;
use std::ops::Range;

use faer::MatRef;
use ksgd_kernels::sketch::{self, Ahead, NewRow, Tallies, TallyRule};
use ksgd_kernels::{Level, blas};

use super::panel::running::{COVARIANCE, MOVES, PEAKS};
use super::panel::{CONVERTED_ROWS, Panel, Workspace};
use crate::numeric::centre::{Centre, Increment};
use crate::numeric::rounding::rounding_level;
use crate::rows::layout::rewrite;
use crate::{Element, Rows};

/// Rows that are to join the block.
pub(super) struct Arrivals<'a, T: Element> {
    pub rows: Rows<'a>,
    pub increments: &'a [Increment],
    /// Where on the stack they go.
    pub first: usize,
    pub centre: &'a Centre<T>,
    /// The prior of a column that first varies, over the weighted square of that value.
    pub opening: f64,
    /// The root of what a wild target has multiplied the weight by. Such a row comes alone.
    pub influence: f64,
}

impl<T: Element> Arrivals<'_, T> {
    /// The rows' parts in these columns, if they lie in whole cache lines.
    pub fn ahead(&self, columns: &Range<usize>) -> Ahead {
        fn of<N>(matrix: MatRef<'_, N>, rows: usize, columns: &Range<usize>) -> Ahead {
            let rows = if matrix.col_stride() == 1 { rows } else { 0 };
            let start = matrix.as_ptr().wrapping_add(columns.start);
            Ahead::new(start, rows, columns.len(), matrix.row_stride() as usize)
        }
        match self.rows {
            Rows::F64(matrix) => of(matrix, self.increments.len(), columns),
            Rows::F32(matrix) => of(matrix, self.increments.len(), columns),
            Rows::Sparse(_) => Ahead::default(),
        }
    }
}

/// A few of the arrivals, cut to the columns of a panel.
struct Group<'a, T> {
    x: MatRef<'a, T>,
    increments: &'a [Increment],
    first: usize,
    origin: &'a [T],
    rule: TallyRule,
    /// How far each row lies from its like in the next group.
    ahead: isize,
}

impl<T: Element> Panel<'_, T> {
    /// Centres the rows onto the stack, and adds their dots to `work`. Nothing that counts changes
    /// until the trial's matrices are swapped in.
    pub fn stage(&mut self, arrivals: &Arrivals<'_, T>, work: &mut Workspace<T>) {
        let Arrivals { rows, increments, first, centre, opening, influence } = *arrivals;
        let rule = TallyRule {
            forgetting: centre.totals.forgetting,
            rounding: rounding_level::<T>(),
            influence,
        };
        let Workspace { level, targets, dots, scratch, .. } = work;
        let (columns, count) = (self.columns.clone(), increments.len());
        let (converted, zeros) = scratch.split_at_mut(CONVERTED_ROWS * self.width());
        let (origin, offset) = if centre.totals.fit_intercept {
            (&centre.origin[columns.clone()], &centre.offset[columns.clone()])
        } else {
            zeros[..columns.len()].fill(T::ZERO);
            (&zeros[..columns.len()], &zeros[..columns.len()])
        };
        self.trial.values.copy_from_slice(self.running.values);
        self.trial_offset.copy_from_slice(offset);
        for start in (0..count).step_by(CONVERTED_ROWS) {
            let end = count.min(start + CONVERTED_ROWS);
            let x = parts_of_rows(*level, rows.slice(start..end), &columns, converted);
            let lies_ready = end < count && rows.borrow::<T>(0).is_some();
            let ahead = if lies_ready { x.row_stride() * CONVERTED_ROWS as isize } else { 0 };
            let increments = &increments[start..end];
            let group = Group { x, increments, first: first + start, origin, rule, ahead };
            let dots = &mut dots[group.first * (1 + *targets)..];
            let fours = increments.len() / 4 * 4;
            for row in (0..fours).step_by(4) {
                self.stage_rows::<4>(*level, &group, row, dots, *targets);
            }
            for row in fours..increments.len() {
                self.stage_rows::<1>(*level, &group, row, dots, *targets);
            }
        }
        self.open(first..first + count, opening / influence.powi(2));
    }

    /// Stages `R` rows of a group from `start` on. `dots` begins with those of the group.
    fn stage_rows<const R: usize>(
        &mut self,
        level: Level,
        group: &Group<'_, T>,
        start: usize,
        dots: &mut [f64],
        targets: usize,
    ) {
        let (p, stride, first) = (self.columns.len(), self.stack.stride(), group.first + start);
        let x: [&[T]; R] =
            from_fn(|r| T::wrap(group.x).borrow(start + r).expect("contiguous rows"));
        let mut places = self.stack.values[first * stride..].chunks_exact_mut(stride);
        let rows: [_; R] = from_fn(|r| {
            let Increment { scale, gain, .. } = group.increments[start + r];
            let (u, padding) = places.next().expect("room for the block").split_at_mut(p);
            padding.fill(T::ZERO);
            NewRow { x: x[r], u, scale, gain }
        });
        let [_, squares, peaks, least] = self.trial.rows_mut();
        let tallies = Tallies { offset: self.trial_offset, squares, peaks, least };
        let norms = sketch::tally(level, rows, group.origin, group.rule, tallies, group.ahead);
        for (r, dots) in dots.chunks_exact_mut(1 + targets).skip(start).take(R).enumerate() {
            dots[0] += norms[r].to_f64();
            for (target, dot) in dots[1..].iter_mut().enumerate() {
                *dot +=
                    blas::dot(level, self.stack.row(first + r), self.slopes.row(target)).to_f64();
            }
            if group.rule.forgetting < 1.0 {
                let [.., latest, moves] = self.trial.rows_mut::<{ MOVES + 1 }>();
                sketch::note_moves(level, x[r], latest, moves, group.rule.rounding);
            }
        }
    }

    /// Gives a covariance to the columns that first vary in the staged `rows`. Values too small for
    /// that become 0.
    fn open(&mut self, rows: Range<usize>, opening: f64) {
        let waits = |covariance: T, peak: T| (covariance == T::ZERO) & (peak != T::ZERO);
        let pairs = self.trial.row(COVARIANCE).iter().zip(self.trial.row(PEAKS));
        if !pairs.fold(false, |any, (&covariance, &peak)| any | waits(covariance, peak)) {
            return;
        }
        let [covariance, ..] = self.trial.rows_mut::<1>();
        for row in rows {
            for (value, covariance) in self.stack.row_mut(row).iter_mut().zip(covariance.iter_mut())
            {
                let prior = opening * value.to_f64().powi(2);
                let (closed, large) = (*covariance == T::ZERO, prior > T::TINY);
                *covariance = if closed & large { T::from_f64(1.0 / prior) } else { *covariance };
                *value = if closed & !large { T::ZERO } else { *value };
            }
        }
    }

    /// Adds to `work` the products of these `rows` with themselves and all before them, under the
    /// trial's covariance.
    pub fn add_products(&self, rows: Range<usize>, work: &mut Workspace<T>) {
        let (stack, covariance) =
            (self.stack.stack(), self.trial.stack().row(COVARIANCE, self.width()));
        let (next_panel, length) = (stack.values.as_ptr_range().end, rows.end * stack.stride);
        let ahead = Ahead::new(next_panel, usize::from(self.followed), length, 0);
        sketch::gram(work.level, stack, rows, covariance, &mut work.scratch, &mut work.gram, ahead);
    }
}

/// The given columns of some rows, written to `scratch` if they do not lie ready.
fn parts_of_rows<'a, T: Element>(
    level: Level,
    rows: Rows<'a>,
    columns: &Range<usize>,
    scratch: &'a mut [T],
) -> MatRef<'a, T> {
    let scratch = &mut scratch[..rows.len() * columns.len()];
    let parts = match rows {
        Rows::F64(matrix) => Rows::F64(matrix.subcols(columns.start, columns.len())),
        Rows::F32(matrix) => Rows::F32(matrix.subcols(columns.start, columns.len())),
        Rows::Sparse(_) => rows,
    };
    if let Some(ready) = parts.borrow::<T>(0).and(T::unwrap(parts)) {
        return ready;
    }
    if let Rows::Sparse(sparse) = rows {
        scratch.fill(T::ZERO);
        for (row, out) in scratch.chunks_exact_mut(columns.len()).enumerate() {
            let (indices, values) = sparse.row(row);
            for (&index, &value) in indices.iter().zip(values) {
                if columns.contains(&(index as usize)) {
                    out[index as usize - columns.start] += T::from_f64(value);
                }
            }
        }
    } else {
        rewrite(level, parts, scratch);
    }
    MatRef::from_row_major_slice(scratch, rows.len(), columns.len())
}
