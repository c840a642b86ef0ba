//! Model formulas in the notation of Wilkinson and Rogers, as R and fixest write them.

mod arithmetic;
mod expand;
mod expression;
mod lexer;
mod parser;

use std::ops::Range;

pub(crate) use self::expression::{Expression, Operation};
use super::Map;
use super::date::First;
use crate::inference::printable;
use crate::{Error, Result};

const LONGEST: usize = 1 << 20;
const DEEPEST: usize = 50;

#[derive(Debug, Default)]
pub(crate) struct Formula {
    text: String,
    /// Empty if there is nothing before the `~`.
    pub targets: Vec<Atom>,
    /// What the terms are products of.
    pub atoms: Vec<Atom>,
    terms: Node,
    pub offsets: Vec<Atom>,
    /// The columns after the bar.
    pub absorbed: Vec<String>,
    /// Whether the formula asks for an intercept or for none, if it says.
    pub intercept: Option<bool>,
    pub has_dot: bool,
    /// The columns in `dmy()` or `mdy()`.
    pub date_orders: Map<String, First>,
    /// Every place that names a column.
    pub mentions: Vec<Mention>,
}

/// A column, or a function of columns.
#[derive(Clone, Debug)]
pub(crate) struct Atom {
    /// Its text in the formula, less any `C()` and the quotes of a lone name.
    pub label: String,
    pub expression: Expression,
    /// Whether it is in `C()`.
    pub is_factor: bool,
    pub reference: Option<String>,
    pub span: Range<usize>,
}

#[derive(Clone, Debug)]
pub(crate) struct Mention {
    pub name: String,
    pub usage: Usage,
    pub span: Range<usize>,
}

/// What a formula takes a column for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Usage {
    /// Whatever it holds.
    Term,
    Number,
    Levels,
    Date,
}

/// The right-hand side before it is multiplied out.
#[derive(Debug, Default)]
enum Node {
    #[default]
    Empty,
    Atom(usize),
    Dot,
    /// Operands, each with the operator that joins it to all before it. They are applied in order.
    Chain(Vec<(Operator, Node)>),
    /// All the interactions of up to so many of its terms.
    Power(Box<Node>, usize),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Operator {
    Add,
    Remove,
    Cross,
    Nest,
    Interact,
}

impl Formula {
    pub fn parse(text: &str) -> Result<Self> {
        if text.len() > LONGEST {
            return Err(Error::option("formula", format!("it is over {LONGEST} bytes, the limit")));
        }
        parser::parse(text)
    }

    /// An error that points at a place in the formula.
    pub fn mistake(&self, span: Range<usize>, reason: impl AsRef<str>) -> Error {
        mistake(&self.text, span, reason)
    }
}

impl Atom {
    pub fn variable(name: &str) -> Self {
        let (label, expression) = (name.into(), Expression::variable(name));
        Self { label, expression, is_factor: false, reference: None, span: 0..0 }
    }
}

fn mistake(formula: &str, span: Range<usize>, reason: impl AsRef<str>) -> Error {
    const SHOWN: usize = 50;
    let start = formula[..span.start].char_indices().rev().nth(SHOWN).map_or(0, |(at, _)| at);
    let (before, rest) = (&formula[start..span.start], &formula[span.start..]);
    let line = printable(before) + &printable(rest.chars().take(SHOWN).collect::<String>());
    let marks = "^".repeat(formula[span].chars().count().clamp(1, SHOWN));
    let (reason, indent) = (reason.as_ref(), " ".repeat(before.chars().count()));
    Error::option("formula", format!("{reason}\n  {line}\n  {indent}{marks}"))
}
