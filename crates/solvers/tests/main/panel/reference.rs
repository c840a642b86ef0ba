//! The textbook formulas, on a matrix with a column for every level.

use ksgd::faer::{Col, Mat};

use super::Panel;

pub struct Reference {
    /// The slopes of `a` and `b`.
    pub slopes: [f64; 2],
    pub fitted: Vec<f64>,
    pub rank: usize,
    pub residual_squares: f64,
    /// Each row's residual and leverage, and what its target adds to each slope, with the rows
    /// scaled by the roots of their weights.
    residuals: Vec<f64>,
    leverages: Vec<f64>,
    influence: Mat<f64>,
}

impl Reference {
    pub fn new(panel: &Panel, factors: &[usize]) -> Self {
        let mut levels: Vec<_> = factors
            .iter()
            .flat_map(|&f| panel.codes[f].iter().map(move |&code| (f, code)))
            .collect();
        levels.sort_unstable();
        levels.dedup();
        let (rows, root) = (panel.rows(), |i: usize| panel.numbers[i][3].sqrt());
        let x = Mat::from_fn(rows, 3 + levels.len(), |i, j| {
            root(i)
                * match j {
                    0 | 1 => panel.numbers[i][j] - panel.numbers[0][j],
                    2 => 1.0,
                    _ => f64::from(panel.codes[levels[j - 3].0][i] == levels[j - 3].1),
                }
        });
        let (svd, y) =
            (x.thin_svd().unwrap(), Col::from_fn(rows, |i| root(i) * panel.numbers[i][2]));
        let rank =
            svd.S().column_vector().iter().filter(|&&value| value > 1e-9 * svd.S()[0]).count();
        let u = svd.U().subcols(0, rank);
        let influence = Mat::from_fn(2, rank, |j, k| svd.V()[(j, k)] / svd.S()[k]) * u.transpose();
        let (slopes, fitted) = (&influence * &y, u * (u.transpose() * &y));
        let residuals: Vec<f64> = (0..rows).map(|i| y[i] - fitted[i]).collect();
        Self {
            slopes: [slopes[0], slopes[1]],
            fitted: (0..rows).map(|i| fitted[i] / root(i)).collect(),
            rank,
            residual_squares: residuals.iter().map(|e| e * e).sum(),
            residuals,
            leverages: u.row_iter().map(|row| row.squared_norm_l2()).collect(),
            influence,
        }
    }

    pub fn residual_df(&self) -> f64 {
        (self.residuals.len() - self.rank) as f64
    }

    /// The slopes' two variances and their covariance, if the noise of two rows has this one.
    fn covariance(&self, noise: impl Fn(usize, usize) -> f64) -> [f64; 3] {
        let rows = self.residuals.len();
        let matrix = &self.influence * Mat::from_fn(rows, rows, noise) * self.influence.transpose();
        [matrix[(0, 0)], matrix[(1, 1)], matrix[(0, 1)]]
    }

    pub fn of_kind(&self, se: &str) -> [f64; 3] {
        let (e, correction) = (&self.residuals, self.residuals.len() as f64 / self.residual_df());
        let rest = |i: usize| 1.0 - self.leverages[i];
        self.covariance(|i, j| match se {
            "hac:3" => correction * e[i] * e[j] * (1.0 - i.abs_diff(j) as f64 / 4.0).max(0.0),
            _ if i != j => 0.0,
            "classical" => self.residual_squares / self.residual_df(),
            "hc0" => e[i] * e[i],
            "hc1" => correction * e[i] * e[i],
            _ if rest(i) < 1e-10 => 0.0,
            "hc2" => e[i] * e[i] / rest(i),
            _ => (e[i] / rest(i)).powi(2),
        })
    }

    /// With the count of clusters that sets the degrees of freedom.
    pub fn clustered(&self, ways: &[&[u32]], parameters: usize) -> ([f64; 3], f64) {
        let count = |codes: &&[u32]| codes.iter().collect::<std::collections::BTreeSet<_>>().len();
        let (clusters, e) = (ways.iter().map(count).min().unwrap() as f64, &self.residuals);
        let scale =
            clusters / (clusters - 1.0) * (e.len() - 1) as f64 / (e.len() - parameters) as f64;
        let noise = |i: usize, j: usize| {
            f64::from(ways.iter().any(|codes| codes[i] == codes[j])) * scale * e[i] * e[j]
        };
        (self.covariance(noise), clusters)
    }
}
