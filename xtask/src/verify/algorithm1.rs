//! Wang and Patel's Algorithm 1 as printed, on a dense covariance matrix.

use faer::{Col, ColRef, Mat};

pub struct Algorithm1 {
    gamma: f64,
    pub slopes: Col<f64>,
    pub covariance: Mat<f64>,
}

impl Algorithm1 {
    pub fn new(columns: usize, gamma: f64) -> Self {
        Self { gamma, slopes: Col::zeros(columns), covariance: Mat::identity(columns, columns) }
    }

    /// Returns the row's prediction from before it was learned.
    pub fn learn(&mut self, x: &[f64], y: f64) -> f64 {
        let x = ColRef::from_slice(x);
        let direction = &self.covariance * x;
        let scale = self.gamma + x.transpose() * &direction;
        let prediction = x.transpose() * &self.slopes;
        self.slopes += &direction * ((y - prediction) / scale);
        self.covariance -= &direction * direction.transpose() / scale;
        prediction
    }
}
