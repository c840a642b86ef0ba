//! Cuts a formula into names, numbers, strings and symbols.

use std::ops::Range;

use super::mistake;
use crate::Result;

/// A longer symbol comes before any that it starts with.
const SYMBOLS: [&str; 23] = [
    "**", "==", "!=", "<=", ">=", "&&", "||", "~", "+", "-", "*", "/", ":", "^", "(", ")", ",",
    "|", "&", "!", "<", ">", "=",
];

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Token {
    Name(String),
    /// A name between backticks, which is never a function's.
    Quoted(String),
    Text(String),
    Number(f64),
    Symbol(&'static str),
    End,
}

impl Token {
    /// Its value, if it is a number or R's or Python's true or false.
    pub fn number(&self) -> Option<f64> {
        match self {
            Self::Number(number) => Some(*number),
            Self::Name(name) if name == "TRUE" || name == "True" => Some(1.0),
            Self::Name(name) if name == "FALSE" || name == "False" => Some(0.0),
            _ => None,
        }
    }
}

/// The tokens with their places. The last is [`Token::End`].
pub(super) fn tokens(formula: &str) -> Result<Vec<(Token, Range<usize>)>> {
    let (mut all, mut rest) = (Vec::new(), formula.trim_start());
    while let Some(first) = rest.chars().next() {
        let start = formula.len() - rest.len();
        let refuse = |reason| mistake(formula, start..start + first.len_utf8(), reason);
        let (token, length) = if matches!(first, '`' | '"' | '\'') {
            let (text, length) = quoted(rest, first).ok_or_else(|| refuse("this is not closed"))?;
            (if first == '`' { Token::Quoted(text) } else { Token::Text(text) }, length)
        } else if is_in_name(first) {
            word(rest)
        } else {
            let symbol = SYMBOLS.into_iter().find(|symbol| rest.starts_with(symbol));
            let symbol = symbol.ok_or_else(|| refuse("a name with this in it needs backticks"))?;
            (Token::Symbol(spelled_as_in_r(symbol)), symbol.len())
        };
        all.push((token, start..start + length));
        rest = rest[length..].trim_start();
    }
    all.push((Token::End, formula.len()..formula.len()));
    Ok(all)
}

fn spelled_as_in_r(symbol: &'static str) -> &'static str {
    match symbol {
        "**" => "^",
        "&&" => "&",
        "||" => "|",
        other => other,
    }
}

fn is_in_name(letter: char) -> bool {
    letter.is_alphanumeric() || matches!(letter, '_' | '.')
}

/// A number, the dot or a name, which may start with a digit.
fn word(rest: &str) -> (Token, usize) {
    let end = |from: usize| rest[from..].find(|x| !is_in_name(x)).map_or(rest.len(), |n| from + n);
    let length = end(0);
    let with_exponent = rest[length..].starts_with(['+', '-']).then(|| end(length + 1));
    let number = |length: usize| Some((Token::Number(rest[..length].parse().ok()?), length));
    let may_be_number = rest.starts_with(|x: char| x.is_ascii_digit() || x == '.');
    match may_be_number.then(|| number(length).or_else(|| number(with_exponent?))).flatten() {
        Some(number) => number,
        None if &rest[..length] == "." => (Token::Symbol("."), 1),
        None => (Token::Name(rest[..length].into()), length),
    }
}

/// The text between two `quote`s, in which a backslash escapes the quote and itself.
fn quoted(rest: &str, quote: char) -> Option<(String, usize)> {
    let (mut text, mut letters) = (String::new(), rest.char_indices().skip(1).peekable());
    loop {
        let (index, letter) = letters.next()?;
        match letters.next_if(|&(_, next)| letter == '\\' && (next == quote || next == '\\')) {
            Some((_, escaped)) => text.push(escaped),
            None if letter == quote => return Some((text, index + 1)),
            None => text.push(letter),
        }
    }
}
