//! The gradient methods of version 1.

use serde::Deserialize;

use super::take;
use super::wide::{Centre, Float, Totals, Watchdog};
use crate::Result;
use crate::save::{Writer, damaged};

#[derive(Deserialize)]
struct Pace {
    eta: Option<f64>,
    decay: f64,
    decay_delay: f64,
    average_after: Option<u64>,
    rows: u64,
    norms: f64,
    target_squares: f64,
    watchdog: Watchdog,
    _previous_target: f64,
    order: [f64; 2],
    _damping: [f64; 2],
}

#[derive(Deserialize)]
struct Frame<T> {
    centre: Centre<T>,
    pace: Pace,
    rescale: bool,
    factors: Vec<T>,
    recent_squares: Vec<T>,
    earlier_squares: Vec<f64>,
    _stretch: (f64, u64),
    /// Both are in the scaled columns.
    iterate: Vec<T>,
    average: Vec<T>,
    gradients: Vec<T>,
}

/// Vectors that were each padded to 64 bytes.
#[derive(Deserialize)]
struct Stack<T> {
    count: usize,
    length: usize,
    numbers: Vec<T>,
}

#[derive(Deserialize)]
struct Sketch {
    memory: usize,
    seed: u64,
    /// Each has one vector to spare.
    basis: Stack<f64>,
    triangle: Stack<f64>,
    _guess: (Stack<f64>, u32),
}

#[derive(Deserialize)]
struct QuasiNewton<T> {
    batch: Stack<T>,
    filled: usize,
    steps: u64,
    direction: Vec<T>,
    /// Rings of pairs, in which the one after the newest was being formed.
    moves: Stack<T>,
    products: Stack<T>,
    _dots: Vec<[f64; 2]>,
    kept: u64,
}

#[derive(Deserialize)]
struct Sparse {
    totals: Totals,
    pace: Pace,
    rescale: bool,
    /// Each column's slope, inverse scale and squared gradients.
    slots: Vec<[f64; 3]>,
    lags: Vec<f64>,
}

pub(super) fn convert(kind: &str, mut state: &[u8], out: &mut Writer<'_>) -> Result<()> {
    let body = &mut state;
    match kind {
        "sparse-sgd" | "sparse-adagrad" => take::<Sparse>(body)?.write(out),
        "sgd" | "adagrad" | "sqn" | "olbfgs" => match take::<u32>(body)? {
            0 => convert_dense::<f64>(kind, body, out)?,
            1 => convert_dense::<f32>(kind, body, out)?,
            _ => return Err(damaged()),
        },
        _ => convert_dense::<f64>(kind, body, out)?,
    }
    if state.is_empty() { Ok(()) } else { Err(damaged()) }
}

fn convert_dense<T: Float>(kind: &str, body: &mut &[u8], out: &mut Writer<'_>) -> Result<()> {
    let frame = take::<Frame<T>>(body)?;
    frame.write(out)?;
    match kind {
        "sgd" | "adagrad" => return Ok(()),
        "sqn" | "olbfgs" => return convert_quasi_newton::<T>(kind == "sqn", body, out),
        _ => {}
    }
    if matches!(kind, "ada-full" | "ada-lr") {
        let outer = take::<Stack<f64>>(body)?;
        outer.write("outer_products", 0..outer.count, out)?;
    }
    if kind != "ada-full" {
        let Sketch { memory, seed, basis, triangle, .. } = take(body)?;
        out.value("memory", memory);
        out.value("seed", seed);
        basis.write("basis", 0..basis.count.saturating_sub(1), out)?;
        triangle.write("triangle", 0..triangle.count.saturating_sub(1), out)?;
    }
    out.value("correction", take::<Option<f64>>(body)?);
    if kind == "rada-vr" {
        let (_seed, pass, pass_rows, later_rows, vectors): (u64, usize, u64, u64, Stack<f64>) =
            take(body)?;
        out.value("pass", ["first", "gradient", "steps"].get(pass));
        out.value("pass_rows", pass_rows);
        out.value("later_rows", later_rows);
        vectors.write("variance_reduction", 0..3, out)?;
    }
    Ok(())
}

fn convert_quasi_newton<T: Float>(
    is_sqn: bool,
    body: &mut &[u8],
    out: &mut Writer<'_>,
) -> Result<()> {
    let QuasiNewton::<T> { batch, filled, steps, direction, moves, products, kept, .. } =
        take(body)?;
    let memory = moves.count.checked_sub(1).filter(|&pairs| pairs < 1 << 17).ok_or_else(damaged)?;
    let slot = |pair: u64| (pair % moves.count as u64) as usize;
    let slots = (kept.saturating_sub(memory as u64)..kept).map(slot);
    out.value("memory", memory);
    out.value("batch_size", batch.count);
    out.value("batch_rows", filled);
    out.value("batches", steps);
    out.array("descent", &[batch.length], &first(&direction, batch.length)?);
    moves.write("displacements", slots.clone(), out)?;
    products.write("hessian_products", slots, out)?;
    if is_sqn {
        let (means, observed): (Stack<T>, u64) = take(body)?;
        out.value("averaged_batches", observed);
        means.write("mean_iterates", 0..2, out)?;
        moves.write("next_displacement", [slot(kept)], out)?;
        products.write("next_hessian_product", [slot(kept)], out)?;
    }
    Ok(())
}

impl Pace {
    fn write(&self, out: &mut Writer<'_>) {
        out.value("eta", self.eta);
        out.value("decay", self.decay);
        out.value("decay_delay", self.decay_delay);
        out.value("average_after", self.average_after);
        out.value("steps", self.rows);
        out.array("row_squares", &[], &[self.norms]);
        out.array("target_squares", &[], &[self.target_squares]);
        out.array("autocovariance", &[2], &self.order);
        out.value("target_size", self.watchdog.target_size());
    }
}

impl<T: Float> Frame<T> {
    fn write(&self, out: &mut Writer<'_>) -> Result<()> {
        let columns = self.centre.columns;
        write_counts(&self.centre.totals, out);
        self.centre.write(out)?;
        self.pace.write(out);
        out.value("precision", T::NAME);
        out.value("rescale", self.rescale);
        let factors = first(&self.factors, if self.rescale { columns } else { 0 })?;
        let mut write_point = |name, point: &[T]| {
            let mut point = first(point, columns)?;
            point.iter_mut().zip(&factors).for_each(|(slope, factor)| *slope *= factor);
            out.array(name, &[columns], &point);
            Result::Ok(())
        };
        write_point("iterate", &self.iterate)?;
        if self.pace.average_after.is_some() {
            write_point("average", &self.average)?;
        }
        if let Ok(gradients) = first(&self.gradients, columns) {
            out.array("squared_gradients", &[columns], &gradients);
        }
        if self.rescale {
            let recent = first(&self.recent_squares, columns)?;
            let squares = first(&self.earlier_squares, columns)?.into_iter().zip(recent);
            out.rows("squares", &[columns], squares.map(|(earlier, recent)| [earlier + recent]));
            out.rows(
                "inverse_scales",
                &[columns],
                factors.iter().map(|&x| [inverse_scale::<T>(x)]),
            );
        }
        Ok(())
    }
}

fn write_counts(totals: &Totals, out: &mut Writer<'_>) {
    out.value("fit_intercept", totals.fit_intercept);
    out.value("rows", totals.rows);
    out.value("weight", totals.weight);
}

/// A vector of this length without its padding.
fn first<T: Float>(padded: &[T], length: usize) -> Result<Vec<f64>> {
    Ok(padded.get(..length).ok_or_else(damaged)?.iter().map(|&x| x.into()).collect())
}

/// A huge factor marked a column that had not varied.
fn inverse_scale<T: Float>(factor: f64) -> f64 {
    let exponent = if T::NAME == "f64" { 481 } else { 49 };
    if factor == f64::from_bits((1023 + exponent) << 52) { 0.0 } else { factor }
}

impl<T: Float> Stack<T> {
    fn write(
        &self,
        name: &str,
        chosen: impl IntoIterator<Item = usize>,
        out: &mut Writer<'_>,
    ) -> Result<()> {
        let stride = self.length.checked_next_multiple_of(64 / size_of::<T>());
        let is_whole = stride.and_then(|x| x.checked_mul(self.count)) == Some(self.numbers.len());
        let stride = stride.filter(|_| is_whole && self.count <= 1 << 17).ok_or_else(damaged)?;
        let vector = |index| first(self.numbers.get(index * stride..).unwrap_or(&[]), self.length);
        let vectors = chosen.into_iter().map(vector).collect::<Result<Vec<_>>>()?;
        out.rows(name, &[vectors.len(), self.length], vectors);
        Ok(())
    }
}

impl Sparse {
    fn write(&self, out: &mut Writer<'_>) {
        let (slots, shape) = (self.slots.iter(), [self.slots.len()]);
        write_counts(&self.totals, out);
        out.rows("target_means", &[self.totals.target_means.len(), 2], &self.totals.target_means);
        self.pace.write(out);
        out.value("rescale", self.rescale);
        out.rows("iterate", &shape, slots.clone().map(|slot| [slot[0]]));
        out.rows(
            "inverse_scales",
            &shape,
            slots.clone().map(|slot| [inverse_scale::<f64>(slot[1])]),
        );
        out.rows("squared_gradients", &shape, slots.map(|slot| [slot[2]]));
        out.array("lags", &[self.lags.len()], &self.lags);
    }
}
