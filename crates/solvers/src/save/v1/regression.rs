//! What version 1 kept of a `Regression` besides its solver.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::json;

use super::recipe::Recipe;
use super::{Solver, take};
use crate::Result;
use crate::save::{Writer, damaged};

#[derive(Deserialize)]
struct State<'a> {
    targets: Vec<&'a str>,
    #[serde(borrow)]
    columns: Columns<'a>,
    learned_width: Option<usize>,
    sparse: bool,
    prefix: Option<Prefix>,
    start: Vec<f64>,
    pass: usize,
    distinct_rows: u64,
    row_correction: u64,
    tracks_error: bool,
    /// The rows, their weight, and their squared and absolute errors.
    stretches: Vec<(u64, f64, f64, f64)>,
    metadata: BTreeMap<String, String>,
}

#[derive(Deserialize)]
enum Columns<'a> {
    Positions(usize),
    #[serde(borrow)]
    Names(Vec<&'a str>),
    Ids(Vec<u64>),
}

#[derive(Deserialize)]
struct Prefix {
    rows: FirstRows,
    _growth: [usize; 2],
}

/// The first rows of a sparse stream, which `auto` kept while it did not know the width.
#[derive(Deserialize)]
pub(crate) struct FirstRows {
    #[serde(skip)]
    pub columns: usize,
    pub offsets: Vec<usize>,
    pub indices: Vec<u32>,
    pub values: Vec<f64>,
    pub targets: Vec<f64>,
    pub weights: Vec<f64>,
}

pub(super) fn convert(mut body: &[u8], out: &mut Writer<'_>) -> Result<Option<FirstRows>> {
    let mut options: Vec<(&str, &str)> = take(&mut body)?;
    let mut state: State<'_> = take(&mut body)?;
    let recipe = Recipe::take_from(&mut state.metadata);
    options.extend(recipe.iter().filter_map(|x| Some(("missing", x.missing.as_deref()?))));
    let solver = Solver::read(body)?;
    let is_auto = options.iter().all(|&(name, text)| name != "method" || text == "auto");
    out.section("model", |out| {
        out.section("design", |out| {
            state.write_design(out);
            recipe.iter().for_each(|recipe| out.section("table", |out| recipe.write_table(out)));
        });
        out.section("options", |out| options.iter().for_each(|(name, text)| out.value(name, text)));
    });
    out.section("state", |out| {
        state.write_progress(solver.as_ref(), out);
        let Some(solver) = &solver else { return Ok(()) };
        out.section("learner", |out| {
            if !is_auto {
                return solver.convert_with_kind(out);
            }
            out.value("kind", "auto");
            out.value("stage", solver.kind);
            out.section("chosen", |out| solver.convert(out))
        })
    })?;
    out.value("metadata", &state.metadata);
    match (state.prefix, state.learned_width) {
        (None, width) if width.is_some() == solver.is_some() => Ok(None),
        (Some(_), _) if solver.is_some_and(|solver| solver.kind == "full") => Ok(None),
        (Some(prefix), Some(columns)) if is_auto => Ok(Some(FirstRows { columns, ..prefix.rows })),
        _ => Err(damaged()),
    }
}

impl State<'_> {
    fn write_design(&self, out: &mut Writer<'_>) {
        out.value("targets", &self.targets);
        match &self.columns {
            Columns::Positions(count) => out.value("columns", count),
            Columns::Names(names) => out.value("names", names),
            Columns::Ids(ids) => out.array("ids", &[ids.len()], ids),
        }
    }

    fn write_progress(&self, solver: Option<&Solver<'_>>, out: &mut Writer<'_>) {
        let wide = solver.filter(|solver| solver.kind != "full");
        let progress = json!({
            "pass": self.pass,
            "is_fit": false,
            "is_replay": false,
            "sparse": wide.map_or(self.sparse, |solver| solver.kind.starts_with("sparse")),
            "first_pass_rows": self.distinct_rows,
            "row_offset": self.row_correction.cast_signed(),
        });
        out.value("progress", progress);
        out.section("running_error", |out| {
            let row = |&(rows, weight, squares, absolutes): &(u64, f64, f64, f64)| {
                [rows as f64, weight, squares, absolutes].map(|x| x.min(f64::MAX))
            };
            out.value("is_on", self.tracks_error);
            out.rows("stretches", &[self.stretches.len(), 4], self.stretches.iter().map(row));
        });
        if solver.is_none_or(|solver| solver.kind != "full") {
            out.array("start", &[self.start.len()], &self.start);
        }
    }
}
