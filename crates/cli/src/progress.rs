//! What goes to standard error while rows are read: notes and, on a terminal, the progress.

use std::cell::{Cell, OnceCell};
use std::io::{self, IsTerminal, Write};
use std::time::{Duration, Instant};

use indicatif::{HumanCount, ProgressBar, ProgressFinish, ProgressStyle};
use ksgd::Regression;

use crate::text::{printable, rounded};

pub struct Console {
    is_quiet: bool,
    is_live: bool,
    /// The size of all the files, unless there is a pipe among them.
    total_bytes: Option<u64>,
    bar: OnceCell<ProgressBar>,
    start: Cell<Instant>,
    rows: Cell<u64>,
    /// The size of the files that are done.
    bytes: Cell<u64>,
    /// How many rows the last line of losses was for.
    rows_shown: Cell<u64>,
}

impl Console {
    pub fn new(is_quiet: bool, total_bytes: Option<u64>) -> Self {
        Self {
            is_quiet,
            is_live: !is_quiet && io::stderr().is_terminal(),
            total_bytes,
            bar: OnceCell::new(),
            start: Cell::new(Instant::now()),
            rows: Cell::new(0),
            bytes: Cell::new(0),
            rows_shown: Cell::new(0),
        }
    }

    /// Shows no progress if rows are printed to the terminal too, where it would get in their way.
    pub fn give_way_to_output(&mut self) {
        self.is_live &= !io::stdout().is_terminal();
    }

    pub fn is_live(&self) -> bool {
        self.is_live
    }

    pub fn total_bytes(&self) -> Option<u64> {
        self.total_bytes
    }

    pub fn note(&self, note: impl AsRef<str>) {
        if !self.is_quiet {
            self.print(&format!("note: {}", printable(note.as_ref())));
        }
    }

    /// Starts another reading of the files.
    pub fn restart(&self) {
        self.start.set(Instant::now());
        self.rows.set(0);
        self.bytes.set(0);
        self.bar.get().inspect(|bar| bar.reset());
    }

    /// Counts `rows` more rows, which end `position` bytes into the current file.
    pub fn advance(&self, rows: usize, position: u64) {
        self.rows.set(self.rows.get() + rows as u64);
        if self.is_live {
            let rate = self.rows.get() as f64 / self.start.get().elapsed().as_secs_f64();
            let bar = self.bar.get_or_init(|| new_bar(self.total_bytes));
            let (rows, rate) = (HumanCount(self.rows.get()), HumanCount(rate as u64));
            bar.set_position(self.bytes.get() + position);
            bar.set_message(format!("{rows} rows, {rate} rows/s"));
        }
    }

    pub fn end_file(&self, size: u64) {
        self.bytes.set(self.bytes.get() + size);
    }

    /// Prints the first target's running loss for each doubling of the rows since the last call.
    pub fn show_losses(&self, model: &Regression) {
        if !self.is_live {
            return;
        }
        for point in model.learning_curve(0) {
            if point.rows.is_power_of_two() && point.rows > self.rows_shown.get() {
                if self.rows_shown.replace(point.rows) == 0 {
                    self.print(&format!(
                        "{:>15} {:>13} {:>13}",
                        "rows", "mse so far", "since last"
                    ));
                }
                let [so_far, recent] = [point.so_far.mse, point.recent.mse].map(rounded);
                let rows = HumanCount(point.rows).to_string();
                self.print(&format!("{rows:>15} {so_far:>13} {recent:>13}"));
            }
        }
    }

    /// Takes the bar away, before results are printed.
    pub fn finish(&mut self) {
        if let Some(bar) = self.bar.take() {
            bar.finish_and_clear();
        }
        if self.rows_shown.take() > 0 {
            self.print("");
        }
    }

    fn print(&self, line: &str) {
        let print = || _ = writeln!(io::stderr(), "{line}");
        self.bar.get().map_or_else(print, |bar| bar.suspend(print));
    }
}

fn new_bar(total_bytes: Option<u64>) -> ProgressBar {
    let (bar, template) = match total_bytes {
        Some(total) => (ProgressBar::new(total), "{wide_bar} {percent:>3}%  {msg}, {eta} left"),
        None => (ProgressBar::no_length(), "{spinner} {msg}, {elapsed}"),
    };
    let style = ProgressStyle::with_template(template).expect("a valid template");
    let bar = bar.with_style(style).with_finish(ProgressFinish::AndClear);
    bar.enable_steady_tick(Duration::from_millis(100));
    bar
}
