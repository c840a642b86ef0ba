//! A [`Regression`] in a file.

use super::{Regression, State, auto};
use crate::Naming;
use crate::coefficients::check_start;
use crate::design::columns::check_count;
use crate::save::{Holds, Writer, damaged, open, read_solver, take};
use crate::{Error, Method, Options, Result, Save, Solver};

impl Save for Regression {
    fn to_bytes(&self) -> Vec<u8> {
        let solver = self.solver.get().filter(|_| !self.is_fresh());
        Writer::new(Holds::Regression)
            .with(&self.options.changed())
            .with(&self.state)
            .finish(solver.map(AsRef::as_ref))
    }

    fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let mut body = open(bytes, Holds::Regression)?;
        let mut options = Options::default();
        for (name, text) in take::<Vec<(&str, &str)>>(&mut body)? {
            options.set(name, text).map_err(|_| {
                Error::BadModel(format!("the model needs a later release of ksgd: {name}={text}"))
            })?;
        }
        let state: State = take(&mut body)?;
        let model = Self::assemble(options, state, read_solver(body)?);
        if model.is_consistent() { Ok(model) } else { Err(damaged()) }
    }
}

impl Regression {
    fn is_consistent(&self) -> bool {
        let (state, targets) = (&self.state, self.targets());
        let width = state.learned_width.unwrap_or(self.columns());
        let started = state.start.len().checked_div(targets).unwrap_or(0);
        let solver_fits = match self.solver.get() {
            Some(solver) => {
                state.learned_width == Some(solver.columns())
                    && solver.targets() == targets
                    && (state.prefix.is_some()
                        || solver.method()
                            == auto::choose(&self.options, width, solver.is_sparse_variant()))
            }
            None => state.pass == 0 && (self.is_fresh() || state.prefix.is_some()),
        };
        let prefix_fits = state.prefix.as_ref().is_none_or(|prefix| {
            self.options.method == Method::Auto
                && matches!(self.method(), Method::Full | Method::Reduced)
                && prefix.is_consistent(width, targets)
        });
        targets > 0
            && solver_fits
            && prefix_fits
            && check_count(self.columns()).is_ok()
            && (started..=self.columns()).contains(&width)
            && (self.naming() != Naming::Positions || width == self.columns())
            && check_start::<f64>(&state.start, started * targets).is_ok()
    }
}
