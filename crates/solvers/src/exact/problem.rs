//! A factor made ready to solve: its rank decided, and its columns in an order that is safe.

use std::borrow::Cow;

use super::factor::Factor;
use super::moments::Moments;
use super::rank::{NullSpace, at_numerical_rank, scaled_rows, smallest_eigenvalue};
use super::settings::Settings;
use super::thresholds::{LEAST_EIGENVALUE, PLAIN_SHARE};
use super::warm_start::WarmStart;
use crate::LinearModel;

pub(crate) struct Problem<'a> {
    pub settings: Settings,
    pub moments: Cow<'a, Moments>,
    pub factor: Cow<'a, Factor>,
    /// The model's column at each position, if they have been reordered.
    order: Option<Vec<usize>>,
}

impl<'a> Problem<'a> {
    /// The first independent columns can be nearly dependent although a better choice is not, above
    /// all with fewer rows than columns. Only then are the columns pivoted, at O(p³).
    pub fn new(settings: &Settings, moments: &'a Moments, factor: &'a Factor) -> Self {
        let ranked = at_numerical_rank(settings, moments, factor);
        let is_plain =
            |j: usize| ranked.pivots[j] > PLAIN_SHARE * moments.squares()[j] || !moments.varies(j);
        if (0..factor.columns()).all(is_plain)
            || smallest_eigenvalue(
                settings.level,
                moments.squares(),
                &ranked,
                2,
                &mut factor.blank_row(),
            ) > LEAST_EIGENVALUE.max(settings.tolerance().powi(2))
        {
            let (settings, moments) = (*settings, Cow::Borrowed(moments));
            return Self { settings, moments, factor: ranked, order: None };
        }
        let roundings: Vec<f64> = (0..factor.columns())
            .map(|j| moments.tolerance(j, settings.tolerance()).sqrt())
            .collect();
        let rows = scaled_rows(factor, &factor.independent().collect::<Vec<_>>(), &roundings);
        let order = rows.transpose().col_piv_qr().P().arrays().0.to_vec();
        let sources: Vec<_> = order.iter().copied().map(Some).collect();
        let (moments, factor) = select(settings, moments, factor, &sources);
        let factor = Cow::Owned(at_numerical_rank(settings, &moments, &factor).into_owned());
        Self { settings: *settings, moments: Cow::Owned(moments), factor, order: Some(order) }
    }

    pub fn order(&self) -> Option<&[usize]> {
        self.order.as_deref()
    }

    /// One value for each of the model's columns, in our order.
    pub fn in_order(&self, values: &[f64]) -> Vec<f64> {
        self.order()
            .map_or_else(|| values.to_vec(), |order| order.iter().map(|&j| values[j]).collect())
    }

    /// Moves one value for each column from our order to the model's.
    pub fn to_columns<T: Copy>(&self, values: &mut [T]) {
        if let Some(order) = &self.order {
            let old = values.to_vec();
            order.iter().zip(old).for_each(|(&column, value)| values[column] = value);
        }
    }

    /// Writes each target's least-squares slopes: those nearest the start in standardised columns.
    pub fn solve(&self, start: &WarmStart, model: &mut LinearModel) {
        let Self { settings, moments, factor, .. } = self;
        let null_space = NullSpace::of(moments, factor);
        for target in 0..factor.targets() {
            let slopes = model.padded_slopes_mut(target);
            let start = |j: usize| start.slope(target, self.order().map_or(j, |order| order[j]));
            factor.slopes(settings.level, target, start, slopes);
            if let Some(null_space) = &null_space {
                let steps =
                    (0..factor.columns()).map(|j| (slopes[j] - start(j)) * moments.spread(j));
                let mut steps: Vec<f64> = steps.collect();
                null_space.remove_from(&mut steps);
                // Only the free slopes come from the projection, so its rounding cannot spoil the fit.
                let step = |j| if moments.varies(j) { steps[j] / moments.spread(j) } else { 0.0 };
                factor.slopes(settings.level, target, |j| start(j) + step(j), slopes);
            }
            self.to_columns(slopes);
        }
    }
}

/// The same rows with feature `j` taken from `sources[j]`, or zeros.
pub(super) fn select(
    settings: &Settings,
    moments: &Moments,
    factor: &Factor,
    sources: &[Option<usize>],
) -> (Moments, Factor) {
    let mut chosen = Factor::new(sources.len(), factor.targets());
    let sources = with_targets(factor, sources);
    let moments = Moments { table: moments.table.select(&sources), ..*moments };
    let mut tolerances = chosen.blank_row();
    moments.write_tolerances(settings.tolerance(), &mut tolerances);
    chosen.absorb_factor(settings, (factor, Some(&sources)), &tolerances);
    (moments, chosen)
}

/// The sources of the features, followed by those of the targets.
pub(crate) fn with_targets(factor: &Factor, sources: &[Option<usize>]) -> Vec<Option<usize>> {
    sources.iter().copied().chain((factor.columns()..factor.width()).map(Some)).collect()
}
