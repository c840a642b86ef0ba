//! Spreads a part's rows over the model's columns.

use faer::MatRef;

use super::levels::{Cells, Levels, contains, levels_in};
use super::{ABSENT, UNKNOWN};
use crate::design::{Design, Learned};
use crate::{Haar, Result, Rows, SparseRows};

/// Wider rows are sparse if at most one in `SPARSE_SHARE` of their columns is in use.
const SPARSE_SHARE: usize = 8;
/// The exact method sums so few columns one after another, so they are not made into rows first.
const NARROW: usize = 16;
/// About how many entries are written a column at a time, so that they stay in the nearest cache.
const BLOCK_ENTRIES: usize = 2048;

/// How a learner wants its rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Layout {
    /// Whichever is quicker: the result is the same.
    Quickest,
    /// The layout picks the algorithm, so it must not depend on how many levels have come so far.
    Fixed { may_be_sparse: bool },
}

/// The rows of the model matrix that belong to a part.
#[derive(Debug, Default)]
pub(super) struct Matrix {
    pub haar: Option<Haar>,
    /// The model's column for each numeric feature or wavelet.
    columns: Vec<u32>,
    is_in_order: bool,
    /// The terms that are not such a feature, each with its index in the design.
    pub terms: Vec<(usize, Cells)>,
    pub form: Form,
    dense: Vec<f64>,
    pub sparse: Compressed,
    wavelets: Compressed,
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) enum Form {
    /// The numeric features are the rows.
    #[default]
    Features,
    Dense {
        width: usize,
    },
    /// Dense, with one column after another.
    Columns {
        width: usize,
    },
    Sparse,
}

/// Sparse rows being built.
#[derive(Debug, Default)]
pub(super) struct Compressed {
    pub offsets: Vec<usize>,
    pub indices: Vec<u32>,
    pub values: Vec<f64>,
}

/// What the rows are made from.
#[derive(Clone, Copy)]
pub(super) struct Ingredients<'a> {
    pub design: &'a Design,
    pub features: MatRef<'a, f64>,
    pub factors: &'a [Levels],
    pub learned: Learned,
}

impl Compressed {
    pub fn clear(&mut self) {
        self.offsets.splice(.., [0]);
        self.indices.clear();
        self.values.clear();
    }

    pub fn end_row(&mut self) {
        self.offsets.push(self.indices.len());
    }
}

impl Matrix {
    pub fn new(design: &Design, columns: Vec<u32>, haar: Option<Haar>) -> Self {
        let is_in_order = haar.is_none() && columns.iter().copied().eq(0..columns.len() as u32);
        let terms =
            (0..design.terms.len()).filter(|&x| design.lone_variable(&design.terms[x]).is_none());
        let terms = terms.map(|term| (term, Cells::default())).collect();
        Self { haar, columns, is_in_order, terms, ..Self::default() }
    }

    fn entries_per_row(&self) -> usize {
        let in_use = |haar: &Haar| haar.ranges().len() * (haar.resolution() as usize + 1);
        self.haar.as_ref().map_or(self.columns.len(), in_use) + self.terms.len()
    }

    /// The widest model whose rows are dense.
    pub fn widest_dense(&self, design: &Design, layout: Layout) -> usize {
        let entries = self.entries_per_row();
        match layout {
            Layout::Quickest => (SPARSE_SHARE * entries).max(64),
            Layout::Fixed { may_be_sparse: false } => usize::MAX,
            Layout::Fixed { .. } if design.has_factors() => 0,
            Layout::Fixed { .. } => (SPARSE_SHARE * entries).max(1024),
        }
    }

    /// About how many numbers a row takes, if no level is unknown.
    pub fn row_length(&self, design: &Design, layout: Layout, new_columns: usize) -> usize {
        let widest =
            self.widest_dense(design, layout).max(self.widest_dense(design, Layout::Quickest));
        if design.columns.len() > widest {
            // Long parts use each cache line of the levels' tables several times.
            return 2 * self.entries_per_row();
        }
        (design.columns.len() + new_columns).min(widest).max(self.terms.len())
    }

    /// Works out the wavelets of these features, if there are to be any.
    pub fn expand_wavelets(&mut self, features: MatRef<'_, f64>) -> Result<()> {
        let Compressed { offsets, indices, values } = &mut self.wavelets;
        self.haar
            .as_ref()
            .map_or(Ok(()), |haar| haar.expand_sparse(features.into(), offsets, indices, values))
    }

    pub fn fill(&mut self, from: Ingredients<'_>, layout: Layout) {
        let (rows, width) = (from.features.nrows(), from.design.columns.len());
        let (mut dense, mut sparse) =
            (std::mem::take(&mut self.dense), std::mem::take(&mut self.sparse));
        let has_unknown =
            self.terms.iter().any(|(_, cells)| contains(&cells.columns[..rows], UNKNOWN));
        let totals = if has_unknown { from.design.totals(from.learned) } else { Vec::new() };
        let is_sparse = width > self.widest_dense(from.design, layout);
        let has_absent = || self.terms.iter().any(|(_, x)| contains(&x.columns[..rows], ABSENT));
        if is_sparse && self.haar.is_none() && !has_unknown && !has_absent() {
            self.form = Form::Sparse;
            self.fill_equal_rows(from.features, &mut sparse);
        } else if is_sparse {
            self.form = Form::Sparse;
            sparse.clear();
            for row in 0..rows {
                self.entries(from, &totals, row, |column, value| {
                    sparse.indices.push(column);
                    sparse.values.push(value);
                });
                sparse.end_row();
            }
        } else if self.is_in_order && self.columns.len() == width {
            self.form = Form::Features;
        } else if self.haar.is_none() && !has_unknown {
            let is_by_columns =
                layout == Layout::Quickest && width <= NARROW && !from.design.has_indicators();
            self.form = if is_by_columns { Form::Columns { width } } else { Form::Dense { width } };
            dense.resize(rows * width, 0.0);
            match is_by_columns {
                true => self.fill_columns(from.features, &mut dense),
                false => self.fill_rows(from.features, width, &mut dense),
            }
        } else {
            self.form = Form::Dense { width };
            dense.clear();
            dense.resize(rows * width, 0.0);
            for (row, out) in dense.chunks_exact_mut(width.max(1)).enumerate() {
                self.entries(from, &totals, row, |column, value| out[column as usize] = value);
            }
        }
        (self.dense, self.sparse) = (dense, sparse);
    }

    /// Writes one column after another, if no term has a factor.
    fn fill_columns(&self, features: MatRef<'_, f64>, out: &mut [f64]) {
        let rows = features.nrows();
        out.fill(0.0);
        for (&column, feature) in self.columns.iter().zip(features.col_iter()) {
            let out = &mut out[column as usize * rows..][..rows];
            match feature.try_as_col_major() {
                Some(feature) => out.copy_from_slice(feature.as_slice()),
                None => out.iter_mut().enumerate().for_each(|(row, out)| *out = feature[row]),
            }
        }
        for (_, cells) in self.terms.iter().filter(|_| rows > 0) {
            if let Some(products) =
                cells.products.get(..rows).filter(|_| cells.columns[0] != ABSENT)
            {
                out[cells.columns[0] as usize * rows..][..rows].copy_from_slice(products);
            }
        }
    }

    /// Writes dense rows with no unknown level, a term at a time in blocks that stay in the cache.
    fn fill_rows(&self, features: MatRef<'_, f64>, width: usize, out: &mut [f64]) {
        let step = (BLOCK_ENTRIES / width).max(16);
        for (first, block) in (0..).step_by(step).zip(out.chunks_mut(step * width)) {
            block.fill(0.0);
            for (&column, feature) in self.columns.iter().zip(features.col_iter()) {
                for (row, out) in (first..).zip(block.chunks_exact_mut(width)) {
                    out[column as usize] = feature[row];
                }
            }
            for (_, Cells { columns, products }) in &self.terms {
                for (row, out) in (first..).zip(block.chunks_exact_mut(width)) {
                    // An absent level's column is past the end.
                    if let Some(out) = out.get_mut(columns[row] as usize) {
                        *out = products.get(row).copied().unwrap_or(1.0);
                    }
                }
            }
        }
    }

    /// Writes sparse rows that have one entry for each feature and term, a column at a time.
    fn fill_equal_rows(&self, features: MatRef<'_, f64>, out: &mut Compressed) {
        let (rows, length) = (features.nrows(), self.columns.len() + self.terms.len());
        let Compressed { offsets, indices, values } = out;
        offsets.clear();
        offsets.extend((0..rows + 1).map(|row| row * length));
        indices.resize(rows * length, 0);
        values.resize(rows * length, 0.0);
        let (indices, values) = (&mut indices[..], &mut values[..]);
        let step = (BLOCK_ENTRIES / length.max(1)).max(16);
        for block in (0..rows).step_by(step).map(|first| first..rows.min(first + step)) {
            for (place, &column) in self.columns.iter().enumerate() {
                let feature = features.col(place);
                for row in block.clone() {
                    let entry = row * length + place;
                    (indices[entry], values[entry]) = (column, feature[row]);
                }
            }
            for (place, (_, cells)) in (self.columns.len()..).zip(&self.terms) {
                for row in block.clone() {
                    let (entry, value) = (row * length + place, cells.products.get(row));
                    (indices[entry], values[entry]) = (cells.columns[row], *value.unwrap_or(&1.0));
                }
            }
        }
    }

    /// Gives each column and value of one row.
    #[inline(always)]
    fn entries(
        &self,
        from: Ingredients<'_>,
        totals: &[f64],
        row: usize,
        mut emit: impl FnMut(u32, f64),
    ) {
        if self.haar.is_some() {
            let Compressed { offsets, indices, values } = &self.wavelets;
            for entry in offsets[row]..offsets[row + 1] {
                emit(self.columns[indices[entry] as usize], values[entry]);
            }
        } else {
            self.columns
                .iter()
                .zip(from.features.row(row).iter())
                .for_each(|(&x, &value)| emit(x, value));
        }
        for (term, cells) in &self.terms {
            let value = cells.products.get(row).copied().unwrap_or(1.0);
            match cells.columns[row] {
                ABSENT => {}
                UNKNOWN => {
                    let (term, mut levels) = (&from.design.terms[*term], Vec::new());
                    levels_in(term, from.factors, row, &mut levels);
                    if levels.contains(&UNKNOWN) {
                        from.design
                            .average(term, &levels, totals, |x, share| emit(x, share * value));
                    }
                }
                column => emit(column, value),
            }
        }
    }

    /// `features` has a row for each that is kept.
    pub fn rows<'a>(&'a self, features: MatRef<'a, f64>) -> Rows<'a> {
        let (rows, Compressed { offsets, indices, values }) = (features.nrows(), &self.sparse);
        match self.form {
            Form::Features => features.into(),
            Form::Dense { width } => {
                MatRef::from_row_major_slice(&self.dense[..rows * width], rows, width).into()
            }
            Form::Columns { width } => {
                MatRef::from_column_major_slice(&self.dense[..rows * width], rows, width).into()
            }
            Form::Sparse => {
                SparseRows::new(&offsets[..=rows], indices, values).expect("whole rows").into()
            }
        }
    }
}
