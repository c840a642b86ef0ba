//! Treatment contrasts, and the order of a table's lines.

use super::spelling::{Spellings, listed, suggestion};
use super::terms::Term;
use super::{Design, Factor, Key, Map, Naming};
use crate::learner::Indicators;
use crate::{Error, Result};

/// The columns that a table leaves out because the others span them.
#[derive(Debug, Default)]
pub(crate) struct Contrasts {
    pub redundant: Vec<usize>,
    /// Each factor that is shown as contrasts, with its reference level.
    pub references: Vec<(String, String)>,
}

impl Design {
    /// As in R, a factor of a term loses its reference level if the term without that factor is
    /// spanned by an earlier one. That holds only for factors which had a level in all the `rows`.
    pub fn contrasts(&self, rows: u64, has_intercept: bool) -> Contrasts {
        let mut is_shown = vec![false; self.factors.len()];
        let shown = self.terms.iter().filter(|term| !term.is_absorbed);
        shown.flat_map(|term| &term.factors).for_each(|&factor| is_shown[factor] = true);
        let reference = |(factor, is_shown): (&Factor, bool)| match is_shown {
            _ if !factor.is_in_term || factor.rows() < rows => None,
            true => factor.reference(),
            // Any level will do, which saves comparing them all.
            false => factor.counts.iter().position(|&count| count > 0),
        };
        let references: Vec<_> = self.factors.values().zip(is_shown).map(reference).collect();
        let (mut redundant, mut is_contrast) = (Vec::new(), vec![false; references.len()]);
        // By their numeric parts, the factors of the terms so far.
        let mut spanned = Map::<Vec<usize>, Vec<Vec<usize>>>::default();
        spanned.extend(has_intercept.then(|| (Vec::new(), vec![Vec::new()])));
        let (absorbed, others): (Vec<&Term>, Vec<_>) =
            self.terms.iter().partition(|x| x.is_absorbed);
        for term in absorbed.into_iter().chain(others) {
            let mut values = term.values.clone();
            values.sort_unstable();
            let earlier = spanned.entry(values).or_default();
            let is_complete = term.factors.iter().all(|&factor| references[factor].is_some());
            let has_margin = |&which: &usize| {
                let margin =
                    || term.factors.iter().filter(|&&factor| factor != term.factors[which]);
                is_complete && earlier.iter().any(|factors| margin().all(|x| factors.contains(x)))
            };
            let coded: Vec<_> = (0..term.factors.len()).filter(has_margin).collect();
            let is_reference = |cell, which: usize| {
                Some(term.level_in(cell, which)) == references[term.factors[which]]
            };
            let dropped =
                term.filled().filter(|&(cell, _)| coded.iter().any(|&x| is_reference(cell, x)));
            redundant.extend(dropped.map(|(_, column)| column as usize));
            coded.iter().for_each(|&which| is_contrast[term.factors[which]] = true);
            if coded.is_empty() && is_complete && !earlier.is_empty() && !term.factors.is_empty() {
                // With no margins, as in `a:b` alone, only the sum of the cells is spanned.
                redundant.extend(self.sorted_columns(term).first().map(|&column| column as usize));
            }
            if is_complete {
                earlier.push(term.factors.clone());
            }
        }
        let named = |index: usize| {
            let factor = &self.factors[index];
            Some((factor.source.label.clone(), factor.level(references[index]?).into()))
        };
        let shown = (0..references.len()).filter(|&index| is_contrast[index]);
        Contrasts { redundant, references: shown.filter_map(named).collect() }
    }

    /// A term's columns by its factors' levels, of which the first varies fastest, as in R.
    fn sorted_columns(&self, term: &Term) -> Vec<u32> {
        let ranks: Vec<_> =
            term.factors.iter().map(|&factor| self.factors[factor].ranks()).collect();
        let mut cells: Vec<_> = term.filled().collect();
        for (which, ranks) in ranks.iter().enumerate() {
            cells.sort_by_key(|&(cell, _)| ranks[term.level_in(cell, which)]);
        }
        cells.into_iter().map(|(_, column)| column).collect()
    }

    /// The model has its columns in the order that they first appeared. A reader expects that of
    /// the table or the formula, with the levels sorted, or else rising ids. This gives a key for
    /// each column that sorts it so, unless they are in order.
    pub fn places(&self) -> Option<Vec<u64>> {
        self.places_of(&|_| true)
    }

    /// The same for some of the columns. A term with none of them is not sorted.
    pub fn places_of(&self, is_wanted: &dyn Fn(usize) -> bool) -> Option<Vec<u64>> {
        let sorted = |term: &Term| match term.filled().any(|(_, x)| is_wanted(x as usize)) {
            true => self.sorted_columns(term),
            false => Vec::new(),
        };
        let id = |column| if let Key::Id(id) = self.columns.key(column) { id } else { 0 };
        if self.columns.naming() == Naming::Ids {
            return Some((0..self.columns.len()).map(id).collect());
        }
        if self.terms.is_empty() {
            return None;
        }
        let mut order = Vec::new();
        if self.request.formula.is_none() {
            let terms: Map<_, _> = self.terms.iter().map(|term| (self.label(term), term)).collect();
            for (index, name) in self.variables.keys().enumerate() {
                match terms.get(name) {
                    Some(term) if !term.is_absorbed => order.extend(sorted(term)),
                    _ => order.extend(
                        self.numeric_columns(&self.variables, index..index + 1)
                            .into_iter()
                            .flatten(),
                    ),
                }
            }
        }
        let is_left = |term: &&Term| term.is_absorbed || self.request.formula.is_some();
        order.extend(self.terms.iter().filter(is_left).flat_map(sorted));
        let mut places = vec![u64::MAX; self.columns.len()];
        (0..).zip(order).for_each(|(place, column)| places[column as usize] = place);
        Some(places)
    }

    /// What a reader may not expect of the levels.
    pub fn level_notes(&self) -> Vec<String> {
        // Among very many levels, such as ids, some look alike by chance.
        const MOST_COMPARED: usize = 10_000;
        let mut notes = Vec::new();
        for (name, factor) in self.factors.iter().filter(|(_, factor)| factor.is_in_term) {
            let compared =
                factor.levels.iter().take_while(|_| factor.levels.len() <= MOST_COMPARED);
            if let Some(clash) = Spellings::of(compared).first_clash {
                let [one, other] = clash.map(|level| factor.level(level));
                notes.push(format!(
                    "column {name:?} has both {one:?} and {other:?}, which count as different levels"
                ));
            }
        }
        notes.extend(self.absent_references().map(|(factor, chosen, used)| {
            let name = &factor.source.label;
            format!("column {name:?} has no level {chosen:?}, so {used:?} is the reference")
        }));
        notes
    }

    /// Once all the rows have come, a chosen reference level that none of them had is a mistake.
    pub fn check_references(&self) -> Result<()> {
        let Some((factor, chosen, _)) = self.absent_references().next() else { return Ok(()) };
        let levels = || (0..factor.levels.len()).map(|level| factor.level(level));
        let all = || format!("its levels are {}", listed(levels().map(|x| format!("{x:?}"))));
        let (name, hint) = (&factor.source.label, suggestion(chosen, levels()).unwrap_or_else(all));
        let reason =
            format!("no row of column {name:?} has the reference level {chosen:?}; {hint}");
        Err(Error::option("formula", reason))
    }

    /// Each factor whose chosen reference level has had no row, with that level and the one in use.
    fn absent_references(&self) -> impl Iterator<Item = (&Factor, &str, &str)> {
        self.factors.values().filter(|factor| factor.is_in_term).filter_map(|factor| {
            let (chosen, used) = (factor.source.reference.as_deref()?, factor.reference()?);
            (factor.find(chosen) != Some(used)).then(|| (factor, chosen, factor.level(used)))
        })
    }

    /// The indicators of each term that is one factor alone, the absorbed ones in the order of the option.
    pub fn indicators(&self) -> Vec<Indicators<'_>> {
        let alone =
            self.terms.iter().filter(|term| term.parts.len() == 1 && term.values.is_empty());
        alone.map(|term| self.indicators_of(term)).collect()
    }

    fn indicators_of<'a>(&'a self, term: &'a Term) -> Indicators<'a> {
        let (name, columns) = (&self.atom(term.parts[0]).label, term.columns[..].into());
        Indicators { name, is_absorbed: term.is_absorbed, columns }
    }

    /// The columns of the term with this label. `C(g)` stands for `g`.
    pub fn columns_of_term(&self, label: &str) -> super::Set<u32> {
        let inner = label.strip_prefix("C(").and_then(|rest| rest.strip_suffix(')'));
        let terms = self.terms.iter().filter(|term| self.label(term) == inner.unwrap_or(label));
        terms.flat_map(Term::filled).map(|(_, column)| column).collect()
    }
}
