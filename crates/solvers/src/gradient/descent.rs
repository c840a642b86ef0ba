//! A [`Frame`] and a method's [`Rule`], as a [`Solver`].

use std::fmt::Debug;

use super::frame::{Frame, Stepper};
use super::{Schedule, StepOptions};
use crate::{Batch, Coefficients, Element, Error, Method, Result, Rows, Solver};

/// What one gradient method adds to the frame.
pub(super) trait Rule<T: Element>: Stepper<T> + Sized + Debug + Send + Sync {
    const METHOD: Method;
    /// The default schedule.
    const SCHEDULE: Schedule;

    fn reset(&mut self);

    /// A copy for more columns, which have been 0 so far.
    fn widened(&self, wider: usize) -> Result<Self>;

    /// As [`Build::restore`](crate::method::Build::restore).
    fn restore(&mut self, columns: usize) -> bool;
}

#[derive(Clone, Debug)]
#[cfg_attr(feature = "save", derive(serde::Serialize, serde::Deserialize))]
pub(super) struct Descent<T: Element, R> {
    pub frame: Frame<T>,
    pub rule: R,
}

impl<T: Element, R: Rule<T>> Descent<T, R> {
    pub fn new(columns: usize, options: &StepOptions, rule: R) -> Result<Self> {
        Ok(Self { frame: Frame::new(columns, options, R::SCHEDULE)?, rule })
    }

    pub fn restore(&mut self) -> bool {
        self.frame.restore() && self.rule.restore(self.frame.centre.columns)
    }
}

impl<T: Element, R: Rule<T>> Solver for Descent<T, R> {
    fn method(&self) -> Method {
        R::METHOD
    }

    fn columns(&self) -> usize {
        self.frame.centre.columns
    }

    fn targets(&self) -> usize {
        1
    }

    fn rows(&self) -> u64 {
        self.frame.centre.totals.rows
    }

    fn learn_into(&mut self, batch: Batch<'_>, predictions: Option<&mut [f64]>) -> Result<()> {
        self.frame.learn(&mut self.rule, batch, predictions)
    }

    fn predict_into(&self, rows: Rows<'_>, predictions: &mut [f64]) -> Result<()> {
        self.frame.predict_into(rows, predictions)
    }

    fn coefficients(&self) -> Coefficients {
        self.frame.coefficients()
    }

    fn reset(&mut self) {
        self.frame.reset();
        self.rule.reset();
    }

    fn start_from(&mut self, slopes: &[f64]) -> Result<()> {
        self.frame.start_from(slopes).map(|()| self.rule.reset())
    }

    fn grow(&mut self, columns: usize) -> Result<()> {
        let now = self.columns();
        if columns != now {
            let rule = self.rule.widened(columns.max(now))?;
            *self = Self { frame: self.frame.widened(columns)?, rule };
        }
        Ok(())
    }
}

pub(super) fn check_one_target(method: Method, targets: usize) -> Result<()> {
    let refusal = Error::Unsupported { method: method.name(), what: "several targets" };
    if targets == 1 { Ok(()) } else { Err(refusal) }
}

/// Implements [`Build`](crate::method::Build) for a wrapper whose `new` takes what `$options`
/// makes of the shared options, and [`Solver`] too.
macro_rules! gradient_method {
    ($Wrapper:ty, $with:ident, $method:ident, $options:expr, [$($honoured:literal),*]) => {
        $crate::gradient::descent::forward_solver!($Wrapper, $with);

        impl $crate::method::Build for $Wrapper {
            const HONOURS: &'static [&'static str] = &[
                "eta", "decay", "decay_delay", "average_after", "rescale", "passes", $($honoured),*
            ];

            fn from_options(
                columns: usize,
                targets: usize,
                options: &$crate::Options,
            ) -> $crate::Result<Self> {
                $crate::gradient::descent::check_one_target($crate::Method::$method, targets)?;
                Self::new(columns, $options(options)?)
            }

            fn restore(&mut self) -> bool {
                $with!(&mut self.0, state => state.restore())
            }
        }
    };
}
pub(super) use gradient_method;

/// Implements [`Solver`] for a public wrapper. `$with!(&self.0, state => ..)` reaches its state.
macro_rules! forward_solver {
    ($Wrapper:ty, $with:ident) => {
        const _: () = {
            use $crate::{Batch, Coefficients, Method, Result, Rows, Solver};

            impl Solver for $Wrapper {
                fn method(&self) -> Method {
                    $with!(&self.0, state => state.method())
                }
                fn columns(&self) -> usize {
                    $with!(&self.0, state => state.columns())
                }
                fn targets(&self) -> usize {
                    1
                }
                fn rows(&self) -> u64 {
                    $with!(&self.0, state => state.rows())
                }
                fn learn_into(&mut self, batch: Batch<'_>, out: Option<&mut [f64]>) -> Result<()> {
                    $with!(&mut self.0, state => state.learn_into(batch, out))
                }
                fn predict_into(&self, rows: Rows<'_>, out: &mut [f64]) -> Result<()> {
                    $with!(&self.0, state => state.predict_into(rows, out))
                }
                fn coefficients(&self) -> Coefficients {
                    $with!(&self.0, state => state.coefficients())
                }
                fn reset(&mut self) {
                    $with!(&mut self.0, state => state.reset())
                }
                fn start_from(&mut self, slopes: &[f64]) -> Result<()> {
                    $with!(&mut self.0, state => state.start_from(slopes))
                }
                fn grow(&mut self, columns: usize) -> Result<()> {
                    $with!(&mut self.0, state => state.grow(columns))
                }
                fn reserve(&mut self, columns: usize) -> Result<()> {
                    $with!(&mut self.0, state => state.reserve(columns))
                }
                fn next_pass(&mut self) -> Result<()> {
                    $with!(&mut self.0, state => state.next_pass())
                }
            }
        };
    };
}
pub(super) use forward_solver;

/// Reaches the state of a wrapper that has only double precision.
macro_rules! in_double {
    ($value:expr, $state:ident => $body:expr) => {{
        let $state = $value;
        $body
    }};
}
pub(super) use in_double;

/// Builds a [`ByPrecision`](crate::precision::ByPrecision) from one expression for either type.
macro_rules! in_precision {
    ($precision:expr, $state:expr) => {
        match $precision {
            $crate::Precision::F64 => $crate::precision::ByPrecision::F64($state),
            $crate::Precision::F32 => $crate::precision::ByPrecision::F32($state),
        }
    };
}
pub(super) use in_precision;
