//! Saving and resuming, in the format of `docs/model-format.md`.

mod document;
mod file;
mod frame;
pub(crate) mod v1;

use std::path::Path;

#[allow(unused_imports)]
pub(crate) use self::document::Number;
pub(crate) use self::document::{Document, Reader, Writer};
pub use self::file::OutputFile;
use crate::{Error, Result};

/// Saving and resuming, for [`Regression`](crate::Regression) and every solver.
///
/// A loaded model predicts as the saved one did. An exact fit goes on as an unbroken one would to
/// rounding, and an approximate one with the same loss. The file opens in every later release.
///
/// ```
/// use ksgd::{Options, Regression, Save, Solver};
///
/// let mut model = Regression::new(Options::default())?;
/// model.learn(&[1.0], 3.0)?;
/// let mut resumed = Regression::from_bytes(&model.to_bytes())?;
/// resumed.learn(&[2.0], 5.0)?;
/// assert!((resumed.predict(&[10.0])? - 21.0).abs() < 1e-9);
/// # Ok::<(), ksgd::Error>(())
/// ```
pub trait Save: Sized {
    /// The content of the model's file.
    fn to_bytes(&self) -> Vec<u8>;

    /// The model in the content of a file.
    ///
    /// # Errors
    /// [`Error::BadModel`] if it is cut, damaged, of another type or from a later release.
    fn from_bytes(bytes: &[u8]) -> Result<Self>;

    /// Writes the model's file. A failure or a kill leaves any earlier file as it was.
    ///
    /// # Errors
    /// [`Error::File`] if it cannot be written.
    fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        file::write(path.as_ref(), &self.to_bytes())
    }

    /// Reads a model's file.
    ///
    /// # Errors
    /// [`Error::File`] if it cannot be read, or as [`from_bytes`](Self::from_bytes).
    fn load(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        Self::from_bytes(&file::read(path)?).map_err(|error| match error {
            Error::BadModel(reason) => Error::BadModel(format!("{}: {reason}", path.display())),
            other => other,
        })
    }
}

/// What a file holds.
#[derive(Clone, Copy, PartialEq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Holds {
    Regression,
    Solver,
}

/// A whole file.
pub(crate) fn write(holds: Holds, fill: impl FnOnce(&mut Writer<'_>)) -> Vec<u8> {
    let document = Document::write(|out| {
        out.value("holds", holds);
        fill(out);
    });
    frame::end(document.after(frame::begin()))
}

/// A sound file of any version, in today's terms.
pub(crate) struct Opened<'a> {
    pub document: Document<'a>,
    /// Rows that a file of version 1 held, and that the exact method has yet to learn.
    pub first_rows: Option<v1::FirstRows>,
}

pub(crate) fn open(bytes: &[u8], expected: Holds) -> Result<Opened<'_>> {
    let opened = match frame::body(bytes)? {
        (1, body) => v1::convert(body)?,
        (_, body) => Opened { document: Document::parse(body)?, first_rows: None },
    };
    let reason = match opened.document.root().value::<Holds>("holds")? {
        found if found == expected => return Ok(opened),
        Holds::Regression => "the file holds a Regression, not a bare solver",
        Holds::Solver => "the file holds a bare solver, which only that solver's Rust type loads",
    };
    Err(Error::BadModel(reason.into()))
}

pub(crate) fn needs_later_release(name: &str, text: &str) -> Error {
    Error::BadModel(format!("the model needs a later release of ksgd: {name}={text}"))
}

pub(crate) fn damaged() -> Error {
    Error::BadModel("the model file is damaged: its parts do not fit together".into())
}
