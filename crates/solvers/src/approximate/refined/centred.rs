//! Rows taken about an origin, so that a timestamp's offset costs their sums no digits.

use ksgd_kernels::{Level, blas};

use crate::rows::is_safe;
use crate::{Batch, LinearModel, Result, Rows};

/// `x − origin`. A sparse one may repeat a column.
#[derive(Clone, Copy)]
pub(super) enum Features<'a> {
    Dense(Level, &'a [f64]),
    Sparse(&'a [u32], &'a [f64]),
}

impl Features<'_> {
    #[inline]
    pub fn dot(self, vector: &[f64]) -> f64 {
        match self {
            Self::Dense(level, x) => blas::dot(level, x, vector),
            Self::Sparse(indices, values) => {
                indices.iter().zip(values).map(|(&j, x)| x * vector[j as usize]).sum()
            }
        }
    }

    /// `sums += factor · x`.
    #[inline]
    pub fn add_to(self, sums: &mut [f64], factor: f64) {
        match self {
            Self::Dense(level, x) => blas::axpy(level, factor, x, sums),
            Self::Sparse(indices, values) => {
                indices.iter().zip(values).for_each(|(&j, x)| sums[j as usize] += factor * x);
            }
        }
    }

    /// `sums += factor · x²`.
    #[inline]
    pub fn add_squares_to(self, sums: &mut [f64], factor: f64) {
        match self {
            Self::Dense(_, x) => sums.iter_mut().zip(x).for_each(|(sum, x)| *sum += factor * x * x),
            Self::Sparse(indices, values) => {
                indices.iter().zip(values).for_each(|(&j, x)| sums[j as usize] += factor * x * x);
            }
        }
    }
}

/// A row of positive weight, about the origin.
#[derive(Clone, Copy)]
pub(super) struct Row<'a> {
    pub x: Features<'a>,
    pub y: &'a [f64],
    pub weight: f64,
}

/// The origin of the features and of the targets.
#[derive(Clone, Debug)]
pub(super) struct Origin {
    pub features: Vec<f64>,
    pub targets: Vec<f64>,
    /// The features whose origin is not 0, which a sparse row gains.
    centred: Vec<u32>,
    level: Level,
    scratch: Scratch,
}

#[derive(Clone, Debug, Default)]
struct Scratch {
    /// Between sparse rows it is all zeros.
    held: Vec<f64>,
    indices: Vec<u32>,
    values: Vec<f64>,
    targets: Vec<f64>,
}

impl Origin {
    pub fn new(features: Vec<f64>, targets: Vec<f64>) -> Self {
        let centred = (0..).zip(&features).filter(|(_, x)| **x != 0.0).map(|(j, _)| j).collect();
        Self { features, targets, centred, level: Level::detect(), scratch: Scratch::default() }
    }

    pub fn of(model: &LinearModel) -> Self {
        Self::new(model.origin().to_vec(), model.at_origin())
    }

    #[cfg(feature = "save")]
    pub fn write(&self, out: &mut crate::save::Writer<'_>) {
        out.array("origin", &[self.features.len()], &self.features);
        out.array("target_origin", &[self.targets.len()], &self.targets);
    }

    #[cfg(feature = "save")]
    pub fn read(state: crate::save::Reader<'_>, settings: &super::Settings) -> Result<Self> {
        let features = state.array("origin", &[settings.columns])?;
        Ok(Self::new(features, state.array("target_origin", &[settings.targets])?))
    }

    /// Calls `visit` on each row of a batch of the right shape, up to the first bad one.
    pub fn for_each_row(&mut self, batch: Batch<'_>, mut visit: impl FnMut(Row<'_>)) -> Result<()> {
        batch.for_each_contiguous::<f64>(self.level, None, |batch, _| {
            for row in 0..batch.rows.len() {
                let (y, weight) = batch.labels::<f64>(row, self.targets.len())?;
                let mut deviations = std::mem::take(&mut self.scratch.targets);
                deviations.clear();
                deviations.extend(y.iter().zip(&self.targets).map(|(y, origin)| y - origin));
                let x = self.subtract_from(batch.rows, row, weight)?;
                if weight > 0.0 {
                    visit(Row { x, y: &deviations, weight });
                }
                self.scratch.targets = deviations;
            }
            Ok(())
        })
    }

    #[inline]
    fn subtract_from<'a>(
        &'a mut self,
        rows: Rows<'a>,
        row: usize,
        weight: f64,
    ) -> Result<Features<'a>> {
        let (level, columns) = (self.level, self.features.len());
        let Scratch { held, indices, values, .. } = &mut self.scratch;
        let check = |x: &[f64]| match is_safe::<f64>(blas::dot(level, x, x) * weight.max(1.0)) {
            true => Ok(()),
            false => Err(rows.blame(row)),
        };
        let Rows::Sparse(sparse) = rows else {
            values.resize(columns, 0.0);
            match rows.borrow(row) {
                Some(x) => values.copy_from_slice(x),
                None => rows.copy_row(row, values)?,
            }
            blas::axpy(level, -1.0, &self.features, values);
            return check(values).map(|()| Features::Dense(level, values));
        };
        let given = sparse.checked_row(row, columns)?;
        check(given.1)?;
        if self.centred.is_empty() {
            return Ok(Features::Sparse(given.0, given.1));
        }
        held.resize(columns, 0.0);
        indices.clear();
        values.clear();
        for (&j, &value) in given.0.iter().zip(given.1) {
            if self.features[j as usize] == 0.0 {
                indices.push(j);
                values.push(value);
            } else {
                held[j as usize] += value;
            }
        }
        indices.extend(&self.centred);
        let deviation =
            |&j: &u32| std::mem::take(&mut held[j as usize]) - self.features[j as usize];
        values.extend(self.centred.iter().map(deviation));
        Ok(Features::Sparse(indices, values))
    }
}
