//! Many small models: one for each group, over all its rows, a window of them, or with decay.

mod combine;
mod engine;
mod fits;
mod learn;
mod partition;
mod pending;
mod read;
mod scan;
mod settings;
#[cfg(feature = "save")]
mod snapshot;
mod stored;
mod tile;
mod wave;
mod window;

use ksgd_kernels::lanes::Layout;

pub use self::fits::Fits;
pub(crate) use self::learn::as_dense;
use self::partition::Partition;
pub(crate) use self::pending::Pending;
use self::settings::Settings;
use crate::error::{check_growth, check_length};
use crate::learner::{Learner, Shape};
use crate::numeric::threads::Threads;
use crate::{
    Batch, Coefficients, Error, Level, LinearModel, Method, Options, Result, Rows, Solver,
};

/// The options that groups honour besides the universal ones.
pub(crate) const HONOURED: &[&str] = &[
    "group",
    "time",
    "min_rows",
    "window",
    "window_span",
    "half_life",
    "half_life_span",
    "forgetting",
];

const MOST_COLUMNS: usize = 256;
/// The most memory for the groups' sums.
const MOST_BYTES: usize = 16 << 30;

/// Exact least squares for each of many groups, in one pass over sorted or interleaved rows.
///
/// A group is a code from 0, given by [`Batch::in_groups`]; without codes all the rows are one
/// series. It costs its sums, or under a `window` its rows. Whatever its rows do not determine is
/// NaN. Groups are fitted sixteen at a time, so large batches are much faster than single rows.
/// [`Regression`](crate::Regression) runs this under the options `group` and `time`, and adds names.
///
/// ```
/// use ksgd::{Batch, Groups, Options, Rows};
///
/// let (x, y) = ([1.0, 1.0, 2.0, 2.0, 3.0], [3.0, 5.0, 5.0, 4.0, 9.0]);
/// let batch = Batch::new(Rows::dense(&x, 1)?, &y).in_groups(&[0, 1, 0, 1, 0]);
/// let mut groups = Groups::new(1, &Options { window: Some(2), ..Options::default() })?;
/// let slopes = groups.roll(batch, false)?.slopes.remove(0);
/// assert!(slopes[0].is_nan() && slopes[1].is_nan());
/// assert_eq!(slopes[2..], [2.0, -1.0, 4.0]);
/// assert_eq!(groups.fits(false).slopes[0], [4.0, -1.0]);
/// # Ok::<(), ksgd::Error>(())
/// ```
#[derive(Clone)]
pub struct Groups {
    settings: Settings,
    columns: usize,
    count: usize,
    rows: u64,
    /// Each group's sums, as the kernels lay them out. Empty under a window.
    sums: Vec<f64>,
    /// The rows in each group's window, as [`stored`] describes.
    windows: Vec<Vec<f64>>,
    /// Each group's latest time, if the rows have times.
    latest: Vec<f64>,
    partition: Partition,
}

impl Groups {
    /// No groups yet, for rows of `columns` features.
    ///
    /// It honours `window`, `half_life`, `forgetting`, `min_rows`, `fit_intercept` and `threads`.
    /// If `time` is set, to any name, batches need [times](Batch::at_times), and `window` and
    /// `half_life` are in their units.
    ///
    /// # Errors
    /// For any other option, or more than 256 columns.
    pub fn new(columns: usize, options: &Options) -> Result<Self> {
        const REASON: &str =
            "groups and rolling fits are plain least squares, and cannot honour it";
        if !matches!(options.method, Method::Auto | Method::Full) {
            return Err(Error::option("method", REASON));
        }
        if let Some(name) = options.first_outside(HONOURED) {
            return Err(Error::option(name, REASON));
        }
        Self::empty(Settings::new(options)?, columns)
    }

    fn empty(settings: Settings, columns: usize) -> Result<Self> {
        if columns > MOST_COLUMNS {
            return Err(Error::TooLarge(format!(
                "groups and rolling fits take at most {MOST_COLUMNS} columns, not {columns}"
            )));
        }
        let (count, rows, sums, windows, latest, partition) = Default::default();
        Ok(Self { settings, columns, count, rows, sums, windows, latest, partition })
    }

    /// Pins the instruction set.
    #[must_use]
    pub fn with_level(mut self, level: Level) -> Self {
        self.settings.level = level;
        self
    }

    /// How many groups there are: one more than the largest code so far.
    pub fn count(&self) -> usize {
        self.count
    }

    fn layout(&self) -> Layout {
        Layout { columns: self.columns, intercept: self.settings.intercept }
    }

    /// Adds empty groups until there are `count`.
    fn make_room(&mut self, count: usize) -> Result<()> {
        if count <= self.count {
            return Ok(());
        }
        let size = self.layout().size();
        let refusal = || {
            let columns = self.columns;
            Error::TooLarge(format!(
                "{count} groups of {columns} columns need more than the 16 GB allowed, or than is free"
            ))
        };
        if count.saturating_mul(size) > MOST_BYTES / size_of::<f64>() {
            return Err(refusal());
        }
        if self.settings.memory.is_window() {
            self.windows.try_reserve(count - self.count).map_err(|_| refusal())?;
            self.windows.resize(count, Vec::new());
        } else {
            self.sums.try_reserve((count - self.count) * size).map_err(|_| refusal())?;
            self.sums.resize(count * size, 0.0);
        }
        if self.settings.has_times {
            self.latest.resize(count, f64::MIN);
        }
        self.count = count;
        Ok(())
    }

    fn needs_keys(&self) -> Error {
        Error::Columns("the model has a fit for each group, so it needs each row's group".into())
    }
}

impl std::fmt::Debug for Groups {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "Groups({} of {} columns, {:?})", self.count, self.columns, self.settings)
    }
}

impl Solver for Groups {
    fn method(&self) -> Method {
        Method::Full
    }

    fn columns(&self) -> usize {
        self.columns
    }

    fn targets(&self) -> usize {
        1
    }

    fn rows(&self) -> u64 {
        self.rows
    }

    /// A prediction that the group's earlier rows do not determine is NaN.
    fn learn_into(&mut self, batch: Batch<'_>, predictions: Option<&mut [f64]>) -> Result<()> {
        let outputs =
            predictions.map(|predictions| tile::Outputs { predictions, ..Default::default() });
        self.learn_rows(batch, outputs)
    }

    /// For a single series. See [`predict_in_groups`](Groups::predict_in_groups).
    fn predict_into(&self, rows: Rows<'_>, predictions: &mut [f64]) -> Result<()> {
        if self.count > 1 || self.settings.has_keys {
            return Err(self.needs_keys());
        }
        self.predict_in_groups(rows, &vec![0; rows.len()], predictions)
    }

    /// Those of a single series, and NaN for several groups. See [`fits`](Groups::fits).
    fn coefficients(&self) -> Coefficients {
        if self.count != 1 {
            return Coefficients {
                intercepts: vec![f64::NAN],
                slopes: vec![f64::NAN; self.columns],
            };
        }
        let fits = self.fits(false);
        Coefficients { intercepts: fits.intercepts, slopes: fits.slopes.concat() }
    }

    fn reset(&mut self) {
        (self.count, self.rows, self.sums, self.windows, self.latest) = Default::default();
    }

    fn start_from(&mut self, _: &[f64]) -> Result<()> {
        Err(self.unsupported("starting slopes"))
    }

    fn grow(&mut self, columns: usize) -> Result<()> {
        check_growth(self.columns, columns)?;
        *self = self.remapped(columns, &(0..self.columns as u32).collect::<Vec<_>>())?;
        Ok(())
    }

    fn next_pass(&mut self) -> Result<()> {
        Err(self.unsupported("a second pass"))
    }

    /// Groups of the same code are pooled, as if the other's rows came later. Under a window, each
    /// group must be in only one of the two.
    fn merge(&mut self, other: &Self) -> Result<()> {
        self.merge_groups(other)
    }
}

impl Learner for Groups {
    fn build(shape: Shape, options: &Options) -> Result<Self> {
        // Classes make several targets, and are better refused as a family.
        let groups = Self::new(shape.columns, options)?;
        check_length("target for groups and rolling fits", 1, shape.targets).map(|()| groups)
    }

    fn check(&self, batch: Batch<'_>) -> Result<()> {
        self.check_rows(batch)
    }

    fn model(&self) -> Result<LinearModel> {
        Err(self.unsupported("one table of coefficients"))
    }

    fn remapped(&self, columns: usize, positions: &[u32]) -> Result<Self> {
        self.with_columns(columns, positions)
    }

    fn set_threads(&mut self, threads: Threads) {
        self.settings.threads = threads;
    }

    #[cfg(feature = "save")]
    fn snapshot(&self, out: &mut crate::save::Writer<'_>) {
        self.write(out);
    }

    #[cfg(feature = "save")]
    fn restore(state: crate::save::Reader<'_>) -> Result<Self> {
        Self::read(state)
    }

    fn unsupported(&self, what: &'static str) -> Error {
        Error::Unsupported { method: "full, by group or time,", what }
    }
}
