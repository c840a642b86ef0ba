//! Sums over the rows that take O(p) numbers, and so are the same in any order.

use ksgd_kernels::{Level, blas};

use super::centred::{Origin, Row};
#[cfg(feature = "save")]
use crate::save::{Reader, Writer};
use crate::{LinearModel, Result};

pub(super) fn dot(x: &[f64], y: &[f64]) -> f64 {
    blas::dot(Level::detect(), x, y)
}

/// `y += factor · x`.
pub(super) fn add(y: &mut [f64], factor: f64, x: &[f64]) {
    blas::axpy(Level::detect(), factor, x, y);
}

/// SplitMix64.
pub(super) fn scramble(number: u64) -> u64 {
    let mut bits = number.wrapping_add(1).wrapping_mul(0x9E37_79B9_7F4A_7C15);
    bits = (bits ^ bits >> 30).wrapping_mul(0xBF58_476D_1CE4_E5B9);
    bits = (bits ^ bits >> 27).wrapping_mul(0x94D0_49BB_1331_11EB);
    bits ^ bits >> 31
}

/// `Σ g x` and `Σ g`, for some number `g` that each row has.
#[derive(Clone, Debug)]
pub(super) struct Products {
    pub sums: Vec<f64>,
    pub total: f64,
}

impl Products {
    pub fn zeros(count: usize, columns: usize) -> Vec<Self> {
        (0..count).map(|_| Self { sums: vec![0.0; columns], total: 0.0 }).collect()
    }

    #[inline]
    pub fn add_row(&mut self, row: Row<'_>, factor: f64) {
        row.x.add_to(&mut self.sums, factor);
        self.total += factor;
    }

    pub fn merge(ours: &mut [Self], theirs: &[Self]) {
        for (ours, theirs) in ours.iter_mut().zip(theirs) {
            add(&mut ours.sums, 1.0, &theirs.sums);
            ours.total += theirs.total;
        }
    }

    /// `Σ g (x − means)`.
    pub fn about(&self, means: &[f64]) -> Vec<f64> {
        let mut centred = self.sums.clone();
        add(&mut centred, -self.total, means);
        centred
    }

    /// Each row of the array ends with the total.
    #[cfg(feature = "save")]
    pub fn write(all: &[Self], out: &mut Writer<'_>, name: &str) {
        let rows = all.iter().flat_map(|each| [&each.sums[..], std::slice::from_ref(&each.total)]);
        out.rows(name, &[all.len(), all[0].sums.len() + 1], rows);
    }

    #[cfg(feature = "save")]
    pub fn read(state: Reader<'_>, name: &str, count: usize, columns: usize) -> Result<Vec<Self>> {
        let of_row = |row: &[f64]| Self { sums: row[..columns].to_vec(), total: row[columns] };
        Ok(state.array(name, &[count, columns + 1])?.chunks(columns + 1).map(of_row).collect())
    }
}

/// The first and second moments of each column, and its products with the targets.
#[derive(Clone, Debug)]
pub(super) struct Moments {
    fit_intercept: bool,
    pub rows: u64,
    /// With `w`, and then with `w y` for each target.
    products: Vec<Products>,
    pub squares: Vec<f64>,
    target_squares: Vec<f64>,
}

/// The [`Moments`] about their means, which are 0 without an intercept.
pub(super) struct Centred {
    pub weight: f64,
    pub means: Vec<f64>,
    pub squares: Vec<f64>,
    pub targets: Vec<CentredTarget>,
}

pub(super) struct CentredTarget {
    pub mean: f64,
    /// `y'y`.
    pub squares: f64,
    /// `X'y`.
    pub products: Vec<f64>,
}

impl Moments {
    pub fn new(columns: usize, targets: usize, fit_intercept: bool) -> Self {
        let (squares, target_squares) = (vec![0.0; columns], vec![0.0; targets]);
        Self {
            fit_intercept,
            rows: 0,
            products: Products::zeros(1 + targets, columns),
            squares,
            target_squares,
        }
    }

    #[inline]
    pub fn add_row(&mut self, row: Row<'_>) {
        self.rows += 1;
        row.x.add_squares_to(&mut self.squares, row.weight);
        self.products[0].add_row(row, row.weight);
        for ((products, squares), y) in
            self.products[1..].iter_mut().zip(&mut self.target_squares).zip(row.y)
        {
            products.add_row(row, row.weight * y);
            *squares += row.weight * y * y;
        }
    }

    /// Both must have the same origin.
    pub fn merge(&mut self, other: &Self) {
        self.rows = self.rows.saturating_add(other.rows);
        Products::merge(&mut self.products, &other.products);
        add(&mut self.squares, 1.0, &other.squares);
        add(&mut self.target_squares, 1.0, &other.target_squares);
    }

    pub fn grow(&mut self, columns: usize) {
        self.squares.resize(columns, 0.0);
        self.products.iter_mut().for_each(|products| products.sums.resize(columns, 0.0));
    }

    pub fn centred(&self) -> Centred {
        let Products { sums, total: weight } = &self.products[0];
        let per_weight = if self.fit_intercept && *weight > 0.0 { 1.0 / weight } else { 0.0 };
        let about_mean = |squares: f64, sum: f64| (squares - sum * (sum * per_weight)).max(0.0);
        let means: Vec<f64> = sums.iter().map(|sum| sum * per_weight).collect();
        let target = |(products, &squares): (&Products, &f64)| CentredTarget {
            mean: products.total * per_weight,
            squares: about_mean(squares, products.total),
            products: products.about(&means),
        };
        Centred {
            weight: *weight,
            squares: self
                .squares
                .iter()
                .zip(sums)
                .map(|(&squares, &sum)| about_mean(squares, sum))
                .collect(),
            targets: self.products[1..].iter().zip(&self.target_squares).map(target).collect(),
            means,
        }
    }

    #[cfg(feature = "save")]
    pub fn write(&self, out: &mut Writer<'_>) {
        out.value("rows", self.rows);
        Products::write(&self.products, out, "products");
        out.array("squares", &[self.squares.len()], &self.squares);
        out.array("target_squares", &[self.target_squares.len()], &self.target_squares);
    }

    #[cfg(feature = "save")]
    pub fn read(state: Reader<'_>, settings: &super::Settings) -> Result<Self> {
        let super::Settings { columns, targets, fit_intercept, .. } = *settings;
        Ok(Self {
            fit_intercept,
            rows: crate::approximate::snapshot::count(state, "rows")?,
            products: Products::read(state, "products", 1 + targets, columns)?,
            squares: state.array("squares", &[columns])?,
            target_squares: state.array("target_squares", &[targets])?,
        })
    }
}

impl Centred {
    /// One over the diagonal of `X'X + diag(penalties)`; 0 for a column with no penalty, which has
    /// not varied.
    pub fn preconditioner(&self, penalties: &[f64]) -> Vec<f64> {
        let entry = |(squares, &penalty): (&f64, &f64)| {
            if penalty > 0.0 { 1.0 / (squares + penalty) } else { 0.0 }
        };
        self.squares.iter().zip(penalties).map(entry).collect()
    }

    /// The model with each target's `slopes` that passes through the means.
    pub fn model(&self, origin: &Origin, slopes: &[Vec<f64>]) -> Result<LinearModel> {
        let at_origin =
            |t: usize| origin.targets[t] + (self.targets[t].mean - dot(&self.means, &slopes[t]));
        LinearModel::new(
            &origin.features,
            &(0..slopes.len()).map(at_origin).collect::<Vec<_>>(),
            &slopes.concat(),
        )
    }
}
