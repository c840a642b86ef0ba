//! The parts of a snapshot that the wide methods share.

use ksgd_kernels::triangle::two_sum;

use super::prior::BasePrior;
use super::settings::Settings;
use crate::numeric::centre::{Centre, Totals};
use crate::save::{Reader, Writer, damaged};
use crate::{Element, Precision, Prior, Result};

/// More rows than this could overflow their count in a merge.
const MOST_ROWS: u64 = 1 << 60;

const PRIORS: [(&str, Prior); 2] = [("scaled", Prior::Scaled), ("identity", Prior::Identity)];
const PRECISIONS: [(&str, Precision); 2] = [("f64", Precision::F64), ("f32", Precision::F32)];

fn named<T: Copy>(choices: [(&str, T); 2], name: &str) -> Result<T> {
    choices.iter().find(|choice| choice.0 == name).map(|choice| choice.1).ok_or_else(damaged)
}

impl Settings {
    pub(super) fn write(&self, out: &mut Writer<'_>) {
        out.value("memory", self.memory);
        out.value("prior", PRIORS[self.prior as usize].0);
        out.value("gamma", self.gamma);
        out.value("alpha", self.alpha);
        out.value("eta", self.eta);
        out.value("fit_intercept", self.fit_intercept);
        out.value("forgetting", self.forgetting);
        out.value("precision", PRECISIONS[self.precision as usize].0);
    }

    /// Returns the slopes too, whose shape is the model's. The solver's constructor checks the rest.
    pub(super) fn read(state: Reader<'_>) -> Result<(Self, Vec<f64>)> {
        let [targets, columns] = state.shape("slopes")?;
        let slopes = state.array("slopes", &[targets, columns])?;
        let settings = Self {
            columns,
            targets,
            memory: state.value("memory")?,
            prior: named(PRIORS, state.value("prior")?)?,
            gamma: state.value("gamma")?,
            alpha: if state.has("alpha") { size(state, "alpha")? } else { 0.0 },
            eta: state.value("eta")?,
            fit_intercept: state.value("fit_intercept")?,
            forgetting: state.value("forgetting")?,
            precision: named(PRECISIONS, state.value("precision")?)?,
        };
        if targets > 0 { Ok((settings, slopes)) } else { Err(damaged()) }
    }

    /// The prior's mean, if it is not 0.
    pub(super) fn read_warm_start(&self, state: Reader<'_>) -> Result<Option<Vec<f64>>> {
        let read = || state.array("warm_start", &[self.targets, self.columns]);
        state.has("warm_start").then(read).transpose()
    }
}

impl BasePrior {
    pub(super) fn write(&self, out: &mut Writer<'_>) {
        out.value("pass", self.pass);
        out.value("shards", self.shards);
    }

    pub(super) fn read(&mut self, state: Reader<'_>, settings: &Settings) -> Result<()> {
        self.alpha = settings.alpha;
        (self.pass, self.shards) = (state.value("pass")?, state.value("shards")?);
        let counts = 1.0..MOST_ROWS as f64;
        if counts.contains(&self.pass) && counts.contains(&self.shards) {
            Ok(())
        } else {
            Err(damaged())
        }
    }
}

/// A number that is not negative.
pub(super) fn size(state: Reader<'_>, name: &str) -> Result<f64> {
    state.value(name).and_then(|size| if size >= 0.0 { Ok(size) } else { Err(damaged()) })
}

/// A count of rows or passes.
pub(super) fn count(state: Reader<'_>, name: &str) -> Result<u64> {
    state.value(name).and_then(|count| if count <= MOST_ROWS { Ok(count) } else { Err(damaged()) })
}

/// A vector of numbers that are not negative.
pub(super) fn sizes(state: Reader<'_>, name: &str, length: usize) -> Result<Vec<f64>> {
    state.sizes(name, &[length])
}

pub(super) fn write_vector(out: &mut Writer<'_>, name: &str, values: impl Iterator<Item = f64>) {
    let values: Vec<f64> = values.collect();
    out.array(name, &[values.len()], &values);
}

/// The largest power of two that is no larger, or 0. It tells a value's size and hides the value.
pub(super) fn magnitude(value: f64) -> f64 {
    f64::from_bits(value.to_bits() & f64::INFINITY.to_bits())
}

pub(super) fn write_counts(out: &mut Writer<'_>, totals: &Totals) {
    out.value("rows", totals.rows);
    out.value("weight", totals.weight);
}

pub(super) fn read_counts(state: Reader<'_>, totals: &mut Totals) -> Result<()> {
    (totals.rows, totals.weight) = (count(state, "rows")?, size(state, "weight")?);
    Ok(())
}

/// Each mean is a pair: the nearest number, and what that leaves out. The origin in memory is the
/// first row, which must not be saved.
pub(crate) fn write_totals(out: &mut Writer<'_>, totals: &Totals) {
    write_counts(out, totals);
    let targets = totals.target_means.iter().map(|&[origin, offset]| two_sum(origin, offset));
    out.rows("target_means", &[totals.targets(), 2], targets);
}

pub(crate) fn read_totals(state: Reader<'_>, totals: &mut Totals) -> Result<()> {
    let targets = state.array("target_means", &[totals.targets(), 2])?;
    totals.target_means.as_flattened_mut().copy_from_slice(&targets);
    read_counts(state, totals)
}

pub(crate) fn write_centre<T: Element>(out: &mut Writer<'_>, centre: &Centre<T>) {
    write_totals(out, &centre.totals);
    if centre.totals.fit_intercept {
        let mean = |j: usize| two_sum(centre.origin[j].to_f64(), centre.offset[j].to_f64());
        out.rows("means", &[centre.columns, 2], (0..centre.columns).map(mean));
    }
}

pub(crate) fn read_centre<T: Element>(state: Reader<'_>, centre: &mut Centre<T>) -> Result<()> {
    read_totals(state, &mut centre.totals)?;
    if centre.totals.fit_intercept {
        for (j, mean) in state.array::<f64>("means", &[centre.columns, 2])?.chunks(2).enumerate() {
            centre.origin[j] = T::from_f64(mean[0]);
            centre.offset[j] = T::from_f64((mean[0] - centre.origin[j].to_f64()) + mean[1]);
        }
    }
    Ok(())
}
