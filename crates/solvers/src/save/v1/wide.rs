//! What the three wide methods had in common.

use serde::Deserialize;

use super::{Writer, damaged};
use crate::Result;

/// `f64` or `f32`.
pub(super) trait Float: Copy + Into<f64> + for<'a> Deserialize<'a> {
    const NAME: &str;
    const EPSILON: f64;

    /// `bytes` are little-endian, and as many as the type has.
    fn from_bytes(bytes: &[u8]) -> f64;
}

macro_rules! floats {
    ($($T:ident)*) => {$(
        impl Float for $T {
            const NAME: &str = stringify!($T);
            const EPSILON: f64 = $T::EPSILON as f64;

            fn from_bytes(bytes: &[u8]) -> f64 {
                bytes.try_into().map_or($T::NAN, $T::from_le_bytes).into()
            }
        }
    )*};
}
floats!(f64 f32);

#[derive(Deserialize)]
pub(super) enum ByPrecision<Double, Single> {
    F64(Double),
    F32(Single),
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
pub(super) enum Prior {
    Scaled,
    Identity,
}

#[derive(Deserialize)]
pub(super) struct Totals {
    pub fit_intercept: bool,
    pub forgetting: f64,
    pub rows: u64,
    pub weight: f64,
    pub target_means: Vec<[f64; 2]>,
}

#[derive(Deserialize)]
pub(super) struct Centre<T> {
    pub columns: usize,
    origin: Vec<T>,
    offset: Vec<T>,
    pub totals: Totals,
}

#[derive(Deserialize)]
pub(super) struct Watchdog {
    largest_target: f64,
    _strikes: u32,
}

pub(super) struct Settings {
    pub memory: usize,
    pub prior: Prior,
    pub gamma: f64,
    pub eta: f64,
}

/// The whole of a solver's state.
pub(super) fn parse<'a, T: Deserialize<'a>>(mut state: &'a [u8]) -> Result<T> {
    let solver = super::take(&mut state)?;
    require(state.is_empty()).map(|()| solver)
}

pub(super) fn require(fits: bool) -> Result<()> {
    if fits { Ok(()) } else { Err(damaged()) }
}

pub(super) fn write_vector(out: &mut Writer<'_>, name: &str, values: impl Iterator<Item = f64>) {
    let values: Vec<f64> = values.collect();
    out.array(name, &[values.len()], &values);
}

/// The largest power of two that is no larger, or 0.
pub(super) fn magnitude(value: f64) -> f64 {
    f64::from_bits(value.to_bits() & f64::INFINITY.to_bits())
}

/// The rounded sum, and what the rounding left out.
fn exact_sum(a: f64, b: f64) -> [f64; 2] {
    let sum = a + b;
    let part = sum - a;
    [sum, (a - (sum - part)) + (b - part)]
}

impl Watchdog {
    pub fn target_size(&self) -> f64 {
        magnitude(self.largest_target)
    }
}

impl Settings {
    pub fn write<T: Float>(&self, totals: &Totals, out: &mut Writer<'_>) {
        out.value("memory", self.memory);
        out.value("prior", if self.prior == Prior::Scaled { "scaled" } else { "identity" });
        out.value("gamma", self.gamma);
        out.value("eta", self.eta);
        out.value("precision", T::NAME);
        out.value("fit_intercept", totals.fit_intercept);
        out.value("forgetting", totals.forgetting);
        out.value("rows", totals.rows);
        out.value("weight", totals.weight);
    }
}

impl<T: Float> Centre<T> {
    pub fn write(&self, out: &mut Writer<'_>) -> Result<()> {
        let targets = self.totals.target_means.iter().map(|&[a, b]| exact_sum(a, b));
        out.rows("target_means", &[targets.len(), 2], targets);
        if self.totals.fit_intercept {
            require(self.columns <= self.origin.len().min(self.offset.len()))?;
            let mean = |j: usize| exact_sum(self.origin[j].into(), self.offset[j].into());
            out.rows("means", &[self.columns, 2], (0..self.columns).map(mean));
        }
        Ok(())
    }
}
