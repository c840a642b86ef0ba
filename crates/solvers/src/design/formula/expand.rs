//! Multiplies a formula out into its terms.

use super::{Formula, Node, Operator};
use crate::design::Map;
use crate::{Error, Result};

const MOST_TERMS: usize = 100_000;
/// A bound on the work: the parts of all the terms that are made on the way.
const MOST_PARTS: usize = 20 * MOST_TERMS;

/// Products of parts. Each has its parts in the order written, under the same parts sorted.
type Terms<Part> = Map<Vec<Part>, Vec<Part>>;

struct Expansion<'a, Part> {
    atoms: &'a [Part],
    dot: &'a [Part],
    parts_made: usize,
}

impl Formula {
    /// The terms, those of lower order first. `atoms` has each atom's part, the same for equal
    /// ones, and `dot` is what the dot stands for.
    pub fn expand<Part: Copy + Ord + std::hash::Hash>(
        &self,
        atoms: &[Part],
        dot: &[Part],
    ) -> Result<Vec<Vec<Part>>> {
        let terms = Expansion { atoms, dot, parts_made: 0 }.of(&self.terms)?;
        let mut terms: Vec<_> = terms.into_values().collect();
        terms.sort_by_key(Vec::len);
        Ok(terms)
    }
}

impl<Part: Copy + Ord + std::hash::Hash> Expansion<'_, Part> {
    fn of(&mut self, node: &Node) -> Result<Terms<Part>> {
        let mut terms = Terms::default();
        match node {
            Node::Empty => {}
            Node::Atom(atom) => self.add(&mut terms, &[self.atoms[*atom]], &[])?,
            Node::Dot => {
                self.dot.iter().try_for_each(|&part| self.add(&mut terms, &[part], &[]))?
            }
            Node::Chain(chain) => {
                for (operator, operand) in chain {
                    let operand = self.of(operand)?;
                    terms = self.apply(terms, *operator, &operand)?;
                }
                terms.retain(|_, written| !written.is_empty());
            }
            Node::Power(base, power) => {
                let base = self.of(base)?;
                for _ in 0..*power {
                    terms = self.apply(terms, Operator::Cross, &base)?;
                }
            }
        }
        Ok(terms)
    }

    fn apply(
        &mut self,
        mut left: Terms<Part>,
        operator: Operator,
        right: &Terms<Part>,
    ) -> Result<Terms<Part>> {
        if !matches!(operator, Operator::Add | Operator::Remove) {
            self.spend(left.len())?;
        }
        let multipliers: Vec<Vec<Part>> = match operator {
            Operator::Remove => {
                // Emptied here, and dropped at the end of the sum, all at once.
                right.keys().for_each(|term| left.get_mut(term).into_iter().for_each(Vec::clear));
                return Ok(left);
            }
            Operator::Add => vec![Vec::new()],
            Operator::Cross => [Vec::new()].into_iter().chain(left.values().cloned()).collect(),
            Operator::Nest => vec![left.values().flatten().copied().collect()],
            Operator::Interact => std::mem::take(&mut left).into_values().collect(),
        };
        for multiplier in &multipliers {
            right.values().try_for_each(|term| self.add(&mut left, multiplier, term))?;
        }
        Ok(left)
    }

    /// Adds the product of two terms, in which a part counts once.
    fn add(&mut self, terms: &mut Terms<Part>, left: &[Part], right: &[Part]) -> Result<()> {
        self.spend(left.len() + right.len())?;
        let mut sorted = [left, right].concat();
        sorted.sort_unstable();
        sorted.dedup();
        let mut is_taken = vec![false; sorted.len()];
        let is_first = |part: &Part| {
            sorted.binary_search(part).is_ok_and(|at| !std::mem::replace(&mut is_taken[at], true))
        };
        let written: Vec<_> = left.iter().chain(right).copied().filter(is_first).collect();
        let term = terms.entry(sorted).or_default();
        if term.is_empty() {
            *term = written;
        }
        if terms.len() > MOST_TERMS { Err(too_wide()) } else { Ok(()) }
    }

    fn spend(&mut self, parts: usize) -> Result<()> {
        self.parts_made += parts;
        if self.parts_made > MOST_PARTS { Err(too_wide()) } else { Ok(()) }
    }
}

fn too_wide() -> Error {
    let limits = format!("{MOST_TERMS} terms, or {MOST_PARTS} factors on the way");
    Error::option("formula", format!("it multiplies out to over {limits}, the limit"))
}
