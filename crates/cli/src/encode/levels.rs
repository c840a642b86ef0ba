//! Finds the indicator of each cell of a text column.

use std::cell::OnceCell;

use ksgd::{Regression, Solver};
use ksgd_data::{Kind, Texts};

use super::part::Part;
use crate::recipe::{Factor, Model, Role, indicator_name};
use crate::spelling::Spellings;

const MOST_LEVELS: usize = 1_000_000;
/// An unknown level is the average of the known ones, unless there are more than this. A model so
/// wide has shrunk its levels towards 0, which then serves as well.
pub const MOST_AVERAGED: usize = 4096;

pub struct Levels {
    /// The column's place in the recipe, and its name there.
    slot: usize,
    name: String,
    /// What each of the batch's levels stands for.
    meanings: Vec<Meaning>,
    /// Each indicator with its share of the rows learned.
    average: Option<Vec<(u32, f64)>>,
    spellings: OnceCell<Spellings>,
    /// How many cells had a level that the model lacks.
    pub unknown: u64,
}

#[derive(Clone, Copy)]
enum Meaning {
    NotLookedUp,
    Indicator { column: u32, level: usize },
    NoIndicator,
    Unknown,
}

impl Levels {
    pub fn new(slot: usize, name: &str) -> Self {
        let (meanings, spellings) = (Vec::new(), OnceCell::new());
        Self { slot, name: name.into(), meanings, average: None, spellings, unknown: 0 }
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    /// Looks up the levels of the part's rows. An error has the row and the reason.
    pub fn resolve(
        &mut self,
        texts: &Texts,
        part: &Part,
        model: &mut Model,
        learns: bool,
        counts: bool,
    ) -> Result<(), (usize, String)> {
        let Model { regression, recipe } = model;
        let Role::Text(factor) = &mut recipe.columns[self.slot].role else { return Ok(()) };
        self.meanings.clear();
        self.meanings.resize(texts.levels().len(), Meaning::NotLookedUp);
        for (index, &row) in part.kept.iter().enumerate() {
            let code = texts.codes()[row] as usize;
            let is_weighed = part.weights.get(index).is_none_or(|&weight| weight > 0.0);
            if let Meaning::NotLookedUp = self.meanings[code] {
                let level = &texts.levels()[code];
                self.meanings[code] =
                    self.look_up(level, factor, regression, learns).map_err(|why| (row, why))?;
            }
            match self.meanings[code] {
                Meaning::Indicator { level, .. } if learns && counts && is_weighed => {
                    factor.levels[level] += 1;
                }
                Meaning::Unknown => self.unknown += 1,
                _ => {}
            }
        }
        if self.unknown > 0 && self.average.is_none() {
            self.average = Some(self.shares(factor, regression));
        }
        Ok(())
    }

    fn look_up(
        &self,
        text: &str,
        factor: &mut Factor,
        regression: &mut Regression,
        learns: bool,
    ) -> Result<Meaning, String> {
        let (name, indicator) = (&self.name, indicator_name(&self.name, text));
        let known = factor.levels.get_index_of(text).zip(regression.column_index(&indicator));
        if let Some((level, column)) = known {
            return Ok(Meaning::Indicator { column, level });
        }
        match Kind::of_cell(text) {
            Kind::Empty if factor.began_empty => Ok(Meaning::NoIndicator),
            _ if !learns => {
                Ok(self.look_alike(text, factor, regression).unwrap_or(Meaning::Unknown))
            }
            Kind::Number if factor.is_unused() => Err(format!(
                "the column was empty in the first rows and now has numbers; give --ignore \
                 {name:?}, or --numeric {name:?} to skip the rows that lack one"
            )),
            _ if factor.levels.len() >= MOST_LEVELS => Err(format!(
                "the column has more than {MOST_LEVELS} levels, the limit; give --ignore {name:?}"
            )),
            _ => {
                regression.add_columns([&indicator]).map_err(|error| error.to_string())?;
                let column = regression.column_index(&indicator).expect("it was just added");
                Ok(Meaning::Indicator {
                    column,
                    level: factor.levels.insert_full(text.into(), 0).0,
                })
            }
        }
    }

    /// The model's one level that differs from `text` only in letter case or a last full stop.
    fn look_alike(&self, text: &str, factor: &Factor, regression: &Regression) -> Option<Meaning> {
        let level =
            self.spellings.get_or_init(|| Spellings::of(factor.levels.keys())).find(text)?;
        let name = indicator_name(&self.name, factor.levels.get_index(level)?.0);
        Some(Meaning::Indicator { column: regression.column_index(&name)?, level })
    }

    fn shares(&self, factor: &Factor, regression: &Regression) -> Vec<(u32, f64)> {
        let with_indicator: u64 = factor.levels.values().sum();
        let all = if factor.began_empty { regression.rows() } else { with_indicator };
        let share = |(level, &rows): (&String, &u64)| {
            let column = regression.column_index(&indicator_name(&self.name, level))?;
            Some((column, rows as f64 / all.max(with_indicator).max(1) as f64))
        };
        let is_few = factor.levels.len() <= MOST_AVERAGED;
        factor.levels.iter().take_while(|_| is_few).filter_map(share).collect()
    }

    /// Gives the columns and values that stand for a cell of a resolved row.
    #[inline(always)]
    pub fn entries(&self, code: u32, mut emit: impl FnMut(u32, f64)) {
        match self.meanings[code as usize] {
            Meaning::Indicator { column, .. } => emit(column, 1.0),
            Meaning::Unknown => {
                self.average.iter().flatten().for_each(|&(x, share)| emit(x, share))
            }
            Meaning::NotLookedUp | Meaning::NoIndicator => {}
        }
    }
}
