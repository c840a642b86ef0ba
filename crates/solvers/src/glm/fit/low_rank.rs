//! The inverse of a penalised Hessian of far fewer rows than columns, by Woodbury's identity.
//!
//! With `r` rows it costs `r² p` and not `p³`: see the benchmark `python/binomial/few-rows`.

use faer::{ColRef, Mat};

use crate::exact::{Factor, scaled_rows};
use crate::glm::ridge::Ridge;

/// It is used with at least this many columns for each independent row.
const COLUMNS_A_ROW: usize = 2;
/// The identity cancels as many digits as the rows outweigh the penalty by.
const MOST_OUTWEIGHING: f64 = 1e8;

/// `(R'R + Λ)⁻¹ = Λ⁻¹ − M M'`.
#[derive(Clone, Debug)]
pub(super) struct LowRank {
    /// `Λ⁻¹`; 0 for a column that is left out.
    variances: Vec<f64>,
    /// `M`.
    explained: Mat<f64>,
}

impl LowRank {
    /// For the rows `R` of `factor`, if they are few and it is accurate. A column with no precision is left out.
    pub fn new(factor: &Factor, precision: impl Fn(usize) -> Option<f64>) -> Option<Self> {
        let (columns, rows) = (0..factor.columns(), factor.independent().collect::<Vec<_>>());
        if COLUMNS_A_ROW * rows.len() > columns.len()
            || columns.clone().any(|j| precision(j) == Some(0.0))
        {
            return None;
        }
        let roots: Vec<f64> = columns.map(|j| precision(j).map_or(0.0, f64::sqrt)).collect();
        let whitened = scaled_rows(factor, &rows, &roots);
        (whitened.squared_norm_l2() < MOST_OUTWEIGHING).then(|| {
            let inner = Ridge::new((whitened.transpose() * &whitened).as_ref(), 1.0, |_| Some(1.0));
            let deviations: Vec<f64> =
                roots.iter().map(|&root| if root > 0.0 { 1.0 / root } else { 0.0 }).collect();
            let explained = ColRef::from_slice(&deviations).as_diagonal()
                * (whitened * inner.inverse_root().transpose());
            Self { variances: deviations.iter().map(|sd| sd * sd).collect(), explained }
        })
    }

    pub fn solve(&self, right: &mut [f64]) {
        let less = &self.explained * (self.explained.transpose() * ColRef::from_slice(right));
        for ((x, variance), less) in right.iter_mut().zip(&self.variances).zip(less.iter()) {
            *x = *x * variance - less;
        }
    }

    pub fn inverse_diagonal(&self) -> Vec<f64> {
        let mut diagonal = self.variances.clone();
        for column in self.explained.col_iter() {
            diagonal.iter_mut().zip(column.iter()).for_each(|(sum, x)| *sum -= x * x);
        }
        diagonal
    }
}
