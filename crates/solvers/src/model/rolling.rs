//! A fit for each row of a table.

use faer::MatRef;

use super::grouped::check_time_units;
use super::{FitTable, Regression};
use crate::groups::{Pending, as_dense};
use crate::{
    Batch, Error, Fits, Frame, Groups, ModelFrame, Options, Result, Roles, Schema, Solver,
};

/// For each row of a table, the fit that includes it: of a `window`, with a `half_life`, or of all
/// the rows so far, and within each `group`.
///
/// ```
/// use ksgd::{Frame, Kind, Options, Roles, Rolling, Schema, faer};
///
/// let schema = Schema::new("the prices", [("x", Kind::Number), ("y", Kind::Number)]);
/// let (options, roles) = (Options { window: Some(2), ..Options::default() }, Roles::default());
/// let mut rolling = Rolling::for_schema(options, &schema, &roles)?;
/// let mut bound = rolling.bind(&schema, &roles)?;
/// let rows = faer::mat![[1.0, 3.0], [2.0, 5.0], [3.0, 9.0]];
/// rolling.add(&mut bound, &Frame::new(rows.as_ref()))?;
/// let table = rolling.take();
/// assert_eq!((&*table.columns[1].0, &table.columns[1].1[1..]), ("x", &[2.0, 4.0][..]));
/// # Ok::<(), ksgd::Error>(())
/// ```
#[derive(Debug)]
pub struct Rolling {
    options: Options,
    /// It makes the model matrix, and learns nothing.
    model: Regression,
    statistics: bool,
    keeps_labels: bool,
    has_dates: bool,
    surveyed_rows: u64,
    /// `None` until the first row has fixed the columns.
    started: Option<Started>,
}

#[derive(Debug)]
struct Started {
    groups: Groups,
    /// How many columns the model matrix has, which of them are fitted, and their names.
    width: usize,
    shown: Vec<usize>,
    names: Vec<String>,
    pending: Pending,
    /// The lines that have not been taken.
    fits: Fits,
    labels: FitTable,
}

impl Rolling {
    /// As [`Regression::for_schema`], with the options that [`Groups`] honours and a `formula`.
    ///
    /// # Errors
    /// As that and [`Groups::new`].
    pub fn for_schema(options: Options, schema: &Schema<'_>, roles: &Roles) -> Result<Self> {
        Groups::new(0, &options)?;
        let model = Regression::for_schema(
            Options { min_rows: None, window: None, ..options.clone() },
            schema,
            roles,
        )?;
        let options = Options {
            min_rows: options.min_rows,
            window: options.window,
            ..model.options().clone()
        };
        // The formula and the target's kind may have set more options.
        Groups::new(0, &options)?;
        crate::error::check_length("target for a rolling fit", 1, model.targets())?;
        if model.design.has_offsets() {
            let reason = "a rolling fit takes no offset; subtract it in I() on the left";
            return Err(Error::option("formula", reason));
        }
        Ok(Self {
            options,
            model,
            statistics: false,
            keeps_labels: true,
            has_dates: false,
            surveyed_rows: 0,
            started: None,
        })
    }

    /// Adds R² and, unless weights decay, standard errors. It must come before the first row.
    #[must_use]
    pub fn with_statistics(self, statistics: bool) -> Self {
        Self { statistics, ..self }
    }

    /// Leaves the groups and times out of the tables, for a caller who has them.
    #[must_use]
    pub fn without_labels(self) -> Self {
        Self { keeps_labels: false, ..self }
    }

    /// The model that has the columns and the groups' keys. It has learned nothing.
    pub fn model(&self) -> &Regression {
        &self.model
    }

    /// As [`Regression::bind_to_learn`].
    ///
    /// # Errors
    /// As that.
    pub fn bind(&mut self, schema: &Schema<'_>, roles: &Roles) -> Result<ModelFrame> {
        self.has_dates = check_time_units(&self.options, schema)?;
        self.model.bind_to_learn(schema, roles)
    }

    /// Whether a term has levels. The table needs a column for each from its first line, so all
    /// the rows must go to [`survey`](Self::survey) before any goes to [`add`](Self::add).
    pub fn needs_survey(&self) -> bool {
        self.model.design.has_indicators()
    }

    /// Takes note of a frame's levels.
    ///
    /// # Errors
    /// As [`Regression::learn_frame`].
    pub fn survey(&mut self, bound: &mut ModelFrame, frame: &Frame<'_>) -> Result<()> {
        self.model.learn_frame_with(bound, frame, |_, batch, kept| {
            let weighed = batch.weights.map(|weights| weights.iter().filter(|&&w| w > 0.0).count());
            self.surveyed_rows += weighed.unwrap_or(kept.len()) as u64;
            Ok(())
        })
    }

    /// Sets memory aside for so many more lines.
    ///
    /// # Errors
    /// If there are too many columns.
    pub fn reserve(&mut self, lines: usize) -> Result<()> {
        self.start().map(|started| started.fits.reserve(lines))
    }

    /// Adds a line for each of the frame's rows. That of a skipped row is all NaN.
    ///
    /// # Errors
    /// After [`Error::Cell`] there are lines for the rows before the bad one.
    pub fn add(&mut self, bound: &mut ModelFrame, frame: &Frame<'_>) -> Result<()> {
        let first = self.start()?.fits.predictions.len();
        let Self { model, started: Some(started), options, keeps_labels, .. } = self else {
            unreachable!()
        };
        if first + frame.rows() >= u32::MAX as usize {
            return Err(Error::TooLarge("a table of fits holds under 2^32 lines".into()));
        }
        let keeps_times = *keeps_labels && options.time.is_some();
        let resize = |started: &mut Started, lines: usize| {
            started.fits.resize(lines);
            started.labels.times.resize(if keeps_times { lines } else { 0 }, f64::NAN);
        };
        resize(started, first + frame.rows());
        let (mut places, mut learned) = (Vec::new(), 0);
        let outcome = model.learn_frame_with(bound, frame, |model, batch, kept| {
            if model.columns() != started.width {
                let name = model.column_name(started.width);
                return Err(Error::Columns(format!(
                    "column {name:?} is new, and a rolling fit needs all its columns from the first row"
                )));
            }
            places.clear();
            places.extend(kept.iter().map(|row| (first + row) as u32));
            for (&row, &time) in kept.iter().zip(batch.times.filter(|_| keeps_times).unwrap_or_default()) {
                started.labels.times[first + row] = time;
            }
            started.add(batch, &places).map(|()| learned = kept[kept.len() - 1] + 1)
        });
        let rows = match outcome {
            Ok(()) => frame.rows(),
            Err(Error::Cell { row, .. }) => row,
            Err(_) => learned,
        };
        resize(started, first + rows);
        started.labels.groups.extend(bound.groups().iter().take(if *keeps_labels {
            rows
        } else {
            0
        }));
        outcome
    }

    /// Whether [`take`](Self::take) would cost nothing. While it is not, rows are waiting for more
    /// of their groups, up to a few times as many as the windows hold.
    pub fn is_ready(&self) -> bool {
        self.started.as_ref().is_none_or(|started| started.pending.is_empty())
    }

    /// The lines of the rows that have been added since the last call.
    pub fn take(&mut self) -> FitTable {
        let (statistics, options) = (self.statistics, self.options.clone());
        let Ok(started) = self.start() else { return FitTable::default() };
        started.groups.flush(&mut started.pending, &mut started.fits);
        let fits =
            std::mem::replace(&mut started.fits, started.groups.room_for_rows(0, statistics));
        let columns = FitTable::columns_of(fits, &started.names, &options, true);
        FitTable { columns, ..std::mem::take(&mut started.labels) }
    }

    /// One of a table's `times` as text: a date in UTC, or else the number.
    pub fn time_text(&self, time: f64) -> String {
        crate::design::spell(time, self.has_dates).into_owned()
    }

    fn start(&mut self) -> Result<&mut Started> {
        if self.started.is_none() {
            let (model, shown) = (&self.model, self.model.shown_columns(self.surveyed_rows));
            let groups = Groups::new(shown.len(), &self.options)?;
            self.started = Some(Started {
                fits: groups.room_for_rows(0, self.statistics),
                groups,
                width: model.columns(),
                names: shown.iter().map(|&column| model.column_name(column).into()).collect(),
                shown,
                pending: Pending::default(),
                labels: FitTable::default(),
            });
        }
        Ok(self.started.as_mut().expect("just set"))
    }
}

impl Started {
    fn add(&mut self, batch: Batch<'_>, places: &[u32]) -> Result<()> {
        let (mut dense, mut picked, mut rows) = (Vec::new(), Vec::new(), batch.rows);
        if !self.shown.iter().copied().eq(0..self.width) {
            let all = as_dense(batch.rows, self.width, &mut dense)?;
            self.shown.iter().for_each(|&column| picked.extend(all.col(column).iter()));
            rows = MatRef::<f64>::from_column_major_slice(&picked, all.nrows(), self.shown.len())
                .into();
        }
        let outcome = self.groups.roll_later(
            Batch { rows, ..batch },
            places,
            &mut self.pending,
            &mut self.fits,
        );
        outcome.map_err(|error| match error {
            Error::Row { row, column, fault } => {
                Error::Row { row, column: column.map(|column| self.shown[column]), fault }
            }
            other => other,
        })
    }
}
