//! A model's summary, as it is printed.

use ksgd::Summary;

pub fn of(summary: &Summary, as_json: bool) -> String {
    if as_json { summary.to_json() + "\n" } else { format!("{summary}\n") }
}
