//! Numeric columns that are probably dates which a spreadsheet has saved as numbers.

use std::cell::LazyCell;
use std::ops::Range;

use super::date::SERIAL_DATES;
use super::variables::Role;
use super::{Design, Key};
use crate::LinearModel;

/// The serial numbers of the days from 1954 to 2119.
const SERIAL_NUMBERS: Range<f64> = 20_000.0..80_000.0;

impl Design {
    /// A date is left out, but its serial number gets a slope, as users of a formula may well want.
    /// The model's origin stands for the columns' means.
    pub fn serial_date_notes(&self, model: impl FnOnce() -> Option<LinearModel>) -> Vec<String> {
        let model = LazyCell::new(model);
        let note = |(name, &role): (&String, &Role)| {
            let is_suspect =
                role == Role::Number && self.request.formula.is_none() && is_named_as_date(name);
            let column = is_suspect.then(|| self.columns.find(Key::Name(name)))??;
            SERIAL_NUMBERS.contains(model.as_ref()?.origin().get(column as usize)?).then(|| {
                format!("column {name:?} is fitted as a number, but {SERIAL_DATES}; `ignore` leaves it out")
            })
        };
        self.variables.iter().filter_map(note).collect()
    }
}

fn is_named_as_date(name: &str) -> bool {
    let is_date = |word: &str| ["date", "day"].iter().any(|it| word.eq_ignore_ascii_case(it));
    name.contains("Date") || name.split(|letter: char| !letter.is_alphabetic()).any(is_date)
}
