//! Going on from another model, moving columns, and merging.

use super::centring::Centred;
use super::step::Priors;
use super::{Column, Diagonal, Totals, lanes};
use crate::glm::Settings;
use crate::glm::moments::Moments;
use crate::numeric::common_columns::COMMON_SHARE;
use crate::{LinearModel, Result};

impl Diagonal {
    /// Goes on from a fit of rows with these moments and this mean working weight.
    pub fn take_over(
        settings: &Settings,
        fit: &LinearModel,
        moments: &Moments,
        curvature: f64,
    ) -> Result<Self> {
        settings.check_wide_stream()?;
        let mut model = Self::new(fit.columns(), settings.fit_intercept)?;
        if moments.rows == 0.0 {
            return Ok(model);
        }
        let mut at_centres = fit.at_origin()[0];
        for (j, (column, &slope)) in model.columns.iter_mut().zip(fit.slopes_of(0)).enumerate() {
            let is_centred = settings.fit_intercept && moments.share(j) > COMMON_SHARE;
            let (centre, share) =
                if is_centred { (moments.centre(j), 1.0) } else { (0.0, moments.share(j)) };
            let squares = moments.variance(j) + (moments.centre(j) - centre).powi(2);
            *column = Column {
                slopes: lanes(|_| slope),
                evidence: lanes(|_| (share * moments.rows) as f32),
                scale: if share > 0.0 { squares / share } else { 0.0 },
                count: (moments.share(j) * moments.rows).round() as u32,
                mark: 0,
            };
            at_centres += slope * (centre - fit.origin()[j]);
            model.centred.extend(is_centred.then(|| Centred::new(j as u32, centre)));
        }
        let (rows, weight) = (moments.rows, moments.weight);
        model.totals = Totals {
            rows,
            weight,
            non_zeros: moments.activity() * rows,
            targets: curvature * weight,
        };
        (model.rows, model.unit) =
            (rows.ceil() as u64, (curvature * moments.mean_weight()).max(f64::MIN_POSITIVE));
        (model.intercepts, model.curvatures) =
            (lanes(|_| at_centres), lanes(|_| curvature * weight));
        model.mixture.level = if settings.fit_intercept { at_centres } else { 0.0 };
        Ok(model)
    }

    pub fn complement(&mut self) {
        let slopes = self.columns.iter_mut().flat_map(|column| &mut column.slopes);
        slopes.chain(&mut self.intercepts).for_each(|coefficient| *coefficient *= -1.0);
        self.mixture.negate();
    }

    pub fn remapped(&self, columns: usize, positions: &[u32]) -> Result<Self> {
        let mut moved = Self { columns: Vec::new(), ..self.clone() };
        moved.grow(columns)?;
        positions
            .iter()
            .zip(&self.columns)
            .for_each(|(&to, column)| moved.columns[to as usize] = *column);
        moved
            .centred
            .iter_mut()
            .for_each(|centred| centred.index = positions[centred.index as usize]);
        Ok(moved)
    }

    /// Weighs each model's slopes by their precisions. The prior of `K` shards counts `√K` times.
    pub fn merge(&mut self, settings: &Settings, other: &Self) {
        let mut lighter = other.clone();
        if self.totals.weight < lighter.totals.weight {
            std::mem::swap(self, &mut lighter);
        }
        if lighter.rows == 0 {
            return;
        }
        lighter.centre_as(self);
        let (ours, theirs) = (self.totals, lighter.totals);
        let priors = [ours.priors(settings, self.shards), theirs.priors(settings, lighter.shards)];
        self.totals = Totals {
            rows: ours.rows + theirs.rows,
            weight: ours.weight + theirs.weight,
            non_zeros: ours.non_zeros + theirs.non_zeros,
            targets: ours.targets + theirs.targets,
        };
        (self.rows, self.shards) = (self.rows + lighter.rows, self.shards + lighter.shards);
        let (pooled, unit) =
            (self.totals.priors(settings, self.shards), self.unit.max(lighter.unit));
        self.change_unit(unit);
        lighter.change_unit(unit);
        let precision = |column: &Column, priors: &Priors, l: usize| {
            column.scale * (unit * f64::from(column.evidence[l]) + priors.strengths[l])
                + priors.ridge
        };
        for (ours, theirs) in self.columns.iter_mut().zip(&lighter.columns) {
            let counts = [&*ours, theirs]
                .map(|it| if it.scale > 0.0 { f64::from(it.count.max(1)) } else { 0.0 });
            let mut merged = Column {
                evidence: lanes(|l| ours.evidence[l] + theirs.evidence[l]),
                scale: (counts[0] * ours.scale + counts[1] * theirs.scale)
                    / (counts[0] + counts[1]).max(1.0),
                count: ours.count.saturating_add(theirs.count),
                ..*ours
            };
            merged.slopes = lanes(|l| {
                let parts = [precision(ours, &priors[0], l), precision(theirs, &priors[1], l)];
                let whole = precision(&merged, &pooled, l).max(parts[0]).max(parts[1]);
                parts[0] / whole * ours.slopes[l] + parts[1] / whole * theirs.slopes[l]
            });
            *ours = merged;
        }
        for (l, curvature) in self.curvatures.iter_mut().enumerate() {
            *curvature += lighter.curvatures[l];
            let share = lighter.curvatures[l] / curvature.max(f64::MIN_POSITIVE);
            self.intercepts[l] += share * (lighter.intercepts[l] - self.intercepts[l]);
        }
        self.mixture.merge(&lighter.mixture, theirs.weight / self.totals.weight);
    }

    /// Takes the centres of another model. What was learned of a column that only that model
    /// centres is of another scale, and is dropped.
    fn centre_as(&mut self, other: &Self) {
        let mut wanted: indexmap::IndexMap<u32, f64, foldhash::fast::FixedState> =
            other.centred.iter().map(|it| (it.index, it.centre)).collect();
        for position in (0..self.centred.len()).rev() {
            let Centred { index, centre, .. } = self.centred[position];
            match wanted.swap_remove(&index) {
                Some(theirs) => self.shift_origin(index, theirs - centre),
                None => self.uncentre(position),
            }
        }
        for (index, centre) in wanted {
            self.shift_origin(index, centre);
            let column = &mut self.columns[index as usize];
            *column = Column { count: column.count, ..Column::default() };
        }
    }
}
