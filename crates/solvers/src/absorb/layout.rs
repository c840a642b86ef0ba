//! Which of a model's columns are levels of absorbed factors, and which are regressors.

use crate::rows::{LARGEST_WEIGHT, is_safe};
use crate::{Batch, Error, Fault, Result, Rows};

/// Each row takes time in the square of the count of factors.
pub(super) const MOST_FACTORS: usize = 64;
/// How many rows are taken apart at a time.
pub(super) const PART_ROWS: usize = 1024;
/// In the place of a column's factor, if it is no level.
const REGRESSOR: u8 = u8::MAX;

/// Levels are numbered so that `f` is the level of the rows that have no indicator of factor `f`,
/// and `factors + j` is that of column `j`.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Layout {
    pub factors: usize,
    pub targets: usize,
    /// Each column's factor, or [`REGRESSOR`]. Every row looks here, so it is kept small.
    roles: Vec<u8>,
    /// Each column's place among the regressors, up to the last of those.
    places: Vec<u32>,
    /// The column of each regressor.
    pub regressors: Vec<usize>,
}

/// What to make of an indicator that is neither 0 nor 1, as in a row whose level is not known.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Shares {
    Refused,
    Ignored,
}

/// Checked rows, taken apart.
#[derive(Clone, Debug, Default)]
pub(super) struct Split {
    /// Each row's regressors and targets.
    pub values: Vec<f64>,
    /// Each row's level of each factor.
    pub levels: Vec<u32>,
    pub weights: Vec<f64>,
}

impl Layout {
    pub fn new(factors: usize, targets: usize) -> Self {
        Self { factors, targets, roles: Vec::new(), places: Vec::new(), regressors: Vec::new() }
    }

    pub fn columns(&self) -> usize {
        self.roles.len()
    }

    /// How many regressors and targets a row has.
    pub fn width(&self) -> usize {
        self.regressors.len() + self.targets
    }

    /// How many numbers the levels take up, those of the regressors' columns included.
    pub fn levels(&self) -> usize {
        self.factors + self.columns()
    }

    /// Appends a column: a level of a factor, or else a regressor.
    pub fn push(&mut self, factor: Option<usize>) {
        self.roles.push(factor.map_or(REGRESSOR, |factor| factor as u8));
        if factor.is_none() {
            self.places.resize(self.roles.len(), self.regressors.len() as u32);
            self.regressors.push(self.roles.len() - 1);
        }
    }

    #[inline]
    pub fn factor_of_column(&self, column: usize) -> Option<usize> {
        let role = self.roles[column];
        (role != REGRESSOR).then_some(role.into())
    }

    #[inline]
    pub fn factor_of(&self, level: usize) -> Option<usize> {
        level.checked_sub(self.factors).map_or(Some(level), |column| self.factor_of_column(column))
    }

    /// The place of a column among the regressors.
    pub fn regressor_of(&self, column: usize) -> Option<usize> {
        (self.roles[column] == REGRESSOR).then(|| self.places[column] as usize)
    }

    /// Takes apart the rows of a batch of the right shape, up to the first bad one.
    pub fn split(&self, batch: Batch<'_>, shares: Shares, out: &mut Split) -> Result<()> {
        let (rows, width) = (batch.rows.len(), self.width());
        out.values.clear();
        out.values.resize(rows * width, 0.0);
        out.levels.resize(rows * self.factors, 0);
        out.weights.clear();
        if self.split_alike(batch, out) {
            return Ok(());
        }
        out.values.fill(0.0);
        let slots =
            out.values.chunks_exact_mut(width).zip(out.levels.chunks_exact_mut(self.factors));
        let result = slots.enumerate().try_for_each(|(row, (values, levels))| {
            let (targets, weight) = batch.labels::<f64>(row, self.targets)?;
            let (regressors, rest) = values.split_at_mut(self.regressors.len());
            self.split_row(batch.rows, row, shares, regressors, levels)?;
            // A row enters as its distance from others, which can be twice its size.
            if !is_safe::<f64>(
                4.0 * weight.max(1.0) * regressors.iter().map(|x| x * x).sum::<f64>(),
            ) {
                return Err(batch.rows.blame(row));
            }
            rest.iter_mut().zip(targets).for_each(|(to, from)| *to = *from);
            out.weights.push(weight);
            Ok(())
        });
        out.values.truncate(out.weights.len() * width);
        out.levels.truncate(out.weights.len() * self.factors);
        result
    }

    /// The same a column at a time, for sparse rows that each have their levels in the same places,
    /// as a table's do. Returns false if they do not, or if any may be bad.
    fn split_alike(&self, batch: Batch<'_>, out: &mut Split) -> bool {
        let Rows::Sparse(rows) = batch.rows else { return false };
        let Some((length, indices, values)) = rows.of_equal_length() else { return false };
        let (rows, width, factors) = (batch.rows.len(), self.width(), self.factors);
        let (roles, places) = (&self.roles[..], &self.places[..]);
        let (numbers, levels) = (&mut out.values[..], &mut out.levels[..]);
        let (mut is_placed, mut are_alike) = ([false; MOST_FACTORS], true);
        for place in 0..length {
            let Some(&role) = roles.get(indices[place] as usize) else { return false };
            if role == REGRESSOR {
                let (mut column, mut regressor) = (indices[place], places[indices[place] as usize]);
                for row in 0..rows {
                    if indices[row * length + place] != column {
                        column = indices[row * length + place];
                        let Some(&REGRESSOR) = roles.get(column as usize) else { return false };
                        regressor = places[column as usize];
                    }
                    numbers[row * width + regressor as usize] += values[row * length + place];
                }
                continue;
            }
            are_alike &= !std::mem::replace(&mut is_placed[usize::from(role)], true);
            for row in 0..rows {
                let (column, value) = (indices[row * length + place], values[row * length + place]);
                let Some(&its_role) = roles.get(column as usize) else { return false };
                are_alike &= (its_role == role) & (value == 1.0);
                levels[row * factors + usize::from(role)] = column + factors as u32;
            }
        }
        for (target, place) in (self.regressors.len()..width).enumerate() {
            for row in 0..rows {
                numbers[row * width + place] = batch.targets[row * self.targets + target];
            }
        }
        let weights = batch.weights.unwrap_or_default();
        let heaviest = weights.iter().fold(1.0, |heaviest: f64, &weight| heaviest.max(weight));
        let squares = Rows::from(&out.values).sum_of_squares(0);
        let are_sound = are_alike
            && !is_placed[..factors].contains(&false)
            && weights.iter().all(|weight| (0.0..=LARGEST_WEIGHT).contains(weight))
            && is_safe::<f64>(4.0 * heaviest * squares);
        if are_sound {
            out.weights.extend_from_slice(weights);
            out.weights.resize(rows, 1.0);
        }
        are_sound
    }

    #[inline(always)]
    fn split_row(
        &self,
        rows: Rows<'_>,
        row: usize,
        shares: Shares,
        regressors: &mut [f64],
        levels: &mut [u32],
    ) -> Result<()> {
        levels.iter_mut().zip(0..).for_each(|(level, factor)| *level = factor);
        let mut place = |(column, value): (usize, f64)| {
            let refusal = |fault| Error::Row { row, column: Some(column), fault };
            let Some(&role) = self.roles.get(column) else {
                return Err(refusal(Fault::ColumnOutOfRange(self.columns())));
            };
            if role == REGRESSOR {
                regressors[self.places[column] as usize] += value;
            } else if value == 1.0 || value != 0.0 && shares == Shares::Refused {
                let level = &mut levels[usize::from(role)];
                if value != 1.0 || *level != u32::from(role) {
                    return Err(refusal(Fault::NotOneLevel));
                }
                *level = (self.factors + column) as u32;
            }
            Ok(())
        };
        match rows {
            Rows::F64(matrix) => matrix.row(row).iter().copied().enumerate().try_for_each(place),
            Rows::F32(matrix) => {
                matrix.row(row).iter().map(|&x| x.into()).enumerate().try_for_each(place)
            }
            Rows::Sparse(rows) => {
                let (indices, values) = rows.row(row);
                indices.iter().zip(values).try_for_each(|(&j, &x)| place((j as usize, x)))
            }
        }
    }
}
