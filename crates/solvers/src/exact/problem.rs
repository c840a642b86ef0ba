//! A factor made ready to solve: its rank decided, and its columns in an order that is safe.

use std::borrow::Cow;

use super::factor::Factor;
use super::moments::Moments;
use super::options::Settings;
use super::rank::{NullSpace, reveal, scaled_rows, smallest_eigenvalue};

/// The order of the columns is not questioned while every pivot is above this share.
const PLAIN_SHARE: f64 = 1e-6;
/// Below this eigenvalue of the independent columns, rounding could pass for a pivot.
const LEAST_EIGENVALUE: f64 = 1e-20;

pub(super) struct Problem<'a> {
    pub settings: Cow<'a, Settings>,
    pub moments: Cow<'a, Moments>,
    pub factor: Cow<'a, Factor>,
    /// The model's column at each position, if they have been reordered.
    order: Option<Vec<usize>>,
}

impl<'a> Problem<'a> {
    /// The first independent columns can be nearly dependent although a better choice is not, above
    /// all with fewer rows than columns. Only then are the columns pivoted, at O(p³).
    pub fn new(settings: &'a Settings, moments: &'a Moments, factor: &'a Factor) -> Self {
        let revealed = reveal(settings, moments, factor);
        let is_plain = |j: usize| {
            revealed.pivots[j] > PLAIN_SHARE * moments.squares()[j] || !moments.varies(j)
        };
        if (0..factor.columns()).all(is_plain)
            || smallest_eigenvalue(
                settings.level,
                moments.squares(),
                &revealed,
                2,
                &mut factor.blank_row(),
            ) > LEAST_EIGENVALUE
        {
            let (settings, moments) = (Cow::Borrowed(settings), Cow::Borrowed(moments));
            return Self { settings, moments, factor: revealed, order: None };
        }
        let roundings: Vec<f64> =
            (0..factor.columns()).map(|j| moments.floor(j, settings.tolerance()).sqrt()).collect();
        let rows = scaled_rows(factor, &factor.independent().collect::<Vec<_>>(), &roundings);
        let order = rows.transpose().col_piv_qr().P().arrays().0.to_vec();
        let sources: Vec<_> = order.iter().copied().map(Some).collect();
        let (settings, moments, factor) = select(settings, moments, factor, &sources);
        let factor = Cow::Owned(reveal(&settings, &moments, &factor).into_owned());
        Self {
            settings: Cow::Owned(settings),
            moments: Cow::Owned(moments),
            factor,
            order: Some(order),
        }
    }

    pub fn order(&self) -> Option<&[usize]> {
        self.order.as_deref()
    }

    /// Moves one value for each column from our order to the model's.
    pub fn to_columns<T: Copy>(&self, values: &mut [T]) {
        if let Some(order) = &self.order {
            let old = values.to_vec();
            order.iter().zip(old).for_each(|(&column, value)| values[column] = value);
        }
    }

    /// Writes to a padded row for each target its least-squares slopes: those nearest the start in
    /// standardised columns.
    pub fn solve(&self, slopes: &mut [f64]) {
        let Self { settings, moments, factor, .. } = self;
        let null_space = NullSpace::of(moments, factor);
        for (target, slopes) in slopes.chunks_mut(moments.squares().len()).enumerate() {
            let start = |j| settings.start(target, j);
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
) -> (Settings, Moments, Factor) {
    let settings = Settings { start: settings.start.select(sources), ..*settings };
    let mut chosen = Factor::new(sources.len(), factor.targets());
    let sources = with_targets(factor, sources);
    let moments = Moments { table: moments.table.select(&sources), ..*moments };
    let mut floors = chosen.blank_row();
    moments.write_floors(settings.tolerance(), &mut floors);
    chosen.seed(&settings);
    chosen.absorb_factor(&settings, (factor, Some(&sources)), &floors);
    (settings, moments, chosen)
}

/// The sources of the features, followed by those of the targets.
pub(super) fn with_targets(factor: &Factor, sources: &[Option<usize>]) -> Vec<Option<usize>> {
    sources.iter().copied().chain((factor.columns()..factor.width()).map(Some)).collect()
}
