//! The steps that need more than the sweep: when the prior rises, when the window has
//! lost digits, and with the two-loop kernel.

use ksgd_kernels::reduced::{Window, fused, prior, system, two_loop};
use ksgd_kernels::{blas, dispatch};

use super::learn::{Learner, Refusal};
use crate::Element;
use crate::rows::is_safe;

/// The scaled prior of a column is this many times its variance, times the number of columns.
const PRIOR_VARIANCES: f64 = 3.0;

dispatch! {
    pub(crate) fn factor<'a, T>(simd, gram: &'a mut [f64], noise: &'a [f64], solution: &'a mut [f64], _precision: T) -> bool {
        system::factor::<T, S>(simd, gram, noise) && system::solve_last::<T>(gram, noise, solution)
    }
}

#[inline(always)]
fn wanted_per_square(columns: usize, effective_rows: f64) -> f64 {
    PRIOR_VARIANCES * columns as f64 / effective_rows
}

/// The prior rises where it is below this multiple of the sum of squares: half of what is wanted.
#[inline(always)]
pub(super) fn prior_trigger<T: Element>(columns: usize, effective_rows: f64) -> T {
    // Whole-numbered columns can hit exactly half, where rounding, and so units, must not decide.
    let half = if size_of::<T>() == 4 { 0.5 - 1e-5 } else { 0.5 - 1e-11 };
    T::from_f64(half * wanted_per_square(columns, effective_rows))
}

impl<T: Element> Learner<'_, T> {
    /// Takes the step for the row just swept. `rising` gives the effective rows if the prior must rise.
    #[inline(never)]
    pub fn slow_step(&mut self, rising: Option<f64>) -> Result<(), Refusal> {
        let (level, rows) = (self.state.options.level, self.scratch.noise.len());
        for (side, miss) in self.scratch.sides.chunks_exact_mut(rows).zip(&self.scratch.targets) {
            side.fill(0.0);
            side[rows - 1] = miss.push;
        }
        if let Some(effective_rows) = rising {
            self.raise_prior(effective_rows)?;
        }
        let scratch = &mut *self.scratch;
        let panel = &mut scratch.panels[0];
        let (window, inverse, slopes) = self.state.step_parts();
        fused::gram(level, window, inverse, &mut panel.gram, &mut panel.carried);
        if rising.is_none() && !is_safe::<T>(system::last_entry(&panel.gram, rows)) {
            return Err(Refusal::Values);
        }
        if !factor(level, &mut panel.gram, &scratch.noise, &mut scratch.solution, T::ZERO) {
            scratch.wide.factor(window, inverse, &scratch.noise);
            for (side, slopes) in
                scratch.sides.chunks_exact(rows).zip(slopes.chunks_exact_mut(scratch.stride))
            {
                scratch.wide.step(window, inverse, side, slopes);
            }
            scratch.step.fill(T::ZERO);
            return Ok(());
        }
        for target in (0..self.state.options.targets).rev() {
            let scratch = &mut *self.scratch;
            let side = &mut scratch.sides[target * rows..][..rows];
            system::solve(&scratch.panels[0].gram, side);
            scratch.step.iter_mut().zip(side).for_each(|(step, w)| *step = T::from_f64(*w));
            self.take_step_unless_first(target);
        }
        Ok(())
    }

    /// Raises the prior where it has fallen behind the variance, and pulls the slopes back with it:
    /// otherwise a column that is nearly constant at first would keep a huge slope.
    fn raise_prior(&mut self, effective_rows: f64) -> Result<(), Refusal> {
        let (state, scratch) = (&mut *self.state, &mut *self.scratch);
        let (level, rows, stride) = (state.options.level, scratch.noise.len(), scratch.stride);
        let window = Window::new(&state.ring, rows, stride, state.newest());
        let new = window.row(rows - 1, 0..stride);
        if !is_safe::<T>(blas::dot(level, new, new).to_f64()) {
            return Err(Refusal::Values);
        }
        let trigger = prior_trigger::<T>(state.centre.columns, effective_rows);
        let wanted = T::from_f64(wanted_per_square(state.centre.columns, effective_rows));
        let belief = prior::Belief {
            squares: &state.squares,
            prior: &mut state.prior,
            inverse: &mut state.inverse,
            slopes: &mut state.slopes,
            start: &state.start,
        };
        // The new row's residual is taken afresh from the pulled slopes. Correcting the old one
        // would cancel, since a huge slope makes both terms huge.
        for (side, miss) in scratch.sides.chunks_exact_mut(rows).zip(&scratch.targets) {
            side[rows - 1] = (miss.push - miss.residual) + miss.target;
        }
        prior::raise(level, belief, window, trigger, wanted, &mut scratch.sides);
        Ok(())
    }

    /// The step by the paper's equation (3). Returns `false`, with nothing changed, if it would not
    /// be accurate.
    #[inline(never)]
    pub fn two_loop_step(&mut self) -> bool {
        let (level, scratch) = (self.state.options.level, &mut *self.scratch);
        let (window, inverse, slopes) = self.state.step_parts();
        let found = two_loop::direction(
            level,
            window,
            inverse,
            &scratch.noise,
            &mut scratch.vectors,
            &mut scratch.sums,
        );
        let Some(denominator) = found.filter(|&denominator| is_safe::<T>(denominator)) else {
            return false;
        };
        let direction = &scratch.vectors[scratch.vectors.len() - inverse.len()..];
        for (miss, slopes) in scratch.targets.iter().zip(slopes.chunks_exact_mut(scratch.stride)) {
            blas::axpy(
                level,
                T::from_f64(miss.push / denominator),
                direction,
                &mut slopes[..inverse.len()],
            );
        }
        scratch.step.fill(T::ZERO);
        true
    }
}
