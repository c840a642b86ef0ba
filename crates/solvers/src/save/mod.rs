//! Saving and resuming, in the format of `docs/model-format.md`.

mod file;
mod frame;
pub(crate) mod numbers;

use std::any::Any;
use std::path::Path;

use postcard::ser_flavors::Size;
use serde::{Deserialize, Serialize};

use crate::method::{Build, Engine};
use crate::numeric::aligned::ask_for_huge_pages;
use crate::{Error, Method, Result};

/// Saving and resuming, for [`Regression`](crate::Regression) and every solver.
///
/// A loaded model goes on exactly as the saved one would have, to the last bit on the same kind of
/// processor. Its file opens in every later release.
///
/// ```
/// use ksgd::{Options, Regression, Save, Solver};
///
/// let mut model = Regression::new(Options::default())?;
/// model.learn(&[1.0], 3.0)?;
/// let mut resumed = Regression::from_bytes(&model.to_bytes())?;
/// assert_eq!(resumed.learn(&[2.0], 5.0)?, model.learn(&[2.0], 5.0)?);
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

impl<S: Build> Save for S {
    fn to_bytes(&self) -> Vec<u8> {
        Writer::new(Holds::Solver).finish(Some(self))
    }

    fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let solver = read_solver(open(bytes, Holds::Solver)?)?.ok_or_else(damaged)?;
        let method = solver.method();
        let solver = (solver as Box<dyn Any>).downcast().map_err(|_| {
            Error::BadModel(format!("the file holds another type of solver, of method {method}"))
        })?;
        Ok(*solver)
    }
}

/// What a file holds: the first byte of its body.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) enum Holds {
    Regression,
    Solver,
}

pub(crate) struct Writer(Vec<u8>);

impl Writer {
    pub fn new(holds: Holds) -> Self {
        Self(frame::begin()).with(&holds)
    }

    pub fn with(self, value: &impl Serialize) -> Self {
        Self(append(value, self.0))
    }

    /// Ends the file with the solver, if there is one.
    pub fn finish(self, solver: Option<&dyn Engine>) -> Vec<u8> {
        let tag = solver.map(|solver| (solver.method().name(), solver.is_sparse_variant()));
        let Self(bytes) = self.with(&tag);
        frame::end(match solver {
            Some(solver) => solver.write(bytes),
            None => bytes,
        })
    }
}

/// Measuring first costs far less than growing the bytes a number at a time.
pub(crate) fn append(value: &impl Serialize, mut bytes: Vec<u8>) -> Vec<u8> {
    const KNOWN: &str = "every sequence in a model has a known length";
    let size = postcard::serialize_with_flavor(value, Size::default()).expect(KNOWN);
    let start = bytes.len();
    bytes.reserve(size + frame::CHECKSUM_BYTES);
    ask_for_huge_pages(&mut bytes);
    bytes.resize(start + size, 0);
    postcard::to_slice(value, &mut bytes[start..]).expect(KNOWN);
    bytes
}

/// The rest of the body of a sound file that holds what is `expected`.
pub(crate) fn open(bytes: &[u8], expected: Holds) -> Result<&[u8]> {
    let mut body = frame::body(bytes)?;
    let reason = match take(&mut body)? {
        found if found == expected => return Ok(body),
        Holds::Regression => "the file holds a Regression, not a bare solver",
        Holds::Solver => "the file holds a bare solver, which only that solver's Rust type loads",
    };
    Err(Error::BadModel(reason.into()))
}

pub(crate) fn take<'a, T: Deserialize<'a>>(body: &mut &'a [u8]) -> Result<T> {
    let (value, rest) = postcard::take_from_bytes(body).map_err(|_| damaged())?;
    *body = rest;
    Ok(value)
}

/// Reads what [`Writer::finish`] wrote.
pub(crate) fn read_solver(mut body: &[u8]) -> Result<Option<Box<dyn Engine>>> {
    let Some((name, is_sparse_variant)) = take::<Option<(&str, bool)>>(&mut body)? else {
        return if body.is_empty() { Ok(None) } else { Err(damaged()) };
    };
    let method = name.parse::<Method>().ok();
    let kind = method.and_then(|method| method.kinds().get(usize::from(is_sparse_variant)));
    let kind = kind.ok_or_else(|| {
        Error::BadModel(format!("the model needs a later release of ksgd: method={name}"))
    })?;
    let solver = (kind.read)(body).filter(|solver| Some(solver.method()) == method);
    solver.map(Some).ok_or_else(damaged)
}

pub(crate) fn damaged() -> Error {
    Error::BadModel("the model file is damaged: its parts do not fit together".into())
}
