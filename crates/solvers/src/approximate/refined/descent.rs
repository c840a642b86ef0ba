//! Conjugate gradients on `(X'X + Λ) b = X'y`, about the means and preconditioned by the diagonal.
//!
//! A step needs only `X'X v`, which is a sum over the rows. The first pass also gathers the moments.

use super::centred::Row;
use super::moments::{Centred, Moments, Products, add, dot};
#[cfg(feature = "save")]
use crate::save::{Reader, Writer};
use crate::{Error, Result};

#[derive(Clone, Debug)]
pub(super) struct Descent {
    pub moments: Moments,
    /// These four have an entry for each target.
    pub slopes: Vec<Vec<f64>>,
    residuals: Vec<Vec<f64>>,
    directions: Vec<Vec<f64>>,
    /// The `X'X v` of the pass under way.
    products: Vec<Products>,
    pub steps: u64,
    /// What the last two steps took off the objective, as a share of `y'y`.
    gains: [f64; 2],
}

impl Descent {
    /// The first step goes from 0 along each target's direction.
    pub fn new(directions: Vec<Vec<f64>>, fit_intercept: bool) -> Self {
        let (columns, targets) = (directions[0].len(), directions.len());
        Self {
            moments: Moments::new(columns, targets, fit_intercept),
            slopes: vec![vec![0.0; columns]; targets],
            residuals: vec![vec![0.0; columns]; targets],
            directions,
            products: Products::zeros(targets, columns),
            steps: 0,
            gains: [1.0; 2],
        }
    }

    #[inline]
    pub fn add_row(&mut self, row: Row<'_>) {
        if self.steps == 0 {
            self.moments.add_row(row);
        }
        for (products, direction) in self.products.iter_mut().zip(&self.directions) {
            products.add_row(row, row.weight * row.x.dot(direction));
        }
    }

    pub fn check_mergeable(&self, other: &Self) -> Result<()> {
        if (self.steps, &self.directions) == (other.steps, &other.directions) {
            return Ok(());
        }
        Err(Error::Incompatible("the models are in the passes of different fits".into()))
    }

    /// Adds what a copy has gathered in the pass under way.
    pub fn merge(&mut self, other: &Self) {
        Products::merge(&mut self.products, &other.products);
        if self.steps == 0 {
            self.moments.merge(&other.moments);
        }
    }

    /// Ends a pass. `penalties` is the diagonal of `Λ`. Returns the moments about their means.
    pub fn step(&mut self, penalties: &[f64]) -> Centred {
        let (centred, is_first) = (self.moments.centred(), self.steps == 0);
        let preconditioner = centred.preconditioner(penalties);
        let ratio = |a: f64, b: f64| if (a / b).is_finite() && b > 0.0 { a / b } else { 0.0 };
        self.gains = [self.gains[1], 0.0];
        for (t, target) in centred.targets.iter().enumerate() {
            let (residual, direction) = (&mut self.residuals[t], &mut self.directions[t]);
            if is_first {
                residual.copy_from_slice(&target.products);
            }
            let mut applied = self.products[t].about(&centred.means);
            let penalised = penalties.iter().zip(&*direction);
            applied.iter_mut().zip(penalised).for_each(|(sum, (penalty, v))| *sum += penalty * v);
            let (descent, curvature) = (dot(direction, residual), dot(direction, &applied));
            let size = ratio(descent, curvature);
            add(&mut self.slopes[t], size, direction);
            add(residual, -size, &applied);
            self.gains[1] = self.gains[1].max(ratio(size * descent, target.squares));

            let mut next: Vec<f64> =
                residual.iter().zip(&preconditioner).map(|(r, m)| r * m).collect();
            if !is_first {
                let overlap = ratio(dot(&next, &applied), curvature);
                add(&mut next, -overlap, direction);
            }
            *direction = next;
        }
        self.products = Products::zeros(self.slopes.len(), penalties.len());
        self.steps += 1;
        centred
    }

    /// Whether each of the last two steps gained at most this share of the targets' variance.
    pub fn has_converged(&self, tolerance: f64) -> bool {
        self.gains.iter().all(|&gain| gain <= tolerance)
    }

    #[cfg(feature = "save")]
    pub fn write(&self, out: &mut Writer<'_>) {
        let shape = [self.slopes.len(), self.slopes[0].len()];
        out.section("moments", |out| self.moments.write(out));
        out.rows("slopes", &shape, &self.slopes);
        out.rows("residuals", &shape, &self.residuals);
        out.rows("directions", &shape, &self.directions);
        Products::write(&self.products, out, "products");
        out.value("steps", self.steps);
        out.value("gains", self.gains);
    }

    #[cfg(feature = "save")]
    pub fn read(state: Reader<'_>, settings: &super::Settings) -> Result<Self> {
        let super::Settings { columns, targets, .. } = *settings;
        let vectors = |name| {
            let all = state.array::<f64>(name, &[targets, columns])?;
            Ok::<_, Error>((0..targets).map(|t| all[t * columns..][..columns].to_vec()).collect())
        };
        Ok(Self {
            moments: Moments::read(state.section("moments")?, settings)?,
            slopes: vectors("slopes")?,
            residuals: vectors("residuals")?,
            directions: vectors("directions")?,
            products: Products::read(state, "products", targets, columns)?,
            steps: crate::approximate::snapshot::count(state, "steps")?,
            gains: state.value("gains")?,
        })
    }
}
