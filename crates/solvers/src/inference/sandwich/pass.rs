//! The pass over the rows that sums their terms.

use faer::MatRef;

use super::clusters::Clusters;
use super::lags::Lags;
use super::meat::Meat;
use super::squares::Squares;
use crate::exact::Settings;
use crate::inference::bread::Bread;
use crate::inference::kind::{MOST_LAGS, StandardErrors};
use crate::inference::scores::{Scored, Scores};
#[cfg(feature = "save")]
use crate::save::{Reader, Writer, damaged};
use crate::{Batch, Error, Result};

/// About how many numbers the rows of one part have.
const PART_NUMBERS: usize = 1 << 14;
/// A row whose leverage is this close to 1 is fitted exactly, and its residual is only rounding.
const FITTED_EXACTLY: f64 = 1e-10;

/// Which sandwich is wanted.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Sandwich {
    se: StandardErrors,
    /// The names of the columns to cluster by.
    cluster: Vec<String>,
}

impl Sandwich {
    /// `None` if these ask for the classical errors.
    pub fn new(se: Option<StandardErrors>, cluster: &[String]) -> Result<Option<Self>> {
        let se = match (se, cluster) {
            (None | Some(StandardErrors::Classical), []) => return Ok(None),
            (Some(StandardErrors::Hac(lags)), []) if lags > MOST_LAGS => {
                return Err(Error::option("se", format!("takes at most {MOST_LAGS} lags")));
            }
            (Some(se), []) => se,
            (_, [first, second]) if first == second => {
                return Err(Error::option("cluster", "names one column twice"));
            }
            (None | Some(StandardErrors::Hc1), [_] | [_, _]) => StandardErrors::Hc1,
            (Some(se), [_] | [_, _]) => {
                return Err(Error::option("cluster", format!("give this or se={se}, not both")));
            }
            _ => return Err(Error::option("cluster", "takes one or two columns")),
        };
        Ok(Some(Self { se, cluster: cluster.to_vec() }))
    }

    /// The option that asks for it.
    pub fn option(&self) -> &'static str {
        if self.cluster.is_empty() { "se" } else { "cluster" }
    }

    /// See [`Statistics::se`](crate::Statistics::se).
    pub fn name(&self) -> String {
        if self.cluster.is_empty() {
            self.se.to_string()
        } else {
            format!("cluster:{}", self.cluster.join(","))
        }
    }

    /// Checks that each row has its clusters.
    pub fn check_keys(&self, batch: Batch<'_>) -> Result<()> {
        if batch.keys.len() == batch.rows.len() * self.cluster.len() {
            return Ok(());
        }
        Err(Error::option(
            "cluster",
            "needs rows that have these columns: a file, or a frame with names",
        ))
    }

    #[cfg(feature = "save")]
    pub fn write(&self, out: &mut Writer<'_>) {
        out.value("se", self.se.to_string());
        out.value("cluster", &self.cluster);
    }

    #[cfg(feature = "save")]
    pub fn read(state: Reader<'_>) -> Result<Self> {
        let se = state.value::<&str>("se")?.parse().ok();
        Self::new(se, &state.value::<Vec<String>>("cluster")?).ok().flatten().ok_or_else(damaged)
    }
}

#[derive(Clone, Debug)]
enum Summing {
    Rows(Squares),
    Windows(Lags, Squares),
    Clusters(Clusters),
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
}

impl MeatPass {
    pub fn new(sandwich: &Sandwich, fit: &dyn Scored, target: usize) -> Result<Self> {
        let information = fit.information(target)?;
        let (settings, sums) = (information.settings, &*information.sums);
        let (features, size) = (sums.columns(), 1 + sums.columns());
        let squares = || Squares::new(size, settings);
        let summing = match sandwich.se {
            _ if !sandwich.cluster.is_empty() => Summing::Clusters(Clusters::new(size)),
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
        let (sandwich, scratch) = (sandwich.clone(), Scores::default());
        Ok(Self { sandwich, settings, features, target, rows: 0, summing, leverage, scratch })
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
        match &mut self.summing {
            Summing::Rows(squares) | Summing::Windows(_, squares) => squares.drain(),
            Summing::Clusters(_) => Ok(()),
        }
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
        let (Scores { deviations, scores, weights, levels }, features) =
            (&self.scratch, self.features);
        let (mut term, ways) = (vec![0.0; 1 + features], self.sandwich.cluster.len());
        for row in (0..weights.len()).filter(|&row| weights[row].is_some()) {
            term[0] = scores[row];
            term[1..]
                .iter_mut()
                .zip(&deviations[row * features..])
                .for_each(|(out, x)| *out = scores[row] * x);
            match &mut self.summing {
                Summing::Rows(squares) => squares.add(&term)?,
                Summing::Windows(lags, squares) => lags.push(&term, squares)?,
                Summing::Clusters(clusters) => {
                    let cell = [keys[row * ways], if ways > 1 { keys[row * ways + 1] } else { 0 }];
                    clusters.add(cell, &term);
                    for (factor, &level) in (0..).zip(&levels[row * factors..][..factors]) {
                        clusters.note_level(level as usize, factor, cell);
                    }
                }
            }
        }
        Ok(())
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
                lags.merge(later, ours).and_then(|()| ours.drain())?;
                ours.merge(theirs);
            }
            (Summing::Clusters(ours), Summing::Clusters(theirs)) => ours.merge(theirs),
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
                meat.parts.push((1.0, squares.clone().into_root()?));
            }
            Summing::Windows(lags, squares) => {
                let mut squares = squares.clone();
                lags.finish(&mut squares)?;
                meat.parts.push((1.0 / lags.window() as f64, squares.into_root()?));
            }
            Summing::Clusters(cells) => {
                let ways = self.sandwich.cluster.len();
                let mut add = |sign: f64, clusters: &Clusters| {
                    let mut squares = Squares::new(1 + self.features, self.settings);
                    clusters.sums().try_for_each(|sum| squares.add(sum))?;
                    meat.clusters.push(clusters.len() as u64);
                    squares.into_root().map(|root| meat.parts.push((sign, root)))
                };
                if ways == 1 {
                    add(1.0, cells)?;
                } else {
                    // A pair of rows that shares both clusters has been counted twice.
                    add(1.0, &cells.by(0))
                        .and_then(|()| add(1.0, &cells.by(1)))
                        .and_then(|()| add(-1.0, cells))?;
                }
                meat.clusters.truncate(ways);
                meat.nested_df = fit
                    .rank_of_effects(&cells.nested(fit.factors(), ways))
                    .saturating_sub(1) as u64;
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
            Summing::Clusters(clusters) => clusters.write(out),
        }
    }

    /// Reads into a pass that has had no rows.
    #[cfg(feature = "save")]
    pub fn read(&mut self, state: Reader<'_>) -> Result<()> {
        self.rows = state.value::<u64>("rows")?.min(1 << 62);
        match &mut self.summing {
            Summing::Rows(squares) => squares.read(state),
            Summing::Windows(lags, squares) => lags.read(state).and_then(|()| squares.read(state)),
            Summing::Clusters(clusters) => clusters.read(state),
        }
    }
}
