//! A fit for a sorted stream that cannot be read again.
//!
//! On rows sorted by their target, a diagonal method follows the latest rows and ends far worse than
//! the mean. The direction `D⁻¹X'y`, with `D` the diagonal of the ridge problem, needs only sums. The
//! best multiple of any direction `v` is `v'X'y / |X v|²`, and a count sketch of the rows gives
//! `|X v|²`: each row is added, with a random sign, to one of a few buckets.

use super::centred::Origin;
use super::moments::{Centred, Moments, Products, dot, scramble};
#[cfg(feature = "save")]
use crate::save::{Reader, Writer};
use crate::{Batch, LinearModel, Result};

/// A sum of squares is then known to within about a quarter. One that came out at half its size
/// would double the slopes, and leave them no better than the mean.
const BUCKETS: usize = 32;
/// The streaming fit stands unless its loss is larger by this share of the variance, which is more
/// than the sketch's error.
const MARGIN: f64 = 0.25;

#[derive(Clone, Debug)]
pub(super) struct SortedSums {
    origin: Origin,
    moments: Moments,
    buckets: Vec<Products>,
    /// The targets of one bucket together.
    target_buckets: Vec<f64>,
}

/// How some slopes do on the rows, about their means.
struct Trial {
    /// `v'X'y`.
    product: f64,
    /// `|X v|²`.
    squares: f64,
}

impl Trial {
    fn best_multiple(&self) -> f64 {
        if self.squares > 0.0 { (self.product / self.squares).max(0.0) } else { 0.0 }
    }

    /// What a `multiple` of the slopes takes off `y'y`.
    fn gain(&self, multiple: f64) -> f64 {
        multiple * (2.0 * self.product - multiple * self.squares)
    }
}

impl SortedSums {
    pub fn new(model: &LinearModel, fit_intercept: bool) -> Self {
        let (columns, targets) = (model.columns(), model.targets());
        Self {
            origin: Origin::of(model),
            moments: Moments::new(columns, targets, fit_intercept),
            buckets: Products::zeros(BUCKETS, columns),
            target_buckets: vec![0.0; BUCKETS * targets],
        }
    }

    pub fn rows(&self) -> u64 {
        self.moments.rows
    }

    pub fn grow(&mut self, columns: usize) {
        self.origin.features.resize(columns, 0.0);
        self.moments.grow(columns);
        self.buckets.iter_mut().for_each(|bucket| bucket.sums.resize(columns, 0.0));
    }

    pub fn gather(&mut self, batch: Batch<'_>) -> Result<()> {
        self.origin.for_each_row(batch, |row| {
            let bits = scramble(self.moments.rows);
            let (bucket, sign) =
                (bits as usize % BUCKETS, if bits >> 63 == 0 { 1.0 } else { -1.0 });
            let factor = sign * row.weight.sqrt();
            self.moments.add_row(row);
            self.buckets[bucket].add_row(row, factor);
            let sums = &mut self.target_buckets[bucket * row.y.len()..];
            sums.iter_mut().zip(row.y).for_each(|(sum, y)| *sum += factor * y);
        })
    }

    /// Only the part of `X v` that is orthogonal to `y` is left to the sketch.
    fn trial(&self, centred: &Centred, t: usize, slopes: &[f64]) -> Trial {
        let (target, at_means) = (&centred.targets[t], dot(&centred.means, slopes));
        let product = dot(slopes, &target.products);
        let along = if target.squares > 0.0 { product / target.squares } else { 0.0 };
        let sums = self.target_buckets[t..].iter().step_by(centred.targets.len());
        let across = self.buckets.iter().zip(sums).map(|(bucket, sum)| {
            let fitted = dot(&bucket.sums, slopes) - bucket.total * at_means;
            (fitted - along * (sum - bucket.total * target.mean)).powi(2)
        });
        Trial { product, squares: along * product + across.sum::<f64>() }
    }

    /// A better fit than the `streaming` one, if that has plainly failed.
    pub fn correction(
        &self,
        streaming: &LinearModel,
        penalties: &[f64],
    ) -> Result<Option<LinearModel>> {
        let centred = self.moments.centred();
        let preconditioner = centred.preconditioner(penalties);
        let mut at_origin = vec![0.0; streaming.targets()];
        streaming.predict_into(Into::into(&self.origin.features), &mut at_origin)?;
        let (mut has_failed, mut slopes) = (false, Vec::new());
        for (t, target) in centred.targets.iter().enumerate() {
            let own = streaming.slopes_of(t);
            let from_sums: Vec<f64> =
                target.products.iter().zip(&preconditioner).map(|(q, m)| q * m).collect();
            let trials = [own, &from_sums].map(|slopes| (self.trial(&centred, t, slopes), slopes));
            let bias =
                (at_origin[t] - self.origin.targets[t]) + dot(&centred.means, own) - target.mean;
            let as_it_is = trials[0].0.gain(1.0) - centred.weight * bias * bias;
            let gains = trials.each_ref().map(|(trial, _)| trial.gain(trial.best_multiple()));
            let (best, direction) = &trials[usize::from(gains[1] > gains[0])];
            has_failed |= as_it_is < (gains[0].max(gains[1]) - MARGIN * target.squares).max(0.0);
            slopes.push(direction.iter().map(|v| best.best_multiple() * v).collect());
        }
        has_failed.then(|| centred.model(&self.origin, &slopes)).transpose()
    }

    #[cfg(feature = "save")]
    pub fn write(&self, out: &mut Writer<'_>) {
        self.origin.write(out);
        self.moments.write(out);
        Products::write(&self.buckets, out, "buckets");
        out.array("target_buckets", &[BUCKETS, self.origin.targets.len()], &self.target_buckets);
    }

    #[cfg(feature = "save")]
    pub fn read(state: Reader<'_>, settings: &super::Settings) -> Result<Self> {
        let (moments, origin) = (Moments::read(state, settings)?, Origin::read(state, settings)?);
        let buckets = Products::read(state, "buckets", BUCKETS, settings.columns)?;
        let target_buckets = state.array("target_buckets", &[BUCKETS, settings.targets])?;
        Ok(Self { origin, moments, buckets, target_buckets })
    }
}
