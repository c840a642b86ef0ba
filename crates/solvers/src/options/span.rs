//! Lengths of time.

use std::fmt;
use std::str::FromStr;

use crate::Error;

/// Each unit's seconds. Months and years have no one length.
const UNITS: [(&str, f64); 8] = [
    ("w", 604_800.0),
    ("d", 86_400.0),
    ("h", 3_600.0),
    ("min", 60.0),
    ("m", 60.0),
    ("s", 1.0),
    ("ms", 1e-3),
    ("us", 1e-6),
];

/// A length of time, such as `30d`, `1h30m` or `2.5`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Span {
    /// For a column of dates.
    Seconds(f64),
    /// For a column of numbers, in its own units.
    Units(f64),
}

impl Span {
    /// The number, in whichever unit.
    pub fn length(self) -> f64 {
        let (Self::Seconds(length) | Self::Units(length)) = self;
        length
    }
}

impl FromStr for Span {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        if let Ok(number) = text.parse() {
            return Ok(Self::Units(number));
        }
        let (mut rest, mut seconds) = (text.trim(), None);
        while let Some(start) = rest.find(char::is_alphabetic) {
            let end = rest[start..]
                .find(|c: char| !c.is_alphabetic())
                .map_or(rest.len(), |end| start + end);
            let unit = UNITS.iter().find(|(name, _)| *name == &rest[start..end]);
            let Some((number, (_, unit))) = rest[..start].trim().parse::<f64>().ok().zip(unit)
            else {
                break;
            };
            (rest, seconds) = (&rest[end..], Some(seconds.unwrap_or(0.0) + number * unit));
        }
        seconds.filter(|_| rest.is_empty()).map(Self::Seconds).ok_or_else(|| {
            Error::option(
                "time",
                format!("{text:?} is no span; use w, d, h, min, s, ms or us, as in 30d"),
            )
        })
    }
}

impl fmt::Display for Span {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Units(length) => write!(formatter, "{length}"),
            Self::Seconds(seconds) => {
                let whole = UNITS[1..4].iter().find(|(_, unit)| seconds % unit == 0.0);
                let (name, unit) = whole.unwrap_or(&("s", 1.0));
                write!(formatter, "{}{name}", seconds / unit)
            }
        }
    }
}
