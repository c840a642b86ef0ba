//! The likelihood of a least-squares fit, whose weights are inverse variances.

use super::Statistics;

/// The sum of the logarithms of the rows' weights, kept as a product so that it costs little.
#[derive(Clone, Copy, Debug)]
pub(crate) struct LogWeights {
    /// NaN if it is not known.
    sum: f64,
    product: f64,
}

impl Default for LogWeights {
    fn default() -> Self {
        Self::of_sum(Some(0.0))
    }
}

impl LogWeights {
    pub fn of_sum(sum: Option<f64>) -> Self {
        Self { sum: sum.unwrap_or(f64::NAN), product: 1.0 }
    }

    pub fn sum(self) -> Option<f64> {
        Some(self.sum + self.product.ln()).filter(|sum| sum.is_finite())
    }

    /// Weights of 0 do not count.
    #[inline]
    pub fn add(&mut self, weights: impl Iterator<Item = f64>) {
        for weight in weights.filter(|&weight| weight > 0.0) {
            let product = self.product * weight;
            *self = match product {
                1e-200..1e200 => Self { product, ..*self },
                _ => Self { sum: self.sum + self.product.ln() + weight.ln(), product: 1.0 },
            };
        }
    }

    pub fn merge(&mut self, other: Self) {
        self.sum += other.sum + other.product.ln();
    }
}

impl Statistics {
    /// Sets the log likelihood, AIC and BIC of normal noise, if there are residual degrees of freedom.
    pub(crate) fn set_likelihood(&mut self, residual_squares: f64, log_weights: Option<f64>) {
        let (rows, df) = (self.rows as f64, self.residual_df.filter(|&df| df > 0));
        let of_fit = -rows / 2.0 * ((std::f64::consts::TAU * residual_squares / rows).ln() + 1.0);
        self.log_likelihood = log_weights
            .filter(|_| df.is_some() && of_fit.is_finite())
            .map(|sum| of_fit + sum / 2.0);
        let parameters = rows - df.unwrap_or(0) as f64;
        self.aic = self.log_likelihood.map(|log| 2.0 * parameters - 2.0 * log);
        self.bic = self.log_likelihood.map(|log| rows.ln() * parameters - 2.0 * log);
    }
}
