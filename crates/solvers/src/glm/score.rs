//! How well probabilities match classes.

use std::collections::BTreeMap;

use crate::rows::LARGEST_WEIGHT;
use crate::{Family, Fault};

/// The AUC tells apart up to this many probabilities of each class, and then rounds their logits.
const MOST_BINS: usize = 1 << 16;

/// The log loss, accuracy and AUC of predicted probabilities, gathered a row at a time.
///
/// ```
/// let mut score = ksgd::ClassScore::default();
/// for (target, probability) in [(0.0, 0.1), (0.0, 0.6), (1.0, 0.4), (1.0, 0.9)] {
///     score.add(&[target], &[probability], 1.0)?;
/// }
/// assert_eq!((score.accuracy(), score.auc()), (Some(0.5), Some(0.75)));
/// # Ok::<(), ksgd::Fault>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ClassScore {
    rows: u64,
    weight: f64,
    loss: f64,
    right: f64,
    /// One for each target.
    rankings: Vec<Ranking>,
}

/// The weights of the negative and positive rows at each logit, in bounded memory.
#[derive(Clone, Debug, Default, PartialEq)]
struct Ranking {
    bins: BTreeMap<u64, [f64; 2]>,
    /// How many of a logit's last bits are dropped.
    dropped: u32,
}

impl Ranking {
    fn add(&mut self, target: f64, probability: f64, weight: f64) {
        let logit = Family::Binomial.link(probability);
        // These integers are in the order of the numbers.
        let key = if logit < 0.0 { !logit.to_bits() } else { logit.to_bits() | 1 << 63 };
        let bin = self.bins.entry(key >> self.dropped).or_default();
        *bin = [bin[0] + weight * (1.0 - target), bin[1] + weight * target];
        while self.bins.len() > MOST_BINS {
            self.dropped += 1;
            for (key, [negative, positive]) in std::mem::take(&mut self.bins) {
                let bin = self.bins.entry(key >> 1).or_default();
                *bin = [bin[0] + negative, bin[1] + positive];
            }
        }
    }

    fn auc(&self) -> Option<f64> {
        let (mut negatives, mut positives, mut pairs) = (0.0, 0.0, 0.0);
        for [negative, positive] in self.bins.values() {
            pairs += positive * (negatives + negative / 2.0);
            (negatives, positives) = (negatives + negative, positives + positive);
        }
        (negatives > 0.0 && positives > 0.0).then(|| pairs / negatives / positives)
    }
}

impl ClassScore {
    /// Adds a row, unless its weight is 0. With two classes, give one target and the probability
    /// that it is 1. With more, give an indicator and a probability for each class.
    ///
    /// # Errors
    /// If a target or probability is not from 0 to 1, or the weight is bad; nothing changes then.
    pub fn add(
        &mut self,
        targets: &[f64],
        probabilities: &[f64],
        weight: f64,
    ) -> Result<(), Fault> {
        if !(0.0..=LARGEST_WEIGHT).contains(&weight) {
            return Err(Fault::Weight(weight));
        }
        targets
            .iter()
            .chain(probabilities)
            .try_for_each(|&share| Fault::check_target(Family::Binomial, share))?;
        if weight == 0.0 {
            return Ok(());
        }
        // As in scikit-learn, a wrong certainty costs 36 and not infinity.
        let surprise = |share: f64, probability: f64| -share * probability.max(f64::EPSILON).ln();
        let pairs = || targets.iter().copied().zip(probabilities.iter().copied());
        let (loss, right) = match (targets, probabilities) {
            (&[y], &[p]) => {
                (surprise(y, p) + surprise(1.0 - y, 1.0 - p), if p > 0.5 { y } else { 1.0 - y })
            }
            _ => {
                let likeliest =
                    pairs().reduce(|best, next| if next.1 > best.1 { next } else { best });
                // A class that the model does not know has no indicator, and a probability of 0.
                let unknown = surprise((1.0 - targets.iter().sum::<f64>()).max(0.0), 0.0);
                (
                    unknown + pairs().map(|(y, p)| surprise(y, p)).sum::<f64>(),
                    likeliest.map_or(0.0, |(y, _)| y),
                )
            }
        };
        (self.rows, self.weight) = (self.rows + 1, self.weight + weight);
        (self.loss, self.right) = (self.loss + weight * loss, self.right + weight * right);
        self.rankings.resize_with(self.rankings.len().max(targets.len()), Ranking::default);
        self.rankings
            .iter_mut()
            .zip(pairs())
            .for_each(|(ranking, (y, p))| ranking.add(y, p, weight));
        Ok(())
    }

    /// How many rows of non-zero weight there are.
    pub fn rows(&self) -> u64 {
        self.rows
    }

    /// The mean of `−ln` of the true class's probability, if there is a row.
    pub fn log_loss(&self) -> Option<f64> {
        (self.rows > 0).then(|| self.loss / self.weight)
    }

    /// The share of the rows whose likeliest class is the true one.
    pub fn accuracy(&self) -> Option<f64> {
        (self.rows > 0).then(|| self.right / self.weight)
    }

    /// The area under the ROC curve, if both classes occur; of more classes, the mean of each one's
    /// against the rest. It is exact up to 65,536 different probabilities, and then to about 1e-5.
    pub fn auc(&self) -> Option<f64> {
        let areas: Vec<f64> = self.rankings.iter().filter_map(Ranking::auc).collect();
        (!areas.is_empty()).then(|| areas.iter().sum::<f64>() / areas.len() as f64)
    }
}
