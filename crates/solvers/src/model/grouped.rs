//! A [`Regression`] with a fit for each group.

use std::borrow::Cow;

use super::Regression;
use super::learners::AnyLearner;
use crate::design::Design;
use crate::{Error, Fits, Groups, Kind, Options, Result, Schema, Solver, Span};

/// Fits as a table with named columns: a line for each group, or for each row.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct FitTable {
    /// Each line's group, for [`Regression::group_key`]. Empty without the option `group`.
    pub groups: Vec<u32>,
    /// Each row's time, if a [`Rolling`](crate::Rolling) fit keeps them. A date is in seconds since 1970.
    pub times: Vec<f64>,
    /// `intercept` and each term; `rows` for groups, or `prediction` for rows; and with statistics
    /// `se_` and each coefficient's name, `r2` and `residual_sd`. NaN is a value that the rows do
    /// not determine. A name that is taken gains `_`.
    pub columns: Vec<(String, Vec<f64>)>,
}

impl FitTable {
    /// How many lines there are.
    pub fn lines(&self) -> usize {
        self.columns.first().map_or(0, |(_, values)| values.len())
    }

    pub(super) fn columns_of(
        fits: Fits,
        terms: &[String],
        options: &Options,
        of_rows: bool,
    ) -> Vec<(String, Vec<f64>)> {
        let keys = options.group.iter().chain(options.time.iter().filter(|_| of_rows));
        let mut taken: crate::design::Set<String> = keys.cloned().collect();
        let mut fresh = |name: &str| {
            let mut name = name.to_owned();
            while !taken.insert(name.clone()) {
                name.push('_');
            }
            name
        };
        let terms: Vec<_> = terms.iter().map(|term| fresh(term)).collect();
        let names: Vec<_> = [fresh("intercept")].into_iter().chain(terms).collect();
        let first = usize::from(!options.fit_intercept);
        let coefficients = [fits.intercepts].into_iter().chain(fits.slopes);
        let mut columns: Vec<_> = names.iter().cloned().zip(coefficients).skip(first).collect();
        columns.push(if of_rows {
            (fresh("prediction"), fits.predictions)
        } else {
            (fresh("rows"), fits.rows)
        });
        let has_errors = !fits.errors.is_empty();
        columns.extend(
            names
                .iter()
                .zip(fits.errors)
                .skip(first)
                .map(|(name, errors)| (fresh(&format!("se_{name}")), errors)),
        );
        columns.extend(fits.has_statistics.then(|| (fresh("r2"), fits.r_squared)));
        columns.extend(has_errors.then(|| (fresh("residual_sd"), fits.residual_sd)));
        columns
    }
}

impl Regression {
    /// The fit of each group, in the natural order of their keys, for a model with the option `group`
    /// or `time`. A factor is shown as contrasts with its reference level. `statistics` adds R² and,
    /// unless weights decay, standard errors.
    ///
    /// # Errors
    /// For any other model.
    pub fn group_table(&self, statistics: bool) -> Result<FitTable> {
        let shown = self.shown_columns(self.rows());
        let mut positions = vec![u32::MAX; self.columns()];
        (0..).zip(&shown).for_each(|(position, &column)| positions[column] = position);
        let mut groups = match &self.learner {
            Some(AnyLearner::Groups(groups)) => Cow::Borrowed(&**groups),
            None if self.options.is_grouped() => Cow::Owned(Groups::new(0, &self.options)?),
            _ => return Err(Error::option("group", "the model was fitted without it")),
        };
        if !(groups.columns() == shown.len() && shown.iter().copied().eq(0..self.columns())) {
            groups = Cow::Owned(groups.with_columns(shown.len(), &positions[..groups.columns()])?);
        }
        // Groups that came as bare codes have no keys.
        let mut order = self.design.sorted_groups();
        order.extend(
            order.len() as u32..groups.count().max(self.options.group.is_empty().into()) as u32,
        );
        let fits = groups.fits(statistics).picked(&order);
        let names: Vec<_> = shown.iter().map(|&column| self.column_name(column).into()).collect();
        let groups = if self.options.group.is_empty() { Vec::new() } else { order };
        Ok(FitTable {
            groups,
            times: Vec::new(),
            columns: FitTable::columns_of(fits, &names, &self.options, false),
        })
    }

    /// A group's value in each column of the option `group`.
    pub fn group_key(&self, group: u32) -> impl Iterator<Item = &str> {
        self.design.group_key(group)
    }

    /// What the reader of a [`FitTable`] should know, besides the rows that were skipped.
    pub fn table_notes(&self) -> Vec<String> {
        let unasked = self.design.left_out().filter(|(_, why)| *why != "ignored");
        let unasked =
            crate::design::spelling::listed(unasked.map(|(name, why)| format!("{name} ({why})")));
        let left_out = (!unasked.is_empty())
            .then(|| format!("left out: {}", crate::inference::printable(unasked)));
        left_out.into_iter().chain(self.design.level_notes()).collect()
    }

    /// The model's columns in the order of a table, less the reference levels.
    pub(super) fn shown_columns(&self, rows: u64) -> Vec<usize> {
        let redundant = self.design.contrasts(rows, self.options.fit_intercept).redundant;
        let mut shown: Vec<_> =
            (0..self.columns()).filter(|column| !redundant.contains(column)).collect();
        if let Some(places) = self.design.places() {
            shown.sort_by_key(|&column| places[column]);
        }
        shown
    }
}

/// Another model's learner, with its groups under the codes that they have in the merged design.
pub(super) fn with_our_groups<'a>(
    merged: &mut Design,
    other: &Design,
    theirs: &'a AnyLearner,
) -> Result<Cow<'a, AnyLearner>> {
    match theirs {
        AnyLearner::Groups(groups) if other.group_count() > 0 => {
            Ok(Cow::Owned(groups.with_codes(&merged.merge_groups(other))?.into()))
        }
        _ => Ok(Cow::Borrowed(theirs)),
    }
}

/// Whether the column of times holds dates. A length must have a unit if it does, and none if not.
pub(super) fn check_time_units(options: &Options, schema: &Schema<'_>) -> Result<bool> {
    let Some((time, field)) =
        options.time.as_ref().and_then(|time| Some((time, schema.find(time)?)))
    else {
        return Ok(false);
    };
    let lengths = [
        ("window", options.window_span.or(options.window.map(|length| Span::Units(length as f64)))),
        ("half_life", options.half_life_span.or(options.half_life.map(Span::Units))),
    ];
    let kind = schema.kinds[field];
    for (name, length) in lengths {
        let reason = match (length, kind) {
            (Some(Span::Seconds(seconds)), Kind::Number) => format!(
                "column {time:?} holds plain numbers, so give the length in their unit: {seconds} if they are seconds"
            ),
            (Some(Span::Units(length)), Kind::Date | Kind::Timestamp) => format!(
                "column {time:?} holds dates, so give a unit, as in {length}d; to count rows, leave out option time"
            ),
            _ => continue,
        };
        return Err(Error::option(name, reason));
    }
    Ok(kind != Kind::Number)
}
