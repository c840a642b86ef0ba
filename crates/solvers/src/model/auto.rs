//! Choosing the method, and refusing options that it cannot honour.

use crate::method::Engine;
use crate::numeric::threads::Threads;
use crate::{Error, FullKsgd, Method, Options, Result, SketchedKsgd, SparseReducedKsgd};

/// The most columns for which `auto` is `full`.
const EXACT_COLUMNS: usize = 4096;

/// The method that runs on rows of this width and kind.
pub(super) fn choose(options: &Options, columns: usize, sparse: bool) -> Method {
    match options.method {
        Method::Auto if columns <= EXACT_COLUMNS => Method::Full,
        Method::Auto if sparse => Method::Reduced,
        Method::Auto => Method::Sketch,
        method => method,
    }
}

/// Checks the options, before the width is known, by building a solver of one column.
pub(super) fn check(options: &Options, targets: usize) -> Result<()> {
    if options.passes == Some(0) {
        return Err(Error::option("passes", "must be at least 1"));
    }
    Threads::new(options.threads)?;
    build(options, choose(options, 1, false), 1, targets, false).map(drop)
}

pub(super) fn build(
    options: &Options,
    method: Method,
    columns: usize,
    targets: usize,
    sparse: bool,
) -> Result<Box<dyn Engine>> {
    (method.kind(sparse)?.build)(columns, targets, &resolve(options, method, sparse)?)
}

/// The solver of a wide `method` that goes on from what `full` has learned.
pub(super) fn take_over(
    options: &Options,
    full: &FullKsgd,
    method: Method,
    columns: usize,
) -> Result<Box<dyn Engine>> {
    let sparse = method == Method::Reduced;
    let options = resolve(options, method, sparse)?;
    let (centre, slopes, squares) = full.handover();
    let mut wide: Box<dyn Engine> = if sparse {
        Box::new(SparseReducedKsgd::take_over(&options, &centre, &slopes, &squares)?)
    } else {
        Box::new(SketchedKsgd::take_over(&options, &centre, &slopes, &squares)?)
    };
    wide.grow(columns)?;
    Ok(wide)
}

/// The options for the chosen `method`, if it can honour them.
pub(super) fn resolve(options: &Options, method: Method, sparse: bool) -> Result<Options> {
    let is_auto = options.method == Method::Auto;
    let mut resolved = Options { method, ..options.clone() };
    if is_auto && method == Method::Full {
        resolved.passes = None;
    }
    let kind = method.kind(sparse)?;
    let Some(name) = resolved.first_outside(kind.honours) else { return Ok(resolved) };
    let honours = |other: &&Method| other.kinds().iter().any(|kind| kind.honours.contains(&name));
    let others: Vec<_> = Method::ALL.iter().filter(honours).map(|other| other.name()).collect();
    let refuser = match method {
        Method::Full if is_auto => format!("auto is full up to {EXACT_COLUMNS} columns, which"),
        _ if is_auto => format!("auto is {method} beyond {EXACT_COLUMNS} columns, which"),
        _ if others.contains(&method.name()) => format!("on these rows, method {method}"),
        _ => format!("method {method}"),
    };
    Err(Error::option(name, format!("{refuser} cannot honour it; it is for {}", others.join(", "))))
}
