//! Changing a fitted model's penalty, its path, and the columns that it spares.

use super::Regression;
use crate::design::columns::Columns;
use crate::learner::Learner;
use crate::{Alpha, Error, Options, PenaltyPath, Result};

impl Regression {
    /// The fits of `target` at these penalties, or at those that `alpha = auto` chooses from, with
    /// their cross-validated errors: the elastic net's if `l1_ratio` is set, and otherwise ridge on
    /// standardised columns, or on raw ones if the default chose those. It needs no second pass,
    /// whatever the model's own penalty is.
    ///
    /// ```
    /// use ksgd::{Options, Regression, Solver};
    ///
    /// let mut model = Regression::new(Options { l1_ratio: Some(1.0), ..Options::default() })?;
    /// for [a, b] in (0..100).map(|i| [i % 7, i % 5].map(f64::from)) {
    ///     model.learn(&[a, b], 1.0 + 2.0 * a + 0.1 * b)?;
    /// }
    /// let path = model.penalty_path(0, Some(&[1.0, 0.01]))?;
    /// assert_eq!([0, 1].map(|point| path.points[point].degrees_of_freedom), [1.0, 2.0]);
    /// # Ok::<(), ksgd::Error>(())
    /// ```
    ///
    /// # Errors
    /// [`Error::Unsupported`] unless the method is `full`; or there is no such target, or a penalty
    /// is not positive.
    pub fn penalty_path(&self, target: usize, alphas: Option<&[f64]>) -> Result<PenaltyPath> {
        self.widened_learner()?.penalty_path(target, alphas)
    }

    /// Gives the model the options `alpha` and `standardize`. Its sums hold no penalty, so it is
    /// then the fit of the same rows with those.
    ///
    /// # Errors
    /// [`Error::Unsupported`] unless the method is `full`, or as [`new`](Self::new).
    pub fn set_penalty(&mut self, alpha: Alpha, standardize: Option<bool>) -> Result<()> {
        let one_se = self.options.one_se && alpha == Alpha::Auto;
        let options = Options { alpha: Some(alpha), standardize, one_se, ..self.options.clone() };
        match &mut self.learner {
            Some(learner) => learner.set_penalty(&options)?,
            None => drop(super::learners::choose(self.shape(), &options)?),
        }
        (self.options, self.loaded) = (options, None);
        Ok(())
    }

    /// Refuses a name in `unpenalized` that no column has answered to.
    pub(super) fn check_exempt_names(&self) -> Result<()> {
        let columns = &self.design.columns;
        let is_unknown =
            |name: &&String| !(0..columns.len()).any(|j| answers_to(&columns.name(j), name));
        match self.options.unpenalized.iter().find(is_unknown).filter(|_| self.learner.is_some()) {
            Some(name) => {
                Err(Error::option("unpenalized", format!("the model has no column {name:?}")))
            }
            None => Ok(()),
        }
    }
}

/// A text column's name stands for all its levels.
fn answers_to(column: &str, name: &str) -> bool {
    column.strip_prefix(name).is_some_and(|rest| rest.is_empty() || rest.starts_with('='))
}

/// Tells `learner` which of its columns the option `unpenalized` names.
pub(super) fn exempt(learner: &mut dyn Learner, columns: &Columns, names: &[String]) {
    if !names.is_empty() {
        let is_named = |&j: &usize| names.iter().any(|name| answers_to(&columns.name(j), name));
        learner.exempt((0..learner.columns()).filter(is_named).collect());
    }
}
