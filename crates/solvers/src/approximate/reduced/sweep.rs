//! Lends the state to the sweep kernel: whole, or in panels that threads can share.

use ksgd_kernels::padded;
use ksgd_kernels::reduced::Stored;
use ksgd_kernels::reduced::fused::{self, Measured, NewRow, Pending};

use super::learn::RowLoop;
use super::slow_step::prior_trigger;
use super::state::{PANEL_COLUMNS, Panel};
use super::{ReducedKernel, ReducedOptions};
use crate::Element;
use crate::numeric::threads::Threads;

/// A narrower row is swept before another thread has woken.
const THREADED_COLUMNS: usize = 1 << 16;

impl<T: Element> RowLoop<'_, T> {
    /// Finishes the previous row and measures `x`. The first panel then holds `U C U'`.
    #[inline(always)]
    pub fn sweep(&mut self, x: &[T], scale: f64, effective_rows: f64) -> Measured {
        let is_fused = self.state.options.kernel == ReducedKernel::Fused;
        if !is_fused && self.scratch.step.iter().any(|&share| share != T::ZERO) {
            self.apply_pending();
        }
        let (state, scratch) = (&mut *self.state, &mut *self.scratch);
        let options = &state.options;
        let (mut stored, slot) = Stored::split(&mut state.ring, scratch.stride, state.oldest);
        let mut step = &scratch.step[..];
        if !is_fused {
            // The two-loop kernel takes its own steps, so the sweep needs no row between.
            (stored, step) = (stored.newest(options.memory), &step[..step.len().min(2)]);
        }
        let mut columns = fused::State {
            slopes: &mut state.slopes,
            covariance: &mut state.covariance,
            slot,
            stored,
            means: options
                .fit_intercept
                .then(|| (&*state.centre.origin, &mut *state.centre.offset)),
            spread: options.is_scaled().then(|| (&mut *state.squares, &*state.prior)),
        };
        let (count, forgetting) = if state.owes_fold {
            (T::ONE, T::from_f64(options.forgetting))
        } else {
            (T::ZERO, T::ONE)
        };
        let pending = Pending { step, gain: scratch.gain, count, fold: scratch.fold, forgetting };
        let row = NewRow {
            x,
            scale: T::from_f64(scale),
            prior_per_square: prior_trigger(state.varied, effective_rows),
            ahead: fused::prefetch_distance::<T>(x.len()),
            backwards: fused::goes_backwards::<T>(x.len(), state.centre.totals.rows),
        };
        match &mut scratch.panels[..] {
            [panel] => fused::sweep(
                options.level,
                &mut columns,
                &pending,
                &row,
                &mut panel.gram,
                &mut panel.carried,
            ),
            panels => sweep_panels(options, columns, pending, row, panels),
        }
    }
}

#[inline(never)]
fn sweep_panels<T: Element>(
    options: &ReducedOptions,
    mut columns: fused::State<'_, T>,
    pending: Pending<'_, T>,
    row: NewRow<'_, T>,
    panels: &mut [Panel<T>],
) -> Measured {
    let inputs = row.x.chunks(PANEL_COLUMNS).zip(panels.iter_mut());
    let parts = inputs.map(|(x, panel)| (columns.split_off(padded::<T>(x.len())), x, panel));
    let threads = Threads::saved(if row.x.len() > THREADED_COLUMNS { options.threads } else { 1 });
    threads.for_each(parts, |_, (mut columns, x, panel)| {
        let row = NewRow { x, ..row };
        panel.measured = fused::sweep(
            options.level,
            &mut columns,
            &pending,
            &row,
            &mut panel.gram,
            &mut panel.carried,
        );
    });
    let [first, rest @ ..] = panels else { return Measured::default() };
    for panel in rest {
        first.measured += panel.measured;
        ksgd_kernels::blas::axpy(options.level, 1.0, &panel.gram, &mut first.gram);
    }
    first.measured
}
