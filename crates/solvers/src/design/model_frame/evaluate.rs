//! Computes expressions on the rows of a part, a column at a time.

use super::fields::{Fields, Slot};
use super::part::{Part, zero_gaps};
use crate::design::date::{self, Moment, SERIAL_DATES};
use crate::design::formula::{Expression, Operation};
use crate::design::spelling::{level_of, numeric_level_of};
use crate::design::{Design, Frame};

pub(super) struct Evaluator<'a> {
    pub fields: &'a Fields,
    pub frame: &'a Frame<'a>,
    /// It is cut short at a row that has no result, so a result may be longer than it.
    pub part: &'a mut Part,
    /// Buffers to use again.
    pub spare: &'a mut Vec<Vec<f64>>,
}

impl Evaluator<'_> {
    /// Replaces `out` by the value in each kept row. `label` is for messages.
    pub fn evaluate(&mut self, expression: &Expression, label: &str, out: &mut Vec<f64>) {
        let mut stack: Vec<Vec<f64>> = Vec::new();
        self.spare.push(std::mem::take(out));
        for operation in &expression.0 {
            let mut result = self.spare.pop().unwrap_or_default();
            result.clear();
            let mut operands = || stack.pop().expect("the parser gives each operator its operands");
            match operation {
                Operation::Constant(value) => result.resize(self.part.kept.len(), *value),
                Operation::Variable(name) => self.numbers(name, &mut result),
                Operation::DatePart(part, name) => {
                    self.dates(name, |x| part.of(x.local), &mut result)
                }
                Operation::IsLevel { variable, level } => {
                    self.is_level(variable, level, &mut result)
                }
                Operation::Unary(function) => {
                    let x = operands();
                    function.apply(&x, &mut result);
                    self.check(&result, label, |row| function.shown(x[row]));
                    self.spare.push(x);
                }
                Operation::Binary(operator) => {
                    let (y, x) = (operands(), operands());
                    operator.apply(&x, &y, &mut result);
                    self.check(&result, label, |row| operator.shown(x[row], y[row]));
                    self.spare.extend([x, y]);
                }
            }
            stack.push(result);
        }
        *out = stack.pop().expect("an expression has a value");
    }

    fn check(&mut self, result: &[f64], label: &str, shown: impl Fn(usize) -> String) {
        let result = &result[..self.part.kept.len()];
        // With no early exit, this loop is vectorised.
        if !result.iter().fold(true, |all, value| all & value.is_finite()) {
            let row = result.iter().take_while(|value| value.is_finite()).count();
            self.part.refuse(row, Some(label), format!("{} is not a finite number", shown(row)));
        }
    }

    fn numbers(&mut self, name: &str, out: &mut Vec<f64>) {
        match self.fields.slot(name) {
            Some(Slot::Number(index)) => self.part.gather(self.frame, index, out),
            _ => out.resize(self.part.kept.len(), 0.0),
        }
        if !self.part.incomplete.is_empty() {
            zero_gaps(out);
        }
    }

    /// Refuses the first number in a variable that the model has as dates.
    pub fn check_dates(&mut self, design: &Design) {
        let texts = self.fields.texts.iter().enumerate();
        for (index, field) in texts.filter(|(_, field)| field.has_numbers_for_dates) {
            let text = self.frame.text(index);
            let cells = self.part.kept.iter().map(|&row| &text.levels[text.codes[row] as usize]);
            let found = cells.enumerate().find(|(_, cell)| !design.request.is_missing(cell));
            if let Some((row, cell)) = found {
                let reason =
                    format!("{cell} is a number, and the model has dates here; {SERIAL_DATES}");
                self.part.refuse(row, Some(self.fields.name(field.read.variable)), reason);
            }
        }
    }

    /// Appends something of each kept row's date.
    pub fn dates(&mut self, name: &str, of: impl Fn(Moment) -> f64, out: &mut Vec<f64>) {
        let Some(Slot::Text(index)) = self.fields.slot(name) else {
            self.numbers(name, out);
            self.check(out, name, |row| out[row].to_string());
            return out
                .iter_mut()
                .for_each(|value| *value = of(Moment { local: *value, zone: 0.0 }));
        };
        let (text, moments) = (self.frame.text(index), &self.fields.texts[index].moments);
        out.extend(
            self.part.kept.iter().map_while(|&row| moments[text.codes[row] as usize].map(&of)),
        );
        if let Some(&row) = self.part.kept.get(out.len()) {
            let cell = &text.levels[text.codes[row] as usize];
            let reason = format!(
                "{cell:?} is no date, or an ambiguous one; a formula can give the order, as in month(dmy(x)) or month(mdy(x))"
            );
            self.part.refuse(out.len(), Some(self.fields.alias(name)), reason);
        }
    }

    fn is_level(&mut self, name: &str, level: &str, out: &mut Vec<f64>) {
        let Some(Slot::Text(index)) = self.fields.slot(name) else {
            self.numbers(name, out);
            let wanted =
                numeric_level_of(level).parse().ok().or(date::parse(level, None).map(|x| x.local));
            return out.iter_mut().for_each(|value| *value = f64::from(Some(*value) == wanted));
        };
        let is_text = self.fields.variables.get(name).is_some_and(|role| role.is_text());
        let is_it = |cell: &str| match is_text {
            true => level_of(cell) == level_of(level),
            false => numeric_level_of(cell) == numeric_level_of(level),
        };
        let text = self.frame.text(index);
        let mut known = vec![None; text.levels.len()];
        out.extend(self.part.kept.iter().map(|&row| {
            let code = text.codes[row] as usize;
            f64::from(*known[code].get_or_insert_with(|| is_it(&text.levels[code])))
        }));
    }
}
