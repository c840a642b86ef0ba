//! The two scales on which a ridge penalty can act: standardised columns, or the columns as they are.

use crate::exact::Moments;

/// Two halves disagree on a column if one has this many times the other's variance.
const DISAGREEMENT: f64 = 10.0;
/// A penalty on raw columns stays within the limit of `alpha` if their mean variance is in this range.
const USUAL_VARIANCES: std::ops::Range<f64> = 1e-100..1e100;

/// What each column is divided by before the penalty acts.
#[derive(Clone, Debug)]
pub(crate) struct Scaling {
    /// 0 for a column that does not vary. The others then have a mean variance of 1.
    pub(super) scales: Vec<f64>,
    /// A penalty as it is reported, over the same penalty on the scaled columns.
    pub(super) unit: f64,
    pub is_raw: bool,
    weight: f64,
}

impl Scaling {
    /// By the first so many columns' standard deviations; without an intercept, their root mean squares.
    pub fn standard(moments: &Moments, columns: usize) -> Self {
        let weight = if moments.weight > 0.0 { moments.weight } else { 1.0 };
        let scales = (0..columns).map(|j| moments.spread(j) / weight.sqrt()).collect();
        Self { scales, unit: 1.0, is_raw: false, weight }
    }

    /// As a fit of other rows would scale them. Spreads that took in the held-out rows would shrink
    /// the slopes of just the columns in which those lie far out, and hide their errors.
    pub(super) fn for_rows(&self, moments: &Moments) -> Self {
        if self.is_raw { self.clone() } else { Self::standard(moments, self.scales.len()) }
    }

    /// One scale for all these columns.
    pub fn raw(&self) -> Option<Self> {
        let varying = self.scales.iter().filter(|&&scale| scale > 0.0);
        let unit = varying.clone().map(|sd| sd * sd).sum::<f64>() / varying.count() as f64;
        let scales = self.scales.iter().map(|&sd| if sd > 0.0 { unit.sqrt() } else { 0.0 });
        let raw = Self { scales: scales.collect(), unit, is_raw: true, ..*self };
        USUAL_VARIANCES.contains(&unit).then_some(raw)
    }

    /// Whether a few rows hold up some column. Its spread then says little of the next row, and
    /// standardising can inflate it without bound.
    pub(super) fn is_unreliable(&self, halves: [&Moments; 2]) -> bool {
        (0..self.scales.len()).any(|j| {
            let [first, second] = halves.map(|half| half.spread(j).powi(2) / half.weight);
            first.max(second) > DISAGREEMENT * first.min(second)
        })
    }

    /// Eight penalties a decade, from one that leaves almost nothing to one that changes nothing.
    pub fn alphas(&self) -> impl Iterator<Item = f64> + use<> {
        let usual = self.weight * self.unit;
        (-80..=40).rev().map(move |step| usual * 10_f64.powf(f64::from(step) / 8.0))
    }
}
