//! Checking a batch, and sharing its groups among the threads.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Mutex;

use faer::MatRef;

use super::engine::Engine;
use super::fits::Wanted;
use super::partition::Partition;
use super::settings::{Memory, decay};
use super::stored::{held, store_latest};
use super::tile::{Outputs, lock};
use super::wave::{Checked, Wave};
use super::window::roll;
use super::{Fits, Groups, scan::scan};
use crate::error::check_length;
use crate::{Batch, Error, Fault, Result, Rows};

impl Groups {
    /// Learns the rows, and returns for each the fit of its group that includes it. `statistics`
    /// adds R² and, unless weights decay, standard errors.
    ///
    /// Under a window, each call first sums the stored rows of the groups that it touches. Give it
    /// at least a window's worth of rows for each.
    ///
    /// # Errors
    /// As [`learn_into`](crate::Solver::learn_into). A time must not be before its group's latest.
    pub fn roll(&mut self, batch: Batch<'_>, statistics: bool) -> Result<Fits> {
        let mut fits = self.room_for_rows(batch.rows.len(), statistics);
        self.learn_rows(batch, Some(fits.outputs(self.layout()))).map(|()| fits)
    }

    pub(crate) fn room_for_rows(&self, rows: usize, statistics: bool) -> Fits {
        let errors = statistics && !self.settings.memory.fades();
        Fits::zeros(rows, self.columns, Wanted { predictions: true, r_squared: statistics, errors })
    }

    pub(super) fn learn_rows(
        &mut self,
        batch: Batch<'_>,
        outputs: Option<Outputs<'_>>,
    ) -> Result<()> {
        self.check_lengths(batch, outputs.as_ref().map(|outputs| &*outputs.predictions))?;
        let (mut decays, mut dense) = (Vec::new(), Vec::new());
        let (batch, verdict) = self.admit(batch, &mut decays);
        if !batch.rows.is_empty() {
            let features = as_dense(batch.rows, self.columns, &mut dense)?;
            self.learn_checked(Checked { features, batch, decays: &decays, places: &[] }, outputs);
        }
        verdict
    }

    /// The rows before the first that is refused, and why that one is. Their groups get room, and
    /// their clocks move on.
    pub(super) fn admit<'a>(
        &mut self,
        batch: Batch<'a>,
        decays: &mut Vec<f64>,
    ) -> (Batch<'a>, Result<()>) {
        let verdict = check_values(batch, self.columns);
        let valid = rows_before(batch, &verdict);
        let last = valid.keys.iter().fold(0, |last, &key| if key > last { key } else { last });
        let count = if valid.rows.is_empty() { 0 } else { last as usize + 1 };
        let verdict =
            self.make_room(count).and_then(|()| self.advance_clocks(valid, decays)).and(verdict);
        (rows_before(batch, &verdict), verdict)
    }

    pub(super) fn check_rows(&self, batch: Batch<'_>) -> Result<()> {
        self.check_lengths(batch, None)?;
        let verdict = check_values(batch, self.columns);
        let mut latest = HashMap::new();
        for (row, &time) in
            rows_before(batch, &verdict).times.unwrap_or_default().iter().enumerate()
        {
            let group = batch.keys.get(row).map_or(0, |&key| key as usize);
            let before = latest.insert(group, time).or(self.latest.get(group).copied());
            // A design gives this one code to all the groups that it has yet to meet.
            let before = before.filter(|_| group != crate::design::UNKNOWN as usize);
            check_time(time, before.unwrap_or(f64::MIN), row)?;
        }
        verdict
    }

    pub(super) fn check_lengths(
        &self,
        batch: Batch<'_>,
        predictions: Option<&[f64]>,
    ) -> Result<()> {
        let rows = batch.rows.len();
        if batch.offsets.is_some() {
            return Err(Error::Columns("groups and rolling fits take no offsets".into()));
        }
        if rows >= u32::MAX as usize {
            return Err(Error::TooLarge("a batch of groups holds under 2^32 rows".into()));
        }
        batch.plain().check_shape(self.columns, 1, predictions)?;
        if self.settings.has_keys || self.count > 1 || !batch.keys.is_empty() {
            check_length("group codes", rows, batch.keys.len())?;
        }
        let times = if self.settings.has_times { rows } else { 0 };
        check_length("times (see option time)", times, batch.times.map_or(0, <[f64]>::len))
    }

    /// Moves each group's clock on, up to the first row whose time is bad, and lists the decays.
    fn advance_clocks(&mut self, batch: Batch<'_>, decays: &mut Vec<f64>) -> Result<()> {
        let memory = self.settings.memory;
        // Most gaps repeat, and the exponential costs as much as a narrow row.
        let (mut known_gap, mut known_decay) = (0.0, 1.0);
        for (row, &time) in batch.times.unwrap_or_default().iter().enumerate() {
            let latest = &mut self.latest[batch.keys.get(row).map_or(0, |&key| key as usize)];
            check_time(time, *latest, row)?;
            let gap = time - std::mem::replace(latest, time);
            if let Memory::HalfLife(half_life) = memory {
                if gap != known_gap {
                    (known_gap, known_decay) = (gap, decay(gap, half_life));
                }
                decays.push(known_decay);
            }
        }
        Ok(())
    }

    pub(super) fn learn_checked(&mut self, rows: Checked<'_>, outputs: Option<Outputs<'_>>) {
        let (settings, columns, batch) = (self.settings, self.columns, rows.batch);
        let learned = batch.weights.map(|weights| weights.iter().filter(|&&w| w > 0.0).count());
        self.rows = self.rows.saturating_add(learned.unwrap_or(batch.rows.len()) as u64);
        let mut partition = std::mem::take(&mut self.partition);
        partition.sort(batch.keys, batch.rows.len(), self.count);
        let statistics = outputs.as_ref().is_some_and(|outputs| outputs.statistics);
        let (outputs, groups) = (outputs.map(Mutex::new), Mutex::new(self));
        let idle = Mutex::new(Vec::new());
        settings.threads.for_each(partition.waves().into_iter(), |_, range| {
            let mut worker = lock(&idle).pop().unwrap_or_else(|| Worker {
                engine: Engine::new(&settings, columns, statistics),
                wave: Wave::default(),
                sums: Vec::new(),
            });
            let task = Task { rows, partition: &partition, range, outputs: outputs.as_ref() };
            if settings.memory.is_window() {
                worker.slide(&groups, &task, settings.memory);
            } else {
                worker.accumulate(&groups, &task, settings.memory);
            }
            lock(&idle).push(worker);
        });
        lock(&groups).partition = partition;
    }
}

/// Some of a batch's groups.
struct Task<'a, 'o> {
    rows: Checked<'a>,
    partition: &'a Partition,
    range: Range<usize>,
    outputs: Option<&'a Mutex<Outputs<'o>>>,
}

impl Task<'_, '_> {
    fn groups(&self) -> impl Iterator<Item = usize> {
        self.partition.groups[self.range.clone()].iter().map(|&group| group as usize)
    }
}

/// What one thread keeps from task to task.
struct Worker {
    engine: Engine,
    wave: Wave,
    sums: Vec<f64>,
}

impl Worker {
    fn accumulate(&mut self, groups: &Mutex<&mut Groups>, task: &Task<'_, '_>, memory: Memory) {
        let (Self { engine, wave, sums }, rows) = (self, task.rows);
        let size = engine.layout().size();
        wave.fill(
            Checked { batch: rows.batch.plain(), ..rows },
            task.partition,
            task.range.clone(),
            &[],
        );
        if let Memory::Forgetting(factor) = memory
            && memory.fades()
        {
            wave.forget(factor);
        }
        sums.clear();
        let before = lock(groups);
        task.groups()
            .for_each(|group| sums.extend_from_slice(&before.sums[group * size..][..size]));
        drop(before);
        scan(engine, wave, sums, task.outputs);
        let mut after = lock(groups);
        for (group, sums) in task.groups().zip(sums.chunks(size)) {
            after.sums[group * size..][..size].copy_from_slice(sums);
        }
    }

    fn slide(&mut self, groups: &Mutex<&mut Groups>, task: &Task<'_, '_>, memory: Memory) {
        let (Self { engine, wave, .. }, rows) = (self, task.rows);
        let width = Wave::stored_width(engine.layout().columns);
        let mut before = lock(groups);
        let mut windows: Vec<_> =
            task.groups().map(|group| std::mem::take(&mut before.windows[group])).collect();
        drop(before);
        let needed = windows.iter().filter(|_| task.outputs.is_some());
        let stored: Vec<_> = needed.map(|window| held(window, width, memory)).collect();
        wave.fill(rows, task.partition, task.range.clone(), &stored);
        for (index, window) in windows.iter_mut().enumerate() {
            store_latest(wave, index, window, memory);
        }
        if let Some(outputs) = task.outputs {
            roll(engine, wave, memory, outputs);
        }
        let mut after = lock(groups);
        task.groups().zip(windows).for_each(|(group, window)| after.windows[group] = window);
    }
}

fn check_time(time: f64, latest: f64, row: usize) -> Result<()> {
    match time.is_finite() {
        true if time >= latest => Ok(()),
        true => Err(Fault::TimeGoesBack.at(row)),
        false => Err(Fault::Time(time).at(row)),
    }
}

/// The rows before the one that was refused, if one was.
fn rows_before<'a>(batch: Batch<'a>, verdict: &Result<()>) -> Batch<'a> {
    match verdict {
        Ok(()) => batch,
        Err(Error::Row { row, .. }) => batch.slice(0..*row),
        Err(_) => batch.slice(0..0),
    }
}

/// Rows are looked at one by one only if a sweep over whole columns finds a value that is not plainly safe.
fn check_values(batch: Batch<'_>, columns: usize) -> Result<()> {
    // Its cube, times the columns, is far from overflow.
    const PLAINLY_SAFE: f64 = 1e90;
    let all = |values: &[f64], least: f64| {
        values.iter().fold(true, |all, &value| all & (value >= least) & (value < PLAINLY_SAFE))
    };
    let features = match batch.rows {
        Rows::F64(matrix) => {
            let lines = if matrix.row_stride() == 1 { matrix } else { matrix.transpose() };
            lines.col_iter().all(|line| {
                line.try_as_col_major().is_some_and(|line| all(line.as_slice(), -PLAINLY_SAFE))
            })
        }
        _ => false,
    };
    if features && all(batch.targets, -PLAINLY_SAFE) && all(batch.weights.unwrap_or_default(), 0.0)
    {
        return Ok(());
    }
    batch.check_values::<f64>(columns, 1)
}

/// The rows where they lie if they are dense `f64`, or else a copy in `storage`.
pub(crate) fn as_dense<'a>(
    rows: Rows<'a>,
    columns: usize,
    storage: &'a mut Vec<f64>,
) -> Result<MatRef<'a, f64>> {
    if let Rows::F64(matrix) = rows {
        return Ok(matrix);
    }
    storage.resize(rows.len() * columns, 0.0);
    for (row, out) in storage.chunks_mut(columns.max(1)).enumerate() {
        rows.copy_row(row, out)?;
    }
    Ok(MatRef::from_row_major_slice(storage, rows.len(), columns))
}
