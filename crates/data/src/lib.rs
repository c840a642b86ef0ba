//! Streams tables, svmlight, Parquet and NumPy files as batches of named columns.
//!
//! An [`Input`] looks at the start of a file or a pipe and says which columns it has. Reading it
//! gives [`Batch`]es in file order, parsed on several threads in bounded memory. A file is cut into
//! the same batches on any number of threads. A [`Dataset`] opens the files of several paths and
//! folders in turn.
//!
//! ```
//! use ksgd_data::{Input, Kind, ReadOptions, Selection};
//!
//! let table = "Sales\n\ncity;price\nOslo;1,5\nBern;2,25\n";
//! let input = Input::from_reader("sales.csv", table.as_bytes(), &ReadOptions::default())?;
//! assert_eq!(input.columns()[1].kind, Kind::Number);
//!
//! let mut batches = input.read(&Selection { numbers: vec![1], texts: vec![0] })?;
//! let batch = batches.next_batch()?.expect("there are rows");
//! assert_eq!(batch.numbers(), [1.5, 2.25]);
//! assert_eq!(batch.texts()[0].levels(), ["Oslo", "Bern"]);
//! # Ok::<(), ksgd_data::Error>(())
//! ```

mod batch;
mod cells;
mod column;
mod dataset;
mod error;
mod feed;
mod finish;
mod format;
mod frames;
mod input;
mod lines;
mod mark;
mod notation;
mod npy;
mod number;
mod options;
#[cfg(feature = "parquet")]
mod parquet;
mod pipeline;
mod positioned;
mod scan;
mod svmlight;
mod table;
mod tally;
mod texts;

pub use batch::{Batch, Entries, level_of_number, normalised};
pub use cells::CellReader;
pub use column::{Column, Columns, Kind, Selection};
pub use dataset::Dataset;
pub use error::{Error, Fault, Place, Result};
pub use frames::{Bound, FrameError};
pub use input::Input;
pub use mark::{Likeness, Mark, Signature};
pub use notation::Notation;
pub use options::{Decimal, Format, LONGEST_LINE, MOST_COLUMNS, ReadOptions};
pub use pipeline::Batches;
pub use texts::Texts;
