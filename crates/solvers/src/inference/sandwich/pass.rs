//! The pass over the rows that sums their terms.

use faer::MatRef;

use super::clusters::{Cell, Clusters};
use super::lags::Lags;
use super::meat::Meat;
use super::nesting::Nesting;
use super::request::Sandwich;
use super::squares::Squares;
use crate::exact::Settings;
use crate::inference::bread::Bread;
use crate::inference::kind::StandardErrors;
use crate::inference::scores::{Scored, Scores};
use crate::numeric::records::for_width;
#[cfg(feature = "save")]
use crate::save::{Reader, Writer};
use crate::{Batch, Error, Result};

/// About how many numbers the rows of one part have.
const PART_NUMBERS: usize = 1 << 14;
/// A row whose leverage is this close to 1 is fitted exactly, and its residual is only rounding.
const FITTED_EXACTLY: f64 = 1e-10;

#[derive(Clone, Debug)]
enum Summing {
    Rows(Squares),
    Windows(Lags, Squares),
    Clusters(Clusters, Nesting),
}

/// The sums of one target.
#[derive(Clone, Debug)]
pub(crate) struct MeatPass {
    sandwich: Sandwich,
    settings: Settings,
    features: usize,
    target: usize,
    /// How many rows of non-zero weight have come.
    pub rows: u64,
    summing: Summing,
    /// For HC2 and HC3: the bread, and the leverage that the intercept gives a row of weight 1.
    leverage: Option<(Bread, f64)>,
    scratch: Scores,
    /// The terms of a part's rows that count, and their cells.
    terms: Vec<f64>,
    cells: Vec<Cell>,
}

impl MeatPass {
    pub fn new(sandwich: &Sandwich, fit: &dyn Scored, target: usize) -> Result<Self> {
        let information = fit.information(target)?;
        let (settings, sums) = (information.settings, &*information.sums);
        let (features, size) = (sums.columns(), 1 + sums.columns());
        let squares = || Squares::new(size, settings);
        let ways = sandwich.cluster.len();
        let summing = match sandwich.se {
            _ if ways > 0 => {
                Summing::Clusters(Clusters::new(size, ways), Nesting::new(fit.factors(), ways))
            }
            StandardErrors::Hac(lags @ 1..) => Summing::Windows(Lags::new(lags, size), squares()),
            _ => Summing::Rows(squares()),
        };
        let of_intercept = if sums.moments.centred && fit.factors() == 0 {
            sums.moments.weight.recip()
        } else {
            0.0
        };
        let needs_leverage = matches!(sandwich.se, StandardErrors::Hc2 | StandardErrors::Hc3);
        let leverage = needs_leverage.then(|| (Bread::new(&settings, sums), of_intercept));
        let (sandwich, (scratch, terms, cells)) = (sandwich.clone(), Default::default());
        Ok(Self {
            sandwich,
            settings,
            features,
            target,
            rows: 0,
            summing,
            leverage,
            scratch,
            terms,
            cells,
        })
    }

    /// Adds rows that `fit` has learned, and whose keys have been checked.
    pub fn add(&mut self, fit: &dyn Scored, batch: Batch<'_>) -> Result<()> {
        let (rows, step) = (batch.rows.len(), (PART_NUMBERS / (1 + self.features)).max(256));
        for first in (0..rows).step_by(step) {
            let part = batch.slice(first..rows.min(first + step));
            fit.write_scores(Batch { keys: &[], ..part }, self.target, &mut self.scratch)
                .map_err(|error| error.after_rows(first))?;
            self.allow_for_leverage(fit)?;
            self.add_terms(fit.factors(), part.keys)?;
            self.rows += part
                .weights
                .map_or(part.rows.len(), |all| all.iter().filter(|&&it| it > 0.0).count())
                as u64;
        }
        Ok(())
    }

    fn allow_for_leverage(&mut self, fit: &dyn Scored) -> Result<()> {
        let (Some((bread, of_intercept)), Scores { deviations, scores, weights, levels }) =
            (&self.leverage, &mut self.scratch)
        else {
            return Ok(());
        };
        let of_features =
            bread.leverages(MatRef::from_row_major_slice(deviations, weights.len(), self.features));
        for (row, score) in scores.iter_mut().enumerate() {
            let Some(weight) = weights[row] else { continue };
            let of_effects =
                fit.leverage_of_effects(&levels[row * fit.factors()..][..fit.factors()])?;
            *score *= match 1.0 - weight * (of_intercept + of_effects + of_features[row]) {
                ..FITTED_EXACTLY => 0.0,
                rest if self.sandwich.se == StandardErrors::Hc2 => rest.sqrt().recip(),
                rest => rest.recip(),
            };
        }
        Ok(())
    }

    fn add_terms(&mut self, factors: usize, keys: &[u32]) -> Result<()> {
        let Self { scratch, terms, cells, features, .. } = self;
        let (Scores { deviations, scores, weights, levels }, size) = (scratch, 1 + *features);
        terms.resize(scores.len() * size, 0.0);
        for_width!(
            size,
            for (row, &score) in scores.iter().enumerate() {
                let (term, deviations) =
                    (&mut terms[row * size..][..size], &deviations[row * (size - 1)..][..size - 1]);
                term[0] = score;
                for (j, out) in term[1..].iter_mut().enumerate() {
                    *out = score * deviations[j];
                }
            }
        );
        // The two greatest codes are for rows that have no level, and become the first two.
        let code = |key: u32| key.wrapping_add(2);
        cells.clear();
        match self.sandwich.cluster.len() {
            1 => cells.extend(keys.iter().map(|&key| [code(key), 0])),
            _ => cells.extend(keys.as_chunks().0.iter().map(|keys: &Cell| keys.map(code))),
        }
        if weights.contains(&None) {
            keep_counted(terms, size, weights);
            keep_counted(cells, keys.len().min(1), weights);
            keep_counted(levels, factors, weights);
        }
        match &mut self.summing {
            Summing::Rows(squares) => squares.add(terms),
            Summing::Windows(lags, squares) => lags.push(terms, squares),
            Summing::Clusters(clusters, nesting) => {
                clusters.add(cells, terms).map(|()| nesting.add(levels, cells))
            }
        }
    }

    /// Adds the rows of a copy, which come after ours.
    pub fn merge(&mut self, other: &Self) -> Result<()> {
        let unlike = || Error::Incompatible("the models are not copies of one fit".into());
        if (&self.sandwich, self.features) != (&other.sandwich, other.features) {
            return Err(unlike());
        }
        match (&mut self.summing, &other.summing) {
            (Summing::Rows(ours), Summing::Rows(theirs)) => ours.merge(theirs),
            (Summing::Windows(lags, ours), Summing::Windows(later, theirs)) => {
                lags.merge(later, ours)?;
                ours.merge(theirs);
            }
            (Summing::Clusters(ours, nesting), Summing::Clusters(theirs, other)) => {
                ours.merge(theirs)?;
                nesting.merge(other);
            }
            _ => return Err(unlike()),
        }
        self.rows = self.rows.saturating_add(other.rows);
        Ok(())
    }

    pub fn finish(&self, fit: &dyn Scored) -> Result<Meat> {
        let mut meat = Meat { is_scaled_for_df: true, ..Meat::default() };
        match &self.summing {
            Summing::Rows(squares) => {
                meat.is_scaled_for_df =
                    matches!(self.sandwich.se, StandardErrors::Hc1 | StandardErrors::Hac(_));
                meat.parts.push((1.0, squares.clone().into_root()));
            }
            Summing::Windows(lags, squares) => {
                let mut squares = squares.clone();
                lags.finish(&mut squares)?;
                meat.parts.push((1.0 / lags.window() as f64, squares.into_root()));
            }
            Summing::Clusters(clusters, nesting) => {
                let ways = self.sandwich.cluster.len();
                clusters.for_each_way(|totals| {
                    let mut squares = Squares::new(1 + self.features, self.settings);
                    squares.add(&totals.sums)?;
                    // A pair of rows that shares both clusters has been counted twice.
                    let is_margin = meat.parts.len() < ways;
                    meat.clusters.extend(is_margin.then_some(totals.count as u64));
                    meat.parts.push((if is_margin { 1.0 } else { -1.0 }, squares.into_root()));
                    Ok(())
                })?;
                meat.nested_df = fit.rank_of_effects(&nesting.nested()).saturating_sub(1) as u64;
            }
        }
        Ok(meat)
    }

    #[cfg(feature = "save")]
    pub fn write(&self, out: &mut Writer<'_>) {
        out.value("rows", self.rows);
        match &self.summing {
            Summing::Rows(squares) => squares.write(out),
            Summing::Windows(lags, squares) => {
                lags.write(out);
                squares.write(out);
            }
            Summing::Clusters(clusters, nesting) => {
                clusters.write(out);
                nesting.write(out);
            }
        }
    }

    /// Reads into a pass that has had no rows.
    #[cfg(feature = "save")]
    pub fn read(&mut self, state: Reader<'_>) -> Result<()> {
        self.rows = state.value::<u64>("rows")?.min(1 << 62);
        match &mut self.summing {
            Summing::Rows(squares) => squares.read(state),
            Summing::Windows(lags, squares) => lags.read(state).and_then(|()| squares.read(state)),
            Summing::Clusters(clusters, nesting) => {
                clusters.read(state).and_then(|()| nesting.read(state))
            }
        }
    }
}

/// Of rows that have `each` items, keeps those that have a weight.
fn keep_counted<T: Copy>(items: &mut Vec<T>, each: usize, weights: &[Option<f64>]) {
    let (mut next, mut kept) = (0, 0);
    for run in weights.split(Option::is_none) {
        items.copy_within(next * each..(next + run.len()) * each, kept * each);
        (next, kept) = (next + run.len() + 1, kept + run.len());
    }
    items.truncate(kept * each);
}
