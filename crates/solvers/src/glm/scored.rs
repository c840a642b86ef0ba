//! What the covariance of a maximum-likelihood fit is worked out from.

use super::Glm;
use super::phase::Phase;
use crate::inference::{Information, Scored, Scores};
use crate::learner::Learner;
use crate::{Batch, Error, Result, Solver};

impl Scored for Glm {
    #[cfg(feature = "save")]
    fn features(&self) -> usize {
        self.columns
    }

    fn information(&self, target: usize) -> Result<Information<'_>> {
        let working = match &self.phases[target] {
            Phase::Fitted(fit) => fit.information(),
            _ => None,
        };
        let working =
            working.ok_or_else(|| Error::option("se", "needs a fit that has converged"))?;
        Ok(Information { settings: *working.settings(), sums: working.sums(), columns: None })
    }

    fn write_scores(&self, batch: Batch<'_>, target: usize, out: &mut Scores) -> Result<()> {
        self.check(batch)?;
        let (family, linear) = (self.settings.family, self.predict_batch(batch.rows)?);
        out.start(batch.rows, &self.information(target)?.sums)?;
        for row in 0..batch.rows.len() {
            let (at, weight) =
                (row * self.targets() + target, batch.weights.map_or(1.0, |weights| weights[row]));
            let mean = family.mean(linear[at] + batch.offsets.map_or(0.0, |offsets| offsets[row]));
            out.scores.push(weight * family.score(batch.targets[at], mean));
            out.weights.push((weight > 0.0).then(|| weight * family.working_weight(mean)));
        }
        Ok(())
    }
}
