//! The inverse of `X'WX`: the classical covariance up to a factor, and the bread of a sandwich.

use faer::{Mat, MatRef};

use crate::exact::{Problem, Settings, Sums};

#[derive(Clone, Debug)]
pub(crate) struct Bread {
    /// `K`, with a row for each column, such that `K K'` inverts their centred products.
    root: Mat<f64>,
    /// With an intercept, the columns' means and the rows' weight.
    centre: Option<(Vec<f64>, f64)>,
}

impl Bread {
    pub fn new(settings: &Settings, sums: &Sums) -> Self {
        let problem = Problem::new(settings, &sums.moments, &sums.factor);
        let (factor, inverse) = (&problem.factor, problem.factor.inverse_upper());
        let mut root = Mat::zeros(sums.columns(), factor.independent().count());
        for (k, j) in factor.independent().enumerate() {
            let (column, scale) = (root.col_as_slice_mut(k), factor.pivots[j].sqrt().recip());
            column
                .iter_mut()
                .zip(&inverse.col_as_slice(j)[..j])
                .for_each(|(to, from)| *to = scale * from);
            column[j] = scale;
            problem.to_columns(column);
        }
        // A constant column has no slope, so it has no part in the intercept.
        let moments = &sums.moments;
        let mean = |j: usize| if moments.varies(j) { moments.origin()[j] } else { 0.0 };
        Self {
            root,
            centre: moments
                .centred
                .then(|| ((0..sums.columns()).map(mean).collect(), moments.weight)),
        }
    }

    /// `x'(X'WX)⁻¹x` for each row of deviations from the means.
    pub fn leverages(&self, deviations: MatRef<'_, f64>) -> Vec<f64> {
        (self.root.transpose() * deviations.transpose())
            .col_iter()
            .map(|z| z.squared_norm_l2())
            .collect()
    }

    /// The inverse of the products of the ones, if there is an intercept, and of the columns.
    pub fn inverse(&self) -> Mat<f64> {
        let mut slopes = Mat::zeros(self.root.nrows(), 1 + self.root.ncols());
        slopes.subcols_mut(1, self.root.ncols()).copy_from(&self.root);
        self.products(slopes, |weight, k| if k == 0 { weight.sqrt().recip() } else { 0.0 })
    }

    /// That inverse on both sides of `S S'`. The rows of `scores`, which is `S`, are for the ones
    /// and then for the deviations of each column.
    pub fn around(&self, scores: MatRef<'_, f64>) -> Mat<f64> {
        let slopes = &self.root * (self.root.transpose() * scores.subrows(1, self.root.nrows()));
        self.products(slopes, |weight, k| scores[(0, k)] / weight)
    }

    /// `Σ v v'` over changes `v` to the coefficients, given those to the slopes and to the fitted
    /// value at the means.
    fn products(&self, slopes: Mat<f64>, at_means: impl Fn(f64, usize) -> f64) -> Mat<f64> {
        let Some((means, weight)) = &self.centre else { return &slopes * slopes.transpose() };
        let mut changes = Mat::zeros(1 + slopes.nrows(), slopes.ncols());
        changes.subrows_mut(1, slopes.nrows()).copy_from(&slopes);
        for k in 0..slopes.ncols() {
            let rise: f64 =
                means.iter().zip(slopes.col_as_slice(k)).map(|(mean, slope)| mean * slope).sum();
            changes[(0, k)] = at_means(*weight, k) - rise;
        }
        &changes * changes.transpose()
    }
}
