//! What a fit can say beyond its table: the covariance, tests of several terms, and the effects.

use super::{Regression, Summary};
use crate::faer::Mat;
use crate::{Covariance, Error, Result, Solver, WaldTest};

/// What to add to a [`Summary`].
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Details {
    /// The terms of each [Wald test](Regression::wald_test).
    pub tests: Vec<Vec<String>>,
    /// Whether to add the [covariance](Regression::covariance).
    pub covariance: bool,
    /// Whether to add the absorbed [effects](Regression::effects).
    pub effects: bool,
}

impl Regression {
    /// The covariance of one target's coefficients, of the kind that the options `se` and `cluster`
    /// ask for. Its terms are those of the [`summary`](Self::summary), in the same order, and each
    /// has the model's number for its column. It costs O(p³).
    ///
    /// # Errors
    /// If there is no such target, or the fit has no standard errors.
    pub fn covariance(&self, target: usize) -> Result<Covariance> {
        self.check_target(target)?;
        let contrasts = self.design.contrasts(self.rows(), self.options.fit_intercept);
        let what = "a covariance or test where the table has no standard errors";
        let covariance = self.widened_learner()?.covariance(&contrasts.redundant, target)?;
        let covariance =
            covariance.ok_or(Error::Unsupported { method: self.method().name(), what })?;
        let shown: Vec<usize> = covariance.terms.iter().filter_map(|term| term.column).collect();
        let Some(places) = self.design.places_of(&|x| shown.binary_search(&x).is_ok()) else {
            return Ok(covariance);
        };
        let mut order: Vec<usize> = (0..covariance.terms.len()).collect();
        order.sort_by_key(|&line| covariance.terms[line].column.map(|column| places[column]));
        Ok(Covariance {
            terms: order.iter().map(|&line| covariance.terms[line]).collect(),
            matrix: Mat::from_fn(order.len(), order.len(), |i, j| {
                covariance.matrix[(order[i], order[j])]
            }),
            df: covariance.df,
        })
    }

    /// Tests whether the slopes of some terms are all 0. A name is that of a line of the summary,
    /// or of a whole text column or interaction.
    ///
    /// # Errors
    /// As [`covariance`](Self::covariance) and [`Covariance::wald_test`], or if a name is not known.
    pub fn wald_test(&self, target: usize, terms: &[impl AsRef<str>]) -> Result<WaldTest> {
        self.test_with(&self.covariance(target)?, terms)
    }

    fn test_with(&self, covariance: &Covariance, terms: &[impl AsRef<str>]) -> Result<WaldTest> {
        let shown = || covariance.terms.iter().filter_map(|term| term.column);
        let mut columns = Vec::new();
        for name in terms.iter().map(AsRef::as_ref) {
            let (before, of_term) = (columns.len(), self.design.columns_of_term(name));
            columns.extend(shown().filter(|&column| {
                of_term.contains(&(column as u32)) || self.column_name(column) == name
            }));
            if columns.len() == before {
                return Err(Error::Columns(format!(
                    "there is no term {name:?} in the table to test"
                )));
            }
        }
        covariance.wald_test(&columns)
    }

    /// The name and the effect of each absorbed level, for one target. The effects of a factor have
    /// a weighted mean of 0. Where the levels fall into sets that share no rows, only the sums of
    /// effects within a set mean anything.
    ///
    /// # Errors
    /// If there is no such target.
    pub fn effects(&self, target: usize) -> Result<Vec<(String, f64)>> {
        self.check_target(target)?;
        let (learner, model) = (self.widened_learner()?, self.linear_model()?);
        let mut levels: Vec<usize> =
            (0..learner.columns()).filter(|&column| learner.absorbs(column)).collect();
        if let Some(places) = self.design.places() {
            levels.sort_by_key(|&column| places[column]);
        }
        let effect = |column| (self.column_name(column).into(), model.slopes_of(target)[column]);
        Ok(levels.into_iter().map(effect).collect())
    }

    /// Adds to this model's summary what `details` asks for.
    ///
    /// # Errors
    /// As [`wald_test`](Self::wald_test).
    pub fn add_details(&self, summary: &mut Summary, details: &Details) -> Result<()> {
        for (target, out) in summary.targets.iter_mut().enumerate() {
            if details.covariance || !details.tests.is_empty() {
                let covariance = self.covariance(target)?;
                let test = |terms: &Vec<String>| {
                    Ok((terms.join(", "), self.test_with(&covariance, terms)?))
                };
                out.tests = details.tests.iter().map(test).collect::<Result<_>>()?;
                out.covariance = details.covariance.then_some(covariance);
            }
            if details.effects {
                out.effects = self.effects(target)?;
            }
        }
        Ok(())
    }

    fn check_target(&self, target: usize) -> Result<()> {
        crate::error::check_length(
            "or more targets",
            self.targets().max(target.saturating_add(1)),
            self.targets(),
        )
    }
}
