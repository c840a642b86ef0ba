//! The exact method. Version 1 held its work in progress, which is finished here.

mod gram;
mod grid;
mod sparse;
mod sums;

use serde::Deserialize;

use self::gram::Gram;
use self::grid::{BLOCK_ROWS, Grid, require};
use self::sparse::{Products, Queue};
use self::sums::Sums;
use crate::Result;
use crate::save::{Writer, damaged};

const MOST_COLUMNS: usize = 1 << 14;

#[derive(Deserialize)]
struct Full<'a> {
    alpha: Alpha,
    forgetting: f64,
    window_size: Option<usize>,
    threads: usize,
    #[serde(borrow)]
    start: Grid<'a>,
    /// It counts the rows of `gram` too.
    rows: u64,
    centred: bool,
    weight: f64,
    /// The two parts of the means, and the sums of squares.
    moments: Grid<'a>,
    factor: Factor<'a>,
    _penalised: Option<(Factor<'a>, u64)>,
    gram: Option<Gram<'a>>,
    _backoff: (u16, u16),
    waiting: (Grid<'a>, Vec<f64>),
    queue: Queue,
    _saving: f64,
    products: Option<Products>,
    window: Option<Window<'a>>,
    stop: Option<Stop>,
}

#[derive(Deserialize)]
enum Alpha {
    Fixed(f64),
    Auto,
}

#[derive(Deserialize)]
struct Factor<'a> {
    #[serde(borrow)]
    upper: Grid<'a>,
    pivots: Vec<f64>,
    residuals: Vec<f64>,
}

/// Row `i` of the stream is in slot `i` modulo the count of slots.
#[derive(Deserialize)]
struct Window<'a> {
    size: usize,
    count: u64,
    #[serde(borrow)]
    rows: Grid<'a>,
    weights: Vec<f64>,
    _downdates: (Vec<f64>, u64),
}

#[derive(Deserialize)]
struct Stop {
    limit: f64,
    reached: bool,
    _traces: [f64; 2],
}

pub(super) fn convert(mut state: &[u8], out: &mut Writer<'_>) -> Result<()> {
    let full = super::take::<Full<'_>>(&mut state)?;
    let (columns, targets) = (full.factor.pivots.len(), full.factor.residuals.len());
    require(state.is_empty() && columns <= MOST_COLUMNS && targets > 0 && full.rows < 1 << 62)?;
    require(full.window_size == full.window.as_ref().map(|window| window.size))?;
    match full.alpha {
        Alpha::Fixed(alpha) => out.value("alpha", alpha),
        Alpha::Auto => out.value("alpha", "auto"),
    }
    out.value("forgetting", full.forgetting);
    out.value("threads", full.threads);
    if !full.start.rows.is_empty() {
        out.rows("warm_start", &[targets, columns], full.start.read([targets, columns], false)?);
    }
    if let Some(stop) = &full.stop {
        out.value("stop_trace", stop.limit);
        out.value("stopped", stop.reached);
    }
    let mut sums = full.sums()?;
    if sums.weight == sums.rows as f64 {
        // The weights were not kept, but these were all 1.
        out.value("log_weights", 0.0);
    }
    if let Some(window) = &full.window {
        out.section("window", |out| window.convert(columns + targets, out))?;
        sums = Sums::new(columns, targets, full.centred, 1.0);
    }
    out.section("sums", |out| sums.write(out));
    Ok(())
}

impl Full<'_> {
    fn sums(&self) -> Result<Sums> {
        let Factor { upper, pivots, residuals } = &self.factor;
        let (columns, width) = (pivots.len(), pivots.len() + residuals.len());
        let moments = self.moments.read([3, width], false)?;
        let [origin, offset, squares] = moments.try_into().or(Err(damaged()))?;
        let mut sums = Sums {
            rows: self.rows,
            centred: self.centred,
            forgetting: self.forgetting,
            weight: self.weight,
            origin,
            offset,
            squares,
            upper: upper.read([columns, width], true)?,
            pivots: pivots.clone(),
            residuals: residuals.clone(),
        };
        if let Some(gram) = &self.gram {
            gram.add_to(&mut sums)?;
        }
        if let Some(products) = &self.products {
            products.add_to(&mut sums)?;
        }
        let (rows, weights) = &self.waiting;
        require(weights.len() < BLOCK_ROWS)?;
        for (row, &weight) in rows.read([weights.len(), width], false)?.into_iter().zip(weights) {
            sums.add_row(row, weight);
        }
        self.queue.add_to(&mut sums)?;
        Ok(sums)
    }
}

impl Window<'_> {
    fn convert(&self, width: usize, out: &mut Writer<'_>) -> Result<()> {
        let slots = self.size.saturating_add(1 << (self.size / 4).max(32).ilog2()) as u64;
        let positive = self.weights.iter().all(|&weight| weight > 0.0);
        require(positive && self.weights.len() as u64 == self.count.min(slots))?;
        let rows = self.rows.read([self.weights.len(), width], false)?;
        let departed = self.count.saturating_sub(self.size as u64);
        let held: Vec<usize> = (departed..self.count).map(|row| (row % slots) as usize).collect();
        out.value("size", self.size);
        out.value("departed", departed);
        out.rows("rows", &[held.len(), width], held.iter().map(|&slot| &rows[slot]));
        out.rows("weights", &[held.len()], held.iter().map(|&slot| [self.weights[slot]]));
        Ok(())
    }
}
