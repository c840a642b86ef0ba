//! The grammar of terms, by recursive descent.
//!
//! ```text
//! formula  = [atom {"+" atom}] "~" sum ["|" name {"+" name}]
//! sum      = ["+" | "-"] summand {("+" | "-") summand}
//! summand  = "0" | "1" | "offset(" arithmetic ")" | crossing
//! crossing = product {("*" | "/") product}
//! product  = power {":" power}
//! power    = ("(" sum ")" | "." | "C(" ... ")" | "poly(" ... ")" | atom) ["^" count]
//! ```

use std::ops::Range;

use super::expression::{Binary, Expression, Operation};
use super::lexer::{Token, tokens};
use super::{Atom, DEEPEST, Formula, Mention, Node, Operator, Usage};
use crate::{Error, Result};

const HIGHEST_DEGREE: usize = 20;

pub(super) struct Parser {
    pub formula: Formula,
    tokens: Vec<(Token, Range<usize>)>,
    next: usize,
    depth: usize,
}

pub(super) fn parse(text: &str) -> Result<Formula> {
    let formula = Formula { text: text.into(), ..Formula::default() };
    let mut parser = Parser { formula, tokens: tokens(text)?, next: 0, depth: 0 };
    if parser.tokens.iter().any(|(token, _)| *token == Token::Symbol("~")) && !parser.take("~") {
        parser.formula.targets = parser.list(|parser| parser.atom(Usage::Number))?;
        parser.expect("~")?;
    }
    parser.formula.terms = parser.sum()?;
    if parser.take("|") {
        parser.formula.absorbed = parser.list(Parser::absorbed)?;
    }
    match parser.peek(0) {
        Token::End => Ok(parser.formula),
        Token::Symbol("<" | ">" | "<=" | ">=" | "==" | "!=" | "&") => {
            Err(parser.refuse("a comparison goes inside I(), as in I(age > 30)"))
        }
        Token::Symbol(_) => Err(parser.refuse("this has no meaning here")),
        _ => Err(parser.refuse("expected an operator; a name with spaces needs backticks")),
    }
}

impl Parser {
    pub fn peek(&self, ahead: usize) -> &Token {
        self.tokens.get(self.next + ahead).map_or(&Token::End, |(token, _)| token)
    }

    /// Where the next token is.
    pub fn span(&self) -> Range<usize> {
        self.tokens[self.next].1.clone()
    }

    /// From `start` to the end of the last token taken.
    pub fn span_from(&self, start: usize) -> Range<usize> {
        start..self.tokens[self.next - 1].1.end
    }

    pub fn advance(&mut self) {
        self.next = (self.next + 1).min(self.tokens.len() - 1);
    }

    pub fn take(&mut self, symbol: &'static str) -> bool {
        let is_next = *self.peek(0) == Token::Symbol(symbol);
        self.next += usize::from(is_next);
        is_next
    }

    pub fn expect(&mut self, symbol: &'static str) -> Result<()> {
        if self.take(symbol) { Ok(()) } else { Err(self.refuse(format!("expected \"{symbol}\""))) }
    }

    /// An error at the next token.
    pub fn refuse(&self, reason: impl AsRef<str>) -> Error {
        self.formula.mistake(self.span(), reason)
    }

    /// The function that is called next, if one is.
    pub fn callee(&self) -> Option<&str> {
        match (self.peek(0), self.peek(1)) {
            (Token::Name(name), Token::Symbol("(")) => Some(name),
            _ => None,
        }
    }

    /// Takes the start of a call to one of these functions.
    pub fn take_call(&mut self, names: &[&str]) -> bool {
        let is_next = self.callee().is_some_and(|name| names.contains(&name));
        self.next += 2 * usize::from(is_next);
        is_next
    }

    /// Takes `name =`, for one of these names.
    fn take_keyword(&mut self, names: &[&str]) -> bool {
        let is_next = matches!(self.peek(0), Token::Name(name) if names.contains(&name.as_str()))
            && *self.peek(1) == Token::Symbol("=");
        self.next += 2 * usize::from(is_next);
        is_next
    }

    pub fn nested<T>(&mut self, parse: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        if self.depth == DEEPEST {
            return Err(self.refuse(format!("this is nested over {DEEPEST} deep, the limit")));
        }
        self.depth += 1;
        parse(self).inspect(|_| self.depth -= 1)
    }

    /// A column's name: bare, between backticks, or in patsy's `Q("...")`.
    pub fn name(&mut self, usage: Usage) -> Result<String> {
        let (start, is_call) = (self.span().start, self.take_call(&["Q"]));
        let name = match self.peek(0) {
            Token::Name(name) | Token::Quoted(name) | Token::Text(name) => name.clone(),
            _ => return Err(self.refuse("expected a column")),
        };
        self.advance();
        if is_call {
            self.expect(")")?;
        }
        let span = self.span_from(start);
        self.formula.mentions.push(Mention { name: name.clone(), usage, span });
        Ok(name)
    }

    fn list<T>(&mut self, item: impl Fn(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut items = vec![item(self)?];
        while self.take("+") {
            items.push(item(self)?);
        }
        Ok(items)
    }

    fn absorbed(&mut self) -> Result<String> {
        let is_call = self.take_call(&["C", "factor"]);
        let name = self.name(Usage::Levels)?;
        if is_call {
            self.expect(")")?;
        }
        match self.peek(0) {
            Token::End | Token::Symbol("+") => Ok(name),
            _ => Err(self.refuse("after the bar come only columns, joined by +")),
        }
    }

    fn sum(&mut self) -> Result<Node> {
        let mut chain = Vec::new();
        loop {
            let is_added = self.take("+") || chain.is_empty();
            let operator = match self.take("-") {
                true => Operator::Remove,
                false if is_added => Operator::Add,
                false => return Ok(Node::Chain(chain)),
            };
            chain.push((operator, self.summand(operator)?));
        }
    }

    fn summand(&mut self, operator: Operator) -> Result<Node> {
        let is_added = operator == Operator::Add;
        match self.peek(0).clone() {
            Token::Number(number @ (0.0 | 1.0)) if self.depth == 0 => {
                self.advance();
                self.formula.intercept = Some((number == 1.0) == is_added);
            }
            _ if self.depth == 0 && is_added && self.take_call(&["offset"]) => {
                let offset = self.argument(Usage::Number)?;
                self.formula.offsets.push(offset);
                self.expect(")")?;
            }
            _ => {
                return self.chain(&[("*", Operator::Cross), ("/", Operator::Nest)], Self::product);
            }
        }
        Ok(Node::Empty)
    }

    fn product(&mut self) -> Result<Node> {
        self.chain(&[(":", Operator::Interact)], Self::power)
    }

    fn chain(
        &mut self,
        operators: &[(&'static str, Operator)],
        operand: fn(&mut Self) -> Result<Node>,
    ) -> Result<Node> {
        let mut chain = vec![(Operator::Add, operand(self)?)];
        while let Some(&(_, operator)) = operators.iter().find(|(symbol, _)| self.take(symbol)) {
            chain.push((operator, operand(self)?));
        }
        Ok(if chain.len() == 1 { chain.remove(0).1 } else { Node::Chain(chain) })
    }

    fn power(&mut self) -> Result<Node> {
        let node = if self.take("(") {
            let sum = self.nested(Self::sum)?;
            self.expect(")").map(|()| sum)?
        } else if self.take(".") {
            self.formula.has_dot = true;
            Node::Dot
        } else if self.take_call(&["poly"]) {
            self.polynomial()?
        } else {
            let is_factor = self.take_call(&["C", "factor", "as.factor"]);
            let atom = if is_factor { self.factor()? } else { self.atom(Usage::Term)? };
            self.add(atom)
        };
        if matches!((&node, self.peek(0)), (Node::Atom(_), Token::Symbol("^"))) {
            return Err(self.refuse("a power goes inside I(), as in I(age^2)"));
        }
        Ok(if self.take("^") { Node::Power(node.into(), self.degree()?) } else { node })
    }

    fn add(&mut self, atom: Atom) -> Node {
        self.formula.atoms.push(atom);
        Node::Atom(self.formula.atoms.len() - 1)
    }

    fn degree(&mut self) -> Result<usize> {
        let degree = (1..=HIGHEST_DEGREE).find(|&n| *self.peek(0) == Token::Number(n as f64));
        let refuse = || self.refuse(format!("expected a whole number from 1 to {HIGHEST_DEGREE}"));
        degree.ok_or_else(refuse).inspect(|_| self.advance())
    }

    /// A column or a call.
    fn atom(&mut self, usage: Usage) -> Result<Atom> {
        if self.peek(0).number().is_some() {
            return Err(self.refuse(
                "arithmetic goes inside I(), and a column named by a number needs backticks",
            ));
        }
        if matches!(self.peek(0), Token::Symbol(_) | Token::End) {
            return Err(self.refuse("expected a column"));
        }
        self.labelled(usage, Self::operand)
    }

    fn argument(&mut self, usage: Usage) -> Result<Atom> {
        self.labelled(usage, |parser, out| parser.arithmetic(0, out))
    }

    /// `usage` is what a lone column is taken for.
    fn labelled(
        &mut self,
        usage: Usage,
        parse: impl FnOnce(&mut Self, &mut Vec<Operation>) -> Result<()>,
    ) -> Result<Atom> {
        let (start, mut operations) = (self.span().start, Vec::new());
        parse(self, &mut operations)?;
        let (expression, span) = (Expression(operations), self.span_from(start));
        let label = expression.as_variable().unwrap_or(&self.formula.text[span.clone()]).into();
        if let (Some(_), Some(mention)) =
            (expression.as_variable(), self.formula.mentions.last_mut())
        {
            mention.usage = usage;
        }
        Ok(Atom { label, expression, is_factor: false, reference: None, span })
    }

    /// What follows `C(`. The reference may be in patsy's `Treatment()`.
    fn factor(&mut self) -> Result<Atom> {
        let mut atom = Atom { is_factor: true, ..self.argument(Usage::Levels)? };
        if self.take(",") {
            let is_call = self.take_call(&["Treatment"]);
            self.take_keyword(&["ref", "reference"]);
            let sign = if self.take("-") { -1.0 } else { 1.0 };
            atom.reference = Some(match (self.peek(0), self.peek(0).number()) {
                (Token::Text(level), _) if sign > 0.0 => level.clone(),
                (_, Some(level)) => (sign * level).to_string(),
                _ => return Err(self.refuse("expected a level, as in C(town, ref=\"Ames\")")),
            });
            self.advance();
            if is_call {
                self.expect(")")?;
            }
        }
        self.expect(")").map(|()| atom)
    }

    /// What follows `poly(`. Orthogonal polynomials would need all the rows first.
    fn polynomial(&mut self) -> Result<Node> {
        let base = self.argument(Usage::Number)?;
        self.expect(",")?;
        self.take_keyword(&["degree"]);
        let degree = self.degree()?;
        if self.take(",") {
            if !(self.take_keyword(&["raw"]) && self.peek(0).number() == Some(1.0)) {
                return Err(self.refuse("polynomials are always raw; expected raw=TRUE"));
            }
            self.advance();
        }
        self.expect(")")?;
        let is_sum = matches!(base.expression.0.last(), Some(Operation::Binary(_)))
            || base.label.starts_with(['-', '!']);
        let label = if is_sum { format!("({})", base.label) } else { base.label.clone() };
        let power = |power: usize| {
            let mut atom = base.clone();
            if power > 1 {
                atom.label = format!("{label}^{power}");
                let raise = [Operation::Constant(power as f64), Operation::Binary(Binary::Power)];
                atom.expression.0.extend(raise);
            }
            (Operator::Add, self.add(atom))
        };
        Ok(Node::Chain((1..=degree).map(power).collect()))
    }
}
