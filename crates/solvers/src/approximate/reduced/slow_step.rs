//! The steps that need more than the sweep: when the prior rises, when the window has
//! lost digits, and with the two-loop kernel.

use ksgd_kernels::reduced::{Window, fused, prior, system, two_loop};
use ksgd_kernels::{blas, dispatch};

use super::learn::{Refusal, RowLoop};
use super::residual::StepRule;
use super::state::{Panel, State};
use crate::Element;
use crate::numeric::rounding::rounding_squares;
use crate::rows::is_safe;

/// The scaled prior of a column is this many times its variance, times the number of columns that
/// have varied. Those that have not must not count, or a late column would differ from one of zeros.
const PRIOR_VARIANCES: f64 = 3.0;

dispatch! {
    pub(crate) fn factor<'a, T>(simd, gram: &'a mut [f64], noise: &'a [f64], solution: &'a mut [f64], _precision: T) -> bool {
        system::factor::<T, S>(simd, gram, noise) && system::solve_last::<T>(gram, noise, solution)
    }
}

#[inline(always)]
fn wanted_per_square(varied: usize, effective_rows: f64) -> f64 {
    PRIOR_VARIANCES * varied.max(1) as f64 / effective_rows
}

/// The prior rises where it is below this multiple of the sum of squares: half of what is wanted.
#[inline(always)]
pub(super) fn prior_trigger<T: Element>(varied: usize, effective_rows: f64) -> T {
    // Whole-numbered columns can hit exactly half, where rounding, and so units, must not decide.
    let half = if size_of::<T>() == 4 { 0.5 - 1e-5 } else { 0.5 - 1e-11 };
    T::from_f64(half * wanted_per_square(varied, effective_rows))
}

impl<T: Element> State<T> {
    /// Counts the columns that first vary in the newest row, and readies them for their prior.
    ///
    /// A column that varies only by rounding keeps its `C` of 0. It gets the prior that rounding
    /// would call for, so that the sweep asks for no rise until it varies by more.
    fn open_columns(&mut self, effective_rows: f64) {
        let (columns, weight) = (self.centre.columns, self.centre.totals.weight);
        let new = &self.ring[self.newest() * self.stride()..][..columns];
        let (covariance, squares) = (&self.covariance[..columns], &self.squares[..columns]);
        let origin = |j: usize| self.centre.origin.get(j).map_or(0.0, |origin| origin.to_f64());
        let rounding = |j: usize| rounding_squares::<T>(origin(j), weight);
        let varies =
            |j: usize| squares[j].to_f64() + new[j].to_f64().powi(2) > rounding(j) + T::TINY;
        let closed = (0..columns).filter(|&j| covariance[j] == T::ZERO);
        let before = self.varied.max(1);
        self.varied = columns - closed.clone().filter(|&j| !varies(j)).count();
        let wanted = wanted_per_square(self.varied, effective_rows);
        for j in closed {
            let level = if varies(j) { 0.0 } else { wanted * rounding(j) };
            self.prior[j] = T::from_f64(level.min(T::HUGE));
        }
        if self.varied > before {
            self.scale_priors(self.varied as f64 / before as f64);
        }
    }

    /// Keeps the priors of the columns that have varied in proportion to their number.
    fn scale_priors(&mut self, factor: f64) {
        let share = T::from_f64(factor - 1.0);
        for (prior, c) in self.prior.iter_mut().zip(&mut *self.covariance) {
            let rise = if *c > T::ZERO { share * *prior } else { T::ZERO };
            (*prior, *c) = (*prior + rise, *c / (T::ONE + *c * rise));
        }
    }
}

impl<T: Element> RowLoop<'_, T> {
    /// Takes the step for the row just swept. `rising` gives the effective rows if the prior must rise.
    #[inline(never)]
    pub fn slow_step(&mut self, rising: Option<f64>) -> Result<(), Refusal> {
        let (level, rows) = (self.state.options.level, self.scratch.noise.len());
        for (side, residual) in self.scratch.sides.chunks_exact_mut(rows).zip(&self.scratch.targets)
        {
            side.fill(0.0);
            side[rows - 1] = residual.push;
        }
        if let Some(effective_rows) = rising {
            self.raise_prior(effective_rows)?;
        }
        let scratch = &mut *self.scratch;
        let panel = &mut scratch.panels[0];
        let (window, covariance, slopes) = self.state.step_parts();
        if rising.is_none() {
            fused::gram(level, window, covariance, &mut panel.gram, &mut panel.carried);
            if !is_safe::<T>(system::last_entry(&panel.gram, rows)) {
                return Err(Refusal::Values);
            }
        }
        if !factor(level, &mut panel.gram, &scratch.noise, &mut scratch.solution, T::ZERO) {
            scratch.wide.factor(window, covariance, &scratch.noise);
            for (side, slopes) in
                scratch.sides.chunks_exact(rows).zip(slopes.chunks_exact_mut(scratch.stride))
            {
                scratch.wide.step(window, covariance, side, slopes);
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
    /// otherwise a column that is nearly constant at first would keep a huge slope. The first
    /// panel then holds `U C U'`.
    fn raise_prior(&mut self, effective_rows: f64) -> Result<(), Refusal> {
        let (state, scratch) = (&mut *self.state, &mut *self.scratch);
        let (level, rows, stride) = (state.options.level, scratch.noise.len(), scratch.stride);
        let new = &state.ring[state.newest() * stride..][..stride];
        if !is_safe::<T>(blas::dot(level, new, new).to_f64()) {
            return Err(Refusal::Values);
        }
        if state.varied < state.centre.columns {
            state.open_columns(effective_rows);
            scratch.rule = StepRule::new(&state.options, state.varied);
        }
        let window = Window::new(&state.ring, rows, stride, state.newest());
        let wanted = wanted_per_square(state.varied, effective_rows);
        let rise = prior::Rise {
            trigger: prior_trigger(state.varied, effective_rows),
            wanted: T::from_f64(wanted),
            // A late column's first value may be far below its usual size, so it gets no more
            // leverage than it would have among as many rows as there are columns.
            first: T::from_f64(wanted.max(PRIOR_VARIANCES)),
        };
        let diagonal = prior::Diagonal {
            squares: &state.squares,
            prior: &mut state.prior,
            covariance: &mut state.covariance,
            slopes: &mut state.slopes,
            warm_start: &state.warm_start,
        };
        // The new row's residual is taken afresh from the pulled slopes. Correcting the old one
        // would cancel, since a huge slope makes both terms huge.
        for (side, residual) in scratch.sides.chunks_exact_mut(rows).zip(&scratch.targets) {
            side[rows - 1] = (residual.push - residual.value) + residual.target;
        }
        let Panel { gram, carried, .. } = &mut scratch.panels[0];
        prior::raise(level, diagonal, window, rise, &mut scratch.sides, gram, carried);
        Ok(())
    }

    /// The step by the paper's equation (3). Returns `false`, with nothing changed, if it would not
    /// be accurate.
    #[inline(never)]
    pub fn two_loop_step(&mut self) -> bool {
        let (level, scratch) = (self.state.options.level, &mut *self.scratch);
        let (window, covariance, slopes) = self.state.step_parts();
        let found = two_loop::direction(
            level,
            window,
            covariance,
            &scratch.noise,
            &mut scratch.vectors,
            &mut scratch.sums,
        );
        let Some(denominator) = found.filter(|&denominator| is_safe::<T>(denominator)) else {
            return false;
        };
        let direction = &scratch.vectors[scratch.vectors.len() - covariance.len()..];
        for (residual, slopes) in
            scratch.targets.iter().zip(slopes.chunks_exact_mut(scratch.stride))
        {
            blas::axpy(
                level,
                T::from_f64(residual.push / denominator),
                direction,
                &mut slopes[..covariance.len()],
            );
        }
        scratch.step.fill(T::ZERO);
        true
    }
}
