//! The middle of a sandwich, and the tables that follow from it. The corrections for small samples
//! are those of fixest.

use faer::{Mat, Side};

#[cfg(feature = "save")]
use crate::Result;
use crate::inference::scores::Information;
use crate::inference::{Covariance, Spread, Statistics, Status, Term, critical_t};
#[cfg(feature = "save")]
use crate::save::{Reader, Writer, damaged};

#[derive(Clone, Debug, Default)]
pub(crate) struct Meat {
    /// It is the sum of `multiple · S S'`.
    pub parts: Vec<(f64, Mat<f64>)>,
    /// How many clusters there are by each column.
    pub clusters: Vec<u64>,
    /// Whether to allow for the parameters that were fitted.
    pub is_scaled_for_df: bool,
    /// How many of them do not count, as they are effects within clusters.
    pub nested_df: u64,
}

impl Meat {
    /// Gives a classical table the errors of the sandwich, and returns their covariance. If there
    /// are too few rows or clusters, it leaves the table without errors.
    pub fn apply(
        &self,
        information: &Information<'_>,
        table: &mut Statistics,
    ) -> Option<Covariance> {
        let (rows, fewest) =
            (table.rows as f64, self.clusters.iter().min().map(|&count| count as f64));
        table.clusters.clone_from(&self.clusters);
        let Some(df) =
            table.residual_df.filter(|&df| df > 0 && fewest.is_none_or(|count| count > 1.0))
        else {
            table.remove_errors();
            return None;
        };
        let scale = match fewest {
            Some(count) => {
                count / (count - 1.0) * (rows - 1.0) / (df as f64 + self.nested_df as f64)
            }
            None if self.is_scaled_for_df => rows / df as f64,
            None => 1.0,
        };
        let (features, bread) = information.bread_of(table);
        let size = usize::from(table.intercept.is_some()) + features.len();
        let mut matrix = Mat::zeros(size, size);
        for (multiple, root) in &self.parts {
            let row = |i: usize| if i == 0 { 0 } else { 1 + features[i - 1] };
            let scores = Mat::from_fn(1 + features.len(), root.ncols(), |i, k| root[(row(i), k)]);
            matrix += faer::Scale(scale * multiple) * bread.around(scores.as_ref());
        }
        if matrix.diagonal().column_vector().iter().any(|&variance| variance < 0.0) {
            matrix = nearest_semidefinite(matrix);
        }

        // Tests that were normal stay so.
        table.test_df = table.test_df.map(|df| fewest.map_or(df, |count| count - 1.0));
        let df = table.test_df.unwrap_or(f64::INFINITY);
        let spread = Spread { sd: 1.0, df, t: critical_t(table.level, df), rounding: 0.0 };
        for (i, term) in table.intercept.iter_mut().chain(&mut table.terms).enumerate() {
            // The residuals of an exact fit are rounding, whose sandwich would mean nothing.
            if term.std_error.is_some_and(|error| error > 0.0) {
                *term = Term::new(
                    term.column,
                    term.estimate,
                    term.status,
                    Some((matrix[(i, i)].max(0.0), spread)),
                );
            }
        }
        let covariance = Covariance::scaled_to(table, matrix.as_ref());
        let varying = table
            .terms
            .iter()
            .filter(|term| matches!(term.status, Status::Determined | Status::Dependent));
        let slopes: Vec<usize> = varying.filter_map(|term| term.column).collect();
        let test = table
            .f_statistic
            .filter(|_| slopes.len() == table.model_df)
            .and_then(|_| covariance.wald_test(&slopes).ok());
        (table.f_statistic, table.f_p_value) =
            test.map(|test| (test.f_statistic, test.p_value)).unzip();
        Some(covariance)
    }

    #[cfg(feature = "save")]
    pub fn write(&self, out: &mut Writer<'_>) {
        out.value("multiples", self.parts.iter().map(|part| part.0).collect::<Vec<_>>());
        out.value("clusters", &self.clusters);
        out.value("scaled_for_df", self.is_scaled_for_df);
        out.value("nested_df", self.nested_df);
        for (part, (_, root)) in self.parts.iter().enumerate() {
            let columns = (0..root.ncols()).map(|k| root.col_as_slice(k));
            out.rows(&format!("root_{part}"), &[root.ncols(), root.nrows()], columns);
        }
    }

    #[cfg(feature = "save")]
    pub fn read(state: Reader<'_>, features: usize) -> Result<Self> {
        let part = |(part, multiple): (usize, f64)| {
            let name = format!("root_{part}");
            let rank = state.shape::<2>(&name)?[0].min(1 + features);
            let numbers = state.array::<f64>(&name, &[rank, 1 + features])?;
            Ok((
                multiple,
                faer::MatRef::from_column_major_slice(&numbers, 1 + features, rank).to_owned(),
            ))
        };
        let multiples = Some(state.value::<Vec<f64>>("multiples")?)
            .filter(|all| all.len() <= 3)
            .ok_or_else(damaged)?;
        Ok(Self {
            parts: multiples.into_iter().enumerate().map(part).collect::<Result<_>>()?,
            clusters: state.value("clusters")?,
            is_scaled_for_df: state.value("scaled_for_df")?,
            nested_df: state.value("nested_df")?,
        })
    }
}

/// Clustering by two columns subtracts, which can leave a negative variance. The negative
/// eigenvalues are then set to 0 (Cameron, Gelbach and Miller).
fn nearest_semidefinite(matrix: Mat<f64>) -> Mat<f64> {
    let Ok(eigen) = matrix.self_adjoint_eigen(Side::Lower) else { return matrix };
    let root = Mat::from_fn(matrix.nrows(), matrix.ncols(), |i, k| {
        eigen.U()[(i, k)] * eigen.S()[k].max(0.0).sqrt()
    });
    &root * root.transpose()
}
