//! A look at the rows before a fit, for what their start cannot tell.

use std::hash::BuildHasher;

use super::factor::MOST_LEVELS;
use super::variables::{EMPTY_RANGE, Reason, Role};
use super::{Design, Frame, Kind, Map, Missing, ModelFrame, Roles, Schema, Set};
use crate::{Options, Result};

/// Finds the ranges of wavelets, and whether the levels of a [`Kind::Identifier`] repeat over the
/// whole input, as those of a panel do. The second takes two million rows at most.
///
/// [`bind`](Self::bind) each input and [`add`](Self::add) its frames until it
/// [`is_done`](Self::is_done), and then put what it found into the [`Roles`].
#[derive(Debug)]
pub struct Survey {
    design: Design,
    roles: Roles,
    missing: Missing,
    /// Whether there are ranges to find, so that every row is needed.
    covers: bool,
    suspects: Vec<Suspect>,
    /// The suspects that the latest input has. They are the last of its text fields.
    bound: Vec<usize>,
}

/// What a [`Survey`] has found.
#[derive(Clone, Debug, Default)]
pub struct Findings {
    pub(super) ranges: Map<String, [f64; 2]>,
    /// The seeming identifiers whose levels repeat.
    pub(super) factors: Vec<String>,
    stage: Stage,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Stage {
    #[default]
    NotBegun,
    UnderWay,
    Finished,
}

#[derive(Debug)]
struct Suspect {
    name: String,
    hashes: Set<u64>,
    rows: usize,
}

impl Findings {
    pub(super) fn is_surveyed(&self, name: &str) -> bool {
        self.stage == Stage::UnderWay || self.ranges.contains_key(name)
    }
}

impl Suspect {
    fn is_settled(&self) -> bool {
        self.hashes.len() > MOST_LEVELS || 2 * self.hashes.len() < self.rows
    }

    /// An identifier differs in nine rows out of ten.
    fn is_factor(&self) -> bool {
        self.hashes.len() <= MOST_LEVELS && 10 * self.hashes.len() < 9 * self.rows
    }
}

impl Survey {
    /// A survey for a new model whose first input has this schema, if it needs one.
    ///
    /// # Errors
    /// If the options or the roles do not suit the input.
    pub fn new(options: &Options, schema: &Schema<'_>, roles: &Roles) -> Result<Option<Self>> {
        let covers =
            roles.haar.is_some() && roles.haar_range.iter().all(|(name, _)| name.is_some());
        let has_suspects = schema.kinds.contains(&Kind::Identifier);
        if !(covers || has_suspects) || roles.findings.stage == Stage::Finished {
            return Ok(None);
        }
        let mut design = Design::with_targets_of(schema, roles, &mut options.clone())?;
        design.define(schema, roles)?;
        let suspects =
            design.variables.iter().filter(|(_, x)| **x == Role::LeftOut(Reason::Identifier));
        let suspects = suspects.map(|(name, _)| Suspect {
            name: name.clone(),
            hashes: Set::default(),
            rows: 0,
        });
        let findings = Findings { stage: Stage::UnderWay, ..Findings::default() };
        let survey = Self {
            suspects: suspects.collect(),
            design,
            roles: Roles { findings, ..roles.clone() },
            missing: options.missing.unwrap_or_default(),
            covers,
            bound: Vec::new(),
        };
        Ok(Some(survey).filter(|survey| !survey.is_done()))
    }

    /// Whether further rows would change nothing.
    pub fn is_done(&self) -> bool {
        !self.covers && self.suspects.iter().all(Suspect::is_settled)
    }

    /// Says which fields of the next input to read.
    ///
    /// # Errors
    /// As [`Regression::bind_to_learn`](crate::Regression::bind_to_learn).
    pub fn bind(&mut self, schema: &Schema<'_>) -> Result<ModelFrame> {
        let mut bound = match self.covers {
            true => self.design.grow_and_bind(schema, &self.roles, self.missing)?,
            false => ModelFrame::default(),
        };
        let open = self.suspects.iter().enumerate().filter(|(_, suspect)| !suspect.is_settled());
        let fields = open.filter_map(|(index, suspect)| Some((index, schema.find(&suspect.name)?)));
        let (suspects, fields): (Vec<_>, Vec<_>) = fields.unzip();
        self.bound = suspects;
        bound.read_also(fields);
        Ok(bound)
    }

    /// Looks at some rows of the input that was bound last.
    ///
    /// # Errors
    /// If the frame is not what `bound` asks for, or a number is refused.
    pub fn add(&mut self, bound: &mut ModelFrame, frame: &Frame<'_>) -> Result<()> {
        frame.check(bound.numbers().len(), bound.texts().len().max(self.bound.len()))?;
        for (index, &suspect) in (bound.texts().len() - self.bound.len()..).zip(&self.bound) {
            let (text, suspect) = (frame.text(index), &mut self.suspects[suspect]);
            for level in text.codes.iter().map(|&code| text.levels[code as usize].trim()) {
                if !suspect.is_settled() && !self.design.request.is_missing(level) {
                    suspect.hashes.insert(foldhash::quality::FixedState::default().hash_one(level));
                    suspect.rows += 1;
                }
            }
        }
        if self.covers {
            for (name, [low, high]) in bound.ranges(&self.design, frame)? {
                let range = self.roles.findings.ranges.entry(name).or_insert(EMPTY_RANGE);
                *range = [range[0].min(low), range[1].max(high)];
            }
        }
        Ok(())
    }

    /// The seeming identifiers whose levels repeat in the rows so far.
    pub fn repeating(&self) -> impl Iterator<Item = &str> {
        self.suspects.iter().filter(|suspect| suspect.is_factor()).map(|x| x.name.as_str())
    }

    /// The value for [`Roles::findings`].
    pub fn finish(self) -> Findings {
        let factors = self.repeating().map(String::from).collect();
        let mut ranges = self.roles.findings.ranges;
        for (name, _) in
            self.design.variables.iter().filter(|(_, x)| matches!(x, Role::Wavelets(_)))
        {
            ranges.entry(name.clone()).or_insert(EMPTY_RANGE);
        }
        Findings { ranges, factors, stage: Stage::Finished }
    }
}
