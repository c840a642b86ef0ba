//! The first pass of an exact fit: it checks the rows, and finds the scales and where to start.

use super::search::COLUMNS_PER_PASS;
use crate::glm::moments::Moments;
use crate::glm::{Settings, kept_rows};
#[cfg(feature = "save")]
use crate::save::{Reader, Writer};
use crate::{Batch, Family, Result};

/// In a gradient pass, a row costs so many entries besides its own, and an entry so many of the p³
/// products that a factor takes.
const ENTRIES_A_ROW: f64 = 16.0;
const PRODUCTS_AN_ENTRY: f64 = 8.0;
const COSTLY_PASSES: f64 = 32.0;
/// Up to this width a factor takes a few milliseconds at most.
const FEW_COLUMNS: f64 = 256.0;

#[derive(Clone, Debug)]
pub(in crate::glm) struct Survey {
    pub moments: Moments,
    /// Weighted sums of the target, of the offset, and of what scales the mean under a log link.
    targets: f64,
    offsets: f64,
    exposures: f64,
    /// Weighted sums of [`Family::loss_at_target`] and [`Family::log_likelihood_constant`].
    pub least_loss: f64,
    pub constant: f64,
    pub squared_weights: f64,
    pub has_offsets: bool,
    pub is_sparse: bool,
    /// Whether the rows are in shards. A pass then costs more than its arithmetic.
    pub is_merged: bool,
}

impl Survey {
    pub fn new(settings: &Settings, columns: usize) -> Self {
        Self {
            moments: Moments::new(columns, settings.fit_intercept),
            targets: 0.0,
            offsets: 0.0,
            exposures: 0.0,
            least_loss: 0.0,
            constant: 0.0,
            squared_weights: 0.0,
            has_offsets: false,
            is_sparse: false,
            is_merged: false,
        }
    }

    pub fn add(&mut self, settings: &Settings, batch: Batch<'_>) -> Result<()> {
        let result = self.moments.add(settings.level, batch);
        let Self { mut targets, mut offsets, mut exposures, .. } = *self;
        let Self { mut least_loss, mut constant, mut squared_weights, .. } = *self;
        let family = settings.family;
        for (row, &y) in batch.targets[..kept_rows(batch, &result)].iter().enumerate() {
            let weight = batch.weights.map_or(1.0, |weights| weights[row]);
            let offset = batch.offsets.map_or(0.0, |offsets| offsets[row]);
            let exposure =
                if offset == 0.0 || family == Family::Binomial { 1.0 } else { offset.exp() };
            // The intercept that fits best alone is the link of `targets / exposures`.
            let (y_part, exposure_part) =
                if family.is_canonical() { (y, exposure) } else { (y / exposure, 1.0) };
            targets += weight * y_part;
            exposures += weight * exposure_part;
            offsets += weight * offset;
            least_loss += weight * family.loss_at_target(y);
            constant += weight * family.log_likelihood_constant(y);
            squared_weights += weight * weight;
        }
        (self.targets, self.offsets, self.exposures) = (targets, offsets, exposures);
        (self.least_loss, self.constant, self.squared_weights) =
            (least_loss, constant, squared_weights);
        self.has_offsets |= batch.offsets.is_some();
        self.is_sparse |= batch.rows.columns().is_none();
        result
    }

    /// Whether a Newton pass costs as much as dozens of gradient passes, of which it may take any number.
    pub fn is_newton_costly(&self, settings: &Settings) -> bool {
        let (rows, columns) = (self.moments.rows, self.moments.columns() as f64);
        let entries = if self.is_sparse { self.moments.activity() } else { columns };
        let of_factor = columns.powi(3) / (rows * (entries + ENTRIES_A_ROW) * PRODUCTS_AN_ENTRY);
        let is_free =
            !self.is_merged && settings.passes.is_none() && !self.is_one_sided(settings.family);
        is_free && columns > FEW_COLUMNS && entries / COLUMNS_PER_PASS + of_factor > COSTLY_PASSES
    }

    /// The weight of one observation. Weights above 1 may count repeated rows.
    pub fn unit(&self) -> f64 {
        self.moments.mean_weight().min(1.0)
    }

    /// The weighted sum of the targets, in observations.
    pub fn events(&self) -> f64 {
        self.targets / self.unit()
    }

    /// Whether every target is at the same end of the family's range.
    pub fn is_one_sided(&self, family: Family) -> bool {
        family.link(self.targets / self.exposures).is_infinite()
    }

    /// The best intercept with no slopes; only near it for the binomial family with offsets.
    pub fn null_intercept(&self, family: Family) -> f64 {
        if self.exposures == 0.0 {
            return 0.0;
        }
        let link =
            family.starting_link(self.targets / self.exposures, self.exposures / self.unit());
        if family == Family::Binomial { link - self.offsets / self.exposures } else { link }
    }

    /// The survey of the same rows with `1 − target`, or else with targets of 0.
    pub fn relabelled(&self, complement: bool) -> Self {
        Self {
            targets: if complement { self.exposures - self.targets } else { 0.0 },
            ..self.clone()
        }
    }

    pub fn merge(&mut self, other: &Self) {
        self.is_merged |= self.moments.rows > 0.0 && other.moments.rows > 0.0 || other.is_merged;
        self.moments.merge(&other.moments);
        self.targets += other.targets;
        self.offsets += other.offsets;
        self.exposures += other.exposures;
        self.least_loss += other.least_loss;
        self.constant += other.constant;
        self.squared_weights += other.squared_weights;
        self.has_offsets |= other.has_offsets;
        self.is_sparse |= other.is_sparse;
    }

    pub fn remapped(&self, columns: usize, positions: &[u32]) -> Self {
        Self { moments: self.moments.remapped(columns, positions), ..*self }
    }

    #[cfg(feature = "save")]
    pub fn snapshot(&self, out: &mut Writer<'_>) {
        out.section("columns", |out| self.moments.snapshot(out));
        let Self { targets, offsets, exposures, least_loss, constant, squared_weights, .. } = *self;
        out.array(
            "sums",
            &[6],
            &[targets, offsets, exposures, least_loss, constant, squared_weights],
        );
        out.value("has_offsets", self.has_offsets);
        out.value("sparse", self.is_sparse);
        out.value("merged", self.is_merged);
    }

    #[cfg(feature = "save")]
    pub fn restore(state: Reader<'_>, settings: &Settings, columns: usize) -> Result<Self> {
        let sums = state.array::<f64>("sums", &[6])?;
        Ok(Self {
            moments: Moments::restore(state.section("columns")?, columns, settings.fit_intercept)?,
            targets: sums[0],
            offsets: sums[1],
            exposures: sums[2],
            least_loss: sums[3],
            constant: sums[4],
            squared_weights: sums[5],
            has_offsets: state.value("has_offsets")?,
            is_sparse: state.value("sparse")?,
            is_merged: state.value("merged")?,
        })
    }
}
