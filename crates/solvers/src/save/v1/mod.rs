//! Reads format version 1, which release 0.1.0 wrote, into a document of version 2.
//!
//! The body is in postcard's wire format: fields by position, with no names. So the structures
//! here mirror those of that release, and must never change.

mod baselines;
mod exact;
mod recipe;
mod reduced;
mod regression;
mod sketch;
mod sparse;
mod wide;

pub(crate) use regression::FirstRows;
use serde::Deserialize;

use super::{Document, Holds, Opened, Writer, damaged, needs_later_release};
use crate::Result;

pub(super) fn convert(mut body: &[u8]) -> Result<Opened<'static>> {
    let mut first_rows = Err(damaged());
    let document = Document::write(|out| {
        first_rows = take::<Holds>(&mut body).and_then(|holds| {
            out.value("holds", holds);
            match holds {
                Holds::Regression => regression::convert(body, out),
                Holds::Solver => convert_bare(body, out).map(|()| None),
            }
        });
    });
    Ok(Opened { document, first_rows: first_rows? })
}

fn convert_bare(body: &[u8], out: &mut Writer<'_>) -> Result<()> {
    let solver = Solver::read(body)?.ok_or_else(damaged)?;
    out.section("state", |out| out.section("learner", |out| solver.convert_with_kind(out)))
}

/// The end of a body.
struct Solver<'a> {
    /// The name of its learner in version 2.
    kind: &'static str,
    state: &'a [u8],
}

impl<'a> Solver<'a> {
    fn read(mut body: &'a [u8]) -> Result<Option<Self>> {
        const DENSE: [&str; 11] = [
            "full", "reduced", "sketch", "sgd", "adagrad", "ada-full", "ada-lr", "radagrad",
            "rada-vr", "sqn", "olbfgs",
        ];
        let kind = match take::<Option<(&str, bool)>>(&mut body)? {
            None if body.is_empty() => return Ok(None),
            Some(("reduced", true)) => "sparse-reduced",
            Some(("sgd", true)) => "sparse-sgd",
            Some(("adagrad", true)) => "sparse-adagrad",
            Some((name, false)) => {
                let known = DENSE.into_iter().find(|&known| known == name);
                known.ok_or_else(|| needs_later_release("method", name))?
            }
            _ => return Err(damaged()),
        };
        Ok(Some(Self { kind, state: body }))
    }

    fn convert_with_kind(&self, out: &mut Writer<'_>) -> Result<()> {
        out.value("kind", self.kind);
        self.convert(out)
    }

    /// Writes what the learner's snapshot would.
    fn convert(&self, out: &mut Writer<'_>) -> Result<()> {
        match self.kind {
            "full" => exact::convert(self.state, out),
            "reduced" => reduced::convert(self.state, out),
            "sparse-reduced" => sparse::convert(self.state, out),
            "sketch" => sketch::convert(self.state, out),
            kind => baselines::convert(kind, self.state, out),
        }
    }
}

fn take<'a, T: Deserialize<'a>>(body: &mut &'a [u8]) -> Result<T> {
    let (value, rest) = postcard::take_from_bytes(body).map_err(|_| damaged())?;
    *body = rest;
    Ok(value)
}
