//! The columns that `predict` writes for a classifier.

use ksgd::csv_field;

use crate::kept::Starts;

/// The likeliest class, and then the probability of each, in place of a line's predictions.
pub struct ClassColumns {
    labels: Vec<String>,
    /// The labels as cells.
    cells: Vec<String>,
}

impl ClassColumns {
    pub const CLASS: &str = "class";

    pub fn new(labels: Vec<String>) -> Self {
        // A sign does not make a formula of a number.
        let cell = |label: &String| {
            if label.parse::<f64>().is_ok() { label.clone() } else { csv_field(label).into() }
        };
        Self { cells: labels.iter().map(cell).collect(), labels }
    }

    pub fn names(&self) -> impl Iterator<Item = String> {
        self.labels.iter().map(|label| format!("probability_{label}"))
    }

    /// Rewrites lines of `fields` numbers that start with the model's predictions. A skipped row
    /// has no class.
    pub fn rewrite(&self, starts: &Starts, values: &[f64], fields: usize) -> (Starts, Vec<f64>) {
        let (count, mut numbers) = (self.labels.len(), Vec::new());
        let classes = values.chunks(fields).map(|line| {
            let first = numbers.len();
            numbers.extend((count == 2).then(|| 1.0 - line[0]).iter().chain(line));
            let shares = &numbers[first..][..count];
            let likeliest = (1..count)
                .fold(0, |best, class| if shares[class] > shares[best] { class } else { best });
            if line[0].is_nan() { "" } else { self.cells[likeliest].as_str() }
        });
        (starts.followed_by(classes), numbers)
    }
}
