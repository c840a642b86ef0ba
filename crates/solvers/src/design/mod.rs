//! What the model's columns mean: how the variables of a table become a model matrix.
//!
//! Every level of a factor has its own indicator, since a stream does not say which levels are
//! still to come. Contrasts are chosen only when a table is printed.

mod average;
mod binding;
mod classes;
pub(crate) mod columns;
mod contrasts;
mod date;
mod factor;
mod formula;
mod frame;
mod groups;
mod growth;
mod haar;
mod ids;
mod merge;
mod model_frame;
mod names;
mod needs;
mod record;
mod request;
mod roles;
#[cfg(feature = "save")]
mod saved;
mod schema;
mod serial_dates;
pub(crate) mod spelling;
mod survey;
mod tally;
mod terms;
mod variables;

use std::sync::Arc;

pub(crate) use self::average::Learned;
pub(crate) use self::classes::Classes;
pub use self::columns::{Key, Naming};
pub use self::frame::{Frame, Ids, Text};
pub use self::haar::Haar;
pub use self::model_frame::ModelFrame;
pub(crate) use self::model_frame::{Layout, UNKNOWN, spell};
pub use self::roles::{Purpose, Roles};
pub use self::schema::{Kind, Schema};
pub use self::spelling::spells_missing;
pub use self::survey::{Findings, Survey};
pub use self::tally::Tally;
use crate::Missing;

use self::columns::Columns;
use self::factor::Factor;
use self::formula::Atom;
use self::request::Request;
use self::terms::Term;
use self::variables::Variables;
use crate::{Options, Result};

pub(crate) type Map<K, V> = indexmap::IndexMap<K, V, foldhash::fast::RandomState>;
pub(crate) type Set<K> = indexmap::IndexSet<K, foldhash::fast::RandomState>;

/// The names of a model's targets and columns, and the terms that make them from a table.
#[derive(Clone, Debug)]
pub(crate) struct Design {
    pub targets: Vec<String>,
    /// The labels of the one target, if its values are classes.
    pub classes: Option<Classes>,
    pub columns: Columns,
    request: Request,
    /// In the order of the first table. A model that was given plain rows lists none.
    variables: Arc<Variables>,
    /// Whether the variables' names came from a header, and are not just positions.
    has_names: bool,
    /// The finest level of the wavelets that replace the numeric variables.
    haar: Option<u32>,
    /// By label, the factors of the terms, and the keys of clusters and groups.
    factors: Map<String, Factor>,
    /// Where several columns make the groups, the levels of each group.
    combinations: Set<Box<[u32]>>,
    /// The numeric parts of the terms.
    values: Vec<Atom>,
    /// Without a formula there is one for each factor, and a numeric variable needs none.
    terms: Vec<Term>,
    /// What the rows lacked, in the first pass.
    pub tally: Tally,
}

impl Design {
    /// A design with no columns. A formula overrules `targets`, and writes what it implies into
    /// the options.
    pub fn new(targets: Vec<String>, options: &mut Options) -> Result<Self> {
        let request = Request::of(options)?;
        let labels: Vec<_> = request.targets().iter().map(|atom| atom.label.clone()).collect();
        Ok(Self {
            targets: if labels.is_empty() { targets } else { labels },
            classes: None,
            columns: Columns::Positions(0),
            request,
            variables: Arc::default(),
            has_names: true,
            haar: None,
            factors: Map::default(),
            combinations: Set::default(),
            values: Vec::new(),
            terms: Vec::new(),
            tally: Tally::default(),
        })
    }

    /// Whether the columns are more than numeric variables and the indicators of text ones.
    pub fn is_computed(&self) -> bool {
        self.haar.is_some() || !self.request.is_plain()
    }

    pub fn has_offsets(&self) -> bool {
        !self.request.offsets().is_empty()
    }

    /// An option that acts on a table's variables, if no table has defined them.
    pub fn unbound_option(&self) -> Option<&'static str> {
        let formula = self.request.formula.as_ref().map(|_| "formula");
        formula
            .or(self.request.absorbed.first().map(|_| "absorb"))
            .filter(|_| self.variables.is_empty())
    }

    pub fn has_factors(&self) -> bool {
        self.factors.values().any(|factor| !factor.is_unused())
    }

    /// Whether a term has, or is sure to get, a column for each level of a factor.
    pub fn has_indicators(&self) -> bool {
        self.factors.values().any(|factor| factor.is_in_term && !factor.is_unused())
    }

    /// Forgets the counts of the rows. The columns stay.
    pub fn reset(&mut self) {
        self.tally = Tally::default();
        self.factors.values_mut().for_each(|factor| factor.counts.fill(0));
    }
}
