//! Linear and logarithmic axes behind one coordinate type.

use std::ops::Range;

use plotters::coord::ranged1d::{KeyPointHint, NoDefaultFormatting, ValueFormatter};
use plotters::coord::types::RangedCoordf64;
use plotters::prelude::Ranged;

/// Beyond this size, the width of a linear axis could overflow.
const LARGEST: f64 = 1e300;

/// A labelled axis that spans its data.
#[derive(Clone, Debug)]
pub struct Axis {
    pub(crate) label: String,
    log: bool,
    limit: Option<f64>,
}

impl Axis {
    /// A linear axis.
    pub fn linear(label: impl Into<String>) -> Self {
        Self { label: label.into(), log: false, limit: None }
    }

    /// A logarithmic axis, which shows only positive values.
    pub fn log(label: impl Into<String>) -> Self {
        Self { log: true, ..Self::linear(label) }
    }

    /// The same vertical axis, with lines cut off where they rise past `limit`.
    #[must_use]
    pub fn up_to(self, limit: f64) -> Self {
        Self { limit: Some(limit), ..self }
    }

    /// Where `value` lies along the axis, if anywhere.
    pub(crate) fn place(&self, value: f64) -> Option<f64> {
        let place = if self.log { value.log10() } else { value };
        (place.abs() < LARGEST).then_some(place)
    }

    pub(crate) fn span(&self, places: impl Iterator<Item = f64>) -> Span {
        let ends = places.map(|place| (place, place)).reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)));
        let (low, high) = ends.unwrap_or((0.0, 1.0));
        let limit = self.limit.and_then(|limit| self.place(limit)).filter(|&limit| limit > low);
        let high = high.min(limit.unwrap_or(high));
        let flat = high - low <= (1e-4 * high.abs()).max(1.0 / LARGEST);
        let margin = if flat { 0.1 * high.abs().max(1.0) } else { 0.02 * (high - low) };
        Span { log: self.log, low: low - margin, high: high + margin }
    }
}

/// The places that an axis covers.
#[derive(Clone)]
pub(crate) struct Span {
    log: bool,
    low: f64,
    high: f64,
}

impl Span {
    fn linear(&self) -> RangedCoordf64 {
        self.range().into()
    }

    /// The parts of a line that lie below the top of this vertical span.
    pub fn visible_pieces(&self, line: &[(f64, f64)]) -> Vec<Vec<(f64, f64)>> {
        let mut pieces = vec![Vec::new()];
        for (index, &(x, y)) in line.iter().enumerate() {
            let (from_x, from_y) = line[index.saturating_sub(1)];
            let last = pieces.len() - 1;
            if (from_y > self.high) != (y > self.high) {
                let share = (self.high - from_y) / (y - from_y);
                pieces[last].push((from_x + share * (x - from_x), self.high));
            }
            if y <= self.high {
                pieces[last].push((x, y));
            } else {
                pieces.push(Vec::new());
            }
        }
        pieces.retain(|piece| !piece.is_empty());
        pieces
    }
}

impl Ranged for Span {
    type FormatOption = NoDefaultFormatting;
    type ValueType = f64;

    fn map(&self, value: &f64, limit: (i32, i32)) -> i32 {
        self.linear().map(value, limit)
    }

    fn key_points<Hint: KeyPointHint>(&self, hint: Hint) -> Vec<f64> {
        let (most, decades) = (hint.max_num_points(), self.high - self.low);
        if !self.log {
            return self.linear().key_points(most);
        }
        if decades < 1.0 {
            let power = self.low.floor();
            let values = 10_f64.powf(self.low - power)..10_f64.powf(self.high - power);
            let ticks = RangedCoordf64::from(values).key_points(most);
            return ticks.into_iter().map(|value| value.log10() + power).collect();
        }
        let digits: &[f64] = if decades < 3.0 { &[1.0, 2.0, 5.0] } else { &[1.0] };
        let powers = (self.low.floor() as i32..=self.high as i32).step_by(decades as usize / 9 + 1);
        let ticks =
            powers.flat_map(|power| digits.iter().map(move |x| x.log10() + f64::from(power)));
        ticks.filter(|tick| most > 0 && self.range().contains(tick)).collect()
    }

    fn range(&self) -> Range<f64> {
        self.low..self.high
    }
}

impl ValueFormatter<f64> for Span {
    fn format_ext(&self, place: &f64) -> String {
        let value = match *place {
            place if self.log => 10_f64.powf(place),
            // The steps that lead to the tick at 0 are rounded.
            place if place.abs() < 1e-9 * (self.high - self.low) => 0.0,
            place => place,
        };
        let rounded: f64 = format!("{value:.5e}").parse().unwrap_or(value);
        let plain = rounded == 0.0 || (1e-3..1e6).contains(&rounded.abs());
        if plain { format!("{rounded}") } else { format!("{rounded:e}") }
    }
}
