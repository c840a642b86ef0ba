//! What makes a public solver of a gradient method's private state.

use crate::{Error, Method, Result};

pub(super) fn check_one_target(method: Method, targets: usize) -> Result<()> {
    let refusal = Error::Unsupported { method: method.name(), what: "several targets" };
    if targets == 1 { Ok(()) } else { Err(refusal) }
}

/// Implements [`Learner`](crate::learner::Learner) for a wrapper whose `new` takes what `$options`
/// makes of the shared options, and [`Solver`] too.
macro_rules! gradient_method {
    ($Wrapper:ty, $with:ident, $method:ident, $options:expr) => {
        $crate::baselines::wrapper::forward_solver!($Wrapper, $with);

        impl $crate::learner::Learner for $Wrapper {
            fn build(shape: $crate::learner::Shape, options: &$crate::Options) -> $crate::Result<Self> {
                $crate::baselines::wrapper::check_one_target($crate::Method::$method, shape.targets)?;
                Self::new(shape.columns, $options(options)?)
            }

            fn check(&self, batch: $crate::Batch<'_>) -> $crate::Result<()> {
                $with!(&self.0, state => state.check(batch))
            }

            fn model(&self) -> $crate::Result<$crate::LinearModel> {
                $with!(&self.0, state => state.model())
            }

            #[cfg(feature = "save")]
            fn snapshot(&self, out: &mut $crate::save::Writer<'_>) {
                $crate::baselines::snapshot::Snapshot::write(&self.0, out);
            }

            #[cfg(feature = "save")]
            fn restore(state: $crate::save::Reader<'_>) -> $crate::Result<Self> {
                $crate::baselines::snapshot::Snapshot::read(state).map(Self)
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
