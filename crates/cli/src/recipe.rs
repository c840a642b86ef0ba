//! How a table's columns become a model's columns. It is saved with the model.

use std::path::Path;

use anyhow::{Context, Result, bail};
use foldhash::HashSet;
use ksgd::{Haar, Naming, Regression, Save, Solver};
use serde::{Deserialize, Serialize};

use crate::args::Missing;

const METADATA_KEY: &str = "recipe";

type ByName<T> = indexmap::IndexMap<String, T, foldhash::fast::RandomState>;

/// A model, and how rows are prepared for it.
pub struct Model {
    pub regression: Regression,
    pub recipe: Recipe,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Recipe {
    /// In the order of the first table. Sparse ids are not listed.
    pub columns: ByName<Source>,
    /// Whether the names came from a header, and are not just positions.
    pub has_names: bool,
    pub is_sparse: bool,
    pub missing: Missing,
    /// The finest level of the wavelets that replace the numeric columns.
    pub haar: Option<u32>,
    pub skipped: u64,
    /// How far an unfinished fit had come.
    pub pass: usize,
    pub files_begun: Vec<FileBegun>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct FileBegun {
    pub fingerprint: (u64, u32),
    pub rows: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Source {
    pub role: Role,
    /// How many rows lacked a number here.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub missing: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    Number,
    /// A number that is expanded over this range, which is empty until it is known.
    Wavelets([f64; 2]),
    Text(Box<Factor>),
    /// Which of the model's targets it is.
    Target(usize),
    Weight,
    LeftOut(Reason),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reason {
    Ignored,
    Identifier,
    RowLabels,
    Date,
    Unreadable,
}

/// A text column. Each level has an indicator.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Factor {
    /// How many rows were learned with each level.
    pub levels: ByName<u64>,
    /// Whether the column began with missing values only. They then have no indicator, so that a
    /// column which stays empty adds nothing to the model.
    pub began_empty: bool,
}

fn is_zero(count: &u64) -> bool {
    *count == 0
}

pub fn indicator_name(column: &str, level: &str) -> String {
    format!("{column}={level}")
}

/// The names of a column's wavelets, as `column[level,shift]`, in the order that [`Haar`] has.
pub fn wavelet_names(column: &str, finest: u32) -> impl Iterator<Item = String> {
    let level = move |j: u32| (0..1 << j).map(move |shift| format!("{column}[{j},{shift}]"));
    (0..=finest).flat_map(level)
}

impl From<Role> for Source {
    fn from(role: Role) -> Self {
        Self { role, missing: 0 }
    }
}

impl Role {
    pub const UNKNOWN_RANGE: [f64; 2] = [f64::MAX, f64::MIN];

    pub fn is_feature(&self) -> bool {
        matches!(self, Self::Number | Self::Wavelets(_) | Self::Text(_))
    }

    pub fn lacks_range(&self) -> bool {
        matches!(self, Self::Wavelets(Self::UNKNOWN_RANGE))
    }

    pub fn is_label(&self) -> bool {
        matches!(self, Self::Target(_) | Self::Weight)
    }

    /// Whether the model has columns for it.
    pub fn is_needed(&self) -> bool {
        self.is_feature() && !matches!(self, Self::Text(factor) if factor.is_unused())
    }

    pub fn description(&self) -> &'static str {
        match self {
            Self::Number => "numeric",
            Self::Wavelets(_) => "expanded in wavelets",
            Self::Text(factor) if factor.is_unused() => "empty",
            Self::Text(factor) if factor.began_empty => "text that began empty",
            Self::Text(_) => "text",
            Self::Target(_) => "a target",
            Self::Weight => "the weight",
            Self::LeftOut(Reason::Ignored) => "ignored",
            Self::LeftOut(Reason::Identifier) => "an identifier",
            Self::LeftOut(Reason::RowLabels) => "row labels",
            Self::LeftOut(Reason::Date) => "a date",
            Self::LeftOut(Reason::Unreadable) => "neither numbers nor text",
        }
    }
}

impl Factor {
    pub fn is_unused(&self) -> bool {
        self.began_empty && self.levels.is_empty()
    }

    /// In the order of the alphabet, whatever their case, as in R.
    pub fn sorted_levels(&self) -> impl Iterator<Item = &str> {
        let mut levels: Vec<_> = self.levels.keys().map(String::as_str).collect();
        levels.sort_by_cached_key(|&level| (level.to_lowercase(), level));
        levels.into_iter()
    }

    /// The level that the others are compared with.
    pub fn reference(&self) -> Option<&str> {
        self.sorted_levels().find(|&level| self.levels[level] > 0 && !self.began_empty)
    }
}

impl Recipe {
    pub fn factors(&self) -> impl Iterator<Item = (&str, &Factor)> {
        self.columns.iter().filter_map(|(name, source)| match &source.role {
            Role::Text(factor) => Some((name.as_str(), &**factor)),
            _ => None,
        })
    }

    /// The wavelet map of these columns, if the recipe has wavelets.
    pub fn haar_of(&self, columns: impl Iterator<Item = usize>) -> Result<Option<Haar>> {
        let range = |column: usize| match self.columns[column].role {
            Role::Wavelets([low, high]) => Some(low..=high),
            _ => None,
        };
        let haar = self.haar.map(|finest| Haar::new(columns.filter_map(range).collect(), finest));
        Ok(haar.transpose()?)
    }

    /// Adds the counts and the columns of a model fitted on other rows.
    pub fn merge(&mut self, other: &Self) -> Result<()> {
        if self.haar != other.haar {
            bail!("the models differ in --haar");
        }
        for (name, theirs) in &other.columns {
            let Some(ours) = self.columns.get_mut(name) else {
                self.columns.insert(name.clone(), theirs.clone());
                continue;
            };
            ours.missing += theirs.missing;
            match (&mut ours.role, &theirs.role) {
                (Role::Text(ours), Role::Text(theirs))
                    if ours.began_empty == theirs.began_empty =>
                {
                    for (level, rows) in &theirs.levels {
                        *ours.levels.entry(level.clone()).or_default() += rows;
                    }
                }
                (Role::Wavelets(ours), Role::Wavelets(theirs)) if ours != theirs => {
                    bail!("the wavelets of column {name:?} differ in range; fit with --haar-range");
                }
                (ours, theirs) if !ours.is_needed() && !theirs.is_needed() => {}
                (ours, theirs) if ours.description() == theirs.description() => {}
                (ours, theirs) => bail!(
                    "column {name:?} is {} in one model and {} in the other; fit both with \
                     the same --text, --numeric or --ignore",
                    ours.description(),
                    theirs.description()
                ),
            }
        }
        self.skipped += other.skipped;
        (self.pass, self.files_begun) = (0, Vec::new());
        Ok(())
    }

    /// Lists the model's columns that the recipe does not account for. They came from Rust or Python.
    fn adopt_columns(&mut self, regression: &Regression) {
        let mut known = HashSet::default();
        for (name, source) in &self.columns {
            match &source.role {
                Role::Wavelets(_) => known.extend(wavelet_names(name, self.haar.unwrap_or(0))),
                Role::Text(x) => known.extend(x.levels.keys().map(|x| indicator_name(name, x))),
                _ => {}
            }
        }
        let mut next = 0;
        for name in (0..regression.columns()).map(|column| regression.column_name(column)) {
            // Comparing with the name that is likely to come next is far quicker than a search.
            let is_next = self.columns.get_index(next).is_some_and(|(listed, _)| *listed == name);
            let listed = is_next.then_some(next).or_else(|| self.columns.get_index_of(&*name));
            next = listed.map_or(next, |slot| slot + 1);
            if listed.is_some() || known.contains(&*name) {
                continue;
            }
            let (column, level) = name.split_once('=').unwrap_or((&name, ""));
            match self.columns.get_mut(column).map(|source| &mut source.role) {
                Some(Role::Text(factor)) => _ = factor.levels.insert(level.into(), 0),
                _ => _ = self.columns.insert(name.to_string(), Role::Number.into()),
            }
        }
    }
}

impl Model {
    /// Opens a model that the program, Rust or Python has saved.
    pub fn load(path: &Path, threads: Option<usize>) -> Result<Self> {
        let mut regression = Regression::load(path)?;
        regression.set_threads(threads.unwrap_or(0))?;
        let naming = regression.naming();
        let mut recipe: Recipe = match regression.metadata(METADATA_KEY) {
            Some(json) => serde_json::from_str(json).with_context(|| {
                format!("{}: the model's recipe cannot be read", path.display())
            })?,
            None => Recipe {
                has_names: naming == Naming::Names,
                is_sparse: naming == Naming::Ids,
                ..Recipe::default()
            },
        };
        recipe.haar_of(0..recipe.columns.len())?;
        if naming == Naming::Names {
            recipe.adopt_columns(&regression);
        }
        Ok(Self { regression, recipe })
    }

    /// Replaces the file in one step, so that it is never left damaged.
    pub fn save(&mut self, path: &Path) -> Result<()> {
        self.regression.set_metadata(METADATA_KEY, serde_json::to_string(&self.recipe)?);
        // Whoever opens the model in Rust or Python has not asked for threads.
        let threads = self.regression.options().threads;
        self.regression.set_threads(1)?;
        self.regression.save(path)?;
        Ok(self.regression.set_threads(threads)?)
    }
}
