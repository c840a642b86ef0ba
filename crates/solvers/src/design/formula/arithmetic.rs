//! The grammar inside a call, by precedence climbing. The precedences are R's.

use super::Usage;
use super::expression::{Binary, Operation, Unary};
use super::lexer::Token;
use super::parser::Parser;
use crate::design::date::{self, DatePart, First};
use crate::design::spelling::suggestion;
use crate::{Error, Result};

/// Functions that make terms, and not numbers.
const OF_TERMS: [&str; 4] = ["C", "factor", "poly", "offset"];

impl Parser {
    /// Appends an expression whose operators have at least the precedence `lowest`.
    pub fn arithmetic(&mut self, lowest: u8, out: &mut Vec<Operation>) -> Result<()> {
        self.nested(|parser| {
            parser.signed(out)?;
            let binds = |parser: &mut Self| {
                let mut operators = Binary::OPERATORS.into_iter();
                operators
                    .find(|&(symbol, _, precedence)| precedence >= lowest && parser.take(symbol))
            };
            while let Some((_, operator, precedence)) = binds(parser) {
                if !parser.string_test(operator, out)? {
                    parser.arithmetic((precedence + 1).min(Binary::POWER), out)?;
                    out.push(Operation::Binary(operator));
                }
            }
            Ok(())
        })
    }

    /// Takes the string of `column == "level"` or `column < "2024-01-31"`, if that is what this is.
    fn string_test(&mut self, operator: Binary, out: &mut Vec<Operation>) -> Result<bool> {
        let (Token::Text(text), Some(Operation::Variable(name))) =
            (self.peek(0), out.last().cloned())
        else {
            return Ok(false);
        };
        let (test, usage) = match operator {
            Binary::Equal | Binary::Unequal => {
                let test = Operation::IsLevel { variable: name, level: text.clone() };
                let negation =
                    (operator == Binary::Unequal).then_some(Operation::Unary(Unary::Not));
                ([test].into_iter().chain(negation).collect(), Usage::Levels)
            }
            Binary::Less | Binary::AtMost | Binary::Greater | Binary::AtLeast => {
                let moment = date::parse(text, None);
                let moment =
                    moment.ok_or_else(|| self.refuse("expected a date, such as \"2024-01-31\""))?;
                let date = Operation::DatePart(DatePart::Moment, name);
                (
                    vec![date, Operation::Constant(moment.local), Operation::Binary(operator)],
                    Usage::Date,
                )
            }
            _ => return Ok(false),
        };
        out.splice(out.len() - 1.., test);
        self.formula.mentions.last_mut().expect("the variable's").usage = usage;
        self.advance();
        Ok(true)
    }

    fn signed(&mut self, out: &mut Vec<Operation>) -> Result<()> {
        let (operation, lowest) = match self.peek(0) {
            Token::Symbol("-") => (Some(Unary::Negate), Binary::POWER),
            Token::Symbol("+") => (None, Binary::POWER),
            Token::Symbol("!") => (Some(Unary::Not), Binary::COMPARISON),
            Token::Text(_) => {
                return Err(self.refuse(
                    "a string can only follow a column and a comparison; a name takes backticks",
                ));
            }
            _ => return self.operand(out),
        };
        self.advance();
        self.arithmetic(lowest, out).map(|()| out.extend(operation.map(Operation::Unary)))
    }

    /// Appends a number, a column, a call or a bracket.
    pub fn operand(&mut self, out: &mut Vec<Operation>) -> Result<()> {
        if let Some(number) = self.peek(0).number() {
            if !number.is_finite() {
                return Err(self.refuse("this number is too large"));
            }
            self.advance();
            out.push(Operation::Constant(number));
            return Ok(());
        }
        if self.take("(") || self.take_call(&["I"]) {
            return self.arithmetic(0, out).and_then(|()| self.expect(")"));
        }
        let Some(callee) = self.callee().filter(|&name| name != "Q").map(String::from) else {
            return self.name(Usage::Number).map(|name| out.push(Operation::Variable(name)));
        };
        let name = callee.strip_prefix("np.").unwrap_or(&callee);
        if let Some((_, part)) = DatePart::ALL.into_iter().find(|(known, _)| *known == name) {
            self.take_call(&[&callee]);
            out.push(Operation::DatePart(part, self.date()?));
        } else {
            let function = Unary::FUNCTIONS.into_iter().find(|(known, _)| *known == name);
            let (_, function) = function.ok_or_else(|| self.unknown_function(name))?;
            self.take_call(&[&callee]);
            self.arithmetic(0, out)?;
            out.push(Operation::Unary(function));
        }
        self.expect(")")
    }

    /// A column of dates, perhaps in a call that gives the order of its day and month.
    fn date(&mut self) -> Result<String> {
        let (start, orders) = (self.span().start, [("dmy", First::Day), ("mdy", First::Month)]);
        let first = orders.into_iter().find(|(name, _)| self.take_call(&[name]));
        let name = self.name(Usage::Date)?;
        if let Some((_, first)) = first {
            self.expect(")")?;
            if *self.formula.date_orders.entry(name.clone()).or_insert(first) != first {
                return Err(self
                    .formula
                    .mistake(self.span_from(start), "its dates have had the other order"));
            }
        }
        Ok(name)
    }

    fn unknown_function(&self, name: &str) -> Error {
        if OF_TERMS.contains(&name) {
            return self.refuse(format!("{name}() cannot stand here"));
        }
        let numeric = Unary::FUNCTIONS.map(|(name, _)| name).into_iter();
        let all = numeric.chain(DatePart::ALL.map(|(name, _)| name)).chain(OF_TERMS).chain(["I"]);
        let hint = suggestion(name, all.clone())
            .unwrap_or_else(|| format!("there are {}", all.collect::<Vec<_>>().join(", ")));
        self.refuse(format!("there is no function {name:?}; {hint}"))
    }
}
