//! Batch ridge by conjugate gradients, with one pass over the rows for each step.
//!
//! It solves `(X'X + Λ) b = X'y` about the means, preconditioned by the diagonal. A pass only adds
//! up `X'X v`, so the order of the rows does not matter, and shards can share them. The first step
//! is along the slopes of the streaming fit, and its pass also gathers the moments.

use super::centred::Origin;
use super::moments::{Moments, Products, add, dot};
#[cfg(feature = "save")]
use crate::save::{Reader, Writer};
use crate::{Batch, Error, LinearModel, Result};

#[derive(Clone, Debug)]
pub(super) struct Ridge {
    origin: Origin,
    moments: Moments,
    /// The diagonal of `Λ`.
    penalties: Vec<f64>,
    /// These three have a vector for each target.
    slopes: Vec<Vec<f64>>,
    residuals: Vec<Vec<f64>>,
    directions: Vec<Vec<f64>>,
    pub steps: u64,
    /// What the last two steps took off the objective, as a share of `y'y`.
    gains: [f64; 2],
    /// The rows of the pass under way, and their `X'X v`.
    pub rows: u64,
    products: Vec<Products>,
}

impl Ridge {
    pub fn new(start: &LinearModel, penalties: Vec<f64>, fit_intercept: bool) -> Self {
        let (columns, targets) = (start.columns(), start.targets());
        Self {
            origin: Origin::of(start),
            moments: Moments::new(columns, targets, fit_intercept),
            penalties,
            slopes: vec![vec![0.0; columns]; targets],
            residuals: vec![vec![0.0; columns]; targets],
            directions: (0..targets).map(|target| start.slopes_of(target).to_vec()).collect(),
            steps: 0,
            gains: [1.0; 2],
            rows: 0,
            products: Products::zeros(targets, columns),
        }
    }

    pub fn gather(&mut self, batch: Batch<'_>) -> Result<()> {
        self.origin.for_each_row(batch, |row| {
            self.rows += 1;
            if self.steps == 0 {
                self.moments.add_row(row);
            }
            for (products, direction) in self.products.iter_mut().zip(&self.directions) {
                products.add_row(row, row.weight * row.x.dot(direction));
            }
        })
    }

    /// Adds what a copy has gathered in the pass under way.
    pub fn merge(&mut self, other: &Self) -> Result<()> {
        if (self.steps, &self.directions) != (other.steps, &other.directions) {
            return Err(Error::Incompatible(
                "the models are in the passes of different fits".into(),
            ));
        }
        self.rows = self.rows.saturating_add(other.rows);
        Products::merge(&mut self.products, &other.products);
        if self.steps == 0 {
            self.moments.merge(&other.moments);
        }
        Ok(())
    }

    /// Ends a pass, and returns the fit.
    pub fn step(&mut self) -> Result<LinearModel> {
        let (centred, is_first) = (self.moments.centred(), self.steps == 0);
        let preconditioner = centred.preconditioner(&self.penalties);
        let ratio = |a: f64, b: f64| if (a / b).is_finite() && b > 0.0 { a / b } else { 0.0 };
        self.gains = [self.gains[1], 0.0];
        for (t, target) in centred.targets.iter().enumerate() {
            let (residual, direction) = (&mut self.residuals[t], &mut self.directions[t]);
            if is_first {
                residual.copy_from_slice(&target.products);
            }
            let mut applied = self.products[t].about(&centred.means);
            let penalised = self.penalties.iter().zip(&*direction);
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
        self.products = Products::zeros(self.slopes.len(), self.penalties.len());
        (self.steps, self.rows) = (self.steps + 1, 0);
        centred.model(&self.origin, &self.slopes)
    }

    /// Whether each of the last two steps gained at most this share of the targets' variance.
    pub fn has_converged(&self, tolerance: f64) -> bool {
        self.gains.iter().all(|&gain| gain <= tolerance)
    }

    #[cfg(feature = "save")]
    pub fn write(&self, out: &mut Writer<'_>) {
        let shape = [self.slopes.len(), self.penalties.len()];
        out.section("moments", |out| self.moments.write(&self.origin, out));
        out.array("penalties", &shape[1..], &self.penalties);
        out.rows("slopes", &shape, &self.slopes);
        out.rows("residuals", &shape, &self.residuals);
        out.rows("directions", &shape, &self.directions);
        out.value("steps", self.steps);
        out.value("gains", self.gains);
        out.value("rows", self.rows);
        Products::write(&self.products, out, "products");
    }

    #[cfg(feature = "save")]
    pub fn read(state: Reader<'_>, settings: &super::Settings) -> Result<Self> {
        use crate::approximate::snapshot::{count, sizes};

        let super::Settings { columns, targets, .. } = *settings;
        let (moments, origin) = Moments::read(state.section("moments")?, settings)?;
        let vectors = |name| {
            let all = state.array::<f64>(name, &[targets, columns])?;
            Ok::<_, Error>((0..targets).map(|t| all[t * columns..][..columns].to_vec()).collect())
        };
        Ok(Self {
            origin,
            moments,
            penalties: sizes(state, "penalties", columns)?,
            slopes: vectors("slopes")?,
            residuals: vectors("residuals")?,
            directions: vectors("directions")?,
            steps: count(state, "steps")?,
            gains: state.value("gains")?,
            rows: count(state, "rows")?,
            products: Products::read(state, "products", targets, columns)?,
        })
    }
}
