//! SGD and diagonal AdaGrad on dense rows, whose whole step rides on the state's sweep.

use ksgd_kernels::descent::{self, Sweeper};
use ksgd_kernels::{Simd, WithSimd};

use super::descent::Rule;
use super::state::{Cursor, State, Stepper, measured, pending};
use super::step_sizes::{Measured, StepSizes};
use super::{Schedule, adagrad, sgd};
use crate::rows::is_safe;
use crate::{Element, Method, Result};

/// Neither method keeps anything beyond the state.
#[derive(Clone, Debug)]
pub(super) struct FirstOrder<const ADAPTS: bool>;

/// The multiple of `z` to step by. `reach` is [`descent::reach`] for this row, given its pull.
#[inline(always)]
fn step<T: Element>(
    adapts: bool,
    step_sizes: &StepSizes,
    row: Measured,
    scale: f64,
    reach: impl FnOnce(T) -> T,
) -> f64 {
    let size = if adapts {
        step_sizes.bounded_adaptive_step(
            adagrad::SHARE,
            row.reach,
            #[inline(always)]
            || scale * scale * reach(T::from_f64(row.residual() * scale)).to_f64(),
        )
    } else {
        step_sizes.gradient_step(sgd::SHARE, row.norm)
    };
    size * row.residual()
}

impl<T: Element, const ADAPTS: bool> Stepper<T> for FirstOrder<ADAPTS> {
    fn step(&mut self, state: &mut State<T>, x: &[T], scale: f64, row: Measured) -> f64 {
        let (level, (columns, _, step_sizes)) = (state.level, state.parts());
        step(ADAPTS, step_sizes, row, scale, |pull| descent::reach(level, columns, x, pull))
    }

    fn run_ahead(&self, state: &mut State<T>, cursor: &mut Cursor<'_, '_, T>) {
        if cursor.batch.weights.is_none() {
            state.level.run(OrdinaryRows { state, cursor });
        }
    }
}

impl<T: Element, const ADAPTS: bool> Rule<T> for FirstOrder<ADAPTS> {
    const METHOD: Method = if ADAPTS { Method::AdaGrad } else { Method::Sgd };
    const SCHEDULE: Schedule = if ADAPTS { Schedule::CONSTANT } else { sgd::SCHEDULE };
    const ADAPTS: bool = ADAPTS;

    fn reset(&mut self) {}

    fn widened(&self, _: usize) -> Result<Self> {
        Ok(Self)
    }
}

/// Learns rows until one needs the state's attention. A narrow row costs less than setting up a
/// sweep does, so this sets up once.
struct OrdinaryRows<'f, 'a, 'b, T: Element> {
    state: &'f mut State<T>,
    cursor: &'f mut Cursor<'a, 'b, T>,
}

impl<T: Element> WithSimd for OrdinaryRows<'_, '_, '_, T> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let (p, validity) = (self.state.centre.columns, self.state.scales.validity);
        let (columns, totals, step_sizes) = self.state.parts();
        let (mut at, mut own_steps) =
            (Cursor { predictions: self.cursor.predictions.take(), ..*self.cursor }, *step_sizes);
        Sweeper::with(
            simd,
            columns,
            p,
            #[inline(always)]
            |mut sweeper| {
                let mut next = totals.increment(1.0);
                while let Some(&y) = at.batch.targets.get(at.index)
                    && let (Some(previous), Some(x)) = (at.previous, at.batch.rows.borrow(at.index))
                {
                    // Begun a row early, its divisions and root are done by the time they are needed.
                    let increment = next;
                    next = totals.increment_after(increment.weight, 1.0);
                    let sums = sweeper.sweep(previous, std::mem::take(&mut at.pending), x);
                    let row = measured(sums, totals.target_deviation(0, y), increment.scale);
                    let is_ordinary =
                        is_safe::<T>(y * y) && validity.covers(row.norm, own_steps.rows);
                    if !(is_ordinary && own_steps.admits::<T>(row)) {
                        break;
                    }
                    let prediction = totals.target_mean(0) + sums.average_dot.to_f64();
                    own_steps.count(row);
                    totals.accept(&[y], increment);
                    let step = step(
                        sweeper.adapts(),
                        &own_steps,
                        row,
                        increment.scale,
                        #[inline(always)]
                        |pull| sweeper.reach(x, pull),
                    );
                    at.advance(prediction, Some(x), pending(step, row, increment, &own_steps));
                }
            },
        );
        (*self.cursor, *step_sizes) = (at, own_steps);
    }
}
