//! The rows in two halves, whose merge is the fit and whose errors on each other choose its penalty.
//!
//! The latest rows wait before they are dealt. A read then rotates them into sums that it has merged
//! before, and keeps a choice that it has made before, so reads between single rows stay O(p²).

use std::borrow::Cow;
use std::sync::OnceLock;

use faer::MatRef;

use super::Scaling;
use super::choice::{Choice, Known, Validation};
use super::folds::{Folds, accepted};
use crate::exact::{Run, Settings, Sums, WarmStart};
use crate::numeric::threads::Threads;
use crate::rows::RowBuffer;
#[cfg(feature = "save")]
use crate::save::{Reader, Writer, damaged};
use crate::{Batch, Result, Rows};

/// Rows are dealt this many at a time.
const DEALT_ROWS: usize = 256;
/// The choice takes in waiting rows whenever they come to this share of all.
const NEW_SHARE: u64 = 32;

#[derive(Clone, Debug)]
pub(crate) struct Halves {
    folds: Folds,
    /// The rows from before there were halves. Both halves are fitted with them.
    earlier: Option<Sums>,
    /// The latest rows, with no features if those are in `dense`.
    waiting: RowBuffer,
    dense: Vec<f64>,
    /// How many of them have a weight.
    waiting_rows: u64,
    /// The folds with as many waiting rows as the choice takes in, and their errors.
    extended: OnceLock<Option<Folds>>,
    known: Known,
    /// What a file says was chosen. It stands until there are more rows.
    saved: Option<Vec<Choice>>,
}

impl Halves {
    /// Goes on from the rows of `earlier`.
    pub fn after(earlier: &Sums, settings: Settings) -> Self {
        let empty = || Sums::new(earlier.columns(), earlier.targets(), earlier.moments.centred);
        Self::of(
            Folds::new([empty(), empty()], settings),
            (earlier.rows() > 0).then(|| earlier.clone()),
        )
    }

    fn of(folds: Folds, earlier: Option<Sums>) -> Self {
        let (waiting, dense, extended, known) = Default::default();
        Self { folds, earlier, waiting, dense, waiting_rows: 0, extended, known, saved: None }
    }

    pub fn rows(&self) -> u64 {
        self.dealt_rows() + self.waiting_rows
    }

    /// The rows of [`without_waiting`](Self::without_waiting).
    pub fn dealt_rows(&self) -> u64 {
        self.folds.rows() + self.earlier.as_ref().map_or(0, Sums::rows)
    }

    fn waiting(&self) -> Batch<'_> {
        with_features(&self.waiting, &self.dense, self.folds.shape()[0])
    }

    /// How many of the waiting rows the choice takes in.
    fn waiting_in_choice(&self) -> usize {
        let step = 1 << (self.rows() / NEW_SHARE).clamp(1, DEALT_ROWS as u64).ilog2();
        self.waiting.len() / step * step
    }

    pub fn forget_choice(&mut self) {
        (self.extended, self.known, self.saved) = Default::default();
    }

    /// Adds a batch whose shape has been checked. After a bad row it holds those before it.
    pub fn add(&mut self, batch: Batch<'_>) -> Result<()> {
        let (rows, in_choice) = (batch.rows.len(), self.waiting_in_choice());
        if matches!(batch.rows, Rows::Sparse(_)) != self.dense.is_empty() {
            self.deal_waiting()?;
        }
        let first = rows.min((DEALT_ROWS - self.waiting.len()) % DEALT_ROWS);
        let last = rows - (rows - first) % DEALT_ROWS;
        let outcome = self.wait(batch.slice(0..first)).and_then(|()| {
            if first < last {
                self.forget_choice();
                self.folds
                    .add(batch.slice(first..last))
                    .map_err(|error| error.after_rows(first))?;
            }
            self.wait(batch.slice(last..rows)).map_err(|error| error.after_rows(last))
        });
        self.saved = None;
        if self.waiting_in_choice() != in_choice {
            self.forget_choice();
        }
        outcome
    }

    fn wait(&mut self, batch: Batch<'_>) -> Result<()> {
        let [columns, targets] = self.folds.shape();
        let checked = batch.check_values::<f64>(columns, targets);
        for (row, labels) in accepted(batch, &checked).targets.chunks(targets).enumerate() {
            let weight = batch.weights.map_or(1.0, |weights| weights[row]);
            self.waiting_rows += u64::from(weight > 0.0);
            if let Rows::Sparse(rows) = batch.rows {
                self.waiting.push(rows.row(row), labels, weight);
            } else {
                let start = self.dense.len();
                self.dense.resize(start + columns, 0.0);
                batch.rows.copy_row(row, &mut self.dense[start..])?;
                self.waiting.push((&[], &[]), labels, weight);
            }
        }
        if self.waiting.len() == DEALT_ROWS { self.deal_waiting().and(checked) } else { checked }
    }

    pub fn deal_waiting(&mut self) -> Result<()> {
        if self.waiting.len() == 0 {
            return Ok(());
        }
        let [columns, _] = self.folds.shape();
        let dealt = self.folds.add(with_features(&self.waiting, &self.dense, columns));
        self.waiting.clear();
        self.dense.clear();
        self.waiting_rows = 0;
        self.forget_choice();
        dealt
    }

    fn folds_with(&self, waiting: usize) -> Cow<'_, Folds> {
        match waiting {
            0 => Cow::Borrowed(&self.folds),
            _ => Cow::Owned(self.folds.with_rows(self.waiting().slice(0..waiting))),
        }
    }

    /// The sums of the rows that have been dealt: O(p³).
    pub fn without_waiting(&self) -> Sums {
        let mut sums = self.folds.sums(0).clone();
        for other in [self.folds.sums(1)].into_iter().chain(&self.earlier) {
            sums.merge(&self.folds.settings(), other);
        }
        sums
    }

    /// Adds the waiting rows from `first` on to `sums`, and returns how many there are.
    pub fn add_waiting(&self, first: usize, sums: &mut Sums, run: &mut Run) -> usize {
        let (settings, waiting) = (&self.folds.settings(), self.waiting());
        run.size_for(sums);
        for row in first..waiting.rows.len() {
            let weight = run.read(settings, sums, &waiting, row, 0).expect("a checked row");
            run.stage(settings, sums, weight);
            if run.is_due() || row + 1 == waiting.rows.len() {
                run.commit(settings, sums, None);
            }
        }
        waiting.rows.len()
    }

    pub fn all_sums(&self) -> Sums {
        let mut sums = self.without_waiting();
        self.add_waiting(0, &mut sums, &mut Run::default());
        sums
    }

    /// The halves and their errors on each other.
    fn validation<'a>(&'a self, start: &'a WarmStart) -> Validation<'a> {
        let extended =
            self.extended.get_or_init(|| match self.folds_with(self.waiting_in_choice()) {
                Cow::Owned(folds) => Some(folds),
                Cow::Borrowed(_) => None,
            });
        let folds = extended.as_ref().unwrap_or(&self.folds);
        Validation { folds, earlier: self.earlier.as_ref(), start, errors: &self.known }
    }

    /// Each target's ridge penalty for `all`, the sums of every row. A guard leaves it at 0 unless
    /// least squares fails.
    pub fn choose(&self, all: &Sums, start: &WarmStart, is_guard: bool) -> Vec<Choice> {
        self.saved.clone().unwrap_or_else(|| self.validation(start).choose(all, is_guard))
    }

    /// The held-out error of `target` at each of these penalties, if the halves have enough rows.
    pub fn errors(
        &self,
        start: &WarmStart,
        scaling: Scaling,
        target: usize,
        alphas: &[f64],
    ) -> Option<Vec<f64>> {
        let validation = self.validation(start);
        let errors = || validation.held_out().ridge_errors(&scaling)(target, alphas);
        validation
            .has_enough_rows()
            .then(|| errors().iter().map(|[first, second]| first + second).collect())
    }

    pub fn reserve(&mut self, columns: usize) -> Result<()> {
        self.earlier.iter_mut().try_for_each(|earlier| earlier.reserve(columns))?;
        self.folds.reserve(columns)
    }

    /// Adds features that have been 0 so far, which changes no choice.
    pub fn widen(&mut self, columns: usize) -> Result<()> {
        let new = self.folds.shape()[0]..columns;
        self.reserve(columns)?;
        if !self.dense.is_empty() {
            let padded = |row: &[f64]| [row, &vec![0.0; new.len()]].concat();
            self.dense = self.dense.chunks(new.start).flat_map(padded).collect();
        }
        self.extended = OnceLock::new();
        self.earlier.iter_mut().for_each(|earlier| earlier.extend(new.clone()));
        self.folds.widen(columns)
    }

    pub fn set_threads(&mut self, threads: Threads) {
        self.folds.set_threads(threads);
    }

    /// A copy whose feature `j` is our `sources[j]`, or zeros.
    pub fn select(&self, sources: &[Option<usize>]) -> Self {
        let earlier =
            self.earlier.as_ref().map(|sums| sums.select(&self.folds.settings(), sources));
        Self::of(self.folds_with(self.waiting.len()).select(sources), earlier)
    }

    pub fn merge(&mut self, other: &Self) -> Result<()> {
        self.deal_waiting()?;
        self.folds.merge(&other.folds_with(other.waiting.len()));
        other.earlier.iter().for_each(|earlier| self.merge_undivided(earlier));
        self.forget_choice();
        Ok(())
    }

    /// Adds rows that were not kept in halves.
    pub fn merge_undivided(&mut self, other: &Sums) {
        match &mut self.earlier {
            Some(earlier) => earlier.merge(&self.folds.settings(), other),
            none => *none = Some(other.clone()),
        }
        self.forget_choice();
    }

    #[cfg(feature = "save")]
    pub fn write(&self, choices: Option<&[Choice]>, out: &mut Writer<'_>) {
        self.folds_with(self.waiting.len()).write(out);
        self.earlier.iter().for_each(|sums| out.section("earlier", |out| sums.write(out)));
        if let Some(choices) = choices {
            out.rows("choices", &[choices.len(), 3], choices.iter().map(Choice::numbers));
            if choices.iter().any(|choice| choice.is_raw) {
                out.value("raw", choices.iter().map(|choice| choice.is_raw).collect::<Vec<_>>());
            }
        }
    }

    /// Also returns sums of no rows that have the halves' shape.
    #[cfg(feature = "save")]
    pub fn read(state: Reader<'_>) -> Result<(Self, Sums)> {
        let (folds, centred) = Folds::read(state, 2, Settings::default())?;
        let [columns, targets] = folds.shape();
        let earlier =
            state.has("earlier").then(|| Sums::read(state.section("earlier")?)).transpose()?;
        let saved =
            state.has("choices").then(|| state.sizes("choices", &[targets, 3])).transpose()?;
        let raw = state.value::<Option<Vec<bool>>>("raw")?.unwrap_or_default();
        let choice = |(target, numbers): (usize, &_)| {
            Choice::from_numbers(numbers, raw.get(target) == Some(&true))
        };
        let saved = saved.map(|all| all.as_chunks().0.iter().enumerate().map(choice).collect());
        let empty = Sums::new(columns, targets, centred);
        let is_alike = columns > 0 && earlier.iter().all(|earlier| earlier.is_like(&empty));
        if is_alike {
            Ok((Self { saved, ..Self::of(folds, earlier) }, empty))
        } else {
            Err(damaged())
        }
    }
}

fn with_features<'a>(labels: &'a RowBuffer, dense: &'a [f64], columns: usize) -> Batch<'a> {
    let mut batch = labels.batch();
    if !dense.is_empty() {
        batch.rows = MatRef::from_row_major_slice(dense, labels.len(), columns).into();
    }
    batch
}
