//! Turns batches of an input's columns into rows of the model's columns.

mod expansion;
mod levels;
mod part;
mod sparse;

use std::ops::Range;

use anyhow::Result;
use ksgd::faer::MatRef;
use ksgd::{Fault, Haar, Regression, Solver};
use ksgd_data::{Batch, Format, Input, Selection};

use self::expansion::Expansion;
use self::levels::Levels;
use self::part::{Part, Shape};
use self::sparse::Sparse;
use crate::binding::{Binding, Purpose};
use crate::recipe::{Model, Role};

/// About the most numbers that a part may have, so that memory does not follow the file.
const PART_NUMBERS: usize = 1 << 18;
/// A part has at least this many rows, if they take at most 16 times those numbers.
const FEWEST_ROWS: usize = 256;

/// Prepares the rows of one input, a part of a batch at a time.
pub struct Encoder {
    selection: Selection,
    shape: Shape,
    learns: bool,
    has_ids: bool,
    expansion: Expansion,
    part: Part,
    form: Form,
    dense: Vec<f64>,
    sparse: Sparse,
    /// How many sparse entries had an id that the model lacks.
    unknown_ids: u64,
}

/// Where the part's rows are.
#[derive(Clone, Copy)]
enum Form {
    /// The numeric features are the rows.
    Numbers,
    Dense {
        width: usize,
    },
    Sparse,
}

/// A row that the model has refused.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct Refusal {
    message: String,
    pub fault: Fault,
}

impl Encoder {
    pub fn new(model: &Model, input: &Input, binding: &Binding, purpose: Purpose) -> Result<Self> {
        const WEIGHT: usize = usize::MAX;
        let learns = purpose == Purpose::Learn;
        let (mut numbers, mut labels) = (Vec::new(), Vec::new());
        let (mut factors, mut texts) = (Vec::new(), Vec::new());
        for (slot, ((name, source), found)) in model.recipe.columns.iter().zip(binding).enumerate()
        {
            let Some(column) = *found else { continue };
            match source.role {
                Role::Number | Role::Wavelets(_) => numbers.push((slot, column)),
                Role::Text(_) if learns || source.role.is_needed() => {
                    factors.push(Levels::new(slot, name));
                    texts.push(column);
                }
                _ if purpose == Purpose::Predict => {}
                Role::Target(index) => labels.push((index, (slot, column))),
                Role::Weight => labels.push((WEIGHT, (slot, column))),
                Role::Text(_) | Role::LeftOut(_) => {}
            }
        }
        let features: Vec<_> = numbers.iter().map(|&(slot, _)| slot).collect();
        labels.sort_unstable();
        numbers.extend(labels.iter().map(|&(_, label)| label));
        Ok(Self {
            selection: Selection { numbers: numbers.iter().map(|&(_, x)| x).collect(), texts },
            shape: Shape {
                file: input.name().into(),
                columns: input.columns().clone(),
                numbers,
                features: features.len(),
                has_weight: labels.iter().any(|&(index, _)| index == WEIGHT),
                counts: !learns || model.recipe.pass == 0,
            },
            learns,
            has_ids: input.format() == Format::Svmlight,
            expansion: Expansion::new(model, &features, factors)?,
            part: Part::default(),
            form: Form::Numbers,
            dense: Vec::new(),
            sparse: Sparse::default(),
            unknown_ids: 0,
        })
    }

    pub fn selection(&self) -> &Selection {
        &self.selection
    }

    /// The batch's rows that the part covers, and those of them that it keeps.
    pub fn covered(&self) -> (Range<usize>, &[usize]) {
        (self.part.range.clone(), &self.part.kept)
    }

    /// For each text column and for the sparse ids: how often the model did not know a value.
    pub fn unknown(&self) -> impl Iterator<Item = (Option<&str>, u64)> {
        let levels = self.expansion.factors.iter().map(|x| (Some(x.name()), x.unknown));
        levels.chain([(None, self.unknown_ids)]).filter(|&(_, count)| count > 0)
    }

    /// Widens the recipe's wavelet ranges to hold the batch's rows, where `is_open` says so.
    pub fn cover(&mut self, batch: &Batch, model: &mut Model, is_open: &[bool]) -> Result<()> {
        self.shape.counts = false;
        let mut start = 0;
        while start < batch.rows() {
            self.part.choose(&self.shape, batch, start..batch.rows(), &mut model.recipe)?;
            let rows = self.part.numeric(&self.shape, batch).into();
            let covered = self.expansion.haar.as_mut().map_or(Ok(()), |haar| haar.cover(rows));
            covered.map_err(|error| self.locate_numeric(batch, error))?;
            start = self.part.range.end;
        }
        let ranges = self.expansion.haar.iter().flat_map(Haar::ranges);
        for (&(slot, _), range) in self.shape.numbers.iter().zip(ranges) {
            if is_open[slot] {
                model.recipe.columns[slot].role = Role::Wavelets([*range.start(), *range.end()]);
            }
        }
        Ok(())
    }

    /// Prepares a part that starts at `range`'s start and ends within it. A model that is learning
    /// gains the part's new levels and ids.
    pub fn prepare(&mut self, batch: &Batch, range: Range<usize>, model: &mut Model) -> Result<()> {
        let Self { shape, part, expansion, learns, .. } = self;
        let row =
            if self.has_ids { 1 } else { expansion.most_numbers(batch, model, *learns).max(1) };
        let rows = (PART_NUMBERS / row).max(FEWEST_ROWS.min(16 * PART_NUMBERS / row)).max(1);
        part.choose(
            shape,
            batch,
            range.start..range.end.min(range.start + rows),
            &mut model.recipe,
        )?;
        if self.has_ids {
            self.form = Form::Sparse;
            let regression = &mut model.regression;
            self.unknown_ids +=
                self.sparse.fill_with_ids((shape, batch, part), regression, *learns)?;
            return Ok(());
        }
        for (factor, texts) in expansion.factors.iter_mut().zip(batch.texts()) {
            let resolved = factor.resolve(texts, part, model, *learns, shape.counts);
            resolved.map_err(|(row, why)| shape.blame(batch, row, Some(factor.name()), why))?;
        }
        self.form = match model.regression.columns() {
            width if expansion.is_identity(width) => Form::Numbers,
            width if width <= expansion.widest_dense() => Form::Dense { width },
            _ => Form::Sparse,
        };
        self.expand(batch).map_err(|error| self.locate_numeric(batch, error))
    }

    fn expand(&mut self, batch: &Batch) -> ksgd::Result<()> {
        let Self { part, expansion, dense, sparse, .. } = self;
        let numeric = part.numeric(&self.shape, batch);
        expansion.begin(numeric)?;
        match self.form {
            Form::Numbers => {}
            Form::Dense { width } => {
                dense.clear();
                dense.resize(part.kept.len() * width, 0.0);
                for (index, &row) in part.kept.iter().enumerate() {
                    let out = &mut dense[index * width..][..width];
                    expansion.entries((numeric, index), (batch, row), |x, y| out[x as usize] = y);
                }
            }
            Form::Sparse => {
                sparse.clear();
                for (index, &row) in part.kept.iter().enumerate() {
                    expansion.entries((numeric, index), (batch, row), |x, y| sparse.push(x, y));
                    sparse.end_row();
                }
            }
        }
        Ok(())
    }

    /// The rows of the part that was prepared last.
    pub fn rows<'a>(&'a self, batch: &'a Batch) -> ksgd::Batch<'a> {
        let Part { kept, targets, weights, .. } = &self.part;
        let rows: ksgd::Rows<'a> = match self.form {
            Form::Numbers => self.part.numeric(&self.shape, batch).into(),
            Form::Dense { width } => {
                MatRef::from_row_major_slice(&self.dense, kept.len(), width).into()
            }
            Form::Sparse => self.sparse.rows().into(),
        };
        let batch = ksgd::Batch::new(rows, targets);
        if self.shape.has_weight { batch.weighted(weights) } else { batch }
    }

    /// The model's complaint about a row of the part, in terms of the file.
    pub fn locate(&self, batch: &Batch, model: &Regression, error: ksgd::Error) -> anyhow::Error {
        let ksgd::Error::Row { row, column, fault } = error else { return error.into() };
        let (shape, row) = (&self.shape, self.part.kept[row]);
        let label = match fault {
            Fault::Weight(_) => shape.numbers.len().checked_sub(1),
            Fault::Target(_) if model.targets() == 1 => Some(shape.features),
            _ => None,
        };
        let column = column.filter(|&x| x < model.columns()).map(|x| model.column_name(x));
        let column = label.map(|index| shape.name(index)).or(column.as_deref());
        let reason = format!("row {} is refused: {fault}", batch.rows_before() + row as u64 + 1);
        Refusal { message: shape.blame(batch, row, column, reason).to_string(), fault }.into()
    }

    /// The same for a complaint about the numeric features, before they are expanded.
    fn locate_numeric(&self, batch: &Batch, error: ksgd::Error) -> anyhow::Error {
        let ksgd::Error::Row { row, column, fault } = error else { return error.into() };
        let column = column.map(|column| self.shape.name(column));
        self.shape.blame(batch, self.part.kept[row], column, fault)
    }
}
