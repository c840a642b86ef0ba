//! The gradient methods in a model file.
//!
//! Slopes are saved in the columns' own units. The rows of an unfinished mini-batch are left out,
//! but not their gradient.

use super::descent::{Descent, Rule};
use super::first_order::FirstOrder;
use super::lbfgs::{Curvature, FromAverages, FromSteps, Pairs};
use super::matrix_ada::Adaptive;
use super::preconditioners::{Preconditioner, Projected, Sketched, Whole};
use super::quasi_newton::QuasiNewton;
use super::rada_vr::Pass;
use super::scales::constant_factor;
use super::sketch::Sketch;
use super::sparse::Sparse;
use super::state::State;
use super::step_sizes::StepSizes;
use super::{LowRankOptions, RadaVr, Schedule, StepOptions};
use crate::approximate::order::Order;
use crate::approximate::snapshot::{read_centre, read_totals, write_centre, write_totals};
use crate::approximate::watchdog::Watchdog;
use crate::numeric::matrix::Matrix;
use crate::numeric::precision::{ByPrecision, either_precision};
use crate::save::{Reader, Writer, damaged};
use crate::{Element, Level, Result, Solver};

pub(super) trait Snapshot: Sized {
    fn write(&self, out: &mut Writer<'_>);
    fn read(saved: Reader<'_>) -> Result<Self>;
}

/// The count of columns, which the iterate's array vouches for.
fn columns(saved: Reader<'_>) -> Result<usize> {
    Ok(saved.shape::<1>("iterate")?[0])
}

fn doubles<T: Element>(values: &[T], length: usize) -> Vec<f64> {
    values[..length].iter().map(|x| x.to_f64()).collect()
}

fn fill<T: Element>(out: &mut [T], values: impl IntoIterator<Item = f64>) {
    out.iter_mut().zip(values).for_each(|(out, value)| *out = T::from_f64(value));
}

impl<T: Element> Matrix<T> {
    fn write_vectors(
        &self,
        name: &str,
        chosen: impl IntoIterator<Item = usize>,
        out: &mut Writer<'_>,
    ) {
        let rows: Vec<_> = chosen.into_iter().map(|i| doubles(self.row(i), self.width())).collect();
        out.rows(name, &[rows.len(), self.width()], rows);
    }

    fn read_vectors(
        &mut self,
        name: &str,
        chosen: std::ops::Range<usize>,
        saved: Reader<'_>,
    ) -> Result<()> {
        let numbers = saved.array::<f64>(name, &[chosen.len(), self.width()])?;
        for (index, row) in chosen.zip(numbers.chunks(self.width().max(1))) {
            fill(self.row_mut(index), row.iter().copied());
        }
        Ok(())
    }
}

impl<Double: Snapshot, Single: Snapshot> Snapshot for ByPrecision<Double, Single> {
    fn write(&self, out: &mut Writer<'_>) {
        out.value("precision", if let Self::F64(_) = self { "f64" } else { "f32" });
        either_precision!(self, state => state.write(out));
    }

    fn read(saved: Reader<'_>) -> Result<Self> {
        match saved.value("precision")? {
            "f64" => Double::read(saved).map(Self::F64),
            "f32" => Single::read(saved).map(Self::F32),
            _ => Err(damaged()),
        }
    }
}

fn read_options(saved: Reader<'_>) -> Result<StepOptions> {
    Ok(StepOptions {
        eta: saved.value("eta")?,
        schedule: Some(Schedule {
            power: saved.value("decay")?,
            delay: saved.value("decay_delay")?,
        }),
        average_after: saved.value("average_after")?,
        rescale: saved.value("rescale")?,
        fit_intercept: saved.value("fit_intercept")?,
        ..StepOptions::default()
    })
}

impl StepSizes {
    fn write(&self, out: &mut Writer<'_>) {
        out.value("eta", self.eta);
        out.value("decay", self.schedule.power);
        out.value("decay_delay", self.schedule.delay);
        out.value("average_after", self.average_after);
        out.value("steps", self.rows);
        out.array("row_squares", &[], &[self.norms]);
        out.array("target_squares", &[], &[self.target_squares]);
        out.array("autocovariance", &[2], &self.order.sums());
        out.value("target_size", self.watchdog.target_size());
    }

    fn read_sums(&mut self, saved: Reader<'_>) -> Result<()> {
        self.rows = saved.count("steps")?;
        self.norms = saved.sizes("row_squares", &[])?[0];
        self.target_squares = saved.sizes("target_squares", &[])?[0];
        let sums = saved.array("autocovariance", &[2])?;
        self.order = Order::resumed([sums[0], sums[1]]);
        self.watchdog = Watchdog::resumed(saved.value("target_size")?);
        Ok(())
    }
}

/// A file has 0 for the inverse scale of a column that has not varied.
fn inverse_scale<T: Element>(factor: f64) -> [f64; 1] {
    [if factor == constant_factor::<T>() { 0.0 } else { factor }]
}

impl<T: Element, R: Rule<T> + Snapshot> Snapshot for Descent<T, R> {
    fn write(&self, out: &mut Writer<'_>) {
        let State { centre, step_sizes, scales, iterate, average, gradients, .. } = &self.state;
        let columns = centre.columns;
        out.value("fit_intercept", centre.totals.fit_intercept);
        write_centre(out, centre);
        step_sizes.write(out);
        out.value("rescale", scales.in_use);
        let factor = |j: usize| scales.factors.get(j).map_or(1.0, |factor| factor.to_f64());
        let mut write_point = |name, point: &[T]| {
            out.rows(name, &[columns], (0..columns).map(|j| [point[j].to_f64() * factor(j)]));
        };
        write_point("iterate", iterate);
        if step_sizes.average_after.is_some() {
            write_point("average", average);
        }
        if R::ADAPTS {
            out.array("squared_gradients", &[columns], &doubles(gradients, columns));
        }
        if scales.in_use {
            let squares = (0..columns).map(|j| [scales.earlier[j] + scales.recent[j].to_f64()]);
            out.rows("squares", &[columns], squares);
            out.rows(
                "inverse_scales",
                &[columns],
                (0..columns).map(factor).map(inverse_scale::<T>),
            );
        }
        self.wild_targets.write(out);
        self.rule.write(out);
    }

    fn read(saved: Reader<'_>) -> Result<Self> {
        let (columns, options) = (columns(saved)?, read_options(saved)?);
        let iterate = saved.array::<f64>("iterate", &[columns])?;
        let mut model = Self::new(columns, &options, R::read(saved)?)?;
        model.wild_targets.read(saved)?;
        model.wild_targets.may_start_again = false;
        let state = &mut model.state;
        read_centre(saved, &mut state.centre)?;
        state.step_sizes.read_sums(saved)?;
        if options.rescale {
            let squares = saved.sizes("squares", &[columns])?;
            for (j, factor) in saved.sizes("inverse_scales", &[columns])?.into_iter().enumerate() {
                if factor > 0.0 || (squares[j] > 0.0 && iterate[j] == 0.0) {
                    state.scales.factors[j] = T::from_f64(factor);
                }
            }
            state.scales.earlier[..columns].copy_from_slice(&squares);
        }
        fill(&mut state.iterate, state.scales.scaled(&iterate));
        if options.average_after.is_some() {
            fill(&mut state.average, state.scales.scaled(&saved.array("average", &[columns])?));
        }
        if R::ADAPTS {
            fill(&mut state.gradients, saved.sizes("squared_gradients", &[columns])?);
        }
        state.update_slopes();
        Ok(model)
    }
}

impl<const ADAPTS: bool> Snapshot for FirstOrder<ADAPTS> {
    fn write(&self, _: &mut Writer<'_>) {}

    fn read(_: Reader<'_>) -> Result<Self> {
        Ok(Self)
    }
}

impl<M: Preconditioner + Snapshot> Snapshot for Adaptive<M> {
    fn write(&self, out: &mut Writer<'_>) {
        self.preconditioner.write(out);
        out.value("correction", self.correction);
    }

    fn read(saved: Reader<'_>) -> Result<Self> {
        Self::new(columns(saved)?, saved.value("correction")?, M::read(saved)?)
    }
}

impl Snapshot for Whole {
    fn write(&self, out: &mut Writer<'_>) {
        self.outer.0.write_vectors("outer_products", 0..self.outer.0.rows(), out);
    }

    fn read(saved: Reader<'_>) -> Result<Self> {
        let mut whole = Self::default().widened(columns(saved)?)?;
        whole.outer.0.read_vectors("outer_products", 0..columns(saved)?, saved).map(|()| whole)
    }
}

impl Sketch {
    fn write(&self, out: &mut Writer<'_>) {
        out.value("memory", self.memory);
        out.value("seed", self.seed);
        self.basis.write_vectors("basis", 0..self.rank(), out);
        self.triangle.write_vectors("triangle", 0..self.rank(), out);
    }

    fn read_factors(&mut self, saved: Reader<'_>) -> Result<()> {
        self.basis.read_vectors("basis", 0..self.rank(), saved)?;
        self.triangle.read_vectors("triangle", 0..self.rank(), saved)
    }
}

/// A sketch's `memory`, once the basis in the file has vouched for the size that it implies.
fn sketch_memory(saved: Reader<'_>) -> Result<usize> {
    let (memory, columns) = (saved.value::<usize>("memory")?, columns(saved)?);
    saved.array::<f64>(
        "basis",
        &[memory.min(columns).min(super::sketch::MOST_DIRECTIONS), columns],
    )?;
    Ok(memory)
}

impl Snapshot for Projected {
    fn write(&self, out: &mut Writer<'_>) {
        self.outer.0.write_vectors("outer_products", 0..self.outer.0.rows(), out);
        self.sketch.write(out);
    }

    fn read(saved: Reader<'_>) -> Result<Self> {
        let mut projected =
            Self::new(columns(saved)?, sketch_memory(saved)?, saved.value("seed")?)?;
        projected.outer.0.read_vectors("outer_products", 0..columns(saved)?, saved)?;
        projected.sketch.read_factors(saved).map(|()| projected)
    }
}

impl Snapshot for Sketched {
    fn write(&self, out: &mut Writer<'_>) {
        self.sketch.write(out);
    }

    fn read(saved: Reader<'_>) -> Result<Self> {
        let mut sketched = Self::new(columns(saved)?, sketch_memory(saved)?, saved.value("seed")?)?;
        sketched.sketch.read_factors(saved).map(|()| sketched)
    }
}

const PASSES: [(Pass, &str); 3] =
    [(Pass::First, "first"), (Pass::Gradient, "gradient"), (Pass::Steps, "steps")];

impl Snapshot for RadaVr {
    fn write(&self, out: &mut Writer<'_>) {
        self.inner.0.write(out);
        out.value("pass", PASSES[self.pass as usize].1);
        out.value("pass_rows", self.pass_rows);
        out.value("later_rows", self.later_rows);
        self.vectors.write_vectors("variance_reduction", 0..3, out);
    }

    fn read(saved: Reader<'_>) -> Result<Self> {
        let inner = Descent::read(saved)?;
        let (step, seed) = (read_options(saved)?, saved.value("seed")?);
        let options = LowRankOptions { step, memory: 1, seed, correction: None };
        let mut model = Self::new(inner.columns(), options)?;
        model.inner.0 = inner;
        let name: &str = saved.value("pass")?;
        model.pass = PASSES.into_iter().find(|pass| pass.1 == name).ok_or_else(damaged)?.0;
        (model.pass_rows, model.later_rows) =
            (saved.count("pass_rows")?, saved.count("later_rows")?);
        model.vectors.read_vectors("variance_reduction", 0..3, saved)?;
        if model.pass_rows <= model.inner.rows() { Ok(model) } else { Err(damaged()) }
    }
}

/// What a source of curvature pairs keeps, with the pair that it is forming.
pub(super) trait SavedCurvature<T: Element>: Curvature<T> {
    fn write(&self, _: &Pairs<T>, _: &mut Writer<'_>) {}

    fn read(&mut self, _: &mut Pairs<T>, _: Reader<'_>) -> Result<()> {
        Ok(())
    }
}

impl<T: Element> SavedCurvature<T> for FromSteps {}

impl<T: Element> SavedCurvature<T> for FromAverages<T> {
    fn write(&self, pairs: &Pairs<T>, out: &mut Writer<'_>) {
        out.value("averaged_batches", self.batches);
        self.means.write_vectors("mean_iterates", 0..2, out);
        pairs.displacements.write_vectors("next_displacement", [pairs.spare_slot()], out);
        pairs.products.write_vectors("next_hessian_product", [pairs.spare_slot()], out);
    }

    fn read(&mut self, pairs: &mut Pairs<T>, saved: Reader<'_>) -> Result<()> {
        let next = pairs.spare_slot()..pairs.spare_slot() + 1;
        self.batches = saved.count("averaged_batches")?;
        self.means.read_vectors("mean_iterates", 0..2, saved)?;
        pairs.displacements.read_vectors("next_displacement", next.clone(), saved)?;
        pairs.products.read_vectors("next_hessian_product", next, saved)
    }
}

impl<T: Element, C: SavedCurvature<T>> Snapshot for QuasiNewton<T, C> {
    fn write(&self, out: &mut Writer<'_>) {
        let (pairs, columns) = (&self.pairs, self.batch.rows.width());
        out.value("memory", pairs.displacements.rows() - 1);
        out.value("batch_size", self.batch.rows.rows());
        out.value("batch_rows", self.filled);
        out.value("batches", self.steps);
        out.array("descent", &[columns], &doubles(&self.direction, columns));
        pairs.displacements.write_vectors("displacements", pairs.slots(), out);
        pairs.products.write_vectors("hessian_products", pairs.slots(), out);
        self.curvature.write(pairs, out);
    }

    fn read(saved: Reader<'_>) -> Result<Self> {
        let (columns, [kept, _]) = (columns(saved)?, saved.shape("displacements")?);
        let (memory, size) = (saved.value("memory")?, saved.value("batch_size")?);
        let mut rule = Self::new(columns, memory, size)?;
        (rule.filled, rule.steps) = (saved.value("batch_rows")?, saved.count("batches")?);
        if kept > memory || rule.filled >= size {
            return Err(damaged());
        }
        rule.batch.missing = rule.filled;
        fill(&mut rule.direction, saved.array("descent", &[columns])?);
        rule.pairs.displacements.read_vectors("displacements", 0..kept, saved)?;
        rule.pairs.products.read_vectors("hessian_products", 0..kept, saved)?;
        (0..kept).for_each(|_| rule.pairs.keep_next(Level::detect()));
        rule.curvature.read(&mut rule.pairs, saved).map(|()| rule)
    }
}

impl<const ADAPTIVE: bool> Snapshot for Sparse<ADAPTIVE> {
    fn write(&self, out: &mut Writer<'_>) {
        let (slots, shape) = (self.slots.iter(), [self.slots.len()]);
        out.value("fit_intercept", self.totals.fit_intercept);
        write_totals(out, &self.totals);
        self.step_sizes.write(out);
        out.value("rescale", self.rescale);
        self.wild_targets.write(out);
        out.rows("iterate", &shape, slots.clone().map(|column| [column.slope]));
        out.rows("inverse_scales", &shape, slots.clone().map(|x| inverse_scale::<f64>(x.factor)));
        if ADAPTIVE {
            out.rows("squared_gradients", &shape, slots.map(|column| [column.squares]));
        }
        if self.step_sizes.average_after.is_some() {
            out.array("lags", &shape, &self.lags);
        }
    }

    fn read(saved: Reader<'_>) -> Result<Self> {
        let shape = [columns(saved)?];
        let slopes = saved.array::<f64>("iterate", &shape)?;
        let columns = slopes.len().checked_sub(1).ok_or_else(damaged)?;
        let mut model = Self::new(columns, &read_options(saved)?)?;
        model.wild_targets.read(saved)?;
        model.wild_targets.may_start_again = false;
        read_totals(saved, &mut model.totals)?;
        model.step_sizes.read_sums(saved)?;
        let factors = saved.sizes("inverse_scales", &shape)?;
        for ((column, slope), factor) in model.slots.iter_mut().zip(slopes).zip(factors) {
            (column.slope, column.factor) =
                (slope, if factor > 0.0 { factor } else { column.factor });
        }
        if ADAPTIVE {
            let squares = saved.sizes("squared_gradients", &shape)?;
            model.slots.iter_mut().zip(squares).for_each(|(column, sum)| column.squares = sum);
        }
        if model.step_sizes.average_after.is_some() {
            model.lags = saved.array("lags", &shape)?;
        }
        Ok(model)
    }
}
