//! Method `reduced` on sparse rows. Its stored rows are folded into the diagonal.

use serde::Deserialize;

use super::Writer;
use super::wide::{Prior, Settings, Totals, Watchdog, parse, require, write_vector};
use crate::Result;

/// Column 0 is the intercept's.
#[derive(Deserialize)]
struct State {
    eta: f64,
    _threads: usize,
    belief: Belief,
    totals: Totals,
    columns: Vec<Column>,
    /// The slopes of the targets after the first, those of one column together.
    more_slopes: Vec<f64>,
    more_targets: usize,
    is_scaled: bool,
    stiffness: Stiffness,
    /// How many steps of forgetting there have been, and how many each column has had.
    epoch: u32,
    epochs: Vec<u32>,
    slots: Vec<Slot>,
    _next_slot: usize,
    _gram: Vec<f64>,
    /// Each slot's share of the steps that wait, target after target.
    shares: Vec<f64>,
    commons: Vec<Common>,
    /// The prior's mean for the first columns, the targets of one column together.
    anchor: Vec<f64>,
    watchdog: Watchdog,
}

#[derive(Deserialize)]
struct Belief {
    prior: Prior,
    gamma: f64,
    pass: f64,
    shards: f64,
    non_zeros: f64,
    reviewed: f64,
    weight: f64,
}

#[derive(Deserialize)]
struct Column {
    slope: f64,
    count: f64,
    scale: f64,
}

#[derive(Deserialize)]
struct Stiffness {
    strength: f64,
    _pull: f64,
    knee: f64,
    _recent: f64,
}

#[derive(Deserialize)]
struct Slot {
    /// Values and their columns.
    entries: Vec<(f64, u32)>,
    weight: f64,
    _size: f64,
}

#[derive(Deserialize)]
struct Common {
    column: u32,
    centre: f64,
    present: f64,
}

/// More stored rows than this were refused.
const MOST_SLOTS: usize = 1025;

pub(super) fn convert(state: &[u8], out: &mut Writer<'_>) -> Result<()> {
    let state: State = parse(state)?;
    let (width, targets, slots) =
        (state.columns.len(), state.totals.target_means.len(), state.slots.len());
    let mut entries = state.slots.iter().flat_map(|slot| &slot.entries);
    require(
        width > 0
            && (1..=MOST_SLOTS).contains(&slots)
            && targets.checked_sub(1) == Some(state.more_targets)
            && state.more_slopes.len() == width * state.more_targets
            && state.shares.len() == slots * targets
            && entries.all(|&(_, column)| (column as usize) < width)
            && state.commons.iter().all(|common| common.column > 0),
    )?;
    let Belief { prior, gamma, .. } = state.belief;
    Settings { memory: slots - 1, prior, gamma, eta: state.eta }.write::<f64>(&state.totals, out);
    out.value("pass", state.belief.pass);
    out.value("shards", state.belief.shards);
    out.value("non_zeros", state.belief.non_zeros);
    out.value("reviewed_rows", state.belief.reviewed);
    out.value("unforgotten_weight", state.belief.weight);
    out.value("target_size", state.watchdog.target_size());

    let slopes: Vec<Vec<f64>> = (0..targets).map(|target| state.slopes(target)).collect();
    let origins = state.totals.target_means.iter().zip(&slopes);
    write_vector(out, "at_centres", origins.map(|([origin, _], slopes)| origin + slopes[0]));
    out.rows("slopes", &[targets, width - 1], slopes.iter().map(|slopes| &slopes[1..]));
    if !state.anchor.is_empty() {
        let start = |target| (1..width).map(|j| state.start(j, target)).collect::<Vec<_>>();
        out.rows("warm_start", &[targets, width - 1], (0..targets).map(start));
    }
    let counts = state.counts();
    out.value("intercept_count", counts[0]);
    out.array("counts", &[width - 1], &counts[1..]);
    write_vector(out, "scales", state.columns[1..].iter().map(|column| column.scale));
    let commons = state.commons.iter();
    out.rows("centred", &[commons.len()], commons.clone().map(|common| [common.column - 1]));
    write_vector(out, "centres", commons.clone().map(|common| common.centre));
    write_vector(out, "present", commons.map(|common| common.present));
    Ok(())
}

impl State {
    fn start(&self, column: usize, target: usize) -> f64 {
        self.anchor.get(column * (self.more_targets + 1) + target).copied().unwrap_or(0.0)
    }

    fn precision(&self, j: usize) -> f64 {
        let (Column { count, scale, .. }, Stiffness { strength, knee, .. }) =
            (&self.columns[j], &self.stiffness);
        let prior = if j == 0 { 1e-3 * strength } else { *strength };
        scale * (count.min(knee + 0.3 * count) + prior) + 1e-290
    }

    /// With their start, and the steps that wait with the stored rows.
    fn slopes(&self, target: usize) -> Vec<f64> {
        let settled = |j: usize| match target {
            0 => self.columns[j].slope,
            _ => self.more_slopes[j * self.more_targets + target - 1],
        };
        let mut slopes: Vec<f64> =
            (0..self.columns.len()).map(|j| settled(j) + self.start(j, target)).collect();
        for (slot, share) in self.slots.iter().zip(&self.shares[target * self.slots.len()..]) {
            for &(value, j) in &slot.entries {
                slopes[j as usize] += share * value / self.precision(j as usize);
            }
        }
        slopes
    }

    /// Up to date with forgetting, and with the stored rows.
    fn counts(&self) -> Vec<f64> {
        let forgetting = self.totals.forgetting;
        let step_rows =
            if self.is_scaled { ((1.0 - 0.97) / (1.0 - forgetting)).floor().max(1.0) } else { 1.0 };
        let owed =
            |&epoch: &u32| forgetting.powf(step_rows * f64::from(self.epoch.wrapping_sub(epoch)));
        let count =
            |(j, column): (usize, &Column)| column.count * self.epochs.get(j).map_or(1.0, owed);
        let mut counts: Vec<f64> = self.columns.iter().enumerate().map(count).collect();
        for slot in &self.slots {
            for &(value, j) in &slot.entries {
                counts[j as usize] +=
                    slot.weight * if self.is_scaled { 1.0 } else { value * value };
            }
        }
        counts
    }
}
