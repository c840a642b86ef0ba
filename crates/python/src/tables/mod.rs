//! Tables of any types, from memory or from files, for the library's design.

mod cells;
mod column;
mod files;
pub mod groups;
mod memory;
mod source;
mod stream;
mod tasks;

use ksgd::{Frame, Kind, ModelFrame, Schema, Tally};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

pub use self::column::{Column, SAMPLE_ROWS};
pub use self::source::Source;
pub use self::stream::ArrowStream;

/// What is done with the rows of a source.
trait Task: Send + Sync {
    /// Says which fields of the next input to read; `None` ends the reading.
    fn bind(&mut self, schema: &Schema<'_>) -> ksgd::Result<Option<ModelFrame>>;

    fn take(&mut self, bound: &mut ModelFrame, frame: &Frame<'_>) -> ksgd::Result<()>;

    /// How many rows to take at once, at most.
    fn rows_per_call(&self) -> usize {
        usize::MAX
    }

    /// Whether to bind an input that shows no values, from which no column's kind can be told.
    fn takes_empty_inputs(&self) -> bool {
        false
    }

    /// Whether to take more rows at once than the cache holds, as interleaved groups need.
    fn wants_whole_chunks(&self) -> bool {
        false
    }

    /// Whether few of the rows that the cache holds may share a level.
    fn has_many_levels(&self) -> bool {
        false
    }

    /// A task that looks at further text of the same rows, as they can be read only once.
    fn beside(&mut self) -> Option<&mut dyn Task> {
        None
    }

    /// Whether further rows would change nothing.
    fn is_done(&self) -> bool {
        false
    }
}

/// What to tell the user about some rows.
#[derive(Default)]
struct Notes {
    tally: Tally,
    /// Whatever is not in the model's own notes.
    remarks: Vec<String>,
}

impl Notes {
    fn add_new_fields<'a>(
        &mut self,
        input: &str,
        bound: &ModelFrame,
        name: impl Fn(usize) -> &'a String,
    ) {
        let names = bound.new_fields().iter().map(|&field| name(field));
        let remark = |name| format!("{input} has the new column {name:?}; it counts as 0 before");
        self.remarks.extend(names.map(remark));
    }
}

const KINDS: [(Kind, &str); 8] = [
    (Kind::Number, "number"),
    (Kind::Text, "text"),
    (Kind::Identifier, "identifier"),
    (Kind::RowLabels, "row labels"),
    (Kind::Date, "date"),
    (Kind::Timestamp, "timestamp"),
    (Kind::Empty, "empty"),
    (Kind::Unreadable, "unreadable"),
];

fn kind_name(kind: Kind) -> &'static str {
    KINDS.iter().find(|pair| pair.0 == kind).map_or("unreadable", |pair| pair.1)
}

fn kind_named(name: &str) -> PyResult<Kind> {
    let kind = KINDS.iter().find(|pair| pair.1 == name).map(|pair| pair.0);
    kind.ok_or_else(|| PyValueError::new_err(format!("no kind of column is called {name:?}")))
}
