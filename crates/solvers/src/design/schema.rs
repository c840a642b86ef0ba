//! The fields of an input, before any row is read.

use std::hash::BuildHasher;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::request::Request;
use super::spelling::{Spellings, listed, suggestion};
use super::{Map, Roles};
use crate::{Error, Options, Result};

/// So many searches take less time than building an index of the names.
const SEARCHES_WITHOUT_INDEX: usize = 16;

/// What a field of an input holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Kind {
    /// Numbers, or true and false.
    Number,
    /// Text or categories.
    Text,
    /// Text that differs in nearly every row seen so far. A [`Survey`](crate::Survey) settles it.
    Identifier,
    /// The labels that pandas and R save beside the rows.
    RowLabels,
    /// Dates or moments, written as text.
    Date,
    /// Dates or moments, as numbers: the seconds since 1970.
    Timestamp,
    /// Missing values only, so far.
    Empty,
    /// Lists, records or other values that are neither numbers nor text.
    Unreadable,
}

/// The names and kinds of an input's fields.
#[derive(Debug)]
pub struct Schema<'a> {
    pub(crate) source: &'a str,
    pub(crate) names: Vec<&'a str>,
    pub(crate) kinds: Vec<Kind>,
    pub(crate) has_names: bool,
    pub(crate) has_ids: bool,
    searches: AtomicUsize,
    /// The first field whose name has each hash.
    places: OnceLock<Map<u64, usize>>,
    spellings: OnceLock<Spellings>,
}

impl<'a> Schema<'a> {
    /// An input with these fields. Messages call it `source`.
    pub fn new(source: &'a str, fields: impl IntoIterator<Item = (&'a str, Kind)>) -> Self {
        let (names, kinds) = fields.into_iter().unzip();
        let (searches, places, spellings) = Default::default();
        Self { source, names, kinds, has_names: true, has_ids: false, searches, places, spellings }
    }

    /// Says that the names only stand for positions, so that the fields are matched in order.
    #[must_use]
    pub fn unnamed(self) -> Self {
        Self { has_names: false, ..self }
    }

    /// Says that the features are sparse [`Ids`](crate::Ids), and the one field is the target.
    #[must_use]
    pub fn with_ids(self) -> Self {
        Self { has_ids: true, ..self }
    }

    /// The fields whose kinds matter to a new model with these options and roles: all, unless a
    /// formula names the only ones that are used.
    pub fn fields_in_use(&self, options: &Options, roles: &Roles) -> Vec<usize> {
        let request = Request::of(&mut options.clone()).ok();
        let closed = request.as_ref().and_then(|it| Some((it, it.formula.as_deref()?)));
        match closed.filter(|(_, formula)| !formula.has_dot && !formula.targets.is_empty()) {
            Some((request, formula)) => {
                let mentioned = formula.mentions.iter().map(|mention| &mention.name);
                let named = mentioned.chain(request.named().map(|(_, name)| name));
                self.present(named.chain(&roles.target).chain(&roles.weight))
            }
            None => (0..self.len()).collect(),
        }
    }

    pub(crate) fn len(&self) -> usize {
        self.names.len()
    }

    pub(crate) fn find_exactly(&self, name: &str) -> Option<usize> {
        let search = || self.names.iter().position(|&field| field == name);
        if self.searches.fetch_add(1, Relaxed) < SEARCHES_WITHOUT_INDEX {
            return search();
        }
        let hash = |name: &str| foldhash::quality::FixedState::default().hash_one(name);
        let index =
            || (0..self.len()).rev().map(|field| (hash(self.names[field]), field)).collect();
        let field = *self.places.get_or_init(index).get(&hash(name))?;
        if self.names[field] == name { Some(field) } else { search() }
    }

    /// The field with this name, or else the one that is spelled like it.
    pub(crate) fn find(&self, name: &str) -> Option<usize> {
        let spellings = || Spellings::of(self.names.iter().copied());
        self.find_exactly(name).or_else(|| self.spellings.get_or_init(spellings).find(name))
    }

    /// The fields that an option's values name. A value is one name, or several with commas.
    fn search<'v>(
        &self,
        values: impl IntoIterator<Item = &'v String>,
    ) -> impl Iterator<Item = Result<usize, &'v str>> {
        let split = |value: &'v String| match value.contains(',') && self.find(value).is_none() {
            true => value.split(',').collect(),
            false => vec![value.as_str()],
        };
        values.into_iter().flat_map(split).map(|name| self.find(name).ok_or(name))
    }

    /// Those of the named fields that the input has.
    pub(crate) fn present<'v>(&self, values: impl IntoIterator<Item = &'v String>) -> Vec<usize> {
        self.search(values).flatten().collect()
    }

    /// The fields that `option` names, all of which the input must have.
    pub(crate) fn required<'v>(
        &self,
        option: &'static str,
        values: impl IntoIterator<Item = &'v String>,
    ) -> Result<Vec<usize>> {
        let fields: Result<_, _> = self.search(values).collect();
        fields.map_err(|name| Error::option(option, self.lacks(name)))
    }

    /// Says that there is no such field, and what there is.
    pub(crate) fn lacks(&self, name: &str) -> String {
        let cause = if self.has_names { "" } else { " (it has no header)" };
        let all =
            || format!("its columns are {}", listed(self.names.iter().map(|x| format!("{x:?}"))));
        let hint = suggestion(name, self.names.iter().copied()).unwrap_or_else(all);
        format!("{} has no column {name:?}{cause}; {hint}", self.source)
    }
}
