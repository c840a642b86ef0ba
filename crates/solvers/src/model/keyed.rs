//! Columns by name or sparse id.

use std::borrow::Cow;

use super::Regression;
use crate::design::columns::check_count;
use crate::{Batch, Error, Family, Method, Result, Solver, SparseRows};
use crate::{Key, Naming};

impl Regression {
    /// How the columns are identified.
    pub fn naming(&self) -> Naming {
        self.design.columns.naming()
    }

    /// A column's name; for want of one, its id or its number from 1.
    ///
    /// # Panics
    /// If there is no such column.
    pub fn column_name(&self, column: usize) -> Cow<'_, str> {
        assert!(column < self.columns(), "there is no column {column}");
        self.design.columns.name(column)
    }

    /// The index of the column with this name, if there is one.
    #[inline]
    pub fn column_index(&self, name: &str) -> Option<u32> {
        self.design.columns.find(Key::Name(name))
    }

    /// The index of the column with this sparse id, if there is one.
    #[inline]
    pub fn id_index(&self, id: u64) -> Option<u32> {
        self.design.columns.find(Key::Id(id))
    }

    /// The index of the column with this name or id, which is added after the others if it is new.
    /// Dense rows must have it from now on.
    ///
    /// # Errors
    /// [`Error::Columns`] if it is new and the model's columns are identified in another way.
    #[inline]
    pub fn add_column<'k>(&mut self, key: impl Into<Key<'k>>) -> Result<u32> {
        let before = self.columns();
        let index = self.design.columns.find_or_add(key.into())?;
        self.is_direct &= (index as usize) < before;
        Ok(index)
    }

    /// Adds columns with these names, in order.
    ///
    /// # Errors
    /// [`Error::Columns`] if a name is taken, [`Error::TooLarge`] if the method is `full` and cannot
    /// have so many, or as [`add_column`](Self::add_column); nothing changes then.
    pub fn add_columns(&mut self, names: impl IntoIterator<Item = impl AsRef<str>>) -> Result<()> {
        let (before, names) = (self.columns(), names.into_iter());
        let expected = before.saturating_add(names.size_hint().0);
        check_count(expected)?;
        if self.options.method == Method::Full {
            crate::full::check_size(expected, self.targets(), None)?;
        }
        let add = |(index, name): (usize, _)| {
            let name: &str = AsRef::as_ref(&name);
            if self.add_column(name)? as usize == index {
                if index == before {
                    self.design.columns.reserve(expected - before);
                }
                return Ok(());
            }
            Err(Error::Columns(format!("two columns are named {name:?}")))
        };
        (before..)
            .zip(names)
            .try_for_each(add)
            .inspect_err(|_| self.design.columns.truncate(before))
    }

    /// Learns one row of `(name, value)` or `(id, value)` pairs, and returns its prediction from
    /// before. A column that the row lacks is 0, and one that the model lacks is added.
    ///
    /// ```
    /// use ksgd::{Options, Regression};
    ///
    /// let mut model = Regression::new(Options::default())?;
    /// model.learn_keyed([("rooms", 2.0)], 200.0, 1.0)?;
    /// model.learn_keyed([("rooms", 3.0)], 300.0, 1.0)?;
    /// model.learn_keyed([("garden", 1.0), ("rooms", 2.0)], 250.0, 1.0)?;
    /// let price = model.predict_keyed([("rooms", 3.0), ("garden", 1.0)])?;
    /// assert!((price - 350.0).abs() < 1e-9);
    /// # Ok::<(), ksgd::Error>(())
    /// ```
    ///
    /// # Errors
    /// As [`learn`](Solver::learn) and [`add_column`](Self::add_column). A rejected row adds no column.
    pub fn learn_keyed<'k>(
        &mut self,
        row: impl IntoIterator<Item = (impl Into<Key<'k>>, f64)>,
        target: f64,
        weight: f64,
    ) -> Result<f64> {
        let before = self.columns();
        let (mut indices, mut values) = std::mem::take(&mut self.entries);
        indices.clear();
        values.clear();
        let result = row.into_iter().try_for_each(|(key, value)| {
            let key = key.into();
            let expected = self.design.columns.following(&indices, key);
            indices.push(expected.map_or_else(|| self.add_column(key), Ok)?);
            values.push(value);
            Ok(())
        });
        let result = result.and_then(|()| self.learn_entries(&indices, &values, &[target], weight));
        self.entries = (indices, values);
        result.map_err(|error| {
            let error = self.name_column_in(error);
            self.design.columns.truncate(before.max(self.learned_columns()));
            error
        })
    }

    /// Returns the first target's prediction from before.
    #[inline]
    pub(super) fn learn_entries(
        &mut self,
        indices: &[u32],
        values: &[f64],
        targets: &[f64],
        weight: f64,
    ) -> Result<f64> {
        let (weights, mut one, mut several) = ([weight], [0.0], Vec::new());
        let mut batch = Batch::new(SparseRows::one(indices, values)?, targets);
        batch.weights = (weight != 1.0).then_some(&weights);
        if targets.len() > 1 {
            several.resize(targets.len(), 0.0);
        }
        let predictions = if several.is_empty() { &mut one[..] } else { &mut several };
        self.learn_into(batch, Some(predictions)).map(|()| predictions[0])
    }

    /// Predicts one row of `(name, value)` or `(id, value)` pairs. A column that the model has
    /// never seen has a slope of 0. Between calls of [`learn_keyed`](Self::learn_keyed), a penalty
    /// that the model chooses is the one of that method's predictions, which is renewed now and then.
    ///
    /// # Errors
    /// As [`predict`](Solver::predict).
    pub fn predict_keyed<'k>(
        &self,
        row: impl IntoIterator<Item = (impl Into<Key<'k>>, f64)>,
    ) -> Result<f64> {
        let row = row.into_iter();
        let length = row.size_hint().0;
        let mut entries = (Vec::with_capacity(length), Vec::with_capacity(length));
        for (key, value) in row {
            let key = key.into();
            let columns = &self.design.columns;
            match columns.following(&entries.0, key).or_else(|| columns.find(key)) {
                Some(index) => entries.extend([(index, value)]),
                None => columns.check_unknown(key)?,
            }
        }
        let mut predictions = [0.0];
        match self.targets() {
            1 => self
                .predict_entries(&entries.0, &entries.1, &mut predictions)
                .map(|()| predictions[0]),
            _ => self.predict(SparseRows::one(&entries.0, &entries.1)?),
        }
        .map_err(|error| self.name_column_in(error))
    }

    /// Predicts one row as [`learn_entries`](Self::learn_entries) would before it learned it.
    pub(super) fn predict_entries(
        &self,
        indices: &[u32],
        values: &[f64],
        predictions: &mut [f64],
    ) -> Result<()> {
        let row = SparseRows::one(indices, values)?.into();
        match &self.learner {
            Some(learner) if self.is_direct && self.options.family == Family::Gaussian => {
                learner.predict_next(row, predictions)
            }
            _ => self.predict_into(row, predictions),
        }
    }

    /// Whoever gives keys does not know the index of the column at fault.
    pub(super) fn name_column_in(&self, error: Error) -> Error {
        match error {
            Error::Row { column: Some(column), fault, .. } if column < self.columns() => {
                Error::Value { column: self.column_name(column).into_owned(), fault }
            }
            other => other,
        }
    }
}
