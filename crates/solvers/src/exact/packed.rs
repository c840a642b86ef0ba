//! One whole block, made ready for the sums of products. It needs nothing from the blocks before
//! it, so threads can take one each.

use faer::MatRef;
use ksgd_kernels::triangle::{self, Ahead, BLOCK_ROWS, Column, LINE, Packing, Replaced, SQUARE};
use ksgd_kernels::{Level, blas};

use super::basis::Basis;
use super::block::{Block, STRIP_NUMBERS, weight_range};
use super::check::is_surely_safe;
use super::moments::Moments;
use super::offer::Picked;
use super::products::Products;
use super::settings::Settings;
use crate::numeric::aligned::Aligned;
use crate::numeric::matrix::{Matrix, zeros};
use crate::numeric::threads::Threads;
use crate::rows::layout::{convert, rewrite};
use crate::{Batch, Rows};

/// Up to this many features, each is kept as a [`Column`]: strips would multiply mostly padding and
/// both halves of the diagonal. The benchmarks `full/fit` at 16 and 17 columns show the step.
pub(super) const FEW_FEATURES: usize = 16;

/// What the rows are measured from: the means and the basis when the sums were opened.
#[derive(Clone, Copy)]
pub(super) struct Coordinates<'a> {
    pub level: Level,
    pub moments: &'a Moments,
    pub basis: &'a Basis,
}

impl Coordinates<'_> {
    pub fn features(self) -> usize {
        self.basis.features()
    }

    pub fn targets(self) -> usize {
        self.basis.targets()
    }
}

/// [`BLOCK_ROWS`] rows.
#[derive(Clone, Copy)]
pub(super) enum Source<'a> {
    Unchecked(Batch<'a>),
    Checked(&'a Block),
    Picked(Picked<'a>),
}

impl Source<'_> {
    /// How many rows follow the last one in which feature `column` is not 0.
    pub fn zeros_at_end(self, column: usize) -> Option<usize> {
        match self {
            Self::Checked(block) => block.zeros_at_end(column),
            Self::Picked(picked) => picked.features().rev().position(|row| row[column] != 0.0),
            Self::Unchecked(batch) => match batch.rows {
                Rows::F64(matrix) => matrix.col(column).iter().rev().position(|&x| x != 0.0),
                Rows::F32(matrix) => matrix.col(column).iter().rev().position(|&x| x != 0.0),
                Rows::Sparse(_) => unreachable!("sparse rows are checked one at a time"),
            },
        }
    }

    /// Whether the features of each row are a slice of `f64`.
    fn has_slices(self) -> bool {
        match self {
            Self::Unchecked(batch) => batch.rows.borrow::<f64>(0).is_some(),
            Self::Checked(_) => false,
            Self::Picked(_) => true,
        }
    }

    /// Copies column `j` of `[features targets]`.
    fn copy_column(self, features: usize, j: usize, out: &mut Column) {
        match self {
            Self::Checked(block) => {
                let lines = &block.strips()[j / LINE];
                out.iter_mut().zip(lines).for_each(|(out, line)| *out = line[j % LINE]);
            }
            Self::Picked(Picked { batch, rows, .. }) if j >= features => {
                let count = batch.targets.len() / batch.rows.len();
                let target = |&row: &u32| batch.targets[row as usize * count + j - features];
                out.iter_mut().zip(rows).for_each(|(out, row)| *out = target(row));
            }
            Self::Picked(picked) => {
                out.iter_mut().zip(picked.features()).for_each(|(out, row)| *out = row[j]);
            }
            Self::Unchecked(Batch { targets, .. }) if j >= features => {
                let count = targets.len() / BLOCK_ROWS;
                let matrix = MatRef::from_row_major_slice(targets, BLOCK_ROWS, count);
                convert(matrix.col(j - features).transpose(), out);
            }
            Self::Unchecked(batch) => match batch.rows {
                Rows::F64(matrix) => convert(matrix.col(j).transpose(), out),
                Rows::F32(matrix) => convert(matrix.col(j).transpose(), out),
                Rows::Sparse(_) => unreachable!("sparse rows are checked one at a time"),
            },
        }
    }
}

#[derive(Clone, Debug)]
pub(super) struct Packed {
    /// Rows that had to be laid out anew.
    staged: Vec<f64>,
    sums: Summands,
}

/// The scaled deviations, in the new columns.
#[derive(Clone, Debug)]
struct Summands {
    /// The new columns, unless there are few features.
    block: Block,
    /// The residuals of the replaced columns, and then the features if they are few.
    columns: Aligned<f64>,
    /// The roots of what forgetting leaves of each row, and of that times its weight.
    roots: Aligned<f64>,
    weight: f64,
    /// The weighted sums and squares of the deviations of `[features targets residuals]`.
    totals: Matrix,
    /// What is left to fetch of the next block.
    ahead: Ahead,
}

impl Packed {
    pub fn new(settings: &Settings, coordinates: Coordinates<'_>) -> Self {
        let (features, targets) = (coordinates.features(), coordinates.targets());
        let replaced = coordinates.basis.multiples.rows();
        let (in_strips, in_columns) = match features {
            ..=FEW_FEATURES => (0, replaced + features),
            _ => (features + targets, replaced),
        };
        let mut roots = zeros(2 * BLOCK_ROWS);
        for (age, root) in roots[..BLOCK_ROWS].iter_mut().rev().enumerate() {
            *root = settings.decay(age).sqrt();
        }
        let sums = Summands {
            block: Block::of_zeros(in_strips),
            columns: zeros(in_columns * BLOCK_ROWS),
            roots,
            weight: 0.0,
            totals: Matrix::zeros(2, features + targets + replaced),
            ahead: Ahead::default(),
        };
        Self { staged: Vec::new(), sums }
    }

    /// Whether it was made for as many replaced columns.
    pub fn suits(&self, coordinates: Coordinates<'_>) -> bool {
        self.sums.totals.width()
            == coordinates.features() + coordinates.targets() + coordinates.basis.multiples.rows()
    }

    /// Takes the rows, unless one needs a closer look: it may be refused, or has no weight.
    /// `ahead` is what to fetch from memory meanwhile.
    pub fn try_fill(
        &mut self,
        coordinates: Coordinates<'_>,
        source: Source<'_>,
        ahead: Ahead,
    ) -> bool {
        self.sums.ahead = ahead;
        let batch = match source {
            Source::Unchecked(batch) => batch,
            Source::Checked(block) => {
                self.sums.fill(coordinates, source, Some(block.weights()));
                return true;
            }
            Source::Picked(Picked { batch, rows, .. }) => {
                let gather = |all: &[f64]| std::array::from_fn(|k| all[rows[k] as usize]);
                let weights: Option<Column> = batch.weights.map(gather);
                self.sums.fill(coordinates, source, weights.as_ref().map(|it| &it[..]));
                return true;
            }
        };
        let Some([lightest, heaviest]) = weight_range(batch.weights) else { return false };
        let mut rows = batch.rows;
        if coordinates.features() > FEW_FEATURES && rows.borrow::<f64>(0).is_none() {
            self.staged.resize(BLOCK_ROWS * coordinates.features(), 0.0);
            rewrite(coordinates.level, rows, &mut self.staged);
            rows = MatRef::from_row_major_slice(&self.staged, BLOCK_ROWS, coordinates.features())
                .into();
        }
        self.sums.fill(coordinates, Source::Unchecked(Batch { rows, ..batch }), batch.weights);
        // |x|² is at most 2|mean|² + 2|deviation|².
        let (origin, oldest) = (coordinates.moments.origin(), self.sums.roots[0]);
        let squares: f64 =
            self.totals()[1][..coordinates.features() + coordinates.targets()].iter().sum();
        let bound =
            blas::dot(coordinates.level, origin, origin) + squares / lightest / (oldest * oldest);
        is_surely_safe(2.0 * bound, heaviest)
    }

    pub fn weight(&self) -> f64 {
        self.sums.weight
    }

    /// The weighted sums and squares of the deviations of `[features targets residuals]`.
    pub fn totals(&self) -> [&[f64]; 2] {
        [0, 1].map(|row| self.sums.totals.row(row))
    }

    /// `sums = decay · sums + X'[X Y]`, in the new columns.
    pub fn add_products(
        &self,
        level: Level,
        (sums, decay): (&mut Matrix, f64),
        threads: Option<Threads>,
    ) {
        let ahead = self.sums.ahead;
        if sums.rows() > FEW_FEATURES {
            return Products { level, block: &self.sums.block, decay, ahead }
                .add_to(sums, 0, threads);
        }
        let columns = self.sums.columns.as_chunks::<BLOCK_ROWS>().0;
        let (residuals, features) = columns.split_at(columns.len() - sums.rows());
        let targets = &residuals[residuals.len() - (sums.width() - sums.rows())..];
        triangle::add_column_products(level, [features, targets], decay, sums.strided_mut(), ahead);
    }
}

impl Summands {
    fn fill(&mut self, coordinates: Coordinates<'_>, source: Source<'_>, weights: Option<&[f64]>) {
        let (level, features, targets) =
            (coordinates.level, coordinates.features(), coordinates.targets());
        let [fading, weighted] = self.roots.as_chunks_mut::<BLOCK_ROWS>().0 else { return };
        let scales = match weights.filter(|weights| *weights != [1.0; BLOCK_ROWS]) {
            None => &*fading,
            Some(weights) => {
                let scales = weighted.iter_mut().zip(&*fading).zip(weights);
                scales.for_each(|((scale, fading), weight)| *scale = fading * weight.sqrt());
                &*weighted
            }
        };
        self.weight = blas::dot(level, scales, scales);

        let [sums, squares] = self.totals.first_rows_mut();
        let (origin, offset) = (coordinates.moments.origin(), coordinates.moments.offset());
        let columns = self.columns.as_chunks_mut::<BLOCK_ROWS>().0;
        let (residuals, few) = columns.split_at_mut(coordinates.basis.multiples.rows());
        let weak = residuals.len() - targets;
        let is_transposed = few.len() >= SQUARE && source.has_slices();
        if is_transposed {
            triangle::transpose(level, &locate_rows(source).0, few);
        }
        for (j, column) in (0..).zip(&mut *few).chain((features..).zip(&mut residuals[weak..])) {
            if j >= features || !is_transposed {
                source.copy_column(features, j, column);
            }
            let (mean, ahead) = ([origin[j], offset[j]], &mut self.ahead);
            [sums[j], squares[j]] = triangle::centre_column(level, column, scales, mean, ahead);
        }
        if features <= FEW_FEATURES {
            let pairs = coordinates.basis.replaced().zip(&mut *residuals);
            pairs.for_each(|(replaced, residuals)| replace(level, replaced, few, residuals));
        } else {
            let (rows, step) = locate_rows(source);
            let packing = Packing {
                step,
                rows: &rows,
                features,
                means: [origin, offset].map(|part| part.as_chunks().0),
                scales,
                replaced: &|index| coordinates.basis.get(index),
                residuals,
                totals: [&mut *sums, &mut *squares].map(|totals| totals.as_chunks_mut().0),
                strips: self.block.strips_mut(),
            };
            triangle::pack(level, packing);
        }
        for (j, residuals) in (features + targets..).zip(&*residuals) {
            [sums[j], squares[j]] = [scales, residuals].map(|by| blas::dot(level, by, residuals));
        }
    }
}

/// What [`triangle::pack`] does for one replaced column, for features that are kept as columns.
fn replace(level: Level, replaced: Replaced<'_>, features: &mut [Column], residuals: &mut Column) {
    let (earlier, own) = features.split_at_mut(replaced.column.min(features.len()));
    own.first().into_iter().for_each(|own| *residuals = *own);
    triangle::subtract_columns(level, earlier, replaced.multiples, residuals);
    if let Some(own) = own.first_mut() {
        *own = residuals.map(|residual| replaced.role.kept(residual));
    }
}

/// Where each row starts, and the distance between its lines.
#[inline]
fn locate_rows(source: Source<'_>) -> ([&[f64]; BLOCK_ROWS], usize) {
    let (matrix, picks) = match source {
        Source::Checked(block) => {
            let numbers = block.strips().as_flattened().as_flattened();
            return (std::array::from_fn(|k| &numbers[k * LINE..]), STRIP_NUMBERS);
        }
        Source::Unchecked(batch) => (batch.rows, None),
        Source::Picked(picked) => (picked.batch.rows, Some(picked.rows)),
    };
    let Rows::F64(matrix) = matrix else { unreachable!("other rows are staged") };
    let matrix = matrix.try_as_row_major().expect("other rows are staged");
    let row = |k: usize| matrix.row(picks.map_or(k, |rows| rows[k] as usize)).as_slice();
    (std::array::from_fn(row), LINE)
}
