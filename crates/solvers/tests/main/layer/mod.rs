//! `Regression`, saving, and the claims that hold for every method.

mod auto;
mod claims;
#[cfg(feature = "save")]
mod fixtures;
mod options;
mod regression;
#[cfg(feature = "save")]
mod saving;

use std::ops::Range;

use ksgd::{Batch, Error, Method, Options, Regression, Solver, SparseRows};
use ksgd_testdata::Table;
use ksgd_testdata::assert_close;

use crate::tables::{batch, fit_of};

/// The options that give a method another kind of state.
const VARIANTS: [&[(&str, &str)]; 9] = [
    &[],
    &[("fit_intercept", "false")],
    &[("precision", "f32")],
    &[("forgetting", "0.98")],
    &[("window", "30")],
    &[("alpha", "0.5")],
    &[("alpha", "auto")],
    &[("memory", "3")],
    &[("prior", "identity")],
];

/// A method, its options and the kind of rows that it gets.
#[derive(Clone)]
struct Mode {
    options: Options,
    sparse: bool,
}

impl std::fmt::Display for Mode {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "{}", self.options.method)?;
        for (name, text) in self.options.changed().iter().filter(|(name, _)| *name != "method") {
            write!(formatter, "-{name}={text}")?;
        }
        formatter.write_str(if self.sparse { "-sparse" } else { "" })
    }
}

/// Every method with every variant that it honours, on dense and on sparse rows.
fn modes() -> Vec<Mode> {
    let mut modes = Vec::new();
    for &method in Method::ALL {
        for (variant, sparse) in VARIANTS.iter().flat_map(|&v| [(v, false), (v, true)]) {
            let mut options = Options::of(method);
            variant.iter().for_each(|(name, text)| options.set(name, text).unwrap());
            let mode = Mode { options, sparse };
            let first_row = Regression::new(mode.options.clone())
                .and_then(|_| mode.learn(&mut mode.model(1), &ksgd_testdata::line(), 0..1));
            match first_row {
                Err(Error::InvalidOption { .. }) if !variant.is_empty() => {}
                result => modes.push(result.map(|_| mode).unwrap()),
            }
        }
    }
    modes
}

/// The modes in which no option but the method is set.
fn default_modes() -> impl Iterator<Item = Mode> {
    modes().into_iter().filter(|mode| mode.options == Options::of(mode.options.method))
}

impl Mode {
    /// A model whose columns are named `x0`, `x1`, ...
    fn model(&self, columns: usize) -> Regression {
        let mut model = Regression::new(self.options.clone()).unwrap();
        model.add_columns((0..columns).map(|column| format!("x{column}"))).unwrap();
        model
    }

    /// Lends some rows of `table` in this mode's form.
    fn with_batch<T>(&self, table: &Table, rows: Range<usize>, work: impl FnOnce(Batch) -> T) -> T {
        if !self.sparse {
            return work(batch(table).slice(rows));
        }
        let (mut offsets, mut entries) = (vec![0], (Vec::new(), Vec::new()));
        for row in rows.clone() {
            entries.extend((0_u32..).zip(table.row(row).iter().copied()).filter(|e| e.1 != 0.0));
            offsets.push(entries.0.len());
        }
        work(Batch::new(SparseRows::new(&offsets, &entries.0, &entries.1).unwrap(), &table.y[rows]))
    }

    /// Learns some rows, and returns their predictions from before.
    fn learn(
        &self,
        model: &mut Regression,
        table: &Table,
        rows: Range<usize>,
    ) -> ksgd::Result<Vec<f64>> {
        let mut predictions = vec![0.0; rows.len()];
        self.with_batch(table, rows, |batch| model.learn_into(batch, Some(&mut predictions)))?;
        Ok(predictions)
    }

    /// Learns some rows with no predictions, which lets `full` work in blocks.
    fn learn_blind(
        &self,
        model: &mut Regression,
        table: &Table,
        rows: Range<usize>,
    ) -> ksgd::Result<()> {
        self.with_batch(table, rows, |batch| model.learn_batch(batch))
    }
}

/// Checks a claim in each mode, and reports all that break it.
fn check_each(modes: impl IntoIterator<Item = Mode>, claim: impl Fn(&Mode)) {
    let breaks = |mode: &Mode| {
        std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| claim(mode)))
            .inspect_err(|_| eprintln!("    in mode {mode}"))
            .is_err()
    };
    let broken: Vec<_> = modes.into_iter().filter(breaks).map(|mode| mode.to_string()).collect();
    assert!(broken.is_empty(), "the claim fails for {broken:?}");
}
