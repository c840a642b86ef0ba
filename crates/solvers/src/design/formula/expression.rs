//! Arithmetic on columns.

use crate::design::date::DatePart;

/// A number computed from a row, as operations in postfix order, so that nothing recurses on it.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Expression(pub Vec<Operation>);

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Operation {
    Constant(f64),
    Variable(String),
    DatePart(DatePart, String),
    /// 1 where a text variable has the level, and else 0.
    IsLevel {
        variable: String,
        level: String,
    },
    Unary(Unary),
    Binary(Binary),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Unary {
    Negate,
    Not,
    Log,
    Log1p,
    Log2,
    Log10,
    Sqrt,
    Exp,
    Abs,
    Sin,
    Cos,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Binary {
    Or,
    And,
    Equal,
    Unequal,
    Less,
    AtMost,
    Greater,
    AtLeast,
    Add,
    Subtract,
    Multiply,
    Divide,
    Power,
}

impl Expression {
    pub fn variable(name: &str) -> Self {
        Self(vec![Operation::Variable(name.into())])
    }

    /// The variable's name, if that is all there is to it.
    pub fn as_variable(&self) -> Option<&str> {
        match &self.0[..] {
            [Operation::Variable(name)] => Some(name),
            _ => None,
        }
    }

    pub fn variables(&self) -> impl Iterator<Item = &str> {
        self.0.iter().filter_map(|operation| match operation {
            Operation::Variable(name)
            | Operation::DatePart(_, name)
            | Operation::IsLevel { variable: name, .. } => Some(name.as_str()),
            _ => None,
        })
    }
}

impl Unary {
    pub const FUNCTIONS: [(&str, Self); 9] = [
        ("log", Self::Log),
        ("log1p", Self::Log1p),
        ("log2", Self::Log2),
        ("log10", Self::Log10),
        ("sqrt", Self::Sqrt),
        ("exp", Self::Exp),
        ("abs", Self::Abs),
        ("sin", Self::Sin),
        ("cos", Self::Cos),
    ];

    pub fn apply(self, x: &[f64], out: &mut Vec<f64>) {
        fn each(x: &[f64], out: &mut Vec<f64>, function: impl Fn(f64) -> f64) {
            out.extend(x.iter().map(|&x| function(x)));
        }
        match self {
            Self::Negate => each(x, out, |x| -x),
            Self::Not => each(x, out, |x| f64::from(x == 0.0)),
            Self::Log => each(x, out, f64::ln),
            Self::Log1p => each(x, out, f64::ln_1p),
            Self::Log2 => each(x, out, f64::log2),
            Self::Log10 => each(x, out, f64::log10),
            Self::Sqrt => each(x, out, f64::sqrt),
            Self::Exp => each(x, out, f64::exp),
            Self::Abs => each(x, out, f64::abs),
            Self::Sin => each(x, out, f64::sin),
            Self::Cos => each(x, out, f64::cos),
        }
    }

    /// The operation on one number, for a message.
    pub fn shown(self, x: f64) -> String {
        let name = Self::FUNCTIONS.iter().find(|(_, function)| *function == self);
        format!("{}({x})", name.map_or("-", |(name, _)| name))
    }
}

impl Binary {
    /// Each with its symbol and its precedence.
    pub const OPERATORS: [(&str, Self, u8); 13] = [
        ("|", Self::Or, 1),
        ("&", Self::And, 2),
        ("==", Self::Equal, Self::COMPARISON),
        ("!=", Self::Unequal, Self::COMPARISON),
        ("<", Self::Less, Self::COMPARISON),
        ("<=", Self::AtMost, Self::COMPARISON),
        (">", Self::Greater, Self::COMPARISON),
        (">=", Self::AtLeast, Self::COMPARISON),
        ("+", Self::Add, 4),
        ("-", Self::Subtract, 4),
        ("*", Self::Multiply, 5),
        ("/", Self::Divide, 5),
        ("^", Self::Power, Self::POWER),
    ];
    pub const COMPARISON: u8 = 3;
    pub const POWER: u8 = 6;

    pub fn apply(self, x: &[f64], y: &[f64], out: &mut Vec<f64>) {
        fn each(pair: [&[f64]; 2], out: &mut Vec<f64>, function: impl Fn(f64, f64) -> f64) {
            out.extend(pair[0].iter().zip(pair[1]).map(|(&x, &y)| function(x, y)));
        }
        let pair = [x, y];
        match self {
            Self::Or => each(pair, out, |x, y| f64::from(x != 0.0 || y != 0.0)),
            Self::And => each(pair, out, |x, y| f64::from(x != 0.0 && y != 0.0)),
            Self::Equal => each(pair, out, |x, y| f64::from(x == y)),
            Self::Unequal => each(pair, out, |x, y| f64::from(x != y)),
            Self::Less => each(pair, out, |x, y| f64::from(x < y)),
            Self::AtMost => each(pair, out, |x, y| f64::from(x <= y)),
            Self::Greater => each(pair, out, |x, y| f64::from(x > y)),
            Self::AtLeast => each(pair, out, |x, y| f64::from(x >= y)),
            Self::Add => each(pair, out, |x, y| x + y),
            Self::Subtract => each(pair, out, |x, y| x - y),
            Self::Multiply => each(pair, out, |x, y| x * y),
            Self::Divide => each(pair, out, |x, y| x / y),
            Self::Power => each(pair, out, |x, y| if y == 2.0 { x * x } else { x.powf(y) }),
        }
    }

    /// The operation on two numbers, for a message.
    pub fn shown(self, x: f64, y: f64) -> String {
        let symbol = Self::OPERATORS.iter().find(|(_, operator, _)| *operator == self);
        format!("{x} {} {y}", symbol.map_or("", |(symbol, ..)| symbol))
    }
}
