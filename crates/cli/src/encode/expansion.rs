//! Spreads a table's row over the model's columns: numbers or their wavelets, and indicators.

use anyhow::{Context, Result};
use ksgd::faer::MatRef;
use ksgd::{Haar, Method, Solver};
use ksgd_data::Batch;

use super::levels::{Levels, MOST_AVERAGED};
use super::sparse::Sparse;
use crate::recipe::{Model, wavelet_names};

/// Rows wider than this are sparse if at most one in `SPARSE_SHARE` of their columns is in use.
const WIDEST_ALWAYS_DENSE: usize = 1024;
/// The same for the exact fit, which is no other for sparse rows, only quicker.
const WIDEST_ALWAYS_DENSE_IF_EXACT: usize = 64;
const SPARSE_SHARE: usize = 8;

pub struct Expansion {
    pub haar: Option<Haar>,
    pub factors: Vec<Levels>,
    /// The model's column for each numeric feature or wavelet.
    columns: Vec<u32>,
    is_in_order: bool,
    widest_always_dense: usize,
    wavelets: Sparse,
}

impl Expansion {
    /// `features` are the numeric columns' places in the recipe.
    pub fn new(model: &Model, features: &[usize], factors: Vec<Levels>) -> Result<Self> {
        let Model { regression, recipe } = model;
        let mut columns: Vec<u32> = Vec::with_capacity(features.len());
        let mut add = |name: &str| {
            // Comparing with the column that is likely to come next is far quicker than a search.
            let next = columns.last().map_or(0, |&last| last as usize + 1);
            let is_next = next < regression.columns() && regression.column_name(next) == name;
            let column = is_next.then_some(next as u32).or_else(|| regression.column_index(name));
            column.map(|column| columns.push(column))
        };
        let mut names = features.iter().filter_map(|&slot| recipe.columns.get_index(slot));
        let found = names.try_for_each(|(name, _)| match recipe.haar {
            Some(finest) => wavelet_names(name, finest).try_for_each(|name| add(&name)),
            None => add(name),
        });
        found.context("the model's recipe does not match its columns")?;
        let haar = recipe.haar_of(features.iter().copied())?;
        let is_in_order = haar.is_none() && columns.iter().copied().eq(0..columns.len() as u32);
        let widest_always_dense = match regression.method() {
            Method::Auto | Method::Full => WIDEST_ALWAYS_DENSE_IF_EXACT,
            _ => WIDEST_ALWAYS_DENSE,
        };
        Ok(Self {
            haar,
            factors,
            columns,
            is_in_order,
            widest_always_dense,
            wavelets: Sparse::default(),
        })
    }

    /// Whether the numeric features are the rows of a model this wide, just as they are.
    pub fn is_identity(&self, width: usize) -> bool {
        self.is_in_order && self.columns.len() == width
    }

    /// The widest model whose rows are dense.
    pub fn widest_dense(&self) -> usize {
        let in_use = |haar: &Haar| haar.ranges().len() * (haar.resolution() as usize + 1);
        let numbers = self.haar.as_ref().map_or(self.columns.len(), in_use);
        self.widest_always_dense.max(SPARSE_SHARE * (numbers + self.factors.len()))
    }

    /// At most how many numbers a row of this batch will take.
    pub fn most_numbers(&self, batch: &Batch, model: &Model, learns: bool) -> usize {
        let new_levels: usize = batch.texts().iter().map(|texts| texts.levels().len()).sum();
        let averaged = if learns { 0 } else { MOST_AVERAGED * self.factors.len() };
        (model.regression.columns() + new_levels).min(self.widest_dense() + averaged)
    }

    /// Works out the wavelets of these rows, if there are to be any.
    pub fn begin(&mut self, numeric: MatRef<'_, f64>) -> ksgd::Result<()> {
        let Sparse { offsets, indices, values, .. } = &mut self.wavelets;
        let expand = |haar: &Haar| haar.expand_sparse(numeric.into(), offsets, indices, values);
        self.haar.as_ref().map_or(Ok(()), expand)
    }

    /// Gives each column and value of row `index` of `numeric`, which is the batch's row `row`.
    #[inline(always)]
    pub fn entries(
        &self,
        (numeric, index): (MatRef<'_, f64>, usize),
        (batch, row): (&Batch, usize),
        mut emit: impl FnMut(u32, f64),
    ) {
        let Sparse { offsets, indices, values, .. } = &self.wavelets;
        if self.haar.is_some() {
            for entry in offsets[index]..offsets[index + 1] {
                emit(self.columns[indices[entry] as usize], values[entry]);
            }
        } else {
            for (&column, &value) in self.columns.iter().zip(numeric.row(index).iter()) {
                emit(column, value);
            }
        }
        for (factor, texts) in self.factors.iter().zip(batch.texts()) {
            factor.entries(texts.codes()[row], &mut emit);
        }
    }
}
