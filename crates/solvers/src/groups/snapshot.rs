//! The groups in a file.

use ksgd_kernels::lanes::Layout;

use super::Groups;
use super::settings::{Memory, Settings};
use super::stored::held;
use super::wave::Wave;
use crate::numeric::threads::Threads;
use crate::rows::{LARGEST_WEIGHT, is_safe};
use crate::save::{Reader, Writer, damaged};
use crate::{Level, Result};

impl Groups {
    pub(super) fn write(&self, out: &mut Writer<'_>) {
        let Settings { memory, intercept, min_rows, has_keys, has_times, .. } = self.settings;
        match memory {
            Memory::Forgetting(factor) => out.value("forgetting", factor),
            Memory::HalfLife(length) => out.value("half_life_span", length),
            Memory::Rows(rows) => out.value("window", rows),
            Memory::Span(length) => out.value("window_span", length),
        }
        out.value("fit_intercept", intercept);
        out.value("min_rows", min_rows);
        out.value("has_keys", has_keys);
        out.value("columns", self.columns);
        out.value("rows", self.rows);
        if has_times {
            out.array("latest_times", &[self.count], &self.latest);
        }
        if memory.is_window() {
            let width = Wave::stored_width(self.columns);
            let windows = self.windows.iter().map(|stored| held(stored, width, memory));
            let lengths: Vec<_> = windows.clone().map(|rows| (rows.len() / width) as u64).collect();
            out.array("window_lengths", &[self.count], &lengths);
            out.rows("window_rows", &[lengths.iter().sum::<u64>() as usize, width], windows);
        } else {
            out.array("sums", &[self.count, self.layout().size()], &self.sums);
        }
    }

    pub(super) fn read(state: Reader<'_>) -> Result<Self> {
        let lengths =
            (state.value("half_life_span")?, state.value("window")?, state.value("window_span")?);
        let has_times = state.has("latest_times");
        let memory = match (state.value("forgetting")?, lengths) {
            (Some(factor), (None, None, None)) if factor > 0.0 && factor <= 1.0 => {
                Memory::Forgetting(factor)
            }
            (None, (Some(length), None, None)) if length > 0.0 && has_times => {
                Memory::HalfLife(length)
            }
            (None, (None, Some(rows @ 1..), None)) if !has_times => Memory::Rows(rows),
            (None, (None, None, Some(length))) if length > 0.0 && has_times => Memory::Span(length),
            _ => return Err(damaged()),
        };
        let settings = Settings {
            memory,
            intercept: state.value("fit_intercept")?,
            min_rows: state.value("min_rows")?,
            has_keys: state.value("has_keys")?,
            has_times,
            threads: Threads::saved(1),
            level: Level::detect(),
        };
        let mut groups = Self::empty(settings, state.value("columns")?).or(Err(damaged()))?;
        groups.rows = state.value("rows")?;
        if memory.is_window() {
            groups.read_windows(state)?;
        } else {
            groups.read_sums(state)?;
        }
        if has_times {
            groups.latest = state.array("latest_times", &[groups.count])?;
        }
        let width = Wave::stored_width(groups.columns);
        let in_order = |(stored, &latest): (&Vec<f64>, &f64)| {
            stored.chunks(width).map(|row| row[width - 1]).chain([latest]).is_sorted()
        };
        if groups.windows.iter().zip(&groups.latest).all(in_order) {
            Ok(groups)
        } else {
            Err(damaged())
        }
    }

    fn read_sums(&mut self, state: Reader<'_>) -> Result<()> {
        let (layout, [count, _]) = (self.layout(), state.shape("sums")?);
        (self.count, self.sums) = (count, state.array("sums", &[count, layout.size()])?);
        let pivots = (0..layout.width()).map(|i| layout.factor_row(i));
        let counts = pivots.chain([Layout::ROWS, Layout::WEIGHT]);
        let is_sound = |sums: &[f64]| counts.clone().all(|index| sums[index] >= 0.0);
        if self.sums.chunks(layout.size()).all(is_sound) { Ok(()) } else { Err(damaged()) }
    }

    fn read_windows(&mut self, state: Reader<'_>) -> Result<()> {
        let (width, [rows, _]) = (Wave::stored_width(self.columns), state.shape("window_rows")?);
        let stored = state.array::<f64>("window_rows", &[rows, width])?;
        let is_sound = |row: &[f64]| {
            let (values, weight) = (&row[..width - 2], row[width - 2]);
            weight > 0.0 && weight <= LARGEST_WEIGHT && values.iter().all(|x| is_safe::<f64>(x * x))
        };
        let mut rest = &stored[..];
        for length in state.array::<u64>("window_lengths", &state.shape::<1>("window_lengths")?)? {
            let numbers = usize::try_from(length).unwrap_or(usize::MAX).saturating_mul(width);
            self.windows.push(rest.split_off(..numbers).ok_or_else(damaged)?.to_vec());
        }
        self.count = self.windows.len();
        if rest.is_empty() && stored.chunks(width).all(is_sound) { Ok(()) } else { Err(damaged()) }
    }
}
